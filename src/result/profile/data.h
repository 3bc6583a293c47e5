/* A result's profile, checked and unpacked for the writers.
 *
 * Functions have lines, lines have addresses, and addresses have nodes of the stack tree. Samples
 * that a list leaves out get a row of their own here, so each level adds up to the one above, even
 * in a profile that has only functions. */
#pragma once

#define th_profile_data_open th_legacy_profile_data_open
#define th_profile_data_free th_legacy_profile_data_free
#define th_profile_instruction th_legacy_profile_instruction

#include "result/profile/strings.h"

enum { MAX_READ_DEPTH = 1024 };

/* Samples, and the plain ones that were taken beside them. */
struct th_tracks {
    uint64_t best, plain;
};

struct th_module_row {
    const char *path, *build_id;
};

struct th_function_row {
    struct th_tracks samples;
    uint64_t inclusive, address;
    json_t *json;
    const char *module_name;
    uint32_t label; /* its name, and where it is if another function has the same */
    uint32_t module, file, line;
    uint32_t first_line, first_address;
};

struct th_line_row {
    struct th_tracks samples;
    uint32_t function, file, line; /* `file` may be NO_ROW */
    uint32_t caller;               /* the line that it was inlined at, or NO_ROW */
    uint32_t label;                /* of what was inlined, or else of the function */
    uint32_t next;                 /* in the function, or NO_ROW */
};

struct th_address_row {
    struct th_tracks samples;
    uint64_t address;
    bool is_known;
    uint32_t line, next;
};

struct th_node_row {
    uint64_t samples;
    uint32_t caller, address; /* `caller` is an earlier node, or NO_ROW */
};

/* It borrows from the section. */
struct th_profile_data {
    json_t *section;
    struct th_tracks samples;
    uint64_t period;
    bool has_plain, has_inclusive, has_stacks;
    struct th_strings labels;
    struct th_module_row *modules;
    struct th_function_row *functions;
    struct th_line_row *lines;
    struct th_address_row *addresses;
    struct th_node_row *nodes;
    uint32_t module_count, function_count, line_count, address_count, node_count;
};

/* The section's fields must have the right types. Free `data` also after a failure. */
int th_profile_data_open(struct th_profile_data *data, json_t *section);
void th_profile_data_free(struct th_profile_data *data);

/* "" for NO_ROW. */
const char *th_profile_file(const struct th_profile_data *data, uint32_t file);

/* The text of the instruction at an address, or "" if the result does not hold it. */
const char *th_profile_instruction(const struct th_profile_data *data, uint32_t address);

static inline const char *th_profile_label(const struct th_profile_data *data, uint32_t label) {
    return th_string_at(&data->labels, label);
}

static inline uint32_t th_function_of(const struct th_profile_data *data, uint32_t address) {
    return data->lines[data->addresses[address].line].function;
}

static inline bool th_tracks_any(struct th_tracks samples) {
    return samples.best > 0 || samples.plain > 0;
}

static inline void th_tracks_add(struct th_tracks *sum, struct th_tracks part) {
    sum->best += part.best;
    sum->plain += part.plain;
}
