/* The inside of a struct calls, for calls.c and usual_calls.c alone.
 *
 * Of all the frames between the same two functions only the outermost is *open*: their pair has the
 * totals as of its start, and it adds the difference to its row. So recursion counts once, and
 * bringing the rows up to date takes no longer for a deep stack. */
#pragma once

#include "models/calls.h"

/* --- Edges ------------------------------------------------------------------------------------ */

/* Of a caller and a callee. With no caller, it stands for the callee as a whole. */
struct pair {
    uint32_t innermost; /* the index of its frame, or 0 */
    uint64_t totals[];  /* when its open frame began, or was last settled */
};

struct edge {
    uint32_t callee_number, caller_tag;
    uint64_t *row;
    uint64_t *usual_row; /* the same, unless calls_run() must leave it alone */
    struct pair *pair, *whole;
    struct logged_block *site; /* NULL for a root */
    struct function *callee;
    struct edge *next;
    bool is_resolver; /* the dynamic linker's, which goes on to the function that was meant */
};

enum record_kind { EDGE, PAIR, WHOLE, INTERRUPTION };

INLINE uint64_t key_of(enum record_kind kind, uint32_t from, uint32_t to) {
    return (uint64_t)kind << 62 | (uint64_t)from << 32 | to;
}

INLINE bool is_usual(const struct edge *edge) {
    return !edge->callee->is_toggled && !edge->callee->triggers && !edge->is_resolver;
}

INLINE struct usage *usage_of(const struct calls *calls, uint32_t number) {
    return (struct usage *)calls->usages.start + number;
}

/* --- Frames ----------------------------------------------------------------------------------- */

/* Frame 0 is never used. */
struct call_frame {
    uint32_t height;    /* of its return address, or that of the frame before for a jump */
    uint32_t last_open; /* at or before it, once calls_settle() has seen it; or 0 */
    uint32_t outer_of_function, outer_of_pair; /* what it has displaced as the innermost */
    struct edge *edge;
};

INLINE struct call_frame *frame_at(const struct calls *calls, uint32_t index) {
    return (struct call_frame *)calls->frames.start + index;
}

INLINE bool has_passed(uint32_t height, const struct call_frame *frame) {
    return (int32_t)(height - frame->height) > 0;
}

INLINE bool is_at_height(const struct calls *calls, uint32_t index, uint32_t height) {
    return index >= calls->now.root && frame_at(calls, index)->height == height;
}

/* The totals are `instructions`, and then the rest of `columns` in `calls`. */
struct tally_so_far {
    uint64_t instructions;
    size_t columns;
    uint32_t root;
};

INLINE struct tally_so_far so_far(const struct calls *calls) {
    return (struct tally_so_far){calls->totals[0], calls->rows.event_count, calls->now.root};
}

/* The last column goes alone, so that the pairs are those that costs_flush() has just stored. */
INLINE void note_totals(const struct calls *calls, struct tally_so_far now, struct pair *pair) {
    pair->totals[0] = now.instructions;
    size_t i = now.columns - 1;
    if (i > 0)
        pair->totals[i] = calls->totals[i];
    for (; i > 2; i -= 2)
        *(word_pair *)&pair->totals[i - 2] = *(const word_pair *)&calls->totals[i - 2];
    if (i == 2)
        pair->totals[1] = calls->totals[1];
}

INLINE void link_frame(const struct calls *calls, struct tally_so_far now, struct call_frame *frame,
                       uint32_t index, struct edge *edge, uint32_t height) {
    struct pair *pair = edge->pair, *whole = edge->whole;
    uint32_t outer = pair->innermost;
    *frame = (struct call_frame){height, 0, whole->innermost, outer, edge};
    pair->innermost = whole->innermost = index;
    if (outer < now.root)
        note_totals(calls, now, pair);
}

/* For an open frame, whose edge has its row. */
INLINE void add_to_row(const struct calls *calls, struct tally_so_far now,
                       const struct call_frame *frame) {
    const uint64_t *then = frame->edge->pair->totals;
    uint64_t *words =
        frame->edge->row + 1 + (frame->outer_of_function < now.root ? 0 : now.columns);
    words[0] += now.instructions - then[0];
    size_t i = now.columns - 1;
    if (i > 0)
        words[i] += calls->totals[i] - then[i];
    for (; i > 2; i -= 2)
        *(word_pair *)&words[i - 2] +=
            *(const word_pair *)&calls->totals[i - 2] - *(const word_pair *)&then[i - 2];
    if (i == 2)
        words[1] += calls->totals[1] - then[1];
}

INLINE void unlink_frame(const struct call_frame *frame) {
    frame->edge->whole->innermost = frame->outer_of_function;
    frame->edge->pair->innermost = frame->outer_of_pair;
}

/* --- Blocks ----------------------------------------------------------------------------------- */

enum { TAG_AFTER_CALL = UINT32_MAX, TAG_AFTER_RETURN = TAG_AFTER_CALL - 1 };

INLINE uint32_t tag_after(enum ending ending, uint32_t tag) {
    return ending == ENDS_IN_CALL     ? TAG_AFTER_CALL
           : ending == ENDS_IN_RETURN ? TAG_AFTER_RETURN
                                      : tag;
}

INLINE int16_t *weights_of(const struct calls *calls, size_t number) {
    return (int16_t *)calls->weights.start + number * calls->weighed_count;
}

INLINE void add_weights(struct calls *calls, size_t number) {
    const int16_t *weights = weights_of(calls, number);
    for (size_t i = 0; i < calls->weighed_count; i++)
        calls->totals[1 + i] += (uint64_t)weights[i];
}
