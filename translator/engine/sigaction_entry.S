/* Where the jump of sigaction_patch.h leads. Like the system call that it stands for, it changes
 * only rax, rcx and r11, and leaves the red zone alone. The C library does not need the flags. */
    .intel_syntax noprefix

#define RED_ZONE 128
#define VECTORS 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15

    .text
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

    .section .note.GNU-stack, "", @progbits
