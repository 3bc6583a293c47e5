/* One run of a function: a batch of calls between two readings. */
#pragma once

#include "bench/runner.h"

struct th_function {
    tallyho_bench_function *call, *setup; /* the second may be NULL */
    void *data;
    uint64_t calls; /* in a batch; 0 until that is known */
};

/* Sets `calls` to the first power of two that takes a millisecond. */
void th_batch_calibrate(struct th_function *function);

/* Counts the pass's events, less the cost of reading them. `conditions` may be NULL. The geometry
 * of a cache model goes into `result`. */
int th_batch_run(const struct th_function *function, const struct th_pass *pass,
                 tallyho_conditions *conditions, json_t *result, struct th_run *run);
