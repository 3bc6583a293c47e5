#include "cache.h"

#include "runtime.h"
#include "state.h"

#include <sys/mman.h>

#define MIB (UINT64_C(1) << 20)
#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

#define CODE_BYTES (16 * MIB)
#define ARENA_BYTES (CODE_BYTES + 8 * MIB)
#define TABLE_ENTRIES (1 << 16)
#define TABLE_BYTES (TABLE_ENTRIES * sizeof *cache_table + PAGE_BYTES)

/* Below the address sanitizer's shadow, and as far as can be above a fixed program's heap. */
#define LOW_MEMORY_TOP UINT64_C(0x7f000000)

enum { ARENAS = 12 };

struct link {
    uint8_t *site, *stub;
    uint32_t next_waiting;
};

struct generation {
    uint64_t number;
    size_t arena_count;
    struct arena arenas[ARENAS];
};

const uint8_t **cache_table;
const uint8_t *cache_table_jump;

static struct generation current = {.number = 1};
static struct buffer retired, links, originals;

static void clear_table(void) {
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        __atomic_store_n(&cache_table[i], (const uint8_t *)runtime_miss, __ATOMIC_RELAXED);
}

/* Tries places from `top` down. */
static void *map_below(uint64_t top, uint64_t bottom, size_t bytes) {
    void *start = NULL;
    for (uint64_t step = roundup(bytes, 8 * MIB); !start && top >= bottom + step; top -= step)
        start = map_pages(top - step, bytes, RWX);
    return start;
}

bool cache_set_up(void) {
    uint8_t *memory = cache_table ? NULL : map_below(LOW_MEMORY_TOP, 16 * MIB, TABLE_BYTES);
    if (memory) {
        cache_table = (const uint8_t **)memory;
        KERNEL(madvise, memory, TABLE_BYTES, MADV_POPULATE_WRITE);
        clear_table();
        uint8_t *jump = memory + TABLE_BYTES - PAGE_BYTES;
        memcpy(jump, (const uint8_t[]){0xff, 0x24, 0xcd}, 3);
        memcpy(jump + 3, &memory, sizeof(uint32_t));
        cache_table_jump = jump;
        buffer_reserve(&retired, sizeof current); /* a flush may be for lack of memory */
    }
    return cache_table;
}

uint64_t cache_generation(void) {
    return __atomic_load_n(&current.number, __ATOMIC_RELAXED);
}

/* A thread that is running the branch sees the old offset or the new one. */
static void store_32(uint8_t *site, int64_t value) {
    __asm__ volatile("movl %1, %0" : "=m"(*(uint8_t(*)[4])site) : "r"((int32_t)value) : "memory");
}

/* Code that is out of the branch's reach is found through the table. */
static void connect(const struct link *link, const uint8_t *code) {
    int64_t offset = code - (link->site + sizeof(int32_t));
    if (fits_32_bits(offset))
        store_32(link->site, offset);
    else
        store_32(link->stub + STUB_WAY, AT_LOOKUP);
}

uint32_t cache_link(struct arena *arena, uint8_t *site, uint64_t pc) {
    static const uint8_t stub[STUB_BYTES] = {
        0x65, 0xc7, 0x04, 0x25, AT_PC,       0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xc7, 0x04, 0x25, AT_PC + 4,   0, 0, 0, 0, 0, 0, 0, //
        0x65, 0xff, 0x24, 0x25, AT_DISPATCH, 0, 0, 0};
    struct link *link = buffer_take(&links, sizeof *link);
    *link = (struct link){site, arena->next_stub, 0};
    arena->next_stub += STUB_BYTES;
    __builtin_memcpy(link->stub, stub, sizeof stub);
    store_32(link->stub + STUB_LOW, (int64_t)pc);
    store_32(link->stub + STUB_HIGH, (int64_t)(pc >> 32));
    connect(link, link->stub);
    return (uint32_t)(links.used / sizeof *link);
}

static struct link *link_numbered(uint32_t number) {
    return (struct link *)links.start + number - 1;
}

void cache_wait(struct block *block, uint32_t link) {
    link_numbered(link)->next_waiting = block->waiting;
    block->waiting = link;
}

void cache_join(struct block *block, uint32_t link) {
    if (block->code)
        connect(link_numbered(link), block->code);
    else
        cache_wait(block, link);
}

void cache_publish(struct block *block, uint8_t *code) {
    block->code = code;
    while (block->waiting) {
        const struct link *link = link_numbered(block->waiting);
        connect(link, code);
        block->waiting = link->next_waiting;
    }
}

void cache_keep_original(struct block *block, const uint8_t *bytes, size_t count) {
    block->original = (uint32_t)originals.used;
    block->original_bytes = (uint16_t)count;
    memcpy(buffer_take(&originals, count), bytes, count);
}

bool cache_is_current(const struct block *block) {
    return !block->original_bytes || (is_readable(block->pc, block->original_bytes) &&
                                      memcmp(originals.start + block->original,
                                             (const void *)block->pc, block->original_bytes) == 0);
}

/* A thread in a system call comes back through the table, which holds only current code. */
static bool may_be_running(uint64_t generation) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next)
        if (thread->generation && thread->generation <= generation &&
            !__atomic_load_n(&thread->is_in_syscall, __ATOMIC_RELAXED))
            return true;
    return false;
}

void cache_free_retired(void) {
    struct generation *first = (struct generation *)retired.start, *kept = first;
    for (struct generation *old = first; (char *)old < retired.start + retired.used; old++) {
        if (may_be_running(old->number)) {
            if (kept != old)
                *kept = *old;
            kept++;
            continue;
        }
        for (size_t i = 0; i < old->arena_count; i++) {
            unmap_pages(old->arenas[i].start, ARENA_BYTES);
            buffer_free(&old->arenas[i].states);
        }
    }
    retired.used = (size_t)(kept - first) * sizeof *kept;
}

void cache_flush(void) {
    if (current.arena_count == 0)
        return;
    clear_table();
    for (const struct link *link = (struct link *)links.start;
         (char *)link < links.start + links.used; link++)
        connect(link, link->stub);
    buffer_free(&links);
    buffer_free(&originals);
    blocks_forget();
    if (buffer_reserve(&retired, sizeof current))
        *(struct generation *)buffer_take(&retired, sizeof current) = current;
    current = (struct generation){.number = current.number + 1};
}

static size_t bytes_in_use(void) {
    size_t bytes = links.used + originals.used + blocks_bytes();
    for (const struct arena *at = current.arenas; at < current.arenas + current.arena_count; at++)
        bytes +=
            (size_t)(at->next - at->start) + (size_t)(at->next_stub - at->stubs) + at->states.used;
    return bytes;
}

/* Below the code there is usually a gap, where above it the heap or the stack will grow. */
static struct arena *new_arena(uint64_t pc) {
    uint64_t top = (pc - 128 * MIB) & ~(8 * MIB - 1);
    uint8_t *start = pc < LOW_MEMORY_TOP ? map_below(LOW_MEMORY_TOP, 256 * MIB, ARENA_BYTES)
                                         : map_below(top, top - 1024 * MIB, ARENA_BYTES);
    start = start ?: map_pages(0, ARENA_BYTES, RWX);
    if (!start)
        return NULL;
    struct arena *arena = &current.arenas[current.arena_count++];
    *arena = (struct arena){pc,
                            start,
                            start,
                            start + CODE_BYTES,
                            start + CODE_BYTES,
                            .wanted = engine.wanted,
                            .state_bytes = state_bytes(engine.wanted)};
    return arena;
}

static struct arena *arena_near(uint64_t pc) {
    for (struct arena *at = current.arenas; at < current.arenas + current.arena_count; at++)
        if (pc - at->near + 512 * MIB < 1024 * MIB)
            return at;
    return current.arena_count < ARENAS ? new_arena(pc) : &current.arenas[0];
}

static bool has_room(const struct arena *arena) {
    return arena->next + UNIT_CODE_BYTES <= arena->stubs &&
           arena->next_stub + UNIT_CODE_BYTES <= arena->start + ARENA_BYTES;
}

struct arena *cache_make_room(uint64_t pc) {
    if (bytes_in_use() > engine.board->cache_bytes)
        cache_flush();
    if (retired.used)
        cache_free_retired();
    struct arena *arena = arena_near(pc);
    if (arena && !has_room(arena)) {
        cache_flush();
        arena = arena_near(pc);
    }
    bool is_ready = arena && blocks_reserve((size_t)3 * UNIT_LINKS) &&
                    buffer_reserve(&arena->states, UNIT_STATES * arena->state_bytes) &&
                    buffer_reserve(&links, UNIT_LINKS * sizeof(struct link)) &&
                    buffer_reserve(&originals, PAGE_BYTES);
    if (!is_ready)
        return NULL;
    prefault(arena->start, (size_t)(arena->next - arena->start), &arena->code_ready);
    prefault(arena->stubs, (size_t)(arena->next_stub - arena->stubs), &arena->stubs_ready);
    return arena;
}

static const struct arena *arena_in(const struct generation *generation, struct tr_range range) {
    for (const struct arena *at = generation->arenas;
         at < generation->arenas + generation->arena_count; at++)
        if (overlaps(range,
                     (struct tr_range){(uint64_t)at->start, (uint64_t)at->start + ARENA_BYTES}))
            return at;
    return NULL;
}

static const struct arena *arena_overlapping(struct tr_range range) {
    const struct arena *arena = arena_in(&current, range);
    for (size_t offset = 0; !arena && offset < retired.used; offset += sizeof current)
        arena = arena_in((const struct generation *)(retired.start + offset), range);
    return arena;
}

const struct arena *cache_arena_of(uint64_t address) {
    return arena_overlapping((struct tr_range){address, address + 1});
}

bool cache_overlaps(struct tr_range range) {
    return arena_overlapping(range) ||
           overlaps(range,
                    (struct tr_range){(uint64_t)cache_table, (uint64_t)cache_table + TABLE_BYTES});
}
