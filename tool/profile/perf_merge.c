#include "profile/perf_merge.h"

/* With the sample_type that we ask for, any record but a sample ends with its time. */
static uint64_t next_time(const struct th_ring *ring) {
    union {
        uint64_t word;
        struct perf_event_header header;
    } first = {th_ring_word(ring, 0)};
    return th_ring_word(ring, first.header.type == PERF_RECORD_SAMPLE
                                  ? offsetof(struct th_sample_record, time_ns)
                                  : first.header.size - sizeof(uint64_t));
}

/* The channels that have records, as a heap with the oldest record first. */
struct queue {
    struct th_channel **each;
    size_t count;
};

static void sift_down(struct queue *queue, size_t at) {
    struct th_channel **each = queue->each, *moving = each[at];
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        if (child + 1 < queue->count && each[child + 1]->next_ns < each[child]->next_ns)
            child++;
        if (each[child]->next_ns >= moving->next_ns)
            break;
        each[at] = each[child];
    }
    each[at] = moving;
}

/* While we look at one ring, a thread may map code on a CPU that we have passed, and be sampled in
 * it on one that we have yet to reach. So we look twice, and stop after the records of the first
 * look: all that led up to those was written by then, and is in the second. Returns their bytes. */
static uint64_t look_twice(struct th_channels *channels, struct queue *queue) {
    uint64_t due_bytes = 0;
    struct th_channel *first = channels->each, *end = first + channels->count;
    while (first < end && first->role == ROLE_WAKE)
        first++;
    for (struct th_channel *channel = first; channel < end; channel++) {
        if (channel->ring.page)
            th_ring_refresh(&channel->ring);
        channel->due = channel->ring.head;
        due_bytes += channel->ring.head - channel->ring.tail;
    }
    for (struct th_channel *channel = first; channel < end; channel++)
        if (channel->ring.page && th_ring_refresh(&channel->ring)) {
            channel->next_ns = next_time(&channel->ring);
            queue->each[queue->count++] = channel;
        }
    for (size_t i = queue->count / 2; i-- > 0;)
        sift_down(queue, i);
    return due_bytes;
}

void th_channels_drain(struct th_channels *channels, th_record_visitor *visit, void *context) {
    struct th_channel *busy[ROLES * CPU_SETSIZE];
    struct queue queue = {busy, 0};
    for (uint64_t due_bytes = look_twice(channels, &queue); due_bytes > 0 && queue.count > 0;) {
        struct th_channel *oldest = busy[0];
        struct th_ring *ring = &oldest->ring;
        const struct perf_event_header *record = th_ring_peek(ring);
        due_bytes -= ring->tail < oldest->due ? record->size : 0;
        visit(context, oldest, record);
        th_ring_pop(ring);
        if (ring->tail == ring->head)
            busy[0] = busy[--queue.count];
        else
            oldest->next_ns = next_time(ring);
        sift_down(&queue, 0);
    }
}
