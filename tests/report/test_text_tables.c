/* Properties of the text drawer, on random tables. Widths come from the C library here. */
#include "report/cell_text.h"
#include "report/draw.h"
#include "support/shell.h"
#include "support/testing.h"

#include <inttypes.h>
#include <locale.h>
#include <stdlib.h>
#include <wchar.h>

enum { TRIALS = 1500, MOST_ROWS = 12, MOST_COLUMNS = 20, LINE_WIDTH = 100 };

/* The drawer shortens a name to this, but leaves 12 columns of it however deep it is. */
enum { SHORT_NAME = 24, SHORTEST_TEXT = 12, DEEPEST_INDENT = 24 };

struct trial {
    uint64_t seed;
    size_t rows, columns;
    char names[MOST_ROWS][400], headings[MOST_COLUMNS][64];
    uint32_t depths[MOST_ROWS];
    bool is_optional[MOST_COLUMNS];
    uint64_t values[MOST_ROWS][MOST_COLUMNS]; /* each is different, or 0 for no cell */
};

static size_t width_of(const char *text) {
    wchar_t wide[2048];
    size_t length = mbstowcs(wide, text, LENGTH(wide));
    if (length >= LENGTH(wide))
        fail_msg("not UTF-8: %s", text);
    return (size_t)wcswidth(wide, length);
}

static void add_letters(char *text, uint32_t count, uint64_t *seed) {
    static const char *const letters[] = {"a", "b", "_", "é", "日", "𝄞"};
    uint32_t kinds = random_below(seed, 2) ? 3 : LENGTH(letters);
    for (text += strlen(text); count > 0; count--)
        text = stpcpy(text, letters[random_below(seed, kinds)]);
}

/* The values are under a million, and so are never rounded. */
static void make_trial(struct trial *trial, uint64_t seed) {
    *trial = (struct trial){.seed = seed};
    trial->rows = 1 + random_below(&seed, MOST_ROWS);
    trial->columns = 1 + random_below(&seed, random_below(&seed, 2) ? 8 : MOST_COLUMNS);
    for (size_t column = 0; column < trial->columns; column++) {
        sprintf(trial->headings[column], "c%zu", column);
        add_letters(trial->headings[column], random_below(&seed, 8), &seed);
        trial->is_optional[column] = column > 0 && random_below(&seed, 3) == 0;
    }
    uint32_t longest = random_below(&seed, 2) ? 20 : 90, deepest = 1 + random_below(&seed, 16);
    for (size_t row = 0; row < trial->rows; row++) {
        sprintf(trial->names[row], "r%02zu", row);
        add_letters(trial->names[row], random_below(&seed, longest), &seed);
        trial->depths[row] = random_below(&seed, deepest);
        for (size_t column = 0; column < trial->columns; column++)
            if (row == 0 || column == 0 || random_below(&seed, 5) > 0)
                trial->values[row][column] = (100 + row) * 1000 + 100 + column;
    }
}

/* The caller frees it. */
static char *drawn(const struct trial *trial, enum th_media medium) {
    static const char *const groups[] = {NULL, "g", "h"};
    struct th_view view = {.medium = medium};
    struct th_table *table = th_view_table(&view, IN_TEXT, "t");
    for (size_t row = 0; row < trial->rows; row++) {
        th_table_row(table, ROW(IN_TEXT, .depth = trial->depths[row]));
        th_put(table, COLUMN("name", IN_TEXT), th_text_cell(trial->names[row]));
        for (size_t i = 0; i < trial->columns; i++)
            th_put(table,
                   COLUMN(trial->headings[i], IN_TEXT, .group = groups[i % 3],
                          .drop = trial->is_optional[i] ? DROP_FIRST + (trial->seed + i) % 3
                                                        : DROP_NEVER),
                   th_amount_cell(
                       trial->values[row][i] ? th_whole(trial->values[row][i]) : NO_NUMBER, NULL));
    }
    char *text;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    assert_non_null(stream);
    th_draw_text(&view, (struct th_text_style){0}, stream);
    fclose(stream);
    assert_int_equal(th_view_check(&view), 0);
    th_view_close(&view);
    return text;
}

/* Each is there once, on a line that starts with its row's name. */
static void assert_has_cells(const struct trial *trial, const char *text, bool with_optional) {
    for (size_t row = 0; row < trial->rows; row++) {
        for (size_t column = 0; column < trial->columns; column++) {
            uint64_t value = trial->values[row][column];
            char digits[32];
            sprintf(digits, " %" PRIu64 ",%" PRIu64, value / 1000, value % 1000);
            if (!value || (trial->is_optional[column] && !with_optional))
                continue;
            if (occurrences(text, digits) != 1)
                fail_msg("seed %" PRIu64 ":%s is not once in:\n%s", trial->seed, digits, text);
            const char *line =
                (char *)memrchr(text, '\n', (size_t)(strstr(text, digits) - text)) + 1;
            assert_memory_equal(line + strspn(line, " "), trial->names[row], 3);
        }
    }
}

static size_t widest_line(char *text, size_t *tables) {
    size_t widest = *tables = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        widest = MAX(widest, width_of(line));
        *tables += strncmp(line, "  ---", 5) == 0;
        assert_false(*line && line[strlen(line) - 1] == ' ');
    }
    return widest;
}

/* With no optional column, and with names as short as they get. */
static size_t least_width(const struct trial *trial) {
    size_t width = strlen("name");
    for (size_t row = 0; row < trial->rows; row++) {
        size_t indent = MIN(2 * trial->depths[row], DEEPEST_INDENT);
        width = MAX(width, MIN(indent + width_of(trial->names[row]),
                               MAX(SHORT_NAME, indent + SHORTEST_TEXT)));
    }
    for (size_t i = 0; i < trial->columns; i++)
        if (!trial->is_optional[i])
            width += 2 + MAX(width_of(trial->headings[i]), strlen("100,100"));
    return 2 + width;
}

static void need_unicode(void) {
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        skip_because("the C.UTF-8 locale is not installed");
}

static void a_brief_table_keeps_its_cells_and_is_one_table_if_it_can_be(void **state) {
    (void)state;
    need_unicode();
    size_t whole = 0;
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct trial trial;
        make_trial(&trial, seed);
        char *text = drawn(&trial, IN_BRIEF), *lines = strdup(text);
        assert_has_cells(&trial, text, false);
        size_t tables, widest = widest_line(lines, &tables);
        if (widest > LINE_WIDTH || (least_width(&trial) <= LINE_WIDTH && tables != 1))
            fail_msg("seed %" PRIu64 " does not fit:\n%s", seed, text);
        whole += tables == 1;
        free(text);
        free(lines);
    }
    assert_between(whole, TRIALS / 2.0, TRIALS * 0.95);
}

static void a_verbose_table_has_every_cell_and_whole_names(void **state) {
    (void)state;
    need_unicode();
    for (uint64_t seed = 0; seed < TRIALS; seed++) {
        struct trial trial;
        make_trial(&trial, seed);
        char *text = drawn(&trial, IN_VERBOSE);
        assert_has_cells(&trial, text, true);
        for (size_t row = 0; row < trial.rows; row++)
            assert_contains(text, trial.names[row]);
        free(text);
    }
}

/* Eighths and sixteenths include exact ties. */
static void amounts_are_rounded_as_printf_rounds_them(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 200000; i++) {
        double real = i % 2 ? (1 + random_below(&seed, 15990)) / 16.0
                            : (10 + random_below(&seed, 9990000)) / 1e4;
        char expected[32];
        snprintf(expected, sizeof expected, "%.*f",
                 real < 9.9995   ? 3
                 : real < 99.995 ? 2
                                 : 1,
                 real);
        assert_string_equal(th_amount_text(th_real(real), NULL).text, expected);
    }
    assert_string_equal(th_whole_text(0).text, "0");
    assert_string_equal(th_whole_text(UINT64_MAX).text, "18,446,744,073,709,551,615");
    assert_string_equal(th_amount_text(th_real(-1234.5), NULL).text, "-1,234");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_brief_table_keeps_its_cells_and_is_one_table_if_it_can_be),
        cmocka_unit_test(a_verbose_table_has_every_cell_and_whole_names),
        cmocka_unit_test(amounts_are_rounded_as_printf_rounds_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
