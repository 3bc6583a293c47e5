/* The branches that end a block.
 *
 * Direct branches become links, and indirect ones go through the lookup table. A call really calls
 * a trampoline, which puts the program's return address in place of ours. A return puts a lookup
 * entry's address there, and really returns. */
#include "x86/branches.h"

#include "x86/heap.h"
#include "x86/runtime.h"

static struct tr_weights less_taken(const struct instruction *branch) {
    return (struct tr_weights){.of[TR_BRANCHES_TAKEN] = (int16_t)-weight_if_taken(branch)};
}

/* The block counted the branch as taken. */
static void emit_not_taken(struct emitter *emitter, const struct instruction *branch) {
    if (engine.wanted & TR_BIT(TR_BRANCHES_TAKEN)) {
        struct tally tally;
        struct tr_weights correction = less_taken(branch);
        tally_plan(&tally, &correction, stripe_of(branch->pc));
        emitter->now = (struct situation){end_of(branch), .spilled = {NO_REGISTER, NO_REGISTER},
                                          .owed = correction};
        emit_note(emitter);
        tally_emit_spilling(emitter, &tally);
    }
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
    emitter->now.owed = less_taken(branch);
    emit_note_done(emitter, &(struct tr_weights){{0}}, end_of(branch));
    EMIT(emitter, 0xeb, 0);
    uint8_t *after_jump = emitter->at;
    emit_note_clean(emitter, branch->target);
    emit_branch(emitter, ALWAYS, branch->target);
    patch_short(emitter, after_jump);
}

void emit_two_ways(struct emitter *emitter, const struct instruction *branch) {
    if (branch->kind == KIND_LOOP)
        emit_loop(emitter, branch);
    else
        emit_branch(emitter, condition_of(branch), branch->target);
    emit_not_taken(emitter, branch);
}

/*     mov gs:[uncounted_frame], rsp        ; into uncounted code
 *     jmp TARGET
 */
void emit_direct_jump(struct emitter *emitter, const struct instruction *jump) {
    if (enters_uncounted(jump))
        emit_store(emitter, AT_UNCOUNTED_FRAME, RSP);
    emit_branch(emitter, ALWAYS, jump->target);
}

/*         xbegin aborted        ; which faults if the program's would
 *         xend
 *     aborted:
 *         mov eax, 0            ; the status: no cause, and not worth another try
 */
void emit_abort(struct emitter *emitter) {
    EMIT(emitter, 0xc7, 0xf8, 3, 0, 0, 0, 0x0f, 0x01, 0xd5, 0xb8, 0, 0, 0, 0);
}

/*     mov rcx, PC
 *     mov gs:[pc], rcx
 *     jmp gs:[syscall]
 */
void emit_syscall(struct emitter *emitter, uint64_t pc) {
    emit_constant(emitter, RCX, pc);
    emit_store(emitter, AT_PC, RCX);
    EMIT(emitter, 0x65, 0xff, 0x24, 0x25, AT_SYSCALL, 0, 0, 0);
}

/* An indirect branch of uncounted code, whose target is in rcx and the thread's pc, stays uncounted
 * unless it leaves the stack pointer above the frame. The flags may be live.
 *
 *         mov rcx, gs:[uncounted_frame]
 *         not rcx
 *         lea rcx, [rsp + rcx + POPPED]
 *         bswap rcx
 *         movzx ecx, cl                   ; its sign
 *         jrcxz above
 *         mov rcx, gs:[pc]
 *         bswap rcx
 *         lea rcx, [rcx + UNCOUNTED_BIT, swapped]
 *         bswap rcx
 *         mov gs:[pc], rcx
 *     above:
 *         mov rcx, gs:[pc]
 */
static void emit_keep_uncounted(struct emitter *emitter, const struct instruction *branch,
                                uint32_t popped) {
    if (!is_uncounted(branch->pc))
        return;
    emit_load(emitter, RCX, AT_UNCOUNTED_FRAME);
    EMIT(emitter, 0x48, 0xf7, 0xd1, 0x48, 0x8d, 0x8c, 0x0c);
    emit_32(emitter, popped);
    EMIT(emitter, 0x48, 0x0f, 0xc9, 0x0f, 0xb6, 0xc9, 0xe3, 0);
    uint8_t *after_test = emitter->at;
    emit_load(emitter, RCX, AT_PC);
    EMIT(emitter, 0x48, 0x0f, 0xc9);
    emit_advance(emitter, RCX, (int32_t)__builtin_bswap64(UNCOUNTED_BIT));
    EMIT(emitter, 0x48, 0x0f, 0xc9);
    emit_store(emitter, AT_PC, RCX);
    patch_short(emitter, after_test);
    emit_load(emitter, RCX, AT_PC);
}

/*     mov rcx, OPERAND */
void emit_load_target(struct emitter *emitter, const struct instruction *branch) {
    const uint8_t *modrm = branch->bytes + branch->modrm_offset;
    int64_t distance = emit_distance(emitter, 7 + branch->uses_fs, branch->target);
    bool is_far = branch->is_rip_relative && !fits_32_bits(distance);
    if (is_far)
        emit_constant(emitter, RCX, branch->target);
    if (branch->uses_fs)
        EMIT(emitter, 0x64);
    if (is_far) {
        EMIT(emitter, 0x48, 0x8b, 0x09);
    } else if (branch->is_rip_relative) {
        EMIT(emitter, 0x48, 0x8b, 0x0d);
        emit_32(emitter, (uint32_t)distance);
        draft_note(RELOCATE_DISTANCE, emitter->at, branch->target, false);
    } else {
        if (branch->has_short_addresses)
            EMIT(emitter, 0x67);
        EMIT(emitter, 0x48 | (branch->rex & (REX_B | REX_X)), 0x8b,
             (uint8_t)((*modrm & ~MODRM_REG) | RCX << 3));
        emit_bytes(emitter, modrm + 1, branch->length - branch->modrm_offset - 1U);
    }
}

static void emit_store_target(struct emitter *emitter, const struct instruction *branch) {
    emit_load_target(emitter, branch);
    emit_store(emitter, AT_PC, RCX);
    emit_keep_uncounted(emitter, branch, 0);
}

static void note_taken(struct emitter *emitter, const struct tr_weights *weights) {
    emitter->now.flags |= STATE_PC_IN_THREAD;
    emit_note_done(emitter, weights, emitter->now.pc);
}

/*     movzx ecx, cx */
static void emit_index(struct emitter *emitter) {
    EMIT(emitter, 0x0f, 0xb7, 0xc9);
}

/*     movzx ecx, cx
 *     jmp [cache_table + 8 * rcx]
 */
static void emit_table_jump(struct emitter *emitter) {
    if (emitter->is_unlinked) {
        emit_jump(emitter, runtime_miss);
        return;
    }
    emit_index(emitter);
    emit_bytes(emitter, cache_table_jump, 7);
}

/* Leaves the target in rcx. A probe looks at the counter's low 16 bits:
 *
 *     movzx ecx, cx
 *     jrcxz (after the branch)
 *
 * Returns where that ends, or NULL. */
static uint8_t *emit_tally(struct emitter *emitter, const struct tally *tally, bool has_probe) {
    uint8_t *after_probe = NULL;
    if (!tally)
        return NULL;
    tally_emit_over_register(emitter, tally, RCX);
    if (has_probe) {
        emit_index(emitter);
        EMIT(emitter, 0xe3, 0);
        after_probe = emitter->at;
    }
    emit_load(emitter, RCX, AT_PC);
    return after_probe;
}

/* It takes what a return would have from the stack. */
static void emit_leave_for(struct emitter *emitter, const char *runtime) {
    if (emitter->now.stack_bytes) {
        emit_advance(emitter, RSP, emitter->now.stack_bytes);
        emitter->now.stack_bytes = 0;
        emit_note(emitter);
    }
    emit_jump(emitter, runtime);
}

/* For a short branch from before the program's own, if there is one. */
static void emit_side_exit(struct emitter *emitter, uint8_t *after, const char *runtime) {
    if (!after)
        return;
    struct situation before = emitter->now;
    patch_short(emitter, after);
    emit_note(emitter);
    emit_leave_for(emitter, runtime);
    emitter->now = before;
}

void emit_indirect_jump(struct emitter *emitter, const struct instruction *jump,
                        const struct tally *tally, bool has_probe) {
    emit_spill(emitter, 0, RCX);
    emit_store_target(emitter, jump);
    note_taken(emitter, &jump->weights);
    uint8_t *after_probe = emit_tally(emitter, tally, has_probe);
    uint8_t *after_watch = heap_emit_watch(emitter, jump);
    emit_table_jump(emitter);
    emit_side_exit(emitter, after_probe, runtime_probe);
    emit_side_exit(emitter, after_watch, heap_return);
}

/*     spill rcx
 *     mov rcx, [rsp]
 *     mov gs:[pc], rcx
 *     movzx ecx, cx
 *     mov rcx, [cache_table + 8 * rcx]
 *     mov [rsp], rcx
 *     ret
 */
void emit_return(struct emitter *emitter, const struct instruction *instruction,
                 const struct tally *tally, bool has_probe) {
    emit_spill(emitter, 0, RCX);
    if (tally && !has_probe)
        tally_emit_over_register(emitter, tally, RCX);
    EMIT(emitter, 0x48, 0x8b, 0x0c, 0x24);
    emit_store(emitter, AT_PC, RCX);
    emit_keep_uncounted(emitter, instruction, sizeof(uint64_t));
    emitter->now.stack_bytes = (int32_t)sizeof(uint64_t) + instruction->released_bytes;
    note_taken(emitter, &instruction->weights);
    uint8_t *after_probe = has_probe ? emit_tally(emitter, tally, true) : NULL;
    if (emitter->is_unlinked) {
        emit_leave_for(emitter, runtime_miss);
        return;
    }
    uint8_t *after_watch = heap_emit_watch(emitter, instruction);
    emit_index(emitter);
    EMIT(emitter, 0x48, 0x8b, 0x0c, 0xcd);
    emit_32(emitter, (uint32_t)(uint64_t)cache_table);
    EMIT(emitter, 0x48, 0x89, 0x0c, 0x24);
    emit_original(emitter, instruction);
    emit_side_exit(emitter, after_probe, runtime_probe);
    emit_side_exit(emitter, after_watch, heap_return);
}

/*     spill rcx
 *     mov rcx, OPERAND
 *     mov gs:[pc], rcx      ; all three for an indirect call only
 *     call TRAMPOLINE
 */
void emit_call(struct emitter *emitter, const struct instruction *call,
               struct trampoline *trampoline) {
    if (call->is_indirect) {
        emit_spill(emitter, 0, RCX);
        emit_store_target(emitter, call);
    }
    EMIT(emitter, 0xe8);
    *trampoline =
        (struct trampoline){emitter->at, emitter->now, call->weights,
                            call->is_indirect ? 0 : call->target, real_address(end_of(call))};
    emit_32(emitter, 0);
}

/*     mov qword [rsp], RETURN_PC        or, for a high one:       lea rsp, [rsp + 8]
 *                                                                 push [rip + CONSTANT]
 *
 * Two halves stored apart would stall the return that loads them. Returns where the push's offset
 * ends, or NULL. */
static uint8_t *emit_swap_return(struct emitter *emitter, uint64_t return_pc) {
    if (fits_32_bits((int64_t)return_pc)) {
        EMIT(emitter, 0x48, 0xc7, 0x04, 0x24);
        emit_32(emitter, (uint32_t)return_pc);
        return NULL;
    }
    emit_advance(emitter, RSP, sizeof(uint64_t));
    emitter->now.stack_bytes = 0;
    emit_note(emitter);
    EMIT(emitter, 0xff, 0x35, 0, 0, 0, 0);
    return emitter->at;
}

void emit_trampoline(struct emitter *emitter, const struct trampoline *trampoline) {
    bool is_indirect = trampoline->before.spilled[0] != NO_REGISTER;
    patch_32(trampoline->site + sizeof(int32_t), emitter->at);
    emitter->now = trampoline->before;
    emitter->now.stack_bytes = sizeof(uint64_t);
    emit_note(emitter);
    uint8_t *after_push = emit_swap_return(emitter, trampoline->return_pc);
    if (is_indirect) {
        emitter->now.stack_bytes = 0;
        note_taken(emitter, &trampoline->weights);
        emit_table_jump(emitter);
    } else {
        emit_note_clean(emitter, trampoline->target);
        emit_branch(emitter, ALWAYS, trampoline->target);
    }
    if (after_push) {
        emit_padding(emitter, -(uint64_t)emitter->at % sizeof(uint64_t));
        patch_32(after_push, emitter->at);
        emit_64(emitter, trampoline->return_pc);
        draft_note(RELOCATE_ADDRESS, emitter->at, trampoline->return_pc, false);
    }
}
