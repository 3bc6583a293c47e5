/* Counting the program's allocations, and following the blocks that are live. */
#pragma once

#include "core/thread.h"

/* --- What translated code does ---------------------------------------------------------------- */

/* Changed under the lock. The rest need the first. */
enum {
    HEAP_WATCHED = 1,  /* it notes each call of an allocator, and counts it as that returns */
    HEAP_FOLLOWED = 2, /* it writes allocations and frees to its thread's heap log, for a peak */
    HEAP_NAMED = 4,    /* the same, for a profile of data */
    HEAP_CHARGED = 8,  /* it logs allocations, for samplers or an exact profile */
    HEAP_PROMPT = 16,  /* it leaves the return of each allocator to the engine */

    HEAP_LOGS_FREES = HEAP_FOLLOWED | HEAP_NAMED,
    HEAP_LOGS = HEAP_LOGS_FREES | HEAP_CHARGED,
};
extern uint32_t heap_mode;

/* Stamps records, so that the logs of all threads have one order. */
extern uint64_t heap_clock;

#define RELEASED UINT64_MAX

/* That of a free has only the first five. */
struct heap_record {
    uint64_t stamp, address;
    uint64_t bytes; /* or RELEASED */
    union {
        uint64_t resize_key; /* of the call */
        uint64_t raised;     /* how far it has raised the command's peak, once that is known */
    };
    uint64_t *cursor;                    /* how far the thread's event buffer had got */
    uint64_t frame, return_pc, function; /* of the call */
};

/* --- Call these under the lock ---------------------------------------------------------------- */

/* For a command's program, as it starts: does what the control segment asks for. */
void heap_start(void);

/* For the library, while no thread is translated. */
void heap_reset(void);

/* A sampler is to take samples of heap events. */
void heap_charge_calls(void);

/* Tells the host why a command's heap events are not whole, unless that is TR_HEAP_FOUND. */
void heap_note_loss(enum tr_heap_loss loss);

/* A thread is about to exit or call exec, so no allocator is still to be loaded. */
void heap_note_ending(void);

/* For a child that is about to be made. */
void heap_prepare_child(struct thread *parent, struct thread *child);

/* A handler's calls are not within the one that it interrupts. */
void heap_begin_handler(struct thread *thread, uint64_t ucontext);
void heap_end_handler(struct thread *thread, uint64_t ucontext);

/* Serves TR_HOLD_HEAP, TR_READ_HEAP or TR_RELEASE_HEAP. */
void heap_serve(struct thread *thread, enum tr_request request, struct tr_heap_gauge *gauge);

/* --- Call these without it -------------------------------------------------------------------- */

/* For a thread with an analysis: empties its heap log, and hands each record on at its place in the
 * event buffer. If it `replays`, that is replayed up to there. Returns where the rest starts. */
uint64_t *heap_replay(struct thread *thread, bool replays);

/* For a thread that has come to the engine, and replayed its event buffer: ends a call that it has
 * left, and empties its heap log. `result` is in the register where functions return theirs.
 * Returns whether the thread needs no more than that. */
bool heap_catch_up(struct thread *thread, uint64_t stack_pointer, uint64_t result);
