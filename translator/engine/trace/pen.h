/* Code that writes words of the trace. It borrows two registers that the program is not using, one
 * for the cursor and one to work in, and never changes the flags. */
#pragma once

#include "emit.h"
#include "trace/accesses.h"

static inline bool pen_is_down(const struct emitter *emitter) {
    return emitter->now.trace.registers != 0;
}

static inline enum reg pen_scratch(const struct emitter *emitter) {
    return trace_register(emitter->now.trace, 1);
}

/* Takes the registers. `unused` has a bit for each that may be taken, and at least two. */
void pen_down(struct emitter *emitter, unsigned unused);

/* Moves the thread's cursor past all that was written, and gives the registers back. */
void pen_up(struct emitter *emitter);

/* Each of these adds a word. */
void pen_constant(struct emitter *emitter, uint16_t tag, uint64_t address);
void pen_register(struct emitter *emitter, enum reg reg);
void pen_address(struct emitter *emitter, const struct address *address);
void pen_loaded(struct emitter *emitter, const struct address *address);

/* Adds the low part of a vector register. */
void pen_vector(struct emitter *emitter, unsigned vector, size_t words);

/* These change the last word: its tag, or the low byte of that. */
void pen_tag(struct emitter *emitter, uint16_t tag);
void pen_tag_byte(struct emitter *emitter, uint8_t value);
void pen_tag_condition(struct emitter *emitter, int condition);
