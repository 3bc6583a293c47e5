#include "machine/known_loop.h"

#include "machine/clock.h"

/* The loads and the stores use different words, so that no core can rename them away. */
void th_known_loop(uint64_t turns) {
    uint64_t words[8] = {0};
#ifdef __x86_64__
    __asm__ volatile("xorps %%xmm0, %%xmm0\n\t"
                     "xorps %%xmm1, %%xmm1\n\t"
                     ".p2align 6\n"
                     "1:\n\t"
                     "mov (%1), %%r8\n\t"
                     "mov 8(%1), %%r9\n\t"
                     "mov 16(%1), %%r8\n\t"
                     "mov 24(%1), %%r9\n\t"
                     "mov %%r8, 32(%1)\n\t"
                     "addss %%xmm0, %%xmm0\n\t"
                     "addpd %%xmm1, %%xmm1\n\t"
                     "mov %%r9, 56(%1)\n\t"
                     "sub $1, %0\n\t"
                     "jc 3f\n\t"
                     "jmp 2f\n"
                     "2:\n\t"
                     "nop\n\t"
                     "jnz 1b\n"
                     "3:"
                     : "+r"(turns)
                     : "r"(words)
                     : "r8", "r9", "xmm0", "xmm1", "cc", "memory");
#else
    __asm__ volatile("movi v0.2d, #0\n\t"
                     "movi v1.2d, #0\n\t"
                     ".p2align 6\n"
                     "1:\n\t"
                     "ldr x8, [%1]\n\t"
                     "ldr x9, [%1, #8]\n\t"
                     "ldr x8, [%1, #16]\n\t"
                     "ldr x9, [%1, #24]\n\t"
                     "str x8, [%1, #32]\n\t"
                     "fadd s0, s0, s0\n\t"
                     "fadd v1.2d, v1.2d, v1.2d\n\t"
                     "str x9, [%1, #56]\n\t"
                     "subs %0, %0, #1\n\t"
                     "b.lo 3f\n\t"
                     "b 2f\n"
                     "2:\n\t"
                     "nop\n\t"
                     "b.ne 1b\n"
                     "3:"
                     : "+r"(turns)
                     : "r"(words)
                     : "x8", "x9", "v0", "v1", "cc", "memory");
#endif
}

static void evict(const volatile void *line) {
#ifdef __x86_64__
    __asm__ volatile("clflush (%0)\n\tmfence" : : "r"(line) : "memory");
#else
    __asm__ volatile("dc civac, %0\n\tdsb ish" : : "r"(line) : "memory");
#endif
}

void th_provoke_events(void) {
    enum { LINES = 32, LINE_BYTES = 64 };
    volatile char lines[LINES][LINE_BYTES] = {0};
    for (size_t i = 0; i < LINES; i++)
        evict(lines[i]);

    /* Scattered loads defeat the prefetcher, and loops of random length the branch predictor,
     * which would learn them if every call had the same ones. */
    uint32_t random = (uint32_t)th_counter_ticks();
    for (size_t i = 0; i < (size_t)2 * LINES; i++) {
        random = random * 1664525 + 1013904223 + (uint32_t)lines[(random >> 16) % LINES][0];
        th_known_loop(1 + (random >> 28));
    }
}
