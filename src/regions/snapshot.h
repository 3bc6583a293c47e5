/* A copy of the figures in one or more stores, taken while their threads may be running. */
#pragma once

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
    struct th_declared declared;
    const uint64_t *words;
};

/* One region on one thread. */
struct th_part {
    const char *name;
    const char *parent; /* the region that it always ran in, or NULL */
    const struct th_thread_copy *thread;
    size_t order;     /* in which it was copied */
    uint64_t threads; /* above 1 when later threads have added to the figures of an ended one */
    uint64_t finished, open, stray_ends, cut_short, shortest, longest;
    struct th_side inclusive, exclusive;
    const struct th_histogram *histogram; /* of the finished calls but the latest; may be NULL */
    unsigned latest_bucket;
};

/* Adds its finished calls to BUCKET_COUNT buckets. */
static inline void th_part_add_buckets(const struct th_part *part, uint64_t *buckets) {
    if (part->latest_bucket < BUCKET_COUNT)
        buckets[part->latest_bucket]++;
    for (size_t i = 0; part->histogram && i < part->histogram->span; i++)
        buckets[part->histogram->low + i] += part->histogram->buckets[i];
}

struct th_logged_call {
    const char *name;
    uint64_t start, end; /* ticks */
    uint32_t outer;      /* while it is being copied: the call around it */
    bool is_open;
};

/* One thread's calls, in the order in which they began. */
struct th_lane {
    struct th_lane *next; /* a process's lanes follow one another */
    const struct th_thread_copy *thread;
    const void *process; /* only to compare */
    char program[sizeof((struct th_process_log){0}).program + 1];
    struct th_logged_call *calls;
    size_t count;
    uint64_t dropped;
    uint32_t limit, later_threads;
    bool lacks_an_end; /* its open calls end at its last probe */
};

/* Start it at zero. */
struct th_snapshot {
    struct th_part *parts;
    size_t count, room;
    struct th_part calibration[2]; /* the first store's; `name` is NULL if there is none */
    struct th_lane *lanes, *last_lane;
    const char *warning;
    bool has_stores; /* a program has used the shared store, even if no region is left */
    bool is_incomplete;
    bool is_detail;    /* of another snapshot, and so must be held against the peak that that got */
    bool lacks_an_end; /* a region is open in a process whose end was not seen */
    struct th_snapshot_block *blocks; /* the memory behind all these pointers */
};

/* A store may have been cut off or scribbled on. What cannot be made out is left out, and then the
 * snapshot says that it is incomplete. */
void th_snapshot_add(struct th_snapshot *snapshot, const struct th_store_view *view);

/* Zeroed memory that lasts as long as the snapshot. Without any, the snapshot is incomplete. */
void *th_snapshot_allocate(struct th_snapshot *snapshot, size_t bytes);

/* Turns one of the store's pointers into ours. NULL if `bytes` from there are not in the store, and
 * then the snapshot is incomplete. */
const void *th_snapshot_follow(struct th_snapshot *snapshot, const struct th_store_view *view,
                               const void *pointer, size_t bytes, size_t alignment);

#define TH_FOLLOW(snapshot, view, pointer, bytes)                                                  \
    ((__typeof__(pointer))th_snapshot_follow(snapshot, view, pointer, bytes,                       \
                                             __alignof__(*(pointer))))

void th_snapshot_free(struct th_snapshot *snapshot);
