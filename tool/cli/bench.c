/* tallyho bench */
#include "bench.h"

#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "intervals.h"
#include "repeatable.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* ---- Options */

struct bench_options bench_given = {
    .runner = {sizeof bench_given.runner, .conditions = &bench_given.conditions},
    .conditions.size = sizeof bench_given.conditions,
    .time_unit = TIME_UNIT_AUTO};

static char **parsed_words;

static int take_runs(const struct cli_option *option, char *text) {
    return parse_runs(th_format(&bench_given.arena, "--%s", option->name), text, 1, option->to);
}

static int take_warmup(const struct cli_option *option, char *text) {
    uint64_t runs = 0;
    int status = parse_runs("--warmup", text, 0, &runs);
    *(int *)option->to = runs ? (int)runs : -1;
    return status;
}

/* Unlike in an interval, a bare number is seconds. */
static int take_time(const struct cli_option *option, char *text) {
    char with_unit[64];
    text = th_trim(text);
    snprintf(with_unit, sizeof with_unit, "%s%s", text,
             text[strspn(text, ".0123456789")] ? "" : "s");
    if (interval_parse(with_unit, option->to) < 0)
        return FAIL(EINVAL, "--%s needs a time from 1ms to 24h, such as 500ms or 2.5s, not \"%s\"",
                    option->name, text);
    return 0;
}

/* Without its sign, 0.5 might be meant as a half. */
static int take_precision(const struct cli_option *option, char *text) {
    double *precision = option->to;
    char *unit;
    *precision = strtod(text, &unit) / 100;
    if (strcmp(th_trim(unit), "%") != 0 || !(*precision > 0 && *precision < 1))
        return FAIL(EINVAL, "--precision needs a percentage such as 0.5%%, not \"%s\"", text);
    return 0;
}

static int take_pollution(const struct cli_option *option, char *text) {
    uint64_t size;
    if (!th_parse_size(th_trim(text), &size) || size == 0)
        return FAIL(EINVAL, "--pollute needs a size such as 512K or 8M, not \"%s\"", text);
    *(size_t *)option->to = size;
    return 0;
}

static int take_input(const struct cli_option *option, char *path) {
    struct stat file;
    if (strcmp(path, "null") == 0 && access(path, F_OK) != 0) /* hyperfine's word */
        return 0;
    *(const char **)option->to = path;
    if (strcmp(path, "-") == 0 || (stat(path, &file) == 0 && !S_ISREG(file.st_mode) &&
                                   !S_ISCHR(file.st_mode) && !S_ISBLK(file.st_mode)))
        return FAIL(EINVAL,
                    "--input needs a file that each run can read anew, and \"%s\" is not one",
                    path);
    return access(path, R_OK) == 0 ? 0 : th_fail_errno("cannot read the input \"%s\"", path);
}

static int take_list(const struct cli_option *option, char *more) {
    const char **list = option->to;
    *list = *list ? th_format(&bench_given.arena, "%s,%s", *list, more) : more;
    return 0;
}

static int take_word(const struct cli_option *option, char *text) {
    struct th_texts *words = option->to;
    TH_APPEND(&bench_given.arena, *words, text);
    return 0;
}

static int take_parameter(const struct cli_option *option, char *text) {
    return th_sweep_add_list(option->to, text);
}

static int take_range(const struct cli_option *option, char *text) {
    return th_sweep_add_range(option->to, text);
}

static int take_spliced_list(const struct cli_option *option, char **words) {
    return th_sweep_splice_list(option->to, words[0], words[1]);
}

/* Its step may be given later. */
static int take_scan(const struct cli_option *option, char **words) {
    struct bench_options *options = option->to;
    if (options->scan[0])
        return FAIL(EINVAL, "-P may be given only once; --range has no such limit");
    memcpy(options->scan, words, sizeof options->scan);
    return 0;
}

static int take_shell(const struct cli_option *option, char *shell) {
    bool is_default = !shell || strcmp(shell, "default") == 0;
    *(const char **)option->to = !option->value ? NO_SHELL : is_default ? "sh" : shell;
    return 0;
}

/* `--shell bash` and `--shell none` are how hyperfine has it, and neither is a command to time. */
static int take_shell_word(const struct cli_option *option, char *shell) {
    const char *next = shell ? NULL : parsed_words[optind];
    if (next && parsed_words[optind + 1] &&
        (th_word_is_shell(next) || strcmp(next, NO_SHELL) == 0 || strcmp(next, "default") == 0))
        shell = parsed_words[optind++];
    return take_shell(option, shell);
}

static int take_export(const struct cli_option *option, char *path) {
    *(const char **)option->to = path;
    return th_output_check(path);
}

/* In hyperfine this says where the commands' output goes, and three words are not files. */
static int take_output(const struct cli_option *option, char *path) {
    if (strcmp(path, "pipe") == 0)
        return FAIL(EINVAL, "--output saves the result, and has no \"pipe\"; to keep the commands' "
                            "output from /dev/null, give --stdout FILE");
    bench_given.settings.shows_output |= strcmp(path, "inherit") == 0;
    if (strcmp(path, "null") == 0 || strcmp(path, "inherit") == 0)
        return 0;
    return output_option.take(option, path);
}

static int take_stdout(const struct cli_option *option, char *path) {
    struct th_command_settings *settings = option->to;
    settings->output = strcmp(path, "-") == 0 ? NULL : path;
    settings->shows_output |= !settings->output;
    if (strcmp(path, "null") == 0)
        settings->output = "/dev/null";
    return 0;
}

/* The library's options have an int for a flag. */
static int take_int_flag(const struct cli_option *option, char *value) {
    (void)value;
    *(int *)option->to = 1;
    return 0;
}

static const struct cli_option option_table[] = {
    {"runs", 'r', "N", .take = take_runs, .to = &bench_given.runner.runs, .heading = "Runs",
     .help = "exactly N runs of each, in place of the next two"},
    {"precision", 0, "N%", .take = take_precision, .to = &bench_given.runner.precision,
     .help = "stop once the time is known this well; the default is 1%"},
    {"budget", 0, "TIME", .take = take_time, .to = &bench_given.runner.budget_ns,
     .help = "or after TIME in all; the default is 3s a command, and 10 runs"},
    {"min-runs", 'm', "N", .take = take_runs, .to = &bench_given.least_runs,
     .help = "but make at least N runs of each"},
    {"max-runs", 'M', "N", .take = take_runs, .to = &bench_given.most_runs,
     .help = "and at most N"},
    {"warmup", 'w', "N", .take = take_warmup, .to = &bench_given.runner.warmup,
     .help = "runs of each that are not kept; the default is 1"},
    {"timeout", 0, "TIME", .take = take_time, .to = &bench_given.settings.timeout_ns,
     .help = "end a run that takes longer, with all that it started, and fail"},

    {"prepare", 'p', "COMMAND", VALUE_PROGRAM, .take = take_word,
     .to = &bench_given.hooks[HOOK_PREPARATION], .heading = "Commands",
     .help = "run this before each run; give one, or one for each command",
     .details = "It is not measured. Like the next two, it gets a shell if it needs one."},
    {"setup", 's', "COMMAND", VALUE_PROGRAM, .take = take_word,
     .to = &bench_given.hooks[HOOK_SETUP], .help = "run this before all the runs of each command",
     .details = "With this or `--cleanup`, each command has all its runs before the next starts."},
    {"cleanup", 'c', "COMMAND", VALUE_PROGRAM, .take = take_word,
     .to = &bench_given.hooks[HOOK_CLEANUP],
     .help = "run this after all the runs of each command, unless one fails"},
    {"param", 0, "NAME=A,B", .take = take_parameter, .to = &bench_given.sweep,
     .help = "run with each of these values in place of {NAME}"},
    {"range", 0, "NAME=1..8", .take = take_range, .to = &bench_given.sweep,
     .help = "the same for numbers; add :2 for a step, or :x2 for a factor"},
    {"parameter-list", 'L', "NAME A,B", .take_words = take_spliced_list, .to = &bench_given.sweep,
     .help = "as --param, but a value is part of the command's text, as in hyperfine",
     .details = "So it may be several words, or shell syntax."},
    {"parameter-scan", 'P', "NAME MIN MAX", .take_words = take_scan, .to = &bench_given,
     .help = "the same for numbers"},
    {"parameter-step-size", 'D', "STEP", .take = take_text, .to = &bench_given.scan_step,
     .help = "the step of -P; the default is 1"},
    {"shell", 'S', "SHELL", VALUE_PROGRAM, .is_value_optional = true, .take = take_shell_word,
     .to = &bench_given.shell, .help = "have sh, or a shell like it, run the commands",
     .details = "`-S` needs its value. `default` is sh, and `none` is as `-N`."},
    {"no-shell", 'N', .take = take_shell, .to = &bench_given.shell,
     .help = "start no shell, even for --prepare, and take * and $ as plain text"},
    {"name", 'n', "NAME", .alias = "command-name", .take = take_word, .to = &bench_given.names,
     .help = "what to call a command; give them in the same order"},
    {"input", 0, "FILE", VALUE_FILE, .take = take_input, .to = &bench_given.settings.input,
     .help = "the commands' stdin; the default is /dev/null"},
    {"stdout", 0, "FILE", VALUE_FILE, .take = take_stdout, .to = &bench_given.settings,
     .help = "where their stdout goes, anew in each run; the default is /dev/null"},
    {"show-output", .take = take_flag, .to = &bench_given.settings.shows_output,
     .help = "leave them our stdout and stderr"},
    {"ignore-failure", 'i', .take = take_flag, .to = &bench_given.settings.ignores_failure,
     .help = "go on whatever status they exit with"},

    {"cpu", 0, "LIST", .take = take_text, .to = &bench_given.conditions.cpus,
     .heading = "Conditions", .help = "pin to these CPUs, such as 2 or 0-3,8"},
    {"cold", .take = take_int_flag, .to = &bench_given.conditions.cold,
     .help = "flush the caches before each run"},
    {"pollute", 0, "SIZE", .take = take_pollution, .to = &bench_given.conditions.pollute_bytes,
     .help = "read this much other data before each run, such as 512K"},
    {"pause", 0, "PIDS", VALUE_PROCESSES, .take = take_list, .to = &bench_given.conditions.pause,
     .help = "stop these processes, by id or name, until the end",
     .details = "They resume however tallyho ends."},
    {"realtime", .take = take_int_flag, .to = &bench_given.conditions.realtime,
     .help = "run ahead of all ordinary processes",
     .details = "A watchdog keeps those from starving."},
    {.like = &aslr_option, .to = &bench_given.subject.aslr},

    {"events", 'e', "LIST", VALUE_EVENTS, .take = take_list, .to = &bench_given.runner.events,
     .heading = "Counts",
     .help = "events and @groups besides times, faults and memory; may be repeated. The default is "
             "instructions"},
    {.like = &translate_option,
     .to = &bench_given.subject.translate,
     .help = "count in extra, translated runs: auto (where no hardware counts an event; the "
             "default), always or never"},
    {.like = &cache_model_option, .to = &bench_given.subject.cache_model},
    {.like = &core_option, .to = &bench_given.subject.cache_model},
    REPEATABLE_OPTIONS(&bench_given.subject),

    {"output", 'o', "FILE", VALUE_FILE, .take = take_output, .to = &bench_given.output,
     .heading = "Results", .help = "save the result, as `tallyho stat -o` does",
     .details = "As in hyperfine, `null` discards the commands' output and `inherit` shows it. "
                "`pipe` is refused."},
    {"export-json", 0, "FILE", VALUE_FILE, .take = take_export,
     .to = &bench_given.exports[HYPERFINE_JSON],
     .help = "save the times in hyperfine's JSON; - is standard output"},
    {"export-csv", 0, "FILE", VALUE_FILE, .take = take_export,
     .to = &bench_given.exports[HYPERFINE_CSV], .help = "the same in its CSV"},
    {"export-markdown", 0, "FILE", VALUE_FILE, .take = take_export,
     .to = &bench_given.exports[HYPERFINE_MARKDOWN], .help = "the same in its Markdown table"},
    {"time-unit", 'u', "UNIT", .take = take_choice, .to = &bench_given.time_unit,
     .choices = CHOICES([TIME_UNIT_US] = "microsecond", [TIME_UNIT_MS] = "millisecond",
                        [TIME_UNIT_S] = "second"),
     .help = "the unit of that table: microsecond, millisecond or second"},
    {.like = &verbose_option, .to = &bench_given.report.is_verbose},
    {0},
};

/* hyperfine allows a parameter that nothing uses, so its options only get a warning. */
static int check_parameters(const struct bench_options *options, struct th_result *result) {
#define UNUSED_PARAMETER "no command has {%s}, so its values would change nothing"
    const struct th_sweep *sweep = &options->sweep;
    for (size_t parameter = 0; parameter < sweep->count; parameter++) {
        bool is_used = th_sweep_is_used(sweep, parameter, options->shell);
        for (size_t i = 0; i < options->command_count; i++)
            is_used |= th_sweep_is_used(sweep, parameter, options->commands[i]);
        for (enum th_hook hook = 0; hook < HOOKS; hook++)
            FOR_EACH (text, options->hooks[hook])
                is_used |= th_sweep_is_used(sweep, parameter, *text);
        if (!is_used && !sweep->each[parameter].is_spliced)
            return FAIL(EINVAL, UNUSED_PARAMETER, sweep->each[parameter].name);
        if (!is_used)
            th_result_warn(result, UNUSED_PARAMETER, sweep->each[parameter].name);
    }
    return 0;
}

static int check_files(const struct bench_options *options) {
    const char *input = options->settings.input;
    const char *outputs[2 + HYPERFINE_FORMATS] = {options->settings.output, options->output};
    memcpy(outputs + 2, options->exports, sizeof options->exports);
    for (size_t i = 0; i < LENGTH(outputs); i++) {
        if (outputs[i] && input && th_output_is_file(outputs[i], input))
            return FAIL(EINVAL, "an output would replace the input \"%s\"; name another file",
                        input);
        for (size_t j = 0; outputs[i] && th_output_is_replaced(outputs[i]) && j < i; j++)
            if (outputs[j] &&
                (strcmp(outputs[i], outputs[j]) == 0 || th_output_is_file(outputs[i], outputs[j])))
                return FAIL(EINVAL, "two outputs would go to \"%s\"; name another file",
                            outputs[i]);
    }
    return 0;
}

static int check_runs(const struct bench_options *options) {
    if (options->runner.runs && (options->runner.budget_ns || options->runner.precision > 0))
        return FAIL(EINVAL, "--runs fixes the number of runs; leave out --budget and --precision");
    if (options->runner.runs && (options->least_runs || options->most_runs))
        return FAIL(EINVAL, "--runs fixes the number of runs; leave out --min-runs and --max-runs");
    if (options->most_runs && options->least_runs > options->most_runs)
        return FAIL(EINVAL, "--min-runs is more than --max-runs");
    return 0;
}

int bench_options_check(const struct bench_options *options, size_t count) {
    static const char *const flags[] = {
        [HOOK_SETUP] = "--setup", [HOOK_PREPARATION] = "--prepare", [HOOK_CLEANUP] = "--cleanup"};
    size_t total = count * th_sweep_points(&options->sweep);
    if (options->names.count > count && options->names.count != total)
        return FAIL(EINVAL, "there are more names (%u) than commands (%zu)", options->names.count,
                    count);
    for (enum th_hook hook = 0; hook < HOOKS; hook++) {
        size_t times = options->hooks[hook].count;
        if (times > 1 && times != count && times != total)
            return FAIL(EINVAL, "give %s once, or once for each command (%zu), not %zu times",
                        flags[hook], count, times);
    }
    return check_runs(options) ?: check_files(options);
}

static int add_scan(struct bench_options *options) {
    const char **scan = options->scan;
    if (scan[0])
        return th_sweep_splice_range(&options->sweep, scan[0], scan[1], scan[2],
                                     options->scan_step);
    return options->scan_step ? FAIL(EINVAL, "-D is the step of -P, which is not given") : 0;
}

int bench_options_parse(const struct subcommand *subcommand, int argc, char **argv) {
    parsed_words = argv;
    int status = options_parse(subcommand, argc, argv);
    bench_given.runner.translate = bench_given.subject.translate;
    bench_given.runner.cache_model = subject_cache_model(&bench_given.subject);
    bench_given.settings.fixes_native_addresses = bench_given.subject.aslr == ASLR_OFF;
    bench_given.settings.fixes_translated_addresses = bench_given.subject.aslr != ASLR_ON;
    bench_given.commands = argv + optind;
    bench_given.command_count = (size_t)(argc - optind);
    return status == CARRY_ON && add_scan(&bench_given) < 0 ? complain(STATUS_OWN_FAILURE) : status;
}

void bench_options_free(struct bench_options *options) {
    th_arena_free(&options->sweep.arena);
    th_arena_free(&options->arena);
}

/* ---- Running */

static int check(const struct bench_options *options) {
    if (options->command_count == 0)
        return FAIL(EINVAL, "bench needs a command, as in `tallyho bench 'gzip -kf big.txt'`");
    return bench_options_check(options, options->command_count);
}

int bench_open(struct th_commands *commands, const struct th_subject_type *type, void *context,
               const struct bench_options *options) {
    static struct th_subject_type widened;
    static char events[256];
    if (options->exports[HYPERFINE_JSON] || options->exports[HYPERFINE_CSV]) {
        snprintf(events, sizeof events, "%s," HYPERFINE_EVENTS, type->free_events);
        widened = *type;
        widened.free_events = events;
        type = &widened;
    }
    commands->settings = options->settings;
    int status = th_runner_open(&commands->runner, type, context, &options->runner);
    commands->runner.least_runs = options->least_runs;
    commands->runner.most_runs = options->most_runs;
    return status;
}

/* Names and hooks are for each command, or else for each command at each point. */
static size_t place_in(struct th_texts given, const struct bench_options *options, size_t point,
                       size_t index) {
    return given.count > options->command_count ? point * options->command_count + index : index;
}

/* A hook is not measured, so one that needs a shell gets it without being asked. */
int bench_set_hooks(struct th_arena *arena, const struct bench_options *options, size_t point,
                    size_t index, struct th_timed_command *command) {
    int status = 0;
    for (enum th_hook hook = 0; hook < HOOKS && status == 0; hook++) {
        struct th_texts given = options->hooks[hook];
        const char *typed =
            given.count ? given.at[place_in(given, options, point, index) % given.count] : "";
        if (!*typed)
            continue;
        struct th_words *words = &command->hooks[hook].words;
        command->hooks[hook].text = th_sweep_fill(arena, &options->sweep, point, typed);
        status = th_sweep_command(arena, &options->sweep, point, options->shell, typed, words);
        if (status == -EINVAL && !options->shell)
            status = th_sweep_command(arena, &options->sweep, point, "sh", typed, words);
    }
    return status;
}

static void add_parameters(struct th_arena *arena, const struct th_sweep *sweep, size_t point,
                           const char *shown, struct th_timed_command *command,
                           struct th_benchmark *subject) {
    for (size_t i = 0; i < sweep->count; i++) {
        const char *name = sweep->each[i].name, *value = th_sweep_value(sweep, point, i);
        const char *earlier = command->unseen_parameters;
        TH_APPEND(arena, subject->parameters, {name, value});
        if (!th_sweep_is_used(sweep, i, shown))
            command->unseen_parameters =
                th_format(arena, "%s%s%s = %s", earlier ?: "", earlier ? ", " : "", name, value);
    }
}

static int add_command(struct th_commands *commands, const struct bench_options *options,
                       size_t point, size_t index) {
    struct th_arena *arena = &commands->runner.result->arena;
    const struct th_sweep *sweep = &options->sweep;
    const char *typed = options->commands[index];
    struct th_timed_command command = {.text = th_sweep_fill(arena, sweep, point, typed)};
    int status = th_sweep_command(arena, sweep, point, options->shell, typed, &command.words)
                     ?: bench_set_hooks(arena, options, point, index, &command);
    if (status < 0)
        return status;
    struct th_benchmark subject = {0};
    size_t place = place_in(options->names, options, point, index);
    const char *name = place < options->names.count ? options->names.at[place] : NULL;
    if (name)
        subject.label = th_sweep_fill(arena, sweep, point, name);
    else if ((options->shell && strcmp(options->shell, NO_SHELL) != 0) ||
             th_sweep_has_script(&command.words))
        subject.label = command.text;
    add_parameters(arena, sweep, point, name ?: typed, &command, &subject);
    return th_commands_add(commands, command, subject);
}

static int add_commands(struct th_commands *commands, const struct bench_options *options) {
    int status = 0;
    for (size_t point = 0; point < th_sweep_points(&options->sweep); point++)
        for (size_t i = 0; i < options->command_count && status == 0; i++)
            status = add_command(commands, options, point, i);
    return status;
}

static int run(struct th_commands *commands, const struct bench_options *options) {
    struct th_runner *runner = &commands->runner;
    if (check(options) < 0 || bench_open(commands, &th_command_subjects, commands, options) < 0 ||
        check_parameters(options, runner->result) < 0 || add_commands(commands, options) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!options->settings.shows_output)
        bench_offer_progress(runner);
    return bench_conclude(commands, &commands->children, options, th_commands_run(commands));
}

static int bench_main(int argc, char **argv) {
    struct th_commands commands = {0};
    int status = th_children_open(&commands.children) < 0
                     ? complain(STATUS_OWN_FAILURE)
                     : bench_options_parse(&bench_subcommand, argc, argv);
    if (status == CARRY_ON)
        status = run(&commands, &bench_given);
    th_commands_close(&commands);
    bench_options_free(&bench_given);
    return status;
}

const struct subcommand bench_subcommand = {
    .name = "bench",
    .summary = "time commands over many runs, and compare them",
    .usage = "[OPTIONS] 'COMMAND'...",
    .about = "Runs each command many times, taking turns in a random order, and compares the "
             "others with\n"
             "the first. Prints a table on stderr. Each COMMAND is one argument, and starts "
             "without a shell.\n",
    .epilogue =
        "Exits with 0, or a failing command's status; 124 after a time-out, and 130 after Ctrl-C.\n"
        "\n"
        "Examples:\n"
        "  tallyho bench './old data.txt' './new data.txt'\n"
        "  tallyho bench --cpu 1 --cold -e @dcache -o new.json ./solver\n"
        "  tallyho bench --range level=1..9:4 --input big.txt 'gzip -{level}'\n"
        "  tallyho bench --runs 5 --prepare 'make clean' make\n"
        "  tallyho bench -r 5 -L level 1,9 --export-markdown times.md 'gzip -kf -{level} "
        "big.txt'\n",
    .options = option_table,
    .operands = VALUE_QUOTED_COMMAND,
    .runs_a_program = true,
    .run = bench_main,
};
