/* Writing records as JSON, by their shapes. The text is ASCII, whatever the record holds. */
#pragma once

#include "result/fields.h"

/* A result of more than this many MiB is neither saved nor read. */
enum { RESULT_LIMIT_MIB = 512 };

/* To the file `path`, whole or not at all; or to `stream`, if that is not NULL. */
int th_json_write(const struct th_shape *shape, const void *record, const char *path, FILE *stream);

/* Makes the result fit in `limit` bytes. Its profile gives up lists if need be, with a warning. */
int th_json_fit(struct th_result *result, size_t limit);

/* These need the C locale, and allocate nothing. */
void th_json_put_record(const struct th_shape *shape, const void *record, FILE *stream);
void th_json_put_number(struct th_number number, FILE *stream);

/* Bytes that are not UTF-8 are spelled out, as in \xff. */
void th_json_put_text(const char *text, FILE *stream);
