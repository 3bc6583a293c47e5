#include "charts.h"

#include "base/text.h"
#include "causes.h"
#include "report/cell_text.h"
#include "report/regions.h"
#include "report/roofline.h"
#include "result/benchmarks.h"
#include "result/result.h"

#include <assert.h>

enum { UNDRAWN_NAMED = 10, CONTEXT_LINES = 4 };

/* ---- The roofline ---- */

static void put_roof(struct script *script, const char *name, struct th_number rate) {
    if (!(th_real_of(rate) > 0))
        return;
    script_open(script, NULL, '[');
    script_text(script, NULL, name);
    script_number(script, NULL, th_real(th_real_of(rate)));
    script_close(script, ']');
}

/* A slope needs a flat roof to end at. */
static void put_roofs(struct script *script, const struct th_peak *peak) {
    const struct th_peak_gflops *gflops = peak->gflops ?: &(struct th_peak_gflops){0};
    script_open(script, "flops", '[');
    put_roof(script, "double", gflops->double_precision);
    put_roof(script, "single", gflops->single_precision);
    script_close(script, ']');
    script_open(script, "reads", '[');
    if (th_real_of(gflops->double_precision) > 0 || th_real_of(gflops->single_precision) > 0)
        FOR_EACH (read, peak->reads)
            put_roof(script, read->name, read->gb_per_second);
    script_close(script, ']');
}

static void describe_point(const void *subject, FILE *stream) {
    const struct th_region *region = subject;
    const struct th_roofline *roofline = region->roofline ?: &(struct th_roofline){0};
    struct th_cell gflops = th_figure_cell(TH_FIND(region->metrics, "gflops"));
    struct th_number intensity = th_intensity_of(region).value;
    fputs(th_amount_text(gflops.value, "GFLOP/s").text, stream);
    if (th_real_of(roofline->cores) > 1)
        fprintf(stream, ", %s cores", th_amount_text(roofline->cores, NULL).text);
    if (th_is_known(intensity))
        fprintf(stream, ", %s flops per %sbyte", th_amount_text(intensity, NULL).text,
                TH_FIND(region->metrics, "flops-per-byte") ? "" : "counted ");
    if (roofline->verdict)
        fprintf(stream, ", %s", roofline->verdict);
    fprintf(stream, ", %s", th_source_text(&gflops).text);
    if (gflops.is_scaled)
        fprintf(stream, ", scaled from %d%%", th_coverage_percent(&gflops));
}

/* In GFLOP/s, or 0 if the row has no rate to draw. */
static double rate_per_core(const struct th_region *region) {
    struct th_number cores = region->roofline ? region->roofline->cores : NO_NUMBER;
    double rate =
        th_real_in(region->metrics, "gflops") / (th_is_known(cores) ? th_real_of(cores) : 1);
    return rate > 0 && isfinite(rate) ? rate : 0;
}

static void explain_points(const void *subject, FILE *stream) {
    const struct th_regions *regions = subject;
    uint64_t undrawn = 0;
    bool has_teams = false;
    FOR_EACH (region, *regions) {
        has_teams |= region->roofline && th_real_of(region->roofline->cores) > 1;
        if (!(rate_per_core(region) > 0) && undrawn++ < UNDRAWN_NAMED)
            fprintf(
                stream, "%s%s",
                undrawn > 1 ? ", " : "Not drawn, since they have no rate of flops: ", region->name);
    }
    if (undrawn > UNDRAWN_NAMED)
        fprintf(stream, " and %s more", th_whole_text(undrawn - UNDRAWN_NAMED).text);
    fputs(undrawn > 0 ? ". " : "", stream);
    if (has_teams)
        fputs("A row's rate is divided among its cores, which share memory's bandwidth and so "
              "may not reach that roof.",
              stream);
}

/* A class of sizes has no label. */
static void put_point(struct script *script, struct th_arena *arena, const struct th_region *region,
                      const char *name, bool is_labelled) {
    const struct th_roofline *roofline = region->roofline ?: &(struct th_roofline){0};
    const struct th_figure *gflops = TH_FIND(region->metrics, "gflops");
    double rate = rate_per_core(region);
    double intensity = th_real_of(th_intensity_of(region).value);
    if (!gflops || !(rate > 0))
        return;
    bool is_bound = th_same_text(roofline->verdict, "memory-bound") ||
                    th_same_text(roofline->verdict, "compute-bound");
    script->has_mark |= gflops->under_translation;
    script_open(script, NULL, '{');
    script_text(script, "label",
                is_labelled ? th_format(arena, "%s%s", name, gflops->under_translation ? "*" : "")
                            : "");
    script_text(script, "description",
                th_format(arena, "%s: %s", name, th_printed(arena, describe_point, region)));
    script_text(script, "kind", is_bound ? roofline->verdict : "");
    script_number(script, "intensity", intensity > 0 ? th_real(intensity) : NO_NUMBER);
    script_number(script, "rate", th_real(rate));
    script_close(script, '}');
}

static void put_roofline(struct script *script, const struct th_result *result) {
    struct th_arena arena = {0};
    script_text(script, "kind", "roofline");
    put_roofs(script, result->peak ?: &(struct th_peak){0});
    script_text(script, "remark", th_printed(&arena, explain_points, &result->regions));
    script_open(script, "regions", '[');
    FOR_EACH (region, result->regions)
        put_point(script, &arena, region, region->name, true);
    script_close(script, ']');
    script_open(script, "sizes", '[');
    FOR_EACH (region, result->regions)
        FOR_EACH (size, region->sizes)
            put_point(script, &arena, size,
                      th_format(&arena, "%s, %s", region->name, th_size_text(size).text), false);
    script_close(script, ']');
    th_arena_free(&arena);
}

/* ---- A series ---- */

static bool has_values(const struct th_series_column *column) {
    FOR_EACH (value, column->values)
        if (th_is_known(*value))
            return true;
    return false;
}

static void put_series_figure(struct script *script, const struct th_series_column *column) {
    if (!has_values(column))
        return;
    struct th_cell source =
        th_source_cell(&(struct th_figure){.coverage = column->coverage,
                                           .under_translation = column->under_translation,
                                           .source = column->source});
    script_open(script, NULL, '{');
    script_text(script, "name", column->name);
    script_text(script, "unit", column->unit);
    script_cell(script, "source", &source, &(struct th_cell){0});
    script_numbers(script, "values", column->values);
    script_open(script, "percents", '[');
    FOR_EACH (coverage, column->coverages) {
        struct th_cell cell = th_cell_like(&(struct th_figure){.coverage = *coverage}, NO_NUMBER);
        script_whole(script, NULL, cell.is_scaled ? (uint64_t)th_coverage_percent(&cell) : 100);
    }
    script_close(script, ']');
    script_close(script, '}');
}

static void put_series(struct script *script, const struct th_series *series) {
    script_text(script, "kind", "series");
    script_text(script, "name", series->name ?: "");
    script_numbers(script, "times", series->time_ns);
    script_open(script, "figures", '[');
    FOR_EACH (column, series->counts)
        put_series_figure(script, column);
    FOR_EACH (column, series->metrics)
        put_series_figure(script, column);
    script_close(script, ']');
}

/* ---- Benchmarks' runs ---- */

static void put_samples(struct script *script, const struct th_region *owner, struct th_runs runs) {
    FOR_EACH (figure, owner->counts) {
        const struct th_statistics *statistics =
            TH_FIND(owner->statistics, figure->name) ?: &(struct th_statistics){0};
        struct th_number box[] = {statistics->min, statistics->q1, figure->value, statistics->q3,
                                  statistics->max};
        script_open(script, NULL, '{');
        script_text(script, "region", owner->name);
        script_text(script, "event", figure->name);
        script_text(script, "unit", figure->unit);
        script_numbers(script, "box", (struct th_numbers){box, .count = LENGTH(box)});
        script_open(script, "runs", '[');
        struct th_run_values values = th_run_values_read(runs, figure);
        for (size_t i = 0; i < values.sample.count; i++)
            script_number(script, NULL, th_number(values.sample.values[i]));
        th_run_values_free(&values);
        script_close(script, ']');
        script_close(script, '}');
    }
}

static void put_runs(struct script *script, const struct th_benchmarks *given) {
    struct th_arena arena = {0};
    struct th_benchmarks benchmarks = th_benchmarks_completed(&arena, *given);
    script_text(script, "kind", "runs");
    script_open(script, "benchmarks", '[');
    FOR_EACH (benchmark, benchmarks) {
        script_open(script, NULL, '{');
        script_text(script, "name", th_benchmark_name(&arena, benchmark));
        script_open(script, "samples", '[');
        struct th_region whole = {.counts = benchmark->counts, .statistics = benchmark->statistics};
        put_samples(script, &whole, benchmark->runs);
        struct th_runs_by_region by_region = th_runs_by_region(benchmark->runs);
        FOR_EACH (region, benchmark->regions)
            put_samples(script, region, th_runs_of_region(&by_region, region->name));
        th_runs_by_region_free(&by_region);
        script_close(script, ']');
        script_close(script, '}');
    }
    script_close(script, ']');
    th_arena_free(&arena);
}

/* ---- Ranks ---- */

static void put_ranks(struct script *script, const struct th_job_ranks *ranks) {
    bool is_by_regions = ranks->slowest && th_same_text(ranks->slowest->by, "regions");
    script_text(script, "kind", "ranks");
    script_text(script, "title", is_by_regions ? "Time in regions, by rank" : "Wall-time, by rank");
    script_number(script, "slowest", ranks->slowest ? th_whole(ranks->slowest->rank) : NO_NUMBER);
    script_open(script, "each", '[');
    FOR_EACH (one, ranks->each) {
        struct th_number bar[] = {th_whole(one->rank),
                                  is_by_regions ? one->regions_ns : one->wall_ns};
        if (th_is_known(bar[1]))
            script_numbers(script, NULL, (struct th_numbers){bar, .count = LENGTH(bar)});
    }
    script_close(script, ']');
}

/* ---- What opens under a line ---- */

static void put_line_source(struct script *script, const struct th_profile_line *line) {
    uint64_t chosen = th_whole_of(line->line), first = chosen - MIN(chosen, CONTEXT_LINES);
    script_whole(script, "chosen", chosen);
    script_open(script, "spans", '[');
    if (th_is_known(line->file_index))
        script_three(script, th_whole_of(line->file_index), first,
                     chosen - first + 1 + CONTEXT_LINES);
    script_close(script, ']');
}

/* ---- Any chart ---- */

void chart_put(struct script *script, const char *key, struct th_chart chart) {
    assert(chart.kind != CHART_NONE && chart.subject);
    script_open(script, key, '{');
    switch (chart.kind) {
    case CHART_NONE:
        break;
    case CHART_CAUSES:
        causes_put(script, chart.subject);
        break;
    case CHART_ROOFLINE:
        put_roofline(script, chart.subject);
        break;
    case CHART_SERIES:
        put_series(script, chart.subject);
        break;
    case CHART_RUNS:
        put_runs(script, chart.subject);
        break;
    case CHART_RANKS:
        put_ranks(script, chart.subject);
        break;
    case CHART_FLAME:
        script_text(script, "kind", "flame");
        break;
    case CHART_FUNCTION_SOURCE:
        script_whole(script, "function",
                     (uint64_t)((const struct th_profile_function *)chart.subject -
                                script->profile->functions.at));
        break;
    case CHART_LINE_SOURCE:
        put_line_source(script, chart.subject);
    }
    script_close(script, '}');
}
