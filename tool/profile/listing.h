/* A profile's rows by function, line, thread or whatever the options ask for, in their order. */
#pragma once

#include "profile/columns.h"

/* ---- Stacks by name ----
 * The stack tree by its functions' labels alone, with inlined functions as frames. */

struct th_named_stack {
    struct th_key key; /* its caller, which is an earlier row or NO_ROW; its label */
    uint64_t samples;
};

struct th_named_stacks {
    struct th_rows rows;
    uint32_t *labels; /* of the stack last asked for */
};

/* Free them also after a failure. */
int th_named_stacks_open(struct th_named_stacks *stacks, const struct th_profile_data *data);
void th_named_stacks_free(struct th_named_stacks *stacks);

/* Fills in `labels`, innermost first, and returns how many there are. */
size_t th_named_stack_labels(struct th_named_stacks *stacks, uint32_t row);

/* ---- Lists ---- */

enum th_listed_kind {
    LISTED_ROW,
    LISTED_INLINED, /* a part of the function before */
    LISTED_CALLER, /* its calls from another, or from the rest of its callers if `module` is NULL */
    LISTED_CALLEE, /* the same for its calls of another */
    LISTED_REST,   /* what the rows leave over; `name` says what that is */
};

/* What does not apply is zero. */
struct th_listed {
    enum th_listed_kind kind;
    struct th_amounts amounts;
    const char *name, *module;
    const struct th_function_row *function;
    const struct th_line_row *line;
    const struct th_address_row *address;
    const struct th_profile_variable *variable;
    const struct th_profile_thread *thread; /* or the one that names a process */
    uint32_t threads;                       /* of a process */
    const uint32_t *labels;                 /* of a stack, innermost first */
    size_t depth;
};

/* The row lasts only for the call. */
typedef void th_listed_visitor(const struct th_listed *row, void *context);

/* Why the profile cannot be listed this way, with the remedy; or NULL. */
const char *th_profile_list_obstacle(const struct th_profile_data *data, enum th_by by);

/* Visits the rows that `by` and `top` ask for, for any list but that of operations. By caller, a
 * `function` other than NO_ROW is the only one, and has all its callers and callees. */
int th_profile_list(struct th_columns *columns, const struct th_report_options *options,
                    uint32_t function, th_listed_visitor *visit, void *context);
