/* The order in which regions are shown: each under the one that it always ran in. */
#pragma once

#include <jansson.h>

struct th_tree_row {
    json_t *region;
    size_t depth;
};

/* One row for each of `regions`, with siblings in their given order. The caller frees it. */
struct th_tree_row *th_region_tree(const json_t *regions);
