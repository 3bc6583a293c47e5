/* A piece is a translation of generated code, which can be thrown away without a flush. It comes
 * from one page, but its last instructions may end in the next. Call these under the lock. */
#pragma once

#include "cache.h"
#include "pages.h"

/* The page must have been added. Nothing else may be kept in the cache until the piece has ended.
 */
void piece_begin(struct arena *arena, uint64_t pc);

/* The piece has code, a call or a landing for this address. */
void piece_offer(uint64_t pc);

/* The piece is one block, which checks that the program still has these bytes. */
void piece_keep_original(struct block *block, const uint8_t *bytes, size_t count);

/* `source_end` is where the code that it was made from may end. */
void piece_end(uint64_t source_end);

/* Throws the block's code away if the program's has changed. */
void piece_drop_if_stale(struct block *block);

/* Throws away all code that was made from a page. Threads that are in a piece run to its end,
 * unless it `is_urgent`: they then get SIGSEGV within an instruction or two. */
void pieces_drop(uint64_t page_address, bool is_urgent);
