/* A profile's stacks by their functions' names alone, with inlined functions as frames. */
#pragma once

#define th_named_stacks_open th_legacy_named_stacks_open
#define th_named_stacks_free th_legacy_named_stacks_free
#define th_named_stack_labels th_legacy_named_stack_labels

#include "result/profile/data.h"

struct th_named_stack {
    struct th_key key; /* its caller, or NO_ROW; its label */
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
