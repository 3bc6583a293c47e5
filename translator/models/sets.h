/* A set-associative cache for the model of the core, which needs speed more than certainty. A set
 * is 16-bit hashes in order of use, so about one miss in 4,000 is taken for a hit. */
#pragma once

#include "models/moments.h"

#include <emmintrin.h>

enum { MOST_SET_WAYS = 16, SET_BYTES = MOST_SET_WAYS * sizeof(uint16_t) };

struct sets {
    __m128i *tags; /* 0 for none */
    uint32_t count, last_way;
};

/* More ways than a set has make more sets. */
static inline struct sets sets_shaped(struct tr_shape shape) {
    uint32_t ways = MAX(MIN(shape.ways, MOST_SET_WAYS), 1);
    return (struct sets){NULL, MAX(shape.lines / ways, 1), ways - 1};
}

INLINE uint64_t mixed(uint64_t key) {
    key *= UINT64_C(0x9e3779b97f4a7c15);
    return (key ^ key >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

INLINE __m128i *sets_at(const struct sets *sets, uint32_t place) {
    uint32_t count = sets->count;
    return sets->tags + 2 * (size_t)(count & (count - 1) ? place % count : place & (count - 1));
}

INLINE uint16_t tag_for(uint64_t key) {
    uint16_t tag = (uint16_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> 48);
    return (uint16_t)(tag + !tag);
}

INLINE unsigned ways_with(const __m128i *set, uint16_t tag) {
    __m128i tags = _mm_set1_epi16((short)tag);
    return (unsigned)_mm_movemask_epi8(
        _mm_packs_epi16(_mm_cmpeq_epi16(set[0], tags), _mm_cmpeq_epi16(set[1], tags)));
}

INLINE __m128i choose(__m128i mask, __m128i where_clear, __m128i where_set) {
    return (mask & where_set) | (~mask & where_clear);
}

/* Makes the key the newest in the set for `place`. Returns whether it was there. */
INLINE bool sets_bring(const struct sets *sets, uint32_t place, uint64_t key) {
    __m128i *set = sets_at(sets, place), low = set[0], high = set[1];
    uint16_t tag = tag_for(key);
    unsigned found = ways_with(set, tag);
    __m128i way = _mm_set1_epi16((short)__builtin_ctz(found | 1U << sets->last_way));
    set[0] = choose(_mm_cmpgt_epi16(_mm_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7), way),
                    _mm_slli_si128(low, 2) | _mm_cvtsi32_si128(tag), low);
    set[1] = choose(_mm_cmpgt_epi16(_mm_setr_epi16(8, 9, 10, 11, 12, 13, 14, 15), way),
                    _mm_slli_si128(high, 2) | _mm_srli_si128(low, 14), high);
    return found;
}

/* The same, where the key is often the newest already. */
INLINE bool sets_use(const struct sets *sets, uint32_t place, uint64_t key) {
    return *(const uint16_t *)sets_at(sets, place) == tag_for(key) || sets_bring(sets, place, key);
}

static inline void sets_remove(const struct sets *sets, uint32_t place, uint64_t key) {
    __m128i *set = sets_at(sets, place);
    for (unsigned found = ways_with(set, tag_for(key)); found; found &= found - 1)
        ((uint16_t *)set)[__builtin_ctz(found)] = 0;
}
