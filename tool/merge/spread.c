#include "merge/spread.h"

#include "result/document.h"

/* The lower rank wins a tie, so that the order of the files does not matter. */
void th_spread_add(struct th_rank_sums *spread, long double value, uint32_t rank) {
    if (!spread->count || value < spread->min ||
        (value <= spread->min && rank < spread->min_rank)) {
        spread->min = value;
        spread->min_rank = rank;
    }
    if (!spread->count || value > spread->max ||
        (value >= spread->max && rank < spread->max_rank)) {
        spread->max = value;
        spread->max_rank = rank;
    }
    spread->sum += value;
    spread->count++;
}

json_t *th_spread_json(const struct th_rank_sums *spread, uint32_t ranks) {
    bool has_all = spread->count >= ranks;
    long double mean = spread->sum / MAX(ranks, 1);
    double imbalance = mean > 0 ? (double)MAX(spread->max / mean - 1, 0) : 0;
    return json_pack("{s:o, s:o, s:o, s:o, s:o*, s:o, s:f}", "sum",
                     th_json_long_amount(spread->sum), "min",
                     th_json_long_amount(has_all ? spread->min : 0), "mean",
                     th_json_long_amount(mean), "max", th_json_long_amount(spread->max), "min_rank",
                     has_all ? th_json_number(spread->min_rank) : NULL, "max_rank",
                     th_json_number(spread->max_rank), "imbalance", imbalance);
}
