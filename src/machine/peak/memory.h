/* The latency and bandwidth of this machine's memory, for the model of the core. */
#pragma once

#include "events.h"

/* Gives the core, which is this machine's, the figures from the cache. Without any it measures
 * them, in about 0.3 s, if they can then be kept: a model must not change from run to run. Failing
 * that, the core keeps its typical ones. */
void th_memory_speed_find(struct tr_geometry *geometry);

/* Measures them again, if any are cached. */
void th_memory_speed_renew(void);
