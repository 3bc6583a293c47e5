/* The pages of generated code that have run. Call these under the lock. */
#pragma once

#include "uncounted.h"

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

/* NULL if there is none. This and the next take an uncounted pc too. */
struct page *page_find(uint64_t address);

/* Finds or adds it. NULL without memory. */
struct page *page_get(uint64_t address);

/* Those that overlap a range, in order. */
struct pages {
    struct page *first, *end;
};
struct pages pages_in(struct tr_range range);
void pages_remove(struct pages pages);
