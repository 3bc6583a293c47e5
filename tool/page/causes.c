#include "causes.h"

#include "result/result.h"
#include "why/causes.h"

enum { MOST_FUNCTIONS = 100 };

static void put_parts(struct script *script, const char *key, const struct th_split *split,
                      double scale, double unexplained) {
    script_open(script, key, '[');
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        script_number(script, NULL, th_number(roundl(scale * split->of[cause])));
    script_number(script, NULL, th_number(roundl(unexplained)));
    script_close(script, ']');
}

struct line_sum {
    struct th_key key; /* its file and number */
    struct th_split split;
};

/* A line has a row of the profile for each place that it was inlined at. */
static void put_lines(struct script *script, const struct th_profile *profile, uint32_t function) {
    struct th_rows sums = ROWS_OF(struct line_sum);
    FOR_EACH (line, profile->lines) {
        if (line->function_index != function || !th_is_known(line->file_index))
            continue;
        struct line_sum *sum = th_row_enter(
            &sums, (struct th_key){th_whole_of(line->file_index), th_whole_of(line->line)});
        struct th_split split = th_split_of(line->counts);
        if (sum)
            th_split_add(&sum->split, &split);
    }
    script_open(script, "lines", '[');
    for (uint32_t i = 0; i < sums.count; i++) {
        const struct line_sum *sum = th_row(&sums, i);
        script_open(script, NULL, '[');
        script_whole(script, NULL, sum->key.high);
        script_whole(script, NULL, sum->key.low);
        put_parts(script, NULL, &sum->split, 1, 0);
        script_close(script, ']');
    }
    script_close(script, ']');
    th_rows_free(&sums);
}

/* As in a finding, a model that is well under the measurement is not stretched to cover it. */
static void put_bar(struct script *script, const struct th_result *result,
                    struct th_figures counts) {
    struct th_split split = th_split_of(counts);
    enum th_fit fit = th_split_fit(&split, result->why);
    double weight = th_split_weight(&split, result);
    if (fit == FIT_UNDER || fit == FIT_FAR_UNDER || !(split.modelled > 0))
        put_parts(script, "parts", &split, 1, MAX(weight - split.modelled, 0));
    else
        put_parts(script, "parts", &split, weight / split.modelled, 0);
    if (fit != FIT_UNCHECKED)
        script_number(script, "ratio", th_real(split.modelled / split.measured));
}

void causes_put(struct script *script, const struct th_result *result) {
    const struct th_profile *profile = result->profile;
    struct th_arena arena = {0};
    const uint32_t *order = th_functions_by_weight(&arena, result);
    struct th_split whole = th_split_of(result->counts);
    script_text(script, "kind", "causes");
    script_open(script, "names", '[');
    for (enum th_cause cause = 0; cause < CAUSES; cause++)
        script_text(script, NULL, th_cause_name(cause));
    script_text(script, NULL, "unexplained");
    script_close(script, ']');
    script_open(script, "whole", '{');
    put_bar(script, result, result->counts);
    script_close(script, '}');
    script_open(script, "functions", '[');
    for (uint32_t i = 0; order && i < MIN(profile->functions.count, MOST_FUNCTIONS); i++) {
        struct th_figures counts = profile->functions.at[order[i]].counts;
        struct th_split split = th_split_of(counts);
        if (th_split_weight(&split, result) <= 0.002 * th_split_weight(&whole, result))
            break;
        script_open(script, NULL, '{');
        script_whole(script, "function", order[i]);
        put_bar(script, result, counts);
        put_lines(script, profile, order[i]);
        script_close(script, '}');
    }
    script_close(script, ']');
    th_arena_free(&arena);
}
