/* Decoding x86-64 instructions.
 *
 * Zydis decodes an instruction, and what the translator needs of the answer goes in a struct
 * instruction. That is remembered by the instruction's form (forms.c), so most instructions are
 * never shown to Zydis. */
#include "x86/decode.h"
#include "markers.h"

#include "core/requests.h"
#include "x86/batches.h"
#include "x86/fixed_cpu.h"
#include "x86/native.h"
#include "x86/operands.h"
#include "x86/pmu.h"
#include "x86/valgrind.h"

#include <asm/prctl.h>

/* --- Running Zydis ---------------------------------------------------------------------------- */

static ZydisDecoder decoder;
static bool can_write_fs;

void decoder_set_up(bool has_fsgsbase) {
    can_write_fs = has_fsgsbase;
}

uint64_t program_thread_pointer(void) {
    uint64_t base = 0;
    if (can_write_fs)
        __asm__ volatile("rdfsbase %0" : "=r"(base));
    else
        KERNEL(arch_prctl, ARCH_GET_FS, &base);
    return base;
}

uint64_t decoder_begin(struct thread *thread) {
    ASSERT(engine_is_locked());
    uint64_t thread_pointer = program_thread_pointer();
    decoder_end((uint64_t)thread);
    if (!decoder.stack_width)
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return thread_pointer;
}

void decoder_end(uint64_t thread_pointer) {
    if (can_write_fs)
        __asm__ volatile("wrfsbase %0" : : "r"(thread_pointer) : "memory");
    else
        KERNEL(arch_prctl, ARCH_SET_FS, thread_pointer);
}

/* Zydis 4 knows none of tdpfp16ps, tcmmimfp16ps and tcmmrlfp16ps. They have the operands and the
 * flops of tdpbf16ps, so it is shown that. */
static const uint8_t *with_known_opcode(const uint8_t *bytes, size_t available, uint8_t *copy) {
    enum { VEX = 0xc4, MAP_0F38 = 2, PREFIX_BITS = 3, NO_PREFIX = 0, P66 = 1, PF3 = 2, PF2 = 3 };
    if (available < 5 || bytes[0] != VEX || (bytes[1] & 0x1f) != MAP_0F38)
        return bytes;
    unsigned prefix = bytes[2] & PREFIX_BITS;
    if (!(bytes[3] == 0x5c && prefix == PF2) &&
        !(bytes[3] == 0x6c && (prefix == NO_PREFIX || prefix == P66)))
        return bytes;
    memcpy(copy, bytes, available);
    copy[2] = (uint8_t)((bytes[2] & ~PREFIX_BITS) | PF3);
    copy[3] = 0x5c;
    return copy;
}

ZyanStatus zydis_decode(const uint8_t *bytes, size_t available, ZydisDecodedInstruction *decoded,
                        ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT]) {
    ZydisDecoderContext context;
    uint8_t copy[ZYDIS_MAX_INSTRUCTION_LENGTH];
    available = MIN(available, sizeof copy);
    bytes = with_known_opcode(bytes, available, copy);
    ZyanStatus status =
        ZydisDecoderDecodeInstruction(&decoder, &context, bytes, available, decoded);
    if (!ZYAN_SUCCESS(status))
        return status;
    return ZydisDecoderDecodeOperands(&decoder, &context, decoded, operands,
                                      decoded->operand_count);
}

/* --- Instructions ----------------------------------------------------------------------------- */

static enum kind kind_of_branch(const ZydisDecodedInstruction *decoded, enum kind kind) {
    bool is_ordinary =
        decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_FAR &&
        (!(decoded->attributes & ZYDIS_ATTRIB_HAS_OPERANDSIZE) || decoded->raw.rex.W);
    return is_ordinary ? kind : KIND_UNKNOWN;
}

static enum kind kind_of(const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_XBEGIN:
        return kind_of_branch(decoded, KIND_JUMP);
    case ZYDIS_MNEMONIC_CALL:
        return kind_of_branch(decoded, KIND_CALL);
    case ZYDIS_MNEMONIC_RET:
        return kind_of_branch(decoded, KIND_RETURN);
    case ZYDIS_MNEMONIC_LOOP:
    case ZYDIS_MNEMONIC_LOOPE:
    case ZYDIS_MNEMONIC_LOOPNE:
    case ZYDIS_MNEMONIC_JRCXZ:
    case ZYDIS_MNEMONIC_JECXZ:
        return kind_of_branch(decoded, KIND_LOOP);
    case ZYDIS_MNEMONIC_SYSCALL:
        return decoded->length == 2 ? KIND_SYSCALL : KIND_UNKNOWN;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return KIND_TRAP;
    case ZYDIS_MNEMONIC_INT:
        return decoded->raw.imm[0].value.u == 0x80 ? KIND_UNKNOWN : KIND_TRAP;
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_ENCLU:
        return KIND_UNKNOWN;
    case ZYDIS_MNEMONIC_RDGSBASE:
    case ZYDIS_MNEMONIC_WRGSBASE:
        return KIND_USES_GS;
    case ZYDIS_MNEMONIC_XEND: /* Zydis files it with the conditional branches */
        return KIND_PLAIN;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR
                   ? kind_of_branch(decoded, KIND_CONDITIONAL)
                   : KIND_PLAIN;
    }
}

/* Only instructions that define all these flags on every processor are here. */
static enum kills kills_of(ZydisMnemonic mnemonic) {
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_AND:
    case ZYDIS_MNEMONIC_OR:
    case ZYDIS_MNEMONIC_XOR:
    case ZYDIS_MNEMONIC_TEST:
    case ZYDIS_MNEMONIC_COMISS:
    case ZYDIS_MNEMONIC_COMISD:
    case ZYDIS_MNEMONIC_UCOMISS:
    case ZYDIS_MNEMONIC_UCOMISD:
    case ZYDIS_MNEMONIC_VCOMISS:
    case ZYDIS_MNEMONIC_VCOMISD:
    case ZYDIS_MNEMONIC_VUCOMISS:
    case ZYDIS_MNEMONIC_VUCOMISD:
        return KILLS_ALL;
    case ZYDIS_MNEMONIC_INC:
    case ZYDIS_MNEMONIC_DEC:
        return KILLS_ALL_BUT_CARRY;
    default:
        return KILLS_NONE;
    }
}

/* All x87 instructions do, but for those that control the unit. */
static bool sets_x87_pointer(const ZydisDecodedInstruction *decoded) {
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_FNINIT:
    case ZYDIS_MNEMONIC_FNCLEX:
    case ZYDIS_MNEMONIC_FLDCW:
    case ZYDIS_MNEMONIC_FNSTCW:
    case ZYDIS_MNEMONIC_FNSTSW:
    case ZYDIS_MNEMONIC_FLDENV:
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FRSTOR:
    case ZYDIS_MNEMONIC_FNSAVE:
    case ZYDIS_MNEMONIC_FENI8087_NOP:
    case ZYDIS_MNEMONIC_FDISI8087_NOP:
    case ZYDIS_MNEMONIC_FSETPM287_NOP:
        return false;
    default:
        return decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded->opcode >= 0xd8 &&
               decoded->opcode <= 0xdf;
    }
}

/* The bit of the general register that this is, or is part of; 0 for any other register. */
static unsigned bit_of(ZydisRegister name) {
    if (name >= ZYDIS_REGISTER_AX && name <= ZYDIS_REGISTER_R15)
        return 1U << (name - ZYDIS_REGISTER_AX) % REGISTERS;
    if (name >= ZYDIS_REGISTER_AL && name <= ZYDIS_REGISTER_BH)
        return 1U << (name - ZYDIS_REGISTER_AL) % 4;
    if (name >= ZYDIS_REGISTER_SPL && name <= ZYDIS_REGISTER_R15B)
        return 1U << (RSP + name - ZYDIS_REGISTER_SPL);
    return 0;
}

unsigned registers_in(const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
        return bit_of(operand->mem.base) | bit_of(operand->mem.index);
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? bit_of(operand->reg.value) : 0;
}

/* Reading a control or debug register does. */
static bool cannot_fault(const ZydisDecodedOperand *source) {
    return source->type == ZYDIS_OPERAND_TYPE_IMMEDIATE ||
           (source->type == ZYDIS_OPERAND_TYPE_REGISTER && bit_of(source->reg.value));
}

bool overwrites_register(const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands) {
    bool is_move = decoded->mnemonic == ZYDIS_MNEMONIC_LEA ||
                   (decoded->mnemonic == ZYDIS_MNEMONIC_MOV && cannot_fault(&operands[1]));
    return is_move && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[0].size >= 32;
}

static int dead_register_of(const ZydisDecodedInstruction *decoded,
                            const ZydisDecodedOperand *operands) {
    if (!overwrites_register(decoded, operands))
        return NO_REGISTER;
    unsigned dead = registers_in(&operands[0]) & ~registers_in(&operands[1]) & ~(1U << RSP);
    return dead ? __builtin_ctz(dead) : NO_REGISTER;
}

static uint8_t rex_of(const ZydisDecodedInstruction *decoded) {
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    switch (decoded->encoding) {
    case ZYDIS_INSTRUCTION_ENCODING_VEX:
        return raw->vex.B ? 0 : REX_B;
    case ZYDIS_INSTRUCTION_ENCODING_XOP:
        return raw->xop.B ? 0 : REX_B;
    case ZYDIS_INSTRUCTION_ENCODING_EVEX:
        return raw->evex.B ? 0 : REX_B;
    default:
        return (uint8_t)(raw->rex.B * REX_B | raw->rex.X * REX_X | raw->rex.R * REX_R);
    }
}

static void study_operand(struct instruction *instruction, const ZydisDecodedOperand *operand) {
    instruction->registers_used |= (uint16_t)registers_in(operand);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        instruction->registers_written |= (uint16_t)registers_in(operand);
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative)
        instruction->target = end_of(instruction) + operand->imm.value.u;
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->reg.value == ZYDIS_REGISTER_GS &&
        operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        instruction->kind = KIND_USES_GS;
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
        return;
    instruction->writes_memory |= (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) != 0;
    instruction->uses_fs |= operand->mem.segment == ZYDIS_REGISTER_FS;
    if (operand->mem.segment == ZYDIS_REGISTER_GS)
        instruction->kind = KIND_USES_GS;
    if (operand->mem.base == ZYDIS_REGISTER_EIP)
        instruction->kind = KIND_UNKNOWN;
    if (operand->mem.base == ZYDIS_REGISTER_RIP) {
        instruction->is_rip_relative = true;
        instruction->target = end_of(instruction) + (uint64_t)operand->mem.disp.value;
    }
}

static int8_t number_of(ZydisRegister name) {
    return (int8_t)(bit_of(name) ? __builtin_ctz(bit_of(name)) : NO_REGISTER);
}

/* Others, such as `bts`, `pop` and scatters, can write elsewhere than their address says. */
static void study_store(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                        const ZydisDecodedOperand *first) {
    ZydisInstructionCategory category = decoded->meta.category;
    if (instruction->writes_memory && !instruction->uses_fs && !instruction->has_short_addresses &&
        !instruction->is_rip_relative && decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM &&
        first->type == ZYDIS_OPERAND_TYPE_MEMORY && first->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
        !(decoded->attributes & ZYDIS_ATTRIB_HAS_LOCK) &&
        decoded->mnemonic != ZYDIS_MNEMONIC_XCHG &&
        (category == ZYDIS_CATEGORY_DATAXFER || category == ZYDIS_CATEGORY_BINARY ||
         category == ZYDIS_CATEGORY_LOGICAL)) {
        instruction->store.base = number_of(first->mem.base);
        instruction->store.index = number_of(first->mem.index);
        instruction->store.scale = MAX(first->mem.scale, 1);
    }
}

static void study(struct instruction *instruction, const ZydisDecodedInstruction *decoded,
                  const ZydisDecodedOperand *operands) {
    instruction->length = decoded->length;
    instruction->kind = kind_of(decoded);
    instruction->opcode = decoded->opcode;
    instruction->modrm_offset = decoded->raw.modrm.offset;
    instruction->rex = rex_of(decoded);
    instruction->begins_transaction = decoded->mnemonic == ZYDIS_MNEMONIC_XBEGIN;
    instruction->is_indirect =
        decoded->attributes & ZYDIS_ATTRIB_HAS_MODRM && !instruction->begins_transaction;
    instruction->sets_x87_pointer = sets_x87_pointer(decoded);
    instruction->pops_flags =
        decoded->mnemonic == ZYDIS_MNEMONIC_POPF || decoded->mnemonic == ZYDIS_MNEMONIC_POPFQ;
    instruction->is_lea = decoded->mnemonic == ZYDIS_MNEMONIC_LEA && decoded->operand_width == 64;
    instruction->has_short_addresses = decoded->address_width == 32;
    instruction->kills = kills_of(decoded->mnemonic);
    instruction->reads_flags = decoded->cpu_flags->tested != 0;
    const ZydisAccessedFlags *flags = decoded->cpu_flags;
    instruction->uses_flags =
        flags->tested | flags->modified | flags->set_0 | flags->set_1 | flags->undefined;
    instruction->dead_register = (int8_t)dead_register_of(decoded, operands);
    if (instruction->kind == KIND_RETURN)
        instruction->released_bytes = (uint16_t)decoded->raw.imm[0].value.u;
    for (size_t i = 0; i < decoded->operand_count; i++)
        study_operand(instruction, &operands[i]);
    study_store(instruction, decoded, &operands[0]);
    /* AMD's processors take `pause` with REX.B for `xchg r8, rax`. */
    if (decoded->mnemonic == ZYDIS_MNEMONIC_PAUSE && instruction->rex & REX_B)
        instruction->registers_used = instruction->registers_written = 1U << RAX | 1U << R8;
    weigh(instruction, decoded, operands);
    if (is_exact_profile())
        instruction->operation = operation_of(decoded, operands);
    fixed_cpu_study(instruction, decoded, operands);
    if (instruction->amount == AMOUNT_REPEATS && instruction->has_short_addresses)
        instruction->kind = KIND_UNKNOWN;
}

static void ask_zydis(struct instruction *instruction, size_t available) {
    static const uint8_t marker[] = {TR_MARKER_BYTES}, context_marker[] = {TR_CONTEXT_MARKER_BYTES},
                         leave_marker[] = {TR_LEAVE_MARKER_BYTES};
    _Static_assert(sizeof marker == MARKER_BYTES, "the engine steps over a whole marker");
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZyanStatus status = zydis_decode(instruction->bytes, available, &decoded, operands);
    if (!ZYAN_SUCCESS(status)) {
        instruction->kind = status == ZYDIS_STATUS_NO_MORE_DATA ? KIND_CUT_OFF : KIND_UNKNOWN;
        return;
    }
    study(instruction, &decoded, operands);
    if (has_bytes(instruction, marker, sizeof marker))
        instruction->kind = KIND_MARKER;
    instruction->asks_for_context = has_bytes(instruction, context_marker, sizeof context_marker);
    instruction->leaves_uncounted = has_bytes(instruction, leave_marker, sizeof leave_marker);
    form_remember(instruction, &decoded, operands);
}

/* The bytes are copied first, since another thread may be changing them. */
static void decode_real(struct instruction *instruction, uint64_t pc, uint64_t limit) {
    size_t available = MIN(limit - pc, sizeof instruction->bytes);
    if (available == sizeof instruction->bytes && form_recall(instruction, (const uint8_t *)pc, pc))
        return;
    *instruction = (struct instruction){.pc = pc};
    memcpy(instruction->bytes, (const void *)pc, available);
    ask_zydis(instruction, available);
}

static void make_uncounted(struct instruction *instruction) {
    instruction->pc += UNCOUNTED_BIT;
    if (!instruction->is_rip_relative)
        instruction->target += UNCOUNTED_BIT;
    instruction->weights = instruction->weights_each = (struct tr_weights){{0}};
    instruction->amount = AMOUNT_NONE;
    /* tallyho's own code sees the real machine. */
    if (is_emulated(instruction->irregular) && instruction->irregular != IRREGULAR_RDPMC)
        instruction->irregular = REGULAR;
}

void decode(struct instruction *instruction, uint64_t pc, uint64_t limit) {
    if (uncounted_starts_at(pc)) {
        *instruction = (struct instruction){pc, pc + UNCOUNTED_BIT, {*(const uint8_t *)pc},
                                            1,  KIND_JUMP,          .dead_register = NO_REGISTER};
        return;
    }
    decode_real(instruction, real_address(pc), real_address(pc) + (limit - pc));
    draft_note_bytes(instruction->pc, instruction->bytes, instruction->length);
    if (instruction->kind == KIND_PLAIN)
        client_request_recognise(instruction, real_address(pc) + (limit - pc));
    if (engine.pmu)
        pmu_study(instruction);
    if (is_in_library() && sigaction_patch_is_at(instruction->pc))
        sigaction_patch_hide(instruction);
    if (is_uncounted(pc))
        make_uncounted(instruction);
}

/* Most calls are of functions, which are told from it sooner than they are decoded. */
static bool may_be_stub(uint64_t pc, uint64_t limit) {
    enum { ENDBR_START = 0xf3, ENDBR_BYTES = 4, BND = 0xf2, INDIRECT = 0xff };
    const volatile uint8_t *bytes = (const uint8_t *)real_address(pc);
    uint8_t first = bytes[bytes[0] == ENDBR_START && limit - pc > ENDBR_BYTES ? ENDBR_BYTES : 0];
    return first == INDIRECT || first == BND;
}

void skip_linkage_table(struct instruction *call, uint64_t limit) {
    static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};
    struct instruction next;
    struct tr_weights weights = {{0}};
    if (!may_be_stub(call->target, limit))
        return;
    decode(&next, call->target, limit);
    if (has_bytes(&next, endbr64, sizeof endbr64)) {
        weights = next.weights;
        decode(&next, end_of(&next), limit);
    }
    if (next.kind != KIND_JUMP || !next.is_rip_relative || next.uses_fs)
        return;
    weights_add(&call->weights, &weights, 1);
    weights_add(&call->weights, &next.weights, 1);
    call->is_indirect = call->is_rip_relative = true;
    call->uses_fs = false;
    call->target = next.target;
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
