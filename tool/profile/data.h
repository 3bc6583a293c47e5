/* A result's profile, checked and unpacked for all that read it.
 *
 * Functions have lines, lines have addresses, and addresses have nodes of the stack tree. Each list
 * starts with the profile's own rows, at the same indexes. Samples that a list leaves out get a row
 * of their own after those, so each level adds up to the one above, even in a profile that has only
 * functions. In an exact profile the same holds for `values`, which has a count for each event. In
 * a sampled one that is NULL. */
#pragma once

#include "result/types.h"

enum {
    MAX_READ_DEPTH = 1024,  /* of a stack */
    MAX_INLINED_DEPTH = 128 /* lines of one address: its function's, and one for each inlining */
};

/* Samples, and the plain ones that were taken beside them. */
struct th_tracks {
    uint64_t best, plain;
    bool has_counts; /* an exact profile has something here, if only a call */
};

#define TRACKS_OF(record)                                                                          \
    ((struct th_tracks){(record)->samples, .plain = th_whole_of((record)->plain_samples)})

static inline bool th_tracks_any(struct th_tracks samples) {
    return samples.best > 0 || samples.plain > 0 || samples.has_counts;
}

static inline void th_tracks_add(struct th_tracks *sum, struct th_tracks part) {
    sum->best += part.best;
    sum->plain += part.plain;
    sum->has_counts |= part.has_counts;
}

/* An event of an exact profile. */
struct th_event_row {
    const char *name, *unit; /* the second may be NULL */
    enum th_origin source;
    bool is_missing; /* its values say nothing. Those of one that is only incomplete do. */
};

/* No text or record of a row is NULL. An index that is absent is NO_ROW. */
struct th_module_row {
    const char *path, *build_id;
};

struct th_function_row {
    struct th_tracks samples;
    uint64_t inclusive, address;
    const struct th_profile_function *record;
    const char *module_name;
    uint32_t label; /* its name, and where it is if another function has the same */
    uint32_t module, file, line;
    uint32_t first_line, first_address;
    const uint64_t *values, *inclusive_values; /* the second is NULL too unless `has_inclusive` */
};

struct th_line_row {
    struct th_tracks samples;
    uint32_t function, file, line;
    uint32_t caller; /* the line that it was inlined at */
    uint32_t label;  /* of what was inlined, or else of the function */
    uint32_t next;   /* in the function */
    const uint64_t *values;
};

struct th_address_row {
    struct th_tracks samples;
    uint64_t address;
    bool is_known;
    uint32_t line, next;
    const uint64_t *values;
};

/* The calls of one function from one instruction, in an exact profile. */
struct th_call_row {
    uint32_t address, caller, callee; /* the first two are NO_ROW where a thread starts */
    uint64_t calls;
    const uint64_t *values; /* within the calls; NULL unless `has_inclusive` */
};

struct th_node_row {
    uint64_t samples;
    uint32_t caller, address; /* `caller` is an earlier node */
};

/* It borrows from the profile. */
struct th_profile_data {
    const struct th_profile *profile;
    struct th_tracks samples;
    bool has_plain, has_inclusive, has_stacks;
    struct th_text_index labels;
    struct th_arena arena; /* of values, and the labels that are not just a name */
    struct th_module_row *modules;
    struct th_function_row *functions;
    struct th_line_row *lines;
    struct th_address_row *addresses;
    struct th_node_row *nodes;
    uint32_t module_count, function_count, line_count, address_count, node_count;

    /* Only an exact profile has these. */
    struct th_event_row *events;
    uint64_t *totals; /* of each event */
    struct th_call_row *calls;
    uint32_t event_count, call_count;
};

/* Fails if the profile's lists do not agree. Free `data` also after a failure. */
int th_profile_data_open(struct th_profile_data *data, const struct th_profile *profile);
void th_profile_data_free(struct th_profile_data *data);

/* "" for NO_ROW. */
static inline const char *th_profile_file(const struct th_profile_data *data, uint32_t file) {
    return file == NO_ROW ? "" : data->profile->files.at[file];
}

static inline const char *th_profile_label(const struct th_profile_data *data, uint32_t label) {
    return data->labels.at[label];
}

static inline uint32_t th_function_of(const struct th_profile_data *data, uint32_t address) {
    return data->lines[data->addresses[address].line].function;
}

/* Beside how often a function was called, the event `calls` needs another name. */
static inline const char *th_event_beside_calls(const char *event) {
    return __builtin_strcmp(event, "calls") == 0 ? "calls-made" : event;
}

/* The part of a call's value that adds to its callee's inclusive count. */
static inline uint64_t th_outermost_of(const struct th_profile_data *data,
                                       const struct th_call_row *call, uint32_t event) {
    struct th_wholes nested = data->profile->calls.at[call - data->calls].nested;
    uint64_t all = call->values ? call->values[event] : 0;
    return all - MIN(all, event < nested.count ? nested.at[event] : 0);
}

/* Sets a value for each event from a row's `counts`. One that they lack is 0. */
void th_profile_values(const struct th_profile_data *data, struct th_figures counts,
                       uint64_t *values);

/* The text of an instruction or of a source line, or NULL if the result does not hold it. */
const char *th_profile_instruction(const struct th_profile_data *data,
                                   const struct th_address_row *address);
const char *th_profile_source(const struct th_profile_data *data, const struct th_line_row *line);

/* ---- Inclusive samples ---- */

struct th_call {
    uint32_t caller; /* an earlier call, or NO_ROW */
    uint32_t function;
    uint64_t samples;
};

/* Adds to each call's samples those of all that it led to. A call of a function that is already on
 * the stack gets 0, so a function's calls add up to its inclusive samples with recursion counted
 * once. */
int th_calls_include(struct th_call *calls, uint32_t count, uint32_t function_count);
