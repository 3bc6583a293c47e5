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

/* A *mark* is a stamp above a site, and then a bit that is set. Each span of the address space that
 * has had a block has an entry for each of its pages. That is the mark of the whole page, or leads
 * to one for each word. Nothing is ever unmapped, so only making room takes the lock. */

enum { SPAN_BITS = 30, SPANS = 1 << (47 - SPAN_BITS), SPAN_PAGES = (1 << SPAN_BITS) / PAGE_BYTES };
enum { WORD_BYTES = 8, PAGE_WORDS = PAGE_BYTES / WORD_BYTES, IS_MARK = 1, SITE_BITS = 24 };

static uint64_t **spans;

static uint64_t mark_of(uint64_t stamp, uint32_t site) {
    return (stamp << SITE_BITS | (site >> SITE_BITS ? 0 : site)) << 1 | IS_MARK;
}

static uint32_t site_in(uint64_t mark) {
    return (uint32_t)(mark >> 1) % (1U << SITE_BITS);
}

/* NULL for an entry that is a mark, or empty. */
static uint64_t *words_in(uint64_t entry) {
    return entry & IS_MARK ? NULL : (uint64_t *)entry;
}

/* NULL if there has been no block in its span. */
static uint64_t *entry_of(uint64_t address) {
    uint64_t **all = __atomic_load_n(&spans, __ATOMIC_ACQUIRE), span = address >> SPAN_BITS;
    uint64_t *pages = all && span < SPANS ? __atomic_load_n(&all[span], __ATOMIC_ACQUIRE) : NULL;
    return pages ? &pages[address / PAGE_BYTES % SPAN_PAGES] : NULL;
}

static void *map_zeros(size_t bytes) {
    return map_pages(0, bytes, PROT_READ | PROT_WRITE);
}

static uint64_t *add_span(uint64_t address) {
    uint64_t span = address >> SPAN_BITS;
    engine_lock();
    if (!spans)
        __atomic_store_n(&spans, map_zeros(SPANS * sizeof *spans), __ATOMIC_RELEASE);
    if (spans && span < SPANS && !spans[span])
        __atomic_store_n(&spans[span], map_zeros(SPAN_PAGES * sizeof **spans), __ATOMIC_RELEASE);
    engine_unlock();
    return entry_of(address);
}

static uint64_t *add_words(uint64_t *entry) {
    enum { AT_ONCE = 256 };
    static uint64_t *next, *end;
    engine_lock();
    if (next == end && (next = end = map_zeros((size_t)AT_ONCE * PAGE_BYTES)))
        end += (size_t)AT_ONCE * PAGE_WORDS;
    uint64_t mark = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (next && !words_in(mark)) {
        for (size_t i = 0; i < PAGE_WORDS; i++)
            next[i] = mark;
        __atomic_store_n(entry, (uint64_t)next, __ATOMIC_RELEASE);
        next += PAGE_WORDS;
    }
    engine_unlock();
    return words_in(__atomic_load_n(entry, __ATOMIC_ACQUIRE));
}

static void mark_in_page(uint64_t start, uint64_t end, uint64_t mark) {
    uint64_t *entry = entry_of(start) ?: add_span(start);
    if (!entry)
        return;
    uint64_t found = __atomic_load_n(entry, __ATOMIC_ACQUIRE), *words = words_in(found);
    if (!words && end - start == PAGE_BYTES) {
        __atomic_compare_exchange_n(entry, &found, MAX(found, mark), false, __ATOMIC_RELAXED,
                                    __ATOMIC_RELAXED);
        return;
    }
    words = words ?: add_words(entry);
    for (uint64_t word = start / WORD_BYTES; words && word * WORD_BYTES < end; word++)
        words[word % PAGE_WORDS] = MAX(words[word % PAGE_WORDS], mark);
}

void block_sites_set(uint64_t address, uint64_t bytes, uint64_t stamp, uint32_t site) {
    for (uint64_t end = address + bytes, next; address < end; address = next) {
        next = MIN(address - address % PAGE_BYTES + PAGE_BYTES, end);
        mark_in_page(address, next, mark_of(stamp, site));
    }
}

/* Where the mark of an address is, and how many bytes it is for. NULL if there is none. */
static inline uint64_t *place_of(uint64_t address, size_t *bytes) {
    uint64_t *entry = entry_of(address);
    uint64_t *words = entry ? words_in(__atomic_load_n(entry, __ATOMIC_ACQUIRE)) : NULL;
    *bytes = words ? WORD_BYTES : PAGE_BYTES;
    return words ? &words[address / WORD_BYTES % PAGE_WORDS] : entry;
}

/* A block goes on as far as its mark does. */
void block_sites_clear(uint64_t address, uint64_t stamp) {
    size_t bytes;
    uint64_t *place = place_of(address, &bytes), cleared = mark_of(stamp, 0);
    const uint64_t mark = place ? __atomic_load_n(place, __ATOMIC_RELAXED) : 0;
    if (!(mark & IS_MARK) || !site_in(mark) || mark > cleared)
        return;
    while (place && __atomic_load_n(place, __ATOMIC_RELAXED) == mark) {
        __atomic_store_n(place, cleared, __ATOMIC_RELAXED);
        address += bytes - address % bytes;
        place = address % PAGE_BYTES ? place + 1 : place_of(address, &bytes);
    }
}

uint32_t block_sites_at(uint64_t address) {
    size_t bytes;
    const uint64_t *place = place_of(address, &bytes);
    uint64_t mark = place ? __atomic_load_n(place, __ATOMIC_RELAXED) : 0;
    return mark & IS_MARK ? site_in(mark) : 0;
}
