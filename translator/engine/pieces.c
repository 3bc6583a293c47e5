#include "pieces.h"

#include "landings.h"

struct piece {
    uint32_t older; /* of the same page */
    uint32_t links_before, last_link;
    struct arena *arena;
    uint64_t page;
    struct tr_range code;
    bool lends_call, borrows_call;
    uint16_t offer_count, offers[3 * UNIT_BLOCKS + 1]; /* from the page's start */
};

static uint32_t newest;

static struct piece *numbered(uint32_t keepsake) {
    return cache_keepsake(keepsake);
}

uint32_t piece_begin(struct arena *arena, uint64_t pc) {
    newest = cache_keep(&(struct piece){.links_before = links_made(),
                                        .arena = arena,
                                        .page = page_start(pc),
                                        .code.start = (uint64_t)arena->next},
                        sizeof(struct piece));
    return newest;
}

void piece_offer(uint64_t pc) {
    struct piece *piece = numbered(newest);
    piece->offers[piece->offer_count++] = (uint16_t)(pc - piece->page);
}

void piece_lend_call(void) {
    numbered(newest)->lends_call = true;
}

void piece_borrow_call(void) {
    numbered(newest)->borrows_call = true;
}

static bool has_pieces(const struct page *page) {
    return page && page->generation == cache_generation();
}

void piece_end(uint64_t source_end) {
    struct piece *piece = numbered(newest);
    struct page *page = page_find(piece->page);
    piece->last_link = links_made();
    piece->code.end = (uint64_t)piece->arena->next;
    piece->older = has_pieces(page) ? page->pieces : 0;
    page->generation = cache_generation();
    page->pieces = newest;
    page->reaches_next |= source_end > piece->page + PAGE_BYTES;
}

static void drop(struct piece *piece) {
    links_cut(piece->links_before, piece->last_link);
    while (piece->offer_count > 0) {
        struct block *block = block_find(piece->page + piece->offers[--piece->offer_count]);
        landing_withdraw(block, piece->code);
        if (is_within(piece->code, (uint64_t)block->call))
            block->call = NULL;
        if (is_within(piece->code, (uint64_t)block->code))
            links_point(block, NULL);
    }
}

static void drop_at(uint32_t *place) {
    struct piece *piece = numbered(*place);
    *place = piece->older;
    drop(piece);
}

/* They would still run rightly, but through the engine every time. */
static void drop_borrowers(struct page *page) {
    for (uint32_t *place = &page->pieces; *place;) {
        if (numbered(*place)->borrows_call)
            drop_at(place);
        else
            place = &numbered(*place)->older;
    }
}

/* The number may be of an earlier generation. At worst a sound piece then has to be made again. */
static bool drop_from(struct page *page, uint32_t number) {
    if (!has_pieces(page))
        return false;
    uint32_t *place = &page->pieces;
    while (*place && *place != number)
        place = &numbered(*place)->older;
    if (!*place)
        return false;
    drop_at(place);
    if (numbered(number)->lends_call)
        drop_borrowers(page);
    return true;
}

void piece_fail(uint32_t number, uint64_t pc) {
    struct block *block = block_find(pc);
    if ((drop_from(page_find(pc), number) || drop_from(page_find(pc - PAGE_BYTES), number)) &&
        block && !block_keeps_failing(block))
        block->failures++;
}

static void drop_all(struct page *page) {
    while (has_pieces(page) && page->pieces)
        drop_at(&page->pieces);
    if (page)
        page->reaches_next = false;
}

void pieces_drop(uint64_t page_address) {
    struct page *before = page_find(page_address - PAGE_BYTES);
    if (before && before->reaches_next)
        drop_all(before);
    drop_all(page_find(page_address));
}
