# A 32-bit program that needs no library. It prints a line and exits with 3.
    .globl _start
_start:
    mov $4, %eax
    mov $1, %ebx
    mov $line, %ecx
    mov $3, %edx
    int $0x80
    mov $1, %eax
    mov $3, %ebx
    int $0x80
line:
    .ascii "32\n"
