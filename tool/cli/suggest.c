#include "suggest.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

/* Words of perf, hyperfine and the like. One that becomes ours is no longer looked up here. */
static const struct habit {
    const char *subcommand; /* "" for words in place of one */
    const char *words;      /* between spaces */
    const char *advice;
} habits[] = {
    {"", " record sample prof ", "to record a profile, use `tallyho profile -o FILE -- COMMAND`"},
    {"", " top attach ", "to profile a running process, use `tallyho profile -p PID`"},
    {"", " annotate ", "use `tallyho report --annotate FUNCTION FILE`"},
    {"", " script flamegraph flame ", "for stacks, use `tallyho report --format folded FILE`"},
    {"", " show view export convert merge ", "saved results are for `tallyho report`"},
    {"", " benchmark hyperfine ", "to time commands, use `tallyho bench`"},
    {"", " count time run measure ", "to count a command, use `tallyho stat -- COMMAND`"},
    {"", " compare cmp ", "`tallyho diff` compares results, and `tallyho bench` commands"},
    {"", " events avail ", "`tallyho list` shows the events"},
    {"", " check test info ", "`tallyho doctor` tries this machine's counters"},
    {"", " version ", "use `tallyho --version`"},

    {"bench", " -C --conclude ", "--prepare runs between any two runs, and --cleanup after all"},
    {"bench", " --reference ", "the first command is the one that the others are compared with"},
    {"bench", " --style ", "output is plain unless it goes to a terminal, and NO_COLOR is obeyed"},
    {"bench", " --sort ", "benchmarks stay in their order, and the fastest is named last"},
    {"bench", " --min-benchmarking-time ", "--budget sets the time for all the runs"},
    {"bench", " --export-asciidoc --export-orgmode ", "for a table, use --export-markdown"},
    {"bench", " --repeat --iterations ", "use --runs"},

    {"stat", " -a --all-cpus -C --cpu -G --cgroup -t --tid ",
     "it counts a command, or with -p a whole process"},
    {"stat", " -M --metrics ", "a metric comes with its events, as in -e @ipc"},
    {"stat", " --pre --post --warmup --prepare --timeout ",
     "`tallyho bench` has --prepare, --warmup and --timeout"},
    {"stat", " --runs ", "use --repeat"},
    {"stat", " --csv --format ", "use -x, or save with -o FILE.csv"},
    {"stat", " --all-user --all-kernel ", "put :u or :k after an event"},
    {"stat", " -g --call-graph -F --freq ", "samples are for `tallyho profile`"},

    {"profile", " -a --all-cpus -C --cpu -G --cgroup -t --tid ",
     "it samples a command, or with -p a whole process"},
    {"profile", " -d --data ", "--by data lists the data addresses"},
    {"profile", " --rate ", "use -F"},

    {"report", " -i --input ", "give the file with no option before it"},
    {"report", " -s ", "--sort chooses the order of the rows, and --by what they are"},
    {"report", " --stdio --tui ", "it always prints a table"},
    {"report", " -g --call-graph --children ", "--by stack lists the stacks"},
};

static const char *advice_on(const char *subcommand, const char *typed) {
    char word[64];
    snprintf(word, sizeof word, " %.60s ", typed);
    for (size_t i = 0; i < LENGTH(habits); i++)
        if (strcmp(habits[i].subcommand, subcommand) == 0 && strstr(habits[i].words, word))
            return habits[i].advice;
    return NULL;
}

void complain_of_subcommand(const char *name) {
    struct th_nearest nearest = {.typed = name};
    for (const struct subcommand *const *at = subcommands; *at; at++)
        th_nearest_offer(&nearest, (*at)->name);
    const char *advice = advice_on("", strchr(name, '/') ? "run" : name);
    if (!advice && th_nearest_is_close(&nearest))
        th_complain("unknown command \"%s\"; the nearest is \"%s\"", name, nearest.best);
    else
        th_complain("unknown command \"%s\"; %s", name, advice ?: "`tallyho --help` lists them");
}

static struct th_nearest nearest_option(const char *typed, const struct option_list *list) {
    struct th_nearest nearest = {.typed = typed};
    for (size_t i = 0; i < list->count; i++) {
        if (list->each[i].is_hidden)
            continue;
        th_nearest_offer(&nearest, list->each[i].name);
        if (list->each[i].alias)
            th_nearest_offer(&nearest, list->each[i].alias);
    }
    return nearest;
}

/* --event-list is near --events in its first word. */
void complain_of_unknown_option(const char *subcommand, const char *flag,
                                const struct option_list *list) {
    const char *typed = flag[1] == '-' ? flag + 2 : "";
    char first_word[32];
    snprintf(first_word, sizeof first_word, "%.*s", (int)strcspn(typed, "-"), typed);
    struct th_nearest nearest = nearest_option(typed, list);
    struct th_nearest by_word = nearest_option(first_word, list);
    if (!th_nearest_is_close(&nearest) && !strchr(by_word.best, '-'))
        nearest = by_word;
    const char *advice = advice_on(subcommand, flag);
    if (advice)
        th_complain("%s has no option %s; %s", subcommand, flag, advice);
    else if (th_nearest_is_close(&nearest))
        th_complain("%s has no option %s; the nearest is --%s", subcommand, flag, nearest.best);
    else
        th_complain("%s has no option %s; see `tallyho %s --help`", subcommand, flag, subcommand);
}
