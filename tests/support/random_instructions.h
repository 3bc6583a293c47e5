/* A soup is a seeded run of whatever Zydis can decode, with each memory operand aimed at the soup's
 * data or at a page that faults. It leaves out what branches, depends on time or chance, or changes
 * the state of the thread itself. This needs Zydis, which only one test links. */
#pragma once

#include "support/testing.h"

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SOUP_BYTES = 16384, SOUP_DATA_BYTES = 8192, SOUP_SLOTS = 120 };

/* Where a run can start. Each ends with one jump. */
enum { SOUP_ONE_FAULT = 0, SOUP_EMPTY = 2, SOUP_BODY = 16 };

struct soup_state {
    _Alignas(64) uint8_t vectors[3072]; /* x87, SSE, AVX and AVX-512, as xsave has them */
    uint64_t registers[16], flags;
    uint8_t data[SOUP_DATA_BYTES];
};

struct soup {
    uint8_t *code, *data, *at;
    uint64_t seed;
    const char *favourite;       /* the bytes of an instruction that comes often, or NULL */
    uint8_t lengths[SOUP_BYTES]; /* of the random instructions, by where they start */
    uint8_t first_data[SOUP_DATA_BYTES];
};

void soup_enter(struct soup_state *state, const void *code);
extern const char soup_leave[];

/* The code has the stack pointer to itself, and its stack may have no room for a word. */
__asm__(
    ".intel_syntax noprefix\n.bss\n.balign 8\nsoup_saved: .skip 32\n.text\n"
    ".macro soup_registers before\n"
    "  .set number, 0\n"
    "  .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n"
    "    .if \\before\n mov \\name, [r15 + 3072 + 8 * number]\n"
    "    .else\n mov [r15 + 3072 + 8 * number], \\name\n .endif\n"
    "    .set number, number + 1\n"
    "  .endr\n"
    ".endm\n"
    "soup_enter:\n"
    "  .irp name, rbx, rbp, r12, r13, r14, r15\n push \\name\n .endr\n"
    "  mov [rip + soup_saved], rsp\n mov [rip + soup_saved + 8], rdi\n"
    "  mov [rip + soup_saved + 16], rsi\n"
    "  mov eax, 0xe7\n xor edx, edx\n xrstor [rdi]\n"
    "  mov r15, rdi\n push qword ptr [r15 + 3072 + 128]\n popfq\n soup_registers 1\n"
    "  jmp [rip + soup_saved + 16]\n"
    "soup_leave:\n"
    "  mov [rip + soup_saved + 24], r15\n mov r15, [rip + soup_saved + 8]\n soup_registers 0\n"
    "  mov rsp, [rip + soup_saved]\n pushfq\n pop qword ptr [r15 + 3072 + 128]\n push 0\n popfq\n"
    "  mov rax, [rip + soup_saved + 24]\n mov [r15 + 3072 + 120], rax\n"
    "  mov eax, 0xe7\n xor edx, edx\n xsave [r15]\n fninit\n vzeroupper\n"
    "  .irp name, r15, r14, r13, r12, rbp, rbx\n pop \\name\n .endr\n"
    "  ret\n.att_syntax\n");

static inline void soup_put(struct soup *soup, const void *bytes, size_t count) {
    soup->at = mempcpy(soup->at, bytes, count);
}

#define SOUP_PUT(soup, ...)                                                                        \
    soup_put(soup, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void soup_put_leave(struct soup *soup) {
    const char *leave = soup_leave;
    SOUP_PUT(soup, 0xff, 0x25, 0, 0, 0, 0);
    soup_put(soup, &leave, sizeof leave);
}

static inline void soup_set(struct soup *soup, ZydisRegister name, uint64_t value) {
    unsigned number = (unsigned)ZydisRegisterGetId(name);
    SOUP_PUT(soup, (uint8_t)(0x48 | number >> 3), (uint8_t)(0xb8 | (number & 7)));
    soup_put(soup, &value, sizeof value);
}

static inline bool soup_is_in(const char *name, const char *const *prefixes) {
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

/* The last few store the address of an x87 instruction, or reach past their operand. */
static inline bool soup_takes(const ZydisDecodedInstruction *decoded,
                              const ZydisDecodedOperand *operands) {
    static const char *const refused[] = {
        "sys",    "int",     "iret",   "rd",     "wr",     "cpuid",   "popf",    "pushf",
        "xbegin", "xabort",  "xend",   "enclu",  "vmc",    "vmm",     "vmf",     "lsl",
        "sgdt",   "sidt",    "sldt",   "str",    "smsw",   "mwait",   "umwait",  "tpause",
        "xgetbv", "tile",    "ldtile", "enter",  "xrstor", "fxrstor", "xsave",   "fxsave",
        "fnsave", "fnstenv", "bt",     "clzero", "movdir", "enqcmd",  "mcommit", NULL};
    if (soup_is_in(ZydisMnemonicGetString(decoded->mnemonic), refused) ||
        decoded->meta.branch_type != ZYDIS_BRANCH_TYPE_NONE || decoded->address_width != 64 ||
        decoded->attributes & (ZYDIS_ATTRIB_HAS_SEGMENT_FS | ZYDIS_ATTRIB_HAS_SEGMENT_GS))
        return false;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded->operand_count; at++)
        if (at->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            (ZydisRegisterGetClass(at->reg.value) == ZYDIS_REGCLASS_SEGMENT ||
             at->reg.value == ZYDIS_REGISTER_RIP))
            return false;
    return true;
}

/* Mends random bytes, and returns the prefix's length. Many operations need the field of their
 * second source to be unused. */
static inline size_t soup_guess_vector_prefix(struct soup *soup, uint8_t *bytes, bool is_evex) {
    bytes[0] = is_evex ? 0x62 : 0xc4;
    bytes[1] = (uint8_t)((bytes[1] & (is_evex ? 0xf0 : 0xe0)) | (1 + random_below(&soup->seed, 3)));
    bytes[2] |= (random_below(&soup->seed, 2) ? 0x78 : 0) | (is_evex ? 4 : 0);
    return is_evex ? 4 : 3;
}

/* Plain random bytes would seldom be a vector instruction, or rip-relative. */
static inline void soup_guess(struct soup *soup, uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH]) {
    static const uint8_t prefixes[] = {0x66, 0xf2, 0xf3, 0xf0, 0x2e, 0x66, 0xf3};
    for (size_t i = 0; i < ZYDIS_MAX_INSTRUCTION_LENGTH; i++)
        bytes[i] = (uint8_t)random_below(&soup->seed, 256);
    if (soup->favourite && random_below(&soup->seed, 8) == 0) {
        memcpy(bytes, soup->favourite, strlen(soup->favourite));
        return;
    }
    unsigned kind = random_below(&soup->seed, __builtin_cpu_supports("avx512bw") ? 11 : 8);
    if (kind < 5 && random_below(&soup->seed, 2))
        *bytes++ = prefixes[random_below(&soup->seed, sizeof prefixes)];
    if (kind < 5 && random_below(&soup->seed, 2))
        *bytes++ = (uint8_t)(0x40 + random_below(&soup->seed, 16));
    if (kind >= 2 && kind < 5)
        *bytes++ = 0x0f;
    if (kind == 4)
        *bytes++ = random_below(&soup->seed, 2) ? 0x38 : 0x3a;
    if (kind >= 5)
        bytes += soup_guess_vector_prefix(soup, bytes, kind >= 8);
    if (random_below(&soup->seed, 4) == 0)
        bytes[1] = (bytes[1] & 0x38) | 5;
}

/* A vector index is cleared. */
static inline void soup_aim(struct soup *soup, const ZydisDecodedOperand *operand,
                            uint64_t target) {
    ZydisRegister base = operand->mem.base, index = operand->mem.index;
    unsigned number = (unsigned)ZydisRegisterGetId(index);
    if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB && number >= 16) {
        SOUP_PUT(soup, 0x62, number & 8 ? 0x61 : 0xe1, 0x7d, 0x48, 0xef,
                 (uint8_t)(0xc0 | (number & 7) << 3)); /* vpxord of zmm0 with itself */
    } else if (operand->mem.type == ZYDIS_MEMOP_TYPE_VSIB) {
        SOUP_PUT(soup, 0xc4, number >> 3 ? 0x41 : 0xe1, (uint8_t)((~number & 15) << 3 | 1), 0xef,
                 (uint8_t)(0xc0 | (number & 7) * 9)); /* vpxor */
    } else if (index != ZYDIS_REGISTER_NONE) {
        soup_set(soup, index, random_below(&soup->seed, 4));
    }
    if (base != ZYDIS_REGISTER_NONE && base != ZYDIS_REGISTER_RIP)
        soup_set(soup, base, target);
}

/* One in twelve faults. */
static inline uint64_t soup_target(struct soup *soup) {
    uint64_t offset = random_below(&soup->seed, 12) ? SOUP_DATA_BYTES / 2 : SOUP_DATA_BYTES + 2048;
    return (uint64_t)soup->data + offset + random_below(&soup->seed, 8) * UINT64_C(32) +
           (random_below(&soup->seed, 4) ? 0 : random_below(&soup->seed, 32));
}

static inline void soup_put_any(struct soup *soup, const ZydisDecoder *decoder) {
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    do
        soup_guess(soup, bytes);
    while (ZYAN_FAILED(ZydisDecoderDecodeFull(decoder, bytes, sizeof bytes, &decoded, operands)) ||
           !soup_takes(&decoded, operands));
    bool is_rip_relative = false;
    for (const ZydisDecodedOperand *at = operands; at < operands + decoded.operand_count; at++) {
        if (at->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            soup_aim(soup, at, soup_target(soup));
            is_rip_relative |= at->mem.base == ZYDIS_REGISTER_RIP;
        }
    }
    if (decoded.attributes &
        (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        soup_set(soup, ZYDIS_REGISTER_RCX, random_below(&soup->seed, 40));
    uint64_t displacement = is_rip_relative
                                ? soup_target(soup) - (uint64_t)soup->at - decoded.length
                            : decoded.raw.disp.size == 64 ? soup_target(soup)
                                                          : random_below(&soup->seed, 4) * 16;
    memcpy(bytes + decoded.raw.disp.offset, &displacement, decoded.raw.disp.size / 8);
    soup->lengths[soup->at - soup->code] = decoded.length;
    soup_put(soup, bytes, decoded.length);
}

/* A conditional jump over an instruction shows the flags, and ends a block. */
static inline void soup_put_slot(struct soup *soup, const ZydisDecoder *decoder) {
    bool may_skip = random_below(&soup->seed, 5) == 0;
    if (may_skip)
        SOUP_PUT(soup, (uint8_t)(0x70 + random_below(&soup->seed, 16)), 0);
    uint8_t *start = soup->at;
    soup_put_any(soup, decoder);
    if (may_skip)
        start[-1] = (uint8_t)(soup->at - start);
}

/* Fills the masks and the vectors from the data. */
static inline void soup_put_wide_values(struct soup *soup) {
    soup_set(soup, ZYDIS_REGISTER_RAX, (uint64_t)soup->data);
    for (uint8_t i = 0; i < 8; i++) /* kmovq */
        SOUP_PUT(soup, 0xc4, 0xe1, 0xf8, 0x90, (uint8_t)(0x40 | i << 3), (uint8_t)(8 * i));
    for (uint8_t i = 0; i < 32; i++) /* vmovups */
        SOUP_PUT(soup, 0x62, (uint8_t)(0xf1 ^ (i & 8) << 4 ^ (i & 16)), 0x7c, 0x48, 0x10,
                 (uint8_t)(0x40 | (i & 7) << 3), i);
}

/* Some seeds give writable code, and some far data, as for random_code_make(). */
static inline void soup_make(struct soup *soup, uint64_t seed, const char *favourite) {
    bool is_writable = seed % 4 == 1, has_far_data = seed % 4 == 2;
    size_t gap = has_far_data ? 0x7ff00000 : 2 * SOUP_BYTES;
    uint8_t *code = mmap(NULL, gap + 2 * SOUP_DATA_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (!code || code == MAP_FAILED)
        abort();
    *soup = (struct soup){code, code + gap, code, seed, favourite, .lengths[SOUP_ONE_FAULT] = 2};
    mprotect(code, SOUP_BYTES, PROT_READ | PROT_WRITE);
    mprotect(soup->data, SOUP_DATA_BYTES, PROT_READ | PROT_WRITE);
    for (size_t i = 0; i < SOUP_DATA_BYTES; i++)
        soup->first_data[i] = (uint8_t)random_below(&soup->seed, 256);
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    SOUP_PUT(soup, 0x0f, 0x0b);
    soup_put_leave(soup);
    if (__builtin_cpu_supports("avx512bw"))
        soup_put_wide_values(soup);
    for (size_t i = 0; i < SOUP_SLOTS; i++)
        soup_put_slot(soup, &decoder);
    soup_put_leave(soup);
    mprotect(code, SOUP_BYTES, PROT_READ | PROT_EXEC | (is_writable ? PROT_WRITE : 0));
}

static inline void soup_free(struct soup *soup) {
    munmap(soup->code, (size_t)(soup->data - soup->code) + 2 * SOUP_DATA_BYTES);
}

static inline void soup_reset(const struct soup *soup) {
    memcpy(soup->data, soup->first_data, SOUP_DATA_BYTES);
}

/* `state` starts at zero. What xsave says of the last x87 instruction, and of which parts are in
 * use, is left out. */
static inline void soup_run(const struct soup *soup, size_t entry, bool is_stepped,
                            struct soup_state *state) {
    enum { TRAP_FLAG = 1 << 8, MXCSR = 24, XMM = 160, XMM_BYTES = 256, IN_USE = 512, LAST = 6 };
    memcpy(state->vectors + MXCSR, &(uint32_t){0x1f80}, sizeof(uint32_t));
    memcpy(state->vectors + XMM, soup->first_data, XMM_BYTES);
    state->vectors[IN_USE] = 2;
    memcpy(state->registers, soup->first_data + XMM_BYTES, sizeof state->registers);
    state->flags = is_stepped ? TRAP_FLAG : 0;
    soup_enter(state, soup->code + entry);
    __builtin_ia32_ldmxcsr(0x1f80);
    state->flags &= ~(uint64_t)TRAP_FLAG;
    state->vectors[IN_USE] = 0;
    memset(state->vectors + LAST, 0, MXCSR - LAST);
    memcpy(state->data, soup->data, SOUP_DATA_BYTES);
}
