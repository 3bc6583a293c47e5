/* The events and groups that have the same name on every machine. */
#pragma once

#include "base/text.h"
#include "count/events/event.h"

struct th_portable {
    const char *name; /* NULL ends the table */
    const char *meaning;
    struct th_perf_code code;
    const char *note; /* how the kernel's generic event departs from the meaning */
    enum th_quantity quantity;
    enum th_unit unit;
    bool is_common; /* most users want it, so `tallyho list` shows it first */
    bool is_detail; /* a part of another event, which only a model has */
};

struct th_alias {
    const char *name; /* NULL ends the table */
    const char *portable;
};

struct th_group {
    const char *name; /* NULL ends the table */
    const char *question;
    const char *events;
};

FOR_PAPI extern const struct th_portable th_portables[];
extern const struct th_alias th_aliases[];
extern const struct th_group th_groups[];

/* By its name or an alias. NULL when there is none. */
FOR_PAPI const struct th_portable *th_portable_find(const char *name);

const struct th_group *th_group_find(const char *name);
