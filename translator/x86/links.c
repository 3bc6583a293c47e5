/* How one fragment reaches another: links for direct branches, and the lookup for indirect ones.
 *
 * Both are changed while other threads run them, so each change is one store that is fetched whole.
 * A link is pointed at its stub or at its target's code. A lookup entry is put at the head of its
 * chain, or taken out of it. */
#include "x86/links.h"

/* --- Links ------------------------------------------------------------------------------------ */

enum { STUB_LOW = 8, STUB_HIGH = 20, STUB_WAY = 28 };

struct link {
    uint8_t *site;         /* NULL once it is cut */
    uint32_t next;         /* to the same block */
    uint32_t to_stub : 31; /* from the site */
    bool avoids_table : 1;
};

static struct buffer links;

static struct link *numbered(uint32_t number) {
    ASSERT(number > 0 && number <= links_made());
    return (struct link *)links.start + number - 1;
}

static uint8_t *stub_of(const struct link *link) {
    return link->site + link->to_stub;
}

/* A thread that is running the branch sees the old offset or the new one. */
static void store_32(uint8_t *site, int64_t value) {
    __asm__ volatile("movl %1, %0" : "=m"(*(uint8_t(*)[4])site) : "r"((int32_t)value) : "memory");
}

/* Code that is out of the branch's reach is found through the table, or else by the engine. */
static void connect(const struct link *link, const uint8_t *code) {
    int64_t offset = code - (link->site + sizeof(int32_t));
    if (fits_32_bits(offset))
        store_32(link->site, offset);
    else if (!link->avoids_table)
        store_32(stub_of(link) + STUB_WAY, AT_LOOKUP);
}

bool links_reserve(size_t more) {
    size_t bytes = more * sizeof(struct link);
    return more > FRAGMENT_LINKS ? buffer_prepare(&links, bytes) : buffer_reserve(&links, bytes);
}

uint32_t link_new(struct arena *arena, uint8_t *site, uint64_t pc) {
    ASSERT(engine_is_locked());
    static const uint8_t stub[STUB_BYTES] = {
        0x65, 0xc7, 0x04, 0x25, AT_PC,       0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xc7, 0x04, 0x25, AT_PC + 4,   0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xff, 0x24, 0x25, AT_DISPATCH, 0, 0, 0};
    struct link *link = buffer_take(&links, sizeof *link);
    *link = (struct link){.site = site, .to_stub = (uint32_t)(arena->next_stub - site) & INT32_MAX};
    ASSERT(arena->next_stub + STUB_BYTES <= (uint8_t *)arena->words);
    arena->next_stub += STUB_BYTES;
    __builtin_memcpy(stub_of(link), stub, sizeof stub);
    store_32(stub_of(link) + STUB_LOW, (int64_t)pc);
    store_32(stub_of(link) + STUB_HIGH, (int64_t)(pc >> 32));
    connect(link, stub_of(link));
    return links_made();
}

void link_avoid_table(uint32_t link) {
    numbered(link)->avoids_table = true;
}

void link_fall_back(uint32_t link) {
    link_avoid_table(link);
    store_32(stub_of(numbered(link)) + STUB_WAY, AT_FALL_BACK);
}

void link_join(struct block *block, uint32_t link) {
    numbered(link)->next = block->links;
    block->links = link;
    if (block->code)
        connect(numbered(link), block->code);
}

/* Cut links are dropped here, so that code which changes without end keeps its list short. */
void links_point(struct block *block, uint8_t *code) {
    ASSERT(!code || cache_is_current(code));
    ASSERT(engine_is_locked());
    block->code = code;
    for (uint32_t *place = &block->links; *place;) {
        struct link *link = numbered(*place);
        if (link->site) {
            connect(link, code ?: stub_of(link));
            place = &link->next;
        } else {
            *place = link->next;
        }
    }
}

uint32_t links_made(void) {
    return (uint32_t)(links.used / sizeof(struct link));
}

uint64_t stub_target(const uint8_t *stub) {
    uint32_t low, high;
    __builtin_memcpy(&low, stub + STUB_LOW, sizeof low);
    __builtin_memcpy(&high, stub + STUB_HIGH, sizeof high);
    return (uint64_t)high << 32 | low;
}

void links_cut(uint32_t before, uint32_t last) {
    for (uint32_t number = before + 1; number <= last; number++) {
        struct link *link = numbered(number);
        if (link->site)
            connect(link, stub_of(link));
        link->site = NULL;
    }
}

size_t links_bytes(void) {
    return links.used;
}

void links_forget(void) {
    links_cut(0, links_made());
    buffer_free(&links);
}

/* --- Indirect-branch lookup ------------------------------------------------------------------- */

enum { EXPECTED_END = 23, NEXT_END = 32 };

/* The low 16 bits chose the chain. The next 32 are loaded in two aligned halves, and so swapped. */
static uint32_t expected_for(uint64_t pc) {
    return ((uint32_t)pc & 0xffff0000) | (uint16_t)(pc >> 32);
}

void lookup_entry_relocate(struct arena *arena, uint8_t *lookup_entry, uint64_t pc) {
    store_32(lookup_entry + EXPECTED_END - sizeof(int32_t), -expected_for(pc));
    patch_32(lookup_entry + NEXT_END, (const uint8_t *)--arena->words);
}

/*         mov ecx, gs:[pc]
 *         mov cx, gs:[pc + 4]
 *         lea ecx, [rcx - EXPECTED]
 *         jrcxz match
 *         mov rcx, [rip + NEXT_IN_CHAIN]
 *         jmp gs:[hop]
 *     match:
 *         unspill rcx
 */
uint8_t *emit_lookup_entry(struct emitter *emitter, uint64_t pc) {
    uint8_t *lookup_entry = emitter->at;
    emitter->now =
        (struct situation){.pc = pc, .flags = STATE_PC_IN_THREAD, .spilled = {RCX, NO_REGISTER}};
    emit_note(emitter);
    EMIT(emitter, 0x65, 0x8b, 0x0c, 0x25, AT_PC, 0, 0, 0);
    EMIT(emitter, 0x65, 0x66, 0x8b, 0x0c, 0x25, AT_PC + 4, 0, 0, 0, 0x8d, 0x89);
    EMIT(emitter, 0, 0, 0, 0, 0xe3, 15, 0x48, 0x8b, 0x0d, 0, 0, 0, 0);
    ASSERT(emitter->at == lookup_entry + NEXT_END);
    EMIT(emitter, 0x65, 0xff, 0x24, 0x25);
    emit_32(emitter, AT_HOP);
    lookup_entry_relocate(emitter->arena, lookup_entry, pc);
    draft_note(RELOCATE_LOOKUP_ENTRY, lookup_entry, pc, false);
    emit_unspill(emitter, 0);
    emit_note_clean(emitter, pc);
    return lookup_entry;
}

/* The code may be out of reach, and the table would only lead back here. */
void emit_lookup_entry_exit(struct emitter *emitter, uint64_t pc) {
    uint32_t link = emit_exit(emitter, ALWAYS, pc);
    link_avoid_table(link);
    link_join(block_get(pc), link);
    draft_note(RELOCATE_LINK, emitter->at, pc, true);
}

static int32_t field_before(const uint8_t *end) {
    int32_t field;
    __builtin_memcpy(&field, end - sizeof field, sizeof field);
    return field;
}

static const uint8_t **next_of(const uint8_t *lookup_entry) {
    return (const uint8_t **)(lookup_entry + NEXT_END + field_before(lookup_entry + NEXT_END));
}

/* The word that leads to the block's lookup entry, which it must have. */
static const uint8_t **place_of(const struct block *block) {
    const uint8_t **place = &cache_table[(uint16_t)block->pc];
    while ((uint32_t)field_before(*place + EXPECTED_END) != -expected_for(block->pc))
        place = next_of(*place);
    return place;
}

void lookup_entry_publish(struct block *block, const uint8_t *lookup_entry) {
    ASSERT(cache_is_current(lookup_entry));
    ASSERT(engine_is_locked());
    const uint8_t **first = &cache_table[(uint16_t)block->pc];
    lookup_entry_withdraw(block, (struct tr_range){0, UINT64_MAX});
    __atomic_store_n(next_of(lookup_entry), *first, __ATOMIC_RELAXED);
    __atomic_store_n(first, lookup_entry, __ATOMIC_RELEASE);
    block->has_lookup_entry = true;
}

/* A thread that is going along the chain meanwhile may pass an entry twice, or come to the engine.
 */
void lookup_entry_put_first(struct block *block) {
    const uint8_t *lookup_entry = *place_of(block);
    if (lookup_entry != cache_table[(uint16_t)block->pc])
        lookup_entry_publish(block, lookup_entry);
}

void lookup_entry_withdraw(struct block *block, struct tr_range code) {
    if (!block->has_lookup_entry)
        return;
    const uint8_t **place = place_of(block);
    if (is_within(code, (uint64_t)*place)) {
        __atomic_store_n(place, *next_of(*place), __ATOMIC_RELEASE);
        block->has_lookup_entry = false;
    }
}

/*     jmp [cache_table + 8 * rcx] */
const uint8_t *write_table_jump(uint8_t *place) {
    memcpy(place, (const uint8_t[]){0xff, 0x24, 0xcd}, 3);
    memcpy(place + 3, &cache_table, sizeof(uint32_t));
    return place;
}
