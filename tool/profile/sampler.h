/* The interface of what samples a command or a running process, with all below it. */
#pragma once

#include "count/sources/source.h"
#include "profile/recording.h"
#include "sample/request.h"

/* The start of a sampler's own state. */
struct th_sampler {
    const struct th_sampler_type *type;
    int descriptor;  /* becomes readable when `collect` is due; -1 if it never is */
    uint64_t due_ns; /* when it is due in any case, on CLOCK_MONOTONIC; or UINT64_MAX */
};

struct th_sampler_type {
    /* Fills in the profile's facts. Fails with the cause and the remedy. */
    int (*open)(const struct th_sampling_request *request, const struct th_target *target,
                struct th_recording *recording, struct th_sampler **sampler);

    /* A command has been told to call exec. May be NULL. */
    void (*launch)(struct th_sampler *sampler);

    /* Adds what has arrived to the profile. May be NULL. */
    void (*collect)(struct th_sampler *sampler);

    /* Adds the rest, and gives the event's whole count, whose strings last until `close`. If that
     * is unavailable because some code escaped sampling, its note says so. */
    struct th_count (*finish)(struct th_sampler *sampler);

    /* Frees it too. */
    void (*close)(struct th_sampler *sampler);
};

extern const struct th_sampler_type th_perf_sampler, th_translated_sampler;
