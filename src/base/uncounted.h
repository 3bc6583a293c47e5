/* Keeps the library's own work out of translated and modelled counts, at no cost to native runs. */
#pragma once

#include "base/common.h"
#include "markers.h"

/* From such a function's first instruction to its return, the translator counts nothing but signal
 * handlers. It is for each way into the library that does not call back into measured code.
 *
 * The call that starts a thread's translation was entered natively, and is recognised only as it
 * returns to such a function. So those between it and the first reading are marked too. */
#define UNCOUNTED __attribute__((section("tallyho_uncounted")))

#pragma GCC visibility push(hidden)
extern const char __start_tallyho_uncounted[], __stop_tallyho_uncounted[];
#pragma GCC visibility pop

/* Where the calling module has such functions. */
static inline struct tr_range th_uncounted_section(void) {
    return (struct tr_range){(uintptr_t)__start_tallyho_uncounted,
                             (uintptr_t)__stop_tallyho_uncounted};
}

/* For another of our modules, which must stay loaded: treats a range of its code in that way.
 * False if there are too many. */
FOR_PAPI bool th_uncounted_add(struct tr_range range);

/* Tells the translator of all such code, if it runs the calling thread. This is done at load. */
FOR_PAPI void th_uncounted_announce(void);

/* Has a static link take that constructor along with any function that is marked. */
static void (*const th_uncounted_anchor)(void) __attribute__((used)) = th_uncounted_announce;
