/* `tallyho blas` on small libraries of our own, which are in tests/blas/. */
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>
#include <unistd.h>

#ifdef __SANITIZE_THREAD__
#define HAS_THREAD_SANITIZER 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define HAS_THREAD_SANITIZER 1
#endif
#endif

static int set_up(void **state) {
#ifdef HAS_THREAD_SANITIZER
    setenv("GLIBC_TUNABLES", "glibc.rtld.optional_static_tls=1000000", 1);
#endif
    return enter_plain_scratch(state);
}

static json_t *measure(const char *command) {
    shell_expecting(0, "tallyho blas -o run.json -- %s", command);
    return load_result("run.json");
}

static void assert_routine(json_t *result, const char *name, double calls, double flops) {
    assert_near(number_atf(result, "regions/%s/calls", name), calls, 0);
    assert_near(number_atf(result, "regions/%s/counts/flops/value", name), flops, 0);
}

/* What one use_blas() of client.c does, for each of so many libraries. */
static void assert_clients(json_t *result, double narrow, double wide) {
    double all = narrow + wide;
    assert_routine(result, "dgemm", 3 * all, 2 * (2 * 2 * 3 * 4) * all);
    assert_routine(result, "sdot", all, 20 * all);
    assert_routine(result, "cdotu", all, 80 * all);
    assert_routine(result, "zdotu", all, 80 * all);
    assert_routine(result, "dasum", all, 1000 * narrow + 5e9 * wide);
    assert_near(number_at(result, "regions/zdotu/counts/bytes/value"), 2 * 10 * 16 * all, 0);
    assert_near(number_at(result, "regions_total/calls"), 8 * all, 0);
    assert_no_warnings_but_of_load(result);
}

static void each_kind_of_build_is_seen_and_unharmed(void **state) {
    (void)state;
    assert_clients(measure("blas_loader clients plain"), 1, 0);
    assert_clients(measure("blas_loader clients prefixed"), 1, 0);
    assert_clients(measure("blas_loader clients f2c"), 1, 0);
    assert_clients(measure("blas_loader clients wide"), 0, 1);
    assert_clients(measure("blas_loader clients suffixed"), 0, 1);
    assert_clients(measure("blas_loader clients wheel"), 0, 1);
}

static void each_caller_reaches_its_own_library(void **state) {
    (void)state;
    assert_clients(measure("blas_loader clients plain wide f2c wheel prefixed suffixed"), 3, 3);
}

static void libraries_may_come_and_go(void **state) {
    (void)state;
    assert_clients(measure("blas_loader reloads plain wide"), 400, 400);
}

static void dlsym_is_seen_and_finds_no_more_than_before(void **state) {
    (void)state;
    assert_routine(measure("blas_loader handle"), "ddot", 1, 10);
    assert_null(at(measure("blas_loader probe"), "regions"));
}

static void a_refused_call_declares_nothing_however_xerbla_leaves(void **state) {
    (void)state;
    assert_string_equal(shell_expecting(0, "tallyho blas -o run.json blas_scenes errors").out,
                        "refused\nrefused\nrefused\n");
    json_t *result = load_result("run.json");
    assert_near(number_at(result, "regions/dgemm/calls"), 3, 0);
    assert_null(at(result, "regions/dgemm/counts/flops"));
    assert_null(at(result, "regions/dgemm/open"));
    assert_routine(result, "ddot", 2, 40);
    assert_null(at(result, "regions/ddot/parent"));
    assert_no_warnings_but_of_load(result);
}

static void a_jump_out_of_a_routine_loses_no_later_call(void **state) {
    (void)state;
    json_t *result = measure("blas_scenes interruptions");
    assert_routine(result, "dnrm2", 3, 2);
    assert_routine(result, "ddot", 2, 40);
    assert_null(at(result, "regions/dnrm2/open"));
}

static void calls_are_broken_down_by_size(void **state) {
    (void)state;
    static const double sizes[][4] = {/* from, to, calls, flops */
                                      {4, 7, 2, 2 * (64 + 343)},
                                      {8, 15, 2, 2 * (512 + 1000)},
                                      {64, 127, 1, 2e6}};
    json_t *result = measure("blas_scenes sizes");
    assert_int_equal(json_array_size(at(result, "regions")), 2);
    assert_routine(result, "dgemm", 8, 2 * (64 + 343 + 512 + 1000 + 1e6));
    assert_int_equal(json_array_size(at(result, "regions/dgemm/threads")), 1);
    assert_int_equal(json_array_size(at(result, "regions/dgemm/sizes")), 4);
    assert_near(number_at(result, "regions/dgemm/sizes/0/to"), 0, 0);
    assert_near(number_at(result, "regions/dgemm/sizes/0/calls"), 3, 0);
    double ticks = number_at(result, "regions/dgemm/sizes/0/counts/ticks/value");
    for (int i = 0; i < 3; i++) {
        json_t *size = json_array_get(at(result, "regions/dgemm/sizes"), i + 1);
        assert_near(number_at(size, "from"), sizes[i][0], 0);
        assert_near(number_at(size, "to"), sizes[i][1], 0);
        assert_near(number_at(size, "calls"), sizes[i][2], 0);
        assert_near(number_at(size, "counts/flops/value"), sizes[i][3], 0);
        ticks += number_at(size, "counts/ticks/value");
    }
    assert_near(number_at(result, "regions/dgemm/counts/ticks/value"), ticks, 0);
    assert_null(at(result, "regions/dpotrf/counts/flops")); /* its info says that it gave up */
    assert_contains(squeezed(shell("tallyho report -v run.json").out), "\n size 8-15 1 ");
    assert_contains(squeezed(shell("tallyho blas -v blas_scenes sizes").err), "\n size 8-15 1 ");
    assert_contains(shell("tallyho report --format csv run.json").out,
                    "\nregion-size,dgemm,,64,flops,2000000,,declared,");
}

static void threads_and_processes_lose_no_call_and_no_line(void **state) {
    (void)state;
    shell_expecting(0, "tallyho blas --log calls -o run.json sh -c 'cd / && blas_scenes crowd'");
    json_t *result = load_result("run.json");
    assert_routine(result, "ddot", 2 * 8 * 1000, 2 * 8 * 1000 * 1001);
    assert_int_equal(json_array_size(at(result, "regions/ddot/threads")), 16);
    const char *count =
        "grep -cE '^[0-9]+ [0-9]+ ddot n=[0-9]+ incx=1 incy=1$' calls; wc -l <calls";
    assert_string_equal(shell("%s", count).out, "16000\n16000\n");
    assert_routine(measure("blas_scenes crowd"), "ddot", 2 * 8 * 1000, 2 * 8 * 1000 * 1001);
}

static void a_log_that_lacks_lines_is_a_failure(void **state) {
    (void)state;
    assert_contains(shell_expecting(125, "tallyho blas --log /dev/full blas_scenes sizes").err,
                    "cannot write the log /dev/full: No space left");
    const char *out =
        shell("mkdir small; cd small; echo old >log; "
              "tallyho blas --log log sh -c '(ulimit -f 1; blas_scenes crowd); echo $?'; "
              "echo $?; tallyho blas --log log no-such-program; cat log; ls -A")
            .out;
    assert_string_equal(out, "0\n125\nold\nlog\n");
}

static void the_log_has_each_argument(void **state) {
    (void)state;
    shell_expecting(0, "echo old >calls; tallyho blas --log calls blas_loader clients wide");
    const char *log = shell("cut -d' ' -f3- calls").out;
    assert_lacks(log, "old");
    assert_contains(log,
                    "\ndasum n=5000000000 incx=1\n"
                    "dgemm transa=N transb=T m=2 n=3 k=4 alpha=0.5 lda=5 ldb=6 beta=0.25 ldc=7\n"
                    "dgemm layout=R transa=N transb=N m=2 n=3 k=4 alpha=0.5 lda=5 ldb=6 "
                    "beta=0.25 ldc=7\n");
}

static void the_time_outside_blas_says_when_it_has_the_log_in_it(void **state) {
    (void)state;
    const char *table = shell_expecting(0, "tallyho blas blas_scenes sizes").err;
    assert_contains(table, "outside BLAS");
    assert_lacks(table, "writing the log");
    table = shell_expecting(0, "tallyho blas --log calls -o run.json blas_scenes sizes").err;
    assert_contains(table, "writing the log");
    assert_contains(text_at(load_result("run.json"), "counts/wall-time/note"), "writing the log");
}

static void what_a_routine_calls_counts_once_on_any_thread(void **state) {
    (void)state;
    json_t *result = measure("blas_scenes workers");
    assert_int_equal(json_array_size(at(result, "regions")), 1);
    assert_routine(result, "dpotrf", 1, 200.0 * 201 * 401 / 6);
    assert_routine(measure("blas_scenes bystander"), "ddot", 50, 100);
}

static void the_peak_is_that_of_the_precision_and_the_threads(void **state) {
    (void)state;
    shell_expecting(0, "TALLYHO_PEAK=auto tallyho blas -o run.json "
                       "sh -c 'blas_scenes sizes && blas_loader clients plain'");
    json_t *result = load_result("run.json");
    if (at(result, "peak/reason"))
        skip_for_known_cause(text_at(result, "peak/reason"), "it is not measured",
                             "under translation or Valgrind");
    double cores = number_at(result, "peak/cores"), peak = number_at(result, "peak/gflops/double");
    json_t *sizes = at(result, "regions/dgemm/sizes");
    json_t *large = json_array_get(sizes, json_array_size(sizes) - 1);
    assert_near(number_at(sizes, "1/metrics/peak-gflops/value"), peak, 1e-6);
    assert_near(number_at(large, "roofline/cores"), cores < 3 ? cores : 3, 1e-3);
    assert_string_equal(text_at(result, "regions/cdotu/roofline/precision"), "single");
    assert_string_equal(text_at(result, "regions/zdotu/roofline/precision"), "double");
}

static void own_regions_share_the_table(void **state) {
    (void)state;
    json_t *result = measure("blas_scenes own-regions");
    assert_string_equal(text_at(result, "regions/ddot/parent"), "solve");
    assert_string_equal(text_at(result, "regions/dgemm/parent"), "dgemm (region)");
    assert_routine(result, "dgemm", 1, 16);
    assert_routine(result, "solve", 1, 216);
    assert_near(number_at(result, "regions_total/counts/ticks/value"),
                number_at(result, "regions/solve/counts/ticks/value"), 0);

    result = measure("blas_scenes_static own-regions");
    assert_routine(result, "ddot", 1, 200);
    assert_near(number_at(result, "regions/solve/calls"), 1, 0);
    assert_contains(text_at(result, "warnings/0"), "two copies of libtallyho");
}

static void events_are_counted_in_each_routine(void **state) {
    (void)state;
    shell_expecting(0, "tallyho blas -e cpu-time -o run.json blas_scenes sizes");
    json_t *result = load_result("run.json");
    double sum = 0;
    for (int i = 0; i < 4; i++)
        sum += number_atf(result, "regions/dgemm/sizes/%d/counts/cpu-time/value", i);
    assert_true(sum > 0);
    assert_near(number_at(result, "regions/dgemm/counts/cpu-time/value"), sum, 0);
}

static void figures_survive_a_kill_and_a_fork(void **state) {
    (void)state;
    shell_expecting(128 + 9, "tallyho blas -o run.json blas_scenes crash");
    assert_routine(load_result("run.json"), "ddot", 1, 200);
    assert_near(number_at(load_result("run.json"), "regions/dnrm2/open"), 1, 0);
    assert_routine(measure("blas_scenes forked"), "ddot", 3, 240);
}

static void a_signal_prints_the_table_so_far(void **state) {
    (void)state;
    struct outcome run = shell_expecting(
        0,
        "tallyho blas --signal usr1 -o late.json blas_scenes waits & " AWAIT(
            "[ -e ready ]") "kill -USR1 $!; " AWAIT("[ -e late.json ]") "cp late.json early.json; "
                                                                        "touch go-on; wait $!");
    assert_int_equal(occurrences(run.err, "tallyho: blas_scenes waits"), 2);
    assert_routine(load_result("early.json"), "ddot", 1, 200);
    assert_routine(load_result("late.json"), "ddot", 2, 400);
}

static void assert_explains(const char *command, const char *cause) {
    assert_contains(text_at(measure(command), "warnings/0"), cause);
}

static void silence_is_explained(void **state) {
    (void)state;
    assert_explains("blas_built_in", "has its BLAS linked into it");
    assert_explains("blas_scenes nothing", "did not call it in this run");
    assert_explains("blas_loader probe", "-Bsymbolic");
    if (shell("command -v own_code-static").status == 0)
        assert_explains("own_code-static", "is linked statically");
    if (geteuid() == 0) {
        shell_expecting(0, "cp /bin/true true; "
                           "chown 65534 true; chmod u+s true");
        assert_explains("./true", "is setuid");
    }
}

static void the_users_settings_are_kept(void **state) {
    (void)state;
    const char *out = shell("LD_PRELOAD= LD_AUDIT=/mine.so "
                            "GLIBC_TUNABLES=glibc.malloc.perturb=1:$GLIBC_TUNABLES "
                            "tallyho blas env")
                          .out;
    assert_contains(out, "LD_PRELOAD=\n");
    assert_contains(out, "LD_AUDIT=/mine.so:/");
    assert_contains(out, "GLIBC_TUNABLES=glibc.malloc.perturb=1");
}

static void bad_options_are_refused_before_the_command_runs(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"--signal KILL", "cannot ask for the table"}, {"--signal nine", "is not a signal"},
        {"--log none/calls", "cannot write the log"},  {"--log -", "needs a file"},
        {"--log kept -o ./kept", "different files"},   {"-e flips", "flops"}};
    shell_expecting(0, "echo old >kept");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(shell_expecting(125, "tallyho blas %s touch ran", cases[i][0]).err,
                        cases[i][1]);
    assert_string_equal(shell("cat kept; ls ran").out, "old\n");
    assert_contains(shell_expecting(125, "tallyho blas").err, "needs a command");
    shell_expecting(127, "tallyho blas ./missing");
}

/* A spinner stands for the other load, which on a large machine has to be more. */
static void a_busy_machine_gets_a_warning(void **state) {
    (void)state;
    shell_expecting(0, "timeout 60 sh -c 'while :; do :; done' & "
                       "tallyho blas -o run.json sleep 0.4; status=$?; kill $!; exit $status");
    json_t *result = load_result("run.json");
    double others = number_at(result, "noise/other_cpus");
    if (others < 0.5 + 0.05 * number_at(result, "machine/cpus"))
        skip_because("one spinner is little load for this machine");
    const char *warning = json_string_value(json_array_get(at(result, "warnings"), 1));
    assert_contains(warning ?: "", "other processes kept");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_build_is_seen_and_unharmed),
        cmocka_unit_test(each_caller_reaches_its_own_library),
        cmocka_unit_test(libraries_may_come_and_go),
        cmocka_unit_test(dlsym_is_seen_and_finds_no_more_than_before),
        cmocka_unit_test(a_refused_call_declares_nothing_however_xerbla_leaves),
        cmocka_unit_test(a_jump_out_of_a_routine_loses_no_later_call),
        cmocka_unit_test(calls_are_broken_down_by_size),
        cmocka_unit_test(threads_and_processes_lose_no_call_and_no_line),
        cmocka_unit_test(a_log_that_lacks_lines_is_a_failure),
        cmocka_unit_test(the_log_has_each_argument),
        cmocka_unit_test(the_time_outside_blas_says_when_it_has_the_log_in_it),
        cmocka_unit_test(what_a_routine_calls_counts_once_on_any_thread),
        cmocka_unit_test(the_peak_is_that_of_the_precision_and_the_threads),
        cmocka_unit_test(own_regions_share_the_table),
        cmocka_unit_test(events_are_counted_in_each_routine),
        cmocka_unit_test(figures_survive_a_kill_and_a_fork),
        cmocka_unit_test(a_signal_prints_the_table_so_far),
        cmocka_unit_test(silence_is_explained),
        cmocka_unit_test(the_users_settings_are_kept),
        cmocka_unit_test(bad_options_are_refused_before_the_command_runs),
        cmocka_unit_test(a_busy_machine_gets_a_warning),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch);
}
