/* Describes x86-64 instructions to the model of the core.
 *
 * The work goes by Zydis's category and the stem of the mnemonic, and the registers by its
 * operands. Neither depends on a displacement or an immediate, so answers are remembered by the
 * bytes before those. */
#include "models/operations.h"

#include "models/blocks.h"
#include "x86/body.h"
#include "x86/operands.h"

/* --- Work ------------------------------------------------------------------------------------- */

struct stems {
    enum tr_work work;
    const char *each; /* each ends with a space */
};

/* The first that matches counts. */
static const struct stems general_stems[] = {
    {TR_LONG_MICROCODE, "pause cpuid xsave xrstor fxsave fxrstor rdrand rdseed tpause umwait fsin "
                        "fcos fptan fpatan fyl2x f2xm1 fbld fbstp fnsave frstor "},
    {TR_MICROCODE, "rdtsc syscall mfence lfence serialize enter xgetbv rdpkru wrpkru fprem fscale "
                   "fxtract frndint fnstenv fldenv "},
    {TR_NO_WORK, "nop endbr prefetch fxch fwait vzero sfence push pop_ ret "},
    {TR_BIT_COUNT, "popcnt lzcnt tzcnt bsf bsr "},
    {TR_MULTIPLY, "imul mul crc32 pdep pext shld shrd rcl rcr "},
    {TR_SHIFT, "sh sa ro cmov set adc sbb adox bt cqo cdq_ bswap "},
    {TR_DIVIDE_DOUBLE, "fdiv fidiv "},
    {TR_ROOT_DOUBLE, "fsqrt "},
    {TR_FLOAT_MULTIPLY, "fmul fimul "},
    {TR_FLOAT_ADD, "fadd fsub fiadd fisub fild fist fcom fucom "},
    {TR_ARITHMETIC, NULL},
};

/* Without the v of AVX. */
static const struct stems vector_stems[] = {
    {TR_DIVIDE_DOUBLE, "divsd divpd "},
    {TR_ROOT_DOUBLE, "sqrtsd sqrtpd "},
    {TR_DIVIDE_SINGLE, "div sqrt "},
    {TR_FUSED_MULTIPLY, "fm fnm fcm dp pdp "},
    {TR_FLOAT_MULTIPLY, "mul min max cmp rcp rsqrt scalef getexp getmant range reduce "},
    {TR_FLOAT_ADD, "add sub "},
    {TR_CONVERT, "cvt round rndscale hadd hsub "},
    {TR_VECTOR_MULTIPLY, "pmul pmadd gf2p8 plzcnt "},
    {TR_CIPHER, "aes pclmul sha1msg sha1nexte sha256msg "},
    {TR_HASH, "sha pcmpestr pcmpistr "},
    {TR_TILE_PRODUCT, "tdp "},
    {TR_TRANSFER, "pmovmsk movmsk comis ucomis ptest test pextr extractps kmov kortest ktest "},
    {TR_LANE_CROSSING, "perm2 permd permq permp permw permb permi2 permt2 extract insertf inserti "
                       "broadcast pbroadcast pack psadbw pcompress compress pexpand expand align "
                       "shuff shufi phadd phsub popcnt "},
    {TR_SHUFFLE, "pshuf shuf punpck unpck palignr permil pmov pinsr insertps movh movl movddup "
                 "movsh movsl pslldq psrldq "},
    {TR_VECTOR_SHIFT, "psll psrl psra pro pmin pmax pcmp pabs pavg padds paddus psubs psubus "},
    {TR_VECTOR_LOGIC, NULL},
};

/* An underscore in a stem stands for the end of the name. */
static bool has_stem(const char *name, const char *stems) {
    for (const char *at = name; *stems; stems++) {
        if (*stems == ' ' && at)
            return true;
        if (*stems == ' ')
            at = name;
        else if (at && !(*stems == '_' && !*at))
            at = *at == *stems ? at + 1 : NULL;
    }
    return false;
}

static enum tr_work work_by_stem(const struct stems *stems, const char *name) {
    while (stems->each && !has_stem(name, stems->each))
        stems++;
    return stems->work;
}

struct decoded {
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const char *name; /* without the v of AVX */
    bool loads, stores;
};

static bool is_register(const ZydisDecodedOperand *operand) {
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER;
}

static bool is_general(const ZydisDecodedOperand *operand) {
    return is_register(operand) && operand->reg.value >= ZYDIS_REGISTER_AL &&
           operand->reg.value <= ZYDIS_REGISTER_R15;
}

/* The result is the same whatever the register held. */
static bool is_idiom(const struct decoded *decoded) {
    size_t count = decoded->is.operand_count_visible;
    const ZydisDecodedOperand *last = &decoded->operands[count ? count - 1 : 0];
    return count >= 2 && is_register(last) && is_register(last - 1) && last->size >= 32 &&
           last->reg.value == last[-1].reg.value &&
           has_stem(decoded->name, "xor sub_ pxor psub pcmpgt pcmpeq kxor kxnor ");
}

static enum tr_work work_of_address(const ZydisDecodedOperand *operands) {
    const ZydisDecodedOperandMem *address = &operands[1].mem;
    if (address->index != ZYDIS_REGISTER_NONE)
        return address->scale > 1 ? TR_SCALED_ADDRESS : TR_ARITHMETIC;
    return operands[0].size == 64 && address->base != ZYDIS_REGISTER_RIP ? TR_SMALL_STEP
                                                                         : TR_ARITHMETIC;
}

static enum tr_work work_of_move(const struct decoded *decoded) {
    const ZydisDecodedOperand *to = decoded->operands;
    const ZydisDecodedOperand *from = &to[decoded->is.operand_count_visible - 1];
    if (decoded->loads || decoded->stores)
        return TR_NO_WORK;
    if (!is_register(from))
        return TR_ARITHMETIC;
    if (is_general(to) != is_general(from))
        return TR_TRANSFER;
    if (!is_general(to))
        return from->size >= 128 ? TR_VECTOR_MOVE : TR_VECTOR_LOGIC;
    bool is_whole = to->size == from->size || (from->size == 8 && decoded->name[3] == 'z');
    return to->size >= 32 && is_whole ? TR_MOVE : TR_ARITHMETIC;
}

static enum tr_work work_of(const struct decoded *decoded, const struct instruction *instruction,
                            bool has_vectors) {
    const ZydisDecodedInstruction *is = &decoded->is;
    const char *name = decoded->name;
    if (is->attributes & ZYDIS_ATTRIB_HAS_LOCK ||
        (is->mnemonic == ZYDIS_MNEMONIC_XCHG && decoded->loads))
        return TR_ATOMIC;
    if (instruction->amount == AMOUNT_REPEATS)
        return TR_STRING;
    if (instruction->weights.of[TR_BRANCHES])
        return TR_JUMP;
    if (is->mnemonic == ZYDIS_MNEMONIC_LEA)
        return work_of_address(decoded->operands);
    if (is->mnemonic == ZYDIS_MNEMONIC_DIV || is->mnemonic == ZYDIS_MNEMONIC_IDIV)
        return is->operand_width == 64 ? TR_DIVIDE_64 : TR_DIVIDE_32;
    if (is->operand_count_visible >= 2 &&
        (has_stem(name,
                  "mov_ movzx movsx movap movup movdq movnt movq_ movd_ movss movsd lddqu ") ||
         (decoded->loads && has_stem(name, "broadcast pbroadcastd pbroadcastq movddup "))))
        return work_of_move(decoded);
    if (is->operand_width == 64 && is_general(decoded->operands) &&
        (has_stem(name, "inc_ dec_ ") || (is->opcode == 0x83 && has_stem(name, "add_ sub_ "))))
        return TR_SMALL_STEP;
    if (has_vectors)
        return work_by_stem(vector_stems, name);
    return work_by_stem(general_stems, ZydisMnemonicGetString(is->mnemonic));
}

static uint8_t slots_of(const struct decoded *decoded, enum tr_work work) {
    if (has_stem(decoded->name, "gather pgather scatter pscatter "))
        return 5;
    if (work == TR_DIVIDE_32 || work == TR_DIVIDE_64 || has_stem(decoded->name, "vzeroupper "))
        return 4;
    if (has_stem(decoded->name, "xchg xadd cmpxchg hadd hsub phadd pblendv blendv "))
        return 3;
    bool has_two_results = work == TR_MULTIPLY && (decoded->is.operand_count_visible == 1 ||
                                                   decoded->is.mnemonic == ZYDIS_MNEMONIC_MULX);
    bool shifts_by_cl = work == TR_SHIFT && is_register(&decoded->operands[1]) &&
                        decoded->is.operand_count_visible == 2 &&
                        has_stem(decoded->name, "sh sa ro ");
    bool is_two = (decoded->loads && decoded->stores) || has_two_results || shifts_by_cl ||
                  has_stem(decoded->name, "call leave cvtsi cvttsd cvttss pinsr pextr ");
    return is_two ? 2 : 1;
}

/* --- Registers -------------------------------------------------------------------------------- */

/* The x87 stack stands as one register, and MMX's share the tiles' numbers. */
enum { GENERAL = 1, CARRY = 17, OTHER_FLAGS, X87, MASKS, TILES = MASKS + 8, VECTORS = TILES + 8 };
_Static_assert(VECTORS + 32 <= NO_RESULT, "the model has room for every register");

static uint8_t number_of(ZydisRegister name) {
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    switch (ZydisRegisterGetClass(name)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        return (uint8_t)(GENERAL + whole - ZYDIS_REGISTER_RAX);
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        return (uint8_t)(VECTORS + ZydisRegisterGetId(name));
    case ZYDIS_REGCLASS_MASK:
        return (uint8_t)(MASKS + ZydisRegisterGetId(name));
    case ZYDIS_REGCLASS_MMX:
    case ZYDIS_REGCLASS_TMM:
        return (uint8_t)(TILES + ZydisRegisterGetId(name));
    case ZYDIS_REGCLASS_X87:
        return X87;
    default:
        return NO_SOURCE;
    }
}

/* One that finds no place is left out. */
static void list(uint8_t places[4], uint8_t unused, uint8_t number) {
    for (size_t i = 0; i < 4 && number; i++) {
        if (places[i] == unused || places[i] == number) {
            places[i] = number;
            return;
        }
    }
}

/* Writing part of a register waits for the rest. */
static bool merges(const struct decoded *decoded, const ZydisDecodedOperand *operand) {
    if (operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE)
        return true;
    if (is_general(operand))
        return operand->size < 32;
    return decoded->is.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY && operand->size < 128 &&
           has_stem(decoded->name, "cvts sqrts rcpss rsqrtss rounds movl movh ");
}

/* The front end keeps track of pushes and pops, and mask 0 means none. */
static void add_register(struct operation *operation, const struct decoded *decoded,
                         const ZydisDecodedOperand *operand) {
    uint8_t number = number_of(operand->reg.value);
    if ((number == GENERAL + RSP && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN) ||
        (number == MASKS && operand->encoding == ZYDIS_OPERAND_ENCODING_MASK))
        return;
    if (number >= MASKS)
        operation->vector_bytes =
            (uint8_t)MAX(operation->vector_bytes, MIN(MAX(operand->size / 8, 16), 64));
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        list(operation->results, NO_RESULT, number);
    if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ || merges(decoded, operand))
        list(operation->sources, NO_SOURCE, number);
}

static void add_memory(struct operation *operation, struct decoded *decoded,
                       const ZydisDecodedOperand *operand) {
    uint8_t base = number_of(operand->mem.base), index = number_of(operand->mem.index);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN) {
        list(operation->sources, NO_SOURCE, base);
        list(operation->sources, NO_SOURCE, index);
        return;
    }
    if (!decoded->loads && !decoded->stores) {
        operation->address[0] = base;
        operation->address[1] = index;
        operation->traits |= base && !index ? HAS_PLAIN_ADDRESS : 0;
    }
    decoded->loads |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ) != 0;
    decoded->stores |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
}

static void add_flags(uint8_t places[4], uint8_t unused, ZydisAccessedFlagsMask flags) {
    const ZydisAccessedFlagsMask others =
        ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_SF | ZYDIS_CPUFLAG_OF | ZYDIS_CPUFLAG_PF;
    list(places, unused, flags & others ? OTHER_FLAGS : 0);
    list(places, unused, flags & ZYDIS_CPUFLAG_CF ? CARRY : 0);
}

/* --- Implied accesses ------------------------------------------------------------------------- */

/* Of the block that is being emitted. */
static struct implied_use implied[TRACE_INSTRUCTIONS];

/* By base register: the last address with it that was logged, as the registers now give it. */
static struct anchor {
    struct address address;
    uint8_t from;
    bool is_known;
} anchors[REGISTERS];

static int stack_step_of(const struct instruction *instruction) {
    const uint8_t *code = instruction->bytes + ((instruction->bytes[0] & 0xf0) == 0x40);
    bool pops_rsp = *code == 0x5c && !(instruction->rex & REX_B);
    return (*code & 0xf8) == 0x50 ? -8 : (*code & 0xf8) == 0x58 && !pops_rsp ? 8 : 0;
}

static void follow_registers(const struct instruction *instruction) {
    unsigned written = instruction->registers_written;
    int step = stack_step_of(instruction);
    anchors[RSP].address.displacement -= step;
    written &= step ? ~(1U << RSP) : ~0U;
    for (enum reg base = RAX; base < REGISTERS && written; base++) {
        int8_t index = anchors[base].address.index;
        anchors[base].is_known &=
            !(written & (1U << base | (index == NO_REGISTER ? 0 : 1U << index)));
    }
}

/* Between windows, the outer caches see only what is logged. So one access in each line is, but for
 * the stack and global variables, which are few and hot. */
static bool find_implied(struct implied_use *use, const struct address *address, uint64_t pc,
                         size_t index) {
    if (address->base == NO_REGISTER) {
        int64_t distance = address->displacement - (int64_t)pc;
        *use = (struct implied_use){(int32_t)distance, .from = FROM_PC};
        return address->index == NO_REGISTER && fits_32_bits(distance);
    }
    struct anchor *anchor = &anchors[address->base];
    int64_t distance = address->displacement - anchor->address.displacement;
    int64_t reach = address->base == RSP || address->base == RBP ? PAGE_BYTES : TR_LINE_BYTES;
    *use = (struct implied_use){(int32_t)distance, .from = anchor->from};
    if (anchor->is_known && anchor->address.index == address->index &&
        anchor->address.scale == address->scale && distance > -reach && distance < reach)
        return true;
    *anchor = (struct anchor){*address, (uint8_t)index, true};
    return false;
}

bool operations_imply(const struct source_block *block, size_t index,
                      const struct accesses *accesses) {
    const struct access *access = accesses->each;
    if (index == 0) {
        memset(anchors, 0, sizeof anchors);
        anchors[RSP] = (struct anchor){{RSP, NO_REGISTER, .scale = 1}, FROM_STACK, true};
    } else {
        follow_registers(&block->instructions[index - 1]);
    }
    bool is_implied =
        !(engine.mode.flags & LOGS_ALL_DATA) && accesses->count == 1 &&
        access->kind == ENTRY_ACCESS && !block->instructions[index].amount &&
        access->bytes <= TR_LINE_BYTES && !access->address.uses_fs && !access->address.is_short &&
        find_implied(&implied[index], &access->address, block->instructions[index].pc, index);
    if (is_implied) {
        implied[index].bytes = (uint8_t)access->bytes;
        implied[index].use = (uint8_t)access->use;
    } else {
        implied[index] = (struct implied_use){0};
    }
    return is_implied;
}

/* --- Instructions and blocks ------------------------------------------------------------------ */

static enum turn turn_of(const struct instruction *instruction) {
    const int16_t *weights = instruction->weights.of;
    return weights[TR_BRANCHES_CONDITIONAL] ? TURNS_IF
           : weights[TR_BRANCHES_INDIRECT]  ? TURNS_INDIRECTLY
           : weights[TR_BRANCHES]           ? TURNS_DIRECTLY
                                            : GOES_STRAIGHT;
}

/* A call, a return or an indirect jump takes twice as long as a plain one. A branch may stand for
 * the jump in its entry of the linkage table too. */
static uint8_t jumps_of(const struct instruction *instruction) {
    bool is_slow = instruction->kind == KIND_CALL || instruction->kind == KIND_RETURN ||
                   (instruction->kind == KIND_JUMP && instruction->is_indirect);
    return (uint8_t)(is_slow ? 2 * instruction->weights.of[TR_BRANCHES] : 1);
}

static struct operation describe(const struct instruction *instruction) {
    struct operation operation = {.results = {NO_RESULT, NO_RESULT, NO_RESULT, NO_RESULT},
                                  .slots = 1};
    struct decoded decoded = {.loads = false};
    if (!ZYAN_SUCCESS(
            zydis_decode(instruction->bytes, instruction->length, &decoded.is, decoded.operands)) ||
        decoded.is.mnemonic == ZYDIS_MNEMONIC_NOP)
        return operation;
    decoded.name = ZydisMnemonicGetString(decoded.is.mnemonic);
    decoded.name += *decoded.name == 'v';
    for (size_t i = 0; i < decoded.is.operand_count; i++) {
        if (is_register(&decoded.operands[i]))
            add_register(&operation, &decoded, &decoded.operands[i]);
        else if (decoded.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            add_memory(&operation, &decoded, &decoded.operands[i]);
    }
    const ZydisAccessedFlags *flags = decoded.is.cpu_flags;
    add_flags(operation.sources, NO_SOURCE, flags->tested);
    add_flags(operation.results, NO_RESULT,
              flags->modified | flags->set_0 | flags->set_1 | flags->undefined);
    operation.work = work_of(&decoded, instruction, operation.vector_bytes > 0);
    operation.slots = slots_of(&decoded, operation.work);
    if (is_idiom(&decoded)) {
        memset(operation.sources, NO_SOURCE, sizeof operation.sources);
        operation.work = TR_NO_WORK;
    }
    if (has_stem(decoded.name, "movnt ") && decoded.stores)
        operation.traits |= BYPASSES_CACHES;
    if (has_stem(decoded.name, "cmp_ test_ add_ sub_ and_ inc_ dec_ ") && !decoded.stores)
        operation.traits |= CAN_FUSE;
    return operation;
}

/* Its bytes before any displacement or immediate, and its length; 0 if they do not fit. */
static uint64_t key_of(const struct instruction *instruction) {
    size_t count = instruction->length > 4 ? instruction->length - 4U : instruction->length;
    uint8_t modrm = instruction->bytes[instruction->modrm_offset];
    if (instruction->modrm_offset)
        count = instruction->modrm_offset + 1U + (modrm < 0xc0 && modrm % 8 == RSP);
    uint64_t bytes;
    __builtin_memcpy(&bytes, instruction->bytes, sizeof bytes);
    return count < sizeof bytes ? bytes << (64 - 8 * count) | instruction->length : 0;
}

static struct operation recall(const struct instruction *instruction) {
    enum { INDEX_BITS = 13 };
    static struct memo {
        uint64_t key;
        struct operation operation;
    } * memos;
    uint64_t key = key_of(instruction);
    memos = memos ?: keep(sizeof *memos << INDEX_BITS);
    if (!memos || !key || enters_uncounted(instruction))
        return describe(instruction);
    struct memo *memo = &memos[hash_add(0, key ^ key >> 32) >> (64 - INDEX_BITS)];
    if (memo->key != key)
        *memo = (struct memo){key, describe(instruction)};
    return memo->operation;
}

/* A fused pair is one operation, on a port that takes branches. */
static void join(struct operation *operation, const struct instruction *instruction) {
    const struct instruction *before = instruction - 1;
    if (operation[-1].turn)
        operation->traits |= STARTS_FETCH | FOLLOWS_BRANCH;
    if (before->pc / TR_LINE_BYTES != instruction->pc / TR_LINE_BYTES)
        operation->traits |= STARTS_FETCH;
    if (operation->turn == TURNS_IF && operation[-1].traits & CAN_FUSE) {
        operation[-1].work = TR_JUMP;
        operation->work = TR_NO_WORK;
        operation->slots = 0;
    }
}

/* Generated code may have changed without changing its block's record. */
void operations_describe(const struct source_block *source, uint32_t number) {
    static struct operation operations[TRACE_INSTRUCTIONS];
    struct logged_block *block = logged_block(number);
    size_t bytes = source->count * sizeof *operations;
    for (size_t i = 0; i < source->count; i++) {
        operations[i] = recall(&source->instructions[i]);
        operations[i].implied = implied[i];
        operations[i].turn = turn_of(&source->instructions[i]);
        operations[i].turn_jumps = jumps_of(&source->instructions[i]);
        /* A call may stand for its entry in the linkage table too. */
        int more = source->instructions[i].weights.of[TR_INSTRUCTIONS] - 1;
        operations[i].slots = (uint8_t)(operations[i].slots + MAX(more, 0));
        if (i > 0)
            join(&operations[i], &source->instructions[i]);
    }
    operations[0].traits |= STARTS_FETCH;
    if (block->operations && memcmp(block->operations, operations, bytes) == 0)
        return;
    struct operation *kept = keep(bytes);
    if (kept)
        __atomic_store_n(&block->operations, memcpy(kept, operations, bytes), __ATOMIC_RELEASE);
    else
        abandon_engine(TR_NO_MEMORY);
}
