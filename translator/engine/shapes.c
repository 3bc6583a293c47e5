#include "shapes.h"

enum { LONGEST_SHAPE = 6, SHAPES = 3072, INDEX_BITS = 14 };

static struct shape {
    uint64_t key;
    struct distance_field distance;
    struct instruction model;
} shapes[SHAPES];

static uint16_t index_of_shapes[1 << INDEX_BITS]; /* numbers plus one; a clash forgets the older */
static uint8_t lengths_seen[256]; /* by first byte, a bit for each length of shape */
static size_t shape_count;
static uint32_t weighed_for; /* the weights cover only the events that were wanted */

/* No shape is the start of another, so at most one length can match. */
static uint64_t key_of(const uint8_t *bytes, size_t length) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word << (64 - 8 * length) | length;
}

static uint16_t *slot_for(uint64_t key) {
    return &index_of_shapes[((key ^ key >> 29) * UINT64_C(0x9e3779b97f4a7c15)) >>
                            (64 - INDEX_BITS)];
}

static void fill_in(struct instruction *instruction, const struct shape *shape) {
    struct instruction found = shape->model;
    found.pc = instruction->pc;
    __builtin_memcpy(found.bytes, instruction->bytes, sizeof found.bytes);
    const uint8_t *field = instruction->bytes + shape->distance.offset;
    int32_t distance = (int8_t)*field;
    if (shape->distance.bytes == sizeof distance)
        __builtin_memcpy(&distance, field, sizeof distance);
    found.target = end_of(&found) + (uint64_t)distance;
    *instruction = found;
}

bool shape_recall(struct instruction *instruction) {
    if (weighed_for != engine.wanted)
        return false;
    for (unsigned lengths = lengths_seen[instruction->bytes[0]]; lengths; lengths &= lengths - 1) {
        uint64_t key = key_of(instruction->bytes, (size_t)__builtin_ctz(lengths));
        size_t number = *slot_for(key);
        if (number && number <= shape_count && shapes[number - 1].key == key) {
            fill_in(instruction, &shapes[number - 1]);
            return true;
        }
    }
    return false;
}

void shape_remember(const struct instruction *instruction, size_t shape_bytes,
                    struct distance_field distance) {
    if (weighed_for != engine.wanted || shape_count == SHAPES)
        shape_count = 0;
    weighed_for = engine.wanted;
    if (shape_bytes > LONGEST_SHAPE)
        return;
    uint64_t key = key_of(instruction->bytes, shape_bytes);
    shapes[shape_count++] = (struct shape){key, distance, *instruction};
    *slot_for(key) = (uint16_t)shape_count;
    lengths_seen[instruction->bytes[0]] |= (uint8_t)(1U << shape_bytes);
}
