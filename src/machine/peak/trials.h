/* Times the kernels. Each rate is the best of many short trials: noise can only slow one down. */
#pragma once

#include "machine/peak/allowed_cores.h"
#include "machine/peak/rates.h"

/* Measures one of the fastest allowed cores, on the calling thread, in about 0.2 s. */
int th_trials_run(const struct th_allowed_cores *allowed, struct th_rates *rates);

/* Raises the flop rates to what the calling thread reaches now. It takes 4 ms, and no memory. */
void th_trials_raise_flops(struct th_rates *rates);

/* Whether other tasks want a quarter of the CPUs. */
bool th_trials_machine_is_busy(void);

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
