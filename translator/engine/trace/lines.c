#include "trace/lines.h"

static uint32_t *bucket_of(const struct tr_node *key) {
    const uint64_t spread = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = ((uint64_t)key->caller << 32 | key->area << 12 | key->context_index) * spread;
    hash = ((hash >> 32) + key->address / PAGE_BYTES) * spread;
    /* Neighbours get buckets that are close, which touches fewer pages. */
    return &call_tree()->buckets[((hash >> 40) + key->address % PAGE_BYTES) % TR_BUCKETS];
}

uint32_t node_find(const struct tr_node *key) {
    uint32_t number = __atomic_load_n(bucket_of(key), __ATOMIC_ACQUIRE);
    for (uint32_t limit = engine.control->tree_nodes, steps = 0;
         number && number < limit && steps < limit; steps++) {
        const struct tr_node *node = &call_tree()->nodes[number];
        if (node->address == key->address && node->caller == key->caller &&
            node->area == key->area && node->context_index == key->context_index &&
            node->kind == key->kind)
            return number;
        number = __atomic_load_n(&node->next, __ATOMIC_RELAXED);
    }
    return 0;
}

static uint32_t take_node(struct tr_context *context) {
    uint32_t *last = &call_tree()->last_batch, limit = engine.control->tree_nodes;
    uint32_t number = __atomic_load_n(&context->next_node, __ATOMIC_RELAXED);
    if (number % TR_NODE_BATCH == 0)
        number = *last < limit ? __atomic_add_fetch(last, TR_NODE_BATCH, __ATOMIC_RELAXED) : limit;
    if (number >= limit - limit % TR_NODE_BATCH)
        return 0;
    context->next_node = number + 1;
    return number;
}

uint32_t node_add(struct tr_context *context, const struct tr_node *key) {
    uint32_t number = take_node(context), *bucket = bucket_of(key);
    if (!number)
        return 0;
    struct tr_node *node = &call_tree()->nodes[number];
    *node = *key;
    while (!__atomic_compare_exchange_n(bucket, &node->next, number, false, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
    return number;
}
