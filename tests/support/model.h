/* For tests of the cache and branch models. */
#pragma once

#include "markers.h"
#include "support/sets.h"
#include "support/translation.h"

/* 64 sets of 8 ways in each level 1 cache, 512 of 8 in L2, 2,048 of 16 in the last, and 16 of 4 in
 * the TLB. */
#define GEOMETRY "l1d=32K/8,l1i=32K/8,l2=256K/8,llc=2M/16,dtlb=64/4"

/* Like open_translated(). `geometry` may be NULL. */
tallyho_counters *open_modelled(const char *events, const char *geometry);

enum { MODEL_MEMORY_BYTES = 64 << 20 };

/* Zeros, at a multiple of their size and below 4 GB. */
char *model_memory(void);

/* Code that empties the model before and after its work, with the request in its first argument.
 * What reading the counters adds is then the same for any work, and can be taken away. */
typedef void cold_code(uint64_t request, char *memory, uint64_t a, uint64_t b, uint64_t c);

#ifdef __x86_64__
/* The body has the memory in r8 and the arguments in r9, r10 and r11. It may change those, and rax,
 * rcx, rdx, rsi and rdi. Its first 40 bytes share a line with what any body fetches. */
#define COLD_CODE(name, body)                                                                      \
    cold_code name;                                                                                \
    __asm__(".text\n.intel_syntax noprefix\n.p2align 6\n" #name ":\n"                              \
            "push rbx; mov ebx, edi; mov r11, r8; mov r8, rsi; mov r9, rdx; mov r10, rcx\n"        \
            ".p2align 6\n" TR_SPELLED(TR_MARKER_BYTES) "\n" body "\nmov edi, ebx\n" TR_SPELLED(    \
                TR_MARKER_BYTES) "\npop rbx; ret\n.att_syntax\n")
#else
#define COLD_CODE(name, body) static cold_code *const name = NULL
#endif

struct cold_run {
    const char *geometry;
    cold_code *code;
    uint64_t a, b, c;
};

/* What the work adds to each of `events`, beyond what an empty body does. */
void count_cold(struct cold_run run, const char *events, uint64_t *counts);

struct figure {
    const char *event; /* NULL ends the list */
    uint64_t value;
};

/* Counts all the events at once, and then each alone. */
void assert_figures_at(struct cold_run run, const struct figure *figures, int line);

#define assert_figures(run, ...)                                                                   \
    assert_figures_at(run, (const struct figure[]){__VA_ARGS__, {0}}, __LINE__)
