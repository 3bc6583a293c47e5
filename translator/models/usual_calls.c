/* The loop in which an exact profile spends most of its time. It follows blocks, calls and returns
 * that the thread has met before. Each step does all that calls.c would, or else nothing. */
#include "models/call_frames.h"
#include "models/windows.h"

struct run {
    struct tally_so_far now;
    bool is_counting;
    struct call_frame *frame; /* the innermost */
    uint32_t top;
    struct usage *usages, *last;
    struct usage *next; /* that of `entry`, or NULL */
    const uint64_t *entry;
    struct windows *scaler; /* or NULL */
    bool scales_weights;    /* the scaler has all that are wanted */
};

/* NO_TAG for a block that is new, or needs a row. */
INLINE uint32_t ready_tag(const struct run *run, const struct usage *usage) {
    return run->is_counting     ? usage->counted_tag
           : usage->is_nameless ? NAMELESS_TAG
                                : usage->function;
}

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
    if (frame->edge->caller_tag != ready_tag(run, usage))
        return false;
    do
        run_pop(calls, run);
    while (__builtin_expect(run->frame >= frame, false));
    return true;
}

/* NULL for an entry of another kind. */
INLINE struct usage *usage_at(const struct run *run, const uint64_t *entry) {
    uint32_t upper_half;
    __builtin_memcpy(&upper_half, (const char *)entry + sizeof upper_half, sizeof upper_half);
    uint32_t number = upper_half - block_entry_tag(0);
    return __builtin_expect(number < 1U << BLOCK_NUMBER_BITS, true) ? &run->usages[number] : NULL;
}

INLINE struct usage *if_ready(const struct run *run, struct usage *usage) {
    return usage && ready_tag(run, usage) != NO_TAG ? usage : NULL;
}

/* What some blocks in one call have counted. The vectors are for a scaler. */
struct stretch {
    uint64_t instructions;
    quarter weights[2];
    union costs costs; /* in whole events */
};

/* Whether a stretch has all of its blocks' events, none of which are in the totals yet. */
INLINE bool defers_totals(const struct run *run) {
    return run->is_counting && (run->now.columns == 1 || run->scales_weights);
}

/* Takes the next block, and those after it that are in the same call. */
INLINE struct stretch run_within(struct calls *calls, struct run *run) {
    struct stretch stretch = {.costs = run->scaler ? run->scaler->unflushed : (union costs){{0}}};
    do {
        struct usage *usage = run->last = run->next;
        size_t number = (size_t)(usage - run->usages);
        if (run->scaler) {
            const struct block_rate *rate =
                windows_scale(run->scaler, &stretch.costs, (uint32_t)number);
            stretch.weights[0] += rate->weights[0];
            stretch.weights[1] += rate->weights[1];
        }
        if (run->is_counting) {
            ++*usage->runs;
            stretch.instructions += usage->instructions;
        }
        if (run->is_counting && !defers_totals(run))
            add_weights(calls, number);
        run->next = usage_at(run, ++run->entry);
    } while (__builtin_expect(run->next && ready_tag(run, run->next) == run->last->next_tag, true));
    run->next = if_ready(run, run->next);
    if (run->scaler)
        run->scaler->unflushed = costs_split(&stretch.costs);
    return stretch;
}

/* Adds all but its instructions to words that are laid out as the totals are. */
INLINE void add_stretch(const struct calls *calls, const struct run *run,
                        const struct stretch *stretch, uint64_t *words) {
    if (!run->scaler)
        return;
#pragma GCC unroll 4
    for (size_t i = 0; i < 4; i++)
        if (run->scales_weights && 2 * i < calls->weighed_count)
            *(word_pair *)&words[1 + 2 * i] += half_of(stretch->weights[i / 2], i % 2);
    costs_add(words + (run->scaler->totals - calls->totals), &stretch->costs);
}

INLINE void add_to_totals(struct calls *calls, struct run *run, const struct stretch *stretch) {
    run->now.instructions += stretch->instructions;
    add_stretch(calls, run, stretch, calls->totals);
}

/* Whether the next block is the caller's again, and the callee is on the stack nowhere else. */
INLINE bool has_returned(const struct run *run, const struct edge *edge, uint32_t height) {
    uint32_t next_height = (uint32_t)*run->entry;
    return run->last->next_tag == TAG_AFTER_RETURN && run->next &&
           ready_tag(run, run->next) == edge->caller_tag && (int32_t)(next_height - height) > 0 &&
           !has_passed(next_height, run->frame) && edge->whole->innermost < run->now.root;
}

/* Most calls make no other. They need no frame, so that waits until the first stretch is over.
 * Returns whether the thread is back in the caller. */
INLINE bool run_callee(struct calls *calls, struct run *run, struct edge *edge) {
    uint32_t height = (uint32_t)*run->entry;
    if (!defers_totals(run))
        run_push(calls, run, edge, height, true);
    struct stretch stretch = run_within(calls, run);
    bool is_over = defers_totals(run) && has_returned(run, edge, height);
    if (is_over) {
        edge->usual_row[0]++;
        edge->usual_row[1] += stretch.instructions;
        add_stretch(calls, run, &stretch, edge->usual_row + 1);
    } else if (defers_totals(run)) {
        run_push(calls, run, edge, height, true);
    }
    add_to_totals(calls, run, &stretch);
    return is_over;
}

/* `expected` is the tag that needs no change of frames. False if the next block is not usual. */
INLINE bool run_step(struct calls *calls, struct run *run, uint32_t expected) {
    uint32_t height = (uint32_t)*run->entry;
    if (expected == TAG_AFTER_CALL) {
        struct edge *edge = ready_edge(calls, run, run->next);
        if (!edge || has_passed(height + 1, run->frame))
            return false;
        if (!run_callee(calls, run, edge))
            return true;
    } else if (expected == TAG_AFTER_RETURN ? !run_return(calls, run, run->next, height)
                                            : ready_tag(run, run->next) != expected &&
                                                  !run_jump(calls, run, run->next, height)) {
        return false;
    }
    struct stretch stretch = run_within(calls, run);
    add_to_totals(calls, run, &stretch);
    return true;
}

INLINE const uint64_t *run_blocks(struct calls *calls, const uint64_t *first, bool is_counting,
                                  size_t columns, struct windows *scaler, bool scales_weights) {
    struct position *now = &calls->now;
    struct run run = {{calls->totals[0], columns, now->root},
                      is_counting,
                      frame_at(calls, calls->top),
                      calls->top,
                      usage_of(calls, 0),
                      usage_of(calls, now->site->number),
                      .entry = first,
                      scaler,
                      scales_weights};
    run.next = if_ready(&run, usage_at(&run, first));
    for (uint32_t expected = tag_after(now->ending, now->tag);
         run.next && run_step(calls, &run, expected);)
        expected = run.last->next_tag;
    if (run.entry > first) {
        calls->totals[0] = run.now.instructions;
        calls->top = run.top;
        now->site = logged_block((uint32_t)(run.last - run.usages));
        now->ending = now->site->ending;
        now->tag = ready_tag(&run, run.last);
    }
    return run.entry;
}

const uint64_t *calls_run(struct calls *calls, const uint64_t *entry, struct windows *scaler) {
    const struct position *now = &calls->now;
    if (!now->site || now->is_in_stub || now->tag == NO_TAG || calls->top < now->root ||
        calls->lacks_memory)
        return entry;
    size_t columns = calls->rows.event_count;
    if (!calls->is_counting)
        return run_blocks(calls, entry, false, columns, NULL, false);
    if (scaler && calls->weighed_count <= SCALED_WEIGHTS)
        return run_blocks(calls, entry, true, columns, scaler, true);
    return columns == 1 ? run_blocks(calls, entry, true, 1, NULL, false)
                        : run_blocks(calls, entry, true, columns, scaler, false);
}
