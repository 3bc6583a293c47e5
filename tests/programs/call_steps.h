/* Makes a list of calls from assembly, so that all that runs between two of them can be counted by
 * hand. x86-64 only. */
#pragma once

#include <stdint.h>

struct step {
    void *function; /* NULL ends the list */
    uintptr_t arguments[4];
};

#define STEP(function, ...) ((struct step){(void *)(function), {__VA_ARGS__}})
#define AT(pointer) ((uintptr_t)(pointer))

/* From one call to the next: 10 instructions, 6 loads, 1 store, 2 branches and 1 flop. */
void run_steps(const struct step *steps);

/* One instruction. */
void just_return(void);

/* Six instructions. */
long raw_system_call(long number, long first, long second, long third);

/* Two instructions, and two more in the C library's restorer. */
void count_signal(int number);
extern long signal_count;

__asm__(".pushsection .text\n"
        ".type run_steps, @function\n"
        "run_steps:\n"
        "    push %rbx\n"
        "    mov %rdi, %rbx\n"
        "1:  mov 8(%rbx), %rdi\n"
        "    mov 16(%rbx), %rsi\n"
        "    mov 24(%rbx), %rdx\n"
        "    mov 32(%rbx), %rcx\n"
        "    call *(%rbx)\n"
        "    xorps %xmm0, %xmm0\n"
        "    addsd %xmm0, %xmm0\n"
        "    add $40, %rbx\n"
        "    cmpq $0, (%rbx)\n"
        "    jne 1b\n"
        "    pop %rbx\n"
        "    ret\n"
        ".size run_steps, . - run_steps\n"
        "just_return:\n"
        "    ret\n"
        "raw_system_call:\n"
        "    mov %rdi, %rax\n"
        "    mov %rsi, %rdi\n"
        "    mov %rdx, %rsi\n"
        "    mov %rcx, %rdx\n"
        "    syscall\n"
        "    ret\n"
        "count_signal:\n"
        "    incq signal_count(%rip)\n"
        "    ret\n"
        ".popsection\n"
        ".lcomm signal_count, 8\n");
