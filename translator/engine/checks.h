/* The code before a block that may change unseen. */
#pragma once

#include "emit.h"

/* Goes to the engine unless the program still has these bytes at `pc`. If the page
 * `may_be_guarded`, it also goes there now and then, with the thread's heat below zero. */
void emit_check(struct emitter *emitter, uint64_t pc, const uint8_t *bytes, size_t count,
                bool may_be_guarded);
