/* allocates SCENE ROUNDS: makes allocations whose number, bytes and peak it knows, and prints them.
 * With 0 rounds it makes only those of the C library. With OWN_ALLOCATOR it has a malloc() of its
 * own, which signal handlers can call. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MIB = 1 << 20 };

static _Atomic size_t allocations, bytes;
static size_t peak;
static int rounds;
static volatile size_t too_much = SIZE_MAX / 2;

static void *tallied(void *block, size_t size) {
    if (!block)
        abort();
    allocations++;
    bytes += size;
    return block;
}

static void *take(size_t size) {
    return tallied(malloc(size), size);
}

/* The last block is the largest, so any that seems not to have been freed shows in the peak. */
static void end_with_peak(void) {
    if (rounds)
        free(take(peak = 16 * MIB));
}

static void report(void) {
    char line[80];
    int length = snprintf(line, sizeof line, "%zu %zu %zu\n", allocations, bytes, peak);
    if (write(STDOUT_FILENO, line, (size_t)length) != length)
        abort();
}

#ifdef OWN_ALLOCATOR
static void (*volatile inside_malloc)(void);

static void *carve(size_t size, size_t alignment) {
    static char pool[256 * MIB];
    static _Atomic size_t used;
    if (size > sizeof pool)
        return NULL;
    char *block = pool + (used += size + alignment + sizeof size) - size;
    block -= (uintptr_t)block % alignment;
    ((size_t *)block)[-1] = size;
    return block;
}

void *memalign(size_t alignment, size_t size) {
    return carve(size, alignment);
}

void *malloc(size_t size) {
    void (*call)(void) = inside_malloc;
    inside_malloc = NULL;
    if (call)
        call();
    return memalign(16, size + 8);
}

void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size) {
    return (*block = memalign(alignment, size)) ? 0 : 12;
}

void *calloc(size_t count, size_t size) {
    return __builtin_mul_overflow(count, size, &size) ? NULL : malloc(size);
}

void free(void *block) {
    __asm__ volatile("" : : "r"(block));
}

void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    if (block && old) {
        size_t old_size = ((size_t *)old)[-1];
        memcpy(block, old, size < old_size ? size : old_size);
        free(old);
    }
    return block;
}

static sigjmp_buf outside;

static void jump_out(void) {
    siglongjmp(outside, 1);
}

static void signal_self(void) {
    raise(SIGUSR1);
}

static void signal_and_leave(void) {
    raise(SIGUSR2);
}

static void on_signal(int number) {
    free(take(7));
    if (number == SIGUSR2)
        jump_out();
}

static __attribute__((noinline)) void take_deeper(void) {
    volatile char room[4096] = {0};
    free(take(11 + (size_t)room[0]));
}

static void escapes(void) {
    for (volatile int i = 0; i < 2 * rounds; i++) {
        inside_malloc = i % 2 ? jump_out : signal_and_leave;
        if (!sigsetjmp(outside, 1))
            take(1000);
        take_deeper();
        inside_malloc = signal_self;
        free(take(100));
    }
}

static void alarms(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 40}, {0, 40}}, NULL);
    for (int i = 0; i < 1000 * rounds; i++)
        free(tallied(realloc(take(3), 5), 5));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* The handlers' stack is above the program's. */
static void signals(void) {
    char stack[1 << 16];
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    alarms();
    escapes();
    sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL);
    escapes();
    end_with_peak();
}
#endif

static void kinds(void) {
    for (int i = 0; i < rounds; i++) {
        void *aligned, *grown = tallied(realloc(NULL, 10), 10);
        free(take(100));
        free(tallied(calloc(7, 9), 63));
        free(tallied(aligned_alloc(64, 128), 128));
        free(tallied(memalign(256, 33), 33));
        free(tallied(posix_memalign(&aligned, 32, 55) ? NULL : aligned, 55));
        free(tallied(strdup("four"), 5));
        grown = tallied(realloc(grown, 5000), 5000);
        grown = tallied(reallocarray(grown, 3, 20), 60);
        if (malloc(too_much) || calloc(too_much, 4) || realloc(grown, too_much) ||
            reallocarray(grown, too_much + 1, 2) || posix_memalign(&aligned, 64, too_much) == 0)
            abort();
        free(grown);
        free(NULL);
    }
    end_with_peak();
}

/* A block that is resized is not live twice, and one that fails to be is still live. */
static void resizes(void) {
    enum { BLOCKS = 50000, LARGE = 4 * MIB };
    static void *blocks[BLOCKS];
    if (!rounds)
        return;
    for (size_t i = 0; i < BLOCKS; i++)
        blocks[i] = take(24);
    for (size_t i = 0; i < BLOCKS; i += 2)
        free(blocks[i]);
    if (realloc(blocks[1], too_much))
        abort();
    free(tallied(realloc(take(LARGE / 2), LARGE), LARGE));
    peak = BLOCKS / 2 * 24 + LARGE;
}

enum { PAIRS = 2, SLOTS = 4096 };
static void *_Atomic rings[PAIRS][SLOTS];

static void *produce(void *ring) {
    for (int i = 0; i < 1000 * rounds; i++) {
        void *_Atomic *slot = (void *_Atomic *)ring + i % SLOTS;
        while (*slot)
            sched_yield();
        *slot = take(40 + (size_t)i % 50);
    }
    return NULL;
}

static void *consume(void *ring) {
    for (int i = 0; i < 1000 * rounds; i++) {
        void *_Atomic *slot = (void *_Atomic *)ring + i % SLOTS;
        while (!*slot)
            sched_yield();
        free(i % 3 ? *slot : tallied(realloc(*slot, 200), 200));
        *slot = NULL;
    }
    return NULL;
}

static void threads(void) {
    pthread_t all[2 * PAIRS];
    for (size_t i = 0; i < 2 * PAIRS; i++)
        pthread_create(&all[i], NULL, i % 2 ? produce : consume, rings[i / 2]);
    for (size_t i = 0; i < 2 * PAIRS; i++)
        pthread_join(all[i], NULL);
    end_with_peak();
}

/* The largest heap is the child's, with the block that it inherits. */
static void forks(void) {
    if (!rounds)
        return;
    void *kept = take(MIB), *dropped = take(MIB);
    if (fork() == 0) {
        free(dropped);
        _exit(!malloc(4 * MIB));
    }
    wait(NULL);
    tallied(kept, 4 * MIB);
    free(take(2 * MIB));
    peak = 5 * MIB;
}

/* Its library has mi_malloc() and mi_free(), and is deleted as soon as it is loaded. */
static void loads(void) {
    void *library = dlopen("./libpool.so", RTLD_NOW);
    void *(*allocate)(size_t) = dlsym(library, "mi_malloc");
    void (*release)(void *) = dlsym(library, "mi_free");
    if (rounds)
        unlink("libpool.so");
    for (int i = 0; i < rounds; i++)
        release(tallied(allocate(300), 300));
    dlclose(library);
}

static void killed(void) {
    end_with_peak();
    report();
    raise(SIGKILL);
}

static void *pass_on(size_t size) {
    return malloc(size);
}

static void *(*volatile passer)(size_t) = pass_on;

static void *keep_small(void) {
    return tallied(passer(1000), 1000);
}

/* With optimisation, pass_on() jumps to malloc(). */
static void parts(void) {
    free(take(MIB));
    for (int i = 0; i < rounds; i++)
        keep_small();
}

static char *copy_of(const char *text) {
    return strdup(text);
}

/* Stores to each block a known number of times. */
static void stores(void) {
    volatile long *table = calloc(100000, sizeof *table); /* the table's line */
    for (int i = 0; i < 100000; i++)
        table[i] = i;
    for (int i = 0; i < 300; i++) {
        volatile long *node = malloc(24); /* the nodes' line */
        node[0] = node[2] = i;
        free((void *)node);
        volatile char *copy = copy_of("a text of some length");
        copy[0] = 0;
        free((void *)copy);
    }
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"kinds", kinds},     {"resizes", resizes}, {"threads", threads},
                  {"forks", forks},     {"loads", loads},     {"killed", killed},
#ifdef OWN_ALLOCATOR
                  {"signals", signals},
#endif
                  {"parts", parts},     {"stores", stores}};
    rounds = atoi(argv[argc - 1]);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    report();
}
