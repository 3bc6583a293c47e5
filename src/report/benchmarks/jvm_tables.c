#include "report/benchmarks/jvm_tables.h"

#include "report/figure_cells.h"
#include "result/benchmarks/runs.h"
#include "result/document.h"

#include <string.h>

enum { ALL_RUNS_SHOWN = 50, FIRST_RUNS_SHOWN = 20 };

static const char *const groups[] = {"compiler", "collector", "other"};

static const json_t *figure_in(const json_t *owner, const char *event) {
    return json_object_get(json_object_get(owner, "counts"), event);
}

static const json_t *group_in(const json_t *run, const char *name) {
    const json_t *all = json_object_get(run, "jvm");
    for (size_t i = 0; i < json_array_size(all); i++)
        if (strcmp(th_json_get_text(json_array_get(all, i), "name"), name) == 0)
            return json_array_get(all, i);
    return NULL;
}

/* Of many runs, the first ones show the warm-up, and each power of two where it ends. */
static bool is_shown(size_t number, size_t count) {
    return count <= ALL_RUNS_SHOWN || number <= FIRST_RUNS_SHOWN || number == count ||
           (number & (number - 1)) == 0;
}

static void add_figure(struct th_sheet_table *table, const json_t *figure) {
    th_value_cell(table, json_object_get(figure, "value"), th_json_get_text(figure, "unit"),
                  json_object_get(figure, "coverage"));
}

struct column {
    const char *event, *group; /* the group is NULL for the program */
};

static void print_runs(const json_t *benchmark, const struct column *columns, size_t count,
                       struct th_sheet *sheet) {
    const json_t *runs = json_object_get(benchmark, "runs");
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_RIGHT, "run", "");
    for (const struct column *at = columns; at < columns + count; at++) {
        if (at->group)
            th_table_column(&table, ALIGN_RIGHT, at->group, at->event);
        else
            th_figure_column(&table, at->event, figure_in(benchmark, at->event), sheet);
    }
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *run = json_array_get(runs, i);
        if (!is_shown(i + 1, json_array_size(runs)))
            continue;
        th_table_cell(&table, "%zu", i + 1);
        for (const struct column *at = columns; at < columns + count; at++)
            add_figure(&table, figure_in(at->group ? group_in(run, at->group) : run, at->event));
    }
    th_table_print(&table, sheet);
}

static void print_all_runs(const json_t *benchmark, struct th_sheet *sheet) {
    enum { ACROSS = FIGURES_ACROSS - 1 };
    struct column columns[MAX_EVENTS + 4] = {{"wall-time", NULL}, {"ticks", NULL}};
    size_t count = 2;
    const char *event;
    json_t *figure;
    json_object_foreach (json_object_get(benchmark, "counts"), event, figure) {
        if (strcmp(event, "wall-time") != 0 && strcmp(event, "ticks") != 0 &&
            count < MAX_EVENTS + 2 && json_is_number(json_object_get(figure, "value")))
            columns[count++] = (struct column){event, NULL};
    }
    columns[count++] = (struct column){"cpu-time", "compiler"};
    columns[count++] = (struct column){"cpu-time", "collector"};
    th_sheet_heading(sheet, json_array_size(json_object_get(benchmark, "runs")) <= ALL_RUNS_SHOWN
                                ? "each run"
                                : "some of the runs; -o saves them all");
    for (size_t first = 0; first < count; first += ACROSS)
        print_runs(benchmark, columns + first, MIN(ACROSS, count - first), sheet);
}

/* A total that lacks a run is not known. */
static void add_total(struct th_sheet_table *table, const json_t *runs, const char *group,
                      const char *event) {
    double total = 0, coverage = 1;
    const char *unit = "";
    bool is_known = true;
    for (size_t i = 0; i < json_array_size(runs); i++) {
        const json_t *figure = figure_in(group_in(json_array_get(runs, i), group), event);
        const json_t *value = json_object_get(figure, "value"),
                     *share = json_object_get(figure, "coverage");
        is_known &= json_is_number(value);
        total += json_number_value(value);
        coverage = share ? MIN(coverage, json_number_value(share)) : coverage;
        unit = th_json_get_text(figure, "unit");
    }
    json_auto_t *sum = is_known ? th_json_amount(total) : NULL, *least = json_real(coverage);
    th_value_cell(table, sum, unit, least);
}

/* They work in bursts, so the median of their runs would mostly be zero. */
static void print_totals(const json_t *benchmark, struct th_sheet *sheet) {
    const json_t *runs = json_object_get(benchmark, "runs");
    const json_t *sample = json_array_get(json_object_get(json_array_get(runs, 0), "jvm"), 0);
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event", "");
    for (size_t i = 0; i < LENGTH(groups); i++)
        th_table_column(&table, ALIGN_RIGHT, groups[i], "");
    th_table_column(&table, ALIGN_LEFT, "source", "");
    const char *event;
    json_t *figure;
    json_object_foreach (json_object_get(sample, "counts"), event, figure) {
        th_table_cell(&table, "%s", event);
        for (size_t i = 0; i < LENGTH(groups); i++)
            add_total(&table, runs, groups[i], event);
        th_table_cell(&table, "%s", th_source_label(figure, sheet).text);
    }
    th_sheet_heading(sheet, "the JVM's own threads, in all the runs together");
    th_table_print(&table, sheet);
}

void th_jvm_tables_print(const json_t *benchmark, struct th_sheet *sheet) {
    if (!json_object_get(json_array_get(json_object_get(benchmark, "runs"), 0), "jvm"))
        return;
    print_all_runs(benchmark, sheet);
    print_totals(benchmark, sheet);
}
