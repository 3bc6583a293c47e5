#include "regions/names.h"

#include "regions/pages.h"

#include <string.h>

/* Open addressing, at most half full. An outgrown table stays, for those still reading it. */
struct table {
    size_t mask;
    const struct th_name *slots[];
};

static struct table *table;
static struct th_arena arena;
static uint32_t name_count;

static uint64_t mix(uint64_t hash, uint64_t word) {
    __uint128_t product = (__uint128_t)(hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static uint64_t hash_of(const char *text, size_t length) {
    uint64_t hash = length, word = 0;
    for (; length >= sizeof word; text += sizeof word, length -= sizeof word) {
        memcpy(&word, text, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; length > 0; length--)
        word = word << 8 | (unsigned char)*text++;
    return mix(hash, word);
}

const struct th_name *th_name_find(const char *text) {
    const struct table *names = ACQUIRE(table);
    if (!names)
        return NULL;
    size_t length = strlen(text);
    uint64_t hash = hash_of(text, length);
    for (size_t slot = hash;; slot++) {
        const struct th_name *name = ACQUIRE(names->slots[slot & names->mask]);
        if (!name ||
            (name->hash == hash && name->length == length && memcmp(name->text, text, length) == 0))
            return name;
    }
}

static void *allocate(size_t bytes) {
    void *piece = th_arena_take(&arena, bytes, sizeof(uint64_t));
    if (!piece && th_arena_grow(&arena, bytes))
        piece = th_arena_take(&arena, bytes, sizeof(uint64_t));
    return piece;
}

static void insert(struct table *names, const struct th_name *name) {
    size_t slot = name->hash;
    while (names->slots[slot & names->mask])
        slot++;
    PUBLISH(names->slots[slot & names->mask], name);
}

static bool make_room(void) {
    size_t slots = table ? table->mask + 1 : 0, larger_slots = MAX(2 * slots, 256);
    if (name_count < slots / 2)
        return true;
    struct table *larger = allocate(sizeof *larger + larger_slots * sizeof(void *));
    if (!larger)
        return false;
    larger->mask = larger_slots - 1;
    for (size_t i = 0; i < slots; i++)
        if (table->slots[i])
            insert(larger, table->slots[i]);
    PUBLISH(table, larger);
    return true;
}

const struct th_name *th_name_add(const char *text) {
    const struct th_name *known = th_name_find(text);
    if (known)
        return known;
    size_t length = strlen(text);
    struct th_name *name = make_room() ? allocate(sizeof *name + length + 1) : NULL;
    if (!name)
        return NULL;
    *name = (struct th_name){hash_of(text, length), ++name_count, (uint32_t)length};
    memcpy(name->text, text, length + 1);
    insert(table, name);
    return name;
}
