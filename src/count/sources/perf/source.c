/* The two sources behind perf_event_open(): PMUs, and the kernel's software events. */
#include "base/error.h"
#include "count/sources/perf/counter.h"
#include "count/sources/perf/group.h"

#include <stdlib.h>
#include <string.h>

struct perf {
    struct th_source base;
    enum th_target_kind kind;
    tallyho_read_method read_method;
    struct th_schedule schedule;
    size_t first_word, word_count;
    struct th_open_group *groups; /* the whole schedule, for each task in turn */
    size_t group_count;
};

static void close_groups(struct perf *perf) {
    for (size_t i = 0; i < perf->group_count; i++)
        th_group_close(&perf->groups[i], false);
    free(perf->groups);
    perf->groups = NULL;
    perf->group_count = 0;
}

static void close_perf(struct th_source *source) {
    struct perf *perf = (struct perf *)source;
    close_groups(perf);
    free(perf->schedule.groups);
}

static int open_on_tasks(void *context, const struct th_ids *tasks) {
    struct perf *perf = context;
    const struct th_schedule *schedule = &perf->schedule;
    close_groups(perf);
    perf->groups = calloc(tasks->count * schedule->count + 1, sizeof *perf->groups);
    if (!perf->groups)
        return FAIL_MEMORY();
    for (size_t i = 0; i < tasks->count * schedule->count; i++) {
        struct th_open_group *group = &perf->groups[perf->group_count];
        group->plan = &schedule->groups[i % schedule->count];
        int status =
            th_group_open(group, perf->kind, tasks->ids[i / schedule->count], perf->read_method);
        if (status == 0)
            perf->group_count++;
        else if (status != -ESRCH) /* a thread may end while we attach */
            return status;
    }
    return perf->group_count > 0 ? 0 : FAIL_ENDED();
}

static void set_note(struct th_formula *formula, const char *note) {
    snprintf(formula->note, sizeof formula->note, "%s", note ? note : "");
}

static void claim(const struct perf *perf, const struct th_encoding *encoding,
                  enum th_origin origin, struct th_formula *formula) {
    th_schedule_terms(&perf->schedule, encoding, formula);
    formula->origin = (uint8_t)origin;
    set_note(formula, encoding->note);
    if (!encoding->is_unproven)
        return;
    static const char doubt[] =
        "a trial counted none of this event either, so nothing shows that its counter works";
    const char *joint = encoding->note ? "; " : "";
    snprintf(formula->note, sizeof formula->note, "%s%s%s", doubt, joint, encoding->note ?: "");
    formula->zero_note_bytes = (uint8_t)(strlen(doubt) + strlen(joint));
}

static bool is_software(const struct th_event *event) {
    return event->code.exists && event->code.type == PERF_TYPE_SOFTWARE;
}

/* The kernel's accounting is free, where opening a counter can take milliseconds. But for a process
 * that is not our child it has only /proc, which goes blank when the process ends. */
static bool suits(const struct th_plan *plan, const struct th_event *event, enum th_origin origin) {
    if (origin == ORIGIN_KERNEL)
        return is_software(event) && (!event->quantity || plan->target.kind == TARGET_PROCESS ||
                                      th_target_lacks_usage(&plan->target));
    return !is_software(event) && !event->quantity && (event->portable || event->code.exists);
}

/* An event that cannot be counted is left with no counters in its encoding. */
static void schedule_events(struct perf *perf, struct th_plan *plan, enum th_origin origin,
                            struct th_encoding *encodings) {
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        const struct th_event *event = &plan->events[i];
        if (!th_plan_wants(plan, i) || !suits(plan, event, origin))
            continue;
        int status = origin == ORIGIN_KERNEL ? th_encode_software(event, &encodings[i])
                                             : th_encode_hardware(event, &encodings[i]);
        if (status < 0 || th_schedule_add(&perf->schedule, &encodings[i]) < 0) {
            encodings[i].count = 0;
            set_note(&plan->layout->formulas[i], tallyho_error());
        }
    }
}

static bool start(struct perf *perf, struct th_plan *plan, enum th_origin origin,
                  struct th_encoding *encodings) {
    struct th_layout *layout = plan->layout;
    schedule_events(perf, plan, origin, encodings);
    int status = perf->schedule.count > 0 ? th_attach(&plan->target, open_on_tasks, perf) : -ENOENT;
    if (status >= 0) {
        perf->first_word = layout->word_count;
        th_schedule_finish(&perf->schedule, layout);
        perf->word_count = layout->word_count - perf->first_word;
    }
    for (size_t i = 0; i < layout->event_count; i++) {
        if (status == 1)
            encodings[i].note = ATTACH_DOUBT;
        if (encodings[i].count > 0 && status < 0)
            set_note(&layout->formulas[i], tallyho_error());
        else if (encodings[i].count > 0)
            claim(perf, &encodings[i], origin, &layout->formulas[i]);
    }
    return status >= 0;
}

static int open_perf(struct th_plan *plan, enum th_origin origin, struct th_source **source) {
    struct perf *perf = calloc(1, sizeof *perf);
    struct th_encoding *encodings = calloc(plan->layout->event_count, sizeof *encodings);
    if (!perf || !encodings) {
        free(perf);
        free(encodings);
        return FAIL_MEMORY();
    }
    perf->kind = plan->target.kind;
    perf->read_method = plan->read_method;
    if (start(perf, plan, origin, encodings)) {
        *source = &perf->base;
    } else {
        close_perf(&perf->base);
        free(perf);
    }
    free(encodings);
    return 0;
}

static int open_hardware(struct th_plan *plan, struct th_source **source) {
    return open_perf(plan, ORIGIN_HARDWARE, source);
}

static int open_software(struct th_plan *plan, struct th_source **source) {
    return open_perf(plan, ORIGIN_KERNEL, source);
}

static __attribute__((noinline)) int add_up_groups(struct perf *perf, uint64_t *words) {
    memset(words + perf->first_word, 0, perf->word_count * sizeof *words);
    for (size_t i = 0; i < perf->group_count; i++) {
        const struct th_perf_group *plan = perf->groups[i].plan;
        uint64_t part[TIME_WORDS + MAX_GROUP];
        int status = th_group_read(&perf->groups[i], part);
        if (status < 0)
            return status;
        for (size_t word = 0; word < TIME_WORDS + plan->count; word++)
            words[plan->first_word + word] += part[word];
    }
    return 0;
}

static int read_perf(struct th_source *source, uint64_t *words) {
    struct perf *perf = (struct perf *)source;
    if (perf->group_count == 1 && perf->schedule.count == 1)
        return th_group_read(perf->groups, words + perf->first_word);
    if (perf->groups[0].is_hybrid)
        return th_hybrid_groups_read(perf->groups, perf->group_count, words);
    return add_up_groups(perf, words);
}

static int enable_perf(struct th_source *source, bool enabled) {
    struct perf *perf = (struct perf *)source;
    int status = 0;
    for (size_t i = 0; i < perf->group_count && status == 0; i++)
        status = th_group_enable(&perf->groups[i], enabled);
    return status;
}

static int reopen_perf(struct th_source *source, bool resume) {
    struct perf *perf = (struct perf *)source;
    int status = 0;
    if (th_target_is_task(perf->kind)) /* the child goes on reading the same counters */
        return 0;
    for (size_t i = 0; i < perf->group_count; i++) {
        th_group_close(&perf->groups[i], true);
        if (resume)
            status = th_group_open(&perf->groups[i], TARGET_THREAD, 0, perf->read_method) ?: status;
    }
    return status;
}

static bool find_shortcut(struct th_source *source, size_t word, struct th_shortcut *shortcut) {
    struct perf *perf = (struct perf *)source;
    for (size_t i = 0; i < perf->group_count; i++)
        if (th_group_shortcut(&perf->groups[i], word, shortcut))
            return true;
    return false;
}

static void dump_perf(struct th_source *source, FILE *stream) {
    struct perf *perf = (struct perf *)source;
    for (size_t i = 0; i < perf->group_count; i++)
        th_group_dump(&perf->groups[i], stream);
}

#define PERF_OPERATIONS                                                                            \
    .read = read_perf, .enable = enable_perf, .after_fork = reopen_perf,                           \
    .shortcut = find_shortcut, .dump = dump_perf, .close = close_perf

const struct th_source_type th_hardware_source = {"perf_event hardware", open_hardware,
                                                  PERF_OPERATIONS};
const struct th_source_type th_software_source = {"perf_event software", open_software,
                                                  PERF_OPERATIONS};
