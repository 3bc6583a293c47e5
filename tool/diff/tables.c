#include "diff/tables.h"

#include "base/text.h"
#include "diff/change_text.h"
#include "diff/gate_scope.h"
#include "diff/sampled.h"
#include "report/benchmarks/cells.h"
#include "report/figure_cells.h"
#include "report/profile/function_names.h"
#include "result/benchmarks/runs.h"
#include "result/document.h"

#include <string.h>

enum { MOST_FUNCTIONS = 25, MOST_FINDINGS = 20 };

/* These take over `text`. */
static void print_heading(struct th_sheet *sheet, json_t *text) {
    th_sheet_heading(sheet, json_string_value(text) ?: "");
    json_decref(text);
}

static void print_paragraph(struct th_sheet *sheet, const char *label, json_t *text) {
    th_sheet_paragraph(sheet, label, json_string_value(text) ?: "");
    json_decref(text);
}

static bool is_same_text(const json_t *a, const json_t *b, const char *key) {
    return strcmp(th_json_get_text(a, key), th_json_get_text(b, key)) == 0;
}

/* Adds the row's first cell, under a title if `previous` was of another part. */
static void add_label(struct th_sheet_table *table, const json_t *row, const json_t *previous) {
    bool is_total = th_row_is(row, "kind", "total");
    if (!is_total &&
        !(is_same_text(row, previous, "kind") && is_same_text(row, previous, "name"))) {
        json_auto_t *title = th_row_is(row, "kind", "regions-total")
                                 ? json_string("all regions")
                                 : json_sprintf("%s %s", th_json_get_text(row, "kind"),
                                                th_json_get_text(row, "name"));
        th_table_title(table, json_string_value(title) ?: "");
    }
    th_table_cell(table, "%s%s", is_total ? "" : "  ",
                  th_json_get_text(row, json_object_get(row, "metric") ? "metric" : "event"));
}

static void add_value(struct th_sheet_table *table, const json_t *figure) {
    const json_t *value = json_object_get(figure, "value");
    th_table_cell(table, "%s",
                  figure ? th_sheet_number(value, th_json_get_text(figure, "unit")).text : "");
}

static void add_values(struct th_sheet_table *table, const json_t *row, struct th_sheet *sheet) {
    add_value(table, json_object_get(row, "old"));
    add_value(table, json_object_get(row, "new"));
    if (json_object_get(row, "obstacle"))
        th_table_cell(table, "- [%zu]",
                      th_sheet_footnote(sheet, th_json_get_text(row, "obstacle")));
    else
        th_table_cell(table, "%s", th_change_text(row).text);
}

static void add_source(struct th_sheet_table *table, const json_t *row, struct th_sheet *sheet) {
    const json_t *old = json_object_get(row, "old"), *new = json_object_get(row, "new");
    const json_t *figure = new ?: old;
    if (old && new &&
        (!th_json_figures_alike(old, new) ||
         !json_object_get(old, "period") != !json_object_get(new, "period")))
        th_table_cell(table, "differs");
    else
        th_table_cell(table, "%s%s%s", th_json_get_text(figure, "source"),
                      th_translation_mark(figure, sheet),
                      json_object_get(figure, "period") ? " samples" : "");
}

static void print_values(const json_t *rows, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "event", "");
    th_table_column(&table, ALIGN_RIGHT, "old", "");
    th_table_column(&table, ALIGN_RIGHT, "new", "");
    th_table_column(&table, ALIGN_RIGHT, "change", "");
    th_table_column(&table, ALIGN_LEFT, "source", "");
    json_t *row, *previous = NULL;
    size_t i;
    json_array_foreach (rows, i, row) {
        if (th_row_is(row, "kind", "function"))
            continue;
        add_label(&table, row, previous);
        add_values(&table, row, sheet);
        add_source(&table, row, sheet);
        previous = row;
    }
    th_table_print(&table, sheet);
}

static void print_intervals(const json_t *rows, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_LEFT, "over the runs", "");
    th_comparison_columns(&table);
    json_t *row, *previous = NULL;
    size_t i;
    json_array_foreach (rows, i, row) {
        if (!json_object_get(row, "comparison") || th_has_sampling_noise(row))
            continue;
        add_label(&table, row, previous);
        th_comparison_cells(&table, json_object_get(row, "comparison"));
        previous = row;
    }
    th_table_print(&table, sheet);
}

static long double samples_in(const json_t *row, const char *side) {
    return th_json_exact(th_json_get_in(row, side, "samples"));
}

/* The event that one side sampled. */
static const char *sampled_event(const json_t *functions, const char *side) {
    for (size_t i = 0; i < json_array_size(functions); i++)
        if (json_object_get(json_array_get(functions, i), side))
            return th_json_get_text(json_array_get(functions, i), "event");
    return "";
}

static void print_functions(const json_t *rows, struct th_sheet *sheet) {
    json_auto_t *functions = json_array();
    json_t *row;
    size_t i;
    json_array_foreach (rows, i, row)
        if (th_row_is(row, "kind", "function"))
            json_array_append(functions, row);
    struct th_sheet_table table = {0};
    th_table_column(&table, ALIGN_RIGHT, "old", sampled_event(functions, "old"));
    th_table_column(&table, ALIGN_RIGHT, "new", sampled_event(functions, "new"));
    th_table_column(&table, ALIGN_RIGHT, "change", "");
    th_table_column(&table, ALIGN_RIGHT, "samples", "");
    th_table_column(&table, ALIGN_LEFT, "function", "");
    size_t count = json_array_size(functions);
    for (i = 0; i < MIN(count, MOST_FUNCTIONS); i++) {
        row = json_array_get(functions, i);
        const char *module = th_json_get_text(row, "module");
        add_values(&table, row, sheet);
        th_table_cell(&table, "%.0Lf to %.0Lf", samples_in(row, "old"), samples_in(row, "new"));
        th_table_cell(&table, "%s%s%s%s", th_short_name(th_json_get_text(row, "name")).text,
                      *module ? " (" : "", module, *module ? ")" : "");
    }
    th_table_print(&table, sheet);
    if (count <= MOST_FUNCTIONS)
        return;
    bool is_noise = th_is_within_noise(json_array_get(functions, MOST_FUNCTIONS));
    print_paragraph(sheet, "",
                    json_sprintf("%zu more functions %s; `--format json` has them all",
                                 count - MOST_FUNCTIONS,
                                 is_noise ? "are within noise" : "changed less"));
}

static json_t *subject_title(const json_t *subject) {
    const json_t *old = json_object_get(subject, "old"), *new = json_object_get(subject, "new");
    if (!old || !new)
        return json_sprintf("%s, only in %s", json_string_value(old ?: new), old ? "old" : "new");
    if (json_equal(old, new))
        return json_sprintf("%s", json_string_value(old));
    return json_sprintf("%s to %s", json_string_value(old), json_string_value(new));
}

/* Without a sheet, it goes to stderr. */
static void print_finding(struct th_sheet *sheet, const json_t *gate, const json_t *judged,
                          json_t *text) {
    json_auto_t *label = json_sprintf("%s: ", th_json_get_text(judged, "outcome"));
    json_auto_t *line =
        json_sprintf("%s: %s", th_json_get_text(gate, "gate"), json_string_value(text) ?: "");
    if (sheet)
        th_sheet_paragraph(sheet, json_string_value(label) ?: "", json_string_value(line) ?: "");
    else
        th_complain("%s%s", json_string_value(label) ?: "", json_string_value(line) ?: "");
}

static void print_findings(const json_t *diff, struct th_sheet *sheet) {
    json_t *gate, *finding;
    size_t i, j;
    json_array_foreach (json_object_get(diff, "gates"), i, gate) {
        size_t failures = 0;
        json_array_foreach (json_object_get(gate, "findings"), j, finding)
            if (th_row_is(finding, "outcome", "within") ? sheet != NULL
                                                        : ++failures <= MOST_FINDINGS)
                print_finding(sheet, gate, finding, json_object_get(finding, "text"));
        if (failures > MOST_FINDINGS) {
            json_auto_t *rest = json_sprintf("and %zu more; `--format json` has them all",
                                             failures - MOST_FINDINGS);
            print_finding(sheet, gate, gate, rest);
        }
    }
}

void th_findings_complain(const json_t *diff) {
    print_findings(diff, NULL);
}

static void print_remarks(const json_t *diff, struct th_sheet *sheet) {
    static const char *const sides[] = {"old", "new"};
    if (sheet->has_translation_mark)
        th_sheet_paragraph(sheet, "* ", "under translation, which slows the program");
    th_sheet_print_footnotes(sheet);
    const json_t *notes = json_object_get(diff, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        th_sheet_paragraph(sheet, "note: ", json_string_value(json_array_get(notes, i)));
    for (size_t i = 0; i < LENGTH(sides); i++) {
        const char *failure = th_json_get_text(json_object_get(diff, sides[i]), "failure");
        if (*failure)
            th_sheet_paragraph(sheet, "warning: ", failure);
    }
}

/* A page is read from its top, and a terminal from its bottom, so that is where the gates go. */
void th_diff_print(const json_t *diff, struct th_sheet *sheet) {
    const json_t *subjects = json_object_get(diff, "subjects");
    print_heading(sheet, json_sprintf("tallyho diff: %s to %s",
                                      th_json_get_text(json_object_get(diff, "old"), "path"),
                                      th_json_get_text(json_object_get(diff, "new"), "path")));
    if (sheet->is_markdown)
        print_findings(diff, sheet);
    size_t i;
    json_t *subject;
    json_array_foreach (subjects, i, subject) {
        const json_t *rows = json_object_get(subject, "rows");
        if (json_array_size(subjects) > 1)
            print_heading(sheet, subject_title(subject));
        if (json_array_size(rows) == 0)
            th_sheet_paragraph(sheet, "", "there are no figures to compare");
        print_values(rows, sheet);
        print_intervals(rows, sheet);
        print_functions(rows, sheet);
    }
    print_remarks(diff, sheet);
    if (!sheet->is_markdown)
        print_findings(diff, sheet);
}
