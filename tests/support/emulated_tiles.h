/* Stands in for AMX and RTM on a processor that lacks them. A tracer catches the SIGILL of each
 * such instruction, the translator's own too, and steps over it. It keeps the tiles' configuration,
 * but moves and multiplies nothing. Operands must be [rax], a SIB form, or an absolute one behind
 * gs. */
#pragma once

#include <cpuid.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TILE_CONFIG_WORDS = 8 };

static inline bool has_amx(void) {
    unsigned unused, features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    return features & 1 << 24;
}

/* Asks the kernel for them. */
static inline bool can_use_tiles(void) {
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return has_amx() && syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}

/* Each returns the instruction's length, or 0 if it is not one of its own. A transaction commits.
 */
static inline size_t emulate_transaction(const uint8_t *code) {
    if (code[0] == 0xc7 && code[1] == 0xf8)
        return 6;
    return memcmp(code, "\x0f\x01\xd5", 3) == 0 ? 3 : 0;
}

static inline size_t emulate_tiles(pid_t child, const struct user_regs_struct *registers,
                                   const uint8_t *code, long config[TILE_CONFIG_WORDS]) {
    static const size_t displacement_bytes[] = {0, 1, 4, 0};
    bool uses_gs = code[0] == 0x65;
    const uint8_t *vex = code + uses_gs;
    if (vex[0] != 0xc4)
        return 0;
    unsigned mode = vex[4] >> 6;
    bool has_sib = mode != 3 && (vex[4] & 7) == 4, stores = vex[2] & 1;
    uint32_t offset;
    memcpy(&offset, vex + 6, sizeof offset);
    long *operand = (long *)(uses_gs ? registers->gs_base + offset : registers->rax);
    for (size_t i = 0; vex[3] == 0x49 && mode != 3 && i < TILE_CONFIG_WORDS; i++) {
        if (stores)
            ptrace(PTRACE_POKEDATA, child, operand + i, config[i]);
        else
            config[i] = ptrace(PTRACE_PEEKDATA, child, operand + i, 0);
    }
    return uses_gs ? 11 : 5 + has_sib + displacement_bytes[mode];
}

static inline bool emulate(pid_t child, long config[TILE_CONFIG_WORDS]) {
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGS, child, 0, &registers);
    long words[2] = {ptrace(PTRACE_PEEKTEXT, child, registers.rip, 0),
                     ptrace(PTRACE_PEEKTEXT, child, registers.rip + sizeof(long), 0)};
    uint8_t code[sizeof words];
    memcpy(code, words, sizeof code);
    size_t length = emulate_transaction(code) ?: emulate_tiles(child, &registers, code, config);
    registers.rip += length;
    ptrace(PTRACE_SETREGS, child, 0, &registers);
    return length;
}

/* Runs `body` in a child. Every third emulated instruction is followed by `interruption`.
 * Returns its wait status, or -1 if it cannot be traced. */
static inline int run_emulated(void (*body)(void), int interruption) {
    long config[TILE_CONFIG_WORDS] = {0};
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        raise(SIGSTOP);
        body();
        _exit(0);
    }
    waitpid(child, &status, WUNTRACED);
    bool is_traced = ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_EXITKILL) == 0;
    kill(child, is_traced ? SIGCONT : SIGKILL);
    for (unsigned count = 0; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        long number = status >> 16 ? 0 : WSTOPSIG(status);
        if (number == SIGILL && emulate(child, config))
            number = ++count % 3 ? 0 : interruption;
        ptrace(PTRACE_CONT, child, 0, number);
    }
    return is_traced ? status : -1;
}
