/* The arithmetic from words to counts, against long double and on seeded random figures. */
#include "count/sources/layout.h"
#include "support/sets.h"

#include <stdlib.h>

enum { CASES = 20000 };

/* Two groups of one counter each. */
enum { RAN_A, MISSED_A, COUNT_A, RAN_B, MISSED_B, COUNT_B, WORDS };

static struct th_layout *layout;

static int make_layout(void **state) {
    (void)state;
    layout = calloc(1, th_layout_size(1));
    return layout ? 0 : -1;
}

static int free_layout(void **state) {
    (void)state;
    free(layout);
    return 0;
}

static struct th_formula *use_weights(int32_t a, int32_t b) {
    *layout = (struct th_layout){.event_count = 1,
                                 .word_count = WORDS,
                                 .level_word = NO_WORD,
                                 .heap = NO_WORD,
                                 .precisions = NO_WORD};
    layout->formulas[0] = (struct th_formula){.origin = ORIGIN_HARDWARE,
                                              .term_count = b ? 2 : 1,
                                              .terms = {{COUNT_A, RAN_A, a}, {COUNT_B, RAN_B, b}}};
    return &layout->formulas[0];
}

static uint64_t value_of(const uint64_t *words) {
    uint64_t value;
    struct th_count count = th_layout_count(layout, 0, words);
    th_layout_values(layout, words, &value);
    assert_int_equal(value, count.origin == ORIGIN_UNAVAILABLE ? TALLYHO_UNAVAILABLE : count.value);
    return value;
}

/* Of every size up to `bits`. */
static uint64_t draw(unsigned bits) {
    static unsigned short seed[3] = {1, 2, 3};
    uint64_t number = (uint64_t)jrand48(seed) << 32 ^ (uint32_t)jrand48(seed);
    return number >> (64 - bits) >> nrand48(seed) % bits;
}

static void assert_close(uint64_t value, long double exact, long double slack) {
    exact = MIN(MAX(exact, 0), (long double)(UINT64_MAX - 1));
    if (__builtin_fabsl((long double)value - exact) > slack)
        fail_msg("%llu is not %Lf", (unsigned long long)value, exact);
}

TEST(scaling_is_right_for_any_size) {
    for (int i = 0; i < CASES; i++) {
        uint64_t value = draw(64), running = draw(62) + 1, enabled = running + draw(62);
        assert_close(th_scale(value, enabled, running), (long double)value * enabled / running, 4);
    }
}

TEST(each_term_is_scaled_by_its_own_times) {
    for (int i = 0; i < CASES; i++) {
        int32_t a = (int32_t)draw(4) + 1, b = (int32_t)draw(3) - 2;
        uint64_t words[WORDS] = {draw(40) + 4096, draw(20), draw(48),
                                 draw(40) + 4096, draw(20), draw(48)};
        long double scale_a = 1 + (long double)words[MISSED_A] / words[RAN_A];
        long double scale_b = 1 + (long double)words[MISSED_B] / words[RAN_B];
        use_weights(a, b);
        assert_close(value_of(words), a * scale_a * words[COUNT_A] + b * scale_b * words[COUNT_B],
                     a + abs(b) + 1);
    }
}

TEST(coverage_is_that_of_the_term_that_counted_least) {
    use_weights(1, 1);
    struct th_count count = th_layout_count(layout, 0, (uint64_t[WORDS]){75, 25, 3, 25, 75, 1});
    assert_int_equal(count.value, 8);
    assert_near(th_count_coverage(&count), 0.25, 0);
}

TEST(a_term_that_never_ran_spoils_the_count) {
    use_weights(1, 1);
    assert_int_equal(value_of((uint64_t[WORDS]){9, 0, 5, 0, 9, 0}), TALLYHO_UNAVAILABLE);
    assert_int_equal(value_of((uint64_t[WORDS]){0, 9, 0, 9, 0, 5}), TALLYHO_UNAVAILABLE);
    assert_int_equal(value_of((uint64_t[WORDS]){0}), 0);
}

TEST(pooled_terms_that_cover_the_time_are_just_added) {
    use_weights(1, 1)->is_pooled = true;
    for (int i = 0; i < CASES; i++) {
        uint64_t on_a = draw(50), on_b = draw(50) + 1, a = draw(60), b = draw(60);
        assert_int_equal(value_of((uint64_t[WORDS]){on_a, on_b, a, on_b, on_a, b}), a + b);
    }
    assert_int_equal(value_of((uint64_t[WORDS]){10, 90, 7, 15, 85, 3}), 40);
    assert_int_equal(value_of((uint64_t[WORDS]){0, 90, 0, 0, 90, 0}), TALLYHO_UNAVAILABLE);
}

TEST(a_huge_count_is_never_mistaken_for_a_missing_one) {
    const uint64_t words[WORDS] = {1, 0, UINT64_MAX / 2};
    use_weights(16, 0);
    assert_int_equal(value_of(words), UINT64_MAX - 1);
}

TEST(words_subtract_across_a_wrap_but_a_peak_stays) {
    use_weights(1, 0);
    layout->level_word = 1;
    uint64_t later[WORDS] = {5, 70, 9}, earlier[WORDS] = {UINT64_MAX - 1, 60, 9};
    th_words_subtract(layout, later, later, earlier);
    assert_memory_equal(later, ((uint64_t[WORDS]){7, 70, 0}), sizeof later);
}

TEST(a_layout_that_points_outside_its_words_is_unsound) {
    use_weights(1, 1);
    assert_true(th_layout_is_sound(layout));
    use_weights(1, 1)->terms[1].word = WORDS;
    assert_false(th_layout_is_sound(layout));
    use_weights(1, 1)->terms[1].times = WORDS - 1;
    assert_false(th_layout_is_sound(layout));
    use_weights(1, 1)->term_count = MAX_TERMS + 1;
    assert_false(th_layout_is_sound(layout));
}

TEST(a_sum_fills_in_parts_that_had_no_turn_but_no_others) {
    struct th_sum sum = {0};
    struct th_count ran = {"e", "", ORIGIN_HARDWARE, .value = 60, .enabled_ns = 3, .running_ns = 3};
    struct th_count waited = {"e", "", ORIGIN_UNAVAILABLE, .enabled_ns = 1};
    th_sum_add(&sum, &waited);
    th_sum_add(&sum, &ran);
    struct th_count whole = th_sum_result(&sum);
    assert_int_equal(whole.value, 80);
    assert_near(th_count_coverage(&whole), 0.75, 0);
    th_sum_add(&sum, &(struct th_count){"e", "", .origin = ORIGIN_UNAVAILABLE});
    th_sum_add(&sum, &ran);
    assert_int_equal(th_sum_result(&sum).origin, ORIGIN_UNAVAILABLE);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scaling_is_right_for_any_size),
        cmocka_unit_test(each_term_is_scaled_by_its_own_times),
        cmocka_unit_test(coverage_is_that_of_the_term_that_counted_least),
        cmocka_unit_test(a_term_that_never_ran_spoils_the_count),
        cmocka_unit_test(pooled_terms_that_cover_the_time_are_just_added),
        cmocka_unit_test(a_huge_count_is_never_mistaken_for_a_missing_one),
        cmocka_unit_test(words_subtract_across_a_wrap_but_a_peak_stays),
        cmocka_unit_test(a_layout_that_points_outside_its_words_is_unsound),
        cmocka_unit_test(a_sum_fills_in_parts_that_had_no_turn_but_no_others),
    };
    return cmocka_run_group_tests(tests, make_layout, free_layout);
}
