/* Reading JSON into records, by their shapes. Only the tool does this, so the library needs no JSON
 * parser. */
#pragma once

#include "result/json_write.h"

/* Limits on what is read: how deep it nests, and how many events one set of figures has. */
enum { JSON_LIMIT_DEPTH = 64, JSON_LIMIT_NAMES = 1000 };

/* Reads a saved result, and checks all that the views rely on. "-" is standard input. The error
 * names the file and the cause. After a failure there is nothing to close.
 *
 * Equal lists of figures may be one borrowed list (arena.h). Change one only with th_figures_set()
 * or th_figures_remove(), which copy it first, or in a copy of its record. */
int th_result_read(const char *path, struct th_result *result);

/* The same, to save memory. A field of records that is not wanted is left out, once its types have
 * been checked. `wants` may be NULL, for all. */
int th_result_read_only(const char *path, th_field_filter *wants, struct th_result *result);

/* The rules of a result that its shapes cannot state, which those two apply. */
int th_result_check(const struct th_result *result);

/* Fills a zeroed record from the one document in `stream`. */
int th_json_read(FILE *stream, struct th_arena *arena, const struct th_shape *shape, void *record);
