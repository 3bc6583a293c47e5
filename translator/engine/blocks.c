#include "blocks.h"

#include <sys/mman.h>

static struct buffer blocks;

/* Open addressing, at most half full. The tag saves looking at blocks that cannot match. */
struct slot {
    uint32_t tag, number; /* plus one */
};
static struct slot *slots;
static size_t slot_count;

static struct block *numbered(uint32_t number) {
    return number ? (struct block *)blocks.start + number - 1 : NULL;
}

/* Blocks that are close together are looked up together, so they get slots that are too. */
static uint32_t tag_of(uint64_t pc) {
    return (uint32_t)(((pc >> 8) * UINT64_C(0x9e3779b97f4a7c15)) >> 32) + (uint8_t)pc / 2;
}

static struct slot *slot_for(uint64_t pc) {
    uint32_t tag = tag_of(pc);
    for (size_t index = tag;; index++) {
        struct slot *slot = &slots[index & (slot_count - 1)];
        if (!slot->number || (slot->tag == tag && numbered(slot->number)->pc == pc))
            return slot;
    }
}

struct block *block_find(uint64_t pc) {
    return slots ? numbered(slot_for(pc)->number) : NULL;
}

struct block *block_get(uint64_t pc) {
    struct slot *slot = slot_for(pc);
    if (!slot->number) {
        *(struct block *)buffer_take(&blocks, sizeof(struct block)) = (struct block){.pc = pc};
        *slot = (struct slot){tag_of(pc), (uint32_t)(blocks.used / sizeof(struct block))};
    }
    return numbered(slot->number);
}

static bool grow_slots(void) {
    size_t count = MAX(4 * slot_count, 8192);
    struct slot *larger = map_pages(0, count * sizeof *larger, PROT_READ | PROT_WRITE);
    if (!larger)
        return false;
    KERNEL(madvise, larger, count * sizeof *larger, MADV_POPULATE_WRITE);
    for (size_t i = 0; i < slot_count; i++) {
        size_t index = slots[i].tag;
        while (slots[i].number && larger[index & (count - 1)].number)
            index++;
        if (slots[i].number)
            larger[index & (count - 1)] = slots[i];
    }
    unmap_pages(slots, slot_count * sizeof *slots);
    slots = larger;
    slot_count = count;
    return true;
}

bool blocks_reserve(size_t more) {
    return (2 * (blocks.used / sizeof(struct block) + more) <= slot_count || grow_slots()) &&
           buffer_reserve(&blocks, more * sizeof(struct block));
}

bool blocks_any_in(struct tr_range range) {
    for (uint32_t number = 1; number <= blocks.used / sizeof(struct block); number++)
        if (numbered(number)->code && is_within(range, numbered(number)->pc))
            return true;
    return false;
}

size_t blocks_bytes(void) {
    return blocks.used + slot_count * sizeof *slots;
}

void blocks_forget(void) {
    buffer_free(&blocks);
    unmap_pages(slots, slot_count * sizeof *slots);
    slots = NULL;
    slot_count = 0;
}
