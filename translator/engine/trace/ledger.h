/* Adds up a command's samples in the ledger, where they outlive a thread that is killed. Call these
 * without the lock. */
#pragma once

#include "trace/areas.h"
#include "trace/frames.h"

enum { RECENT_LINES = 4096, RECENT_AREAS = 8 };

/* What one thread has used lately. Start it at zero. */
struct ledger_memory {
    struct thread *thread;
    bool has_registers; /* they are the program's, as of the end of the trace */
    bool has_samples;   /* in this visit */
    uint32_t epoch;
    struct perf_map {
        char path[32];
        uint64_t signature; /* of the file as the host last read it; 0 without one */
        uint64_t moment_ns, read_ns;
    } perf_map;
    size_t areas_seen;
    struct area areas[RECENT_AREAS];
    struct recent_line {
        uint64_t address;
        uint32_t caller, line;
    } lines[RECENT_LINES];
};

/* Forgets what may be out of date. */
void ledger_begin(struct ledger_memory *memory, struct thread *thread, bool has_registers);

/* A sample `is_current` if the thread is there now, and it is not from earlier in the trace. */
void ledger_add(struct ledger_memory *memory, struct frames *frames, const struct tr_sample *sample,
                bool is_current);

/* Finds out what the next samples in the trace will need, and cannot find out by then. */
void ledger_end(struct ledger_memory *memory, struct frames *frames);

/* In the child of a fork, under the lock. */
void ledger_inherit(struct ledger_memory *memory);
