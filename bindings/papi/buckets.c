#include "buckets.h"

#include "errors.h"

#include <stdlib.h>
#include <string.h>

enum {
    SCALE_SHIFT = 17,
    HEAVIEST = 255,
    KNOWN_FLAGS = PAPI_PROFIL_RANDOM | PAPI_PROFIL_WEIGHTED | PAPI_PROFIL_COMPRESS |
                  PAPI_PROFIL_BUCKETS | PAPI_PROFIL_FORCE_SW | PAPI_PROFIL_DATA_EAR |
                  PAPI_PROFIL_INST_EAR,
};

static size_t bucket_bytes(int flags) {
    return flags & PAPI_PROFIL_BUCKET_64 ? 8 : flags & PAPI_PROFIL_BUCKET_32 ? 4 : 2;
}

static int check_range(const PAPI_sprofil_t *range, int flags) {
    if (!range->pr_base || (uintptr_t)range->pr_base % bucket_bytes(flags) != 0)
        return th_papi_fail_because(PAPI_EINVAL,
                                    "a profile needs a buffer, aligned for its buckets");
    if (range->pr_scale != 1 << SCALE_SHIFT && (range->pr_scale < 2 || range->pr_scale > 65536))
        return th_papi_fail_because(PAPI_EINVAL, "the scale is %u; give 2 to 65536, or 131072",
                                    range->pr_scale);
    return PAPI_OK;
}

int th_papi_buckets_open(struct th_papi_buckets **buckets, const PAPI_sprofil_t *ranges, int count,
                         int flags) {
    if (!ranges || count < 1)
        return th_papi_fail_because(PAPI_EINVAL, "a profile needs at least one range");
    if (flags & ~KNOWN_FLAGS || __builtin_popcount(flags & PAPI_PROFIL_BUCKETS) > 1)
        return th_papi_fail_because(PAPI_EINVAL, "give PAPI_PROFIL_ flags, with one bucket size");
    for (int i = 0; i < count; i++)
        if (check_range(&ranges[i], flags) != PAPI_OK)
            return PAPI_EINVAL;
    size_t bytes = (size_t)count * sizeof *ranges;
    if (!(*buckets = malloc(sizeof **buckets + bytes)))
        return th_papi_fail(PAPI_ENOMEM);
    **buckets = (struct th_papi_buckets){.flags = flags, .count = count};
    memcpy((*buckets)->ranges, ranges, bytes);
    return PAPI_OK;
}

/* In the range that starts nearest below the address, or NULL if that does not reach it. */
static void *find_bucket(const struct th_papi_buckets *buckets, uintptr_t address) {
    const PAPI_sprofil_t *best = NULL;
    for (const PAPI_sprofil_t *at = buckets->ranges; at < buckets->ranges + buckets->count; at++)
        if ((uintptr_t)at->pr_off <= address &&
            (!best || (uintptr_t)at->pr_off > (uintptr_t)best->pr_off))
            best = at;
    if (!best)
        return NULL;
    /* The range for everything else. By custom its size is given as 1, whatever a bucket's. */
    if (!best->pr_off && best->pr_scale == 2)
        return best->pr_size ? best->pr_base : NULL;
    size_t bytes = bucket_bytes(buckets->flags);
    unsigned __int128 index =
        (unsigned __int128)(address - (uintptr_t)best->pr_off) * best->pr_scale >> SCALE_SHIFT;
    return index < best->pr_size / bytes ? (char *)best->pr_base + (size_t)index * bytes : NULL;
}

/* SplitMix64. */
static uint64_t next_random(struct th_papi_buckets *buckets) {
    uint64_t mixed = buckets->random += UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

/* What a bucket that holds `value` is to hold. A full one stays full. */
static uint64_t raised(struct th_papi_buckets *buckets, uint64_t value, uint64_t full,
                       uint64_t samples, uint64_t weight) {
    for (; samples > 0 && value < full; samples--) {
        if (buckets->flags & PAPI_PROFIL_RANDOM && next_random(buckets) % 4 == 0)
            continue;
        if (buckets->flags & PAPI_PROFIL_COMPRESS && (next_random(buckets) & full) < value)
            continue;
        value += MIN(weight, full - value);
    }
    return value;
}

#define RAISE(type)                                                                                \
    for (type old = LOAD(*(type *)bucket); !__atomic_compare_exchange_n(                           \
             (type *)bucket, &old, (type)raised(buckets, old, (type)UINT64_MAX, samples, weight),  \
             true, __ATOMIC_RELAXED, __ATOMIC_RELAXED);)                                           \
    continue

void th_papi_buckets_add(struct th_papi_buckets *buckets, uintptr_t address, uint64_t samples,
                         double excess) {
    void *bucket = find_bucket(buckets, address);
    if (!bucket)
        return;
    uint64_t weight = 1;
    if (buckets->flags & PAPI_PROFIL_WEIGHTED)
        weight = MAX((uint64_t)(MIN(excess, 1) * HEAVIEST), 1);
    if (buckets->flags & PAPI_PROFIL_BUCKET_64)
        RAISE(uint64_t);
    else if (buckets->flags & PAPI_PROFIL_BUCKET_32)
        RAISE(uint32_t);
    else
        RAISE(uint16_t);
}
