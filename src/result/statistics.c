#include "result/statistics.h"

#include "base/error.h"
#include "base/shortage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Intervals from ranks ---- */

/* Past this many sums the normal curve stands in for the exact chances. Its tails are the heavier,
 * so its intervals are a little too wide and never too narrow. */
enum { MOST_EXACT = 1600 };

/* `ways[i]` of `all_ways` leave exactly i numbers below the truth. */
static struct th_cut exact_cut(const double *ways, uint64_t numbers, double all_ways, double risk) {
    struct th_cut cut = {1, MIN(2 * ways[0] / all_ways, 1)};
    while (2 * cut.rank < numbers && cut.risk + 2 * ways[cut.rank] / all_ways <= risk)
        cut.risk += 2 * ways[cut.rank++] / all_ways;
    return cut;
}

static double normal_risk(uint64_t rank, uint64_t numbers, double variance) {
    return erfc(((double)numbers / 2 - ((double)rank - 0.5)) / sqrt(2 * variance));
}

static struct th_cut normal_cut(uint64_t numbers, double variance, double risk) {
    uint64_t low = 1, high = numbers / 2;
    while (low < high) {
        uint64_t middle = high - (high - low) / 2;
        if (normal_risk(middle, numbers, variance) <= risk)
            low = middle;
        else
            high = middle - 1;
    }
    return (struct th_cut){low, normal_risk(low, numbers, variance)};
}

struct th_cut th_cut_of_values(size_t count, double risk) {
    if (count > 1000) /* 2^count would overflow */
        return normal_cut(count, (double)count / 4, risk);
    double ways[MOST_EXACT + 1] = {1};
    for (size_t i = 1; i <= count; i++)
        ways[i] = ways[i - 1] * (double)(count - i + 1) / (double)i;
    return exact_cut(ways, count, ldexp(1, (int)count), risk);
}

struct th_cut th_cut_of_pairs(size_t count, double risk) {
    uint64_t numbers = (uint64_t)count * (count + 1) / 2;
    if (numbers > MOST_EXACT)
        return normal_cut(numbers, (double)numbers * (double)(2 * count + 1) / 12, risk);
    /* The coefficients of the product of (1 + q^i). */
    double ways[MOST_EXACT + 1] = {1};
    for (size_t i = 1; i <= count; i++)
        for (size_t sum = numbers / 2; sum >= i; sum--)
            ways[sum] += ways[sum - i];
    return exact_cut(ways, numbers, ldexp(1, (int)count), risk);
}

struct th_cut th_cut_of_samples(size_t old_count, size_t new_count, double risk) {
    size_t few = MIN(old_count, new_count), many = MAX(old_count, new_count);
    uint64_t numbers = (uint64_t)few * many;
    if (numbers > MOST_EXACT)
        return normal_cut(numbers, (double)numbers * (double)(few + many + 1) / 12, risk);
    /* The coefficients of the product of (1 - q^(many + i)) / (1 - q^i). */
    double ways[MOST_EXACT + 1] = {1}, all_ways = 1;
    for (size_t i = 1; i <= few; i++) {
        for (size_t sum = numbers / 2; sum >= many + i; sum--)
            ways[sum] -= ways[sum - many - i];
        for (size_t sum = i; sum <= numbers / 2; sum++)
            ways[sum] += ways[sum - i];
        all_ways = all_ways * (double)(many + i) / (double)i;
    }
    return exact_cut(ways, numbers, all_ways, risk);
}

uint64_t th_pair_sums_count(const struct th_pair_sums *sums) {
    uint64_t rows = sums->a_count;
    return sums->a == sums->b ? rows * (rows + 1) / 2 : rows * sums->b_count;
}

/* How many sums are at most `bound`, with the nearest sum on each side of it. */
struct split {
    uint64_t count;
    double below, above;
};

static struct split split_at(const struct th_pair_sums *sums, double bound) {
    struct split split = {0, -INFINITY, INFINITY};
    size_t end = sums->b_count;
    for (size_t i = 0; i < sums->a_count; i++) {
        while (end > 0 && sums->a[i] + sums->b[end - 1] > bound)
            end--;
        size_t first = sums->a == sums->b ? i : 0, next = MAX(first, end);
        split.count += next - first;
        if (next > first)
            split.below = MAX(split.below, sums->a[i] + sums->b[next - 1]);
        if (next < sums->b_count)
            split.above = MIN(split.above, sums->a[i] + sums->b[next]);
    }
    return split;
}

double th_pair_sums_select(const struct th_pair_sums *sums, uint64_t rank) {
    double low = sums->a[0] + sums->b[0];
    double high = sums->a[sums->a_count - 1] + sums->b[sums->b_count - 1];
    while (low < high) {
        double middle = low + (high - low) / 2;
        struct split split = split_at(sums, middle < high ? middle : low);
        if (split.count >= rank)
            high = split.below;
        else
            low = split.above;
    }
    return low;
}

static int by_value(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

void th_sort_values(double *values, size_t count) {
    qsort(values, count, sizeof *values, by_value);
}

/* ---- One sample ---- */

static const double median_risk = 0.05;

/* Interpolated between the two nearest values, as R and NumPy do by default. */
static double quantile(const double *sorted, size_t count, double part) {
    double place = part * (double)(count - 1);
    size_t below = (size_t)place, above = MIN(below + 1, count - 1);
    return sorted[below] + (sorted[above] - sorted[below]) * (place - (double)below);
}

static void count_shape(const double *values, size_t count, struct th_summary *summary) {
    /* The floor keeps a steady count's last digits from being called outliers. */
    double reach = MAX(3 * (summary->q3 - summary->q1), summary->median / 100);
    double range = summary->max - summary->min;
    for (size_t i = 0; i < count; i++) {
        summary->outliers += values[i] < summary->q1 - reach || values[i] > summary->q3 + reach;
        size_t bin = range > 0 ? (size_t)((values[i] - summary->min) / range * HISTOGRAM_BINS) : 0;
        summary->histogram[MIN(bin, HISTOGRAM_BINS - 1)]++;
    }
}

int th_summarise(const struct th_sample *sample, struct th_summary *summary) {
    size_t count = sample->count;
    double *sorted = th_needed(calloc(count, sizeof *sorted));
    if (!sorted)
        return FAIL_MEMORY();
    th_sort_values(memcpy(sorted, sample->values, count * sizeof *sorted), count);
    struct th_cut cut = th_cut_of_values(count, median_risk);
    *summary = (struct th_summary){
        .min = sorted[0],
        .q1 = quantile(sorted, count, 0.25),
        .median = quantile(sorted, count, 0.5),
        .q3 = quantile(sorted, count, 0.75),
        .max = sorted[count - 1],
        .low = cut.risk <= median_risk ? sorted[cut.rank - 1] : 0,
        .high = cut.risk <= median_risk ? sorted[count - cut.rank] : (double)INFINITY,
    };
    count_shape(sorted, count, summary);
    for (size_t i = 0; i < count; i++)
        sorted[i] = fabs(sorted[i] - summary->median);
    th_sort_values(sorted, count);
    summary->mad = quantile(sorted, count, 0.5);
    free(sorted);
    return 0;
}

bool th_summary_is_tight(const struct th_summary *summary, double precision) {
    return summary->high - summary->low <= 2 * precision * summary->median;
}

/* ---- Two samples ---- */

/* The least differences of interest, as ratios. */
static const double least_work = 1.001, least_other = 1.01, least_drift = 1.03;

/* Figures that are judged together share a risk of 1%. */
static double risk_for(struct th_question question) {
    return 0.01 / (double)MAX(question.figures, 5);
}

/* A few runs cannot reach that. Their widest interval is still given, if its risk is below this. */
static double most_risk_for(struct th_question question) {
    return 0.1 / (double)MAX(question.figures, 10);
}

/* Zero stands so far below any other number that ratios with it come out as 0 and infinity. */
static double logarithm(double value) {
    return value > 0 ? log(value) : -1e4;
}

static double ratio_of(double new, double old) {
    return old > 0 ? new / old : new > 0 ? (double)INFINITY : 1;
}

/* Hodges and Lehmann's estimate, and the interval around it. The sums are logarithms of ratios. */
static struct th_ratio_test from_sums(const struct th_pair_sums *sums, struct th_cut cut,
                                      enum th_method method) {
    uint64_t count = th_pair_sums_count(sums);
    double middle =
        th_pair_sums_select(sums, (count + 1) / 2) + th_pair_sums_select(sums, count / 2 + 1);
    return (struct th_ratio_test){.ratio = exp(middle / 2),
                                  .low = exp(th_pair_sums_select(sums, cut.rank)),
                                  .high = exp(th_pair_sums_select(sums, count + 1 - cut.rank)),
                                  .confidence = 1 - cut.risk,
                                  .method = method};
}

/* Fills `halves` with half the logarithm of each round's ratio. Returns how many there are. */
static size_t pair_up(const struct th_sample *old, const struct th_sample *new, double *halves) {
    size_t count = 0;
    for (size_t i = 0, j = 0; old->rounds && new->rounds &&i < old->count &&j < new->count;)
        if (old->rounds[i] < new->rounds[j])
            i++;
        else if (old->rounds[i] > new->rounds[j])
            j++;
        else
            halves[count++] = (logarithm(new->values[j++]) - logarithm(old->values[i++])) / 2;
    th_sort_values(halves, count);
    return count;
}

static const double *sorted_logarithms(const struct th_sample *sample, double sign, double *room) {
    for (size_t i = 0; i < sample->count; i++)
        room[i] = sign * logarithm(sample->values[i]);
    th_sort_values(room, sample->count);
    return room;
}

/* The method follows from the numbers of runs alone: choosing by the answer would add to the risk.
 * `room` holds as many numbers as both samples. */
static void by_ranks(const struct th_sample *old, const struct th_sample *new,
                     struct th_question question, double *room, struct th_ratio_test *comparison) {
    double risk = risk_for(question);
    size_t pairs = pair_up(old, new, room);
    struct th_cut cut = th_cut_of_pairs(pairs, risk);
    if (cut.risk <= risk && 2 * pairs > MIN(old->count, new->count)) {
        *comparison =
            from_sums(&(struct th_pair_sums){room, room, pairs, pairs}, cut, METHOD_PAIRED);
        return;
    }
    cut = th_cut_of_samples(old->count, new->count, risk);
    if (cut.risk > most_risk_for(question) || MIN(old->count, new->count) < 2)
        return;
    struct th_pair_sums sums = {sorted_logarithms(old, -1, room),
                                sorted_logarithms(new, 1, room + old->count), old->count,
                                new->count};
    *comparison = from_sums(&sums, cut, METHOD_UNPAIRED);
}

/* With these margins, normal noise of any size raises a false alarm under 3 times in 1,000. */
static void by_range(const struct th_summary *old, const struct th_summary *new, size_t runs,
                     struct th_ratio_test *comparison) {
    double spread = MAX(ratio_of(old->max, old->min), ratio_of(new->max, new->min));
    double margin = pow(spread, runs > 2 ? 2 : 12);
    if (isinf(margin))
        return;
    comparison->low = ratio_of(new->min, old->max) / margin;
    comparison->high = ratio_of(new->max, old->min) * margin;
    comparison->method = spread > 1 ? METHOD_RANGE : METHOD_EXACT;
}

static enum th_verdict verdict_of(const struct th_ratio_test *comparison, double least) {
    if (comparison->method == METHOD_NONE)
        return VERDICT_TOO_FEW_RUNS;
    if (comparison->low > least)
        return VERDICT_HIGHER;
    return comparison->high < 1 / least ? VERDICT_LOWER : VERDICT_NO_DIFFERENCE;
}

int th_compare_samples(const struct th_sample *old, const struct th_sample *new,
                       struct th_question question, struct th_ratio_test *comparison) {
    struct th_summary before, after;
    int status = th_summarise(old, &before) ?: th_summarise(new, &after);
    double *room = status ? NULL : th_needed(calloc(old->count + new->count, sizeof *room));
    if (!room)
        return FAIL_MEMORY();
    *comparison =
        (struct th_ratio_test){.ratio = ratio_of(after.median, before.median), .high = INFINITY};
    size_t runs = MIN(old->count, new->count);
    bool has_spread = before.min < before.max || after.min < after.max;
    if (has_spread || !question.is_work)
        by_ranks(old, new, question, room, comparison);
    if (comparison->method == METHOD_NONE && question.is_work && runs >= 2)
        by_range(&before, &after, runs, comparison);
    comparison->verdict = verdict_of(comparison, question.is_work ? least_work : least_other);
    free(room);
    return 0;
}

/* Of two Poisson counts with a given sum, each is binomial. This bounds the chance that one is
 * `count` or more, if its mean is `odds` times the other's. The bound is Zubkov and Serov's, which
 * is within one sample of the exact tail, and takes no longer for large counts. */
static double chance_of_as_many(double count, double other, double odds) {
    double sum = count + other, below = count - 1, rest = other + 1;
    double expected = sum * odds / (1 + odds), expected_rest = sum / (1 + odds);
    if (below <= expected)
        return 1;
    double divergence = below * log(below / expected) + rest * log(rest / expected_rest);
    return erfc(sqrt(MAX(divergence, 0))) / 2;
}

/* The least ratio of the two means that leaves `count` a chance of `risk`. */
static double least_odds(double count, double other, double risk) {
    if (count <= 1)
        return 0;
    double low = -100, high = log(count / (other + 1)); /* logarithms of it */
    while (high - low > 1e-10) {
        double middle = (low + high) / 2;
        *(chance_of_as_many(count, other, exp(middle)) < risk ? &low : &high) = middle;
    }
    return exp(low);
}

struct th_ratio_test th_compare_sampled(struct th_sampled_amount old, struct th_sampled_amount new,
                                        size_t figures) {
    double risk = risk_for((struct th_question){.figures = figures});
    double scale = ratio_of(new.period, old.period);
    struct th_ratio_test comparison = {
        .ratio = ratio_of(new.samples *new.period, old.samples * old.period),
        .low = scale * least_odds(new.samples, old.samples, risk / 2),
        .high = ratio_of(scale, least_odds(old.samples, new.samples, risk / 2)),
        .confidence = 1 - risk,
        .method = METHOD_POISSON};
    comparison.verdict = verdict_of(&comparison, 1);
    return comparison;
}

bool th_comparison_is_tight(const struct th_ratio_test *comparison, double precision) {
    return comparison->method != METHOD_NONE &&
           comparison->high <= comparison->low * (1 + precision) * (1 + precision);
}

double th_drift(const struct th_sample *sample) {
    size_t half = sample->count / 2;
    struct th_sample early = {sample->values, NULL, half};
    struct th_sample late = {sample->values + sample->count - half, NULL, half};
    struct th_ratio_test halves;
    if (half == 0 || th_compare_samples(&early, &late, (struct th_question){0}, &halves) < 0)
        return 1;
    enum th_verdict verdict = verdict_of(&halves, least_drift);
    return verdict == VERDICT_HIGHER || verdict == VERDICT_LOWER ? halves.ratio : 1;
}

const char *th_verdict_words(enum th_verdict verdict, bool is_time) {
    if (verdict == VERDICT_HIGHER)
        return is_time ? "slower" : "more";
    if (verdict == VERDICT_LOWER)
        return is_time ? "faster" : "fewer";
    return verdict == VERDICT_NO_DIFFERENCE ? "no difference shown" : "too few runs";
}

const char *th_method_name(enum th_method method) {
    static const char *const names[] = {"none", "exact", "range", "paired", "unpaired", "poisson"};
    return names[method];
}
