/* How each core that we know counts the portable events. */
#pragma once

#include "machine/cpu.h"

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

/* What Intel's PEBS records of an event. The kernel takes precise_ip for any event; one that PEBS
 * does not know then gives no samples, or since Ice Lake samples that are not at their cause. */
enum th_pebs_record { PEBS_NOTHING, PEBS_INSTRUCTION, PEBS_INSTRUCTION_AND_DATA };

/* For a raw code on an Intel core, which may be NULL. On one of another vendor, nothing. */
enum th_pebs_record th_core_pebs_record(const struct th_core *core, uint64_t config);

/* The event to sample with PEBS in place of the one that counts this portable event, or NULL. */
const struct th_recipe *th_core_pebs_recipe(const struct th_core *core, const char *event);
