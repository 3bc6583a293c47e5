/* Keeps the calling thread under translation, with the models that some events need. */
#pragma once

#include "base/common.h"
#include "translator.h"

#include <pthread.h>

struct th_hold {
    pthread_t thread;
    unsigned epoch;        /* the thread's, when it was taken; 0 once it is of no use */
    tr_event_set modelled; /* the events that it needs a model for */
    uint64_t reads;
    struct tr_heap_gauge heap;
};

/* Counts the times that this thread has begun to be translated. If it had to stop, the counters of
 * a later epoch say nothing of the time between. */
extern FAST_THREAD_LOCAL unsigned th_translation_epoch __attribute__((visibility("hidden")));

/* A thread has one cache model. If it has one already, that becomes the geometry in `settings`,
 * unless that `is_chosen`. Fails with -EOPNOTSUPP if the thread cannot be translated. */
int th_hold_take(struct th_hold *hold, struct tr_settings *settings, bool is_chosen);

/* Why the heap events that it was taken for cannot be counted, or NULL. */
const char *th_hold_heap_obstacle(const struct th_hold *hold);

/* The calling thread's context, unless it has run natively since it took the hold. */
static inline const struct tr_context *th_hold_context(const struct th_hold *hold) {
    return hold->epoch == th_translation_epoch ? tr_own_context() : NULL;
}

/* The same, for a reading. A handler that another thread installs without the C library would run
 * uncounted, so the thread goes native if there is one. Looking takes some 60 system calls in a
 * process that has other threads, so it is done less often as the readings go on. */
static inline const struct tr_context *th_hold_context_to_read(struct th_hold *hold) {
    enum { FIRST_READS = 32 };
    uint64_t before = hold->reads++;
    if (UNLIKELY(before < FIRST_READS || (before & hold->reads) == 0))
        tr_ask(TR_CHECK_HANDLERS, 0);
    return th_hold_context(hold);
}

/* Only a thread itself can end its translation, so on any other this does nothing. */
void th_hold_release(const struct th_hold *hold);
