/* How each core that we know counts the portable events. */
#pragma once

#include "machine/cpu_id.h"

#include <stddef.h>

enum { MAX_NATIVE_TERMS = 6 };

struct th_native_term {
    const char *name; /* the vendor's name for the event; NULL ends the terms */
    uint64_t config;  /* for a raw perf event */
    int32_t weight;   /* may be negative */
};

/* A portable event as a weighted sum of native ones. */
struct th_recipe {
    const char *event;
    struct th_native_term terms[MAX_NATIVE_TERMS];
    /* How the count departs from the event's definition, or NULL. With no terms, why this core
     * cannot count it. */
    const char *note;
};

struct th_core;

/* NULL for a core that we do not know. */
const struct th_core *th_core_find(const struct th_cpu_id *id);

/* Such as "AMD Zen 3". */
const char *th_core_name(const struct th_core *core);

/* NULL when the core has no recipe for this portable event, which leaves it to the kernel's
 * generic event, if there is one. */
const struct th_recipe *th_core_recipe(const struct th_core *core, const char *event);
