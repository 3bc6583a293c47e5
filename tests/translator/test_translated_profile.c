/* Profiles under translation, of programs whose events are known to the instruction. */
#include "support/model.h"
#include "support/profiling.h"

#include <stdlib.h>

static json_t *translated_profile(const char *arguments) {
    need_translated_commands();
    shell_expecting(0, "tallyho profile --translate always --cache-model " GEOMETRY " -o r.json %s",
                    arguments);
    return load_result("r.json");
}

enum { MOST_OFFSETS = 512 };

/* The samples at each offset into a function. */
static void histogram_of(json_t *result, const char *name, uint64_t samples[MOST_OFFSETS]) {
    json_t *profile = at(result, "profile"), *addresses = at(profile, "addresses");
    memset(samples, 0, MOST_OFFSETS * sizeof *samples);
    for (size_t i = 0; i < json_array_size(addresses); i++) {
        json_t *row = json_array_get(addresses, i);
        double index =
            number_atf(profile, "lines/%.0f/function_index", number_at(row, "line_index"));
        json_t *function = json_array_get(at(profile, "functions"), (size_t)index);
        if (strcmp(text_at(function, "name"), name) != 0)
            continue;
        uint64_t offset = strtoull(text_at(row, "address"), NULL, 16) -
                          strtoull(text_at(function, "address"), NULL, 16);
        assert_in_range(offset, 0, MOST_OFFSETS - 1);
        samples[offset] += (uint64_t)number_at(row, "samples");
    }
}

/* The offsets of known_loop's instructions. Every fourth turn has the addition. */
enum { CLEAR, LOAD = 3, CHANGE = 6, MULTIPLY = 10, TRY = 13, SKIP = 17, ADD = 19, STEP = 24 };
enum { COUNT = 28, AGAIN = 31, RETURN = 33, TURNS = 100000, IN_FOUR_TURNS = 4 * 8 + 1 };

static void assert_histogram(const char *event, const uint64_t expected[MOST_OFFSETS]) {
    char arguments[128];
    uint64_t samples[MOST_OFFSETS];
    snprintf(arguments, sizeof arguments, "-e %s --period 1 traced_scenes known", event);
    json_t *result = translated_profile(arguments);
    histogram_of(result, "known_loop", samples);
    for (size_t i = 0; i < MOST_OFFSETS; i++)
        if (samples[i] != expected[i])
            fail_msg("%s at %zu: %ju, not %ju", event, i, (uintmax_t)samples[i],
                     (uintmax_t)expected[i]);
    assert_int_equal(number_at(result, "profile/samples"), whole_count(result));
    assert_string_equal(text_at(result, "profile/attribution"), "exact");
}

#define HISTOGRAM(...) ((const uint64_t[MOST_OFFSETS]){__VA_ARGS__})

TEST(a_period_of_one_gives_the_exact_histogram) {
    assert_histogram("instructions",
                     HISTOGRAM([CLEAR] = 1, [LOAD] = TURNS, [CHANGE] = TURNS, [MULTIPLY] = TURNS,
                               [TRY] = TURNS, [SKIP] = TURNS, [ADD] = TURNS / 4, [STEP] = TURNS,
                               [COUNT] = TURNS, [AGAIN] = TURNS, [RETURN] = 1));
    assert_histogram("loads",
                     HISTOGRAM([LOAD] = TURNS, [CHANGE] = TURNS, [ADD] = TURNS / 4, [RETURN] = 1));
    assert_histogram("store-bytes", HISTOGRAM([CHANGE] = UINT64_C(8) * TURNS));
    assert_histogram("flops", HISTOGRAM([MULTIPLY] = UINT64_C(4) * TURNS, [ADD] = TURNS / 4));
    assert_histogram("branches-taken", HISTOGRAM([SKIP] = 3 * TURNS / 4, [AGAIN] = TURNS - 1));
    assert_histogram("l1d-misses", HISTOGRAM([LOAD] = TURNS, [RETURN] = 1));
    assert_histogram("l1d-hits", HISTOGRAM([CHANGE] = UINT64_C(2) * TURNS, [ADD] = TURNS / 4));
    assert_histogram("l1i-misses", HISTOGRAM([CLEAR] = 1));
}

static void assert_one_place(const char *arguments, const char *function, double count) {
    uint64_t samples[MOST_OFFSETS], most = 0;
    json_t *result = translated_profile(arguments);
    histogram_of(result, function, samples);
    for (size_t i = 0; i < MOST_OFFSETS; i++)
        most = samples[i] > most ? samples[i] : most;
    double period = number_at(result, "profile/period");
    assert_between(most, count / period - 1, count / period + 1);
    assert_between(whole_count(result) - sampled_count(result), 0, period - 1);
}

/* With a period that is a multiple of a loop's length, any slip moves the samples on. */
TEST(the_countdown_picks_exactly_every_nth) {
    const double in_loop = TURNS / 4.0 * IN_FOUR_TURNS;
    assert_one_place("-e instructions --period 1023 traced_scenes known", "known_loop", in_loop);
    assert_one_place("-e instructions --period 3300 -g traced_scenes known", "known_loop", in_loop);
    assert_one_place("-e instructions --period 990 traced_scenes known", "known_loop", in_loop);
    assert_one_place("-e instructions --period 1005 profile_ratio spin 1000000", "heavy", 15e6);
    uint64_t samples[MOST_OFFSETS];
    histogram_of(translated_profile("-e instructions --period 1024 traced_scenes known"),
                 "known_loop", samples);
    assert_near(samples[LOAD], TURNS / 1024.0, 0.05);
    assert_near(samples[ADD], TURNS / 4096.0, 0.05);
    assert_near(samples[AGAIN], TURNS / 1024.0, 0.05);
}

TEST(three_to_one_reads_three_to_one) {
    static const char *const lines[] = {
        "-e instructions profile_ratio spin 4000000 5",
        "-e loads --period 101 profile_ratio loads 50000 2",
        "-e l1d-misses profile_ratio misses 10000 2",
        "-e load-stalls --period 10007 profile_ratio misses 10000 40",
        "-e branch-misses profile_ratio branches 20000 2"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_three_to_one(translated_profile(lines[i]), 0.03);
}

/* What a thread has left over of a period goes to the next one, so few are ever left. */
TEST(short_threads_and_children_add_up) {
    json_t *result = translated_profile("-e flops --period 333 traced_scenes crowd");
    assert_int_equal(whole_count(result), 10000);
    assert_between(sampled_count(result), 10000 - 3 * 333, 10000);
    result = translated_profile("-e instructions --period 10007 sh -c 'traced_scenes crowd; :'");
    assert_between(whole_count(result) - sampled_count(result), 0, 5 * 10007);
    result = translated_profile("-e l1d-misses --period 1 profile_scenes family");
    assert_int_equal(number_at(result, "profile/samples"), whole_count(result));
    assert_between(samples_in(result, "in_thread"), 300, 330);
    assert_between(samples_in(result, "after_exec"), 200, 220);
    assert_null(at(result, "profile/modules/[unknown]"));
}

/* Each stack from `root` on, without the compiler's suffixes and the inlined functions. */
static void assert_stacks(const char *scene, const char *root, const char *expected) {
    char arguments[128];
    snprintf(arguments, sizeof arguments, "-e flops --period 1 -g traced_scenes %s", scene);
    assert_int_equal(number_at(translated_profile(arguments), "profile/cut_stacks"), 0);
    assert_string_equal(shell("tallyho report -f folded r.json | sed -E 's/\\.cold//g; "
                              "s/;(flops|cleaner[^; ]*)//g; s/^.*;(%s)/\\1/' | LC_ALL=C sort",
                              root)
                            .out,
                        expected);
}

TEST(stacks_follow_recursion) {
    assert_stacks("recursion", "recursion",
                  "recursion;leaf 5\nrecursion;recurse 1\nrecursion;recurse;recurse 1\n"
                  "recursion;recurse;recurse;recurse 1\n"
                  "recursion;recurse;recurse;recurse;recurse 1\n");
    assert_int_equal(number_at(load_result("r.json"), "profile/functions/main/inclusive_samples"),
                     9);
    json_t *result = translated_profile("-e flops --period 1 -g traced_scenes deep");
    assert_int_equal(samples_in(result, "recurse"), 40000);
    assert_between(number_at(result, "profile/cut_stacks"), 30000, 40000);
    assert_contains(shell("tallyho report -f folded r.json | grep leaf").out, ";deep;leaf");
}

TEST(stacks_follow_longjmp_and_exceptions) {
    assert_stacks("jumps", "jumps", "jumps 3\njumps;leaf 5\n");
    assert_stacks("throws", "throws", "throws 3\nthrows;cleans;leaf 7\nthrows;leaf 5\n");
}

TEST(stacks_follow_handlers_to_other_stacks) {
    assert_stacks("handlers", "interrupted",
                  "interrupted 6\ninterrupted;breaks 4\ninterrupted;breaks;handler;leaf 28\n");
}

TEST(data_is_named_by_symbol_or_mapping) {
    json_t *result = translated_profile("-e l1d-misses traced_scenes data");
    assert_int_equal(number_at(result, "profile/data/in_data/samples"), 100);
    assert_int_equal(number_at(result, "profile/data/in_bss/samples"), 200);
    assert_int_equal(number_at(result, "profile/data/mapped/samples"), 400);
    assert_between(number_at(result, "profile/data/[heap]/samples"), 10000, 10200);
    assert_true(number_at(result, "profile/data/[stack]/samples") > 0);
    /* Most of this one lies beyond what the file maps. */
    result = translated_profile("-e l1d-read-misses profile_ratio misses 1000");
    assert_between(number_at(result, "profile/data/lines/samples"), 3990, 4000);
}

TEST(libraries_that_take_turns_at_one_address_keep_their_own_samples) {
    json_t *result = translated_profile("-e stores --period 1 -g profile_scenes plugins");
    assert_int_equal(samples_in(result, "plugin_one"), 300);
    assert_int_equal(samples_in(result, "plugin_two"), 100);
    assert_string_equal(text_at(result, "profile/functions/plugin_two/module"),
                        "libprofile_two.so");
}

#define PROFILE_FLOPS                                                                              \
    "rm -f r.json; tallyho profile --translate always -e flops --period 1 -o r.json "

TEST(a_crash_a_kill_and_ctrl_c_still_give_the_profile) {
    need_translated_commands();
    shell_expecting(132, PROFILE_FLOPS "traced_scenes crash; exit $?");
    assert_int_equal(samples_in(load_result("r.json"), "leaf"), 100);
    shell_expecting(137, PROFILE_FLOPS "traced_scenes killed; exit $?");
    assert_int_equal(samples_in(load_result("r.json"), "leaf"), 100);
    shell_expecting(130, PROFILE_FLOPS "sh -c 'echo $$ >pid; exec traced_scenes hang' & " AWAIT(
                             "[ -e ready ]") "kill -INT $! $(cat pid); wait $!");
    assert_int_equal(samples_in(load_result("r.json"), "leaf"), 100);
}

TEST(the_last_samples_of_a_killed_thread_are_called_lost) {
    json_t *result = translated_profile("-e flops --period 1 traced_scenes kills");
    assert_between(sampled_count(result) - whole_count(result), 0, 1);
    assert_between(number_at(result, "profile/lost"), 0, 8192);
    if (number_at(result, "profile/lost") > 0)
        assert_contains(note_of(result), "killed");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_period_of_one_gives_the_exact_histogram),
        cmocka_unit_test(the_countdown_picks_exactly_every_nth),
        cmocka_unit_test(three_to_one_reads_three_to_one),
        cmocka_unit_test(short_threads_and_children_add_up),
        cmocka_unit_test(stacks_follow_recursion),
        cmocka_unit_test(stacks_follow_longjmp_and_exceptions),
        cmocka_unit_test(stacks_follow_handlers_to_other_stacks),
        cmocka_unit_test(data_is_named_by_symbol_or_mapping),
        cmocka_unit_test(libraries_that_take_turns_at_one_address_keep_their_own_samples),
        cmocka_unit_test(a_crash_a_kill_and_ctrl_c_still_give_the_profile),
        cmocka_unit_test(the_last_samples_of_a_killed_thread_are_called_lost),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
