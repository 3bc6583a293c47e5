#include "intervals.h"

#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"
#include "report/numbers.h"
#include "report/plots.h"
#include "report/series_plots.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

enum { TIME_WIDTH = 10, VALUE_WIDTH = 15 };

int interval_parse(const char *text, uint64_t *ns) {
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"", 1e6},    {"us", 1e3}, {"ms", 1e6},   {"s", 1e9},
                 {"sec", 1e9}, {"m", 6e10}, {"min", 6e10}, {"h", 3.6e12}};
    char copy[64], *unit;
    snprintf(copy, sizeof copy, "%s", text);
    double amount = strtod(copy, &unit);
    for (size_t i = 0; i < LENGTH(units) && unit != copy; i++) {
        if (!th_same_name(th_trim(unit), units[i].name))
            continue;
        amount *= units[i].ns;
        if (!(amount >= 1e6 && amount <= 24 * 3.6e12))
            return FAIL(ERANGE, "the interval \"%s\" is not between 1ms and 24h%s", text,
                        i == 0 ? " (a bare number is milliseconds)" : "");
        *ns = (uint64_t)amount;
        return 0;
    }
    return FAIL(EINVAL, "the interval \"%s\" is not a time such as 100ms or 1.5s", text);
}

enum line { LINE_NAMES, LINE_SOURCES, LINE_VALUES };

/* Headings and widths go by the layout, since any one count may be withheld. */
static void put_cell(const struct th_layout *layout, size_t event, const struct th_count *count,
                     enum line line, FILE *stream) {
    enum th_origin origin = layout->formulas[event].origin;
    bool is_marked = layout->is_under_translation && th_origin_feels_translation(origin);
    json_auto_t *value = count->origin == ORIGIN_UNAVAILABLE ? NULL : th_json_number(count->value);
    double coverage = th_count_coverage(count);
    char text[EVENT_NAME_SIZE];
    if (line != LINE_VALUES)
        snprintf(text, sizeof text, "%s%s",
                 line == LINE_NAMES ? count->name : th_origin_name(origin),
                 line == LINE_SOURCES && is_marked ? "*" : "");
    else if (value && coverage < 1)
        snprintf(text, sizeof text, "(from %d%%) %s", (int)(100 * coverage),
                 th_sheet_number(value, th_unit_name(count->unit)).text);
    else
        snprintf(text, sizeof text, "%s", th_sheet_number(value, th_unit_name(count->unit)).text);
    size_t width = MAX(strlen(count->name), VALUE_WIDTH);
    if (origin == ORIGIN_HARDWARE) /* room to say that it was scaled */
        width = MAX(width, VALUE_WIDTH + sizeof "(from 99%)");
    fprintf(stream, "  %*s", (int)(width - MIN(width, strlen(text))), "");
    th_put_visible(text, stream);
}

/* Events that cannot be counted get no column. The table at the end says why. */
static bool has_column(const struct intervals *intervals, size_t event) {
    const struct th_formula *formula = &intervals->samples.layout->formulas[event];
    return formula->origin != ORIGIN_UNAVAILABLE &&
           (event < intervals->shown || strcmp(formula->name, "cpu-time") == 0);
}

static void put_line(const struct intervals *intervals, const uint64_t *row, enum line line,
                     FILE *stream) {
    const struct th_layout *layout = intervals->samples.layout;
    if (th_rank())
        fprintf(stream, "rank %-5u", th_rank()->rank);
    if (line == LINE_VALUES)
        fprintf(stream, "%*.3f s", TIME_WIDTH - 2, (double)tallyho_clock_ticks_to_ns(row[0]) / 1e9);
    else
        fprintf(stream, "%*s", TIME_WIDTH, line == LINE_NAMES ? "at" : "clock");
    for (size_t i = 0; i < layout->event_count; i++) {
        if (!has_column(intervals, i))
            continue;
        struct th_count count =
            th_samples_count(&intervals->samples, intervals->samples.count - 1, i);
        put_cell(layout, i, &count, line, stream);
    }
    fputc('\n', stream);
}

static void print_row(const struct intervals *intervals, const uint64_t *row) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return;
    for (enum line line = intervals->samples.count == 1 ? LINE_NAMES : LINE_VALUES;
         line <= LINE_VALUES; line++)
        put_line(intervals, row, line, stream);
    fclose(stream);
    th_output_send(stderr, text, length);
    free(text);
}

int intervals_add(struct intervals *intervals, uint64_t end_ticks, const uint64_t *later,
                  const uint64_t *earlier) {
    struct th_samples *samples = &intervals->samples;
    if (samples->count == intervals->room) {
        size_t room = 2 * intervals->room + 64;
        uint64_t *rows =
            reallocarray(samples->rows, room, th_samples_row_words(samples->layout) * sizeof *rows);
        if (!rows)
            return FAIL_MEMORY();
        samples->rows = rows;
        intervals->room = room;
    }
    uint64_t *row = th_samples_row(samples, samples->count++);
    row[0] = end_ticks;
    th_words_subtract(samples->layout, row + 1, later, earlier);
    print_row(intervals, row);
    return 0;
}

/* The series of a result, with only the events that had a column. NULL without memory. */
static json_t *shown_series(const struct intervals *intervals) {
    const struct th_layout *layout = intervals->samples.layout;
    char name[48] = "interval";
    if (th_rank())
        snprintf(name, sizeof name, "rank %u", th_rank()->rank);
    json_auto_t *result = json_object();
    th_samples_add_to(result, name, &intervals->samples, 0);
    json_t *series = json_array_get(json_object_get(result, "series"), 0);
    for (size_t i = 0; i < layout->event_count; i++)
        if (!has_column(intervals, i))
            json_object_del(json_object_get(series, "counts"), layout->formulas[i].name);
    return json_incref(series);
}

void intervals_plot(const struct intervals *intervals) {
    char *text = NULL;
    size_t length = 0;
    FILE *stream = intervals->samples.count > 1 ? th_memory_stream(&text, &length) : NULL;
    if (!stream)
        return;
    json_auto_t *series = shown_series(intervals);
    fputc('\n', stream);
    th_series_plots_print(series, &(struct th_sheet){.stream = stream,
                                                     .has_colour = th_wants_colour(stderr),
                                                     .has_blocks = th_wants_blocks(stderr)});
    fclose(stream);
    th_output_send(stderr, text, length - (length > 0)); /* the result starts with a blank line */
    free(text);
}
