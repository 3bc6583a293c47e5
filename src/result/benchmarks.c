#include "result/benchmarks.h"

#include "base/shortage.h"
#include "base/text.h"
#include "result/fields.h"
#include "result/result.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* ---- Reading runs ---- */

/* Runs mostly list their events in one order, so this looks at `likely` first. */
static struct th_figure *find_figure(struct th_figures figures, const char *name, size_t likely) {
    if (likely < figures.count && th_same_text(figures.at[likely].name, name))
        return &figures.at[likely];
    return TH_FIND(figures, name);
}

/* A doubt about one run is a doubt about their median. */
static int directness(const struct th_figure *figure) {
    if (!th_is_known(figure->value))
        return 0;
    return figure->under_translation ? 1 : figure->note ? 3 : 2;
}

/* The most direct figure that any run has for each event: one that is available comes first, and
 * then one that translation has not changed. */
static struct th_figures events_of(struct th_arena *arena, struct th_runs runs) {
    struct th_figures events = {0};
    FOR_EACH (run, runs) {
        FOR_EACH (figure, run->counts) {
            struct th_figure *best = find_figure(events, figure->name, figure - run->counts.at);
            if (!best)
                TH_APPEND(arena, events, *figure);
            else if (directness(figure) > directness(best))
                *best = *figure;
        }
    }
    return events;
}

struct th_run_values th_run_values_read(struct th_runs runs, const struct th_figure *like) {
    double *values = th_needed(calloc(runs.count + 1, sizeof *values));
    uint64_t *rounds = th_needed(calloc(runs.count + 1, sizeof *rounds));
    struct th_run_values read = {{values, rounds, 0}, 1};
    if (!values || !rounds)
        return read;
    bool has_rounds = true;
    size_t place = 0;
    FOR_EACH (run, runs) {
        const struct th_figure *own = find_figure(run->counts, like->name, place);
        if (!own || !th_is_known(own->value) || !th_figures_alike(own, like))
            continue;
        place = own - run->counts.at;
        read.coverage = MIN(read.coverage, th_coverage_of(own));
        has_rounds &= th_is_known(run->round);
        rounds[read.sample.count] = th_whole_of(run->round);
        values[read.sample.count++] = th_real_of(own->value);
    }
    if (!has_rounds) {
        free(rounds);
        read.sample.rounds = NULL;
    }
    return read;
}

void th_run_values_free(struct th_run_values *values) {
    free((void *)(uintptr_t)values->sample.values);
    free((void *)(uintptr_t)values->sample.rounds);
}

struct th_average th_runs_average(struct th_runs runs, const struct th_figure *like) {
    struct th_run_values read = like ? th_run_values_read(runs, like) : (struct th_run_values){0};
    size_t count = read.sample.count;
    double sum = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        sum += read.sample.values[i];
    double mean = count > 0 ? sum / (double)count : NAN;
    for (size_t i = 0; i < count; i++)
        squares += pow(read.sample.values[i] - mean, 2);
    th_run_values_free(&read);
    return (struct th_average){count, mean, count > 1 ? sqrt(squares / (double)(count - 1)) : NAN};
}

struct th_runs_by_region th_runs_by_region(struct th_runs runs) {
    struct th_runs_by_region all = {0};
    FOR_EACH (run, runs) {
        FOR_EACH (region, run->regions) {
            uint32_t index = th_text_index_enter(&all.names, region->name);
            if (index == NO_ROW || (index == all.runs.count && !TH_ADD(&all.arena, all.runs)))
                return all;
            TH_APPEND(&all.arena, all.runs.at[index],
                      {.round = run->round, .calls = region->calls, .counts = region->counts});
        }
    }
    return all;
}

void th_runs_by_region_free(struct th_runs_by_region *by_region) {
    th_text_index_free(&by_region->names);
    th_arena_free(&by_region->arena);
}

struct th_runs th_runs_of_region(const struct th_runs_by_region *by_region, const char *name) {
    uint32_t index = th_text_index_find(&by_region->names, name);
    return index < by_region->runs.count ? by_region->runs.at[index] : (struct th_runs){0};
}

struct th_text_index th_regions_index(struct th_regions regions) {
    struct th_text_index index = {0};
    for (uint32_t i = 0; i < regions.count && index.count == i; i++)
        th_text_index_enter(&index, regions.at[i].name);
    return index;
}

struct th_region *th_regions_find(struct th_regions regions, const struct th_text_index *index,
                                  const char *name) {
    uint32_t place = th_text_index_find(index, name);
    return place < regions.count ? &regions.at[place] : NULL;
}

/* ---- Comparing ---- */

bool th_counts_work(const struct th_figure *figure) {
    static const char *const retired[] = {"instructions", "branches", "loads", "stores", "flops"};
    const char *event = figure->name;
    if (figure->source == ORIGIN_HARDWARE && !strstr(event, ":k") && !strstr(event, ":uk") &&
        !th_is_known(figure->coverage))
        for (size_t i = 0; i < LENGTH(retired); i++)
            if (strncmp(event, retired[i], strlen(retired[i])) == 0)
                return true;
    return th_origin_is_translator(figure->source) || figure->source == ORIGIN_DECLARED;
}

bool th_runs_compare(const struct th_runs_pair *pair, const struct th_figure *like,
                     struct th_ratio_test *test) {
    struct th_run_values old = th_run_values_read(pair->old, like);
    struct th_run_values new = th_run_values_read(pair->new, like);
    struct th_sample first = old.sample;
    first.rounds = pair->is_interleaved ? first.rounds : NULL;
    struct th_question question = {th_counts_work(like), pair->figures};
    bool is_compared = old.sample.count > 0 && new.sample.count > 0 &&
                       th_compare_samples(&first, &new.sample, question, test) == 0;
    th_run_values_free(&old);
    th_run_values_free(&new);
    return is_compared;
}

struct th_comparison th_comparison_of(const struct th_ratio_test *test,
                                      const struct th_figure *figure) {
    bool is_time =
        th_same_text(figure->unit, th_unit_name(UNIT_NS)) || th_same_text(figure->name, "ticks");
    bool has_interval = test->method != METHOD_NONE;
    return (struct th_comparison){.name = figure->name,
                                  .ratio = th_real(test->ratio),
                                  .low = has_interval ? th_real(test->low) : NO_NUMBER,
                                  .high = has_interval ? th_real(test->high) : NO_NUMBER,
                                  .method = has_interval ? th_method_name(test->method) : NULL,
                                  .confidence =
                                      test->confidence > 0 ? th_real(test->confidence) : NO_NUMBER,
                                  .verdict = th_verdict_words(test->verdict, is_time)};
}

size_t th_varying_figures(struct th_statistics_list statistics) {
    size_t count = 0;
    FOR_EACH (each, statistics)
        count += th_exact_of(each->min) < th_exact_of(each->max);
    return count;
}

static void compare_events(struct th_arena *arena, const struct th_runs_pair *pair,
                           struct th_figures counts, struct th_comparisons *comparisons) {
    FOR_EACH (figure, counts) {
        struct th_ratio_test test;
        if (!th_runs_compare(pair, figure, &test))
            continue;
        struct th_comparison *place =
            TH_FIND(*comparisons, figure->name) ?: TH_ADD(arena, *comparisons);
        if (place)
            *place = th_comparison_of(&test, figure);
    }
}

static void compare_with(struct th_arena *arena, struct th_benchmark *benchmark,
                         const struct th_benchmark *first) {
    struct th_runs_pair pair = {first->runs, benchmark->runs, .is_interleaved = true,
                                .figures = th_varying_figures(benchmark->statistics)};
    compare_events(arena, &pair, benchmark->counts, &benchmark->comparison);
    struct th_runs_by_region old = th_runs_by_region(pair.old), new = th_runs_by_region(pair.new);
    FOR_EACH (region, benchmark->regions)
        pair.figures += th_varying_figures(region->statistics);
    FOR_EACH (region, benchmark->regions) {
        pair.old = th_runs_of_region(&old, region->name);
        pair.new = th_runs_of_region(&new, region->name);
        compare_events(arena, &pair, region->counts, &region->comparison);
    }
    th_runs_by_region_free(&old);
    th_runs_by_region_free(&new);
}

/* ---- Summarising ---- */

static struct th_statistics statistics_of(struct th_arena *arena, const char *event,
                                          const struct th_sample *sample,
                                          const struct th_summary *summary) {
    double drift = th_drift(sample);
    struct th_statistics statistics = {
        .name = event,
        .runs = sample->count,
        .min = th_number(summary->min),
        .q1 = th_number(summary->q1),
        .q3 = th_number(summary->q3),
        .max = th_number(summary->max),
        .mad = th_number(summary->mad),
        .outliers = th_whole(summary->outliers),
        .low = isfinite(summary->high) ? th_number(summary->low) : NO_NUMBER,
        .high = isfinite(summary->high) ? th_number(summary->high) : NO_NUMBER,
        .drift = isfinite(drift) && (drift < 1 || drift > 1) ? th_real(drift) : NO_NUMBER};
    for (size_t i = 0; summary->min < summary->max && i < HISTOGRAM_BINS; i++)
        TH_APPEND(arena, statistics.histogram, summary->histogram[i]);
    return statistics;
}

static void summarise_event(struct th_arena *arena, struct th_runs runs, struct th_figure median,
                            struct th_figures *counts, struct th_statistics_list *statistics) {
    const struct th_figure *stated = TH_FIND(*counts, median.name);
    struct th_run_values values = th_run_values_read(runs, stated ?: &median);
    struct th_summary summary;
    if (values.sample.count > 0 && th_summarise(&values.sample, &summary) == 0) {
        median.value = th_number(summary.median);
        if (values.coverage < 1)
            median.coverage = th_real(values.coverage);
        TH_APPEND(arena, *statistics, statistics_of(arena, median.name, &values.sample, &summary));
    }
    if (!stated)
        TH_APPEND(arena, *counts, median);
    th_run_values_free(&values);
}

static void summarise_runs(struct th_arena *arena, struct th_runs runs, struct th_figures *counts,
                           struct th_statistics_list *statistics) {
    struct th_figures events = events_of(arena, runs);
    TH_RESERVE(arena, *counts, events.count);
    FOR_EACH (figure, events)
        summarise_event(arena, runs, *figure, counts, statistics);
}

static struct th_number median_calls(struct th_runs runs) {
    double *calls = th_needed(calloc(runs.count + 1, sizeof *calls));
    if (!calls)
        return NO_NUMBER;
    for (size_t i = 0; i < runs.count; i++)
        calls[i] = th_real_of(runs.at[i].calls);
    struct th_summary summary = {0};
    if (runs.count > 0)
        th_summarise(&(struct th_sample){calls, NULL, runs.count}, &summary);
    free(calls);
    return th_number(summary.median);
}

/* Works out its medians, statistics, metrics and regions from its runs. Any counts, metrics or
 * regions that it has stay. A median has one run's translation_cost, so its metrics do not use
 * that. */
static void summarise(struct th_arena *arena, struct th_benchmark *benchmark) {
    assert(benchmark->statistics.count == 0);
    summarise_runs(arena, benchmark->runs, &benchmark->counts, &benchmark->statistics);
    if (!benchmark->metrics.at)
        benchmark->metrics = th_metrics_of_figures(arena, benchmark->counts, false);
    if (benchmark->regions.at)
        return;
    struct th_runs_by_region all = th_runs_by_region(benchmark->runs);
    for (size_t i = 0; i < all.runs.count; i++) {
        struct th_region region = {.name = all.names.at[i], .calls = median_calls(all.runs.at[i])};
        summarise_runs(arena, all.runs.at[i], &region.counts, &region.statistics);
        region.metrics = th_metrics_of_figures(arena, region.counts, false);
        /* A region's CPU time includes reading it, and its wall time does not. */
        th_figures_remove(arena, &region.metrics, "cpus-used");
        TH_APPEND(arena, benchmark->regions, region);
    }
    th_runs_by_region_free(&all);
}

struct th_benchmarks th_benchmarks_completed(struct th_arena *arena, struct th_benchmarks given) {
    struct th_benchmarks completed = {0};
    FOR_EACH (benchmark, given) {
        if (benchmark->statistics.at) {
            TH_APPEND(arena, completed, *benchmark);
            continue;
        }
        struct th_benchmark minimal = *benchmark;
        minimal.runs = (struct th_runs){0}; /* they do not change, and so need no copy */
        struct th_benchmark *copy = th_record_copy(arena, &th_benchmark_shape, &minimal);
        if (!copy)
            break;
        copy->runs = benchmark->runs;
        summarise(arena, copy);
        if (completed.count > 0)
            compare_with(arena, copy, &completed.at[0]);
        TH_APPEND(arena, completed, *copy);
    }
    return completed;
}

static void put_name(const void *subject, FILE *stream) {
    const struct th_benchmark *benchmark = subject;
    if (benchmark->label || benchmark->function)
        fputs(benchmark->label ?: benchmark->function, stream);
    else
        th_put_words(benchmark->command, stream);
    FOR_EACH (parameter, benchmark->parameters)
        fprintf(stream, "%s%s=%s", parameter == benchmark->parameters.at ? " (" : ", ",
                parameter->name, parameter->value);
    fputs(benchmark->parameters.count > 0 ? ")" : "", stream);
}

const char *th_benchmark_name(struct th_arena *arena, const struct th_benchmark *benchmark) {
    return th_printed(arena, put_name, benchmark);
}

/* ---- Building the section ---- */

bool th_benchmark_add(struct th_result *result, const struct th_benchmark *subject) {
    struct th_arena *arena = &result->arena;
    struct th_benchmark *copy = th_record_copy(arena, &th_benchmark_shape, subject);
    if (!copy || !TH_RESERVE(arena, copy->counts, 0) || !TH_RESERVE(arena, copy->runs, 0) ||
        th_shortage() == ENOMEM)
        return false;
    TH_APPEND(arena, result->benchmarks, *copy);
    return th_shortage() != ENOMEM;
}

static void divide(struct th_number *number, uint64_t calls) {
    if (calls > 1 && th_is_known(*number))
        *number = th_number(th_real_of(*number) / (double)calls);
}

/* A peak is not shared out. */
static void divide_figures(struct th_arena *arena, struct th_figures *figures, uint64_t calls) {
    TH_RESERVE(arena, *figures, 0);
    FOR_EACH (figure, *figures)
        if (calls > 1 && !th_event_is_peak(figure->name))
            divide(&figure->value, calls);
}

/* The copy has only what a run's shape has. Its regions' threads and percentiles would make the
 * file many times larger. */
bool th_benchmark_add_run(struct th_result *result, size_t benchmark, const struct th_run *run) {
    assert(benchmark < result->benchmarks.count);
    struct th_arena *arena = &result->arena;
    struct th_run *copy = th_record_copy(arena, &th_run_shape, run);
    if (!copy)
        return false;
    uint64_t calls = th_whole_of(run->calls);
    divide_figures(arena, &copy->counts, calls);
    if (copy->regions.count == 0)
        copy->regions = (struct th_regions){0};
    FOR_EACH (region, copy->regions) {
        divide(&region->calls, calls);
        divide_figures(arena, &region->counts, calls);
    }
    TH_APPEND(arena, result->benchmarks.at[benchmark].runs, *copy);
    return th_shortage() != ENOMEM;
}

static bool median_is_tight(struct th_runs runs, const struct th_figure *like, double precision) {
    struct th_run_values values = th_run_values_read(runs, like);
    struct th_summary summary;
    bool is_tight = values.sample.count > 0 && th_summarise(&values.sample, &summary) == 0 &&
                    th_summary_is_tight(&summary, precision);
    th_run_values_free(&values);
    return is_tight;
}

static bool ratios_are_tight(struct th_benchmarks benchmarks, const struct th_figure *like,
                             size_t figures, double precision) {
    for (size_t i = 1; i < benchmarks.count; i++) {
        struct th_runs_pair pair = {benchmarks.at[0].runs, benchmarks.at[i].runs, true, figures};
        struct th_ratio_test test;
        if (th_runs_compare(&pair, like, &test) ? !th_comparison_is_tight(&test, precision)
                                                : pair.new.count == 0)
            return false;
    }
    return true;
}

bool th_benchmarks_are_tight(struct th_benchmarks benchmarks, const char *event, double precision) {
    assert(benchmarks.count > 0);
    struct th_arena scratch = {0};
    struct th_runs first = benchmarks.at[0].runs;
    struct th_figures events = events_of(&scratch, first);
    const struct th_figure *like = TH_FIND(events, event);
    bool is_tight = !like || !th_is_known(like->value) ? first.count > 0
                    : benchmarks.count == 1
                        ? median_is_tight(first, like, precision)
                        : ratios_are_tight(benchmarks, like, events.count, precision);
    th_arena_free(&scratch);
    return is_tight;
}

static void keep_alike(struct th_figures *figures, struct th_figures events) {
    uint32_t kept = 0;
    FOR_EACH (figure, *figures) {
        const struct th_figure *like = find_figure(events, figure->name, figure - figures->at);
        if (like && th_figures_alike(figure, like))
            figures->at[kept++] = *figure;
    }
    figures->count = kept;
}

/* Leaves in the runs only what the medians are made of, so that anyone can work them out again. */
static void drop_unused(struct th_benchmark *benchmark) {
    struct th_text_index names = th_regions_index(benchmark->regions);
    FOR_EACH (run, benchmark->runs) {
        keep_alike(&run->counts, benchmark->counts);
        FOR_EACH (region, run->regions) {
            const struct th_region *all = th_regions_find(benchmark->regions, &names, region->name);
            if (all)
                keep_alike(&region->counts, all->counts);
        }
    }
    th_text_index_free(&names);
}

static void warn_of_drift(struct th_result *result, const struct th_benchmark *benchmark) {
    const struct th_statistics *time = TH_FIND(benchmark->statistics, "wall-time");
    if (!time || !th_is_known(time->drift))
        return;
    double percent = 100 * fabs(th_real_of(time->drift) - 1);
    const char *way = th_real_of(time->drift) > 1 ? "more" : "less";
    if (result->command.at)
        th_result_warn(result,
                       "the later runs took %.0f%% %s time than the earlier ones; look for other "
                       "load, heat, or files that the runs leave behind",
                       percent, way);
    else
        th_result_warn(result,
                       "benchmark %td drifted: its later runs took %.0f%% %s time than its earlier "
                       "ones; warm up for longer, or look for other load, heat, or files that the "
                       "runs leave behind",
                       benchmark - result->benchmarks.at + 1, percent, way);
}

void th_benchmarks_finish(struct th_result *result) {
    FOR_EACH (benchmark, result->benchmarks) {
        summarise(&result->arena, benchmark);
        drop_unused(benchmark);
        if (benchmark > result->benchmarks.at)
            compare_with(&result->arena, benchmark, result->benchmarks.at);
        warn_of_drift(result, benchmark);
    }
}
