/* The sums over threads behind `tallyho java`, without a JVM, so that sanitizers see them too. */
#include "bench/thread_meters.h"
#include "support/records.h"
#include "support/samplers.h"
#include "support/shell.h"
#include "support/spin.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGES = 3000, TURNS = 2000000 };

static const struct th_thread_group groups[THREAD_GROUPS] = {
    {"old", (const char *const[]){"old", NULL}},
    {"new", (const char *const[]){"new", NULL}},
    {"brief", (const char *const[]){"brief", NULL}},
};

/* A thread that does one share of work for each turn that it is given. */
struct worker {
    const char *name; /* NULL for one of the program's */
    pthread_t thread;
    pid_t tid;
    sem_t turn, done;
    bool must_end;
};

static void do_share(void) {
    char *memory = map_fresh_pages(PAGES);
    touch_pages(memory, PAGES);
    unmap_pages(memory, PAGES);
    spin(TURNS);
}

static void *serve(void *context) {
    struct worker *worker = context;
    worker->tid = gettid();
    if (worker->name)
        prctl(PR_SET_NAME, worker->name);
    else
        th_thread_meters_join();
    while (sem_post(&worker->done) == 0 && sem_wait(&worker->turn) == 0 && !worker->must_end)
        do_share();
    th_thread_meters_leave(true);
    return NULL;
}

static void start(struct worker *worker, const char *name) {
    *worker = (struct worker){.name = name};
    sem_init(&worker->turn, 0, 0);
    sem_init(&worker->done, 0, 0);
    assert_int_equal(pthread_create(&worker->thread, NULL, serve, worker), 0);
    sem_wait(&worker->done);
}

static void give_turn(struct worker *worker) {
    sem_post(&worker->turn);
    sem_wait(&worker->done);
}

static void end(struct worker *worker) {
    worker->must_end = true;
    sem_post(&worker->turn);
    pthread_join(worker->thread, NULL);
    while (tgkill(getpid(), worker->tid, 0) == 0)
        usleep(1000);
}

/* A sanitizer faults for its shadow of each page too. */
static void assert_shares(json_t *counts, double shares) {
#ifdef TALLYHO_SANITIZED
    double slack = 6;
#else
    double slack = 1.1;
#endif
    static const struct {
        const char *value;
        double share;
    } events[] = {{"page-faults/value", PAGES},
                  {"page-faults:u/value", PAGES},
                  {"instructions/value", TURNS * SPIN_INSTRUCTIONS}};
    assert_true(number_at(counts, "cpu-time/value") > 0);
    for (size_t i = 0; i < LENGTH(events); i++) {
        double least = shares * events[i].share;
        if (i == 0 || !json_is_null(at(counts, events[i].value)))
            assert_between(number_at(counts, events[i].value), least, least * slack);
    }
}

TEST(each_thread_counts_in_its_group_and_only_within_the_run) {
    struct worker standing, passing, old, new, brief;
    start(&standing, NULL);
    start(&old, "old ) timer");
    for (int run = 1; run <= 2; run++) {
        start(&brief, "brief");
        give_turn(&standing);
        give_turn(&old);
        assert_ok(th_thread_meters_plan(
            &(struct th_thread_meters_run){
                .events = "wall-time,cpu-time,page-faults,page-faults:u,instructions"},
            groups));
        th_thread_meters_start();
        start(&passing, NULL);
        start(&new, "new");
        give_turn(&standing);
        give_turn(&passing);
        give_turn(&passing);
        give_turn(&old);
        give_turn(&new);
        end(&passing);
        end(&brief);
        do_share();
        th_thread_meters_stop(true);
        give_turn(&standing);
        end(&new);

        struct th_arena arena = {0};
        struct th_run figures = th_thread_meters_figures(&arena);
        json_auto_t *saved = json_of_record(&th_run_shape, &figures);
        json_t *program = at(saved, "counts"), *others = at(saved, "jvm");
        assert_shares(program, 3);
        assert_shares(at(others, "old/counts"), 1);
        assert_true(number_at(others, "new/counts/page-faults/value") >= PAGES);
        assert_null(at(others, "old/counts/wall-time"));
        assert_null(at(others, "brief"));
        th_arena_free(&arena);
    }
    end(&standing);
    end(&old);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_thread_counts_in_its_group_and_only_within_the_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
