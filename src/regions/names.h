/* Gives each region name a small number, which stays good across fork. */
#pragma once

#include "base/common.h"

struct th_name {
    uint64_t hash;
    uint32_t id; /* from 1 */
    uint32_t length;
    char text[];
};

/* NULL for a name that has no number yet. Takes no lock. */
const struct th_name *th_name_find(const char *text);

/* Finds or adds it, under th_regions_lock(). NULL without memory. */
const struct th_name *th_name_add(const char *text);
