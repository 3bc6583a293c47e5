/* What the reader of a diff should know, though it stops no gate. */
#pragma once

#include "base/common.h"

#include <jansson.h>

/* Adds to the diff's "notes", unless it is there already. */
PRINTF(2) void th_diff_note(json_t *diff, const char *format, ...);

void th_note_results(json_t *diff, const json_t *old, const json_t *new);
void th_note_subjects(json_t *diff, const json_t *old, const json_t *new);
void th_note_figures(json_t *diff, const char *event, const json_t *old, const json_t *new);
