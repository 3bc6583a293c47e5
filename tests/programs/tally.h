/* For programs that know how many flops they have done, however their threads are scheduled. Each
 * flop adds 1 to a lane of a sum, and the program does no others. So the lanes say both which code
 * has run and what a right count is. x86-64 only.
 *
 * The arguments are a scene, a size and, for threads that count themselves, a list of events that
 * starts with flops. The last line of output is the tally of all threads and processes. */
#pragma once

#include "scenarios.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <tallyho.h>

typedef double lanes __attribute__((vector_size(16)));
typedef lanes adder(lanes sum, lanes ones);

#define ONES ((lanes){1, 1})
#define RWX (PROT_READ | PROT_WRITE | PROT_EXEC)

/* Four bytes of code, as a word. The first two differ in their first byte alone. */
#define NARROW UINT32_C(0xc1580ff2) /* addsd xmm0, xmm1 */
#define WIDE UINT32_C(0xc1580f66)   /* addpd xmm0, xmm1 */
#define NOPS UINT32_C(0x90909090)
enum { RETURN = 0xc3, PAGE = 4096 };

static long size;
static const char *own_events;
static long *whole_tally;
static __thread long own_tally;
static __thread tallyho_counters *own_set;

static inline void *map(size_t bytes, int protection, int flags, int file) {
    void *start = mmap(NULL, bytes, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

/* Safe in a handler. */
static inline void tally(lanes sum) {
    __atomic_add_fetch(&own_tally, (long)sum[0] + (long)sum[1], __ATOMIC_RELAXED);
    __atomic_add_fetch(whole_tally, (long)sum[0] + (long)sum[1], __ATOMIC_RELAXED);
}

static inline void tally_expecting(lanes sum, long first_lane, long second_lane) {
    CHECK((long)sum[0] == first_lane && (long)sum[1] == second_lane);
    tally(sum);
}

/* Calls code that should be `version` and then a return. */
static inline void run_expecting(const void *code, long times, uint32_t version) {
    lanes sum = {0, 0};
    for (long i = 0; i < times; i++)
        sum = ((adder *)code)(sum, ONES);
    tally_expecting(sum, version == NOPS ? 0 : times, version == WIDE ? times : 0);
}

static inline void write_adder(void *code, uint32_t version) {
    *(volatile uint64_t *)code = (uint64_t)RETURN << 32 | version;
}

/* Runs a function, and checks the thread's own count of it if there are events for that. Signals
 * arrive only inside it. */
static inline void *counted(void *function) {
    uint64_t before[8] = {0}, after[8] = {0};
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    if (own_events && !own_set)
        check(tallyho_counters_open(&own_set, own_events, &options) == 0, tallyho_error(),
              __LINE__);
    CHECK(!own_set || tallyho_counters_read(own_set, before) == 0);
    own_tally = 0;
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    ((void (*)(void))function)();
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    if (own_set) {
        check(tallyho_counters_read(own_set, after) == 0, tallyho_error(), __LINE__);
        CHECK(after[0] - before[0] == (uint64_t)own_tally);
    }
    tallyho_counters_close(own_set);
    own_set = NULL;
    return NULL;
}

static inline pthread_t start_thread(void *(*function)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, function, argument) == 0);
    return thread;
}

static inline void await_success(pid_t child) {
    int status = -1;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static inline void start_tally(int argc, char **argv) {
    CHECK(argc >= 3);
    for (const char *digit = argv[2]; *digit; digit++) /* strtol() is slower for some digits */
        size = 10 * size + *digit - '0';
    own_events = argv[3];
    whole_tally = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, -1);
}

/* In as many instructions whatever it is. */
static inline int print_tally(void) {
    char digits[] = "000000000000\n";
    for (long rest = *whole_tally, i = 11; i >= 0; i--, rest /= 10)
        digits[i] = (char)('0' + rest % 10);
    return write(STDOUT_FILENO, digits, sizeof digits - 1) < 0;
}
