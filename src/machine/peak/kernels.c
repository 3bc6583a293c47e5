/* All in assembly, so that neither compiler flags nor sanitizers change it.
 *
 * A core is kept full by as many independent chains as its pipes times their latency: at most 10 on
 * x86-64 and 24 on arm64. Every operand is zero, which is never denormal, raises no exception and
 * draws the least power, so that no real code runs at a higher clock rate. */
#include "machine/peak/kernels.h"

#include <pthread.h>
#include <string.h>

#define EACH(numbers, text) ".irp n," numbers "\n\t" text "\n\t.endr\n\t"

#define FIRST_14 "0,1,2,3,4,5,6,7,8,9,10,11,12,13"
#define FIRST_16 FIRST_14 ",14,15"
#define FIRST_30 FIRST_16 ",16,17,18,19,20,21,22,23,24,25,26,27,28,29"
#define FIRST_32 FIRST_30 ",30,31"

#define LOW_16(r)                                                                                  \
    r "0", r "1", r "2", r "3", r "4", r "5", r "6", r "7", r "8", r "9", r "10", r "11", r "12",  \
        r "13", r "14", r "15"
#define HIGH_16(r)                                                                                 \
    r "16", r "17", r "18", r "19", r "20", r "21", r "22", r "23", r "24", r "25", r "26",        \
        r "27", r "28", r "29", r "30", r "31"

static bool always(void) {
    return true;
}

// clang-format off
#ifdef __x86_64__
#include <cpuid.h>

#define COMPUTE(name, before, turn, after, ...)                                                    \
    static void name(uint64_t turns) {                                                             \
        __asm__ volatile(before ".p2align 6\n1:\n\t" turn "sub $1, %0\n\tjnz 1b\n\t" after         \
                         : "+r"(turns) : : "cc", __VA_ARGS__);                                     \
    }

#define READ(name, loads, after)                                                                   \
    static void name(const char *start, size_t bytes) {                                            \
        __asm__ volatile(".p2align 6\n1:\n\t" loads "add %2, %0\n\tcmp %1, %0\n\tjb 1b\n\t" after  \
                         : "+&r"(start) : "r"(start + bytes), "i"(READ_UNIT)                       \
                         : "cc", "memory", LOW_16("xmm"));                                         \
    }

/* Without fused instructions, 8 chains multiply and 8 add. They alternate, to share the ports. */
#define FIRST_8 "0,1,2,3,4,5,6,7"
#define PAIRS(pair)                                                                                \
    pair("0", "8") pair("1", "9") pair("2", "10") pair("3", "11")                                  \
    pair("4", "12") pair("5", "13") pair("6", "14") pair("7", "15")
#define SSE2(operation, n) operation " %%xmm" n ", %%xmm" n "\n\t"
#define AVX(operation, n) operation " %%ymm" n ", %%ymm" n ", %%ymm" n "\n\t"
#define SSE2_DOUBLE(a, b) SSE2("mulpd", a) SSE2("addpd", b)
#define SSE2_SINGLE(a, b) SSE2("mulps", a) SSE2("addps", b)
#define AVX_DOUBLE(a, b) AVX("vmulpd", a) AVX("vaddpd", b)
#define AVX_SINGLE(a, b) AVX("vmulps", a) AVX("vaddps", b)

#define ZERO_XMM EACH(FIRST_16, "xorps %%xmm\\n, %%xmm\\n")
COMPUTE(sse2_double, ZERO_XMM, PAIRS(SSE2_DOUBLE), "", LOW_16("xmm"))
COMPUTE(sse2_single, ZERO_XMM, PAIRS(SSE2_SINGLE), "", LOW_16("xmm"))
COMPUTE(avx_double, "vzeroall\n\t", PAIRS(AVX_DOUBLE), "vzeroupper", LOW_16("xmm"))
COMPUTE(avx_single, "vzeroall\n\t", PAIRS(AVX_SINGLE), "vzeroupper", LOW_16("xmm"))

#define FMA(operation) EACH(FIRST_14, operation " %%ymm14, %%ymm15, %%ymm\\n")
COMPUTE(avx2_double, "vzeroall\n\t", FMA("vfmadd231pd"), "vzeroupper", LOW_16("xmm"))
COMPUTE(avx2_single, "vzeroall\n\t", FMA("vfmadd231ps"), "vzeroupper", LOW_16("xmm"))

#define WITH_AVX512 __attribute__((target("avx512f")))
#define ZERO_ZMM EACH(FIRST_32, "vpxord %%zmm\\n, %%zmm\\n, %%zmm\\n")
#define FMA512(operation) EACH(FIRST_30, operation " %%zmm30, %%zmm31, %%zmm\\n")
WITH_AVX512
COMPUTE(avx512_double, ZERO_ZMM, FMA512("vfmadd231pd"), "vzeroupper", LOW_16("xmm"), HIGH_16("xmm"))
WITH_AVX512
COMPUTE(avx512_single, ZERO_ZMM, FMA512("vfmadd231ps"), "vzeroupper", LOW_16("xmm"), HIGH_16("xmm"))

READ(sse2_read, EACH(FIRST_32, "movaps \\n*16(%0), %%xmm0"), "")
READ(avx_read, EACH(FIRST_16, "vmovaps \\n*32(%0), %%ymm\\n"), "vzeroupper")
READ(avx512_read, EACH(FIRST_8, "vmovaps \\n*64(%0), %%zmm\\n"), "vzeroupper")
// clang-format on

/* The registers that the kernel saves, from XCR0. */
enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6 };

/* Asked only once, since each cpuid leaves a virtual machine. Not __builtin_cpu_supports(), which
 * would ask at the start of every program. */
static struct { unsigned basic, extended, saved; } features;

static void ask_features(void) {
    unsigned a, b, c, d;
    __cpuid(1, a, b, features.basic, d);
    __get_cpuid_count(7, 0, &a, &features.extended, &c, &d);
    if (features.basic & bit_OSXSAVE)
        __asm__ volatile("xgetbv" : "=a"(features.saved), "=d"(d) : "c"(0));
}

static bool has(unsigned basic, unsigned extended, unsigned saved) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, ask_features);
    return (features.basic & basic) == basic && (features.extended & extended) == extended &&
           (features.saved & saved) == saved;
}

static bool has_avx(void) {
    return has(bit_AVX, 0, SAVES_YMM);
}

static bool has_avx2(void) {
    return has(bit_AVX | bit_FMA, bit_AVX2, SAVES_YMM);
}

static bool has_avx512(void) {
    return has(bit_AVX, bit_AVX512F, SAVES_ZMM);
}

/* Flops are instructions, times lanes, times 2 if fused. */
const struct th_kernel th_kernels[] = {
    {"sse2", always, {sse2_double, sse2_single}, {16 * 2, 16 * 4}, sse2_read},
    {"avx", has_avx, {avx_double, avx_single}, {16 * 4, 16 * 8}, avx_read},
    {"avx2-fma", has_avx2, {avx2_double, avx2_single}, {14 * 4 * 2, 14 * 8 * 2}, avx_read},
    {"avx512", has_avx512, {avx512_double, avx512_single}, {30 * 8 * 2, 30 * 16 * 2}, avx512_read},
    {0},
};

/* On Intel's later cores each clflush waits for the one before. */
void th_evict(const char *start, size_t bytes) {
    bool can_overlap = has(0, bit_CLFLUSHOPT, 0);
    for (const char *line = start; line < start + bytes; line += 64) {
        if (can_overlap)
            __asm__ volatile("clflushopt (%0)" : : "r"(line) : "memory");
        else
            __asm__ volatile("clflush (%0)" : : "r"(line) : "memory");
    }
    __asm__ volatile("mfence" : : : "memory");
}
#else
// clang-format off
#define COMPUTE(name, lanes)                                                                       \
    static void name(uint64_t turns) {                                                             \
        __asm__ volatile(EACH(FIRST_32, "movi v\\n\\().2d, #0") ".p2align 6\n1:\n\t"               \
                         EACH(FIRST_30, "fmla v\\n\\()." lanes ", v30." lanes ", v31." lanes)      \
                         "subs %0, %0, #1\n\tb.ne 1b"                                              \
                         : "+r"(turns) : : "cc", LOW_16("v"), HIGH_16("v"));                       \
    }

COMPUTE(neon_double, "2d")
COMPUTE(neon_single, "4s")

static void neon_read(const char *start, size_t bytes) {
    __asm__ volatile(".p2align 6\n1:\n\t" EACH(FIRST_16, "ldp q0, q1, [%0, #\\n*32]")
                     "add %0, %0, %2\n\tcmp %0, %1\n\tb.lo 1b"
                     : "+&r"(start) : "r"(start + bytes), "I"(READ_UNIT)
                     : "cc", "memory", "v0", "v1");
}
// clang-format on

/* Flops are instructions, times lanes, times 2. */
const struct th_kernel th_kernels[] = {
    {"neon", always, {neon_double, neon_single}, {30 * 2 * 2, 30 * 4 * 2}, neon_read},
    {0},
};

void th_evict(const char *start, size_t bytes) {
    uint64_t cache_type;
    __asm__("mrs %0, ctr_el0" : "=r"(cache_type));
    size_t line_bytes = (size_t)4 << (cache_type >> 16 & 0xf);
    for (const char *line = start; line < start + bytes; line += line_bytes)
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
    __asm__ volatile("dsb sy" : : : "memory");
}
#endif

const struct th_kernel *th_kernel_widest(void) {
    const struct th_kernel *widest = th_kernels;
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++)
        widest = kernel->is_usable() ? kernel : widest;
    return widest;
}

const struct th_kernel *th_kernel_named(const char *name) {
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++)
        if (strcmp(kernel->name, name) == 0)
            return kernel;
    return NULL;
}
