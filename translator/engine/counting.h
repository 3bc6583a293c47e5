/* The code that counts. */
#pragma once

#include "emit.h"

/* The additions to a thread's counters that stand for some weights. */
struct tally {
    size_t count;
    struct addition {
        uint32_t offset; /* of the counter, behind gs */
        int32_t amount;
        struct tr_weights weights;
    } additions[TR_EVENTS];
};

/* Code that runs close together should have different stripes. */
void tally_plan(struct tally *tally, const struct tr_weights *weights, unsigned stripe);

/* Whether tally_emit_over_flags() may go before an instruction that kills these flags. */
bool tally_fits_flags(const struct tally *tally, enum kills kills);

/* Three ways to make the additions, from the cheapest to the one that needs nothing. */
void tally_emit_over_flags(struct emitter *emitter, const struct tally *tally);
void tally_emit_over_register(struct emitter *emitter, const struct tally *tally, enum reg reg);
void tally_emit_spilling(struct emitter *emitter, const struct tally *tally);

/* These go around an instruction whose counts depend on its data. */
void amount_emit_before(struct emitter *emitter, const struct instruction *instruction);
void amount_emit_after(struct emitter *emitter, const struct instruction *instruction);

static inline void weights_add(struct tr_weights *to, const struct tr_weights *more, int sign) {
    for (size_t i = 0; i < TR_EVENTS; i++)
        to->of[i] = (int16_t)(to->of[i] + sign * more->of[i]);
}
