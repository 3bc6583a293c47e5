/* The samplers' signal does not break the program. */
#include "support/samplers.h"
#include "support/spin.h"

#include <errno.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

static const struct work ten_pages = {.pages = 10};

static void spoil_errno(tallyho_sampler *sampler, const tallyho_sample *sample, void *total) {
    count_samples(sampler, sample, total);
    errno = EDOM;
}

TEST(errno_is_kept) {
    uint64_t total = 0;
    char *memory = map_fresh_pages(4);
    tallyho_sampler *sampler = call_on_faults(spoil_errno, &total);
    errno = ENOTTY;
    touch_pages(memory, 4);
    tallyho_sampler_close(sampler);
    assert_int_equal(*(volatile int *)&errno, ENOTTY);
    assert_true(total >= 4);
    unmap_pages(memory, 4);
}

/* No flag makes a sleep restart, so it must never meet the signal. */
TEST(sleeps_are_not_cut_short) {
    uint64_t samples[2] = {0};
    tallyho_sampler *sampler =
        sample_both_functions("cpu-time", (tallyho_sampler_options){0}, samples);
    while (sampler_info(sampler).samples < 100) {
        spin(20000);
        assert_int_equal(nanosleep(&(struct timespec){.tv_nsec = 1000}, NULL), 0);
    }
    tallyho_sampler_close(sampler);
    struct sigaction action;
    sigaction(SIGURG, NULL, &action);
    assert_true(action.sa_flags & SA_RESTART);
}

static volatile sig_atomic_t own_signals;

static void own_handler(int signal_number) {
    (void)signal_number;
    own_signals++;
}

TEST(the_programs_handler_is_left_alone) {
    uint64_t samples[2] = {0};
    tallyho_sampler_close(sample_faults(samples));
    signal(SIGURG, own_handler);
    assert_sampler_refused("page-faults", (tallyho_sampler_options){.callback = count_samples},
                           EBUSY, "its own handler for SIGURG");
    tallyho_sampler *sampler = sample_both_functions(
        "page-faults", (tallyho_sampler_options){.signal_number = SIGUSR2}, samples);
    work_three_to_one(ten_pages);
    raise(SIGURG);
    assert_int_equal(samples[1], 10);
    assert_int_equal(own_signals, 1);
    tallyho_sampler_close(sampler);
    signal(SIGURG, SIG_DFL);
}

/* The second time, the kernel's own record of the first loss arrives too. */
TEST(a_blocked_signal_loses_samples_and_says_how_many) {
    enum { FAULTS = 8000, OF_OUR_OWN = 100 };
    uint64_t samples[2] = {0};
    char *memory = map_fresh_pages((size_t)2 * FAULTS);
    tallyho_sampler *sampler = sample_faults(samples);
    mask_signal(SIG_BLOCK, SIGURG);
    for (size_t round = 1; round <= 2; round++) {
        assert_ok(tallyho_sampler_start(sampler));
        touch_pages(memory + (round - 1) * FAULTS * getpagesize(), FAULTS);
        assert_ok(tallyho_sampler_stop(sampler));
        tallyho_sampler_info info = sampler_info(sampler);
        assert_true(samples[0] > 0 && info.lost > 0);
        assert_in_range(samples[0] + info.lost, round * FAULTS, round * FAULTS + OF_OUR_OWN);
    }
    tallyho_sampler_close(sampler);
    mask_signal(SIG_UNBLOCK, SIGURG);
    unmap_pages(memory, (size_t)2 * FAULTS);
}

TEST(close_hands_over_what_waits_and_the_late_signal_does_nothing) {
    uint64_t samples[2] = {0};
    mask_signal(SIG_BLOCK, SIGPROF);
    tallyho_sampler *sampler = sample_both_functions(
        "page-faults", (tallyho_sampler_options){.signal_number = SIGPROF}, samples);
    work_three_to_one(ten_pages);
    tallyho_sampler_close(sampler);
    sigset_t pending;
    sigpending(&pending);
    mask_signal(SIG_UNBLOCK, SIGPROF);
    assert_true(sigismember(&pending, SIGPROF));
    assert_int_equal(samples[1], 10);
}

static void become(void *role) {
    execl("/proc/self/exe", "test_sampling_signals", (char *)role, NULL);
    fail();
}

static void exec_with_a_signal_pending(void *role) {
    mask_signal(SIG_BLOCK, SIGURG);
    sample_faults((uint64_t[2]){0});
    work_three_to_one(ten_pages);
    become(role);
}

static void exec_while_a_fatal_signal_samples(void *role) {
    sample_both_functions("page-faults", (tallyho_sampler_options){.signal_number = SIGPROF},
                          (uint64_t[2]){0});
    become(role);
}

TEST(the_next_program_survives_an_exec) {
    tallyho_sampler_close(sample_faults((uint64_t[2]){0}));
    in_child(exec_with_a_signal_pending, (char[]){"unblock"});
    in_child(exec_while_a_fatal_signal_samples, (char[]){"unblock"});
}

/* A program's first look at the clock faults, and the kernel gives up on that fault if a signal is
 * pending. */
static int look_at_the_clock(void) {
    alarm(60);
    uint64_t total = 0;
    tallyho_sampler *sampler = call_on_faults(count_samples, &total);
    clock_gettime(CLOCK_MONOTONIC, &(struct timespec){0});
    work_three_to_one(ten_pages);
    return finish_sampler(sampler).samples < 40;
}

TEST(a_sampled_fault_is_served) {
    tallyho_sampler_close(sample_faults((uint64_t[2]){0}));
    in_child(become, (char[]){"clock"});
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "clock") == 0)
        return look_at_the_clock();
    if (argc > 1 && strcmp(argv[1], "unblock") == 0) {
        mask_signal(SIG_UNBLOCK, SIGURG);
        return 0;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(errno_is_kept),
        cmocka_unit_test(sleeps_are_not_cut_short),
        cmocka_unit_test(the_programs_handler_is_left_alone),
        cmocka_unit_test(a_blocked_signal_loses_samples_and_says_how_many),
        cmocka_unit_test(close_hands_over_what_waits_and_the_late_signal_does_nothing),
        cmocka_unit_test(the_next_program_survives_an_exec),
        cmocka_unit_test(a_sampled_fault_is_served),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
