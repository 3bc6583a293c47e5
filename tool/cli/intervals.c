#include "intervals.h"

#include "base/error.h"
#include "base/output.h"
#include "base/rank.h"
#include "base/shortage.h"
#include "base/text.h"
#include "report/cell_text.h"
#include "report/draw.h"
#include "report/series.h"
#include "result/series.h"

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
    struct th_number value =
        count->origin == ORIGIN_UNAVAILABLE ? NULL_NUMBER : th_whole(count->value);
    struct th_label amount = th_amount_text(value, th_unit_name(count->unit));
    double coverage = th_count_coverage(count);
    char text[EVENT_NAME_SIZE];
    if (line != LINE_VALUES)
        snprintf(text, sizeof text, "%s%s",
                 line == LINE_NAMES ? count->name : th_origin_name(origin),
                 line == LINE_SOURCES && is_marked ? "*" : "");
    else if (th_is_known(value) && coverage < 1)
        snprintf(text, sizeof text, "(from %d%%) %s", (int)(100 * coverage), amount.text);
    else
        snprintf(text, sizeof text, "%s", amount.text);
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

static void print_for_perf(const struct intervals *intervals, const uint64_t *row) {
    const struct th_samples *samples = &intervals->samples;
    struct th_count counts[MAX_EVENTS];
    for (size_t i = 0; i < samples->layout->event_count; i++)
        counts[i] = th_samples_count(samples, samples->count - 1, i);
    perf_lines_print_interval(intervals->perf, tallyho_clock_ticks_to_ns(row[0]), counts,
                              samples->layout->event_count);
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
    (intervals->perf ? print_for_perf : print_row)(intervals, row);
    return 0;
}

static void put_plots(const void *view, FILE *stream) {
    fputc('\n', stream);
    th_draw_text(view, th_terminal_style(stderr), stream);
}

/* Only the events that had a column get a plot. */
void intervals_plot(const struct intervals *intervals) {
    if (intervals->samples.count < 2 || intervals->perf)
        return;
    struct th_view view = {IN_VERBOSE, .omits_footnotes = true};
    const char *name = th_rank() ? th_format(&view.arena, "rank %u", th_rank()->rank) : "interval";
    struct th_series series = th_series_of(&view.arena, name, &intervals->samples, 0);
    uint32_t kept = 0;
    for (uint32_t i = 0; i < series.counts.count; i++)
        if (has_column(intervals, i))
            series.counts.at[kept++] = series.counts.at[i];
    series.counts.count = kept;
    th_view_plots(&view, &series, IN_VERBOSE);
    const char *text = th_printed(&view.arena, put_plots, &view);
    if (*text && th_view_check(&view) == 0)
        th_output_send(stderr, text, strlen(text) - 1); /* the result starts with a blank line */
    th_view_close(&view);
}
