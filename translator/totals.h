/* Adding up a thread context's counters. */
#pragma once

#include "board.h"

/* The context's thread may be running, so each counter is read just once. */
static inline uint64_t tr_peek(const uint64_t *counter) {
    return __atomic_load_n(counter, __ATOMIC_RELAXED);
}

static inline uint64_t tr_plain_total(const struct tr_context *context, enum tr_event event) {
    uint64_t total = 0;
#pragma GCC unroll 16
    for (size_t stripe = 0; stripe < TR_STRIPES; stripe++)
        total += tr_peek(&context->plain[event][stripe]);
    return total;
}

/* All but what its classes have counted. */
static inline uint64_t tr_own_total(const struct tr_context *context, enum tr_event event) {
    return event < TR_WEIGHED_EVENTS ? tr_plain_total(context, event)
                                     : tr_peek(&context->modelled[event - TR_WEIGHED_EVENTS]);
}

/* With what has been counted so far in a pause. */
static inline void tr_read_context(const struct tr_control *control,
                                   const struct tr_context *context, uint64_t totals[TR_EVENTS]) {
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] = tr_own_total(context, event);
    for (size_t class = 0; class < TR_CLASSES && class < control->class_count; class ++) {
        uint64_t runs = tr_peek(&context->runs[class]);
        for (size_t event = 0; runs && event < TR_WEIGHED_EVENTS; event++)
            totals[event] += runs * (uint64_t)control->classes[class].weights.of[event];
    }
}

/* A pause's counts are taken back only at its end, which may never come. So if the read met one,
 * the totals at its start stand in. */
static inline void tr_add_context(const struct tr_control *control,
                                  const struct tr_context *context, uint64_t totals[TR_EVENTS]) {
    uint64_t own[TR_EVENTS], edges = __atomic_load_n(&context->pause_edges, __ATOMIC_ACQUIRE);
    tr_read_context(control, context, own);
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* x86-64 keeps loads in order */
    bool met_pause = edges % 2 || edges != __atomic_load_n(&context->pause_edges, __ATOMIC_ACQUIRE);
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] += met_pause && event < TR_WEIGHED_EVENTS
                             ? tr_peek(&context->paused_at[event])
                             : own[event];
}

/* What translation has cost some threads. Start it at zero. */
struct tr_cost {
    uint64_t updates, operations;
    uint64_t loop_turns[TR_STRIPES]; /* by loop, roughly */
    uint64_t engine_ticks, stalled_ticks, processes;
};

/* All but what its classes have counted. */
static inline void tr_add_own_cost(const struct tr_context *context, struct tr_cost *cost) {
    for (size_t stripe = 0; stripe < TR_STRIPES; stripe++) {
        cost->updates += tr_peek(&context->overhead[TR_UPDATES][stripe]);
        cost->operations += tr_peek(&context->overhead[TR_OPERATIONS][stripe]);
        cost->loop_turns[stripe] += tr_peek(&context->overhead[TR_LOOP_TURNS][stripe]);
    }
    cost->engine_ticks += tr_peek(&context->engine_ticks);
    cost->stalled_ticks += tr_peek(&context->stalled_ticks);
    cost->processes += tr_peek(&context->processes);
}

static inline void tr_add_cost(const struct tr_control *control, const struct tr_context *context,
                               struct tr_cost *cost) {
    tr_add_own_cost(context, cost);
    for (size_t class = 0; class < TR_CLASSES && class < control->class_count; class ++) {
        uint64_t runs = tr_peek(&context->runs[class]);
        cost->updates += runs;
        cost->operations += runs * control->classes[class].operations;
        cost->loop_turns[class % TR_STRIPES] += runs * control->classes[class].is_loop_turn;
    }
}
