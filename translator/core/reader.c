/* Reads a block or a trace: the program's instructions up to a branch that needs code of its own.
 *
 * A block goes on through direct jumps, and through calls of the linkage table. A trace goes on
 * through conditional branches too: the usual way for hot code, and straight on for code that may
 * change. A hot one follows a plan, which may lead through calls and returns as well. The weights
 * of its instructions are added up, so that it can be counted once. */
#include "core/reader.h"

#include "core/cache.h"
#include "core/requests.h"
#include "models/allocators.h"
#include "models/blocks.h"
#include "models/heap.h"
#include "x86/body.h"
#include "x86/native.h"

enum { BLOCK_WEIGHT = 16000 }; /* keeps a block's byte counts within 16 bits */

static bool is_heavy(const struct source_block *block) {
    return block->weights.of[TR_LOAD_BYTES] > BLOCK_WEIGHT ||
           block->weights.of[TR_STORE_BYTES] > BLOCK_WEIGHT;
}

static bool ends_block(const struct source_block *block, const struct instruction *instruction,
                       const struct code_range *range) {
    /* Code that may change may do so to the very next instruction. */
    return instruction->kind != KIND_PLAIN || instruction->irregular ||
           (range->may_change && (instruction->writes_memory || serializes(instruction))) ||
           is_heavy(block) || ends_in_stack_load(block) ||
           (instruction->amount && logs_traces()); /* no exit can follow its entry */
}

/* Code that logs events within a block needs to tell a call from the entry that it goes through.
 * And a function that only jumps through a pointer has a row of its own in an exact profile. */
static bool may_skip_stub(const struct code_range *range, const struct instruction *branch) {
    if ((branch->kind != KIND_CALL && branch->kind != KIND_JUMP) || !may_follow(range, branch))
        return false;
    return engine.mode.flags & LOGS_ANY ? logs_traces() && functions_is_stub(branch->target)
                                        : branch->kind == KIND_CALL; /* a jump is followed */
}

static void append(struct source_block *block, const struct code_range *range, uint64_t pc,
                   size_t limit) {
    /* A block that is kept stays within its part, so that loading that reads no other. */
    struct tr_range function =
        draft.is_open && is_within(draft.part, pc)
            ? draft.part
            : functions_extent(block->count ? block->instructions[0].pc : pc);
    while (block->count < limit && (block->count == 0 || is_within(function, pc))) {
        if (block->count > 0 && allocator_at(pc)) /* it is watched at the start of a block */
            return;
        struct instruction *instruction = &block->instructions[block->count];
        decode(instruction, pc, range->end);
        if (is_in_library() && rseq_is_started_by(instruction, range->end))
            instruction->kind = KIND_RESTARTABLE;
        block->obstacle = instruction->kind;
        if (instruction->kind >= KIND_MARKER)
            return;
        block->count++;
        if (may_skip_stub(range, instruction))
            skip_linkage_table(instruction, range->end);
        if (instruction->kind != KIND_SYSCALL) /* the runtime counts that, once it has been made */
            weights_add(&block->weights, &instruction->weights, 1);
        bool is_followed = instruction->kind == KIND_JUMP && may_follow(range, instruction);
        if (!is_followed && ends_block(block, instruction, range))
            return;
        pc = is_followed ? instruction->target : end_of(instruction);
    }
}

static void begin(struct source_block *block) {
    block->head.count = block->count = block->exit_count = block->passage_count = 0;
    block->weights = (struct tr_weights){{0}};
    block->stores.count = 0;
    block->has_legs = false;
}

void read_block(struct source_block *block, const struct code_range *range, uint64_t pc) {
    begin(block);
    append(block, range, pc, BLOCK_INSTRUCTIONS);
}

/* Code that logs, checks or watches allocators must know all of each instruction. */
void read_block_with_head(struct source_block *block, const struct code_range *range, uint64_t pc) {
    if (!engine.mode.flags && !heap_mode && !range->may_change && !is_uncounted(pc)) {
        uint64_t limit = draft.is_open && is_within(draft.part, pc)
                             ? MIN(range->end, draft.part.end)
                             : range->end;
        begin(block);
        uint64_t rest = head_read(&block->head, &block->weights, pc, limit);
        if (!uncounted_overlaps((struct tr_range){pc, rest}))
            append(block, range, rest, BLOCK_INSTRUCTIONS);
        if (block->count > 0)
            return;
    }
    read_block(block, range, pc);
}

/* Makes an exit of the branch at the block's end, if there is anything at `pc` to go on with. */
static void pass_branch(struct source_block *block, const struct code_range *range, uint64_t pc,
                        size_t limit) {
    size_t count = block->count;
    struct instruction *branch = &block->instructions[count - 1];
    append(block, range, pc, limit);
    if (block->count == count)
        return;
    weights_add(&block->weights, &branch->weights, -1);
    branch->weights.of[TR_BRANCHES_TAKEN] = pc == branch->target ? weight_if_taken(branch) : 0;
    weights_add(&block->weights, &branch->weights, 1);
    block->exit_count++;
}

static void read_leg(struct source_block *block, const struct leg *leg) {
    struct code_range range;
    uint64_t pc = pc_in(leg->key);
    size_t count = block->count, limit = MIN(count + BLOCK_INSTRUCTIONS, TRACE_INSTRUCTIONS - 1);
    const struct instruction *last = count ? &block->instructions[count - 1] : NULL;
    if (!mappings_find(pc, &range) || range.is_generated || is_heavy(block))
        return;
    if (last && last->kind == KIND_CONDITIONAL)
        pass_branch(block, &range, pc, limit);
    else if (!last || last->kind != KIND_PLAIN || !ends_block(block, last, &range))
        append(block, &range, pc, limit);
    for (; count < block->count; count++) {
        block->legs[count] = leg;
        block->limits[count] = range.end;
    }
}

size_t read_trace(struct source_block *block, const struct plan *plan) {
    const struct leg *leg = plan->legs;
    bool passes = false;
    begin(block);
    block->has_legs = true;
    for (bool goes_on = true; goes_on && leg < plan->legs + plan->count; leg++) {
        size_t count = block->count;
        read_leg(block, leg);
        if (block->count == count)
            break;
        const struct instruction *last = &block->instructions[block->count - 1];
        goes_on = leg->next && last->pc == leg->last_pc;
        passes = goes_on && is_passage(last);
        block->passage_count += passes;
    }
    if (passes) {
        block->legs[block->count] = leg - 1;
        block->instructions[block->count++] =
            (struct instruction){pc_in(leg[-1].next), .dead_register = NO_REGISTER};
    }
    return (size_t)(leg - plan->legs);
}

void unroll_block(struct source_block *block) {
    enum { MOST_COPIES = 8 };
    size_t count = block->count, exits_each = block->exit_count + 1;
    const struct instruction *last = &block->instructions[count - 1];
    if (last->kind != KIND_CONDITIONAL || last->target != block->instructions[0].pc)
        return;
    const struct tr_weights weights = block->weights;
    while (block->count + count <= MIN(MOST_COPIES * count, TRACE_INSTRUCTIONS) &&
           block->exit_count + exits_each <= TRACE_EXITS && !is_heavy(block)) {
        memcpy(&block->instructions[block->count], block->instructions, count * sizeof *last);
        for (size_t i = 0; i < count; i++) {
            block->legs[block->count + i] = block->legs[i];
            block->limits[block->count + i] = block->limits[i];
        }
        block->count += count;
        block->exit_count += exits_each;
        weights_add(&block->weights, &weights, 1);
    }
}

static bool is_forward(const struct code_range *range, const struct instruction *branch) {
    return !branch->is_indirect && branch->target > end_of(branch) &&
           (branch->kind == KIND_CONDITIONAL || branch->target < range->end);
}

/* Compilers put the usual way of a forward branch straight after it. */
static void go_straight_on(struct source_block *block, const struct code_range *range) {
    const struct instruction *last = &block->instructions[block->count - 1];
    uint64_t pc = last->kind == KIND_JUMP ? last->target : end_of(last);
    if (is_heavy(block) || last->irregular || block_keeps_failing(block_find(pc)))
        return;
    if (last->kind == KIND_CONDITIONAL && is_forward(range, last) &&
        block->exit_count < TRACE_EXITS)
        pass_branch(block, range, pc, TRACE_INSTRUCTIONS);
    else if (last->kind == KIND_JUMP ? is_forward(range, last)
                                     : last->kind == KIND_PLAIN && !range->has_alias &&
                                           stores_add(&block->stores, last))
        append(block, range, pc, TRACE_INSTRUCTIONS);
}

void read_straight_trace(struct source_block *block, const struct code_range *range, uint64_t pc) {
    read_block(block, range, pc);
    stores_begin(&block->stores);
    for (size_t i = 0; i < block->count; i++) {
        if (i + 1 == block->count)
            go_straight_on(block, range);
        stores_follow(&block->stores, &block->instructions[i]);
    }
}
