/* Translations that are kept between runs. Call these under the lock. */
#pragma once

#include "core/mappings.h"

struct arena;
struct emitter;

/* For an address with no code yet, in a range that mappings_find() has given. Loads what was kept
 * of the code around it, the first time. Returns whether there was any; the arena's room has then
 * been used. */
bool kept_load(struct arena *arena, const struct code_range *range, uint64_t pc);

/* These go around the making of a first-tier fragment, which later runs can then load. */
void kept_begin(const struct emitter *emitter, uint64_t pc);
void kept_end(const struct emitter *emitter);

/* Writes out what is new, if that is worth it. For a process that is about to end or call exec. */
void kept_save(void);

/* The same for a flush, after which everything is loaded again. */
void kept_flush(void);

/* The same for the code in a range alone. */
void kept_forget(struct tr_range range);

/* In the child. */
void kept_note_fork(void);
