#include "result/statistics/ranks.h"

#include <math.h>
#include <stdlib.h>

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
