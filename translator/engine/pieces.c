#include "pieces.h"

#include "landings.h"

struct jit_fragment {
    uint32_t older; /* of the same page */
    uint32_t links_before, last_link;
    struct arena *arena;
    uint64_t page;
    struct tr_range code;
    bool lends_call, borrows_call;
    uint16_t offer_count, offers[3 * FRAGMENT_BLOCKS + 1]; /* from the page's start */
};

static uint32_t newest;

static struct jit_fragment *numbered(uint32_t number) {
    return cache_metadata(number);
}

uint32_t jit_begin(struct arena *arena, uint64_t pc) {
    newest = cache_add_metadata(&(struct jit_fragment){.links_before = links_made(),
                                                       .arena = arena,
                                                       .page = page_start(pc),
                                                       .code.start = (uint64_t)arena->next},
                                sizeof(struct jit_fragment));
    return newest;
}

void jit_offer(uint64_t pc) {
    struct jit_fragment *fragment = numbered(newest);
    fragment->offers[fragment->offer_count++] = (uint16_t)(pc - fragment->page);
}

void jit_lend_call(void) {
    numbered(newest)->lends_call = true;
}

void jit_borrow_call(void) {
    numbered(newest)->borrows_call = true;
}

static bool has_fragments(const struct page *page) {
    return page && page->generation == cache_generation();
}

void jit_end(uint64_t source_end) {
    struct jit_fragment *fragment = numbered(newest);
    struct page *page = page_find(fragment->page);
    fragment->last_link = links_made();
    fragment->code.end = (uint64_t)fragment->arena->next;
    fragment->older = has_fragments(page) ? page->fragments : 0;
    page->generation = cache_generation();
    page->fragments = newest;
    page->reaches_next |= source_end > fragment->page + PAGE_BYTES;
}

static void drop(struct jit_fragment *fragment) {
    links_cut(fragment->links_before, fragment->last_link);
    while (fragment->offer_count > 0) {
        struct block *block =
            block_find(fragment->page + fragment->offers[--fragment->offer_count]);
        lookup_entry_withdraw(block, fragment->code);
        if (is_within(fragment->code, (uint64_t)block->call))
            block->call = NULL;
        if (is_within(fragment->code, (uint64_t)block->code))
            links_point(block, NULL);
    }
}

static void drop_at(uint32_t *place) {
    struct jit_fragment *fragment = numbered(*place);
    *place = fragment->older;
    drop(fragment);
}

/* They would still run rightly, but through the engine every time. */
static void drop_borrowers(struct page *page) {
    for (uint32_t *place = &page->fragments; *place;) {
        if (numbered(*place)->borrows_call)
            drop_at(place);
        else
            place = &numbered(*place)->older;
    }
}

/* The number may be of an earlier generation. At worst a sound JIT fragment then has to be made
 * again. */
static bool drop_from(struct page *page, uint32_t number) {
    if (!has_fragments(page))
        return false;
    uint32_t *place = &page->fragments;
    while (*place && *place != number)
        place = &numbered(*place)->older;
    if (!*place)
        return false;
    drop_at(place);
    if (numbered(number)->lends_call)
        drop_borrowers(page);
    return true;
}

void jit_fail(uint32_t number, uint64_t pc) {
    struct block *block = block_find(pc);
    if ((drop_from(page_find(pc), number) || drop_from(page_find(pc - PAGE_BYTES), number)) &&
        block && !block_keeps_failing(block))
        block->failures++;
}

static void drop_all(struct page *page) {
    while (has_fragments(page) && page->fragments)
        drop_at(&page->fragments);
    if (page)
        page->reaches_next = false;
}

void jit_drop_page(uint64_t page_address) {
    struct page *before = page_find(page_address - PAGE_BYTES);
    if (before && before->reaches_next)
        drop_all(before);
    drop_all(page_find(page_address));
}
