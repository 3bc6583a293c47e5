#include "machine/caches.h"

#include "base/files.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#define CACHE_FOLDER "/sys/devices/system/cpu/cpu0/cache"

static uint32_t attribute(const char *cache, const char *name) {
    char path[128];
    snprintf(path, sizeof path, CACHE_FOLDER "/%s/%s", cache, name);
    return (uint32_t)th_read_number(path, 0);
}

static bool visit_cache(const char *name, void *context) {
    struct tr_geometry *geometry = context;
    char type[16], kib[16];
    uint32_t level = attribute(name, "level");
    th_read_text(type, sizeof type, CACHE_FOLDER "/%s/type", name);
    th_read_text(kib, sizeof kib, CACHE_FOLDER "/%s/size", name);
    struct tr_shape shape = {(uint32_t)(strtoul(kib, NULL, 10) * 1024 / TR_LINE_BYTES),
                             attribute(name, "ways_of_associativity")};
    if (level == 1)
        geometry->of[*type == 'I' ? TR_L1I : TR_L1D] = shape;
    if (level == 2)
        geometry->of[TR_L2] = shape;
    if (level == 3)
        geometry->of[TR_LLC] = shape;
    return true;
}

#ifdef __x86_64__
/* Intel lists each TLB in leaf 0x18. The largest for data in 4 KiB pages is the last level. */
static struct tr_shape intel_tlb(void) {
    enum { LEAF = 0x18, TYPE_MASK = 0x1f, NONE = 0, INSTRUCTIONS = 2, SMALL_PAGES = 1 };
    struct tr_shape largest = {0};
    unsigned a, b, sets, d, last = 0;
    for (unsigned i = 0; i <= last && __get_cpuid_count(LEAF, i, &a, &b, &sets, &d); i++) {
        last = i == 0 ? MIN(a, 16) : last;
        unsigned type = d & TYPE_MASK, ways = b >> 16;
        if (type != NONE && type != INSTRUCTIONS && b & SMALL_PAGES && sets * ways > largest.lines)
            largest = (struct tr_shape){sets * ways, ways};
    }
    return largest;
}

/* AMD gives the second level's entries, and a code for its ways. Intel leaves these bits at 0. */
static struct tr_shape last_level_tlb(void) {
    static const uint8_t ways[16] = {0, 1, 2, 3, 4, 6, 8, 0, 16, 0, 32, 48, 64, 96, 128, 0};
    unsigned a, b = 0, c, d;
    __get_cpuid(0x80000006, &a, &b, &c, &d);
    return b ? (struct tr_shape){b >> 16 & 0xfff, ways[b >> 28]} : intel_tlb();
}
#else
static struct tr_shape last_level_tlb(void) {
    return (struct tr_shape){0};
}
#endif

struct tr_geometry th_machine_caches(void) {
    struct tr_geometry geometry = {.of[TR_DTLB] = last_level_tlb()};
    th_each_entry(CACHE_FOLDER, visit_cache, &geometry);
    return geometry;
}
