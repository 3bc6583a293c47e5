/* Makes one result of a command's two runs: the native one, sampled, and the modelled one. */
#pragma once

#include "profile/exact.h"
#include "result/types.h"

/* What the modelled run must count. Functions and lines are in the order of the first. */
#define WHY_EVENTS                                                                                 \
    "@why,instructions,load-bytes,store-bytes,flops,flops-single,flops-double,syscalls,"           \
    "memory-bytes,line-fills,line-fills-prefetched,line-fills-conflicting"

struct th_why_runs {
    /* Both runs' places are in its modules. It has the native run's samples of cycles. */
    struct th_recording *recording;
    struct th_profile_facts sampled, counted; /* its facts after each run */
    const char *no_samples;                   /* why there are none, or NULL */
    uint64_t queued_ns; /* that the native run's first thread waited for a CPU */

    /* These two are NULL if there is `no_model`, which says why. */
    const struct th_exact_profile *exact; /* in one part */
    const struct th_result *modelled;     /* with its ending and its times */
    const char *no_model;
};

/* `result` is the native run's. It gets the modelled counts, a profile, and `why` without findings.
 * If the runs did different work, it gets only the native half. It borrows from `modelled`,
 * and uses up the rows of `exact`. */
int th_why_join(struct th_result *result, const struct th_why_runs *runs);
