#include "bench/hyperfine.h"

#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "result/benchmarks.h"
#include "result/json_write.h"

#include <stdlib.h>
#include <string.h>

/* ---- The figures, in seconds ---- */

enum column { MEAN, STDDEV, MEDIAN, USER, SYSTEM, LEAST, MOST, COLUMNS };

static const char *const column_names[COLUMNS] = {"mean",   "stddev", "median", "user",
                                                  "system", "min",    "max"};

struct row {
    const char *command, *title;     /* the second tells all rows apart, and is safe to show */
    struct th_parameters parameters; /* by name */
    struct th_runs runs;
    double figures[COLUMNS]; /* NaN where there is none */
};

struct table {
    struct LIST_OF(struct row) rows;
    enum th_time_unit unit;
};

static double seconds_of(struct th_number ns) {
    return th_is_known(ns) ? th_real_of(ns) / 1e9 : NAN;
}

static void summarise(const struct th_benchmark *benchmark, double figures[COLUMNS]) {
    struct th_figures medians = benchmark->counts;
    struct th_average wall = th_runs_average(benchmark->runs, TH_FIND(medians, "wall-time"));
    const struct th_statistics *range = TH_FIND(benchmark->statistics, "wall-time");
    figures[MEAN] = wall.mean / 1e9;
    figures[STDDEV] = wall.deviation / 1e9;
    figures[MEDIAN] = seconds_of(th_value_in(medians, "wall-time"));
    figures[USER] = th_runs_average(benchmark->runs, TH_FIND(medians, "user-time")).mean / 1e9;
    figures[SYSTEM] = th_runs_average(benchmark->runs, TH_FIND(medians, "system-time")).mean / 1e9;
    figures[LEAST] = seconds_of(range ? range->min : NO_NUMBER);
    figures[MOST] = seconds_of(range ? range->max : NO_NUMBER);
}

static struct row row_of(struct th_arena *arena, const struct th_benchmark *benchmark,
                         const struct th_timed_command *command) {
    struct row row = {.runs = benchmark->runs};
    row.command = benchmark->label ?: command->text ?: th_benchmark_name(arena, benchmark);
    row.title = command->unseen_parameters
                    ? th_format(arena, "%s (%s)", row.command, command->unseen_parameters)
                    : row.command;
    row.title = th_visible(arena, row.title);
    FOR_EACH (parameter, benchmark->parameters)
        TH_APPEND(arena, row.parameters, *parameter);
    TH_SORT(row.parameters, th_compare_names);
    summarise(benchmark, row.figures);
    return row;
}

/* ---- JSON ---- */

static void put_json_parameters(struct th_parameters parameters, FILE *stream) {
    FOR_EACH (parameter, parameters) {
        fputs(parameter == parameters.at ? ",\n      \"parameters\": {\n        " : ",\n        ",
              stream);
        th_json_put_text(parameter->name, stream);
        fputs(": ", stream);
        th_json_put_text(parameter->value, stream);
    }
    fputs(parameters.count ? "\n      }" : "", stream);
}

static void put_json_row(const struct row *row, FILE *stream) {
    fputs("\n    {\n      \"command\": ", stream);
    th_json_put_text(row->command, stream);
    for (enum column column = 0; column < COLUMNS; column++) {
        fprintf(stream, ",\n      \"%s\": ", column_names[column]);
        th_json_put_number(th_real(row->figures[column]), stream);
    }
    fputs(",\n      \"times\": [", stream);
    FOR_EACH (run, row->runs) {
        fputs(run == row->runs.at ? "\n        " : ",\n        ", stream);
        th_json_put_number(th_real(seconds_of(th_value_in(run->counts, "wall-time"))), stream);
    }
    fputs("\n      ],\n      \"exit_codes\": [", stream);
    FOR_EACH (run, row->runs)
        fprintf(stream, "%s\n        %d", run == row->runs.at ? "" : ",",
                (int)th_whole_of(run->exit_status));
    fputs("\n      ]", stream);
    put_json_parameters(row->parameters, stream);
    fputs("\n    }", stream);
}

static void print_json(const void *subject, FILE *stream) {
    const struct table *table = subject;
    fputs("{\n  \"results\": [", stream);
    FOR_EACH (row, table->rows) {
        fputs(row == table->rows.at ? "" : ",", stream);
        put_json_row(row, stream);
    }
    fputs("\n  ]\n}\n", stream);
}

/* ---- CSV ---- */

/* Scripts need values such as -O2 and -1 as they are. So only a text with which a spreadsheet could
 * call or fetch something gets an apostrophe. */
static bool could_be_run(const char *text) {
    char first = text[strspn(text, " \t\r\n")];
    return first == '=' || first == '@' || ((first == '+' || first == '-') && strpbrk(text, "(|!"));
}

static void put_csv_text(const char *text, FILE *stream) {
    const char *quote = strpbrk(text, ",\"\r\n") ? "\"" : "";
    fprintf(stream, "%s%s", quote, could_be_run(text) ? "'" : "");
    for (; *text; text++)
        fprintf(stream, *text == '"' ? "%c\"" : "%c", *text);
    fputs(quote, stream);
}

static void print_csv(const void *subject, FILE *stream) {
    const struct table *table = subject;
    fputs("command", stream);
    for (enum column column = 0; column < COLUMNS; column++)
        fprintf(stream, ",%s", column_names[column]);
    FOR_EACH (parameter, table->rows.at->parameters)
        fprintf(stream, ",parameter_%s", parameter->name);
    FOR_EACH (row, table->rows) {
        fputc('\n', stream);
        put_csv_text(row->command, stream);
        for (enum column column = 0; column < COLUMNS; column++)
            if (isnan(row->figures[column]))
                fputs(column == STDDEV ? ",0" : ",", stream);
            else
                fprintf(stream, ",%.9f", row->figures[column]);
        FOR_EACH (parameter, row->parameters) {
            fputc(',', stream);
            put_csv_text(parameter->value, stream);
        }
    }
    fputc('\n', stream);
}

/* ---- Markdown ---- */

static void put_fence(size_t length, FILE *stream) {
    while (length--)
        fputc('`', stream);
}

/* A span ends only at a run of backquotes as long as its first. */
static void put_code(const char *text, FILE *stream) {
    size_t longest = 0;
    for (const char *at = text; *at; at++)
        longest = MAX(longest, strspn(at, "`"));
    const char *gap = longest > 0 || !*text ? " " : "";
    put_fence(longest + 1, stream);
    fputs(gap, stream);
    for (; *text; text++)
        fprintf(stream, *text == '|' ? "\\%c" : "%c", *text);
    fputs(gap, stream);
    put_fence(longest + 1, stream);
}

static const struct unit {
    const char *symbol;
    double per_second;
    int decimals;
} units[] = {[TIME_UNIT_US] = {"\u00b5s", 1e6, 1},
             [TIME_UNIT_MS] = {"ms", 1e3, 1},
             [TIME_UNIT_S] = {"s", 1, 3}};

static void put_time(const char *before, double seconds, const struct unit *unit, FILE *stream) {
    if (!isnan(seconds))
        fprintf(stream, "%s%.*f", before, unit->decimals, seconds * unit->per_second);
}

static double variation_of(const struct row *row) {
    return row->figures[STDDEV] / row->figures[MEAN];
}

static void print_markdown(const void *subject, FILE *stream) {
    const struct table *table = subject;
    const struct row *fastest = table->rows.at;
    const struct unit *unit = &units[table->unit != TIME_UNIT_AUTO ? table->unit
                                     : fastest->figures[MEAN] < 1  ? TIME_UNIT_MS
                                                                   : TIME_UNIT_S];
    FOR_EACH (row, table->rows)
        fastest = row->figures[MEAN] < fastest->figures[MEAN] ? row : fastest;
    fprintf(stream, "| Command | Mean [%s] | Min [%s] | Max [%s] | Relative |\n", unit->symbol,
            unit->symbol, unit->symbol);
    fputs("|:---|---:|---:|---:|---:|\n", stream);
    FOR_EACH (row, table->rows) {
        fputs("| ", stream);
        put_code(row->title, stream);
        put_time(" | ", row->figures[MEAN], unit, stream);
        put_time(" \u00b1 ", row->figures[STDDEV], unit, stream);
        put_time(" | ", row->figures[LEAST], unit, stream);
        put_time(" | ", row->figures[MOST], unit, stream);
        double ratio = row->figures[MEAN] / fastest->figures[MEAN];
        double error = ratio * hypot(variation_of(row), variation_of(fastest));
        fprintf(stream, " | %.2f", ratio);
        if (row != fastest && !isnan(error))
            fprintf(stream, " \u00b1 %.2f", error);
        fputs(" |\n", stream);
    }
}

int th_hyperfine_save(const struct th_commands *commands, enum th_hyperfine_format format,
                      enum th_time_unit unit, const char *path) {
    static th_printer *const printers[] = {[HYPERFINE_JSON] = print_json,
                                           [HYPERFINE_CSV] = print_csv,
                                           [HYPERFINE_MARKDOWN] = print_markdown};
    struct th_benchmarks benchmarks = commands->runner.result->benchmarks;
    struct th_arena arena = {0};
    struct table table = {.unit = unit};
    for (size_t i = 0; i < benchmarks.count; i++)
        if (benchmarks.at[i].runs.count > 0)
            TH_APPEND(&arena, table.rows, row_of(&arena, &benchmarks.at[i], &commands->each.at[i]));
    int status = th_memory_check() ?: th_output_print(path, NULL, printers[format], &table);
    th_arena_free(&arena);
    return status;
}
