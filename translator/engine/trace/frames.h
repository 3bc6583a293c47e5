/* The calls that a thread is inside, as the trace shows them. It needs no unwinding tables: a frame
 * ends when the stack pointer passes its return address. Start it at zero. */
#pragma once

#include "support.h"

enum { MOST_FRAMES = 1 << 15 };

struct frames {
    size_t count;
    size_t named_count;        /* the first so many have their lines */
    struct tr_range alternate; /* the stack for signal handlers */
    struct frame {
        int64_t height; /* of its return address */
        uint64_t address;
        uint32_t line; /* in the ledger */
    } each[MOST_FRAMES];
};

/* A handler's frames are inside those that it interrupts, wherever its stack is. */
static inline int64_t frames_height(const struct frames *frames, uint64_t stack_pointer) {
    bool is_alternate =
        stack_pointer > frames->alternate.start && stack_pointer <= frames->alternate.end;
    return (int64_t)(stack_pointer - (is_alternate ? frames->alternate.end : 0));
}

static inline void frames_leave(struct frames *frames, uint64_t stack_pointer) {
    int64_t height = frames_height(frames, stack_pointer);
    while (frames->count > 0 && frames->each[frames->count - 1].height < height)
        frames->count--;
    frames->named_count = MIN(frames->named_count, frames->count);
}

/* `stack_pointer` is as it was before the call. */
static inline void frames_enter(struct frames *frames, uint64_t address, uint64_t stack_pointer) {
    frames_leave(frames, stack_pointer);
    if (frames->count < MOST_FRAMES)
        frames->each[frames->count++] = (struct frame){
            frames_height(frames, stack_pointer) - (int64_t)sizeof(uint64_t), address, 0};
}
