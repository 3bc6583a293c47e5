/* Reading results, with the ranks of a job merged into one. docs/mpi.md has the rules. */
#pragma once

#include "result/fields.h"

struct th_reading {
    const char *output; /* what will be written, which must not be among the files */
    bool may_rewrite;   /* unless it is the only result, and is written back whole */
    bool keeps_ranks_apart;
    th_field_filter *wants; /* of a file that is read alone; NULL for all */
};

/* Start it at zero. */
struct th_results {
    struct th_arena arena;
    struct LIST_OF(struct th_result) each;
    struct th_texts names;    /* where each came from */
    struct th_texts warnings; /* if ranks are kept apart, what was left out */
};

/* Adds to `results`, which must be closed even if this fails. Each path is a file, a folder or "-".
 * The ranks of a job are read one at a time. */
int th_results_read(const struct th_reading *reading, char *const *paths, size_t count,
                    struct th_results *results);

void th_results_close(struct th_results *results);

/* The same for one path, which must come to one result. After a failure that is zeroed. */
int th_result_read_merged(const struct th_reading *reading, char *path, struct th_result *result);
