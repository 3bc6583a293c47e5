/* A piece is a translation of generated code, which can be thrown away without a flush. It comes
 * from one page, but its last instructions may end in the next. Call these under the lock. */
#pragma once

#include "cache.h"
#include "pages.h"

/* The page must have been added. Returns the piece's number. */
uint32_t piece_begin(struct arena *arena, uint64_t pc);

/* The piece has code, a call or a landing for this address. */
void piece_offer(uint64_t pc);

/* The piece makes a call that others of its page may share, or jumps to such a call. */
void piece_lend_call(void);
void piece_borrow_call(void);

/* `source_end` is where the code that it was made from may end. */
void piece_end(uint64_t source_end);

/* Throws away the piece whose check of the block at `pc` has failed, if it is still in use. */
void piece_fail(uint32_t number, uint64_t pc);

/* Throws away all code that was made from a page. Threads that are in a piece run to its end. */
void pieces_drop(uint64_t page_address);
