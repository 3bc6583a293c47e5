/* When a modelled core gets its data and code.
 *
 * Each line on its way has a time of arrival, and only so many misses and page walks are under way
 * at once. Each level also has a channel, which sends one line at a time. The prefetcher fills
 * nothing ahead: a miss that continues a stream is taken to have been asked for in good time, so it
 * waits for the channel alone. */
#include "models/memory.h"

#include <sys/mman.h>

enum { PAGE_LINES = TR_PAGE_BYTES / TR_LINE_BYTES, SECOND_TLB_CYCLES = 7, PREFETCH_LINES = 16 };

/* Keys that no address of the program's has. */
#define HUGE_PAGE_KEY (UINT64_C(1) << 56)
#define PAGE_TABLE_ADDRESS (UINT64_C(1) << 56)
#define POLLUTING_ADDRESS (UINT64_C(1) << 57)

/* In an arrival's moment: the line is known to be written back. */
enum { IS_DIRTY = LANES };

static unsigned lane_of(enum source source) {
    return source == FROM_RIVAL ? LANE(TR_CYCLES_SHARING) : LANE(TR_CYCLES_L2) + source - FROM_L2;
}

/* Latencies here are beyond that of level 1. */
static void set_speeds(struct memory *memory, const struct tr_memory_speed *speed) {
    const struct tr_design *design = memory->design;
    const unsigned latencies[SOURCES] = {0, design->l2_latency, speed->llc_latency,
                                         speed->memory_latency, speed->sharing_latency};
    const unsigned per_10_lines[SOURCES] = {
        10 * TR_LINE_BYTES / design->vector_bytes, 10U * design->l2_line_cycles,
        speed->llc_cycles_per_10_lines, speed->memory_cycles_per_10_lines,
        speed->memory_cycles_per_10_lines};
    for (enum source source = 0; source < SOURCES; source++) {
        memory->latencies[source] =
            (MAX(latencies[source], design->load_latency) - design->load_latency) * CYCLE;
        memory->line_times[source] = time_of(per_10_lines[source] * CYCLE / 10);
    }
    memory->walk_latency = speed->walk_latency * CYCLE;
}

bool memory_open(struct memory *memory, const struct tr_design *design,
                 const struct tr_geometry *geometry) {
    memory->design = design;
    const struct tr_shape *shapes = geometry->of;
    struct sets *all[] = {&memory->l1d,     &memory->l1i,       &memory->l2,
                          &memory->llc,     &memory->first_tlb, &memory->tlb,
                          &memory->decoded, &memory->targets,   &memory->near_targets};
    const struct tr_shape all_shapes[] = {
        shapes[TR_L1D],
        shapes[TR_L1I],
        shapes[TR_L2],
        {geometry->core.memory.llc_lines ?: shapes[TR_LLC].lines, MOST_SET_WAYS},
        {design->tlb_entries, design->tlb_entries / 8U},
        shapes[TR_DTLB],
        {design->decoded_lines, design->decoded_lines / 32U},
        {design->branch_targets, 12},
        {design->near_targets, 8}};
    for (size_t i = 0; i < LENGTH(all); i++) {
        *all[i] = sets_shaped(all_shapes[i]);
        memory->set_bytes += (size_t)all[i]->count * SET_BYTES;
    }
    char *tags = map_pages(0, memory->set_bytes, PROT_READ | PROT_WRITE);
    for (size_t i = 0; tags && i < LENGTH(all); tags += (size_t)all[i++]->count * SET_BYTES)
        all[i]->tags = (__m128i *)tags;
    set_speeds(memory, &geometry->core.memory);
    memory->knows_first_uses = !is_in_library();
    return tags && (memory->commons = commons_get());
}

void memory_close(struct memory *memory) {
    if (memory->l1d.tags)
        unmap_pages(memory->l1d.tags, memory->set_bytes);
}

/* --- The outer caches ------------------------------------------------------------------------- */

/* These go by physical address, so each page lies anywhere. Level 2 keeps a line's place within its
 * page, which is why a stride of a page reaches few of its sets. The last level hashes that too. */
struct places {
    uint32_t l2, llc;
};

INLINE struct places places_of(const struct memory *memory, uint64_t line) {
    uint32_t frame = (uint32_t)(mixed(line / PAGE_LINES) >> 33), within = line % PAGE_LINES;
    bool is_huge = is_in_huge_page(memory->commons, line * TR_LINE_BYTES);
    return (struct places){is_huge ? (uint32_t)line : frame * PAGE_LINES + within, frame + within};
}

/* The kernel has just cleared it. */
static __attribute__((noinline)) void bring_page(struct memory *memory, uint64_t page) {
    struct places first = places_of(memory, page * PAGE_LINES);
    for (uint32_t i = 0; i < PAGE_LINES; i++) {
        sets_bring(&memory->l2, first.l2 + i, page * PAGE_LINES + i);
        sets_bring(&memory->llc, first.llc + i, page * PAGE_LINES + i);
    }
}

INLINE enum source bring_line(struct memory *memory, uint64_t line, bool is_write) {
    struct places places = places_of(memory, line);
    if (sets_bring(&memory->l2, places.l2, line))
        return FROM_L2;
    memory->l2_misses++;
    if (sets_bring(&memory->llc, places.llc, line))
        return FROM_LLC;
    memory->outer_misses++;
    if (!memory->knows_first_uses || !use_page_first(memory->commons, line / PAGE_LINES) ||
        !is_write)
        return FROM_MEMORY;
    bring_page(memory, line / PAGE_LINES);
    return FROM_L2;
}

/* --- Translation ------------------------------------------------------------------------------ */

INLINE uint64_t page_key(const struct memory *memory, uint64_t address) {
    return is_in_huge_page(memory->commons, address) ? address / HUGE_PAGE_BYTES | HUGE_PAGE_KEY
                                                     : address / TR_PAGE_BYTES;
}

/* The last step of a walk reads the page's entry, through the caches. */
INLINE enum source walk(struct memory *memory, uint64_t key) {
    memory->walk_count++;
    return bring_line(memory, (PAGE_TABLE_ADDRESS + key * sizeof key) / TR_LINE_BYTES, false);
}

/* Returns when the translation is there. */
static moment translate_slowly(struct memory *memory, uint64_t key, moment ready) {
    if (sets_bring(&memory->tlb, (uint32_t)key, key))
        return ready + SECOND_TLB_CYCLES * CYCLE;
    struct memory_times *times = &memory->times;
    moment *walker = &times->walks[times->next_walk];
    times->next_walk = times->next_walk + 1 < memory->design->walks ? times->next_walk + 1 : 0;
    moment start = later(ready, *walker);
    *walker = start + memory->walk_latency;
    return *walker + memory->latencies[walk(memory, key)] - memory->latencies[FROM_L2];
}

/* --- Prefetching ------------------------------------------------------------------------------ */

enum { NEAR_LINES = 4, CONFIRMED_RUN = 2 };

static struct stream *stream_for(struct memory *memory, uint64_t line) {
    return &memory->streams[mixed(line / PAGE_LINES) >> 32 & (STREAMS - 1)];
}

static bool is_near(const struct stream *stream, uint64_t line) {
    return line - stream->line + NEAR_LINES <= 2 * NEAR_LINES;
}

/* Returns how far a stream has stepped to reach the line, or 0 if none has. Each page has one,
 * which may go on from the page before. */
static unsigned follow_stream(struct memory *memory, uint64_t line) {
    struct stream *stream = stream_for(memory, line), *from = stream;
    if (!is_near(from, line))
        from = stream_for(memory,
                          line % PAGE_LINES < NEAR_LINES ? line - NEAR_LINES : line + NEAR_LINES);
    int32_t step = is_near(from, line) ? (int32_t)(line - from->line) : 0;
    int32_t run = step > 0   ? MIN(MAX(from->run, 0), CONFIRMED_RUN) + 1
                  : step < 0 ? MAX(MIN(from->run, 0), -CONFIRMED_RUN) - 1
                             : 0;
    *stream = (struct stream){line, run};
    return run > CONFIRMED_RUN ? (unsigned)step : run < -CONFIRMED_RUN ? (unsigned)-step : 0;
}

/* Whether the instruction misses at a steady stride, which reaches an eighth of the sets or less.
 */
static bool has_conflicting_stride(struct memory *memory, uint64_t pc, uint64_t line) {
    struct stride *stride = &memory->strides[mixed(pc) >> 32 & (STRIDES - 1)];
    uint64_t step = line - stride->line;
    bool is_steady = step == stride->step;
    *stride = (struct stride){line, step};
    return is_steady && step && step % 8 == 0;
}

/* --- Accesses --------------------------------------------------------------------------------- */

INLINE struct arrival *arrival_for(struct memory *memory, uint64_t line) {
    return &memory->times.arrivals[line * UINT64_C(0x9e3779b97f4a7c15) >> 40 & (ARRIVALS - 1)];
}

/* Requests come in the program's order, not in that of their times. So a channel goes by the clock
 * of dispatch, or one late request would hold up all that follow it. */
static moment send(struct memory *memory, enum source source, moment earliest, unsigned lines) {
    moment *channel = &memory->times.channels[source];
    return *channel = later(*channel, earliest) + lines * memory->line_times[source];
}

/* A line that came from memory has to go back. That takes less of the channel than a read. */
static void write_back(struct memory *memory, struct arrival *arrival, struct payer payer) {
    if (blamed_lane(arrival->at) != lane_of(FROM_MEMORY) || arrival->at & IS_DIRTY)
        return;
    arrival->at |= IS_DIRTY;
    memory->times.channels[FROM_MEMORY] += time_of(memory->line_times[FROM_MEMORY] / 4);
    pay(payer, LANE(TR_TRAFFIC_BYTES), (uint64_t)TR_LINE_BYTES * ONE);
}

/* Returns when the miss could start. */
static moment fill(struct memory *memory, const struct request *request, enum source source,
                   moment translated, struct payer payer) {
    struct memory_times *times = &memory->times;
    uint64_t line = request->address / TR_LINE_BYTES;
    unsigned step = follow_stream(memory, line);
    moment start = translated, at, now = time_of(request->now);
    if (step) {
        moment lead = PREFETCH_LINES * memory->line_times[source];
        at = send(memory, source, now - MIN(lead, now), source == FROM_L2 ? 1 : MIN(step, 2));
    } else {
        moment *buffer = &times->misses[times->next_miss];
        times->next_miss = times->next_miss + 1 < memory->design->misses ? times->next_miss + 1 : 0;
        start = later(translated, *buffer);
        *buffer = at = later(start + memory->latencies[source], send(memory, source, now, 1));
    }
    *arrival_for(memory, line) = (struct arrival){line, time_of(at) | lane_of(source)};
    pay(payer, LANE(TR_FILLS), ONE);
    if (step || request->is_hint)
        pay(payer, LANE(TR_PREFETCHED_FILLS), ONE);
    if (has_conflicting_stride(memory, request->pc, line))
        pay(payer, LANE(TR_CONFLICTING_FILLS), ONE);
    if (source == FROM_MEMORY)
        pay(payer, LANE(TR_TRAFFIC_BYTES), (uint64_t)TR_LINE_BYTES * ONE);
    return start;
}

static void note_contention(struct memory *memory, const struct request *request,
                            struct rival rival) {
    struct contention *at = memory->contentions, *end = at + memory->contention_count;
    while (at < end && (at->pc != request->pc || at->address != request->address))
        at++;
    if (at < end)
        at->count++;
    else if (memory->contention_count < CONTENTIONS)
        memory->contentions[memory->contention_count++] =
            (struct contention){request->pc, request->address, 1, rival};
}

/* Whether another thread has taken the line away. One that keeps writing it does so each time that
 * its request has had time to come, but no more often than it writes. */
static bool is_taken(struct memory *memory, const struct request *request, moment needed) {
    uint64_t line = request->address / TR_LINE_BYTES;
    struct rival rival = commons_use_line(memory->commons, memory->thread, request->address,
                                          request->is_write, request->pc);
    if (!rival.has_written && !rival.writes)
        return false;
    struct claim *claim = &memory->times.claims[line % CLAIMS];
    if (claim->line == line &&
        (needed < claim->until || memory->instructions < claim->until_instruction))
        return false;
    *claim = (struct claim){
        line, memory->instructions + (rival.writes ? EPOCH_INSTRUCTIONS / rival.writes : 0),
        needed + memory->latencies[FROM_RIVAL] * 5 / 4};
    if (rival.writes)
        note_contention(memory, request, rival);
    return true;
}

/* Such stores gather in a buffer, and go to memory as a whole line. */
static moment write_around(struct memory *memory, const struct request *request,
                           struct payer payer) {
    uint64_t line = request->address / TR_LINE_BYTES;
    struct arrival *arrival = arrival_for(memory, line);
    if (arrival->line != line) {
        moment at = send(memory, FROM_MEMORY, time_of(request->now), 1);
        *arrival = (struct arrival){line, at | IS_DIRTY | lane_of(FROM_MEMORY)};
        pay(payer, LANE(TR_TRAFFIC_BYTES), (uint64_t)TR_LINE_BYTES * ONE);
        memory_evict(memory, request->address);
    }
    return delay(request->ready, arrival->at, lane_of(FROM_MEMORY));
}

/* A hint waits only until its miss can start. A stream's prefetcher translates ahead too. */
struct answer memory_access(struct memory *memory, const struct request *request,
                            struct payer payer) {
    if (request->bypasses_caches)
        return (struct answer){write_around(memory, request, payer), 0};
    uint64_t line = request->address / TR_LINE_BYTES, key = page_key(memory, request->address);
    moment ready = time_of(request->ready), translated = ready;
    if (!sets_use(&memory->first_tlb, (uint32_t)key, key))
        translated = translate_slowly(memory, key, ready);
    enum source source = sets_use(&memory->l1d, (uint32_t)line, line)
                             ? FROM_L1
                             : bring_line(memory, line, request->is_write);
    moment needed = request->is_write ? later(translated, request->committed) : translated;
    if (memory->commons->thread_count > 1 && is_taken(memory, request, needed) && source <= FROM_L2)
        source = FROM_RIVAL;
    moment start =
        source ? fill(memory, request, source, source == FROM_RIVAL ? needed : translated, payer)
               : translated;
    struct arrival *arrival = arrival_for(memory, line);
    moment at = delay(request->ready, translated, LANE(TR_CYCLES_TLB));
    if (arrival->line != line)
        return (struct answer){at, 0};
    if (request->is_write)
        write_back(memory, arrival, payer);
    moment until = request->is_hint ? start : time_of(arrival->at);
    if (until <= translated)
        return (struct answer){at, 0};
    return (struct answer){delay(request->ready, until, blamed_lane(arrival->at)),
                           translated - ready};
}

void memory_warm(struct memory *memory, uint64_t address, bool is_write) {
    uint64_t line = address / TR_LINE_BYTES, key = page_key(memory, address);
    if (!sets_use(&memory->first_tlb, (uint32_t)key, key) &&
        !sets_bring(&memory->tlb, (uint32_t)key, key))
        walk(memory, key);
    if (!sets_use(&memory->l1d, (uint32_t)line, line)) {
        bring_line(memory, line, is_write);
        follow_stream(memory, line);
    }
}

moment memory_fetch(struct memory *memory, uint64_t pc) {
    uint64_t line = pc / TR_LINE_BYTES;
    return sets_use(&memory->l1i, (uint32_t)line, line)
               ? 0
               : memory->latencies[bring_line(memory, line, false)];
}

/* Whole lines are written without being read. */
uint64_t memory_sweep(struct memory *memory, struct tr_range range, bool is_write,
                      moment times[SOURCES]) {
    uint64_t traffic = 0;
    for (uint64_t line = range.start / TR_LINE_BYTES; line * TR_LINE_BYTES < range.end; line++) {
        enum source source = sets_bring(&memory->l1d, (uint32_t)line, line)
                                 ? FROM_L1
                                 : bring_line(memory, line, is_write);
        times[source] += memory->line_times[source];
        traffic += source == FROM_MEMORY ? TR_LINE_BYTES : 0;
    }
    return traffic;
}

/* --- Between windows -------------------------------------------------------------------------- */

void memory_pass(struct memory *memory, const uint64_t *entries, size_t count) {
    for (const uint64_t *entry = entries; entry < entries + count; entry++) {
        if (kind_in(*entry) == ENTRY_BLOCK)
            continue;
        uint64_t address = address_in(*entry), key = page_key(memory, address);
        uint32_t *recent = &memory->recent_pages[key % RECENT_PAGES];
        if (*recent != (uint32_t)key && !sets_bring(&memory->tlb, *recent = (uint32_t)key, key))
            walk(memory, key);
        bring_line(memory, address / TR_LINE_BYTES, use_in(*entry) == USE_WRITE);
    }
}

/* Level 2 does not see a line while it is recent, and must not lose it for that. */
void memory_refresh(struct memory *memory) {
    if (memory->l2_misses < memory->forgets_at)
        return;
    memory->forgets_at =
        memory->l2_misses + MAX(memory->l2.count * (memory->l2.last_way + 1) / 4, RECENT_LINES);
    memset(memory->recent_lines, 0, sizeof memory->recent_lines);
    memset(memory->recent_pages, 0, sizeof memory->recent_pages);
}

void memory_pass_code(struct memory *memory, uint64_t pc) {
    bring_line(memory, pc / TR_LINE_BYTES, false);
}

void memory_evict(struct memory *memory, uint64_t address) {
    uint64_t line = address / TR_LINE_BYTES;
    struct places places = places_of(memory, line);
    sets_remove(&memory->l1d, (uint32_t)line, line);
    sets_remove(&memory->l2, places.l2, line);
    sets_remove(&memory->llc, places.llc, line);
    memory->recent_lines[line % RECENT_LINES] = 0;
}

/* The sets of branch targets come last, and stay. */
void memory_flush(struct memory *memory) {
    memset(memory->l1d.tags, 0, (size_t)((char *)memory->targets.tags - (char *)memory->l1d.tags));
    memset(memory->recent_lines, 0, sizeof memory->recent_lines);
    memset(memory->recent_pages, 0, sizeof memory->recent_pages);
}

void memory_pollute(struct memory *memory, uint64_t bytes) {
    moment uncounted[SOURCES] = {0};
    memory_sweep(memory, (struct tr_range){POLLUTING_ADDRESS, POLLUTING_ADDRESS + bytes}, false,
                 uncounted);
    for (uint64_t key = POLLUTING_ADDRESS; key < POLLUTING_ADDRESS + bytes / TR_PAGE_BYTES; key++) {
        sets_bring(&memory->first_tlb, (uint32_t)key, key);
        sets_bring(&memory->tlb, (uint32_t)key, key);
    }
}
