/* PAPI_overflow, against loops of known length. */
#include "support/papi_watching.h"
#include "support/retry.h"

#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

static __thread struct {
    long long calls, by_place[3], in_loop, without_context;
    int set;
} seen;

static void count(int set, void *address, long long vector, void *context) {
    int places[3], number = 3;
    PAPI_get_overflow_event_index(set, vector, places, &number);
    seen.calls++;
    seen.by_place[places[0]] += number;
    seen.in_loop += (char *)address >= __start_spinning && (char *)address < __stop_spinning;
    seen.without_context += !context;
    seen.set = set;
}

static void run(int set, uint64_t instructions, long long *values) {
    memset(&seen, 0, sizeof seen);
    assert_papi(PAPI_start(set));
    spin_instructions(instructions);
    assert_papi(PAPI_stop(set, values));
}

static int state_of(int set) {
    int state;
    assert_papi(PAPI_state(set, &state));
    return state;
}

PAPI_TEST(each_event_overflows_at_its_own_threshold) {
    int set = PAPI_NULL;
    add_event(&set, "PAPI_SR_INS");
    add_event(&set, "PAPI_TOT_INS");
    add_event(&set, "PAPI_BR_INS");
    assert_papi(PAPI_overflow(set, PAPI_TOT_INS, 100000, 0, count));
    assert_papi(PAPI_overflow(set, PAPI_BR_INS, 50000, 0, count));
    assert_int_equal(state_of(set), PAPI_STOPPED | PAPI_OVERFLOWING);
    long long values[3];
    run(set, 10020000, values);
    assert_int_equal(seen.by_place[0], 0);
    assert_int_equal(seen.by_place[1], 100);
    assert_int_equal(seen.by_place[2], 40);
    assert_int_equal(seen.in_loop, 140);
    assert_int_equal(seen.without_context, 0);
    assert_int_equal(seen.set, set);
    assert_near(values[1], 10020000, 0.01);

    /* The vector follows an event that moves down, and threshold 0 turns one off. */
    assert_papi(PAPI_remove_event(set, PAPI_SR_INS));
    assert_papi(PAPI_overflow(set, PAPI_TOT_INS, 0, 0, NULL));
    run(set, 10000000, values);
    assert_int_equal(seen.calls, 40);
    assert_int_equal(seen.by_place[1], 40);
    assert_papi(PAPI_remove_event(set, PAPI_BR_INS));
    assert_int_equal(state_of(set), PAPI_STOPPED);
}

PAPI_TEST(all_have_arrived_after_the_stop_even_if_the_signal_is_blocked) {
    int set = PAPI_NULL, code = add_event(&set, "perf::PAGE-FAULTS");
    need_perf(PAPI_overflow(set, code, 2, 0, count));
    char *pages = fresh_pages(200);
    sigset_t all, before;
    sigfillset(&all);
    memset(&seen, 0, sizeof seen);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    assert_papi(PAPI_start(set));
    touch(pages, 200, (size_t)getpagesize());
    assert_papi(PAPI_stop(set, NULL));
    long long calls = seen.calls;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    assert_between(calls, 100, 115);
    assert_int_equal(seen.calls, calls);
    assert_int_equal(seen.without_context, 0);
}

static void restart_then_stop(int set, void *address, long long vector, void *context) {
    count(set, address, vector, context);
    if (PAPI_stop(set, NULL) == PAPI_OK && seen.calls < 5)
        PAPI_start(set);
}

PAPI_TEST(a_handler_may_stop_and_start_its_set) {
    int set = PAPI_NULL;
    add_event(&set, "PAPI_TOT_INS");
    assert_papi(PAPI_overflow(set, PAPI_TOT_INS, 50000, 0, restart_then_stop));
    memset(&seen, 0, sizeof seen);
    assert_papi(PAPI_start(set));
    spin_instructions(5000000);
    assert_int_equal(seen.calls, 5);
    assert_int_equal(PAPI_stop(set, NULL), PAPI_ENOTRUN);
}

PAPI_TEST(the_timer_never_gives_more_than_the_count_allows) {
    int set = PAPI_NULL, code = add_event(&set, "perf::TASK-CLOCK");
    need_perf(PAPI_overflow(set, code, 10000000, PAPI_OVERFLOW_FORCE_SW, count));
    memset(&seen, 0, sizeof seen);
    long long ns = 0;
    assert_papi(PAPI_start(set));
    while (ns < 205000000) {
        spin_instructions(1000000);
        assert_papi(PAPI_read(set, &ns));
    }
    assert_papi(PAPI_stop(set, &ns));
    long long most = ns / 10000000;
    assert_between(seen.calls, 10, most);
}

PAPI_TEST(the_timer_has_the_signal_and_period_chosen) {
    int set = PAPI_NULL, code = add_event(&set, "perf::TASK-CLOCK");
    PAPI_option_t option = {.itimer = {ITIMER_PROF, SIGPROF, 20000000, 0}};
    assert_papi(PAPI_set_opt(PAPI_DEF_ITIMER, &option));
    need_perf(PAPI_overflow(set, code, 1, PAPI_OVERFLOW_FORCE_SW, count));
    struct sigaction action;
    sigaction(SIGPROF, NULL, &action);
    assert_true(action.sa_handler != SIG_DFL);
    long long ns;
    run(set, 1000000000, &ns);
    assert_true(seen.calls <= ns / 20000000 + 1);
}

struct job {
    uint64_t instructions;
    long long calls;
};

static pthread_barrier_t all_started;

/* They start one by one, so that the later ones find the earlier under translation. */
static void *work(void *argument) {
    struct job *job = argument;
    int set = PAPI_NULL;
    PAPI_lock(PAPI_USR1_LOCK);
    int failed = PAPI_create_eventset(&set) || PAPI_add_event(set, PAPI_TOT_INS) ||
                 PAPI_overflow(set, PAPI_TOT_INS, 1000000, 0, count) || PAPI_start(set);
    PAPI_unlock(PAPI_USR1_LOCK);
    pthread_barrier_wait(&all_started);
    if (failed)
        return NULL;
    spin_instructions(job->instructions);
    if (PAPI_stop(set, NULL) == PAPI_OK && seen.set == set)
        job->calls = seen.calls;
    return NULL;
}

static unsigned long thread_id(void) {
    return (unsigned long)pthread_self();
}

PAPI_TEST(each_thread_gets_its_own) {
    add_event(&(int){PAPI_NULL}, "PAPI_TOT_INS");
    assert_papi(PAPI_thread_init(thread_id));
    pthread_t threads[4];
    struct job jobs[4] = {{10100000, 0}, {20100000, 0}, {30100000, 0}, {40100000, 0}};
    pthread_barrier_init(&all_started, NULL, 4);
    for (int i = 0; i < 4; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &jobs[i]), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 4; i++)
        assert_int_equal(jobs[i].calls, 10 * (i + 1));
}

PAPI_TEST(what_cannot_be_had_is_refused) {
    int set = PAPI_NULL, faults = add_event(&set, "perf::PAGE-FAULTS");
    int clock = add_event(&set, "perf::TASK-CLOCK");
    int switches = add_event(&set, "perf::CONTEXT-SWITCHES");
    need_perf(PAPI_overflow(set, faults, 1000, 0, count));
    assert_int_equal(PAPI_overflow(set + 1, faults, 1, 0, count), PAPI_ENOEVST);
    assert_int_equal(PAPI_overflow(set, PAPI_TOT_INS, 1, 0, count), PAPI_ENOEVNT);
    assert_int_equal(PAPI_overflow(set, faults, -1, 0, count), PAPI_EINVAL);
    assert_int_equal(PAPI_overflow(set, faults, 1, 0, NULL), PAPI_EINVAL);
    assert_int_equal(PAPI_overflow(set, clock, 0, 0, count), PAPI_EINVAL);
    assert_int_equal(PAPI_overflow(set, clock, 1, 0, count), PAPI_EINVAL);
    assert_int_equal(PAPI_overflow(set, switches, 1, 0, count), PAPI_ENOSUPP);
    assert_int_equal(PAPI_overflow(set, switches, 1, PAPI_OVERFLOW_FORCE_SW, count), PAPI_ECNFLCT);
    assert_papi(PAPI_start(set));
    assert_int_equal(PAPI_overflow(set, faults, 0, 0, count), PAPI_EISRUN);
    assert_papi(PAPI_stop(set, NULL));

    int places[2], number = 2;
    assert_int_equal(PAPI_get_overflow_event_index(set, 0, places, &number), PAPI_EINVAL);
    assert_papi(PAPI_get_overflow_event_index(set, 7, places, &number));
    assert_int_equal(number, 2);
    assert_int_equal(places[1], 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        papi_test(each_event_overflows_at_its_own_threshold),
        papi_test(all_have_arrived_after_the_stop_even_if_the_signal_is_blocked),
        papi_test(a_handler_may_stop_and_start_its_set),
        retried(papi_test(the_timer_never_gives_more_than_the_count_allows)),
        papi_test(the_timer_has_the_signal_and_period_chosen),
        papi_test(each_thread_gets_its_own),
        papi_test(what_cannot_be_had_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
