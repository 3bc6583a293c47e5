/* Calls PAPI with a known amount of work in between, and prints the instructions that it counts. */
#ifdef __x86_64__
#include "call_steps.h"

#include <papi.h>
#include <stdio.h>

int main(void) {
    static long long first, summed, last;
    int set = PAPI_NULL;
    if (PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT ||
        PAPI_create_eventset(&set) != PAPI_OK || PAPI_add_event(set, PAPI_TOT_INS) != PAPI_OK)
        return 1;
    run_steps((struct step[]){
        STEP(PAPI_start, AT(set)),
        STEP(PAPI_read, AT(set), AT(&first)),
        STEP(PAPI_reset, AT(set)),
        STEP(PAPI_get_real_usec, 0),
        STEP(PAPI_accum, AT(set), AT(&summed)),
        STEP(PAPI_stop, AT(set), AT(&last)),
        STEP(PAPI_hl_region_begin, AT("outer")),
        STEP(PAPI_hl_region_begin, AT("inner")),
        STEP(PAPI_hl_region_end, AT("inner")),
        STEP(PAPI_hl_region_end, AT("outer")),
        {0},
    });
    printf("%lld %lld %lld\n", first, summed, last);
    return 0;
}
#else
int main(void) {
    return 2;
}
#endif
