/* The addresses of the memory that instructions touch.
 *
 * Code that logs events needs each operand's address, as Zydis gives it. A check of code that may
 * change needs those of a block's stores, in terms of the registers at the block's start. */
#include "x86/accesses.h"

#include "x86/weigh.h"

/* --- Accesses --------------------------------------------------------------------------------- */

static int8_t number_of(ZydisRegister name) {
    bool is_general = name >= ZYDIS_REGISTER_EAX && name <= ZYDIS_REGISTER_R15;
    return (int8_t)(is_general ? (int)(name - ZYDIS_REGISTER_EAX) % REGISTERS : NO_REGISTER);
}

struct address address_of(const struct instruction *instruction, ZydisMnemonic mnemonic,
                          const ZydisDecodedOperand *operand) {
    struct address address = {
        number_of(operand->mem.base),     number_of(operand->mem.index),
        MAX(operand->mem.scale, 1),       operand->mem.segment == ZYDIS_REGISTER_FS,
        instruction->has_short_addresses, operand->mem.disp.value};
    if (operand->mem.base == ZYDIS_REGISTER_RIP)
        address.displacement += (int64_t)real_address(end_of(instruction));
    if (operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN && address.base == RSP) {
        address.is_short = false;
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) /* a push */
            address.displacement = -(int64_t)(operand->size / 8);
    } else if (mnemonic == ZYDIS_MNEMONIC_POP && address.base == RSP) { /* it has moved by then */
        address.displacement += operand->size / 8;
    }
    if (address.is_short && address.base == NO_REGISTER && address.index == NO_REGISTER)
        address.displacement = (uint32_t)address.displacement;
    return address;
}

static enum use use_of(const ZydisDecodedOperand *operand) {
    if (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
        return USE_READ;
    return operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ ? USE_MODIFY : USE_WRITE;
}

static void find_lanes(struct access *access, const struct instruction *instruction,
                       const ZydisDecodedOperand *operand) {
    const int16_t *each = instruction->weights_each.of;
    unsigned lane_bytes = (unsigned)MAX(each[TR_LOAD_BYTES], each[TR_STORE_BYTES]);
    if (instruction->amount == AMOUNT_REPEATS || lane_bytes == 0)
        return;
    access->kind = ENTRY_MASKED;
    access->bytes = lane_bytes;
    access->lanes.count = instruction->lanes;
    if (operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB)
        return;
    access->kind = ENTRY_GATHER;
    access->lanes.index_bytes = instruction->opcode & 1 ? 8 : 4;
    access->lanes.scale = access->address.scale;
    access->index_vector = (uint8_t)ZydisRegisterGetId(operand->mem.index);
}

/* These reach past the address that they name. */
static void find_offset(struct access *access, const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *operands) {
    ZydisMnemonic mnemonic = decoded->mnemonic;
    bool takes_bit = mnemonic == ZYDIS_MNEMONIC_BT || mnemonic == ZYDIS_MNEMONIC_BTC ||
                     mnemonic == ZYDIS_MNEMONIC_BTR || mnemonic == ZYDIS_MNEMONIC_BTS;
    if (takes_bit && operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) {
        access->kind = ENTRY_BIT;
        access->offset = (enum reg)ZydisRegisterGetId(operands[1].reg.value);
    } else if (mnemonic == ZYDIS_MNEMONIC_XLAT) {
        access->kind = ENTRY_TABLE;
        access->offset = RAX;
    }
}

static bool evicts(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (decoded->mnemonic == ZYDIS_MNEMONIC_CLFLUSH ||
            decoded->mnemonic == ZYDIS_MNEMONIC_CLFLUSHOPT);
}

/* Asking Zydis is slow, and most instructions plainly need no answer. */
static bool may_have_any(const struct instruction *instruction) {
    enum { CLFLUSH_OPCODE = 0xae };
    const int16_t *weights = instruction->weights.of;
    return weights[TR_LOADS] || weights[TR_STORES] || weights[TR_BRANCHES_INDIRECT] ||
           instruction->amount || instruction->opcode == CLFLUSH_OPCODE;
}

void accesses_find(struct accesses *accesses, const struct instruction *instruction) {
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    accesses->count = 0;
    accesses->target_register = NO_REGISTER;
    if (instruction->irregular || !may_have_any(instruction) ||
        !ZYAN_SUCCESS(zydis_decode(instruction->bytes, instruction->length, &decoded, operands)))
        return;
    if (operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
        accesses->target_register = number_of(operands[0].reg.value);
    for (int stores = 0; stores < 2; stores++) {
        for (const ZydisDecodedOperand *at = operands; at < operands + decoded.operand_count;
             at++) {
            if (!(is_accessed(&decoded, at) || evicts(&decoded, at)) ||
                (use_of(at) == USE_WRITE) != stores || accesses->count == LENGTH(accesses->each))
                continue;
            struct access *access = &accesses->each[accesses->count++];
            *access = (struct access){address_of(instruction, decoded.mnemonic, at),
                                      evicts(&decoded, at) ? ENTRY_EVICT : ENTRY_ACCESS, use_of(at),
                                      .bytes = MAX(at->size / 8U, 1)};
            access->lanes.is_packed = decoded.meta.category == ZYDIS_CATEGORY_COMPRESS ||
                                      decoded.meta.category == ZYDIS_CATEGORY_EXPAND;
            find_lanes(access, instruction, at);
            find_offset(access, &decoded, operands);
        }
    }
}

/* --- Stores in code that may change ----------------------------------------------------------- */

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
