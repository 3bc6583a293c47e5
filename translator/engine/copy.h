/* Instructions that do not branch, and the check that they are still the program's. */
#pragma once

#include "counting.h"

void emit_copy(struct emitter *emitter, const struct instruction *instruction);

/* Falls through only if the program has these bytes at `pc`. Returns the link that it takes
 * otherwise. */
uint32_t emit_check(struct emitter *emitter, uint64_t pc, const uint8_t *bytes, size_t count);
