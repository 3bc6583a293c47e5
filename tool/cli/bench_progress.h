/* The progress bar of a benchmark, on stderr. */
#pragma once

#include "bench/runner.h"

/* Gives the runner a bar, if stderr is a terminal that can redraw one and we are in front on it. */
void progress_offer(struct th_runner *runner);

/* Takes the bar away, if there is one. */
void progress_clear(void);
