/* tallyho profile */
#include "base/error.h"
#include "base/output.h"
#include "cli.h"
#include "command_sampling/sampler.h"
#include "java_agent.h"
#include "machine/clock.h"
#include "profile/section.h"
#include "profile_options.h"
#include "results/document.h"
#include "results/write.h"
#include "subject.h"

#include <string.h>

struct profiling {
    const struct profile_options *options;
    struct subject subject;
    struct th_profile profile;
    struct th_sampler *sampler;
    struct th_words java_words; /* the command with our agent, if it starts a JVM */
};

static const struct th_sampler_type *choose_sampler(const struct th_sampling_request *request) {
    return th_sampling_needs_translator(request) ? &th_translated_sampler : &th_perf_sampler;
}

static int open_subject(struct profiling *profiling) {
    const struct profile_options *options = profiling->options;
    profiling->subject = (struct subject){.words = options->subject.command,
                                          .process = options->subject.process,
                                          .aslr = options->subject.aslr};
    if (!options->subject.process &&
        java_names_wanted(options->subject.command, options->request.wants_stacks,
                          &profiling->java_words))
        profiling->subject.words = profiling->java_words.each;
    struct th_events events = {0};
    int status =
        th_events_add(&events, SUBJECT_EVENTS, false)
            ?: subject_open(&profiling->subject, &events,
                            &(tallyho_counters_options){.translate = TALLYHO_TRANSLATE_NEVER});
    th_events_free(&events);
    profiling->subject.words = options->subject.command; /* the result has it as it was typed */
    return status;
}

static int prepare(struct profiling *profiling) {
    const struct th_sampling_request *request = &profiling->options->request;
    const struct th_sampler_type *type = choose_sampler(request);
    struct subject *subject = &profiling->subject;
    int status = open_subject(profiling)
                     ?: th_profile_open(&profiling->profile)
                     ?: type->open(request, &subject->target, &profiling->profile, &profiling->sampler);
    if (status == 0)
        subject->meter.layout->is_under_translation = type != &th_perf_sampler;
    return status;
}

static void launch(void *context) {
    struct th_sampler *sampler = context;
    if (sampler->type->launch)
        sampler->type->launch(sampler);
}

static void follow(struct profiling *profiling) {
    struct subject *subject = &profiling->subject;
    struct th_sampler *sampler = profiling->sampler;
    uint64_t next_reading = subject_next_reading(subject);
    while (!watch_wait(&subject->watch, MIN(next_reading, sampler->due_ns), sampler->descriptor)) {
        if (sampler->type->collect)
            sampler->type->collect(sampler);
        if (th_system_ns(CLOCK_MONOTONIC) >= next_reading) {
            subject_read(subject);
            next_reading = subject_next_reading(subject);
        }
    }
    subject_read(subject);
}

/* The kernel accounts for what no sampler may see. Starting and ending a process make a gap too. */
static void warn_of_gap(json_t *result, const struct th_count *sampled,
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

/* The sampled event comes first. Its own count is the one that its samples add up to, so that
 * replaces a free one of the same name. */
static void add_counts(struct subject *subject, const struct th_count *sampled) {
    struct th_count free_counts[MAX_EVENTS], counts[1 + MAX_EVENTS] = {*sampled};
    size_t total = 1;
    subject_counts(subject, free_counts);
    for (size_t i = 0; i < subject->meter.layout->event_count; i++) {
        if (strcmp(free_counts[i].name, sampled->name) != 0)
            counts[total++] = free_counts[i];
        else if (sampled->origin == ORIGIN_UNAVAILABLE)
            counts[0] = free_counts[i];
        else
            warn_of_gap(subject->result, sampled, &free_counts[i]);
    }
    th_json_set_figures(subject->result, counts, total);
}

/* The table comes first, so that it is seen even if the file cannot be written; and the file is
 * written even if the function to annotate is not there. */
static int report(struct profiling *profiling) {
    const struct profile_options *options = profiling->options;
    struct subject *subject = &profiling->subject;
    struct th_count sampled = profiling->sampler->type->finish(profiling->sampler);
    subject_describe(subject);
    th_result_set_model(subject->result, &profiling->profile.facts.geometry);
    add_counts(subject, &sampled);
    if (th_profile_add_section(subject->result, &profiling->profile, &options->view,
                               options->subject.output != NULL) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!profiling->java_words.each)
        java_names_advise(subject->result);
    int status = subject_exit_status(subject);
    th_output_send(stderr, "\n", 1);
    int shown = th_result_show(subject->result, stderr, &options->view);
    if (shown == -ENOENT)
        complain(0); /* the run itself was good, so the status stays the command's */
    else if (shown < 0 && !options->subject.output)
        status = complain(STATUS_OWN_FAILURE);
    if (options->subject.output &&
        th_result_save(subject->result, options->subject.output, TALLYHO_FORMAT_JSON) < 0)
        status = complain(STATUS_OWN_FAILURE);
    return status;
}

static int measure(struct profiling *profiling) {
    if (prepare(profiling) < 0)
        return complain(STATUS_OWN_FAILURE);
    int status = subject_start(&profiling->subject, launch, profiling->sampler);
    if (status != 0)
        return status;
    follow(profiling);
    return report(profiling);
}

int profile_main(int argc, char **argv) {
    struct profile_options options;
    int status = profile_options_parse(&options, argc, argv);
    if (status != CARRY_ON)
        return status;
    struct profiling profiling = {.options = &options};
    status = measure(&profiling);
    if (profiling.sampler)
        profiling.sampler->type->close(profiling.sampler);
    if (profiling.java_words.each)
        java_names_remove(profiling.subject.command.pid);
    th_words_free(&profiling.java_words);
    subject_close(&profiling.subject);
    th_profile_close(&profiling.profile);
    return status;
}
