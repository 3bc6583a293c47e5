/* Building the result document, and reading its values. docs/results.md describes it. */
#pragma once

#include "count/events/count.h"
#include "machine/caches.h"
#include "result/fields.h"
#include "result/result.h"

#include <jansson.h>
#include <sys/types.h>

/* Between a typed record and a JSON tree, for the parts that still use one. Nothing is checked. */
json_t *th_record_to_json(const struct th_shape *shape, const void *record);
void th_record_from_json(struct th_arena *arena, const struct th_shape *shape, const json_t *json,
                         void *record);

/* Runs statements on `document`, a tree made from the result, and takes their changes back. */
#define WITH_DOCUMENT(result, ...)                                                                 \
    do {                                                                                           \
        json_auto_t *document = th_record_to_json(&th_result_shape, result);                       \
        __VA_ARGS__;                                                                               \
        th_result_close(result);                                                                   \
        th_record_from_json(&(result)->arena, &th_result_shape, document, result);                 \
    } while (0)

enum { WIDEST_PLOT = 40 }; /* in bars, and so the most bins that a histogram may have */

/* A result that so far describes only the machine and the command, whose words end with NULL. */
json_t *th_document_new(char *const *command);

/* The same, with the command line of a running process. */
json_t *th_document_of_process(pid_t pid);
json_t *th_document_of_this_process(void);

/* Sets its "cache_model", unless the geometry is zero or it has one. */
void th_document_set_model(json_t *result, const struct tr_geometry *geometry);

/* Adds to the result's "warnings", unless it is there already. */
PRINTF(2) void th_document_warn(json_t *result, const char *format, ...);

/* Any bytes as a string. Those that are not UTF-8 are spelled out, as in \xff. NULL, as from a
 * call that had no memory, gives NULL. */
json_t *th_json_text(const char *text);

/* The same, with all that would steer a terminal spelled out too. */
json_t *th_json_visible(const char *text);

/* What `put` writes for the value, as a string. NULL without memory. */
json_t *th_json_printed(void (*put)(const json_t *, FILE *), const json_t *value);

json_t *th_json_number(uint64_t number);

/* These take over the reference to `value`. The list under `key` is made if it is not there. */
void th_json_set(json_t *object, const char *key, json_t *value);
bool th_json_append(json_t *object, const char *key, json_t *value);

json_t *th_json_count(const struct th_count *count);
json_t *th_json_counts(const struct th_count *counts, size_t total);
json_t *th_json_metric(const struct th_metric *metric, const struct th_ratio *ratio);

/* Sets the object's "counts", and its "metrics" if there are any. */
void th_json_set_figures(json_t *object, const struct th_count *counts, size_t total);
void th_json_set_metrics(json_t *object, const struct th_count *counts, size_t total);

/* The string under `key`, or "". */
const char *th_json_get_text(const json_t *object, const char *key);

/* A number that is known to be whole and not negative. Anything but a number gives 0. */
uint64_t th_json_whole(const json_t *value);
uint64_t th_json_get_whole(const json_t *object, const char *key);

/* What is under `key` in the object's `section`, or NULL. */
json_t *th_json_get_in(const json_t *object, const char *section, const char *key);

bool th_json_is_under_translation(const json_t *figure);

/* The rate of the result's ticks, or 0. */
double th_document_clock_hz(const json_t *result);

/* A long double holds any 64-bit count, on x86-64 and on arm64. */
long double th_json_exact(const json_t *number);
json_t *th_json_long_amount(long double amount);
