/* The code cache, and the table of the blocks in it.
 *
 * Fragments are written one after another into arenas, which lie near the code that they translate.
 * A hash table leads from the program's address to its block. A flush empties the tables and
 * retires the arenas as one generation, which is unmapped when no thread can still be running in
 * it. */
#include "core/cache.h"

#include "core/kept.h"
#include "core/layout.h"
#include "core/overhead.h"
#include "core/repeatable.h"
#include "x86/emit.h"
#include "x86/links.h"
#include "x86/runtime.h"

#include <sys/mman.h>

/* --- Blocks ----------------------------------------------------------------------------------- */

static struct buffer blocks;
static size_t dropped_count; /* of translations whose memory only a flush will give back */

/* Open addressing, at most half full. A slot has a block's number plus one, and in its low bits a
 * tag, which saves looking at most blocks that cannot match. */
enum { TAG_BITS = 7, TAG_MASK = (1 << TAG_BITS) - 1, ADDRESSES_PER_SLOT = 4 };
static uint32_t *slots;
static size_t slot_count;

static struct block *numbered(uint32_t number) {
    return number ? (struct block *)blocks.start + number - 1 : NULL;
}

static uint32_t block_count(void) {
    return (uint32_t)(blocks.used / sizeof(struct block));
}

static uint64_t hash_of(uint64_t pc) {
    return (pc >> 8) * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* Blocks that are close together are looked up together, so they get slots that are too. */
static size_t index_of(uint64_t pc) {
    return (hash_of(pc) + (uint8_t)pc / ADDRESSES_PER_SLOT) & (slot_count - 1);
}

static uint32_t tag_of(uint64_t pc) {
    return (uint32_t)((hash_of(pc) >> (32 - TAG_BITS)) + pc) & TAG_MASK;
}

INLINE uint32_t *slot_for(uint64_t pc) {
    uint32_t tag = tag_of(pc);
    for (size_t index = index_of(pc);; index = (index + 1) & (slot_count - 1)) {
        uint32_t slot = slots[index];
        if (!slot || ((slot & TAG_MASK) == tag && numbered(slot >> TAG_BITS)->pc == pc))
            return &slots[index];
    }
}

void block_prefetch(uint64_t pc) {
    __builtin_prefetch(&slots[index_of(pc)]);
}

struct block *block_find(uint64_t pc) {
    ASSERT(engine_is_locked());
    return slots ? numbered(*slot_for(pc) >> TAG_BITS) : NULL;
}

struct block *block_get(uint64_t pc) {
    ASSERT(engine_is_locked());
    uint32_t *slot = slot_for(pc);
    if (*slot)
        return numbered(*slot >> TAG_BITS);
    ASSERT(block_count() < slot_count / 2);
    struct block *block = buffer_take(&blocks, sizeof *block);
    *block = (struct block){.pc = pc};
    *slot = block_count() << TAG_BITS | tag_of(pc);
    return block;
}

/* The smaller ones stay, or core/overhead.c would take them for part of the program's peak. */
static struct tr_range slot_tables[8];
static size_t slot_table_count;

static bool grow_slots(void) {
    enum { AHEAD = 8 };
    size_t count = MAX(4 * slot_count, 1 << 15);
    uint32_t *larger = count / 2 <= UINT32_MAX >> TAG_BITS
                           ? map_pages(0, count * sizeof *larger, PROT_READ | PROT_WRITE)
                           : NULL;
    if (!larger)
        return false;
    prefault_all(larger, count * sizeof *larger);
    ASSERT(slot_table_count < LENGTH(slot_tables));
    slot_tables[slot_table_count++] =
        (struct tr_range){(uint64_t)larger, (uint64_t)(larger + count)};
    slots = larger;
    slot_count = count;
    for (uint32_t number = 1; number <= block_count(); number++) {
        uint64_t pc = numbered(number)->pc;
        block_prefetch(numbered(MIN(number + AHEAD, block_count()))->pc);
        *slot_for(pc) = number << TAG_BITS | tag_of(pc);
    }
    return true;
}

static bool blocks_reserve(size_t more) {
    while (2 * (block_count() + more) > slot_count)
        if (!grow_slots())
            return false;
    return buffer_reserve(&blocks, more * sizeof(struct block));
}

bool blocks_any_in(struct tr_range range) {
    for (uint32_t number = 1; number <= block_count(); number++)
        if ((numbered(number)->code || numbered(number)->recorded) &&
            is_within(range, numbered(number)->pc))
            return true;
    return false;
}

/* A trace may have a copy of any block that has been recorded. */
static bool drop(struct block *block) {
    if (block->recorded || block->profile)
        return false;
    dropped_count += block->code != NULL;
    lookup_entry_withdraw(block, (struct tr_range){0, UINT64_MAX});
    links_point(block, NULL);
    *block = (struct block){block->pc, .links = block->links};
    return true;
}

/* To try so many addresses takes about as long as to make one block again. */
bool blocks_drop(struct tr_range range) {
    enum { ADDRESSES_PER_BLOCK = 256 };
    if (engine.mode.flags || dropped_count > block_count() ||
        (range.end - range.start) / ADDRESSES_PER_BLOCK >= block_count())
        return false;
    for (uint64_t first = range.start; first < range.end; first += ADDRESSES_PER_SLOT)
        for (uint64_t pc = first; slots[index_of(first)] && pc < first + ADDRESSES_PER_SLOT; pc++)
            if (block_find(pc) && !drop(block_find(pc)))
                return false;
    return true;
}

static size_t blocks_bytes(void) {
    return blocks.used + slot_count * sizeof *slots;
}

static void blocks_forget(void) {
    buffer_free(&blocks);
    for (const struct tr_range *at = slot_tables; at < slot_tables + slot_table_count; at++)
        unmap_pages((void *)at->start, at->end - at->start);
    slot_table_count = 0;
    slots = NULL;
    slot_count = dropped_count = 0;
}

/* --- Arenas and generations ------------------------------------------------------------------- */

#define MIB (UINT64_C(1) << 20)
#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

#define CODE_BYTES (16 * MIB)
#define ARENA_BYTES (CODE_BYTES + 8 * MIB)
#define TABLE_ENTRIES (1 << 16)
#define TABLE_BYTES (TABLE_ENTRIES * sizeof *cache_table + PAGE_BYTES)

/* Below the address sanitizer's shadow, and as far as can be above a fixed program's heap. */
#define LOW_MEMORY_TOP UINT64_C(0x7f000000)

enum { ARENAS = 16 };

struct generation {
    uint64_t number;
    size_t arena_count;
    bool is_short; /* of room for another arena */
    struct arena arenas[ARENAS];
};

const uint8_t **cache_table;
const uint8_t *cache_table_jump;

static struct generation current = {.number = 1};
static struct buffer retired, metadata;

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
        cache_table_jump = write_table_jump(memory + TABLE_BYTES - PAGE_BYTES);
        buffer_reserve(&retired, sizeof current); /* a flush may be for lack of memory */
    }
    return cache_table;
}

void cache_take_down(void) {
    unmap_pages(cache_table, TABLE_BYTES);
    cache_table = NULL;
}

uint64_t cache_generation(void) {
    return __atomic_load_n(&current.number, __ATOMIC_RELAXED);
}

uint32_t cache_add_metadata(const void *bytes, size_t count) {
    ASSERT(engine_is_locked());
    uint32_t number = (uint32_t)metadata.used + 1;
    memcpy(buffer_take(&metadata, roundup(count, sizeof(uint64_t))), bytes, count);
    return number;
}

void *cache_metadata(uint32_t number) {
    ASSERT(number > 0 && number <= metadata.used);
    return metadata.start + number - 1;
}

/* A thread in a system call comes back through the table, which holds only current code. */
static bool may_be_running(uint64_t generation) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next)
        if (thread->generation && thread->generation <= generation &&
            !__atomic_load_n(&thread->is_in_syscall, __ATOMIC_RELAXED))
            return true;
    return false;
}

static size_t arena_bytes(const struct generation *generation) {
    size_t bytes = 0;
    for (const struct arena *at = generation->arenas;
         at < generation->arenas + generation->arena_count; at++)
        bytes += (size_t)(at->next - at->start) + (size_t)(at->next_stub - at->stubs) +
                 at->states.used + at->state_runs.used;
    return bytes;
}

void cache_free_retired(void) {
    ASSERT(engine_is_locked());
    struct generation *first = (struct generation *)retired.start, *kept = first;
    for (struct generation *old = first; (char *)old < retired.start + retired.used; old++) {
        ASSERT(old->number < current.number);
        if (may_be_running(old->number)) {
            if (kept != old)
                *kept = *old;
            kept++;
            continue;
        }
        footprint_note_shrinking(arena_bytes(old));
        for (size_t i = 0; i < old->arena_count; i++) {
            unmap_pages(old->arenas[i].start, ARENA_BYTES);
            buffer_free(&old->arenas[i].states);
            buffer_free(&old->arenas[i].state_runs);
        }
    }
    retired.used = (size_t)(kept - first) * sizeof *kept;
}

void cache_flush(void) {
    ASSERT(engine_is_locked());
    if (current.arena_count == 0)
        return;
    clear_table();
    kept_flush();
    footprint_note_shrinking(arena_bytes(&current));
    links_forget();
    buffer_free(&metadata);
    blocks_forget();
    if (buffer_reserve(&retired, sizeof current))
        *(struct generation *)buffer_take(&retired, sizeof current) = current;
    current = (struct generation){.number = current.number + 1};
}

void cache_await_leavers(void) {
    enum { MOST_MILLISECONDS = 2000 };
    uint64_t flushed = current.number - 1;
    for (int i = 0; i < MOST_MILLISECONDS && may_be_running(flushed); i++) {
        engine_unlock();
        KERNEL(nanosleep, &((struct timespec){0, 1000000}), NULL);
        engine_lock();
    }
}

static size_t bytes_in_use(void) {
    return links_bytes() + metadata.used + blocks_bytes() + arena_bytes(&current);
}

/* Below the code there is usually a gap, where above it the heap or the stack will grow. A
 * repeatable run keeps a gap above its libraries, where we move none of its mappings. */
static struct arena *new_arena(uint64_t pc) {
    uint64_t top = (pc - 128 * MIB) & ~(8 * MIB - 1);
    if (is_repeatable() && LAYOUT_TOP - real_address(pc) < 1024 * MIB)
        top = LAYOUT_TOP + 384 * MIB;
    uint8_t *start = pc < LOW_MEMORY_TOP
                         ? map_below(LOW_MEMORY_TOP - SMALL_PAGES_BYTES, 256 * MIB, ARENA_BYTES)
                         : map_below(top - SMALL_PAGES_BYTES, top - 1024 * MIB, ARENA_BYTES);
    start = start ?: map_pages(0, ARENA_BYTES, RWX);
    if (!start)
        return NULL;
    struct arena *arena = &current.arenas[current.arena_count++];
    *arena = (struct arena){pc,
                            start,
                            start,
                            start + CODE_BYTES,
                            start + CODE_BYTES,
                            (const uint8_t **)(start + ARENA_BYTES),
                            .wanted = engine.wanted};
    return arena;
}

static bool has_room(const struct arena *arena) {
    return arena->next + FRAGMENT_CODE_BYTES <= arena->stubs &&
           arena->next_stub + FRAGMENT_CODE_BYTES <= (uint8_t *)arena->words;
}

/* Under `ulimit -v`, an arena that is only nearer must not take the room that tables will need. */
static bool can_spare_arena(void) {
    const size_t bytes = ARENA_BYTES + 8 * MIB;
    void *trial = headroom_bytes ? map_pages(0, bytes, PROT_NONE) : NULL;
    unmap_pages(trial, bytes);
    return trial || !headroom_bytes;
}

/* One that is far away will do once there can be no more. */
static struct arena *arena_for(uint64_t pc) {
    struct arena *far = NULL;
    for (struct arena *at = current.arenas; at < current.arenas + current.arena_count; at++) {
        if (!has_room(at))
            continue;
        if (pc - at->near + 512 * MIB < 1024 * MIB)
            return at;
        far = at;
    }
    bool wants_new = !far || (!current.is_short && can_spare_arena());
    struct arena *near = wants_new && current.arena_count < ARENAS ? new_arena(pc) : NULL;
    current.is_short |= !near;
    return near ?: far;
}

bool cache_reserve(void) {
    return blocks_reserve(FRAGMENT_LINKS) && buffer_reserve(&metadata, PAGE_BYTES);
}

static struct arena *try_for_room(uint64_t pc) {
    if (retired.used)
        cache_free_retired();
    struct arena *arena = arena_for(pc);
    bool is_ready = arena && blocks_reserve((size_t)3 * FRAGMENT_LINKS) && states_reserve(arena) &&
                    links_reserve(FRAGMENT_LINKS) && buffer_reserve(&metadata, PAGE_BYTES);
    return is_ready ? arena : NULL;
}

/* A flush for lack of memory would only be followed by the next. */
struct arena *cache_make_room(uint64_t pc) {
    ASSERT(engine_is_locked());
    bool is_full = bytes_in_use() > engine.control->cache_bytes;
    struct arena *arena = is_full ? NULL : try_for_room(pc);
    if (is_full || (!arena && current.arena_count == ARENAS)) {
        cache_flush();
        arena = try_for_room(pc);
    }
    if (arena) {
        prefault(arena->start, (size_t)(arena->next - arena->start), CODE_BYTES,
                 &arena->code_ready);
        prefault(arena->stubs, (size_t)(arena->next_stub - arena->stubs), ARENA_BYTES - CODE_BYTES,
                 &arena->stubs_ready);
    }
    return arena;
}

bool cache_make_more_room(struct arena *arena, size_t code_bytes, size_t links,
                          size_t more_blocks) {
    size_t stub_bytes = links * STUB_BYTES;
    if (code_bytes > (size_t)(arena->stubs - arena->next) ||
        stub_bytes + more_blocks * sizeof *arena->words >
            (size_t)((uint8_t *)arena->words - arena->next_stub))
        return false;
    prefault_up_to(arena->start, (size_t)(arena->next - arena->start) + code_bytes, CODE_BYTES,
                   &arena->code_ready);
    prefault_up_to(arena->stubs, (size_t)(arena->next_stub - arena->stubs) + stub_bytes,
                   ARENA_BYTES - CODE_BYTES, &arena->stubs_ready);
    return blocks_reserve(more_blocks) &&
           buffer_prepare(&blocks, more_blocks * sizeof(struct block)) && links_reserve(links);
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

bool cache_is_current(const void *code) {
    return arena_in(&current, (struct tr_range){(uint64_t)code, (uint64_t)code + 1});
}

const struct arena *cache_arena_of(uint64_t address) {
    ASSERT(engine_is_locked());
    return arena_overlapping((struct tr_range){address, address + 1});
}

bool cache_overlaps(struct tr_range range) {
    return arena_overlapping(range) ||
           overlaps(range,
                    (struct tr_range){(uint64_t)cache_table, (uint64_t)cache_table + TABLE_BYTES});
}
