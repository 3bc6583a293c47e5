/* Sweeps over one array of 1 MB, across regions, threads and processes. */
#include "profile_work.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <tallyho.h>

enum { SIDE = 512 };

static _Alignas(4096) volatile float matrix[SIDE][SIDE];

FUNCTION void *by_rows(void *unused) {
    for (size_t row = 0; row < SIDE; row++)
        for (size_t column = 0; column < SIDE; column++)
            (void)matrix[row][column];
    return unused;
}

FUNCTION void by_columns(void) {
    for (size_t column = 0; column < SIDE; column++)
        for (size_t row = 0; row < SIDE; row++)
            matrix[row][column] = 1;
}

static void once(void) {
    by_rows(NULL);
}

static void both_orders(void) {
    for (int i = 0; i < 4; i++) {
        by_rows(NULL);
        by_columns();
    }
}

static void *rows_in_region(void *unused) {
    TALLYHO_SCOPE("rows");
    return by_rows(unused);
}

static void run_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, NULL) == 0);
    pthread_join(thread, NULL);
}

static void regions(void) {
    rows_in_region(NULL);
    run_thread(rows_in_region);
    TALLYHO_SCOPE("columns");
    by_columns();
}

/* The second thread takes the place of the first. */
static void threads(void) {
    once();
    run_thread(by_rows);
    run_thread(by_rows);
    once();
}

static void forks(void) {
    once();
    pid_t child = fork();
    once();
    CHECK(child == 0 || wait(NULL) == child);
}

static void execs(void) {
    once();
    execl("/proc/self/exe", "model_scenes", "once", NULL);
}

static void pollutes(void) {
    once();
    CHECK(tallyho_caches_pollute(8 << 20) == 0);
    once();
}

static void *sweep_and_sleep(void *swept) {
    once();
    getppid(); /* as it may be killed before it gets to sleep */
    sem_post(swept);
    pause();
    return NULL;
}

static void leaves_a_sleeper(void) {
    static sem_t swept;
    pthread_t thread;
    CHECK(sem_init(&swept, 0, 0) == 0 &&
          pthread_create(&thread, NULL, sweep_and_sleep, &swept) == 0);
    sem_wait(&swept);
}

static volatile int *has_swept;

static void share_flag(void) {
    has_swept = mmap(NULL, sizeof(int), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(has_swept != MAP_FAILED);
}

/* Makes 3,000 accesses that straddle lines, too few to fill a trace, and then spins without adding
 * to it. The first round is for the translator, which replays a trace whenever it has work. */
static void *sweep_and_spin(void *unused) {
    enum { ACCESSES = 1500, LINE_BYTES = 64 };
    typedef volatile uint16_t __attribute__((aligned(1))) pair;
    for (volatile int round = 0;;) {
        for (size_t i = 1; i <= ACCESSES; i++)
            (void)*(pair *)((uintptr_t)matrix + i * LINE_BYTES - 1);
        *has_swept = round++;
        for (uint64_t left = (uint64_t)*has_swept * UINT64_MAX | 3; left; left--)
            __asm__ volatile("");
    }
    return unused;
}

static void await_sweep(void) {
    while (!*has_swept)
        usleep(1000);
}

static void leaves_a_spinner(void) {
    pthread_t thread;
    share_flag();
    CHECK(pthread_create(&thread, NULL, sweep_and_spin, NULL) == 0);
    await_sweep();
}

/* The first exec fails, since the file is no program. */
static void execs_over_a_spinner(void) {
    leaves_a_spinner();
    CHECK(close(open("text", O_WRONLY | O_CREAT | O_CLOEXEC, 0777)) == 0);
    execl("./text", "text", NULL);
    CHECK(errno == ENOEXEC);
    execlp("true", "true", NULL);
}

static void kills_a_spinner(void) {
    share_flag();
    pid_t child = fork();
    if (child == 0)
        sweep_and_spin(NULL);
    await_sweep();
    CHECK(kill(child, SIGKILL) == 0 && wait(NULL) == child);
    run_thread(by_rows); /* which may take its place */
}

static void faults(void) {
    once();
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    __builtin_trap();
}

static void pauses(void) {
    for (int i = 0; i < 3; i++) {
        by_columns();
        usleep(15000);
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"once", once},
                                                {"orders", both_orders},
                                                {"regions", regions},
                                                {"threads", threads},
                                                {"forks", forks},
                                                {"execs", execs},
                                                {"pollutes", pollutes},
                                                {"sleeper", leaves_a_sleeper},
                                                {"spinner", leaves_a_spinner},
                                                {"exec-spinner", execs_over_a_spinner},
                                                {"kill-spinner", kills_a_spinner},
                                                {"faults", faults},
                                                {"pauses", pauses},
                                                {0}};
    return play(scenarios, argc, argv);
}
