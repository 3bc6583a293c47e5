/* What the figures of ranks come to. */
#include "support/made_ranks.h"
#include "support/sample_profile.h"

#define REGION(name, calls, time)                                                                  \
    "{'name': '" name "', 'calls': " calls                                                         \
    ", 'counts': {" TIME(time) "}, 'exclusive': {" TIME(time) "}}"

static void save_uneven_job(void) {
    start_job();
    for (int rank = 0; rank < 4; rank++) {
        int time = 100 * (rank + 1), all = time + (rank == 1 ? 50 : 0);
        save_rank(rank, 4,
                  "'machine': {'host': 'n%d'}, 'regions_total': {'calls': 1, 'counts': {" TIME(
                      "%d") "}}, "
                            "'regions': [{'name': 'solve', 'calls': 2, 'counts': {" TIME(
                                "%d") "}, 'exclusive': {" TIME("%d") "}, "
                                                                     "'call_ns': {'min': %d, "
                                                                     "'p50': %d, 'max': %d}}%s]",
                  rank / 2, all, time, time, 10 + rank, 20 + rank, 30 + rank,
                  rank == 1 ? ", " REGION("save", "7", "50") : "");
    }
}

static void regions_get_a_spread_and_the_slowest_is_named(void **state) {
    (void)state;
    save_uneven_job();
    json_t *job = merged("runs");
    assert_int_equal(number_at(job, "regions/solve/calls"), 8);
    assert_int_equal(number_at(job, "regions/solve/counts/wall-time/value"), 1000);
    assert_near(number_at(job, "regions/solve/share"), 1000.0 / 1050, 1e-9);
    assert_near(number_at(job, "regions/solve/ranks/counts/wall-time/imbalance"), 0.6, 1e-9);
    assert_int_equal(number_at(job, "ranks/hosts"), 2);
    assert_null(at(job, "machine/host"));
    assert_contains(merged_table(), "solve 1.000 us 100 ns 0 250 ns 400 ns 3 60.0%");
    assert_contains(merged_table(), "save (1 of 4 ranks) 50 ns 50 ns 50 ns 50 ns 0.0%");
    assert_contains(
        merged_table(),
        "The slowest is rank 3 on n1, with 400 ns in regions against a mean of 262.5 ns.");

    assert_int_equal(number_at(job, "regions/solve/call_ns/min"), 10);
    assert_int_equal(number_at(job, "regions/solve/call_ns/max"), 33);
    assert_null(at(job, "regions/solve/call_ns/p50"));
    assert_int_equal(number_at(job, "regions/solve/ranks/call_ns/p50/max"), 23);
    assert_null(at(job, "regions/solve/ranks/call_ns/p50/sum"));
}

static void check_brief(const char *row, const char *sentence) {
    const char *text = shell_expecting(0, REPORT " runs | tee brief | tr '\\n' ' '").out;
    assert_contains(squeezed(text), row);
    assert_contains(squeezed(text), sentence);
    assert_int_equal(occurrences(text, " imbalance"), 1);
    assert_lacks(text, "by rank");
    shell_expecting(1, "grep '.\\{101\\}' brief");
}

static void by_default_a_job_is_one_table_and_its_slowest_rank(void **state) {
    (void)state;
    save_uneven_job();
    check_brief("solve 8 1.000 us 95.2% 60.0%", "The slowest is rank 3 on n1,");
    start_job();
    for (int rank = 0; rank < 2; rank++)
        save_rank(rank, 2, "'counts': {" TIME("%d") "}", 100 + 200 * rank);
    check_brief("wall-time 300 ns 50.0% clock",
                "The slowest is rank 1, with 300 ns of wall-time against a mean of 200 ns.");
}

static void what_spoils_one_rank_spoils_the_job(void **state) {
    (void)state;
#define FIXED(threads)                                                                             \
    "'repeatable': {'cpu': 'x86-64-v3', 'version': 1, 'fixed': [], 'threads': " threads "}"
    start_job();
    save_rank(0, 3, FIXED("false"));
    save_rank(1, 3, FIXED("true"));
    assert_true(json_is_true(at(merged("runs"), "repeatable/threads")));
    save_rank(2, 3, "'interrupted': true");
    json_t *job = merged("runs");
    assert_null(at(job, "repeatable"));
    assert_true(json_is_true(at(job, "interrupted")));
}

static void a_class_of_sizes_takes_in_those_of_every_rank(void **state) {
    (void)state;
    start_job();
    for (int rank = 0; rank < 2; rank++)
        save_rank(rank, 2,
                  "'regions': [{'name': 'dgemm', 'calls': 1, "
                  "'sizes': [{'from': %d, 'to': %d, 'calls': 1}]}]",
                  9 - rank, 15 - rank);
    json_t *size = at(merged("runs"), "regions/dgemm/sizes/0");
    assert_int_equal(number_at(size, "from"), 8);
    assert_int_equal(number_at(size, "to"), 15);
    assert_int_equal(number_at(size, "calls"), 2);
}

static void every_format_shows_a_job(void **state) {
    (void)state;
    save_uneven_job();
    const char *csv = shell_expecting(0, REPORT " -f csv runs/*.json").out;
    assert_contains(csv, "\nregion-ranks-max,solve,,3,wall-time,400,ns,clock,,,\n");
    assert_contains(csv, "\nregion-ranks-imbalance,solve,,,wall-time,0.6,,clock,,,\n");
    assert_contains(csv, "\nregion-ranks,save,,,ranks,1,,,,,\n");
    assert_contains(csv, "\nrank,n0,,1,regions_ns,250,ns,clock,,,\n");
    assert_contains(csv, "\njob,a,,,slowest,3,,,,,\n");
    assert_contains(squeezed(shell_expecting(0, REPORT " -v -f markdown runs").out),
                    "| 400 ns | 3 | 60.0% |");
    shell_expecting(0, REPORT " runs >a && " REPORT " $(ls -r runs/*) >b && cmp a b");
}

static void random_counts_match_a_direct_sum(void **state) {
    (void)state;
    enum { RANKS = 40 };
    uint64_t seed = 7;
    long long sum = 0, least = INT64_MAX, most = 0;
    int most_rank = 0;
    start_job();
    for (int rank = 0; rank < RANKS; rank++) {
        long long count = (1LL << 56) + random_below(&seed, 1000000); /* past a double's digits */
        save_rank(rank, RANKS, "'counts': {" FIGURE("loads", "%lld", "hardware") "}", count);
        sum += count;
        least = count < least ? count : least;
        most_rank = count > most ? rank : most_rank;
        most = count > most ? count : most;
    }
    json_t *job = merged("runs");
    assert_int_equal(json_integer_value(at(job, "counts/loads/value")), sum);
    assert_int_equal(json_integer_value(at(job, "ranks/counts/loads/min")), least);
    assert_int_equal(json_integer_value(at(job, "ranks/counts/loads/max")), most);
    assert_int_equal(number_at(job, "ranks/counts/loads/max_rank"), most_rank);
}

static void spans_and_peaks_are_not_summed(void **state) {
    (void)state;
    start_job();
    for (int rank = 0; rank < 3; rank++)
        save_rank(
            rank, 3,
            "'counts': {" TIME("%d") ", " FIGURE("cpu-time", "1000", "kernel") ", " FIGURE(
                "max-rss", "%d", "kernel") ", " FIGURE("instructions", "9e18",
                                                       "hardware") ", " FIGURE("cycles", "3e18",
                                                                               "hardware") "}",
            1000 + 500 * (rank == 1), 10 + rank);
    json_t *job = merged("runs");
    assert_int_equal(number_at(job, "counts/wall-time/value"), 1500);
    assert_int_equal(number_at(job, "ranks/counts/wall-time/sum"), 3500);
    assert_int_equal(number_at(job, "counts/max-rss/value"), 12);
    assert_null(at(job, "ranks/counts/max-rss/sum"));
    assert_near(number_at(job, "metrics/cpus-used/value"), 2, 1e-9);
    assert_near(number_at(job, "counts/instructions/value"), 27e18, 1e-9); /* past 2^64 */
    assert_near(number_at(job, "metrics/ipc/value"), 3, 1e-9);
    assert_int_equal(number_at(job, "ranks/slowest/rank"), 1);
}

static void figures_that_disagree_have_no_sum(void **state) {
    (void)state;
    start_job();
    save_rank(
        0, 2,
        "'machine': {'clock_hz': 2e9}, 'cache_model': {'geometry': 'a'}, 'counts': {" FIGURE(
            "instructions", "5",
            "hardware") ", " FIGURE("cycles", "5",
                                    "hardware") ", " FIGURE("loads", "5",
                                                            "hardware") ", " FIGURE("ticks", "5",
                                                                                    "clock") ","
                                                                                             " " FIGURE(
                                                                                                 "l"
                                                                                                 "2"
                                                                                                 "-"
                                                                                                 "h"
                                                                                                 "i"
                                                                                                 "t"
                                                                                                 "s",
                                                                                                 "5",
                                                                                                 "m"
                                                                                                 "o"
                                                                                                 "d"
                                                                                                 "e"
                                                                                                 "l"
                                                                                                 "l"
                                                                                                 "e"
                                                                                                 "d") "}");
    save_rank(
        1, 2,
        "'machine': {'clock_hz': 3e9}, 'cache_model': {'geometry': 'b'}, 'counts': {" FIGURE(
            "instructions", "5",
            "translated") ", 'cycles': {'value': null, 'source': 'unavailable', 'reason': 'no "
                          "PMU'}, " FIGURE("ticks", "5", "clock") ", " FIGURE(
                              "l2-hits", "5", "modelled") ", " FIGURE("stores", "5",
                                                                      "hardware") "}");
    static const char *const cases[][2] = {
        {"instructions", "hardware on rank 0 and translated on rank 1"},
        {"cycles", "unavailable on 1 of 2 ranks, such as rank 1: no PMU"},
        {"loads", "only 1 of 2 ranks"},
        {"stores", "only 1 of 2 ranks"},
        {"ticks", "different rates"},
        {"l2-hits", "cache models differ"}};
    json_t *job = merged("runs");
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        json_t *figure = at(at(job, "counts"), cases[i][0]);
        assert_true(json_is_null(at(figure, "value")));
        assert_string_equal(text_at(figure, "source"), "unavailable");
        assert_contains(text_at(figure, "reason"), cases[i][1]);
    }
    assert_null(at(job, "ranks/counts"));
    assert_null(at(job, "metrics"));
}

static void doubts_are_passed_on_and_undeclared_work_is_none(void **state) {
    (void)state;
    start_job();
    save_rank(0, 2,
              "'regions': [{'name': 'a', 'calls': 1, 'counts': {" FIGURE(
                  "cycles", "30", "hardware") ", " TIME("10") "}}]");
    save_rank(1, 2,
              "'regions': [{'name': 'a', 'calls': 1, 'open': 1, 'counts': {" FIGURE(
                  "flops", "80",
                  "declared") ", "
                              "'cycles': {'value': 10, 'source': 'hardware', 'coverage': 0.25}, "
                              "'wall-time': {'value': 10, 'source': 'clock', 'unit': 'ns', "
                              "'under_translation': true, 'translation_cost': 4, 'doubt': 1}}}]");
    json_t *region = at(merged("runs"), "regions/a");
    assert_int_equal(number_at(region, "open"), 1);
    assert_near(number_at(region, "metrics/gflops/value"), 80.0 / (10 + 10 - 4), 1e-9);
    assert_near(number_at(region, "metrics/flops-per-cycle/value"), 2, 1e-9);
    assert_near(number_at(region, "metrics/flops-per-cycle/coverage"), 0.25, 1e-9);
    assert_true(json_is_true(at(region, "metrics/gflops/under_translation")));
    assert_contains(text_at(region, "counts/wall-time/note"), "only 1 of 2 ranks were under");
    assert_int_equal(number_at(region, "ranks/counts/flops/min"), 0);
    assert_int_equal(number_at(region, "ranks/counts/flops/mean"), 40);
}

/* 500 flops where 100 ns at 10 GFLOP/s allow 1000, and 600 where 300 ns at 20 allow 6000. */
static void percent_of_peak_is_of_what_all_could_have_done(void **state) {
    (void)state;
    start_job();
    for (int rank = 0; rank < 2; rank++)
        save_rank(
            rank, 2,
            "'regions': [{'name': 'a', 'calls': 1, 'counts': {" TIME("%d") "}, 'metrics': {" FIGURE(
                "peak-gflops", "%d",
                "clock") ", " FIGURE("percent-of-peak", "%d",
                                     "declared") ", " FIGURE("ridge", "1",
                                                             "clock") "}, 'roofline': "
                                                                      "{'precision': 'double', "
                                                                      "'cores': 1, 'level': 'l2', "
                                                                      "'verdict': '%s-bound'}}]",
            rank ? 300 : 100, rank ? 20 : 10, rank ? 10 : 50, rank ? "memory" : "compute");
    json_t *region = at(merged("runs"), "regions/a");
    assert_near(number_at(region, "metrics/percent-of-peak/value"), 100.0 * 1100 / 7000, 1e-9);
    assert_near(number_at(region, "metrics/peak-gflops/value"), 7000.0 / 400, 1e-9);
    assert_string_equal(text_at(region, "roofline/precision"), "double");
    assert_null(at(region, "roofline/verdict"));
}

static void save_sample_profile(int rank) {
    write_file("one.json", sample_profile, strlen(sample_profile));
    json_t *result = load_result("one.json");
    json_object_set_new(result, "job",
                        json_pack("{s:i, s:i, s:s}", "rank", rank, "size", 3, "id", "a"));
    char path[32];
    snprintf(path, sizeof path, "runs/%d.json", rank);
    assert_int_equal(json_dump_file(result, path, 0), 0);
}

/* Rank 1 has its lists in another order, and the program under another path. */
static void profiles_add_up_row_by_row(void **state) {
    (void)state;
    start_job();
    save_sample_profile(0);
    save_sample_profile(2);
    save_rank(
        1, 3,
        "'profile': {'event': 'cpu-time', 'unit': 'ns', 'period': 1000000, 'samples': 300, 'lost': "
        "4,"
        "'files': ['/src/b.h', '/src/a.c'], 'modules': [{'path': '/tmp/app', 'build_id': 'abcd'}],"
        "'functions': [{'name': 'top', 'samples': 300, 'module_index': 0}],"
        "'lines': [{'function_index': 0, 'file_index': 0, 'line': 3, 'samples': 300, 'inlined': "
        "'in', 'caller_index': 1},"
        "{'function_index': 0, 'file_index': 1, 'line': 7, 'samples': 0}],"
        "'addresses': [{'address': '0x30', 'line_index': 0, 'samples': 300}],"
        "'stacks': {'caller_index': [null], 'address_index': [0], 'samples': [300]}}");
    json_t *profile = at(merged("runs"), "profile");
    assert_int_equal(number_at(profile, "samples"), 500);
    assert_int_equal(number_at(profile, "lost"), 4);
    assert_int_equal(json_array_size(at(profile, "functions")), 3);
    assert_int_equal(json_array_size(at(profile, "lines")), 3);
    assert_string_equal(text_at(profile, "functions/0/name"), "top");
    assert_contains(merged_table(), "top 360 30 0 120 300 1 150.0%");
    const char *folded = shell_expecting(0, REPORT " -f folded runs").out;
    assert_contains(folded, "top;in 336\n");
    assert_contains(folded, "top 24\n");

    save_rank(1, 3, "'profile': {'event': 'cpu-time', 'unit': 'ns', 'period': 5, 'samples': 1}");
    assert_null(at(merged("runs"), "profile"));
    assert_contains(merged_table(), "the profile is left out: ranks 0 and 1 differ in its period");
    assert_contains(shell_expecting(2, REPORT " -f folded runs").err, "differ in its period");
    save_rank(1, 3, "'counts': {}");
    assert_int_equal(number_at(merged("runs"), "profile/samples"), 200);
    assert_contains(merged_table(), "the profile is that of only 2 of 3 ranks");
    assert_contains(shell_expecting(0, REPORT " -f pprof -o out runs").err, "only 2 of 3 ranks");
}

static void source_is_joined_and_generated_code_goes_by_name(void **state) {
    (void)state;
    start_job();
    for (int rank = 0; rank < 2; rank++)
        save_rank(rank, 2,
                  "'profile': {'event': 'cycles', 'period': 1, 'samples': 6, 'files': ['a.c'],"
                  "'modules': [{'path': '/app'}, {'path': '[anon]'}], 'functions': ["
                  "{'name': 'f', 'address': '0x1', 'module_index': 0, 'samples': 3, 'source': "
                  "[{'file_index': 0, 'line': %d, 'text': [%s]}]},"
                  "{'name': 'f', 'address': '0x2', 'module_index': 0, 'samples': 2},"
                  "{'name': 'jitted', 'address': '0x%d00', 'module_index': 1, 'samples': 1}]}",
                  5 - rank, rank ? "'four', 'five'" : "'five', 'six'", rank + 1);
    json_t *functions = at(merged("runs"), "profile/functions");
    assert_int_equal(json_array_size(functions), 3);
    assert_int_equal(number_at(functions, "jitted/samples"), 2);
    assert_int_equal(number_at(functions, "0/source/0/line"), 4);
    assert_string_equal(text_at(functions, "0/source/0/text/2"), "six");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(regions_get_a_spread_and_the_slowest_is_named),
        cmocka_unit_test(by_default_a_job_is_one_table_and_its_slowest_rank),
        cmocka_unit_test(what_spoils_one_rank_spoils_the_job),
        cmocka_unit_test(a_class_of_sizes_takes_in_those_of_every_rank),
        cmocka_unit_test(every_format_shows_a_job),
        cmocka_unit_test(random_counts_match_a_direct_sum),
        cmocka_unit_test(spans_and_peaks_are_not_summed),
        cmocka_unit_test(figures_that_disagree_have_no_sum),
        cmocka_unit_test(doubts_are_passed_on_and_undeclared_work_is_none),
        cmocka_unit_test(percent_of_peak_is_of_what_all_could_have_done),
        cmocka_unit_test(profiles_add_up_row_by_row),
        cmocka_unit_test(source_is_joined_and_generated_code_goes_by_name),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
