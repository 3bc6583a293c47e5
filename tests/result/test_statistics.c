/* The formulas against enumeration and sorting, and the error rates on seeded noise. */
#include "result/statistics.h"
#include "support/testing.h"

#include <math.h>
#include <stdlib.h>

static const double risks[] = {0.05, 0.01, 0.002, 0.0002};

/* `chances[i]` is the chance that i of `numbers` fall below the truth. */
static void check_cut(struct th_cut cut, const double *chances, size_t numbers, double risk,
                      bool is_exact) {
    double real = 0;
    for (size_t i = 0; i < cut.rank; i++)
        real += 2 * chances[i];
    assert_between(2 * cut.rank, 2, numbers + 1);
    assert_true(cut.rank == 1 || cut.risk <= risk);
    assert_between(MIN(real, 1), 0, cut.risk * (1 + 1e-9));
    if (!is_exact) {
        assert_between(real, risk / 3, risk);
        return;
    }
    assert_near(cut.risk, MIN(real, 1), 1e-9);
    assert_true(real + 2 * chances[cut.rank] > risk);
}

static void small_cuts_agree_with_enumeration(void **state) {
    (void)state;
    for (unsigned n = 1; n <= 14; n++) {
        double signs[16] = {0}, signed_ranks[128] = {0}, below[16][64] = {0}, ways[16] = {0};
        for (unsigned set = 0; set < 1U << n; set++) {
            unsigned size = 0, sum = 0;
            for (unsigned i = 0; i < n; i++)
                if (set >> i & 1) {
                    size++;
                    sum += i + 1;
                }
            signs[size] += ldexp(1, -(int)n);
            signed_ranks[sum] += ldexp(1, -(int)n);
            below[size][sum - size * (size + 1) / 2]++;
            ways[size]++;
        }
        for (unsigned size = 1; size < n; size++)
            for (size_t i = 0; i < LENGTH(below[0]); i++)
                below[size][i] /= ways[size];
        for (const double *risk = risks; risk < risks + LENGTH(risks); risk++) {
            check_cut(th_cut_of_values(n, *risk), signs, n, *risk, true);
            check_cut(th_cut_of_pairs(n, *risk), signed_ranks, n * (n + 1) / 2, *risk, true);
            for (size_t size = 1; size < n; size++)
                check_cut(th_cut_of_samples(size, n - size, *risk), below[size], size * (n - size),
                          *risk, true);
        }
    }
}

/* Mann and Whitney's own recurrence, which only adds. */
static void large_cuts_keep_their_risk(void **state) {
    (void)state;
    enum { MOST = 42, SUMS = 2100 };
    static double chances[MOST + 1][SUMS], signed_ranks[SUMS] = {1};
    for (size_t m = 0; m <= MOST; m++)
        chances[m][0] = 1;
    for (size_t n = 1; n <= MOST; n++) {
        for (size_t m = 1; m <= MOST; m++)
            for (size_t u = 0; u <= m * n; u++)
                chances[m][u] =
                    ((double)n * chances[m][u] + (u >= n ? (double)m * chances[m - 1][u - n] : 0)) /
                    (double)(m + n);
        for (size_t i = 0; n >= 39 && i < LENGTH(risks); i++)
            check_cut(th_cut_of_samples(40, n, risks[i]), chances[40], 40 * n, risks[i], n <= 40);
    }
    for (size_t n = 1; n <= 64; n++) {
        for (size_t sum = SUMS; sum--;)
            signed_ranks[sum] = (signed_ranks[sum] + (sum >= n ? signed_ranks[sum - n] : 0)) / 2;
        for (size_t i = 0; n >= 55 && i < LENGTH(risks); i++)
            check_cut(th_cut_of_pairs(n, risks[i]), signed_ranks, n * (n + 1) / 2, risks[i],
                      n <= 56);
    }
    for (size_t k = 0; k <= 2000; k++)
        signed_ranks[k] =
            exp(lgamma(2001) - lgamma((double)k + 1) - lgamma(2001 - (double)k) - 2000 * log(2));
    check_cut(th_cut_of_values(2000, 0.05), signed_ranks, 2000, 0.05, false);
}

static void selection_agrees_with_sorting(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < 200; trial++) {
        double a[12], b[12], all[144];
        uint32_t kinds = trial % 2 ? 4 : 100000;
        struct th_pair_sums sums = {a, b, 1 + random_below(&seed, 12), 1 + random_below(&seed, 12)};
        for (size_t i = 0; i < LENGTH(a); i++) {
            a[i] = random_below(&seed, kinds) / 7.0 - 3;
            b[i] = random_below(&seed, kinds) / 3.0;
        }
        if (trial % 4 < 2)
            sums = (struct th_pair_sums){a, a, sums.a_count, sums.a_count};
        th_sort_values(a, sums.a_count);
        th_sort_values(b, sums.b_count);
        size_t count = 0;
        for (size_t i = 0; i < sums.a_count; i++)
            for (size_t j = sums.b == a ? i : 0; j < sums.b_count; j++)
                all[count++] = a[i] + sums.b[j];
        th_sort_values(all, count);
        assert_int_equal(th_pair_sums_count(&sums), count);
        for (size_t i = 0; i < count; i++)
            assert_between(th_pair_sums_select(&sums, i + 1), all[i], all[i]);
    }
}

#define SAMPLE(...)                                                                                \
    (&(struct th_sample){(double[]){__VA_ARGS__}, NULL, LENGTH(((double[]){__VA_ARGS__}))})

/* The quartiles and the MAD are those of Python's statistics module, by its inclusive method. */
static void a_summary_has_the_usual_figures(void **state) {
    (void)state;
    struct th_summary s;
    assert_int_equal(th_summarise(SAMPLE(12, 10, 110, 15, 11, 14, 13, 19, 17, 25), &s), 0);
    const double got[] = {s.min, s.q1, s.median, s.q3, s.max, s.mad, s.low, s.high};
    const double wanted[] = {10, 12.25, 14.5, 18.5, 110, 3, 11, 25};
    for (size_t i = 0; i < LENGTH(got); i++)
        assert_near(got[i], wanted[i], 0);
    assert_int_equal(s.outliers, 1);
    assert_memory_equal(s.histogram, ((size_t[]){8, 1, 0, 0, 0, 0, 0, 0, 0, 1}),
                        sizeof s.histogram);
    assert_true(th_summary_is_tight(&s, 0.49) && !th_summary_is_tight(&s, 0.48));

    assert_int_equal(th_summarise(SAMPLE(7, 7, 7, 7, 7), &s), 0);
    assert_false(th_summary_is_tight(&s, 0.5));
    assert_int_equal(th_summarise(SAMPLE(0, 0, 0, 0, 0, 0), &s), 0);
    assert_true(th_summary_is_tight(&s, 0.01));
    assert_int_equal(th_summarise(SAMPLE(1e6, 1e6, 1e6, 1e6, 1e6 + 3), &s), 0);
    assert_int_equal(s.outliers, 0);
}

static struct th_ratio_test compare(const struct th_sample *old, const struct th_sample *new,
                                    bool is_work, size_t figures) {
    struct th_ratio_test comparison;
    assert_int_equal(
        th_compare_samples(old, new, (struct th_question){is_work, figures}, &comparison), 0);
    return comparison;
}

static bool differs(struct th_ratio_test comparison) {
    return comparison.verdict == VERDICT_HIGHER || comparison.verdict == VERDICT_LOWER;
}

static void few_runs_exact_counts_and_zeros(void **state) {
    (void)state;
    struct th_ratio_test c = compare(SAMPLE(1, 2, 3, 4), SAMPLE(10, 20, 30, 40), false, 1);
    assert_int_equal(c.verdict, VERDICT_TOO_FEW_RUNS);
    assert_near(c.ratio, 10, 0);
    assert_false(th_comparison_is_tight(&c, 100));

    c = compare(SAMPLE(10, 11, 12, 13, 14), SAMPLE(20, 21, 22, 23, 24), false, 1);
    assert_int_equal(c.verdict, VERDICT_HIGHER);
    assert_near(c.low, 20.0 / 14, 1e-12);
    assert_near(c.high, 24.0 / 10, 1e-12);
    assert_near(c.confidence, 1 - 2.0 / 252, 1e-12);

    c = compare(SAMPLE(1000, 1000), SAMPLE(998, 998), true, 1);
    assert_true(c.verdict == VERDICT_LOWER && c.method == METHOD_EXACT);
    assert_near(c.high, 0.998, 0);
    assert_false(differs(compare(SAMPLE(1e6, 1e6), SAMPLE(1e6 + 9, 1e6 + 9), true, 1)));
    assert_int_equal(compare(SAMPLE(1), SAMPLE(2), true, 1).verdict, VERDICT_TOO_FEW_RUNS);

    const struct th_sample *zeros = SAMPLE(0, 0, 0, 0, 0, 0), *some = SAMPLE(3, 1, 4, 1, 5, 9);
    for (int is_work = 0; is_work < 2; is_work++) {
        c = compare(zeros, zeros, is_work, 1);
        assert_true(c.verdict == VERDICT_NO_DIFFERENCE && th_comparison_is_tight(&c, 0.01));
        assert_near(c.ratio, 1, 0);
        c = compare(zeros, some, is_work, 1);
        assert_true(c.verdict == VERDICT_HIGHER && isinf(c.ratio));
        c = compare(some, zeros, is_work, 1);
        assert_true(c.verdict == VERDICT_LOWER && c.ratio <= 0);
    }
}

enum noise { SKEWED, HEAVY_TAILED, DRIFTING, QUANTISED, BURSTY, NOISES };
enum { MOST_RUNS = 100 };

static double uniform(uint64_t *seed) {
    return (random_below(seed, 1 << 30) + 0.5) / (1 << 30);
}

static double normal(uint64_t *seed) {
    double radius = sqrt(-2 * log(uniform(seed)));
    return radius * cos(2 * M_PI * uniform(seed));
}

/* `load` is the state of the machine, which lasts from one run to the next. */
static double draw(enum noise noise, double *load, uint64_t *seed) {
    if (noise == SKEWED)
        return 100 - 5 * log(uniform(seed));
    if (noise == HEAVY_TAILED)
        return 100 + 1 / uniform(seed);
    if (noise == QUANTISED)
        return floor(10 - log(uniform(seed)));
    if (noise == DRIFTING)
        *load *= 1.004;
    else if (random_below(seed, 8) == 0)
        *load = *load > 1 ? 1 : 1.8;
    return *load * (100 + normal(seed));
}

struct rounds {
    double values[2][MOST_RUNS];
    uint64_t numbers[MOST_RUNS];
};

static void run_rounds(struct rounds *rounds, enum noise noise, double ratio, uint64_t *seed) {
    double load = 1;
    for (size_t i = 0; i < MOST_RUNS; i++) {
        uint32_t first = random_below(seed, 2);
        rounds->values[first][i] = draw(noise, &load, seed);
        rounds->values[!first][i] = draw(noise, &load, seed);
        rounds->values[1][i] *= ratio;
        rounds->numbers[i] = i + 1;
    }
}

static struct th_ratio_test compare_rounds(const struct rounds *rounds, size_t count,
                                           bool are_paired, size_t figures) {
    const uint64_t *numbers = are_paired ? rounds->numbers : NULL;
    return compare(&(struct th_sample){rounds->values[0], numbers, count},
                   &(struct th_sample){rounds->values[1], numbers, count}, false, figures);
}

static void intervals_hold_the_true_ratio(void **state) {
    (void)state;
    static const size_t counts[] = {5, 10, 20, 60};
    uint64_t seed = 2;
    for (enum noise noise = 0; noise < NOISES; noise++) {
        int misses = 0, trials = 2000, median_misses = 0;
        for (int trial = 0; trial < trials; trial++) {
            struct rounds rounds;
            run_rounds(&rounds, noise, 1.25, &seed);
            size_t count = counts[trial % 4];
            struct th_ratio_test c = compare_rounds(&rounds, count, trial % 8 < 4, 1);
            misses += c.low > 1.25 + 1e-9 || c.high < 1.25 - 1e-9;
            struct th_summary s;
            assert_int_equal(th_summarise(&(struct th_sample){rounds.values[0], NULL, count}, &s),
                             0);
            double median = noise == SKEWED ? 100 + 5 * log(2) : 102;
            median_misses += noise <= HEAVY_TAILED && (s.low > median || s.high < median);
        }
        print_message("noise %u: %d of %d intervals missed\n", noise, misses, trials);
        assert_between(misses, 0, trials * 0.008);
        assert_between(median_misses, 0, trials * 0.05);
    }
}

/* As the runner does: it stops when the first event is tight. These eight are independent, which
 * is the worst case. */
static bool any_event_differs(enum noise noise, size_t least_runs, size_t most_runs,
                              uint64_t *seed) {
    enum { EVENTS = 8 };
    struct rounds rounds;
    run_rounds(&rounds, noise, 1, seed);
    size_t count = least_runs;
    struct th_ratio_test c = compare_rounds(&rounds, count, true, EVENTS);
    while (count < most_runs && !th_comparison_is_tight(&c, 0.02)) {
        count = MIN(count + 1 + count / 10, most_runs);
        c = compare_rounds(&rounds, count, true, EVENTS);
    }
    for (int event = 1; event < EVENTS && !differs(c); event++) {
        run_rounds(&rounds, noise, 1, seed);
        c = compare_rounds(&rounds, count, true, EVENTS);
    }
    return differs(c);
}

static void a_command_seldom_differs_from_itself(void **state) {
    (void)state;
    uint64_t seed = 3;
    for (enum noise noise = 0; noise < NOISES; noise++) {
        int stopping = 0, five = 0;
        for (int trial = 0; trial < 300; trial++) {
            stopping += any_event_differs(noise, 10, 60, &seed);
            five += any_event_differs(noise, 5, 5, &seed);
        }
        print_message("noise %u: %d and %d false alarms in 300\n", noise, stopping, five);
        assert_between(stopping, 0, 6);
        assert_between(five, 0, 15);
    }
}

static struct th_ratio_test compare_work(size_t runs, double noise, double ratio, uint64_t *seed) {
    double old[10], new[10];
    for (size_t i = 0; i < runs; i++) {
        old[i] = round(1e9 * (1 + noise * normal(seed)));
        new[i] = round(1e9 * (1 + noise * normal(seed)) * ratio);
    }
    return compare(&(struct th_sample){old, NULL, runs}, &(struct th_sample){new, NULL, runs}, true,
                   8);
}

static void a_small_rise_in_work_is_always_caught(void **state) {
    (void)state;
    uint64_t seed = 4;
    int alarms = 0;
    for (size_t trial = 0; trial < 3000; trial++) {
        assert_int_equal(compare_work(2, 0.00005, 1.009, &seed).verdict, VERDICT_HIGHER);
        assert_int_equal(compare_work(3 + trial % 8, 0.0003, 1.009, &seed).verdict, VERDICT_HIGHER);
        alarms += differs(compare_work(2 + trial % 3, 0.05, 1, &seed));
    }
    assert_between(alarms, 0, 9);
}

static void pairing_sees_through_drift(void **state) {
    (void)state;
    uint64_t seed = 5;
    for (int trial = 0; trial < 50; trial++) {
        struct rounds rounds;
        run_rounds(&rounds, DRIFTING, 1.04, &seed);
        struct th_ratio_test paired = compare_rounds(&rounds, 40, true, 8);
        assert_true(paired.method == METHOD_PAIRED && paired.verdict == VERDICT_HIGHER);
        assert_false(differs(compare_rounds(&rounds, 40, false, 8)));
        assert_near(th_drift(&(struct th_sample){rounds.values[0], NULL, 40}), pow(1.004, 40),
                    0.02);
        run_rounds(&rounds, SKEWED, 1, &seed);
        assert_near(th_drift(&(struct th_sample){rounds.values[0], NULL, 40}), 1, 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_cuts_agree_with_enumeration),
        cmocka_unit_test(large_cuts_keep_their_risk),
        cmocka_unit_test(selection_agrees_with_sorting),
        cmocka_unit_test(a_summary_has_the_usual_figures),
        cmocka_unit_test(few_runs_exact_counts_and_zeros),
        cmocka_unit_test(intervals_hold_the_true_ratio),
        cmocka_unit_test(a_command_seldom_differs_from_itself),
        cmocka_unit_test(a_small_rise_in_work_is_always_caught),
        cmocka_unit_test(pairing_sees_through_drift),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
