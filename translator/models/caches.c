/* The model of one thread's caches and data TLB. Each level keeps the lines that were used last.
 *
 * Level 1 keeps the time of each line's last use, and a table of hints finds most hits without a
 * search. The outer levels and the TLB keep each set in order of use. */
#include "models/caches.h"

#include "core/valgrind.h"

#include <emmintrin.h>
#include <sys/mman.h>

#define OUTER_EVENTS TR_SPAN(TR_L2_READS, TR_LLC_FETCH_MISSES)
#define TLB_EVENTS TR_SPAN(TR_DTLB_READ_MISSES, TR_DTLB_WRITE_MISSES)

#define TICK ((uint64_t)TR_MOST_WAYS)

enum { PAGE_LINES = TR_PAGE_BYTES / TR_LINE_BYTES };

_Static_assert(SLOTS <= UINT16_MAX, "a hint can name any slot");

struct hierarchy *hierarchy_new(const struct tr_geometry *geometry) {
    size_t bytes = sizeof(struct hierarchy);
    for (enum tr_level i = TR_L2; i < TR_LEVELS; i++)
        bytes += geometry->of[i].lines * sizeof(uint64_t);
    struct hierarchy *hierarchy = map_pages(0, bytes, PROT_READ | PROT_WRITE);
    if (!hierarchy)
        return NULL;
    hierarchy->geometry = *geometry;
    hierarchy->bytes = bytes;
    uint32_t slot = UNUSED_SLOTS;
    uint64_t *lines = hierarchy->lines;
    for (enum tr_level i = 0; i < TR_LEVELS; i++) {
        struct tr_shape shape = geometry->of[i];
        hierarchy->levels[i] = (struct level){shape.lines / shape.ways, shape.ways, slot, lines};
        if (i < TR_L2)
            slot += shape.lines;
        else
            lines += shape.lines;
    }
    ASSERT(slot <= SLOTS);
    touch_pages(hierarchy->hints, sizeof hierarchy->hints);
    return hierarchy;
}

void hierarchy_free(struct hierarchy *hierarchy) {
    if (hierarchy)
        unmap_pages(hierarchy, hierarchy->bytes);
}

void hierarchy_prepare(struct hierarchy *hierarchy, tr_event_set wanted) {
    if (wanted & TLB_EVENTS && !hierarchy->has_tlb)
        memset(hierarchy->hints, 0, sizeof hierarchy->hints);
    hierarchy->has_tlb |= (wanted & TLB_EVENTS) != 0;
    hierarchy->has_outer_caches |= (wanted & OUTER_EVENTS) != 0;
}

INLINE uint64_t *set_of(const struct level *level, uint64_t line) {
    uint64_t sets = level->sets;
    return level->lines + (sets & (sets - 1) ? line % sets : line & (sets - 1)) * level->ways;
}

/* Makes the line the newest in its set. Returns whether it was there. */
INLINE bool bring(const struct level *level, uint64_t *set, uint64_t line) {
    uint64_t carried = line;
    touch_for_writing(set); /* these levels are too large for touch_pages() */
    if (__builtin_expect(((uint64_t)set ^ (uint64_t)(set + level->ways - 1)) >= PAGE_BYTES, false))
        touch_for_writing(set + level->ways - 1);
    for (const uint64_t *end = set + level->ways; set < end; set++) {
        uint64_t found = *set;
        *set = carried;
        if (found == line)
            return true;
        carried = found;
    }
    return false;
}

INLINE void fill_line(struct hierarchy *hierarchy, uint64_t line, enum use use,
                      uint64_t totals[TR_EVENTS]) {
    const struct level *l2 = &hierarchy->levels[TR_L2], *llc = &hierarchy->levels[TR_LLC];
    totals[TR_L2_READS + use]++;
    if (bring(l2, set_of(l2, line), line))
        return;
    totals[TR_L2_READ_MISSES + use]++;
    if (!emulates_callgrind() && !bring(llc, set_of(llc, line), line))
        totals[TR_LLC_READ_MISSES + use]++;
}

/* Whether the last miss in its page was at one of the two lines on either side. */
INLINE bool continues_stream(struct hierarchy *hierarchy, uint64_t line) {
    uint64_t page = line / PAGE_LINES;
    uint64_t *last = &hierarchy->last_misses[(page ^ page >> 6 ^ page >> 12) % STREAMED_PAGES];
    bool is_near = line - *last + 2 <= 4;
    *last = line;
    return is_near;
}

/* With an exponent, times compare as doubles do, for which SSE2 has a minimum. Their low bits are
 * free for the way. */
INLINE size_t oldest_way(const uint64_t *times, size_t ways) {
    const int64_t exponent = INT64_C(1) << 62;
    __m128i labels = {exponent, exponent + 1};
    __m128d oldest = (__m128d)(labels | (int64_t)(UINT64_MAX >> 3 & -TICK));
#pragma GCC unroll 6
    for (size_t way = 0; way + 1 < ways; way += 2, labels += 2)
        oldest =
            _mm_min_pd(oldest, (__m128d)(_mm_loadu_si128((const __m128i *)&times[way]) | labels));
    if (ways % 2)
        oldest = _mm_min_sd(oldest,
                            (__m128d)(_mm_loadl_epi64((const __m128i *)&times[ways - 1]) | labels));
    return (uint64_t)((__m128i)_mm_min_sd(oldest, _mm_unpackhi_pd(oldest, oldest)))[0] % TICK;
}

INLINE size_t slot_in_set(const struct hierarchy *hierarchy, size_t first, size_t ways,
                          uint64_t address, bool *is_hit) {
#pragma GCC unroll 12
    for (size_t way = 0; way < ways; way++)
        if (__builtin_expect(*is_hit = hierarchy->addresses[first + way] == address, false))
            return first + way;
    return first + oldest_way(&hierarchy->times[first], ways);
}

/* The slot that has the line, or else the oldest of its set. The usual ways get unrolled code. */
INLINE size_t choose_slot(const struct hierarchy *hierarchy, enum tr_level which, uint64_t line,
                          bool *is_hit) {
    const struct level *level = &hierarchy->levels[which];
    size_t first = level->first_slot + (line & (level->sets - 1)) * level->ways;
    uint64_t address = line * TR_LINE_BYTES;
    return level->ways == 8    ? slot_in_set(hierarchy, first, 8, address, is_hit)
           : level->ways == 12 ? slot_in_set(hierarchy, first, 12, address, is_hit)
                               : slot_in_set(hierarchy, first, level->ways, address, is_hit);
}

INLINE bool use_first_level(struct hierarchy *hierarchy, uint64_t line, enum use use,
                            uint64_t now) {
    bool is_hit = false;
    size_t slot = choose_slot(hierarchy, use == USE_FETCH ? TR_L1I : TR_L1D, line, &is_hit);
    hierarchy->addresses[slot] = line * TR_LINE_BYTES;
    hierarchy->times[slot] = now;
    hierarchy->hints[line % HINTS] = (uint16_t)slot;
    return is_hit;
}

INLINE bool use_line(struct hierarchy *hierarchy, uint64_t line, enum use use, uint64_t now,
                     uint64_t totals[TR_EVENTS]) {
    bool is_hit = use_first_level(hierarchy, line, use, now);
    if (!is_hit && use != USE_FETCH)
        totals[TR_STREAMED_MISSES] += continues_stream(hierarchy, line);
    if (!is_hit && hierarchy->has_outer_caches)
        fill_line(hierarchy, line & ~(FETCH_MARK / TR_LINE_BYTES), use, totals);
    return is_hit;
}

INLINE bool use_page(struct hierarchy *hierarchy, uint64_t page, enum use use) {
    if (use == USE_FETCH || !hierarchy->has_tlb)
        return true;
    const struct level *level = &hierarchy->levels[TR_DTLB];
    uint64_t *set = set_of(level, page);
    if (*set == page)
        return true;
    uint16_t *hints = &hierarchy->hints[*set * PAGE_LINES % HINTS];
#pragma GCC unroll 8
    for (size_t i = 0; i < PAGE_LINES; i += 8)
        __builtin_memset(hints + i, 0, 8 * sizeof *hints);
    return bring(level, set, page);
}

INLINE void count_misses(bool has_lines, bool has_pages, enum use use, uint64_t totals[TR_EVENTS]) {
    totals[TR_L1D_READ_MISSES + use] += !has_lines;
    if (!has_pages)
        totals[TR_DTLB_READ_MISSES + use]++;
}

/* Callgrind has two levels, and ours stop at the second. There, an access that straddles lines and
 * has missed level 1 uses them all, and is at most one miss. */
static void use_as_callgrind(struct hierarchy *hierarchy, uint64_t first, uint64_t last,
                             enum use use, uint64_t totals[TR_EVENTS]) {
    const struct level *l2 = &hierarchy->levels[TR_L2];
    bool has_lines = true, l2_has_lines = true;
    for (uint64_t line = first; line <= last; line++)
        has_lines &= use_first_level(hierarchy, line, use, hierarchy->now += TICK);
    for (uint64_t line = first; line <= last && !has_lines; line++)
        l2_has_lines &= bring(l2, set_of(l2, line), line);
    totals[TR_L1D_READ_MISSES + use] += !has_lines;
    totals[TR_L2_READ_MISSES + use] += !l2_has_lines;
}

/* An access that straddles lines or pages brings them all, and is one miss if any was missing. */
void hierarchy_use(struct hierarchy *hierarchy, uint64_t address, unsigned bytes, enum use use,
                   uint64_t totals[TR_EVENTS]) {
    uint64_t first = address / TR_LINE_BYTES, last = (address + bytes - 1) / TR_LINE_BYTES;
    bool has_lines = true, has_pages = true;
    if (first != last && emulates_callgrind()) {
        use_as_callgrind(hierarchy, first, last, use, totals);
        return;
    }
    for (uint64_t line = first; line <= last; line++) {
        has_pages &= use_page(hierarchy, line / PAGE_LINES, use);
        has_lines &= use_line(hierarchy, line, use, hierarchy->now += TICK, totals);
    }
    totals[TR_STRADDLES] += first != last;
    count_misses(has_lines, has_pages, use, totals);
}

/* How far an access's last byte is into the line at `start`, above its use. Any other kind of entry
 * has a tag too large for that to be within the line. */
INLINE uint64_t reach_of(const uint64_t *entry, uint64_t start) {
    uint16_t tag = ((const uint16_t *)entry)[ADDRESS_BITS / 16];
    return ((address_in(*entry) ^ start) << USE_BITS) + tag;
}

INLINE bool is_in_line(const uint64_t *entry, uint64_t start) {
    return reach_of(entry, start) < TR_LINE_BYTES << USE_BITS;
}

INLINE void use_one_line(struct hierarchy *hierarchy, uint64_t address, enum use use, uint64_t now,
                         uint64_t totals[TR_EVENTS]) {
    bool has_page = use_page(hierarchy, address / TR_PAGE_BYTES, use);
    count_misses(use_line(hierarchy, address / TR_LINE_BYTES, use, now, totals), has_page, use,
                 totals);
}

INLINE bool hits_by_hint(struct hierarchy *hierarchy, const uint64_t *entry, uint64_t now) {
    size_t slot = hierarchy->hints[*entry / TR_LINE_BYTES % HINTS];
    if (__builtin_expect(!is_in_line(entry, hierarchy->addresses[slot]), false))
        return false;
    hierarchy->times[slot] = now;
    return true;
}

/* The loop takes two entries a turn, as a taken branch costs about as much as a hit. */
const uint64_t *hierarchy_run(struct hierarchy *hierarchy, const uint64_t *entry,
                              bool stops_at_miss, uint64_t totals[TR_EVENTS]) {
    for (uint64_t now = hierarchy->now;; entry++) {
        while (hits_by_hint(hierarchy, entry, now += TICK) &&
               hits_by_hint(hierarchy, ++entry, now += TICK))
            entry++;
        if (stops_at_miss || !is_in_line(entry, address_in(*entry) & -(uint64_t)TR_LINE_BYTES)) {
            hierarchy->now = now;
            return entry;
        }
        if (use_in(*entry) == USE_WRITE) /* each use gets code of its own */
            use_one_line(hierarchy, address_in(*entry), USE_WRITE, now, totals);
        else if (use_in(*entry) == USE_FETCH)
            use_one_line(hierarchy, address_in(*entry), USE_FETCH, now, totals);
        else
            use_one_line(hierarchy, address_in(*entry), USE_READ, now, totals);
    }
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
        uint64_t reach = reach_of(entry, hierarchy->addresses[slot]) & (is_block - 1);
        if (__builtin_expect(reach >= TR_LINE_BYTES << USE_BITS, false))
            break;
        hierarchy->times[slot] = now += TICK;
        *end = word;
        end += is_block;
        last = is_block ? entry : last;
    }
    hierarchy->now = now;
    *blocks = (struct passed_blocks){end, last};
    return entry;
}

static void remove_line(const struct level *level, uint64_t line) {
    uint64_t *set = set_of(level, line), *end = set + level->ways, *kept = set;
    for (; set < end; set++)
        if (*set != line)
            *kept++ = *set;
    if (kept < end)
        *kept = 0;
}

static void free_slot(struct hierarchy *hierarchy, enum tr_level level, uint64_t line) {
    bool is_there = false;
    size_t slot = choose_slot(hierarchy, level, line, &is_there);
    if (is_there)
        hierarchy->addresses[slot] = hierarchy->times[slot] = 0;
}

void hierarchy_evict(struct hierarchy *hierarchy, uint64_t address) {
    uint64_t line = address / TR_LINE_BYTES;
    free_slot(hierarchy, TR_L1D, line);
    free_slot(hierarchy, TR_L1I, line | FETCH_MARK / TR_LINE_BYTES);
    remove_line(&hierarchy->levels[TR_L2], line);
    remove_line(&hierarchy->levels[TR_LLC], line);
}

void hierarchy_flush(struct hierarchy *hierarchy) {
    memset(hierarchy->addresses, 0, hierarchy->levels[TR_L2].first_slot * sizeof(uint64_t));
    memset(hierarchy->lines, 0, hierarchy->bytes - sizeof *hierarchy);
}

void hierarchy_pollute(struct hierarchy *hierarchy, uint64_t bytes) {
    uint64_t uncounted[TR_EVENTS] = {0}, start = UINT64_C(1) << ADDRESS_BITS;
    for (uint64_t offset = 0; offset < bytes; offset += TR_LINE_BYTES)
        hierarchy_use(hierarchy, start + offset, 1, USE_READ, uncounted);
}
