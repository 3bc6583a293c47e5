/* The ways between translated code and the engine.
 *
 * Up to runtime_end a signal can arrive at any instruction, so this code keeps to the program's
 * stack pointer without using its stack, and never changes its flags. recover.c relies on the order
 * of the labels. */
#include "x86/offsets.h"

#include <sys/syscall.h>

    .intel_syntax noprefix

#define FALL_BACKS_PER_PROBE 8192
#define SIG_SETMASK 2
#define HOPS_PER_MISS 512
#define READ_AND_EXECUTE 5
#define REGISTER(number) qword ptr gs:[AT_REGISTERS + 8 * (number)]

.macro label name
    .globl \name
    .hidden \name
\name:
.endm

/* Applies a macro to each register but rsp, and its number. */
.macro each_register action
    .set number, 0
    .irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
        .if number != 4
            \action \name, number
        .endif
        .set number, number + 1
    .endr
.endm

.macro save name, number
    mov REGISTER(\number), \name
.endm

.macro load name, number
    mov \name, REGISTER(\number)
.endm

.macro load_from_frame name, number
    mov \name, [rsp + 8 + 8 * \number]
.endm

/* The engine and Zydis use plain SSE, which leaves the upper parts of the registers alone. */
.macro load_vectors base
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movaps xmm\n, [\base + AT_VECTORS + 16 * \n]
    .endr
.endm

/* Sets the signal mask from [rsi], and gives the old one at [rdx]. Changes rax, rcx, rdi, r10,
 * r11. */
.macro set_signal_mask
    mov eax, SYS_rt_sigprocmask
    mov edi, SIG_SETMASK
    mov r10d, 8
    syscall
.endm

    .text

/* pc is at a syscall instruction, which is about to change rcx and r11 anyway. Calls that may block
 * are made here and not in the cache, so that a sleeping thread never holds up a flush. */
label runtime_syscall
    mov gs:[AT_LAST_CALL], eax
    mov dword ptr gs:[AT_WILL_LOOK], 1
    movzx ecx, ax
    lea r11, [rip + runtime_special_syscalls]
    movzx ecx, byte ptr [r11 + rcx]
    jrcxz runtime_plain_syscall
    mov dword ptr gs:[AT_REASON], REASON_SYSCALL
    jmp to_engine
label runtime_plain_syscall
    mov dword ptr gs:[AT_IN_SYSCALL], 1
    syscall
label runtime_syscall_made
    mov dword ptr gs:[AT_IN_SYSCALL], 0
    movsx ecx, byte ptr gs:[AT_PC + 5] /* its sign is UNCOUNTED_BIT */
    movzx ecx, ch
    jrcxz 1f
    jmp runtime_syscall_counted
1:  mov rcx, gs:[AT_SYSCALL_COUNTER]
    lea rcx, [rcx + 1]
    mov gs:[AT_SYSCALL_COUNTER], rcx
label runtime_syscall_half_counted
    mov rcx, gs:[AT_COUNTERS]
    lea rcx, [rcx + 1]
    mov gs:[AT_COUNTERS], rcx
label runtime_syscall_counted
    mov rcx, gs:[AT_PC]
    lea rcx, [rcx + 2]
    mov gs:[AT_PC], rcx

/* Goes to pc through the table of indirect branches, or with a notice through the engine. */
label runtime_lookup
    mov gs:[AT_SPILL], rcx
label runtime_lookup_spilled
    mov dword ptr gs:[AT_WILL_LOOK], 0
    mov ecx, gs:[AT_NOTICES]
    jrcxz 1f
    jmp qword ptr gs:[AT_ON_NOTICE]
1:  movzx ecx, word ptr gs:[AT_PC]
    jmp qword ptr gs:[AT_TABLE_JUMP]

label runtime_probe
    mov rcx, gs:[AT_SPILL]
    mov dword ptr gs:[AT_REASON], REASON_PROBE
    jmp to_engine

/* In the table's place: goes native with no system call. The thread stays listed, as if asleep,
 * so that no notice's signal is sent to it. */
label runtime_leave
    mov dword ptr gs:[AT_WILL_LOOK], 1
    movsx ecx, byte ptr gs:[AT_PC + 5]
    movzx ecx, ch
    jrcxz 1f
    movzx ecx, byte ptr gs:[AT_PC + 5]
    lea ecx, [rcx - 0x80] /* UNCOUNTED_BIT */
    mov gs:[AT_PC + 5], cl
1:  mov rcx, gs:[AT_SPILL]
    mov dword ptr gs:[AT_IN_SYSCALL], 1
    jmp qword ptr gs:[AT_PC]

/* Goes on to the lookup entry in rcx, or now and then to the engine, to have the chain reordered. */
label runtime_hop
    mov gs:[AT_NEXT_HOP], rcx
    mov ecx, gs:[AT_HOPS]
    lea ecx, [rcx + 0x10000 / HOPS_PER_MISS]
    mov gs:[AT_HOPS], ecx
    movzx ecx, cx
    jrcxz runtime_miss
    jmp qword ptr gs:[AT_NEXT_HOP]

/* The end of every chain in that table. */
label runtime_miss
    mov rcx, gs:[AT_SPILL]
    mov dword ptr gs:[AT_REASON], REASON_MISS
    jmp to_engine

fall_back_spilled:
    mov ecx, gs:[AT_FALL_BACKS]
    lea ecx, [rcx + 0x10000 / FALL_BACKS_PER_PROBE]
    mov gs:[AT_FALL_BACKS], ecx
    movzx ecx, cx
    jrcxz 1f
    jmp runtime_lookup_spilled
1:  jmp runtime_probe

/* The same as runtime_lookup, for a trace whose context has no code at pc. */
label runtime_fall_back
    mov gs:[AT_SPILL], rcx
    jmp fall_back_spilled

label runtime_dispatch
    mov dword ptr gs:[AT_REASON], REASON_DISPATCH
to_engine:
    each_register save
label runtime_registers_saved
    mov rbx, gs:[AT_SELF]
    mov dword ptr [rbx + AT_IS_MASKED], 0
    mov ecx, [rip + runtime_masks_on_entry]
    jrcxz 1f
    lea rsi, [rip + all_signals]
    lea rdx, [rbx + AT_SIGNAL_MASK]
    set_signal_mask
    mov dword ptr [rbx + AT_IS_MASKED], 1
1:  mov REGISTER(4), rsp
    mov rsp, [rbx + AT_STACK]
    pushfq
    pop qword ptr [rbx + AT_FLAGS]
    push 0 /* clears the direction and alignment-check flags */
    popfq
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        movaps [rbx + AT_VECTORS + 16 * \n], xmm\n
    .endr
    mov rdi, rbx
    call engine_run

label runtime_resume
    mov rbx, gs:[AT_SELF]
    load_vectors rbx
    push qword ptr [rbx + AT_FLAGS]
    popfq
    mov rsp, REGISTER(4)
    mov ecx, [rbx + AT_IS_MASKED]
    jrcxz 1f
    lea rsi, [rbx + AT_SIGNAL_MASK]
    mov edx, 0
    set_signal_mask
1:  each_register load
    jmp qword ptr gs:[AT_DESTINATION]
label runtime_end

label runtime_call_on_stack
    mov rsp, [rdi + AT_STACK]
    call rdx

label runtime_clone
    push rbx
    push rbp
    mov rbx, rsi
    mov rbp, rsp
    mov rax, [rdi + AT_REGISTERS + 8 * 0]
    mov rsi, [rdi + AT_REGISTERS + 8 * 6]
    mov rdx, [rdi + AT_REGISTERS + 8 * 2]
    mov r10, [rdi + AT_REGISTERS + 8 * 10]
    mov r8, [rdi + AT_REGISTERS + 8 * 8]
    mov rdi, [rdi + AT_REGISTERS + 8 * 7]
    syscall
    test rax, rax
    jz 1f
    pop rbp
    pop rbx
    ret
1:  xor esi, esi /* a child that was given no stack of its own has our stack pointer */
    cmp rsp, rbp
    cmovne rsi, rsp
    mov rdi, rbx
    mov rsp, [rbx + AT_STACK]
    call engine_child

label runtime_exit
    mov dword ptr [rdi + AT_OWNER], 0
    mov dword ptr [rdi + AT_IN_USE], 0
    mov rax, rsi
    mov rdi, rdx
    syscall

label runtime_sigreturn
    mov rsp, rdi
    mov eax, SYS_rt_sigreturn
    syscall

/* The kernel leaves the alignment-check flag set for a handler, and the engine cannot run so. */
label runtime_signal
    pushfq
    push 0
    popfq
    push rax /* aligns the stack */
    push rdi
    push rsi
    push rdx
    call engine_signal
    pop rdx
    pop rsi
    pop rdi
    mov r11, rax
    pop rax
    popfq
    jmp r11

/* The registers that a caller expects to keep are all that matter at a return. */
    .globl tr_enter
tr_enter:
    .irp name, r15, r14, r13, r12, rbp, rbx
        push \name
    .endr
    mov rsi, rsp
    push rax
    call engine_enter
    add rsp, 56
    ret

/* Where the patch of sigaction() (x86/native.h) leads. Like the system call that it stands for, it
 * changes only rax, rcx and r11, and leaves the red zone alone. The C library does not need the
 * flags. */

#define RED_ZONE 128
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    .globl sigaction_entry
    .hidden sigaction_entry, sigaction_for_native_thread, sigaction_return
sigaction_entry:
    lea rsp, [rsp - RED_ZONE]
    .irp name, rdi, rsi, rdx, r8, r9, r10, rbp
        push \name
    .endr
    mov rbp, rsp
    sub rsp, 16 * 16
    and rsp, -16
    .irp n, VECTORS
        movaps [rsp + 16 * \n], xmm\n
    .endr
    call sigaction_for_native_thread
    .irp n, VECTORS
        movaps xmm\n, [rsp + 16 * \n]
    .endr
    mov rsp, rbp
    .irp name, rbp, r10, r9, r8, rdx, rsi, rdi
        pop \name
    .endr
    lea rsp, [rsp + RED_ZONE]
    jmp [rip + sigaction_return]

/* This page is all that is left of an engine that has unmapped itself. */
    .balign 4096
last_page:
    lea r8, [rip + last_page]
    mov rdi, OWN_RANGE_START
    mov rsi, r8
    sub rsi, rdi
    mov eax, SYS_munmap
    syscall
    lea rdi, [r8 + 4096]
    mov rsi, OWN_RANGE_END
    sub rsi, rdi
    mov eax, SYS_munmap
    syscall
    mov rdi, r8
    mov esi, 4096
    mov edx, READ_AND_EXECUTE
    mov eax, SYS_mprotect
    syscall
    ret

label runtime_go_native
    load_vectors rdi
    mov rsp, rsi
    mov rbx, rdi
    mov dword ptr [rbx + AT_OWNER], 0
    movzx ebp, dl
    test ebp, ebp
    jz 1f
    call last_page
1:  mov rsi, rsp
    xor edx, edx
    set_signal_mask
    test ebp, ebp
    jnz 2f
    mov dword ptr [rbx + AT_IN_USE], 0
2:  each_register load_from_frame
    lea rsp, [rsp + 8 + 8 * 16]
    popfq
    ret 128

/* If the engine cannot start, the program does, with no function for atexit() in rdx. */
    .globl tr_start
tr_start:
    mov rdx, rsp
    push rdi
    push rdi
    call engine_start
    call last_page
    pop rsi
    xor edx, edx
    ret

    .section .rodata
    .balign 8
all_signals:
    .quad -1

    .section .note.GNU-stack, "", @progbits
