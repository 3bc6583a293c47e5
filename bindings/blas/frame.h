/* The frame in which assembly keeps a call's registers, from the stack pointer up. It starts as
 * struct th_call does. No routine takes more than two floating-point arguments by value. */
#pragma once

#define FRAME_WORDS 0         /* the integer registers that hold arguments */
#define FRAME_REALS 64        /* the first two floating-point ones */
#define FRAME_BINDING 80      /* and after it rax or x8, for variadic calls and large results */
#define FRAME_RESULTS 96      /* two words and two reals */
#define FRAME_STACK_WORDS 128 /* what th_call_begin() has decided */
#define FRAME_BYTES 192 /* above these are the frame pointer, the return address and arguments */

#ifdef __ASSEMBLER__
#include "markers.h"

// clang-format off

.macro FUNCTION name, section=.text
    .section \section, "ax", %progbits
    .p2align 4
    .globl \name
    .hidden \name
    .type \name, %function
\name:
    .cfi_startproc
.endm

.macro END name
    .cfi_endproc
    .size \name, . - \name
.endm

#ifdef __x86_64__

.macro OPEN_FRAME
    endbr64
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    sub $FRAME_BYTES, %rsp
    mov %rdi, FRAME_WORDS(%rsp)
    mov %rsi, FRAME_WORDS + 8(%rsp)
    mov %rdx, FRAME_WORDS + 16(%rsp)
    mov %rcx, FRAME_WORDS + 24(%rsp)
    mov %r8, FRAME_WORDS + 32(%rsp)
    mov %r9, FRAME_WORDS + 40(%rsp)
    movsd %xmm0, FRAME_REALS(%rsp)
    movsd %xmm1, FRAME_REALS + 8(%rsp)
    mov %r11, FRAME_BINDING(%rsp)
    mov %rax, FRAME_BINDING + 8(%rsp)
.endm

#define IN_FRAME(offset) (offset) - FRAME_BYTES(%rbp)

.macro LOAD_ARGUMENTS
    mov IN_FRAME(FRAME_WORDS), %rdi
    mov IN_FRAME(FRAME_WORDS + 8), %rsi
    mov IN_FRAME(FRAME_WORDS + 16), %rdx
    mov IN_FRAME(FRAME_WORDS + 24), %rcx
    mov IN_FRAME(FRAME_WORDS + 32), %r8
    mov IN_FRAME(FRAME_WORDS + 40), %r9
    movsd IN_FRAME(FRAME_REALS), %xmm0
    movsd IN_FRAME(FRAME_REALS + 8), %xmm1
    mov IN_FRAME(FRAME_BINDING), %r11
    mov IN_FRAME(FRAME_BINDING + 8), %rax
.endm

/* Goes before the branch to the real function, which the translator is to count. */
.macro LEAVE_UNCOUNTED
    .byte TR_LEAVE_MARKER_BYTES
.endm

.macro CLOSE_FRAME
    leave
    .cfi_def_cfa %rsp, 8
    .cfi_restore %rbp
.endm

#else

.macro OPEN_FRAME
    hint 34 /* bti c */
    stp x29, x30, [sp, -16]!
    .cfi_def_cfa_offset 16
    .cfi_offset x29, -16
    .cfi_offset x30, -8
    mov x29, sp
    .cfi_def_cfa_register x29
    sub sp, sp, FRAME_BYTES
    stp x0, x1, [sp, FRAME_WORDS]
    stp x2, x3, [sp, FRAME_WORDS + 16]
    stp x4, x5, [sp, FRAME_WORDS + 32]
    stp x6, x7, [sp, FRAME_WORDS + 48]
    stp d0, d1, [sp, FRAME_REALS]
    stp x16, x8, [sp, FRAME_BINDING]
.endm

#define IN_FRAME(offset) [x29, (offset) - FRAME_BYTES]

.macro LOAD_ARGUMENTS
    ldp x0, x1, IN_FRAME(FRAME_WORDS)
    ldp x2, x3, IN_FRAME(FRAME_WORDS + 16)
    ldp x4, x5, IN_FRAME(FRAME_WORDS + 32)
    ldp x6, x7, IN_FRAME(FRAME_WORDS + 48)
    ldp d0, d1, IN_FRAME(FRAME_REALS)
    ldp x16, x8, IN_FRAME(FRAME_BINDING)
.endm

.macro CLOSE_FRAME
    mov sp, x29
    ldp x29, x30, [sp], 16
    .cfi_def_cfa sp, 0
    .cfi_restore x29
    .cfi_restore x30
.endm

#endif
// clang-format on
#endif
