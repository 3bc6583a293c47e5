/* What `tallyho stat` counts. */
#include "support/shell.h"
#include "support/translation.h"

#include <sys/resource.h>
#include <time.h>

/* The page faults of `stat_work fault`. */
enum { PAGES = 10000 };

static json_t *stat_of(const char *arguments) {
    shell_expecting(0, "tallyho stat --translate never -o r.json %s", arguments);
    return load_result("r.json");
}

static double count(json_t *result, const char *event) {
    return number_atf(result, "counts/%s/value", event);
}

static double to_ns(struct timeval time) {
    return (double)time.tv_sec * 1e9 + (double)time.tv_usec * 1e3;
}

static double childrens_cpu_ns(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return to_ns(usage.ru_utime) + to_ns(usage.ru_stime);
}

static void the_default_result_is_complete(void **state) {
    (void)state;
    json_t *result = stat_of("-- echo 'two words'");
    assert_int_equal(number_at(result, "tallyho"), 1);
    assert_int_equal(number_at(result, "exit_status"), 0);
    assert_string_equal(text_at(result, "command/1"), "two words");
    assert_true(number_at(result, "machine/clock_hz") > 0);
    static const char *const always[] = {"wall-time", "cpu-time", "ticks", "page-faults",
                                         "max-rss"};
    for (size_t i = 0; i < sizeof always / sizeof *always; i++)
        assert_true(count(result, always[i]) > 0);
    assert_true(count(result, "context-switches") >= 0);

    json_t *instructions = at(result, "counts/instructions");
    if (strcmp(text_at(instructions, "source"), "hardware") == 0) {
        assert_true(number_at(instructions, "value") > 10000);
    } else {
        assert_string_equal(text_at(instructions, "source"), "unavailable");
        assert_true(json_is_null(at(instructions, "value")));
        assert_true(*text_at(instructions, "reason"));
        assert_null(at(result, "metrics/ipc"));
    }
}

static void times_lie_within_what_the_kernel_says(void **state) {
    (void)state;
    double start_ns = (double)system_ns(CLOCK_MONOTONIC), start_cpu_ns = childrens_cpu_ns();
    json_t *result = stat_of("sh -c 'stat_work spin; sleep 0.05'");
    assert_between(count(result, "wall-time"), 99e6, (double)system_ns(CLOCK_MONOTONIC) - start_ns);
    assert_between(count(result, "cpu-time"), 49e6, childrens_cpu_ns() - start_cpu_ns + 1e6);
    assert_near(number_at(result, "metrics/cpus-used/value"),
                count(result, "cpu-time") / count(result, "wall-time"), 1e-9);
}

/* `script` runs `$work` so many times over. Doing nothing in its place gives the baseline. */
static void check_faults(const char *script, const char *work, int times) {
    double faults[2];
    for (int i = 0; i < 2; i++) {
        shell_expecting(0, "work='stat_work %s' tallyho stat -o r.json sh -c '%s'",
                        i ? work : "idle", script);
        faults[i] = count(load_result("r.json"), "page-faults");
    }
    assert_between(faults[1] - faults[0], (times - 0.1) * PAGES, (times + 0.3) * PAGES);
}

static void threads_children_and_orphans_are_counted(void **state) {
    (void)state;
    check_faults("exec $work", "fault", 1);
    check_faults("exec $work", "threads", 2);
    check_faults("$work & sh -c \"$work; :\"; wait", "fault", 2);
    check_faults("($work &) | cat", "fault", 1);
}

static void a_process_left_running_is_counted_and_not_waited_for(void **state) {
    (void)state;
    /* cat holds the test until that process has gone. */
    shell_expecting(0, "{ tallyho stat -o left.json sh -c 'stat_work attached & " AWAIT(
                           "[ -e ready ]") "'; "
                                           ": >go; : >stop; } | cat");
    json_t *result = load_result("left.json");
    assert_true(count(result, "page-faults") >= PAGES);
    assert_contains(text_at(result, "warnings/0"), "left processes running");
}

static void peak_memory_is_the_largest_and_not_a_sum(void **state) {
    (void)state;
    double base = count(stat_of("stat_work idle"), "max-rss");
    json_t *result = stat_of("sh -c 'stat_work hold; stat_work hold; stat_work hold'");
    assert_between(count(result, "max-rss"), 60 << 20, base + (80 << 20));
}

static void intervals_add_up_to_the_totals(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0, "tallyho stat -I 10ms -e page-faults -o r.json sh -c "
           "'stat_work fault; " AWAIT("[ $(grep -c \" s \" .err) -ge 3 ]") "stat_work fault'");
    json_t *result = load_result("r.json"), *series = at(result, "series/interval");
    int rows = (int)json_array_size(at(series, "time_ns"));
    assert_between(rows, 4, count(result, "wall-time") / 10e6 + 2);
    assert_contains(squeezed(outcome.err), " at page-faults cpu-time\n clock kernel kernel\n");
    static const char *const events[] = {"page-faults", "cpu-time", "ticks", "context-switches"};
    for (size_t i = 0; i < sizeof events / sizeof *events; i++) {
        double sum = 0;
        for (int row = 0; row < rows; row++)
            sum += number_atf(series, "counts/%s/values/%d", events[i], row);
        assert_int_equal(sum, count(result, events[i]));
    }
    for (int row = 1; row < rows; row++)
        assert_true(number_atf(series, "time_ns/%d", row) >=
                    number_atf(series, "time_ns/%d", row - 1));
    assert_true(count(result, "page-faults") >= 2 * PAGES);
}

#define START_TARGET                                                                               \
    "mkdir $$ && cd $$; stat_work attached & target=$!; trap ': >go; : >stop' EXIT; " AWAIT(       \
        "[ -e ready ]")

static void attaching_counts_only_from_then_on(void **state) {
    (void)state;
    shell_expecting(0, START_TARGET "tallyho stat -p $target -o ../r.json sh -c ': >go; " AWAIT(
                           "[ -e done ]") "' "
                                          "&& : >stop && wait $target");
    json_t *result = load_result("r.json");
    assert_between(count(result, "page-faults"), 3 * PAGES, 3.5 * PAGES);
    assert_string_equal(text_at(result, "command/1"), "attached");
    assert_null(strstr(shell("tallyho report r.json").out, "ulimit"));
}

#define ATTACH "tallyho stat -I 5 -p $target -o ../r.json 2>rows & " AWAIT("[ -s rows ]")

static void attaching_ends_with_the_process(void **state) {
    (void)state;
    shell_expecting(0, "rm r.json; " START_TARGET ATTACH ": >go; : >stop; wait $!");
    assert_true(count(load_result("r.json"), "wall-time") >= 5e6);
}

static void a_signal_ends_the_attachment_and_spares_the_process(void **state) {
    (void)state;
    shell_expecting(0, "rm r.json; " START_TARGET ATTACH
                       "kill -INT $!; wait $! && : >go && : >stop && wait $target");
    assert_true(count(load_result("r.json"), "wall-time") >= 5e6);
}

static void only_what_has_a_model_is_offered_one(void **state) {
    (void)state;
    need_translated_commands();
    shell_expecting(0, "tallyho stat --translate auto -o r.json true");
    json_t *counts = at(load_result("r.json"), "counts");
    if (strcmp(text_at(counts, "instructions/source"), "translated") != 0)
        skip_because("hardware counts the default events here");
    assert_contains(text_at(counts, "branch-misses/reason"), "to have it modelled");
    assert_lacks(text_at(counts, "cycles/reason"), "modelled");
}

static void a_missing_decoder_names_its_package(void **state) {
    (void)state;
    need_translated_commands();
    char package[64], file[64];
    if (sscanf(shell("dpkg-query --search '*/libZydis.so.4.?'").out, "%63[^:]:%*[^Z]%63s", package,
               file) != 2)
        skip_because("Zydis is not from a Debian package");
    shell("mkdir broken && : > broken/lib%s && LD_LIBRARY_PATH=$PWD/broken:$LD_LIBRARY_PATH "
          "tallyho stat --translate always -e instructions -o missing.json true",
          file);
    const char *reason = text_at(load_result("missing.json"), "counts/instructions/reason");
    assert_contains(reason, package);
}

static void a_bad_clock_is_an_error(void **state) {
    (void)state;
#define STAT_WITH(clock) "TALLYHO_CLOCK=" clock " tallyho stat --translate never echo ran"
    struct outcome outcome = shell_expecting(125, STAT_WITH("sytem"));
    assert_string_equal(outcome.out, "");
    assert_string_equal(outcome.err,
                        "tallyho: TALLYHO_CLOCK must be auto or system, not \"sytem\"\n");
    shell_expecting(125, "TALLYHO_CLOCK=sytem tallyho bench --runs 1 true");
    assert_contains(shell_expecting(1, "TALLYHO_CLOCK=sytem hot_loop").err, "TALLYHO_CLOCK must");
    assert_lacks(shell_expecting(0, STAT_WITH("auto")).err, "TALLYHO_CLOCK");
    assert_lacks(shell_expecting(0, STAT_WITH("' System '")).err, "TALLYHO_CLOCK must");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_result_is_complete),
        cmocka_unit_test(times_lie_within_what_the_kernel_says),
        cmocka_unit_test(threads_children_and_orphans_are_counted),
        cmocka_unit_test(peak_memory_is_the_largest_and_not_a_sum),
        cmocka_unit_test(intervals_add_up_to_the_totals),
        cmocka_unit_test(attaching_counts_only_from_then_on),
        cmocka_unit_test(attaching_ends_with_the_process),
        cmocka_unit_test(a_signal_ends_the_attachment_and_spares_the_process),
        cmocka_unit_test(a_process_left_running_is_counted_and_not_waited_for),
        cmocka_unit_test(only_what_has_a_model_is_offered_one),
        cmocka_unit_test(a_missing_decoder_names_its_package),
        cmocka_unit_test(a_bad_clock_is_an_error),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
