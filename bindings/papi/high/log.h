/* What the high-level regions record: every pass through a region, for each thread.
 *
 * Only a log's own thread writes it, but the report may read it at any moment. So lists only grow,
 * and a region is read only once it has ended. */
#pragma once

#include "base/common.h"

/* A row of values is these, and then the events. */
enum { ROW_CYCLES, ROW_REAL_NS, ROW_EVENTS };

struct th_papi_read {
    struct th_papi_read *next;
    long long row[];
};

struct th_papi_region {
    struct th_papi_region *next;  /* in the order begun */
    struct th_papi_region *outer; /* while it is open, the next open one */
    long long id, parent_id;
    struct th_papi_read *reads, **reads_end;
    const char *name;
    bool has_ended;
    long long row[]; /* at its beginning, and then its figures */
};

struct th_papi_log {
    struct th_papi_log *next;
    struct th_papi_region *first, **end, *innermost;
    long long count;
};
