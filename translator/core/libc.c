/* The functions of the C library that the engine, the compiler and the private copy of Zydis call.
 */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)
void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memmove(void *to, const void *from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);
size_t strlen(const char *text);
_Noreturn void abort(void);
#pragma GCC visibility pop

#define ALSO_NAMED(name, function) __asm__(".globl " #name "\n.set " #name ", " #function)

typedef unsigned long word __attribute__((aligned(1), may_alias));
typedef char chunk __attribute__((vector_size(16), aligned(1), may_alias));

void *memcpy(void *restrict to, const void *restrict from, size_t bytes) {
    size_t at = 0;
    for (; at + sizeof(chunk) <= bytes; at += sizeof(chunk))
        *(chunk *)((char *)to + at) = *(const chunk *)((const char *)from + at);
    for (; at < bytes; at++)
        ((char *)to)[at] = ((const char *)from)[at];
    return to;
}

/* Clang calls this to assign a structure. */
void *memmove(void *to, const void *from, size_t bytes) {
    bool goes_down = (uintptr_t)to < (uintptr_t)from;
    for (size_t done = 0; done < bytes; done++) {
        size_t at = goes_down ? done : bytes - 1 - done;
        ((char *)to)[at] = ((const char *)from)[at];
    }
    return to;
}

void *memset(void *to, int byte, size_t bytes) {
    size_t at = 0;
    for (chunk filler = (chunk){0} + (char)byte; at + sizeof filler <= bytes; at += sizeof filler)
        *(chunk *)((char *)to + at) = filler;
    for (; at < bytes; at++)
        ((char *)to)[at] = (char)byte;
    return to;
}

int memcmp(const void *a, const void *b, size_t bytes) {
    size_t at = 0;
    while (at + sizeof(word) <= bytes &&
           *(const word *)((const char *)a + at) == *(const word *)((const char *)b + at))
        at += sizeof(word);
    int difference = 0;
    for (; at < bytes && !difference; at++)
        difference = ((const unsigned char *)a)[at] - ((const unsigned char *)b)[at];
    return difference;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length])
        length++;
    return length;
}

void abort(void) {
    __builtin_trap();
}

ALSO_NAMED(__memcpy_chk, memcpy);
ALSO_NAMED(__memset_chk, memset);
ALSO_NAMED(__assert_fail, abort);
ALSO_NAMED(__stack_chk_fail, abort);
