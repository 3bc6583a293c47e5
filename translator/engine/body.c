#include "body.h"

#include "branches.h"
#include "copy.h"
#include "trace/record.h"
#include "x87.h"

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
