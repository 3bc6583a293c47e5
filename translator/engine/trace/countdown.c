#include "trace/countdown.h"

#include "counting.h"
#include "decoder.h"
#include "reader.h"

enum { SHARE_BITS = 7 };

static int64_t until_next_sample(const struct thread *thread) {
    const struct analysis *analysis = thread->analysis;
    int64_t least = INT64_C(1) << 40;
    for (size_t i = 0; i < analysis->sampler_count && !thread->pauses; i++)
        if (analysis->samplers[i].counts_down)
            least = MIN(least, (int64_t)(analysis->samplers[i].next_at - analysis->counted_down));
    return least;
}

/* Most goes by what each has spent lately. In all they get less than would reach the sample. */
void countdown_share(struct thread *thread) {
    enum { EVEN_SHARE = 6, EARNED_SHARES = (1 << SHARE_BITS) - BUDGETS * EVEN_SHARE };
    struct analysis *analysis = thread->analysis;
    uint64_t spending = 1, amount = (uint64_t)MAX(until_next_sample(thread) - 1, 0);
    for (size_t i = 0; i < BUDGETS; i++)
        spending += analysis->recent_spending[i];
    uint64_t scale = ((uint64_t)EARNED_SHARES << 48) / spending;
    for (size_t i = 0; i < BUDGETS; i++) {
        uint64_t shares = EVEN_SHARE + (analysis->recent_spending[i] * scale >> 48);
        thread->budgets[i] = analysis->budgets_given[i] = (int64_t)(amount * shares >> SHARE_BITS);
        analysis->recent_spending[i] /= 2;
    }
}

/* The block's last call may weigh for an entry of the linkage table too. */
static uint64_t find_instruction(const struct code_range *range, uint64_t pc, size_t index) {
    static struct source_block block;
    read_block(&block, range, pc);
    if (index < block.count || block.count == 0)
        return block.count ? block.instructions[index].pc : pc;
    struct instruction next;
    decode(&next, block.instructions[block.count - 1].pc, range->end);
    if (next.kind != KIND_CALL || next.target < range->start || next.target >= range->end)
        return pc;
    decode(&next, next.target, range->end);
    return index == block.count ? next.pc : end_of(&next);
}

static uint64_t address_in_block(struct thread *thread, int64_t index) {
    struct code_range range;
    uint64_t address = thread->pc;
    if (index <= 0)
        return address;
    engine_lock();
    if (mappings_find(address, &range)) {
        uint64_t program_fs = decoder_begin(thread);
        address = find_instruction(&range, address, (size_t)index);
        decoder_end(program_fs);
    }
    engine_unlock();
    return address;
}

static void take_due_samples(struct thread *thread, int64_t instructions) {
    struct analysis *analysis = thread->analysis;
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++) {
        for (int64_t past;
             at->counts_down && (past = (int64_t)(analysis->counted_down - at->next_at)) >= 0;) {
            uint64_t address = address_in_block(thread, instructions - 1 - past);
            sampler_take(analysis, at, &(struct tr_sample){address, .count = 1});
        }
    }
}

/* The block is counted now. It starts again, and spends again, so its budget gets that much more
 * than it is said to have been given. But a trace may be left before it reaches a sample, so one
 * that has a sample in it is not counted, and the thread goes on by blocks. */
static void settle_expiry(struct thread *thread) {
    int64_t instructions = thread->expired & ~EXPIRED_IN_TRACE;
    if (thread->expired & EXPIRED_IN_TRACE && until_next_sample(thread) <= 0) {
        thread->analysis->counted_down -= (uint64_t)instructions;
        instructions = 0;
    }
    take_due_samples(thread, instructions);
    countdown_share(thread);
    thread->budgets[stripe_of(thread->pc) % BUDGETS] += instructions;
    thread->expired = 0;
}

void countdown_settle(struct thread *thread) {
    struct analysis *analysis = thread->analysis;
    for (size_t i = 0; i < BUDGETS; i++) {
        int64_t spent = analysis->budgets_given[i] - thread->budgets[i];
        analysis->budgets_given[i] = thread->budgets[i];
        analysis->counted_down += thread->pauses ? 0 : (uint64_t)spent;
        analysis->recent_spending[i] += (uint64_t)MAX(spent, 0);
    }
    if (thread->expired)
        settle_expiry(thread);
}

bool countdown_is_near(const struct thread *thread) {
    return thread->analysis && makes_traces() && until_next_sample(thread) < EXPIRED_IN_TRACE;
}
