/* From samples to a result's profile, and its lists as tables and CSV. */
#include "profile/recording.h"
#include "result/result.h"
#include "support/made_profile.h"
#include "support/shell.h"
#include "support/testing.h"
#include "json/read.h"

#include <stdlib.h>
#include <sys/stat.h>

static const char *const names[] = {"main", "solve", "step", "helper", "helper"};

static const char *report(const char *options) {
    return squeezed(shell_expecting(0, "tallyho report %s p.json", options).out);
}

static double sum_of(json_t *list) {
    double sum = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_t *item = json_array_get(list, i);
        sum += json_is_object(item) ? number_at(item, "samples") : json_number_value(item);
    }
    return sum;
}

static void open_small(struct made_profile *made) {
    made_open(made, names, LENGTH(names));
    made_add(made, "012", 600);
    made_add(made, "01", 200);
    made_add(made, "01112", 100);
    made_add(made, "03", 60);
    made_add(made, "04", 40);
}

static void save_small(void) {
    struct made_profile made;
    open_small(&made);
    made_save(&made, "p.json", NULL);
    made_close(&made);
}

static void random_stacks_add_up_in_every_list(void **state) {
    (void)state;
    struct made_profile made;
    struct made_sums sums = made_random(&made, 1, 3000, 20);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    json_t *profile = at(load_result("p.json"), "profile");
    assert_string_equal(text_at(profile, "event"), "l1d-misses");
    assert_near(number_at(profile, "period"), 1000, 0);
    assert_near(number_at(profile, "lost"), 0, 0);
    assert_near(number_at(profile, "samples"), sums.total, 0);
    static const char *const lists[] = {"modules", "functions", "lines", "addresses",
                                        "stacks/samples"};
    for (size_t i = 0; i < LENGTH(lists); i++)
        assert_near(sum_of(at(profile, lists[i])), sums.total, 0);
    for (int i = 0; i < RANDOM_FUNCTIONS; i++) {
        assert_near(number_atf(profile, "functions/f%d/samples", i), sums.own[i], 0);
        assert_near(number_atf(profile, "functions/f%d/inclusive_samples", i), sums.inclusive[i],
                    0);
        assert_true(number_atf(profile, "functions/%d/samples", i) <=
                    number_atf(profile, "functions/%d/samples", MAX(i - 1, 0)));
    }
}

static void memory_follows_stacks_and_not_samples(void **state) {
    (void)state;
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    for (int i = 0; i < 10000; i++)
        made_add(&made, i % 2 ? "012" : "03", 1);
    assert_int_equal(made.profile.code.nodes.count, 4);
    made_close(&made);
}

static void a_stack_that_is_too_deep_keeps_its_inner_frames(void **state) {
    (void)state;
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    char digits[MAX_STACK_DEPTH + 2] = "0";
    memset(digits + 1, '1', MAX_STACK_DEPTH);
    made_add(&made, digits, 7);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    assert_near(number_at(load_result("p.json"), "profile/cut_stacks"), 7, 0);
    assert_contains(report("--by stack"), " 100.0% 7 7,000 solve (256 frames)\n\n");
}

static void functions_have_shares_amounts_and_inclusive_shares(void **state) {
    (void)state;
    save_small();
    const char *table = report("");
    assert_contains(table, "\n 1,000 samples of l1d-misses (hardware), period 1,000; attribution "
                           "precise: PEBS\n");
    assert_contains(table, "\n 70.0% 700 700,000 70.0% [anon] step\n"
                           " 20.0% 200 200,000 90.0% [anon] solve\n"
                           " 10.0% 100 100,000 10.0% [anon] helper\n" /* both its versions */
                           " 100.0% [anon] main\n");
    assert_lacks(table, "warning");
    assert_contains(report("-v"), "\n l1d-misses hardware 1,000 1,000 0 0 0 precise: PEBS\n");
    assert_contains(report("--top 2"), " solve\n 10.0% 100 100,000 (2 more)\n");
    assert_contains(report("-f markdown"),
                    "| 70.0% | 700 | 700,000 | 70.0% | \\[anon\\] | step |\n");
}

static void stacks_and_addresses_are_listed(void **state) {
    (void)state;
    save_small();
    const char *table = report("--by=' Stack' --top 3");
    assert_contains(table, "\n 60.0% 600 600,000 step\n solve\n main\n");
    assert_contains(table, "\n 10.0% 100 100,000 step\n solve (3 frames)\n main\n"
                           " 10.0% 100 100,000 (1 more)\n");
    assert_contains(report("--by address"), "\n 70.0% 700 [anon] 0x10204 step\n");
    assert_contains(report("--by data"), "has no data addresses");
}

static void csv_has_every_row(void **state) {
    (void)state;
    save_small();
    const char *csv = report("-f csv");
    assert_contains(csv, "\nprofile,l1d-misses,,,period,1000,,hardware,,,\n");
    assert_contains(csv, "\nprofile,l1d-misses,,,attribution,,,,,,precise\n");
    assert_contains(csv, "\nprofile-function,solve,,,samples,200,,hardware,,,[anon]\n"
                         "profile-function,solve,,,inclusive_samples,900,,hardware,,,[anon]\n");
    assert_contains(report("-f csv --by stack"),
                    "\nprofile-stack,\"main;solve;step\",,,samples,600,");
    assert_contains(report("-f csv --by address --top 1"),
                    "\nprofile-address,[anon]+0x10204,,,samples,700,,hardware,,,step\n"
                    "profile-rest,(3 more),,,samples,300,");
}

static void plain_samples_stand_beside_the_best(void **state) {
    (void)state;
    struct made_profile made;
    open_small(&made);
    made.profile.facts.has_plain_track = true;
    struct th_place step = made_place(&made, 2, 8), unnamed = made_place(&made, LENGTH(names), 0);
    th_recording_add(&made.profile, TRACK_PLAIN, &step, 1, 300);
    th_recording_add(&made.profile, TRACK_PLAIN, &unnamed, 1, 100);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    assert_contains(report(""), "\n 70.0% 700 75.0% 300 700,000 70.0% [anon] step\n");
    assert_contains(report(""), "\n 25.0% 100 0.0% [anon] [anon]+0x10500\n");
    assert_contains(report("--annotate step"), "\n 100.0% 700 0x10204\n 100.0% 300 0x10208\n");
}

char views_matrix[4096] = {1};

static void data_is_named_by_variable_or_mapping(void **state) {
    (void)state;
    struct made_profile made;
    open_small(&made);
    for (unsigned i = 0; i < 500; i++) {
        th_recording_add_data(&made.profile,
                              th_space_place(made.space, (uintptr_t)&views_matrix[8 * i]), 1);
        th_recording_add_data(&made.profile, made_place(&made, 0, i), i % 2);
    }
    assert_int_equal(made.profile.data.nodes.count, 2);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    assert_contains(report("--by data"), "\n 50.0% 500 500,000 4.000 KiB test_views views_matrix\n"
                                         " 25.0% 250 250,000 [anon] [anon]\n"
                                         " 25.0% 250 250,000 (no data address)\n");
}

static void doubts_and_an_empty_run_are_explained(void **state) {
    (void)state;
    static const struct {
        struct th_profile_facts facts;
        const char *words;
    } cases[] = {
        {{.period = 100}, "too short for the period; give a smaller `--period`"},
        {{.period = 1}, "the event did not occur"},
        {{.period = 9, .lost = 1234}, "all were lost"},
        {{.period = 9, .lost = 1234}, "lost samples (1,234)"},
        {{.period = 9, .throttled = 3}, "held sampling back (times: 3)"},
        {{.period = 9, .has_stacks = true, .cut_stacks = 5}, "cut stacks (5)"},
        {{.period = 9, .note = "mind\033"}, "note: mind\\x1b\n"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct made_profile made;
        made_open(&made, names, LENGTH(names));
        made.profile.facts = cases[i].facts;
        made_save(&made, "p.json", NULL);
        made_close(&made);
        assert_contains(report(""), cases[i].words);
    }
}

static void a_result_that_is_too_large_sheds_detail_and_still_reads(void **state) {
    (void)state;
    struct made_profile made;
    made_random(&made, 2, 500, 20);
    made_save(&made, "whole.json", NULL);
    made_close(&made);
    char *whole = strdup(shell_expecting(0, "tallyho report -f csv whole.json").out);
    struct th_result result;
    assert_int_equal(th_result_read("whole.json", &result), 0);
    struct stat file;
    assert_int_equal(stat("whole.json", &file), 0);
    static const char *const shed[] = {"stacks were left out", "addresses were left out"};
    for (size_t i = 0; i < LENGTH(shed); i++) {
        size_t limit = (size_t)file.st_size - 1;
        assert_int_equal(th_json_fit(&result, limit), 0);
        assert_int_equal(th_json_write(&th_result_shape, &result, "p.json", NULL), 0);
        assert_int_equal(stat("p.json", &file), 0);
        assert_in_range(file.st_size, 1, limit);
        assert_contains(report(""), shed[i]);
        assert_contains(report("-f csv"), whole);
    }
    assert_true(th_json_fit(&result, 100) < 0);
    th_result_close(&result);
    free(whole);
}

static void by_default_there_is_one_table_and_the_caveats(void **state) {
    (void)state;
    static const char text[] =
        "{\"tallyho\": 1, \"counts\": {\"l1d-misses\": {\"value\": 9, \"source\": \"modelled\", "
        "\"note\": \"no prefetching\"}, \"wall-time\": {\"value\": 5, \"source\": \"clock\"}},"
        "\"profile\": {\"event\": \"l1d-misses\", \"source\": \"modelled\", \"period\": 1, "
        "\"samples\": 9, \"note\": \"no prefetching\", \"functions\": [{\"name\": \"solve\", "
        "\"samples\": 9}]}}";
    write_file("p.json", text, strlen(text));
    const char *table = report("");
    assert_int_equal(occurrences(table, "\n -"), 1);
    assert_contains(table, "\n 9 samples of l1d-misses (modelled), period 1\n");
    assert_contains(table, "\n 100.0% 9 solve\n");
    assert_contains(table, "note: no prefetching\n");
    assert_lacks(table, "wall-time");
    table = report("-v");
    assert_contains(table, "wall-time");
    assert_int_equal(occurrences(table, "no prefetching"), 1);
}

static void options_that_do_not_fit_are_refused(void **state) {
    (void)state;
    save_small();
    static const char *const cases[][2] = {
        {"--by file p.json", "function, line, address, data, stack,"},
        {"--top 0 p.json", "from 1 up, or all"},
        {"--top -3 p.json", "from 1 up, or all"},
        {"--annotate ' ' p.json", "needs the name"},
        {"--annotate step -f csv p.json", "table or markdown"},
        {"--by line -f json p.json", "whole profile"},
        {"--by data -f csv p.json", "no data addresses"},
        {"-f folded p.json p.json", "one result"},
        {"-f folded -o p.json p.json", "would destroy"},
        {"--by line none.json", "has no profile"},
        {"-f callgrind none.json", "has no profile"},
    };
    shell_expecting(0, "echo '{\"tallyho\": 1}' > none.json");
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(shell_expecting(2, "tallyho report %s", cases[i][0]).err, cases[i][1]);
}

static void ties_do_not_depend_on_the_order_of_samples(void **state) {
    (void)state;
    static const char *const made_names[] = {"main", "left", "right", "leaf"};
    static const char *const stacks[] = {"01", "013", "02", "023"};
    static char data[1];
    const uintptr_t real[] = {(uintptr_t)sum_of, (uintptr_t)report, (uintptr_t)json_array,
                              (uintptr_t)data};
    for (size_t first = 0; first < LENGTH(stacks); first++) {
        struct made_profile made;
        made_open(&made, made_names, LENGTH(made_names));
        for (size_t i = first; i < first + LENGTH(stacks); i++) {
            struct th_place place = th_space_place(made.space, real[i % LENGTH(real)]);
            made_add(&made, stacks[i % LENGTH(stacks)], 10);
            th_recording_add(&made.profile, TRACK_BEST, &place, 1, 1);
            th_recording_add_data(&made.profile, place, 1);
        }
        made_save(&made, "p.json", NULL);
        made_close(&made);
        assert_contains(report("-f folded"),
                        "main;left 10\nmain;left;leaf 10\nmain;right 10\nmain;right;leaf 10\n");
        json_t *profile = at(load_result("p.json"), "profile");
        assert_string_equal(text_at(profile, "functions/1/name"), "left");
        assert_string_equal(text_at(profile, "functions/2/name"), "right");
        assert_int_equal(json_dump_file(profile, first ? "later" : "first", JSON_INDENT(1)), 0);
        if (first)
            shell_expecting(0, "diff first later >&2");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_stacks_add_up_in_every_list),
        cmocka_unit_test(memory_follows_stacks_and_not_samples),
        cmocka_unit_test(a_stack_that_is_too_deep_keeps_its_inner_frames),
        cmocka_unit_test(functions_have_shares_amounts_and_inclusive_shares),
        cmocka_unit_test(stacks_and_addresses_are_listed),
        cmocka_unit_test(csv_has_every_row),
        cmocka_unit_test(plain_samples_stand_beside_the_best),
        cmocka_unit_test(data_is_named_by_variable_or_mapping),
        cmocka_unit_test(doubts_and_an_empty_run_are_explained),
        cmocka_unit_test(a_result_that_is_too_large_sheds_detail_and_still_reads),
        cmocka_unit_test(by_default_there_is_one_table_and_the_caveats),
        cmocka_unit_test(options_that_do_not_fit_are_refused),
        cmocka_unit_test(ties_do_not_depend_on_the_order_of_samples),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
