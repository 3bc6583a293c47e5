/* One figure, added up over the ranks that agree on what it is. */
#pragma once

#include "merge/spread.h"

/* Start it at zero. */
struct th_figure_sum {
    struct th_rank_sums spread;
    long double weighted, weight;
    long double translation_cost, doubt;
    json_t *first;    /* the first figure that had a value */
    json_t *absent;   /* the first that had none */
    json_t *clash;    /* why two of them do not add up */
    json_t *note;     /* the first of their notes */
    double uncovered; /* 1 less the lowest coverage */
    uint32_t first_rank, absent_rank, note_rank;
    uint32_t absent_count, note_count, translated_count, doubt_count;
};

enum th_combining { COMBINE_SUM, COMBINE_LARGEST, COMBINE_WEIGHTED };

void th_figure_add(struct th_figure_sum *sum, json_t *figure, uint32_t rank, double weight);

/* Why there is no merged value, when `ranks` ranks should have had the figure; or NULL. */
json_t *th_figure_obstacle(const struct th_figure_sum *sum, uint32_t ranks);

/* The merged figure, which is unavailable if there is an obstacle. */
json_t *th_figure_merged(const struct th_figure_sum *sum, enum th_combining how, json_t *obstacle);

void th_figure_free(struct th_figure_sum *sum);

/* Sets the object's "metrics" from its "counts". */
void th_set_metrics(json_t *object);
