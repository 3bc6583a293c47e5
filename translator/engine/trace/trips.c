#include "trace/trips.h"

#include "trace/entries.h"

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
