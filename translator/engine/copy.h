/* Instructions that do not branch. */
#pragma once

#include "counting.h"

void emit_copy(struct emitter *emitter, const struct instruction *instruction);
