/* Work for the model of the core. The first argument names the scene. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <unistd.h>

#define FUNCTION __attribute__((noinline, no_sanitize_address, no_sanitize_thread))
#define KEEP(value) __asm__ volatile("" : "+r"(value))

/* Each turn takes four multiplications' latency. */
#ifdef __x86_64__
#define CHAIN(turns)                                                                               \
    __asm__ volatile("1: .rept 4; imul %%rax, %%rax; .endr; dec %0; jnz 1b"                        \
                     : "+r"(turns)                                                                 \
                     :                                                                             \
                     : "rax", "cc")
#else
#define CHAIN(turns) KEEP(turns)
#endif

static FUNCTION void long_chain(uint64_t turns) {
    CHAIN(turns);
}

static FUNCTION void short_chain(uint64_t turns) {
    CHAIN(turns);
    __asm__ volatile("nop");
}

static FUNCTION void both_chains(void) {
    long_chain(4000000);
    short_chain(20000);
    long_chain(4000000);
    __asm__ volatile("");
}

static void on_alarm(int signal_number) {
    (void)signal_number;
}

/* Its branch leaves a trace now and then, with accesses before and after. */
static FUNCTION uint64_t sift(const uint64_t *words, uint64_t turns) {
    uint64_t sum = 0, random = 1;
    for (uint64_t i = 0; i < turns; i++) {
        random = random * UINT64_C(6364136223846793005) + 1 + words[i % 64];
        if (random >> 60 == 0) {
            sum += words[random % 64] + 1;
            KEEP(sum);
        }
        sum += words[i % 32];
    }
    return sum;
}

static FUNCTION void visit_pages(const volatile char *pages, size_t bytes) {
    for (size_t i = 0, at = 0; i < 500000; i++, at = (at + (size_t)4096 * 67 + 64) % bytes)
        at += (size_t)pages[at];
}

static void use_pages(int advice) {
    const size_t huge = 2 << 20, bytes = 16 * huge;
    char *pages = mmap(NULL, bytes + huge, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pages += -(uintptr_t)pages % huge;
    if (madvise(pages, bytes, advice) != 0)
        exit(77);
    visit_pages(pages, bytes);
}

static _Alignas(64) uint64_t tallies[16];
static int finished;

/* Neither thread stops before the other has done its share, however they are scheduled. */
static FUNCTION void *count_up(void *tally) {
    for (uint64_t i = 0; __atomic_load_n(&finished, __ATOMIC_RELAXED) < 2; i++) {
        __atomic_add_fetch((uint64_t *)tally, 1, __ATOMIC_RELAXED);
        if (i == 2000000)
            __atomic_add_fetch(&finished, 1, __ATOMIC_RELAXED);
    }
    return NULL;
}

static void count_on_two_threads(size_t distance) {
    pthread_t other;
    pthread_create(&other, NULL, count_up, &tallies[distance]);
    count_up(&tallies[0]);
    pthread_join(other, NULL);
}

static void run_regions(void) {
    for (int i = 0; i < 3; i++) {
        TALLYHO_BEGIN("long");
        long_chain(2000000);
        TALLYHO_END("long");
        TALLYHO_BEGIN("short");
        long_chain(5000);
        TALLYHO_END("short");
    }
}

int main(int argc, char **argv) {
    static uint64_t zeros[64];
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "forks") == 0 && fork() > 0)
        wait(NULL);
    if (strcmp(scene, "chains") == 0 || strcmp(scene, "forks") == 0)
        both_chains();
    if (strcmp(scene, "signals") == 0) {
        signal(SIGALRM, on_alarm);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    }
    if (strcmp(scene, "signals") == 0 || strcmp(scene, "exits") == 0) {
        __asm__ volatile("" : : "r"(zeros) : "memory");
        return sift(zeros, 5000000) / 10000 != 31;
    }
    if (strcmp(scene, "regions") == 0)
        run_regions();
    if (strcmp(scene, "small-pages") == 0 || strcmp(scene, "huge-pages") == 0)
        use_pages(*scene == 'h' ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    if (strcmp(scene, "neighbours") == 0 || strcmp(scene, "apart") == 0)
        count_on_two_threads(*scene == 'n' ? 1 : 8);
    return 0;
}
