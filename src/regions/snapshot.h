/* A copy of the figures in one or more stores, taken while their threads may be running. */
#pragma once

#include "base/arena.h"
#include "regions/store.h"

/* Where a piece of another process's store is in ours. */
struct th_mapping {
    uint64_t address, bytes;
    const char *here;
};

#define UNTIL_NOW UINT64_MAX
#define UNTIL_LAST_PROBE 0

/* A store to copy from. */
struct th_store_view {
    const struct th_process_log *log;
    const struct th_mapping *mappings; /* NULL for our own */
    size_t mapping_count;
    uint64_t open_until;   /* the ticks up to which open regions count, or one of the above */
    uint64_t most_cost_ns; /* that translating the whole command can have cost, or 0 if unknown */
};

struct th_thread_copy {
    uint32_t pid, tid;
    char name[sizeof((struct th_thread_log){0}).name + 1];
    char failure[NOTE_SIZE]; /* why it has no counts, or "" */
    const struct th_layout *layout;
    uint64_t most_cost_ns; /* from its view */
    bool is_translated;
    bool gives_only_counts; /* it is of another run, and its parts have no calls or times */
};

/* What a region did with everything inside it, or by itself. */
struct th_side {
    uint64_t ticks;
    const struct th_declared *declared; /* NULL if nothing was */
    const uint64_t *words;              /* NULL if its thread counts no events */
};

/* The calls in one bucket of a histogram. Most buckets are empty, and so are not copied. */
struct __attribute__((packed)) th_bucket_calls {
    uint64_t calls;
    uint16_t bucket;
};

struct th_parts LIST_OF(struct th_part);

/* One region on one thread. */
struct th_part {
    const char *name;
    const char *parent; /* the region that it always ran in, or NULL */
    const struct th_thread_copy *thread;
    size_t order;     /* in which it was copied */
    uint64_t threads; /* above 1 when later threads have added to the figures of an ended one */
    uint64_t finished, open, stray_ends, cut_short, shortest, longest;
    struct th_side inclusive, exclusive;
    struct LIST_OF(struct th_bucket_calls) buckets; /* of the finished calls; one may recur */
    struct th_parts classes;                        /* of a BLAS routine: see sizes.h */
};

static inline const struct th_side *th_side_of(const struct th_part *part, bool is_inclusive) {
    return is_inclusive ? &part->inclusive : &part->exclusive;
}

static inline const struct th_declared *th_declared_in(const struct th_side *side) {
    static const struct th_declared nothing;
    return side->declared ?: &nothing;
}

struct th_logged_call {
    const char *name;
    uint64_t start, end; /* ticks */
    uint32_t outer;      /* while it is being copied: the call around it */
    bool is_open;
};

/* One thread's calls, in the order in which they began. */
struct th_call_list {
    const struct th_thread_copy *thread;
    const void *process; /* only to compare */
    char program[sizeof((struct th_process_log){0}).program + 1];
    struct LIST_OF(struct th_logged_call) calls;
    uint64_t dropped;
    uint32_t limit, later_threads;
    bool lacks_an_end; /* its open calls end at its last probe */
};

/* Those of one process follow one another. */
struct th_call_lists LIST_OF(struct th_call_list);

/* Start it at zero. If memory runs out, a part of it is left out and a shortage is noted. */
struct th_snapshot {
    struct th_arena arena;
    struct th_parts parts;
    struct th_part calibration[2]; /* the first store's; `name` is NULL if there is none */
    struct th_call_lists call_lists;
    const char *warning;
    bool has_stores; /* a program has used the shared store, even if no region is left */
    bool is_incomplete;
    bool asks_for_ticks; /* the user named them; its owner sets this */
    bool lacks_an_end;   /* a region is open in a process whose end was not seen */
};

/* A store may have been cut off or scribbled on. What cannot be made out is left out, and then the
 * snapshot says that it is incomplete. */
void th_snapshot_add(struct th_snapshot *snapshot, const struct th_store_view *view);

void th_snapshot_free(struct th_snapshot *snapshot);
