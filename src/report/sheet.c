#include "report/sheet.h"

#include "base/shortage.h"
#include "base/text.h"
#include "report/markdown.h"
#include "result/document.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BOLD "\033[1m"
#define FAINT "\033[2m"
#define PLAIN "\033[0m"

enum {
    LINE_WIDTH = 100,
    WIDEST_COLUMN = 60, /* a longer cell pushes the rest of its own row aside */
};

bool th_wants_colour(FILE *stream) {
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(refusal && *refusal) && terminal &&
           strcmp(terminal, "dumb") != 0;
}

static const char *text_at(const json_t *list, size_t index) {
    return json_string_value(json_array_get(list, index)) ?: "";
}

static void set_style(const struct th_sheet *sheet, const char *style) {
    if (sheet->has_colour)
        fputs(style, sheet->stream);
}

void th_sheet_heading(struct th_sheet *sheet, const char *text) {
    json_auto_t *safe = th_json_visible(text);
    text = json_string_value(safe) ?: "";
    if (sheet->is_markdown) {
        fputs("### ", sheet->stream);
        th_put_markdown(text, sheet->stream);
    } else {
        set_style(sheet, BOLD);
        fputs(text, sheet->stream);
        set_style(sheet, PLAIN);
    }
    fputs("\n\n", sheet->stream);
}

/* The length of the next word. A command in backquotes is one word, so that it can be copied. */
static size_t word_length(const char *text) {
    size_t length = 0;
    for (bool is_quoted = false; text[length] && (is_quoted || text[length] != ' '); length++)
        is_quoted ^= text[length] == '`';
    return length;
}

static void put_wrapped(const char *label, const char *text, FILE *stream) {
    size_t margin = 2 + strlen(label), column = margin;
    fprintf(stream, "  %s", label);
    while (*(text += strspn(text, " "))) {
        size_t length = word_length(text);
        if (column > margin && column + 1 + length > LINE_WIDTH) {
            fprintf(stream, "\n%*s", (int)margin, "");
            column = margin;
        }
        column += (size_t)fprintf(stream, "%s%.*s", column > margin ? " " : "", (int)length, text);
        text += length;
    }
    fputc('\n', stream);
}

void th_sheet_paragraph(struct th_sheet *sheet, const char *label, const char *text) {
    json_auto_t *safe = th_json_visible(text);
    text = json_string_value(safe) ?: "";
    if (sheet->is_markdown) {
        th_put_markdown(label, sheet->stream);
        if (*label)
            th_put_markdown(text, sheet->stream);
        else
            th_put_markdown_line(text, sheet->stream);
        fputs("\n\n", sheet->stream);
    } else {
        put_wrapped(label, text, sheet->stream);
    }
}

size_t th_sheet_footnote(struct th_sheet *sheet, const char *text) {
    if (!sheet->footnotes)
        sheet->footnotes = json_object();
    size_t next = sheet->footnotes_printed + json_object_size(sheet->footnotes) + 1;
    if (!json_object_get(sheet->footnotes, text))
        json_object_set_new_nocheck(sheet->footnotes, text, th_json_number(next));
    return (size_t)json_integer_value(json_object_get(sheet->footnotes, text));
}

void th_sheet_print_footnotes(struct th_sheet *sheet) {
    for (void *at = json_object_iter(sheet->footnotes); at;
         at = json_object_iter_next(sheet->footnotes, at)) {
        char label[32];
        snprintf(label, sizeof label, "[%zu] ", ++sheet->footnotes_printed);
        th_sheet_paragraph(sheet, label, json_object_iter_key(at));
    }
    json_decref(sheet->footnotes);
    sheet->footnotes = NULL;
}

void th_table_column(struct th_sheet_table *table, enum th_align align, const char *heading,
                     const char *subheading) {
    if (table->column_count == 0) {
        table->headings = json_array();
        table->subheadings = json_array();
        table->cells = json_array();
    }
    table->aligns[table->column_count++] = align;
    json_array_append_new(table->headings, th_json_visible(heading));
    json_array_append_new(table->subheadings, th_json_visible(subheading));
}

void th_table_cell(struct th_sheet_table *table, const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    json_array_append_new(table->cells, length < 0 ? th_needed(NULL) : th_json_visible(text));
    if (length >= 0)
        free(text);
}

void th_table_title(struct th_sheet_table *table, const char *text) {
    th_table_cell(table, "%s", text);
    for (size_t i = 1; i < table->column_count; i++)
        json_array_append_new(table->cells, json_null());
}

static void widen(size_t *widths, size_t column_count, const json_t *cells) {
    for (size_t i = 0; i < json_array_size(cells); i++) {
        bool is_title = json_is_null(json_array_get(cells, i + 1));
        size_t width = is_title ? 0 : th_text_width(text_at(cells, i));
        widths[i % column_count] = MAX(widths[i % column_count], MIN(width, WIDEST_COLUMN));
    }
}

bool th_table_fits(const struct th_sheet_table *table, const struct th_sheet *sheet) {
    size_t widths[MAX_COLUMNS] = {0}, total = 0;
    widen(widths, table->column_count, table->headings);
    widen(widths, table->column_count, table->subheadings);
    widen(widths, table->column_count, table->cells);
    for (size_t i = 0; i < table->column_count; i++)
        total += 2 + widths[i];
    return sheet->is_markdown || total <= LINE_WIDTH;
}

/* Padding is owed until there is text to follow it, so that no line ends in spaces. */
static void put_row(const struct th_sheet_table *table, const size_t *widths, const json_t *cells,
                    size_t first, FILE *stream) {
    size_t owed = 0;
    for (size_t i = 0; i < table->column_count; i++) {
        const char *text = text_at(cells, first + i);
        size_t width = th_text_width(text), length = strlen(text);
        size_t padding = widths[i] - MIN(widths[i], width), shown = length;
        while (shown > 0 && text[shown - 1] == ' ')
            shown--;
        /* A column without a heading holds the units of the one before. */
        owed += i > 0 && !*text_at(table->headings, i) ? 1 : 2;
        owed += table->aligns[i] == ALIGN_RIGHT ? padding : 0;
        if (shown > 0) {
            fprintf(stream, "%*s%.*s", (int)owed, "", (int)shown, text);
            owed = 0;
        }
        owed += length - shown + (table->aligns[i] == ALIGN_LEFT ? padding : 0);
    }
}

static void put_styled_row(const struct th_sheet_table *table, const size_t *widths,
                           const json_t *cells, size_t first, const struct th_sheet *sheet,
                           const char *style) {
    set_style(sheet, style);
    put_row(table, widths, cells, first, sheet->stream);
    set_style(sheet, *style ? PLAIN : "");
    fputc('\n', sheet->stream);
}

static void put_rule(const struct th_sheet_table *table, const size_t *widths,
                     const struct th_sheet *sheet) {
    set_style(sheet, FAINT);
    fputs("  ", sheet->stream);
    for (size_t i = 0; i < table->column_count; i++)
        for (size_t dashes = widths[i] + (i > 0) + (i > 0 && *text_at(table->headings, i));
             dashes--;)
            fputc('-', sheet->stream);
    set_style(sheet, PLAIN);
    fputc('\n', sheet->stream);
}

static void print_aligned(const struct th_sheet_table *table, const struct th_sheet *sheet) {
    size_t widths[MAX_COLUMNS] = {0}, columns = table->column_count;
    widen(widths, columns, table->subheadings);
    bool has_subheadings = false;
    for (size_t i = 0; i < columns; i++)
        has_subheadings |= widths[i] > 0;
    widen(widths, columns, table->headings);
    widen(widths, columns, table->cells);

    put_styled_row(table, widths, table->headings, 0, sheet, BOLD);
    if (has_subheadings)
        put_styled_row(table, widths, table->subheadings, 0, sheet, FAINT);
    put_rule(table, widths, sheet);
    for (size_t first = 0; first < json_array_size(table->cells); first += columns) {
        if (table->ends_with_total && first + columns == json_array_size(table->cells))
            put_rule(table, widths, sheet);
        put_styled_row(table, widths, table->cells, first, sheet, "");
    }
}

static void print_markdown(const struct th_sheet_table *table, FILE *stream) {
    for (size_t i = 0; i < table->column_count; i++) {
        const char *subheading = text_at(table->subheadings, i);
        fputs("| ", stream);
        th_put_markdown(text_at(table->headings, i), stream);
        fputs(*subheading ? " (" : "", stream);
        th_put_markdown(subheading, stream);
        fputs(*subheading ? ") " : " ", stream);
    }
    fputs("|\n", stream);
    for (size_t i = 0; i < table->column_count; i++)
        fputs(table->aligns[i] == ALIGN_RIGHT ? "| ---: " : "| :--- ", stream);
    fputs("|\n", stream);
    for (size_t i = 0; i < json_array_size(table->cells); i++) {
        fputs("| ", stream);
        th_put_markdown(text_at(table->cells, i), stream);
        fputs((i + 1) % table->column_count ? " " : " |\n", stream);
    }
}

void th_table_print(struct th_sheet_table *table, struct th_sheet *sheet) {
    if (table->column_count > 0 && json_array_size(table->cells) > 0) {
        if (sheet->is_markdown)
            print_markdown(table, sheet->stream);
        else
            print_aligned(table, sheet);
        fputc('\n', sheet->stream);
    }
    th_table_discard(table);
}

void th_table_discard(struct th_sheet_table *table) {
    json_decref(table->headings);
    json_decref(table->subheadings);
    json_decref(table->cells);
    *table = (struct th_sheet_table){0};
}
