/* Names in formats that have no quoting. */
#pragma once

#include <stdio.h>

/* Writes `text` as a table has it, and also spells out, as in \x3b, each of `separators` and any
 * space that a reader would drop or would take for the start of a count. */
void th_put_name(const char *text, const char *separators, FILE *stream);

/* The same as a string, for the caller to free; or NULL. */
char *th_spell_name(const char *text, const char *separators);
