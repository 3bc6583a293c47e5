/* Statistics of runs: what one subject's say about one event, and whether two sets of them differ.
 * docs/diff.md gives the method. */
#pragma once

#include "base/common.h"

/* ---- Intervals from ranks ----
 * They hold whatever the shape of the noise. Nothing here is random. */

/* An interval that runs from the `rank`th least of some sorted numbers to the `rank`th greatest. */
struct th_cut {
    uint64_t rank; /* from 1 */
    double risk;   /* the chance that the truth lies outside it */
};

/* The narrowest cut whose risk is at most `risk`; if there is none, the widest, with its own risk.
 * The numbers are: the values (the sign test); the means of every two differences (Wilcoxon's
 * signed ranks); and the differences between two samples (Mann and Whitney). */
struct th_cut th_cut_of_values(size_t count, double risk);
struct th_cut th_cut_of_pairs(size_t count, double risk);
struct th_cut th_cut_of_samples(size_t old_count, size_t new_count, double risk);

/* Every a[i] + b[j] of two sorted lists, never stored. If they are one list, only for j >= i. */
struct th_pair_sums {
    const double *a, *b;
    size_t a_count, b_count;
};

uint64_t th_pair_sums_count(const struct th_pair_sums *sums);

/* The `rank`th least, from 1. */
double th_pair_sums_select(const struct th_pair_sums *sums, uint64_t rank);

void th_sort_values(double *values, size_t count);

/* ---- One sample ---- */

/* One value for each run, in the order of the runs. None is negative. */
struct th_sample {
    const double *values;
    const uint64_t *rounds; /* each run's round, rising; NULL if the runs were not interleaved */
    size_t count;
};

enum { HISTOGRAM_BINS = 10 };

struct th_summary {
    double min, q1, median, q3, max;
    double mad;      /* the median distance from the median, unscaled */
    size_t outliers; /* runs more than 3 times q3 - q1, and 1% of the median, past a quartile */
    size_t histogram[HISTOGRAM_BINS]; /* bins of equal width from min to max */
    /* Where the true median lies, with 95% confidence. Under six runs, 0 and infinity. */
    double low, high;
};

/* The sample must not be empty. Fails only for lack of memory. */
int th_summarise(const struct th_sample *sample, struct th_summary *summary);

/* Whether the median is known to within `precision`, such as 0.01, either way. */
bool th_summary_is_tight(const struct th_summary *summary, double precision);

/* ---- Two samples ---- */

enum th_verdict { VERDICT_TOO_FEW_RUNS, VERDICT_NO_DIFFERENCE, VERDICT_HIGHER, VERDICT_LOWER };

enum th_method {
    METHOD_NONE,     /* too few runs for an interval */
    METHOD_EXACT,    /* a count of work that was the same in every run */
    METHOD_RANGE,    /* a count of work from too few runs for ranks: its extremes, with a margin */
    METHOD_PAIRED,   /* ranks of the ratios within each round */
    METHOD_UNPAIRED, /* ranks of the ratios of every run to every other */
    METHOD_POISSON,  /* two numbers of samples, each with the noise of a Poisson count */
};

struct th_question {
    /* The event counts the program's own work, as instructions do, so the machine's noise does not
     * reach it. Two runs are then enough, and the least difference is 0.1% in place of 1%. */
    bool is_work;
    /* How many figures are judged together. They share one small risk of a false alarm. */
    size_t figures;
};

/* Ratios are new over old. 0 over 0 is 1, and anything else over 0 is infinity. */
struct th_ratio_test {
    double ratio, low, high;
    double confidence; /* of an interval from ranks or samples, such as 0.998; else 0 */
    enum th_method method;
    enum th_verdict verdict; /* a difference only if the whole interval is past the least one */
};

/* Neither sample may be empty. Runs of the same round are paired. Fails only for lack of memory. */
int th_compare_samples(const struct th_sample *old, const struct th_sample *new,
                       struct th_question question, struct th_ratio_test *comparison);

/* An amount that was estimated as `samples` times `period`. */
struct th_sampled_amount {
    double samples, period;
};

/* The verdict is a difference only if the noise of sampling cannot account for it. `figures` is as
 * in th_question. */
struct th_ratio_test th_compare_sampled(struct th_sampled_amount old, struct th_sampled_amount new,
                                        size_t figures);

/* Whether the ratio is known to within `precision`, such as 0.01, either way. It looks at the
 * interval's width and never at the verdict, so that stopping on it does not favour a verdict. */
bool th_comparison_is_tight(const struct th_ratio_test *comparison, double precision);

/* The later half of the runs over the earlier half, if they surely differ by over 3%; else 1. */
double th_drift(const struct th_sample *sample);

/* "slower" or "faster" for a time, else "more" or "fewer"; "no difference shown"; "too few runs".
 */
const char *th_verdict_words(enum th_verdict verdict, bool is_time);
const char *th_method_name(enum th_method method);
