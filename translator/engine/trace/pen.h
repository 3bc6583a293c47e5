/* Code that writes words of the event buffer. It borrows two registers that the program is not
 * using, one for the cursor and one to work in, and never changes the flags. */
#pragma once

#include "emit.h"
#include "trace/accesses.h"

static inline bool cursor_is_held(const struct emitter *emitter) {
    return emitter->now.buffer.registers != 0;
}

static inline enum reg cursor_scratch(const struct emitter *emitter) {
    return borrowed_register(emitter->now.buffer, 1);
}

/* Takes the registers. `unused` has a bit for each that may be taken, and at least two. */
void cursor_acquire(struct emitter *emitter, unsigned unused);

/* Moves the thread's cursor past all that was written, and gives the registers back. */
void cursor_release(struct emitter *emitter);

/* Each of these adds a word. */
void append_constant(struct emitter *emitter, uint16_t tag, uint64_t address);
void append_register(struct emitter *emitter, enum reg reg);
void append_address(struct emitter *emitter, const struct address *address);
void append_loaded(struct emitter *emitter, const struct address *address);

/* Adds the low part of a vector register. */
void append_vector(struct emitter *emitter, unsigned vector, size_t words);

/* These change the last word: its tag, or the low byte of that. */
void set_tag(struct emitter *emitter, uint16_t tag);
void set_tag_byte(struct emitter *emitter, uint8_t value);
void set_tag_condition(struct emitter *emitter, int condition);
