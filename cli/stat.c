/* tallyho stat */
#include "stat.h"

#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "cli.h"
#include "conditions/noise.h"
#include "intervals.h"
#include "machine/clock.h"
#include "regions/host.h"
#include "regions/messenger.h"
#include "results/document.h"
#include "results/write.h"
#include "stat_repeat.h"
#include "subject.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct measurement {
    const struct stat_options *options;
    const struct stat_extras *extras;
    struct subject subject;
    struct th_host host;
    struct intervals intervals;
    uint64_t *previous; /* the reading that ended the last interval */
    tallyho_conditions *conditions;
    struct th_noise *noise; /* or NULL */
};

/* Regions count the events that were named. The default ones would only slow their probes. */
static int open_host(struct measurement *measurement, const tallyho_counters_options *how) {
    const struct stat_options *options = measurement->options;
    char list[MAX_EVENTS * (EVENT_NAME_SIZE + 1)] = "";
    for (size_t i = 0, used = 0; options->events_are_named && i < options->asked_count; i++)
        used +=
            (size_t)snprintf(list + used, sizeof list - used, "%s,", options->events.each[i].name);
    int status = th_host_open(&measurement->host, list, how);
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
    measurement->intervals = (struct intervals){
        .samples = {subject->meter.layout, .withholds = true}, .shown = options->asked_count};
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
    json_auto_t *result = th_result_new(subject->words);
    json_object_set_new(result, "regions", json_array());
    if (th_host_read(&measurement->host, result, subject->command.pid, tallyho_clock_ticks()) < 0)
        th_result_warn(result, "%s", tallyho_error());
    th_result_write(result, stderr, TALLYHO_FORMAT_TABLE);
    const char *output = measurement->options->subject.output;
    if (output && th_result_save(result, output, TALLYHO_FORMAT_JSON) < 0)
        complain(0);
}

/* A signal that is not blocked goes to its handler, and so never reaches the watch. */
static void listen_for_signal(const struct measurement *measurement) {
    int number = measurement->extras->table_signal;
    sigset_t signals;
    if (!number)
        return;
    PUBLISH(signalled, measurement);
    if (th_messenger_listen(number, print_regions_so_far) < 0) {
        complain(0);
        return;
    }
    sigemptyset(&signals);
    sigaddset(&signals, number);
    pthread_sigmask(SIG_UNBLOCK, &signals, NULL);
}

static void stop_listening(void) {
    STORE(signalled, NULL);
    th_messenger_flush();
}

static uint64_t most_cost_ns(const struct th_count *counts, size_t total) {
    for (const struct th_count *count = counts; count < counts + total; count++)
        if (strcmp(count->name, "cpu-time") == 0 && count->has_own_cost)
            return count->own_cost + count->doubt;
    return 0;
}

/* The table comes first, so that the figures are seen even if the file cannot be written. */
static int report(struct measurement *measurement) {
    const struct stat_options *options = measurement->options;
    struct subject *subject = &measurement->subject;
    subject_describe(subject);
    json_t *result = subject->result;
    json_object_set_new(result, "counts", json_null()); /* keeps its place before the regions */
    struct th_count counts[MAX_EVENTS];
    subject_counts(subject, counts);
    measurement->host.most_cost_ns = most_cost_ns(counts, subject->meter.layout->event_count);
    if (th_host_finish(&measurement->host, result, subject->command.pid, subject->end_ticks) < 0)
        th_result_warn(result, "%s", tallyho_error());
    if (subject_cache_model(&options->subject) && !json_object_get(result, "cache_model"))
        th_result_warn(result, "--cache-model had no effect, since no cache event was modelled");
    if (subject->words && !subject->process && !measurement->host.header)
        th_result_warn(result,
                       "any regions are left out, since `ulimit -f` leaves no room for their "
                       "shared memory; raise it. Programs print their own tables");
    else if (measurement->extras->remark)
        measurement->extras->remark(result, subject->words);
    if (measurement->noise) {
        th_noise_add_unreaped(measurement->noise, subject->command.family.unreaped_cpu_ns);
        th_noise_report_load(measurement->noise, result);
    }
    th_json_set_figures(result, counts, subject->meter.layout->event_count);
    th_output_send(stderr, "\n", 1);
    int shown = th_result_show(result, stderr, NULL);
    if (!options->subject.output)
        return shown;
    int status = options->interval_ns
                     ? th_samples_add_to(result, "interval", &measurement->intervals.samples, 0)
                     : 0;
    return status ?: th_result_save(result, options->subject.output, TALLYHO_FORMAT_JSON);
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

int stat_main(int argc, char **argv) {
    struct stat_options options;
    int status = stat_options_parse(&options, argc, argv);
    if (status == CARRY_ON)
        status =
            options.runs ? stat_repeat(&options) : stat_measure(&options, &(struct stat_extras){0});
    th_events_free(&options.events);
    return status;
}
