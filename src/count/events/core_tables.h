/* The shape of the vendors' tables. To add a core:
 *
 * 1. In cores_VENDOR.c, define a struct th_core from the sets of recipes that fit, and write new
 * sets for what differs. Check every code in the vendor's list for that core, since one name can
 * change its code between generations.
 * 2. Where the core cannot count an event, write a recipe with no terms and the reason in `note`.
 *    Where the count departs from the definition, say how in `note`. Users see both.
 * 3. For Intel, give it the struct th_pebs that fits the events which its list marks as precise.
 * 4. Add its models to the list at the end of the file, and the core to docs/cores.md.
 * 5. Add a real CPUID or MIDR value to tests/count/test_cores.c, with libpfm4's name for the core
 * if it has one. That test then compares every code with libpfm4's. The other cores' codes have
 * been compared only with the vendors' lists, mostly as Linux ships them in tools/perf/pmu-events.
 */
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
