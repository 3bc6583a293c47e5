/* Loops with one cause each, for the tests of `why`. They are in assembly, so that no compiler or
 * sanitizer changes them, and a comment marks the line that each should be found at. */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define KERNEL(name) static __attribute__((noinline)) void name(void)

#ifdef __x86_64__

/* rsi starts at `data`, and rcx counts down. */
#define LOOP(turns, data, before, body)                                                            \
    do {                                                                                           \
        uint64_t left_ = (turns);                                                                  \
        void *at_ = (data);                                                                        \
        __asm__ volatile("xorps %%xmm0, %%xmm0; xorps %%xmm1, %%xmm1; " before "\n"                \
                         ".p2align 5\n1: " body "\n dec %%rcx; jnz 1b"                             \
                         : "+c"(left_), "+S"(at_)                                                  \
                         :                                                                         \
                         : "rax", "rdx", "r8", "xmm0", "xmm1", "memory", "cc");                    \
    } while (0)

enum { WORDS = 1 << 20 };
static _Alignas(4096) uint64_t table[WORDS];
static _Alignas(64) uint64_t neighbours[8];

// clang-format off
KERNEL(sum_in_turn) {
    LOOP(300000, table, "", "addsd (%%rsi), %%xmm0; addsd 8(%%rsi), %%xmm0"); /* chain */
}

KERNEL(take_remainders) {
    LOOP(100000, table, "mov $7, %%r8d", "mov %%ecx, %%eax; xor %%edx, %%edx; div %%r8d"); /* divider */
}

KERNEL(add_quotients) {
    LOOP(100000, table, "", "xorps %%xmm1, %%xmm1; divsd (%%rsi), %%xmm1; mulsd %%xmm1, %%xmm1; addsd %%xmm1, %%xmm0");
}

KERNEL(toss_coins) {
    LOOP(100000, table, "mov $1, %%eax; mov $6364136223846793005, %%r8", "imul %%r8, %%rax; inc %%rax; js 2f; nop\n2:"); /* branch */
}

KERNEL(scale_singly) {
    LOOP(500000, table, "", "movss (%%rsi), %%xmm0; mulss %%xmm1, %%xmm0; addss %%xmm1, %%xmm0; movss %%xmm0, 64(%%rsi); nop; nop; nop; nop"); /* scalar */
}

KERNEL(walk_columns) {
    LOOP(200000, table, "", "movzbl %%cl, %%eax; not %%al; shl $11, %%eax; mov (%%rsi,%%rax), %%edx"); /* stride */
}

KERNEL(read_one_field) {
    LOOP(WORDS / 8, table, "", "mov (%%rsi), %%rax; add $64, %%rsi"); /* bandwidth */
}

KERNEL(follow_links) {
    LOOP(WORDS / 8, table, "", "mov (%%rsi), %%rsi"); /* latency */
}

static pthread_barrier_t both;

static __attribute__((noinline)) void *count_hits(void *unused) {
    pthread_barrier_wait(&both);
    LOOP(1000000, &neighbours[0], "", "lock incq (%%rsi)"); /* sharing */
    pthread_barrier_wait(&both);
    return unused;
}

KERNEL(count_misses) {
    pthread_barrier_wait(&both);
    LOOP(1000000, &neighbours[1], "", "lock incq (%%rsi)"); /* other writer */
    pthread_barrier_wait(&both);
}
// clang-format on

static void stream(void) {
    for (int round = 0; round < 8; round++)
        read_one_field();
}

static __attribute__((no_sanitize("address", "undefined"))) void chase(void) {
    for (uint64_t line = 0; line < WORDS / 8; line++)
        table[8 * line] = (uintptr_t)&table[8 * ((line * 69069 + 1) % (WORDS / 8))];
    follow_links();
}

static void share(void) {
    pthread_t other;
    pthread_barrier_init(&both, NULL, 2);
    if (pthread_create(&other, NULL, count_hits, NULL) != 0)
        exit(1);
    count_misses();
    pthread_join(other, NULL);
}

KERNEL(borrow_often) {
    for (int i = 0; i < 20000; i++) {
        void *volatile scratch = malloc(2000); /* allocator */
        free(scratch);
    }
}

KERNEL(measure_often) {
    static char text[2000];
    size_t (*volatile length)(const char *) = strlen;
    memset(text, 'a', sizeof text - 1);
    for (int i = 0; i < 200000; i++)
        length(text);
}

KERNEL(call_through_stub) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < 2000000; i++)
        sum += (htonl)(i);
    table[0] = sum;
}

int main(int argc, char **argv) {
    static const struct {
        const char *kind;
        void (*run)(void);
    } kernels[] = {
        {"chain", sum_in_turn},       {"divider", take_remainders}, {"branch", toss_coins},
        {"scalar", scale_singly},     {"stride", walk_columns},     {"bandwidth", stream},
        {"latency", chase},           {"sharing", share},           {"allocator", borrow_often},
        {"quotients", add_quotients}, {"library", measure_often},   {"stub", call_through_stub}};
    for (size_t i = 0; argc == 2 && i < sizeof kernels / sizeof *kernels; i++)
        if (strcmp(argv[1], kernels[i].kind) == 0)
            kernels[i].run();
    return 0;
}

#else

int main(void) {
    return 0;
}

#endif
