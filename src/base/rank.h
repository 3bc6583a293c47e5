/* This process's place in a parallel job, from the variables that its launcher set. */
#pragma once

#include "base/common.h"

struct th_rank {
    uint32_t rank, size; /* the size is 0 if the launcher does not tell */
    const char *launcher;
    char job_id[128]; /* or "" */
    int64_t started_at;
};

/* NULL outside a job. It is as things were at load: MPI_Init() sets some of the variables in a
 * program that no launcher started. */
FOR_PAPI const struct th_rank *th_rank(void);

/* Whether this process is a fork of the one that loaded the library, with no exec since. */
bool th_is_forked_child(void);
