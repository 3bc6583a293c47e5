/* What a view of regions must know before its first row: their order, and what decides the
 * columns. */
#pragma once

#include "result/types.h"

struct th_tree_row {
    const struct th_region *region;
    uint32_t depth;
};

/* What the regions have of one event. */
struct th_region_event {
    const char *name;
    const char *reason; /* if it is unavailable in all of them, for this one reason */
    bool is_counted;    /* and not only declared */
    bool is_nested;     /* some exclusive count differs from the inclusive one */
};

struct th_survey {
    const struct th_result *result;
    struct th_arena arena;
    struct LIST_OF(struct th_tree_row) rows; /* each under the region that it always ran in */
    struct th_text_index event_names;
    struct LIST_OF(struct th_region_event) events; /* numbered as their names are */
    size_t routines;                               /* of BLAS */
    bool has_threads, has_gflops, has_percent, has_verdict, asks_for_ticks;
    /* The command's time outside the routines. Its value is absent unless the result has both. */
    struct th_figure outside_blas;
    /* The command's time, if the regions and that figure add up to it; or else 0. */
    double whole_ns;
};

/* It borrows the result. Without memory it lacks something, and notes a shortage. */
void th_survey_open(struct th_survey *survey, const struct th_result *result);
void th_survey_close(struct th_survey *survey);

/* NULL if no region has it. */
struct th_region_event *th_survey_event(const struct th_survey *survey, const char *name);

uint64_t th_region_thread_count(const struct th_region *region);
