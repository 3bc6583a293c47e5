/* The code that takes a trace through calls, returns and indirect jumps: its passages. */
#pragma once

#include "core/reader.h"
#include "x86/emit.h"

/* Goes before each instruction of a trace that has passages. It may change the flags only where
 * that instruction overwrites them. */
void guards_emit_early(struct emitter *emitter, const struct source_block *block, size_t index);

/* In place of the instruction. The emitter goes on in its target's context. */
void emit_passage(struct emitter *emitter, const struct source_block *block, size_t index);

/* The instructions that those two add to a trace, near enough. */
unsigned guards_operations(const struct source_block *block);

/* The ways out of a fragment's guards, after its straight-line code. */
void guards_emit_exits(struct emitter *emitter);
