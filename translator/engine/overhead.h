/* Keeps account of what translation costs, so that the host can take it out of cycles and rates.
 * Time in the engine is measured. Added code is too short to time, so it is counted. */
#pragma once

#include "reader.h"

struct overhead {
    unsigned operations;
    bool is_loop_turn;
    unsigned copies; /* of an unrolled block, which all go to this one's account */
};

/* That of a block, apart from the updates of its counters. */
struct overhead overhead_of(const struct source_block *block, const struct code_range *range,
                            unsigned copies);

/* These go around the engine's own work, and may be repeated. Past a fifth of a millisecond the
 * thread has probably lost its CPU, so the rest goes to stalled_ticks. */
void overhead_start_clock(struct thread *thread);
void overhead_stop_clock(struct thread *thread);
