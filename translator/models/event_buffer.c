/* The event buffer's entries, and their replay.
 *
 * The replay takes each entry in turn to the caches, the predictor or the frames, and takes the
 * samples that come due. Runs of plain accesses go to the caches in bulk, and so do runs of
 * branches to the predictor if only totals are wanted. */
#include "models/event_buffer.h"

#include "core/valgrind.h"
#include "models/analysis.h"
#include "models/windows.h"

/* Takes the samples that have come due, at the current instruction. */
static inline void settle(struct analysis *analysis, uint64_t data_address) {
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++) {
        int64_t past = (int64_t)(tr_sum_of(at->sampling.event, analysis->totals) - at->next_at);
        if (past < 0 || at->counts_down)
            continue;
        uint64_t count = past ? 1 + (uint64_t)past / at->sampling.period : 1;
        sampler_take(analysis, at, &(struct tr_sample){analysis->pc, data_address, count});
    }
}

void replay_samples_at(struct analysis *analysis, uint64_t pc, uint64_t data_address) {
    uint64_t current_pc = analysis->pc;
    analysis->pc = pc;
    settle(analysis, data_address);
    analysis->pc = current_pc;
}

/* `count` loads or stores of `moved` bytes in all, which touch no lines but those in the `bytes` at
 * `address`. */
struct touch {
    uint64_t address;
    unsigned bytes;
    enum use use;
    uint64_t count, moved;
};

/* The write of a modified operand always hits, as its read has just brought the line. */
static inline void replay_touch(struct analysis *analysis, struct touch touch) {
    if (analysis->hierarchy && touch.bytes)
        hierarchy_use(analysis->hierarchy, touch.address, touch.bytes,
                      touch.use == USE_MODIFY ? USE_READ : touch.use, analysis->totals);
    if (touch.use == USE_FETCH || analysis->sampler_count == 0)
        return;
    if (touch.use != USE_WRITE) {
        analysis->totals[TR_LOADS] += touch.count;
        analysis->totals[TR_LOAD_BYTES] += touch.moved;
    }
    if (touch.use != USE_READ) {
        analysis->totals[TR_STORES] += touch.count;
        analysis->totals[TR_STORE_BYTES] += touch.moved;
    }
    settle(analysis, touch.address);
}

/* Code that was translated before the core was modelled has no blocks. */
static inline void show_core(struct analysis *analysis, const uint64_t *entry, struct touch touch) {
    if (analysis->windows && analysis->block.entry && touch.bytes && !(touch.address & FETCH_MARK))
        windows_take_use(analysis->windows,
                         (struct use_of_memory){touch.address,
                                                (uint16_t)(entry - analysis->block.entry - 1),
                                                (uint16_t)touch.bytes, touch.use});
}

static inline void replay_access(struct analysis *analysis, const uint64_t *entry,
                                 struct touch touch) {
    show_core(analysis, entry, touch);
    replay_touch(analysis, touch);
}

static inline struct touch touch_in(uint64_t entry, uint64_t address) {
    unsigned bytes = bytes_in(entry);
    return (struct touch){address_in(address), bytes, use_in(entry), 1, bytes};
}

/* How many elements, from the one at `address` on, stay within its line; at least that one. */
static uint64_t elements_in_line(uint64_t address, unsigned bytes, bool is_backward) {
    unsigned offset = address % TR_LINE_BYTES;
    if (offset + bytes > TR_LINE_BYTES)
        return 1;
    return is_backward ? offset / bytes + 1 : (TR_LINE_BYTES - offset) / bytes;
}

/* For an instruction whose counts depend on its data. */
static void charge_elements(struct analysis *analysis, const uint64_t *entry, uint64_t elements) {
    if (analysis->exact)
        exact_charge_elements(analysis->exact, block_step_at(&analysis->block, entry), elements);
}

/* In pieces, so that source and destination take turns. */
static void show_core_string(struct analysis *analysis, unsigned detail,
                             const uint64_t *registers) {
    enum { PIECE_BYTES = 32 << 10 };
    size_t step = block_step_at(&analysis->block, registers - 1), which = !(detail & READS_SOURCE);
    uint64_t distance = registers[2 + which] - registers[which];
    uint64_t bytes = MIN(distance, -distance), back = bytes == distance ? 0 : bytes;
    for (uint64_t done = 0; done < bytes; done += PIECE_BYTES) {
        for (size_t i = which; i <= !!(detail & (READS_DESTINATION | WRITES_DESTINATION)); i++) {
            uint64_t start = address_in(registers[i] - back + done);
            windows_take_string(analysis, step,
                                (struct tr_range){start, start + MIN(bytes - done, PIECE_BYTES)},
                                i && detail & WRITES_DESTINATION);
        }
    }
}

static void replay_repeats(struct analysis *analysis, unsigned detail, const uint64_t *registers) {
    unsigned bytes = detail >> REPEATS_BITS;
    size_t first = detail & READS_SOURCE ? 0 : 1;
    size_t last = detail & (READS_DESTINATION | WRITES_DESTINATION) ? 1 : 0;
    enum use uses[] = {USE_READ, detail & WRITES_DESTINATION ? USE_WRITE : USE_READ};
    uint64_t at[] = {registers[0], registers[1]}, distance = registers[2 + first] - at[first];
    bool is_backward = (int64_t)distance < 0;
    uint64_t left = (is_backward ? -distance : distance) / bytes;
    charge_elements(analysis, registers - 1, left);
    if (analysis->windows && analysis->block.entry)
        show_core_string(analysis, detail, registers);
    for (uint64_t run; left && (analysis->hierarchy || analysis->sampler_count); left -= run) {
        run = MIN(elements_in_line(at[first], bytes, is_backward), left);
        run = MIN(elements_in_line(at[last], bytes, is_backward), run);
        for (size_t i = first; i <= last; i++) {
            replay_touch(analysis,
                         (struct touch){address_in(at[i]), bytes, uses[i], run, run * bytes});
            at[i] += is_backward ? -run * bytes : run * bytes;
        }
    }
}

static uint64_t active_lanes(uint64_t mask, unsigned count) {
    return mask << (64 - count) >> (64 - count);
}

static struct lanes lanes_in(const uint64_t *entry) {
    struct lanes lanes;
    __builtin_memcpy(&lanes, entry, sizeof lanes);
    return lanes;
}

static void replay_masked(struct analysis *analysis, const uint64_t *entry) {
    struct touch touch = touch_in(entry[0], entry[1]);
    uint64_t mask = active_lanes(entry[2], lanes_in(entry).count);
    if (lanes_in(entry).is_packed && mask)
        mask = active_lanes(UINT64_MAX, count_bits(mask));
    unsigned first = mask ? (unsigned)__builtin_ctzl(mask) : 0;
    unsigned end = mask ? 64 - (unsigned)__builtin_clzl(mask) : 0;
    touch.address += (uint64_t)first * touch.bytes;
    touch.moved *= count_bits(mask);
    touch.bytes *= end - first;
    replay_access(analysis, entry, touch);
}

static void replay_gather(struct analysis *analysis, const uint64_t *entry) {
    struct lanes lanes = lanes_in(entry);
    for (uint64_t mask = active_lanes(entry[2], lanes.count); mask; mask &= mask - 1) {
        int lane = __builtin_ctzl(mask);
        int64_t index = lanes.index_bytes == sizeof(int64_t) ? ((const int64_t *)&entry[3])[lane]
                                                             : ((const int32_t *)&entry[3])[lane];
        replay_access(analysis, entry,
                      touch_in(entry[0], entry[1] + (uint64_t)index * lanes.scale));
    }
}

/* The bit's number is signed, and as wide as the word that is accessed. */
static void replay_bit(struct analysis *analysis, const uint64_t *entry) {
    int64_t bytes = touch_in(entry[0], 0).bytes, unused_bits = 64 - 8 * bytes;
    int64_t bit = (int64_t)(entry[1] << unused_bits) >> unused_bits;
    replay_access(analysis, entry, touch_in(entry[0], entry[0] + (uint64_t)(bit >> 3 & -bytes)));
}

static void replay_hint(struct analysis *analysis, const uint64_t *entry) {
    uint64_t address = address_in(*entry);
    if (use_in(*entry) == USE_FETCH) {
        show_core(analysis, entry, (struct touch){address, 1, .use = USE_FETCH});
        return;
    }
    if (analysis->hierarchy)
        hierarchy_evict(analysis->hierarchy, address);
    if (analysis->windows)
        memory_evict(&analysis->windows->pipeline.memory, address);
}

static inline void replay_weight(struct analysis *analysis, unsigned detail, unsigned times) {
    analysis->totals[detail % (1 << EVENT_BITS)] += (uint64_t)(detail >> EVENT_BITS) * times;
    settle(analysis, 0);
}

static inline void replay_branch(struct analysis *analysis, const uint64_t *entry) {
    uint64_t pc = address_in(*entry), *totals = analysis->totals;
    bool predicts = analysis->wanted & TR_BRANCH_MISSES, is_taken = detail_in(*entry);
    totals[TR_BRANCHES_TAKEN] += is_taken;
    if (is_taken && analysis->exact)
        exact_charge(analysis->exact, block_step_at(&analysis->block, entry), TR_BRANCHES_TAKEN, 1);
    if (predicts && kind_in(*entry) == ENTRY_CONDITIONAL)
        totals[TR_CONDITIONAL_MISSES] += predictor_conditional(&analysis->predictor, pc, is_taken);
    else if (predicts)
        totals[TR_INDIRECT_MISSES] += predictor_indirect(&analysis->predictor, pc, entry[1]);
    settle(analysis, 0);
}

static inline void replay_stack(struct frames *frames, uint64_t entry) {
    if (detail_in(entry) == AFTER_RETURN)
        frames_return(frames, address_in(entry));
    else if (detail_in(entry) == AT_JUMP)
        frames_leave(frames, address_in(entry));
    else if (detail_in(entry) == BEFORE_LOAD)
        frames->loading_at = address_in(entry);
    else
        frames_load(frames, address_in(entry));
}

/* Only an exact profile has these. Returns its length in words. */
static size_t replay_amount(struct analysis *analysis, const uint64_t *entry) {
    if (detail_in(*entry) == ACTIVE_LANES) {
        charge_elements(analysis, entry,
                        count_bits(active_lanes(entry[1], (unsigned)address_in(*entry))));
        return 2;
    }
    exact_charge(analysis->exact, block_step_at(&analysis->block, entry),
                 (enum tr_event)detail_in(*entry), address_in(*entry));
    return 1;
}

static size_t replay_blocks_on_core(struct analysis *analysis, const uint64_t *entry) {
    bool is_alone = !analysis->hierarchy && !analysis->sampler_count;
    size_t count = is_alone ? windows_skip(analysis, entry) : 0;
    if (count)
        return count;
    windows_take_block(analysis, entry);
    analysis->block = (struct block_cursor){.entry = entry};
    return 1;
}

/* A sample in a block must have the stack as it was there. */
static inline void change_frames(struct analysis *analysis) {
    if (analysis->windows && analysis->windows->is_sampled)
        windows_finish_block(analysis);
}

/* An exact profile takes a run of blocks at once, if they have no other entries. */
static size_t replay_blocks(struct analysis *analysis, const uint64_t *entry) {
    if (analysis->windows)
        return replay_blocks_on_core(analysis, entry);
    size_t count = analysis->exact ? exact_run(analysis->exact, entry, NULL) : 1;
    analysis->block = (struct block_cursor){.entry = entry + count - 1};
    return count;
}

/* Returns its length in words. */
static inline size_t replay_entry(struct analysis *analysis, const uint64_t *entry) {
    switch (kind_in(*entry)) {
    case ENTRY_ACCESS:
        replay_access(analysis, entry, touch_in(*entry, *entry));
        return 1;
    case ENTRY_HINT:
        replay_hint(analysis, entry);
        return 1;
    case ENTRY_BIT:
        replay_bit(analysis, entry);
        return 2;
    case ENTRY_TABLE:
        replay_access(analysis, entry, touch_in(entry[0], entry[0] + (uint8_t)entry[1]));
        return 2;
    case ENTRY_REPEATS:
        replay_repeats(analysis, detail_in(*entry), entry + 1);
        return 5;
    case ENTRY_MASKED:
        replay_masked(analysis, entry);
        return 3;
    case ENTRY_GATHER:
        replay_gather(analysis, entry);
        return 3 + index_words(lanes_in(entry));
    case ENTRY_CONDITIONAL:
    case ENTRY_INDIRECT:
        replay_branch(analysis, entry);
        return 1 + (kind_in(*entry) == ENTRY_INDIRECT);
    case ENTRY_WEIGHT:
        analysis->pc = address_in(*entry);
        replay_weight(analysis, detail_in(*entry), 1);
        return 1;
    case ENTRY_LANE_WEIGHT:
        replay_weight(analysis, detail_in(*entry),
                      count_bits(active_lanes(entry[1], (unsigned)address_in(*entry))));
        return 2;
    case ENTRY_CALL:
        change_frames(analysis);
        frames_enter(&analysis->frames, address_in(*entry), entry[1]);
        return 2;
    case ENTRY_AMOUNT:
        return replay_amount(analysis, entry);
    case ENTRY_BLOCK:
        return replay_blocks(analysis, entry);
    default:
        change_frames(analysis);
        replay_stack(&analysis->frames, *entry);
        return 1;
    }
}

/* A hit is nothing to an exact profile, so it can take all the blocks between two misses at once.
 */
static const uint64_t *replay_hits(struct analysis *analysis, const uint64_t *entry) {
    struct passed_blocks blocks = {analysis->passed_blocks, NULL};
    entry = hierarchy_run_hits(analysis->hierarchy, entry, &blocks);
    if (blocks.last) {
        *blocks.end = 0;
        exact_run(analysis->exact, analysis->passed_blocks, NULL);
        analysis->block = (struct block_cursor){.entry = blocks.last};
    }
    return entry;
}

static bool samples_hits(const struct analysis *analysis) {
    for (size_t i = 0; i < analysis->sampler_count; i++)
        if (analysis->samplers[i].sampling.event.plus & TR_MEMORY_EVENTS)
            return true;
    return false;
}

/* Takes the branches out of a run of them and of accesses, with no branch that would often be
 * guessed wrong, and replays the two apart. Returns the first entry that is neither. */
static uint64_t *replay_apart(struct analysis *analysis, uint64_t *start) {
    uint64_t *entry = start, *accesses = start, *branches = analysis->passed_blocks;
    for (;; entry++) {
        uint64_t word = *branches = *accesses = *entry, is_access = kind_in(word) == ENTRY_ACCESS;
        accesses += is_access;
        branches += 1 - is_access;
        if (__builtin_expect(1U << kind_in(word) & (1 << ENTRY_ACCESS | 1 << ENTRY_CONDITIONAL), 1))
            continue;
        if (kind_in(word) != ENTRY_INDIRECT)
            break;
        *branches++ = *++entry;
    }
    hierarchy_run(analysis->hierarchy, start, false, analysis->totals);
    predictor_run(&analysis->predictor, analysis->passed_blocks, analysis->totals);
    return entry;
}

/* Where only totals are wanted, it does not matter which instruction has missed. */
static void replay_for_totals(struct analysis *analysis, uint64_t *entry, const uint64_t *end) {
    bool predicts = analysis->wanted & TR_BRANCH_MISSES;
    for (;; entry += replay_entry(analysis, entry)) {
        if (predicts && analysis->hierarchy)
            entry = replay_apart(analysis, entry);
        else if (predicts)
            entry += predictor_run(&analysis->predictor, entry, analysis->totals) - entry;
        else if (analysis->hierarchy)
            entry += hierarchy_run(analysis->hierarchy, entry, false, analysis->totals) - entry;
        if (entry == end)
            return;
    }
}

void replay(struct analysis *analysis, uint64_t *start, uint64_t *end) {
    ASSERT((uint64_t)end - (uint64_t)analysis->buffer <
           EVENT_BUFFER_BYTES + EVENT_BUFFER_SLACK_BYTES);
    struct hierarchy *hierarchy = samples_hits(analysis) ? NULL : analysis->hierarchy;
    *end = (uint64_t)tag_of(ENTRY_STACK, 0) << ADDRESS_BITS; /* any kind that ends a run */
    if (!analysis->exact && !analysis->windows && !analysis->sampler_count &&
        !emulates_callgrind()) {
        replay_for_totals(analysis, start, end);
        return;
    }
    bool charges_misses = analysis->exact && analysis->wanted & ~TR_CORE_EVENTS;
    bool stops_at_miss = charges_misses || analysis->sampler_count > 0;
    bool passes_blocks = hierarchy && analysis->exact && !analysis->sampler_count &&
                         !analysis->windows && !logs_only_blocks();
    for (const uint64_t *entry = start; entry < end;) {
        const uint64_t *unshown = entry;
        if (passes_blocks)
            entry = replay_hits(analysis, entry);
        else if (hierarchy && kind_in(*entry) == ENTRY_ACCESS)
            entry = hierarchy_run(hierarchy, entry, stops_at_miss, analysis->totals);
        for (; analysis->windows && unshown < entry; unshown++)
            show_core(analysis, unshown, touch_in(*unshown, *unshown));
        if (entry == end)
            return;
        size_t words = replay_entry(analysis, entry);
        if (charges_misses && kind_in(*entry) != ENTRY_BLOCK)
            exact_charge_misses(analysis->exact, analysis->totals, &analysis->block, entry);
        entry += words;
    }
}
