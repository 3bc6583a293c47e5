/* Sets of counters on a real PMU driver. */
#include "pmu/real_pmu.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The instructions of a few calls into the library. */
enum { CALLS = 5000 };

static __attribute__((noinline)) void measure(tallyho_counters *counters, uint64_t turns,
                                              uint64_t *counts) {
    uint64_t before[2] = {0}, after[2] = {0};
    int status = tallyho_counters_read(counters, before);
    spin(turns);
    status |= tallyho_counters_read(counters, after);
    assert_ok(status);
    counts[0] = after[0] - before[0];
    counts[1] = after[1] - before[1];
}

/* After an interruption a read takes a longer way, so this is the least of several tries. */
static void measure_least(tallyho_counters *counters, uint64_t turns, uint64_t *least) {
    least[0] = least[1] = UINT64_MAX;
    for (int i = 0; i < 20; i++) {
        uint64_t counts[2];
        measure(counters, turns, counts);
        if (counts[0] < least[0])
            memcpy(least, counts, sizeof counts);
    }
}

TEST(a_loop_counts_its_length_plus_a_constant) {
    need_pmu();
    for (tallyho_read_method way = TALLYHO_READ_USER; way <= TALLYHO_READ_SYSCALL; way++) {
        tallyho_counters *counters = open_set_by("instructions,cycles", way);
        uint64_t shorter[2], longer[2];
        measure_least(counters, 1000, shorter);
        measure_least(counters, 21000, longer);
        assert_turns(longer[0] - shorter[0], 20000, 0);
        if (is_in_vm())
            assert_int_equal(longer[1] - shorter[1], 2 * 20000 * SPIN_INSTRUCTIONS);
        assert_string_equal(info_of(counters, 1).source, "hardware");
        tallyho_counters_close(counters);
    }
}

TEST(reads_stay_out_of_the_kernel_unless_asked) {
    need_vm();
    for (tallyho_read_method way = TALLYHO_READ_DEFAULT; way <= TALLYHO_READ_SYSCALL; way++) {
        tallyho_counters *counters = open_set_by("instructions:k", way);
        uint64_t in_kernel[2], least = UINT64_MAX;
        measure_least(counters, 1, in_kernel);
        for (int i = 0; i < 20; i++) {
            uint64_t difference;
            assert_ok(tallyho_counters_difference(counters, &difference));
            least = difference < least ? difference : least;
        }
        assert_int_equal(in_kernel[0] > 0, way == TALLYHO_READ_SYSCALL);
        assert_int_equal(least > 0, way == TALLYHO_READ_SYSCALL);
        tallyho_counters_close(counters);
    }
}

static long preemptions(void) {
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nivcsw;
}

/* The rival has counters of its own, so the registers hold other values after it has run. */
static pid_t start_rival(void) {
    pid_t parent = getpid(), rival = fork();
    assert_true(rival >= 0);
    if (rival == 0) {
        open_set("cycles,instructions");
        while (getppid() == parent)
            usleep(150);
        _exit(0);
    }
    return rival;
}

TEST(reads_are_right_across_context_switches) {
    need_vm();
    pid_t rival = start_rival();
    tallyho_counters *counters = open_set("instructions");
    uint64_t last = total_of(counters, 0), now, step;
    long wrong = 0;
    for (long enough = preemptions() + 200; preemptions() < enough;)
        for (int i = 0; i < 1000; i++, last = now) {
            wrong += tallyho_counters_read(counters, &now) < 0 || now <= last || now > last + CALLS;
            if (i % 4 == 0)
                wrong += tallyho_counters_difference(counters, &step) < 0 || step > CALLS;
        }
    kill(rival, SIGKILL);
    waitpid(rival, NULL, 0);
    assert_int_equal(wrong, 0);
    tallyho_counters_close(counters);
}

/* User reads get 32-bit registers on arm64. */
TEST(totals_go_on_past_32_bits) {
    need_vm();
    tallyho_counters *counters = open_set("instructions,cycles");
    uint64_t counts[2], steps = 0;
    while (total_of(counters, 1) < (UINT64_C(1) << 32) + UINT64_C(200) * MILLION) {
        measure(counters, UINT64_C(10) * MILLION, counts);
        assert_turns(counts[0], UINT64_C(10) * MILLION, CALLS);
        assert_turns(counts[1] / 2, UINT64_C(10) * MILLION, CALLS);
        steps++;
    }
    assert_turns(total_of(counters, 0), steps * 10 * MILLION, steps * CALLS);
    assert_contains(dump_of(counters), "width 32");
    tallyho_counters_close(counters);
}

/* The VM counts only instructions and cycles, so one set cannot fill its counters. Twelve do. */
TEST(more_events_than_counters_take_turns) {
    need_pmu();
    enum { SETS = 12, TURNS = 100 * MILLION };
    tallyho_counters *sets[SETS];
    for (size_t i = 0; i < SETS; i++)
        sets[i] = open_set("instructions");
    for (size_t i = 0; i < SETS; i++)
        assert_ok(tallyho_counters_reset(sets[i]));
    spin(TURNS);
    for (size_t i = 0; i < SETS; i++)
        assert_ok(tallyho_counters_stop(sets[i]));
    for (size_t i = 0; i < SETS; i++) {
        assert_near(total_of(sets[i], 0), (double)TURNS * SPIN_INSTRUCTIONS,
                    is_in_vm() ? 0.01 : 0.3);
        if (is_in_vm())
            assert_near(info_of(sets[i], 0).coverage, 0.5, 0.2);
        tallyho_counters_close(sets[i]);
    }
}

/* Arm's events 8 and 0x11 are instructions and cycles. Each spelling and mode is a counter. */
TEST(one_set_with_too_many_events_is_split_into_groups) {
    need_vm();
    tallyho_counters *counters = open_set("instructions,cycles,r8,r11,instructions:uk,cycles:uk,"
                                          "r8:uk,r11:uk");
    uint64_t values[8];
    spin(UINT64_C(50) * MILLION);
    assert_ok(tallyho_counters_read(counters, values));
    for (size_t i = 0; i < 8; i++) {
        assert_near(values[i], (i % 2 ? 2 : 1) * 50.0 * MILLION * SPIN_INSTRUCTIONS, 0.02);
        assert_near(info_of(counters, i).coverage, 0.5, 0.2);
    }
    tallyho_counters_close(counters);
}

TEST(stop_start_reset_and_difference) {
    need_pmu();
    tallyho_counters *counters = open_set("instructions");
    uint64_t difference;
    spin(MILLION);
    assert_turns(total_of(counters, 0), MILLION, CALLS);
    assert_ok(tallyho_counters_stop(counters));
    spin(MILLION);
    assert_turns(total_of(counters, 0), MILLION, CALLS);
    assert_ok(tallyho_counters_difference(counters, &difference));
    assert_int_equal(difference, total_of(counters, 0));
    assert_ok(tallyho_counters_start(counters));
    spin(MILLION);
    assert_turns(total_of(counters, 0), UINT64_C(2) * MILLION, CALLS);
    assert_ok(tallyho_counters_difference(counters, &difference));
    assert_turns(difference, MILLION, CALLS);
    assert_ok(tallyho_counters_reset(counters));
    spin(MILLION);
    assert_turns(total_of(counters, 0), MILLION, CALLS);
    tallyho_counters_close(counters);
}

static void spin_in_child(void *counters) {
    spin(UINT64_C(2) * MILLION);
    assert_turns(total_of(counters, 0), UINT64_C(3) * MILLION, UINT64_C(10) * CALLS);
    tallyho_counters_close(counters);
}

TEST(parent_and_child_each_count_their_own) {
    need_pmu();
    tallyho_counters *counters = open_set("instructions");
    spin(MILLION);
    assert_turns(total_of(counters, 0), MILLION, CALLS);
    in_child(spin_in_child, counters);
    assert_turns(total_of(counters, 0), MILLION, UINT64_C(10) * CALLS);
    tallyho_counters_close(counters);
}

TEST(a_series_has_each_stretch) {
    need_pmu();
    tallyho_counters *counters = open_set("instructions");
    tallyho_series *series;
    assert_ok(tallyho_series_open(&series, "spins", counters, 4));
    for (uint64_t i = 1; i <= 4; i++) {
        spin(i * MILLION);
        assert_ok(tallyho_series_sample(series));
    }
    for (uint64_t i = 1; i <= 4; i++) {
        uint64_t value;
        assert_ok(tallyho_series_get(series, i - 1, &value));
        assert_turns(value, i * MILLION, 1000);
    }
    tallyho_series_close(series);
    tallyho_counters_close(counters);
}

TEST(native_names_count_the_same) {
    need_vm();
    tallyho_counters *counters = open_set("inst_retired,arm_ac57::INST_RETIRED:u,PAPI_TOT_INS,r08,"
                                          "armv8_pmuv3/inst_retired/,armv8_pmuv3/event=0x8/u");
    spin(MILLION);
    for (size_t i = 0; i < 6; i++)
        assert_turns(total_of(counters, i), MILLION, UINT64_C(4) * CALLS);
    tallyho_counters_close(counters);
}

TEST(events_that_open_and_count_nothing_are_unavailable) {
    need_vm();
    assert_unavailable("r04", "counted none in a trial");
    assert_unavailable("l1i-misses", "counted none in a trial");
    assert_unavailable("loads", "counted none in a trial");
    assert_unavailable("flops", "no event for floating-point operations (Arm Cortex-A57)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_loop_counts_its_length_plus_a_constant),
        cmocka_unit_test(reads_stay_out_of_the_kernel_unless_asked),
        cmocka_unit_test(reads_are_right_across_context_switches),
        cmocka_unit_test(totals_go_on_past_32_bits),
        cmocka_unit_test(more_events_than_counters_take_turns),
        cmocka_unit_test(one_set_with_too_many_events_is_split_into_groups),
        cmocka_unit_test(stop_start_reset_and_difference),
        cmocka_unit_test(parent_and_child_each_count_their_own),
        cmocka_unit_test(a_series_has_each_stretch),
        cmocka_unit_test(native_names_count_the_same),
        cmocka_unit_test(events_that_open_and_count_nothing_are_unavailable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
