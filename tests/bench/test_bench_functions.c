/* Benchmarks of functions, through the public interface. */
#include "markers.h"
#include "support/sets.h"
#include "support/shell.h"
#include "support/spin.h"
#include "support/translation.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>

#define BARE __attribute__((no_sanitize("address", "thread", "undefined")))

static tallyho_bench *bench;

static void open_bench(tallyho_bench_options options) {
    options.size = sizeof options;
    tallyho_bench_close(bench);
    if (tallyho_bench_open(&bench, &options) < 0)
        fail_msg("%s", tallyho_error());
}

static void add(tallyho_bench_function *function, tallyho_bench_function *setup, void *data) {
    assert_int_equal(tallyho_bench_add(bench, "work", function, setup, data), 0);
}

static void run(void) {
    if (tallyho_bench_run(bench) < 0)
        fail_msg("%s", tallyho_error());
}

static tallyho_bench_figure figure_of(size_t function, const char *event) {
    tallyho_bench_figure figure = {.size = sizeof figure};
    if (tallyho_bench_get(bench, function, event, &figure) < 0)
        fail_msg("%s", tallyho_error());
    return figure;
}

static json_t *saved(void) {
    assert_int_equal(tallyho_bench_save(bench, "r.json"), 0);
    return load_result("r.json");
}

BARE static void spin_turns(void *turns) {
    spin((uintptr_t)turns);
}

BARE static void do_nothing(void *unused) {
    (void)unused;
}

static void need_exact_counts(void) {
    need_translator();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer adds instructions of its own");
#endif
}

TEST(counts_are_exact_for_one_call_and_times_are_native) {
    need_exact_counts();
    open_bench((tallyho_bench_options){.runs = 4, .translate = TALLYHO_TRANSLATE_ALWAYS});
    add(spin_turns, NULL, (void *)100);
    add(spin_turns, NULL, (void *)101);
    add(do_nothing, NULL, NULL);
    run();
    tallyho_bench_figure first = figure_of(0, "instructions"),
                         second = figure_of(1, "Instructions");
    assert_string_equal(first.source, "translated");
    assert_near(second.median - first.median, SPIN_INSTRUCTIONS, 0);
    assert_between(first.median - first.loop_cost, 500, 504); /* and its entry, if not optimised */
    assert_near(figure_of(2, "instructions").median, first.loop_cost, 0);
    assert_string_equal(second.verdict, "more");
    assert_near(second.ratio, second.median / first.median, 1e-9);
    assert_int_equal(figure_of(0, "wall-time").runs, 4);
    assert_null(tr_own_context());
    json_t *result = saved();
    assert_true(number_at(result, "benchmarks/0/runs/0/calls") > 1);
    const char *text = shell("cat r.json").out;
    assert_lacks(text, "under_translation");
    assert_int_equal(occurrences(text, "no more than an empty function"), 1);
}

struct tally {
    int setups, calls, unprepared_calls, cpu_count;
    bool is_prepared;
};

static void prepare(void *data) {
    struct tally *tally = data;
    tally->setups++;
    tally->is_prepared = true;
    spin(20000000);
}

static void consume(void *data) {
    struct tally *tally = data;
    cpu_set_t cpus;
    sched_getaffinity(0, sizeof cpus, &cpus);
    tally->cpu_count = CPU_COUNT(&cpus);
    tally->calls++;
    tally->unprepared_calls += !tally->is_prepared;
    tally->is_prepared = false;
}

TEST(each_call_has_its_set_up_unless_calls_are_given) {
    struct tally tally = {0};
    open_bench((tallyho_bench_options){.runs = 3, .warmup = 2});
    add(consume, prepare, &tally);
    run();
    assert_int_equal(tally.calls, 5);
    assert_int_equal(tally.unprepared_calls, 0);
    tally = (struct tally){0};
    open_bench((tallyho_bench_options){.runs = 3, .warmup = -1, .calls = 7});
    add(consume, prepare, &tally);
    run();
    assert_int_equal(tally.setups, 3);
    assert_int_equal(tally.calls, 21);
}

TEST(set_up_is_not_counted) {
    need_exact_counts();
    struct tally tally = {0};
    open_bench((tallyho_bench_options){.runs = 1, .translate = TALLYHO_TRANSLATE_ALWAYS});
    add(consume, prepare, &tally);
    run();
    assert_between(figure_of(0, "instructions").median, 10, 5000);
    assert_int_equal(tally.unprepared_calls, 0);
}

TEST(conditions_hold_during_the_runs_and_not_after) {
    struct tally tally = {0};
    cpu_set_t before, after;
    sched_getaffinity(0, sizeof before, &before);
    char cpu[16];
    snprintf(cpu, sizeof cpu, "%d", sched_getcpu());
    open_bench((tallyho_bench_options){.runs = 2,
                                       .conditions = &(tallyho_conditions_options){
                                           sizeof(tallyho_conditions_options), .cpus = cpu}});
    strcpy(cpu, "gone");
    add(consume, NULL, &tally);
    run();
    assert_int_equal(tally.cpu_count, 1);
    sched_getaffinity(0, sizeof after, &after);
    assert_true(CPU_EQUAL(&before, &after));
}

enum { LINES = 100 };

BARE static void read_lines(void *lines) {
    for (size_t i = 0; i < LINES; i++)
        (void)((volatile char *)lines)[i * 64];
}

static double misses_after(size_t pollute_bytes) {
    static _Alignas(64) char lines[LINES * 64];
    tallyho_conditions_options conditions = {sizeof conditions, .pollute_bytes = pollute_bytes};
    open_bench((tallyho_bench_options){.events = "l1d-misses",
                                       .runs = 2,
                                       .calls = 1,
                                       .translate = TALLYHO_TRANSLATE_AUTO,
                                       .cache_model = "l1d=64K/8",
                                       .conditions = &conditions});
    add(read_lines, NULL, lines);
    run();
    return figure_of(0, "l1d-misses").median;
}

TEST(the_cache_model_is_warm_unless_it_is_polluted) {
    need_exact_counts();
    assert_between(misses_after(0), 0, 2);
    assert_between(misses_after(1 << 20), LINES, LINES + 4);
    assert_int_equal(number_at(saved(), "cache_model/l1d/bytes"), 64 << 10);
}

TEST(the_table_and_the_file_tell_the_same) {
    open_bench((tallyho_bench_options){.runs = 3});
    assert_int_equal(tallyho_bench_add(bench, "short\033[2J", spin_turns, NULL, (void *)1), 0);
    add(spin_turns, NULL, (void *)1000);
    run();
    assert_near(number_at(saved(), "benchmarks/1/counts/wall-time/value"),
                figure_of(1, "wall-time").median, 1e-9);
    char *table = NULL;
    FILE *stream = open_memstream(&table, &(size_t){0});
    assert_int_equal(tallyho_bench_write(bench, stream, TALLYHO_FORMAT_TABLE), 0);
    fclose(stream);
    assert_contains(table, "short\\x1b[2J");
    assert_contains(table, "includes the loop");
    assert_string_equal(shell_expecting(0, "tallyho report r.json").out, table);
    free(table);
}

TEST(misuse_is_an_error_with_words) {
    tallyho_bench *other;
    tallyho_bench_figure figure = {.size = sizeof figure};
    tallyho_bench_options options = {sizeof options, .events = "instrutcions"};
    assert_int_equal(tallyho_bench_open(&other, &options), -ENOENT);
    assert_null(other);
    options = (tallyho_bench_options){sizeof options, .precision = 5};
    assert_int_equal(tallyho_bench_open(&other, &options), -EINVAL);
    assert_int_equal(tallyho_bench_run(NULL), -EINVAL);

    open_bench((tallyho_bench_options){.runs = 1, .events = "load-bytes"});
    assert_int_equal(tallyho_bench_run(bench), -EINVAL);
    assert_int_equal(tallyho_bench_add(bench, "none", NULL, NULL, NULL), -EINVAL);
    add(do_nothing, NULL, NULL);
    assert_int_equal(tallyho_bench_get(bench, 0, "wall-time", &figure), -ENODATA);
    assert_int_equal(tallyho_bench_save(bench, "early.json"), -ENODATA);
    run();
    assert_int_equal(tallyho_bench_run(bench), -EBUSY);
    assert_int_equal(tallyho_bench_add(bench, "late", do_nothing, NULL, NULL), -EBUSY);
    assert_int_equal(tallyho_bench_get(bench, 1, "wall-time", &figure), -EINVAL);
    assert_int_equal(tallyho_bench_get(bench, 0, "flops", &figure), -ENOENT);
    assert_int_equal(tallyho_bench_get(bench, 0, "load-bytes", &figure), -ENODATA);
    assert_contains(tallyho_error(), "translation is turned off");
}

static int finish(void **state) {
    tallyho_bench_close(bench);
    return leave_scratch(state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_are_exact_for_one_call_and_times_are_native),
        cmocka_unit_test(each_call_has_its_set_up_unless_calls_are_given),
        cmocka_unit_test(set_up_is_not_counted),
        cmocka_unit_test(conditions_hold_during_the_runs_and_not_after),
        cmocka_unit_test(the_cache_model_is_warm_unless_it_is_polluted),
        cmocka_unit_test(the_table_and_the_file_tell_the_same),
        cmocka_unit_test(misuse_is_an_error_with_words),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, finish);
}
