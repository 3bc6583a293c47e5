/* Which files are merged, and what is said of the others. */
#include "support/made_ranks.h"

#define LOADS(value) "'counts': {" FIGURE("loads", value, "hardware") "}"
#define DIFF "timeout 60 tallyho diff"

/* Rank N has 2^N loads, so that a sum tells which ranks are in it. */
static void save_job(int size) {
    start_job();
    for (int rank = 0; rank < size; rank++)
        save_rank(rank, size, LOADS("%d"), 1 << rank);
}

static void missing_and_damaged_ranks_are_pointed_out(void **state) {
    (void)state;
    save_job(8);
    shell_expecting(0, "cd runs; rm 1.json 2.json 7.json; truncate -s 30 3.json; : >5.json; "
                       "mkfifo pipe.json; echo log >out.txt; echo { >.tallyho-1");
    json_t *job = merged("runs");
    assert_int_equal(number_at(job, "counts/loads/value"), 1 + 16 + 64);
    assert_int_equal(number_at(job, "ranks/missing/0/to"), 3);
    assert_int_equal(json_array_size(at(job, "ranks/left_out")), 2);
    assert_contains(merged_table(), "(3 of 8 ranks)");
    assert_contains(merged_table(), "5 ranks are missing, so the sums are too low: 1-3, 5, 7");
    assert_contains(merged_table(), "\"runs/3.json\" is left out: it is cut short");
    assert_contains(merged_table(), "\"runs/5.json\" is left out: it is empty");
    assert_int_equal(number_at(merged("runs/0.json runs/3.json"), "ranks/count"), 1);
    assert_contains(shell_expecting(2, REPORT " runs/3.json runs/5.json").err, "cut short");
    struct outcome apart = shell_expecting(0, REPORT " --no-merge runs");
    assert_int_equal(occurrences(apart.out, "tallyho:"), 3);
    assert_contains(apart.err, "\"runs/3.json\" is left out: it is cut short");
    assert_lacks(merged_table(), "runs no region");
}

static void a_rank_may_be_missing_for_want_of_regions(void **state) {
    (void)state;
    start_job();
    shell_expecting(0, "PMI_RANK=1 PMI_SIZE=2 TALLYHO_OUTPUT=runs/%%r.json timeout 60 "
                       "regions_life simple");
    merged("runs");
    assert_contains(merged_table(), "saves nothing for a rank that runs no region");
}

static void a_vast_or_impossible_job_costs_nothing(void **state) {
    (void)state;
    start_job();
    save_rank(5, 2000000000, LOADS("1"));
    save_rank(9, 3, LOADS("2"));
    assert_int_equal(number_at(merged("runs"), "counts/loads/value"), 1);
    assert_contains(merged_table(),
                    "1999999999 ranks are missing, so the sums are too low: 0-4, 6-1999999999");
    assert_contains(merged_table(), "\"runs/9.json\" is left out: it is damaged: job.rank");
    save_made("runs/5.json", "{'tallyho': 1, 'job': {'rank': 0}}");
    merged("runs");
    assert_contains(merged_table(), "did not give the job's size");
}

/* The strays come first, so the job that is met first is the wrong one. */
static void strays_are_left_out(void **state) {
    (void)state;
    save_job(3);
    save_made("other.json",
              "{'tallyho': 1, 'job': {'rank': 1, 'size': 3, 'id': 'b'}, " LOADS("100") "}");
    save_made("larger.json",
              "{'tallyho': 1, 'job': {'rank': 4, 'size': 5, 'id': 'a'}, " LOADS("200") "}");
    save_made("plain.json", "{'tallyho': 1, " LOADS("400") "}");
    json_t *job =
        merged("other.json larger.json plain.json - runs/[12].json runs/2.json <runs/0.json");
    assert_int_equal(number_at(job, "counts/loads/value"), 7);
    assert_null(at(job, "ranks/missing"));
    assert_contains(merged_table(),
                    "\"other.json\" is left out: it is from another job: rank 1 of job b");
    assert_contains(merged_table(), "\"larger.json\" is left out: it is from another job");
    assert_contains(merged_table(), "\"plain.json\" is left out: it is not the result of a rank");
    assert_contains(merged_table(), "rank 2 is repeated, and \"runs/2.json\" was used");
}

#define UNNAMED                                                                                    \
    "{'tallyho': 1, 'job': {'rank': %d, 'size': 2, 'started_at': %d, 'ended_at': %d}, " LOADS(     \
        "%d") "}"

static void without_an_id_times_tell_runs_apart(void **state) {
    (void)state;
    start_job();
    save_made("runs/a.json", UNNAMED, 0, 100, 110, 1);
    save_made("runs/b.json", UNNAMED, 1, 200, 210, 2);
    merged("runs");
    assert_contains(merged_table(), "rank 0 ended 90 s before rank 1 began");
    save_made("runs/c.json", UNNAMED, 0, 201, 209, 4);
    assert_int_equal(number_at(merged("runs"), "counts/loads/value"), 6);
    assert_lacks(merged_table(), "before rank");
}

static void endings_and_warnings_name_their_ranks(void **state) {
    (void)state;
    start_job();
    save_rank(0, 3, "'exit_status': 0, 'warnings': ['all']");
    save_rank(1, 3, "'exit_status': 137, 'signal': 'SIGKILL', 'warnings': ['all', 'one']");
    save_rank(2, 3, "'exit_status': 0, 'warnings': ['all']");
    assert_int_equal(number_at(merged("runs"), "exit_status"), 137);
    assert_contains(merged_table(), "rank 1 failed");
    assert_contains(merged_table(), "every rank: all warning: rank 1: one");
}

static void other_results_print_one_after_another(void **state) {
    (void)state;
    save_job(2);
    shell_expecting(0, "mkdir plain; " REPORT " -f json -o plain/job.json runs");
    save_made("plain/one.json", "{'tallyho': 1, " LOADS("1") "}");
    static const char *const cases[] = {"plain", "plain/one.json plain/job.json", "--no-merge runs",
                                        "runs/0.json plain/one.json"};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(occurrences(shell_expecting(0, REPORT " %s", cases[i]).out, "tallyho:"),
                         2);
    assert_contains(shell_expecting(0, REPORT " runs/1.json").out, "(rank 1 of 2)");
    assert_contains(shell_expecting(2, REPORT " -f json plain").err, "can hold one result");
    assert_contains(shell_expecting(2, "mkdir none; " REPORT " none").err, "has no files");
}

static void folders_are_parts_of_a_job_or_runs_of_their_own(void **state) {
    (void)state;
    save_job(4);
    shell_expecting(0,
                    "cp -r runs again; mkdir part; mv runs/2.json part/2; mv runs/3.json part/3");
    assert_int_equal(number_at(merged("runs part/"), "counts/loads/value"), 15);
    const char *tables = shell_expecting(0, REPORT " runs again").out;
    assert_contains(tables, "(2 of 4 ranks)");
    assert_contains(tables, "(4 ranks)");
}

static void what_is_named_for_comparison_is_not_left_out(void **state) {
    (void)state;
    save_job(2);
    shell_expecting(0, REPORT " -f json -o old.json runs");
    save_made("other.json", "{'tallyho': 1, 'job': {'rank': 0, 'size': 2, 'id': 'b'}}");
    static const char *const cases[][2] = {{"old.json runs", "(2 ranks)"},
                                           {"runs - <old.json", "(2 ranks)"},
                                           {"runs/0.json other.json", "(rank 0 of 2)"},
                                           {"other.json - <runs/0.json", "(rank 0 of 2)"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_int_equal(
            occurrences(shell_expecting(0, REPORT " %s", cases[i][0]).out, cases[i][1]), 2);
    assert_contains(shell_expecting(2, REPORT " runs mistyped").err, "cannot read \"mistyped\"");
    shell_expecting(0, "mv runs/1.json stray.json");
    assert_int_equal(number_at(merged("runs stray.json"), "counts/loads/value"), 3);
}

static void a_merge_replaces_no_rank(void **state) {
    (void)state;
    save_job(2);
    assert_contains(shell_expecting(2, REPORT " -f json -o runs/0.json runs").err, "would destroy");
    shell_expecting(0, "for i in 1 2; do " REPORT " -f json -o runs/job.json runs || exit; done");
    assert_int_equal(number_at(load_result("runs/job.json"), "counts/loads/value"), 3);
}

static void a_gate_compares_whole_jobs_only(void **state) {
    (void)state;
    save_job(3);
    shell_expecting(0, REPORT " -f json -o old.json runs && " DIFF
                              " --fail-over loads=0%% old.json runs");
    save_rank(2, 3, LOADS("5"));
    shell_expecting(1, DIFF " --fail-over loads=10%% old.json runs");
    struct outcome outcome =
        shell_expecting(2, "rm runs/2.json; " DIFF " --fail-over loads=10%% old.json runs");
    assert_contains(outcome.err, "lacks some of its ranks");
    assert_contains(outcome.out, "the numbers of ranks differ: 3 in the old result, and 2");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(missing_and_damaged_ranks_are_pointed_out),
        cmocka_unit_test(a_rank_may_be_missing_for_want_of_regions),
        cmocka_unit_test(a_vast_or_impossible_job_costs_nothing),
        cmocka_unit_test(strays_are_left_out),
        cmocka_unit_test(without_an_id_times_tell_runs_apart),
        cmocka_unit_test(endings_and_warnings_name_their_ranks),
        cmocka_unit_test(other_results_print_one_after_another),
        cmocka_unit_test(folders_are_parts_of_a_job_or_runs_of_their_own),
        cmocka_unit_test(what_is_named_for_comparison_is_not_left_out),
        cmocka_unit_test(a_merge_replaces_no_rank),
        cmocka_unit_test(a_gate_compares_whole_jobs_only),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
