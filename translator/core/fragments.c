/* Building fragments, and recording the traces that hot ones are built from.
 *
 * A fragment is emitted in one pass: each block's checks, counting and body, and then the ways out
 * that they need. Other threads see none of it until it is published. First-tier code has probes,
 * which start a recording of where branches go; the blocks that prove hot are then built again as
 * traces. */
#include "core/fragments.h"

#include "core/cache.h"
#include "core/jit.h"
#include "core/kept.h"
#include "x86/body.h"
#include "x86/links.h"

/* --- Building --------------------------------------------------------------------------------- */

enum { FRAGMENT_INSTRUCTIONS = 96 };

struct fragment {
    struct emitter emitter;
    struct code_range range;
    enum tier tier;
    uint32_t jit_number;
    size_t block_count, instruction_count, call_count, lookup_entry_count;
    /* Other threads may use these only once the fragment is whole. */
    struct entrance {
        uint64_t pc;
        uint8_t *code; /* NULL for a copy, or a call that is not shared */
    } blocks[FRAGMENT_BLOCKS], lookup_entries[FRAGMENT_BLOCKS + 1], calls[FRAGMENT_BLOCKS];
};

/* Too large for a thread's stack, and only used under the lock. */
static struct source_block source;

static const struct instruction *last_instruction(void) {
    return &source.instructions[source.count - 1];
}

static void offer(const struct fragment *fragment, uint64_t pc) {
    if (fragment->range.is_generated)
        jit_offer(pc);
}

static void add_lookup_entry(struct fragment *fragment, uint64_t pc) {
    ASSERT(fragment->lookup_entry_count < LENGTH(fragment->lookup_entries));
    fragment->lookup_entries[fragment->lookup_entry_count++] =
        (struct entrance){pc, emit_lookup_entry(&fragment->emitter, pc)};
    offer(fragment, pc);
}

/* A trace takes a call over from the first tier, which then jumps to it. */
static const uint8_t *call_to_share(const struct fragment *fragment, const struct block *block) {
    for (size_t i = 0; i < fragment->call_count; i++)
        if (fragment->calls[i].pc == block->pc)
            return fragment->calls[i].code;
    bool takes_over = fragment->tier == TIER_HOT && !block->has_hot_call &&
                      can_divert(block->call, fragment->emitter.at);
    return takes_over ? NULL : block->call;
}

/* Blocks must be thrown away together, and weigh their call alike: one that was read from another
 * range may differ on whether it skips the procedure linkage table. */
static bool may_share(const struct code_range *range, const struct block *block,
                      const struct instruction *call) {
    return !(range->is_generated && range->end - range->start > PAGE_BYTES) &&
           (!block->call || block->has_indirect_call == call->is_indirect);
}

/* The JIT fragment that has the call may not have run since that was changed. */
static bool has_stale_call(const struct block *block, const struct instruction *call) {
    return block->call_bytes &&
           memcmp(cache_metadata(block->call_bytes), call->bytes, call->length) != 0;
}

/* A return is predicted only if it lands just after the call that was really made, and an address
 * has one lookup entry in use. So blocks that overlap share their call. */
static bool emit_shared_call(struct fragment *fragment, const struct instruction *call) {
    struct emitter *emitter = &fragment->emitter;
    struct block *block = block_get(call->pc);
    if (has_stale_call(block, call))
        block->call = NULL;
    bool shares = may_share(&fragment->range, block, call);
    const uint8_t *shared =
        shares && fragment->tier != TIER_RECORDING ? call_to_share(fragment, block) : NULL;
    if (shared) {
        if (fragment->range.may_change)
            jit_borrow_call();
        emit_jump(emitter, shared);
        draft_note_shared_call(emitter, block, shared);
        return false;
    }
    fragment->calls[fragment->call_count++] =
        (struct entrance){call->pc, shares ? emitter->at : NULL};
    if (shares)
        block->has_indirect_call = call->is_indirect;
    if (shares && fragment->range.may_change) {
        block->call_bytes = cache_add_metadata(call->bytes, sizeof call->bytes);
        jit_lend_call();
    }
    offer(fragment, call->pc);
    emit_block_call(emitter, call);
    if (fragment->tier == TIER_RECORDING)
        return false;
    add_lookup_entry(fragment, end_of(call));
    return true;
}

static bool can_be_hot(const struct code_range *range) {
    return makes_traces() && !range->is_generated;
}

/* Returns whether the code goes on to the next instruction. Where a block's only cost is its entry
 * in the event buffer, the turns of a hot loop share one. */
static bool add_block(struct fragment *fragment, uint64_t pc, bool is_entrance) {
    if (logs_traces() && fragment->tier == TIER_HOT)
        unroll_block(&source);
    struct block_options options = {
        .is_entrance = is_entrance,
        .may_unroll =
            fragment->tier != TIER_RECORDING && !fragment->range.may_change && !logs_traces(),
        .may_probe =
            fragment->tier == TIER_FIRST && can_be_hot(&fragment->range) && !is_uncounted(pc),
    };
    bool goes_on = emit_block(&fragment->emitter, &source, &fragment->range, options);
    return last_instruction()->kind == KIND_CALL ? emit_shared_call(fragment, last_instruction())
                                                 : goes_on;
}

static bool may_extend(const struct fragment *fragment, uint64_t pc, bool is_entrance) {
    const struct block *block = is_entrance ? block_find(pc) : NULL;
    bool is_wanted = fragment->tier == TIER_HOT
                         ? block && block_is_warm(block) && !block->is_hot && !block->is_jumped_to
                         : !(block && block->code);
    for (size_t i = 0; i < fragment->block_count; i++)
        is_wanted &= fragment->blocks[i].pc != pc || !is_entrance;
    if (fragment->range.is_generated)
        is_wanted &= !block_keeps_failing(block_find(fragment->blocks[0].pc)) &&
                     !block_keeps_failing(block_find(pc));
    return is_wanted && fragment->tier != TIER_RECORDING && last_instruction()->kind != KIND_TRAP &&
           fragment->block_count < FRAGMENT_BLOCKS &&
           fragment->instruction_count < FRAGMENT_INSTRUCTIONS;
}

static void read_next(const struct fragment *fragment, uint64_t pc) {
    if (fragment->range.may_change && makes_traces() && !engine.mode.flags &&
        !block_keeps_failing(block_find(pc)))
        read_straight_trace(&source, &fragment->range, pc);
    else
        (fragment->tier == TIER_HOT ? read_trace : read_block)(&source, &fragment->range, pc);
}

/* The first block has been read. Code that logs is shorter where it is known what ran before, so
 * there a block that is fallen into is a copy that no other code can enter. */
static void emit_blocks(struct fragment *fragment, uint64_t pc) {
    struct emitter *emitter = &fragment->emitter;
    bool is_entrance = true, follows_lookup_entry;
    do {
        emit_note_clean(emitter, pc);
        ASSERT(fragment->block_count < FRAGMENT_BLOCKS && source.count > 0);
        fragment->blocks[fragment->block_count++] =
            (struct entrance){pc, is_entrance ? emitter->at : NULL};
        if (is_entrance) {
            emitter->fetched = (struct tr_range){0};
            offer(fragment, pc);
        }
        fragment->instruction_count += source.count;
        if (!add_block(fragment, pc, is_entrance))
            return;
        pc = end_of(last_instruction());
        follows_lookup_entry = last_instruction()->kind == KIND_CALL;
        is_entrance = !logs_all_blocks() || logs_traces() || follows_lookup_entry;
        if (!may_extend(fragment, pc, is_entrance))
            break;
        read_next(fragment, pc);
    } while (source.count > 0);
    if (follows_lookup_entry)
        emit_lookup_entry_exit(emitter, pc);
    else
        emit_branch(emitter, ALWAYS, pc);
}

static void finish(struct fragment *fragment) {
    emit_deferred(&fragment->emitter, &fragment->range, fragment->jit_number);
    struct arena *arena = fragment->emitter.arena;
    ASSERT(fragment->emitter.at <= arena->next + FRAGMENT_CODE_BYTES);
    arena->next = (uint8_t *)roundup((uint64_t)fragment->emitter.at, 16);
    ASSERT(arena->next <= arena->stubs);
}

static void publish_call(const struct fragment *fragment, const struct entrance *call) {
    struct block *block = block_get(call->pc);
    if (block->call && fragment->tier == TIER_HOT)
        divert(block->call, call->code);
    block->call = call->code;
    draft_note(RELOCATE_CALL, call->code, call->pc, block->has_indirect_call);
    block->has_hot_call = fragment->tier == TIER_HOT;
}

static void publish(const struct fragment *fragment) {
    for (const struct entrance *at = fragment->blocks;
         at < fragment->blocks + fragment->block_count; at++) {
        if (at->code) {
            struct block *block = block_get(at->pc);
            links_point(block, at->code);
            draft_note(RELOCATE_BLOCK, at->code, at->pc, false);
            block->is_hot = fragment->tier == TIER_HOT;
        }
    }
    for (size_t i = 0; i < fragment->lookup_entry_count; i++)
        lookup_entry_publish(block_get(fragment->lookup_entries[i].pc),
                             fragment->lookup_entries[i].code);
    for (size_t i = 0; i < fragment->call_count; i++)
        if (fragment->calls[i].code)
            publish_call(fragment, &fragment->calls[i]);
    if (fragment->range.is_generated)
        jit_end(fragment->range.end);
    kept_end(&fragment->emitter);
}

/* NULL without memory. */
static struct fragment *begin(uint64_t pc, enum tier tier) {
    static struct fragment fragment;
    struct arena *arena = cache_make_room(pc);
    if (!arena)
        return NULL;
    fragment.emitter =
        (struct emitter){.arena = arena, .at = arena->next, .is_unlinked = tier == TIER_RECORDING};
    fragment.range = (struct code_range){0};
    fragment.tier = tier;
    fragment.block_count = fragment.instruction_count = fragment.call_count =
        fragment.lookup_entry_count = 0;
    return &fragment;
}

static struct translation emit_fragment(struct fragment *fragment, uint64_t pc,
                                        bool needs_lookup_entry) {
    read_next(fragment, pc);
    if (source.count == 0)
        return (struct translation){.obstacle = source.obstacle};
    if (fragment->range.is_generated)
        fragment->jit_number = jit_begin(fragment->emitter.arena, pc);
    if (needs_lookup_entry)
        add_lookup_entry(fragment, pc);
    emit_blocks(fragment, pc);
    finish(fragment);
    if (fragment->tier != TIER_RECORDING)
        publish(fragment);
    return (struct translation){.code = fragment->blocks[0].code, .last = last_instruction()};
}

struct translation fragment_make(struct thread *thread, uint64_t pc, enum tier tier,
                                 bool needs_lookup_entry) {
    ASSERT(engine_is_locked());
    struct fragment *fragment = begin(pc, tier);
    if (fragment && !mappings_find(pc, &fragment->range))
        return (struct translation){.obstacle = KIND_CUT_OFF};
    if (!fragment || (tier != TIER_FIRST && !can_be_hot(&fragment->range)) ||
        (fragment->range.is_generated && !page_get(pc)))
        return (struct translation){.obstacle = KIND_PLAIN};
    if (tier == TIER_FIRST && kept_load(fragment->emitter.arena, &fragment->range, pc))
        return (struct translation){.has_loaded = true};
    if (tier == TIER_FIRST && fragment->range.inode)
        kept_begin(&fragment->emitter, pc);
    uint64_t thread_pointer = decoder_begin(thread);
    struct translation made = emit_fragment(fragment, pc, needs_lookup_entry);
    draft_refuse(); /* if there was nothing to publish */
    decoder_end(thread_pointer);
    return made;
}

/* It jumps to whatever code the block has, so it need never be thrown away. */
bool fragment_make_lookup_entry(uint64_t pc) {
    struct fragment *fragment = begin(pc, TIER_FIRST);
    if (!fragment)
        return false;
    kept_begin(&fragment->emitter, pc);
    add_lookup_entry(fragment, pc);
    emit_lookup_entry_exit(&fragment->emitter, pc);
    finish(fragment);
    publish(fragment);
    return true;
}

/* --- Trace recording -------------------------------------------------------------------------- */

enum { RECORDING_BLOCKS = 8192 };

/* A probe comes once in 65,536 runs, which take a millisecond or two. Each recording is paid for in
 * probes before the next, so that a program with no hot spots loses only a few percent. */
enum { PROBES_PER_RECORDING = 6, LINKS_PER_PROBE = 64 };
static int64_t credit;

struct recorded_block {
    const uint8_t *code;
    uint64_t branch, target, next; /* if it ends in a conditional branch */
    uint64_t head;                 /* where it goes, if it is a call or may close a loop */
    bool goes_anywhere;            /* by an indirect jump or call */
};

/* One thread records at a time. */
static struct {
    const struct thread *thread;
    uint64_t generation;
    uint32_t links_before;
    struct recorded_block last;
    size_t count;
    uint64_t visited[RECORDING_BLOCKS];
} recording;

void recording_note_probe(struct thread *thread) {
    if (recording.thread == thread || ++credit < PROBES_PER_RECORDING)
        return;
    credit = 0;
    recording.links_before = links_made();
    recording.thread = thread;
    recording.generation = cache_generation();
    recording.last = (struct recorded_block){0};
    recording.count = 0;
}

/* Some hot blocks never start a trace, so the wait grows while recordings make nothing new. */
enum { LEAST_BUFFERS = 16, MOST_BUFFERS = 1 << 14 };
static uint32_t buffers_per_probe = LEAST_BUFFERS;

bool recording_is_due(const struct thread *thread) {
    static uint32_t buffers;
    return logs_traces() && makes_traces() && thread->cursor != NO_ROOM &&
           __atomic_add_fetch(&buffers, 1, __ATOMIC_RELAXED) %
                   __atomic_load_n(&buffers_per_probe, __ATOMIC_RELAXED) ==
               0;
}

static void note_yield(uint32_t links) {
    uint32_t wait = links < LINKS_PER_PROBE ? 2 * buffers_per_probe : buffers_per_probe / 2;
    __atomic_store_n(&buffers_per_probe, MIN(MAX(wait, LEAST_BUFFERS), MOST_BUFFERS),
                     __ATOMIC_RELAXED);
    credit -= links / LINKS_PER_PROBE;
}

/* A signal may have taken the thread elsewhere. */
static void note_way(const struct recorded_block *recorded, uint64_t pc) {
    struct block *branch = recorded->branch ? block_find(recorded->branch) : NULL;
    if (!branch || (pc != recorded->target && pc != recorded->next))
        return;
    if (++branch->outcomes[pc == recorded->target] == UINT8_MAX) {
        branch->outcomes[false] /= 2;
        branch->outcomes[true] /= 2;
    }
}

static bool has_not_flushed(void) {
    return recording.generation == cache_generation();
}

/* NULL for code that stays in the first tier. */
static struct block *block_for_recording(struct thread *thread, uint64_t pc) {
    struct block *block = block_find(pc);
    if (block && block->recorded)
        return block;
    struct translation made = fragment_make(thread, pc, TIER_RECORDING, false);
    if (!made.code)
        return NULL;
    struct recorded_block recorded = {.code = made.code,
                                      .goes_anywhere = made.last->is_indirect &&
                                                       made.last->kind >= KIND_JUMP &&
                                                       made.last->kind <= KIND_CALL};
    if (made.last->kind == KIND_CONDITIONAL) {
        recorded.branch = block_get(made.last->pc)->pc;
        recorded.target = made.last->target;
        recorded.next = end_of(made.last);
    }
    if (made.last->kind == KIND_CALL || made.last->target <= made.last->pc)
        recorded.head = made.last->target;
    block = block_get(pc);
    block->recorded = cache_add_metadata(&recorded, sizeof recorded);
    return block;
}

static void promote(struct thread *thread, uint64_t pc) {
    const struct block *block = block_find(pc);
    if (block && block_is_warm(block) && !block->is_hot)
        fragment_make(thread, pc, TIER_HOT, block->is_jumped_to);
}

/* Traces start at functions, loops and the targets of indirect jumps, and where other traces
 * lead. */
static void make_traces(struct thread *thread) {
    uint32_t link = links_made();
    for (size_t i = 0; i < recording.count && has_not_flushed(); i++) {
        const struct block *block = block_find(recording.visited[i]);
        if (block->is_head)
            promote(thread, block->pc);
        while (has_not_flushed() && link < links_made())
            promote(thread, link_target(++link));
    }
}

const uint8_t *recording_code(struct thread *thread) {
    const struct block *block = block_for_recording(thread, thread->pc);
    return block ? ((const struct recorded_block *)cache_metadata(block->recorded))->code : NULL;
}

const uint8_t *recording_next(struct thread *thread) {
    ASSERT(engine_is_locked());
    if (recording.thread != thread)
        return NULL;
    uint64_t pc = thread->pc;
    struct block *block = NULL;
    if (has_not_flushed() && recording.count < RECORDING_BLOCKS) {
        note_way(&recording.last, pc);
        block = block_for_recording(thread, pc);
    }
    if (!block || !has_not_flushed()) {
        recording.thread = NULL;
        make_traces(thread);
        if (has_not_flushed())
            note_yield(links_made() - recording.links_before);
        return NULL;
    }
    block->runs = (uint8_t)MIN(block->runs + 1, UINT8_MAX);
    block->is_jumped_to |= recording.last.goes_anywhere;
    block->is_head |= recording.last.goes_anywhere || pc == recording.last.head;
    recording.visited[recording.count++] = pc;
    recording.last = *(const struct recorded_block *)cache_metadata(block->recorded);
    return recording.last.code;
}
