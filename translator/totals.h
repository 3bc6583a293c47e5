/* Adding up a seat's counters. */
#pragma once

#include "board.h"

/* The seat's thread may be running, so each counter is read just once. */
static inline uint64_t tr_plain_total(const struct tr_seat *seat, enum tr_event event) {
    uint64_t total = 0;
#pragma GCC unroll 16
    for (size_t stripe = 0; stripe < TR_STRIPES; stripe++)
        total += __atomic_load_n(&seat->plain[event][stripe], __ATOMIC_RELAXED);
    return total;
}

/* All but what its classes have counted. */
static inline uint64_t tr_own_total(const struct tr_seat *seat, enum tr_event event) {
    return event < TR_WEIGHED_EVENTS
               ? tr_plain_total(seat, event)
               : __atomic_load_n(&seat->modelled[event - TR_WEIGHED_EVENTS], __ATOMIC_RELAXED);
}

static inline void tr_add_seat(const struct tr_board *board, const struct tr_seat *seat,
                               uint64_t totals[TR_EVENTS]) {
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] += tr_own_total(seat, event);
    for (size_t class = 0; class < TR_CLASSES && class < board->class_count; class ++) {
        uint64_t runs = __atomic_load_n(&seat->runs[class], __ATOMIC_RELAXED);
        for (size_t event = 0; runs && event < TR_WEIGHED_EVENTS; event++)
            totals[event] += runs * (uint64_t)board->classes[class].weights.of[event];
    }
}
