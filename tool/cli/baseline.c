/* tallyho baseline */
#include "baseline.h"

#include "base/error.h"
#include "base/output.h"
#include "baseline/view.h"
#include "cli.h"
#include "repeatable.h"
#include "report/report.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define USUAL_LIMIT "instructions=0.1%"

enum action { CHECK, ACCEPT, ADD };
static const char *const actions[] = {"check", "accept", "add", NULL};

enum { BY_EXTENSION = -1, TABLE, MARKDOWN };
static const char *const formats[] = {"table", "markdown", NULL};

struct request {
    enum action action;
    const char *file, *output;
    int format;
    struct th_report_options view;
    struct th_parameters entries; /* of the command to add */
    bool has_limit;

    struct th_baseline baseline;
    char home[PATH_MAX]; /* the real path of its folder */
    struct th_baseline_verdicts verdicts;
};

/* ---- The file ---- */

/* In this folder or one above it, within the repository. A new one goes in this folder. */
static const char *find_file(struct th_arena *arena) {
    char real[PATH_MAX];
    for (const char *up = ""; realpath(th_format(arena, "%s.", up), real);
         up = th_format(arena, "%s../", up)) {
        const char *path = th_format(arena, "%s" BASELINE_FILE, up);
        if (access(path, F_OK) == 0)
            return path;
        if (!real[1] || access(th_format(arena, "%s.git", up), F_OK) == 0)
            break;
    }
    return BASELINE_FILE;
}

static int open_file(struct request *request) {
    struct th_arena *arena = &request->baseline.arena;
    const char *path = request->file ?: find_file(arena);
    if (th_output_is_file(request->output, path) || th_same_text(request->output, path))
        return FAIL(EINVAL, "writing the report to \"%s\" would destroy the baseline", path);
    int status = th_baseline_read(&request->baseline, path, request->action == ADD);
    if (status == -ENOENT && !request->file)
        return FAIL(ENOENT, "there is no " BASELINE_FILE " in this folder or above it; `tallyho "
                            "baseline add NAME -- COMMAND` starts one");
    const char *folder = th_format(arena, "%.*s.", (int)(basename(path) - path), path);
    if (status == 0 && !realpath(folder, request->home))
        return th_fail_errno("cannot find the folder of \"%s\"", path);
    return status ?: request->action == CHECK ? 0 : th_output_check(path);
}

static void put_words(const void *words, FILE *stream) {
    th_put_words(*(const struct th_texts *)words, stream);
}

static const char *accept_command(struct request *request) {
    const char *words[] = {"tallyho", "baseline", "accept", "--file", request->file};
    return th_printed(&request->baseline.arena, put_words,
                      &(struct th_texts){words, LENGTH(words) - (request->file ? 0 : 2), 0});
}

/* ---- Choosing commands ---- */

/* The way between two real paths, or "". */
static const char *relative_path(struct th_arena *arena, const char *from, const char *to) {
    const char *up = "";
    from = th_format(arena, "%s/", from[1] ? from : "");
    to = th_format(arena, "%s/", to[1] ? to : "");
    size_t shared = 0;
    for (size_t i = 0; from[i] && from[i] == to[i]; i++)
        shared = from[i] == '/' ? i + 1 : shared;
    for (const char *at = from + shared; *at; at++)
        up = *at == '/' ? th_format(arena, "%s../", up) : up;
    return th_format(arena, "%s%s", up, to + shared);
}

static int add_command(struct request *request, char **operands) {
    struct th_arena *arena = &request->baseline.arena;
    struct th_parameters entries = {0};
    struct th_texts words = {0};
    char here[PATH_MAX];
    if (!operands[0] || !operands[1])
        return FAIL(EINVAL, "add needs a name and a command, as in `tallyho baseline add solve -- "
                            "build/solver data.txt`");
    if (!realpath(".", here))
        return th_fail_errno("cannot find the current folder");
    for (char **word = operands + 1; *word; word++) {
        TH_APPEND(arena, words, *word);
        if (request->home[1] && strstr(*word, th_format(arena, "%s/", request->home)))
            th_complain("\"%s\" will not be there in another checkout; make it relative", *word);
    }
    TH_APPEND(arena, entries, {"command", th_printed(arena, put_words, &words)});
    if (strcmp(here, request->home) != 0)
        TH_APPEND(arena, entries, {"folder", relative_path(arena, request->home, here)});
    FOR_EACH (entry, request->entries)
        TH_APPEND(arena, entries, *entry);
    if (!request->has_limit)
        TH_APPEND(arena, entries, {"limit", USUAL_LIMIT});
    return th_baseline_add(&request->baseline, operands[0], entries);
}

static int fail_name(const struct th_baseline *baseline, const char *name) {
    struct th_nearest nearest = {.typed = name};
    FOR_EACH (command, baseline->commands)
        th_nearest_offer(&nearest, command->name);
    bool is_close = baseline->commands.count > 0 && th_nearest_is_close(&nearest);
    return FAIL(ENOENT, "%s has no command named \"%.100s\"%s%s", baseline->path, name,
                is_close ? "; the nearest is " : "", is_close ? nearest.best : "");
}

/* All, if there are no names. */
static int choose_commands(struct request *request, char **names, int count) {
    struct th_baseline *baseline = &request->baseline;
    for (int i = 0; i < count; i++)
        if (!TH_FIND(baseline->commands, names[i]))
            return fail_name(baseline, names[i]);
    FOR_EACH (command, baseline->commands) {
        bool is_chosen = count == 0;
        for (int i = 0; i < count; i++)
            is_chosen |= strcmp(names[i], command->name) == 0;
        if (is_chosen)
            TH_APPEND(&baseline->arena, request->verdicts, {.command = command});
    }
    if (request->verdicts.count == 0)
        return FAIL(ENODATA, "%s has no command; `tallyho baseline add NAME -- COMMAND` adds one",
                    baseline->path);
    if (baseline->damage &&
        (request->action == CHECK || request->verdicts.count < baseline->commands.count))
        return FAIL(EBADMSG, "%s; `%s` measures them all anew", baseline->damage,
                    accept_command(request));
    return 0;
}

/* ---- Checking and accepting ---- */

static int compare(struct request *request, struct th_baseline_verdict *verdict,
                   const struct th_summary *old) {
    int outcome = th_summary_compare(&request->baseline.arena, old, &verdict->now,
                                     &verdict->command->gates, &verdict->diff);
    verdict->outcome = (enum th_outcome)MAX(outcome, 0);
    return MIN(outcome, 0);
}

/* With the events that were saved, since the models depend on which are counted. */
static int check(struct request *request, struct th_baseline_verdict *verdict) {
    struct th_baseline *baseline = &request->baseline;
    const struct th_baseline_command *command = verdict->command;
    const char *staleness = th_baseline_staleness(baseline, command);
    if (staleness)
        return FAIL(ESTALE, "%s; to measure it, run: %s %s", staleness, accept_command(request),
                    command->name);
    const struct th_summary *old = &TH_FIND(baseline->figures, command->name)->summary;
    return baseline_measure(&baseline->arena, command, old->events, request->home, &verdict->now)
               ?: compare(request, verdict, old);
}

/* Fails unless the second would pass a check against the first. */
static int check_repeats(struct th_arena *arena, const struct th_gates *gates,
                         const struct th_summary *first, const struct th_summary *second) {
    struct th_diff diff = {0};
    struct th_summary trimmed = th_summary_trimmed(arena, first, gates);
    int status = MIN(th_summary_compare(arena, &trimmed, second, gates, &diff), 0);
    FOR_EACH (gate, diff.gates)
        FOR_EACH (finding, gate->findings) {
            if (status == 0 && finding->outcome == OUTCOME_REFUSED)
                status = FAIL(EINVAL, "%s cannot be checked: %s", gate->gate, finding->text);
            if (status == 0 && finding->outcome == OUTCOME_OVER)
                status = FAIL(ERANGE,
                              "two runs differ by more than %s: %s; raise the limit, or let the "
                              "build fill any cache that the command uses, such as __pycache__",
                              gate->gate, finding->text);
        }
    th_diff_close(&diff);
    return status;
}

/* Figures that do not repeat would fail a later check, or hide a rise from it. */
static int accept_figures(struct request *request, struct th_baseline_verdict *verdict) {
    struct th_baseline *baseline = &request->baseline;
    struct th_arena *arena = &baseline->arena;
    const struct th_baseline_command *command = verdict->command;
    struct th_summary again, *now = &verdict->now;
    struct th_texts events = {0};
    for (size_t i = 0; i < command->events.count; i++)
        TH_APPEND(arena, events, command->events.each[i].name);
    int status = baseline_measure(arena, command, events, request->home, now)
                     ?: baseline_measure(arena, command, events, request->home, &again);
    status = status ?: check_repeats(arena, &command->gates, now, &again);
    status = status ?: check_repeats(arena, &command->gates, &again, now);
    if (status < 0)
        return status;
    FOR_EACH (warning, now->setup.warnings)
        th_complain("%s: %s", command->name, *warning);
    struct th_baseline_figures *figures = TH_FIND(baseline->figures, command->name);
    bool is_alike =
        !th_baseline_staleness(baseline, command) && th_same_texts(figures->summary.events, events);
    if (is_alike &&
        (compare(request, verdict, &figures->summary) < 0 || verdict->outcome == OUTCOME_REFUSED)) {
        th_diff_close(&verdict->diff); /* the old figures are only for show */
        verdict->outcome = OUTCOME_WITHIN;
    }
    *(figures ?: TH_ADD(arena, baseline->figures)) = (struct th_baseline_figures){
        command->name, th_summary_trimmed(arena, now, &command->gates)};
    return 0;
}

static int report(struct request *request) {
    struct th_view view = {.medium = th_text_medium(&request->view)};
    struct th_baseline_style style = {request->action != CHECK, request->format == TABLE,
                                      accept_command(request)};
    tallyho_format format =
        request->format == TABLE ? TALLYHO_FORMAT_TABLE : TALLYHO_FORMAT_MARKDOWN;
    int status = th_view_baseline(&view, &request->baseline, request->verdicts, style)
                     ?: th_views_write(&view, 1, format, request->output, NULL);
    th_view_close(&view);
    return status;
}

static int check_all(struct request *request) {
    enum th_outcome worst = OUTCOME_WITHIN;
    FOR_EACH (verdict, request->verdicts) {
        if (check(request, verdict) < 0) {
            th_diff_close(&verdict->diff);
            verdict->failure = th_text(&request->baseline.arena, tallyho_error());
            verdict->outcome = OUTCOME_REFUSED;
        }
        worst = MAX(worst, verdict->outcome);
    }
    int status = report(request);
    if (status < 0)
        return complain_of_report(status);
    /* A job's log should say why it failed, wherever the report went. */
    if (request->format != TABLE || strcmp(request->output, "-") != 0 || !isatty(STDOUT_FILENO))
        th_baseline_complain(request->verdicts);
    return (int)worst;
}

static int accept_all(struct request *request) {
    FOR_EACH (verdict, request->verdicts) {
        if (accept_figures(request, verdict) < 0) {
            th_complain("%s: %s", verdict->command->name, tallyho_error());
            th_complain("nothing was saved");
            return STATUS_ERROR;
        }
    }
    int status = th_baseline_save(&request->baseline) ?: report(request);
    return status == 0 ? 0 : complain_of_report(status);
}

/* ---- Options ---- */

static struct request given = {.output = "-", .format = BY_EXTENSION};

/* Each is checked as the line of the file that it becomes. Only --repeatable may lack a value. */
static int take_entry(const struct cli_option *option, char *value) {
    given.has_limit |= strcmp(option->name, "limit") == 0;
    TH_APPEND(&given.baseline.arena, given.entries,
              {option->name, value ? th_trim(value) : USUAL_LEVEL});
    return 0;
}

static const struct cli_option option_table[] = {
    {"file", 0, "FILE", VALUE_FILE, .take = take_text, .to = &given.file,
     .help = "the baseline; by default " BASELINE_FILE ", in this folder or one above it"},
    {"format", 'f', "FORMAT", .choices = formats, .take = take_choice, .to = &given.format,
     .help = "what to write: table (the default) or markdown"},
    {.like = &destination_option, .to = &given.output},
    {.like = &verbose_option, .to = &given.view.is_verbose},
    {"limit", 0, "GATES", VALUE_GATES, .alias = "fail-over", .take = take_entry,
     .heading = "For add, which writes them into the file",
     .help = "how far events may rise, as for `diff --fail-over`; by default " USUAL_LIMIT},
    {"env", 0, "NAME[=VALUE]", .take = take_entry,
     .help = "set a variable for the command, or pass ours on; may be repeated"},
    {"toggle", 0, "FUNCTION", .take = take_entry,
     .help = "count only inside this function and what it calls"},
    {"repeatable", 0, "LEVEL", .is_value_optional = true, .choices = repeatable_levels,
     .take = take_entry, .help = "the fixed CPU's level of x86-64: v2, v3 (the default) or v4"},
    {"date", 0, "YYYY-MM-DD", .take = take_entry, .help = "start the command on this day"},
    {"core", 0, "NAME", .take = take_entry, .help = "model this core in place of the generic one"},
    {"cache-model", 0, "GEOMETRY", .take = take_entry, .help = "model these caches"},
    {0},
};

static int prepare(struct request *request, char **operands, int count) {
    if (count == 0)
        return FAIL(EINVAL, "baseline needs check, accept or add; see `tallyho baseline --help`");
    int action = th_choose("the action", operands[0], actions);
    if (action < 0)
        return action;
    request->action = (enum action)action;
    if (action != ADD && request->entries.count > 0)
        return FAIL(EINVAL, "--%s is for add; to change a command, edit the file",
                    request->entries.at->name);
    if (request->format == BY_EXTENSION)
        request->format =
            th_choose("the report's format", format_of_file(request->output) ?: "table", formats);
    if (request->format < 0)
        return request->format;
    int status = open_file(request) ?: th_output_check(request->output);
    if (status == 0 && action == ADD)
        status = add_command(request, operands + 1);
    return status ?: choose_commands(request, operands + 1, action == ADD ? 1 : count - 1);
}

static int baseline_main(int argc, char **argv) {
    int status = options_parse(&baseline_subcommand, argc, argv);
    if (status == CARRY_ON && prepare(&given, argv + optind, argc - optind) < 0)
        status = complain(STATUS_ERROR);
    if (status == CARRY_ON) {
        th_complain(NOT_SECRET);
        status = given.action == CHECK ? check_all(&given) : accept_all(&given);
    }
    FOR_EACH (verdict, given.verdicts)
        th_diff_close(&verdict->diff);
    th_baseline_close(&given.baseline);
    return status;
}

const struct subcommand baseline_subcommand = {
    .name = "baseline",
    .summary = "hold commands to figures that you commit, and name the code that rose",
    .usage = "check [OPTIONS] [NAME...]\naccept [OPTIONS] [NAME...]\n"
             "add [OPTIONS] NAME -- COMMAND...",
    .about =
        "Keeps named commands, their limits and their repeatable counts in one file. check runs\n"
        "them, and names the functions and lines of any that is over a limit. accept saves new\n"
        "figures, and add a new command.\n",
    .epilogue =
        "The exit status is 0 within the limits, 1 over a limit, and 2 for an error or for a\n"
        "command that failed or could not be checked.\n"
        "\n"
        "Examples:\n"
        "  tallyho baseline add solve --limit instructions=0.5% -- ./solver\n"
        "  tallyho baseline check --format markdown\n"
        "  tallyho baseline accept solve\n",
    .options = option_table,
    .actions = actions,
    .operands = VALUE_COMMAND,
    .run = baseline_main,
};
