/* Samples added up by address, in the caller's buffers. */
#pragma once

#include <tallyho.h>

struct th_buckets {
    tallyho_range *ranges; /* in order of address, with the scales' defaults filled in */
    size_t range_count;
    unsigned bucket_bytes;
    uint64_t outside, saturated; /* samples; other threads may read these */
};

/* Checks and copies the options' ranges. It must be closed even after a failure. */
int th_buckets_open(struct th_buckets *histogram, const tallyho_sampler_options *options);

void th_buckets_close(struct th_buckets *histogram);

/* Async-signal-safe. Samplers on several threads may share buckets. */
void th_buckets_add(struct th_buckets *histogram, uintptr_t address, uint64_t samples);
