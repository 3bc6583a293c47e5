/* Arithmetic on a result's numbers that loses no digit of a 64-bit count. */
#pragma once

#include "base/common.h"

#include <jansson.h>

/* A rise of `digits` / 10^`decimals` percent. */
struct th_limit {
    uint64_t digits; /* below 10^18 */
    unsigned decimals;
};

enum { MOST_LIMIT_DECIMALS = 9 };

/* Whether `new` is above `old` by more than the limit. Both are numbers of 0 or more. */
bool th_is_over(const json_t *old, const json_t *new, struct th_limit limit);

double th_limit_percent(struct th_limit limit);
