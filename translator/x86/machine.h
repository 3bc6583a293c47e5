/* What the rest of the engine knows of x86-64: its registers, how it forms addresses, and what
 * translated code keeps in a thread context for a few of its instructions. */
#pragma once

#include "x86/offsets.h"

#include <stdbool.h>
#include <stdint.h>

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

enum { SYSCALL_BYTES = 2, LONGEST_INSTRUCTION = 15 };

/* The only mapping there that /proc lists is the vsyscall page, whose calls the kernel emulates. */
static inline bool is_kernel_address(uint64_t address) {
    return (int64_t)address < 0;
}

/* The time-stamp counter. */
static inline uint64_t read_ticks(void) {
    return __builtin_ia32_rdtsc();
}

/* The calling thread, which must be translated. */
static inline struct thread *own_thread(void) {
    struct thread *self;
    __asm__ volatile("mov %%gs:%c1, %0" : "=r"(self) : "i"(AT_SELF));
    return self;
}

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

    /* These matter only to memory events. */
    IRREGULAR_FXRSTOR,
    IRREGULAR_XRSTOR,
    IRREGULAR_ENTER, /* of a nested frame */
    IRREGULAR_CLZERO,
    IRREGULAR_WRFSBASE, /* the engine refreshes thread->fs_base at each entry */
    IRREGULAR_TILE_LOAD,
    IRREGULAR_TILE_STORE,

    /* This matters only to flops. */
    IRREGULAR_TILE_PRODUCT,
};

/* What translated code tells the engine of one. */
struct irregular {
    uint64_t pc;
    struct address address; /* of its memory operand */
    enum irregular_kind kind;
    uint8_t width_bytes; /* its operand size */
    union {
        uint16_t image_bytes; /* of fnsave or fnstenv */
        uint16_t local_bytes; /* of enter */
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
