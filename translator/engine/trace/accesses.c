#include "trace/accesses.h"

#include "weigh.h"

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
