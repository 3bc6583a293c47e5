/* What draw_text.c, text_table.c and markdown.c share. */
#pragma once

#include "report/draw.h"

#define BOLD "\033[1m"
#define FAINT "\033[2m"
#define PLAIN "\033[0m"

enum { LINE_WIDTH = 100, GAP = 2 };

struct th_drawing {
    const struct th_view *view;
    struct th_text_style style;
    FILE *stream;
    struct th_text_index footnotes;
    uint32_t footnotes_drawn;
    bool has_mark, is_mark_explained;
};

static inline void th_set_style(const struct th_drawing *drawing, const char *style) {
    if (drawing->style.has_colour)
        fputs(style, drawing->stream);
}

/* Numbers the note, unless it is NULL, and adds that to `text`, as in " [2]". */
void th_append_footnote(struct th_drawing *drawing, const char *note, const char *before,
                        const char *after, char *text);

void th_draw_table(struct th_drawing *drawing, const struct th_table *table);

/* Text that stays text in GitHub's Markdown. It must have no control characters. */
void th_put_markdown(const char *text, FILE *stream);

/* The same at the start of a line, where it could also begin a list or a rule. */
void th_put_markdown_line(const char *text, FILE *stream);
