/* PAPI's sets on a real PMU driver. */
#include "pmu/real_pmu.h"

#include <papi.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static int bound_set(void) {
    int set = PAPI_NULL;
    PAPI_shutdown();
    assert_int_equal(PAPI_library_init(PAPI_VER_CURRENT), PAPI_VER_CURRENT);
    assert_int_equal(PAPI_create_eventset(&set), PAPI_OK);
    assert_int_equal(PAPI_assign_eventset_component(set, 0), PAPI_OK);
    return set;
}

TEST(each_run_counts_from_zero) {
    need_pmu();
    int set = bound_set();
    assert_int_equal(PAPI_add_event(set, PAPI_TOT_INS), PAPI_OK);
    for (int run = 0; run < 3; run++) {
        long long early, all;
        assert_int_equal(PAPI_start(set), PAPI_OK);
        spin(MILLION);
        assert_int_equal(PAPI_read(set, &early), PAPI_OK);
        spin(MILLION);
        assert_int_equal(PAPI_stop(set, &all), PAPI_OK);
        assert_turns((uint64_t)early, MILLION, 5000);
        assert_turns((uint64_t)all, 2UL * MILLION, 10000);
    }
}

TEST(every_preset_is_counted_or_refused) {
    need_pmu();
    int set = bound_set(), code = PAPI_PRESET_MASK, counted = 0;
    do {
        int status = PAPI_add_event(set, code);
        if (status == PAPI_ENOEVNT || status == PAPI_ECNFLCT)
            continue;
        assert_int_equal(status ?: PAPI_start(set) ?: PAPI_stop(set, NULL), PAPI_OK);
        assert_int_equal(PAPI_cleanup_eventset(set), PAPI_OK);
        counted++;
    } while (PAPI_enum_event(&code, PAPI_ENUM_EVENTS) == PAPI_OK);
    assert_in_range(counted, 1, PAPI_get_component_info(0)->num_preset_events);
}

TEST(a_child_is_counted_by_attaching_or_inheriting) {
    need_pmu();
    for (int inherits = 0; inherits <= 1; inherits++) {
        int set = bound_set();
        long long count = 0;
        assert_int_equal(PAPI_add_event(set, PAPI_TOT_INS), PAPI_OK);
        if (inherits)
            assert_int_equal(PAPI_set_opt(PAPI_INHERIT, &(PAPI_option_t){.inherit = {set, 1}})
                                 ?: PAPI_start(set),
                             PAPI_OK);
        pid_t child = fork();
        if (child == 0) {
            raise(SIGSTOP);
            spin(10UL * MILLION);
            _exit(0);
        }
        waitpid(child, NULL, WUNTRACED);
        int status = inherits ? PAPI_OK : PAPI_attach(set, (unsigned long)child) ?: PAPI_start(set);
        kill(child, SIGCONT);
        waitpid(child, NULL, 0);
        assert_int_equal(status ?: PAPI_stop(set, &count), PAPI_OK);
        assert_turns((uint64_t)count, 10UL * MILLION, 100000);
    }
}

/* The VM's core has six general counters. Its spellings of one event each take one. */
TEST(events_that_do_not_fit_need_multiplexing) {
    static const char *const names[] = {"r8",           "r8:k",           "r8:uk",
                                        "instructions", "instructions:k", "instructions:uk",
                                        "r11",          "r11:k",          "r11:uk"};
    need_vm();
    int set = bound_set();
    size_t added = 0;
    long long values[9];
    assert_int_equal(PAPI_num_hwctrs(), 6);
    while (added < 9 && PAPI_add_named_event(set, names[added]) == PAPI_OK)
        added++;
    assert_in_range(added, 6, 7);
    assert_int_equal(PAPI_add_named_event(set, names[added]), PAPI_ECNFLCT);
    assert_int_equal(PAPI_set_multiplex(set), PAPI_OK);
    while (added < 9)
        assert_int_equal(PAPI_add_named_event(set, names[added++]), PAPI_OK);
    assert_int_equal(PAPI_start(set), PAPI_OK);
    spin(40UL * MILLION);
    assert_int_equal(PAPI_stop(set, values), PAPI_OK);
    assert_near(values[0], 40.0 * MILLION * SPIN_INSTRUCTIONS, 0.05);
    assert_near(values[6], 80.0 * MILLION * SPIN_INSTRUCTIONS, 0.05);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_run_counts_from_zero),
        cmocka_unit_test(every_preset_is_counted_or_refused),
        cmocka_unit_test(a_child_is_counted_by_attaching_or_inheriting),
        cmocka_unit_test(events_that_do_not_fit_need_multiplexing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
