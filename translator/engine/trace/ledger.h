/* Adds up a command's samples in the ledger, where they outlive a thread that is killed. Call these
 * without the lock. */
#pragma once

#include "trace/areas.h"
#include "trace/frames.h"

enum { RECENT_LINES = 4096, RECENT_AREAS = 8 };

/* What one thread has used lately. Start it at zero. */
struct ledger_memory {
    struct tr_seat *seat;
    uint32_t epoch;
    size_t areas_seen;
    struct area areas[RECENT_AREAS];
    struct recent_line {
        uint64_t address;
        uint32_t caller, line;
    } lines[RECENT_LINES];
};

/* Forgets what may be out of date. */
void ledger_begin(struct ledger_memory *memory, struct tr_seat *seat);

void ledger_add(struct ledger_memory *memory, struct frames *frames,
                const struct tr_sample *sample);
