/* The code that logs events to a thread's event buffer. */
#pragma once

#include "core/reader.h"
#include "x86/emit.h"

/* These go around instruction number `index`. For a branch that ends the block, both come before
 * it. */
void log_emit_before(struct emitter *emitter, const struct source_block *block, size_t index);
void log_emit_after(struct emitter *emitter, const struct source_block *block, size_t index);
