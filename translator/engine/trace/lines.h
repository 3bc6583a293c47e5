/* The calling-context tree's nodes, which all of a command's processes share with no lock between
 * them. */
#pragma once

#include "thread.h"

static inline struct tr_call_tree *call_tree(void) {
    return tr_call_tree_of(engine.control, engine.control->context_limit);
}

/* The number of the node that is like `key` but for its value, or 0. */
uint32_t node_find(const struct tr_node *key);

/* Returns 0 if the calling-context tree is full. */
uint32_t node_add(struct tr_context *context, const struct tr_node *key);
