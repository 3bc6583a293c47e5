#include "base/rows.h"

#include "base/shortage.h"

#include <stdlib.h>
#include <string.h>

static size_t hash_of(struct th_key key) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (key.high ^ key.high >> 29) * golden_ratio + key.low;
    return (hash ^ hash >> 32) * golden_ratio >> 32;
}

/* The slot that has the key's row, or the free one where it belongs. */
static uint32_t *slot_for(const struct th_rows *rows, struct th_key key) {
    for (size_t at = hash_of(key);; at++) {
        uint32_t *slot = &rows->slots[at & (2 * (size_t)rows->room - 1)];
        if (*slot == NO_ROW || memcmp(th_row(rows, *slot), &key, sizeof key) == 0)
            return slot;
    }
}

/* Returns the entries with twice the room, and leaves every slot free. NULL changes nothing. */
static void *double_room(void *entries, size_t entry_bytes, uint32_t *room, uint32_t **slots) {
    size_t more = MAX(2 * (size_t)*room, 64), slot_bytes = 2 * more * sizeof **slots;
    uint32_t *fresh = more < NO_ROW ? malloc(slot_bytes) : NULL;
    entries = fresh ? reallocarray(entries, more, entry_bytes) : NULL;
    if (!entries) {
        th_shortage_note(ENOMEM);
        free(fresh);
        return NULL;
    }
    free(*slots);
    *slots = memset(fresh, 0xff, slot_bytes);
    *room = (uint32_t)more;
    return entries;
}

static bool grow(struct th_rows *rows) {
    char *bytes = double_room(rows->bytes, rows->row_bytes, &rows->room, &rows->slots);
    if (!bytes)
        return false;
    rows->bytes = bytes;
    /* No two keys are the same, so this need not look at the rows in its way. */
    size_t mask = 2 * (size_t)rows->room - 1;
    for (uint32_t i = 0; i < rows->count; i++) {
        size_t at = hash_of(*(const struct th_key *)th_row(rows, i));
        while (rows->slots[at & mask] != NO_ROW)
            at++;
        rows->slots[at & mask] = i;
    }
    return true;
}

uint32_t th_rows_enter(struct th_rows *rows, struct th_key key) {
    uint32_t *slot = rows->room ? slot_for(rows, key) : NULL;
    if (slot && *slot != NO_ROW)
        return *slot;
    if (!slot || rows->count == rows->room) {
        if (!grow(rows))
            return NO_ROW;
        slot = slot_for(rows, key);
    }
    memcpy(memset(th_row(rows, rows->count), 0, rows->row_bytes), &key, sizeof key);
    return *slot = rows->count++;
}

uint32_t th_rows_find(const struct th_rows *rows, struct th_key key) {
    return rows->room ? *slot_for(rows, key) : NO_ROW;
}

void th_rows_free(struct th_rows *rows) {
    free(rows->bytes);
    free(rows->slots);
    *rows = (struct th_rows){.row_bytes = rows->row_bytes};
}

struct ordering {
    const struct th_rows *rows;
    int (*compare)(const void *, const void *, void *);
    void *context;
};

static int compare_indexes(const void *a, const void *b, void *context) {
    const struct ordering *ordering = context;
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return ordering->compare(th_row(ordering->rows, first), th_row(ordering->rows, second),
                             ordering->context)
               ?: th_compare(first, second);
}

uint32_t *th_rows_order_with(const struct th_rows *rows,
                             int (*compare)(const void *, const void *, void *), void *context) {
    uint32_t *order = th_needed(calloc((size_t)rows->count + 1, sizeof *order));
    if (!order)
        return NULL;
    for (uint32_t i = 0; i < rows->count; i++)
        order[i] = i;
    qsort_r(order, rows->count, sizeof *order, compare_indexes,
            &(struct ordering){rows, compare, context});
    return order;
}

static int compare_plainly(const void *a, const void *b, void *context) {
    int (**compare)(const void *, const void *) = context;
    return (*compare)(a, b);
}

uint32_t *th_rows_order(const struct th_rows *rows, int (*compare)(const void *, const void *)) {
    return th_rows_order_with(rows, compare_plainly, (void *)&compare);
}

/* FNV-1a. */
uint64_t th_hash_text(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *at = text; *at; at++)
        hash = (hash ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    return hash;
}

/* As slot_for(). */
static uint32_t *slot_for_text(const struct th_text_index *index, const char *text) {
    uint64_t hash = th_hash_text(text);
    for (size_t at = hash ^ hash >> 32;; at++) {
        uint32_t *slot = &index->slots[at & (2 * (size_t)index->room - 1)];
        if (*slot == NO_ROW || strcmp(index->at[*slot], text) == 0)
            return slot;
    }
}

uint32_t th_text_index_find(const struct th_text_index *index, const char *text) {
    return index->room ? *slot_for_text(index, text) : NO_ROW;
}

uint32_t th_text_index_enter(struct th_text_index *index, const char *text) {
    if (index->count == index->room) {
        const char **larger = double_room(index->at, sizeof *larger, &index->room, &index->slots);
        if (!larger)
            return th_text_index_find(index, text);
        index->at = larger;
        for (uint32_t i = 0; i < index->count; i++)
            *slot_for_text(index, index->at[i]) = i;
    }
    uint32_t *slot = slot_for_text(index, text);
    if (*slot == NO_ROW) {
        index->at[index->count] = text;
        *slot = index->count++;
    }
    return *slot;
}

void th_text_index_free(struct th_text_index *index) {
    free(index->at);
    free(index->slots);
    *index = (struct th_text_index){0};
}
