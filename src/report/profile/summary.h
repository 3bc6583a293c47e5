/* Where a profile's samples came from, in one line for formats that have no fields for it. */
#pragma once

#include <jansson.h>

struct th_summary {
    char text[512];
};

struct th_summary th_profile_summary(const json_t *section);
