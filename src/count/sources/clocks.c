/* The source of elapsed time. */
#include "base/error.h"
#include "count/sources/source.h"
#include "machine/clock.h"

#include <stdlib.h>

struct clocks {
    struct th_source base;
    uint16_t words[QUANTITY_COUNT];
};

static int open_clocks(struct th_plan *plan, struct th_source **source) {
    struct clocks *clocks = malloc(sizeof *clocks);
    if (!clocks)
        return FAIL_MEMORY();
    if (th_plan_claim_quantities(plan, QUANTITY_WALL_TIME, QUANTITY_TICKS, ORIGIN_CLOCK,
                                 clocks->words))
        *source = &clocks->base;
    else
        free(clocks);
    return 0;
}

static int read_clocks(struct th_source *source, uint64_t *words) {
    const uint16_t *word = ((struct clocks *)source)->words;
    if (word[QUANTITY_WALL_TIME] != NO_WORD)
        words[word[QUANTITY_WALL_TIME]] = th_system_ns(CLOCK_MONOTONIC);
    if (word[QUANTITY_TICKS] != NO_WORD)
        words[word[QUANTITY_TICKS]] = tallyho_clock_ticks();
    return 0;
}

const struct th_source_type th_clock_source = {
    .name = "clocks",
    .open = open_clocks,
    .read = read_clocks,
};
