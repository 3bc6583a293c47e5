/* Fragments of generated code, which are thrown away without a flush.
 *
 * Each page of generated code has a list of the fragments that were made from it. Dropping one cuts
 * its outgoing links, and withdraws the blocks, calls and lookup entries that it offered. Its
 * memory stays until the next flush, so a thread that is inside it runs to its end. */
#include "core/jit.h"

#include "x86/links.h"

/* --- Pages ------------------------------------------------------------------------------------ */

static struct buffer sorted;

static struct page *end_of_all(void) {
    return (struct page *)sorted.start + sorted.used / sizeof(struct page);
}

static struct page *first_from(uint64_t address) {
    struct page *low = (struct page *)sorted.start, *high = end_of_all();
    while (low < high) {
        struct page *middle = low + (high - low) / 2;
        if (middle->address < address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* NULL if there is none. This and the next take an uncounted pc too. */
static struct page *page_find(uint64_t address) {
    address = real_address(address);
    struct page *page = first_from(page_start(address));
    return page < end_of_all() && page->address == page_start(address) ? page : NULL;
}

struct page *page_get(uint64_t address) {
    ASSERT(engine_is_locked());
    address = real_address(address);
    struct page *page = page_find(address);
    if (page || !buffer_reserve(&sorted, sizeof *page))
        return page;
    for (page = buffer_take(&sorted, sizeof *page);
         page > (struct page *)sorted.start && page[-1].address > address; page--)
        page[0] = page[-1];
    *page = (struct page){.address = page_start(address)};
    return page;
}

struct pages pages_in(struct tr_range range) {
    struct page *first = first_from(page_start(range.start));
    return (struct pages){first, range.start < range.end ? first_from(range.end) : first};
}

void pages_remove(struct pages pages) {
    if (pages.first == pages.end)
        return;
    while (pages.end < end_of_all())
        *pages.first++ = *pages.end++;
    sorted.used = (size_t)((char *)pages.first - sorted.start);
}

/* --- JIT fragments ---------------------------------------------------------------------------- */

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
    ASSERT(engine_is_locked());
    newest = cache_add_metadata(&(struct jit_fragment){.links_before = links_made(),
                                                       .arena = arena,
                                                       .page = page_start(pc),
                                                       .code.start = (uint64_t)arena->next},
                                sizeof(struct jit_fragment));
    return newest;
}

void jit_offer(uint64_t pc) {
    struct jit_fragment *fragment = numbered(newest);
    ASSERT(fragment->offer_count < LENGTH(fragment->offers));
    ASSERT(pc - fragment->page <= UINT16_MAX);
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
    ASSERT(engine_is_locked());
    struct page *before = page_find(page_address - PAGE_BYTES);
    if (before && before->reaches_next)
        drop_all(before);
    drop_all(page_find(page_address));
}
