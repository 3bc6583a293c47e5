/* A thread's share of an exact profile: how often each block ran, what else its instructions are
 * charged with, and the calls between functions. */
#pragma once

#include "models/blocks.h"

struct exact;
struct windows;

/* Takes the lock. NULL without memory. */
struct exact *exact_new(struct thread *thread);
void exact_free(struct exact *exact);

/* In the child of a fork, under the lock. It keeps its parent's frames, but not its counts. */
void exact_inherit(struct exact *exact, struct thread *child);

/* --- Replay ----------------------------------------------------------------------------------- */

/* These go around each replay, without the lock. They are false without memory. A thread that lacks
 * its registers has been stopped by a signal, and has only its pc and stack pointer. */
bool exact_begin(struct exact *exact, bool has_registers);
bool exact_end(struct exact *exact, bool has_registers);

/* Whether the thread came to the engine only because it has loaded its stack pointer. */
bool exact_came_for_stack(const struct exact *exact);

/* Replays entries while they are those of blocks, and returns their number. Another must come.
 * With a `scaler`, each block adds its scaled costs to the totals of the core's events. */
size_t exact_run(struct exact *exact, const uint64_t *first, struct windows *scaler);

/* The model of the core adds to the totals and the steps by itself. Its events lie side by side in
 * both. The first is NULL unless they are wanted, and the last is for an amount that is too large
 * for the second. */
uint64_t *exact_core_totals(struct exact *exact);
struct tr_step_costs *exact_core_costs(struct exact *exact, const struct logged_block *block);
uint64_t *exact_core_words(struct exact *exact, const struct logged_block *block, size_t step);

/* The block that pays for the last one, which is another for a stub. NULL while not counting. */
const struct logged_block *exact_payer(const struct exact *exact);

/* Adds to an event of a step in the last block that was replayed. These do nothing for an event
 * that is not wanted, or while the thread is not counting. */
void exact_charge(struct exact *exact, size_t step, enum tr_event event, uint64_t amount);
void exact_charge_elements(struct exact *exact, size_t step, uint64_t elements);

/* For a thread that has caught up with its return from the function at `start`, whose return
 * address was at `frame`. Returns whether the thread is counting there. */
bool exact_return(struct exact *exact, uint64_t start, uint64_t frame);

/* Then adds to an event of the instruction that called that function, or jumped to it. */
void exact_charge_caller(struct exact *exact, enum tr_event event, uint64_t amount);

/* Charges an entry's step with all that the caches and the predictor have added to `totals`. */
void exact_charge_misses(struct exact *exact, const uint64_t totals[TR_EVENTS],
                         struct block_cursor *cursor, const uint64_t *entry);

/* Brings the inclusive counts up to date, for a thread that may never run again. */
void exact_settle(struct exact *exact);

/* --- Signals and requests --------------------------------------------------------------------- */

/* Call these under the lock, for a thread that has caught up. */

void exact_begin_handler(struct exact *exact, uint64_t ucontext);
void exact_end_handler(struct exact *exact, uint64_t ucontext, uint64_t stack_pointer);

/* Turns the thread's counting on if it is off, and off if it is on. */
void exact_toggle(struct exact *exact);

/* The rest are for the whole process. Its other threads follow at their next replay. */
void exact_stop_or_start(struct exact *exact);
bool exact_is_stopped(void);

/* These end its part. The first throws that away. */
void exact_zero(struct exact *exact);
void exact_dump(struct exact *exact, const char *label, size_t length);
