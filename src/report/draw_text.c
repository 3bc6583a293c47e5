#include "report/draw.h"

#include "base/shortage.h"
#include "base/text.h"
#include "report/cell_text.h"
#include "report/drawing.h"

#include <langinfo.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct th_text_style th_terminal_style(FILE *stream) {
    if (!isatty(fileno(stream)))
        return (struct th_text_style){0};
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    locale_t users = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
    struct th_text_style style = {
        .has_colour = !(refusal && *refusal) && terminal && strcmp(terminal, "dumb") != 0,
        .has_blocks = users && strcmp(nl_langinfo_l(CODESET, users), "UTF-8") == 0};
    if (users)
        freelocale(users);
    return style;
}

/* ---- Headings and paragraphs ---- */

static void draw_heading(const struct th_drawing *drawing, const char *text) {
    if (drawing->style.is_markdown) {
        fputs("### ", drawing->stream);
        th_put_markdown(text, drawing->stream);
    } else {
        th_set_style(drawing, BOLD);
        fputs(text, drawing->stream);
        th_set_style(drawing, PLAIN);
    }
    fputs("\n\n", drawing->stream);
}

/* The length of the next word. A command in backquotes is one word, so that it can be copied. */
static size_t word_length(const char *text) {
    size_t length = 0;
    for (bool is_quoted = false; text[length] && (is_quoted || text[length] != ' '); length++)
        is_quoted ^= text[length] == '`';
    return length;
}

static void put_wrapped(const char *label, const char *text, FILE *stream) {
    size_t margin = GAP + strlen(label), column = margin;
    fprintf(stream, "%*s%s", GAP, "", label);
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

static void draw_paragraph(const struct th_drawing *drawing, const char *label, const char *text) {
    if (!drawing->style.is_markdown) {
        put_wrapped(label, text, drawing->stream);
        return;
    }
    th_put_markdown(label, drawing->stream);
    (*label ? th_put_markdown : th_put_markdown_line)(text, drawing->stream);
    fputs("\n\n", drawing->stream);
}

static void draw_note(const struct th_drawing *drawing, const struct th_block *note) {
    char label[64];
    snprintf(label, sizeof label, "%s%s", note->label ?: "", note->label ? ": " : "");
    draw_paragraph(drawing, label, note->text);
}

static void explain_mark(struct th_drawing *drawing) {
    const char *remedy = drawing->view->mark_remedy;
    for (uint32_t i = 0; remedy && i < drawing->footnotes.count; i++)
        remedy = strstr(drawing->footnotes.at[i], remedy) ? NULL : remedy;
    char text[512];
    snprintf(text, sizeof text, "%s%s%s", drawing->view->mark_meaning ?: PLAIN_MARK_MEANING,
             remedy ? "; " : "", remedy ?: "");
    draw_paragraph(drawing, "* ", text);
    drawing->is_mark_explained = true;
}

/* A remedy follows a semicolon. A long one is given once, and later footnotes point to it. */
static void draw_footnote(const struct th_drawing *drawing, uint32_t index) {
    enum { LONG_REMEDY = 60, LONGEST_CAUSE = 400 };
    const char *text = drawing->footnotes.at[index], *remedy = strstr(text, "; ");
    char label[32], brief[LONGEST_CAUSE + 32];
    if (remedy && strlen(remedy) >= LONG_REMEDY && remedy - text <= LONGEST_CAUSE) {
        uint32_t first = 0;
        while (!strstr(drawing->footnotes.at[first], remedy))
            first++;
        snprintf(brief, sizeof brief, "%.*s; see [%u]", (int)(remedy - text), text, first + 1);
        text = first < index ? brief : text;
    }
    snprintf(label, sizeof label, "[%u] ", index + 1);
    draw_paragraph(drawing, label, text);
}

/* Gives whether it drew any. */
static bool draw_footnotes(struct th_drawing *drawing) {
    bool has_any = drawing->footnotes_drawn < drawing->footnotes.count ||
                   (drawing->has_mark && !drawing->is_mark_explained);
    if (drawing->has_mark && !drawing->is_mark_explained)
        explain_mark(drawing);
    while (drawing->footnotes_drawn < drawing->footnotes.count)
        draw_footnote(drawing, drawing->footnotes_drawn++);
    return has_any;
}

/* Figures of one source that follow each other name it once, after the last. */
static void put_in_words(struct th_drawing *drawing, const struct th_table *table, FILE *stream) {
    const struct th_cell *end = table->cells.at + table->cells.count;
    FOR_EACH (cell, table->cells) {
        const struct th_column *column = table->columns.at;
        while (column->id != cell->column)
            column++;
        char footnote[32] = "";
        th_append_footnote(drawing, cell->note, " ", "", footnote);
        drawing->has_mark |= cell->under_translation;
        if (th_is_known(cell->value))
            fprintf(stream, "%s ", th_amount_text(cell->value, cell->unit).text);
        fputs(column->heading ?: "", stream);
        if (cell->is_scaled)
            fprintf(stream, " from %d%%", th_coverage_percent(cell));
        fputs(footnote, stream);
        if (cell + 1 < end && cell[1].source == cell->source &&
            cell[1].under_translation == cell->under_translation)
            fputs(", ", stream);
        else
            fprintf(stream, " (%s)%s", th_source_text(cell).text, cell + 1 < end ? "; " : "");
    }
}

static void draw_in_words(struct th_drawing *drawing, const struct th_table *table) {
    char *text;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (!stream)
        return;
    put_in_words(drawing, table, stream);
    fclose(stream);
    draw_note(drawing, &(struct th_block){.label = table->name, .text = text ?: ""});
    free(text);
}

void th_draw_text(const struct th_view *view, struct th_text_style style, FILE *stream) {
    struct th_drawing drawing = {view, style, .stream = stream};
    bool follows_note = false;
    FOR_EACH (block, view->blocks) {
        bool is_heading = block->kind == BLOCK_TITLE || block->kind == BLOCK_HEADING;
        bool is_table = block->kind == BLOCK_TABLE && block->table->cells.count > 0;
        if (is_table && block->table->form == FORM_WORDS) {
            draw_in_words(&drawing, block->table);
            follows_note = true;
            continue;
        }
        if (is_heading || is_table || block->kind == BLOCK_BREAK)
            fputs(follows_note && !style.is_markdown ? "\n" : "", stream);
        if (is_heading || is_table || block->kind == BLOCK_NOTE)
            follows_note = block->kind == BLOCK_NOTE;
        if (is_heading)
            draw_heading(&drawing, block->text);
        else if (is_table)
            th_draw_table(&drawing, block->table);
        else if (block->kind == BLOCK_NOTE)
            draw_note(&drawing, block);
        else if (block->kind == BLOCK_FOOTNOTES)
            follows_note |= draw_footnotes(&drawing);
    }
    draw_footnotes(&drawing);
    th_text_index_free(&drawing.footnotes);
}
