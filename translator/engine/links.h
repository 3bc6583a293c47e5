/* Direct branches between translations. Each has a stub, which takes it to the engine while its
 * target has no code. Links are numbered from 1. Call these under the lock. */
#pragma once

#include "arena.h"
#include "blocks.h"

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

/* From now on it goes straight to the block's code, whenever that has some. */
void link_join(struct block *block, uint32_t link);

/* Gives a block code, or with NULL takes it away, and has its links follow. */
void links_point(struct block *block, uint8_t *code);

/* The number of the newest. */
uint32_t links_made(void);

uint64_t link_target(uint32_t link);

/* The address that a stub is for. */
uint64_t stub_target(const uint8_t *stub);

/* Those after `before`, up to `last`, go to the engine for good. */
void links_cut(uint32_t before, uint32_t last);

size_t links_bytes(void);
void links_forget(void);
