/* A translated command's memory, faults and switches, against those of a native run. */
#include "support/retry.h"
#include "support/shell.h"
#include "support/translation.h"

#define MANY_PROCESSES "sh -c 'for i in 1 2 3 4 5 6 7 8; do cat /dev/null; done'"
#define FORKS_AND_GOES_ON                                                                          \
    "/usr/bin/python3 -c 'import os\nfor i in range(3): os.fork() or os._exit(0); os.wait()'"
#define FLUSHES_AND_ENDS                                                                           \
    "/usr/bin/python3 -c 'import os; os.open(\"/proc/self/mem\", os.O_RDWR); os._exit(0)'"
#define LARGE "dd if=/dev/zero of=/dev/null bs=32M count=1"

static json_t *result_of(int status, const char *options, const char *command) {
    shell_expecting(status, "tallyho %s -o r.json %s", options, command);
    return load_result("r.json");
}

/* The kernel maps a file's pages in groups, so a small program's memory varies with its layout.
 * The faults of putting the engine in are a fixed cost of each program, and stay in its figure. */
static void check_against_native(const char *options, const char *command, int programs) {
    const double noise_bytes = 512 << 10, faults_per_program = 35;
    json_t *result = result_of(0, "stat --translate never", command);
    double bytes = number_at(result, "counts/max-rss/value");
    double faults = number_at(result, "counts/page-faults/value");
    result = result_of(0, options, command);
    assert_true(json_is_true(at(result, "counts/max-rss/under_translation")));
    assert_between(number_at(result, "counts/max-rss/value"), 0.95 * bytes - noise_bytes,
                   1.15 * bytes + noise_bytes);
    assert_between(number_at(result, "counts/page-faults/value"), 0.85 * faults,
                   1.05 * faults + faults_per_program * programs);
}

static void memory_and_faults_are_the_programs(void **state) {
    (void)state;
    need_translated_commands();
    static const char *const options[] = {
        "stat --translate always -e instructions",
        "stat --translate always -e l1d-misses",
        "stat --translate always -e llc-misses,dtlb-misses,branch-misses",
    };
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        check_against_native(options[i], "cat /dev/null", 1);
        check_against_native(options[i], MANY_PROCESSES, 9);
        check_against_native(options[i], LARGE, 1);
    }
    check_against_native("stat --translate always -e llc-misses --cache-model llc=240M/15",
                         "cat /dev/null", 1);
    /* This has enough code for huge pages. */
    check_against_native(options[0], "cc -O2 -c -xc /dev/null -o empty.o", 3);
    /* A parent that translates much after its forks. */
    setenv("TALLYHO_TRANSLATION_CACHE", "off", 1);
    check_against_native(options[0], FORKS_AND_GOES_ON, 4);
    unsetenv("TALLYHO_TRANSLATION_CACHE");
    /* The translator is smaller at the end than at the process's peak. */
    check_against_native(options[0], FLUSHES_AND_ENDS, 1);
    check_against_native("profile --translate always -e instructions", LARGE, 1);
}

/* Each exec stops its process more than ten times. */
static void stops_for_the_translator_are_not_switches(void **state) {
    (void)state;
    need_translated_commands();
    json_t *result = result_of(0, "stat --translate always -e instructions", "true");
    assert_between(number_at(result, "counts/context-switches/value"), 0, 9);
}

static void a_killed_process_keeps_our_share_and_says_so(void **state) {
    (void)state;
    need_translated_commands();
    json_t *result =
        result_of(137, "stat --translate always -e instructions", "sh -c 'kill -9 $$'");
    assert_contains(text_at(result, "counts/max-rss/note"), "translator's share");
    assert_contains(text_at(result, "counts/page-faults/note"), "translator's share");
}

/* Putting the engine in takes several times the faults of a small program. */
static void an_interval_withholds_faults_that_are_mostly_ours(void **state) {
    (void)state;
    need_translated_commands();
    json_t *result =
        result_of(0, "stat --translate always -I 1min -e instructions,page-faults", "true");
    assert_true(json_is_null(at(result, "series/0/counts/page-faults/values/0")));
    assert_true(number_at(result, "counts/page-faults/value") > 0);
}

static void a_gate_takes_the_programs_own_peak(void **state) {
    (void)state;
    need_translated_commands();
#define BUFFER_OF(size, file)                                                                      \
    "tallyho stat --translate always -o " file " dd if=/dev/zero of=/dev/null count=1 bs=" size
    shell_expecting(0, BUFFER_OF("10M", "old.json") " && " BUFFER_OF("14M", "new.json"));
    shell_expecting(0, "tallyho diff --fail-over max-rss=60%% old.json new.json");
    shell_expecting(1, "tallyho diff --fail-over max-rss=28%% old.json new.json");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(a_gate_takes_the_programs_own_peak),
        cmocka_unit_test(an_interval_withholds_faults_that_are_mostly_ours),
        retried_test(memory_and_faults_are_the_programs),
        retried_test(stops_for_the_translator_are_not_switches),
        cmocka_unit_test(a_killed_process_keeps_our_share_and_says_so),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
