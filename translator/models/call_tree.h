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

/* The same, with its value where a copy of the text starts. */
uint32_t node_add_with_text(struct tr_context *context, struct tr_node key, const void *text,
                            size_t length);

/* --- Questions for the host ------------------------------------------------------------------- */

/* The engine's side of the questions in sampling.h. Call these under the lock. */

/* The process's one question, cleared for a topic. */
struct tr_question *question_begin(enum tr_topic topic);

/* Waits for the host. False if it does not answer, as for a process that it may not read. */
bool question_ask(struct tr_context *context);

struct tr_lineage *question_lineage(void);

/* --- Perf map files --------------------------------------------------------------------------- */

/* A JIT compiler may give an address to another function. So the host reads its perf map file as
 * that changes, and generated code is kept apart by the moment that it answers with. Start it at
 * zero. */
struct perf_map {
    char path[PROC_PATH_BYTES];
    uint64_t signature; /* of the file when it was last looked at; 0 without one */
    uint64_t moment_ns, read_ns;
};

bool perf_map_has_changed(struct perf_map *map);

/* The node that stands for an area, with the names that its code has now. */
uint32_t perf_map_node(const struct perf_map *map, struct tr_context *context,
                       const struct area *area);

/* Call these under the lock. The second is for the child of a fork. */
void perf_map_show(struct perf_map *map, struct tr_context *context);
void perf_map_inherit(struct perf_map *map);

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
    uint32_t thread_node; /* or 0 until its first sample */
    char *thread_name;    /* in the tree's text, or NULL */
    struct perf_map perf_map;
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

/* The node for a call that the thread has just returned from, with no sample; or 0. */
uint32_t call_tree_site(struct tree_cache *cache, struct frames *frames, uint64_t address);

/* Finds out what the next samples in the event buffer will need, and cannot find out by then. */
void call_tree_end(struct tree_cache *cache, struct frames *frames);
