/* The whole count of a sampled event, and why its samples do not add up to that, if they don't. */
#pragma once

#include "count/sources/layout.h"
#include "profile/perf_channels.h"

struct th_sampling_outcome {
    uint64_t samples, exact_samples; /* of the best track */
    uint64_t threads;
    char note[NOTE_SIZE]; /* the count's */
};

/* For channels that are stopped and drained. Completes the facts. */
struct th_count th_sampling_conclude(struct th_sampling_outcome *outcome,
                                     const struct th_channels *channels,
                                     struct th_profile_facts *facts);
