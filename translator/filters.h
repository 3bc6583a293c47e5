/* Works out what a program's seccomp filters would do with a system call, so that we need not make
 * one that they forbid. The program may have written over them, so no step is trusted. */
#pragma once

#include "control.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/syscall.h>

enum { TR_ARGUMENTS = 6 };

/* An argument that could be anything. A filter that looks at it is taken to forbid the call. */
#define TR_ANY INT64_MIN

struct tr_call {
    long number, arguments[TR_ARGUMENTS];
    bool is_literal; /* TR_ANY is just a number */
};

#define TR_CALL_(number, a, b, c, d, e, f, ...)                                                    \
    ((struct tr_call){                                                                             \
        number, {(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)}, false})
#define TR_CALL(name, ...) TR_CALL_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* The word of struct seccomp_data at this offset. False if it is not known. */
static inline bool tr_call_word(const struct tr_call *call, uint32_t offset, uint32_t *word) {
    uint32_t place = offset - (uint32_t)offsetof(struct seccomp_data, args);
    if (place < sizeof call->arguments) {
        *word = (uint32_t)((uint64_t)call->arguments[place / 8] >> place % 8 * 8);
        return call->is_literal || call->arguments[place / 8] != TR_ANY;
    }
    *word =
        offset == offsetof(struct seccomp_data, nr) ? (uint32_t)call->number : AUDIT_ARCH_X86_64;
    return offset < offsetof(struct seccomp_data, instruction_pointer);
}

/* Also the conditions of jumps. */
static inline uint32_t tr_filter_operate(uint16_t code, uint32_t a, uint32_t b) {
    switch (BPF_CLASS(code) | BPF_OP(code)) {
    case BPF_ALU | BPF_ADD:
        return a + b;
    case BPF_ALU | BPF_SUB:
        return a - b;
    case BPF_ALU | BPF_MUL:
        return a * b;
    case BPF_ALU | BPF_DIV:
        return b ? a / b : 0;
    case BPF_ALU | BPF_OR:
        return a | b;
    case BPF_ALU | BPF_XOR:
        return a ^ b;
    case BPF_ALU | BPF_LSH:
        return a << b % 32;
    case BPF_ALU | BPF_RSH:
        return a >> b % 32;
    case BPF_ALU | BPF_NEG:
        return -a;
    case BPF_JMP | BPF_JEQ:
        return a == b;
    case BPF_JMP | BPF_JGT:
        return a > b;
    case BPF_JMP | BPF_JGE:
        return a >= b;
    default: /* BPF_AND and BPF_JSET */
        return a & b;
    }
}

/* Runs classic BPF, as far as seccomp has it, and returns its verdict. */
static inline uint32_t tr_filter_run(const struct sock_filter *steps, size_t count,
                                     const struct tr_call *call) {
    uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = {0};
    for (size_t next = 0; next < count;) {
        struct sock_filter step = steps[next++];
        uint32_t operand = BPF_SRC(step.code) == BPF_X ? x : step.k;
        uint32_t *cell = &memory[step.k % BPF_MEMWORDS], mode = BPF_MODE(step.code);
        uint32_t loaded = mode == BPF_MEM   ? *cell
                          : mode == BPF_LEN ? sizeof(struct seccomp_data)
                                            : step.k;
        switch (BPF_CLASS(step.code)) {
        case BPF_LD:
            a = loaded;
            if (mode == BPF_ABS && !tr_call_word(call, step.k, &a))
                return SECCOMP_RET_KILL;
            break;
        case BPF_LDX:
            x = loaded;
            break;
        case BPF_ST:
        case BPF_STX:
            *cell = BPF_CLASS(step.code) == BPF_ST ? a : x;
            break;
        case BPF_ALU:
            if (BPF_OP(step.code) == BPF_DIV && operand == 0)
                return SECCOMP_RET_KILL;
            a = tr_filter_operate(step.code, a, operand);
            break;
        case BPF_JMP:
            next += BPF_OP(step.code) == BPF_JA                ? step.k
                    : tr_filter_operate(step.code, a, operand) ? step.jt
                                                               : step.jf;
            break;
        case BPF_RET:
            return BPF_RVAL(step.code) == BPF_A ? a : step.k;
        default:
            a = x = BPF_MISCOP(step.code) == BPF_TAX ? a : x;
        }
    }
    return SECCOMP_RET_KILL;
}

static inline bool tr_filter_allows(const struct sock_filter *steps, size_t count,
                                    const struct tr_call *call) {
    uint32_t action = tr_filter_run(steps, count, call) & SECCOMP_RET_ACTION_FULL;
    return action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG;
}

/* `which` has a bit for each filter to heed. */
static inline bool tr_filters_allow(const struct tr_filters *filters, uint32_t which,
                                    const struct tr_call *call) {
    uint32_t count = __atomic_load_n(&filters->count, __ATOMIC_ACQUIRE);
    for (uint32_t i = 0; i < MIN(count, TR_MAX_FILTERS); i++) {
        size_t end = MIN(filters->starts[i + 1], BPF_MAXINSNS),
               start = MIN(filters->starts[i], end);
        if (which >> i & 1 && !tr_filter_allows(filters->steps + start, end - start, call))
            return false;
    }
    return true;
}
