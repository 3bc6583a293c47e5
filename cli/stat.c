/* tallyho stat */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "intervals.h"
#include "machine/clock.h"
#include "regions/host.h"
#include "results/document.h"
#include "results/write.h"
#include "sources/meter.h"
#include "stat_options.h"
#include "watch.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

/* A process that is not our child takes its figures in /proc with it, so we keep recent ones. */
#define POLL_NS (100 * NS_PER_MS)

struct measurement {
    const struct stat_options *options;
    struct watch watch;
    struct th_host host;
    struct th_command command;
    struct th_meter meter;
    struct intervals intervals;
    uint64_t *first, *previous, *latest; /* readings, in one allocation */
    uint64_t start_ticks, end_ticks;
    char failure[NOTE_SIZE]; /* why the latest reading failed, or "" */
    bool has_fixed_addresses, lacks_fixed_addresses;
    json_t *result;
};

/* Regions count the events that were named. The default ones would only slow their probes. */
static int open_host(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    char list[MAX_EVENTS * (EVENT_NAME_SIZE + 1)] = "";
    for (size_t i = 0, used = 0; options->events_are_named && i < options->asked_count; i++)
        used +=
            (size_t)snprintf(list + used, sizeof list - used, "%s,", options->events.each[i].name);
    return th_host_open(&measurement->host, list, options->translate == TALLYHO_TRANSLATE_NEVER);
}

static int prepare_command(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    if (!options->command)
        return 0;
    int status = options->process ? 0 : open_host(measurement);
    if (status < 0)
        return status;
    measurement->watch.command = &measurement->command;
    return th_command_prepare(&measurement->command, options->command,
                              &measurement->watch.mask_before);
}

/* Attaching takes descriptors for every thread. The command has its own limit by now. */
static void allow_more_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int open_meter(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    struct th_target target = {TARGET_COMMAND, measurement->command.pid,
                               &measurement->command.family,
                               options->command ? options->command[0] : NULL};
    if (options->process) {
        target = (struct th_target){.kind = TARGET_PROCESS, .pid = options->process};
        allow_more_files();
    }
    int status = th_meter_open(&measurement->meter, &options->events, &target,
                               &(tallyho_counters_options){.translate = options->translate});
    if (status < 0)
        return status;
    size_t words = measurement->meter.layout->word_count;
    measurement->first = calloc(3 * words, sizeof *measurement->first);
    if (!measurement->first)
        return FAIL_MEMORY();
    measurement->previous = measurement->first + words;
    measurement->latest = measurement->first + 2 * words;
    measurement->intervals = (struct intervals){.samples.layout = measurement->meter.layout,
                                                .shown = options->asked_count};
    return 0;
}

static int prepare(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    tallyho_clock_ticks(); /* the clock's rate is measured from here, so it needs no wait later */
    if (options->process)  /* its command line goes when it does */
        measurement->result = th_result_of_process(options->process);
    int status = watch_open(&measurement->watch, options->process)
                     ?: prepare_command(measurement)
                     ?: open_meter(measurement)
                     ?: th_meter_read(&measurement->meter, measurement->first);
    measurement->start_ticks = tallyho_clock_ticks();
    if (status == 0)
        memcpy(measurement->previous, measurement->first,
               measurement->meter.layout->word_count * sizeof *measurement->first);
    return status;
}

static void take_reading(struct measurement *measurement, bool ends_interval) {
    measurement->end_ticks = tallyho_clock_ticks();
    int status = th_meter_read(&measurement->meter, measurement->latest);
    snprintf(measurement->failure, sizeof measurement->failure, "%s",
             status < 0 ? tallyho_error() : "");
    if (status < 0 || !ends_interval)
        return;
    if (intervals_add(&measurement->intervals, measurement->end_ticks - measurement->start_ticks,
                      measurement->latest, measurement->previous) == 0)
        memcpy(measurement->previous, measurement->latest,
               measurement->meter.layout->word_count * sizeof *measurement->latest);
}

static void follow(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    uint64_t interval_ns = options->interval_ns, now = th_system_ns(CLOCK_MONOTONIC);
    uint64_t interval_end = interval_ns ? now + interval_ns : NO_DEADLINE;
    while (!watch_wait(&measurement->watch,
                       options->process ? MIN(interval_end, now + POLL_NS) : interval_end)) {
        now = th_system_ns(CLOCK_MONOTONIC);
        take_reading(measurement, now >= interval_end);
        while (interval_end <= now) /* skips any that passed while we were stopped */
            interval_end += interval_ns;
    }
    take_reading(measurement, interval_ns > 0);
}

static void add_counts(struct measurement *measurement) {
    const struct th_layout *layout = measurement->meter.layout;
    struct th_count counts[MAX_EVENTS];
    th_words_subtract(layout, measurement->latest, measurement->latest, measurement->first);
    th_layout_counts(layout, measurement->latest, counts);
    for (size_t i = 0; i < layout->event_count && measurement->failure[0]; i++)
        counts[i] = (struct th_count){counts[i].name, measurement->failure, ORIGIN_UNAVAILABLE,
                                      .unit = counts[i].unit};
    th_json_set_figures(measurement->result, counts, layout->event_count);
}

static void add_ending(json_t *result, const struct th_command *command) {
    json_object_set_new(result, "exit_status", json_integer(th_command_exit_status(command)));
    if (WIFSIGNALED(command->wait_status)) {
        int number = WTERMSIG(command->wait_status);
        const char *name = sigabbrev_np(number);
        json_object_set_new(result, "signal",
                            name ? json_sprintf("SIG%s", name) : json_sprintf("signal %d", number));
    }
    if (command->family.is_running && command->family.strangers.count == 0)
        th_result_warn(result,
                       "the command left processes running; their counts so far are included");
}

static void add_addresses(const struct measurement *measurement) {
    json_object_set_new(measurement->result, "aslr",
                        json_boolean(!measurement->has_fixed_addresses));
    if (measurement->lacks_fixed_addresses)
        th_result_warn(measurement->result,
                       "address randomisation is on, so counts may differ a little between runs; a "
                       "seccomp filter, such as Docker's default one, denies turning it off");
}

/* A program may translate itself for its regions' events, which slows the whole command. */
static bool has_translated_regions(json_t *result) {
    int is_marked = 0;
    json_unpack(result, "{s:{s:{s:{s:b}}}}", "regions_total", "counts", "wall-time",
                "under_translation", &is_marked);
    return is_marked;
}

/* The table comes first, so that the figures are seen even if the file cannot be written. */
static int report(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    if (!options->process) {
        measurement->result = th_result_new(options->command);
        add_ending(measurement->result, &measurement->command);
        add_addresses(measurement);
    }
    json_t *result = measurement->result;
    json_object_set_new(result, "counts", json_null()); /* keeps its place before the regions */
    if (th_host_finish(&measurement->host, result, measurement->command.pid,
                       measurement->end_ticks) < 0)
        th_result_warn(result, "%s", tallyho_error());
    measurement->meter.layout->is_under_translation |= has_translated_regions(result);
    add_counts(measurement);
    th_output_send(stderr, "\n", 1);
    th_result_write(result, stderr, TALLYHO_FORMAT_TABLE);
    if (!options->output)
        return 0;
    int status = options->interval_ns
                     ? th_samples_add_to(result, "interval", &measurement->intervals.samples, 0)
                     : 0;
    return status ?: th_result_save(result, options->output, TALLYHO_FORMAT_JSON);
}

/* Addresses change a program's counts a little, so translation fixes them unless told not to. */
static int start_command(struct measurement *measurement) {
    enum aslr aslr = measurement->options->aslr;
    bool wants_fixed = aslr == ASLR_OFF ||
                       (aslr == ASLR_DEFAULT && measurement->meter.layout->is_under_translation);
    measurement->has_fixed_addresses = wants_fixed && th_command_can_fix_addresses();
    measurement->lacks_fixed_addresses = wants_fixed && !measurement->has_fixed_addresses;
    th_command_start(&measurement->command, measurement->has_fixed_addresses);
    th_meter_launch(&measurement->meter);
    return th_command_await_exec(&measurement->command);
}

static int measure(struct measurement *measurement) {
    char **words = measurement->options->command;
    if (prepare(measurement) < 0)
        return complain(STATUS_OWN_FAILURE);
    int status = words ? start_command(measurement) : 0;
    if (status < 0) {
        th_complain("cannot run \"%s\": %s", words[0], tallyho_error());
        return status == -ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
    }
    follow(measurement);
    if (report(measurement) < 0)
        return complain(STATUS_OWN_FAILURE);
    return words ? th_command_exit_status(&measurement->command) : 0;
}

static void release(struct measurement *measurement) {
    th_meter_close(&measurement->meter);
    if (measurement->watch.command)
        th_command_close(&measurement->command);
    th_host_close(&measurement->host);
    watch_close(&measurement->watch);
    free(measurement->intervals.samples.rows);
    free(measurement->first);
    json_decref(measurement->result);
}

int stat_main(int argc, char **argv) {
    struct stat_options options;
    int status = stat_options_parse(&options, argc, argv);
    if (status == CARRY_ON) {
        struct measurement measurement = {.options = &options, .host.file = -1};
        status = measure(&measurement);
        release(&measurement);
    }
    th_events_free(&options.events);
    return status;
}
