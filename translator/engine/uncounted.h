/* tallyho's own code in the measured program, which is translated without counting or logging.
 *
 * The library says where its public functions are. A thread that arrives there notes its stack
 * pointer, and runs uncounted until it returns or jumps above that. So what those functions call,
 * in the C library for instance, is uncounted too, and has a second translation. That one goes by
 * the program's address with UNCOUNTED_BIT added, in blocks, links, lookup entries, states and the
 * thread's pc alike. */
#pragma once

#include "support.h"

#define UNCOUNTED_BIT (UINT64_C(1) << 47)

static inline bool is_uncounted(uint64_t pc) {
    return pc / UNCOUNTED_BIT == 1;
}

static inline uint64_t real_address(uint64_t pc) {
    return is_uncounted(pc) ? pc - UNCOUNTED_BIT : pc;
}

/* Call these under the lock. */

/* May flush. False without memory. */
bool uncounted_add(struct tr_range range);

/* For memory that is being unmapped. */
void uncounted_forget(struct tr_range range);

/* Whether a thread that comes to `pc` stops counting there. */
bool uncounted_starts_at(uint64_t pc);
