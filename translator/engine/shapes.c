#include "shapes.h"

enum { LONGEST_SHAPE = 5, NUMBER_BITS = 14, SHAPES = (1 << NUMBER_BITS) - 1, INDEX_BITS = 13 };

static struct shape {
    struct instruction model;
    struct distance_field distance;
} shapes[SHAPES];

/* Each has a key, with a shape's number in its low bits. A clash forgets the older. */
static uint64_t slots[1 << INDEX_BITS];
static uint8_t lengths_seen[256]; /* by first byte, a bit for each length of shape */
static size_t shape_count;
static uint32_t weighed_for; /* the weights cover only the events that were wanted */

/* No shape is the start of another, so at most one length can match. */
static uint64_t key_of(uint64_t first_bytes, size_t length) {
    return first_bytes << (64 - 8 * length) | length << NUMBER_BITS;
}

static uint64_t *slot_for(uint64_t key) {
    return &slots[((key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - INDEX_BITS)];
}

static const struct shape *find(uint64_t first_bytes) {
    for (unsigned lengths = lengths_seen[(uint8_t)first_bytes]; lengths; lengths &= lengths - 1) {
        uint64_t key = key_of(first_bytes, (size_t)__builtin_ctz(lengths));
        uint64_t number = *slot_for(key) ^ key;
        if (number < SHAPES)
            return &shapes[number];
    }
    return NULL;
}

bool shape_recall(struct instruction *instruction, uint64_t pc) {
    uint64_t words[2];
    __builtin_memcpy(words, (const void *)pc, sizeof words);
    const struct shape *shape = weighed_for == engine.wanted ? find(words[0]) : NULL;
    if (!shape)
        return false;
    *instruction = shape->model;
    instruction->pc = pc;
    __builtin_memcpy(instruction->bytes, words, sizeof words);
    if (shape->distance.bytes == 0)
        return true;
    uint32_t field;
    __builtin_memcpy(&field, instruction->bytes + shape->distance.offset, sizeof field);
    unsigned unused_bits = 32 - 8U * shape->distance.bytes;
    instruction->target =
        end_of(instruction) + (uint64_t)((int32_t)(field << unused_bits) >> unused_bits);
    return true;
}

void shape_remember(const struct instruction *instruction, size_t shape_bytes,
                    struct distance_field distance) {
    if (shape_count > 0 && (weighed_for != engine.wanted || shape_count == SHAPES)) {
        memset(slots, 0, sizeof slots);
        shape_count = 0;
    }
    weighed_for = engine.wanted;
    if (shape_bytes > LONGEST_SHAPE)
        return;
    uint64_t first_bytes;
    __builtin_memcpy(&first_bytes, instruction->bytes, sizeof first_bytes);
    uint64_t key = key_of(first_bytes, shape_bytes);
    shapes[shape_count] = (struct shape){*instruction, distance};
    *slot_for(key) = key | shape_count++;
    lengths_seen[instruction->bytes[0]] |= (uint8_t)(1U << shape_bytes);
}
