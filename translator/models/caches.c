/* The model of one thread's caches and data TLB. Each level keeps the lines that were used last.
 *
 * Nearly all accesses hit at level 1. There a table of hints finds the line's slot, and a hit only
 * notes the time in it. That is the TLB's use too: a page knows which of its lines level 1 has, and
 * looks at their times only when it seems the oldest. A miss takes the oldest slot of its set, and
 * joins a queue for the outer caches, on which nothing here depends.
 *
 * Level 2 has slots and hints too, unless it is very large. The last level is mostly unused or
 * missed, so there each set is only a list in order of use. */
#include "models/caches.h"

#include "core/valgrind.h"
#include "models/lru.h"

#include <sys/mman.h>

#define OUTER_EVENTS TR_SPAN(TR_L2_READS, TR_LLC_FETCH_MISSES)
#define TLB_EVENTS TR_SPAN(TR_DTLB_READ_MISSES, TR_DTLB_WRITE_MISSES)

enum { PAGE_LINES = TR_PAGE_BYTES / TR_LINE_BYTES };

_Static_assert(L1_SLOTS <= SLOTS && SLOTS - 1 <= UINT16_MAX, "a hint can name any slot");
_Static_assert(PAGE_LINES == 64, "a word has a bit for each line of a page");

/* --- Setting up ------------------------------------------------------------------------------- */

static struct level level_shaped(struct tr_shape shape, size_t first_slot) {
    return (struct level){shape.lines / shape.ways, shape.ways, (uint32_t)first_slot, NULL};
}

static size_t slots_end(const struct level *level) {
    return level->first_slot + (size_t)level->sets * level->ways;
}

static void empty_first_level(struct hierarchy *hierarchy) {
    for (size_t slot = 0; slot < slots_end(&hierarchy->l1i); slot++) {
        empty_slot(hierarchy, slot);
        hierarchy->pages_of[slot] = hierarchy->pages;
    }
}

static void empty_l2_slots(struct hierarchy *hierarchy) {
    for (size_t slot = hierarchy->l2.first_slot; slot && slot < slots_end(&hierarchy->l2); slot++)
        empty_slot(hierarchy, slot);
}

struct hierarchy *hierarchy_new(const struct tr_geometry *geometry) {
    const struct tr_shape *shapes = geometry->of;
    struct level l1d = level_shaped(shapes[TR_L1D], UNUSED_SLOTS);
    struct level l1i = level_shaped(shapes[TR_L1I], roundup(slots_end(&l1d), UNUSED_SLOTS));
    struct level l2 = level_shaped(shapes[TR_L2], roundup(slots_end(&l1i), UNUSED_SLOTS));
    struct level tlb = level_shaped(shapes[TR_DTLB], 1);
    ASSERT(slots_end(&l1i) <= L1_SLOTS);
    if (slots_end(&l2) > SLOTS)
        l2.first_slot = 0;
    size_t lists = roundup(sizeof(struct hierarchy) + slots_end(&tlb) * sizeof(struct tlb_page),
                           PAGE_BYTES); /* so that few lie across two pages */
    size_t listed = (size_t)shapes[TR_LLC].lines + (l2.first_slot ? 0 : shapes[TR_L2].lines);
    size_t bytes = lists + listed * sizeof(uint64_t);
    struct hierarchy *hierarchy = map_pages(0, bytes, PROT_READ | PROT_WRITE);
    if (!hierarchy)
        return NULL;
    hierarchy->geometry = *geometry;
    hierarchy->bytes = bytes;
    hierarchy->l1d = l1d;
    hierarchy->l1i = l1i;
    hierarchy->l2 = l2;
    hierarchy->llc = level_shaped(shapes[TR_LLC], 0);
    hierarchy->tlb = tlb;
    hierarchy->llc.lists = (uint64_t *)((char *)hierarchy + lists);
    hierarchy->l2.lists = hierarchy->llc.lists + shapes[TR_LLC].lines;
    hierarchy->now = hierarchy->l2_now = FIRST_TIME;
    empty_first_level(hierarchy);
    touch_pages(hierarchy->hints, sizeof hierarchy->hints);
    touch_pages(hierarchy->pages, sizeof *hierarchy->pages);
    return hierarchy;
}

void hierarchy_free(struct hierarchy *hierarchy) {
    if (hierarchy)
        unmap_pages(hierarchy, hierarchy->bytes);
}

/* Another thread may be sweeping the caches meanwhile. */
void hierarchy_prepare(struct hierarchy *hierarchy, tr_event_set wanted) {
    if (wanted & TLB_EVENTS && !hierarchy->has_tlb) {
        memset(hierarchy->hints, 0, sizeof hierarchy->hints);
        for (size_t i = 0; i < PAGE_HINTS; i++)
            hierarchy->page_hints[i] = hierarchy->pages;
        hierarchy->orphaned_at = hierarchy->now;
        __atomic_store_n(&hierarchy->has_tlb, true, __ATOMIC_RELEASE);
    }
    if (wanted & OUTER_EVENTS && !hierarchy->has_outer_caches) {
        empty_l2_slots(hierarchy);
        if (hierarchy->l2.first_slot)
            touch_pages(hierarchy->l2_hints, sizeof hierarchy->l2_hints);
        __atomic_store_n(&hierarchy->has_outer_caches, true, __ATOMIC_RELEASE);
    }
}

/* --- The TLB ---------------------------------------------------------------------------------- */

/* The compiler's own code for these is twice as long. */
INLINE uint64_t with_line(uint64_t lines, uint64_t line) {
    __asm__("btsq %1, %0" : "+r"(lines) : "r"(line) : "cc");
    return lines;
}

INLINE uint64_t without_line(uint64_t lines, uint64_t line) {
    __asm__("btrq %1, %0" : "+r"(lines) : "r"(line) : "cc");
    return lines;
}

/* For a line of data that is leaving its slot. */
INLINE void leave_page(struct hierarchy *hierarchy, size_t slot) {
    struct tlb_page *page = hierarchy->pages_of[slot];
    uint64_t lines = without_line(page->lines, hierarchy->addresses[slot] / TR_LINE_BYTES);
    page->time = MAX(page->time, time_in(hierarchy, slot));
    page->lines = lines;
}

static uint64_t first_line_in(const struct tlb_page *page, uint64_t lines) {
    return page->number * PAGE_LINES + (uint64_t)__builtin_ctzl(lines);
}

static uint64_t last_use_of(const struct hierarchy *hierarchy, const struct tlb_page *page) {
    uint64_t time = page->time;
    for (uint64_t lines = page->lines; lines; lines &= lines - 1) {
        size_t slot = slot_of(hierarchy, &hierarchy->l1d, first_line_in(page, lines));
        time = MAX(time, time_in(hierarchy, slot));
    }
    return time;
}

/* Its lines stay in level 1, but lose their hints, so that their next use comes to the TLB. */
static void orphan_lines(struct hierarchy *hierarchy, const struct tlb_page *page, uint64_t now) {
    for (uint64_t lines = page->lines; lines; lines &= lines - 1) {
        uint64_t line = first_line_in(page, lines);
        hierarchy->pages_of[slot_of(hierarchy, &hierarchy->l1d, line)] = hierarchy->pages;
        hierarchy->hints[line % HINTS] = 0;
        hierarchy->orphaned_at = now;
    }
}

static struct tlb_page *oldest_page(const struct hierarchy *hierarchy, struct tlb_page *set) {
    for (;;) {
        struct tlb_page *oldest = set;
        uint64_t time = set->time;
        for (struct tlb_page *at = set + 1; at < set + hierarchy->tlb.ways; at++) {
            oldest = at->time < time ? at : oldest;
            time = MIN(at->time, time);
        }
        if ((oldest->time = last_use_of(hierarchy, oldest)) == time)
            return oldest;
    }
}

/* For a page that its hint does not lead to. Mends that, and returns whether it was there. */
static bool bring_page(struct hierarchy *hierarchy, uint64_t number, uint64_t now) {
    const struct level *tlb = &hierarchy->tlb;
    struct tlb_page *set = &hierarchy->pages[first_slot_for(tlb, number)];
    struct tlb_page *page = set, *end = set + tlb->ways;
    touch_for_writing(&set->lines); /* it may be too large for touch_pages() */
    touch_for_writing(&end[-1].lines);
    while (page < end && page->number != number)
        page++;
    bool is_there = page < end;
    if (!is_there) {
        page = oldest_page(hierarchy, set);
        orphan_lines(hierarchy, page, now);
        *page = (struct tlb_page){.number = number, .time = now};
    }
    hierarchy->page_hints[number % PAGE_HINTS] = page;
    return is_there;
}

/* Adds one to `misses` if it was not there. */
INLINE struct tlb_page *use_page(struct hierarchy *hierarchy, uint64_t number, uint64_t now,
                                 uint64_t *misses) {
    struct tlb_page *const *hint = &hierarchy->page_hints[number % PAGE_HINTS];
    if (__builtin_expect((*hint)->number != number, false))
        *misses += !bring_page(hierarchy, number, now);
    return *hint;
}

/* --- Lines that level 1 has lacked ------------------------------------------------------------ */

/* A fill is the entry of an access that lies in one line. A fetch has no mark. */
enum { MOST_FILLS = 128 };

struct fills {
    size_t count;
    uint64_t each[MOST_FILLS];
};

INLINE uint64_t line_in(uint64_t entry) {
    return entry << (64 - ADDRESS_BITS) >> (64 - ADDRESS_BITS + __builtin_ctz(TR_LINE_BYTES));
}

/* A modification is a read. */
static const uint8_t counted_as[] = {USE_READ, USE_WRITE, USE_FETCH, USE_READ};

/* Adds to the first three of `totals`, by use. */
INLINE void count_fills(const uint64_t *fills, size_t count, uint64_t *totals) {
    static const uint32_t ones[] = {1, 1 << 8, 1 << 16, 1};
    _Static_assert(MOST_FILLS <= UINT8_MAX, "a byte can count them");
    uint32_t sums = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        sums += ones[use_in(fills[i])];
    for (enum use use = USE_READ; use <= USE_FETCH; use++)
        totals[use] += (uint8_t)(sums >> 8 * use);
}

/* Whether the last miss in its page was at one of the two lines on either side. */
INLINE bool continues_stream(struct hierarchy *hierarchy, uint64_t line) {
    uint64_t page = line / PAGE_LINES;
    uint64_t *last = &hierarchy->last_misses[(page ^ page >> 6 ^ page >> 12) % STREAMED_PAGES];
    bool is_near = line - *last + 2 <= 4;
    *last = line;
    return is_near;
}

/* These bring each line in turn. They leave only the fills that missed, and return their number. */
INLINE size_t fill_slots(struct hierarchy *hierarchy, size_t ways, uint64_t *fills, size_t count) {
    uint64_t now = hierarchy->l2_now, *missed = fills;
    for (const uint64_t *at = fills; at < fills + count; at++) {
        uint64_t line = line_in(*at);
        uint16_t *hint = &hierarchy->l2_hints[line % HINTS];
        size_t slot = *hint;
        now += TICK;
        if (hierarchy->addresses[slot] == line * TR_LINE_BYTES)
            note_use(hierarchy, slot, now);
        else if (!bring_to_slot(hierarchy, first_slot_for(&hierarchy->l2, line), ways, hint, line,
                                now))
            *missed++ = *at;
    }
    hierarchy->l2_now = now;
    return (size_t)(missed - fills);
}

/* The first pass stands in for touch_pages(), for which lists are too large, and prefetches. */
INLINE size_t fill_lists(struct level level, size_t ways, uint64_t *fills, size_t count) {
    uint64_t *lists[MOST_FILLS], *missed = fills;
    for (size_t i = 0; i < count; i++) {
        touch_for_writing(lists[i] = list_for(&level, line_in(fills[i])));
        uint64_t *last = lists[i] + ways - 1;
        __builtin_prefetch(last);
        if (__builtin_expect(((uint64_t)lists[i] ^ (uint64_t)last) >= PAGE_BYTES, false))
            touch_for_writing(last);
    }
    for (size_t i = 0; i < count; i++)
        if (!bring_to_list(lists[i], ways, line_in(fills[i])))
            *missed++ = fills[i];
    return (size_t)(missed - fills);
}

/* The usual ways get unrolled code. */
static size_t fill_level(struct hierarchy *hierarchy, const struct level *level, uint64_t *fills,
                         size_t count) {
    size_t ways = level->ways;
    if (!level->first_slot)
        return ways == 16 ? fill_lists(*level, 16, fills, count)
                          : fill_lists(*level, ways, fills, count);
    return ways == 8    ? fill_slots(hierarchy, 8, fills, count)
           : ways == 16 ? fill_slots(hierarchy, 16, fills, count)
                        : fill_slots(hierarchy, ways, fills, count);
}

/* Counts each as a miss at level 1, and takes them to the outer caches. */
static void finish_fills(struct hierarchy *hierarchy, struct fills *fills,
                         uint64_t totals[TR_EVENTS]) {
    uint64_t by_use[USE_FETCH + 1] = {0}, streamed = 0;
    size_t count = fills->count;
    fills->count = 0;
    count_fills(fills->each, count, by_use);
    for (const uint64_t *at = fills->each; at < fills->each + count; at++)
        if (!by_use[USE_FETCH] || use_in(*at) != USE_FETCH)
            streamed += continues_stream(hierarchy, line_in(*at));
    totals[TR_STREAMED_MISSES] += streamed;
    for (enum use use = USE_READ; use <= USE_FETCH; use++) {
        totals[TR_L1D_READ_MISSES + use] += by_use[use];
        totals[TR_L2_READS + use] += hierarchy->has_outer_caches ? by_use[use] : 0;
    }
    if (!hierarchy->has_outer_caches)
        return;
    count = fill_level(hierarchy, &hierarchy->l2, fills->each, count);
    count_fills(fills->each, count, &totals[TR_L2_READ_MISSES]);
    if (count && !emulates_callgrind())
        count_fills(fills->each, fill_level(hierarchy, &hierarchy->llc, fills->each, count),
                    &totals[TR_LLC_READ_MISSES]);
}

/* The same for one, as when each miss is charged to its instruction. */
static void finish_fill(struct hierarchy *hierarchy, uint64_t fill, uint64_t totals[TR_EVENTS]) {
    uint64_t *by_event = totals + use_in(fill);
    by_event[TR_L1D_READ_MISSES]++;
    if (use_in(fill) != USE_FETCH)
        totals[TR_STREAMED_MISSES] += continues_stream(hierarchy, line_in(fill));
    if (!hierarchy->has_outer_caches)
        return;
    by_event[TR_L2_READS]++;
    if (!fill_level(hierarchy, &hierarchy->l2, &fill, 1))
        return;
    by_event[TR_L2_READ_MISSES]++;
    if (!emulates_callgrind())
        by_event[TR_LLC_READ_MISSES] += fill_level(hierarchy, &hierarchy->llc, &fill, 1);
}

INLINE void add_fill(struct hierarchy *hierarchy, struct fills *fills, uint64_t fill,
                     uint64_t totals[TR_EVENTS]) {
    size_t count = fills->count;
    fills->each[count] = fill;
    if (__builtin_expect((fills->count = count + 1) == MOST_FILLS, false))
        finish_fills(hierarchy, fills, totals);
}

/* --- One access ------------------------------------------------------------------------------- */

/* The page tells that most lines are absent, with no search. Returns whether it was there. */
INLINE bool bring_with_page(struct hierarchy *hierarchy, size_t first, size_t ways, uint64_t line,
                            uint64_t now, struct tlb_page *page) {
    size_t slot = oldest_slot(hierarchy, first, ways), found = 0;
    if (__builtin_expect(with_line(page->lines, line) == page->lines ||
                             time_in(hierarchy, slot) <= hierarchy->orphaned_at,
                         false))
        slot = (found = find_slot(hierarchy, first, ways, line)) ?: slot;
    leave_page(hierarchy, slot);
    page->lines = with_line(page->lines, line);
    hierarchy->pages_of[slot] = page;
    take_slot(hierarchy, slot, &hierarchy->hints[line % HINTS], line, now);
    return found;
}

INLINE bool bring_unhinted(struct hierarchy *hierarchy, size_t first, size_t ways, uint64_t line,
                           struct tlb_page *page, uint64_t now) {
    return page ? bring_with_page(hierarchy, first, ways, line, now, page)
                : bring_to_slot(hierarchy, first, ways, &hierarchy->hints[line % HINTS], line, now);
}

static bool bring_line(struct hierarchy *hierarchy, uint64_t line, enum use use,
                       uint64_t *page_misses) {
    uint64_t now = hierarchy->now += TICK;
    size_t slot = hierarchy->hints[line % HINTS];
    if (hierarchy->addresses[slot] == line * TR_LINE_BYTES) {
        note_use(hierarchy, slot, now);
        return true;
    }
    const struct level *level = use == USE_FETCH ? &hierarchy->l1i : &hierarchy->l1d;
    size_t first = first_slot_for(level, line);
    struct tlb_page *page = use != USE_FETCH && hierarchy->has_tlb
                                ? use_page(hierarchy, line / PAGE_LINES, now, page_misses)
                                : NULL;
    return level->ways == 8    ? bring_unhinted(hierarchy, first, 8, line, page, now)
           : level->ways == 12 ? bring_unhinted(hierarchy, first, 12, line, page, now)
                               : bring_unhinted(hierarchy, first, level->ways, line, page, now);
}

static uint64_t fill_for(uint64_t line, enum use use) {
    uint64_t address = address_in(line * TR_LINE_BYTES) & ~(use == USE_FETCH ? FETCH_MARK : 0);
    return (uint64_t)use << ADDRESS_BITS | address;
}

/* Callgrind has two levels, and ours stop at the second. There, an access that straddles lines and
 * has missed level 1 uses them all, and is at most one miss. */
static void straddle_as_callgrind(struct hierarchy *hierarchy, uint64_t first, uint64_t last,
                                  enum use use, uint64_t totals[TR_EVENTS]) {
    bool has_lines = true, l2_has_lines = true;
    for (uint64_t line = first; line <= last; line++)
        has_lines &= bring_line(hierarchy, line, use, &(uint64_t){0});
    for (uint64_t line = first; line <= last && !has_lines && hierarchy->has_outer_caches; line++)
        l2_has_lines &= !fill_level(hierarchy, &hierarchy->l2, &(uint64_t){fill_for(line, use)}, 1);
    totals[TR_L1D_READ_MISSES + use] += !has_lines;
    totals[TR_L2_READ_MISSES + use] += !l2_has_lines;
}

/* An access that straddles lines or pages brings them all, and is one miss if any was missing. */
static void use_bytes(struct hierarchy *hierarchy, struct fills *fills, uint64_t address,
                      unsigned bytes, enum use use, uint64_t totals[TR_EVENTS]) {
    uint64_t first = address / TR_LINE_BYTES, last = (address + bytes - 1) / TR_LINE_BYTES;
    uint64_t line_misses = 0, page_misses = 0;
    if (first != last && emulates_callgrind()) {
        finish_fills(hierarchy, fills, totals);
        straddle_as_callgrind(hierarchy, first, last, use, totals);
        return;
    }
    for (uint64_t line = first; line <= last; line++) {
        if (bring_line(hierarchy, line, use, &page_misses))
            continue;
        add_fill(hierarchy, fills, fill_for(line, use), totals);
        totals[TR_L1D_READ_MISSES + use] -= line_misses++ > 0;
    }
    totals[TR_STRADDLES] += first != last;
    if (page_misses)
        totals[TR_DTLB_READ_MISSES + use]++;
}

void hierarchy_use(struct hierarchy *hierarchy, uint64_t address, unsigned bytes, enum use use,
                   uint64_t totals[TR_EVENTS]) {
    struct fills fills;
    fills.count = 0;
    use_bytes(hierarchy, &fills, address, bytes, use, totals);
    for (size_t i = 0; i < fills.count; i++)
        finish_fill(hierarchy, fills.each[i], totals);
}

/* --- Runs of entries -------------------------------------------------------------------------- */

/* Nonzero unless the entry is an access that lies within the line at `start`. The product adds the
 * offset in the line to the size in the tag. Any other kind of entry has too large a tag. */
INLINE uint64_t beyond_line(uint64_t entry, uint64_t start) {
    uint64_t factor = (UINT64_C(1) << (ADDRESS_BITS + USE_BITS)) + 1;
    const uint64_t within = ((uint64_t)(TR_LINE_BYTES << USE_BITS) - 1) << ADDRESS_BITS;
    __asm__("" : "+r"(factor)); /* or it would become three instructions */
    return (entry ^ start) * factor & ~(within | (TR_LINE_BYTES - 1));
}

/* Returns the first entry that its hint does not show to hit, and leaves `now` at its time. A turn
 * takes several, as a taken branch costs about as much as a hit. */
INLINE const uint64_t *pass_hits(struct hierarchy *hierarchy, const uint64_t *entry,
                                 uint64_t *now) {
    enum { TURN = 8 };
    for (uint64_t start = *now;; entry += TURN, start += TURN * TICK) {
#pragma GCC unroll 8
        for (size_t i = 0; i < TURN; i++) {
            size_t slot = hierarchy->hints[entry[i] / TR_LINE_BYTES % HINTS];
            if (__builtin_expect(beyond_line(entry[i], hierarchy->addresses[slot]) != 0, false)) {
                *now = start + (i + 1) * TICK;
                return entry + i;
            }
            __asm__("" : "+r"(start)); /* keeps the sum to one instruction */
            note_use(hierarchy, slot, start + (i + 1) * TICK);
        }
    }
}

/* Replays reads and writes that lie in one line, until the fills are full. */
INLINE const uint64_t *run_accesses(struct hierarchy *hierarchy, size_t ways, bool has_tlb,
                                    struct fills *fills, const uint64_t *entry) {
    uint64_t now = hierarchy->now, *fill = fills->each + fills->count;
    do {
        entry = pass_hits(hierarchy, entry, &now);
        __asm__("" : "+r"(entry)); /* or each hit would keep a copy of its word for here */
        uint64_t word = *entry, line = line_in(word);
        if (__builtin_expect(beyond_line(word, word & (FETCH_MARK - TR_LINE_BYTES)) != 0, false))
            break;
        struct tlb_page *page =
            has_tlb ? hierarchy->page_hints[line / PAGE_LINES % PAGE_HINTS] : NULL;
        if (__builtin_expect(has_tlb && page->number != line / PAGE_LINES, false))
            break;
        size_t first = UNUSED_SLOTS + (line & (hierarchy->l1d.sets - 1)) * ways;
        entry++;
        if (!bring_unhinted(hierarchy, first, ways, line, page, now))
            *fill++ = word;
    } while (fill < fills->each + MOST_FILLS - 1);
    hierarchy->now = now;
    fills->count = (size_t)(fill - fills->each);
    return entry;
}

/* The usual ways get unrolled code. */
static __attribute__((noinline)) const uint64_t *
run_usual_accesses(struct hierarchy *hierarchy, struct fills *fills, const uint64_t *entry) {
    size_t ways = hierarchy->l1d.ways;
    if (hierarchy->has_tlb)
        return ways == 8    ? run_accesses(hierarchy, 8, true, fills, entry)
               : ways == 12 ? run_accesses(hierarchy, 12, true, fills, entry)
                            : run_accesses(hierarchy, ways, true, fills, entry);
    return ways == 8    ? run_accesses(hierarchy, 8, false, fills, entry)
           : ways == 12 ? run_accesses(hierarchy, 12, false, fills, entry)
                        : run_accesses(hierarchy, ways, false, fills, entry);
}

const uint64_t *hierarchy_run(struct hierarchy *hierarchy, const uint64_t *entry,
                              bool stops_at_miss, uint64_t totals[TR_EVENTS]) {
    struct fills fills;
    if (stops_at_miss)
        return pass_hits(hierarchy, entry, &hierarchy->now);
    for (fills.count = 0;; entry++) {
        if (fills.count >= MOST_FILLS - 1)
            finish_fills(hierarchy, &fills, totals);
        entry = run_usual_accesses(hierarchy, &fills, entry);
        if (kind_in(*entry) != ENTRY_ACCESS)
            break;
        use_bytes(hierarchy, &fills, address_in(*entry), bytes_in(*entry),
                  counted_as[use_in(*entry)], totals);
    }
    if (fills.count)
        finish_fills(hierarchy, &fills, totals);
    return entry;
}

/* No branch tells the two kinds apart, as it would often be guessed wrong. A block's entry leads to
 * some slot too, but notes the time in one that is unused. */
const uint64_t *hierarchy_run_hits(struct hierarchy *hierarchy, const uint64_t *entry,
                                   struct passed_blocks *blocks) {
    uint64_t now = hierarchy->now, *end = blocks->end;
    const uint64_t *last = blocks->last;
    for (;; entry++) {
        uint64_t word = *entry, is_block = kind_in(word) == ENTRY_BLOCK;
        size_t slot = hierarchy->hints[word / TR_LINE_BYTES % HINTS] & (is_block - 1);
        uint64_t beyond = beyond_line(word, hierarchy->addresses[slot]) & (is_block - 1);
        if (__builtin_expect(beyond != 0, false))
            break;
        note_use(hierarchy, slot, now += TICK);
        *end = word;
        end += is_block;
        last = is_block ? entry : last;
    }
    hierarchy->now = now;
    *blocks = (struct passed_blocks){end, last};
    return entry;
}

/* --- Emptying --------------------------------------------------------------------------------- */

static void free_slot(struct hierarchy *hierarchy, size_t slot) {
    leave_page(hierarchy, slot);
    hierarchy->pages_of[slot] = hierarchy->pages;
    empty_slot(hierarchy, slot);
}

void hierarchy_evict(struct hierarchy *hierarchy, uint64_t address) {
    uint64_t line = address / TR_LINE_BYTES;
    free_slot(hierarchy, slot_of(hierarchy, &hierarchy->l1d, line));
    free_slot(hierarchy, slot_of(hierarchy, &hierarchy->l1i, line | FETCH_MARK / TR_LINE_BYTES));
    if (!hierarchy->has_outer_caches)
        return;
    if (hierarchy->l2.first_slot)
        empty_slot(hierarchy, slot_of(hierarchy, &hierarchy->l2, line));
    else
        remove_from_list(&hierarchy->l2, line);
    remove_from_list(&hierarchy->llc, line);
}

void hierarchy_flush(struct hierarchy *hierarchy) {
    empty_first_level(hierarchy);
    if (hierarchy->has_outer_caches)
        empty_l2_slots(hierarchy);
    memset(hierarchy->pages, 0, hierarchy->bytes - offsetof(struct hierarchy, pages));
}

/* No entry can match these addresses at level 1, as no access has such a tag, nor beyond it, where
 * fetches have no mark. */
void hierarchy_pollute(struct hierarchy *hierarchy, uint64_t bytes) {
    const uint64_t start = UINT64_C(1) << (ADDRESS_BITS + DETAIL_BITS - 1) | FETCH_MARK;
    uint64_t uncounted[TR_EVENTS] = {0};
    struct fills fills;
    fills.count = 0;
    for (uint64_t offset = 0; offset < bytes; offset += TR_LINE_BYTES)
        use_bytes(hierarchy, &fills, start + offset, 1, USE_READ, uncounted);
    finish_fills(hierarchy, &fills, uncounted);
}
