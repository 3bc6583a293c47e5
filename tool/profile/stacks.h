/* How a profile keeps its samples: a tree, in which stacks share their outer frames. */
#pragma once

#include "base/rows.h"
#include "profile/profile.h"

/* The address of the data entry for all of a mapping that is in no variable. */
#define NO_VARIABLE UINT64_MAX

struct th_node {
    struct th_key key; /* its caller and module; its address */
    uint64_t samples[TRACKS];
};

struct th_stacks {
    struct th_rows nodes; /* each after its caller */
    /* The last stack's nodes, outermost first. The next one mostly starts alike. */
    uint32_t last[MAX_STACK_DEPTH];
    size_t last_depth;
};

/* NO_ROW for an outermost frame. */
static inline uint32_t th_node_caller(const struct th_node *node) {
    return (uint32_t)(node->key.high >> 32);
}

static inline struct th_place th_node_place(const struct th_node *node) {
    return (struct th_place){(uint32_t)node->key.high, node->key.low};
}
