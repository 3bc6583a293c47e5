/* Drawing a view as aligned text for a terminal, as Markdown, or as CSV. Each needs the C locale.
 */
#pragma once

#include "report/view.h"

/* Zeroed, it is plain ASCII text. */
struct th_text_style {
    bool is_markdown, has_colour;
    bool has_blocks; /* plots may use block characters */
};

/* Colour and blocks, if `stream` is a terminal whose user and locale allow them. */
struct th_text_style th_terminal_style(FILE *stream);

/* A want of memory is noted as a shortage. */
void th_draw_text(const struct th_view *view, struct th_text_style style, FILE *stream);

/* With a line for each cell. It allocates nothing. */
void th_draw_csv(const struct th_view *view, FILE *stream);
