/* Collects the samples of one event. */
#pragma once

#include "base/rows.h"
#include "sample/request.h"
#include "symbols/modules.h"

/* ---- The tree of stacks ----
 * How a recording keeps its samples: a tree, in which stacks share their outer frames. */

enum { MAX_STACK_DEPTH = 256 };

/* Samples that were taken side by side: the best there are, and plain ones to compare with them. */
enum th_track { TRACK_BEST, TRACK_PLAIN, TRACKS };

/* The address of the data entry for all of a mapping that is in no variable. */
#define NO_VARIABLE UINT64_MAX

struct th_node {
    struct th_key key; /* its caller and module; its address */
    uint64_t samples[TRACKS];
};

struct th_stacks {
    struct th_rows nodes; /* each after its caller */
    /* The last stack's nodes, outermost first. The next one mostly starts alike. */
    uint32_t last[MAX_STACK_DEPTH];
    size_t last_depth;
};

/* NO_ROW for an outermost frame. */
static inline uint32_t th_node_caller(const struct th_node *node) {
    return (uint32_t)(node->key.high >> 32);
}

static inline struct th_place th_node_place(const struct th_node *node) {
    return (struct th_place){(uint32_t)node->key.high, node->key.low};
}

/* ---- Recordings ----
 * Samples of one event, added up by stack and by data address. Its memory follows the number of
 * different ones. */

enum { THREAD_NAME_BYTES = 16 };

/* A thread, as long as it runs one program. */
struct th_sampled_thread {
    struct th_key key; /* any that tells it apart */
    pid_t pid, tid;
    char name[THREAD_NAME_BYTES]; /* it need not end with a null byte */
    uint64_t samples;
    uint64_t waiting_samples; /* of those */
};

struct th_recording {
    struct th_profile_facts facts;
    bool has_waits;             /* it is of wall-time */
    uint64_t ran_ns, queued_ns; /* of some threads, on a CPU and for one. Only their ratio counts */
    struct th_modules *modules;
    struct th_rows threads;
    struct th_stacks code, data; /* a node of data that has a caller is a call of an allocator */
    struct th_rows heap_sites;   /* the first such call to have each name */
};

int th_recording_open(struct th_recording *recording);

/* A zeroed one is fine. */
void th_recording_close(struct th_recording *recording);

/* `frames` starts with the instruction, and goes on with the last byte of each call that led there.
 * Samples for which there is no memory count as lost. */
void th_recording_add(struct th_recording *recording, enum th_track track,
                      const struct th_place *frames, size_t depth, uint64_t samples);

/* Adds the samples, of TRACK_BEST, to those of the thread with the same key, and renames it. */
void th_recording_add_thread(struct th_recording *recording, struct th_sampled_thread thread);

/* For the data addresses of TRACK_BEST. What is in no variable shares an entry for its mapping's
 * name. */
void th_recording_add_data(struct th_recording *recording, struct th_place data, uint64_t samples);

/* The same for data in heap blocks. `calls` led to the allocator, from the innermost out. */
void th_recording_add_heap(struct th_recording *recording, const struct th_place *calls,
                           size_t depth, uint64_t samples);

/* ---- Skid ----
 * An interrupt waits for the instruction that is running to end, and its sample has the address of
 * the next. So the samples of a slow instruction arrive just after it. */

/* Moves each sample of the track to the instruction that ran before, wherever that is known. No
 * sample leaves its function. Those in the module `kernel` stay, and have their system call for a
 * caller. Call it once, when all samples are in. */
void th_recording_undo_skid(struct th_recording *recording, enum th_track track, uint32_t kernel);
