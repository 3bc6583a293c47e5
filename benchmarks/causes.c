/* Kernels that are each slow for one known reason. `causes` lists them with their reasons, and
 * `causes NAME` runs one as the region "kernel". */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tallyho.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* The compiler must compute the value, and may assume nothing about it afterwards. */
#define KEEP(value) __asm__ volatile("" : "+r"(value))
#define FORGET_MEMORY() __asm__ volatile("" : : : "memory")

#define KERNEL(turns, ...)                                                                         \
    do {                                                                                           \
        TALLYHO_SCOPE("kernel");                                                                   \
        for (size_t i = 0; i < (turns); i++) {                                                     \
            __VA_ARGS__;                                                                           \
        }                                                                                          \
    } while (0)

static uint64_t scramble(uint64_t value) {
    value = (value ^ value >> 31) * UINT64_C(0x7fb5d329728ea185);
    value = (value ^ value >> 27) * UINT64_C(0x81dadef4bc2dd44d);
    return value ^ value >> 33;
}

static uint64_t *words(size_t bytes, int advice) {
    uint64_t *start = aligned_alloc(2 * MIB, (bytes + 2 * MIB - 1) / (2 * MIB) * (2 * MIB));
    if (!start)
        exit(1);
    madvise(start, bytes, advice);
    for (size_t i = 0; i < bytes / sizeof *start; i++)
        start[i] = scramble(i);
    __asm__ volatile("" : : "r"(start) : "memory");
    return start;
}

static uint64_t *small_pages(size_t bytes) {
    return words(bytes, MADV_NOHUGEPAGE);
}

static double *reals(size_t count) {
    double *start = (double *)small_pages(count * sizeof *start);
    for (size_t i = 0; i < count; i++)
        start[i] = 1 + (double)(i % 13);
    return start;
}

/* ---- In the core ---- */

static void hash_bytes(void) {
    const uint8_t *bytes = (const uint8_t *)small_pages(4 * KIB);
    uint64_t hash = 0;
    KERNEL(40000000, hash = (hash ^ bytes[i % (4 * KIB)]) * UINT64_C(0x100000001b3));
    KEEP(hash);
}

static void horner(void) {
    double *terms = reals(512), sum = 0;
    KERNEL(25000000, sum = sum * 0.5 + terms[i % 512]);
    terms[0] = sum;
    FORGET_MEMORY();
}

static void atomic_count(void) {
    uint64_t *count = small_pages(64);
    KERNEL(8000000, __atomic_fetch_add(count, 1, __ATOMIC_RELAXED));
}

/* The wide load cannot take its data from the two narrow stores. */
static void failed_forwarding(void) {
    uint64_t *word = small_pages(64), value = 1;
    KERNEL(8000000, ((volatile uint32_t *)word)[0] = (uint32_t)value,
           ((volatile uint32_t *)word)[1] = 1, value = *(volatile uint64_t *)word + 1);
}

static void remainders(void) {
    uint64_t *table = small_pages(4 * KIB), divisor = 1000003, sum = 0;
    KEEP(divisor);
    KERNEL(15000000, sum += table[i % 512] % divisor);
    KEEP(sum);
}

static void quotients(void) {
    double *x = reals(512), *y = reals(512);
    KERNEL(20000000, y[i % 512] = (x[i % 512] + 1) / (x[i % 512] + 2) / x[i % 512];
           FORGET_MEMORY());
}

static void products(void) {
    uint64_t factor = 3;
    KEEP(factor);
    KERNEL(
        20000000, _Pragma("GCC unroll 12") for (int j = 0; j < 12; j++) {
            uint64_t value = i;
            KEEP(value);
            value *= factor;
            KEEP(value);
        });
}

static void mix_lanes(void) {
    uint64_t *x = small_pages(8 * KIB), *y = small_pages(8 * KIB);
    KERNEL(
        60000, for (size_t j = 0; j < 1024; j++) {
            uint64_t value = (x[j] + i) ^ (y[j] | j);
            KEEP(value);
            y[j] = value - x[j];
        });
}

/* ---- Branches and code ---- */

static void coin_tosses(void) {
    uint64_t *tosses = small_pages(MIB), heads = 0;
    KERNEL(
        10000000, if (tosses[i % (MIB / 8)] >> 7 & 1) {
            heads++;
            KEEP(heads);
        });
}

#define STEP(name, constant)                                                                       \
    static __attribute__((noinline)) uint64_t name(uint64_t value) {                               \
        return value ^ (constant);                                                                 \
    }
STEP(step_a, 1)
STEP(step_b, 2)
STEP(step_c, 3)
STEP(step_d, 4)

static void virtual_calls(void) {
    static uint64_t (*const steps[])(uint64_t) = {step_a, step_b, step_c, step_d};
    uint64_t *kinds = small_pages(MIB), value = 0;
    KERNEL(6000000, value = steps[kinds[i % (MIB / 8)] % 4](value));
    KEEP(value);
}

/* 128 KiB of code, of which each line has one jump that runs. */
static void scattered_code(void) {
#ifdef __x86_64__
    KERNEL(12000, __asm__ volatile(".rept 2048\n\tjmp 1f\n\t.balign 64\n1:\n\t.endr"));
#endif
}

/* ---- Latency ---- */

/* Links one word in each `spacing` bytes into a scattered ring. */
static void follow_ring(size_t bytes, size_t spacing, int advice, size_t steps) {
    char *start = (char *)words(bytes, advice);
    size_t count = bytes / spacing, lines = spacing / 64;
    for (size_t i = 0; i < count; i++) {
        size_t next = (i * 69069 + 12345) % count;
        *(void **)(start + i * spacing + scramble(i) % lines * 64) =
            start + next * spacing + scramble(next) % lines * 64;
    }
    void *at = start + scramble(0) % lines * 64;
    KERNEL(steps, at = *(void **)at);
    KEEP(at);
}

static void ring_in_l2(void) {
    follow_ring(256 * KIB, 64, MADV_HUGEPAGE, 10000000);
}

static void ring_in_llc(void) {
    follow_ring(8 * MIB, 64, MADV_HUGEPAGE, 1500000);
}

static void ring_in_memory(void) {
    follow_ring(256 * MIB, 64, MADV_NOHUGEPAGE, 500000);
}

static void ring_of_pages(void) {
    follow_ring(32 * MIB, 4 * KIB, MADV_NOHUGEPAGE, 3000000);
}

static void ring_of_huge_pages(void) {
    follow_ring(32 * MIB, 8 * KIB, MADV_HUGEPAGE, 8000000);
}

/* Each lookup is followed by enough work to keep the next out of the window. */
static void look_up(size_t distance) {
    enum { COUNT = 256 * MIB / 8 };
    uint64_t *table = words(256 * MIB, MADV_HUGEPAGE), sum = 0;
    KERNEL(800000, if (distance) __builtin_prefetch(&table[scramble(i + distance) % COUNT]);
           uint64_t value = table[scramble(i) % COUNT];
           _Pragma("GCC unroll 16") for (int j = 0; j < 16; j++) value = scramble(value);
           sum += value);
    KEEP(sum);
}

static void lookups(void) {
    look_up(0);
}

static void prefetched_lookups(void) {
    look_up(8);
}

/* ---- Bandwidth ---- */

static void histogram(void) {
    uint64_t *counts = small_pages(256 * MIB);
    KERNEL(5000000, counts[scramble(i) % (256 * MIB / 8)]++);
    FORGET_MEMORY();
}

static void triad(void) {
    enum { COUNT = 96 * MIB / 8 };
    double *a = reals(COUNT), *b = reals(COUNT), *c = reals(COUNT);
    KERNEL(3, for (size_t j = 0; j < COUNT; j++) a[j] = b[j] + 3 * c[j]; FORGET_MEMORY());
}

static void copy(void) {
    uint64_t *from = small_pages(128 * MIB), *to = small_pages(128 * MIB);
    KERNEL(16384, memcpy(to + i % 4096 * 4096, from + i % 4096 * 4096, 32 * KIB); FORGET_MEMORY());
}

static void one_word_a_line(void) {
    uint64_t *table = small_pages(8 * MIB), sum = 0;
    KERNEL(150, for (size_t j = 0; j < MIB; j += 8) sum += table[j]; FORGET_MEMORY());
    KEEP(sum);
}

/* A column's 256 lines would fit in level 1, but they all fall into two sets. */
static void columns(void) {
    uint64_t *table = small_pages(512 * KIB), sum = 0;
    KERNEL(200000, for (size_t row = 0; row < 256; row++) sum += table[row * 256 + i % 256];
           FORGET_MEMORY());
    KEEP(sum);
}

/* ---- Threads ---- */

static _Alignas(64) uint64_t neighbours[8];
static pthread_barrier_t barrier;

static void *count_atomically(void *count) {
    pthread_barrier_wait(&barrier);
    KERNEL(3000000, __atomic_fetch_add((uint64_t *)count, 1, __ATOMIC_RELAXED));
    return NULL;
}

static void *sum_into(void *sum) {
    pthread_barrier_wait(&barrier);
    KERNEL(20000000, *(volatile uint64_t *)sum += i);
    return NULL;
}

static void on_two_cpus(void *(*work)(void *), size_t distance) {
    pthread_t threads[2];
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0, cpu = 0; i < 2; i++, cpu++) {
        cpu_set_t own;
        while (cpu < CPU_SETSIZE && !CPU_ISSET(cpu, &allowed))
            cpu++;
        CPU_ZERO(&own);
        CPU_SET(cpu, &own);
        if (pthread_create(&threads[i], NULL, work, &neighbours[i * distance]) != 0)
            exit(1);
        pthread_setaffinity_np(threads[i], sizeof own, &own);
    }
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void one_counter(void) {
    on_two_cpus(count_atomically, 0);
}

static void neighbouring_sums(void) {
    on_two_cpus(sum_into, 4);
}

#define CAUSE(kernel, cause)                                                                       \
    { #kernel, cause, kernel }

static const struct {
    const char *name, *causes; /* any of which will do */
    void (*run)(void);
} kernels[] = {
    CAUSE(hash_bytes, "dependency"),
    CAUSE(horner, "dependency"),
    CAUSE(atomic_count, "dependency"),
    CAUSE(failed_forwarding, "dependency"),
    CAUSE(remainders, "divider"),
    CAUSE(quotients, "divider"),
    CAUSE(products, "units,work"),
    CAUSE(mix_lanes, "work"),
    CAUSE(coin_tosses, "branch"),
    CAUSE(virtual_calls, "branch"),
    CAUSE(scattered_code, "fetch"),
    CAUSE(ring_in_l2, "l2"),
    CAUSE(ring_in_llc, "llc"),
    CAUSE(ring_in_memory, "memory"),
    CAUSE(ring_of_pages, "tlb"),
    CAUSE(ring_of_huge_pages, "l2"),
    CAUSE(lookups, "memory"),
    CAUSE(prefetched_lookups, "dependency,work,units"),
    CAUSE(histogram, "memory"),
    CAUSE(triad, "memory"),
    CAUSE(copy, "memory"),
    CAUSE(one_word_a_line, "llc"),
    CAUSE(columns, "l2,tlb"),
    CAUSE(one_counter, "sharing"),
    CAUSE(neighbouring_sums, "sharing"),
};

int main(int argc, char **argv) {
    for (size_t i = 0; i < sizeof kernels / sizeof *kernels; i++) {
        if (argc == 1)
            printf("%s %s\n", kernels[i].name, kernels[i].causes);
        else if (strcmp(argv[1], kernels[i].name) == 0)
            kernels[i].run();
    }
    return 0;
}
