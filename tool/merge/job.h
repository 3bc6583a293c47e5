/* Adding up the results of a job's ranks, one at a time, into one result. */
#pragma once

#include "merge/inputs.h"

struct th_job_sum;

/* NULL without memory. */
struct th_job_sum *th_job_sum_open(void);

/* Nothing of `result` is needed afterwards. `input` is its file. */
int th_job_sum_add(struct th_job_sum *sum, const struct th_result *result,
                   const struct th_input *input);

/* Fills a zeroed result, which needs nothing of the sum afterwards. Call it once, after at least
 * one rank. `inputs` has the files that were left out. */
int th_job_sum_finish(struct th_job_sum *sum, const struct th_inputs *inputs,
                      struct th_result *result);

/* NULL is fine. */
void th_job_sum_close(struct th_job_sum *sum);
