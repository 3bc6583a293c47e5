/* The code that takes a trace through calls, returns and indirect jumps: its passages.
 *
 * An inlined call only pushes the program's return address, and its return only pops it. A guard
 * tests that a return or an indirect branch goes where the trace does. If not, the thread falls
 * back to code that makes the branch in the ordinary way.
 *
 * The flags may be live at any target, so a guard at the branch must leave them alone. But the
 * target is often known at an earlier instruction that overwrites them, and an early guard there is
 * a plain comparison. */
#include "x86/guards.h"

#include "x86/branches.h"
#include "x86/operands.h"

/* The guard of each passage in the trace in the making. Like the next, it is only used under the
 * lock. */
static struct guard {
    enum { NO_GUARD, EARLY_GUARD, GUARD_AT_BRANCH } kind;
    int32_t stack_bytes; /* from where an early one is, to the return address */
} guards[TRACE_INSTRUCTIONS];

/* For each instruction, the passage whose early guard goes before it, or 0. */
static uint8_t guarded_from[TRACE_INSTRUCTIONS];

/* What the fragment has put off. */
static struct {
    size_t count;
    struct failure {
        uint8_t *after_branches[2]; /* the second may be NULL */
        struct situation situation;
        struct instruction branch;
        struct leg leg;
        int8_t logged; /* as the emitter had it */
    } each[FRAGMENT_BLOCKS * TRACE_GUARDS];
} failures;

static struct failure *add_failure(const struct emitter *emitter, const struct source_block *block,
                                   size_t index) {
    ASSERT(failures.count < LENGTH(failures.each));
    struct failure *failure = &failures.each[failures.count++];
    *failure = (struct failure){
        {NULL}, emitter->now, block->instructions[index], *block->legs[index], emitter->logged};
    return failure;
}

static bool has_register_form(const struct instruction *instruction) {
    return instruction->modrm_offset && instruction->bytes[instruction->modrm_offset] >= 0xc0;
}

/* That of an indirect jump or call, or NO_REGISTER if its target is in memory. */
static int register_of(const struct instruction *branch) {
    if (branch->kind == KIND_RETURN || branch->is_rip_relative || !has_register_form(branch))
        return NO_REGISTER;
    return (branch->bytes[branch->modrm_offset] & 7) + (branch->rex & REX_B ? R8 : 0);
}

/* Ends an instruction whose operand is [rip + CONSTANT]. */
static void emit_constant_operand(struct emitter *emitter, uint64_t value) {
    emit_32(emitter, 0);
    patch_32(emitter->at, arena_keep(emitter->arena, &value, sizeof value));
}

/* --- Choosing guards -------------------------------------------------------------------------- */

enum { UNKNOWN = -1, LARGEST_FRAME = 1024 };

/* What a branch, a push or pop of a register, or an add or sub adds to rsp; or else 0. */
static int32_t stack_step(const struct instruction *instruction) {
    enum { WORD = sizeof(uint64_t), ADD = 0xc4, SUB = 0xec };
    const uint8_t *bytes = instruction->bytes;
    if (instruction->kind == KIND_CALL || instruction->kind == KIND_RETURN)
        return instruction->kind == KIND_CALL ? -WORD : WORD + instruction->released_bytes;
    if (push_step(instruction))
        return push_step(instruction);
    int32_t step = bytes[3] <= INT8_MAX ? bytes[3] : 0;
    if (bytes[1] == 0x81)
        memcpy(&step, bytes + 3, sizeof step);
    if (bytes[0] != 0x48 || (bytes[1] | 2) != 0x83 || step <= 0 || step > LARGEST_FRAME ||
        step % WORD != 0)
        return 0;
    return bytes[2] == ADD ? step : bytes[2] == SUB ? -step : 0;
}

/* Only common instructions are known not to. A fence writes no register. */
static bool leaves_memory_alone(const struct instruction *instruction) {
    bool is_constant = !instruction->modrm_offset && (instruction->opcode & 0xf8) == 0xb8;
    return instruction->kind != KIND_PLAIN ||
           (!instruction->writes_memory && (instruction->registers_written || instruction->kills) &&
            (has_register_form(instruction) || instruction->is_lea || is_constant));
}

/* How far the stack pointer moves, if the branch's target is the same before the instruction as
 * after it; or else UNKNOWN. A target in memory must not be read before the program's own accesses,
 * which may be what tells it that another thread has written there. */
static int32_t step_over(const struct instruction *instruction, const struct instruction *branch) {
    int reg = register_of(branch);
    if (is_passage(instruction) || instruction->pops_flags)
        return UNKNOWN;
    if (reg != NO_REGISTER)
        return instruction->registers_written & 1U << reg ? UNKNOWN : 0;
    if (branch->kind == KIND_RETURN && instruction->registers_written & 1U << RSP)
        return stack_step(instruction) > 0 ? stack_step(instruction) : UNKNOWN;
    return leaves_memory_alone(instruction) ? 0 : UNKNOWN;
}

static bool is_within_reach(const struct emitter *emitter, const struct instruction *branch) {
    int64_t distance = emit_distance(emitter, 0, branch->target);
    return !branch->is_rip_relative || fits_32_bits(distance + distance / 64);
}

/* Any other memory than the stack and the linkage table's might fault. No guard is the first thing
 * in a trace, or its failure could lead back to it. */
static struct guard place_guard(const struct emitter *emitter, const struct source_block *block,
                                size_t index) {
    const struct instruction *branch = &block->instructions[index];
    bool may_be_early = !block->legs[index]->other_ways[0] &&
                        (branch->kind == KIND_RETURN || register_of(branch) != NO_REGISTER ||
                         (branch->bytes[0] == 0xe8 && is_within_reach(emitter, branch)));
    int32_t stack_bytes = 0, more;
    for (size_t i = index; may_be_early && i-- > 1;) {
        if ((more = step_over(&block->instructions[i], branch)) == UNKNOWN)
            break;
        stack_bytes += more;
        if (block->instructions[i].kills == KILLS_ALL) {
            guarded_from[i] = (uint8_t)index;
            return (struct guard){EARLY_GUARD, stack_bytes};
        }
    }
    return (struct guard){.kind = GUARD_AT_BRANCH};
}

/* Whether the trace has pushed the address that this return pops, and since then has only pushed
 * below it. */
static bool has_known_return(const struct source_block *block, size_t index) {
    uint64_t target = block->instructions[index + 1].pc;
    int32_t above = 0; /* how far the address is above the stack pointer */
    while (index-- > 0 && above >= 0) {
        const struct instruction *at = &block->instructions[index];
        if (at->kind == KIND_CALL && above == 0)
            return end_of(at) == target;
        int32_t step = stack_step(at);
        if (step == 0 && (at->writes_memory || at->registers_written & 1U << RSP))
            return false;
        above += step;
    }
    return false;
}

static bool needs_guard(const struct source_block *block, size_t index) {
    const struct instruction *branch = &block->instructions[index];
    if (branch->kind == KIND_RETURN)
        return !has_known_return(block, index);
    return branch->is_indirect &&
           !(branch->is_rip_relative && !branch->uses_fs && branch->target % 8 == 0 &&
             mappings_rely_on(branch->target) && *(const uint64_t *)branch->target == branch[1].pc);
}

/* The program's own branches are left out, which pays for some of them. */
unsigned guards_plan(const struct emitter *emitter, const struct source_block *block) {
    static const uint8_t operations[] = {[EARLY_GUARD] = 2, [GUARD_AT_BRANCH] = 6};
    unsigned sum = 0;
    memset(guarded_from, 0, sizeof guarded_from);
    for (size_t i = 0; i + 1 < block->count; i++) {
        bool is_guarded = is_passage(&block->instructions[i]) && needs_guard(block, i);
        guards[i] = is_guarded ? place_guard(emitter, block, i) : (struct guard){.kind = NO_GUARD};
        sum += operations[guards[i].kind];
    }
    return sum;
}

/* --- Early guards ----------------------------------------------------------------------------- */

/*     cmp REGISTER, TARGET      or      cmp REGISTER, [rip + CONSTANT] */
static void emit_compare_register(struct emitter *emitter, enum reg reg, uint64_t target) {
    if (fits_32_bits((int64_t)target)) {
        EMIT(emitter, 0x48 | (reg >= R8 ? REX_B : 0), 0x81, (uint8_t)(0xf8 | (reg & 7)));
        emit_32(emitter, (uint32_t)target);
    } else {
        EMIT(emitter, 0x48 | (reg >= R8 ? REX_R : 0), 0x3b, (uint8_t)(5 | (reg & 7) << 3));
        emit_constant_operand(emitter, target);
    }
}

/*     cmp [rsp + OFFSET], VALUE      or      cmp [rip + POINTER + OFFSET], VALUE
 *
 * Each compares a whole word, or else a half. */
static void emit_compare_memory(struct emitter *emitter, const struct instruction *branch,
                                int32_t offset, uint32_t value, bool is_whole) {
    if (is_whole)
        EMIT(emitter, 0x48);
    if (branch->kind != KIND_RETURN) {
        EMIT(emitter, 0x81, 0x3d);
        emit_32(emitter, (uint32_t)emit_distance(emitter, 8, branch->target + (uint64_t)offset));
    } else if (offset <= INT8_MAX) {
        EMIT(emitter, 0x81, 0x7c, 0x24, (uint8_t)offset);
    } else {
        EMIT(emitter, 0x81, 0xbc, 0x24);
        emit_32(emitter, (uint32_t)offset);
    }
    emit_32(emitter, value);
}

void guards_emit_early(struct emitter *emitter, const struct source_block *block, size_t place) {
    size_t index = guarded_from[place];
    if (!index)
        return;
    const struct instruction *branch = &block->instructions[index];
    int32_t offset = guards[index].stack_bytes;
    uint64_t target = branch[1].pc;
    struct failure *failure = add_failure(emitter, block, index);
    bool is_whole = register_of(branch) != NO_REGISTER || fits_32_bits((int64_t)target);
    if (register_of(branch) != NO_REGISTER)
        emit_compare_register(emitter, (enum reg)register_of(branch), target);
    else
        emit_compare_memory(emitter, branch, offset, (uint32_t)target, is_whole);
    failure->after_branches[0] = emit_conditional(emitter, NOT_ZERO);
    if (is_whole)
        return;
    emit_compare_memory(emitter, branch, offset + 4, (uint32_t)(target >> 32), false);
    failure->after_branches[1] = emit_conditional(emitter, NOT_ZERO);
}

/* --- Guards at the branch --------------------------------------------------------------------- */

/* With rcx spilled and unchanged, branches if the target is the expected one:
 *
 *     mov rcx, OPERAND                or        mov rcx, -EXPECTED
 *     lea rcx, [rcx - LOW]                      lea rcx, [rcx + REGISTER]
 *     bswap rcx
 *     lea rcx, [rcx - HIGH, swapped]  ; these two for a high address only
 *     jrcxz
 *
 * Returns where that ends. */
static uint8_t *emit_test(struct emitter *emitter, const struct instruction *branch,
                          uint64_t expected) {
    int reg = register_of(branch);
    if (reg != NO_REGISTER && reg != RCX) {
        emit_constant(emitter, RCX, -expected);
        EMIT(emitter, 0x48 | (reg >= R8 ? REX_B : 0), 0x8d, 0x4c, (uint8_t)(RCX << 3 | (reg & 7)),
             0);
    } else {
        if (branch->kind == KIND_RETURN)
            EMIT(emitter, 0x48, 0x8b, 0x0c, 0x24);
        else if (reg != RCX)
            emit_load_target(emitter, branch);
        int32_t low = (int32_t)-expected;
        emit_advance(emitter, RCX, low);
        int64_t rest = (int64_t)__builtin_bswap64(expected + (uint64_t)(int64_t)low);
        if (rest)
            EMIT(emitter, 0x48, 0x0f, 0xc9);
        for (int64_t part; (part = MIN(rest, INT32_MAX)) > 0; rest -= part)
            emit_advance(emitter, RCX, (int32_t)-part);
    }
    EMIT(emitter, 0xe3, 0);
    return emitter->at;
}

/*         spill rcx
 *         (the test)
 *         jmp FAILURE
 *     expected:
 *         unspill rcx
 */
static void emit_guard(struct emitter *emitter, const struct source_block *block, size_t index) {
    const struct instruction *branch = &block->instructions[index];
    emit_spill(emitter, 0, RCX);
    uint8_t *after_test = emit_test(emitter, branch, branch[1].pc);
    EMIT(emitter, 0xe9, 0, 0, 0, 0);
    add_failure(emitter, block, index)->after_branches[0] = emitter->at;
    patch_short(emitter, after_test);
    emit_unspill(emitter, 0);
}

/* --- Passages --------------------------------------------------------------------------------- */

/*     push RETURN_PC       or       push [rip + CONSTANT]       or       lea rsp, [rsp + POPPED] */
static void emit_taken(struct emitter *emitter, const struct instruction *branch, uint64_t key) {
    if (branch->kind == KIND_RETURN) {
        emit_advance(emitter, RSP, (int32_t)sizeof(uint64_t) + branch->released_bytes);
    } else if (branch->kind == KIND_CALL && fits_32_bits((int64_t)end_of(branch))) {
        EMIT(emitter, 0x68);
        emit_32(emitter, (uint32_t)end_of(branch));
    } else if (branch->kind == KIND_CALL) {
        EMIT(emitter, 0xff, 0x35);
        emit_constant_operand(emitter, end_of(branch));
    }
    emit_note_done(emitter, &branch->weights, pc_in(key));
    emitter->context = context_in(key);
}

void emit_passage(struct emitter *emitter, const struct source_block *block, size_t index) {
    const struct instruction *branch = &block->instructions[index];
    ASSERT(branch[1].pc == pc_in(block->legs[index]->next));
    ASSERT(branch->is_indirect || branch->kind == KIND_RETURN || branch->target == branch[1].pc);
    if (guards[index].kind == GUARD_AT_BRANCH)
        emit_guard(emitter, block, index);
    emit_taken(emitter, branch, block->legs[index]->next);
}

/* --- Failures --------------------------------------------------------------------------------- */

/* Counts what the trace has not. An early guard has left the flags dead, and any other, rcx. */
static void emit_settling(struct emitter *emitter, bool is_expected) {
    struct tally tally;
    tally_plan_exit(&tally, &emitter->now.owed, is_expected);
    if (emitter->now.spilled[0] == NO_REGISTER) {
        tally_emit_over_flags(emitter, &tally);
    } else {
        tally_emit_over_register(emitter, &tally, RCX);
        emit_unspill(emitter, 0);
    }
    log_emit_exit(emitter);
}

/* The branch's other ways keep their context too. */
static void emit_other_way(struct emitter *emitter, const struct failure *failure, uint64_t pc) {
    emit_load(emitter, RCX, AT_SPILL);
    uint8_t *after_test = emit_test(emitter, &failure->branch, pc);
    EMIT(emitter, 0xe9, 0, 0, 0, 0);
    uint8_t *after_jump = emitter->at;
    patch_short(emitter, after_test);
    emitter->logged = failure->logged;
    emit_taken(emitter, &failure->branch, key_in(context_in(failure->leg.next), pc));
    emit_settling(emitter, true);
    emit_branch(emitter, ALWAYS, pc);
    patch_32(after_jump, emitter->at);
    emitter->now = failure->situation;
    emit_note(emitter);
}

void guards_emit_exits(struct emitter *emitter) {
    for (const struct failure *at = failures.each; at < failures.each + failures.count; at++) {
        for (size_t i = 0; i < LENGTH(at->after_branches) && at->after_branches[i]; i++)
            patch_32(at->after_branches[i], emitter->at);
        emitter->now = at->situation;
        emit_note(emitter);
        for (size_t i = 0; i < LENGTH(at->leg.other_ways) && at->leg.other_ways[i]; i++)
            emit_other_way(emitter, at, at->leg.other_ways[i]);
        emit_settling(emitter, false);
        emit_fall_back(emitter, ALWAYS, at->situation.pc);
    }
    failures.count = 0;
}
