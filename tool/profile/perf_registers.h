/* The user registers in a sample. They come in the order of their bits, from asm/perf_regs.h. */
#pragma once

#include "symbols/unwind.h"

#ifdef __x86_64__
/* ax, bx, cx, dx, si, di, bp, sp and ip; then r8 to r15. */
#define SAMPLED_REGISTERS UINT64_C(0xff01ff)
enum { SAMPLED_REGISTER_COUNT = 17, SAMPLED_PC = 8 };

static inline size_t th_dwarf_number(size_t position) {
    static const uint8_t numbers[] = {0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[position];
}
#else
/* x0 to x30, sp and pc. */
#define SAMPLED_REGISTERS UINT64_C(0x1ffffffff)
enum { SAMPLED_REGISTER_COUNT = 33, SAMPLED_PC = 32 };

static inline size_t th_dwarf_number(size_t position) {
    return position;
}
#endif
