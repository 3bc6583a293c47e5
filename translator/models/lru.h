/* Two ways to keep a set's lines that were used last, for models/caches.c.
 *
 * A slot has a line and the time of its last use, so a hit costs one store, and a miss looks for
 * the oldest. A list has the lines in order of use, in half the memory, and needs no setting up. */
#pragma once

#include "models/caches.h"

#include <emmintrin.h>

/* --- Slots ------------------------------------------------------------------------------------ */

/* Times are so far apart that adding their slots' numbers keeps the order within a set. They start
 * so high that they also compare as doubles do, for which SSE2 has a minimum. */
#define TICK ((uint64_t)TR_MOST_WAYS)
#define FIRST_TIME (UINT64_C(1) << 52)

INLINE uint64_t set_for(const struct level *level, uint64_t key) {
    uint64_t sets = level->sets;
    return sets & (sets - 1) ? key % sets : key & (sets - 1);
}

INLINE size_t first_slot_for(const struct level *level, uint64_t line) {
    return level->first_slot + set_for(level, line) * level->ways;
}

/* 0 if it is not there. */
INLINE size_t find_slot(const struct hierarchy *hierarchy, size_t first, size_t ways,
                        uint64_t line) {
#pragma GCC unroll 12
    for (size_t way = 0; way < ways; way++)
        if (__builtin_expect(hierarchy->addresses[first + way] == line * TR_LINE_BYTES, false))
            return first + way;
    return 0;
}

static inline size_t slot_of(const struct hierarchy *hierarchy, const struct level *level,
                             uint64_t line) {
    return find_slot(hierarchy, first_slot_for(level, line), level->ways, line);
}

INLINE void note_use(struct hierarchy *hierarchy, size_t slot, uint64_t now) {
    hierarchy->times[slot] = now + slot;
}

INLINE uint64_t time_in(const struct hierarchy *hierarchy, size_t slot) {
    return hierarchy->times[slot] - slot;
}

static inline void empty_slot(struct hierarchy *hierarchy, size_t slot) {
    hierarchy->addresses[slot] = 0;
    hierarchy->times[slot] = FIRST_TIME + slot;
}

/* With an odd number of ways, the last two pairs overlap. */
INLINE size_t oldest_slot(const struct hierarchy *hierarchy, size_t first, size_t ways) {
    const double *times = (const double *)&hierarchy->times[first];
    if (ways == 1)
        return first;
    __m128d even = _mm_loadu_pd(times), odd = _mm_loadu_pd(times + ways - 2);
#pragma GCC unroll 8
    for (size_t way = 2; way + 2 < ways; way += 2) {
        __m128d pair = ways % 2 ? _mm_loadu_pd(times + way) : _mm_load_pd(times + way);
        if (way % 4)
            odd = _mm_min_pd(odd, pair);
        else
            even = _mm_min_pd(even, pair);
    }
    __m128d both = _mm_min_pd(even, odd);
    both = _mm_min_sd(both, (__m128d)_mm_shuffle_epi32((__m128i)both, 0xee));
    return first + ((uint64_t)((__m128i)both)[0] - first) % TICK;
}

INLINE void take_slot(struct hierarchy *hierarchy, size_t slot, uint16_t *hint, uint64_t line,
                      uint64_t now) {
    hierarchy->addresses[slot] = line * TR_LINE_BYTES;
    *hint = (uint16_t)slot;
    note_use(hierarchy, slot, now);
}

/* Returns whether the line was there. */
INLINE bool bring_to_slot(struct hierarchy *hierarchy, size_t first, size_t ways, uint16_t *hint,
                          uint64_t line, uint64_t now) {
    size_t found = find_slot(hierarchy, first, ways, line);
    take_slot(hierarchy, found ?: oldest_slot(hierarchy, first, ways), hint, line, now);
    return found;
}

/* --- Lists ------------------------------------------------------------------------------------ */

INLINE uint64_t *list_for(const struct level *level, uint64_t line) {
    return level->lists + set_for(level, line) * level->ways;
}

/* Makes the line the first. Returns whether it was there. */
INLINE bool bring_to_list(uint64_t *list, size_t ways, uint64_t line) {
    uint64_t carried = line;
#pragma GCC unroll 16
    for (size_t way = 0; way < ways; way++) {
        uint64_t found = list[way];
        list[way] = carried;
        if (found == line)
            return true;
        carried = found;
    }
    return false;
}

static inline void remove_from_list(const struct level *level, uint64_t line) {
    uint64_t *at = list_for(level, line), *end = at + level->ways, *kept = at;
    for (; at < end; at++)
        if (*at != line)
            *kept++ = *at;
    if (kept < end)
        *kept = 0;
}
