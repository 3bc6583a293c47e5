/* Reads a block or a trace: the program's instructions up to a branch that needs code of its own.
 *
 * A block goes on through direct jumps, and through calls of the linkage table. A trace goes on
 * through conditional branches too: the usual way for hot code, and straight on for code that may
 * change. The weights of its instructions are added up, so that it can be counted once. */
#include "core/reader.h"

#include "core/cache.h"
#include "models/allocators.h"
#include "models/blocks.h"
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
static bool may_skip_stub(const struct code_range *range, const struct instruction *call) {
    return may_follow(range, call) &&
           (!(engine.mode.flags & LOGS_ANY) || (logs_traces() && functions_is_stub(call->target)));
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
        if (instruction->kind == KIND_CALL && may_skip_stub(range, instruction))
            skip_linkage_table(instruction, range->end);
        if (instruction->kind != KIND_SYSCALL) /* the runtime counts that, once it has been made */
            weights_add(&block->weights, &instruction->weights, 1);
        bool is_followed = instruction->kind == KIND_JUMP && may_follow(range, instruction);
        if (!is_followed && ends_block(block, instruction, range))
            return;
        pc = is_followed ? instruction->target : end_of(instruction);
    }
}

static void read_up_to(struct source_block *block, const struct code_range *range, uint64_t pc,
                       size_t limit) {
    block->count = block->exit_count = 0;
    block->weights = (struct tr_weights){{0}};
    block->stores.count = 0;
    append(block, range, pc, limit);
}

void read_block(struct source_block *block, const struct code_range *range, uint64_t pc) {
    read_up_to(block, range, pc, BLOCK_INSTRUCTIONS);
}

static bool is_in(const struct source_block *block, uint64_t pc) {
    for (size_t i = 0; i < block->count; i++)
        if (block->instructions[i].pc == pc)
            return true;
    return false;
}

/* Leaving by an exit costs several times what going on saves, unless that saves an entry in the
 * event buffer. 0 if there is no usual way. */
static uint64_t usual_way(const struct code_range *range, const struct instruction *branch) {
    enum { ODDS = 4, LEAST_OUTCOMES = 2 };
    const struct block *block = branch->kind == KIND_CONDITIONAL ? block_find(branch->pc) : NULL;
    if (!block || branch->target == end_of(branch) || !may_follow(range, branch))
        return 0;
    bool is_taken = block->outcomes[true] > block->outcomes[false];
    if (!logs_traces() && block->outcomes[is_taken] < MAX(LEAST_OUTCOMES, ODDS * block->outcomes[!is_taken]))
        return 0;
    return is_taken ? branch->target : end_of(branch);
}

/* Makes an exit of the branch at the block's end. False if there is nothing at `pc` to go on with.
 */
static bool pass_branch(struct source_block *block, const struct code_range *range, uint64_t pc) {
    size_t count = block->count;
    struct instruction *branch = &block->instructions[count - 1];
    append(block, range, pc, TRACE_INSTRUCTIONS);
    if (block->count == count)
        return false;
    weights_add(&block->weights, &branch->weights, -1);
    branch->weights.of[TR_BRANCHES_TAKEN] = pc == branch->target ? weight_if_taken(branch) : 0;
    weights_add(&block->weights, &branch->weights, 1);
    block->exit_count++;
    return true;
}

void read_trace(struct source_block *block, const struct code_range *range, uint64_t pc) {
    read_up_to(block, range, pc, logs_traces() ? TRACE_INSTRUCTIONS : BLOCK_INSTRUCTIONS);
    while (block->count > 0 && block->exit_count < TRACE_EXITS && !is_heavy(block)) {
        pc = usual_way(range, &block->instructions[block->count - 1]);
        if (!pc || is_in(block, pc) || !pass_branch(block, range, pc))
            return;
    }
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
        pass_branch(block, range, pc);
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
