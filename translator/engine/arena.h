/* A part of the code cache. Translated code lies within 2 GB of its original, so that rip-relative
 * operands still reach. */
#pragma once

#include "support.h"

struct arena {
    uint64_t near;
    uint8_t *start, *next; /* code, up to `stubs` */
    uint8_t *stubs, *next_stub;
    const uint8_t **words; /* that code reads or jumps through, from the arena's end down */
    struct buffer states;  /* in the order of the code */
    uint32_t wanted;       /* the events that its states have corrections for */
    size_t state_bytes;
    size_t code_ready, stubs_ready; /* how far its pages have been faulted in */
};

/* Puts a constant among the words, aligned to its size. */
static inline const uint8_t *arena_keep(struct arena *arena, const void *bytes, size_t count) {
    uint64_t place = (uint64_t)arena->words - count;
    arena->words = (const uint8_t **)(place - place % count);
    return memcpy(arena->words, bytes, count);
}
