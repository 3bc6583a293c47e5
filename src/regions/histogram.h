/* Call durations, in buckets: one for each tick count below 32, and then 16 for each doubling. The
 * middle of a bucket is thus within 1/32 of anything in it. */
#pragma once

#include "base/common.h"

enum { BUCKET_BITS = 4, BUCKETS_PER_OCTAVE = 1 << BUCKET_BITS, BUCKET_COUNT = 61 << BUCKET_BITS };

enum { NO_BUCKET = UINT16_MAX };

/* Only the range of buckets that a region has needed. */
struct th_histogram {
    uint32_t low, span;
    uint64_t buckets[];
};

ALWAYS_INLINE unsigned th_bucket_of(uint64_t ticks) {
    unsigned shift = (63 ^ (unsigned)__builtin_clzll(ticks | BUCKETS_PER_OCTAVE)) - BUCKET_BITS;
    return (shift << BUCKET_BITS) + (unsigned)(ticks >> shift);
}

/* The fewest ticks that fall in it. */
static inline uint64_t th_bucket_start(unsigned bucket) {
    unsigned shift = bucket < BUCKETS_PER_OCTAVE ? 0 : (bucket >> BUCKET_BITS) - 1;
    return (uint64_t)(bucket - (shift << BUCKET_BITS)) << shift;
}

static inline uint64_t th_bucket_middle(unsigned bucket) {
    uint64_t start = th_bucket_start(bucket);
    return start + (th_bucket_start(bucket + 1) - start - 1) / 2;
}
