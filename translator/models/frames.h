/* The calls that a thread is inside, as the event buffer shows them. It needs no unwinding tables:
 * a frame ends when the stack pointer passes its return address. Start it at zero.
 *
 * A thread that switches stacks, as coroutines do, has its frames saved until it comes back. On a
 * stack that it does not know it starts with none, and the host is asked for the rest. */
#pragma once

#include "core/thread.h"

enum { MOST_FRAMES = 1 << 15 };

/* What lies outside the outermost frame. */
enum outer_frames { OUTER_NONE, OUTER_UNKNOWN, OUTER_UNKNOWABLE };

struct frames {
    size_t count;
    size_t named_count;    /* the first so many have their nodes */
    size_t restored_count; /* the first so many were saved, and have not been checked since */
    enum outer_frames outer;
    bool has_just_switched;
    struct tr_range alternate; /* the stack for signal handlers */
    uint64_t interrupted_at;   /* the stack pointer at the latest signal */
    uint64_t loading_at;       /* the stack pointer before a load of it, until that is done; or 0 */
    struct saved_stacks *saved;
    struct frame {
        int64_t height; /* of its return address */
        uint64_t address;
        uint32_t node; /* in the calling-context tree */
        bool is_interrupted;
    } each[MOST_FRAMES];
};

/* A handler's frames are inside those that it interrupts, wherever its stack is. */
static inline int64_t frames_height(const struct frames *frames, uint64_t stack_pointer) {
    bool is_alternate =
        stack_pointer > frames->alternate.start && stack_pointer <= frames->alternate.end;
    return (int64_t)(stack_pointer - (is_alternate ? frames->alternate.end : 0));
}

static inline void frames_keep(struct frames *frames, size_t count) {
    ASSERT(count <= frames->count);
    if (count == 0 && frames->count > 0 && frames->outer == OUTER_UNKNOWABLE)
        frames->outer = OUTER_UNKNOWN; /* the host may get further from here */
    frames->count = count;
    frames->named_count = MIN(frames->named_count, count);
    frames->restored_count = MIN(frames->restored_count, count);
    frames->has_just_switched = false;
}

/* How many frames are outside this height. */
static inline size_t frames_above(const struct frames *frames, int64_t height) {
    size_t count = frames->count;
    while (count > 0 && frames->each[count - 1].height < height)
        count--;
    return count;
}

static inline void frames_leave(struct frames *frames, uint64_t stack_pointer) {
    frames_keep(frames, frames_above(frames, frames_height(frames, stack_pointer)));
}

/* `stack_pointer` is as it was before the call. */
static inline void frames_enter(struct frames *frames, uint64_t address, uint64_t stack_pointer) {
    frames_leave(frames, stack_pointer);
    if (frames->count < MOST_FRAMES)
        frames->each[frames->count++] = (struct frame){
            frames_height(frames, stack_pointer) - (int64_t)sizeof(uint64_t), .address = address};
}

void frames_return_elsewhere(struct frames *frames, uint64_t stack_pointer);

/* `stack_pointer` is as it is afterwards. */
static inline void frames_return(struct frames *frames, uint64_t stack_pointer) {
    int64_t height = frames_height(frames, stack_pointer) - (int64_t)sizeof(uint64_t);
    if (frames->count > 0 && frames->each[frames->count - 1].height == height)
        frames_keep(frames, frames->count - 1);
    else
        frames_return_elsewhere(frames, stack_pointer);
}

/* The stack pointer has been loaded with a value that may be on another stack. */
void frames_load(struct frames *frames, uint64_t to);

/* A handler starts with this ucontext, or returns to it. It may have changed it meanwhile. */
void frames_begin_handler(struct frames *frames, const void *ucontext);
void frames_end_handler(struct frames *frames, const void *ucontext);

/* Checks restored frames against the stack, and has the host find those that are not known. The
 * event buffer must have been replayed up to the thread's registers. Takes the lock. */
void frames_complete(struct frames *frames, struct thread *thread);

void frames_free(struct frames *frames);
