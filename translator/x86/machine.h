/* Part of the seam: registers, system calls and protection keys, and what a thread context keeps
 * for this architecture. The rest of the engine reaches registers only through the functions
 * here. */
#pragma once

#include "control.h"
#include "x86/kernel.h"
#include "x86/offsets.h"

#include <stdbool.h>
#include <stdint.h>

struct thread;

/* --- Registers -------------------------------------------------------------------------------- */

/* In the order of their numbers in machine code. */
enum reg {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    REGISTERS
};

enum { NO_REGISTER = -1 };

enum { SYSCALL_BYTES = 2, MARKER_BYTES = 8, LONGEST_INSTRUCTION = 15 };

/* The program's, while its thread is in the engine. */
struct cpu_state {
    uint64_t flags, registers[REGISTERS];
    _Alignas(16) char vectors[16][16];
};

static inline uint64_t stack_pointer_in(const struct cpu_state *cpu) {
    return cpu->registers[RSP];
}

static inline uint64_t frame_pointer_in(const struct cpu_state *cpu) {
    return cpu->registers[RBP];
}

static inline void set_stack_pointer(struct cpu_state *cpu, uint64_t value) {
    cpu->registers[RSP] = value;
}

/* For a thread that has just returned from a function. */
static inline uint64_t function_result(const struct cpu_state *cpu) {
    return cpu->registers[RAX];
}

/* For a thread at a marker (markers.h). */
static inline uint64_t marker_request(const struct cpu_state *cpu) {
    return cpu->registers[RDI];
}

static inline uint64_t marker_argument(const struct cpu_state *cpu) {
    return cpu->registers[RSI];
}

/* The only mapping there that /proc lists is the vsyscall page, whose calls the kernel emulates. */
static inline bool is_kernel_address(uint64_t address) {
    return (int64_t)address < 0;
}

/* Changes nothing, but a fresh page then takes one fault, where a load and a store take two. */
static inline void touch_for_writing(uint64_t *word) {
    __asm__ volatile("orq $0, %0" : "+m"(*word) : : "cc");
}

/* The time-stamp counter. */
static inline uint64_t read_ticks(void) {
    return __builtin_ia32_rdtsc();
}

/* The calling thread, which must be translated. Its gs register points there. */
static inline struct thread *own_thread(void) {
    struct thread *self;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(self) : "i"(AT_SELF));
    return self;
}

/* The calling thread, or NULL if it runs natively. */
struct thread *thread_find_self(void);
void thread_set_self(struct thread *thread);

/* Counts and logs an irregular instruction (x86/irregular.h), if that is why the thread has come to
 * the engine. Returns whether it is. */
bool irregular_catch_up(struct thread *thread);

/* Puts what runtime_go_native() needs on the program's stack. Signals must be blocked. */
struct native_frame *native_frame_make(const struct thread *thread);

/* Gives a new task the registers of the one that makes it. */
void machine_inherit(struct thread *child, const struct thread *parent);

/* --- System calls ----------------------------------------------------------------------------- */

struct syscall {
    uint64_t number, args[6];
};

/* The one that the thread is at. */
static inline struct syscall syscall_in(const struct cpu_state *cpu) {
    const uint64_t *r = cpu->registers;
    return (struct syscall){r[RAX], {r[RDI], r[RSI], r[RDX], r[R10], r[R8], r[R9]}};
}

static inline enum reg syscall_argument_register(size_t index) {
    return ((const enum reg[]){RDI, RSI, RDX, R10, R8, R9})[index];
}

static inline void syscall_set_argument(struct cpu_state *cpu, size_t index, uint64_t value) {
    cpu->registers[syscall_argument_register(index)] = value;
}

/* The same, once its number has been cut to the bits that the kernel reads. */
static inline struct syscall syscall_begin(struct cpu_state *cpu) {
    cpu->registers[RAX] = (uint32_t)cpu->registers[RAX];
    return syscall_in(cpu);
}

static inline long syscall_make(const struct syscall *call) {
    return tr_system_call((long)call->number, (long)call->args[0], (long)call->args[1],
                          (long)call->args[2], (long)call->args[3], (long)call->args[4],
                          (long)call->args[5]);
}

/* Of the one that it has just made. */
static inline long syscall_result(const struct cpu_state *cpu) {
    return (long)cpu->registers[RAX];
}

static inline void syscall_set_result(struct cpu_state *cpu, long result) {
    cpu->registers[RAX] = (uint64_t)result;
}

/* Sets the registers as a system call leaves them, with the pc after it. */
void syscall_finish(struct thread *thread, long result);

/* Why a thread cannot stay translated through this arch_prctl(), if it cannot. */
enum tr_loss machine_obstacle_in(const struct syscall *call);

/* Whether this arch_prctl() is to fail, for asking what translated code cannot live with. */
bool machine_refuses(const struct syscall *call);

/* Call it before any system call of the program's that the engine sees. */
void machine_note_syscall(struct thread *thread, const struct syscall *call);

/* --- Protection keys -------------------------------------------------------------------------- */

/* Protection keys, which can keep a thread from reading code that it can run. The kernel makes
 * execute-only memory with one. The engine reads code with the rights of the thread that it is on.
 */

/* Whether the CPU and the kernel have them. */
bool keys_exist(void);

/* The bit of PKRU that denies access to this address, which must be readable; or 0 for
 * the default key. There must be keys. */
uint32_t keys_denial_for(uint64_t address);

/* Whether it is a key that keeps the thread from reading there. */
bool keys_deny(uint64_t address);

/* --- What translated code notes in a thread context ------------------------------------------- */

/* How an instruction forms the address of a memory operand. */
struct address {
    int8_t base, index; /* or NO_REGISTER */
    uint8_t scale;
    bool uses_fs, is_short;
    int64_t displacement;
};

/* See x86/irregular.h. */
enum __attribute__((packed)) irregular_kind {
    REGULAR,

    /* These save the address of the last x87 instruction, so the engine must always see them. */
    IRREGULAR_FNSAVE, /* or fnstenv */
    IRREGULAR_FXSAVE,
    IRREGULAR_XSAVE,
    IRREGULAR_XSAVEOPT,
    IRREGULAR_XSAVEC,

    /* In a repeatable run, these are emulated. */
    IRREGULAR_CPUID,
    IRREGULAR_XGETBV,
    IRREGULAR_RDTSC,
    IRREGULAR_RDTSCP,
    IRREGULAR_RDPID,
    IRREGULAR_RDRAND, /* or rdseed */
    IRREGULAR_RDPMC,  /* for the virtual PMU, in any run; see x86/pmu.h */

    /* These matter only to memory events. */
    IRREGULAR_FXRSTOR,
    IRREGULAR_XRSTOR,
    IRREGULAR_ENTER, /* of a nested frame */
    IRREGULAR_CLZERO,
    IRREGULAR_WRFSBASE, /* the engine refreshes thread->thread_pointer at each entry */
    IRREGULAR_TILE_LOAD,
    IRREGULAR_TILE_STORE,

    /* This matters only to flops. */
    IRREGULAR_TILE_PRODUCT,
};

static inline bool is_emulated(enum irregular_kind kind) {
    return kind >= IRREGULAR_CPUID && kind <= IRREGULAR_RDPMC;
}

/* What translated code tells the engine of one. */
struct irregular {
    uint64_t pc;
    struct address address; /* of its memory operand */
    enum irregular_kind kind;
    uint8_t width_bytes; /* its operand size */
    union {
        uint16_t image_bytes; /* of fnsave or fnstenv */
        uint16_t local_bytes; /* of enter */
        uint16_t destination; /* the register that rdrand or rdpid writes */
        uint16_t tile;        /* that is loaded or stored, or gets the product */
    };
    union {
        uint32_t level;      /* of enter */
        uint32_t right_tile; /* of a product */
    };
};

/* As sttilecfg stores it. */
struct tile_config {
    uint8_t palette, start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
};

struct instruction_notes {
    struct irregular irregular;
    uint32_t has_run_irregular; /* and the engine has yet to see to it */
    struct last_x87 {
        uint64_t pc;
        uint32_t code; /* the low half of its copy's address */
    } last_x87;
    bool awaits_answer; /* see x86/pmu.h */
};

union wide_spill {
    struct tile_config tile_config;
    _Alignas(64) uint64_t vector_spill[8];
};
