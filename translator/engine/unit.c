#include "unit.h"

#include "body.h"
#include "branches.h"
#include "checks.h"
#include "decoder.h"
#include "landings.h"
#include "pieces.h"
#include "trace/trips.h"

enum {
    UNIT_INSTRUCTIONS = 96,
    UNROLLED_INSTRUCTIONS = 12,
    UNROLLED_COPIES = 4,
    UNROLLED_EXITS = PATH_EXITS / UNROLLED_COPIES,
};

_Static_assert(UNIT_BLOCKS *UNROLLED_COPIES <= MOST_TRIPS, "room for a unit's trips");

struct unit {
    struct emitter emitter;
    struct code_range range;
    enum tier tier;
    uint32_t piece;
    struct exits exits;
    struct checks checks;
    size_t block_count, instruction_count, trampoline_count, landing_count;
    struct trampoline trampolines[UNIT_BLOCKS];
    struct trips trips;
    /* Other threads may use these only once the unit is whole. */
    struct entrance {
        uint64_t pc;
        uint8_t *code; /* NULL for a copy, or a call that is not shared */
    } blocks[UNIT_BLOCKS], landings[UNIT_BLOCKS + 1], calls[UNIT_BLOCKS];
};

/* Too large for a thread's stack, and only used under the lock. */
static struct source_block source;

static const struct instruction *last_instruction(void) {
    return &source.instructions[source.count - 1];
}

static void offer(const struct unit *unit, uint64_t pc) {
    if (unit->range.is_generated)
        piece_offer(pc);
}

static void add_landing(struct unit *unit, uint64_t pc) {
    unit->landings[unit->landing_count++] = (struct entrance){pc, emit_landing(&unit->emitter, pc)};
    offer(unit, pc);
}

/* A path takes a call over from the first tier, which then jumps to it. */
static const uint8_t *call_to_share(const struct unit *unit, const struct block *block) {
    for (size_t i = 0; i < unit->trampoline_count; i++)
        if (unit->calls[i].pc == block->pc)
            return unit->calls[i].code;
    bool takes_over =
        unit->tier == TIER_HOT && !block->has_hot_call && can_divert(block->call, unit->emitter.at);
    return takes_over ? NULL : block->call;
}

/* Blocks must be thrown away together, and weigh their call alike: one that was read from another
 * range may differ on whether it skips the procedure linkage table. */
static bool may_share(const struct code_range *range, const struct block *block,
                      const struct instruction *call) {
    return !(range->is_generated && range->end - range->start > PAGE_BYTES) &&
           (!block->call || block->has_indirect_call == call->is_indirect);
}

/* The piece that has the call may not have run since that was changed. */
static bool has_stale_call(const struct block *block, const struct instruction *call) {
    return block->call_bytes &&
           memcmp(cache_keepsake(block->call_bytes), call->bytes, call->length) != 0;
}

/* A return is predicted only if it lands just after the call that was really made, and an address
 * has one landing in use. So blocks that overlap share their call. */
static bool emit_shared_call(struct unit *unit, const struct instruction *call) {
    struct emitter *emitter = &unit->emitter;
    struct block *block = block_get(call->pc);
    if (has_stale_call(block, call))
        block->call = NULL;
    bool shares = may_share(&unit->range, block, call);
    const uint8_t *shared = shares && unit->tier != TIER_SCOUT ? call_to_share(unit, block) : NULL;
    if (shared) {
        if (unit->range.may_change)
            piece_borrow_call();
        emit_jump(emitter, shared);
        return false;
    }
    unit->calls[unit->trampoline_count] = (struct entrance){call->pc, shares ? emitter->at : NULL};
    if (shares)
        block->has_indirect_call = call->is_indirect;
    if (shares && unit->range.may_change) {
        block->call_bytes = cache_keep(call->bytes, sizeof call->bytes);
        piece_lend_call();
    }
    offer(unit, call->pc);
    emit_call(emitter, call, &unit->trampolines[unit->trampoline_count++]);
    if (unit->tier == TIER_SCOUT)
        return false;
    add_landing(unit, end_of(call));
    return true;
}

/* Returns whether the code goes on to the next instruction. */
static bool emit_ending(struct unit *unit, const struct tally *tally, bool has_probe) {
    struct emitter *emitter = &unit->emitter;
    const struct instruction *last = last_instruction();
    switch (last->kind) {
    case KIND_CONDITIONAL:
    case KIND_LOOP:
        emit_two_ways(emitter, last);
        return true;
    case KIND_JUMP:
        if (last->is_indirect)
            emit_indirect_jump(emitter, last, tally, has_probe);
        else
            emit_direct_jump(emitter, last);
        return false;
    case KIND_CALL:
        return emit_shared_call(unit, last);
    case KIND_RETURN:
        emit_return(emitter, last, tally, has_probe);
        return false;
    case KIND_SYSCALL:
        emit_syscall(emitter, last->pc);
        return false;
    default:
        if (last->irregular)
            emit_exit(emitter, ALWAYS, end_of(last));
        return !last->irregular;
    }
}

/* A turn of a tight loop can be quicker than an addition to memory, so it is unrolled, with another
 * counter for each copy. */
static bool is_tight_loop(const struct unit *unit) {
    const struct instruction *last = last_instruction();
    return last->kind == KIND_CONDITIONAL && last->target == source.instructions[0].pc &&
           source.count <= UNROLLED_INSTRUCTIONS && source.exit_count <= UNROLLED_EXITS &&
           unit->tier != TIER_SCOUT && !unit->range.may_change &&
           !(engine.wanted & 1U << TR_BRANCHES_TAKEN);
}

static bool can_be_hot(const struct code_range *range) {
    return makes_paths() && !range->is_generated;
}

/* Counting is cheapest within the check, but a trip must come before it. Returns whether it did. */
static bool check_block(struct unit *unit, const struct tally *tally) {
    emit_check(&unit->emitter, &unit->checks, &source, &unit->range);
    if (!engine.duties.flags)
        tally_emit_over_flags(&unit->emitter, tally);
    emit_check_end(&unit->emitter, &source);
    return !engine.duties.flags;
}

static bool emit_block(struct unit *unit, bool is_entrance) {
    struct emitter *emitter = &unit->emitter;
    uint64_t pc = source.instructions[0].pc;
    unsigned stripe = stripe_of(pc);
    struct tally tally;
    unsigned copies = is_tight_loop(unit) ? UNROLLED_COPIES : 1;
    for (unsigned copy = 1; copy < copies; copy++) {
        trips_emit(emitter, &unit->trips, &source, stripe, is_entrance);
        is_entrance = false;
        tally_plan(&tally, &source.weights, stripe++);
        emit_body(emitter, &source, &tally, &unit->exits, false);
        emit_branch(emitter, condition_of(last_instruction()) ^ 1, end_of(last_instruction()));
        emit_note_clean(emitter, pc);
    }
    tally_plan_block(&tally, &source.weights, overhead_of(&source, &unit->range, copies), stripe);
    if (unit->range.may_change && check_block(unit, &tally))
        tally.count = 0;
    trips_emit(emitter, &unit->trips, &source, stripe, is_entrance);
    bool has_probe = unit->tier == TIER_FIRST && tally.count > 0 && can_be_hot(&unit->range) &&
                     has_spare_register(last_instruction()) && !is_uncounted(pc);
    bool is_left = emit_body(emitter, &source, &tally, &unit->exits, has_probe);
    return emit_ending(unit, is_left && tally.count ? &tally : NULL, has_probe);
}

static bool may_extend(const struct unit *unit, uint64_t pc, bool is_entrance) {
    const struct block *block = is_entrance ? block_find(pc) : NULL;
    bool is_wanted = unit->tier == TIER_HOT
                         ? block && block_is_warm(block) && !block->is_hot && !block->is_jumped_to
                         : !(block && block->code);
    for (size_t i = 0; i < unit->block_count; i++)
        is_wanted &= unit->blocks[i].pc != pc || !is_entrance;
    return is_wanted && unit->tier != TIER_SCOUT &&
           !block_keeps_failing(block_find(unit->blocks[0].pc)) &&
           !block_keeps_failing(block_find(pc)) && last_instruction()->kind != KIND_TRAP &&
           unit->block_count < UNIT_BLOCKS && unit->instruction_count < UNIT_INSTRUCTIONS;
}

static void read_next(const struct unit *unit, uint64_t pc) {
    if (unit->range.may_change && makes_paths() && !engine.duties.flags &&
        !block_keeps_failing(block_find(pc)))
        read_straight_path(&source, &unit->range, pc);
    else
        (unit->tier == TIER_HOT ? read_path : read_block)(&source, &unit->range, pc);
}

/* The first block has been read. Traced code is shorter where it is known what ran before, so there
 * a block that is fallen into is a copy that no other code can enter. */
static void emit_blocks(struct unit *unit, uint64_t pc) {
    struct emitter *emitter = &unit->emitter;
    bool is_entrance = true, follows_landing;
    do {
        emit_note_clean(emitter, pc);
        unit->blocks[unit->block_count++] = (struct entrance){pc, is_entrance ? emitter->at : NULL};
        if (is_entrance) {
            emitter->fetched = (struct tr_range){0};
            offer(unit, pc);
        }
        unit->instruction_count += source.count;
        if (!emit_block(unit, is_entrance))
            return;
        pc = end_of(last_instruction());
        follows_landing = last_instruction()->kind == KIND_CALL;
        is_entrance = !traces_all_blocks() || follows_landing;
        if (!may_extend(unit, pc, is_entrance))
            break;
        read_next(unit, pc);
    } while (source.count > 0);
    if (follows_landing)
        emit_landing_exit(emitter, pc);
    else
        emit_branch(emitter, ALWAYS, pc);
}

static void finish(struct unit *unit) {
    for (size_t i = 0; i < unit->trampoline_count; i++)
        emit_trampoline(&unit->emitter, &unit->trampolines[i]);
    emit_exits(&unit->emitter, &unit->exits, &unit->range);
    emit_check_exits(&unit->emitter, &unit->checks, unit->piece);
    trips_emit_exits(&unit->emitter, &unit->trips);
    unit->emitter.arena->next = (uint8_t *)roundup((uint64_t)unit->emitter.at, 16);
}

static void publish_call(const struct unit *unit, const struct entrance *call) {
    struct block *block = block_get(call->pc);
    if (block->call && unit->tier == TIER_HOT)
        divert(block->call, call->code);
    block->call = call->code;
    block->has_hot_call = unit->tier == TIER_HOT;
}

static void publish(const struct unit *unit) {
    for (const struct entrance *at = unit->blocks; at < unit->blocks + unit->block_count; at++) {
        if (at->code) {
            struct block *block = block_get(at->pc);
            links_point(block, at->code);
            block->is_hot = unit->tier == TIER_HOT;
        }
    }
    for (size_t i = 0; i < unit->landing_count; i++)
        landing_publish(block_get(unit->landings[i].pc), unit->landings[i].code);
    for (size_t i = 0; i < unit->trampoline_count; i++)
        if (unit->calls[i].code)
            publish_call(unit, &unit->calls[i]);
    if (unit->range.is_generated)
        piece_end(unit->range.end);
}

/* NULL without memory. */
static struct unit *begin(uint64_t pc, enum tier tier) {
    static struct unit unit;
    struct arena *arena = cache_make_room(pc);
    if (!arena)
        return NULL;
    unit.emitter =
        (struct emitter){.arena = arena, .at = arena->next, .is_unlinked = tier == TIER_SCOUT};
    unit.range = (struct code_range){0};
    unit.tier = tier;
    unit.block_count = unit.instruction_count = unit.trampoline_count = unit.landing_count = 0;
    unit.trips.range = &unit.range;
    return &unit;
}

static struct translation emit_unit(struct unit *unit, uint64_t pc, bool needs_landing) {
    read_next(unit, pc);
    if (source.count == 0)
        return (struct translation){.obstacle = source.obstacle};
    if (unit->range.is_generated)
        unit->piece = piece_begin(unit->emitter.arena, pc);
    if (needs_landing)
        add_landing(unit, pc);
    emit_blocks(unit, pc);
    finish(unit);
    if (unit->tier != TIER_SCOUT)
        publish(unit);
    return (struct translation){.code = unit->blocks[0].code, .last = last_instruction()};
}

struct translation unit_make(struct thread *thread, uint64_t pc, enum tier tier,
                             bool needs_landing) {
    struct unit *unit = begin(pc, tier);
    if (unit && !mappings_find(pc, &unit->range))
        return (struct translation){.obstacle = KIND_CUT_OFF};
    if (!unit || (tier != TIER_FIRST && !can_be_hot(&unit->range)) ||
        (unit->range.is_generated && !page_get(pc)))
        return (struct translation){.obstacle = KIND_PLAIN};
    uint64_t program_fs = decoder_begin(thread);
    struct translation made = emit_unit(unit, pc, needs_landing);
    decoder_end(program_fs);
    return made;
}

/* It jumps to whatever code the block has, so it need never be thrown away. */
bool unit_make_landing(uint64_t pc) {
    struct unit *unit = begin(pc, TIER_FIRST);
    if (!unit)
        return false;
    add_landing(unit, pc);
    emit_landing_exit(&unit->emitter, pc);
    finish(unit);
    publish(unit);
    return true;
}
