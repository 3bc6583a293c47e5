#include "diff/sampled.h"

#include "base/error.h"
#include "diff/gate_scope.h"
#include "result/benchmarks/runs.h"
#include "result/document.h"

#include <math.h>
#include <stdlib.h>

/* Fewer than this in both profiles together are within noise, however they are split. */
enum { FEWEST_TELLING_SAMPLES = 10 };

static long double samples_of_part(const json_t *part) {
    void *only = json_object_iter(json_object_get(part, "counts"));
    return th_json_exact(json_object_get(json_object_iter_value(only), "samples"));
}

size_t th_well_sampled_functions(json_t *old_parts, json_t *new_parts) {
    size_t count = 0;
    const char *key;
    json_t *part;
    json_object_foreach (old_parts, key, part)
        count += samples_of_part(part) + samples_of_part(json_object_get(new_parts, key)) >=
                 FEWEST_TELLING_SAMPLES;
    json_object_foreach (new_parts, key, part)
        count +=
            !json_object_get(old_parts, key) && samples_of_part(part) >= FEWEST_TELLING_SAMPLES;
    return count;
}

static struct th_sampled_amount amount_of(const json_t *figure) {
    return (struct th_sampled_amount){json_number_value(json_object_get(figure, "samples")),
                                      json_number_value(json_object_get(figure, "period"))};
}

void th_compare_by_samples(json_t *row, const json_t *old, const json_t *new, size_t functions) {
    struct th_sampled_amount before = amount_of(old), after = amount_of(new);
    if (MIN(before.period, after.period) < 1 || MAX(before.period, after.period) <= 1)
        return;
    struct th_ratio_test comparison = th_compare_sampled(before, after, functions);
    json_object_set_new(row, "comparison",
                        th_json_comparison(&comparison, th_json_get_text(row, "event"), old));
}

bool th_has_sampling_noise(const json_t *row) {
    return th_row_is(json_object_get(row, "comparison"), "method", th_method_name(METHOD_POISSON));
}

bool th_is_within_noise(const json_t *row) {
    return th_has_sampling_noise(row) && th_row_is(json_object_get(row, "comparison"), "verdict",
                                                   th_verdict_words(VERDICT_NO_DIFFERENCE, false));
}

/* null stands for infinity. */
static double bound(const json_t *row, const char *key) {
    const json_t *ratio = th_json_get_in(row, "comparison", key);
    return json_is_number(ratio) ? json_number_value(ratio) : (double)INFINITY;
}

bool th_has_too_few_samples(const json_t *row, double limit) {
    double low = bound(row, "low"), high = bound(row, "high");
    return th_has_sampling_noise(row) && low <= limit && high > limit && high > low * limit * limit;
}

long double th_row_samples(const json_t *row) {
    return th_json_exact(th_json_get_in(row, "old", "samples")) +
           th_json_exact(th_json_get_in(row, "new", "samples"));
}

struct ranked {
    json_t *row;
    long double moved, size;
    size_t place;
};

static int by_rank(const void *a, const void *b) {
    const struct ranked *x = a, *y = b;
    return (x->moved < y->moved) - (x->moved > y->moved)
               ?: (x->size < y->size) - (x->size > y->size) ?: (x->place > y->place ? 1 : -1);
}

int th_rank_functions(json_t *rows) {
    size_t count = 0, total = json_array_size(rows);
    while (count < total && th_row_is(json_array_get(rows, total - 1 - count), "kind", "function"))
        count++;
    struct ranked *ranked = calloc(count + 1, sizeof *ranked);
    if (!ranked)
        return FAIL_MEMORY();
    for (size_t i = 0; i < count; i++) {
        json_t *row = json_incref(json_array_get(rows, total - count + i));
        long double old = th_json_exact(th_json_get_in(row, "old", "value"));
        long double new = th_json_exact(th_json_get_in(row, "new", "value"));
        ranked[i] =
            (struct ranked){row, th_is_within_noise(row) ? 0 : fabsl(new - old), old + new, i};
    }
    qsort(ranked, count, sizeof *ranked, by_rank);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(rows, total - count + i, ranked[i].row);
    free(ranked);
    return 0;
}
