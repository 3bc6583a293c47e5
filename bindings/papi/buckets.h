/* The histograms of PAPI_profil and PAPI_sprofil. */
#pragma once

#include "base/common.h"

#include <papi.h>

struct th_papi_buckets {
    int flags;
    uint64_t random;
    int count;
    PAPI_sprofil_t ranges[];
};

/* Checks and copies the caller's ranges. The result is for free(). A failure is reported. */
int th_papi_buckets_open(struct th_papi_buckets **buckets, const PAPI_sprofil_t *ranges, int count,
                         int flags);

/* Adds `samples` at one address. `excess` is how far the count had passed the threshold, as a share
 * of it. Async-signal-safe, and threads may share the caller's buffers. */
void th_papi_buckets_add(struct th_papi_buckets *buckets, uintptr_t address, uint64_t samples,
                         double excess);
