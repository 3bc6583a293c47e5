/* The time that threads spend off the CPU, for a profile of wall-time.
 *
 * The kernel records each context switch, which gives the exact length of every wait. It gives no
 * stack with that unless we are privileged, and stopping a thread to get one would interrupt its
 * system call. So we look at the waiting threads from outside, about once a period: /proc has their
 * system call, stack pointer and program counter, and their stacks hold still to be read.
 *
 * A wait that was seen is charged to its own stack. Waits shorter than a period are sampled: while
 * the looks are on time, one that is seen stands for those of its thread and of about its length
 * that fell between looks. Any other wait is charged to no place. */
#pragma once

#include "profile/recording.h"
#include "symbols/rule.h"

#include <linux/perf_event.h>

/* What only the sampler knows. */
struct th_waits_sampler {
    void *context;
    struct th_sampled_thread (*identify)(void *context, pid_t pid, pid_t tid);
    /* As th_unwind(), for a thread as it is now. */
    size_t (*unwind)(void *context, pid_t pid, pid_t tid, const struct th_stack_copy *copy,
                     struct th_place *frames, size_t room, bool *is_cut);
};

struct th_waits;

/* The recording's facts must have the period. NULL without memory. */
struct th_waits *th_waits_new(struct th_recording *recording, struct th_waits_sampler sampler);
void th_waits_free(struct th_waits *waits);

/* Takes in a thread that was there before the records began. */
void th_waits_adopt(struct th_waits *waits, pid_t pid, pid_t tid);

/* Applies a record of a switch, a fork, an exec or an exit, and ignores any other. They must come
 * in the order of their times, and before the sampler's `identify` knows of them. */
void th_waits_apply(struct th_waits *waits, const struct perf_event_header *record);

/* Tells of a sample of a running thread. It also shows where the thread has been preempted. */
void th_waits_note_sample(struct th_waits *waits, pid_t tid, const struct th_place *frames,
                          size_t depth);

/* Looks at the waiting threads, if that is due. Call it when all records so far have been applied.
 * Returns when it is next due, on CLOCK_MONOTONIC. */
uint64_t th_waits_look(struct th_waits *waits);

/* Ends all threads at that time, and adds the waits to the recording. */
void th_waits_finish(struct th_waits *waits, uint64_t end_ns);
