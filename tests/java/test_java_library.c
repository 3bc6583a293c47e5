/* The jar, by way of tests/java/Library.java, and Java under `tallyho stat` and `tallyho profile`.
 */
#include "support/java.h"
#include "support/profiling.h"
#include "support/retry.h"

#define NAME "gr\u00f6\u00dfe \U0001F600"

static const char *use(const char *part) {
    struct outcome outcome = shell_expecting(
        0,
        "mkdir -p unpacked; TALLYHO_EVENTS=instructions,page-faults "
        "TALLYHO_PEAK=off " JVM CHECKED "-Dtallyho.tmpdir=unpacked Library %s && rmdir unpacked",
        part);
    assert_string_equal(outcome.out, "");
    return outcome.err;
}

TEST(counters_count_and_refuse_misuse) {
    need_java();
    use("counters");
}

TEST(regions_print_at_exit) {
    need_java();
    const char *table = squeezed(use("regions"));
    assert_contains(table, NAME " 3 ");
    assert_contains(table, "page-faults");
    assert_lacks(table, "under translation");
}

TEST(regions_join_the_results_of_stat_and_java) {
    need_java();
    shell_expecting(0,
                    "TALLYHO_PEAK=off tallyho stat -o out.json -- " JVM CHECKED "Library regions");
    assert_int_equal(number_at(load_result("out.json"), "regions/" NAME "/counts/flops/value"),
                     300);
    shell_expecting(0, "TALLYHO_PEAK=off tallyho java -r 2 --fresh-loader -o out.json -- " CHECKED
                       "Library regions");
    assert_int_equal(number_at(load_result("out.json"), "regions/" NAME "/calls"), 6);
}

TEST(class_loaders_share_one_table) {
    need_java();
    assert_contains(squeezed(use("loaders")), "shared 20 ");
}

TEST(a_benchmark_gives_the_cost_of_one_call) {
    need_java();
    use("benchmark");
    assert_string_equal(text_at(load_result("bench.json"), "benchmarks/0/function"), NAME);
}

TEST(virtual_threads_are_refused) {
    need_jdk(21, "there are no virtual threads before JDK 21");
    use("virtual");
}

TEST(the_jvm_keeps_its_signals) {
    need_java();
    assert_contains(shell_expecting(0, "TALLYHO_SIGNAL=USR2 " JVM CHECKED "Library counters").err,
                    "the JVM handles signal");
}

TEST(a_library_that_cannot_load_says_why) {
    need_java();
    assert_contains(shell_expecting(1, JVM CHECKED "-Dos.arch=sparc Library counters").err,
                    "no native library for Linux-sparc");
    assert_contains(shell_expecting(1, JVM CHECKED "-Djava.io.tmpdir=missing Library counters").err,
                    "name another with -Dtallyho.tmpdir");
}

TEST(a_profile_names_methods_and_leaves_no_file) {
    need_java();
    need_sampling();
    struct outcome outcome = shell_expecting(
        0, "tallyho profile -g -e cpu-time -o out.json -- " JVM "-Xlog:gc:file=pid-%%p "
           "-XX:CompileCommand=quiet '-XX:CompileCommand=dontinline,Subject::*' " CHECKED
           "Subject compute && "
           "for file in pid-*; do test ! -e \"/tmp/perf-${file#pid-}.map\"; done");
    assert_string_equal(outcome.out, "");
    json_t *result = load_result("out.json");
    assert_string_equal(text_at(result, "profile/functions/0/name"),
                        "Subject.gr\u00f6\u00dfe\U0001D6D1");
    json_t *functions = at(result, "profile/functions");
    for (size_t i = 1; i < json_array_size(functions); i++) /* it was compiled more than once */
        assert_string_not_equal(text_at(json_array_get(functions, i), "name"),
                                text_at(functions, "0/name"));
    assert_string_equal(text_at(result, "command/1"), "-Xlog:gc:file=pid-%p");
    assert_true(number_at(result, "profile/functions/Interpreter/inclusive_samples") >=
                0.9 * number_at(result, "profile/functions/0/samples"));
}

TEST(a_profile_of_a_script_says_how_to_get_names) {
    need_java();
    need_sampling();
    const char *line = "tallyho profile -e cpu-time -- sh -c '" JVM CHECKED "Subject count'";
    assert_contains(shell_expecting(0, "%s", line).err, "Java methods have no names");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counters_count_and_refuse_misuse),
        cmocka_unit_test(regions_print_at_exit),
        cmocka_unit_test(regions_join_the_results_of_stat_and_java),
        cmocka_unit_test(class_loaders_share_one_table),
        cmocka_unit_test(a_benchmark_gives_the_cost_of_one_call),
        cmocka_unit_test(virtual_threads_are_refused),
        cmocka_unit_test(the_jvm_keeps_its_signals),
        cmocka_unit_test(a_library_that_cannot_load_says_why),
        retried_test(a_profile_names_methods_and_leaves_no_file),
        retried_test(a_profile_of_a_script_says_how_to_get_names),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
