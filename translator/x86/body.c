/* The code for one block: its checks, its instructions, its counting and the branch at its end.
 *
 * Most instructions are copied as they are, and a rip-relative operand is aimed again. The counting
 * goes before the instruction that makes it cheapest. A trace's conditional branches become exits,
 * which count only the part that has run. What seldom runs is put off until the fragment's
 * straight-line code is done. */
#include "x86/body.h"
#include "x86/checks.h"

#include "models/event_buffer.h"
#include "x86/branches.h"
#include "x86/fixed_cpu.h"
#include "x86/guards.h"
#include "x86/heap.h"
#include "x86/irregular.h"
#include "x86/native.h"

enum {
    UNROLLED_INSTRUCTIONS = 12,
    UNROLLED_COPIES = 4,
    UNROLLED_EXITS = TRACE_EXITS / UNROLLED_COPIES,
};

/* What the fragment in the making has put off. It is only used under the lock. */
static struct {
    size_t exit_count, limit_exit_count, trampoline_count;
    struct exit {
        uint8_t *after_branch;
        struct situation situation;
        struct spending unspent;
        uint32_t number; /* of its trace, if that is logged */
        uint16_t context;
        bool is_expected;
        uint64_t limit; /* of the code that it leads to, or 0 if that cannot be read */
    } exits[FRAGMENT_BLOCKS * (TRACE_EXITS + UNROLLED_COPIES)];
    struct limit_exit {
        uint8_t *after_branch;
        uint64_t pc;
        uint8_t expired; /* for the thread's field of that name */
    } limit_exits[FRAGMENT_BLOCKS * UNROLLED_COPIES];
    struct trampoline trampolines[FRAGMENT_BLOCKS];
    struct checks checks;
} deferred;

static const struct instruction *last_of(const struct source_block *block) {
    return &block->instructions[block->count - 1];
}

static uint64_t start_of(const struct source_block *block) {
    return block->head.count ? block->head.pc : block->instructions[0].pc;
}

/* --- Limit checks ----------------------------------------------------------------------------- */

/* Limit checks, at the start of a block, bring its thread to the engine: when the event buffer is
 * full, and when it has spent a budget of instructions. */

/* A call through the linkage table weighs as three. */
_Static_assert(TRACE_INSTRUCTIONS + 2 < EXPIRED_IN_TRACE,
               "a trace's instructions fit beside its mark");

/*     mov byte gs:[expired], EXPIRED             ; for a budget
 *     jmp (the engine)
 */
static void emit_way_out(struct emitter *emitter, uint64_t pc, uint8_t expired) {
    emit_note_clean(emitter, pc);
    if (expired) {
        EMIT(emitter, 0x65, 0xc6, 0x04, 0x25);
        emit_32(emitter, AT_EXPIRED);
        EMIT(emitter, expired);
    }
    emit_exit(emitter, ALWAYS, pc);
}

/* With rcx spilled:
 *
 *         movzx ecx, byte gs:[OFFSET]
 *         jrcxz fine
 *         unspill rcx
 *         (the way out)
 *     fine:
 *         unspill rcx
 */
static void emit_leave_unless_zero(struct emitter *emitter, uint32_t offset, uint8_t expired) {
    struct situation spilled = emitter->now;
    EMIT(emitter, 0x65, 0x0f, 0xb6, 0x0c, 0x25);
    emit_32(emitter, offset);
    EMIT(emitter, 0xe3, 0);
    uint8_t *after = emitter->at;
    emit_unspill(emitter, 0);
    emit_way_out(emitter, spilled.pc, expired);
    patch_short(emitter, after);
    emitter->now = spilled;
    emit_note(emitter);
    emit_unspill(emitter, 0);
}

/*     cmp byte gs:[cursor + 2], 0
 *     jnz (the engine)
 */
static void emit_room_check(struct emitter *emitter, bool may_change_flags) {
    if (may_change_flags) {
        EMIT(emitter, 0x65, 0x80, 0x3c, 0x25);
        emit_32(emitter, AT_CURSOR + CURSOR_FULL_BYTE);
        EMIT(emitter, 0);
        emit_exit(emitter, NOT_ZERO, emitter->now.pc);
    } else {
        emit_spill(emitter, 0, RCX);
        emit_leave_unless_zero(emitter, AT_CURSOR + CURSOR_FULL_BYTE, 0);
    }
}

/*     sub qword gs:[BUDGET], INSTRUCTIONS
 *     js (the way out)
 */
static void emit_spending(struct emitter *emitter, uint8_t expired) {
    ASSERT(deferred.limit_exit_count < LENGTH(deferred.limit_exits));
    ASSERT(emitter->unspent.instructions <= INT8_MAX);
    EMIT(emitter, 0x65, 0x48, 0x83, 0x2c, 0x25);
    emit_32(emitter, emitter->unspent.budget);
    EMIT(emitter, (uint8_t)emitter->unspent.instructions);
    uint8_t *after = emit_conditional(emitter, SIGN);
    deferred.limit_exits[deferred.limit_exit_count++] =
        (struct limit_exit){after, emitter->now.pc, expired};
}

static void emit_careful_spending(struct emitter *emitter, uint8_t expired) {
    uint32_t budget = emitter->unspent.budget;
    emit_spill(emitter, 0, RCX);
    emit_load(emitter, RCX, budget);
    emit_advance(emitter, RCX, -emitter->unspent.instructions);
    emit_store(emitter, budget, RCX);
    emit_leave_unless_zero(emitter, budget + sizeof(int64_t) - 1, expired);
}

/* A block that only counts down, or is uncounted, writes to the event buffer just as it calls or
 * returns. */
static bool may_log(const struct source_block *block, bool is_entrance) {
    const struct instruction *last = last_of(block);
    if (logs_all_blocks() && !is_uncounted(last->pc))
        return is_entrance;
    return engine.mode.flags & LOGS_CALLS && last->kind >= KIND_JUMP && last->kind <= KIND_RETURN;
}

/* Whether the flags are overwritten before any is read, in the block or soon after it. A guard may
 * lead anywhere, and a trace may end outside the range. */
static bool has_dead_flags(const struct source_block *block, const struct code_range *range) {
    enum { LOOK_AHEAD = 16 };
    const struct instruction *at = block->instructions;
    struct instruction next;
    for (size_t i = 1; !at->reads_flags && at->kills != KILLS_ALL; i++) {
        if (at->kind != KIND_PLAIN && (at->is_indirect || at->kind == KIND_RETURN))
            return false;
        if (i < block->count) {
            at = &block->instructions[i];
            continue;
        }
        bool is_followed =
            (at->kind == KIND_CALL || at->kind == KIND_JUMP) && may_follow(range, at);
        if (i == block->count + LOOK_AHEAD || range->may_change || at->pc < range->start ||
            at->pc >= range->end || !(is_followed || at->kind == KIND_PLAIN))
            return false;
        decode(&next, is_followed ? at->target : end_of(at), range->end);
        at = &next;
    }
    return !at->reads_flags && at->kind < KIND_MARKER;
}

/* Changes the flags only if the program overwrites them before it reads any. The event buffer has
 * room for a whole fragment, so it is checked only where other code can enter. */
static void emit_limit_checks(struct emitter *emitter, const struct source_block *block,
                              const struct code_range *range, unsigned stripe, bool is_entrance) {
    if (!engine.mode.flags)
        return;
    const struct instruction *last = last_of(block);
    emitter->unspent =
        (struct spending){(uint32_t)(AT_BUDGETS + stripe % BUDGETS * sizeof(int64_t)),
                          block->weights.of[TR_INSTRUCTIONS] +
                              (last->kind == KIND_SYSCALL && !is_uncounted(last->pc))};
    uint8_t expired =
        (uint8_t)(emitter->unspent.instructions | (block->exit_count ? EXPIRED_IN_TRACE : 0));
    bool are_flags_dead = has_dead_flags(block, range);
    if (may_log(block, is_entrance))
        emit_room_check(emitter, are_flags_dead);
    bool spends = engine.mode.flags & COUNTS_DOWN && emitter->unspent.instructions > 0;
    if (spends && are_flags_dead)
        emit_spending(emitter, expired);
    else if (spends)
        emit_careful_spending(emitter, expired);
}

static void emit_limit_exits(struct emitter *emitter) {
    for (const struct limit_exit *at = deferred.limit_exits;
         at < deferred.limit_exits + deferred.limit_exit_count; at++) {
        patch_32(at->after_branch, emitter->at);
        emit_way_out(emitter, at->pc, at->expired);
    }
    deferred.limit_exit_count = 0;
}

/* --- Copying one instruction ------------------------------------------------------------------ */

/* Instructions that do not branch. */

enum { MODRM_DISPLACED = 0x80 };

/* The instruction ends here. Returns where it starts.
 *
 * Should popf have set the trap flag, the first trap comes between two nops, where the program has
 * gone no further. core/signals.c relies on that. */
static const uint8_t *note_done(struct emitter *emitter, const struct instruction *instruction) {
    const uint8_t *copy = emitter->at - instruction->length;
    if (instruction->amount)
        emitter->now.per_element = state_intern(&instruction->weights_each);
    emit_note_done(emitter, &instruction->weights, end_of(instruction));
    if (instruction->irregular)
        irregular_emit_after(emitter);
    if (instruction->pops_flags)
        EMIT(emitter, 0x90, 0x90);
    return copy;
}

/* Copies it, with another ModRM byte and displacement. */
static const uint8_t *emit_readdressed(struct emitter *emitter,
                                       const struct instruction *instruction, uint8_t modrm,
                                       int32_t displacement) {
    uint8_t *copy = emitter->at + instruction->modrm_offset;
    emit_original(emitter, instruction);
    copy[0] = modrm;
    __builtin_memcpy(copy + 1, &displacement, sizeof displacement);
    if (!(modrm & MODRM_DISPLACED)) /* it counts from beyond any immediate */
        draft_note(RELOCATE_DISTANCE, copy + 1 + sizeof displacement,
                   (uint64_t)(copy + 1 + sizeof displacement + displacement), false);
    return note_done(emitter, instruction);
}

/* One that the instruction does not use, and that its prefixes can name as they are. */
static enum reg spare_base(const struct instruction *instruction) {
    static const enum reg choices[] = {RSI, RDI, RBP, RBX};
    unsigned high = instruction->rex & REX_B ? R8 : 0;
    size_t i = 0;
    while (i + 1 < LENGTH(choices) && instruction->registers_used & 1U << (choices[i] + high))
        i++;
    return choices[i] + high;
}

/*     spill BASE
 *     mov BASE, ADDRESS
 *     (the instruction, with [BASE] for its operand)
 *     unspill BASE
 */
static const uint8_t *emit_far(struct emitter *emitter, const struct instruction *instruction,
                               uint8_t modrm) {
    if (instruction->is_lea) {
        enum reg to = ((modrm & MODRM_REG) >> 3) + (instruction->rex & REX_R ? R8 : 0);
        emit_constant(emitter, to, instruction->target);
        return note_done(emitter, instruction);
    }
    enum reg base = spare_base(instruction);
    emit_spill(emitter, 0, base);
    emit_constant(emitter, base, instruction->target);
    const uint8_t *copy = emit_readdressed(
        emitter, instruction, (uint8_t)(MODRM_DISPLACED | (modrm & MODRM_REG) | (base & 7)), 0);
    emit_unspill(emitter, 0);
    return copy;
}

/*     mov qword gs:[uncounted_frame], 0 */
static void emit_leave_uncounted(struct emitter *emitter) {
    EMIT(emitter, 0x65, 0x48, 0xc7, 0x04, 0x25);
    emit_32(emitter, AT_UNCOUNTED_FRAME);
    emit_32(emitter, 0);
}

static const uint8_t *emit_itself(struct emitter *emitter, const struct instruction *instruction) {
    uint8_t modrm = instruction->bytes[instruction->modrm_offset];
    int64_t distance = emit_distance(emitter, instruction->length, instruction->target);
    if (instruction->is_rip_relative && fits_32_bits(distance))
        return emit_readdressed(emitter, instruction, modrm, (int32_t)distance);
    if (instruction->is_rip_relative)
        return emit_far(emitter, instruction, modrm);
    if (instruction->asks_for_context)
        emit_load(emitter, RAX, AT_SELF);
    else if (instruction->leaves_uncounted)
        emit_leave_uncounted(emitter);
    else if (instruction->is_sigaction_patch)
        EMIT(emitter, SIGACTION_MOVE_BYTES);
    else if (is_emulated(instruction->irregular))
        emit_padding(emitter, instruction->length);
    else
        emit_original(emitter, instruction);
    return note_done(emitter, instruction);
}

/* Returns where the instruction itself is, among the code around it. */
static const uint8_t *emit_copy(struct emitter *emitter, const struct instruction *instruction) {
    if (instruction->amount)
        amount_emit_before(emitter, instruction);
    if (instruction->irregular)
        irregular_emit_before(emitter, instruction);
    if (instruction->masks_components)
        fixed_cpu_emit_mask(emitter);
    const uint8_t *copy = emit_itself(emitter, instruction);
    if (instruction->masks_components)
        emit_unspill(emitter, 1);
    if (instruction->amount)
        amount_emit_after(emitter, instruction);
    return copy;
}

/* --- Blocks and traces ------------------------------------------------------------------------ */

/* Indirect jumps and returns have rcx free anyway. */
static bool has_spare_register(const struct instruction *last) {
    return last->kind == KIND_RETURN || (last->kind == KIND_JUMP && last->is_indirect);
}

static bool has_dead_register(const struct instruction *instruction) {
    return instruction->dead_register != NO_REGISTER;
}

/* The instruction before which to count, or block->count if there is no good place. Late is best in
 * a trace, since exits after that place have to count a second time. */
static size_t place_for(const struct source_block *block, const struct tally *tally) {
    size_t place = block->count;
    for (size_t step = 0; step < block->count; step++) {
        size_t i = block->exit_count ? block->count - 1 - step : step;
        if (tally_fits_flags(tally, block->instructions[i].kills))
            return i;
        if (place == block->count && has_dead_register(&block->instructions[i]))
            place = i;
    }
    return place;
}

static void emit_tally_before(struct emitter *emitter, const struct tally *tally,
                              const struct instruction *instruction) {
    if (tally_fits_flags(tally, instruction->kills))
        tally_emit_over_flags(emitter, tally);
    else if (has_dead_register(instruction))
        tally_emit_over_register(emitter, tally, (enum reg)instruction->dead_register);
    else
        tally_emit_spilling(emitter, tally);
}

/* The trace goes on at `next`, and so falls through even where the program's branch is taken. */
static void emit_exit_branch(struct emitter *emitter, const struct instruction *branch,
                             uint64_t next, bool is_expected, uint64_t limit) {
    bool is_taken = next == branch->target;
    uint8_t *after = emit_conditional(emitter, condition_of(branch) ^ is_taken);
    emit_note_done(emitter, &branch->weights, next);
    ASSERT(deferred.exit_count < LENGTH(deferred.exits));
    struct exit *exit = &deferred.exits[deferred.exit_count++];
    *exit = (struct exit){after,       emitter->now, emitter->unspent, 0, emitter->context,
                          is_expected, limit};
    exit->situation.pc = is_taken ? end_of(branch) : branch->target;
    weights_add(&exit->situation.owed,
                &(struct tr_weights){.of[TR_BRANCHES_TAKEN] = weight_if_taken(branch)},
                is_taken ? -1 : 1);
}

static void emit_passed_branch(struct emitter *emitter, const struct source_block *block,
                               size_t index) {
    const struct instruction *branch = &block->instructions[index];
    if (block->has_legs)
        emit_exit_branch(emitter, branch, branch[1].pc, block->legs[index]->other_ways[0],
                         block->limits[index]);
    else
        emit_exit_branch(emitter, branch, branch[1].pc, true, 0);
}

static bool leaves_x87_pointer(const struct source_block *block, size_t index) {
    const struct instruction *at = &block->instructions[index];
    if (!at->sets_x87_pointer)
        return false;
    while (++at < block->instructions + block->count && at->kind == KIND_PLAIN)
        if (at->sets_x87_pointer)
            return false;
    return true;
}

static void emit_plain(struct emitter *emitter, const struct source_block *block, size_t index) {
    const uint8_t *copy = emit_copy(emitter, &block->instructions[index]);
    if (leaves_x87_pointer(block, index))
        x87_emit_note(emitter, &block->instructions[index], copy);
}

static void copy_head(struct emitter *emitter, const struct head *head, size_t index, size_t end) {
    while (index < end && (index = emit_head(emitter, head, index, end)) < end) {
        struct instruction instruction;
        head_decode(&instruction, head, index++);
        emit_copy(emitter, &instruction);
    }
}

/* Counts within it, if a tally is given and there is a good place. Returns whether it has. */
static bool emit_counted_head(struct emitter *emitter, const struct head *head,
                              const struct tally *tally) {
    size_t place = head->count;
    struct instruction found;
    if (tally && head->kill_flags) {
        place = (size_t)__builtin_ctz(head->kill_flags);
        found.kills = KILLS_ALL;
        found.dead_register = NO_REGISTER;
    }
    for (uint32_t left = head->may_make_room; tally && left && place == head->count;
         left &= left - 1) {
        head_decode(&found, head, (size_t)__builtin_ctz(left));
        if (has_dead_register(&found) || tally_fits_flags(tally, found.kills))
            place = (size_t)__builtin_ctz(left);
    }
    copy_head(emitter, head, 0, place);
    if (place == head->count)
        return false;
    emit_tally_before(emitter, tally, &found);
    copy_head(emitter, head, place, head->count);
    return true;
}

/* Returns whether the counting is left to a last instruction with a spare register, as it is if
 * that `wants_tally`. */
static bool emit_body(struct emitter *emitter, const struct source_block *block,
                      const struct tally *tally, bool wants_tally) {
    bool logs_all = engine.mode.flags & LOGS_ANY && !logs_only_blocks();
    bool logs_block = engine.mode.flags & LOGS_BLOCKS && !is_uncounted(block->instructions[0].pc);
    uint8_t words[TRACE_INSTRUCTIONS],
        *after_number = logs_block ? steps_emit_entry(emitter, block) : NULL;
    bool has_counted =
        block->head.count && emit_counted_head(emitter, &block->head, wants_tally ? NULL : tally);
    size_t place = wants_tally || has_counted ? block->count : place_for(block, tally);
    bool is_left = place == block->count && !has_counted && has_spare_register(last_of(block));
    if (place == block->count && !has_counted && !is_left)
        tally_emit_spilling(emitter, tally);
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *instruction = &block->instructions[i];
        bool logs = logs_all || (logs_block && instruction->amount);
        words[i] = logs ? (uint8_t)log_emit_before(emitter, block, i) : 0;
        if (block->passage_count)
            guards_emit_early(emitter, block, i);
        if (i == place)
            emit_tally_before(emitter, tally, instruction);
        if (instruction->uses_flags) /* a check may have left them saved until here */
            emitter->now.flags &= (uint8_t)~STATE_FLAGS_SAVED;
        emitter->unspent.instructions -= instruction->weights.of[TR_INSTRUCTIONS];
        if (instruction->begins_transaction)
            emit_abort(emitter);
        if (instruction->kind <= KIND_TRAP)
            emit_plain(emitter, block, i);
        else if (i + 1 < block->count && instruction->kind == KIND_CONDITIONAL)
            emit_passed_branch(emitter, block, i);
        else if (i + 1 < block->count && is_passage(instruction))
            emit_passage(emitter, block, i);
        else if (i + 1 < block->count) /* a jump to the code that comes next */
            emit_note_done(emitter, &instruction->weights, instruction->target);
        if (logs)
            words[i] += (uint8_t)log_emit_after(emitter, block, i);
    }
    uint32_t number = logs_block ? steps_describe(block, words, after_number) : 0;
    for (size_t i = 1; i <= block->exit_count; i++)
        deferred.exits[deferred.exit_count - i].number = number;
    return is_left;
}

/* Each counts what its trace has not, and gives back what it has spent in vain. */
static void emit_exits(struct emitter *emitter) {
    for (const struct exit *at = deferred.exits; at < deferred.exits + deferred.exit_count; at++) {
        uint64_t pc = at->situation.pc;
        struct instruction next = {.kind = KIND_UNKNOWN};
        struct tally tally;
        patch_32(at->after_branch, emitter->at);
        emitter->now = at->situation;
        emit_note(emitter);
        emitter->context = at->context;
        if (pc < at->limit)
            decode(&next, pc, at->limit);
        if (next.kind != KIND_PLAIN)
            next = (struct instruction){.dead_register = NO_REGISTER};
        log_emit_exit(emitter);
        if (at->number)
            steps_emit_exit(emitter, at->number, &next);
        tally_plan_exit(&tally, &at->situation.owed, at->is_expected);
        if (engine.mode.flags & COUNTS_DOWN && !is_uncounted(pc))
            tally.additions[tally.count++] =
                (struct addition){at->unspent.budget, at->unspent.instructions, {{0}}};
        emit_tally_before(emitter, &tally, &next);
        emit_branch(emitter, ALWAYS, pc);
    }
    deferred.exit_count = 0;
}

/* Returns whether the code goes on to the next instruction. */
static bool emit_ending(struct emitter *emitter, const struct source_block *block,
                        const struct tally *tally, bool has_probe) {
    const struct instruction *last = last_of(block);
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
        return false;
    case KIND_RETURN:
        emit_return(emitter, last, tally, has_probe);
        return false;
    case KIND_SYSCALL:
        emit_syscall(emitter, last->pc);
        return false;
    default:
        if (!last->irregular && !ends_in_stack_load(block))
            return true;
        emit_exit(emitter, ALWAYS, end_of(last));
        return false;
    }
}

/* A turn of a tight loop can be quicker than an addition to memory, so it is unrolled. Where there
 * may be traces, its last copy counts for all. Elsewhere each has another counter. */
static bool is_tight_loop(const struct source_block *block) {
    const struct instruction *last = last_of(block);
    return last->kind == KIND_CONDITIONAL && last->target == start_of(block) &&
           !block->passage_count && block->head.count + block->count <= UNROLLED_INSTRUCTIONS &&
           block->exit_count <= UNROLLED_EXITS && !(engine.wanted & TR_BIT(TR_BRANCHES_TAKEN));
}

/* Counting is cheapest within the check, but a limit check must come before it. Returns whether it
 * has counted. */
static bool check_block(struct emitter *emitter, const struct source_block *block,
                        const struct code_range *range, const struct tally *tally) {
    emit_check(emitter, &deferred.checks, block, range);
    if (!engine.mode.flags)
        tally_emit_over_flags(emitter, tally);
    emit_check_end(emitter, block);
    return !engine.mode.flags;
}

bool emit_block(struct emitter *emitter, const struct source_block *block,
                const struct code_range *range, struct block_options options) {
    const struct instruction *last = last_of(block);
    uint64_t pc = start_of(block);
    unsigned stripe = stripe_of(pc);
    struct tally tally;
    unsigned copies = options.may_unroll && is_tight_loop(block) ? UNROLLED_COPIES : 1;
    heap_emit_entry(emitter);
    for (unsigned copy = 1; copy < copies; copy++) {
        if (makes_traces() && !engine.mode.flags) {
            emit_body(emitter, block, &(struct tally){0}, false);
            emit_exit_branch(emitter, last, pc, true,
                             block->has_legs ? block->limits[block->count - 1] : range->end);
            continue;
        }
        emit_limit_checks(emitter, block, range, stripe, options.is_entrance);
        options.is_entrance = false;
        tally_plan(&tally, &block->weights, stripe++);
        emit_body(emitter, block, &tally, false);
        emit_branch(emitter, condition_of(last) ^ 1, end_of(last));
        emit_note_clean(emitter, pc);
    }
    unsigned guarding = block->passage_count ? guards_plan(emitter, block) : 0;
    struct tr_weights weights = emitter->now.owed; /* by earlier copies */
    weights_add(&weights, &block->weights, 1);
    tally_plan_block(&tally, block, &weights, overhead_of(block, range, copies, guarding), stripe);
    if (range->may_change && check_block(emitter, block, range, &tally))
        tally.count = 0;
    emit_limit_checks(emitter, block, range, stripe, options.is_entrance);
    bool has_probe = options.may_probe && tally.count > 0 && has_spare_register(last);
    bool is_left = emit_body(emitter, block, &tally, has_probe);
    return emit_ending(emitter, block, is_left && tally.count ? &tally : NULL, has_probe);
}

void emit_block_call(struct emitter *emitter, const struct instruction *call) {
    ASSERT(deferred.trampoline_count < LENGTH(deferred.trampolines));
    emit_call(emitter, call, &deferred.trampolines[deferred.trampoline_count++]);
}

void emit_deferred(struct emitter *emitter, uint32_t jit_number) {
    emitter->context = 0;
    for (size_t i = 0; i < deferred.trampoline_count; i++)
        emit_trampoline(emitter, &deferred.trampolines[i]);
    deferred.trampoline_count = 0;
    emit_exits(emitter);
    guards_emit_exits(emitter);
    emit_check_exits(emitter, &deferred.checks, jit_number);
    emit_limit_exits(emitter);
}
