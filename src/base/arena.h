/* Memory for many small things that are all freed at once: records, texts and growing lists.
 *
 * A call that has no memory notes a shortage (shortage.h), and gives NULL, or "" for a text. So
 * code that fills an arena need only avoid following NULL. */
#pragma once

#include "base/rows.h"

#include <stdarg.h>
#include <stdio.h>

struct th_arena_space {
    char *next, *end;
};

/* Start it at zero. */
struct th_arena {
    struct th_arena_block *blocks;
    struct th_arena_space records, texts;
    size_t chunk_bytes;
    struct th_text_index interned;
};

void th_arena_free(struct th_arena *arena);

/* Zeroed, and aligned for any scalar of up to 8 bytes. */
void *th_arena_take(struct th_arena *arena, size_t bytes);

/* Points `pointer` at a new zeroed record, and gives that. */
#define TH_NEW(arena, pointer) ((pointer) = th_arena_take(arena, sizeof *(pointer)))

/* So many indexes, all NO_ROW. */
uint32_t *th_new_indexes(struct th_arena *arena, size_t count);

/* ---- Texts ----
 * An arena holds each distinct text once, so equal texts from one arena are equal pointers. */

/* A copy. NULL gives NULL. */
const char *th_text(struct th_arena *arena, const char *text);

PRINTF(2) const char *th_format(struct th_arena *arena, const char *format, ...);
__attribute__((format(printf, 2, 0))) const char *th_vformat(struct th_arena *arena,
                                                             const char *format, va_list arguments);

/* What `put` writes. */
const char *th_printed(struct th_arena *arena, void (*put)(const void *subject, FILE *stream),
                       const void *subject);

/* A copy with all that would steer a terminal, or is not UTF-8, spelled out as in \x1b. */
const char *th_visible(struct th_arena *arena, const char *text);

/* ---- Lists ----
 * A list starts at zero, and grows in one arena. Its items may move when it grows. If the struct is
 * copied, only one of the two may grow afterwards. A list with no room of its own, as when `at` is
 * borrowed, is copied before it grows. */

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define LIST_OF(type)                                                                              \
    {                                                                                              \
        type *at;                                                                                  \
        uint32_t count, room;                                                                      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

struct __attribute__((may_alias)) th_any_list LIST_OF(void);
struct th_texts LIST_OF(const char *);

bool th_same_texts(struct th_texts a, struct th_texts b);

/* Gives room for `room` items in all. Afterwards `at` is not NULL, even for no room. */
bool th_list_reserve(struct th_arena *arena, void *any, size_t item_bytes, size_t room);
#define TH_RESERVE(arena, list, room) th_list_reserve(arena, &(list), sizeof *(list).at, room)

/* Adds a zeroed item, and gives its address. */
void *th_list_add(struct th_arena *arena, void *any, size_t item_bytes);
#define TH_ADD(arena, list) ((__typeof__((list).at))th_list_add(arena, &(list), sizeof *(list).at))

/* Adds a value. */
#define TH_APPEND(arena, list, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(list).at) appended_ = __VA_ARGS__, *place_ = TH_ADD(arena, list);             \
        if (place_)                                                                                \
            *place_ = appended_;                                                                   \
    } while (0)

/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is the name of a variable */
#define FOR_EACH(item, list)                                                                       \
    for (__typeof__(*(list).at) *item = (list).at; item && item < (list).at + (list).count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

#define TH_SORT(list, compare)                                                                     \
    ((list).count > 1 ? qsort((list).at, (list).count, sizeof *(list).at, compare) : (void)0)

/* For sorting texts, or items that start with their name. */
int th_compare_names(const void *first, const void *second);

/* In a list whose items start with their name, the first that has this one; or NULL. */
void *th_list_find(const void *any, size_t item_bytes, const char *name);
#define TH_FIND(list, name) ((__typeof__((list).at))th_list_find(&(list), sizeof *(list).at, name))
