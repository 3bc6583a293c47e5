#include "overhead.h"

/* The instructions in branches.c, landings.c, checks.c and trace/, near enough. */
enum {
    CALL_OPERATIONS = 4,
    LOOKUP_OPERATIONS = 13,
    CHECK_OPERATIONS = 8,
    LOGGED_BLOCK_OPERATIONS = 8,
    ENTRY_OPERATIONS = 3,
};

static unsigned ending_operations(const struct instruction *last) {
    if (last->kind < KIND_JUMP)
        return 0;
    bool looks_up = last->is_indirect || last->kind >= KIND_RETURN;
    return (last->kind == KIND_CALL ? CALL_OPERATIONS : 0) + (looks_up ? LOOKUP_OPERATIONS : 0);
}

static unsigned logging_operations(const struct source_block *block) {
    const int16_t *weights = block->weights.of;
    uint32_t mode = engine.mode.flags;
    int entries = (mode & LOGS_DATA ? weights[TR_LOADS] + weights[TR_STORES] : 0) +
                  (mode & LOGS_BRANCHES ? weights[TR_BRANCHES] : 0) +
                  (mode & LOGS_SITES ? (int)block->count : 0);
    if (!logs_all_blocks())
        return mode ? ENTRY_OPERATIONS : 0;
    return LOGGED_BLOCK_OPERATIONS + ENTRY_OPERATIONS * (unsigned)entries;
}

/* A longer loop takes more cycles than an update of its counter does, on any core. */
static bool closes_short_loop(const struct source_block *block) {
    enum { SHORT_LOOP_BYTES = 160 };
    for (const struct instruction *at = block->instructions;
         at < block->instructions + block->count; at++)
        if (at->kind >= KIND_CONDITIONAL && at->kind <= KIND_JUMP && !at->is_indirect &&
            at->pc - at->target <= SHORT_LOOP_BYTES)
            return true;
    return false;
}

/* All of an uncounted block is ours. Rounding keeps the classes few. */
struct overhead overhead_of(const struct source_block *block, const struct code_range *range,
                            unsigned copies) {
    enum { ROUNDED = 4 };
    unsigned count = (unsigned)block->count;
    bool is_ours = is_uncounted(block->instructions[0].pc);
    unsigned operations = ending_operations(&block->instructions[count - 1]) +
                          (range->may_change ? CHECK_OPERATIONS + count : 0) +
                          (is_ours ? 2 * count : logging_operations(block));
    return (struct overhead){(operations * copies + ROUNDED / 2) / ROUNDED * ROUNDED,
                             copies == 1 && !is_ours && closes_short_loop(block), copies};
}

static bool has_clock(void) {
    return engine.counts_overhead &&
           !__atomic_load_n(&engine.control->is_untimed, __ATOMIC_RELAXED);
}

void overhead_start_clock(struct thread *thread) {
    if (!thread->entered_at && has_clock())
        thread->entered_at = __builtin_ia32_rdtsc();
}

/* The ways in and out are not timed. They save the registers, and may mask signals. */
void overhead_stop_clock(struct thread *thread) {
    enum { LONG_TICKS = 500000, PASSAGE_TICKS = 200, MASKING_TICKS = 600 };
    if (thread->entered_at && has_clock()) {
        int64_t ticks = (int64_t)(__builtin_ia32_rdtsc() - thread->entered_at);
        struct tr_context *context = context_of(thread);
        context->engine_ticks += (uint64_t)MIN(MAX(ticks, 0), LONG_TICKS) + PASSAGE_TICKS +
                                 (thread->is_masked ? MASKING_TICKS : 0);
        context->stalled_ticks += (uint64_t)MAX(ticks - LONG_TICKS, 0);
    }
    thread->entered_at = 0;
}
