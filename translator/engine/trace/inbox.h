/* Hands a thread's samples to the library, with a signal. */
#pragma once

#include "thread.h"

#include <signal.h>

/* `first_new` is the queue's `added` as of when the thread came to the engine. */
void queue_add(struct tr_sample_queue *queue, uint32_t first_new, const struct tr_sample *sample);

/* Samples are announced once. A handler may leave them, and asking again would never end. */
static inline bool queue_has_news(const struct tr_sample_queue *queue) {
    return queue->added != queue->announced && queue->added != queue->taken && !queue->is_abandoned;
}

/* The signal arrives as the thread leaves the engine. */
void queue_announce(struct tr_sample_queue *queue);

bool queue_is_announcement(const siginfo_t *info);
