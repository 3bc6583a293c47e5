# An x86-64 program of 1 + 2 * 1,000,000 + 3 instructions.
        .globl _start
        .type _start, @function
_start: mov $1000000, %ecx
1:      dec %ecx
        jnz 1b
        mov $231, %eax  # exit_group
        xor %edi, %edi
        syscall
        .size _start, . - _start
