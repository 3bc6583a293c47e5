/* The heap blocks that are live.
 *
 * A hash table has their sizes, by their first address. For a profile of data, a shadow of the
 * address space also leads from any address in one to where it was allocated. */
#include "models/live_blocks.h"

#include <sys/mman.h>

/* --- Sizes ------------------------------------------------------------------------------------ */

/* It is probed linearly, and at most half full. */
static struct sizes {
    struct live_block *slots;
    size_t count;
    unsigned bits;
} sizes;

enum { FIRST_BITS = 10, SLOTS_AT_ONCE = 1 << 14 };

static size_t slot_count(const struct sizes *of) {
    return of->slots ? (size_t)1 << of->bits : 0;
}

static size_t home_of(uint64_t key) {
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - sizes.bits);
}

/* The slot that has the key, or else the empty one where it would go. */
static size_t find(uint64_t key) {
    size_t slot = home_of(key);
    while (sizes.slots[slot].key && sizes.slots[slot].key != key)
        slot = (slot + 1) & (slot_count(&sizes) - 1);
    return slot;
}

/* Blocks keep their order, so the old table can go as the new one fills. Both at once would be a
 * peak in resident memory that was not seen to be ours. */
static bool grow(void) {
    struct sizes old = sizes;
    unsigned bits = old.slots ? old.bits + 1 : FIRST_BITS;
    struct live_block *slots = map_pages(0, sizeof *slots << bits, PROT_READ | PROT_WRITE);
    if (!slots)
        return false;
    sizes = (struct sizes){slots, old.count, bits};
    size_t step = MIN(slot_count(&sizes) / 2, SLOTS_AT_ONCE);
    for (size_t first = 0; first < slot_count(&sizes) / 2; first += step) {
        touch_pages(slots + 2 * first, 2 * step * sizeof *slots);
        for (size_t i = first; old.slots && i < first + step; i++)
            if (old.slots[i].key)
                slots[find(old.slots[i].key)] = old.slots[i];
        if (old.slots)
            unmap_pages(old.slots + first, step * sizeof *slots);
    }
    return true;
}

bool live_blocks_put(struct live_block block, struct live_block *replaced) {
    ASSERT(block.key);
    if (2 * sizes.count >= slot_count(&sizes) && !grow())
        return false;
    struct live_block *slot = &sizes.slots[find(block.key)];
    *replaced = *slot;
    sizes.count += !slot->key;
    *slot = block;
    return true;
}

/* Each later block that has passed over the hole moves back into it. */
struct live_block live_blocks_take(uint64_t key) {
    if (!sizes.count)
        return (struct live_block){0};
    size_t hole = find(key), mask = slot_count(&sizes) - 1;
    struct live_block taken = sizes.slots[hole];
    if (!taken.key)
        return taken;
    for (size_t at = (hole + 1) & mask; sizes.slots[at].key; at = (at + 1) & mask) {
        if (((at - home_of(sizes.slots[at].key)) & mask) >= ((at - hole) & mask)) {
            sizes.slots[hole] = sizes.slots[at];
            hole = at;
        }
    }
    sizes.slots[hole] = (struct live_block){0};
    sizes.count--;
    return taken;
}

void live_blocks_prefetch(uint64_t key) {
    if (sizes.slots)
        __builtin_prefetch(&sizes.slots[home_of(key)]);
}

void live_blocks_clear(void) {
    unmap_pages(sizes.slots, slot_count(&sizes) * sizeof *sizes.slots);
    sizes = (struct sizes){0};
}

/* --- Sites ------------------------------------------------------------------------------------ */

/* Each span of the address space that has had a block has an entry for each of its pages. That has
 * the site of the whole page, or else leads to one for each word. Nothing is ever unmapped, so
 * readers need no lock. */

enum { SPAN_BITS = 30, SPANS = 1 << (47 - SPAN_BITS), SPAN_PAGES = (1 << SPAN_BITS) / PAGE_BYTES };
enum { WORD_BYTES = 8, PAGE_WORDS = PAGE_BYTES / WORD_BYTES, IS_WHOLE = 1 };

static uint64_t **spans;

static void *map_zeros(size_t bytes) {
    return map_pages(0, bytes, PROT_READ | PROT_WRITE);
}

static uint32_t *new_words(void) {
    enum { AT_ONCE = 256 };
    static uint32_t *next, *end;
    if (next == end && (next = end = map_zeros(sizeof *next * AT_ONCE * PAGE_WORDS)))
        end += (size_t)AT_ONCE * PAGE_WORDS;
    return next ? (next += PAGE_WORDS) - PAGE_WORDS : NULL;
}

static uint64_t *entry_of(uint64_t address, bool makes) {
    uint64_t span = address >> SPAN_BITS;
    if (makes && !spans)
        __atomic_store_n(&spans, map_zeros(SPANS * sizeof *spans), __ATOMIC_RELEASE);
    uint64_t **all = __atomic_load_n(&spans, __ATOMIC_ACQUIRE);
    if (!all || span >= SPANS)
        return NULL;
    if (makes && !all[span])
        __atomic_store_n(&all[span], map_zeros(SPAN_PAGES * sizeof **all), __ATOMIC_RELEASE);
    uint64_t *pages = __atomic_load_n(&all[span], __ATOMIC_ACQUIRE);
    return pages ? &pages[address / PAGE_BYTES % SPAN_PAGES] : NULL;
}

static bool has_words(uint64_t entry) {
    return entry && !(entry & IS_WHOLE);
}

static void mark_in_page(uint64_t start, uint64_t end, uint32_t site) {
    uint64_t *entry = entry_of(start, site != 0);
    if (!entry)
        return;
    if (!has_words(*entry) && (end - start == PAGE_BYTES || !site)) {
        __atomic_store_n(entry, (uint64_t)site << 1 | IS_WHOLE, __ATOMIC_RELAXED);
        return;
    }
    if (!has_words(*entry))
        __atomic_store_n(entry, (uint64_t)new_words(), __ATOMIC_RELEASE);
    uint32_t *words = (uint32_t *)*entry;
    for (uint64_t word = start / WORD_BYTES; words && word * WORD_BYTES < end; word++)
        words[word % PAGE_WORDS] = site;
}

void live_blocks_mark(uint64_t address, uint64_t bytes, uint32_t site) {
    ASSERT(engine_is_locked());
    for (uint64_t end = address + bytes, next; address < end; address = next) {
        next = MIN(address - address % PAGE_BYTES + PAGE_BYTES, end);
        mark_in_page(address, next, site);
    }
}

uint32_t live_blocks_site_at(uint64_t address) {
    const uint64_t *place = entry_of(address, false);
    uint64_t entry = place ? __atomic_load_n(place, __ATOMIC_ACQUIRE) : 0;
    return has_words(entry) ? ((const uint32_t *)entry)[address / WORD_BYTES % PAGE_WORDS]
                            : (uint32_t)(entry >> 1);
}
