#include "report/plots.h"

#include "base/shortage.h"
#include "result/statistics.h"

#include <langinfo.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TOP_LEVEL = 7, PLOT_BYTES = WIDEST_PLOT * sizeof "█" };

bool th_wants_blocks(FILE *stream) {
    locale_t users = isatty(fileno(stream)) ? newlocale(LC_CTYPE_MASK, "", (locale_t)0) : NULL;
    if (!users)
        return false;
    bool is_utf8 = strcmp(nl_langinfo_l(CODESET, users), "UTF-8") == 0;
    freelocale(users);
    return is_utf8;
}

static const char *bar(double value, double low, double high, const struct th_sheet *sheet) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    double share = high > low ? (value - low) / (high - low) : 0.5;
    size_t level = value > 0 ? (size_t)MAX(ceil(share * TOP_LEVEL), 1) : 0;
    return (sheet->has_blocks || sheet->is_markdown ? blocks : letters)[level];
}

void th_sheet_histogram(struct th_sheet_table *table, const json_t *bins,
                        const struct th_sheet *sheet) {
    char text[PLOT_BYTES] = "", *end = text;
    size_t count = MIN(json_array_size(bins), WIDEST_PLOT);
    double most = 1;
    for (size_t i = 0; i < count; i++)
        most = MAX(most, json_number_value(json_array_get(bins, i)));
    for (size_t i = 0; i < count; i++)
        end = stpcpy(end, bar(json_number_value(json_array_get(bins, i)), 0, most, sheet));
    th_table_cell(table, "%s", text);
}

/* Without memory the median is 0, which still keeps the spikes. */
struct th_extent th_extent_of(const json_t *values) {
    struct th_extent extent = {0};
    double *sorted = th_needed(calloc(json_array_size(values) + 1, sizeof *sorted));
    size_t known = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        const json_t *value = json_array_get(values, i);
        double number = json_number_value(value);
        extent.missing += !json_is_number(value);
        if (!json_is_number(value))
            continue;
        if (!extent.least || number < json_number_value(extent.least))
            extent.least = value;
        if (!extent.most || number > json_number_value(extent.most))
            extent.most = value;
        if (sorted)
            sorted[known++] = number;
    }
    if (known > 0) {
        th_sort_values(sorted, known);
        extent.median = sorted[known / 2];
    }
    free(sorted);
    return extent;
}

/* NAN if there is no number from `first` to before `end`. */
static double furthest_from(double median, const json_t *values, size_t first, size_t end) {
    double furthest = NAN;
    for (size_t i = first; i < end; i++) {
        const json_t *value = json_array_get(values, i);
        double number = json_number_value(value);
        if (json_is_number(value) &&
            (isnan(furthest) || fabs(number - median) > fabs(furthest - median)))
            furthest = number;
    }
    return furthest;
}

void th_sheet_course(struct th_sheet_table *table, const json_t *values,
                     const struct th_extent *extent, size_t width, const struct th_sheet *sheet) {
    char text[PLOT_BYTES] = "", *end = text;
    size_t count = json_array_size(values), bars = MIN(count, MIN(width, WIDEST_PLOT));
    double low = json_number_value(extent->least), high = json_number_value(extent->most);
    for (size_t i = 0; i < bars; i++) {
        double value =
            furthest_from(extent->median, values, i * count / bars, (i + 1) * count / bars);
        end = stpcpy(end, isnan(value) ? "?" : bar(value, low, high, sheet));
    }
    th_table_cell(table, "%s", text);
}
