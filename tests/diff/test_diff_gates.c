/* `tallyho diff --fail-over`: what passes, what fails and what is refused. */
#include "diff/gates.h"
#include "support/diffing.h"

static void gates_read_as_people_type_them(void **state) {
    (void)state;
    static const char *const events[] = {"instructions", "INSTRUCTIONS", "PAPI_TOT_INS",
                                         " papi_tot_ins ", "instructions:u"};
    static const char *const within[] = {"1.5%", "1.5", " 1.50 % ", "+2", "2.", "1.5%,", "100%"};
    static const char *const over[] = {"1", "1%", ".5", "0.5%", "0", "1.499999999"};
    write_results(WORK(1000), WORK(1015));
    char text[64];
    for (size_t i = 0; i < LENGTH(within); i++) {
        snprintf(text, sizeof text, "%s=%s", events[i % LENGTH(events)], within[i]);
        assert_string_equal(gate(0, text), "");
        snprintf(text, sizeof text, "%s=%s", events[i % LENGTH(events)], over[i % LENGTH(over)]);
        assert_contains(gate(1, text), "instructions went from 1,000 to 1,015 (+1.50%)");
    }
    gate(1, "instructions=5%, instructions=1%");
    gate(2, "instructions=1%,cycles=5%");
    shell_expecting(1, "tallyho diff old.json --fail-over=instructions=1 new.json "
                       "--fail-over instructions=5");

    write_results("'counts': {" FIGURE("cpu/event=60,umask=1/", 4, "hardware", "") "}",
                  "'counts': {" FIGURE("cpu/event=60,umask=1/", 5, "hardware", "") "}");
    gate(0, "cpu/event=60,umask=1/=25");
    gate(1, "cpu/event=60,umask=1/=24");
    write_results("'counts': {" FIGURE("cycles:u", 4, "hardware", "") "}",
                  "'counts': {" FIGURE("cycles:u", 5, "hardware", "") "}");
    gate(1, "PAPI_TOT_CYC=24");
    gate(2, "cycles:k=24");
}

static void a_bad_gate_is_an_error(void **state) {
    (void)state;
    static const char *const bad[] = {"",
                                      " , ",
                                      "instructions",
                                      "instructions=",
                                      "=1%",
                                      "instructions=-1%",
                                      "instructions=%",
                                      "instructions=1%%",
                                      "instructions=1e3",
                                      "instructions=nan",
                                      "instructions=1.2.3",
                                      "instructions=0,5%",
                                      "instructions>1%",
                                      "instructions@=1",
                                      "@ipc=1",
                                      "instructions,cycles=1"};
    write_results(WORK(1), WORK(1));
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_contains(gate(2, bad[i]), "as in instructions=1%");
    assert_contains(gate(2, "instructions=0.0000000001"), "over 9 digits");
    assert_contains(gate(2, "instrucions=1"), "the nearest event in them is instructions");
    assert_contains(gate(2, "instructions@\xff=1"), "nothing matches \"\\xff\"");
}

static void the_limit_is_exact(void **state) {
    (void)state;
    static const struct {
        const char *old, *new, *gate;
        int status;
    } cases[] = {{WORK(1000), WORK(1001), "instructions=0.1", 0},
                 {WORK(100), WORK(107), "instructions=7", 0},
                 {WORK(9000000000000000000), WORK(9090000000000000000), "instructions=1", 0},
                 {WORK(9000000000000000000), WORK(9090000000000000001), "instructions=1", 1},
                 {WORK(9223372036854775806), WORK(9223372036854775807), "instructions=0", 1},
                 {WORK(9000000000000000000), WORK(1.8e19), "instructions=100", 0},
                 {WORK(8999999999999999999), WORK(1.8e19), "instructions=100", 1},
                 {WORK(0.25), WORK(0.375), "instructions=50", 0},
                 {WORK(1e-300), WORK(1e300), "instructions=999999999", 1},
                 {WORK(1e300), WORK(1e-300), "instructions=0", 0},
                 {WORK(0), WORK(1), "instructions=999999999", 1},
                 {WORK(0), WORK(0), "instructions=0", 0},
                 {WORK(5), WORK(0), "instructions=0", 0}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        write_results(cases[i].old, cases[i].new);
        gate(cases[i].status, cases[i].gate);
    }
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        uint64_t old =
            (uint64_t)random_below(&seed, 1U << 31) << 31 | random_below(&seed, 1U << 31);
        old >>= random_below(&seed, 62);
        struct th_limit limit = {random_below(&seed, 100000), 3};
        uint64_t most = old + (uint64_t)((__uint128_t)old * limit.digits / 100000);
        assert_false(th_is_over(th_whole(old), th_whole(most), limit));
        assert_true(th_is_over(th_whole(old), th_whole(most + 1), limit));
    }
}

#define ONLY(event, source, more) "'counts': {" FIGURE(event, 100, source, more) "}"
#define MODEL(size) ", 'cache_model': {'geometry': 'l1d=" size "/8'}"
#define MARKED ", 'under_translation': true"
#define FIXED_RATE ", 'note': 'CPU time at 2450 MHz, because there is no PMU'"
#define TRANSLATED_PROFILE                                                                         \
    "'profile': {'event': 'instructions', 'source': 'translated', 'period': 10, 'samples': 10, "   \
    "'lost': 0, 'functions': []}"
#define CLOCK(hz) ", 'machine': {'clock_hz': " #hz "}"
#define SERIES(dropped, values)                                                                    \
    "'series': [{'name': 's', 'dropped': " #dropped ", 'time_ns': [1, 2], "                        \
    "'counts': {'instructions': {'source': 'translated', 'values': [" values "]}}}]"

static void unlike_figures_are_refused(void **state) {
    (void)state;
    static const char *const cases[][4] = {
        {WORK(100), ONLY("instructions", "hardware", ""), "instructions=1", "its source is"},
        {WORK(100), ONLY("cycles", "hardware", ""), "instructions=1", "is missing from the"},
        {WORK(100), WORK(100), "cycles=1", "cycles is missing from both"},
        {"", "", "instructions=1", "missing from both"},
        {WORK(100), "", "instructions=1", "is missing from the"},
        {WORK(100),
         "'counts': {" FIGURE("instructions", null, "unavailable", ", 'reason': 'why'") "}",
         "instructions=1", "result: why"},
        {WORK(null), WORK(null), "instructions=1", "unavailable"},
        {ONLY("l1d-misses", "modelled", "") MODEL("32K"),
         ONLY("l1d-misses", "modelled", "") MODEL("48K"), "l1d-misses=1",
         "the cache models differ"},
        {ONLY("load-stalls", "modelled", "") MODEL("32K"), ONLY("load-stalls", "modelled", ""),
         "load-stalls=1", "the cache models differ"},
        {ONLY("cpu-time", "kernel", MARKED), ONLY("cpu-time", "kernel", ""), "cpu-time=1",
         "under translation"},
        {ONLY("wall-time", "clock", MARKED), ONLY("wall-time", "clock", MARKED), "wall-time=1",
         "`tallyho stat -r N`, `tallyho bench` or `--translate never`"},
        {ONLY("max-rss", "kernel", MARKED), ONLY("max-rss", "kernel", MARKED ", 'doubt': 1"),
         "max-rss=1", "result has it under translation"},
        {ONLY("cycles", "estimated", MARKED), ONLY("cycles", "estimated", MARKED), "cycles=1",
         "under translation"},
        {ONLY("cycles", "estimated", FIXED_RATE), ONLY("cycles", "estimated", ", 'note': 'other'"),
         "cycles=1", "estimated cycles in another way"},
        {ONLY("cycles", "estimated", FIXED_RATE), ONLY("cycles:u", "estimated", FIXED_RATE),
         "cycles=1", "is missing from the"},
        {ONLY("page-faults", "kernel", ""), ONLY("page-faults:u", "kernel", ""), "page-faults=1",
         "is missing from the"},
        {ONLY("cycles", "hardware", ""), ONLY("cycles:uk", "hardware", ""), "cycles=1",
         "is missing from the"},
        {ONLY("x", "kernel", ", 'unit': 'ns'"), ONLY("x", "kernel", ", 'unit': 'ms'"), "x=1",
         "its unit is"},
        {ONLY("ticks", "clock", "") CLOCK(2e9), ONLY("ticks", "clock", "") CLOCK(3e9), "ticks=1",
         "its units differ"},
        {WORK(100), TRANSLATED_PROFILE, "instructions=1", "from samples"},
        {WORK(100), WORK(100) ", 'exit_status': 3", "instructions=1", "failed, with exit status 3"},
        {WORK(100), WORK(100) ", 'signal': 'SIGINT'", "instructions=1", "killed by SIGINT"},
        {WORK(100), WORK(100) ", 'interrupted': true", "instructions=1", "was interrupted"},
        {WORK(100), "'benchmarks': [{" WORK(100) ", 'runs': [{'exit_status': 1}]}]",
         "instructions=1", "failed"},
        {SERIES(0, "1, 2"), SERIES(1, "1, 2"), "instructions=1", "dropped samples"},
        {SERIES(0, "1, 2"), SERIES(0, "1, null"), "instructions=1", "lacks some of its values"},
        {"'regions': [" REGION("r", 1) "]",
         "'regions': [{'name': 'r', 'calls': 1, 'open': 1, " WORK(1) "}]", "instructions=1",
         "had not ended"},
        {"'metrics': {" FIGURE("ipc", 1, "hardware", "") "}", WORK(1), "ipc=1", "is a metric"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        for (int first = 0; first < 2; first++) {
            write_results(cases[i][first], cases[i][!first]);
            assert_contains(gate(2, cases[i][2]), cases[i][3]);
            diff_table("");
        }

    write_results(WORK(100) MODEL("32K"), WORK(100) MODEL("48K"));
    gate(0, "instructions=0");
    write_results(ONLY("branch-misses", "modelled", "") MODEL("32K"),
                  ONLY("branch-misses", "modelled", "") MODEL("48K"));
    gate(0, "branch-misses=0");
    write_results(ONLY("ticks", "clock", "") CLOCK(2e9), ONLY("ticks", "clock", "") CLOCK(2.001e9));
    gate(0, "ticks=0");
    write_results(ONLY("cycles", "estimated", FIXED_RATE), ONLY("cycles", "estimated", FIXED_RATE));
    gate(0, "cycles=0");
}

#define WITH_IPC(note)                                                                             \
    ONLY("cycles", "estimated", note) ", 'metrics': {" FIGURE("ipc", 2, "estimated", "") "}"

static void a_metric_is_no_better_than_its_cycles(void **state) {
    (void)state;
    write_results(WITH_IPC(FIXED_RATE), WITH_IPC(", 'note': 'other'"));
    assert_contains(diff_table(""), "\n ipc 2 2 - [1] ");
}

#define COUNTS(event, value) "'counts': {" FIGURE(event, value, "hardware", "") "}"
#define RUN(event, value)                                                                          \
    "{" COUNTS(event, value) ", 'regions': [{'name': 'r', 'calls': 1, " COUNTS(event, value) "}]}"
#define TWO_RUNS(event, value)                                                                     \
    "'benchmarks': [{'counts': {}, 'runs': [" RUN(event, value) "," RUN(event, value) "]}]"

static void user_mode_is_the_default_for_events_of_the_core(void **state) {
    (void)state;
    write_results(COUNTS("cache-misses:u", 100), COUNTS("cache-misses", 110));
    assert_contains(diff_table(""), "-\n cache-misses 100 110 +10.00% hardware\n");
    gate(0, "cache-misses=10, cache-misses:u=10");
    gate(1, "cache-misses:u=9");

    write_results(TWO_RUNS("instructions", 100), TWO_RUNS("instructions:u", 110));
    assert_contains(diff_table("-v"), "\n region r\n instructions 1.100 exact more\n");
    gate(1, "instructions:u@r=9");

    write_results(PROFILE(1, 5, FUNCTION("f", "a", 5)),
                  "'profile': {'event': 'instructions:u', 'period': 1, 'samples': 6, 'lost': 0, "
                  "'functions': [" FUNCTION("f", "a", 6) "]}");
    gate(1, "instructions@f=19");
}

#define OLD_REGIONS                                                                                \
    "'regions': [" REGION("solve", 100) ", " REGION("a=1b, c*", 7) ", " REGION("gone", 1) "]"
#define NEW_REGIONS                                                                                \
    "'regions': [" REGION("a=1b, c*", 7) ", " REGION("solve", 110) ", " REGION("come", 1) "]"

static void a_plain_gate_is_on_totals_and_a_place_narrows_it(void **state) {
    (void)state;
    write_results(WORK(1000) ", " OLD_REGIONS, WORK(1005) ", " NEW_REGIONS);
    assert_contains(diff_table("--fail-over instructions=1"),
                    "rose past the limit in region \"solve\" (+10.00%)");
    assert_contains(gate(1, "instructions@solve=1"), "in region \"solve\" went from 100 to 110");
    gate(0, "instructions @ region:solve = 10, calls@solve=0, instructions@a=1b, c*=0");
    gate(1, "instructions@so*=9");
    gate(1, "instructions@region:*=9");
    assert_contains(diff_table("--fail-over 'instructions@*=10'"), "passed over 2 that only one");
    assert_contains(gate(2, "instructions@gone=1"), "is missing from the new result");
    assert_contains(gate(2, "instructions@slove=1"), "the nearest name is \"solve\"");
    assert_contains(gate(2, "instructions@function:*=1"), "nothing matches");
    assert_contains(gate(2, "instructions@go*=1"), "nothing that matches");
    assert_contains(gate(2, "calls=1"), "missing from the totals");

    write_results(OLD_REGIONS, NEW_REGIONS);
    gate(1, "instructions=9");
    gate(0, "instructions=10");
    write_results(WORK(1) ", " OLD_REGIONS, NEW_REGIONS);
    gate(2, "instructions=10");

    const char *untold = WORK(1) ", 'command': ['r'], 'regions': [{'name': 'r', 'calls': 1}]";
    write_results(untold, untold);
    gate(2, "instructions@*=1");
    gate(2, "instructions@r=1");
    write_results("'regions': [" REGION("r", 1) ", " REGION("s", 1) "]",
                  "'regions': [{'name': 'r', 'calls': 1}, " REGION("s", 1) "]");
    gate(2, "instructions@*=1");
}

static void a_plain_gate_needs_every_benchmark(void **state) {
    (void)state;
    write_results("'benchmarks': [" BENCHMARK("'a'", 100) ", " BENCHMARK("'b'", 100) "]",
                  "'benchmarks': [" BENCHMARK("'b'", 102) ", " BENCHMARK("'a'", 100) "]");
    assert_contains(gate(1, "instructions=1"), "instructions of \"b\" went");
    gate(0, "instructions@a=1");
    write_result("new.json", "'benchmarks': [" BENCHMARK("'b'", 100) "]");
    assert_contains(gate(2, "instructions=1"), "of \"a\" is missing from the new result");
    gate(0, "instructions@benchmark:*=1");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gates_read_as_people_type_them),
        cmocka_unit_test(a_bad_gate_is_an_error),
        cmocka_unit_test(the_limit_is_exact),
        cmocka_unit_test(unlike_figures_are_refused),
        cmocka_unit_test(a_metric_is_no_better_than_its_cycles),
        cmocka_unit_test(user_mode_is_the_default_for_events_of_the_core),
        cmocka_unit_test(a_plain_gate_is_on_totals_and_a_place_narrows_it),
        cmocka_unit_test(a_plain_gate_needs_every_benchmark),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
