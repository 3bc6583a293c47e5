#include "pieces.h"

#include "landings.h"

struct piece {
    uint32_t older; /* of the same page */
    uint32_t links_before, last_link;
    uint32_t states_start, states_end;
    uint32_t original; /* a keepsake, for one that checks */
    struct arena *arena;
    uint64_t page;
    struct tr_range code;
    uint16_t original_bytes;
    uint16_t offer_count, offers[3 * UNIT_BLOCKS + 1]; /* from the page's start */
};

static uint32_t newest;

static struct piece *numbered(uint32_t keepsake) {
    return cache_keepsake(keepsake);
}

void piece_begin(struct arena *arena, uint64_t pc) {
    newest = cache_keep(&(struct piece){.links_before = links_made(),
                                        .states_start = (uint32_t)arena->states.used,
                                        .arena = arena,
                                        .page = page_start(pc),
                                        .code.start = (uint64_t)arena->next},
                        sizeof(struct piece));
}

void piece_offer(uint64_t pc) {
    struct piece *piece = numbered(newest);
    piece->offers[piece->offer_count++] = (uint16_t)(pc - piece->page);
}

void piece_keep_original(struct block *block, const uint8_t *bytes, size_t count) {
    block->checker = newest;
    numbered(newest)->original = cache_keep(bytes, count);
    numbered(newest)->original_bytes = (uint16_t)count;
}

static bool has_pieces(const struct page *page) {
    return page && page->generation == cache_generation();
}

void piece_end(uint64_t source_end) {
    struct piece *piece = numbered(newest);
    struct page *page = page_find(piece->page);
    piece->last_link = links_made();
    piece->states_end = (uint32_t)piece->arena->states.used;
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
        if (is_within(piece->code, (uint64_t)block->code)) {
            links_point(block, NULL);
            block->checker = 0;
        }
    }
}

void piece_drop_if_stale(struct block *block) {
    if (!block->checker)
        return;
    struct piece *piece = numbered(block->checker);
    uint64_t source = real_address(block->pc);
    if (!is_readable(source, piece->original_bytes) ||
        memcmp(cache_keepsake(piece->original), (const void *)source, piece->original_bytes) != 0)
        drop(piece);
}

/* Each state starts at an instruction, and one byte can be changed under a running thread. */
static void spoil(const struct piece *piece) {
    enum { HLT = 0xf4 };
    const struct arena *arena = piece->arena;
    for (size_t at = piece->states_start; at < piece->states_end; at += arena->state_bytes)
        arena->start[((const struct state *)(arena->states.start + at))->offset] = HLT;
}

static void drop_all(struct page *page, bool is_urgent) {
    for (; has_pieces(page) && page->pieces; page->pieces = numbered(page->pieces)->older) {
        struct piece *piece = numbered(page->pieces);
        drop(piece);
        if (is_urgent && !piece->original_bytes)
            spoil(piece);
    }
    if (page)
        page->reaches_next = false;
}

void pieces_drop(uint64_t page_address, bool is_urgent) {
    struct page *before = page_find(page_address - PAGE_BYTES);
    if (before && before->reaches_next)
        drop_all(before, is_urgent);
    drop_all(page_find(page_address), is_urgent);
}
