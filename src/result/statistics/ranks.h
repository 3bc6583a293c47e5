/* Intervals from ranks, which hold whatever the shape of the noise. Nothing here is random. */
#pragma once

#include "base/common.h"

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
