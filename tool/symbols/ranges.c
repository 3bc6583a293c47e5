#include "symbols/ranges.h"

#include "base/error.h"

#include <search.h>
#include <stdlib.h>

/* Ranges that overlap are equal, so a search finds one of those in the way. */
static int compare(const void *left, const void *right) {
    const struct th_range *a = left, *b = right;
    return a->end <= b->start ? -1 : a->start >= b->end;
}

static int insert(struct th_ranges *ranges, struct th_range range) {
    struct th_range *copy = malloc(sizeof *copy);
    if (!copy)
        return FAIL_MEMORY();
    *copy = range;
    if (tsearch(copy, &ranges->root, compare))
        return 0;
    free(copy);
    return FAIL_MEMORY();
}

int th_ranges_erase(struct th_ranges *ranges, uint64_t start, uint64_t end) {
    const struct th_range hole = {.start = start, .end = end};
    for (struct th_range **node; start < end && (node = tfind(&hole, &ranges->root, compare));) {
        struct th_range *old = *node;
        struct th_range tail = {end, old->end, old->offset + (end - old->start), old->value};
        if (old->start < start) {
            old->end = start;
        } else {
            tdelete(old, &ranges->root, compare);
            free(old);
        }
        if (tail.start < tail.end && insert(ranges, tail))
            return -ENOMEM;
    }
    return 0;
}

int th_ranges_put(struct th_ranges *ranges, struct th_range range) {
    if (range.start >= range.end)
        return 0;
    int status = th_ranges_erase(ranges, range.start, range.end);
    return status ? status : insert(ranges, range);
}

struct descent {
    uint64_t address;
    const struct th_range **nearest;
};

/* On the way down the tree, the last range that is not above the address is the nearest. */
static int descend(const void *key, const void *node) {
    const struct descent *descent = key;
    const struct th_range *range = node;
    if (descent->address < range->start)
        return -1;
    *descent->nearest = range;
    return descent->address >= range->end;
}

const struct th_range *th_ranges_floor(const struct th_ranges *ranges, uint64_t address) {
    const struct th_range *floor = NULL;
    tfind(&(struct descent){address, &floor}, &ranges->root, descend);
    return floor;
}

static int descend_above(const void *key, const void *node) {
    const struct descent *descent = key;
    const struct th_range *range = node;
    if (descent->address >= range->start)
        return 1;
    *descent->nearest = range;
    return -1;
}

const struct th_range *th_ranges_above(const struct th_ranges *ranges, uint64_t address) {
    const struct th_range *above = NULL;
    tfind(&(struct descent){address, &above}, &ranges->root, descend_above);
    return above;
}

const struct th_range *th_ranges_find(const struct th_ranges *ranges, uint64_t address) {
    const struct th_range *floor = th_ranges_floor(ranges, address);
    return floor && address < floor->end ? floor : NULL;
}

struct copying {
    struct th_ranges *to;
    int status;
};

static void copy_one(const void *node, VISIT visit, void *context) {
    struct copying *copying = context;
    if (!copying->status && (visit == postorder || visit == leaf))
        copying->status = insert(copying->to, **(struct th_range *const *)node);
}

int th_ranges_copy(struct th_ranges *to, const struct th_ranges *from) {
    struct copying copying = {to, 0};
    twalk_r(from->root, copy_one, &copying);
    return copying.status;
}

void th_ranges_clear(struct th_ranges *ranges) {
    tdestroy(ranges->root, free);
    ranges->root = NULL;
}
