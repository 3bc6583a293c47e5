/* What the ranks' results say besides their figures: where and how each ran, and how it ended. */
#pragma once

#include "merge/sections.h"

struct th_facts {
    json_t *first;            /* fields of the first rank */
    json_t *common, *machine; /* those that all ranks agree on */
    json_t *model, *peak;
    json_t *failure; /* how the lowest rank that failed ended */
    struct th_rows each;
    struct th_strings hosts;
    json_t *warnings; /* from their text to the first rank that gave it, and how many did */
    struct th_differences differences;
    struct th_rank_sums wall_ns, regions_ns, started_at, ended_at;
    uint32_t failed_count, failed_rank;
    bool has_series, has_timeline, has_more_warnings;
};

void th_facts_open(struct th_facts *facts);

/* The path must last as long as the facts. */
int th_facts_add(struct th_facts *facts, json_t *result, uint32_t rank, const char *path);

/* A result with the machine, the job, the command and its ending, and the start of "ranks". */
json_t *th_facts_start_result(const struct th_facts *facts);

/* Adds what follows the figures. */
void th_facts_finish_result(struct th_facts *facts, json_t *result);

void th_facts_free(struct th_facts *facts);
