/* The calls that a thread is inside, for an exact profile's counts of calls and inclusive counts.
 *
 * A frame ends when the stack pointer passes its return address, so longjmp() and exceptions need
 * nothing special. A jump to another function is a frame too, which ends with the call that it is
 * in. The function that is running always has a frame. A signal's handler and a coroutine each
 * start from a root of their own, and add nothing to the frames that they have interrupted. */
#pragma once

#include "models/rows.h"

struct windows;

/* Where the thread is on one stack. Heights are the low halves of addresses there. */
struct position {
    uint32_t root;       /* the index of its outermost frame, or of the next frame if it has none */
    uint32_t toggled;    /* functions that it is inside */
    uint64_t anchor;     /* the stack pointer at its root */
    uint64_t ucontext;   /* if it is a signal's handler */
    uint32_t height;     /* as its last block began */
    bool is_provisional; /* its root was entered in the middle, as after a switch of stacks */

    uint32_t tag;              /* of the function that is running; any other means a change */
    struct logged_block *site; /* its last block, not counting stubs; or NULL */
    enum ending ending;        /* of that */
    bool is_in_stub;
    uint32_t stub_height; /* as the first stub began */
};

/* What the thread keeps of each block, so that most need no look at their records. */
struct usage {
    uint32_t counted_tag; /* its tag, once it has a row */
    uint32_t next_tag;    /* its tag; or another that no block has, after a call or a return */
    uint32_t function;    /* its number, or 0 until the block has run */
    uint16_t instructions;
    bool is_entry, is_nameless;
    uint64_t *runs;    /* its row, or NULL */
    struct edge *edge; /* the last from it, or NULL */
};

enum { MOST_HANDLERS = 8 };

/* Start it at zero, then open its rows and call calls_start(). */
struct calls {
    struct rows rows;
    uint64_t totals[TR_EVENTS]; /* of each wanted event in turn; the caller adds to them */
    bool is_off, is_stopped;    /* until the thread is toggled, and until the process starts */
    bool is_counting;
    bool lacks_memory;
    struct function *entered, *left; /* the last with triggers; the caller clears these */

    struct position now;
    size_t handler_count;
    struct position interrupted[MOST_HANDLERS];

    tr_event_set weighed; /* those that are wanted, but for instructions, which come first */
    uint32_t top;         /* the index of its innermost frame */
    struct buffer frames, usages;
    size_t weighed_count;
    struct buffer weights; /* so many for each block that has been counted */
    struct table records;  /* of its edges, pairs and functions */
    struct chunk *chunk;   /* the newest that those are in */
    struct edge *edges;
};

void calls_start(struct calls *calls, uint64_t stack_pointer);

/* Ends all its frames, and starts from no root. */
void calls_restart(struct calls *calls, uint64_t stack_pointer);
void calls_free(struct calls *calls);

/* Call it before each replay, and after a change to `is_off` or `is_stopped`. */
bool calls_prepare(struct calls *calls);

/* Follows and counts the blocks of these entries, as far as they are of the usual kinds. Returns
 * the first entry that it has left. `scaler` is as for exact_run(). */
const uint64_t *calls_run(struct calls *calls, const uint64_t *entry, struct windows *scaler);

/* These do the same for any block that is not passed over as a stub. */
void calls_follow(struct calls *calls, struct logged_block *block, uint32_t height);
void calls_count(struct calls *calls, struct logged_block *block);

/* The function that starts at `start` has returned, and the next block is yet to begin. Ends its
 * frame, which is at that height, and those of the functions that it has jumped to. */
void calls_return(struct calls *calls, uint64_t start, uint32_t height);

/* Brings the rows of the frames that are open up to date. */
void calls_settle(struct calls *calls);

/* After its rows have been opened anew. */
void calls_forget_rows(struct calls *calls);

void calls_begin_handler(struct calls *calls, uint64_t ucontext);

/* False if it knows of no such handler. */
bool calls_end_handler(struct calls *calls, uint64_t ucontext);

/* The stack pointer has been loaded. Whether it is plainly on the same stack, or on one that a
 * handler has interrupted. */
bool calls_stay(struct calls *calls, uint64_t stack_pointer);

/* If not, this looks at what is there. Call it under the lock. */
void calls_switch(struct calls *calls, uint64_t stack_pointer, uint64_t frame_pointer);

/* A handler that had left its stack has returned, and the thread is back on the one that it
 * interrupted. Goes on from the block where that was. */
void calls_end_interruption(struct calls *calls, uint64_t ucontext);
