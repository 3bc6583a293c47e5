/* PAPI's high-level regions, and the files that they leave. */
#include "support/sets.h"
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>

#define FAULTS "perf::PAGE-FAULTS"
#define STEPS "PAPI_EVENTS=" FAULTS " papi_steps "

static int clear(void **state) {
    (void)state;
    return shell("rm -rf papi_hl_output* out").status;
}

static json_t *only_report(const char *folder) {
    shell_expecting(0, "set -- %s/rank_*.json; [ $# = 1 ] && cp \"$1\" report.json", folder);
    return load_result("report.json");
}

/* Every call must succeed. */
static json_t *report_of(const char *line) {
    assert_string_equal(shell_expecting(0, "%s", line).out, "");
    return only_report("papi_hl_output");
}

static double figure(json_t *report, const char *path) {
    return strtod(text_at(report, path), NULL);
}

/* The regions' own faults are few, but more under a sanitizer. */
#define assert_faults(report, path, pages)                                                         \
    assert_between(figure(report, "threads/" path), pages, (pages) + 60)

TEST(regions_nest_repeat_and_are_read) {
    json_t *report = report_of(STEPS "+a pages=100 +b pages=200 '?b' pages=300 -b -a +a -a");
    assert_faults(report, "0/regions/0/" FAULTS, 600);
    assert_faults(report, "0/regions/1/" FAULTS "/region_value", 500);
    assert_faults(report, "0/regions/1/" FAULTS "/read_1", 200);
    assert_faults(report, "0/regions/2/" FAULTS, 0);
    assert_string_equal(text_at(report, "threads/0/regions/1/name"), "b");
    assert_string_equal(text_at(report, "threads/0/regions/1/parent_region_id"), "0");
    assert_string_equal(text_at(report, "threads/0/regions/2/parent_region_id"), "-1");
    assert_between(figure(report, "threads/0/regions/1/real_time_nsec/region_value"), 1,
                   figure(report, "threads/0/regions/0/real_time_nsec"));
}

TEST(the_default_events_count_instructions) {
    json_t *report = report_of("TALLYHO_TRANSLATE=auto papi_steps +a spin=10000000 -a");
    assert_true(figure(report, "threads/0/regions/0/perf::TASK-CLOCK") > 0);
    if (!at(report, "event_definitions/PAPI_TOT_INS"))
        skip_because("instructions cannot be counted here");
    assert_near(figure(report, "threads/0/regions/0/PAPI_TOT_INS"), 10000000, 0.01);
}

TEST(events_are_taken_as_people_type_them) {
    struct outcome outcome = shell_expecting(
        0, "PAPI_MULTIPLEX=1 PAPI_EVENTS=' " FAULTS " = instant ,, nonsense,perf::TASK-CLOCK=delta,"
           "perf::TASK-CLOCK\r' papi_steps +a pages=200 -a +b pages=100 -b");
    assert_contains(outcome.err, "\"nonsense\" is left out");
    assert_int_equal(occurrences(outcome.err, "left out"), 1);
    json_t *report = only_report("papi_hl_output");
    assert_int_equal(json_object_size(at(report, "event_definitions")), 2);
    assert_string_equal(text_at(report, "event_definitions/" FAULTS "/type"), "instant");
    assert_faults(report, "0/regions/1/" FAULTS, 300);

    clear(NULL);
    shell_expecting(0, "PAPI_EVENTS=NONE papi_steps +a -a && [ ! -e papi_hl_output ]");
}

TEST(threads_and_children_have_their_own) {
    json_t *report = report_of(STEPS "+a pages=300 -a thread +b pages=100 -b");
    assert_int_equal(json_object_size(at(report, "threads/1/regions")), 1);
    assert_faults(report, "1/regions/0/" FAULTS, 100);
    assert_faults(report, "0/regions/1/" FAULTS, 100);

    clear(NULL);
    const char *files = shell_expecting(0, STEPS "+a -a fork +b -b && cat papi_hl_output/*").out;
    assert_int_equal(occurrences(files, "papi_version"), 2);
    assert_int_equal(occurrences(files, "\"name\":\"a\""), 1);
    assert_int_equal(occurrences(files, "\"name\":\"b\""), 2);
}

TEST(a_mistake_costs_only_its_own_region) {
    struct outcome outcome = shell_expecting(0, STEPS "-z stop +a -z -a +cut stop -cut low "
                                                      "+b -b shutdown +c pages=100 -c");
    assert_string_equal(outcome.out, "-z: -14\nstop: -7\n-z: -1\n-cut: -9\n");
    assert_contains(outcome.err, "never ended: \"cut\"");
    json_t *report = only_report("papi_hl_output");
    assert_int_equal(json_object_size(at(report, "threads/0/regions")), 3);
    assert_faults(report, "0/regions/3/" FAULTS, 100);
}

TEST(names_stay_text) {
    json_t *report =
        report_of("n=$(printf 'q\"\\\\ \\n\\033\\303\\251\\360\\237\\246\\212\\377');" STEPS
                  "\"+$n\" \"-$n\"");
    assert_string_equal(text_at(report, "threads/0/regions/0/name"),
                        "q\"\\ \n\033\303\251\360\237\246\212\\xff");
}

TEST(earlier_results_are_never_lost) {
    for (int run = 0; run < 3; run++)
        shell_expecting(0, "PMI_RANK=7 " STEPS "+run%d -run%d", run, run);
    assert_string_equal(text_at(only_report("papi_hl_output"), "threads/0/regions/0/name"), "run2");
    const char *older = shell_expecting(0, "cat papi_hl_output-*/rank_000007.json").out;
    assert_contains(older, "run0");
    assert_contains(older, "run1");
}

TEST(ranks_share_a_folder) {
    /* One rank has started, but reaches its first region only after the other has ended. */
    shell_expecting(0, "OMPI_COMM_WORLD_RANK=0 " STEPS "'run=sleep 0.05; "
                       "OMPI_COMM_WORLD_RANK=1 papi_steps +a -a' +a -a");
    assert_string_equal(shell_expecting(0, "ls -d papi_hl_output*/*").out,
                        "papi_hl_output/rank_000000.json\npapi_hl_output/rank_000001.json\n");
}

TEST(ranks_are_those_of_tallyhos_own_files) {
    shell_expecting(0, "PMI_PORT=node:1 PMI_ID=5 " STEPS "+a -a");
    assert_string_equal(shell_expecting(0, "ls papi_hl_output").out, "rank_000005.json\n");
}

TEST(the_report_goes_where_it_is_asked) {
    struct outcome outcome = shell_expecting(
        0, "PAPI_REPORT=1 PAPI_HL_VERBOSE=1 PAPI_OUTPUT_DIRECTORY='out/a b' " STEPS "+a -a cd=/");
    assert_contains(outcome.out, "\"name\":\"a\"");
    assert_contains(outcome.err, "are saved in");
    only_report("out/'a b'/papi_hl_output");

    outcome = shell_expecting(0, "PAPI_OUTPUT_DIRECTORY=report.json " STEPS "+kept -kept");
    assert_contains(outcome.err, "set PAPI_OUTPUT_DIRECTORY");
    assert_contains(outcome.err, "\"name\":\"kept\"");
}

TEST(the_script_of_papi_reads_it) {
    if (shell("command -v papi_hl_output_writer").status != 0)
        skip_because("papi-tools is not installed");
    shell_expecting(0, "PAPI_EVENTS=perf::TASK-CLOCK," FAULTS " papi_steps "
                       "thread '+a \"b' pages=500 '?a \"b' '-a \"b' && "
                       "papi_hl_output_writer --type detail && papi_hl_output_writer");
    json_t *summary = load_result("papi_sum.json");
    assert_int_equal(number_at(summary, "a \"b/Region count"), 2);
    assert_int_equal(number_at(summary, "a \"b/Number of threads per rank"), 2);
    assert_between(number_at(summary, "a \"b/" FAULTS "/total"), 1000, 1120);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(regions_nest_repeat_and_are_read, clear),
        cmocka_unit_test_setup(the_default_events_count_instructions, clear),
        cmocka_unit_test_setup(events_are_taken_as_people_type_them, clear),
        cmocka_unit_test_setup(threads_and_children_have_their_own, clear),
        cmocka_unit_test_setup(a_mistake_costs_only_its_own_region, clear),
        cmocka_unit_test_setup(names_stay_text, clear),
        cmocka_unit_test_setup(earlier_results_are_never_lost, clear),
        cmocka_unit_test_setup(ranks_share_a_folder, clear),
        cmocka_unit_test_setup(ranks_are_those_of_tallyhos_own_files, clear),
        cmocka_unit_test_setup(the_report_goes_where_it_is_asked, clear),
        cmocka_unit_test_setup(the_script_of_papi_reads_it, clear),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
