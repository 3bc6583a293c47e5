#include "symbols/assembly.h"

#include "symbols/modules.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__) && defined(TALLYHO_ZYDIS_FILE)

#include <Zydis/Zydis.h>

/* clang-format off */
#define EACH(DO) \
    DO(ZydisDecoderInit) DO(ZydisDecoderDecodeFull) DO(ZydisFormatterInit) \
    DO(ZydisFormatterSetProperty) DO(ZydisFormatterFormatInstruction) \
    DO(ZydisDecoderDecodeInstruction) DO(ZydisRegisterGetLargestEnclosing)
/* clang-format on */

static struct { EACH(LIBRARY_MEMBER) } zydis;

static ZydisFormatter formatter;
static bool is_loaded;

/* Numbers are in lower case and unpadded, as the addresses beside them are. */
static void load(void) {
    static const ZydisFormatterProperty off[] = {
        ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
        ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING};
    is_loaded =
        !th_library_load(TALLYHO_ZYDIS_FILE, TALLYHO_ZYDIS_PACKAGE, EACH(LIBRARY_NAME), &zydis) &&
        ZYAN_SUCCESS(zydis.ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL));
    for (size_t i = 0; is_loaded && i < LENGTH(off); i++)
        zydis.ZydisFormatterSetProperty(&formatter, off[i], 0);
}

static bool start_decoder(ZydisDecoder *decoder, int machine) {
    bool is_64 = machine == EM_X86_64;
    return (is_64 || machine == EM_386) &&
           ZYAN_SUCCESS(zydis.ZydisDecoderInit(
               decoder, is_64 ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
               is_64 ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32));
}

static size_t decode(int machine, const uint8_t *code, size_t length, uint64_t address, char *text,
                     size_t size) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    char whole[256];
    if (!start_decoder(&decoder, machine) ||
        ZYAN_FAILED(zydis.ZydisDecoderDecodeFull(&decoder, code, length, &instruction, operands)) ||
        ZYAN_FAILED(zydis.ZydisFormatterFormatInstruction(&formatter, &instruction, operands,
                                                          instruction.operand_count_visible, whole,
                                                          sizeof whole, address, NULL)))
        return 0;
    *(char *)mempcpy(text, whole, strnlen(whole, size - 1)) = '\0';
    return instruction.length;
}

static enum th_flow_kind x86_kind(const ZydisDecodedInstruction *instruction) {
    const ZydisInstructionAttributes repeats =
        ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
    ZydisMnemonic mnemonic = instruction->mnemonic;
    ZydisInstructionCategory category = instruction->meta.category;
    bool is_relative = instruction->raw.imm[0].is_relative;
    if (mnemonic == ZYDIS_MNEMONIC_JMP)
        return is_relative ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    if (is_relative && mnemonic != ZYDIS_MNEMONIC_CALL)
        return FLOW_BRANCH;
    if (category == ZYDIS_CATEGORY_RET || mnemonic == ZYDIS_MNEMONIC_UD2 ||
        mnemonic == ZYDIS_MNEMONIC_INT3 || mnemonic == ZYDIS_MNEMONIC_HLT)
        return FLOW_END;
    if (category == ZYDIS_CATEGORY_SYSCALL || mnemonic == ZYDIS_MNEMONIC_INT)
        return FLOW_SYSTEM_CALL;
    if (instruction->attributes & repeats || category == ZYDIS_CATEGORY_AVX2GATHER ||
        category == ZYDIS_CATEGORY_GATHER || category == ZYDIS_CATEGORY_SCATTER ||
        mnemonic == ZYDIS_MNEMONIC_TILELOADD || mnemonic == ZYDIS_MNEMONIC_TILELOADDT1 ||
        mnemonic == ZYDIS_MNEMONIC_TILESTORED)
        return FLOW_RESUMABLE;
    return mnemonic == ZYDIS_MNEMONIC_NOP ? FLOW_NOP : FLOW_PLAIN;
}

static uint64_t x86_target(const ZydisDecodedInstruction *instruction, uint64_t next) {
    enum { WITH_SIB = 4, NO_BASE = 5 };
    const ZydisDecodedInstructionRaw *raw = &instruction->raw;
    if (raw->imm[0].is_relative)
        return next + raw->imm[0].value.u;
    if (instruction->attributes & ZYDIS_ATTRIB_IS_RELATIVE)
        return next + (uint64_t)raw->disp.value;
    bool is_table = instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM && raw->modrm.mod == 0 &&
                    raw->modrm.rm == WITH_SIB && raw->sib.base == NO_BASE;
    return is_table ? (uint64_t)raw->disp.value : 0;
}

#define HAS_X86_FLOW
static bool x86_flow(int machine, const uint8_t *code, size_t length, uint64_t address,
                     struct th_flow *flow) {
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    if (!start_decoder(&decoder, machine) || ZYAN_FAILED(zydis.ZydisDecoderDecodeInstruction(
                                                 &decoder, NULL, code, length, &instruction)))
        return false;
    *flow = (struct th_flow){x86_kind(&instruction), instruction.length,
                             x86_target(&instruction, address + instruction.length)};
    return true;
}

/* The DWARF number of the general register that it is part of, or -1. */
static int8_t number_of(ZydisRegister name) {
    static const int8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    name = zydis.ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return (int8_t)(name >= ZYDIS_REGISTER_RAX && name <= ZYDIS_REGISTER_R15
                        ? numbers[name - ZYDIS_REGISTER_RAX]
                        : -1);
}

static struct th_operand operand_of(const ZydisDecodedOperand *operand) {
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return (struct th_operand){.base = number_of(operand->reg.value)};
    if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.index != ZYDIS_REGISTER_NONE)
        return (struct th_operand){.base = -1};
    return (struct th_operand){number_of(operand->mem.base),
                               operand->mem.type == ZYDIS_MEMOP_TYPE_MEM,
                               (int32_t)operand->mem.disp.value};
}

static void find_copy(ZydisMnemonic mnemonic, const ZydisDecodedOperand *operands,
                      struct th_effect *effect) {
    if (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_LEA) {
        effect->from = operand_of(&operands[1]);
    } else if ((mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB) &&
               operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && !effect->to.is_memory) {
        int64_t amount = operands[1].imm.value.s;
        effect->from = effect->to;
        effect->from.offset = (int32_t)(mnemonic == ZYDIS_MNEMONIC_ADD ? amount : -amount);
    }
    effect->is_copy = effect->from.base >= 0 && effect->to.base >= 0 && operands[0].size == 64;
}

static bool x86_effect(const uint8_t *code, size_t length, uint64_t address,
                       struct th_effect *effect) {
    enum { SCRATCH_REGISTERS = 0x0f37, STACK_POINTER = 1 << 7 };
    ZydisDecoder decoder;
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT] = {0};
    if (!start_decoder(&decoder, EM_X86_64) ||
        ZYAN_FAILED(zydis.ZydisDecoderDecodeFull(&decoder, code, length, &instruction, operands)))
        return false;
    ZydisMnemonic mnemonic = instruction.mnemonic;
    *effect = (struct th_effect){{x86_kind(&instruction), instruction.length,
                                  x86_target(&instruction, address + instruction.length)},
                                 .to = operand_of(operands),
                                 .from.base = -1,
                                 .is_call = mnemonic == ZYDIS_MNEMONIC_CALL};
    for (size_t i = 0; i < instruction.operand_count; i++) {
        struct th_operand operand = operand_of(&operands[i]);
        if (operands[i].type == ZYDIS_OPERAND_TYPE_REGISTER && operand.base >= 0 &&
            operands[i].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            effect->written |= 1 << operand.base;
    }
    if (effect->to.is_memory && operands[0].actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
        effect->stored_bytes = operands[0].size / 8;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_POP)
        effect->pushed_bytes = mnemonic == ZYDIS_MNEMONIC_PUSH ? 8 : -8;
    if (effect->is_call || effect->pushed_bytes)
        effect->written &= ~STACK_POINTER;
    effect->written |= effect->is_call ? SCRATCH_REGISTERS : 0;
    find_copy(mnemonic, operands, effect);
    return true;
}

#elif defined(__aarch64__) && defined(TALLYHO_CAPSTONE_FILE)

#include <capstone/capstone.h>

#define EACH(DO) DO(cs_open) DO(cs_disasm) DO(cs_free) DO(cs_close)

static struct { EACH(LIBRARY_MEMBER) } capstone;

static bool is_loaded;

static void load(void) {
    is_loaded = !th_library_load(TALLYHO_CAPSTONE_FILE, TALLYHO_CAPSTONE_PACKAGE,
                                 EACH(LIBRARY_NAME), &capstone);
}

/* An instruction that is newer than Capstone is shown as a number, so that a listing can go on. */
static size_t decode(int machine, const uint8_t *code, size_t length, uint64_t address, char *text,
                     size_t size) {
    uint32_t word;
    csh handle;
    if (machine != EM_AARCH64 || length < sizeof word ||
        capstone.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) != CS_ERR_OK)
        return 0;
    cs_insn *found;
    if (capstone.cs_disasm(handle, code, sizeof word, address, 1, &found)) {
        snprintf(text, size, "%s%s%s", found->mnemonic, *found->op_str ? " " : "", found->op_str);
        capstone.cs_free(found, 1);
    } else {
        memcpy(&word, code, sizeof word);
        snprintf(text, size, ".inst 0x%08x", word);
    }
    capstone.cs_close(&handle);
    return sizeof word;
}

#else
#define NO_DISASSEMBLER
#endif

#ifndef NO_DISASSEMBLER
static bool has_decoder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}
#endif

size_t th_disassemble(const struct th_image *image, uint64_t address, char *text, size_t size) {
#ifdef NO_DISASSEMBLER
    (void)image, (void)address, (void)text, (void)size;
    return 0;
#else
    uint8_t code[16];
    if (!image || size == 0 || !has_decoder())
        return 0;
    size_t length = th_image_read_code(image, address, code, sizeof code);
    return decode(image->header.e_machine, code, length, address, text, size);
#endif
}

static struct th_flow arm64_flow(uint32_t word, uint64_t address) {
    static const struct {
        uint32_t mask, value;
        enum th_flow_kind kind;
        uint8_t lowest_bit, bits; /* of the distance to its target, in instructions */
    } forms[] = {
        {0xfc000000, 0x14000000, FLOW_JUMP, 0, 26},         /* b */
        {0xff000000, 0x54000000, FLOW_BRANCH, 5, 19},       /* b.cond */
        {0x7e000000, 0x34000000, FLOW_BRANCH, 5, 19},       /* cbz, cbnz */
        {0x7e000000, 0x36000000, FLOW_BRANCH, 5, 14},       /* tbz, tbnz */
        {0xff000000, 0x10000000, FLOW_PLAIN, 5, 19},        /* adr, of a word */
        {0xfefff000, 0xd61f0000, FLOW_INDIRECT_JUMP, 0, 0}, /* br, and those that authenticate */
        {0xfffff000, 0xd65f0000, FLOW_END, 0, 0},           /* ret, likewise */
        {0xffe0001f, 0xd4200000, FLOW_END, 0, 0},           /* brk */
        {0xffff0000, 0x00000000, FLOW_END, 0, 0},           /* udf */
        {0xffe0001f, 0xd4000001, FLOW_SYSTEM_CALL, 0, 0},   /* svc */
        {0xffffffff, 0xd503201f, FLOW_NOP, 0, 0},           /* nop */
        {0xfb200c00, 0x19000400, FLOW_RESUMABLE, 0, 0},     /* cpy* and set*, which move memory */
    };
    for (size_t i = 0; i < LENGTH(forms); i++) {
        if ((word & forms[i].mask) != forms[i].value)
            continue;
        uint64_t range = UINT64_C(1) << forms[i].bits, sign = range / 2;
        uint64_t distance = ((word >> forms[i].lowest_bit & (range - 1)) ^ sign) - sign;
        return (struct th_flow){forms[i].kind, sizeof word,
                                forms[i].bits ? address + sizeof word * distance : 0};
    }
    return (struct th_flow){FLOW_PLAIN, sizeof word, 0};
}

bool th_assembly_flow(int machine, const uint8_t *code, size_t length, uint64_t address,
                      struct th_flow *flow) {
    uint32_t word;
    if (machine == EM_AARCH64 && length >= sizeof word) {
        memcpy(&word, code, sizeof word);
        *flow = arm64_flow(word, address);
        return true;
    }
#ifdef HAS_X86_FLOW
    return has_decoder() && x86_flow(machine, code, length, address, flow);
#else
    return false;
#endif
}

bool th_assembly_effect(const struct th_image *image, uint64_t address, struct th_effect *effect) {
#ifdef HAS_X86_FLOW
    uint8_t code[16];
    size_t length = th_image_read_code(image, address, code, sizeof code);
    return image->header.e_machine == EM_X86_64 && has_decoder() &&
           x86_effect(code, length, address, effect);
#else
    (void)image, (void)address, (void)effect;
    return false;
#endif
}
