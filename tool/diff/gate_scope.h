/* Which rows of a diff a gate is about. */
#pragma once

#include "count/events/event.h"
#include "diff/gate_list.h"

struct th_scope {
    char event[EVENT_NAME_SIZE]; /* as the results spell it */
    const char *kind;            /* of the parts, or NULL for any */
    const char *name;            /* of the parts, or NULL for the totals */
    bool is_pattern;
    bool is_implied; /* a plain gate, on results that have no totals */
};

/* Fails if neither result has the event or the place. The scope points into the gate. */
int th_scope_find(const json_t *diff, const struct th_gate *gate, struct th_scope *scope);

/* Whether the row is of a part in the scope, whatever its event. */
bool th_scope_has(const struct th_scope *scope, const json_t *subject, const json_t *row);

/* Whether `key` of the row is `text`. */
bool th_row_is(const json_t *row, const char *key, const char *text);
