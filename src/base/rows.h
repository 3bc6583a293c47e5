/* Growing arrays: plain ones, and those whose entries are also found by key or by text. Entries
 * keep their indexes, but may move. Rows and indexes of texts note a shortage (shortage.h) when
 * they have no memory. */
#pragma once

#include "base/common.h"

#include <stdlib.h>

/* Adds a value to a short array from malloc(), which starts as NULL. False without memory, when the
 * array is as it was. */
#define TH_PUSH(array, count, ...)                                                                 \
    ({                                                                                             \
        __typeof__(array) longer_ = reallocarray(array, (size_t)(count) + 1, sizeof *(array));     \
        if (longer_)                                                                               \
            ((array) = longer_)[(count)++] = __VA_ARGS__;                                          \
        longer_ != NULL;                                                                           \
    })

#define NO_ROW UINT32_MAX

struct th_key {
    uint64_t high, low;
};

/* Start it at zero, but for `row_bytes`. A row is a struct that starts with its key. */
struct th_rows {
    size_t row_bytes;
    uint32_t count, room;
    char *bytes;
    uint32_t *slots; /* twice `room` of them, each an index or NO_ROW */
};

#define ROWS_OF(type) ((struct th_rows){.row_bytes = sizeof(type)})

/* The index of the row with the key, which is added, zeroed, if need be. NO_ROW without memory. */
uint32_t th_rows_enter(struct th_rows *rows, struct th_key key);

/* NO_ROW if there is none with the key. */
uint32_t th_rows_find(const struct th_rows *rows, struct th_key key);

void th_rows_free(struct th_rows *rows);

static inline void *th_row(const struct th_rows *rows, uint32_t index) {
    return rows->bytes + index * rows->row_bytes;
}

/* As th_rows_enter() and th_rows_find(), but these give the row itself, or NULL. */
static inline void *th_row_enter(struct th_rows *rows, struct th_key key) {
    uint32_t index = th_rows_enter(rows, key);
    return index == NO_ROW ? NULL : th_row(rows, index);
}

static inline void *th_row_find(const struct th_rows *rows, struct th_key key) {
    uint32_t index = th_rows_find(rows, key);
    return index == NO_ROW ? NULL : th_row(rows, index);
}

/* The indexes in the order that `compare` gives their rows, for the caller to free; or NULL. Rows
 * that are equal stay in the order in which they were entered. */
uint32_t *th_rows_order(const struct th_rows *rows, int (*compare)(const void *, const void *));
uint32_t *th_rows_order_with(const struct th_rows *rows,
                             int (*compare)(const void *, const void *, void *), void *context);

/* Two numbers as half of a key. */
static inline uint64_t th_pair(uint32_t high, uint32_t low) {
    return (uint64_t)high << 32 | low;
}

/* For sorting from the least up. */
static inline int th_compare(uint64_t a, uint64_t b) {
    return (a > b) - (a < b);
}

/* The same for keys, and so for the rows that start with them. */
static inline int th_compare_keys(const void *first, const void *second) {
    const struct th_key *a = first, *b = second;
    return th_compare(a->high, b->high) ?: th_compare(a->low, b->low);
}

uint64_t th_hash_text(const char *text);

/* Numbers distinct texts from 0, in the order that they are entered. It borrows them. Start it at
 * zero. */
struct th_text_index {
    const char **at;
    uint32_t count, room;
    uint32_t *slots;
};

/* NO_ROW if the text has not been entered. */
uint32_t th_text_index_find(const struct th_text_index *index, const char *text);

/* The text's number, which is new if need be. NO_ROW without memory. */
uint32_t th_text_index_enter(struct th_text_index *index, const char *text);

void th_text_index_free(struct th_text_index *index);
