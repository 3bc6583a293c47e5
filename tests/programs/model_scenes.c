/* Sweeps over one array of 1 MB, across regions, threads and processes. */
#include "profile_work.h"

#include <pthread.h>
#include <semaphore.h>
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

static void pauses(void) {
    for (int i = 0; i < 3; i++) {
        by_columns();
        usleep(15000);
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"once", once},         {"orders", both_orders},
        {"regions", regions},   {"threads", threads},
        {"forks", forks},       {"execs", execs},
        {"pollutes", pollutes}, {"sleeper", leaves_a_sleeper},
        {"pauses", pauses},     {0}};
    return play(scenarios, argc, argv);
}
