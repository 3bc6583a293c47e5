/* A latency is the time of each step along a ring of scattered lines, and a bandwidth that of a
 * sweep. Each is the best of several short trials. Other guests may take most of the last level, so
 * rings of growing size show how much of it is ours. */
#include "machine/peak/memory.h"

#include "base/error.h"
#include "designs.h"
#include "machine/caches.h"
#include "machine/clock.h"
#include "machine/cpu.h"
#include "machine/peak/peak.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Measuring ---- */

/* Only x86-64 has a model that needs these figures. */
#ifdef __x86_64__
#define CAN_FLUSH true
#else
#define CAN_FLUSH false
#endif

enum { MIB = 1 << 20, HUGE_PAGE = 2 * MIB, BUFFER_BYTES = 64 * MIB, TRIALS = 5, STEPS = 2048 };

struct ring {
    char *start;
    size_t count, spacing; /* of its lines; both are powers of two */
    void *at;
};

/* Lines that are pages apart take turns at the places in a page, so that they use every set. */
static void **line_of(const struct ring *ring, size_t index) {
    size_t place = (index * 37 + index / 64) % (ring->spacing / TR_LINE_BYTES);
    return (void **)(ring->start + index * ring->spacing + place * TR_LINE_BYTES);
}

/* A congruential generator of full period makes one ring of them all. */
static struct ring ring_make(char *start, size_t count, size_t spacing) {
    struct ring ring = {start, count, spacing, start};
    for (size_t i = 0; i < count; i++)
        *line_of(&ring, i) = line_of(&ring, (i * 1664525 + 1013904223) & (count - 1));
    return ring;
}

static double ns_since(uint64_t start, size_t steps) {
    return (double)(th_system_ns(CLOCK_MONOTONIC_RAW) - start) / (double)steps;
}

static double follow(struct ring *ring, size_t steps) {
    uint64_t start = th_system_ns(CLOCK_MONOTONIC_RAW);
    void *at = ring->at;
    for (size_t i = 0; i < steps; i++)
        at = *(void *volatile *)at;
    ring->at = at;
    return ns_since(start, steps);
}

/* Programs use more than one word of a line, which leaves the core fewer lines to look ahead. */
static double sweep(struct ring *ring, size_t lines) {
    uint64_t start = th_system_ns(CLOCK_MONOTONIC_RAW);
    const volatile uint64_t *word = (const uint64_t *)ring->start;
    for (size_t i = 0; i < lines; i++, word += 8)
        (void)word[0], (void)word[2], (void)word[4], (void)word[6];
    return ns_since(start, lines);
}

static void flush(const struct ring *ring) {
#ifdef __x86_64__
    for (size_t i = 0; i < ring->count; i++)
        __builtin_ia32_clflush(line_of(ring, i));
    __builtin_ia32_mfence();
#else
    (void)ring;
#endif
}

static double best_ns(double (*trial)(struct ring *, size_t), struct ring ring, size_t steps,
                      bool is_flushed) {
    double best = 1e9;
    for (int i = 0; i < TRIALS; i++) {
        if (is_flushed)
            flush(&ring);
        double ns = trial(&ring, steps);
        best = MIN(best, ns);
    }
    return best;
}

/* The sweeps leave the ring's start in the outermost cache that holds it all. Other guests evict a
 * line within milliseconds, so `earlier_steps` let some time pass. */
static double ring_ns(char *start, size_t lines, size_t spacing, size_t earlier_steps) {
    struct ring ring = ring_make(start, lines, spacing);
    for (int i = 0; i < 3 && spacing == TR_LINE_BYTES; i++)
        sweep(&ring, lines);
    follow(&ring, earlier_steps);
    return best_ns(follow, ring, STEPS, false);
}

static uint16_t cycles_of(double ns) {
    return (uint16_t)MIN(MAX(ns * th_clock_core_ghz() + 0.5, 1), 4000);
}

static size_t power_of_two_from(size_t least) {
    return least > 1 ? (size_t)2 << (63 - __builtin_clzl(least - 1)) : 1;
}

/* Takes the share of a ring's steps that hit to be the share of it that is kept. 0 for all. A guest
 * is trusted with no more than has been tried. */
static uint32_t kept_lines(char *start, size_t lines, size_t most, double llc_ns,
                           double memory_ns) {
    for (; lines <= MIN(most, BUFFER_BYTES / TR_LINE_BYTES); lines *= 2) {
        double hits =
            (memory_ns - ring_ns(start, lines, TR_LINE_BYTES, 1 << 16)) / (memory_ns - llc_ns);
        if (hits < 0.5)
            return (uint32_t)(lines / 4 * (hits < 0.2 ? 2 : 3));
    }
    return lines <= most && th_cpu_is_virtual() ? (uint32_t)(lines / 2) : 0;
}

static void measure_latencies(char *start, struct tr_geometry *geometry) {
    struct tr_memory_speed *speed = &geometry->core.memory, typical = *speed;
    size_t lines = MIN(power_of_two_from(geometry->of[TR_L2].lines * (size_t)3), 8 * MIB / 64);
    double llc_ns = ring_ns(start, lines, TR_LINE_BYTES, geometry->of[TR_L2].lines);
    double memory_ns = best_ns(follow, ring_make(start, STEPS, 2048), STEPS, true);
    speed->llc_latency = cycles_of(MIN(llc_ns, memory_ns));
    speed->memory_latency = cycles_of(memory_ns);
    speed->sharing_latency = cycles_of(llc_ns * typical.sharing_latency / typical.llc_latency);
    speed->llc_cycles_per_10_lines =
        cycles_of(10 * best_ns(sweep, (struct ring){.start = start}, lines, false));
    if (memory_ns > 1.5 * llc_ns)
        speed->llc_lines =
            kept_lines(start, 2 * lines, geometry->of[TR_LLC].lines, llc_ns, memory_ns);
}

static void measure_small_pages(char *start, struct tr_geometry *geometry) {
    enum { SWEPT_LINES = 4 * MIB / TR_LINE_BYTES };
    struct tr_memory_speed *speed = &geometry->core.memory;
    size_t pages = MIN(power_of_two_from(2 * (size_t)geometry->of[TR_DTLB].lines), 8192);
    double packed_ns = ring_ns(start, pages, TR_LINE_BYTES, 2 * pages);
    speed->walk_latency = cycles_of(ring_ns(start, pages, TR_PAGE_BYTES, 2 * pages) - packed_ns);
    struct ring ring = ring_make(start, SWEPT_LINES, TR_LINE_BYTES);
    speed->memory_cycles_per_10_lines = cycles_of(10 * best_ns(sweep, ring, SWEPT_LINES, true));
}

static int measure_in(int advice, void (*measure)(char *, struct tr_geometry *),
                      struct tr_geometry *geometry) {
    size_t bytes = BUFFER_BYTES + HUGE_PAGE;
    char *mapping = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED)
        return FAIL(ENOMEM, "there is no memory to measure it with");
    madvise(mapping, bytes, advice);
    measure(mapping + -(uintptr_t)mapping % HUGE_PAGE, geometry);
    munmap(mapping, bytes);
    return 0;
}

/* ---- The cache ---- */

#define CACHE_FORMAT                                                                               \
    "{ \"llc_lines\": %u, \"llc_latency\": %hu, \"memory_latency\": %hu, \"walk_latency\": %hu,\n" \
    "  \"sharing_latency\": %hu, \"llc_cycles_per_10_lines\": %hu,\n"                              \
    "  \"memory_cycles_per_10_lines\": %hu }\n"

static bool load(const struct th_peak_cache *cache, struct tr_geometry *geometry) {
    char text[PEAK_FILE_BYTES];
    struct tr_memory_speed speed;
    int end = 0;
    th_peak_cache_read(cache, text);
    /* NOLINTNEXTLINE(cert-err34-c): the model takes any figures */
    sscanf(text, CACHE_FORMAT "%n", &speed.llc_lines, &speed.llc_latency, &speed.memory_latency,
           &speed.walk_latency, &speed.sharing_latency, &speed.llc_cycles_per_10_lines,
           &speed.memory_cycles_per_10_lines, &end);
    if (end == 0 || text[end] || speed.llc_lines > geometry->of[TR_LLC].lines ||
        speed.llc_latency > speed.memory_latency || !speed.memory_cycles_per_10_lines)
        return false;
    geometry->core.memory = speed;
    geometry->core.is_measured = true;
    return true;
}

static int measure_and_save(const struct th_peak_cache *cache, struct tr_geometry geometry) {
    const struct tr_memory_speed *speed = &geometry.core.memory;
    char text[PEAK_FILE_BYTES];
    geometry.core.memory = tr_design_of(&geometry.core)->memory;
    int status = measure_in(MADV_HUGEPAGE, measure_latencies, &geometry)
                     ?: measure_in(MADV_NOHUGEPAGE, measure_small_pages, &geometry);
    snprintf(text, sizeof text, CACHE_FORMAT, speed->llc_lines, speed->llc_latency,
             speed->memory_latency, speed->walk_latency, speed->sharing_latency,
             speed->llc_cycles_per_10_lines, speed->memory_cycles_per_10_lines);
    return status ?: th_peak_cache_write(cache, text);
}

/* Another process may measure while we wait for our turn. */
static void find(struct tr_geometry *geometry, bool renews) {
    struct th_peak_cache cache;
    int setting = th_peak_setting();
    th_peak_cache_locate(&cache, "memory");
    if (!CAN_FLUSH || setting == PEAK_OFF || load(&cache, geometry) != renews ||
        setting != PEAK_AUTO || th_peak_is_slowed())
        return;
    int lock = th_peak_cache_lock(&cache);
    if (lock < 0 && lock != -ENOLCK && lock != -ENOSYS)
        return;
    if (renews || !load(&cache, geometry))
        measure_and_save(&cache, *geometry);
    load(&cache, geometry);
    if (lock >= 0)
        close(lock);
}

void th_memory_speed_find(struct tr_geometry *geometry) {
    find(geometry, false);
}

void th_memory_speed_renew(void) {
    struct th_model_choice machine = {0};
    th_cache_model_complete(&machine);
    find(&machine.geometry, true);
}
