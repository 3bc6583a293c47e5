/* The ranks' profiles, added up row by row. A lack of memory is noted as a shortage, after which
 * the sum must not be finished. */
#pragma once

#include "merge/counts.h"

struct th_profile_sum {
    struct th_result
        *merged; /* which has the texts in its arena, and gets the profile in the end */
    struct th_profile common; /* how all ranks were sampled, and their samples and threads */
    struct th_rows lists[MERGED_LIST_COUNT], nodes, source, pairs;
    struct th_counts_sum counts;
    struct th_text_index files;
    const char *clash; /* why they do not add up */
    uint64_t plain_samples;
    long double lost, throttled, cut_stacks;
    uint32_t ranks, with_plain, with_stacks, with_inclusive, first_rank;
};

void th_profile_sum_open(struct th_profile_sum *sum, struct th_result *merged);

/* The profile must have come from th_result_read(), which checks its indexes. */
void th_profile_sum_add(struct th_profile_sum *sum, const struct th_profile *profile,
                        uint32_t rank);

/* Sets the merged result's profile, or warns why it has none. `ranks` is the number merged, with a
 * profile or not. */
void th_profile_sum_finish(struct th_profile_sum *sum, uint32_t ranks, bool models_differ);

void th_profile_sum_close(struct th_profile_sum *sum);
