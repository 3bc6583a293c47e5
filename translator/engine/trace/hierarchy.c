#include "trace/hierarchy.h"

#include <sys/mman.h>

#define OUTER_EVENTS                                                                               \
    (TR_SPAN(TR_L2_READS, TR_LLC_FETCH_MISSES) | TR_SPAN(TR_LOAD_STALLS, TR_FETCH_STALLS))
#define TLB_EVENTS (TR_SPAN(TR_DTLB_READ_MISSES, TR_DTLB_WRITE_MISSES) | TR_BIT(TR_LOAD_STALLS))

#define HEAD_BYTES roundup(sizeof(struct hierarchy), PAGE_BYTES)

struct hierarchy *hierarchy_new(const struct tr_geometry *geometry) {
    size_t bytes = HEAD_BYTES;
    for (size_t i = 0; i < TR_LEVELS; i++)
        bytes += geometry->of[i].lines * sizeof(uint64_t);
    struct hierarchy *hierarchy = map_pages(0, bytes, PROT_READ | PROT_WRITE);
    if (!hierarchy)
        return NULL;
    hierarchy->geometry = *geometry;
    hierarchy->bytes = bytes;
    uint64_t *lines = (uint64_t *)((char *)hierarchy + HEAD_BYTES);
    for (size_t i = 0; i < TR_LEVELS; lines += geometry->of[i++].lines) {
        struct tr_shape shape = geometry->of[i];
        hierarchy->levels[i] = (struct level){lines, shape.lines / shape.ways, shape.ways};
    }
    return hierarchy;
}

void hierarchy_free(struct hierarchy *hierarchy) {
    if (hierarchy)
        unmap_pages(hierarchy, hierarchy->bytes);
}

void hierarchy_prepare(struct hierarchy *hierarchy, uint32_t wanted) {
    if (wanted & TLB_EVENTS && !hierarchy->has_tlb)
        memset(hierarchy->newest_pages, 0, sizeof hierarchy->newest_pages);
    hierarchy->has_tlb |= (wanted & TLB_EVENTS) != 0;
    hierarchy->has_outer_caches |= (wanted & OUTER_EVENTS) != 0;
}

static inline uint64_t *set_of(const struct level *level, uint64_t line) {
    uint64_t sets = level->sets;
    return level->lines + (sets & (sets - 1) ? line % sets : line & (sets - 1)) * level->ways;
}

/* Makes the line the newest in its set. Returns whether it was there. */
static inline bool bring(const struct level *level, uint64_t *set, uint64_t line) {
    uint64_t carried = line;
    for (const uint64_t *end = set + level->ways; set < end; set++) {
        uint64_t found = *set;
        *set = carried;
        if (found == line)
            return true;
        carried = found;
    }
    return false;
}

static inline bool has_line(const struct level *level, uint64_t line) {
    return bring(level, set_of(level, line), line);
}

/* Returns the cycles that it takes. */
static unsigned fill_line(struct hierarchy *hierarchy, uint64_t line, enum use use,
                          uint64_t totals[TR_EVENTS]) {
    totals[TR_L2_READS + use]++;
    if (has_line(&hierarchy->levels[TR_L2], line))
        return TR_L2_STALL;
    totals[TR_L2_READ_MISSES + use]++;
    if (has_line(&hierarchy->levels[TR_LLC], line))
        return TR_LLC_STALL;
    totals[TR_LLC_READ_MISSES + use]++;
    return TR_MEMORY_STALL;
}

static inline bool use_line(struct hierarchy *hierarchy, uint64_t line, enum use use,
                            uint64_t totals[TR_EVENTS]) {
    const struct level *level = &hierarchy->levels[use == USE_FETCH ? TR_L1I : TR_L1D];
    uint64_t *set = set_of(level, line);
    hierarchy->newest_lines[*set % FILTER_SLOTS] = 0;
    hierarchy->newest_lines[line % FILTER_SLOTS] = line * TR_LINE_BYTES;
    if (bring(level, set, line))
        return true;
    if (hierarchy->has_outer_caches) {
        unsigned cycles = fill_line(hierarchy, line & ~(FETCH_MARK / TR_LINE_BYTES), use, totals);
        if (use != USE_WRITE)
            totals[use == USE_READ ? TR_LOAD_STALLS : TR_FETCH_STALLS] += cycles;
    }
    return false;
}

static inline bool use_page(struct hierarchy *hierarchy, uint64_t page, enum use use) {
    uint64_t *newest = &hierarchy->newest_pages[page % FILTER_SLOTS];
    bool is_hit = *newest == page * TR_PAGE_BYTES || use == USE_FETCH || !hierarchy->has_tlb;
    if (!is_hit) {
        const struct level *level = &hierarchy->levels[TR_DTLB];
        uint64_t *set = set_of(level, page);
        hierarchy->newest_pages[*set % FILTER_SLOTS] = 0;
        is_hit = bring(level, set, page);
    }
    *newest = page * TR_PAGE_BYTES;
    return is_hit;
}

/* An access that straddles lines or pages brings them all, and is one miss if any was missing. */
void hierarchy_use(struct hierarchy *hierarchy, uint64_t address, unsigned bytes, enum use use,
                   uint64_t totals[TR_EVENTS]) {
    uint64_t last = address + bytes - 1;
    bool has_lines = true, has_pages = use_page(hierarchy, address / TR_PAGE_BYTES, use);
    for (uint64_t line = address / TR_LINE_BYTES; line <= last / TR_LINE_BYTES; line++)
        has_lines &= use_line(hierarchy, line, use, totals);
    if ((address ^ last) >= TR_LINE_BYTES) {
        totals[TR_STRADDLES] += use != USE_FETCH;
        has_pages &= use_page(hierarchy, last / TR_PAGE_BYTES, use);
    }
    if (!has_lines)
        totals[TR_L1D_READ_MISSES + use]++;
    if (!has_pages) {
        totals[TR_DTLB_READ_MISSES + use]++;
        totals[TR_LOAD_STALLS] += use == USE_READ ? TR_WALK_STALL : 0;
    }
}

static void remove_line(const struct level *level, uint64_t line) {
    uint64_t *set = set_of(level, line), *end = set + level->ways, *kept = set;
    for (; set < end; set++)
        if (*set != line)
            *kept++ = *set;
    if (kept < end)
        *kept = 0;
}

void hierarchy_evict(struct hierarchy *hierarchy, uint64_t address) {
    uint64_t line = address / TR_LINE_BYTES;
    hierarchy->newest_lines[line % FILTER_SLOTS] = 0;
    for (enum tr_level level = TR_L1D; level <= TR_LLC; level++)
        remove_line(&hierarchy->levels[level],
                    line | (level == TR_L1I ? FETCH_MARK / TR_LINE_BYTES : 0));
}

void hierarchy_flush(struct hierarchy *hierarchy) {
    memset(hierarchy->newest_lines, 0, sizeof hierarchy->newest_lines);
    memset(hierarchy->newest_pages, 0, sizeof hierarchy->newest_pages);
    memset((char *)hierarchy + HEAD_BYTES, 0, hierarchy->bytes - HEAD_BYTES);
}

void hierarchy_pollute(struct hierarchy *hierarchy, uint64_t bytes) {
    uint64_t uncounted[TR_EVENTS] = {0}, start = UINT64_C(1) << ADDRESS_BITS;
    for (uint64_t offset = 0; offset < bytes; offset += TR_LINE_BYTES)
        hierarchy_use(hierarchy, start + offset, 1, USE_READ, uncounted);
}
