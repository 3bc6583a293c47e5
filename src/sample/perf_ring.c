#include "sample/perf_ring.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int th_ring_open(struct th_ring *ring, int descriptor, size_t bytes) {
    size_t page_bytes = (size_t)getpagesize();
    *ring = (struct th_ring){.bytes = MAX(bytes, page_bytes)};
    ring->page = th_perf_map_ring(descriptor, ring->bytes);
    if (!ring->page && (errno == EPERM || errno == ENOMEM))
        return FAIL(ENOBUFS, "the limit on locked memory leaves no room for samples; raise "
                             "`ulimit -l` or kernel.perf_event_mlock_kb, or end other profilers");
    if (!ring->page)
        return th_fail_errno("cannot map the buffer for samples");
    ring->data = (const char *)ring->page + page_bytes;
    ring->joined = malloc(MIN(ring->bytes, UINT16_MAX));
    if (ring->joined)
        return 0;
    th_ring_close(ring, false);
    return FAIL_MEMORY();
}

bool th_ring_refresh(struct th_ring *ring) {
    ring->head = ACQUIRE(ring->page->data_head);
    return ring->head != ring->tail;
}

/* Records are whole words, so neither a word nor a header ever wraps. */
static const void *at(const struct th_ring *ring, size_t offset) {
    return ring->data + ((ring->tail + offset) & (ring->bytes - 1));
}

uint64_t th_ring_word(const struct th_ring *ring, size_t offset) {
    return *(const uint64_t *)at(ring, offset);
}

const struct perf_event_header *th_ring_peek(struct th_ring *ring) {
    if (ring->tail == ring->head)
        return NULL;
    const struct perf_event_header *record = at(ring, 0);
    size_t to_end = (size_t)(ring->data + ring->bytes - (const char *)record);
    if (record->size <= to_end)
        return record;
    memcpy(ring->joined, record, to_end);
    memcpy(ring->joined + to_end, ring->data, record->size - to_end);
    return (const void *)ring->joined;
}

void th_ring_pop(struct th_ring *ring) {
    ring->tail += ((const struct perf_event_header *)at(ring, 0))->size;
    PUBLISH(ring->page->data_tail, ring->tail);
}

void th_ring_close(struct th_ring *ring, bool is_inherited) {
    if (ring->page && !is_inherited)
        th_perf_unmap_ring(ring->page, ring->bytes);
    free(ring->joined);
    *ring = (struct th_ring){0};
}
