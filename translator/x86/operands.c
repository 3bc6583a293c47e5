/* What an instruction counts for, which defines the events, and which memory it touches.
 *
 * Flops go by the stem and the suffix of the mnemonic, and loads and stores by Zydis's operands.
 * Where a mask or a repeat count decides, the weight is for each element, and the instruction notes
 * where their number is. Only code that logs events needs each operand's address as well. */
#include "x86/operands.h"

#include "core/valgrind.h"

/* --- Weights ---------------------------------------------------------------------------------- */

/* Moves `*name` past `prefix`, if it starts with that. */
static bool skip(const char **name, const char *prefix) {
    size_t length = 0;
    while (prefix[length] && (*name)[length] == prefix[length])
        length++;
    *name += prefix[length] ? 0 : length;
    return !prefix[length];
}

static bool skip_any(const char **name, const char *const *prefixes) {
    while (*prefixes && !skip(name, *prefixes))
        prefixes++;
    return *prefixes;
}

#define ANY(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool has_mask_register(const ZydisDecodedInstruction *decoded) {
    return decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX && decoded->raw.evex.aaa != 0;
}

static void use_mask_register(struct instruction *instruction,
                              const ZydisDecodedInstruction *decoded, unsigned lanes) {
    instruction->amount = AMOUNT_MASK_REGISTER;
    instruction->mask = decoded->raw.evex.aaa;
    instruction->lanes = (uint8_t)lanes;
}

static bool is_x87_arithmetic(const char *name) {
    return skip_any(&name, ANY("fi", "f")) &&
           skip_any(&name, ANY("add", "sub", "mul", "div", "sqrt"));
}

/* Operations on each lane, by the stem of the name, which this moves past. */
static unsigned operations_in(const char **name) {
    skip(name, "v");
    if (skip_any(name, ANY("fmaddsub", "fmsubadd", "fmadd", "fmsub", "fnmadd", "fnmsub"))) {
        skip_any(name, ANY("132", "213", "231"));
        return 2;
    }
    return skip_any(
        name, ANY("addsub", "add", "sub", "mul", "div", "sqrt", "min", "max", "hadd", "hsub"));
}

/* A dot product multiplies the lanes that its immediate picks, and then adds all of them up. */
static bool weigh_dot_product(struct instruction *instruction,
                              const ZydisDecodedInstruction *decoded, const char *name) {
    if (!skip_any(&name, ANY("dpp", "vdpp")))
        return false;
    unsigned lanes = *name == 's' ? 4 : 2, flops = lanes - 1;
    for (unsigned lane = 0; lane < lanes; lane++)
        flops += (decoded->raw.imm[0].value.u >> (4 + lane)) & 1;
    instruction->weights.of[*name == 's' ? TR_FLOPS_SINGLE : TR_FLOPS_DOUBLE] =
        (int16_t)(flops * MAX(decoded->avx.vector_length / 128U, 1));
    return true;
}

static void weigh_lanes(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                        enum tr_event event, unsigned lanes, unsigned operations) {
    if (has_mask_register(decoded)) {
        use_mask_register(instruction, decoded, lanes);
        instruction->weights_each.of[event] = (int16_t)operations;
    } else {
        instruction->weights.of[event] = (int16_t)(operations * lanes);
    }
}

/* Each lane of these has a pair of 16-bit numbers: two terms of a sum, or a complex number. */
static bool weigh_pairs(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                        const char *name) {
    unsigned operations = skip(&name, "vdpbf16")                        ? 4
                          : skip_any(&name, ANY("vfmulc", "vfcmulc"))   ? 6
                          : skip_any(&name, ANY("vfmaddc", "vfcmaddc")) ? 8
                                                                        : 0;
    if (operations)
        weigh_lanes(instruction, decoded, TR_FLOPS_HALF,
                    *name == 's' ? 1 : decoded->avx.vector_length / 32U, operations);
    return operations;
}

/* Returns whether it is floating-point arithmetic. */
static bool weigh_flops(struct instruction *instruction, const ZydisDecodedInstruction *decoded) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    if (is_x87_arithmetic(name)) {
        instruction->weights.of[TR_FLOPS_DOUBLE] = 1;
        return true;
    }
    if (decoded->mnemonic == ZYDIS_MNEMONIC_TDPBF16PS) {
        instruction->irregular = IRREGULAR_TILE_PRODUCT;
        return true;
    }
    if (weigh_dot_product(instruction, decoded, name) || weigh_pairs(instruction, decoded, name))
        return true;
    /* What is left of the name is "p" or "s", for packed or scalar, and then the precision. */
    unsigned operations = operations_in(&name);
    if (!operations || (name[0] != 'p' && name[0] != 's') || !name[1] || name[2])
        return false;
    unsigned bits = name[1] == 'd' ? 64 : name[1] == 's' ? 32 : 16;
    enum tr_event event = bits == 64   ? TR_FLOPS_DOUBLE
                          : bits == 32 ? TR_FLOPS_SINGLE
                                       : TR_FLOPS_HALF;
    unsigned lanes = name[0] == 's' ? 1 : MAX(decoded->avx.vector_length, 128U) / bits;
    weigh_lanes(instruction, decoded, event, lanes, operations);
    return true;
}

/* These name an address, but neither load nor store. */
static bool only_hints(const ZydisDecodedInstruction *decoded) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    return skip_any(
        &name, ANY("nop", "prefetch", "clflush", "clwb", "cldemote", "vgatherpf", "vscatterpf"));
}

/* Whether the operand is memory that the instruction loads or stores. */
static bool is_accessed(const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
           operand->mem.type != ZYDIS_MEMOP_TYPE_MIB && !only_hints(decoded);
}

static void add_access(struct tr_weights *count_to, struct tr_weights *bytes_to,
                       const ZydisDecodedOperand *operand, unsigned bytes) {
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) {
        count_to->of[TR_LOADS]++;
        bytes_to->of[TR_LOAD_BYTES] = (int16_t)(bytes_to->of[TR_LOAD_BYTES] + bytes);
    }
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) {
        count_to->of[TR_STORES]++;
        bytes_to->of[TR_STORE_BYTES] = (int16_t)(bytes_to->of[TR_STORE_BYTES] + bytes);
    }
}

static void use_mask_vector(struct instruction *instruction, const ZydisDecodedOperand *mask,
                            unsigned lanes, unsigned lane_bytes) {
    instruction->amount = AMOUNT_MASK_VECTOR;
    instruction->mask = (uint8_t)ZydisRegisterGetId(mask->reg.value);
    instruction->lanes = (uint8_t)lanes;
    instruction->lane_bytes = (uint8_t)lane_bytes;
}

/* A gather or scatter makes one access for each lane that its mask picks. */
static void weigh_gather(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands, const ZydisDecodedOperand *memory) {
    unsigned bytes = memory->size / 8, index_bytes = decoded->opcode & 1 ? 8 : 4;
    unsigned lanes = decoded->avx.vector_length / 8 / MAX(bytes, index_bytes);
    if (has_mask_register(decoded))
        use_mask_register(instruction, decoded, lanes);
    else
        use_mask_vector(instruction, &operands[2], lanes, bytes);
    add_access(&instruction->weights_each, &instruction->weights_each, memory, bytes);
}

/* Whether its mask picks lanes of memory too. It does not where any lane of the result may need any
 * of the operand, as in a broadcast, or a shuffle, whose class of exceptions is "NF". */
static bool masks_memory(const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *memory) {
    if (memory->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        return true;
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    if (skip_any(&name, ANY("vcvtne2", "vdbpsadbw", "vgf2p8affine"))) /* Zydis lacks their "NF" */
        return false;
    switch (decoded->meta.exception_class) {
    case ZYDIS_EXCEPTION_CLASS_E1:
    case ZYDIS_EXCEPTION_CLASS_E2:
    case ZYDIS_EXCEPTION_CLASS_E3:
    case ZYDIS_EXCEPTION_CLASS_E4:
    case ZYDIS_EXCEPTION_CLASS_E5:
    case ZYDIS_EXCEPTION_CLASS_E10:
    case ZYDIS_EXCEPTION_CLASS_E11:
        return decoded->avx.broadcast.mode == ZYDIS_BROADCAST_MODE_INVALID;
    default:
        return false;
    }
}

/* A masked operand is one access, of the bytes in the lanes that its mask picks. Returns the size
 * of a lane, or 0 for any other operand. */
static unsigned find_memory_mask(struct instruction *instruction,
                                 const ZydisDecodedInstruction *decoded,
                                 const ZydisDecodedOperand *operands,
                                 const ZydisDecodedOperand *memory) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    unsigned lane_bytes = memory->element_size / 8;
    if (decoded->mnemonic == ZYDIS_MNEMONIC_MASKMOVQ) {
        use_mask_vector(instruction, &operands[1], 8, 1);
        instruction->amount = AMOUNT_MASK_MMX;
        return 1;
    }
    if (skip_any(&name, ANY("maskmovdqu", "vmaskmovdqu"))) {
        use_mask_vector(instruction, &operands[1], 16, 1);
        return 1;
    }
    if (skip_any(&name, ANY("vmaskmovps", "vpmaskmovd", "vmaskmovpd", "vpmaskmovq"))) {
        bool is_wide = decoded->mnemonic == ZYDIS_MNEMONIC_VMASKMOVPD ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_VPMASKMOVQ;
        lane_bytes = is_wide ? 8 : 4;
        use_mask_vector(instruction, &operands[1], memory->size / 8 / lane_bytes, lane_bytes);
        return lane_bytes;
    }
    if (!has_mask_register(decoded) || !masks_memory(decoded, memory))
        return 0;
    use_mask_register(instruction, decoded, memory->element_count);
    return lane_bytes;
}

bool is_repeated(const ZydisDecodedInstruction *decoded) {
    return decoded->meta.category == ZYDIS_CATEGORY_STRINGOP &&
           decoded->attributes &
               (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
}

static void weigh_memory(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands) {
    struct tr_weights *once = &instruction->weights, *each = &instruction->weights_each;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count; at++) {
        if (!is_accessed(decoded, at))
            continue;
        if (is_repeated(decoded)) {
            instruction->amount = AMOUNT_REPEATS;
            add_access(each, each, at, at->size / 8);
        } else if (at->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
            weigh_gather(instruction, decoded, operands, at);
        } else {
            unsigned lane_bytes = find_memory_mask(instruction, decoded, operands, at);
            add_access(once, lane_bytes ? each : once, at, lane_bytes ?: at->size / 8U);
        }
    }
}

static enum irregular_kind irregular_access_of(const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FNSAVE:
        return IRREGULAR_FNSAVE;
    case ZYDIS_MNEMONIC_FXSAVE:
    case ZYDIS_MNEMONIC_FXSAVE64:
        return IRREGULAR_FXSAVE;
    case ZYDIS_MNEMONIC_XSAVE:
    case ZYDIS_MNEMONIC_XSAVE64:
        return IRREGULAR_XSAVE;
    case ZYDIS_MNEMONIC_XSAVEOPT:
    case ZYDIS_MNEMONIC_XSAVEOPT64:
        return IRREGULAR_XSAVEOPT;
    case ZYDIS_MNEMONIC_XSAVEC:
    case ZYDIS_MNEMONIC_XSAVEC64:
        return IRREGULAR_XSAVEC;
    case ZYDIS_MNEMONIC_FXRSTOR:
    case ZYDIS_MNEMONIC_FXRSTOR64:
        return IRREGULAR_FXRSTOR;
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64:
        return IRREGULAR_XRSTOR;
    case ZYDIS_MNEMONIC_ENTER:
        return decoded->raw.imm[1].value.u % ENTER_LEVELS ? IRREGULAR_ENTER : REGULAR;
    case ZYDIS_MNEMONIC_CLZERO:
        return IRREGULAR_CLZERO;
    case ZYDIS_MNEMONIC_WRFSBASE:
        return IRREGULAR_WRFSBASE;
    case ZYDIS_MNEMONIC_TILELOADD:
    case ZYDIS_MNEMONIC_TILELOADDT1:
        return IRREGULAR_TILE_LOAD;
    case ZYDIS_MNEMONIC_TILESTORED:
        return IRREGULAR_TILE_STORE;
    default:
        return REGULAR;
    }
}

/* A conditional branch is weighed as taken. The path that falls through takes that back. */
void weigh(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
           const ZydisDecodedOperand *operands) {
    enum kind kind = instruction->kind;
    int16_t *weights = instruction->weights.of;
    weights[TR_INSTRUCTIONS] = 1;
    weights[TR_BRANCHES] =
        kind >= KIND_CONDITIONAL && kind <= KIND_RETURN && !instruction->begins_transaction;
    weights[TR_BRANCHES_CONDITIONAL] = kind == KIND_CONDITIONAL || kind == KIND_LOOP;
    weights[TR_BRANCHES_TAKEN] = weights[TR_BRANCHES_CONDITIONAL];
    weights[TR_BRANCHES_INDIRECT] =
        instruction->is_indirect && (kind == KIND_JUMP || kind == KIND_CALL);
    weights[TR_CALLS] = kind == KIND_CALL;
    weights[TR_SYSCALLS] = kind == KIND_SYSCALL;
    enum irregular_kind irregular = irregular_access_of(decoded);
    if (engine.wanted & TR_MEMORY_EVENTS || irregular <= IRREGULAR_XSAVEC)
        instruction->irregular = irregular;
    if (engine.wanted & TR_MEMORY_EVENTS && !irregular)
        weigh_memory(instruction, decoded, operands);
    if (engine.wanted & (TR_FLOP_EVENTS | TR_BIT(TR_FP_INSTRUCTIONS)) &&
        weigh_flops(instruction, decoded))
        weights[TR_FP_INSTRUCTIONS] = 1;
    if (emulates_callgrind())
        weigh_as_callgrind(instruction, decoded, operands);
}

/* --- Operations ------------------------------------------------------------------------------- */

/* The bits of its widest vector register, or 0. An x87 or MMX register counts as 128. */
static unsigned vector_bits_of(const ZydisDecodedInstruction *decoded,
                               const ZydisDecodedOperand *operands) {
    unsigned bits = decoded->avx.vector_length;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count; at++) {
        ZydisRegister name = at->type == ZYDIS_OPERAND_TYPE_REGISTER ? at->reg.value : 0;
        if (name >= ZYDIS_REGISTER_ST0 && name <= ZYDIS_REGISTER_ZMM31)
            return MAX(bits, 128);
    }
    return decoded->meta.category == ZYDIS_CATEGORY_KMASK || bits < 256 ? 0 : bits;
}

static enum tr_operation by_width(enum tr_operation narrowest, unsigned bits) {
    return (enum tr_operation)(narrowest + (bits >= 256) + (bits >= 512));
}

static enum tr_operation copy_of(const ZydisDecodedInstruction *decoded,
                                 const ZydisDecodedOperand *operands) {
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count; at++)
        if (is_accessed(decoded, at))
            return decoded->mnemonic == ZYDIS_MNEMONIC_XCHG        ? TR_OP_ATOMIC
                   : at->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? TR_OP_STORE
                                                                   : TR_OP_LOAD;
    return TR_OP_MOVE;
}

static enum tr_operation vector_operation_of(const ZydisDecodedInstruction *decoded,
                                             unsigned bits) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic), *end = name;
    while (*end)
        end++;
    if (weigh_flops(&(struct instruction){0}, decoded))
        return *name == 'f' || end[-2] == 's' ? TR_OP_FLOAT_SCALAR
                                              : by_width(TR_OP_FLOAT_128, bits);
    if (skip_any(&name, ANY("cvt", "vcvt", "fild", "fist")))
        return TR_OP_CONVERT;
    if (skip_any(&name, ANY("comis", "ucomis", "vcomis", "vucomis", "fcom", "fucom")))
        return TR_OP_COMPARE;
    return *name == 'f' ? TR_OTHER : by_width(TR_OP_VECTOR_128, bits);
}

static enum tr_operation integer_operation_of(const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_BT:
        return TR_OP_COMPARE;
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_IMUL:
    case ZYDIS_MNEMONIC_MULX:
        return TR_OP_MULTIPLY;
    case ZYDIS_MNEMONIC_DIV:
    case ZYDIS_MNEMONIC_IDIV:
        return TR_OP_DIVIDE;
    case ZYDIS_MNEMONIC_LEAVE:
    case ZYDIS_MNEMONIC_ENTER:
        return TR_OP_STACK;
    case ZYDIS_MNEMONIC_ENDBR64:
        return TR_OP_NOP;
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_BSWAP:
    case ZYDIS_MNEMONIC_POPCNT:
    case ZYDIS_MNEMONIC_CRC32:
        return TR_OP_INTEGER;
    default:
        return TR_OTHER;
    }
}

static const enum tr_operation by_category[ZYDIS_CATEGORY_MAX_VALUE + 1] = {
    [ZYDIS_CATEGORY_COND_BR] = TR_OP_BRANCH,
    [ZYDIS_CATEGORY_UNCOND_BR] = TR_OP_JUMP,
    [ZYDIS_CATEGORY_CALL] = TR_OP_CALL,
    [ZYDIS_CATEGORY_RET] = TR_OP_RETURN,
    [ZYDIS_CATEGORY_SYSCALL] = TR_OP_SYSTEM_CALL,
    [ZYDIS_CATEGORY_STRINGOP] = TR_OP_STRING,
    [ZYDIS_CATEGORY_PUSH] = TR_OP_STACK,
    [ZYDIS_CATEGORY_POP] = TR_OP_STACK,
    [ZYDIS_CATEGORY_NOP] = TR_OP_NOP,
    [ZYDIS_CATEGORY_WIDENOP] = TR_OP_NOP,
    [ZYDIS_CATEGORY_CMOV] = TR_OP_SELECT,
    [ZYDIS_CATEGORY_SETCC] = TR_OP_SELECT,
    [ZYDIS_CATEGORY_SEMAPHORE] = TR_OP_ATOMIC,
    [ZYDIS_CATEGORY_AMX_TILE] = TR_OP_TILE,
    [ZYDIS_CATEGORY_BINARY] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_LOGICAL] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_SHIFT] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_ROTATE] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_BITBYTE] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_BMI1] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_BMI2] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_LZCNT] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_ADOX_ADCX] = TR_OP_INTEGER,
    [ZYDIS_CATEGORY_CONVERT] = TR_OP_INTEGER};

enum tr_operation operation_of(const ZydisDecodedInstruction *decoded,
                               const ZydisDecodedOperand *operands) {
    const char *name = ZydisMnemonicGetString(decoded->mnemonic);
    enum tr_operation usual = by_category[decoded->meta.category];
    if (decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK)
        return TR_OP_ATOMIC;
    if (usual != TR_OP_STRING &&
        skip_any(&name,
                 ANY("mov", "vmov", "kmov", "xchg", "lddqu", "vlddqu", "vbroadcast", "vpbroadcast",
                     "vgatherd", "vgatherq", "vpgather", "vscatterd", "vscatterq", "vpscatter",
                     "vmaskmov", "vpmaskmov", "fld", "fst", "fxch")))
        return copy_of(decoded, operands);
    unsigned bits = vector_bits_of(decoded, operands);
    return bits ? vector_operation_of(decoded, bits) : integer_operation_of(decoded) ?: usual;
}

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

enum use use_of(const ZydisDecodedOperand *operand) {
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

static bool prefetches(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && engine.mode.flags & LOGS_FOR_CORE &&
           decoded->meta.category == ZYDIS_CATEGORY_PREFETCH;
}

enum { CLFLUSH_OPCODE = 0xae };

/* Asking Zydis is slow, and most instructions plainly need no answer. */
static bool may_have_any(const struct instruction *instruction) {
    enum { PREFETCH_OPCODE = 0x18, PREFETCHW_OPCODE = 0x0d };
    const int16_t *weights = instruction->weights.of;
    return weights[TR_LOADS] || weights[TR_STORES] || weights[TR_BRANCHES_INDIRECT] ||
           instruction->amount || instruction->opcode == CLFLUSH_OPCODE ||
           instruction->opcode == PREFETCH_OPCODE || instruction->opcode == PREFETCHW_OPCODE;
}

bool evicts_line(const struct instruction *instruction) {
    struct accesses accesses;
    if (instruction->opcode != CLFLUSH_OPCODE)
        return false;
    accesses_find(&accesses, instruction);
    return accesses.count && accesses.each[0].kind == ENTRY_HINT;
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
            bool is_hint = evicts(&decoded, at) || prefetches(&decoded, at);
            if (!(is_accessed(&decoded, at) || is_hint) || (use_of(at) == USE_WRITE) != stores ||
                accesses->count == LENGTH(accesses->each))
                continue;
            struct access *access = &accesses->each[accesses->count++];
            *access = (struct access){
                address_of(instruction, decoded.mnemonic, at), is_hint ? ENTRY_HINT : ENTRY_ACCESS,
                prefetches(&decoded, at) ? USE_FETCH : use_of(at), .bytes = MAX(at->size / 8U, 1)};
            access->lanes.is_packed = decoded.meta.category == ZYDIS_CATEGORY_COMPRESS ||
                                      decoded.meta.category == ZYDIS_CATEGORY_EXPAND;
            if (access->use == USE_MODIFY && !instruction->weights.of[TR_LOADS])
                access->use = USE_WRITE; /* as Callgrind has it */
            find_lanes(access, instruction, at);
            find_offset(access, &decoded, operands);
        }
    }
}
