/* The clocks of a repeatable run, which advance with instructions. */
#pragma once

#include "core/substitutes.h"

#define NS_PER_SECOND UINT64_C(1000000000)

/* Any machine has been up for longer, so the clock goes forward for a process that goes native. */
#define FIRST_UPTIME_NS (60 * NS_PER_SECOND)

static inline uint64_t ns_of(struct timespec time) {
    return (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static inline struct timespec timespec_of(uint64_t ns) {
    return (struct timespec){(time_t)(ns / NS_PER_SECOND), (long)(ns % NS_PER_SECOND)};
}

static inline uint64_t excess(uint64_t amount, uint64_t over) {
    return amount - MIN(amount, over);
}

/* The kernel's, in any run, or 0 if it cannot be read. It needs no lock. */
uint64_t clocks_real_ns(int clock);

/* What the clock read when the command started. Other times here are from then. */
uint64_t clocks_origin_ns(int clock);

/* With those of the threads that had its context before it. */
uint64_t clocks_instructions(struct thread *thread);

/* Brings the calling thread's time up to date, and gives it. */
uint64_t clocks_advance(struct thread *thread);
void clocks_skip_to(struct thread *thread, uint64_t ns);

/* Roughly where another thread's time has got to. */
uint64_t clocks_peek_ns(struct thread *thread);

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

/* Whether the thread reads clocks so often that it should go through the dispatcher, which calls
 * the second. That may flush. */
static inline bool clocks_want_plain_counters(const struct thread *thread) {
    enum { MANY_READS = 2000 };
    return thread->clock.close_reads >= MANY_READS && !thread->classes.is_kept;
}

void clocks_use_plain_counters(struct thread *thread);
