/* A block is counted as a whole, at the cheapest place in it. A unit is the blocks that are
 * translated together, each falling into the next. */
#include "translate.h"

#include "branches.h"
#include "checks.h"
#include "copy.h"
#include "decoder.h"
#include "guards.h"
#include "landings.h"
#include "pieces.h"
#include "reader.h"
#include "trace/record.h"
#include "trace/trips.h"

enum {
    UNIT_INSTRUCTIONS = 96,
    UNROLLED_INSTRUCTIONS = 12,
    UNROLLED_COPIES = 4,
};

_Static_assert(UNIT_BLOCKS *UNROLLED_COPIES <= MOST_TRIPS, "room for a unit's trips");

struct unit {
    struct emitter emitter;
    struct code_range range;
    size_t block_count, instruction_count, trampoline_count, landing_count;
    struct trampoline trampolines[UNIT_BLOCKS];
    struct trips trips;
    /* Other threads may use these only once the unit is whole. */
    struct entrance {
        uint64_t pc;
        uint8_t *code; /* NULL for a copy */
    } blocks[UNIT_BLOCKS], landings[UNIT_BLOCKS + 1];
};

/* Too large for a thread's stack, and only used under the lock. */
static struct source_block source;

static const struct instruction *last_instruction(void) {
    return &source.instructions[source.count - 1];
}

/* Indirect jumps and returns have rcx free anyway. */
static bool last_takes_tally(void) {
    const struct instruction *last = last_instruction();
    return last->kind == KIND_RETURN || (last->kind == KIND_JUMP && last->is_indirect);
}

/* The instruction before which to count, or source.count if there is no good place. */
static size_t place_for(const struct tally *tally) {
    for (size_t i = 0; i < source.count; i++)
        if (tally_fits_flags(tally, source.instructions[i].kills))
            return i;
    size_t place = 0;
    while (place < source.count && source.instructions[place].dead_register == NO_REGISTER)
        place++;
    return place;
}

/* Emits all but a branch at the end. Returns whether the counting is left to that branch. */
static bool emit_body(struct emitter *emitter, const struct tally *tally) {
    bool traces = engine.duties.flags & TRACES_ANY;
    size_t place = place_for(tally);
    bool is_left = place == source.count && last_takes_tally();
    if (place == source.count && !is_left)
        tally_emit_spilling(emitter, tally);
    for (size_t i = 0; i < source.count; i++) {
        const struct instruction *instruction = &source.instructions[i];
        if (traces)
            record_emit_before(emitter, &source, i);
        if (i == place && tally_fits_flags(tally, instruction->kills))
            tally_emit_over_flags(emitter, tally);
        else if (i == place)
            tally_emit_over_register(emitter, tally, (enum reg)instruction->dead_register);
        if (instruction->kind <= KIND_TRAP)
            emit_copy(emitter, instruction);
        else if (i + 1 < source.count) /* a jump to the code that comes next */
            emit_note_done(emitter, &instruction->weights, instruction->target);
        if (traces)
            record_emit_after(emitter, &source, i);
    }
    return is_left;
}

static int condition_of(const struct instruction *branch) {
    return branch->opcode & 0xf;
}

/* The block counted the branch as taken. */
static void emit_not_taken(struct emitter *emitter, const struct instruction *branch) {
    struct tally tally;
    struct tr_weights correction = {.of[TR_BRANCHES_TAKEN] = -1};
    tally_plan(&tally, &correction, stripe_of(branch->pc));
    emitter->now = (struct situation){end_of(branch), .spilled = {NO_REGISTER, NO_REGISTER},
                                      .owed = correction};
    emit_note(emitter);
    tally_emit_spilling(emitter, &tally);
    emit_note_clean(emitter, end_of(branch));
}

/*         loop taken
 *         jmp not_taken
 *     taken:
 *         jmp TARGET
 *     not_taken:
 */
static void emit_loop(struct emitter *emitter, const struct instruction *branch) {
    emit_bytes(emitter, branch->bytes, branch->length - 1U);
    EMIT(emitter, 2);
    emitter->now.owed = (struct tr_weights){0};
    emit_note_done(emitter, &(struct tr_weights){.of[TR_BRANCHES_TAKEN] = -1}, end_of(branch));
    EMIT(emitter, 0xeb, 0);
    uint8_t *after_jump = emitter->at;
    emit_note_clean(emitter, branch->target);
    emit_branch(emitter, ALWAYS, branch->target);
    emit_land_short(emitter, after_jump);
}

/*     mov rcx, PC
 *     mov gs:[pc], rcx
 *     jmp gs:[syscall]
 */
static void emit_syscall(struct emitter *emitter, uint64_t pc) {
    emit_constant(emitter, RCX, pc);
    emit_store(emitter, AT_PC, RCX);
    EMIT(emitter, 0x65, 0xff, 0x24, 0x25, AT_SYSCALL, 0, 0, 0);
}

static void offer(const struct unit *unit, uint64_t pc) {
    if (unit->range.is_generated)
        piece_offer(pc);
}

static void add_landing(struct unit *unit, uint64_t pc) {
    unit->landings[unit->landing_count++] = (struct entrance){pc, emit_landing(&unit->emitter, pc)};
    offer(unit, pc);
}

/* A return is predicted only if it lands just after the call that was really made, and an address
 * has one landing in use. So blocks that overlap share their call, if they are thrown away
 * together. */
static bool emit_shared_call(struct unit *unit, const struct instruction *call) {
    struct emitter *emitter = &unit->emitter;
    struct block *block = block_get(call->pc);
    const struct code_range *range = &unit->range;
    bool shares =
        !range->may_change && !(range->is_generated && range->end - range->start > PAGE_BYTES);
    if (block->call && shares) {
        emit_jump(emitter, block->call);
        return false;
    }
    block->call = shares ? emitter->at : NULL;
    offer(unit, call->pc);
    emit_call(emitter, call, &unit->trampolines[unit->trampoline_count++]);
    add_landing(unit, end_of(call));
    return true;
}

/* Returns whether the code goes on to the next instruction. */
static bool emit_ending(struct unit *unit, const struct tally *tally) {
    struct emitter *emitter = &unit->emitter;
    const struct instruction *last = last_instruction();
    switch (last->kind) {
    case KIND_CONDITIONAL:
        emit_branch(emitter, condition_of(last), last->target);
        emit_not_taken(emitter, last);
        return true;
    case KIND_LOOP:
        emit_loop(emitter, last);
        emit_not_taken(emitter, last);
        return true;
    case KIND_JUMP:
        if (last->is_indirect)
            emit_indirect_jump(emitter, last, tally);
        else
            emit_branch(emitter, ALWAYS, last->target);
        return false;
    case KIND_CALL:
        return emit_shared_call(unit, last);
    case KIND_RETURN:
        emit_return(emitter, last, tally);
        return false;
    case KIND_SYSCALL:
        emit_syscall(emitter, last->pc);
        return false;
    default:
        return true;
    }
}

/* A turn of a tight loop can be quicker than an addition to memory, so it is unrolled, with another
 * counter for each copy. */
static bool is_tight_loop(const struct unit *unit) {
    const struct instruction *last = last_instruction();
    return last->kind == KIND_CONDITIONAL && last->target == source.instructions[0].pc &&
           source.count <= UNROLLED_INSTRUCTIONS && !unit->range.may_change &&
           !(engine.wanted & 1U << TR_BRANCHES_TAKEN);
}

static bool emit_block(struct unit *unit, bool is_entrance) {
    struct emitter *emitter = &unit->emitter;
    uint64_t pc = source.instructions[0].pc;
    unsigned stripe = stripe_of(pc);
    struct tally tally;
    for (int copy = 1; copy < UNROLLED_COPIES && is_tight_loop(unit); copy++) {
        trips_emit(emitter, &unit->trips, &source, stripe, is_entrance);
        is_entrance = false;
        tally_plan(&tally, &source.weights, stripe++);
        emit_body(emitter, &tally);
        emit_branch(emitter, condition_of(last_instruction()) ^ 1, end_of(last_instruction()));
        emit_note_clean(emitter, pc);
    }
    trips_emit(emitter, &unit->trips, &source, stripe, is_entrance);
    tally_plan(&tally, &source.weights, stripe);
    return emit_ending(unit, emit_body(emitter, &tally) ? &tally : NULL);
}

static void check_block(struct unit *unit, uint64_t pc) {
    uint8_t bytes[BLOCK_INSTRUCTIONS * sizeof source.instructions[0].bytes];
    size_t count = 0;
    for (size_t i = 0; i < source.count; count += source.instructions[i++].length)
        memcpy(bytes + count, source.instructions[i].bytes, source.instructions[i].length);
    emit_check(&unit->emitter, pc, bytes, count, unit->range.can_guard && guards_are_possible());
    piece_keep_original(block_get(pc), bytes, count);
}

static bool may_extend(const struct unit *unit, uint64_t pc, bool is_entrance) {
    const struct block *block = is_entrance ? block_find(pc) : NULL;
    return !(block && block->code) && !unit->range.may_change &&
           last_instruction()->kind != KIND_TRAP && unit->block_count < UNIT_BLOCKS &&
           unit->instruction_count < UNIT_INSTRUCTIONS;
}

/* The first block has been read. Traced code is shorter where it is known what ran before, so there
 * a block that is fallen into is a copy that no other code can enter. */
static void emit_blocks(struct unit *unit, uint64_t pc) {
    struct emitter *emitter = &unit->emitter;
    bool is_entrance = true;
    do {
        emit_note_clean(emitter, pc);
        unit->blocks[unit->block_count++] = (struct entrance){pc, is_entrance ? emitter->at : NULL};
        if (is_entrance) {
            emitter->fetched = (struct tr_range){0};
            offer(unit, pc);
        }
        unit->instruction_count += source.count;
        if (unit->range.may_change)
            check_block(unit, pc);
        if (!emit_block(unit, is_entrance))
            return;
        pc = end_of(last_instruction());
        is_entrance = !traces_all_blocks() || last_instruction()->kind == KIND_CALL;
        if (!may_extend(unit, pc, is_entrance))
            break;
        read_block(&source, &unit->range, pc);
    } while (source.count > 0);
    emit_branch(emitter, ALWAYS, pc);
}

static void publish(struct unit *unit) {
    for (size_t i = 0; i < unit->trampoline_count; i++)
        emit_trampoline(&unit->emitter, &unit->trampolines[i]);
    trips_emit_exits(&unit->emitter, &unit->trips);
    unit->emitter.arena->next = (uint8_t *)roundup((uint64_t)unit->emitter.at, 16);
    for (size_t i = 0; i < unit->block_count; i++)
        if (unit->blocks[i].code)
            links_point(block_get(unit->blocks[i].pc), unit->blocks[i].code);
    for (size_t i = 0; i < unit->landing_count; i++)
        landing_publish(block_get(unit->landings[i].pc), unit->landings[i].code);
    if (unit->range.is_generated)
        piece_end(unit->range.end);
}

/* It jumps to whatever code the block has, so it need never be thrown away. */
static void emit_lone_landing(struct unit *unit, uint64_t pc) {
    unit->range.is_generated = false;
    add_landing(unit, pc);
    emit_branch(&unit->emitter, ALWAYS, pc);
}

static struct translation make(struct thread *thread, struct unit *unit, bool needs_landing) {
    uint64_t pc = thread->pc;
    if (!mappings_find(pc, &unit->range))
        return (struct translation){.obstacle = KIND_CUT_OFF};
    if (unit->range.is_generated && !page_get(pc))
        return (struct translation){.obstacle = KIND_PLAIN};
    uint64_t program_fs = decoder_begin(thread);
    read_block(&source, &unit->range, pc);
    bool is_blocked = source.count == 0;
    if (!is_blocked && unit->range.is_generated)
        piece_begin(unit->emitter.arena, pc);
    if (!is_blocked && needs_landing)
        add_landing(unit, pc);
    if (!is_blocked)
        emit_blocks(unit, pc);
    decoder_end(program_fs);
    if (is_blocked)
        return (struct translation){.obstacle = source.obstacle};
    publish(unit);
    return (struct translation){.code = block_find(pc)->code};
}

struct translation translate(struct thread *thread, bool is_indirect) {
    struct block *block = block_find(thread->pc);
    if (block)
        piece_drop_if_stale(block);
    if (block && block->code && (block->has_landing || !is_indirect))
        return (struct translation){.code = block->code};
    struct arena *arena = cache_make_room(thread->pc);
    if (!arena)
        return (struct translation){.obstacle = KIND_PLAIN};
    static struct unit unit;
    unit.emitter = (struct emitter){.arena = arena, .at = arena->next};
    unit.block_count = unit.instruction_count = unit.trampoline_count = unit.landing_count = 0;
    unit.trips.range = &unit.range;
    block = block ? block_find(thread->pc) : NULL; /* making room moves it, or flushes */
    if (!block || !block->code)
        return make(thread, &unit, is_indirect);
    emit_lone_landing(&unit, thread->pc);
    publish(&unit);
    return (struct translation){.code = block->code};
}
