/* What exact profiles add to the rows of a merged profile: counts, calls and the instruction mix. A
 * lack of memory is noted as a shortage. */
#pragma once

#include "result/types.h"

enum th_profile_list {
    MERGED_MODULES,
    MERGED_FUNCTIONS,
    MERGED_LINES,
    MERGED_ADDRESSES,
    MERGED_DATA,
    MERGED_LIST_COUNT
};

/* Start it at zero. */
struct th_counts_sum {
    struct th_figures events; /* as each row has them, with the totals for their values */
    struct th_rows rows, calls, mixes;
    struct th_text_index operations;
    bool lacks_inclusive, lacks_calls;
};

/* Whether the profile's counts would make the sums overflow. */
bool th_counts_sum_is_full(const struct th_counts_sum *sum, const struct th_profile *profile);

/* Every profile must have the same events. `indexes` has the merged row for each of its own. */
void th_counts_sum_add(struct th_counts_sum *sum, struct th_arena *arena,
                       const struct th_profile *profile,
                       uint32_t *const indexes[MERGED_LIST_COUNT]);

/* `positions` has each merged row's place in the profile's lists. */
void th_counts_sum_write(const struct th_counts_sum *sum, struct th_arena *arena,
                         struct th_profile *profile, uint32_t *const positions[MERGED_LIST_COUNT]);

/* A thread's counts as the merged profile has them. */
struct th_figures th_counts_sum_like(const struct th_counts_sum *sum, struct th_arena *arena,
                                     struct th_figures counts);

void th_counts_sum_close(struct th_counts_sum *sum);
