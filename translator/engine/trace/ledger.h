/* Adds up a command's samples in the calling-context tree, where they outlive a thread that is
 * killed. Call these without the lock. */
#pragma once

#include "trace/areas.h"
#include "trace/frames.h"

enum { RECENT_NODES = 4096, RECENT_AREAS = 8 };

/* What one thread has used lately. Start it at zero. */
struct tree_cache {
    struct thread *thread;
    bool has_registers; /* they are the program's, as of the end of the event buffer */
    bool has_samples;   /* since the thread came to the engine */
    uint32_t epoch;
    struct perf_map {
        char path[32];
        uint64_t signature; /* of the file as the host last read it; 0 without one */
        uint64_t moment_ns, read_ns;
    } perf_map;
    size_t areas_seen;
    struct area areas[RECENT_AREAS];
    struct recent_node {
        uint64_t address;
        uint32_t caller, node;
    } nodes[RECENT_NODES];
};

/* Forgets what may be out of date. */
void call_tree_begin(struct tree_cache *cache, struct thread *thread, bool has_registers);

/* A sample `is_current` if the thread is there now, and it is not from earlier in the event
 * buffer. */
void call_tree_add(struct tree_cache *cache, struct frames *frames, const struct tr_sample *sample,
                   bool is_current);

/* Finds out what the next samples in the event buffer will need, and cannot find out by then. */
void call_tree_end(struct tree_cache *cache, struct frames *frames);

/* In the child of a fork, under the lock. */
void call_tree_inherit(struct tree_cache *cache);
