/* Gates: reading them as people type them, and judging a diff by them. */
#pragma once

#include "diff/document.h"

/* A rise of `digits` / 10^`decimals` percent. */
struct th_limit {
    uint64_t digits; /* below 10^18 */
    unsigned decimals;
};

double th_limit_percent(struct th_limit limit);

/* Whether `new` is above `old` by more than the limit, exactly. Both are 0 or more. */
bool th_is_over(struct th_number old, struct th_number new, struct th_limit limit);

struct th_gate {
    const char *event;
    const char *place; /* what follows the '@', or NULL */
    struct th_limit limit;
    uint64_t floor; /* a rise of up to this much is within any limit */
};

/* Whether the rise passes both its limit and its floor. */
bool th_gate_is_over(const struct th_gate *gate, struct th_number old, struct th_number new);

/* Start it at zero. */
struct th_gates {
    struct th_arena arena;
    struct LIST_OF(struct th_gate) each;
};

/* Adds the gates of a list such as "instructions=1% floor 1e4, wall-time@solve = 5". An empty list
 * is an error. `what` names the setting in errors. */
int th_gates_add(struct th_gates *gates, const char *what, const char *list);

void th_gates_free(struct th_gates *gates);

/* Adds their findings to the diff, and gives the worst outcome. */
enum th_outcome th_gates_apply(struct th_diff *diff, const struct th_gates *gates);
