/* Times the kernels. Each rate is the best of many short trials: noise can only slow one down. */
#pragma once

#include "peak/allowance.h"
#include "peak/rates.h"

/* Measures one of the fastest allowed cores, on the calling thread, in about 0.2 s. */
int th_trials_run(const struct th_allowance *allowance, struct th_rates *rates);

/* The sizes of the caches, by level. */
void th_trials_cache_bytes(uint64_t bytes[LEVELS]);

/* Memory to read, on the calling thread's node and in huge pages if it can be. */
struct th_buffer {
    void *mapping;
    char *start;
    size_t bytes;
};

int th_buffer_open(struct th_buffer *buffer, size_t bytes);
void th_buffer_close(struct th_buffer *buffer);
