/* One of PAPI's high-level regions: on PAPI, as a peer for regions.c, and on our library beside it.
 * Usage: papi_regions OUR_LIBPAPI. The events are those of $PAPI_EVENTS. */
#include "timing.h"

#include <dlfcn.h>
#include <papi.h>

struct regions {
    __typeof__(PAPI_hl_region_begin) *begin, *end;
};

static struct regions ours;
static const struct regions theirs = {PAPI_hl_region_begin, PAPI_hl_region_end};

static int run(const struct regions *regions, long count) {
    int status = PAPI_OK;
    for (long i = 0; i < count; i++)
        status |= regions->begin("one") ?: regions->end("one");
    return status;
}

static void our_region(long count) {
    run(&ours, count);
}

static void their_region(long count) {
    run(&theirs, count);
}

int main(int argc, char **argv) {
    if (run(&theirs, 1) != PAPI_OK) {
        printf("  skipped: PAPI's regions do not work on this machine\n");
        return 0;
    }
    show("PAPI's high-level region, with CPU time", compare(their_region, read_counter_twice, 100),
         0);
    if (argc < 2)
        return 0;

    void *library = dlopen(argv[1], RTLD_NOW);
    if (library)
        ours = (struct regions){dlsym(library, "PAPI_hl_region_begin"),
                                dlsym(library, "PAPI_hl_region_end")};
    if (!ours.begin || !ours.end || run(&ours, 1) != PAPI_OK) {
        fprintf(stderr, "the regions of %s do not work: %s\n", argv[1],
                dlerror() ?: "a call failed");
        return 1;
    }
    show("the same on our library; the peer is PAPI", compare(our_region, their_region, 100), 1);
    return 0;
}
