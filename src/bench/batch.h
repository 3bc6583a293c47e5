/* One run of a function: a batch of calls between two readings. */
#pragma once

#include "bench/runner.h"

/* Makes so many calls itself, which may be none. A failure ends the benchmark. */
typedef int th_bench_loop(void *data, uint64_t calls);

struct th_function {
    tallyho_bench_function *call, *setup; /* the second may be NULL */
    void *data;
    uint64_t calls;      /* in a batch; 0 until that is known */
    th_bench_loop *loop; /* in place of `call`, or NULL */
};

/* Sets `calls` to the first power of two that takes a millisecond. */
int th_batch_calibrate(struct th_function *function);

/* Counts the pass's events, less the cost of reading them. `conditions` may be NULL. The geometry
 * of a cache model goes into `result`. */
int th_batch_run(const struct th_function *function, const struct th_pass *pass,
                 tallyho_conditions *conditions, struct th_result *result,
                 struct th_run_outcome *run);

/* As tallyho_bench_add(), for another language's function, which costs much to enter. That cost is
 * then paid once in a run, and is taken off with the cost of reading. */
int th_bench_add_loop(tallyho_bench *bench, const char *name, th_bench_loop *loop,
                      tallyho_bench_function *setup, void *data);
