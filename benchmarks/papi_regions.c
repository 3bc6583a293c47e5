/* A peer: the cost of one of PAPI's high-level regions, measured as regions.c measures ours. */
#include "timing.h"

#include <papi.h>

static void one_region(long count) {
    for (long i = 0; i < count; i++) {
        PAPI_hl_region_begin("one");
        PAPI_hl_region_end("one");
    }
}

int main(void) {
    if (PAPI_hl_region_begin("trial") != PAPI_OK || PAPI_hl_region_end("trial") != PAPI_OK)
        printf("  skipped: PAPI's regions do not work on this machine\n");
    else
        show("PAPI's high-level region, with CPU time",
             compare(one_region, read_counter_twice, 100), 0);
    return 0;
}
