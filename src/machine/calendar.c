#include "machine/calendar.h"

#include "machine/clock.h"

#include <pthread.h>
#include <tallyho.h>

static uint64_t ns_at_tick_zero; /* modulo 2^64 */

/* Takes the tightest of several tries, since any one may be interrupted. */
static void tie_clocks(void) {
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < 8; i++) {
        uint64_t before = tallyho_clock_ticks();
        uint64_t ns = th_system_ns(CLOCK_REALTIME);
        uint64_t spread = tallyho_clock_ticks() - before;
        if (spread < tightest) {
            tightest = spread;
            ns_at_tick_zero = ns - tallyho_clock_ticks_to_ns(before + spread / 2);
        }
    }
}

uint64_t th_calendar_ns(uint64_t ticks) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, tie_clocks);
    return ns_at_tick_zero + tallyho_clock_ticks_to_ns(ticks);
}
