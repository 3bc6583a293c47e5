/* Fragments of generated code, which are thrown away without a flush. */
#pragma once

#include "core/cache.h"
#include "core/thread.h"

/* --- Pages ------------------------------------------------------------------------------------ */

/* The pages of generated code that have run. Call these under the lock. */

struct page {
    uint64_t address;
    uint64_t generation; /* that its JIT fragments are of */
    uint32_t fragments;  /* the newest, or 0 */
    bool reaches_next;   /* one of them ends in the next page */
};

static inline uint64_t page_start(uint64_t address) {
    return address - address % PAGE_BYTES;
}

/* Pages stay where they are until one is added or removed. */

/* Finds or adds it. NULL without memory. */
struct page *page_get(uint64_t address);

/* Those that overlap a range, in order. */
struct pages {
    struct page *first, *end;
};
struct pages pages_in(struct tr_range range);
void pages_remove(struct pages pages);

/* --- JIT fragments ---------------------------------------------------------------------------- */

/* A JIT fragment is a translation of generated code, which can be thrown away without a flush. It
 * comes from one page, but its last instructions may end in the next. Call these under the lock. */

/* The page must have been added. Returns the JIT fragment's number. */
uint32_t jit_begin(struct arena *arena, uint64_t pc);

/* The JIT fragment has code, a call or a lookup entry for this address. */
void jit_offer(uint64_t pc);

/* The JIT fragment makes a call that others of its page may share, or jumps to such a call. */
void jit_lend_call(void);
void jit_borrow_call(void);

/* `source_end` is where the code that it was made from may end. */
void jit_end(uint64_t source_end);

/* Throws away the JIT fragment whose check of the block at `pc` has failed, if it is still in
 * use. */
void jit_fail(uint32_t number, uint64_t pc);

/* Throws away all code that was made from a page. Threads that are in a JIT fragment run to its
 * end. */
void jit_drop_page(uint64_t page_address);
