#include "perf_lines.h"

#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "result/benchmarks.h"
#include "result/json_write.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

/* ---- Events ---- */

const char *perf_detailed_events(int level) {
#define DATA "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses"
#define MORE                                                                                       \
    DATA ",L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,"          \
         "iTLB-load-misses"
    return level == 1   ? DATA
           : level == 2 ? MORE
                        : MORE ",L1-dcache-prefetches,L1-dcache-prefetch-misses";
}

static int add_item(struct perf_lines *lines, const char *typed) {
    struct th_events events = {0};
    int status = th_events_add(&events, typed, false);
    for (size_t i = 0; i < events.count; i++) {
        const struct th_event *event = &events.each[i];
        const char *name = th_text(&lines->arena, event->name);
        struct perf_row row = {*typed == '@' ? name : th_text(&lines->arena, typed), name,
                               event->quantity || strcmp(name, "cycles") == 0};
        if (!TH_FIND(lines->rows, row.typed))
            TH_APPEND(&lines->arena, lines->rows, row);
    }
    th_events_free(&events);
    return status;
}

int perf_lines_add_events(struct perf_lines *lines, const char *list) {
    char item[EVENT_NAME_SIZE];
    int status = 0;
    while (status == 0 && th_events_next_item(&list, item, sizeof item))
        status = add_item(lines, th_trim(item));
    return status;
}

/* ---- The figures of a line ---- */

struct block {
    const struct perf_lines *lines;
    struct th_figures counts, metrics;
    struct th_runs runs;
    struct th_texts warnings;
    uint64_t end_ns; /* of an interval, or 0 */
    bool has_rows;
};

struct metric {
    double value;
    int decimals;
    const char *unit; /* NULL if the line has none */
    enum th_origin source;
};

static const struct {
    const char *event, *metric, *unit;
    int decimals;
} perf_metrics[] = {
    {"cpu-time", "cpus-used", "CPUs utilized", 3},
    {"instructions", "ipc", "insn per cycle", 2},
    {"branch-misses", "branch-miss-rate", "of all branches", 2},
    {"L1-dcache-load-misses", "l1d-load-miss-rate", "of all L1-dcache accesses", 2},
    {"L1-icache-load-misses", "l1i-load-miss-rate", "of all L1-icache accesses", 2},
    {"LLC-load-misses", "llc-load-miss-rate", "of all LL-cache accesses", 2},
    {"dTLB-load-misses", "dtlb-load-miss-rate", "of all dTLB cache accesses", 2},
};

/* Whatever its modifier. */
static bool is_event(const struct th_figure *count, const char *event) {
    return strcspn(count->name, ":") == strlen(event) && th_starts_with(count->name, event);
}

/* A time under translation is not the program's, so it gives no rate. */
static struct metric rate_of(const struct block *block, const struct th_figure *count) {
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    const struct th_figure *time = TH_FIND(block->counts, "cpu-time");
    if (!time || th_real_of(time->value) <= 0 || time->under_translation || count->unit)
        return (struct metric){0};
    double per_ns = th_real_of(count->value) / th_real_of(time->value), rate = per_ns * 1e9;
    if (is_event(count, "cycles"))
        return (struct metric){per_ns, 3, "GHz", count->source};
    size_t step = 0;
    for (; rate >= 1000 && step + 1 < LENGTH(units); step++)
        rate /= 1000;
    return (struct metric){rate, 3, units[step], count->source};
}

static struct metric metric_of(const struct block *block, const struct th_figure *count) {
    if (!th_is_known(count->value))
        return (struct metric){0};
    for (size_t i = 0; i < LENGTH(perf_metrics); i++) {
        const struct th_figure *ratio = TH_FIND(block->metrics, perf_metrics[i].metric);
        const char *modifier = strchr(count->name, ':');
        if (ratio && is_event(count, perf_metrics[i].event) &&
            (!modifier || strcmp(modifier, ":u") == 0))
            return (struct metric){th_real_of(ratio->value), perf_metrics[i].decimals,
                                   perf_metrics[i].unit, ratio->source};
    }
    return rate_of(block, count);
}

/* The standard error of the mean, in percent. */
static double error_of(struct th_average average) {
    return average.runs > 1 && average.mean > 0
               ? 100 * average.deviation / sqrt((double)average.runs) / average.mean
               : 0;
}

struct line {
    const struct th_figure *count;
    const char *event, *unit;
    char value[48];
    double error, coverage;
    uint64_t running_ns;
    struct metric metric;
};

static struct line line_of(const struct block *block, const struct perf_row *row,
                           const struct th_figure *count) {
    bool is_known = th_is_known(count->value), is_msec = strcmp(row->name, "cpu-time") == 0;
    struct line line = {count, row->typed, is_msec ? "msec" : count->unit ?: "",
                        .error = is_known ? error_of(th_runs_average(block->runs, count)) : 0,
                        .coverage = th_coverage_of(count),
                        .metric = metric_of(block, count)};
    struct th_number time = count->source == ORIGIN_CLOCK ? th_value_in(block->counts, "wall-time")
                                                          : th_value_in(block->counts, "cpu-time");
    line.running_ns = is_known ? (uint64_t)(th_real_of(time) * line.coverage) : 0;
    int decimals = block->lines->is_json ? 6 : is_msec ? 2 : 0;
    if (is_known)
        snprintf(line.value, sizeof line.value, "%.*Lf", decimals,
                 th_exact_of(count->value) / (is_msec ? 1e6L : 1));
    else
        snprintf(line.value, sizeof line.value, "<not %s>",
                 row->is_always_supported || th_is_present(count->partial) ? "counted"
                                                                           : "supported");
    return line;
}

/* ---- Printing ---- */

static void put_mark(const char *lead, const char *word, bool *has_text, FILE *stream) {
    fprintf(stream, "%s[%s%s]", *has_text ? " " : "", lead, word);
    *has_text = true;
}

/* A number that perf would have read in the same way has no mark. */
static void put_marks(const struct line *line, FILE *stream) {
    const struct th_figure *count = line->count;
    bool has_text = line->metric.unit;
    if (th_is_known(count->value) && count->source > ORIGIN_HARDWARE)
        put_mark("", th_origin_name(count->source), &has_text, stream);
    if (count->under_translation)
        put_mark("", "under translation", &has_text, stream);
    if (line->metric.source > MAX(count->source, ORIGIN_HARDWARE))
        put_mark("metric ", th_origin_name(line->metric.source), &has_text, stream);
}

static void put_csv(const struct block *block, const struct line *line, FILE *stream) {
    const char *gap = block->lines->separator;
    if (block->end_ns)
        fprintf(stream, "%16.9f%s", (double)block->end_ns / 1e9, gap);
    fprintf(stream, "%s%s%s%s%s%s", line->value, gap, line->unit, gap, line->event, gap);
    if (block->lines->has_variance)
        fprintf(stream, "%.2f%%%s", line->error, gap);
    fprintf(stream, "%" PRIu64 "%s%.2f%s", line->running_ns, gap, 100 * line->coverage, gap);
    if (line->metric.unit)
        fprintf(stream, "%.*f", line->metric.decimals, line->metric.value);
    fprintf(stream, "%s%s", gap, line->metric.unit ?: "");
    put_marks(line, stream);
    fputc('\n', stream);
}

static void put_key(const char *key, const char *text, FILE *stream) {
    if (!text)
        return;
    fprintf(stream, ", \"%s\" : ", key);
    th_json_put_text(text, stream);
}

static void put_json(const struct block *block, const struct line *line, struct th_texts warnings,
                     FILE *stream) {
    fputc('{', stream);
    if (block->end_ns)
        fprintf(stream, "\"interval\" : %.9f, ", (double)block->end_ns / 1e9);
    fprintf(stream, "\"counter-value\" : \"%s\"", line->value);
    put_key("unit", line->unit, stream);
    put_key("event", line->event, stream);
    if (block->lines->has_variance)
        fprintf(stream, ", \"variance\" : %.2f", line->error);
    fprintf(stream, ", \"event-runtime\" : %" PRIu64 ", \"pcnt-running\" : %.2f", line->running_ns,
            100 * line->coverage);
    fprintf(stream, ", \"metric-value\" : %f", line->metric.value);
    put_key("metric-unit", line->metric.unit ?: "", stream);
    put_key("source", th_origin_name(line->count->source), stream);
    put_key("metric-source", line->metric.unit ? th_origin_name(line->metric.source) : NULL,
            stream);
    fputs(line->count->under_translation ? ", \"under-translation\" : true" : "", stream);
    put_key("reason", line->count->reason, stream);
    FOR_EACH (warning, warnings) {
        fputs(warning == warnings.at ? ", \"warnings\" : [" : ", ", stream);
        th_json_put_text(*warning, stream);
    }
    fputs(warnings.count ? "]}\n" : "}\n", stream);
}

/* Every line of JSON must be an event's, so there the first has the warnings. */
static void put_block(const void *subject, FILE *stream) {
    const struct block *block = subject;
    struct th_texts warnings = block->warnings;
    for (size_t i = 0; block->has_rows && i < block->lines->rows.count; i++) {
        const struct perf_row *row = &block->lines->rows.at[i];
        const struct th_figure *count = TH_FIND(block->counts, row->name);
        if (!count)
            continue;
        struct line line = line_of(block, row, count);
        if (block->lines->is_json) {
            put_json(block, &line, warnings, stream);
            warnings.count = 0;
        } else {
            put_csv(block, &line, stream);
        }
    }
    FOR_EACH (warning, warnings) {
        fputs("# warning: ", stream);
        th_put_visible(*warning, stream);
        fputc('\n', stream);
    }
}

static int print_block(struct perf_lines *lines, const struct block *block) {
    if (!lines->path)
        return th_memory_check() ?: th_output_print(NULL, stderr, put_block, block);
    TH_APPEND(&lines->arena, lines->kept, th_printed(&lines->arena, put_block, block));
    return th_memory_check();
}

int perf_lines_print_interval(struct perf_lines *lines, uint64_t end_ns,
                              const struct th_count *counts, size_t total) {
    struct th_arena arena = {0};
    int status = print_block(lines, &(struct block){lines, th_figures_of(&arena, counts, total),
                                                    th_metrics_of(&arena, counts, total),
                                                    .end_ns = MAX(end_ns, 1), .has_rows = true});
    th_arena_free(&arena);
    return status;
}

/* perf gives means, where the result has medians. */
static void take_means(struct th_arena *arena, struct block *block) {
    struct th_figures means = {0};
    FOR_EACH (count, block->counts) {
        struct th_figure figure = *count;
        struct th_average average = th_runs_average(block->runs, count);
        if (average.runs > 0 && th_is_known(count->value))
            figure.value = th_number(average.mean);
        TH_APPEND(arena, means, figure);
    }
    block->counts = means;
    block->metrics = th_metrics_of_figures(arena, means, true);
}

struct file {
    struct th_texts blocks;
    char date[32];
};

/* Scripts skip the two lines with which perf starts a file. */
static void put_file(const void *subject, FILE *stream) {
    const struct file *file = subject;
    fprintf(stream, "# started on %s\n", file->date);
    FOR_EACH (block, file->blocks)
        fputs(*block, stream);
}

int perf_lines_finish(struct perf_lines *lines, const struct th_result *result,
                      bool has_intervals) {
    struct block block = {lines,        result->counts,   result->metrics,
                          result->runs, result->warnings, .has_rows = !has_intervals};
    if (result->runs.count > 1)
        take_means(&lines->arena, &block);
    int status = print_block(lines, &block);
    if (status < 0 || !lines->path)
        return status;
    struct file file = {.blocks = lines->kept};
    ctime_r(&lines->started, file.date);
    return th_output_print(lines->path, NULL, put_file, &file);
}
