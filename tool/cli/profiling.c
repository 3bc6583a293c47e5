#include "profiling.h"

#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "java.h"
#include "machine/clock.h"
#include "node.h"
#include "profile/section.h"
#include "report/report.h"

#include <assert.h>
#include <string.h>

/* ---- Running */

static int open_subject(struct profiling *profiling) {
    const struct subject_options *options = profiling->options;
    profiling->subject = (struct subject){.process = options->process,
                                          .aslr = options->aslr,
                                          .is_reference = profiling->is_reference};
    if (!options->process)
        profiling->java_words =
            java_names_command(&profiling->arena, options->command,
                               profiling->sampling && profiling->sampling->wants_stacks);
    /* Writing the names is work of the program's, which translation would count. */
    if (!options->process && profiling->sampling &&
        !th_sampling_needs_translator(profiling->sampling))
        profiling->node_words = node_names_command(&profiling->arena, options->command);
    profiling->subject.words = profiling->java_words ?: profiling->node_words ?: options->command;
    struct th_events events = {0};
    int status =
        th_events_add(&events, profiling->free_events ?: SUBJECT_EVENTS, false)
            ?: subject_open(&profiling->subject, &events,
                            &(tallyho_counters_options){.translate = TALLYHO_TRANSLATE_NEVER});
    th_events_free(&events);
    profiling->subject.words = options->command; /* the result has it as it was typed */
    return status;
}

int profiling_prepare(struct profiling *profiling) {
    struct subject *subject = &profiling->subject;
    struct th_recording *recording = &profiling->recording;
    int status = open_subject(profiling) ?: recording->modules ? 0 : th_recording_open(recording);
    assert(!profiling->sampling || !profiling->counting);
    if (status != 0 || (!profiling->sampling && !profiling->counting))
        return status;
    bool is_translated = profiling->counting || th_sampling_needs_translator(profiling->sampling);
    const struct th_sampler_type *type = is_translated ? &th_translated_sampler : &th_perf_sampler;
    subject->meter.layout->is_under_translation = is_translated;
    return profiling->counting
               ? th_exact_open(&profiling->counter, profiling->counting, &subject->target,
                               recording)
               : type->open(profiling->sampling, &subject->target, recording, &profiling->sampler);
}

static void launch(void *context) {
    struct profiling *profiling = context;
    if (profiling->counter)
        th_exact_launch(profiling->counter);
    else if (profiling->sampler && profiling->sampler->type->launch)
        profiling->sampler->type->launch(profiling->sampler);
}

static void follow(struct profiling *profiling) {
    struct subject *subject = &profiling->subject;
    struct th_sampler *sampler = profiling->sampler;
    uint64_t next_reading = subject_next_reading(subject);
    while (!watch_wait(&subject->watch, sampler ? MIN(next_reading, sampler->due_ns) : next_reading,
                       sampler ? sampler->descriptor : -1)) {
        if (sampler && sampler->type->collect)
            sampler->type->collect(sampler);
        if (th_system_ns(CLOCK_MONOTONIC) >= next_reading) {
            subject_read(subject);
            next_reading = subject_next_reading(subject);
        }
    }
    subject_read(subject);
}

/* ---- The result */

/* The kernel accounts for what no sampler may see. Starting and ending a process make a gap too. */
static void warn_of_gap(struct th_result *result, const struct th_count *sampled,
                        const struct th_count *accounted) {
    uint64_t slack = accounted->value / 10 + (sampled->unit == UNIT_NS ? 20 * NS_PER_MS : 1000);
    if (accounted->origin != ORIGIN_UNAVAILABLE && sampled->value + slack < accounted->value)
        th_result_warn(result,
                       "the kernel accounts for %.0f%% more of %s than could be sampled, as "
                       "in setuid programs, the ends of processes, and the kernel's own work",
                       100.0 * (double)(accounted->value - sampled->value) /
                           (double)MAX(sampled->value, 1),
                       sampled->name);
}

/* The profile's events come first. A sampled event's own count is the one that its samples add up
 * to, so that replaces a free one of the same name. */
static void add_counts(struct profiling *profiling, const struct th_count *own, size_t own_total) {
    struct subject *subject = &profiling->subject;
    struct th_count free_counts[MAX_EVENTS], counts[2 * MAX_EVENTS];
    size_t total = own_total;
    memcpy(counts, own, total * sizeof *own);
    subject_counts(subject, free_counts);
    for (size_t i = 0; i < subject->meter.layout->event_count; i++) {
        if (own_total == 0 || strcmp(free_counts[i].name, own->name) != 0)
            counts[total++] = free_counts[i];
        else if (own->origin == ORIGIN_UNAVAILABLE)
            counts[0] = free_counts[i];
        else
            warn_of_gap(&subject->result, own, &free_counts[i]);
    }
    subject->result.counts = th_figures_of(&subject->result.arena, counts, total);
    /* An exact profile may be of only a part of the run that the free counts are of. */
    subject->result.metrics =
        th_metrics_of(&subject->result.arena, counts, profiling->exact ? own_total : total);
}

static int finish(struct profiling *profiling) {
    struct subject *subject = &profiling->subject;
    struct th_sampler *sampler = profiling->sampler;
    struct th_count sampled = {0};
    if (sampler)
        sampled = sampler->type->finish(sampler);
    else if (profiling->counter && th_exact_finish(profiling->counter, &profiling->exact) < 0)
        return complain(STATUS_OWN_FAILURE);
    subject_describe(subject);
    th_result_set_model(&subject->result, &profiling->recording.facts.geometry);
    if (!profiling->exact)
        add_counts(profiling, &sampled, sampler ? 1 : 0);
    else
        add_counts(profiling, profiling->exact->counts, profiling->exact->event_count);
    return 0;
}

int profiling_execute(struct profiling *profiling) {
    int status = subject_start(&profiling->subject, launch, profiling);
    if (status != 0)
        return status;
    follow(profiling);
    return finish(profiling);
}

int profiling_run(struct profiling *profiling) {
    return profiling_prepare(profiling) != 0 ? complain(STATUS_OWN_FAILURE)
                                             : profiling_execute(profiling);
}

static int add_exact(struct profiling *profiling, const struct th_report_options *view,
                     bool is_saved) {
    static const struct th_exact_part nothing;
    const struct th_exact_profile *exact = profiling->exact;
    struct th_result *result = &profiling->subject.result;
    assert(exact->part_count <= 1);
    int status = th_profile_add_exact(result, &profiling->recording, exact,
                                      exact->part_count ? exact->parts : &nothing, view, is_saved);
    if (status < 0)
        return status;
    FOR_EACH (pattern, profiling->counting->toggles)
        TH_APPEND(&result->arena, result->profile->toggles, th_text(&result->arena, *pattern));
    return 0;
}

/* Time queued for a CPU is not waiting. The kernel gives all of the first thread's, and the other
 * threads are taken to have fared like those that the sampler has read. */
static bool has_mostly_waited(const struct profiling *profiling) {
    const double least_wait_ns = 50e6;
    const struct th_recording *recording = &profiling->recording;
    const struct subject *subject = &profiling->subject;
    const struct th_figure *wall = TH_FIND(subject->result.counts, "wall-time");
    const struct th_figure *cpu = TH_FIND(subject->result.counts, "cpu-time");
    if (!wall || !cpu || !th_is_known(wall->value) || !th_is_known(cpu->value))
        return false;
    double wall_ns = (double)th_exact_of(wall->value), cpu_ns = (double)th_exact_of(cpu->value);
    double queued_ns = cpu_ns * (double)recording->queued_ns / (double)MAX(recording->ran_ns, 1);
    if (!subject->process)
        queued_ns = MAX(queued_ns, (double)subject->watch.queued_ns);
    return wall_ns - cpu_ns - queued_ns > MAX(cpu_ns + queued_ns, least_wait_ns);
}

int profiling_add_section(struct profiling *profiling, const struct th_report_options *view,
                          bool is_saved) {
    struct th_result *result = &profiling->subject.result;
    int status = profiling->exact
                     ? add_exact(profiling, view, is_saved)
                     : th_profile_add_section(result, &profiling->recording, view, is_saved);
    if (status == 0 && !profiling->exact && !profiling->recording.has_waits)
        result->profile->mostly_waited = has_mostly_waited(profiling);
    if (status == 0 && !profiling->java_words)
        java_names_advise(result);
    return status;
}

int profiling_report(struct profiling *profiling, const struct th_report_options *view) {
    struct th_result *result = &profiling->subject.result;
    const char *output = profiling->options->output;
    int status = subject_exit_status(&profiling->subject);
    th_output_send(stderr, "\n", 1);
    int shown = th_result_show(result, stderr, view);
    if (shown == -ENOENT)
        complain(0); /* the run itself was good, so the status stays the command's */
    else if (shown < 0 && !output)
        status = complain(STATUS_OWN_FAILURE);
    return output && save_result(result, output, view) < 0 ? complain(STATUS_OWN_FAILURE) : status;
}

void profiling_close(struct profiling *profiling) {
    if (profiling->sampler)
        profiling->sampler->type->close(profiling->sampler);
    th_exact_close(profiling->counter);
    if (profiling->java_words)
        remove_perf_map(profiling->subject.command.pid);
    if (profiling->node_words)
        node_names_remove(profiling->subject.command.pid, &profiling->recording);
    th_arena_free(&profiling->arena);
    subject_close(&profiling->subject);
    th_recording_close(&profiling->recording);
}
