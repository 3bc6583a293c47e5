/* Regions on many threads, and in great numbers. */
#include "scenarios.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <tallyho.h>

static void run_thread(void *(*body)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, body, argument) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

static long resident_bytes(void) {
    long size = 0, resident = 0;
    FILE *sizes = fopen("/proc/self/statm", "re");
    CHECK(sizes && fscanf(sizes, "%ld %ld", &size, &resident) == 2);
    fclose(sizes);
    return resident * getpagesize();
}

static void *work(void *calls) {
    pthread_setname_np(pthread_self(), "worker");
    CHECK(tallyho_region_end("main") == -EINVAL);
    for (int i = 0; i < *(int *)calls; i++) {
        TALLYHO_SCOPE("work");
        tallyho_region_work(3, 0);
    }
    return NULL;
}

static void side_by_side(void) {
    TALLYHO_SCOPE("main");
    static int calls[] = {10000, 20000, 30000, 40000};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        CHECK(pthread_create(&threads[i], NULL, work, &calls[i]) == 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

static void *serve(void *name) {
    TALLYHO_SCOPE("request");
    TALLYHO_SCOPE((const char *)name);
    return NULL;
}

/* Prints how much the second half of the threads added to memory. */
static void short_threads(void) {
    char rare[] = "rare", common[] = "common";
    long halfway = 0;
    for (int i = 0; i < 2000; i++) {
        run_thread(serve, i % 10 ? common : rare);
        halfway = i == 1000 ? resident_bytes() : halfway;
    }
    printf("%ld\n", resident_bytes() - halfway);
}

static void *fault_and_save(void *path) {
    char *pages = fresh_pages(100);
    TALLYHO_BEGIN(path ? "faulting" : "brief");
    touch(pages, path ? 100 : 0);
    if (path && *(char *)path)
        CHECK(tallyho_regions_save(path) == 0);
    TALLYHO_END(path ? "faulting" : "brief");
    return NULL;
}

/* The last thread's row has more faults from ended threads than the thread has had itself. */
static void open_on_a_shared_row(void) {
    for (int i = 0; i < 300; i++)
        run_thread(fault_and_save, NULL);
    for (int i = 0; i < 20; i++)
        run_thread(fault_and_save, (char[]){""});
    run_thread(fault_and_save, (char[]){"open.json"});
}

static void *leave_open(void *unused) {
    TALLYHO_BEGIN("abandoned");
    return unused;
}

static void thread_ends_inside(void) {
    run_thread(leave_open, NULL);
}

static sem_t arrived, released;
static bool stops;

static void *churn(void *unused) {
    TALLYHO_SCOPE("lifetime");
    for (bool is_first = true; !__atomic_load_n(&stops, __ATOMIC_RELAXED); is_first = false) {
        TALLYHO_BEGIN("churn");
        TALLYHO_END("churn");
        if (is_first)
            sem_post(&arrived);
    }
    sem_post(&arrived);
    sem_wait(&released);
    for (int i = 0; i < 50; i++) {
        TALLYHO_SCOPE("churn");
    }
    return unused;
}

/* Saves the figures while both threads sleep, and so have not seen the last clearing. */
static void clear_under_threads(void) {
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
    run_thread(serve, (char[]){"ended"});
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        CHECK(pthread_create(&threads[i], NULL, churn, NULL) == 0 && sem_wait(&arrived) == 0);
    for (int i = 0; i < 100; i++)
        CHECK(tallyho_regions_clear() == 0 && tallyho_regions_save("/dev/null") == 0);
    __atomic_store_n(&stops, true, __ATOMIC_RELAXED);
    CHECK(sem_wait(&arrived) == 0 && sem_wait(&arrived) == 0);

    uint64_t before = tallyho_clock_ticks();
    CHECK(tallyho_regions_clear() == 0 && tallyho_regions_save("asleep.json") == 0);
    printf("%lu\n", tallyho_clock_ticks() - before);
    CHECK(sem_post(&released) == 0 && sem_post(&released) == 0);
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
}

static void call_often(int calls) {
    for (int i = 0; i < calls; i++) {
        TALLYHO_SCOPE("often");
    }
}

/* Prints how much all but the first few calls added to memory. */
static void many_calls(void) {
    call_often(1000);
    resident_bytes(); /* its own first use takes memory */
    long before = resident_bytes();
    call_often(1000000);
    printf("%ld\n", resident_bytes() - before);
}

/* Region number N is called 1 + N % 3 times. */
static void many_regions(void) {
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < 100000; i++) {
            char name[32];
            snprintf(name, sizeof name, "r%d", i);
            if (i % 3 >= round)
                CHECK(tallyho_region_begin(name) == 0 && tallyho_region_end(name) == 0);
        }
    }
}

/* Each of 3,000 regions inside the one before. */
static void long_chain(void) {
    for (int i = 0; i < 6000; i++) {
        char name[32];
        snprintf(name, sizeof name, "link%d", i < 3000 ? i : 5999 - i);
        CHECK((i < 3000 ? tallyho_region_begin(name) : tallyho_region_end(name)) == 0);
    }
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {{"side-by-side", side_by_side},
                                                {"short-threads", short_threads},
                                                {"open-on-a-shared-row", open_on_a_shared_row},
                                                {"thread-ends-inside", thread_ends_inside},
                                                {"clear", clear_under_threads},
                                                {"many-calls", many_calls},
                                                {"many-regions", many_regions},
                                                {"long-chain", long_chain},
                                                {0}};
    return play(scenarios, argc, argv);
}
