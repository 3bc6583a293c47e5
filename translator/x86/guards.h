/* The code that takes a trace through calls, returns and indirect jumps: its passages. */
#pragma once

#include "core/reader.h"
#include "x86/emit.h"

/* Chooses the guards of a trace that has passages. Returns the instructions that they add, near
 * enough. */
unsigned guards_plan(const struct emitter *emitter, const struct source_block *block);

/* Goes before each of its instructions. It may change the flags only where
 * that instruction overwrites them. */
void guards_emit_early(struct emitter *emitter, const struct source_block *block, size_t place);

/* In place of the instruction. The emitter goes on in its target's context. */
void emit_passage(struct emitter *emitter, const struct source_block *block, size_t index);

/* The ways out of a fragment's guards, after its straight-line code. */
void guards_emit_exits(struct emitter *emitter);
