/* The tables of exact profiles that are made up, and the views that sampled ones share with them.
 */
#include "support/made_exact.h"
#include "support/made_ranks.h"
#include "support/sets.h"

#include <stdlib.h>

enum { MAIN, SOLVE, HELP, TINY };
static const char *const names[] = {"main", "solve", "help", "tiny"};

/* main calls solve, which calls help twice; then help, and on other threads tiny. */
static void play(struct made_exact *exact, const char *events) {
    made_exact_open(exact, names, LENGTH(names), events);
    made_exact_call(exact, 0, MAIN);
    MADE_RUN(exact, 0, TR_OP_CALL, 50, 10, 1);
    made_exact_call(exact, 4, SOLVE);
    MADE_RUN(exact, 0, TR_OP_FLOAT_256, 600, 200, 10);
    for (int i = 0; i < 3; i++) {
        if (i == 2)
            made_exact_return(exact);
        made_exact_call(exact, 8, HELP);
        MADE_RUN(exact, 0, TR_OP_LOAD, 100, 100, 25);
        made_exact_return(exact);
    }
    made_exact_thread(exact, 100, 101, "worker");
    made_exact_call(exact, 0, TINY);
    MADE_RUN(exact, 0, TR_OP_LOAD, 30, 2, 2);
    made_exact_thread(exact, 200, 200, "child");
    made_exact_call(exact, 0, TINY);
    MADE_RUN(exact, 0, TR_OP_LOAD, 20, 2, 2);
}

static void save(const char *path, const char *events) {
    struct made_exact exact;
    play(&exact, events);
    made_exact_save(&exact, path);
    made_exact_close(&exact);
}

static const char *report(const char *arguments) {
    return squeezed(shell_expecting(0, REPORT " %s", arguments).out);
}

static const char *order_by(const char *column) {
    return shell_expecting(0,
                           REPORT " -f csv --sort %s r.json | grep ^profile-function, | "
                                  "cut -d, -f2 | uniq | xargs",
                           column)
        .out;
}

TEST(one_table_has_events_metrics_inclusive_counts_and_calls) {
    save("r.json", "instructions");
    const char *table = report("--top 2 r.json");
    assert_contains(table, " 60.0% 600 800 1 [anon] solve\n 30.0% 300 300 3 [anon] help\n"
                           " 10.0% 100 (2 more)\n");
    assert_contains(table, " 100.0% 1,000 total\n");
    save("r.json", "instructions,@dcache");
    assert_contains(report("r.json"), " help 30.0% 300 300 75 25.0% 300 3");
    assert_contains(report("r.json"), " total 100.0% 1,000 514 90 17.5%\n");
    assert_contains(report("-f markdown r.json"),
                    "| solve | 60.0% | 600 | 200 | 10 | 5.0% | 800 | 1 |");
    const char *csv = report("-f csv r.json");
    assert_contains(csv, "\nprofile-function-inclusive,solve,,,l1d-misses,60,,modelled,,,[anon]\n");
    assert_contains(csv, "\nprofile-function,help,,,called,3,,translated,");
}

TEST(any_column_sorts) {
    save("r.json", "instructions,@dcache");
    assert_string_equal(order_by("instructions"), "solve help main tiny\n");
    assert_string_equal(order_by("L1D_misses"), "help solve tiny main\n");
    assert_string_equal(order_by("l1d-miss-rate"), "tiny help main solve\n");
    assert_string_equal(order_by("inclusive"), "main solve help tiny\n");
    assert_string_equal(order_by("inclusive:l1d-misses"), "main help solve tiny\n");
    assert_string_equal(order_by("calls"), "help tiny solve main\n");
    assert_string_equal(order_by("name"), "help main solve tiny\n");
    assert_contains(report("--sort l1d-misses r.json"), " help 300 300 83.3% 75 25.0% 75 3");
    assert_contains(shell_expecting(2, REPORT " --sort flops r.json").err, "no column \"flops\"");
    assert_contains(shell_expecting(2, REPORT " -f json --sort name r.json").err, "--sort");
    assert_contains(shell_expecting(2, REPORT " -s name r.json").err, "--sort chooses");
}

TEST(many_events_fit_100_columns_and_none_is_left_out) {
    static const char *const views[] = {"function", "line", "address", "caller", "thread"};
    save("r.json", "instructions,@dcache,@vector,@l2,@branch");
    for (size_t i = 0; i < LENGTH(views); i++) {
        shell_expecting(0, REPORT " --by %s r.json >table", views[i]);
        shell_expecting(1, "grep '.\\{101\\}' table >&2");
        shell_expecting(0, "for event in $(grep ^total, <<END | cut -d, -f5\n"
                           "$(" REPORT
                           " -f csv r.json)\nEND\n); do grep -q \" $event\" table || exit; done");
    }
}

TEST(a_long_name_is_shortened_before_a_count_is_rounded) {
    static const char *const name[] = {
        "outer_space::inner_space::solver::do_a_step_of_the_method(double)"};
    struct made_exact exact;
    made_exact_open(&exact, name, 1, "instructions");
    made_exact_call(&exact, 0, 0);
    MADE_RUN(&exact, 0, TR_OP_LOAD, 123456789012);
    char *table = made_exact_show(&exact, (struct th_report_options){0});
    assert_contains(squeezed(table), " 123,456,789,012 123,456,789,012 1 ");
    assert_contains(table, "::do_a_step_of_the_method");
    assert_lacks(table, "outer_space");
    free(table);
    made_exact_close(&exact);
}

TEST(callers_threads_and_the_mix_are_listed) {
    save("r.json", "instructions");
    const char *table = report("--by caller r.json");
    assert_contains(table, " 60.0% 80.0% 800 1 [anon] solve\n 80.0% 800 1 [anon] from main\n"
                           " 20.0% 200 2 [anon] to help\n 30.0% 30.0% 300 3 [anon] help\n"
                           " 20.0% 200 2 [anon] from solve\n 10.0% 100 1 [anon] from main\n");
    assert_contains(table, " 5.0% 50 2 from (start of a thread or handler)\n");
    assert_lacks(report("--by caller --annotate help r.json"), "tiny");
    assert_contains(report("-f csv --by caller r.json"),
                    "\nprofile-caller,solve,,,called,2,,translated,,,help\n");
    assert_contains(report("--by thread r.json"),
                    " 95.0% 950 100 100 main\n 3.0% 30 100 101 worker\n");
    assert_contains(report("--by process r.json"), " 98.0% 980 2 100 main\n 2.0% 20 1 200 child\n");
    assert_contains(report("--by module r.json"), " 100.0% 1,000 [anon]\n");
    assert_contains(report("--by operation r.json"),
                    " 60.0% 600 float-256\n 35.0% 350 load\n 5.0% 50 call\n");
    assert_contains(report("--by operation --top 1 r.json"), " float-256\n 40.0% 400 (2 more)\n");
    assert_contains(report("--by operation --annotate tiny r.json"), " 100.0% 50 load\n");
    assert_contains(report("--by stack r.json"), "`--by caller` lists them");
}

TEST(a_files_name_chooses_its_export) {
    static const char *const files[][2] = {{"x.folded", "folded"},
                                           {"x.PB.gz", "pprof"},
                                           {"x.callgrind", "callgrind"},
                                           {"callgrind.out.7", "callgrind"}};
    save("r.json", "instructions");
    for (size_t i = 0; i < LENGTH(files); i++)
        shell_expecting(
            0, "x=%s; tallyho report -o $x r.json && tallyho report -f %s r.json | cmp - $x",
            files[i][0], files[i][1]);
    assert_contains(shell("tallyho report -f table -o x.folded r.json; cat x.folded").out, "total");
}

TEST(functions_that_counted_nothing_are_listed_only_on_request) {
    struct made_exact exact;
    made_exact_open(&exact, names, LENGTH(names), "allocations");
    made_exact_call(&exact, 0, MAIN);
    made_exact_call(&exact, 4, TINY);
    made_exact_return(&exact);
    made_exact_call(&exact, 8, SOLVE);
    MADE_RUN(&exact, 0, TR_OP_CALL, 3);
    made_exact_save(&exact, "r.json");
    made_exact_close(&exact);
    assert_contains(report("r.json"), " main\n");
    assert_lacks(report("r.json"), "tiny");
    assert_contains(report("--top all r.json"), "tiny");
    assert_contains(report("--sort called r.json"), "tiny");
}

TEST(a_profile_that_is_not_saved_shows_the_same) {
    struct made_exact exact;
    play(&exact, "instructions,@dcache");
    made_exact_save(&exact, "r.json");
    static const char *const views[] = {"function", "line",    "address",  "data",
                                        "stack",    "inlined", "caller",   "module",
                                        "thread",   "process", "operation"};
    for (enum th_by by = 0; by < LENGTH(views); by++) {
        char *shown = made_exact_show(&exact, (struct th_report_options){by, .sort = "l1d-misses"});
        assert_string_equal(
            shown, shell_expecting(0, REPORT " --sort l1d-misses --by %s r.json", views[by]).out);
        free(shown);
    }
    made_exact_close(&exact);
}

TEST(an_event_that_is_unavailable_shows_no_number) {
    struct made_exact exact;
    play(&exact, "loads,instructions");
    exact.profile.counts[0].origin = ORIGIN_UNAVAILABLE;
    exact.profile.counts[0].note = "for a reason";
    char *table = made_exact_show(&exact, (struct th_report_options){0});
    assert_contains(squeezed(table), " - 58.4% 300 300 3 [anon] help\n");
    assert_contains(table, "for a reason");
    free(table);
    made_exact_close(&exact);
}

TEST(sampled_stacks_give_callers_and_count_a_pair_once) {
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    made_add(&made, "01212", 60);
    made_add(&made, "02", 30);
    made_add(&made, "01", 10);
    char *table = made_show(&made, (struct th_report_options){BY_CALLER, .top = 1});
    assert_contains(squeezed(table), " 90.0% 90.0% 90 [anon] help\n 60.0% 60 [anon] from solve\n"
                                     " 30.0% 30 [anon] from main\n 60.0% 60 [anon] to solve\n");
    free(table);
    table = made_show(&made, (struct th_report_options){.sort = "inclusive", .top = 1});
    assert_contains(table, " main\n");
    free(table);
    made_close(&made);
}

static void save_as_rank(int rank, const char *events) {
    save("r.json", events);
    shell_expecting(
        0, "sed '1a \"job\": {\"rank\": %d, \"size\": 2, \"id\": \"a\"},' r.json >runs/%d.json",
        rank, rank);
}

TEST(ranks_merge_if_they_counted_the_same) {
    start_job();
    save_as_rank(0, "instructions,@dcache");
    save_as_rank(1, "instructions,@dcache");
    json_t *job = merged("runs");
    assert_int_equal(number_at(job, "profile/functions/help/calls"), 6);
    assert_int_equal(number_at(job, "profile/functions/solve/counts/l1d-misses/value"), 20);
    assert_int_equal(number_at(job, "profile/functions/solve/inclusive/l1d-misses/value"), 120);
    assert_int_equal(number_at(job, "profile/lines/0/counts/instructions/value"), 1200);
    assert_int_equal(number_at(job, "profile/modules/0/counts/l1d-accesses/value"), 1028);
    assert_int_equal(number_at(job, "profile/addresses/0/values/1"), 400);
    assert_int_equal(number_at(job, "profile/threads/1/rank"), 1);
    assert_contains(report("-f csv --by caller job.json"),
                    "\nprofile-callee-inclusive,help,,,l1d-misses,100,,modelled,,,solve\n");
    assert_contains(report("--by operation job.json"), " 60.0% 1,200 float-256\n");
    assert_string_equal(
        shell_expecting(
            0, REPORT " -f csv --by process job.json | grep -c '^profile-process.*,instructions,'")
            .out,
        "4\n");
    save_as_rank(1, "instructions,loads");
    assert_null(at(merged("runs"), "profile"));
    assert_contains(merged_table(), "differ in what they counted");
}

TEST(counts_that_do_not_agree_are_refused) {
    static const char *const edits[][2] = {
        {"s/\"values\": \\[600,200,10\\]/\"values\": [600,201,10]/",
         "addresses have more l1d-accesses"},
        {"s/\"values\": \\[600,200,10\\]/\"values\": [600]/", "one value for each event"},
        {"s/\"calls\": 2, \"values\": \\[200,/\"calls\": 2, \"values\": [/",
         "one value for each event"},
        {"s/\"address_index\": [0-9]*/\"address_index\": 99/", "past the end"},
        {"s/\"mix\": \\[/&1,/", "one value for each operation"},
        {"/\"name\": \"tiny\"/s/l1d-misses/other/", "lacks l1d-misses"},
        {"/\"name\": \"worker\"/s/\"value\": 2,/\"value\": 3,/", "threads have more"}};
    save("r.json", "instructions,@dcache");
    for (size_t i = 0; i < LENGTH(edits); i++)
        assert_contains(shell_expecting(2, "sed '%s' r.json | " REPORT " -", edits[i][0]).err,
                        edits[i][1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_table_has_events_metrics_inclusive_counts_and_calls),
        cmocka_unit_test(any_column_sorts),
        cmocka_unit_test(many_events_fit_100_columns_and_none_is_left_out),
        cmocka_unit_test(a_long_name_is_shortened_before_a_count_is_rounded),
        cmocka_unit_test(callers_threads_and_the_mix_are_listed),
        cmocka_unit_test(a_files_name_chooses_its_export),
        cmocka_unit_test(functions_that_counted_nothing_are_listed_only_on_request),
        cmocka_unit_test(a_profile_that_is_not_saved_shows_the_same),
        cmocka_unit_test(an_event_that_is_unavailable_shows_no_number),
        cmocka_unit_test(sampled_stacks_give_callers_and_count_a_pair_once),
        cmocka_unit_test(ranks_merge_if_they_counted_the_same),
        cmocka_unit_test(counts_that_do_not_agree_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
