/* The shape of the vendors' tables. docs/cores.md says how to add to them. */
#pragma once

#include "count/events/cores.h"

#include <stdbool.h>

enum { MAX_RECIPE_SETS = 10 };

struct th_pebs {
    bool has_all_branches;    /* with a unit mask of 0, as the kernel's generic events have it */
    bool has_data_for_misses; /* and not only for all loads and stores */
    const struct th_recipe *sets[2];
};

/* Generations share most of their events, so a core is a list of sets of recipes. A recipe with no
 * event ends a set. No event is in two sets of one core. */
struct th_core {
    const char *name;
    const struct th_recipe *sets[MAX_RECIPE_SETS];
    const struct th_pebs *pebs; /* NULL but for Intel */
};

/* The CPUs that have one kind of core. An entry with no core ends a list. */
struct th_core_models {
    uint32_t family;
    uint32_t first_model, last_model;
    const char *pmu; /* the name that the PMU must have, or NULL for any */
    const struct th_core *core;
};

extern const struct th_core_models th_intel_models[];
extern const struct th_core_models th_amd_models[];
extern const struct th_core_models th_arm_models[];
