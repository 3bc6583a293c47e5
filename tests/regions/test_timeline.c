/* The log of calls, from a program's probes to the trace. */
#include "regions/store.h"
#include "support/tracing.h"

#include <signal.h>
#include <stdlib.h>

#define STAT "timeout 60 tallyho stat -o r.json "

enum { KILLED = 128 + SIGKILL };

static json_t *trace_scene(int status, const char *limit, const char *scene, const char *script) {
    shell_expecting(status, "SCRIPT='%s' " STAT "--trace %s timeline_scenes %s", script, limit,
                    scene);
    return trace_of("r.json");
}

static void make_script(char *script, size_t calls, uint64_t seed) {
    for (size_t depth = 0; calls > 0 || depth > 0;) {
        bool begins = calls > 0 && depth < 200 && (depth == 0 || random_below(&seed, 2));
        *script++ = begins ? "abcd"[random_below(&seed, 4)] : ')';
        calls -= begins;
        depth = begins ? depth + 1 : depth - 1;
    }
    *script = '\0';
}

/* With enough calls to fill several blocks, and with recursion. */
static void random_calls_come_back_as_they_were_made(void **state) {
    (void)state;
    char script[4001];
    make_script(script, 2000, 1);
    assert_string_equal(script_of(trace_scene(0, "2000", "script", script), 0), script);
    assert_null(at(load_result("r.json"), "warnings"));
    make_script(script, 2000, 2);
    shell_expecting(0,
                    "SCRIPT='%s' TALLYHO_TRACE=on TALLYHO_OUTPUT=r.json TALLYHO_CLOCK=system "
                    "TALLYHO_EVENTS=page-faults timeout 60 timeline_scenes script",
                    script);
    assert_string_equal(script_of(trace_of("r.json"), 0), script);
}

static void durations_are_those_of_the_table(void **state) {
    (void)state;
    json_t *events = trace_scene(0, "on", "script", "ab)b))");
    double a = 1000 * number_at(nth_event(events, "X", "a", 0), "dur");
    double b = 1000 * (number_at(nth_event(events, "X", "b", 0), "dur") +
                       number_at(nth_event(events, "X", "b", 1), "dur"));
    json_t *result = load_result("r.json");
    assert_between(number_at(result, "regions/a/counts/wall-time/value"), a - 1.5, a + 1.5);
    assert_between(number_at(result, "regions/b/counts/wall-time/value"), b - 2.5, b + 2.5);
}

static void a_full_log_keeps_its_ends_and_counts_the_rest(void **state) {
    (void)state;
    json_t *events = trace_scene(0, "3", "script", "ab)cd)e)))f)");
    assert_string_equal(script_of(events, 0), "ab)c))");
    assert_contains(text_at(nth_thread(events, 0), "args/name"), "[calls dropped: 3]");
    assert_non_null(nth_event(events, "i", "the log ends here; calls dropped: 3", 0));
    assert_contains(shell_expecting(0, "timeout 60 tallyho report -f trace r.json").err,
                    "\"r.json\" lacks calls that did not fit its log: 3");
    assert_contains(shell_expecting(0, "timeout 60 tallyho report r.json").out,
                    "warning: the timeline lacks 3 of 6 calls");
    assert_int_equal(number_at(load_result("r.json"), "regions_total/calls"), 6);
}

static void open_calls_outlast_an_exit_and_a_kill(void **state) {
    (void)state;
    assert_string_equal(script_of(trace_scene(0, "on", "script", "a)bc)d"), 0), "a)bc)d??");
    json_t *events = trace_scene(KILLED, "on", "script", "a)bc)d@");
    assert_string_equal(script_of(events, 0), "a)bc)d??");
    double ns = 1000 * number_at(nth_event(events, "X", "d", 0), "dur");
    assert_between(number_at(load_result("r.json"), "regions/d/counts/wall-time/value"), ns - 1.5,
                   ns + 1.5);
    shell_expecting(0, "SCRIPT='ab)@' " STAT "--trace on sh -c 'timeline_scenes script; true'");
    events = trace_of("r.json");
    assert_string_equal(script_of(events, 0), "ab)?");
    assert_contains(text_at(nth_event(events, "X", "a", 0), "args/open"), "last probe");
    assert_true(end_ns(nth_event(events, "X", "a", 0)) == end_ns(nth_event(events, "X", "b", 0)));
}

static void threads_and_children_have_their_own_rows(void **state) {
    (void)state;
    json_t *events = trace_scene(0, "on", "family", "ab))");
    assert_string_equal(script_of(events, 0), "m)");
    assert_string_equal(script_of(events, 1), "ab))");
    assert_string_equal(script_of(events, 2), "ab))");
    assert_string_equal(text_at(nth_thread(events, 1), "args/name"), "worker");
    assert_contains(name_of_process(events, 1), "timeline_scenes (pid ");
    assert_true(number_at(nth_thread(events, 0), "pid") == number_at(nth_thread(events, 1), "pid"));
    assert_true(number_at(nth_thread(events, 0), "pid") != number_at(nth_thread(events, 2), "pid"));
    json_t *main_call = nth_event(events, "X", "m", 0), *worker = nth_event(events, "X", "a", 0);
    json_t *child = nth_event(events, "X", "a", 1);
    assert_true(start_ns(main_call) < start_ns(worker) && end_ns(worker) < start_ns(child) &&
                end_ns(child) < end_ns(main_call));
}

static void a_process_has_new_rows_after_exec(void **state) {
    (void)state;
    shell_expecting(0, STAT "--trace on regions_life exec");
    json_t *events = trace_of("r.json");
    assert_string_equal(name_of_process(events, 0), name_of_process(events, 1));
    assert_true(number_at(nth_thread(events, 0), "tid") != number_at(nth_thread(events, 1), "tid"));
    assert_non_null(at(nth_event(events, "X", "doomed", 0), "args/open"));
    assert_non_null(nth_event(events, "X", "simple", 5));
}

static void late_threads_share_a_row_and_its_limit(void **state) {
    (void)state;
    json_t *events = trace_scene(0, "4", "many-threads", "a)");
    assert_null(nth_thread(events, 257));
    assert_string_equal(script_of(events, 256), "a)a)a)a)");
    assert_contains(text_at(nth_thread(events, 256), "args/name"),
                    " and 43 later [calls dropped: 40]");
}

static void clearing_starts_the_log_again(void **state) {
    (void)state;
    assert_string_equal(script_of(trace_scene(0, "3", "script", "a)b)cd)e!)f))"), 0), "ce)f))");
    assert_null(at(load_result("r.json"), "warnings"));
    assert_string_equal(script_of(trace_scene(0, "2", "script", "abc!)))"), 0), "ab))");
    assert_contains(text_at(load_result("r.json"), "warnings/0"), "lacks 1 of 3 calls");
    assert_string_equal(script_of(trace_scene(KILLED, "3", "cleared-by-another", "a)bc)d)e"), 0),
                        "b?");
    assert_contains(text_at(load_result("r.json"), "warnings/0"), "lacks 1 of 2 calls");
}

static void a_log_can_be_saved_while_it_is_written_and_cleared(void **state) {
    (void)state;
    shell_expecting(0, "SCRIPT='ab)c))' TALLYHO_TRACE=600 timeout 60 timeline_scenes "
                       "saves-while-busy && ! grep incomplete busy*.json");
    assert_non_null(nth_thread(trace_of("busy*.json"), 19));
}

static void a_result_holds_only_so_many_calls(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("two million calls take too long under a sanitizer");
#endif
    const char *table =
        squeezed(shell_expecting(0, "TALLYHO_TRACE=2M timeout 200 timeline_scenes crowd").err);
    assert_contains(table, "The timeline has 1,999,999 calls");
    assert_contains(table, "lacks 200,002 of 2,200,001 calls");
}

static void a_scribbled_log_leaves_a_result_that_can_be_read(void **state) {
    (void)state;
    for (int seed = 1; seed <= 8; seed++)
        shell_expecting(0,
                        "SEED=%d " STAT "--trace on regions_life scribble && "
                        "timeout 60 tallyho report r.json",
                        seed);
}

static void limits_are_read_as_people_write_them(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint32_t limit;
    } good[] = {{"5000", 5000},     {" 100,000 ", 100000}, {"1_000", 1000}, {"100K", 100000},
                {"1.5 m", 1500000}, {"1e6", 1000000},      {"ON", 100000},  {"1", 100000},
                {"0", 0},           {"off\r", 0},          {"2M", 2000000}};
    static const char *const bad[] = {"", "-5", "1.5", "1,5M", "64MB", "nan", "2000001", "1e999"};
    uint32_t limit;
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_int_equal(th_call_limit_parse("it", good[i].text, &limit), 0);
        assert_int_equal(limit, good[i].limit);
    }
    for (size_t i = 0; i < LENGTH(bad); i++)
        assert_true(th_call_limit_parse("it", bad[i], &limit) < 0);
}

static double limit_with(const char *variable, const char *option) {
    shell_expecting(0, "TALLYHO_TRACE=%s " STAT "%s regions_life simple", variable, option);
    return json_number_value(at(load_result("r.json"), "timeline/processes/0/limit"));
}

static void the_option_comes_before_the_variable(void **state) {
    (void)state;
    assert_int_equal(limit_with("", ""), 0);
    assert_int_equal(limit_with("7", ""), 7);
    assert_int_equal(limit_with("7", "--trace 9"), 9);
    assert_int_equal(limit_with("7", "--trace off"), 0);
    assert_contains(shell_expecting(0, "TALLYHO_TRACE=lots timeout 60 regions_life simple").err,
                    "TALLYHO_TRACE needs the number of calls");
    assert_contains(shell_expecting(125, "timeout 60 tallyho stat --trace on true").err,
                    "needs -o");
    assert_contains(shell_expecting(125, STAT "--trace -- true").err, "such as 100k");
    assert_contains(shell_expecting(125, STAT "--trace on -p $$ true").err, "running process");
}

static void blas_routines_have_their_names_and_sizes(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=1000000", 1);
#endif
    shell_expecting(0, "TALLYHO_PEAK=off timeout 60 tallyho blas --trace on -o r.json "
                       "blas_loader clients plain");
    unsetenv("GLIBC_TUNABLES");
    json_t *events = trace_of("r.json"), *dot = nth_event(events, "X", "sdot", 0);
    assert_string_equal(text_at(dot, "cat"), "blas");
    assert_string_equal(text_at(dot, "args/size"), "8-15"); /* its length is 10 */
    assert_non_null(nth_event(events, "X", "dgemm", 2));
    assert_null(nth_event(events, "X", "dgemm", 3));
}

static void regions_that_cannot_join_are_owned_up_to(void **state) {
    (void)state;
    shell_expecting(0, STAT "timeline_scenes meets-later-store");
    assert_contains(text_at(load_result("r.json"), "warnings/0"), "another version");
    assert_contains(text_at(load_result("r.json"), "warnings/0"), "that came with this tallyho");
    shell_expecting(0, "timeout 60 tallyho bench --runs 2 --warmup 0 -o r.json "
                       "'timeline_scenes meets-later-store' && grep 'another version' r.json");
    shell_expecting(0, STAT "env TALLYHO_CLOCK=system regions_life simple");
    json_t *result = load_result("r.json");
    if (strcmp(text_at(result, "machine/clock"), "system") != 0)
        assert_contains(text_at(result, "warnings/0"), "another clock");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_calls_come_back_as_they_were_made),
        cmocka_unit_test(durations_are_those_of_the_table),
        cmocka_unit_test(a_full_log_keeps_its_ends_and_counts_the_rest),
        cmocka_unit_test(open_calls_outlast_an_exit_and_a_kill),
        cmocka_unit_test(threads_and_children_have_their_own_rows),
        cmocka_unit_test(a_process_has_new_rows_after_exec),
        cmocka_unit_test(late_threads_share_a_row_and_its_limit),
        cmocka_unit_test(clearing_starts_the_log_again),
        cmocka_unit_test(a_log_can_be_saved_while_it_is_written_and_cleared),
        cmocka_unit_test(a_result_holds_only_so_many_calls),
        cmocka_unit_test(a_scribbled_log_leaves_a_result_that_can_be_read),
        cmocka_unit_test(limits_are_read_as_people_write_them),
        cmocka_unit_test(the_option_comes_before_the_variable),
        cmocka_unit_test(blas_routines_have_their_names_and_sizes),
        cmocka_unit_test(regions_that_cannot_join_are_owned_up_to),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
