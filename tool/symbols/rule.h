/* One step of unwinding: a frame's registers, and the rules that an image's tables have for them.
 */
#pragma once

#include "symbols/image.h"
#include "symbols/modules.h"

/* ---- Copies ----
 * A copy of a thread's registers and stack. */

enum { UNWIND_REGISTERS = 33 };

struct th_stack_copy {
    uint64_t pc;
    uint64_t registers[UNWIND_REGISTERS]; /* by their DWARF numbers */
    const void *bytes;                    /* from the stack pointer up */
    size_t length;
    uint64_t unknown; /* a bit for each register that it lacks */
};

/* ---- A frame's registers ----
 * A frame's registers while a stack is unwound, and what the ABI says about them. */

/* DWARF numbers. REGISTER_RETURN holds the return address; on x86-64 it is only a notion. */
#if defined(__x86_64__)
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_RETURN = 16 };
enum { REGISTER_PC = 16, REGISTER_COUNT = 17 };
#define COPIED_REGISTERS UINT64_C(0xffff)
#define PRESERVED_REGISTERS UINT64_C(0xf048) /* rbx, rbp, r12 to r15 */
#define CODE_ADDRESS_BITS UINT64_MAX
#else
enum { REGISTER_FP = 29, REGISTER_SP = 31, REGISTER_RETURN = 30 };
enum { REGISTER_PC = 32, REGISTER_COUNT = 32 };
#define COPIED_REGISTERS UINT64_C(0xffffffff)
#define PRESERVED_REGISTERS UINT64_C(0x3ff80000)   /* x19 to x29 */
#define CODE_ADDRESS_BITS UINT64_C(0xffffffffffff) /* the rest may hold a signature */
#endif

struct th_registers {
    uint64_t pc;
    bool is_interrupted; /* `pc` is the next instruction to run, and not a return address */
    uint64_t known;      /* a bit for each value */
    uint64_t values[REGISTER_COUNT];
};

static inline bool th_register_get(const struct th_registers *registers, uint64_t number,
                                   uint64_t *value) {
    if (number >= REGISTER_COUNT || !(registers->known >> number & 1))
        return false;
    *value = registers->values[number];
    return true;
}

static inline void th_register_set(struct th_registers *registers, unsigned number,
                                   uint64_t value) {
    registers->values[number] = value;
    registers->known |= UINT64_C(1) << number;
}

/* Reads a word of the stack, if the copy has it. */
static inline bool th_stack_word(const struct th_stack_copy *copy, uint64_t address,
                                 uint64_t *word) {
    uint64_t offset = address - copy->registers[REGISTER_SP];
    if (copy->length < sizeof *word || offset > copy->length - sizeof *word)
        return false;
    memcpy(word, (const char *)copy->bytes + offset, sizeof *word);
    return true;
}

/* ---- Rules ----
 * How to find the caller of the frame at an address. */

enum th_rule_kind {
    RULE_NONE, /* no table covers the address */
    RULE_CALL,
    RULE_SIGNAL, /* the "caller" is what a signal interrupted */
    RULE_OUTERMOST,
};

struct th_rule;

/* The rules for recent addresses. It starts zeroed. */
struct th_rules {
    struct th_rule **slots;
};

/* It lasts until the next call. NULL without memory, or if the image can no longer be read. */
const struct th_rule *th_rules_find(struct th_rules *rules, struct th_image *image,
                                    struct th_place place);
void th_rules_clear(struct th_rules *rules);

enum th_rule_kind th_rule_kind(const struct th_rule *rule);

/* For RULE_CALL and RULE_SIGNAL. False when it needs what the copy lacks. */
bool th_rule_apply(const struct th_rule *rule, const struct th_stack_copy *copy,
                   const struct th_registers *callee, struct th_registers *caller);
