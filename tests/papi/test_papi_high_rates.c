/* The rate calls and the calls that PAPI 6 removed, against loops of known length. */
#include "support/papi_watching.h"

static void need_event(int code) {
    need_plain_threads();
    if (PAPI_query_event(code) != PAPI_OK)
        skip_because("the event cannot be counted here");
}

static void add_doubles(int count) {
    static volatile double sum;
    for (int i = 0; i < count; i++)
        sum = sum + 1;
}

PAPI_TEST(a_rate_is_since_the_last_call) {
    need_event(PAPI_DP_OPS);
    float real = -1, cpu = -1, mflops = -1;
    long long operations = -1;
    assert_papi(PAPI_flops_rate(PAPI_DP_OPS, &real, &cpu, &operations, &mflops));
    assert_true(real == 0 && cpu == 0 && operations == 0 && mflops == 0);
    for (int count = 1000000; count <= 2000000; count *= 2) {
        add_doubles(count);
        assert_papi(PAPI_flops_rate(PAPI_DP_OPS, &real, &cpu, &operations, &mflops));
        assert_near(operations, count, 0.001);
        assert_near(mflops, count / 1e6 / cpu, 0.01);
        assert_true(real > 0);
    }
    assert_int_equal(PAPI_flops_rate(PAPI_TOT_INS, &real, &cpu, &operations, &mflops),
                     PAPI_ENOEVNT);
    assert_int_equal(PAPI_flops_rate(PAPI_DP_OPS, NULL, &cpu, &operations, &mflops), PAPI_EINVAL);
    assert_papi(PAPI_rate_stop());
    assert_int_equal(PAPI_rate_stop(), PAPI_ENOEVNT);
}

PAPI_TEST(the_removed_rates_give_totals) {
    need_event(PAPI_FP_OPS);
    need_event(PAPI_FP_INS);
    float real, cpu, rate;
    long long total;
    __typeof__(PAPI_flops) *const calls[] = {PAPI_flops, PAPI_flips};
    for (int kind = 0; kind < 2; kind++)
        for (int i = 0; i < 3; i++, add_doubles(1000000)) {
            assert_papi(calls[kind](&real, &cpu, &total, &rate));
            assert_near(total, i * 1000000, 0.001);
        }
    assert_papi(PAPI_stop_counters(NULL, 0));
}

PAPI_TEST(ipc_and_epc_divide_by_cycles) {
    need_event(PAPI_TOT_INS);
    float real, cpu, rate;
    long long events, reference, core;
    for (int i = 0; i < 2; i++, spin_instructions(10000000))
        assert_papi(PAPI_ipc(&real, &cpu, &events, &rate));
    assert_near(events, 10000000, 0.01);
    assert_true(rate > 0);
    for (int i = 0; i < 2; i++, spin_instructions(10000000))
        assert_papi(PAPI_epc(PAPI_BR_INS, &real, &cpu, &reference, &core, &events, &rate));
    assert_near(events, 2000000, 0.01);
    assert_near(rate, (double)events / (double)core, 0.001);
    for (int i = 0; i < 2; i++, spin_instructions(1000000))
        assert_papi(PAPI_epc(PAPI_TOT_CYC, &real, &cpu, &reference, &core, &events, &rate));
    assert_true(rate == 1);
}

PAPI_TEST(the_removed_counters_read_and_reset) {
    need_event(PAPI_TOT_INS);
    PAPI_shutdown(); /* they start the library themselves */
    int codes[] = {PAPI_TOT_INS, PAPI_BR_INS};
    long long values[2];
    assert_true(PAPI_num_counters() >= 2);
    assert_int_equal(PAPI_read_counters(values, 2), PAPI_ENOTRUN);
    assert_papi(PAPI_start_counters(codes, 2));
    assert_int_equal(PAPI_start_counters(codes, 2), PAPI_EINVAL);
    assert_int_equal(PAPI_read_counters(values, 1), PAPI_EINVAL);
    spin_instructions(5000000);
    assert_papi(PAPI_read_counters(values, 2));
    assert_near(values[1], 1000000, 0.01);
    spin_instructions(10000000);
    assert_papi(PAPI_accum_counters(values, 2));
    assert_near(values[0], 15000000, 0.01);
    spin_instructions(5000000);
    assert_papi(PAPI_stop_counters(values, 2));
    assert_near(values[0], 5000000, 0.01);
    assert_int_equal(PAPI_stop_counters(values, 2), PAPI_ENOTRUN);
}

PAPI_TEST(a_shutdown_leaves_no_stale_handle) {
    int set = PAPI_NULL, code = add_event(&set, "perf::TASK-CLOCK");
    assert_papi(PAPI_start_counters(&code, 1));
    PAPI_shutdown();
    assert_int_equal(start_papi(NULL), 0);
    long long value;
    assert_int_equal(PAPI_stop_counters(&value, 1), PAPI_ENOTRUN);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        papi_test(a_rate_is_since_the_last_call),
        papi_test(the_removed_rates_give_totals),
        papi_test(ipc_and_epc_divide_by_cycles),
        papi_test(the_removed_counters_read_and_reset),
        papi_test(a_shutdown_leaves_no_stale_handle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
