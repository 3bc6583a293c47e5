/* The page's data: JSON that is safe inside a <script> element, and that JavaScript reads without
 * loss. assets/contents.d.ts describes it. A call that runs out of memory notes a shortage. */
#pragma once

#include "report/cell_text.h"

/* Start it at zero, but for its stream. */
struct script {
    FILE *stream;
    const struct th_profile *profile; /* of the view in hand, or NULL */
    bool needs_comma;
    /* What the cells of the section in hand refer to by number. */
    struct th_rows looks;
    struct th_text_index footnotes, units;
    bool has_mark;
};

/* ---- Values ----
 * `key` is NULL in a list. In an object, a value that is NULL, absent or false is left out. */

/* `bracket` is one of "{[", and then of "}]". */
void script_open(struct script *script, const char *key, char bracket);
void script_close(struct script *script, char bracket);

/* Control characters are spelled out, as in a table. */
void script_text(struct script *script, const char *key, const char *text);
void script_texts(struct script *script, const char *key, struct th_texts texts);

/* An integer that a double cannot hold becomes a string of its digits. */
void script_number(struct script *script, const char *key, struct th_number number);
void script_numbers(struct script *script, const char *key, struct th_numbers numbers);
void script_whole(struct script *script, const char *key, uint64_t whole);
void script_three(struct script *script, uint64_t first, uint64_t second, uint64_t third);
void script_flag(struct script *script, const char *key, bool is_set);

/* ---- Cells ---- */

/* The note's number in this section. It must last until the section ends. */
void script_footnote(struct script *script, const char *key, const char *note);

/* `cell` may be NULL. `common` is what its column's heading says already (th_table_sources). */
void script_cell(struct script *script, const char *key, const struct th_cell *cell,
                 const struct th_cell *common);

/* A function's name as a terminal has it, or shorter. */
struct th_label script_short_symbol(const char *name);

/* The same in a cell, which keeps the whole name too. */
void script_symbol_cell(struct script *script, const struct th_cell *cell);

/* Adds to a section's object the looks, footnotes and mark that its cells used, and forgets them.
 */
void script_end_section(struct script *script, const char *mark_meaning);
