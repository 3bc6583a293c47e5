/* Java without a PMU, on tests/java/Exact.java. */
#include "support/java.h"
#include "support/retry.h"
#include "support/spin.h"
#include "support/translation.h"

enum { TURNS = 1000000, FLOPS = 200000, LINES = 1 << 14, SHARE = TURNS * SPIN_INSTRUCTIONS };

#define MODEL "l1d=32K/8,l2=8M/16,llc=16M/16"
#define RUNNER "rm -f first; TALLYHO_PEAK=off tallyho java --translate always -o out.json "
#define EXACT                                                                                      \
    "-XX:-UsePerfData -Djava.library.path=\"$CLASSES\" -cp \"$CLASSES:$JAR\" -Xss300k Exact "
#define ALWAYS "TALLYHO_TRANSLATE=always TALLYHO_CACHE_MODEL=" MODEL " "

static void need_both(void) {
    need_java();
    need_translated_commands();
}

static json_t *run_at(size_t index) {
    return json_array_get(at(load_result("out.json"), "benchmarks/0/runs"), index);
}

static double count_in(size_t index, const char *event) {
    return number_at(json_object_get(at(run_at(index), "counts"), event), "value");
}

/* The interpreter does the same in each run but for the loop, whose length is the run's number. Now
 * and then the JVM has a chore for the thread. */
TEST(each_run_has_its_exact_count_and_a_native_time) {
    need_both();
    shell_expecting(0, RUNNER "-r 12 -w 2 -- -Xint -Xcheck:jni " EXACT "spin");
    size_t exact_steps = 0;
    for (size_t i = 0; i < 12; i++) {
        double least = (3.0 + (double)i) * SHARE;
        assert_between(count_in(i, "instructions"), least, least + 50000);
        exact_steps += i > 0 && (int64_t)(count_in(i, "instructions") -
                                          count_in(i - 1, "instructions")) == SHARE;
    }
    assert_true(exact_steps > 0);
    assert_string_equal(text_at(run_at(0), "counts/instructions/source"), "translated");
    assert_null(at(run_at(0), "counts/wall-time/under_translation"));
}

/* The native thread takes the context of one that has spun and ended, but none of its counts. */
TEST(threads_and_regions_are_counted_up_to_an_exit) {
    need_both();
    shell_expecting(0, RUNNER "-r 2 -w 1 -- -XX:+UseSerialGC " EXACT
                              "threads collect elsewhere exit spin");
    assert_between(count_in(1, "instructions"), 9 * SHARE, 9.3 * SHARE);
    assert_true(number_at(run_at(1), "jvm/collector/counts/instructions/value") > 0.3 * SHARE);
    assert_between(number_at(run_at(1), "jvm/other/counts/instructions/value"), SHARE, 1.9 * SHARE);
    json_t *region = at(load_result("out.json"), "regions/main's share");
    assert_int_equal(number_at(region, "calls"), 3);
    assert_between(number_at(region, "counts/instructions/value"), 6 * SHARE, 6.1 * SHARE);
    assert_null(at(region, "counts/wall-time/under_translation"));
}

/* With -Xbatch a thread waits for each compilation, so the warm-up is not up to the scheduler. */
TEST(warm_up_saves_instructions_and_no_flops) {
    need_both();
    shell_expecting(0, RUNNER "-r 4 -e instructions,flops -- -Xbatch " EXACT "calculate");
    for (size_t i = 0; i < 4; i++)
        assert_between(count_in(i, "flops"), FLOPS, 1.25 * FLOPS);
    assert_true(count_in(3, "instructions") < count_in(0, "instructions") / 4);
    assert_true(number_at(run_at(0), "jvm/compiler/counts/instructions/value") > 1e6);
}

/* Main and a pool's thread each read an array that fits in the second level, and not the first. */
static void assert_sweeps_miss(const char *options, double least, double most) {
    shell_expecting(0,
                    RUNNER "-r 1 -w 2 -e l1d-read-misses,l2-misses --cache-model " MODEL
                           " %s -- -Xint -XX:+UseSerialGC " EXACT "sweeps",
                    options);
    assert_between(count_in(0, "l1d-read-misses"), 2 * LINES, 2.3 * LINES);
    assert_between(count_in(0, "l2-misses"), least * LINES, most * LINES);
}

TEST(modelled_caches_stay_warm_unless_they_are_swept) {
    need_both();
    assert_sweeps_miss("", 0, 0.2);
    assert_sweeps_miss("--pollute 9M", 2, 2.5);
    assert_sweeps_miss("--cold -e @load-stalls,@fetch-stalls", 2, 2.5);
    assert_true(count_in(0, "load-stalls") + count_in(0, "fetch-stalls") <
                count_in(0, "cycles-modelled"));
    assert_true(count_in(0, "load-stalls") >= 2 * LINES);
    assert_int_equal(number_at(load_result("out.json"), "cache_model/l2/bytes"), 8 << 20);
}

TEST(no_run_has_counts_if_the_jvm_leaves_translation) {
    need_both();
    shell_expecting(0, RUNNER "-r 4 -- -Xint " EXACT "escape");
    for (size_t i = 0; i < 4; i++) {
        assert_contains(text_at(run_at(i), "counts/instructions/reason"), "gs register");
        assert_true(count_in(i, "wall-time") > 0);
    }
}

static void assert_two_of_four_counted(void) {
    json_t *statistics = at(load_result("out.json"), "benchmarks/0/statistics");
    assert_int_equal(number_at(statistics, "wall-time/runs"), 4);
    assert_int_equal(number_at(statistics, "instructions/runs"), 2);
    assert_contains(shell_expecting(0, "cat out.json").out, "only the first 2 of the 4 runs");
}

TEST(a_failure_or_a_signal_under_translation_keeps_the_times) {
    need_both();
    const char *said = shell_expecting(1, RUNNER "-r 4 -- -Xint " EXACT "throw").err;
    assert_contains(said, "only the second time");
    assert_contains(said, "in run 3 of the translated JVM");
    assert_two_of_four_counted();
    shell_expecting(143,
                    RUNNER "-r 4 -- -Xint " EXACT "hang & " AWAIT("[ -e log ]") "kill $!; wait $!");
    assert_two_of_four_counted();
}

TEST(the_jar_counts_one_thread_of_a_native_jvm) {
    need_java();
    need_translator();
    static const char *const modes[] = {"-Xint -XX:+UseSerialGC",
                                        "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
                                        "-XX:+UseG1GC -Xcheck:jni -XX:+AllowUserSignalHandlers"};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++)
        assert_lacks(
            shell_expecting(0, ALWAYS JVM "%s " EXACT "counters models benchmark loss", modes[i])
                .out,
            "handler modified");
}

TEST(the_jar_counts_under_stat) {
    need_both();
    struct outcome outcome = shell_expecting(
        0, ALWAYS "TALLYHO_PEAK=off tallyho stat -e instructions -o out.json -- " JVM
                  "-Xcheck:jni " EXACT "threads counters models benchmark");
    assert_string_equal(outcome.out, "");
    assert_between(
        number_at(load_result("out.json"), "regions/main's share/counts/instructions/value"), SHARE,
        1.1 * SHARE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(each_run_has_its_exact_count_and_a_native_time),
        retried_test(threads_and_regions_are_counted_up_to_an_exit),
        retried_test(warm_up_saves_instructions_and_no_flops),
        cmocka_unit_test(modelled_caches_stay_warm_unless_they_are_swept),
        cmocka_unit_test(no_run_has_counts_if_the_jvm_leaves_translation),
        cmocka_unit_test(a_failure_or_a_signal_under_translation_keeps_the_times),
        cmocka_unit_test(the_jar_counts_one_thread_of_a_native_jvm),
        cmocka_unit_test(the_jar_counts_under_stat),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
