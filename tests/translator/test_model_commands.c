/* The models under `tallyho stat`. */
#include "support/model.h"
#include "support/shell.h"

#include <stdlib.h>

#define STAT "tallyho stat --translate always -o r.json "

/* Of the matrix in model_scenes. Starting a program misses on fewer lines than half of it has. */
enum { ELEMENTS = 512 * 512, LINES = ELEMENTS / 16, START_UP = LINES / 2 };

static json_t *result_of(const char *arguments) {
    need_translated_commands();
    shell_expecting(0, STAT "%s", arguments);
    return load_result("r.json");
}

static double count_in(json_t *result, const char *event) {
    return number_atf(result, "counts/%s/value", event);
}

TEST(perfs_last_level_loads_are_the_reads_of_data) {
    json_t *result = result_of("--cache-model " GEOMETRY " -e LLC-load-misses,llc-load-misses,"
                               "LLC-loads,llc-load-accesses true");
    assert_int_equal(count_in(result, "LLC-load-misses"), count_in(result, "llc-load-misses"));
    assert_int_equal(count_in(result, "LLC-loads"), count_in(result, "llc-load-accesses"));
}

TEST(rows_and_columns_miss_as_the_geometry_says) {
    json_t *result = result_of("--cache-model " GEOMETRY " -e l1d-read-misses,l1d-write-misses,"
                               "llc-read-misses,@dcache,@l2 model_scenes orders");
    assert_between(count_in(result, "l1d-read-misses"), 4 * LINES - 100, 4 * LINES + START_UP);
    assert_between(count_in(result, "l1d-write-misses"), 4 * ELEMENTS, 4 * ELEMENTS + START_UP);
    assert_between(count_in(result, "llc-read-misses"), LINES, LINES + START_UP);
    assert_int_equal(count_in(result, "l2-hits") + count_in(result, "l2-misses"),
                     count_in(result, "l2-accesses"));
    assert_string_equal(text_at(result, "counts/l1d-misses/source"), "modelled");
}

TEST(the_result_has_the_geometry) {
    json_t *result = result_of("--cache-model 'L2=0.5M/8 l1d=48k/12' -e @dcache true");
    const char *geometry = "l1d=48K/12,l1i=32K/8,l2=512K/8,llc=32M/16,dtlb=2048/8";
    assert_string_equal(text_at(result, "cache_model/geometry"), geometry);
    assert_int_equal(number_at(result, "cache_model/l1d/bytes"), 48 << 10);
    assert_int_equal(number_at(result, "cache_model/l2/ways"), 8);
    assert_int_equal(number_at(result, "cache_model/dtlb/entries"), 2048);
    assert_contains(shell("tallyho report r.json").out, geometry);
}

TEST(the_machines_geometry_can_be_given_back) {
    char arguments[256];
    json_t *result = result_of("-e llc-misses model_scenes once");
    double misses = count_in(result, "llc-misses");
    snprintf(arguments, sizeof arguments, "--cache-model %s -e llc-misses model_scenes once",
             text_at(result, "cache_model/geometry"));
    assert_near(count_in(result_of(arguments), "llc-misses"), misses, 0.01);
}

TEST(plain_stat_runs_no_model) {
    json_t *result = result_of("true");
    assert_null(at(result, "cache_model"));
    assert_lacks(shell("cat r.json").out, "\"modelled\"");
    assert_null(at(result_of("-e @branch true"), "cache_model"));
}

TEST(a_refused_geometry_runs_nothing) {
    static const char *const lines[][2] = {
        {"tallyho stat --cache-model l1d=32K/7",
         "--cache-model: \"l1d=32K/7\" is refused: its 512"},
        {"tallyho stat --cache-model l2=64M/16,llc=8M/16", "--cache-model: llc is smaller than l2"},
        {"tallyho profile --cache-model l2=64M/16,llc=8M/16",
         "--cache-model: llc is smaller than l2"},
        {"TALLYHO_CACHE_MODEL=big tallyho stat", "TALLYHO_CACHE_MODEL: \"big\" is refused"}};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        struct outcome outcome = shell("%s -e l1d-misses echo ran", lines[i][0]);
        assert_contains(outcome.err, lines[i][1]);
        assert_string_equal(outcome.out, "");
        assert_int_not_equal(outcome.status, 0);
    }
}

TEST(small_caches_need_no_instruction_cache_to_match) {
    json_t *result = result_of("--cache-model l1d=4K/2,l2=16K/4,llc=64K/8 -e @l2 true");
    assert_string_equal(json_string_value(at(result, "cache_model/geometry")),
                        "l1d=4K/2,l1i=32K/8,l2=16K/4,llc=64K/8,dtlb=2048/8");
}

TEST(a_figure_does_not_depend_on_the_other_events) {
    char events[] = "l1d-misses,l1i-misses,l2-hits,llc-write-misses,dtlb-misses,l1d-straddles,"
                    "branch-misses,l1d-hits,instructions";
    char arguments[512], *rest = events;
    snprintf(arguments, sizeof arguments, "--cache-model " GEOMETRY " -e %s,flops kernels", events);
    json_t *together = json_incref(result_of(arguments));
    if (json_is_true(at(together, "aslr")))
        skip_because("address randomisation cannot be turned off here");
    for (const char *event; (event = strsep(&rest, ","));) {
        snprintf(arguments, sizeof arguments, "--cache-model " GEOMETRY " -e %s kernels", event);
        assert_near(count_in(result_of(arguments), event), count_in(together, event), 0);
    }
    json_decref(together);
}

/* A scene may start two programs. The room for that is still less than a sweep. */
static void assert_cold_sweeps(const char *scene, int sweeps) {
    char arguments[256];
    snprintf(arguments, sizeof arguments,
             "--cache-model llc=8M/16 -e llc-read-misses model_scenes %s", scene);
    assert_between(count_in(result_of(arguments), "llc-read-misses"), sweeps * LINES,
                   sweeps * LINES + 1.5 * START_UP);
}

TEST(threads_and_new_programs_start_cold_and_children_warm) {
    assert_cold_sweeps("once", 1);
    assert_cold_sweeps("threads", 3);
    assert_cold_sweeps("forks", 1);
    assert_cold_sweeps("execs", 2);
    assert_cold_sweeps("pollutes", 2);
    assert_cold_sweeps("sleeper", 1);
}

#define STRADDLES "--cache-model " GEOMETRY " -e l1d-straddles,loads "

static bool is_marked(const char *arguments) {
    return strstr(text_at(result_of(arguments), "counts/l1d-straddles/note"), "incomplete");
}

TEST(a_thread_that_runs_at_exit_or_exec_loses_nothing) {
    assert_false(is_marked(STRADDLES "model_scenes spinner"));
    assert_between(count_in(load_result("r.json"), "l1d-straddles"), 3000, 4000);
    assert_false(is_marked(STRADDLES "model_scenes exec-spinner"));
    assert_between(count_in(load_result("r.json"), "l1d-straddles"), 3000, 4400);
}

TEST(only_a_thread_that_is_killed_as_it_runs_marks_the_figures) {
    assert_true(is_marked(STRADDLES "model_scenes kill-spinner"));
    assert_null(at(load_result("r.json"), "counts/loads/note"));
    assert_contains(shell("tallyho report r.json").out, "incomplete");
    assert_false(is_marked(STRADDLES "model_scenes sleeper"));
    assert_false(is_marked(STRADDLES "sh -c 'model_scenes faults; true'"));
    assert_false(is_marked(STRADDLES "sh -c \"sh -c 'kill -9 \\$\\$'; true\""));
}

static void assert_regions(json_t *result) {
    assert_between(number_at(result, "regions/rows/counts/l1d-misses/value"), 2 * LINES,
                   2 * LINES + 200);
    assert_between(number_at(result, "regions/columns/counts/l1d-misses/value"), ELEMENTS - 100,
                   ELEMENTS + 100);
    assert_string_equal(text_at(result, "regions/rows/counts/l1d-misses/source"), "modelled");
    assert_string_equal(text_at(result, "cache_model/geometry"), GEOMETRY);
}

TEST(regions_are_modelled_with_or_without_stat) {
    assert_regions(result_of("--cache-model " GEOMETRY " -e @dcache model_scenes regions"));
    assert_regions(result_of("--cache-model " GEOMETRY " -e instructions "
                             "env TALLYHO_EVENTS=l1d-misses model_scenes regions"));
    shell_expecting(0, "TALLYHO_CACHE_MODEL=" GEOMETRY " TALLYHO_EVENTS=l1d-misses "
                       "TALLYHO_OUTPUT=own.json model_scenes regions");
    assert_regions(load_result("own.json"));
}

TEST(intervals_add_up) {
    json_t *result = result_of("--cache-model " GEOMETRY " -I 5ms -e @dcache model_scenes pauses");
    json_t *values = at(result, "series/0/counts/l1d-misses/values");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        sum += json_number_value(json_array_get(values, i));
    assert_true(json_array_size(values) > 1);
    assert_int_equal(sum, count_in(result, "l1d-misses"));
    assert_between(sum, 3 * ELEMENTS, 3 * ELEMENTS + START_UP);
}

/* Its summary is Ir I1mr ILmr Dr D1mr DLmr Dw D1mw DLmw. */
TEST(cachegrind_agrees) {
    json_t *result = result_of("--cache-model " GEOMETRY " -e l1d-read-misses,l1d-write-misses "
                               "model_scenes orders");
    if (shell("command -v valgrind").status != 0)
        skip_because("Valgrind is not installed");
    struct outcome peer =
        shell("valgrind --tool=cachegrind --cache-sim=yes --D1=32768,8,64 --I1=32768,8,64 "
              "--LL=2097152,16,64 --cachegrind-out-file=peer model_scenes orders");
    if (peer.status != 0) /* a processor or a compiler that is newer than this Valgrind */
        skip_for_known_cause(peer.err, "unhandled instruction bytes", "unhandled dwarf2 abbrev");
    const char *reads = shell("awk '/^summary:/ { print $6, $9 }' peer").out;
    char *writes;
    assert_near(count_in(result, "l1d-read-misses"), strtod(reads, &writes), 0.02);
    assert_near(count_in(result, "l1d-write-misses"), strtod(writes, NULL), 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(perfs_last_level_loads_are_the_reads_of_data),
        cmocka_unit_test(rows_and_columns_miss_as_the_geometry_says),
        cmocka_unit_test(the_result_has_the_geometry),
        cmocka_unit_test(the_machines_geometry_can_be_given_back),
        cmocka_unit_test(plain_stat_runs_no_model),
        cmocka_unit_test(a_refused_geometry_runs_nothing),
        cmocka_unit_test(small_caches_need_no_instruction_cache_to_match),
        cmocka_unit_test(a_figure_does_not_depend_on_the_other_events),
        cmocka_unit_test(threads_and_new_programs_start_cold_and_children_warm),
        cmocka_unit_test(a_thread_that_runs_at_exit_or_exec_loses_nothing),
        cmocka_unit_test(only_a_thread_that_is_killed_as_it_runs_marks_the_figures),
        cmocka_unit_test(regions_are_modelled_with_or_without_stat),
        cmocka_unit_test(intervals_add_up),
        cmocka_unit_test(cachegrind_agrees),
    };
    unsetenv("TALLYHO_CACHE_MODEL");
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
