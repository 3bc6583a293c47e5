#include "stores.h"

/* Pushes and small steps leave rsp near enough to its first value. */
enum { LONGEST_STEP = 256, FURTHEST_APART = STORE_REACH / 2 - 128 * LONGEST_STEP };

void stores_begin(struct stores *stores) {
    stores->count = 0;
    for (enum reg reg = RAX; reg < REGISTERS; reg++)
        stores->origins[reg] = (int8_t)reg;
}

static int32_t field_at(const uint8_t *bytes) {
    int32_t value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

static bool is_near(int64_t distance, int64_t limit) {
    return distance >= -limit && distance <= limit;
}

/* An instruction with any other prefix is none of those that we look for. */
static const uint8_t *after_rex(const struct instruction *instruction) {
    return instruction->bytes + ((instruction->bytes[0] & 0xf0) == 0x40);
}

static bool is_push(const struct instruction *instruction) {
    const uint8_t *code = after_rex(instruction);
    return (code[0] & 0xf8) == 0x50 || code[0] == 0x68 || code[0] == 0x6a ||
           (code[0] == 0xff && (code[1] & MODRM_REG) == 6 << 3);
}

/* add rsp, STEP     or     sub rsp, STEP */
static bool is_step(const uint8_t *bytes) {
    return bytes[0] == 0x48 && (bytes[2] == 0xc4 || bytes[2] == 0xec) &&
           (bytes[1] == 0x83 || (bytes[1] == 0x81 && is_near(field_at(bytes + 3), LONGEST_STEP)));
}

/* The source of a `mov` between whole registers, or NO_REGISTER. */
static int copied_register(const struct instruction *instruction) {
    const uint8_t *bytes = instruction->bytes;
    if ((bytes[0] & 0xf8) != 0x48 || bytes[2] < 0xc0)
        return NO_REGISTER;
    if (bytes[1] == 0x89)
        return (bytes[2] >> 3 & 7) + (bytes[0] & REX_R ? R8 : 0);
    return bytes[1] == 0x8b ? (bytes[2] & 7) + (bytes[0] & REX_B ? R8 : 0) : NO_REGISTER;
}

void stores_follow(struct stores *stores, const struct instruction *instruction) {
    if (is_push(instruction) || is_step(instruction->bytes))
        return;
    int source = copied_register(instruction);
    int8_t origin = source == NO_REGISTER ? NO_REGISTER : stores->origins[source];
    for (unsigned written = instruction->registers_written; written; written &= written - 1)
        stores->origins[__builtin_ctz(written)] = origin;
}

/* EVEX scales a short displacement, but not by enough to matter. */
static int64_t displacement_of(const struct instruction *store) {
    enum { SHORT = 1, LONG };
    const uint8_t *modrm = store->bytes + store->modrm_offset;
    bool is_long = *modrm >> 6 == LONG || store->store.base == NO_REGISTER;
    return is_long ? field_at(modrm + 1 + ((*modrm & 7) == RSP)) : 0;
}

static bool to_first_value(const struct stores *stores, int8_t *reg) {
    return *reg == NO_REGISTER || (*reg = stores->origins[*reg]) != NO_REGISTER;
}

bool stores_add(struct stores *stores, const struct instruction *store) {
    struct address address = {RSP, NO_REGISTER, .scale = 1};
    if (!is_push(store) && !store->store.scale)
        return false;
    if (!is_push(store))
        address = (struct address){store->store.base, store->store.index, store->store.scale,
                                   .displacement = displacement_of(store)};
    if (!to_first_value(stores, &address.base) || !to_first_value(stores, &address.index) ||
        address.index == RSP)
        return false;
    for (const struct address *at = stores->addresses; at < stores->addresses + stores->count; at++)
        if (at->base == address.base && at->index == address.index && at->scale == address.scale &&
            is_near(at->displacement - address.displacement, FURTHEST_APART))
            return true;
    if (stores->count == STORE_ADDRESSES)
        return false;
    stores->addresses[stores->count++] = address;
    return true;
}
