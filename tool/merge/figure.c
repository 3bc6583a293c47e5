#include "merge/figure.h"

#include "result/document.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static bool is_from(const json_t *figure, enum th_origin origin) {
    return strcmp(th_json_get_text(figure, "source"), th_origin_name(origin)) == 0;
}

static bool has_value(const json_t *figure) {
    return json_is_number(json_object_get(figure, "value")) && !is_from(figure, ORIGIN_UNAVAILABLE);
}

static double coverage_of(const json_t *figure) {
    const json_t *coverage = json_object_get(figure, "coverage");
    return coverage ? MIN(json_number_value(coverage), 1) : 1;
}

static json_t *clash_in(const char *key, const struct th_figure_sum *sum, const json_t *figure,
                        uint32_t rank) {
    const char *first = th_json_get_text(sum->first, key), *other = th_json_get_text(figure, key);
    if (strcmp(first, other) == 0)
        return NULL;
    return json_sprintf("its %s is %s on rank %u and %s on rank %u, and those do not add up; "
                        "measure all ranks alike, as with one --translate",
                        key, *first ? first : "not given", sum->first_rank,
                        *other ? other : "not given", rank);
}

static void add_note(struct th_figure_sum *sum, json_t *note, uint32_t rank) {
    if (note && !sum->note) {
        sum->note = json_incref(note);
        sum->note_rank = rank;
    }
    sum->note_count += note && json_equal(note, sum->note);
}

void th_figure_add(struct th_figure_sum *sum, json_t *figure, uint32_t rank, double weight) {
    if (!has_value(figure)) {
        if (sum->absent_count++ == 0) {
            sum->absent = json_incref(figure);
            sum->absent_rank = rank;
        }
        return;
    }
    if (!sum->first) {
        sum->first = json_incref(figure);
        sum->first_rank = rank;
    }
    if (!sum->clash)
        sum->clash = clash_in("source", sum, figure, rank) ?: clash_in("unit", sum, figure, rank);
    long double value = th_json_exact(json_object_get(figure, "value"));
    th_spread_add(&sum->spread, value, rank);
    sum->weighted += value * (long double)weight;
    sum->weight += (long double)weight;
    sum->uncovered = MAX(sum->uncovered, 1 - coverage_of(figure));
    sum->translated_count += th_json_is_under_translation(figure);
    sum->doubt_count += json_object_get(figure, "doubt") != NULL;
    sum->doubt += th_json_exact(json_object_get(figure, "doubt"));
    sum->translation_cost += th_json_exact(json_object_get(figure, "translation_cost"));
    add_note(sum, json_object_get(figure, "note"), rank);
}

/* A row has declared flops or bytes only where some were declared, so there the rest had 0. */
json_t *th_figure_obstacle(const struct th_figure_sum *sum, uint32_t ranks) {
    const char *reason = th_json_get_text(sum->absent, "reason");
    if (sum->absent && !sum->first)
        return json_string(*reason ? reason : "it is unavailable on every rank");
    if (sum->absent)
        return json_sprintf("it is unavailable on %u of %u ranks, such as rank %u%s%s",
                            sum->absent_count, ranks, sum->absent_rank, *reason ? ": " : "",
                            reason);
    if (sum->spread.count < ranks && !sum->clash && !is_from(sum->first, ORIGIN_DECLARED))
        return json_sprintf("only %u of %u ranks counted it; give them all the same events",
                            sum->spread.count, ranks);
    return json_incref(sum->clash);
}

static json_t *merged_note(const struct th_figure_sum *sum) {
    if (sum->translated_count > 0 && sum->translated_count < sum->spread.count)
        return json_sprintf("only %u of %u ranks were under translation, which slows them",
                            sum->translated_count, sum->spread.count);
    if (sum->note && sum->note_count < sum->spread.count)
        return json_sprintf("on rank %u: %s", sum->note_rank, json_string_value(sum->note));
    return json_incref(sum->note);
}

static long double merged_value(const struct th_figure_sum *sum, enum th_combining how) {
    if (how == COMBINE_WEIGHTED)
        return sum->weight > 0 ? sum->weighted / sum->weight : sum->spread.sum / sum->spread.count;
    return how == COMBINE_SUM ? sum->spread.sum : sum->spread.max;
}

json_t *th_figure_merged(const struct th_figure_sum *sum, enum th_combining how, json_t *obstacle) {
    json_t *unit = json_object_get(sum->first ?: sum->absent, "unit");
    if (obstacle)
        return json_pack("{s:n, s:s, s:O*, s:O}", "value", "source",
                         th_origin_name(ORIGIN_UNAVAILABLE), "unit", unit, "reason", obstacle);
    bool has_cost = sum->doubt_count && sum->doubt_count == sum->translated_count;
    long double share = sum->spread.sum > 0 ? merged_value(sum, how) / sum->spread.sum : 1;
    return json_pack("{s:o, s:O, s:O*, s:o*, s:o*, s:o*, s:o*, s:o*}", "value",
                     th_json_long_amount(merged_value(sum, how)), "source",
                     json_object_get(sum->first, "source"), "unit", unit, "coverage",
                     sum->uncovered > 0 ? json_real(1 - sum->uncovered) : NULL, "under_translation",
                     sum->translated_count ? json_true() : NULL, "translation_cost",
                     has_cost ? th_json_long_amount(sum->translation_cost * share) : NULL, "doubt",
                     has_cost ? th_json_long_amount(sum->doubt * share) : NULL, "note",
                     merged_note(sum));
}

void th_figure_free(struct th_figure_sum *sum) {
    json_decref(sum->first);
    json_decref(sum->absent);
    json_decref(sum->clash);
    json_decref(sum->note);
}

static uint64_t halved(const json_t *figure, const char *key, int halvings) {
    return (uint64_t)MIN(ldexpl(th_json_exact(json_object_get(figure, key)), -halvings),
                         UINT64_MAX);
}

static struct th_count count_of(const char *name, const json_t *figure, int halvings) {
    struct th_count count = {.name = name,
                             .is_under_translation = th_json_is_under_translation(figure),
                             .has_own_cost = json_object_get(figure, "doubt"),
                             .own_cost = halved(figure, "translation_cost", halvings),
                             .doubt = halved(figure, "doubt", halvings),
                             .value = halved(figure, "value", halvings),
                             .enabled_ns = NS_PER_SECOND,
                             .running_ns = (uint64_t)llround(coverage_of(figure) * 1e9)};
    while (count.origin < ORIGIN_UNAVAILABLE && !is_from(figure, count.origin))
        count.origin++;
    return count;
}

/* A large job's flops pass 2^64. Halving all its counts alike keeps their ratios. */
static int halvings_to_fit(json_t *figures) {
    const char *name;
    json_t *figure;
    int halvings = 0, bits;
    json_object_foreach (figures, name, figure) {
        frexpl(th_json_exact(json_object_get(figure, "value")), &bits);
        halvings = MAX(halvings, bits - 64);
    }
    return halvings;
}

void th_set_metrics(json_t *object) {
    json_t *figures = json_object_get(object, "counts"), *figure;
    struct th_count *counts = calloc(json_object_size(figures) + 1, sizeof *counts);
    if (!counts)
        return;
    int halvings = halvings_to_fit(figures);
    size_t total = 0;
    const char *name;
    json_object_foreach (figures, name, figure)
        counts[total++] = count_of(name, figure, halvings);
    th_json_set_metrics(object, counts, total);
    free(counts);
}
