#include "bench_options.h"

#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "intervals.h"
#include "sources/meter.h"
#include "subject_options.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char help[] =
    "Usage: tallyho bench [OPTIONS] 'COMMAND'...\n\n"
    "Runs each command many times, taking turns in a random order, and compares the others with\n"
    "the first. Prints a table on stderr. Each COMMAND is one argument, and starts without a "
    "shell.\n\n"
    "Runs:\n"
    "  -r, --runs N          exactly N runs of each, in place of the next two\n"
    "      --precision N%    stop once the time is known this well; the default is 1%\n"
    "      --budget TIME     or after TIME in all; the default is 3s a command, and 10 runs\n"
    "  -w, --warmup N        runs of each that are not kept; the default is 1\n"
    "      --timeout TIME    end a run that takes longer, with all that it started, and fail\n"
    "Commands:\n"
    "      --prepare COMMAND run this before each run; give one, or one for each command\n"
    "      --param NAME=A,B  run with each of these values in place of {NAME}\n"
    "      --range NAME=1..8 the same for numbers; add :2 for a step, or :x2 for a factor\n"
    "      --shell[=SHELL]   have sh, or a shell like it, run the commands\n"
    "  -n, --name NAME       what to call a command; give them in the same order\n"
    "      --input FILE      the commands' stdin; the default is /dev/null\n"
    "      --stdout FILE     where their stdout goes, anew in each run; the default is /dev/null\n"
    "      --show-output     leave them our stdout and stderr\n"
    "      --ignore-failure  go on whatever status they exit with\n"
    "Conditions:\n"
    "      --cpu LIST        pin them to these CPUs, such as 2 or 0-3,8\n"
    "      --cold            flush the caches before each run\n"
    "      --pollute SIZE    read this much other data before each run, such as 512K\n"
    "      --pause PIDS      stop these processes, by id or name, until the end\n"
    "      --realtime        run them ahead of all ordinary processes\n"
    "      --aslr on|off     address randomisation; off only in translated runs by default\n"
    "Counts:\n"
    "  -e, --events LIST     events and @groups besides times, faults and memory; may be "
    "repeated.\n"
    "                        The default is instructions\n"
    "      --translate WHEN  count in extra, translated runs: auto (where no hardware counts an\n"
    "                        event; the default), always or never\n"
    "      --cache-model GEOMETRY\n"
    "                        model the caches, as in l1d=32K/8,l2=512K/8,llc=8M/16\n"
    "  -o, --output FILE     save the result as JSON, for `tallyho diff` and `tallyho report`\n"
    "  -h, --help            show this help\n\n"
    "Exits with 0, or a failing command's status; 124 after a time-out, and 130 after Ctrl-C.\n\n"
    "Examples:\n"
    "  tallyho bench './old data.txt' './new data.txt'\n"
    "  tallyho bench --cpu 1 --cold -e @dcache -o new.json ./solver\n"
    "  tallyho bench --range level=1..9:4 --input big.txt 'gzip -{level}'\n"
    "  tallyho bench --runs 5 --prepare 'make clean' make\n";

int bench_parse_runs(const char *option, char *text, uint64_t least, uint64_t *number) {
    if (!th_parse_number(th_trim(text), number) || *number < least || *number > MAX_RUNS)
        return FAIL(EINVAL, "%s needs a whole number from %d to %d, not \"%s\"", option, (int)least,
                    MAX_RUNS, text);
    return 0;
}

static int parse_warmup(char *text, int *warmup) {
    uint64_t runs = 0;
    int status = bench_parse_runs("--warmup", text, 0, &runs);
    *warmup = runs ? (int)runs : -1;
    return status;
}

/* Unlike in an interval, a bare number is seconds. */
static int parse_time(const char *option, char *text, uint64_t *ns) {
    char with_unit[64];
    text = th_trim(text);
    snprintf(with_unit, sizeof with_unit, "%s%s", text,
             text[strspn(text, ".0123456789")] ? "" : "s");
    if (interval_parse(with_unit, ns) < 0)
        return FAIL(EINVAL, "%s needs a time from 1ms to 24h, such as 500ms or 2.5s, not \"%s\"",
                    option, text);
    return 0;
}

/* Without its sign, 0.5 might be meant as a half. */
static int parse_precision(char *text, double *precision) {
    char *unit;
    *precision = strtod(text, &unit) / 100;
    if (strcmp(th_trim(unit), "%") != 0 || !(*precision > 0 && *precision < 1))
        return FAIL(EINVAL, "--precision needs a percentage such as 0.5%%, not \"%s\"", text);
    return 0;
}

static int parse_pollution(char *text, size_t *bytes) {
    uint64_t size;
    if (!th_parse_size(th_trim(text), &size) || size == 0)
        return FAIL(EINVAL, "--pollute needs a size such as 512K or 8M, not \"%s\"", text);
    *bytes = size;
    return 0;
}

static int parse_aslr(const char *word, struct th_command_settings *settings) {
    enum aslr aslr;
    int status = subject_parse_aslr(word, &aslr);
    settings->fixes_native_addresses = settings->fixes_translated_addresses = aslr == ASLR_OFF;
    return status;
}

static int check_input(const char *path) {
    struct stat file;
    if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && !S_ISREG(file.st_mode) &&
                                   !S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode)))
        return FAIL(EINVAL,
                    "--input needs a file that each run can read anew, and \"%s\" is not one",
                    path);
    return access(path, R_OK) == 0 ? 0 : th_fail_errno("cannot read the input \"%s\"", path);
}

static int add_to_list(char **list, const char *more) {
    char *longer;
    if (asprintf(&longer, "%s%s%s", *list ?: "", *list ? "," : "", more) < 0)
        return FAIL_MEMORY();
    free(*list);
    *list = longer;
    return 0;
}

static int take_condition(struct bench_options *options, int option) {
    switch (option) {
    case 'c':
        options->conditions.cpus = optarg;
        return 0;
    case 'F':
        options->conditions.cold = true;
        return 0;
    case 'D':
        return parse_pollution(optarg, &options->conditions.pollute_bytes);
    case 'Z':
        return add_to_list(&options->paused, optarg);
    case 'R':
        options->conditions.realtime = true;
        return 0;
    default:
        return parse_aslr(optarg, &options->settings);
    }
}

static int take_command_option(struct bench_options *options, int option) {
    switch (option) {
    case 'p':
        return th_words_add(&options->preparations, strdup(optarg));
    case 'L':
        return th_sweep_add_list(&options->sweep, optarg);
    case 'G':
        return th_sweep_add_range(&options->sweep, optarg);
    case 'S':
        options->shell = optarg ?: "sh";
        return 0;
    case 'n':
        return th_words_add(&options->names, strdup(optarg));
    case 'I':
        options->settings.input = optarg;
        return check_input(optarg);
    case 'O':
        options->settings.output = strcmp(optarg, "-") == 0 ? NULL : optarg;
        options->settings.shows_output |= !options->settings.output;
        return 0;
    case 'V':
        options->settings.shows_output = true;
        return 0;
    case 'i':
        options->settings.ignores_failure = true;
        return 0;
    default:
        return take_condition(options, option);
    }
}

static int take_option(void *context, int option) {
    struct bench_options *options = context;
    switch (option) {
    case 'r':
        return bench_parse_runs("--runs", optarg, 1, &options->runner.runs);
    case 'P':
        return parse_precision(optarg, &options->runner.precision);
    case 'B':
        return parse_time("--budget", optarg, &options->runner.budget_ns);
    case 'w':
        return parse_warmup(optarg, &options->runner.warmup);
    case 't':
        return parse_time("--timeout", optarg, &options->settings.timeout_ns);
    case 'e':
        return add_to_list(&options->events, optarg);
    case 'J':
        options->has_fresh_loaders = true;
        return 0;
    case 'T':
        return th_translate_parse("--translate", optarg, &options->runner.translate);
    case 'C':
        options->runner.cache_model = options->cache_model.text;
        return th_cache_model_option(optarg, &options->cache_model);
    case 'o':
        return take_output(optarg, &options->output);
    default:
        return take_command_option(options, option);
    }
}

static int check_parameters(const struct bench_options *options) {
    const struct th_sweep *sweep = &options->sweep;
    for (size_t parameter = 0; parameter < sweep->count; parameter++) {
        bool is_used = th_sweep_is_used(sweep, parameter, options->shell);
        for (size_t i = 0; i < options->command_count; i++)
            is_used |= th_sweep_is_used(sweep, parameter, options->commands[i]);
        for (size_t i = 0; i < options->preparations.count; i++)
            is_used |= th_sweep_is_used(sweep, parameter, options->preparations.each[i]);
        if (!is_used)
            return FAIL(EINVAL, "no command has {%s}, so its values would change nothing",
                        sweep->each[parameter].name);
    }
    return 0;
}

static int check_files(const struct bench_options *options) {
    const char *input = options->settings.input, *output = options->settings.output;
    if (input && ((output && th_output_is_file(output, input)) ||
                  (options->output && th_output_is_file(options->output, input))))
        return FAIL(EINVAL, "an output would replace the input \"%s\"; name another file", input);
    return 0;
}

static int check(const struct bench_options *options, bool is_for_java) {
    size_t count = is_for_java ? 1 : options->command_count;
    if (count == 0)
        return FAIL(EINVAL, "bench needs a command, as in `tallyho bench 'gzip -kf big.txt'`");
    if (options->runner.runs && (options->runner.budget_ns || options->runner.precision > 0))
        return FAIL(EINVAL, "--runs fixes the number of runs; leave out --budget and --precision");
    if (options->shell && count > 1 && th_word_is_shell(options->commands[0]))
        return FAIL(EINVAL, "to choose the shell, write --shell=%s", options->commands[0]);
    if (options->names.count > count)
        return FAIL(EINVAL, "there are more names (%zu) than commands (%zu)", options->names.count,
                    count);
    if (options->preparations.count > 1 && options->preparations.count != count)
        return FAIL(EINVAL, "give --prepare once, or once for each command (%zu), not %zu times",
                    count, options->preparations.count);
    return (is_for_java ? 0 : check_parameters(options)) ?: check_files(options);
}

int bench_options_parse(struct bench_options *options, int argc, char **argv,
                        const char *java_help) {
    /* The first is for java alone. */
    static const struct option known[] = {{"fresh-loader", no_argument, NULL, 'J'},
                                          {"runs", required_argument, NULL, 'r'},
                                          {"precision", required_argument, NULL, 'P'},
                                          {"budget", required_argument, NULL, 'B'},
                                          {"warmup", required_argument, NULL, 'w'},
                                          {"timeout", required_argument, NULL, 't'},
                                          {"prepare", required_argument, NULL, 'p'},
                                          {"param", required_argument, NULL, 'L'},
                                          {"range", required_argument, NULL, 'G'},
                                          {"shell", optional_argument, NULL, 'S'},
                                          {"name", required_argument, NULL, 'n'},
                                          {"input", required_argument, NULL, 'I'},
                                          {"stdout", required_argument, NULL, 'O'},
                                          {"show-output", no_argument, NULL, 'V'},
                                          {"ignore-failure", no_argument, NULL, 'i'},
                                          {"cpu", required_argument, NULL, 'c'},
                                          {"cold", no_argument, NULL, 'F'},
                                          {"pollute", required_argument, NULL, 'D'},
                                          {"pause", required_argument, NULL, 'Z'},
                                          {"realtime", no_argument, NULL, 'R'},
                                          {"aslr", required_argument, NULL, 'A'},
                                          {"events", required_argument, NULL, 'e'},
                                          {"translate", required_argument, NULL, 'T'},
                                          {"cache-model", required_argument, NULL, 'C'},
                                          {"output", required_argument, NULL, 'o'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    *options = (struct bench_options){
        .runner = {sizeof options->runner, .conditions = &options->conditions},
        .conditions.size = sizeof options->conditions,
        .settings.fixes_translated_addresses = true};
    const char *letters = java_help ? "+:r:w:n:e:o:h" : ":r:w:n:e:o:h";
    int status =
        take_options(&(struct syntax){java_help ?: help, letters, known + !java_help, take_option},
                     argc, argv, options);
    if (status != CARRY_ON)
        return status;
    options->runner.events = options->events;
    options->conditions.pause = options->paused;
    options->commands = argv + optind;
    options->command_count = (size_t)(argc - optind);
    return check(options, java_help) < 0 ? complain(STATUS_OWN_FAILURE) : CARRY_ON;
}

void bench_options_free(struct bench_options *options) {
    th_sweep_free(&options->sweep);
    th_words_free(&options->names);
    th_words_free(&options->preparations);
    free(options->events);
    free(options->paused);
}
