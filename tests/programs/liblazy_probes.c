/* A module for probe_scenes. The header has these two calls go through the linkage table. */
#include <tallyho.h>

void lazy_probes(void);

void lazy_probes(void) {
    tallyho_region_begin("lazy");
    tallyho_clock_name();
    tallyho_clock_ticks_to_ns(1);
    tallyho_region_end("lazy");
}
