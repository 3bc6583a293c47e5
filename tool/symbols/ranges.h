/* Ranges of addresses that do not overlap, each with a value. A zeroed set is empty. */
#pragma once

#include "base/common.h"

struct th_range {
    uint64_t start, end;
    uint64_t offset; /* grows with `start` when the front is cut off */
    void *value;     /* is not owned */
};

struct th_ranges {
    void *root;
};

/* Cuts the addresses from `start` up to `end` out of every range. */
int th_ranges_erase(struct th_ranges *ranges, uint64_t start, uint64_t end);

/* Takes the place of whatever it overlaps. An empty range changes nothing. */
int th_ranges_put(struct th_ranges *ranges, struct th_range range);

/* The last range that starts at or below the address, or NULL. It lasts until the next change. */
const struct th_range *th_ranges_floor(const struct th_ranges *ranges, uint64_t address);

/* The first range that starts above the address, or NULL. */
const struct th_range *th_ranges_above(const struct th_ranges *ranges, uint64_t address);

/* As th_ranges_floor(), but only if it holds the address. */
const struct th_range *th_ranges_find(const struct th_ranges *ranges, uint64_t address);

int th_ranges_copy(struct th_ranges *to, const struct th_ranges *from);
void th_ranges_clear(struct th_ranges *ranges);
