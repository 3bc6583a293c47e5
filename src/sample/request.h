/* What is to be sampled, and how. */
#pragma once

#include "count/events/event.h"

#include <tallyho.h>

struct th_sampling_request {
    struct th_event event;
    uint64_t period; /* 0 for the sampler's own default */
    bool wants_stacks;
    bool wants_plain; /* instead of the most precise attribution */
    bool wants_both;
    bool needs_precise, needs_data_addresses; /* so hardware without them is of no use */
    tallyho_translate translate;
    const char *cache_model; /* as the user typed it, or NULL */
};

/* Whether the translator should sample it. Otherwise it is left to perf_event. */
bool th_sampling_needs_translator(const struct th_sampling_request *request);
