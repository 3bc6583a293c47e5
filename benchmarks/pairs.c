/* Ten jobs, each done slowly for one reason, and then without that reason.
 *
 *     pairs NAME slow|fast
 *
 * The job is in a function whose name ends in _slow or _fast. why.py has the reason that each
 * should get. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The compiler must compute the value, and may assume nothing about it afterwards. */
#define KEEP(value) __asm__ volatile("" : "+r"(value) : : "memory")

/* The body has `is_slow` as a constant. The two functions differ in their text, so stay apart. */
#define PAIR(name, setup, rounds)                                                                  \
    static inline __attribute__((always_inline)) void name(bool is_slow, void *data);              \
    static __attribute__((noinline)) void *name##_slow(void *data) {                               \
        for (int round = 0; round < (rounds); round++) {                                           \
            KEEP(data);                                                                            \
            name(true, data);                                                                      \
        }                                                                                          \
        return NULL;                                                                               \
    }                                                                                              \
    static __attribute__((noinline)) void *name##_fast(void *data) {                               \
        for (int round = 0; round < (rounds); round++) {                                           \
            KEEP(data);                                                                            \
            name(false, data);                                                                     \
        }                                                                                          \
        return data;                                                                               \
    }                                                                                              \
    static void run_##name(bool is_slow) {                                                         \
        setup(is_slow, is_slow ? name##_slow : name##_fast);                                       \
    }                                                                                              \
    static inline void name(bool is_slow, void *data)

typedef void *job(void *data);

enum { LARGE_WORDS = 1 << 23, SMALL_WORDS = 1 << 11, LINE_WORDS = 8, SIDE = 512 };

static uint64_t *words(size_t count) {
    uint64_t *start = aligned_alloc(64, count * sizeof *start);
    if (!start)
        exit(1);
    return memset(start, 1, count * sizeof *start);
}

static void on_reals(bool is_slow, job *run) {
    (void)is_slow;
    double *reals = (double *)words((size_t)3 * SIDE * SIDE);
    for (int i = 0; i < 3 * SIDE * SIDE; i++)
        reals[i] = 2 + i % 5;
    run(reals);
}

static void on_words(bool is_slow, job *run) {
    (void)is_slow;
    run(words(LARGE_WORDS));
}

/* Each line starts with the index of the next, in one ring: scattered, or else in order. */
static void on_ring(bool is_slow, job *run) {
    enum { LINES = LARGE_WORDS / LINE_WORDS };
    uint64_t *table = words(LARGE_WORDS);
    for (uint64_t line = 0; line < LINES; line++)
        table[line * LINE_WORDS] = (line * (is_slow ? 69069 : 1) + 1) % LINES * LINE_WORDS;
    run(table);
}

/* Half of them are odd: at random, or else the later half. */
static void on_coins(bool is_slow, job *run) {
    uint64_t *coins = words((size_t)64 * SMALL_WORDS), state = 1;
    for (size_t i = 0; i < (size_t)64 * SMALL_WORDS; i++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        coins[i] = is_slow ? state >> 63 : i >= (size_t)32 * SMALL_WORDS;
    }
    run(coins);
}

static _Alignas(128) uint64_t tallies[32];

static void on_two_threads(bool is_slow, job *run) {
    pthread_t other;
    if (pthread_create(&other, NULL, run, &tallies[is_slow ? 1 : 16]) != 0)
        exit(1);
    run(tallies);
    pthread_join(other, NULL);
}

PAIR(matmul, on_reals, 1) {
    const double *a = data, *b = a + (size_t)SIDE * SIDE;
    double *restrict c = (double *)data + (size_t)2 * SIDE * SIDE;
    for (size_t row = 0; row < SIDE; row++)
        for (size_t outer = 0; outer < SIDE; outer++)
            for (size_t inner = 0; inner < SIDE; inner++) {
                size_t column = is_slow ? outer : inner, term = is_slow ? inner : outer;
                c[row * SIDE + column] += a[row * SIDE + term] * b[term * SIDE + column];
            }
}

PAIR(chain, on_reals, 60000) {
    double *terms = data, even = 1, odd = 1;
    for (size_t i = 2; i < SMALL_WORDS; i += 4) {
        if (is_slow)
            even = even + terms[i] - terms[i + 1] + terms[i + 2] - terms[i + 3];
        else
            even += terms[i] - terms[i + 1], odd += terms[i + 2] - terms[i + 3];
    }
    terms[0] = even + odd;
}

PAIR(divide, on_reals, 200000) {
    const double *from = data, scale = from[7], inverse = 1 / scale;
    double *restrict to = (double *)data + SMALL_WORDS;
    for (size_t i = 0; i < SMALL_WORDS / 2; i++)
        to[i] = is_slow ? from[i] / scale : from[i] * inverse;
}

PAIR(branch, on_coins, 250) {
    (void)is_slow;
    uint64_t *coins = data, heads = 0;
    for (size_t i = 0; i < (size_t)64 * SMALL_WORDS; i++)
        if (coins[i]) {
            heads++;
            KEEP(heads);
        }
}

PAIR(chase, on_ring, 2) {
    uint64_t *table = data, at = 0;
    for (size_t i = 0; i < LARGE_WORDS; i += LINE_WORDS) {
        at = table[is_slow ? at : i];
        KEEP(at);
    }
}

PAIR(sharing, on_two_threads, 8000000) {
    (void)is_slow;
    __atomic_fetch_add((uint64_t *)data, 1, __ATOMIC_RELAXED);
}

PAIR(vector, on_reals, 150000) {
    typedef double two __attribute__((vector_size(16), may_alias));
    double *values = data;
    for (size_t i = 0; i < SMALL_WORDS; i += is_slow ? 1 : 2) {
        if (is_slow)
            values[i] = values[i] * 0.5 + 1;
        else
            *(two *)&values[i] = *(two *)&values[i] * 0.5 + 1;
        KEEP(i);
    }
}

PAIR(layout, on_words, 60) {
    uint64_t *fields = data, sum = 0;
    for (size_t i = 0; i < LARGE_WORDS / LINE_WORDS; i++)
        sum += fields[is_slow ? i * LINE_WORDS : i];
    KEEP(sum);
}

PAIR(malloc_pair, on_reals, 6000000) {
    char *scratch = is_slow ? malloc(3000) : data;
    KEEP(scratch);
    if (is_slow)
        free(scratch);
}

PAIR(random_pair, on_words, 3) {
    uint64_t *table = data, sum = 0, step = is_slow ? 2654435761 : 1;
    KEEP(step);
    for (uint64_t i = 0; i < LARGE_WORDS; i++)
        sum += table[i * step % LARGE_WORDS];
    KEEP(sum);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(bool is_slow);
    } pairs[] = {{"matmul", run_matmul},     {"chain", run_chain},   {"divide", run_divide},
                 {"branch", run_branch},     {"chase", run_chase},   {"sharing", run_sharing},
                 {"vector", run_vector},     {"layout", run_layout}, {"malloc", run_malloc_pair},
                 {"random", run_random_pair}};
    for (size_t i = 0; argc == 3 && i < sizeof pairs / sizeof *pairs; i++) {
        if (strcmp(argv[1], pairs[i].name) == 0) {
            pairs[i].run(strcmp(argv[2], "slow") == 0);
            return 0;
        }
    }
    fputs("usage: pairs NAME slow|fast\n", stderr);
    return 2;
}
