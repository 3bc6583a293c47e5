/* The clocks of a repeatable run, which advance with instructions. */
#pragma once

#include "core/substitutes.h"

#define NS_PER_SECOND UINT64_C(1000000000)

/* These two read a clock for the program, and need no lock. */
uint64_t clocks_monotonic_ns(struct thread *thread);
uint64_t clocks_ticks(struct thread *thread);

bool clocks_is_cpu_time(int clock);

/* The rest are called under the lock. */

void clocks_start(struct thread *thread);
void clocks_inherit(struct thread *child, struct thread *parent);

/* In the child. */
void clocks_note_fork(void);

/* As repeatable_serve(). The second is for a lookup that opens nothing. */
bool clocks_serve(struct thread *thread, long *result);
bool clocks_serve_status(struct thread *thread, const struct lookup *lookup, long *result);

/* For a thread that comes back at `pc`, if its `wait` is open, perhaps without having made the
 * call. The caller puts the wait's argument back in its register. */
void clocks_end_wait(struct thread *thread, uint64_t pc, long result);

/* Whether the thread reads clocks so often that it should go through the dispatcher, which calls
 * the second. That may flush. */
static inline bool clocks_want_plain_counters(const struct thread *thread) {
    enum { MANY_READS = 2000 };
    return thread->clock.close_reads >= MANY_READS && !thread->clock.has_class_total;
}

void clocks_use_plain_counters(struct thread *thread);
