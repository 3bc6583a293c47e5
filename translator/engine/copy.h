/* Instructions that do not branch. */
#pragma once

#include "counting.h"

/* Returns where the instruction itself is, among the code around it. */
const uint8_t *emit_copy(struct emitter *emitter, const struct instruction *instruction);
