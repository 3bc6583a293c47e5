#include "regions/section.h"

#include "base/shortage.h"
#include "regions/figures.h"
#include "regions/peak_section.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

enum { MISMATCHES_SHOWN = 20, FEWEST_CALLS_FOR_HISTOGRAM = 10 };

/* The parts of one region. */
struct row {
    const struct th_part *parts;
    size_t count;
    uint64_t finished, open, inclusive_ticks, exclusive_ticks;
};

static int by_name(const void *a, const void *b) {
    const struct th_part *x = a, *y = b;
    return strcmp(x->name, y->name) ?: (x->order > y->order) - (x->order < y->order);
}

static int by_time(const void *a, const void *b) {
    const struct row *x = a, *y = b;
    return (x->inclusive_ticks < y->inclusive_ticks) - (x->inclusive_ticks > y->inclusive_ticks)
               ?: by_name(x->parts, y->parts);
}

static struct row row_of(const struct th_part *parts, size_t count) {
    struct row row = {.parts = parts, .count = count};
    for (size_t i = 0; i < count; i++) {
        row.finished += parts[i].finished;
        row.open += parts[i].open;
        row.inclusive_ticks += parts[i].inclusive.ticks;
        row.exclusive_ticks += parts[i].exclusive.ticks;
    }
    return row;
}

static void set_calls(json_t *object, const struct row *row) {
    json_object_set_new(object, "calls", th_json_number(row->finished + row->open));
    if (row->open)
        json_object_set_new(object, "open", th_json_number(row->open));
}

/* Counted flops are the calling thread's alone, but the time and the bytes of a call that several
 * threads shared are all of theirs. */
static void set_rates_of_shared_calls(json_t *metrics, const struct th_region_counts *figures) {
    for (const struct th_metric *metric = th_metrics; metric->name; metric++) {
        if (strcmp(metric->name, "gflops") != 0 && strcmp(metric->name, "flops-per-byte") != 0)
            continue;
        struct th_metric declared = *metric;
        struct th_ratio ratio;
        declared.numerator[0] = "declared-flops";
        if (th_metric_evaluate(&declared, figures->counts, figures->count, &ratio))
            json_object_set_new(metrics, metric->name, th_json_metric(metric, &ratio));
    }
}

/* A region's CPU time includes reading it, and its wall time does not, so their ratio would be
 * false. It is one thread's anyway. */
static void set_figures(json_t *object, const struct th_region_counts *figures) {
    th_json_set_figures(object, figures->counts, figures->count);
    json_t *metrics = json_object_get(object, "metrics");
    if (metrics && figures->declared.parallel.flops > 0)
        set_rates_of_shared_calls(metrics, figures);
    if (json_object_del(metrics, "cpus-used") == 0 && json_object_size(metrics) == 0)
        json_object_del(object, "metrics");
}

/* A region that holds no other, or runs on one thread, has the same figures several times over.
 * Sharing them saves most of the memory that a large table takes. */
static void set_counts(json_t *object, const struct row *row, bool with_metrics) {
    struct th_region_counts figures;
    th_figures_sum(&figures, row->parts, row->count, true);
    if (with_metrics)
        set_figures(object, &figures);
    else
        json_object_set_new(object, "counts", th_json_counts(figures.counts, figures.count));
    th_figures_sum(&figures, row->parts, row->count, false);
    json_auto_t *exclusive = th_json_counts(figures.counts, figures.count);
    json_t *inclusive = json_object_get(object, "counts");
    json_object_set(object, "exclusive", json_equal(exclusive, inclusive) ? inclusive : exclusive);
}

static json_t *call_times(const struct row *row) {
    static const char *const names[] = {"min", "p50", "p90", "p99", "max"};
    static const unsigned percents[] = {0, 50, 90, 99, 100};
    uint64_t ticks[LENGTH(percents)];
    th_figures_percentiles(row->parts, row->count, percents, ticks, LENGTH(percents));
    json_t *times = json_object();
    for (size_t i = 0; i < LENGTH(percents); i++)
        json_object_set_new(times, names[i], th_json_number(tallyho_clock_ticks_to_ns(ticks[i])));
    return times;
}

static json_t *call_histogram(const struct row *row) {
    struct th_call_bins bins = th_figures_bins(row->parts, row->count);
    json_t *edges = json_array(), *calls = json_array();
    for (size_t i = 0; i <= bins.count; i++)
        json_array_append_new(edges, th_json_number(tallyho_clock_ticks_to_ns(bins.edge_ticks[i])));
    for (size_t i = 0; i < bins.count; i++)
        json_array_append_new(calls, th_json_number(bins.calls[i]));
    return json_pack("{s:o, s:o}", "edges_ns", edges, "calls", calls);
}

/* `same` is the region's object if it has no other thread, and else NULL. */
static json_t *thread_object(const struct th_part *part, const json_t *same) {
    const struct th_thread_copy *thread = part->thread;
    json_t *object = json_pack("{s:o, s:o, s:o}", "pid", th_json_number(thread->pid), "tid",
                               th_json_number(thread->tid), "name", th_json_text(thread->name));
    if (part->threads > 1)
        json_object_set_new(object, "merged", th_json_number(part->threads));
    struct row row = row_of(part, 1);
    set_calls(object, &row);
    if (same) {
        json_object_set(object, "counts", json_object_get(same, "counts"));
        json_object_set(object, "exclusive", json_object_get(same, "exclusive"));
    } else {
        set_counts(object, &row, false);
    }
    return object;
}

static const char *common_parent(const struct row *row) {
    const char *parent = row->parts[0].parent;
    for (size_t i = 1; parent && i < row->count; i++)
        if (!row->parts[i].parent || strcmp(row->parts[i].parent, parent) != 0)
            return NULL;
    return parent;
}

static json_t *share(uint64_t ticks, uint64_t total) {
    return json_real(total ? MIN((double)ticks / (double)total, 1) : 0);
}

static json_t *region_object(const struct row *row, uint64_t total_ticks) {
    json_t *object = json_pack("{s:o}", "name", th_json_text(row->parts[0].name));
    if (common_parent(row))
        json_object_set_new(object, "parent", th_json_text(common_parent(row)));
    set_calls(object, row);
    json_object_set_new(object, "share", share(row->exclusive_ticks, total_ticks));
    json_object_set_new(object, "inclusive_share", share(row->inclusive_ticks, total_ticks));
    set_counts(object, row, true);
    if (row->finished)
        json_object_set_new(object, "call_ns", call_times(row));
    if (row->finished >= FEWEST_CALLS_FOR_HISTOGRAM)
        json_object_set_new(object, "call_histogram", call_histogram(row));
    bool is_alone = row->count == 1 || row->parts[1].thread->gives_only_counts;
    for (size_t i = 0; i < row->count; i++)
        if (row->parts[i].threads) /* one that only had stray ends did not run it */
            th_json_append(object, "threads",
                           thread_object(&row->parts[i], is_alone ? object : NULL));
    return object;
}

/* What all the regions did by themselves adds up to the whole, with nothing counted twice. */
static json_t *total_object(const struct row *all) {
    json_t *object =
        json_pack("{s:o, s:o, s:o}", "calls", th_json_number(all->finished + all->open), "share",
                  share(1, 1), "inclusive_share", share(1, 1));
    struct th_region_counts figures;
    th_figures_sum(&figures, all->parts, all->count, false);
    set_figures(object, &figures);
    json_object_set(object, "exclusive", json_object_get(object, "counts"));
    return object;
}

/* The cost of one probe pair: its time from `ticks`, and its events as a mean over the part's
 * calls. Of the kernel's figures only times are kept: the calibration's few page faults are its
 * own. */
static json_t *cost_object(const struct th_part *part, uint64_t pairs_per_call, uint64_t ticks) {
    struct th_region_counts figures;
    th_figures_sum(&figures, part, 1, true);
    figures.counts[0].value = tallyho_clock_ticks_to_ns(ticks) / pairs_per_call;
    size_t kept = 1;
    for (size_t i = 1; i < figures.count; i++) {
        enum th_origin origin = figures.counts[i].origin;
        if (origin == ORIGIN_CLOCK || origin == ORIGIN_UNAVAILABLE ||
            (origin == ORIGIN_KERNEL && figures.counts[i].unit != UNIT_NS))
            continue;
        figures.counts[kept] = figures.counts[i];
        figures.counts[kept++].value = figures.counts[i].value / part->finished / pairs_per_call;
    }
    return th_json_counts(figures.counts, kept);
}

static void set_probe_cost(json_t *result, const struct th_part *batch,
                           const struct th_part *empty) {
    if (!batch->name || !empty->name || !batch->finished || !empty->finished)
        return;
    uint64_t median;
    th_figures_percentiles(empty, 1, (unsigned[]){50}, &median, 1);
    json_object_set_new(result, "probe_cost",
                        json_pack("{s:o, s:o}", "counts",
                                  cost_object(batch, PROBES_PER_BATCH, batch->shortest), "inside",
                                  cost_object(empty, 1, median)));
}

static void warn_of_mismatches(json_t *result, const struct row *row) {
    uint64_t stray_ends = 0, cut_short = 0;
    for (size_t i = 0; i < row->count; i++) {
        stray_ends += row->parts[i].stray_ends;
        cut_short += row->parts[i].cut_short;
    }
    if (json_array_size(json_object_get(result, "warnings")) >= MISMATCHES_SHOWN) {
        if (stray_ends || cut_short)
            th_document_warn(result, "more regions have mismatched ends");
        return;
    }
    if (stray_ends)
        th_document_warn(result,
                         "mismatched end: the region \"%.200s\" was ended %" PRIu64
                         " time%s while it was not open, which changed nothing",
                         row->parts[0].name, stray_ends, stray_ends == 1 ? "" : "s");
    if (cut_short)
        th_document_warn(result,
                         "mismatched end: the region \"%.200s\" was left open %" PRIu64
                         " time%s, and ended with the region or thread around it",
                         row->parts[0].name, cut_short, cut_short == 1 ? "" : "s");
}

static size_t make_rows(struct th_snapshot *snapshot, struct row *rows) {
    qsort(snapshot->parts, snapshot->count, sizeof *snapshot->parts, by_name);
    size_t count = 0;
    for (size_t first = 0, end = 0; first < snapshot->count; first = end) {
        const struct th_part *parts = snapshot->parts;
        while (end < snapshot->count && strcmp(parts[end].name, parts[first].name) == 0)
            end++;
        rows[count++] = row_of(parts + first, end - first);
    }
    qsort(rows, count, sizeof *rows, by_time);
    return count;
}

/* The program may have written over it, and a result with such a model could not be read back. */
static void set_model(json_t *result, const struct th_layout *layout) {
    bool is_sound = layout && layout->geometry.of[TR_L1D].ways > 0;
    for (enum tr_level level = 0; is_sound && level < TR_LEVELS; level++)
        is_sound = layout->geometry.of[level].ways <= TR_MOST_WAYS;
    if (is_sound)
        th_document_set_model(result, &layout->geometry);
}

/* A bare object, into which `tallyho bench` gathers one run's regions, describes no machine and so
 * gets no peak. */
static void add_peak(json_t *result, const struct th_snapshot *snapshot, const struct row *rows,
                     size_t count) {
    const json_t *regions = json_object_get(result, "regions");
    struct th_peak_row *shown =
        json_object_get(result, "machine") ? th_needed(calloc(count + 1, sizeof *shown)) : NULL;
    size_t used = 0;
    for (const struct row *row = rows; shown && row < rows + count; row++) {
        if (row->finished || row->open) {
            shown[used] =
                (struct th_peak_row){json_array_get(regions, used), row->parts, row->count, true};
            used++;
        }
    }
    if (shown && used == json_array_size(regions)) {
        shown[used++] = (struct th_peak_row){json_object_get(result, "regions_total"),
                                             snapshot->parts, snapshot->count, false};
        th_peak_add_to(result, snapshot, shown, used);
    }
    free(shown);
}

void th_regions_add_to(json_t *result, struct th_snapshot *snapshot) {
    if (snapshot->warning)
        th_document_warn(result, "%s", snapshot->warning);
    for (size_t i = 0; i < snapshot->count; i++)
        set_model(result, snapshot->parts[i].thread->layout);
    json_object_set_new(result, "regions", json_array());
    struct row *rows = snapshot->count ? th_needed(calloc(snapshot->count, sizeof *rows)) : NULL;
    if (rows) {
        size_t count = make_rows(snapshot, rows);
        struct row all = row_of(snapshot->parts, snapshot->count);
        for (const struct row *row = rows; row < rows + count && th_shortage() != ENOMEM; row++) {
            if (row->finished || row->open)
                th_json_append(result, "regions", region_object(row, all.exclusive_ticks));
            warn_of_mismatches(result, row);
        }
        json_object_set_new(result, "regions_total", total_object(&all));
        set_probe_cost(result, &snapshot->calibration[0], &snapshot->calibration[1]);
        add_peak(result, snapshot, rows, count);
    }
    if (snapshot->lacks_an_end)
        th_document_warn(result,
                         "a process was killed, called exec or _exit, or still runs, with "
                         "regions open; their time counts only up to their thread's last probe");
    if (snapshot->is_incomplete)
        th_document_warn(result,
                         "the regions are incomplete: the program ran out of memory, lost its "
                         "way to tallyho's memory, or wrote over it");
    free(rows);
}
