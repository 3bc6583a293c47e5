/* Gates as people type them: "instructions=1%, wall-time@solve = 5". */
#pragma once

#include "diff/amounts.h"

struct th_gate {
    const char *event;
    const char *place; /* what follows the '@', or NULL */
    struct th_limit limit;
};

/* Start it at zero. */
struct th_gates {
    struct th_gate *each;
    size_t count;
    json_t *texts; /* which the gates point into */
};

/* Adds the gates of a list. An empty list is an error. */
int th_gates_add(struct th_gates *gates, const char *list);

void th_gates_free(struct th_gates *gates);
