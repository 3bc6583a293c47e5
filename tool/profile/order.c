#include "profile/order.h"

#include <stdlib.h>
#include <string.h>

/* Only modules that share a path, as each process's "[anon]" does, go by their numbers. */
int th_compare_places(const struct th_modules *modules, struct th_place a, struct th_place b) {
    if (a.module == b.module)
        return th_compare(a.address, b.address);
    return strcmp(th_module_path(modules, a.module), th_module_path(modules, b.module))
               ?: th_compare(a.module, b.module);
}

/* Lists of nodes, each node in one list at a time. */
struct lists {
    uint32_t *next;         /* for each node */
    uint32_t *first_callee; /* for each node */
    uint32_t *first_of_key;
    uint32_t first_outermost;
};

static uint32_t *empty_lists(size_t count) {
    size_t bytes = (count + 1) * sizeof(uint32_t);
    uint32_t *links = malloc(bytes);
    return links ? memset(links, 0xff, bytes) : NULL; /* all NO_ROW */
}

static void push(struct lists *lists, uint32_t *first, uint32_t node) {
    lists->next[node] = *first;
    *first = node;
}

/* A bucket sort, since there may be millions. */
static void link_callees(struct lists *lists, const struct th_rows *nodes, const uint32_t *keys,
                         uint32_t key_count) {
    for (uint32_t node = 0; node < nodes->count; node++)
        push(lists, &lists->first_of_key[keys[node]], node);
    for (uint32_t key = key_count; key-- > 0;) {
        for (uint32_t node = lists->first_of_key[key], next; node != NO_ROW; node = next) {
            uint32_t caller = th_node_caller(th_row(nodes, node));
            next = lists->next[node];
            push(lists, caller == NO_ROW ? &lists->first_outermost : &lists->first_callee[caller],
                 node);
        }
    }
}

static uint32_t node_after(const struct lists *lists, const struct th_rows *nodes, uint32_t node) {
    if (lists->first_callee[node] != NO_ROW)
        return lists->first_callee[node];
    while (node != NO_ROW && lists->next[node] == NO_ROW)
        node = th_node_caller(th_row(nodes, node));
    return node == NO_ROW ? NO_ROW : lists->next[node];
}

uint32_t *th_nodes_order(const struct th_rows *nodes, const uint32_t *keys, uint32_t key_count) {
    struct lists lists = {empty_lists(nodes->count), empty_lists(nodes->count),
                          empty_lists(key_count), NO_ROW};
    uint32_t *order =
        lists.next && lists.first_callee && lists.first_of_key ? empty_lists(nodes->count) : NULL;
    if (order) {
        link_callees(&lists, nodes, keys, key_count);
        for (uint32_t i = 0, node = lists.first_outermost; node != NO_ROW;
             node = node_after(&lists, nodes, node))
            order[i++] = node;
    }
    free(lists.next);
    free(lists.first_callee);
    free(lists.first_of_key);
    return order;
}
