/* The ledger's lines, which all of a command's processes share with no lock between them. */
#pragma once

#include "thread.h"

static inline struct tr_ledger *the_ledger(void) {
    return tr_ledger_of(engine.board, engine.board->seat_limit);
}

/* The number of the line that is like `key` but for its value, or 0. */
uint32_t line_find(const struct tr_line *key);

/* Returns 0 if the ledger is full. */
uint32_t line_add(struct tr_seat *seat, const struct tr_line *key);
