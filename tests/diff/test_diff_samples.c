/* `tallyho diff` on profiles: the noise of sampling, and names that change between builds. */
#include "diff/names.h"
#include "result/statistics.h"
#include "support/diffing.h"

#include <math.h>

static json_t *diff_rows(void) {
    shell_expecting(0, "tallyho diff -f json -o diff.json old.json new.json");
    return at(load_result("diff.json"), "subjects/0/rows");
}

/* The chance of `count` or more among `sum`, term by term. */
static double binomial_tail(int count, int sum, double odds) {
    double chance = odds / (1 + odds), tail = 0;
    for (int k = count; k <= sum; k++)
        tail += exp(lgamma(sum + 1) - lgamma(k + 1) - lgamma(sum - k + 1) + k * log(chance) +
                    (sum - k) * log1p(-chance));
    return tail;
}

/* At each end of the interval, the samples are as unlikely as it claims; and one fewer are not. */
static void intervals_agree_with_the_binomial(void **state) {
    (void)state;
    static const int counts[] = {0, 1, 2, 3, 7, 12, 40, 300, 5000};
    for (const int *old = counts; old < counts + LENGTH(counts); old++)
        for (const int *new = counts + 2; new < counts + LENGTH(counts); new ++) {
            struct th_sampled_amount before = {*old, 1000}, after = {*new, 250};
            struct th_ratio_test rise = th_compare_sampled(before, after, 20);
            assert_near(rise.confidence, 1 - 0.01 / 20, 1e-12);
            assert_true(binomial_tail(*new, *old + *new, 4 * rise.low) <= 0.01 / 40);
            assert_true(binomial_tail(*new - 1, *old + *new, 4 * rise.low) >= 0.01 / 40);
            assert_near(th_compare_sampled(after, before, 20).high, 1 / rise.low, 1e-9);
        }
    struct th_sampled_amount huge = {1e18, 2};
    assert_int_equal(th_compare_sampled(huge, huge, 1).verdict, VERDICT_NO_DIFFERENCE);
}

#define FOUR(steady, slower, rare, other, count)                                                   \
    FUNCTION("steady", "a", steady)                                                                \
    "," FUNCTION("slower", "a", slower) "," FUNCTION("rare", "a", rare) "," FUNCTION(other, "a",   \
                                                                                     count)

static void write_noisy_profiles(void) {
    write_results(PROFILE(1000, 40044, FOUR(40000, 40, 1, "gone", 3)),
                  PROFILE(1000, 40662, FOUR(40500, 120, 2, "come", 40)));
}

static void only_changes_beyond_noise_are_ranked(void **state) {
    (void)state;
    write_noisy_profiles();
    const char *table = diff_table("");
    assert_contains(table, "\n instructions 40,044,000 40,662,000 within noise samples\n");
    assert_contains(table, " by function\n slower (a) 40,000 120,000 +200% samples\n"
                           " come (a) 40,000 only in new samples\n"
                           " steady (a) 40,000,000 40,500,000 within noise samples\n"
                           " rare (a) 1,000 2,000 within noise samples\n"
                           " gone (a) 3,000 within noise samples\n");
    assert_lacks(table, "verdict");
    assert_contains(diff_table("-v"), "\n slower (a) 40 120 3.000 ");
    assert_contains(diff_table("-v"), "\n come (a) 0 40 inf ");
    assert_lacks(diff_table("-f markdown"), "+100%");
    json_t *rows = diff_rows();
    assert_string_equal(text_at(rows, "1/name"), "slower");
    assert_string_equal(text_at(rows, "slower/comparison/verdict"), "more");
    assert_string_equal(text_at(rows, "rare/comparison/verdict"), "no difference shown");
    assert_near(number_at(rows, "rare/change_percent"), 100, 0);
}

static void a_gate_needs_enough_samples(void **state) {
    (void)state;
    write_noisy_profiles();
    assert_contains(gate(2, "instructions@rare=50"), "too few samples for this limit: 1 and 2");
    gate(2, "instructions@rare=200");
    gate(2, "instructions@steady=1");
    gate(2, "instructions=1");
    gate(0, "instructions@steady=5, instructions=5, instructions@slower=500");
    gate(1, "instructions@slower=10");
    assert_contains(diff_table("--fail-over instructions@steady=3"), "too noisy to be sure");

    gate(1, "instructions@function:*=10");
    assert_contains(diff_table("--fail-over 'instructions@function:*=500'"),
                    "passed over 1 with too few samples");
    assert_contains(gate(2, "instructions@ra*=10"), "has enough samples of instructions");
    assert_contains(gate(2, "instructions@st*=1"), "too few samples");
}

static void a_period_of_one_has_no_noise(void **state) {
    (void)state;
    write_results(PROFILE(1, 1, FUNCTION("f", "a", 1)), PROFILE(1, 2, FUNCTION("f", "a", 2)));
    assert_contains(gate(1, "instructions@f=99"), "(+100%)");
    gate(0, "instructions@f=100");
}

static void what_compilers_add_to_names_is_left_out(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"f.llvm.13957216435372845523", "f"},
        {"f.llvm.1A2B3C4D", "f"},
        {"f.lto_priv.0.lto_priv.12", "f"},
        {"f.part.0.constprop.3.isra.1.cold", "f"},
        {"f.cold.2", "f"},
        {"f.localalias", "f"},
        {"f.__uniq.20745981726354918273645.llvm.5", "f"},
        {"f.specialized.1.argprom", "f"},
        {"f.3817", "f"},
        {"f$0123456789abcdef0123456789abcdef.cfi", "f"},
        {"a::f(int) const [clone .isra.0] [clone .cold]", "a::f(int) const"},
        {"f(char*) [clone .llvm.77] [clone .12]", "f(char*)"},
        {"f() [clone ._omp_fn.1] [clone .cold]", "f() [clone ._omp_fn.1]"},
        {"f._omp_fn.1.lto_priv.0", "f._omp_fn.1"},
        {".omp_outlined..7", ".omp_outlined."},
        {"app::run::h0123456789abcdef.llvm.9", "app::run"},
        {"<app[3c1c0f5e7a9b2d46]::T>::run", "<app::T>::run"},
        {"App$$Lambda$14.0x0000000800c03000.run", "App$$Lambda.run"},
        {"App$$Lambda/0x00007f0010000a08.run", "App$$Lambda.run"},
        {"main.partition"},
        {"main.cold.func1"},
        {"main.(*T).clone"},
        {"main.f.func1.2"},
        {"f.avx2"},
        {"f(int) [clone .actor]"},
        {"a.out+0x1139"},
        {"libc.so.6+0x1139"},
        {"f(int (&) [16])"},
        {"[kernel]"}};
    struct th_arena arena = {0};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(th_function_stem(&arena, cases[i][0]), cases[i][1] ?: cases[i][0]);
    th_arena_free(&arena);
}

static void the_pieces_of_a_function_are_one_row(void **state) {
    (void)state;
    write_results(PROFILE(1, 15, FUNCTION("f.llvm.11", "a", 10) "," FUNCTION("g.isra.0", "a", 5)),
                  PROFILE(1, 17,
                          FUNCTION("f.llvm.22", "a", 9) "," FUNCTION(
                              "f.llvm.22.cold", "a", 3) "," FUNCTION("g.isra.0", "a", 5)));
    assert_contains(diff_table(""),
                    " by function\n f (a) 10 12 +20.00% samples\n g.isra.0 (a) 5 5 same samples\n");
    gate(0, "instructions@f=20, instructions@g=0, instructions@g.isra.0=0");
    gate(1, "instructions@f.llvm.11=19");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_agree_with_the_binomial),
        cmocka_unit_test(only_changes_beyond_noise_are_ranked),
        cmocka_unit_test(a_gate_needs_enough_samples),
        cmocka_unit_test(a_period_of_one_has_no_noise),
        cmocka_unit_test(what_compilers_add_to_names_is_left_out),
        cmocka_unit_test(the_pieces_of_a_function_are_one_row),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
