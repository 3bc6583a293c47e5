/* The one wrapper of all routines. It hands on every register that may hold an argument or a result,
 * so it need not know their types. Unwinders can pass through it.
 *
 *     th_call_begin(frame), which sets `words`
 *     if words < 0: jump to the real function, as if we had not been here
 *     copy so many words of arguments to the top of the stack, and call it
 *     th_call_end(frame)
 *
 * `words` is even, which keeps the stack aligned. */
#include "frame.h"

    .globl th_wrapper_return
    .hidden th_wrapper_return

#ifdef __x86_64__

FUNCTION th_wrapper, tallyho_uncounted
    OPEN_FRAME
    mov %rsp, %rdi
    call th_call_begin
    mov FRAME_STACK_WORDS(%rsp), %rax
    test %rax, %rax
    js 3f
    jz 2f
1:  push 8(%rbp, %rax, 8)
    push (%rbp, %rax, 8)
    sub $2, %rax
    jnz 1b
2:  LOAD_ARGUMENTS
    LEAVE_UNCOUNTED
    call *(%r11)
th_wrapper_return:
    mov %rax, IN_FRAME(FRAME_RESULTS)
    mov %rdx, IN_FRAME(FRAME_RESULTS + 8)
    movsd %xmm0, IN_FRAME(FRAME_RESULTS + 16)
    movsd %xmm1, IN_FRAME(FRAME_RESULTS + 24)
    lea IN_FRAME(0), %rdi
    call th_call_end
    mov IN_FRAME(FRAME_RESULTS), %rax
    mov IN_FRAME(FRAME_RESULTS + 8), %rdx
    movsd IN_FRAME(FRAME_RESULTS + 16), %xmm0
    movsd IN_FRAME(FRAME_RESULTS + 24), %xmm1
    .cfi_remember_state
    CLOSE_FRAME
    ret
    .cfi_restore_state
3:  LOAD_ARGUMENTS
    CLOSE_FRAME
    LEAVE_UNCOUNTED
    jmp *(%r11)
END th_wrapper

#else

FUNCTION th_wrapper
    OPEN_FRAME
    mov x0, sp
    bl th_call_begin
    ldr x0, [sp, FRAME_STACK_WORDS]
    tbnz x0, 63, 3f
    cbz x0, 2f
1:  add x9, x29, x0, lsl 3
    ldp x10, x11, [x9]
    stp x10, x11, [sp, -16]!
    subs x0, x0, 2
    b.ne 1b
2:  LOAD_ARGUMENTS
    ldr x17, [x16]
    blr x17
th_wrapper_return:
    stp x0, x1, IN_FRAME(FRAME_RESULTS)
    stp d0, d1, IN_FRAME(FRAME_RESULTS + 16)
    sub x0, x29, FRAME_BYTES
    bl th_call_end
    ldp x0, x1, IN_FRAME(FRAME_RESULTS)
    ldp d0, d1, IN_FRAME(FRAME_RESULTS + 16)
    .cfi_remember_state
    CLOSE_FRAME
    ret
    .cfi_restore_state
3:  LOAD_ARGUMENTS
    CLOSE_FRAME
    ldr x17, [x16]
    br x17
END th_wrapper

#endif
