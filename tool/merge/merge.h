/* Reading results, with the ranks of a job merged into one. docs/mpi.md has the rules. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct th_reading {
    const char *output; /* what will be written, which must not be among the files */
    bool may_rewrite;   /* unless it is the only result, and is written back whole */
    bool keeps_ranks_apart;
    json_t *results, *names; /* arrays to add to: each result, and where it came from */
    json_t *warnings;        /* and, if ranks are kept apart, what was left out */
};

/* Each path is a file, a folder or "-". One rank at a time is in memory. */
int th_results_read(const struct th_reading *reading, char *const *paths, size_t count);

/* The same for one path, which must come to one result. The caller owns it. */
int th_result_read_merged(char *path, const char *output, json_t **result);
