/* A block's limit checks, its instructions and its counting, but for the branch at its end.
 *
 * Most instructions are copied as they are, and a rip-relative operand is aimed again. The counting
 * goes before the instruction that makes it cheapest. A trace's conditional branches become exits,
 * which count only the part that has run. */
#include "x86/body.h"

#include "models/event_buffer.h"
#include "x86/branches.h"
#include "x86/irregular.h"
#include "x86/logging.h"
#include "x86/native.h"

/* --- Limit checks ----------------------------------------------------------------------------- */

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
static void emit_spending(struct emitter *emitter, struct limit_checks *limit_checks,
                          uint8_t expired) {
    ASSERT(limit_checks->count < MOST_LIMIT_EXITS);
    ASSERT(emitter->unspent.instructions <= INT8_MAX);
    EMIT(emitter, 0x65, 0x48, 0x83, 0x2c, 0x25);
    emit_32(emitter, emitter->unspent.budget);
    EMIT(emitter, (uint8_t)emitter->unspent.instructions);
    uint8_t *after = emit_conditional(emitter, SIGN);
    limit_checks->each[limit_checks->count++] =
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
 * returns.
 * */
static bool may_log(const struct source_block *block, bool is_entrance) {
    const struct instruction *last = &block->instructions[block->count - 1];
    if (logs_all_blocks() && !is_uncounted(last->pc))
        return is_entrance;
    return engine.mode.flags & LOGS_CALLS && last->kind >= KIND_JUMP && last->kind <= KIND_RETURN;
}

void emit_limit_checks(struct emitter *emitter, struct limit_checks *limit_checks,
                       const struct source_block *block, unsigned stripe, bool is_entrance) {
    if (!engine.mode.flags)
        return;
    const struct instruction *last = &block->instructions[block->count - 1];
    emitter->unspent =
        (struct spending){(uint32_t)(AT_BUDGETS + stripe % BUDGETS * sizeof(int64_t)),
                          block->weights.of[TR_INSTRUCTIONS] +
                              (last->kind == KIND_SYSCALL && !is_uncounted(last->pc))};
    uint8_t expired =
        (uint8_t)(emitter->unspent.instructions | (block->exit_count ? EXPIRED_IN_TRACE : 0));
    bool are_flags_dead = has_dead_flags(block, limit_checks->range);
    if (may_log(block, is_entrance))
        emit_room_check(emitter, are_flags_dead);
    bool spends = engine.mode.flags & COUNTS_DOWN && emitter->unspent.instructions > 0;
    if (spends && are_flags_dead)
        emit_spending(emitter, limit_checks, expired);
    else if (spends)
        emit_careful_spending(emitter, expired);
}

void emit_limit_exits(struct emitter *emitter, struct limit_checks *limit_checks) {
    for (const struct limit_exit *at = limit_checks->each;
         at < limit_checks->each + limit_checks->count; at++) {
        patch_32(at->after_branch, emitter->at);
        emit_way_out(emitter, at->pc, at->expired);
    }
    limit_checks->count = 0;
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
    const uint8_t *copy = emit_itself(emitter, instruction);
    if (instruction->amount)
        amount_emit_after(emitter, instruction);
    return copy;
}

/* --- Blocks and traces ------------------------------------------------------------------------ */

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
                             uint64_t next, struct exits *exits) {
    bool is_taken = next == branch->target;
    uint8_t *after = emit_conditional(emitter, condition_of(branch) ^ is_taken);
    emit_note_done(emitter, &branch->weights, next);
    ASSERT(exits->count < LENGTH(exits->each));
    struct exit *exit = &exits->each[exits->count++];
    *exit = (struct exit){after, emitter->now, emitter->unspent};
    exit->situation.pc = is_taken ? end_of(branch) : branch->target;
    weights_add(&exit->situation.owed,
                &(struct tr_weights){.of[TR_BRANCHES_TAKEN] = weight_if_taken(branch)},
                is_taken ? -1 : 1);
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

bool emit_body(struct emitter *emitter, const struct source_block *block, const struct tally *tally,
               struct exits *exits, bool wants_tally) {
    bool logs = engine.mode.flags & LOGS_ANY;
    size_t place = wants_tally ? block->count : place_for(block, tally);
    bool is_left =
        place == block->count && has_spare_register(&block->instructions[block->count - 1]);
    if (place == block->count && !is_left)
        tally_emit_spilling(emitter, tally);
    for (size_t i = 0; i < block->count; i++) {
        const struct instruction *instruction = &block->instructions[i];
        if (logs)
            log_emit_before(emitter, block, i);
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
            emit_exit_branch(emitter, instruction, instruction[1].pc, exits);
        else if (i + 1 < block->count) /* a jump to the code that comes next */
            emit_note_done(emitter, &instruction->weights, instruction->target);
        if (logs)
            log_emit_after(emitter, block, i);
    }
    return is_left;
}

void emit_exits(struct emitter *emitter, struct exits *exits, const struct code_range *range) {
    for (const struct exit *at = exits->each; at < exits->each + exits->count; at++) {
        uint64_t pc = at->situation.pc;
        struct instruction next = {.kind = KIND_UNKNOWN};
        struct tally tally;
        patch_32(at->after_branch, emitter->at);
        emitter->now = at->situation;
        emit_note(emitter);
        if (!range->may_change)
            decode(&next, pc, range->end);
        tally_plan(&tally, &at->situation.owed, stripe_of(pc));
        if (engine.mode.flags & COUNTS_DOWN && !is_uncounted(pc))
            tally.additions[tally.count++] =
                (struct addition){at->unspent.budget, at->unspent.instructions, {{0}}};
        emit_tally_before(
            emitter, &tally,
            next.kind == KIND_PLAIN ? &next : &(struct instruction){.dead_register = NO_REGISTER});
        emit_branch(emitter, ALWAYS, pc);
    }
    exits->count = 0;
}
