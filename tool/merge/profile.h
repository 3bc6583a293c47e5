/* The ranks' profiles, added up row by row. */
#pragma once

#include "merge/spread.h"
#include "result/profile/data.h"

enum th_list { LIST_MODULES, LIST_FUNCTIONS, LIST_LINES, LIST_ADDRESSES, LIST_DATA, LIST_COUNT };

extern const char *const th_list_keys[LIST_COUNT];

/* A row of any list. Its links are indexes into the merged lists, or NO_ROW. */
struct th_merged_row {
    struct th_key key;
    struct th_tracks samples;
    uint64_t inclusive;
    json_t *fields; /* those that are neither samples nor links */
    uint32_t above; /* a function's module, a line's function or an address's line */
    uint32_t file, caller;
    uint64_t in_this_rank; /* a function's samples, until they go into its spread */
    struct th_rank_sums spread;
};

/* The key is the caller and the address. */
struct th_merged_node {
    struct th_key key;
    uint64_t samples;
};

/* The key is the function, and then the file and the line. */
struct th_source_line {
    struct th_key key;
    json_t *text;
};

struct th_merged_profile {
    struct th_rows lists[LIST_COUNT], nodes, source;
    struct th_strings files, identities;
    json_t *first;  /* how the first rank was sampled */
    json_t *common; /* what all say alike */
    json_t *clash;  /* why they do not add up */
    struct th_tracks samples;
    long double lost, throttled, cut_stacks;
    uint32_t ranks, with_plain, with_stacks, with_inclusive, first_rank;
};

void th_merged_profile_open(struct th_merged_profile *profile);

/* The section must have passed th_document_read(). */
int th_merged_profile_add(struct th_merged_profile *profile, json_t *section, uint32_t rank);

void th_merged_profile_close(struct th_merged_profile *profile);
