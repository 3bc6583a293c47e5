/* The indirect-branch lookup. The table, by the target's low 16 bits, leads to a chain of
 * lookup entries, each of which checks for one address. Call these under the lock. */
#pragma once

#include "emit.h"

/* Falls through, clean, if the branch was to `pc`. Returns the lookup entry, to be published once
 * the code after it is whole. */
uint8_t *emit_lookup_entry(struct emitter *emitter, uint64_t pc);

/* Follows a lookup entry whose block's code is elsewhere. */
void emit_lookup_entry_exit(struct emitter *emitter, uint64_t pc);

/* Puts it first in its chain, in place of any that the block had. */
void lookup_entry_publish(struct block *block, const uint8_t *lookup_entry);

/* Takes the block's lookup entry out of its chain, if it is within this code. */
void lookup_entry_withdraw(struct block *block, struct tr_range code);
