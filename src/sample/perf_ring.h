/* Reads the records that perf_event writes to a ring. All but opening and closing is
 * async-signal-safe, and allocates nothing. */
#pragma once

#include "count/sources/perf/kernel.h"

struct th_ring {
    struct perf_event_mmap_page *page;
    const char *data;
    size_t bytes;
    uint64_t head, tail; /* they only grow; what lies between is ready to be read */
    char *joined;        /* for a record that wraps round the end */
};

/* `bytes` is a power of two, and is raised to a page. Past the limit on locked memory this fails
 * with -ENOBUFS, and a smaller ring may fit. */
int th_ring_open(struct th_ring *ring, int descriptor, size_t bytes);

/* Takes in what the kernel has written since the last call. Returns whether anything is unread. */
bool th_ring_refresh(struct th_ring *ring);

/* The oldest record of those taken in, whole, or NULL. It lasts until th_ring_pop(). */
const struct perf_event_header *th_ring_peek(struct th_ring *ring);

/* Gives the room of the oldest record back to the kernel. There must be one. */
void th_ring_pop(struct th_ring *ring);

/* The 64-bit word at a byte offset in the oldest record, without joining that. */
uint64_t th_ring_word(const struct th_ring *ring, size_t offset);

/* A zeroed one is fine. A forked child lacks the mapping, and may have another in its place. */
void th_ring_close(struct th_ring *ring, bool is_inherited);
