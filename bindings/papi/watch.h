/* A watch samples one event of a set, for an overflow handler or a histogram. */
#pragma once

#include "buckets.h"
#include "set.h"

struct th_papi_watch {
    /* What is asked. */
    int place, threshold;
    bool is_by_timer, is_precise, is_by_data_address;
    PAPI_overflow_handler_t handler;
    struct th_papi_buckets *buckets; /* in place of a handler; the watch owns it */

    /* The watch's own. */
    int handle;
    tallyho_sampler *sampler;
    char event[PAPI_EVENT_NAME_SIZE]; /* that the sampler has */
    bool is_running;
    long long deadline; /* by timer: the count at which the next overflow is due */
};

/* Failures are reported. Opening takes over `asked->buckets`, even if it fails. */
int th_papi_watch_open(struct th_papi_watch **watch, const struct th_papi_set *set,
                       const struct th_papi_watch *asked);
int th_papi_watch_start(struct th_papi_watch *watch, const struct th_papi_set *set);

/* Hands over all samples that are waiting. */
void th_papi_watch_stop(struct th_papi_watch *watch);

/* NULL is fine. */
void th_papi_watch_close(struct th_papi_watch *watch);
