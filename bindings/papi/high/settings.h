/* What the environment asks of the high-level regions. */
#pragma once

#include "base/common.h"

enum { REGION_MOST_EVENTS = 64 };

struct th_papi_settings {
    bool is_off, is_verbose, is_multiplexed, wants_report;
    int count;
    int codes[REGION_MOST_EVENTS];
    struct th_papi_region_event {
        char *name, *note;
        bool is_instant; /* its value is the count at the region's end, not the difference */
    } events[REGION_MOST_EVENTS];
};

/* Reads the environment, and keeps the events that can be counted together. The library must have
 * been started. */
int th_papi_settings_read(struct th_papi_settings *settings);
