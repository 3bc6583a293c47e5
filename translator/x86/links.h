/* Part of the seam: how one fragment reaches another, by links for direct branches and by the
 * lookup for indirect ones. */
#pragma once

#include "core/cache.h"
#include "x86/emit.h"

/* --- Links ------------------------------------------------------------------------------------ */

/* Direct branches between translations. Each has a stub, which takes it to the engine while its
 * target has no code. Links are numbered from 1. Call these under the lock. */

/*     mov dword gs:[pc], LOW
 *     mov dword gs:[pc + 4], HIGH
 *     jmp gs:[dispatch]
 */
enum { STUB_BYTES = 32 };

bool links_reserve(size_t more);

/* Makes the branch whose 32-bit offset is at `site` go to the engine, for `pc`. */
uint32_t link_new(struct arena *arena, uint8_t *site, uint64_t pc);

/* For a link that the table of indirect branches leads to. Call it before link_join(). */
void link_avoid_table(uint32_t link);

/* Its stub is to go through the table of indirect branches, and now and then to a probe. */
void link_fall_back(uint32_t link);

/* From now on it goes straight to the block's code, whenever that has some. */
void link_join(struct block *block, uint32_t link);

/* Gives a block code, or with NULL takes it away, and has its links follow. */
void links_point(struct block *block, uint8_t *code);

/* The number of the newest. */
uint32_t links_made(void);

/* The address that a stub is for. */
uint64_t stub_target(const uint8_t *stub);

/* Those after `before`, up to `last`, go to the engine for good. */
void links_cut(uint32_t before, uint32_t last);

size_t links_bytes(void);
void links_forget(void);

/* --- Indirect-branch lookup ------------------------------------------------------------------- */

/* The table, by the target's low 16 bits, leads to a chain of lookup entries, each of which
 * checks for one address. Call these under the lock. */

/* Falls through, clean, if the branch was to `pc`. Returns the lookup entry, to be published once
 * the code after it is whole. */
uint8_t *emit_lookup_entry(struct emitter *emitter, uint64_t pc);

/* Makes a copy of one into a lookup entry of this arena, for `pc`. */
void lookup_entry_relocate(struct arena *arena, uint8_t *lookup_entry, uint64_t pc);

/* Follows a lookup entry whose block's code is elsewhere. */
void emit_lookup_entry_exit(struct emitter *emitter, uint64_t pc);

/* Puts it first in its chain, in place of any that the block had. */
void lookup_entry_publish(struct block *block, const uint8_t *lookup_entry);

/* For one that the block has. A branch is predicted only if its entry is the first, so now and then
 * a thread that finds otherwise comes to the engine. */
void lookup_entry_put_first(struct block *block);

/* Takes the block's lookup entry out of its chain, if it is within this code. */
void lookup_entry_withdraw(struct block *block, struct tr_range code);

/* Writes the code for cache_table_jump, and returns `place`. */
const uint8_t *write_table_jump(uint8_t *place);
