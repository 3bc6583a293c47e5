/* Programs for Callgrind and for what stands in for it. The requests come from Valgrind's own
 * header. Each function whose name starts with "part_" runs the same on any CPU. */
#include "scenarios.h"

#if defined(__x86_64__) && __has_include(<valgrind/callgrind.h>)
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/wait.h>
#include <valgrind/callgrind.h>

/* Valgrind has a header for these only from 3.22 on. */
#define CACHEGRIND_REQUEST(number)                                                                 \
    VALGRIND_DO_CLIENT_REQUEST_STMT(VG_USERREQ_TOOL_BASE('C', 'G') + (number), 0, 0, 0, 0, 0)

#define PART __attribute__((noinline, no_sanitize("address", "thread", "undefined")))

/* Each call is 2 * turns + 2 instructions. */
#define LOOP(name, turns)                                                                          \
    void name(void);                                                                               \
    __asm__(".pushsection .text; .type " #name ", @function\n" #name ": mov $" #turns ", %ecx\n"   \
            "1: dec %ecx; jnz 1b; ret\n.size " #name ", . - " #name "; .popsection")

LOOP(part_one, 499);
LOOP(part_two, 999);
LOOP(part_three, 1499);

static void ask(void) {
    printf("%u\n", RUNNING_ON_VALGRIND);
}

static void describe_cpu(void) {
    printf("%d %d %d %d %ld %ld\n", !!__builtin_cpu_supports("avx2"),
           !!__builtin_cpu_supports("avx512f"), !!__builtin_cpu_supports("aes"),
           !!__builtin_cpu_is("haswell"), sysconf(_SC_LEVEL1_DCACHE_SIZE),
           sysconf(_SC_LEVEL3_CACHE_SIZE));
}

static void toggle(void) {
    part_one();
    CALLGRIND_TOGGLE_COLLECT;
    part_two();
    CALLGRIND_TOGGLE_COLLECT;
    part_three();
}

static void instrument(void) {
    part_one();
    CALLGRIND_START_INSTRUMENTATION;
    part_two();
    CALLGRIND_STOP_INSTRUMENTATION;
    part_three();
}

static void instrument_for_cachegrind(void) {
    part_one();
    CACHEGRIND_REQUEST(0);
    part_two();
    CACHEGRIND_REQUEST(1);
    part_three();
}

static void zero(void) {
    part_one();
    CALLGRIND_ZERO_STATS;
    part_two();
}

static void dump(void) {
    part_one();
    CALLGRIND_DUMP_STATS_AT("the first\tpart");
    part_two();
    CALLGRIND_DUMP_STATS;
    part_three();
}

/* Natively nothing is read, so the address may be anything. Other tools' requests keep their
 * default answer. */
static void ask_in_vain(void) {
    uint64_t answer = 7;
    __asm__ volatile(__SPECIAL_INSTRUCTION_PREAMBLE "xchgq %%rbx,%%rbx" : "+d"(answer) : "a"(8L));
    for (int i = 0; i < 1000; i++)
        answer += VALGRIND_DO_CLIENT_REQUEST_EXPR(1, VG_USERREQ_TOOL_BASE('M', 'C'), 0, 0, 0, 0, 0);
    CHECK(answer == 1007);
}

static void label_badly(void) {
    static char endless[1 << 16];
    memset(endless, 'x', sizeof endless - 1);
    CALLGRIND_DUMP_STATS_AT(8);
    CALLGRIND_DUMP_STATS_AT(endless);
    CALLGRIND_DUMP_STATS_AT("one\nfn=two");
}

PART static void part_inner(void) {
    part_two();
    __asm__ volatile("");
}

PART static void part_outer(void) {
    part_one();
    part_inner();
    part_three();
    __asm__ volatile("");
}

PART static int part_recursive(int depth) {
    int sum = depth ? part_recursive(depth - 1) : 0;
    part_one();
    __asm__ volatile("" : "+r"(sum));
    return sum + 1;
}

static void nest(void) {
    for (int i = 0; i < 3; i++)
        part_outer();
    CHECK(part_recursive(4) == 5);
}

static _Alignas(4096) char memory[1 << 20];

#define OVER_MEMORY(name, step, code)                                                              \
    PART static void name(void) {                                                                  \
        for (char *at = memory; at < memory + sizeof memory - 128; at += (step))                   \
            __asm__ volatile("" code : : "r"(at) : "rax", "memory", "cc");                         \
    }

OVER_MEMORY(part_reads, 32, "add (%0), %%rax")
OVER_MEMORY(part_updates, 64, "incq (%0)")
OVER_MEMORY(part_atomics, 64, "lock incq (%0)")
OVER_MEMORY(part_swaps, 64, "lock cmpxchg %%rax, (%0)")
OVER_MEMORY(part_straddles, 128, "mov %%rax, 60(%0)")

PART static void part_strings(void) {
    char *to = memory + sizeof memory / 2, *from = memory;
    static volatile size_t bytes = 100000; /* Valgrind would not count a test of a constant */
    size_t count = bytes;
    __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}

PART static void part_branches(void) {
    static void (*const volatile callees[])(void) = {part_one, part_two};
    uint32_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        seed = seed * 1664525 + 1013904223;
        __asm__ volatile("test %0, %0; js 1f; nop; 1:" : : "r"(seed) : "cc");
        if (i % 100 == 0)
            callees[seed >> 30 & 1]();
    }
}

/* The C library has another way for each of these sizes, and for each CPU. */
static void copy(void) {
    static void *(*const volatile move)(void *, const void *, size_t) = memmove;
    char *large = fresh_pages(4096);
    for (size_t bytes = 1; bytes <= 8 << 20; bytes *= 2)
        move(large, large + (8 << 20) - 64, bytes);
}

static void simulate(void) {
    part_reads();
    part_updates();
    part_atomics();
    part_swaps();
    part_straddles();
    part_strings();
    part_branches();
}

static void *run_two(void *unused) {
    part_two();
    return unused;
}

static void on_two_threads(void) {
    pthread_t thread;
    part_one();
    CHECK(pthread_create(&thread, NULL, run_two, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static _Atomic int turn;

/* The worker makes no system call as it waits, so nothing of its own brings it to the engine. */
static void *work_in_rounds(void *unused) {
    for (int round = 0; round < 4; round++) {
        while (turn != 2 * round + 1)
            __builtin_ia32_pause();
        part_outer();
        turn++;
    }
    while (turn != 9)
        __builtin_ia32_pause();
    return unused;
}

/* Another thread, which has begun before, works in four rounds. The second and the last count. */
static void instrument_a_worker(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work_in_rounds, NULL) == 0);
    for (int round = 0; round < 4; round++) {
        if (round % 2)
            CALLGRIND_START_INSTRUMENTATION;
        for (turn++; turn % 2;)
            sched_yield();
        CALLGRIND_STOP_INSTRUMENTATION;
    }
    turn++;
    pthread_join(thread, NULL);
}

/* It prints the ids of itself, of a copy, and of a child that runs a program. */
static void start_children(void) {
    pid_t copy = fork();
    if (copy == 0) {
        part_two();
        _exit(0);
    }
    pid_t other = fork();
    if (other == 0)
        execlp("callgrind_scenes", "callgrind_scenes", "nest", "with an argument", NULL);
    for (int status = 0; wait(&status) > 0;)
        CHECK(status == 0);
    part_one();
    printf("%d %d %d\n", getpid(), copy, other);
}

static void die(void) {
    part_one();
    raise(SIGKILL);
}

static void sleep_briefly(void) {
    CALLGRIND_START_INSTRUMENTATION;
    for (int i = 0; i < 3; i++)
        usleep(10000);
    CALLGRIND_STOP_INSTRUMENTATION;
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"ask", ask},
        {"cpu", describe_cpu},
        {"toggle", toggle},
        {"instrument", instrument},
        {"cachegrind", instrument_for_cachegrind},
        {"zero", zero},
        {"dump", dump},
        {"vain", ask_in_vain},
        {"labels", label_badly},
        {"nest", nest},
        {"simulate", simulate},
        {"copy", copy},
        {"threads", on_two_threads},
        {"worker", instrument_a_worker},
        {"children", start_children},
        {"die", die},
        {"sleep", sleep_briefly},
        {0},
    };
    return play(scenarios, argc, argv);
}
#else
int main(void) {
    puts("it was built without Valgrind's headers for x86-64");
    return 77;
}
#endif
