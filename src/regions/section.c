#include "regions/section.h"

#include "base/shortage.h"
#include "machine/clock.h"
#include "regions/figures.h"
#include "regions/peak_section.h"
#include "regions/sizes.h"
#include "report/cell_text.h"
#include "result/result.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

enum { MISMATCHES_SHOWN = 20, FEWEST_CALLS_FOR_HISTOGRAM = 10 };

/* The parts of one region, of one class of sizes, or of all the regions. */
struct row {
    struct th_parts parts;
    uint64_t finished, open, inclusive_ticks;
};

struct rows LIST_OF(struct row);

struct builder {
    struct th_arena *arena, *scratch; /* the result's, and the snapshot's */
    uint64_t total_ticks;
    bool asks_for_ticks;
    struct th_flop_rows flop_rows;
};

/* ---- Rows ---- */

static struct row row_of(struct th_parts parts) {
    struct row row = {parts, .inclusive_ticks = th_parts_ticks(parts, true)};
    FOR_EACH (part, parts) {
        row.finished += part->finished;
        row.open += part->open;
    }
    return row;
}

/* A row for each name, in the order of the names. */
static struct rows rows_of(struct th_arena *arena, struct th_parts parts) {
    struct rows rows = {0};
    th_parts_sort(parts, th_parts_by_name);
    while (parts.count > 0)
        TH_APPEND(arena, rows, row_of(th_parts_take(&parts, th_parts_share_name)));
    return rows;
}

static int by_time(const void *a, const void *b) {
    const struct row *x = a, *y = b;
    return th_compare(y->inclusive_ticks, x->inclusive_ticks)
               ?: th_parts_by_name(x->parts.at, y->parts.at);
}

/* Not so if it only had stray ends. */
static bool has_run(const struct row *row) {
    return row->finished || row->open;
}

/* ---- A row's figures ---- */

static struct th_number unless_zero(uint64_t number) {
    return number ? th_whole(number) : NO_NUMBER;
}

static struct th_number ns_of(uint64_t ticks) {
    return th_whole(tallyho_clock_ticks_to_ns(ticks));
}

static struct th_number share_of(const struct builder *builder, uint64_t ticks) {
    uint64_t total = builder->total_ticks;
    return th_real(total ? MIN((double)ticks / (double)total, 1) : 0);
}

/* A region that holds no other, or runs on one thread, has the same figures several times over.
 * Sharing them saves half of the memory that a large result takes. */
static struct th_figures borrowed(struct th_figures figures) {
    return (struct th_figures){figures.at, figures.count, 0};
}

static struct th_figures counts_of(struct th_arena *arena, struct th_parts parts,
                                   bool is_inclusive) {
    struct th_region_counts sum;
    th_figures_sum(&sum, parts, is_inclusive);
    return th_figures_of(arena, sum.counts, sum.count);
}

static struct th_figures exclusive_of(struct th_arena *arena, struct th_parts parts,
                                      struct th_figures inclusive) {
    return th_parts_hold_nothing(parts) ? borrowed(inclusive) : counts_of(arena, parts, false);
}

/* Counted flops are the calling thread's alone, but the time and the bytes of a call that several
 * threads shared are all of theirs. */
static bool rate_of_shared_calls(const struct th_metric *metric, const struct th_region_counts *sum,
                                 struct th_ratio *ratio) {
    if (sum->declared.parallel.flops == 0 ||
        (strcmp(metric->name, "gflops") != 0 && strcmp(metric->name, "flops-per-byte") != 0))
        return false;
    struct th_metric declared = *metric;
    declared.numerator[0] = "declared-flops";
    return th_metric_evaluate(&declared, sum->counts, sum->count, ratio);
}

/* A region's CPU time includes reading it, and its wall time does not, so `cpus-used` would be
 * false. It is one thread's anyway. */
static struct th_figures metrics_of(struct th_arena *arena, const struct th_region_counts *sum) {
    struct th_figures metrics = {0};
    struct th_ratio ratio;
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        if ((rate_of_shared_calls(metric, sum, &ratio) ||
             th_metric_evaluate(metric, sum->counts, sum->count, &ratio)) &&
            strcmp(metric->name, "cpus-used") != 0)
            TH_APPEND(arena, metrics, th_figure_of_ratio(metric, &ratio));
    return metrics;
}

/* `region` must stay where it is until the peak has been added. */
static void set_figures(struct builder *builder, struct th_region *region, struct th_parts parts,
                        bool is_inclusive) {
    struct th_region_counts sum;
    th_figures_sum(&sum, parts, is_inclusive);
    region->counts = th_figures_of(builder->arena, sum.counts, sum.count);
    if (builder->asks_for_ticks && region->counts.count >= 2) {
        /* A view tells that they were named from their place before the wall time. */
        struct th_figure time = region->counts.at[0];
        region->counts.at[0] = region->counts.at[1];
        region->counts.at[1] = time;
    }
    region->metrics = metrics_of(builder->arena, &sum);
    th_flop_rows_add(builder->scratch, &builder->flop_rows, region, parts, &sum);
}

static void set_call_histogram(struct th_arena *arena, struct th_call_histogram *histogram,
                               const struct th_durations *durations) {
    struct th_call_bins bins = th_durations_bins(durations);
    TH_RESERVE(arena, histogram->edges_ns, bins.count + 1);
    TH_RESERVE(arena, histogram->calls, bins.count);
    for (size_t i = 0; i <= bins.count; i++)
        TH_APPEND(arena, histogram->edges_ns, ns_of(bins.edge_ticks[i]));
    for (size_t i = 0; i < bins.count; i++)
        TH_APPEND(arena, histogram->calls, bins.calls[i]);
}

static void set_calls(struct th_arena *arena, struct th_region *region, const struct row *row,
                      bool wants_histogram) {
    region->calls = th_whole(row->finished + row->open);
    region->open = unless_zero(row->open);
    if (!row->finished || !TH_NEW(arena, region->call_ns))
        return;
    struct th_durations durations;
    th_durations_sum(&durations, row->parts);
    *region->call_ns = (struct th_call_times){.min = ns_of(th_durations_percentile(&durations, 0)),
                                              .p50 = ns_of(th_durations_percentile(&durations, 50)),
                                              .p90 = ns_of(th_durations_percentile(&durations, 90)),
                                              .p99 = ns_of(th_durations_percentile(&durations, 99)),
                                              .max = ns_of(durations.longest)};
    if (wants_histogram && TH_NEW(arena, region->call_histogram))
        set_call_histogram(arena, region->call_histogram, &durations);
}

/* ---- Regions ---- */

static void add_threads(struct th_arena *arena, struct th_region *region, struct th_parts parts) {
    bool is_alone = parts.count == 1 || parts.at[1].thread->gives_only_counts;
    FOR_EACH (part, parts) {
        if (!part->threads) /* one that only had stray ends did not run it */
            continue;
        struct th_parts own = {part, 1, 0};
        struct th_region_thread thread = {
            .name = th_text(arena, part->thread->name),
            .pid = th_whole(part->thread->pid),
            .tid = th_whole(part->thread->tid),
            .merged = part->threads > 1 ? th_whole(part->threads) : NO_NUMBER,
            .calls = th_whole(part->finished + part->open),
            .open = unless_zero(part->open),
            .counts = is_alone ? borrowed(region->counts) : counts_of(arena, own, true)};
        thread.exclusive =
            is_alone ? borrowed(region->exclusive) : exclusive_of(arena, own, thread.counts);
        TH_APPEND(arena, region->threads, thread);
    }
}

/* From the smallest size up, which is the order of their names. */
static void add_sizes(struct builder *builder, struct th_region *routine, struct th_parts parts) {
    struct th_parts classes = {0};
    FOR_EACH (part, parts)
        FOR_EACH (class, part->classes)
            TH_APPEND(builder->scratch, classes, *class);
    struct rows rows = rows_of(builder->scratch, classes);
    if (rows.count == 0 || !TH_RESERVE(builder->arena, routine->sizes, rows.count))
        return;
    FOR_EACH (row, rows) {
        if (!has_run(row))
            continue;
        struct th_size_range range = th_size_range_of(row->parts.at->name);
        struct th_region *size = TH_ADD(builder->arena, routine->sizes);
        *size = (struct th_region){.from = th_whole(range.from),
                                   .to = th_whole(range.to),
                                   .share = share_of(builder, row->inclusive_ticks)};
        set_calls(builder->arena, size, row, false);
        set_figures(builder, size, row->parts, true);
    }
}

static void set_region(struct builder *builder, struct th_region *region, const struct row *row) {
    struct th_arena *arena = builder->arena;
    *region = (struct th_region){.name = th_text(arena, row->parts.at->name),
                                 .parent = th_text(arena, th_parts_parent(row->parts)),
                                 .share = share_of(builder, th_parts_ticks(row->parts, false)),
                                 .inclusive_share = share_of(builder, row->inclusive_ticks)};
    set_calls(arena, region, row, row->finished >= FEWEST_CALLS_FOR_HISTOGRAM);
    set_figures(builder, region, row->parts, true);
    region->exclusive = exclusive_of(arena, row->parts, region->counts);
    add_threads(arena, region, row->parts);
    add_sizes(builder, region, row->parts);
}

/* What all the regions did by themselves adds up to the whole, with nothing counted twice. */
static void set_total(struct builder *builder, struct th_region *total, struct th_parts parts) {
    struct row all = row_of(parts);
    *total = (struct th_region){.calls = th_whole(all.finished + all.open),
                                .share = th_real(1),
                                .inclusive_share = th_real(1)};
    set_figures(builder, total, parts, false);
    total->exclusive = borrowed(total->counts);
}

/* The cost of one probe pair: its time from `ticks`, and its events as a mean over the part's
 * calls. Of the kernel's figures only times are kept: the calibration's few page faults are its
 * own. */
static struct th_figures cost_of(struct th_arena *arena, struct th_part *part,
                                 uint64_t pairs_per_call, uint64_t ticks) {
    struct th_region_counts sum;
    th_figures_sum(&sum, (struct th_parts){part, 1, 0}, true);
    sum.counts[0].value = tallyho_clock_ticks_to_ns(ticks) / pairs_per_call;
    size_t kept = 1;
    for (size_t i = 1; i < sum.count; i++) {
        enum th_origin origin = sum.counts[i].origin;
        if (origin == ORIGIN_CLOCK || origin == ORIGIN_UNAVAILABLE ||
            (origin == ORIGIN_KERNEL && sum.counts[i].unit != UNIT_NS))
            continue;
        sum.counts[kept] = sum.counts[i];
        sum.counts[kept++].value = sum.counts[i].value / part->finished / pairs_per_call;
    }
    return th_figures_of(arena, sum.counts, kept);
}

static void set_probe_cost(struct th_result *result, struct th_part *batch, struct th_part *empty) {
    struct th_arena *arena = &result->arena;
    if (!batch->name || !empty->name || !batch->finished || !empty->finished ||
        !TH_NEW(arena, result->probe_cost))
        return;
    struct th_durations durations;
    th_durations_sum(&durations, (struct th_parts){empty, 1, 0});
    result->probe_cost->counts = cost_of(arena, batch, PROBES_PER_BATCH, batch->shortest);
    result->probe_cost->inside = cost_of(arena, empty, 1, th_durations_percentile(&durations, 50));
}

static void warn_of_mismatches(struct th_result *result, struct th_parts parts) {
    uint64_t stray_ends = 0, cut_short = 0;
    FOR_EACH (part, parts) {
        stray_ends += part->stray_ends;
        cut_short += part->cut_short;
    }
    if (result->warnings.count >= MISMATCHES_SHOWN) {
        if (stray_ends || cut_short)
            th_result_warn(result, "more regions have mismatched ends");
        return;
    }
    if (stray_ends)
        th_result_warn(result,
                       "mismatched end: the region \"%.200s\" was ended %" PRIu64
                       " time%s while it was not open, which changed nothing",
                       parts.at->name, stray_ends, stray_ends == 1 ? "" : "s");
    if (cut_short)
        th_result_warn(result,
                       "mismatched end: the region \"%.200s\" was left open %" PRIu64
                       " time%s, and ended with the region or thread around it",
                       parts.at->name, cut_short, cut_short == 1 ? "" : "s");
}

/* The program may have written over it, and a result with such a model could not be read back. */
static void set_model(struct th_result *result, const struct th_layout *layout) {
    bool is_sound = layout && layout->geometry.of[TR_L1D].ways > 0;
    for (enum tr_level level = 0; is_sound && level < TR_LEVELS; level++)
        is_sound = layout->geometry.of[level].ways <= TR_MOST_WAYS;
    if (is_sound)
        th_result_set_model(result, &layout->geometry);
}

static void add_regions(struct th_result *result, struct th_snapshot *snapshot) {
    FOR_EACH (part, snapshot->parts)
        set_model(result, part->thread->layout);
    struct builder builder = {&result->arena, &snapshot->arena,
                              .total_ticks = th_parts_ticks(snapshot->parts, false),
                              .asks_for_ticks = snapshot->asks_for_ticks};
    struct rows rows = rows_of(builder.scratch, snapshot->parts);
    if (!TH_RESERVE(builder.arena, result->regions, rows.count) || rows.count == 0)
        return;
    qsort(rows.at, rows.count, sizeof *rows.at, by_time);
    FOR_EACH (row, rows) {
        if (has_run(row) && th_shortage() != ENOMEM)
            set_region(&builder, TH_ADD(builder.arena, result->regions), row);
        warn_of_mismatches(result, row->parts);
    }
    if (TH_NEW(builder.arena, result->regions_total))
        set_total(&builder, result->regions_total, snapshot->parts);
    set_probe_cost(result, &snapshot->calibration[0], &snapshot->calibration[1]);
    if (result->machine)
        th_peak_add_to(result, snapshot, builder.flop_rows);
}

/* ---- The timeline ---- */

struct timeline_builder {
    struct th_arena *arena;
    struct th_text_index labels;
    uint64_t start_ns; /* of the first call, on our own clock */
    size_t most_calls; /* of one thread */
    uint64_t calls, dropped;
    bool is_cut;
};

static size_t calls_within(struct th_call_lists lists, size_t most) {
    size_t total = 0;
    FOR_EACH (list, lists)
        total += MIN(list->calls.count, most);
    return total;
}

/* Where the threads together have too many calls, the busiest give way. */
static size_t fair_share(struct th_call_lists lists) {
    size_t low = 0, high = MOST_LOGGED_CALLS;
    while (low < high) {
        size_t middle = high - (high - low) / 2;
        if (calls_within(lists, middle) <= MOST_LOGGED_CALLS)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static uint64_t first_ticks(struct th_call_lists lists) {
    uint64_t first = tallyho_clock_ticks();
    FOR_EACH (list, lists)
        if (list->calls.count > 0)
            first = MIN(first, list->calls.at->start);
    return first;
}

static struct th_timeline_label label_of(struct th_arena *arena, const char *name) {
    int length = (int)th_routine_length(name);
    if (length == 0)
        return (struct th_timeline_label){.name = th_text(arena, name)};
    struct th_size_range sizes = th_size_range_of(name);
    return (struct th_timeline_label){.name = th_format(arena, "%.*s", length, name),
                                      .size_from = th_whole(sizes.from),
                                      .size_to = th_whole(sizes.to)};
}

/* A duration is the difference of two rounded times, so that rounding cannot spoil the nesting. */
static void add_call(struct timeline_builder *builder, struct th_timeline_thread *thread,
                     const struct th_logged_call *call) {
    struct th_arena *arena = builder->arena;
    uint64_t start = tallyho_clock_ticks_to_ns(call->start);
    assert(call->start <= call->end && builder->start_ns <= start);
    if (call->is_open)
        TH_APPEND(arena, thread->open_index, thread->start_ns.count);
    TH_APPEND(arena, thread->label_index, th_text_index_enter(&builder->labels, call->name));
    TH_APPEND(arena, thread->start_ns, start - builder->start_ns);
    TH_APPEND(arena, thread->duration_ns, tallyho_clock_ticks_to_ns(call->end) - start);
}

static struct th_timeline_thread timeline_thread(struct timeline_builder *builder,
                                                 const struct th_call_list *list) {
    struct th_arena *arena = builder->arena;
    size_t kept = MIN(list->calls.count, builder->most_calls);
    uint64_t dropped = MIN(list->dropped, UINT64_C(1) << 53) + (list->calls.count - kept);
    struct th_timeline_thread thread = {
        .name = th_text(arena, list->thread->name),
        .tid = list->thread->tid,
        .merged = list->later_threads ? th_whole(list->later_threads + UINT64_C(1)) : NO_NUMBER,
        .dropped = th_whole(dropped)};
    if (TH_RESERVE(arena, thread.label_index, kept) && TH_RESERVE(arena, thread.start_ns, kept) &&
        TH_RESERVE(arena, thread.duration_ns, kept))
        for (size_t i = 0; i < kept; i++)
            add_call(builder, &thread, &list->calls.at[i]);
    builder->calls += kept;
    builder->dropped += dropped;
    builder->is_cut |= kept < list->calls.count;
    return thread;
}

static void add_processes(struct timeline_builder *builder, struct th_timeline *timeline,
                          struct th_call_lists lists) {
    struct th_arena *arena = builder->arena;
    struct th_timeline_process *process = NULL;
    FOR_EACH (list, lists) {
        if (!process || list[-1].process != list->process) {
            process = TH_ADD(arena, timeline->processes);
            if (!process)
                return;
            *process =
                (struct th_timeline_process){.name = th_text(arena, list->program),
                                             .pid = list->thread->pid,
                                             .limit = th_whole(list->limit),
                                             .under_translation = list->thread->is_translated,
                                             .end_unseen = list->lacks_an_end};
        }
        TH_APPEND(arena, process->threads, timeline_thread(builder, list));
    }
}

static void warn_of_dropped(struct th_result *result, const struct timeline_builder *builder) {
    th_result_warn(result, "the timeline lacks %s of %s calls, the later ones of their threads: %s",
                   th_whole_text(builder->dropped).text,
                   th_whole_text(builder->calls + builder->dropped).text,
                   builder->is_cut || builder->calls == MOST_LOGGED_CALLS
                       ? "a result holds no more; mark fewer calls, or clear the regions just "
                         "before the part of interest"
                       : "the log was full; raise `--trace` or TALLYHO_TRACE");
}

static void add_timeline(struct th_result *result, struct th_call_lists lists) {
    struct th_arena *arena = &result->arena;
    if (lists.count == 0 || !TH_NEW(arena, result->timeline))
        return;
    struct th_timeline *timeline = result->timeline;
    uint64_t start = first_ticks(lists);
    struct timeline_builder builder = {arena, .start_ns = tallyho_clock_ticks_to_ns(start),
                                       .most_calls = fair_share(lists)};
    timeline->start_unix_ns = th_whole(th_calendar_ns(start));
    add_processes(&builder, timeline, lists);
    TH_RESERVE(arena, timeline->labels, builder.labels.count);
    for (size_t i = 0; i < builder.labels.count; i++)
        TH_APPEND(arena, timeline->labels, label_of(arena, builder.labels.at[i]));
    th_text_index_free(&builder.labels);
    if (builder.dropped > 0)
        warn_of_dropped(result, &builder);
}

/* ---- The whole ---- */

void th_regions_add_to(struct th_result *result, struct th_snapshot *snapshot) {
    if (snapshot->warning)
        th_result_warn(result, "%s", snapshot->warning);
    th_sizes_gather(snapshot);
    add_regions(result, snapshot);
    if (snapshot->lacks_an_end)
        th_result_warn(result,
                       "a process was killed, called exec or _exit, or still runs, with "
                       "regions open; their time counts only up to their thread's last probe");
    if (snapshot->is_incomplete)
        th_result_warn(result,
                       "the regions are incomplete: the program ran out of memory, lost its "
                       "way to tallyho's memory, or wrote over it");
    add_timeline(result, snapshot->call_lists);
}
