/* The loop in which an exact profile spends most of its time. It follows blocks, calls and returns
 * that the thread has met before. Each step does all that calls.c would, or else nothing. */
#include "models/call_frames.h"
#include "models/windows.h"

struct run {
    struct tally_so_far now;
    bool is_counting;
    struct call_frame *frame; /* the innermost */
    uint32_t top;
    struct usage *last;
    struct windows *scaler; /* or NULL */
    bool scales_weights;    /* the scaler has all that are wanted */
};

INLINE bool is_ready(const struct run *run, const struct edge *edge) {
    return run->is_counting ? edge->usual_row != NULL : is_usual(edge);
}

/* A frame that began before counting was turned off may be owed a row. */
INLINE bool is_ready_to_end(const struct run *run, const struct edge *edge) {
    return is_ready(run, edge) &&
           (run->is_counting || edge->row || edge->pair->totals[0] == run->now.instructions);
}

static __attribute__((noinline)) struct edge *recall_edge(const struct calls *calls,
                                                          struct usage *site, uint32_t callee) {
    uint64_t key = key_of(EDGE, (uint32_t)(site - usage_of(calls, 0)), callee);
    return site->edge = (struct edge *)table_find(&calls->records, key);
}

/* NULL if it is new, or not ready. */
INLINE struct edge *ready_edge(const struct calls *calls, const struct run *run,
                               const struct usage *usage) {
    struct edge *edge = run->last->edge;
    if (!edge || edge->callee_number != usage->function)
        edge = recall_edge(calls, run->last, usage->function);
    return edge && is_ready(run, edge) ? edge : NULL;
}

INLINE void run_push(struct calls *calls, struct run *run, struct edge *edge, uint32_t height,
                     bool is_call) {
    link_frame(calls, run->now, ++run->frame, ++run->top, edge, height);
    if (run->is_counting)
        *edge->usual_row += is_call;
}

INLINE void run_pop(struct calls *calls, struct run *run) {
    if (run->frame->outer_of_pair < run->now.root && (run->is_counting || run->frame->edge->row))
        add_to_row(calls, run->now, run->frame);
    unlink_frame(run->frame--);
    run->top--;
}

INLINE bool run_call(struct calls *calls, struct run *run, const struct usage *usage,
                     uint32_t height) {
    struct edge *edge = ready_edge(calls, run, usage);
    if (!edge || has_passed(height + 1, run->frame))
        return false;
    run_push(calls, run, edge, height, true);
    return true;
}

/* A tail call; or a jump to a function's cold part, or back from that. */
INLINE bool run_jump(struct calls *calls, struct run *run, const struct usage *usage,
                     uint32_t height) {
    const struct call_frame *frame = run->frame;
    if (run->top == run->now.root || has_passed(height, frame) ||
        !is_ready_to_end(run, frame->edge))
        return false;
    if (!usage->is_entry && frame[-1].height == frame->height &&
        frame[-1].edge->callee_number == usage->function) {
        run_pop(calls, run);
        return true;
    }
    struct edge *edge = ready_edge(calls, run, usage);
    if (!edge || is_at_height(calls, edge->whole->innermost, frame->height))
        return false;
    run_push(calls, run, edge, frame->height, usage->is_entry);
    return true;
}

INLINE bool run_return(struct calls *calls, struct run *run, const struct usage *usage,
                       uint32_t height) {
    const struct call_frame *frame = run->frame;
    if (!has_passed(height, frame) || run->top == run->now.root ||
        !is_ready_to_end(run, frame->edge))
        return false;
    for (uint32_t index = run->top - 1; __builtin_expect(has_passed(height, frame - 1), false);
         index--)
        if (index == run->now.root || !is_ready_to_end(run, (--frame)->edge))
            return false;
    if (frame->edge->caller_tag != usage->tag)
        return false;
    do
        run_pop(calls, run);
    while (__builtin_expect(run->frame >= frame, false));
    return true;
}

/* NULL for an entry of another kind, or a block that has no row yet. */
INLINE struct usage *ready_usage(const struct run *run, struct usage *usages, uint64_t entry) {
    uint64_t number = (entry >> 32) - block_entry_tag(0);
    if (__builtin_expect(number >= 1U << BLOCK_NUMBER_BITS, false))
        return NULL;
    struct usage *usage = &usages[number];
    return __builtin_expect(run->is_counting ? usage->runs != NULL : usage->tag != NO_TAG, true)
               ? usage
               : NULL;
}

INLINE bool run_change(struct calls *calls, struct run *run, uint32_t expected,
                       const struct usage *usage, uint32_t height) {
    return expected == TAG_AFTER_RETURN ? run_return(calls, run, usage, height)
           : expected == TAG_AFTER_CALL ? run_call(calls, run, usage, height)
                                        : run_jump(calls, run, usage, height);
}

/* Takes this block, and those after it that are in the same call. Returns the next one's usage. */
INLINE struct usage *run_within(struct calls *calls, struct run *run, struct usage *usages,
                                struct usage *usage, const uint64_t **next) {
    const uint64_t *entry = *next;
    uint64_t instructions = 0;
    union costs costs = run->scaler ? run->scaler->unflushed : (union costs){{0}};
    quarter weights[2] = {{0}};
    do {
        if (run->scaler) {
            const struct block_rate *rate =
                windows_scale(run->scaler, &costs, block_number_in(*entry));
            weights[0] += rate->weights[0];
            weights[1] += rate->weights[1];
        }
        if (run->is_counting) {
            ++*usage->runs;
            instructions += usage->instructions;
        }
        if (run->is_counting && run->now.columns > 1 && !run->scales_weights)
            add_weights(calls, (size_t)(usage - usages));
        run->last = usage;
        usage = ready_usage(run, usages, *++entry);
    } while (usage && usage->tag == run->last->next_tag);
    run->now.instructions += instructions;
    if (run->scaler) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++)
            if (run->scales_weights && 2 * i < calls->weighed_count)
                *(word_pair *)&calls->totals[1 + 2 * i] += half_of(weights[i / 2], i % 2);
        costs_flush(&costs, run->scaler->totals);
        run->scaler->unflushed = costs;
    }
    *next = entry;
    return usage;
}

INLINE const uint64_t *run_blocks(struct calls *calls, const uint64_t *entry, bool is_counting,
                                  size_t columns, struct windows *scaler) {
    struct position *now = &calls->now;
    struct usage *usages = usage_of(calls, 0);
    struct run run = {{calls->totals[0], columns, now->root},
                      is_counting,
                      frame_at(calls, calls->top),
                      calls->top,
                      &usages[now->site->number],
                      .scaler = scaler};
    run.scales_weights = scaler && calls->weighed_count <= 8;
    const uint64_t *start = entry;
    struct usage *usage = ready_usage(&run, usages, *entry);
    for (uint32_t expected = tag_after(now->ending, now->tag);
         usage &&
         (usage->tag == expected || run_change(calls, &run, expected, usage, (uint32_t)*entry));
         expected = run.last->next_tag)
        usage = run_within(calls, &run, usages, usage, &entry);
    if (entry > start) {
        calls->totals[0] = run.now.instructions;
        calls->top = run.top;
        now->site = logged_block((uint32_t)(run.last - usages));
        now->ending = now->site->ending;
        now->tag = run.last->tag;
    }
    return entry;
}

const uint64_t *calls_run(struct calls *calls, const uint64_t *entry, struct windows *scaler) {
    const struct position *now = &calls->now;
    if (!now->site || now->is_in_stub || now->tag == NO_TAG || calls->top < now->root ||
        calls->lacks_memory)
        return entry;
    if (!calls->is_counting)
        return run_blocks(calls, entry, false, calls->rows.event_count, NULL);
    if (scaler)
        return run_blocks(calls, entry, true, calls->rows.event_count, scaler);
    return calls->rows.event_count == 1
               ? run_blocks(calls, entry, true, 1, NULL)
               : run_blocks(calls, entry, true, calls->rows.event_count, NULL);
}
