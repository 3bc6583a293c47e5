#include "report/cell_text.h"

#include "base/shortage.h"
#include "base/text.h"
#include "result/statistics.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Amounts ---- */

static void group_digits(const char *plain, struct th_amount *amount) {
    size_t sign = *plain == '-', whole = sign + strspn(plain + sign, "0123456789"), used = 0;
    for (size_t i = 0; plain[i] && used + 2 < sizeof amount->digits; i++) {
        if (i > sign && i < whole && (whole - i) % 3 == 0)
            amount->digits[used++] = ',';
        amount->digits[used++] = plain[i];
    }
    amount->digits[used] = '\0';
}

/* Writes backwards from `end`, and gives the start. A large table has millions of numbers, and
 * snprintf() takes ten times as long over each. */
static char *put_fixed(uint64_t scaled, int decimals, char *end) {
    for (int place = 0; scaled > 0 || place <= decimals; place++, scaled /= 10) {
        if (place == decimals && decimals > 0)
            *--end = '.';
        *--end = (char)('0' + scaled % 10);
    }
    return end;
}

/* A long double holds the product exactly, so it is rounded only once. */
static const char *with_decimals(double real, int decimals, char plain[static 32]) {
    static const int scales[] = {1, 10, 100, 1000};
    if (signbit(real) || real >= 1e15) {
        snprintf(plain, 32, "%.*f", decimals, real);
        return plain;
    }
    return put_fixed((uint64_t)llrintl((long double)real * scales[decimals]), decimals, plain + 31);
}

/* A real gets about four significant digits. */
static void put_digits(struct th_number number, struct th_amount *amount) {
    char plain[32] = "";
    const char *start = plain;
    double size = fabs(th_real_of(number));
    if (number.kind == NUMBER_WHOLE)
        start = put_fixed(number.whole, 0, plain + 31);
    else if (size >= 1e21 || (size > 0 && size < 0.001))
        snprintf(plain, sizeof plain, "%.2e", number.real);
    else
        start =
            with_decimals(number.real, (size < 999.95) + (size < 99.995) + (size < 9.9995), plain);
    group_digits(start, amount);
}

/* `units` go up by `step`, and end with NULL. */
static void put_rescaled(struct th_number number, double step, const char *const *units,
                         struct th_amount *amount) {
    double size = th_real_of(number);
    size_t unit = 0;
    for (; size >= step - 0.05 && units[unit + 1]; unit++)
        size /= step;
    put_digits(unit == 0 ? number : th_real(size), amount);
    stpcpy(amount->unit, units[unit]);
}

struct th_amount th_amount_of(struct th_number number, const char *unit, bool is_compact) {
    static const char *const times[] = {"ns", "us", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", NULL};
    static const char *const counts[] = {"", "k", "M", "G", "T", "P", "E", NULL};
    struct th_amount amount = {"-", ""};
    if (!th_is_known(number))
        return amount;
    /* The unit may come from a file, and must not be cut inside a character. */
    unit = unit ?: "";
    stpcpy(amount.unit, strlen(unit) < sizeof amount.unit ? unit : "?");
    if (strcmp(unit, "ns") == 0)
        put_rescaled(number, 1000, times, &amount);
    else if (strcmp(unit, "bytes") == 0)
        put_rescaled(number, 1024, sizes, &amount);
    else if (strcmp(unit, "%") == 0 && fabs(th_real_of(number)) < 1e21)
        stpcpy(amount.digits, with_decimals(th_real_of(number), 1, (char[32]){0}));
    else if (is_compact && !*unit && th_real_of(number) >= 1e6)
        put_rescaled(number, 1000, counts, &amount);
    else
        put_digits(number, &amount);
    return amount;
}

struct th_label th_amount_text(struct th_number number, const char *unit) {
    struct th_amount amount = th_amount_of(number, unit, false);
    struct th_label label;
    snprintf(label.text, sizeof label.text, "%s%s%s", amount.digits,
             *amount.unit && strcmp(amount.unit, "%") != 0 ? " " : "", amount.unit);
    return label;
}

struct th_label th_whole_text(uint64_t number) {
    return th_amount_text(th_whole(number), NULL);
}

/* ---- Names ---- */

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

struct th_label th_shortened(const char *text, size_t room) {
    struct th_label label;
    size_t length = strlen(text);
    assert(room > 3 && room < sizeof label.text);
    if (length <= room) {
        memcpy(label.text, text, length + 1);
        return label;
    }
    size_t head = (room - 3) / 2, tail = length - (room - 3 - head);
    while (head > 0 && continues_character(text[head]))
        head--;
    while (continues_character(text[tail]))
        tail++;
    snprintf(label.text, sizeof label.text, "%.*s...%s", (int)head, text, text + tail);
    return label;
}

/* ---- Sources ---- */

struct th_label th_source_text(const struct th_cell *cell) {
    struct th_label label;
    stpcpy(stpcpy(label.text, th_origin_name(cell->source)), cell->under_translation ? "*" : "");
    return label;
}

int th_coverage_percent(const struct th_cell *cell) {
    return (int)MIN(100 * cell->coverage, 99);
}

void th_table_sources(const struct th_table *table, struct th_cell *common) {
    memset(common, 0, table->columns.count * sizeof *common);
    FOR_EACH (cell, table->cells)
        if (cell->kind == CELL_SOURCE)
            return;
    const struct th_row *row = table->rows.at;
    FOR_EACH (cell, table->cells) {
        while (row + 1 < table->rows.at + table->rows.count &&
               row[1].first_cell <= cell - table->cells.at)
            row++;
        struct th_cell *column = &common[cell->column];
        if (cell->source == ORIGIN_NONE)
            continue;
        bool is_first = column->kind == CELL_EMPTY;
        bool keeps_note = column->note == cell->note || (row->kind == ROW_TOTAL && cell->note);
        const char *note = is_first ? cell->note : keeps_note ? column->note : NULL;
        if (is_first || (!th_is_known(column->value) && th_is_known(cell->value)))
            *column = *cell;
        column->note = note;
    }
}

/* ---- Plots ---- */

static const char *bar(double value, double low, double high, bool has_blocks) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    double share = high > low ? (value - low) / (high - low) : 0.5;
    size_t top = LENGTH(blocks) - 1;
    size_t level = value > 0 ? (size_t)MAX(ceil(share * (double)top), 1) : 0;
    return (has_blocks ? blocks : letters)[level];
}

static void put_histogram(const struct th_wholes *bins, bool has_blocks, char *text) {
    size_t count = MIN(bins->count, MAX_HISTOGRAM_BINS);
    uint64_t most = 1;
    for (size_t i = 0; i < count; i++)
        most = MAX(most, bins->at[i]);
    for (size_t i = 0; i < count; i++)
        text = stpcpy(text, bar((double)bins->at[i], 0, (double)most, has_blocks));
}

/* NAN if no value from `first` to before `end` is known. */
static double furthest_from(double median, const struct th_number *first,
                            const struct th_number *end) {
    double furthest = NAN;
    for (; first < end; first++)
        if (th_is_known(*first) &&
            (isnan(furthest) || fabs(th_real_of(*first) - median) > fabs(furthest - median)))
            furthest = th_real_of(*first);
    return furthest;
}

static void put_course(const struct th_numbers *values, size_t width, bool has_blocks, char *text) {
    size_t count = values->count, known = 0, bars = MIN(count, MIN(width, MAX_HISTOGRAM_BINS));
    double *sorted = th_needed(calloc(count + 1, sizeof *sorted));
    if (!sorted)
        return;
    FOR_EACH (value, *values)
        if (th_is_known(*value))
            sorted[known++] = th_real_of(*value);
    th_sort_values(sorted, known);
    for (size_t i = 0; i < bars; i++) {
        double value = furthest_from(sorted[known / 2], values->at + i * count / bars,
                                     values->at + (i + 1) * count / bars);
        text = stpcpy(text, isnan(value) || !known
                                ? "?"
                                : bar(value, sorted[0], sorted[known - 1], has_blocks));
    }
    free(sorted);
}

struct th_label th_plot_text(const struct th_cell *cell, size_t width, bool has_blocks) {
    struct th_label label = {""};
    if (cell->kind == CELL_HISTOGRAM)
        put_histogram(cell->bins, has_blocks, label.text);
    else
        put_course(cell->course, width, has_blocks, label.text);
    return label;
}
