#include "report/region_tree.h"

#include "base/shortage.h"
#include "result/document.h"

#include <stdlib.h>

/* Links are indexes plus one, so that 0 is none. */
struct node {
    size_t parent, first_child, next_sibling;
    bool is_placed;
};

static void link_nodes(const json_t *regions, struct node *nodes) {
    json_auto_t *by_name = json_object();
    size_t count = json_array_size(regions);
    for (size_t i = 1; i <= count; i++)
        json_object_set_new(by_name, th_json_get_text(json_array_get(regions, i - 1), "name"),
                            th_json_number(i));
    for (size_t i = count; i > 0; i--) {
        const char *parent =
            json_string_value(json_object_get(json_array_get(regions, i - 1), "parent"));
        nodes[i].parent = parent ? (size_t)json_integer_value(json_object_get(by_name, parent)) : 0;
        nodes[i].next_sibling = nodes[nodes[i].parent].first_child;
        nodes[nodes[i].parent].first_child = i;
    }
}

/* Without recursion, since regions may nest to any depth. Returns the rows filled. */
static size_t walk(const json_t *regions, struct node *nodes, struct th_tree_row *rows) {
    size_t filled = 0, depth = 0;
    for (size_t at = nodes[0].first_child; at;) {
        rows[filled++] = (struct th_tree_row){json_array_get(regions, at - 1), depth};
        nodes[at].is_placed = true;
        if (nodes[at].first_child) {
            at = nodes[at].first_child;
            depth++;
            continue;
        }
        for (; at && !nodes[at].next_sibling; depth--)
            at = nodes[at].parent;
        at = nodes[at].next_sibling;
    }
    return filled;
}

struct th_tree_row *th_region_tree(const json_t *regions) {
    size_t count = json_array_size(regions);
    struct node *nodes = th_needed(calloc(count + 1, sizeof *nodes));
    struct th_tree_row *rows = nodes ? th_needed(calloc(count + 1, sizeof *rows)) : NULL;
    if (rows) {
        link_nodes(regions, nodes);
        size_t filled = walk(regions, nodes, rows);
        for (size_t i = 1; i <= count; i++) /* an edited file may have parents in a circle */
            if (!nodes[i].is_placed)
                rows[filled++] = (struct th_tree_row){json_array_get(regions, i - 1), 0};
    }
    free(nodes);
    return rows;
}
