#include "regions/timeline_section.h"

#include "machine/clock.h"
#include "regions/size_names.h"
#include "regions/store.h"
#include "report/numbers.h"
#include "result/document.h"

#include <tallyho.h>

struct builder {
    json_t *labels, *label_indexes; /* the list, and each name's place in it */
    uint64_t start_ns;              /* of the first call, on our own clock */
    size_t most_calls;              /* of one thread */
    uint64_t calls, dropped;
    bool lacked_memory, is_cut;
};

static size_t calls_within(const struct th_lane *lanes, size_t most) {
    size_t total = 0;
    for (const struct th_lane *lane = lanes; lane; lane = lane->next)
        total += MIN(lane->count, most);
    return total;
}

/* Where the threads together have too many calls, the busiest give way. */
static size_t fair_share(const struct th_lane *lanes) {
    size_t low = 0, high = MOST_LOGGED_CALLS;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (calls_within(lanes, middle) <= MOST_LOGGED_CALLS)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static uint64_t first_ticks(const struct th_lane *lanes) {
    uint64_t first = tallyho_clock_ticks();
    for (const struct th_lane *lane = lanes; lane; lane = lane->next)
        if (lane->count > 0)
            first = MIN(first, lane->calls[0].start);
    return first;
}

static json_t *new_label(const char *name) {
    char routine[256];
    size_t length = th_routine_length(name);
    if (length == 0 || length >= sizeof routine)
        return json_pack("{s:o}", "name", th_json_text(name));
    snprintf(routine, sizeof routine, "%.*s", (int)length, name);
    struct th_size_range sizes = th_size_range_of(name);
    return json_pack("{s:o, s:o, s:o}", "name", th_json_text(routine), "size_from",
                     th_json_number(sizes.from), "size_to", th_json_number(sizes.to));
}

/* Calls of one name share the number, which saves a third of the memory. */
static json_t *label_index(struct builder *builder, const char *name) {
    if (!json_object_get(builder->label_indexes, name)) {
        json_object_set_new_nocheck(builder->label_indexes, name,
                                    th_json_number(json_array_size(builder->labels)));
        json_array_append_new(builder->labels, new_label(name));
    }
    return json_object_get(builder->label_indexes, name);
}

/* A duration is the difference of two rounded times, so that rounding cannot spoil the nesting.
 * Returns how many calls there was memory for. */
static size_t set_calls(struct builder *builder, json_t *thread, const struct th_lane *lane) {
    json_t *labels = json_array(), *starts = json_array(), *durations = json_array();
    size_t count = 0;
    for (; count < MIN(lane->count, builder->most_calls); count++) {
        const struct th_logged_call *call = &lane->calls[count];
        uint64_t start = tallyho_clock_ticks_to_ns(call->start);
        uint64_t duration = tallyho_clock_ticks_to_ns(call->end) - start;
        if (json_array_append(labels, label_index(builder, call->name)) ||
            json_array_append_new(starts, th_json_number(start - builder->start_ns)) ||
            json_array_append_new(durations, th_json_number(duration))) {
            json_array_remove(labels, count);
            json_array_remove(starts, count);
            builder->lacked_memory = true;
            break;
        }
        if (call->is_open)
            th_json_append(thread, "open_index", th_json_number(count));
    }
    json_object_set_new(thread, "label_index", labels);
    json_object_set_new(thread, "start_ns", starts);
    json_object_set_new(thread, "duration_ns", durations);
    return count;
}

static json_t *thread_object(struct builder *builder, const struct th_lane *lane) {
    json_t *thread = json_pack("{s:o, s:o, s:i}", "tid", th_json_number(lane->thread->tid), "name",
                               th_json_text(lane->thread->name), "dropped", 0);
    if (lane->later_threads)
        json_object_set_new(thread, "merged", th_json_number(lane->later_threads + UINT64_C(1)));
    size_t kept = set_calls(builder, thread, lane);
    uint64_t dropped = MIN(lane->dropped, UINT64_C(1) << 53) + (lane->count - kept);
    json_object_set_new(thread, "dropped", th_json_number(dropped));
    builder->calls += kept;
    builder->dropped += dropped;
    builder->is_cut |= lane->count > builder->most_calls;
    return thread;
}

static json_t *process_object(const struct th_lane *lane) {
    json_t *process = json_pack("{s:o, s:o, s:o}", "pid", th_json_number(lane->thread->pid), "name",
                                th_json_text(lane->program), "limit", th_json_number(lane->limit));
    if (lane->thread->is_translated)
        json_object_set_new(process, "under_translation", json_true());
    if (lane->lacks_an_end)
        json_object_set_new(process, "end_unseen", json_true());
    return process;
}

static void warn_of_dropped(json_t *result, const struct builder *builder) {
    th_document_warn(result,
                     "the timeline lacks %s of %s calls, the later ones of their threads: %s",
                     th_sheet_whole(builder->dropped).text,
                     th_sheet_whole(builder->calls + builder->dropped).text,
                     builder->lacked_memory ? "memory ran out"
                     : builder->is_cut || builder->calls == MOST_LOGGED_CALLS
                         ? "a result holds no more; mark fewer calls, or clear the regions just "
                           "before the part of interest"
                         : "the log was full; raise `--trace` or TALLYHO_TRACE");
}

void th_timeline_add_to(json_t *result, const struct th_snapshot *snapshot) {
    if (!snapshot->lanes)
        return;
    uint64_t start = first_ticks(snapshot->lanes);
    json_auto_t *label_indexes = json_object();
    struct builder builder = {.labels = json_array(),
                              .label_indexes = label_indexes,
                              .start_ns = tallyho_clock_ticks_to_ns(start),
                              .most_calls = fair_share(snapshot->lanes)};
    json_t *processes = json_array(), *process = NULL;
    for (const struct th_lane *lane = snapshot->lanes, *last = NULL; lane;
         last = lane, lane = lane->next) {
        if (!last || last->process != lane->process) {
            json_array_append_new(processes, process_object(lane));
            process = json_array_get(processes, json_array_size(processes) - 1);
        }
        th_json_append(process, "threads", thread_object(&builder, lane));
    }
    json_object_set_new(result, "timeline",
                        json_pack("{s:o, s:o, s:o}", "start_unix_ns",
                                  th_json_number(th_calendar_ns(start)), "labels", builder.labels,
                                  "processes", processes));
    if (builder.dropped > 0)
        warn_of_dropped(result, &builder);
}
