/* Small things are cut from chunks, one after another. Texts have chunks of their own, so the list
 * that is being filled is usually the last thing in its chunk, and grows in place with no waste. A
 * large list has a block to itself, which realloc() grows. */
#include "base/arena.h"

#include "base/shortage.h"
#include "base/text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8, LARGE_BYTES = 2048, LARGEST_CHUNK = 1 << 20 };

struct th_arena_block {
    struct th_arena_block *next, *previous;
};

void th_arena_free(struct th_arena *arena) {
    for (struct th_arena_block *block = arena->blocks, *next; block; block = next) {
        next = block->next;
        free(block);
    }
    th_text_index_free(&arena->interned);
    *arena = (struct th_arena){0};
}

/* Resizes the block that holds `bytes`, or makes one if that is NULL. */
static void *resize_block(struct th_arena *arena, void *bytes, size_t size) {
    struct th_arena_block *old = bytes ? (struct th_arena_block *)bytes - 1 : NULL;
    struct th_arena_block links = old ? *old : (struct th_arena_block){arena->blocks, NULL};
    struct th_arena_block *block = th_needed(realloc(old, sizeof *block + size));
    if (!block)
        return NULL;
    *block = links;
    *(links.previous ? &links.previous->next : &arena->blocks) = block;
    if (links.next)
        links.next->previous = block;
    return block + 1;
}

static char *cut(struct th_arena *arena, struct th_arena_space *space, size_t bytes,
                 size_t alignment) {
    if (bytes > LARGE_BYTES)
        return resize_block(arena, NULL, bytes);
    size_t padding = -(uintptr_t)space->next % alignment;
    if (!space->next || padding + bytes > (size_t)(space->end - space->next)) {
        arena->chunk_bytes = MIN(arena->chunk_bytes + 2 * LARGE_BYTES, LARGEST_CHUNK);
        char *chunk = resize_block(arena, NULL, arena->chunk_bytes);
        if (!chunk)
            return NULL;
        *space = (struct th_arena_space){chunk, chunk + arena->chunk_bytes};
        padding = 0;
    }
    space->next += padding + bytes;
    return space->next - bytes;
}

void *th_arena_take(struct th_arena *arena, size_t bytes) {
    char *record = cut(arena, &arena->records, bytes, ALIGNMENT);
    return record ? memset(record, 0, bytes) : NULL;
}

uint32_t *th_new_indexes(struct th_arena *arena, size_t count) {
    uint32_t *indexes = th_arena_take(arena, count * sizeof *indexes);
    return indexes ? memset(indexes, 0xff, count * sizeof *indexes) : NULL;
}

/* ---- Texts ---- */

const char *th_text(struct th_arena *arena, const char *text) {
    if (!text || !*text)
        return text ? "" : NULL;
    uint32_t index = th_text_index_find(&arena->interned, text);
    if (index == NO_ROW) {
        size_t bytes = strlen(text) + 1;
        char *copy = cut(arena, &arena->texts, bytes, 1);
        index = copy ? th_text_index_enter(&arena->interned, memcpy(copy, text, bytes)) : NO_ROW;
    }
    return index == NO_ROW ? "" : arena->interned.at[index];
}

/* Takes over `text`, which is NULL if there was no memory for it. */
static const char *keep(struct th_arena *arena, char *text) {
    const char *kept = th_text(arena, th_needed(text));
    free(text);
    return kept ?: "";
}

const char *th_vformat(struct th_arena *arena, const char *format, va_list arguments) {
    char *text;
    return keep(arena, vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

const char *th_format(struct th_arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = th_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

const char *th_printed(struct th_arena *arena, void (*put)(const void *subject, FILE *stream),
                       const void *subject) {
    char *text;
    size_t length;
    FILE *stream = th_memory_stream(&text, &length);
    if (stream) {
        put(subject, stream);
        fclose(stream);
    }
    return keep(arena, text);
}

static void put_visible(const void *text, FILE *stream) {
    th_put_visible(text, stream);
}

const char *th_visible(struct th_arena *arena, const char *text) {
    return th_is_plain(text) ? th_text(arena, text) : th_printed(arena, put_visible, text);
}

/* ---- Lists ---- */

bool th_list_reserve(struct th_arena *arena, void *any, size_t item_bytes, size_t room) {
    struct th_any_list *list = any;
    room = MAX(room, list->count);
    if (list->at && room <= list->room)
        return true;
    if (room > UINT32_MAX)
        return th_needed(NULL);
    bool has_block = list->room * item_bytes > LARGE_BYTES;
    void *items = has_block ? resize_block(arena, list->at, room * item_bytes)
                            : cut(arena, &arena->records, room * item_bytes, ALIGNMENT);
    if (!items)
        return false;
    if (!has_block && list->at)
        memcpy(items, list->at, list->count * item_bytes);
    list->at = items;
    list->room = (uint32_t)room;
    return true;
}

static bool grow_in_place(struct th_arena_space *space, struct th_any_list *list,
                          size_t item_bytes) {
    size_t bytes = list->room * item_bytes;
    if (bytes == 0 || (char *)list->at + bytes != space->next || bytes + item_bytes > LARGE_BYTES ||
        item_bytes > (size_t)(space->end - space->next))
        return false;
    space->next += item_bytes;
    list->room++;
    return true;
}

void *th_list_add(struct th_arena *arena, void *any, size_t item_bytes) {
    struct th_any_list *list = any;
    if (list->count >= list->room && !grow_in_place(&arena->records, list, item_bytes) &&
        !th_list_reserve(arena, list, item_bytes, (size_t)list->count + list->count / 2 + 1))
        return NULL;
    assert(list->at && list->count < list->room);
    return memset((char *)list->at + list->count++ * item_bytes, 0, item_bytes);
}

bool th_same_texts(struct th_texts a, struct th_texts b) {
    for (size_t i = 0; a.count == b.count && i < a.count; i++)
        if (!th_same_text(a.at[i], b.at[i]))
            return false;
    return a.count == b.count;
}

int th_compare_names(const void *first, const void *second) {
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

void *th_list_find(const void *any, size_t item_bytes, const char *name) {
    const struct th_any_list *list = any;
    for (size_t i = 0; i < list->count; i++) {
        void *item = (char *)list->at + i * item_bytes;
        if (th_same_text(*(const char **)item, name))
            return item;
    }
    return NULL;
}
