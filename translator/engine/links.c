#include "links.h"

enum { STUB_LOW = 8, STUB_HIGH = 20, STUB_WAY = 28 };

struct link {
    uint8_t *site; /* NULL once it is cut */
    uint8_t *stub;
    uint32_t next; /* to the same block */
    bool avoids_table;
};

static struct buffer links;

static struct link *numbered(uint32_t number) {
    return (struct link *)links.start + number - 1;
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
        store_32(link->stub + STUB_WAY, AT_LOOKUP);
}

bool links_reserve(size_t more) {
    return buffer_reserve(&links, more * sizeof(struct link));
}

uint32_t link_new(struct arena *arena, uint8_t *site, uint64_t pc) {
    static const uint8_t stub[STUB_BYTES] = {
        0x65, 0xc7, 0x04, 0x25, AT_PC,       0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xc7, 0x04, 0x25, AT_PC + 4,   0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xff, 0x24, 0x25, AT_DISPATCH, 0, 0, 0};
    struct link *link = buffer_take(&links, sizeof *link);
    *link = (struct link){.site = site, .stub = arena->next_stub};
    arena->next_stub += STUB_BYTES;
    __builtin_memcpy(link->stub, stub, sizeof stub);
    store_32(link->stub + STUB_LOW, (int64_t)pc);
    store_32(link->stub + STUB_HIGH, (int64_t)(pc >> 32));
    connect(link, link->stub);
    return links_made();
}

void link_avoid_table(uint32_t link) {
    numbered(link)->avoids_table = true;
}

void link_join(struct block *block, uint32_t link) {
    numbered(link)->next = block->links;
    block->links = link;
    if (block->code)
        connect(numbered(link), block->code);
}

/* Cut links are dropped here, so that code which changes without end keeps its list short. */
void links_point(struct block *block, uint8_t *code) {
    block->code = code;
    for (uint32_t *place = &block->links; *place;) {
        struct link *link = numbered(*place);
        if (link->site) {
            connect(link, code ?: link->stub);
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

uint64_t link_target(uint32_t link) {
    return stub_target(numbered(link)->stub);
}

void links_cut(uint32_t before, uint32_t last) {
    for (uint32_t number = before + 1; number <= last; number++) {
        struct link *link = numbered(number);
        if (link->site)
            connect(link, link->stub);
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
