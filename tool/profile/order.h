/* Orders that depend only on what was sampled, and not on when each sample came. */
#pragma once

#include "profile/stacks.h"

/* By the module's path, and then by address. */
int th_compare_places(const struct th_modules *modules, struct th_place a, struct th_place b);

/* The nodes' indexes, depth first, for the caller to free; or NULL. The callees of a node come in
 * the order of their `keys`, each of which is below `key_count`. */
uint32_t *th_nodes_order(const struct th_rows *nodes, const uint32_t *keys, uint32_t key_count);
