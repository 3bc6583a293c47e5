/* Jansson's calls that allocate, with a failure for want of memory noted as a shortage
 * (shortage.h). The build includes this at the top of each file of the library, so that no call is
 * missed. json_set_alloc_funcs() would be simpler, but the allocator is the whole program's, and
 * the program may use Jansson too. The tool watches malloc() itself, in tool/cli/allocator.c. */
#pragma once

#include "base/shortage.h"

#include <jansson.h>

/* Each returns what Jansson did. A failure that bad arguments explain is no shortage. */
json_t *th_watch_real(double number);
json_t *th_watch_string(const char *text);
json_t *th_watch_stringn(const char *text, size_t length);
PRINTF(1) json_t *th_watch_sprintf(const char *format, ...);
__attribute__((format(printf, 1, 0))) json_t *th_watch_vsprintf(const char *format, va_list values);
json_t *th_watch_pack(const char *format, ...);
json_t *th_watch_copy(json_t *value);
json_t *th_watch_deep_copy(const json_t *value);
int th_watch_set(json_t *object, const char *key, json_t *value);
int th_watch_set_nocheck(json_t *object, const char *key, json_t *value);
int th_watch_update(int (*update)(json_t *, json_t *), json_t *target, json_t *other);
int th_watch_update_missing(json_t *object, json_t *other);
int th_watch_append(json_t *array, json_t *value);
int th_watch_insert(json_t *array, size_t index, json_t *value);
int th_watch_dump(const json_t *value, json_dump_callback_t put, void *context, size_t flags);
int th_watch_dumpf(const json_t *value, FILE *stream, size_t flags);
char *th_watch_dumps(const json_t *value, size_t flags);

#define json_object() ((json_t *)th_needed(json_object()))
#define json_array() ((json_t *)th_needed(json_array()))
#define json_integer(number) ((json_t *)th_needed(json_integer(number)))
#define json_real(...) th_watch_real(__VA_ARGS__)
#define json_string(...) th_watch_string(__VA_ARGS__)
#define json_stringn(...) th_watch_stringn(__VA_ARGS__)
#define json_string_nocheck(...) ((json_t *)th_needed(json_string_nocheck(__VA_ARGS__)))
#define json_stringn_nocheck(...) ((json_t *)th_needed(json_stringn_nocheck(__VA_ARGS__)))
#define json_sprintf(...) th_watch_sprintf(__VA_ARGS__)
#define json_vsprintf(...) th_watch_vsprintf(__VA_ARGS__)
#define json_pack(...) th_watch_pack(__VA_ARGS__)
#define json_copy(...) th_watch_copy(__VA_ARGS__)
#define json_deep_copy(...) th_watch_deep_copy(__VA_ARGS__)
#define json_object_set_new(...) th_watch_set(__VA_ARGS__)
#define json_object_set(object, key, ...) th_watch_set(object, key, json_incref(__VA_ARGS__))
#define json_object_set_new_nocheck(...) th_watch_set_nocheck(__VA_ARGS__)
#define json_object_set_nocheck(object, key, ...)                                                  \
    th_watch_set_nocheck(object, key, json_incref(__VA_ARGS__))
#define json_object_update(...) th_watch_update(json_object_update, __VA_ARGS__)
#define json_object_update_new(...) th_watch_update(json_object_update_new, __VA_ARGS__)
#define json_object_update_missing(...) th_watch_update_missing(__VA_ARGS__)
#define json_array_extend(...) th_watch_update(json_array_extend, __VA_ARGS__)
#define json_array_append_new(...) th_watch_append(__VA_ARGS__)
#define json_array_append(array, ...) th_watch_append(array, json_incref(__VA_ARGS__))
#define json_array_insert_new(...) th_watch_insert(__VA_ARGS__)
#define json_dump_callback(...) th_watch_dump(__VA_ARGS__)
#define json_dumpf(...) th_watch_dumpf(__VA_ARGS__)
#define json_dumps(...) th_watch_dumps(__VA_ARGS__)
