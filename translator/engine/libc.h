/* The functions of the C library that the engine, the compiler and the private copy of Zydis call.
 */
#pragma once

#include <stddef.h>

#pragma GCC visibility push(default)
void *memcpy(void *restrict to, const void *restrict from, size_t bytes);
void *memset(void *to, int byte, size_t bytes);
int memcmp(const void *a, const void *b, size_t bytes);
size_t strlen(const char *text);
_Noreturn void abort(void);
#pragma GCC visibility pop
