/* tallyho profile */
#include "base/error.h"
#include "cli.h"
#include "count/sources/definitions.h"
#include "count/sources/meter.h"
#include "profile/columns.h"
#include "profile/view.h"
#include "profiling.h"
#include "python/build.h"
#include "repeatable.h"
#include "result/result.h"
#include "sample/perf_event.h"
#include "sample/request.h"
#include "setup/setup.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct profile_options {
    struct subject_options subject;
    struct th_sampling_request request; /* points into `subject` */
    struct view_options view;
    bool period_is_time;
    uint64_t frequency_hz; /* of -F, or 0 */
    bool is_exact;
    struct th_texts event_lists; /* of each -e */
    struct th_events events;
    struct th_exact_request counting;
    struct th_arena arena;
};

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

static int take_events(const struct cli_option *option, char *list) {
    struct profile_options *options = option->to;
    TH_APPEND(&options->arena, options->event_lists, list);
    return th_events_add(&options->events, list, false);
}

static int take_toggle(const struct cli_option *option, char *pattern) {
    struct profile_options *options = option->to;
    pattern = th_trim(pattern);
    TH_APPEND(&options->arena, options->counting.toggles, pattern);
    return *pattern ? 0 : FAIL(EINVAL, "--toggle needs the name of a function, or a pattern");
}

static int take_attribution(const struct cli_option *option, char *word) {
    struct th_sampling_request *request = option->to;
    int choice = option_choose(option, word);
    request->wants_plain = choice == 1;
    request->wants_both = choice == 2;
    return MIN(choice, 0);
}

static const struct cli_option option_table[] = {
    {"event", 'e', "EVENTS", VALUE_EVENTS, .take = take_events, .to = &given,
     .help = "one event of `tallyho list` to sample; by default cycles with a PMU, else cpu-time. "
             "wall-time also shows where threads waited. "
             "With --exact, a list of translated and modelled ones; by default instructions"},
    {"exact", .take = take_flag, .to = &given.is_exact,
     .help = "count every event and call, by translating the command, and do not sample",
     .details = "Each function gets its calls and its inclusive counts, and the rows add up to the "
                "totals exactly. A group gives those of its events that can be counted so."},
    {"toggle", 0, "FUNCTION", .take = take_toggle, .to = &given,
     .help = "with --exact, count only inside this function and what it calls; it may have * and ?",
     .details = "It may be given several times. The name may lack its arguments."},
    {"period", 'c', "N", .alias = "count", .take = take_period, .to = &given,
     .help = "events between samples, or for cpu-time and wall-time a time such as 250us",
     .details =
         "A number may be written as 100000 or 1e6. The default depends on the event and its "
         "source. Under translation, a period of 1 gives the exact count of each instruction."},
    {.like = &frequency_option, .to = &given.frequency_hz},
    {"stacks", 'g', .take = take_flag, .to = &given.request.wants_stacks,
     .help = "also record call stacks, which needs no frame pointers",
     .details = "A stack has up to 256 frames. `--by stack`, `--by caller`, `--sort inclusive` "
                "and `-e wall-time` imply this option."},
    {.like = &call_graph_option, .to = &given.request.wants_stacks},
    {"no-python", .take = take_flag, .to = &given.request.shows_interpreter,
     .help = "show CPython's own C functions, and not Python's",
     .details = "By default, Python's functions and lines take their place, and a command that "
                "looks like Python implies -g."},
    {.like = &pid_option, .to = &given.subject.process},
    {.like = &profile_output_option, .to = &given.subject.output},
    {.like = &by_option, .to = &given.view},
    {.like = &sort_option, .to = &given.view},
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
    {.like = &core_option, .to = &given.subject.cache_model},
    {.like = &aslr_option, .to = &given.subject.aslr},
    REPEATABLE_OPTIONS(&given.subject),
    {0},
};

static const char *default_event(const struct profile_options *options) {
    if (options->is_exact || th_setup_is_repeatable())
        return "instructions";
    bool is_timed = options->period_is_time || options->frequency_hz;
    return !is_timed && th_pmu_samples_cycles() ? "cycles" : "cpu-time";
}

static int check_sort(const struct profile_options *options, struct th_sort *sort) {
    const char *names[MAX_EVENTS];
    for (size_t i = 0; i < options->events.count; i++)
        names[i] = options->events.each[i].name;
    return th_sort_parse(sort, &options->view.chosen,
                         (struct th_texts){names, (uint32_t)options->events.count, 0},
                         options->is_exact);
}

/* A group may have times and cycles too. An event that was named stays, and is refused later. */
static int add_countable(struct th_events *events, const char *item) {
    struct th_events group = {0};
    int status = th_events_add(*item == '@' ? &group : events, item, false);
    for (size_t i = 0; status == 0 && i < group.count; i++)
        if (th_definition_of(&group.each[i]))
            status = th_events_add(events, group.each[i].name, false);
    th_events_free(&group);
    return status;
}

static int keep_countable(struct profile_options *options) {
    struct th_events events = {0};
    char item[EVENT_NAME_SIZE];
    int status = 0;
    FOR_EACH (list, options->event_lists)
        for (const char *rest = *list;
             status == 0 && th_events_next_item(&rest, item, sizeof item);)
            status = add_countable(&events, th_trim(item));
    if (events.count > 0) {
        th_events_free(&options->events);
        options->events = events;
    }
    return status;
}

static const char *clash_with_exact(const struct profile_options *options) {
    const struct th_sampling_request *request = &options->request;
    if (options->subject.process)
        return "needs translation, and a process that is already running cannot be translated; "
               "start it under `tallyho profile`, or sample it without --exact";
    if (request->translate == TALLYHO_TRANSLATE_NEVER)
        return "needs translation, which --translate or TALLYHO_TRANSLATE has turned off; allow "
               "it, "
               "or take a sampled profile without --exact";
    if (request->period || options->frequency_hz)
        return "counts every event, so leave out --period and -F";
    if (request->wants_plain || request->wants_both)
        return "counts each event at its own instruction, so leave out --attribution";
    if (request->wants_stacks || options->view.chosen.by == BY_STACK)
        return "always counts calls, and keeps no stacks; leave out -g and --by stack, and see the "
               "calls with --by caller";
    if (options->view.chosen.by == BY_DATA)
        return "keeps no data addresses; for --by data, sample the event without --exact";
    return NULL;
}

static int settle_exact(struct profile_options *options) {
    const char *clash = clash_with_exact(options);
    struct th_sort sort;
    options->counting.events = &options->events;
    options->counting.cache_model = options->request.cache_model;
    return clash ? FAIL(EINVAL, "--exact %s", clash)
                 : keep_countable(options) ?: check_sort(options, &sort);
}

/* They come from stacks, which rule out the hardware's precise samples. */
static bool needs_python_frames(const struct profile_options *options) {
    const struct th_sampling_request *request = &options->request;
    return !request->shows_interpreter && !request->wants_both &&
           options->view.chosen.by != BY_DATA && !th_sampling_needs_translator(request) &&
           th_python_is_likely(options->subject.command, options->subject.process);
}

/* Samples with stacks cost more, so by default there are fewer. */
static void adapt_to_python(struct profile_options *options) {
    enum { PYTHON_HZ = 1000 };
    struct th_sampling_request *request = &options->request;
    const char *event = request->event.portable;
    request->wants_stacks = true;
    if (!request->period && !options->frequency_hz &&
        (th_same_text(event, "cycles") || th_same_text(event, "cpu-time")))
        options->frequency_hz = PYTHON_HZ;
}

static int settle_sampling(struct profile_options *options) {
    struct th_sampling_request *request = &options->request;
    const struct th_events *events = &options->events;
    enum th_by by = options->view.chosen.by;
    if (options->counting.toggles.count > 0 || by == BY_OPERATION)
        return FAIL(EINVAL, "%s needs --exact", by == BY_OPERATION ? "--by operation" : "--toggle");
    if (events->count > 1)
        return FAIL(EINVAL,
                    "a sampled profile is of one event, and -e has %zu; choose one, such as %s, or "
                    "count them all with --exact",
                    events->count, events->each[events->count - 1].name);
    struct th_sort sort;
    int status = check_sort(options, &sort);
    request->event = events->each[0];
    request->wants_stacks |= by == BY_STACK || by == BY_CALLER || sort.kind == SORT_INCLUSIVE ||
                             request->event.quantity == QUANTITY_WALL_TIME;
    if (needs_python_frames(options))
        adapt_to_python(options);
    if (status == 0 && options->period_is_time && request->event.unit != UNIT_NS)
        return FAIL(EINVAL,
                    "the period of %s is a number of events, not a time; give one such as "
                    "100000, or sample cpu-time",
                    request->event.name);
    return status ?: frequency_apply(options->frequency_hz, request);
}

static int settle(struct profile_options *options, char **operands) {
    struct th_sampling_request *request = &options->request;
    options->subject.command = *operands ? operands : NULL;
    if (!options->subject.command && !options->subject.process)
        return FAIL(EINVAL,
                    "profile needs a command or -p PID, as in `tallyho profile -- ./solver`");
    request->translate = options->subject.translate;
    request->cache_model = subject_cache_model(&options->subject);
    int status = th_translate_settle(&request->translate);
    if (status == 0 && options->events.count == 0)
        status = th_events_add(&options->events, default_event(options), false);
    return status ?: options->is_exact ? settle_exact(options) : settle_sampling(options);
}

static int profile_main(int argc, char **argv) {
    int status = options_parse(&profile_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (settle(&given, argv + optind) < 0)
        return complain(STATUS_OWN_FAILURE);
    struct profiling profiling = {.options = &given.subject,
                                  .sampling = given.is_exact ? NULL : &given.request,
                                  .counting = given.is_exact ? &given.counting : NULL};
    status = profiling_run(&profiling);
    if (status == 0)
        status =
            profiling_add_section(&profiling, &given.view.chosen, given.subject.output != NULL) < 0
                ? complain(STATUS_OWN_FAILURE)
                : profiling_report(&profiling, &given.view.chosen);
    profiling_close(&profiling);
    return status;
}

const struct subcommand profile_subcommand = {
    .name = "profile",
    .summary = "show which functions, lines and instructions cause an event",
    .usage = "[OPTIONS] [--] COMMAND...\n[OPTIONS] -p PID [[--] COMMAND...]",
    .about =
        "Samples an event in all threads and children of a command, and prints on stderr where it\n"
        "happened. With --exact it counts any number of events, and every call. Exits with the\n"
        "command's status.\n",
    .epilogue = "Examples:\n"
                "  tallyho profile -- gzip -k big.txt\n"
                "  tallyho profile -e wall-time -- ./solver\n"
                "  tallyho profile -e l1d-misses --by line -- ./solver\n"
                "  tallyho profile --exact --sort inclusive -- ./solver\n"
                "  tallyho profile --exact -e instructions,@dcache --toggle 'by_*' -- ./solver\n"
                "  tallyho profile -e page-faults --by data -- ./solver\n"
                "  tallyho profile -g -o run.json -p 4242 -- sleep 10\n",
    .options = option_table,
    .operands = VALUE_COMMAND,
    .ends_at_operand = true,
    .runs_a_program = true,
    .run = profile_main,
};
