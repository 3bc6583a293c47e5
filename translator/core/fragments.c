/* Building fragments.
 *
 * A fragment is emitted in one pass: each block's checks, counting and body, and then the ways out
 * that they need. Other threads see none of it until it is published. First-tier code has probes,
 * which start a recording (core/recording.h); the blocks that prove hot are then built again as
 * traces. */
#include "core/fragments.h"

#include "core/cache.h"
#include "core/jit.h"
#include "core/kept.h"
#include "core/traces.h"
#include "x86/body.h"
#include "x86/links.h"

enum { FRAGMENT_INSTRUCTIONS = 96 };

struct fragment {
    struct emitter emitter;
    struct code_range range;
    enum tier tier;
    uint32_t jit_number;
    uint32_t leader; /* the number of its first trace */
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
    bool takes_over = fragment->tier == TIER_HOT &&
                      (!block->hot_call || trace_is_stale(block->hot_call)) &&
                      can_divert(block->call, fragment->emitter.at);
    return takes_over ? NULL : block->call;
}

/* As `struct block` has it, for the call that is about to be emitted. */
static uint8_t call_words_of(const struct fragment *fragment) {
    return (uint8_t)(1 - fragment->emitter.now.buffer.words);
}

/* Blocks must be thrown away together, and weigh their call alike: one that was read from another
 * range may differ on whether it skips the procedure linkage table. They must also have logged as
 * much for it, since a signal takes that back. What came before can save a fetch or a push. */
static bool may_share(const struct fragment *fragment, const struct block *block,
                      const struct instruction *call) {
    const struct code_range *range = &fragment->range;
    return !(range->is_generated && range->end - range->start > PAGE_BYTES) &&
           (!block->call || block->has_indirect_call == call->is_indirect) &&
           (!block->call_words || block->call_words == call_words_of(fragment));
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
    emitter->context = 0; /* its return cannot tell */
    if (has_stale_call(block, call))
        block->call = NULL;
    bool shares = may_share(fragment, block, call);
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
    if (shares) {
        block->has_indirect_call = call->is_indirect;
        block->call_words = call_words_of(fragment);
    }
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

/* The tables are far larger than the processor's caches. What the block's end will need of them can
 * be on its way while the body is emitted. */
static void prefetch_for(const struct instruction *last) {
    block_prefetch(last->target);
    block_prefetch(end_of(last));
    block_prefetch(end_of(last) + TR_LINE_BYTES / 2);
    __builtin_prefetch((const void *)last->target);
    __builtin_prefetch((const void *)(last->pc + TR_LINE_BYTES));
    if (last->kind == KIND_CALL)
        __builtin_prefetch(&cache_table[(uint16_t)end_of(last)]);
}

/* Returns whether the code goes on to the next instruction. Where a block's only cost is its entry
 * in the event buffer, the turns of a hot loop share one. */
static bool add_block(struct fragment *fragment, uint64_t pc, bool is_entrance) {
    if (logs_traces() && fragment->tier == TIER_HOT)
        unroll_block(&source);
    prefetch_for(last_instruction());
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

/* Code that only counts is so short that a fragment can have many traces. */
static bool has_room(const struct fragment *fragment) {
    return fragment->instruction_count < FRAGMENT_INSTRUCTIONS ||
           (fragment->tier == TIER_HOT && !engine.mode.flags &&
            fragment->emitter.at - fragment->emitter.arena->next < FRAGMENT_CODE_BYTES / 16);
}

static bool may_extend(const struct fragment *fragment, uint64_t pc, bool is_entrance) {
    const struct block *block = is_entrance ? block_find(pc) : NULL;
    bool is_wanted = fragment->tier == TIER_HOT
                         ? block && trace_is_wanted(pc) && !block->is_jumped_to
                         : !(block && block->code);
    for (size_t i = 0; i < fragment->block_count; i++)
        is_wanted &= fragment->blocks[i].pc != pc || !is_entrance;
    if (fragment->range.is_generated)
        is_wanted &= !block_keeps_failing(block_find(fragment->blocks[0].pc)) &&
                     !block_keeps_failing(block_find(pc));
    return is_wanted && fragment->tier != TIER_RECORDING && last_instruction()->kind != KIND_TRAP &&
           fragment->block_count < FRAGMENT_BLOCKS && has_room(fragment);
}

static void read_next(struct fragment *fragment, uint64_t pc) {
    if (fragment->tier == TIER_HOT) {
        size_t legs = read_trace(&source, trace_plan(pc));
        if (legs > 0)
            fragment->leader = trace_note_made(legs, fragment->leader);
    } else if (fragment->range.may_change && makes_traces() && !engine.mode.flags &&
               !block_keeps_failing(block_find(pc)))
        read_straight_trace(&source, &fragment->range, pc);
    else if (fragment->tier == TIER_FIRST)
        read_block_with_head(&source, &fragment->range, pc);
    else
        read_block(&source, &fragment->range, pc);
}

/* The first block has been read. Code that logs is shorter where it is known what ran before, so
 * there a block that is fallen into is a copy that no other code can enter. */
static void emit_blocks(struct fragment *fragment, uint64_t pc) {
    struct emitter *emitter = &fragment->emitter;
    bool is_entrance = true, follows_lookup_entry;
    do {
        emitter->context = fragment->tier == TIER_HOT ? context_in(pc) : 0;
        emit_note_clean(emitter, pc_in(pc));
        ASSERT(fragment->block_count < FRAGMENT_BLOCKS && source.count > 0);
        fragment->blocks[fragment->block_count++] =
            (struct entrance){pc, is_entrance ? emitter->at : NULL};
        if (is_entrance) {
            emitter->fetched = 0;
            offer(fragment, pc);
        }
        fragment->instruction_count += source.head.count + source.count;
        if (!add_block(fragment, pc, is_entrance))
            return;
        pc = key_in(emitter->context, end_of(last_instruction()));
        follows_lookup_entry = last_instruction()->kind == KIND_CALL;
        is_entrance = !logs_all_blocks() || logs_traces() || follows_lookup_entry;
        if (!may_extend(fragment, pc, is_entrance))
            break;
        read_next(fragment, pc);
    } while (source.count > 0);
    if (follows_lookup_entry)
        emit_lookup_entry_exit(emitter, pc);
    else
        emit_branch(emitter, ALWAYS, pc_in(pc));
}

static void finish(struct fragment *fragment) {
    emit_deferred(&fragment->emitter, fragment->jit_number);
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
    block->hot_call = fragment->leader;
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
    if (tier == TIER_HOT) /* as it is fetched in whole lines */
        arena->next = (uint8_t *)roundup((uint64_t)arena->next, 64);
    fragment.emitter =
        (struct emitter){.arena = arena, .at = arena->next, .is_unlinked = tier == TIER_RECORDING};
    fragment.range = (struct code_range){0};
    fragment.tier = tier;
    fragment.leader = 0;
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
    return (struct translation){.code = fragment->blocks[0].code,
                                .block = &source,
                                .may_follow = may_follow(&fragment->range, last_instruction())};
}

struct translation fragment_make(struct thread *thread, uint64_t pc, enum tier tier,
                                 bool needs_lookup_entry) {
    ASSERT(engine_is_locked());
    bool is_hot = tier == TIER_HOT;
    struct fragment *fragment = begin(is_hot ? trace_home(pc) : pc, tier);
    if (fragment && is_hot && !trace_is_wanted(pc)) /* there has just been a flush */
        fragment = NULL;
    if (fragment && !mappings_find(is_hot ? pc_in(pc) : pc, &fragment->range))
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
