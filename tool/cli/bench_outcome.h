/* The end of `tallyho bench` and `tallyho java`. */
#pragma once

#include "bench.h"

/* Explains the runner's `status`, prints and saves the result, and returns the exit status. `last`
 * has the child that failed or was interrupted, if one did. */
int bench_conclude(const struct th_commands *commands, const struct th_children *last,
                   const struct bench_options *options, int status);
