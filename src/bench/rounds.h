/* The order of a benchmark's runs, and when they stop. */
#pragma once

#include "bench/runner.h"

/* Does the warm-up and the rounds, and adds each round to the runner's result. */
int th_rounds_run(struct th_runner *runner, struct th_noise *noise);
