/* The reports that a program makes of its own regions, and the variables that steer them. */
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The most page faults that the probes themselves may add. */
enum { STRAY_FAULTS = 60 };

static json_t *play(const char *settings, const char *scenario) {
    shell_expecting(0, "rm -f r.json; %s TALLYHO_OUTPUT=r.json regions_life %s", settings,
                    scenario);
    return load_result("r.json");
}

static void the_table_comes_at_exit(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "regions_life simple");
    assert_string_equal(outcome.out, "");
    assert_contains(squeezed(outcome.err), " region calls time share p50\n");
    assert_contains(squeezed(outcome.err), "\n simple 3 ");
    assert_contains(squeezed(outcome.err), "\n total 3 ");
    assert_contains(outcome.err, "The figures include the probes: ");
    assert_contains(squeezed(shell_expecting(0, "TALLYHO_VERBOSE=1 regions_life simple").err),
                    " region calls inclusive share exclusive share min p50 p99 max\n");
    assert_string_equal(shell_expecting(0, "TALLYHO_QUIET=1 regions_life simple").err, "");
    assert_string_equal(shell_expecting(0, "regions_life nothing").err, "");
}

static void exit_keeps_status_folder_and_late_regions(void **state) {
    (void)state;
    struct outcome outcome =
        shell_expecting(7, "TALLYHO_OUTPUT=exit.json regions_life exit-inside");
    assert_contains(outcome.err, "[1] had not ended");
    json_t *result = load_result("exit.json");
    assert_int_equal(number_at(result, "regions/unfinished/open"), 1);
    assert_int_equal(number_at(result, "regions/exit handler/calls"), 1);
}

static void a_broken_stderr_does_not_hurt_the_program(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    shell_expecting(0, "regions_life simple 2>&%d", ends[1]);
    shell_expecting(0, "TALLYHO_SIGNAL=nonsense TALLYHO_OUTPUT=no/r.json regions_life simple 2>&%d",
                    ends[1]);
    close(ends[1]);
    shell_expecting(0, "regions_life simple 2>&-");
    shell_expecting(0, "regions_life simple 2>/dev/full");
}

static void the_table_comes_on_request(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "regions_life on-request");
    assert_contains(outcome.out, "\nregion,simple,,,calls,3,");
    assert_contains(squeezed(outcome.err), "\n simple 6 ");
}

static void figures_that_cannot_be_saved_are_printed(void **state) {
    (void)state;
    struct outcome outcome =
        shell_expecting(0, "TALLYHO_QUIET=1 TALLYHO_OUTPUT=no/r.json regions_life simple");
    assert_contains(outcome.err, "tallyho: TALLYHO_OUTPUT: cannot write");
    assert_contains(squeezed(outcome.err), "\n simple 3 ");
}

static double faults_at(json_t *result, const char *side) {
    return number_atf(result, "regions/%s/page-faults/value", side);
}

static void check_faults(json_t *result) {
    assert_between(faults_at(result, "inner/counts"), 1000, 1000 + STRAY_FAULTS);
    assert_between(faults_at(result, "outer/exclusive"), 300, 300 + STRAY_FAULTS);
    assert_int_equal(faults_at(result, "outer/counts"),
                     faults_at(result, "outer/exclusive") + faults_at(result, "inner/counts"));
    assert_string_equal(text_at(result, "regions/inner/counts/page-faults/source"), "kernel");
}

static void events_come_from_the_variable_or_a_call(void **state) {
    (void)state;
    check_faults(play("TALLYHO_EVENTS='Page_Faults , wall-time'", "faults"));
    json_t *result = play("", "add-events");
    check_faults(result);
    assert_null(at(result, "regions/inner/counts/cpu-time"));
}

static void clearing_restarts_events(void **state) {
    (void)state;
    json_t *result = play("TALLYHO_EVENTS=page-faults", "clear-events");
    assert_between(faults_at(result, "outer/counts"), 300, 300 + STRAY_FAULTS);
}

static void a_missing_count_is_null_with_its_reason(void **state) {
    (void)state;
    json_t *count =
        at(play("TALLYHO_EVENTS=load-bytes", "simple"), "regions/simple/counts/load-bytes");
    assert_true(json_is_null(at(count, "value")));
    assert_string_equal(text_at(count, "source"), "unavailable");
    assert_true(*text_at(count, "reason"));
}

static void bad_settings_are_reported_and_ignored(void **state) {
    (void)state;
    json_t *result = play("TALLYHO_EVENTS=page-fualts", "simple");
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    assert_contains(text_at(result, "warnings/0"), "page-faults");
    assert_contains(shell_expecting(0, "TALLYHO_SIGNAL=USR9 regions_life simple").err,
                    "\"USR9\" is not a signal");
    assert_contains(shell_expecting(0, "TALLYHO_SIGNAL=KILL regions_life simple").err,
                    "TALLYHO_SIGNAL is ignored");
}

static void a_signal_prints_while_the_program_is_in_malloc_or_stdio(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0, "TALLYHO_SIGNAL=sigusr1 regions_life busy 2>tables & trap ': >stop' "
           "EXIT; " AWAIT("[ -e ready ]") "for i in $(seq 20); do kill -USR1 $!; " AWAIT(
               "[ $(grep -c '^  total' tables) = $i ]") "done; : >stop; wait $! && cat "
                                                        "tables >&2");
    assert_string_equal(outcome.out, "ran on\n");
    assert_int_equal(occurrences(outcome.err, "\n  total "), 21);
    assert_int_equal(occurrences(outcome.err, "\n  busy [1] "), 20);
}

static void a_signal_just_before_exit_is_not_lost(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "TALLYHO_QUIET=1 regions_life signal-then-exit");
    assert_int_equal(occurrences(squeezed(outcome.err), "\n simple 3 "), 1);
}

static void the_first_thread_may_exit_first(void **state) {
    (void)state;
#ifdef TALLYHO_SANITIZED
    skip_because("sanitizers cannot join the first thread");
#endif
    json_t *result = play("TALLYHO_SIGNAL=USR1", "first-thread-exits");
    assert_int_equal(number_at(result, "regions/simple/calls"), 3);
    assert_int_equal(number_at(result, "regions/last thread/calls"), 2);
    assert_string_equal(text_at(result, "command/1"), "first-thread-exits");
}

static void a_child_has_its_own_table_and_file(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "TALLYHO_OUTPUT=fork.json regions_life fork");
    assert_int_equal(occurrences(outcome.err, "\n  total "), 2);
    json_t *parent = load_result("fork.json");
    assert_int_equal(number_at(parent, "regions/both/calls"), 2);
    assert_int_equal(number_at(parent, "regions/across/calls"), 1);

    char path[64];
    snprintf(path, sizeof path, "fork.%s.json", outcome.out);
    json_t *child = load_result(path);
    assert_int_equal(json_array_size(at(child, "regions")), 1);
    assert_int_equal(number_at(child, "regions/both/calls"), 5);
    assert_null(at(child, "warnings"));
}

static void a_child_without_regions_says_nothing(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0, "mkdir idle; TALLYHO_OUTPUT=idle/%%p.json regions_life fork-idle >/dev/null; ls idle");
    assert_int_equal(occurrences(outcome.err, "tallyho:"), 1);
    assert_int_equal(occurrences(outcome.out, ".json"), 1);
    assert_lacks(outcome.out, "%");
}

static void a_setuid_program_ignores_our_variables(void **state) {
    (void)state;
    struct statvfs mount;
    if (geteuid() != 0 || statvfs(".", &mount) != 0 || mount.f_flag & ST_NOSUID)
        skip_because("only root can make a setuid program, on a mount that allows one");
#ifdef TALLYHO_SANITIZED
    skip_because("sanitizers cannot inspect a setuid program");
#endif
    struct outcome outcome = shell_expecting(
        0, "chmod 777 . && cp \"$(command -v regions_static)\" setuid && chown 65534 setuid && "
           "chmod u+s setuid && TALLYHO_QUIET=1 TALLYHO_OUTPUT=setuid.json TALLYHO_SIGNAL=nonsense "
           "TALLYHO_EVENTS=max-rss ./setuid");
    if (strcmp(outcome.out, "secure\n") != 0)
        skip_because("this process may not gain or change privileges");
    assert_contains(squeezed(outcome.err), "\n static 1 ");
    assert_lacks(outcome.err, "max-rss");
    assert_lacks(outcome.err, "nonsense");
    assert_int_equal(access("setuid.json", F_OK), -1);

    shell_expecting(0, "tallyho stat -o watched.json -- ./setuid");
    assert_null(at(load_result("watched.json"), "regions"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_table_comes_at_exit),
        cmocka_unit_test(exit_keeps_status_folder_and_late_regions),
        cmocka_unit_test(a_broken_stderr_does_not_hurt_the_program),
        cmocka_unit_test(the_table_comes_on_request),
        cmocka_unit_test(figures_that_cannot_be_saved_are_printed),
        cmocka_unit_test(events_come_from_the_variable_or_a_call),
        cmocka_unit_test(clearing_restarts_events),
        cmocka_unit_test(a_missing_count_is_null_with_its_reason),
        cmocka_unit_test(bad_settings_are_reported_and_ignored),
        cmocka_unit_test(a_signal_prints_while_the_program_is_in_malloc_or_stdio),
        cmocka_unit_test(a_signal_just_before_exit_is_not_lost),
        cmocka_unit_test(the_first_thread_may_exit_first),
        cmocka_unit_test(a_child_has_its_own_table_and_file),
        cmocka_unit_test(a_child_without_regions_says_nothing),
        cmocka_unit_test(a_setuid_program_ignores_our_variables),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
