/* A row's place under the roofline, over ranks. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Start it at zero. */
struct th_roofline_sum {
    json_t *words;                     /* those that all ranks agree on */
    double time, cores, gb_per_second; /* the last two are multiplied by time */
    double largest_call_bytes;
};

/* `facts` is a rank's "roofline", or NULL. */
void th_roofline_add(struct th_roofline_sum *sum, const json_t *facts, double time);

/* Sets the merged row's "roofline". Takes away those of its metrics that have no footing. */
void th_roofline_set(const struct th_roofline_sum *sum, json_t *row);
