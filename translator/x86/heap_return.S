/* Where a return or an indirect jump goes that has left an allocator. See models/heap.c.
 *
 * The branch has been taken, to the thread's pc, and rcx is spilled. This counts and logs a call
 * that has returned a block, and sends the thread to the engine for all else. A signal can arrive
 * at any instruction, and heap_return_settle() and recover.c rely on the order of the labels. */
#include "x86/offsets.h"

    .intel_syntax noprefix

#define HEAP_LOGS 14
#define HEAP_PROMPT 16

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

    .text
    .balign 64
label heap_return
    mov gs:[AT_SPILL_2], r11
label heap_return_spilled
    lea rcx, [rsp - 8]
    not rcx
    cmp rcx, gs:[AT_HEAP_FRAME]
    jne leave_to_engine
    mov rcx, gs:[AT_PC]
    cmp rcx, gs:[AT_HEAP_RETURN_PC]
    jne leave_to_engine

    mov r11, rax /* the block */
    mov rcx, gs:[AT_HEAP_RESULT_AT]
    jrcxz 1f
    test eax, eax
    jnz leave_to_engine
    mov r11, [rcx]
1:  test r11, r11
    jz leave_to_engine

    mov ecx, [rip + heap_mode]
    test cl, HEAP_PROMPT
    jnz leave_to_engine
    test cl, HEAP_LOGS
    mov rcx, gs:[AT_HEAP_CURSOR]
    jz 2f
    cmp rcx, gs:[AT_HEAP_LOG_END]
    je leave_to_engine
    mov [rcx + 8], r11
    .set field, 16
    .irp from, AT_HEAP_BYTES, AT_HEAP_RESIZE_KEY, AT_CURSOR, AT_HEAP_FRAME, AT_HEAP_RETURN_PC, \
        AT_HEAP_FUNCTION
        mov r11, gs:[\from]
        mov [rcx + field], r11
        .set field, field + 8
    .endr
    mov r11d, 1
    lock xadd [rip + heap_clock], r11
    mov [rcx], r11
    add rcx, 64

2:  mov r11, gs:[AT_HEAP_BYTES]
    inc qword ptr gs:[AT_ALLOCATIONS]
label heap_return_counted
    add gs:[AT_ALLOCATIONS + 8], r11
label heap_return_sized
    mov gs:[AT_HEAP_CURSOR], rcx
label heap_return_logged
    movabs rcx, 1 << 63 /* NO_HEAP_CALL */
    mov gs:[AT_HEAP_FRAME], rcx

    /* It returns through the table of indirect branches, where the processor predicts. */
    movzx ecx, word ptr gs:[AT_PC]
    mov r11, [rip + cache_table]
    mov rcx, [r11 + 8 * rcx]
    mov r11, gs:[AT_SPILL_2]
    push rcx
label heap_return_pushed
    ret

leave_to_engine:
    mov r11, gs:[AT_SPILL_2]
    mov rcx, gs:[AT_SPILL]
    jmp runtime_dispatch
label heap_return_end

    .section .note.GNU-stack, "", @progbits
