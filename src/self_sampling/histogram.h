/* Samples added up by address, in the caller's buffers. */
#pragma once

#include <tallyho.h>

struct th_histogram {
    tallyho_range *ranges; /* in order of address, with the scales' defaults filled in */
    size_t range_count;
    unsigned bucket_bytes;
    uint64_t outside, saturated; /* samples; other threads may read these */
};

/* Checks and copies the options' ranges. It must be closed even after a failure. */
int th_histogram_open(struct th_histogram *histogram, const tallyho_sampler_options *options);

void th_histogram_close(struct th_histogram *histogram);

/* Async-signal-safe. Samplers on several threads may share buckets. */
void th_histogram_add(struct th_histogram *histogram, uintptr_t address, uint64_t samples);
