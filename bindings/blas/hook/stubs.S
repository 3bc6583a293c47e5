/* The stubs, which are all made beforehand so that no code is written at run time. They change only
 * registers that a call may: r11, or x16 and x17. */
#include "binding.h"
#include "frame.h"

    .data
    .p2align 3
    .globl th_hook_entry
    .hidden th_hook_entry
th_hook_entry:
    .quad first_call

    .hidden th_hook_bindings

#ifdef __x86_64__

FUNCTION th_hook_stubs
    .set offset, 0
    .rept STUB_COUNT
    lea th_hook_bindings + offset(%rip), %r11
    jmp *th_hook_entry(%rip)
    .balign STUB_BYTES, 0xcc
    .set offset, offset + BINDING_BYTES
    .endr
END th_hook_stubs

FUNCTION first_call
    OPEN_FRAME
    call th_hook_load
    LOAD_ARGUMENTS
    CLOSE_FRAME
    jmp *th_hook_entry(%rip)
END first_call

/* The entry when there is no recorder. */
FUNCTION th_hook_pass
    LEAVE_UNCOUNTED
    jmp *(%r11)
END th_hook_pass

FUNCTION th_hook_system_call
    mov 8(%rsp), %rax
    mov %rcx, %r10
    syscall
    ret
END th_hook_system_call

#else

FUNCTION th_hook_stubs
    .set offset, 0
    .rept STUB_COUNT
    adrp x16, th_hook_bindings + offset
    add x16, x16, :lo12:th_hook_bindings + offset
    b to_entry
    .balign STUB_BYTES
    .set offset, offset + BINDING_BYTES
    .endr
to_entry:
    adrp x17, th_hook_entry
    add x17, x17, :lo12:th_hook_entry
    ldar x17, [x17]
    br x17
END th_hook_stubs

FUNCTION first_call
    OPEN_FRAME
    bl th_hook_load
    LOAD_ARGUMENTS
    CLOSE_FRAME
    b to_entry
END first_call

/* The entry when there is no recorder. */
FUNCTION th_hook_pass
    ldr x17, [x16]
    br x17
END th_hook_pass

FUNCTION th_hook_system_call
    mov x8, x6
    svc 0
    ret
END th_hook_system_call

#endif
