/* A loop of known length that owes nothing to the library's own. */
#pragma once

#include <stdint.h>

enum { SPIN_INSTRUCTIONS = 5 }; /* in one turn */

static inline __attribute__((always_inline)) void spin(uint64_t turns) {
#ifdef __x86_64__
    __asm__ volatile("1: nop; nop; nop; dec %0; jnz 1b" : "+r"(turns) : : "cc");
#else
    __asm__ volatile("1: nop; nop; nop; subs %0, %0, #1; b.ne 1b" : "+r"(turns) : : "cc");
#endif
}
