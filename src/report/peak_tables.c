#include "report/peak_tables.h"

#include "report/figure_cells.h"
#include "report/numbers.h"
#include "result/document.h"

#include <string.h>
#include <time.h>

bool th_is_peak_metric(const char *name) {
    return strcmp(name, "peak-gflops") == 0 || strcmp(name, "percent-of-peak") == 0 ||
           strcmp(name, "ridge") == 0;
}

static const json_t *metric_of(const json_t *row, const char *name) {
    return json_object_get(json_object_get(row, "metrics"), name);
}

/* The figure's source and mark, without the footnote that its own cell has. */
static struct th_sheet_label plain_source(const json_t *figure, struct th_sheet *sheet) {
    struct th_sheet_label label;
    snprintf(label.text, sizeof label.text, "%.32s%s", th_json_get_text(figure, "source"),
             th_translation_mark(figure, sheet));
    return label;
}

void th_roofline_columns(struct th_sheet_table *table, const json_t *sample, bool with_verdict,
                         struct th_sheet *sheet) {
    th_table_column(table, ALIGN_LEFT, "precision", "");
    th_table_column(table, ALIGN_RIGHT, "cores", "");
    th_table_column(table, ALIGN_RIGHT, "peak", "GFLOP/s");
    th_table_column(table, ALIGN_RIGHT, "percent-of-peak",
                    plain_source(metric_of(sample, "percent-of-peak"), sheet).text);
    if (!with_verdict)
        return;
    th_table_column(table, ALIGN_RIGHT, "largest", "call");
    th_table_column(table, ALIGN_LEFT, "level", "");
    th_table_column(table, ALIGN_RIGHT, "ridge", "");
    th_table_column(table, ALIGN_LEFT, "verdict", "");
}

static struct th_sheet_label footnote(const char *note, struct th_sheet *sheet) {
    struct th_sheet_label label = {""};
    if (*note)
        snprintf(label.text, sizeof label.text, "[%zu] ", th_sheet_footnote(sheet, note));
    return label;
}

static void add_word(struct th_sheet_table *table, const char *word, const char *note,
                     struct th_sheet *sheet) {
    if (*note)
        th_table_cell(table, "%s [%zu]", word, th_sheet_footnote(sheet, note));
    else
        th_table_cell(table, "%s", word);
}

/* One that was scaled, or whose source or mark is not its column's, says so itself. */
static void add_percent(struct th_sheet_table *table, const json_t *figure, const json_t *column,
                        struct th_sheet *sheet) {
    struct th_sheet_number number = th_sheet_number(json_object_get(figure, "value"), "%");
    const char *reason = th_json_get_text(figure, "reason");
    if (!figure)
        th_table_cell(table, "%s", "");
    else if (!*reason &&
             (json_object_get(figure, "coverage") ||
              strcmp(plain_source(figure, sheet).text, plain_source(column, sheet).text) != 0))
        th_table_cell(table, "(%s) %s", th_source_label(figure, sheet).text, number.text);
    else
        th_table_cell(table, "%s%s",
                      footnote(*reason ? reason : th_json_get_text(figure, "note"), sheet).text,
                      number.text);
}

static void add_verdict(struct th_sheet_table *table, const json_t *row, struct th_sheet *sheet) {
    const json_t *facts = json_object_get(row, "roofline");
    const char *verdict = th_json_get_text(facts, "verdict");
    th_optional_cell(table, json_object_get(facts, "largest_call_bytes"), "bytes");
    add_word(table, th_json_get_text(facts, "level"),
             strcmp(th_json_get_text(facts, "level_from"), "rate") == 0
                 ? "the bytes moved too fast for the level that holds the largest call's, so they "
                   "came from a nearer one"
                 : "",
             sheet);
    th_optional_cell(table, json_object_get(metric_of(row, "ridge"), "value"), "");
    add_word(table, verdict,
             strcmp(verdict, "undecided") == 0
                 ? "it depends on how much of the memory's bandwidth each thread got"
                 : "",
             sheet);
}

void th_roofline_cells(struct th_sheet_table *table, const json_t *row, const json_t *sample,
                       bool with_verdict, struct th_sheet *sheet) {
    const json_t *facts = json_object_get(row, "roofline"), *peak = metric_of(row, "peak-gflops");
    add_word(table, th_json_get_text(facts, "precision"), th_json_get_text(peak, "note"), sheet);
    if (json_is_number(json_object_get(facts, "cores")))
        th_table_cell(table, "%.3g", json_number_value(json_object_get(facts, "cores")));
    else
        th_table_cell(table, "%s", "");
    th_optional_cell(table, json_object_get(peak, "value"), "");
    add_percent(table, metric_of(row, "percent-of-peak"), metric_of(sample, "percent-of-peak"),
                sheet);
    if (with_verdict)
        add_verdict(table, row, sheet);
}

static struct th_sheet_label when_measured(const json_t *peak) {
    struct th_sheet_label label = {"measured for this result"};
    time_t seconds = (time_t)json_integer_value(json_object_get(peak, "measured_at"));
    struct tm day;
    if (strcmp(th_json_get_text(peak, "source"), "measured") != 0 &&
        !(gmtime_r(&seconds, &day) &&
          strftime(label.text, sizeof label.text, "cached on %F", &day)))
        snprintf(label.text, sizeof label.text, "cached");
    return label;
}

void th_peak_describe(json_t *peak, bool with_verdict, struct th_sheet *sheet) {
    const json_t *gflops = json_object_get(peak, "gflops");
    if (json_object_get(peak, "reason"))
        th_sheet_paragraph(sheet, "no peak: ", th_json_get_text(peak, "reason"));
    if (!gflops)
        return;
    char text[1024];
    snprintf(
        text, sizeof text,
        "One core's peak is %s GFLOP/s in double precision and %s in single (%.32s, %s).%s%s",
        th_sheet_number(json_object_get(gflops, "double"), "").text,
        th_sheet_number(json_object_get(gflops, "single"), "").text,
        th_json_get_text(peak, "kernel"), when_measured(peak).text,
        json_is_true(json_object_get(peak, "busy"))
            ? " The machine was busy then, so it may be too low; `tallyho doctor` measures it anew."
            : "",
        with_verdict ? " With fewer flops per byte than the ridge, the level's bandwidth cannot "
                       "feed the peak. The level is the nearest that holds the largest call's "
                       "bytes, as if they stayed there between calls."
                     : "");
    th_sheet_paragraph(sheet, "", text);
}
