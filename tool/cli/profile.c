/* tallyho profile */
#include "base/error.h"
#include "base/output.h"
#include "base/process.h"
#include "cli.h"
#include "count/sources/meter.h"
#include "java.h"
#include "machine/clock.h"
#include "profile/sampler.h"
#include "profile/section.h"
#include "profile/view.h"
#include "report/report.h"
#include "result/result.h"
#include "sample/perf_event.h"
#include "sample/request.h"
#include "subject.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct profile_options {
    struct subject_options subject;
    struct th_sampling_request request; /* points into `subject` */
    struct view_options view;
    bool period_is_time;
    uint64_t frequency_hz; /* of -F, or 0 */
};

struct profiling {
    const struct profile_options *options;
    struct subject subject;
    struct th_recording recording;
    struct th_sampler *sampler;
    struct th_arena arena;
    char **java_words; /* the command with our agent, if it starts a JVM */
};

static const struct th_sampler_type *choose_sampler(const struct th_sampling_request *request) {
    return th_sampling_needs_translator(request) ? &th_translated_sampler : &th_perf_sampler;
}

static int open_subject(struct profiling *profiling) {
    const struct profile_options *options = profiling->options;
    profiling->subject =
        (struct subject){.process = options->subject.process, .aslr = options->subject.aslr};
    if (!options->subject.process)
        profiling->java_words = java_names_command(&profiling->arena, options->subject.command,
                                                   options->request.wants_stacks);
    profiling->subject.words = profiling->java_words ?: options->subject.command;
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
                     ?: th_recording_open(&profiling->recording)
                     ?: type->open(request, &subject->target, &profiling->recording, &profiling->sampler);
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
            warn_of_gap(&subject->result, sampled, &free_counts[i]);
    }
    subject->result.counts = th_figures_of(&subject->result.arena, counts, total);
    subject->result.metrics = th_metrics_of(&subject->result.arena, counts, total);
}

/* The table comes first, so that it is seen even if the file cannot be written; and the file is
 * written even if the function to annotate is not there. */
static int report(struct profiling *profiling) {
    const struct profile_options *options = profiling->options;
    struct subject *subject = &profiling->subject;
    struct th_count sampled = profiling->sampler->type->finish(profiling->sampler);
    subject_describe(subject);
    th_result_set_model(&subject->result, &profiling->recording.facts.geometry);
    add_counts(subject, &sampled);
    if (th_profile_add_section(&subject->result, &profiling->recording, &options->view.chosen,
                               options->subject.output != NULL) < 0)
        return complain(STATUS_OWN_FAILURE);
    if (!profiling->java_words)
        java_names_advise(&subject->result);
    int status = subject_exit_status(subject);
    th_output_send(stderr, "\n", 1);
    int shown = th_result_show(&subject->result, stderr, &options->view.chosen);
    if (shown == -ENOENT)
        complain(0); /* the run itself was good, so the status stays the command's */
    else if (shown < 0 && !options->subject.output)
        status = complain(STATUS_OWN_FAILURE);
    if (options->subject.output &&
        save_result(&subject->result, options->subject.output, &options->view.chosen) < 0)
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

/* ---- Options */

static struct profile_options given = {.view.chosen.view_profile = th_view_profile};

/* In ns, or 0 if it is no unit of time. */
static double unit_of_time(const char *name) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},        {"us", 1e3}, {"\u00b5s", 1e3},
                 {"\u03bcs", 1e3}, {"ms", 1e6}, {"s", 1e9}};
    for (size_t i = 0; i < LENGTH(units); i++)
        if (th_same_name(name, units[i].name))
            return units[i].ns;
    return 0;
}

static int take_period(const struct cli_option *option, char *text) {
    struct profile_options *options = option->to;
    text = th_trim(text);
    char *unit;
    long double amount = strtold(text, &unit); /* holds any 64-bit number exactly */
    unit += strspn(unit, " \t");
    double unit_ns = unit_of_time(unit);
    options->period_is_time = unit_ns != 0;
    if (options->period_is_time)
        amount = roundl(amount * unit_ns);
    if (unit == text || (*unit && !options->period_is_time) || amount != floorl(amount))
        return FAIL(EINVAL,
                    "the period \"%.64s\" is not a whole number such as 100000, or a time "
                    "such as 250us",
                    text);
    if (amount < 1)
        return FAIL(ERANGE,
                    "the period must be at least 1%s, not %.64s; leave it out for the "
                    "event's default",
                    options->period_is_time ? " ns" : "", text);
    if (amount > INT64_MAX)
        return FAIL(ERANGE, "the period %.64s is beyond the kernel's limit of 2^63 - 1", text);
    options->request.period = (uint64_t)amount;
    return 0;
}

static int parse_event(const char *name, struct th_event *event) {
    struct th_events events = {0};
    if (event->name[0])
        return FAIL(EINVAL, "a profile is of one event, so -e may be given only once");
    int status = th_events_add(&events, name, false);
    if (status == 0 && events.count > 1)
        status = FAIL(EINVAL,
                      "a profile is of one event, and \"%.64s\" has %zu; choose one, such "
                      "as %s",
                      name, events.count, events.each[events.count - 1].name);
    if (status == 0)
        *event = events.each[0];
    th_events_free(&events);
    return status;
}

static int take_event(const struct cli_option *option, char *name) {
    return parse_event(name, option->to);
}

static int take_attribution(const struct cli_option *option, char *word) {
    struct th_sampling_request *request = option->to;
    int choice = option_choose(option, word);
    request->wants_plain = choice == 1;
    request->wants_both = choice == 2;
    return MIN(choice, 0);
}

static const struct cli_option option_table[] = {
    {"event", 'e', "EVENT", VALUE_EVENT, .take = take_event, .to = &given.request.event,
     .help = "one event of `tallyho list`; by default cycles with a PMU, else cpu-time"},
    {"period", 'c', "N", .alias = "count", .take = take_period, .to = &given,
     .help = "events between samples, or for cpu-time a time such as 250us",
     .details =
         "A number may be written as 100000 or 1e6. The default depends on the event and its "
         "source. Under translation, a period of 1 gives the exact count of each instruction."},
    {.like = &frequency_option, .to = &given.frequency_hz},
    {"stacks", 'g', .take = take_flag, .to = &given.request.wants_stacks,
     .help = "also record call stacks, which needs no frame pointers",
     .details = "A stack has up to 256 frames. `--by stack` implies this option."},
    {.like = &call_graph_option, .to = &given.request.wants_stacks},
    {.like = &pid_option, .to = &given.subject.process},
    {.like = &output_option, .to = &given.subject.output},
    {.like = &by_option, .to = &given.view},
    {.like = &annotate_option, .to = &given.view},
    {.like = &top_option, .to = &given.view},
    {.like = &verbose_option, .to = &given.view.chosen.is_verbose},
    {"attribution", 0, "HOW", .choices = CHOICES("best", "plain", "both"), .take = take_attribution,
     .to = &given.request,
     .help = "which addresses to take: best (the most precise that the hardware has; the default), "
             "plain, or both side by side",
     .details = "A plain address is that of the instruction that ran before the interrupt. With "
                "`-g`, the hardware's samples are always plain. Page faults and translated samples "
                "are always exact."},
    {.like = &translate_option, .to = &given.subject.translate},
    {.like = &cache_model_option, .to = &given.subject.cache_model},
    {.like = &aslr_option, .to = &given.subject.aslr},
    {0},
};

static int settle(struct profile_options *options, char **operands) {
    struct th_sampling_request *request = &options->request;
    options->subject.command = *operands ? operands : NULL;
    if (!options->subject.command && !options->subject.process)
        return FAIL(EINVAL,
                    "profile needs a command or -p PID, as in `tallyho profile -- ./solver`");
    request->translate = options->subject.translate;
    request->cache_model = subject_cache_model(&options->subject);
    request->wants_stacks |= options->view.chosen.by == BY_STACK;
    int status = th_translate_settle(&request->translate);
    if (status == 0 && !request->event.name[0])
        status = parse_event(!options->period_is_time && !options->frequency_hz &&
                                     th_pmu_samples_cycles()
                                 ? "cycles"
                                 : "cpu-time",
                             &request->event);
    if (status == 0 && options->period_is_time && request->event.unit != UNIT_NS)
        return FAIL(EINVAL,
                    "the period of %s is a number of events, not a time; give one such as "
                    "100000, or sample cpu-time",
                    request->event.name);
    return status ?: frequency_apply(options->frequency_hz, request);
}

static int profile_main(int argc, char **argv) {
    int status = options_parse(&profile_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (settle(&given, argv + optind) < 0)
        return complain(STATUS_OWN_FAILURE);
    struct profiling profiling = {.options = &given};
    status = measure(&profiling);
    if (profiling.sampler)
        profiling.sampler->type->close(profiling.sampler);
    if (profiling.java_words)
        java_names_remove(profiling.subject.command.pid);
    th_arena_free(&profiling.arena);
    subject_close(&profiling.subject);
    th_recording_close(&profiling.recording);
    return status;
}

const struct subcommand profile_subcommand = {
    .name = "profile",
    .summary = "show which functions, lines and instructions cause an event",
    .usage = "[OPTIONS] [--] COMMAND...\n[OPTIONS] -p PID [[--] COMMAND...]",
    .about =
        "Samples an event in all threads and children of a command, and prints on stderr where it\n"
        "happened. Exits with the command's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho profile -- gzip -k big.txt\n"
                "  tallyho profile -e l1d-misses --by line -- ./solver\n"
                "  tallyho profile -e page-faults --by data -- ./solver\n"
                "  tallyho profile -g -o run.json -p 4242 -- sleep 10\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = profile_main,
};
