/* Where indirect branches arrive. The table, by the target's low 16 bits, leads to a chain of
 * landings, each of which checks for one address. Call these under the lock. */
#pragma once

#include "emit.h"

/* Falls through, clean, if the branch was to `pc`. Returns the landing, to be published once the
 * code after it is whole. */
uint8_t *emit_landing(struct emitter *emitter, uint64_t pc);

/* Follows a landing whose block's code is elsewhere. */
void emit_landing_exit(struct emitter *emitter, uint64_t pc);

/* Puts it first in its chain, in place of any that the block had. */
void landing_publish(struct block *block, const uint8_t *landing);

/* Takes the block's landing out of its chain, if it is within this code. */
void landing_withdraw(struct block *block, struct tr_range code);
