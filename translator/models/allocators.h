/* Where the program's allocators are. Call these under the lock. */
#pragma once

#include "core/thread.h"

/* What a function's arguments are for. Each field is the number of one, from 1, or 0 for none. */
struct allocator {
    uint8_t size, count; /* the bytes that it is asked for are the first, or their product */
    uint8_t released;    /* a block that it frees, or with a size resizes */
    uint8_t result;      /* where it puts the new block, if it returns a status */
    bool throws;         /* it has none of these, and only shows that a call is about to fail */
};

/* The function that starts there, or NULL. */
const struct allocator *allocator_at(uint64_t pc);

/* Looks in all the code that is mapped now. From then on the rest of these take effect. */
void allocators_search(void);

/* For a file that has just been mapped as code, from `offset` on. */
void allocators_note_file(int descriptor, struct tr_range range, uint64_t offset);

/* For a mapping of code that /proc shows, which may have been searched before. */
void allocators_note_line(const struct maps_line *line);

void allocators_forget(struct tr_range unmapped);

/* Ends the search, and forgets all. */
void allocators_reset(void);

/* Why those that were found may not be all. Unless this `is_final`, a loader may yet map some. */
enum tr_heap_loss allocators_loss(bool is_final);
