/* The calling-context tree, where a command's samples add up. */
#pragma once

#include "core/thread.h"
#include "models/areas.h"
#include "models/frames.h"

/* --- Nodes ------------------------------------------------------------------------------------ */

/* The calling-context tree's nodes, which all of a command's processes share with no lock between
 * them. */

static inline struct tr_call_tree *call_tree(void) {
    return tr_call_tree_of(engine.control, engine.control->context_limit);
}

/* The number of the node that is like `key` but for its value, or 0. */
uint32_t node_find(const struct tr_node *key);

/* Returns 0 if the calling-context tree is full. */
uint32_t node_add(struct tr_context *context, const struct tr_node *key);

/* --- Questions for the host ------------------------------------------------------------------- */

/* The engine's side of the questions in sampling.h. Call these under the lock. */

/* The process's one question, cleared for a topic. */
struct tr_question *question_begin(enum tr_topic topic);

/* Waits for the host. False if it does not answer, as for a process that it may not read. */
bool question_ask(struct tr_context *context);

struct tr_lineage *question_lineage(void);

/* --- Adding samples --------------------------------------------------------------------------- */

/* Adds up a command's samples in the calling-context tree, where they outlive a thread that is
 * killed. Call these without the lock. */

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
