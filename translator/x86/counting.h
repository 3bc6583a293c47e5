/* The code that counts, in counting.c, and that logs to the event buffer, in logging.c and steps.c.
 */
#pragma once

#include "core/reader.h"
#include "x86/emit.h"

/* --- Counting --------------------------------------------------------------------------------- */

/* What translation adds to a block, for the host to take out of its figures. */
struct overhead {
    unsigned operations;
    bool is_loop_turn;
    unsigned copies; /* of an unrolled block, which all go to this one's account */
};

/* That of a block, apart from the updates of its counters. `guarding` is from guards_plan(). */
struct overhead overhead_of(const struct source_block *block, const struct code_range *range,
                            unsigned copies, unsigned guarding);

bool is_same_class(const struct tr_class *one, const struct tr_class *other);

/* Finds or adds it. */
enum { NO_CLASS = -1 };
int class_number(const struct tr_class *class);

/* The offset of its counter, behind gs. */
static inline uint32_t class_counter(int number) {
    return (uint32_t)(offsetof(struct tr_context, runs) + (size_t)number * sizeof(uint64_t));
}

/* The additions to a thread's counters that stand for some weights. */
struct tally {
    size_t count;
    struct addition {
        uint32_t offset; /* of the counter, behind gs */
        int32_t amount;
        struct tr_weights weights;
    } additions[TR_WEIGHED_EVENTS + 2]; /* the last are for the overhead, or for a budget */
};

/* Code that runs close together should have different stripes. */
void tally_plan(struct tally *tally, const struct tr_weights *weights, unsigned stripe);

/* The same with a block's overhead, if that is wanted. A signal may lose it or repeat it. */
void tally_plan_block(struct tally *tally, const struct source_block *block,
                      const struct tr_weights *weights, struct overhead overhead, unsigned stripe);

/* For a way out of a trace. One that is not expected to be taken adds no class. */
void tally_plan_exit(struct tally *tally, const struct tr_weights *weights, bool is_expected);

/* Whether tally_emit_over_flags() may go before an instruction that kills these flags. */
bool tally_fits_flags(const struct tally *tally, enum kills kills);

/* Three ways to make the additions, from the cheapest to the one that needs nothing. */
void tally_emit_over_flags(struct emitter *emitter, const struct tally *tally);
void tally_emit_over_register(struct emitter *emitter, const struct tally *tally, enum reg reg);
void tally_emit_spilling(struct emitter *emitter, const struct tally *tally);

/* These go around an instruction whose counts depend on its data. */
void amount_emit_before(struct emitter *emitter, const struct instruction *instruction);
void amount_emit_after(struct emitter *emitter, const struct instruction *instruction);

/* Puts a bit for each lane that its mask picks into the register, with any others above them. */
void emit_read_mask(struct emitter *emitter, const struct instruction *instruction, enum reg to);

/* --- Logging ---------------------------------------------------------------------------------- */

/* These go around instruction number `index`. For a branch that ends the block, both come before
 * it. Each returns the words that it logs. */
size_t log_emit_before(struct emitter *emitter, const struct source_block *block, size_t index);
size_t log_emit_after(struct emitter *emitter, const struct source_block *block, size_t index);

/* Marks the instructions whose accesses could change none of the counts that are wanted. */
void redundant_find(const struct source_block *block, bool is_redundant[TRACE_INSTRUCTIONS]);

/* At a trace's exit, in the situation that its branch left. */
void log_emit_exit(struct emitter *emitter);

/* --- Logging blocks --------------------------------------------------------------------------- */

/* Goes at the start of a counted block. Returns where its entry's number ends. */
uint8_t *steps_emit_entry(struct emitter *emitter, const struct source_block *block);

/* Gives that entry its number, once the `words` that each instruction logs are known. */
uint32_t steps_describe(const struct source_block *block, const uint8_t *words,
                        uint8_t *after_number);

/* For an exit of the trace that has this number. `next` is the instruction that it leads to. */
void steps_emit_exit(struct emitter *emitter, uint32_t number, const struct instruction *next);
