/* The clocks at the very start and end of a run. A meter reads them among its other sources, which
 * would add those to a short run's time. */
#pragma once

#include "count/sources/layout.h"
#include "machine/clock.h"

#include <tallyho.h>

struct th_stamp {
    uint64_t ns, ticks;
};

ALWAYS_INLINE struct th_stamp th_stamp_now(void) {
    struct th_stamp stamp;
    stamp.ns = th_system_ns(CLOCK_MONOTONIC);
    stamp.ticks = tallyho_clock_ticks();
    return stamp;
}

/* Puts it in place of the clocks' words in a reading of `events`. */
static inline void th_stamp_put(struct th_stamp stamp, const struct th_events *events,
                                const struct th_layout *layout, uint64_t *words) {
    for (size_t i = 0; i < events->count; i++) {
        enum th_quantity quantity = events->each[i].quantity;
        if (quantity == QUANTITY_WALL_TIME || quantity == QUANTITY_TICKS)
            words[layout->formulas[i].terms[0].word] =
                quantity == QUANTITY_TICKS ? stamp.ticks : stamp.ns;
    }
}
