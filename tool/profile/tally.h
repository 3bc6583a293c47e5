/* Adds a profile's samples up, and puts the sums in order. */
#pragma once

#include "profile/exact.h"
#include "profile/recording.h"

/* ---- Order ----
 * Orders that depend only on what was sampled, and not on when each sample came. */

/* By the module's path, and then by address. */
int th_compare_places(const struct th_modules *modules, struct th_place a, struct th_place b);

/* The nodes' indexes, depth first, for the caller to free; or NULL. The callees of a node come in
 * the order of their `keys`, each of which is below `key_count`. */
uint32_t *th_nodes_order(const struct th_rows *nodes, const uint32_t *keys, uint32_t key_count);

/* ---- Sums ----
 * A profile's samples, added up by address, line, function and module. */

/* The start of each kind of row. */
struct th_row_sums {
    struct th_key key;
    uint64_t samples[TRACKS];
    uint32_t rank; /* its index in the result's list */
};

static inline uint32_t th_rank_of(const struct th_rows *rows, uint32_t index) {
    return index == NO_ROW ? NO_ROW : ((const struct th_row_sums *)th_row(rows, index))->rank;
}

struct th_module_sums {
    struct th_row_sums sums;
    uint32_t module;
};

struct th_function_sums {
    struct th_row_sums sums;
    struct th_place start;
    struct th_symbol symbol;
    uint64_t inclusive;
    uint32_t module; /* its row */
    bool wants_lines;
    uint32_t file, line; /* of its start */
};

/* A line of a function, or of something that was inlined at another such line. */
struct th_line_sums {
    struct th_row_sums sums;
    uint32_t function, line;
    uint32_t caller, inlined_name, file; /* or NO_ROW */
};

struct th_address_sums {
    struct th_row_sums sums;
    struct th_place place;
    uint32_t function, line;
};

struct th_tally {
    struct th_recording *recording;
    uint64_t samples[TRACKS];
    struct th_rows modules, functions, lines, addresses;
    struct th_text_index inlined_names, files;
    /* The address row of each node of the profile's stacks. For an exact profile, that of each of
     * the part's addresses; or NO_ROW if nothing was counted there. */
    uint32_t *node_addresses;
    const struct th_exact_part *part; /* or NULL */
};

/* Fills in all but the lines. Free it also after a failure. */
int th_tally_open(struct th_tally *tally, struct th_recording *recording);

/* The same for a part of an exact profile, whose first event stands for samples. */
int th_tally_open_exact(struct th_tally *tally, struct th_recording *recording,
                        const struct th_exact_part *part, size_t event_count);

/* The address row of a place in one of the part's calls. */
uint32_t th_tally_address_at(const struct th_tally *tally, struct th_place place);

void th_tally_free(struct th_tally *tally);

/* Gives each address its line. In functions that do not want them, all share one without a file. */
int th_tally_find_lines(struct th_tally *tally);

/* Sets each row's rank, from the most samples down, and among equals by module and address. Returns
 * the rows' indexes in that order, for the caller to free; or NULL. */
uint32_t *th_tally_rank(struct th_tally *tally, struct th_rows *rows);
