/* tallyho stat */
#include "stat.h"

#include "base/error.h"
#include "base/output.h"
#include "base/process.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "bench/noise.h"
#include "bench/repeats.h"
#include "cli.h"
#include "count/sources/meter.h"
#include "intervals.h"
#include "machine/clock.h"
#include "regions/host.h"
#include "regions/signal_thread.h"
#include "regions/store.h"
#include "repeatable.h"
#include "report/report.h"
#include "result/series.h"
#include "setup/setup.h"
#include "subject.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_EVENTS "instructions,cycles,branches,branch-misses,cpu-time,page-faults"

/* ---- One run */

struct measurement {
    const struct stat_options *options;
    const struct stat_extras *extras;
    struct subject subject;
    struct th_host host;
    struct intervals intervals;
    uint64_t *previous; /* the reading that ended the last interval */
    tallyho_conditions *conditions;
    struct th_noise_watch *noise; /* or NULL */
};

/* Regions count the events that were named. The default ones would only slow their probes. */
static int open_host(struct measurement *measurement, const tallyho_counters_options *how) {
    const struct stat_options *options = measurement->options;
    size_t named = options->events_are_named ? options->asked_count : 0;
    struct th_event_list list;
    th_event_list(&options->events, named, &list);
    int status = th_host_open(&measurement->host, list.text, how);
    for (size_t i = 0; i < named; i++)
        measurement->host.asks_for_ticks |= options->events.each[i].quantity == QUANTITY_TICKS;
    th_host_set_call_limit(&measurement->host,
                           options->has_call_limit ? options->call_limit : PROGRAMS_OWN_LIMIT);
    return status;
}

/* The other ranks of a job are no noise. */
static int watch_load(struct measurement *measurement) {
    if (!measurement->extras->warns_of_load || th_rank())
        return 0;
    return th_conditions_enter_for_children(&measurement->conditions, NULL)
               ?: th_noise_open(&measurement->noise, measurement->conditions);
}

static int prepare(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    struct subject *subject = &measurement->subject;
    *subject = (struct subject){.words = options->subject.command,
                                .process = options->subject.process,
                                .aslr = options->subject.aslr};
    tallyho_counters_options how = {.translate = options->subject.translate,
                                    .cache_model = subject_cache_model(&options->subject)};
    int status = options->subject.process ? 0 : open_host(measurement, &how);
    status = status ?: subject_open(subject, &options->events, &how) ?: watch_load(measurement);
    if (status < 0)
        return status;
    measurement->intervals =
        (struct intervals){.samples = {subject->meter.layout, .withholds = true},
                           .shown = options->asked_count,
                           .perf = options->perf};
    measurement->previous = calloc(subject->meter.layout->word_count, sizeof(uint64_t));
    return measurement->previous ? 0 : FAIL_MEMORY();
}

static void begin_interval(struct measurement *measurement, const uint64_t *reading) {
    memcpy(measurement->previous, reading,
           measurement->subject.meter.layout->word_count * sizeof *reading);
}

static void take_reading(struct measurement *measurement, bool ends_interval) {
    struct subject *subject = &measurement->subject;
    if (subject_read(subject) && ends_interval &&
        intervals_add(&measurement->intervals, subject->end_ticks - subject->start_ticks,
                      subject->latest, measurement->previous) == 0)
        begin_interval(measurement, subject->latest);
}

static void follow(struct measurement *measurement) {
    struct subject *subject = &measurement->subject;
    uint64_t interval_ns = measurement->options->interval_ns;
    uint64_t interval_end = interval_ns ? th_system_ns(CLOCK_MONOTONIC) + interval_ns : NO_DEADLINE;
    measurement->intervals.samples.start_ticks = subject->start_ticks;
    begin_interval(measurement, subject->first);
    while (!watch_wait(&subject->watch, MIN(interval_end, subject_next_reading(subject)), -1)) {
        uint64_t now = th_system_ns(CLOCK_MONOTONIC);
        take_reading(measurement, now >= interval_end);
        while (interval_end <= now) /* skips any that passed while we were stopped */
            interval_end += interval_ns;
    }
    take_reading(measurement, interval_ns > 0);
}

static const struct measurement *signalled; /* NULL once the command has ended */

static void print_regions_so_far(void) {
    const struct measurement *measurement = ACQUIRE(signalled);
    if (!measurement)
        return;
    const struct subject *subject = &measurement->subject;
    th_shortage_forget();
    struct th_result result;
    th_result_open(&result, subject->words);
    TH_RESERVE(&result.arena, result.regions, 0);
    if (th_host_read(&measurement->host, &result, subject->command.pid, tallyho_clock_ticks()) < 0)
        th_result_warn(&result, "%s", tallyho_error());
    th_result_show(&result, stderr, &measurement->options->report);
    const char *output = measurement->options->subject.output;
    if (output && save_result(&result, output, &measurement->options->report) < 0)
        complain(0);
    th_result_close(&result);
}

/* A signal that is not blocked goes to its handler, and so never reaches the watch. */
static void listen_for_signal(const struct measurement *measurement) {
    int number = measurement->extras->table_signal;
    sigset_t signals;
    if (!number)
        return;
    PUBLISH(signalled, measurement);
    if (th_signal_thread_listen(number, print_regions_so_far) < 0) {
        complain(0);
        return;
    }
    sigemptyset(&signals);
    sigaddset(&signals, number);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void stop_listening(void) {
    STORE(signalled, NULL);
    th_signal_thread_flush();
}

static uint64_t most_cost_ns(const struct th_count *counts, size_t total) {
    for (const struct th_count *count = counts; count < counts + total; count++)
        if (strcmp(count->name, "cpu-time") == 0 && count->has_own_cost)
            return count->own_cost + count->doubt;
    return 0;
}

static int show(struct th_result *result, const struct stat_options *options) {
    if (!options->perf) {
        th_output_send(stderr, "\n", 1);
        return th_result_show(result, stderr, &options->report);
    }
    if (result->regions.count > 0 && !options->subject.output)
        th_result_warn(result, "perf's format has no place for regions; -o FILE.json saves them");
    return perf_lines_finish(options->perf, result, options->interval_ns);
}

/* The table comes first, so that the figures are seen even if the file cannot be written. */
static int report(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    struct subject *subject = &measurement->subject;
    subject_describe(subject);
    struct th_result *result = &subject->result;
    size_t total = subject->meter.layout->event_count;
    struct th_count counts[MAX_EVENTS];
    subject_counts(subject, counts);
    result->counts = th_figures_of(&result->arena, counts, total);
    result->metrics = th_metrics_of(&result->arena, counts, total);
    measurement->host.most_cost_ns = most_cost_ns(counts, total);
    if (th_host_finish(&measurement->host, result, subject->command.pid, subject->end_ticks) < 0)
        th_result_warn(result, "%s", tallyho_error());
    if (subject_cache_model(&options->subject) && !result->cache_model && !th_setup_is_repeatable())
        th_result_warn(result, "--cache-model or --core had no effect, since no event used it");
    if (subject->words && !subject->process && !measurement->host.header)
        th_result_warn(result,
                       "any regions are left out, since `ulimit -f` leaves no room for their "
                       "shared memory; raise it. Programs print their own tables");
    else if (measurement->extras->remark)
        measurement->extras->remark(result, subject->words);
    if (measurement->noise) {
        th_noise_add_unreaped(measurement->noise, subject->command.unreaped_cpu_ns);
        th_noise_report_load(measurement->noise, result);
    }
    int shown = show(result, options);
    if (!options->subject.output)
        return shown;
    if (options->interval_ns)
        th_result_add_series(result, "interval", &measurement->intervals.samples, 0);
    return save_result(result, options->subject.output, &options->report);
}

static int measure(struct measurement *measurement) {
    if (prepare(measurement) < 0)
        return complain(STATUS_OWN_FAILURE);
    int status = subject_start(&measurement->subject, NULL, NULL);
    if (status != 0)
        return status;
    listen_for_signal(measurement);
    follow(measurement);
    stop_listening();
    intervals_plot(&measurement->intervals);
    if (report(measurement) < 0)
        return complain(STATUS_OWN_FAILURE);
    return subject_exit_status(&measurement->subject);
}

static void release(struct measurement *measurement) {
    subject_close(&measurement->subject);
    th_host_close(&measurement->host);
    th_noise_close(measurement->noise);
    tallyho_conditions_leave(measurement->conditions);
    free(measurement->intervals.samples.rows);
    free(measurement->previous);
}

int stat_measure(const struct stat_options *options, const struct stat_extras *extras) {
    struct measurement measurement = {.options = options, .extras = extras, .host.file = -1};
    int status = measure(&measurement);
    release(&measurement);
    return status;
}

/* ---- Repeated runs */

static struct th_repeat_request request_of(const struct stat_options *options) {
    const struct subject_options *subject = &options->subject;
    return (struct th_repeat_request){
        .words = subject->command,
        .runs = options->runs,
        .events = &options->events,
        .region_event_count = options->events_are_named ? options->asked_count : 0,
        .translate = subject->translate,
        .cache_model = subject_cache_model(subject),
        .call_limit = options->has_call_limit ? options->call_limit : PROGRAMS_OWN_LIMIT,
        .fixes_native_addresses = subject->aslr == ASLR_OFF,
        .fixes_translated_addresses = subject->aslr != ASLR_ON};
}

/* Returns the exit status for runs that failed with `status`. With a result, its table has the
 * cause. */
static int explain(const struct th_commands *commands, const char *program, int status) {
    bool has_result = commands->runner.runs_kept > 0;
    if (status == -EINTR && !has_result)
        th_complain("interrupted before the end of the first run");
    if (status == -EINTR)
        return STATUS_SIGNAL_BASE + commands->children.interruption;
    if (has_result)
        return commands->failure_status ?: STATUS_OWN_FAILURE;
    return commands->failure_status ? complain_of_exec(program, commands->children.outcome.error)
                                    : complain(STATUS_OWN_FAILURE);
}

/* The table comes first, so that the figures are seen even if the file cannot be written. */
static int run_repeats(struct th_repeats *repeats, const struct stat_options *options) {
    const struct th_runner *runner = &repeats->commands.runner;
    struct th_repeat_request request = request_of(options);
    int status = th_repeats_run(repeats, &request);
    int exit_status = status < 0 ? explain(&repeats->commands, request.words[0], status)
                                 : th_repeats_exit_status(repeats);
    if (runner->runs_kept == 0)
        return exit_status;
    status = show(runner->result, options);
    if (options->subject.output)
        status = save_result(runner->result, options->subject.output, &options->report);
    return status < 0 ? complain(STATUS_OWN_FAILURE) : exit_status;
}

static int stat_repeat(const struct stat_options *options) {
    struct th_repeats repeats = {0};
    int status = th_children_open(&repeats.commands.children) < 0 ? complain(STATUS_OWN_FAILURE)
                                                                  : run_repeats(&repeats, options);
    th_repeats_close(&repeats);
    return status;
}

/* ---- Options */

static struct stat_options given;
static struct perf_lines perf;

static int add_events(struct stat_options *options, const char *list) {
    return th_events_add(&options->events, list, false) ?: perf_lines_add_events(&perf, list);
}

static int take_events(const struct cli_option *option, char *list) {
    struct stat_options *options = option->to;
    options->events_are_named = true;
    return add_events(options, list);
}

const struct cli_option events_option = {
    "events",
    'e',
    "LIST",
    VALUE_EVENTS,
    .take = take_events,
    .help = "events and @groups, as `tallyho list` shows them; may be repeated. Regions count them "
            "too. The default is @ipc,@branch for the command",
    .details = "See EVENTS. `wall-time`, `cpu-time`, `ticks`, `page-faults`, `context-switches` "
               "and `max-rss` are always added. Regions count on counters of their own, and follow "
               "`TALLYHO_EVENTS` instead if that is set."};

static int take_trace(const struct cli_option *option, char *calls) {
    struct stat_options *options = option->to;
    options->has_call_limit = true;
    return th_call_limit_parse("--trace", calls, &options->call_limit);
}

const struct cli_option trace_option = {
    "trace",
    0,
    "CALLS",
    .take = take_trace,
    .help = "log so many calls on each thread, such as 500k, or on for 100k. Then `tallyho report "
            "--format trace` makes a timeline of the file from -o",
    .details = "These are the calls of regions, and the most is 2M. This needs `-o`, and does not "
               "work with `-p`."};

static int take_repeat(const struct cli_option *option, char *text) {
    return parse_runs("-r", text, 1, option->to);
}

static int take_interval(const struct cli_option *option, char *text) {
    return interval_parse(text, option->to);
}

static int take_detail(const struct cli_option *option, char *value) {
    (void)value;
    ++*(int *)option->to;
    return 0;
}

static int take_separator(const struct cli_option *option, char *text) {
    *(const char **)option->to = strcmp(text, "\\t") == 0 ? "\t" : text;
    return *text ? 0 : FAIL(EINVAL, "-x needs a separator, as in -x,");
}

static const struct cli_option option_table[] = {
    {.like = &events_option, .to = &given},
    {"detailed", 'd', .take = take_detail, .to = &given.detail,
     .help =
         "add perf's cache events: data caches, with -dd code and TLBs, and with -ddd prefetches"},
    {"repeat", 'r', "N", .take = take_repeat, .to = &given.runs,
     .help = "run it N times natively, for median times and their spread, and once more for any "
             "translated counts; IPC and rates are then true",
     .details = "Regions have the times of the median run. Each run gets the same standard input: "
                "a file is wound back, a pipe is recorded and replayed, and an empty file stands "
                "in for a terminal. The runs stop if one ends with another status than the first. "
                "The exit status is that of the first run that failed. Not with `-I` or `-p`."},
    {"interval", 'I', "TIME", .alias = "interval-print", .take = take_interval,
     .to = &given.interval_ns, .help = "also print the counts every TIME, such as 100ms or 2s",
     .details = "It may be from 1ms to 24h. The units are `us`, `ms`, `s`, `min` and `h`, and a "
                "bare number is milliseconds. A plot of each event follows the last row."},
    {.like = &pid_option, .to = &given.subject.process},
    {.like = &output_option, .to = &given.subject.output},
    {"field-separator", 'x', "SEP", .take = take_separator, .to = &perf.separator,
     .help = "print perf's CSV in place of the table, as in -x,",
     .details = "The last field marks a count that is translated, modelled or estimated. With this "
                "or `-j`, "
                "`-o` gets these lines, unless its name ends in .json, .md or .html."},
    {"json-output", 'j', .take = take_flag, .to = &perf.is_json,
     .help = "the same for perf's lines of JSON, which also name each count's source"},
    {.like = &verbose_option, .to = &given.report.is_verbose},
    {.like = &trace_option, .to = &given},
    {.like = &translate_option, .to = &given.subject.translate},
    {.like = &cache_model_option, .to = &given.subject.cache_model},
    {.like = &core_option, .to = &given.subject.cache_model},
    {.like = &aslr_option, .to = &given.subject.aslr},
    REPEATABLE_OPTIONS(&given.subject),
    {0},
};

int stat_options_check_trace(const struct stat_options *options) {
    if (options->call_limit && options->subject.process)
        return FAIL(EINVAL, "--trace cannot reach the regions of a running process; start it with "
                            "TALLYHO_TRACE=on and TALLYHO_OUTPUT=FILE");
    if (options->call_limit && !options->subject.output)
        return FAIL(EINVAL, "--trace needs -o FILE, since the timeline is kept in the result");
    if (options->call_limit &&
        strcmp(format_of_file(options->subject.output) ?: "json", "json") != 0)
        return FAIL(EINVAL, "--trace needs -o FILE.json, since only that keeps the timeline");
    return 0;
}

static int check_repeat(const struct stat_options *options) {
    if (options->runs && options->subject.process)
        return FAIL(EINVAL, "-r cannot repeat a process that is already running; leave out -p");
    if (options->runs && options->interval_ns)
        return FAIL(EINVAL, "-r and -I do not go together, since intervals are those of one run");
    return 0;
}

/* `perf stat -x, -o FILE` is the usual way to keep the lines apart from the command's errors. */
static int settle_perf(struct stat_options *options) {
    if (!perf_lines_are_wanted(&perf))
        return 0;
    if (perf.separator && perf.is_json)
        return FAIL(EINVAL, "-x and -j are two formats; give one");
    const char *output = options->subject.output;
    const char *format = format_of_file(output ?: "") ?: "csv";
    if (strcmp(format, "csv") == 0 || strcmp(format, "table") == 0) {
        perf.path = output;
        options->subject.output = NULL;
    }
    perf.has_variance = options->runs > 1;
    perf.started = time(NULL);
    options->perf = &perf;
    return 0;
}

static int settle(struct stat_options *options, char **operands) {
    options->subject.command = *operands ? operands : NULL;
    if (!options->subject.command && !options->subject.process)
        return FAIL(EINVAL, "stat needs a command or -p PID, as in `tallyho stat -- ls`");
    if (settle_perf(options) < 0 || check_repeat(options) < 0 ||
        stat_options_check_trace(options) < 0)
        return -EINVAL;
    const char *defaults = options->perf ? PERF_DEFAULT_EVENTS : DEFAULT_EVENTS;
    int status = options->events_are_named ? 0 : add_events(options, defaults);
    if (status == 0 && options->detail)
        status = add_events(options, perf_detailed_events(options->detail));
    options->asked_count = options->events.count;
    for (size_t i = 0; i < options->asked_count; i++)
        options->events.each[i].is_never_modelled = !options->events_are_named && !options->detail;
    status = status ?: th_translate_settle(&options->subject.translate);
    return status ?: th_events_add(&options->events, SUBJECT_EVENTS, false);
}

static int stat_main(int argc, char **argv) {
    int status = options_parse(&stat_subcommand, argc, argv);
    if (status == CARRY_ON && settle(&given, argv + optind) < 0)
        status = complain(STATUS_OWN_FAILURE);
    if (status == CARRY_ON)
        status = given.runs ? stat_repeat(&given) : stat_measure(&given, &(struct stat_extras){0});
    th_events_free(&given.events);
    th_arena_free(&perf.arena);
    return status;
}

const struct subcommand stat_subcommand = {
    .name = "stat",
    .summary = "count events in a command or a running process",
    .usage = "[OPTIONS] [--] COMMAND...\n[OPTIONS] -p PID [[--] COMMAND...]",
    .about = "Counts events in all threads and children of a command, and prints a table on "
             "stderr, with\n"
             "the program's regions if it has any. Exits with the command's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho stat -- gzip -k big.txt\n"
                "  tallyho stat -r 5 -e @ipc,flops -- ./solver\n"
                "  tallyho stat -e @dcache,flops -o run.json -- ./solver\n"
                "  tallyho stat -x, -d -o counts.csv -- ./solver\n"
                "  tallyho stat -I 500ms -p 4242 -- sleep 10\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = stat_main,
};
