#include "requests.h"

#include "actions.h"
#include "cache.h"
#include "siblings.h"
#include "totals.h"
#include "trace/countdown.h"
#include "trace/duties.h"

#define MARKER_BYTES sizeof((const uint8_t[]){TR_MARKER_BYTES})

void hold(struct thread *thread, uint64_t wanted) {
    uint32_t events = wanted & TR_WEIGHED;
    bool adds_overhead = wanted & TR_WANTS_OVERHEAD && !engine.counts_overhead;
    if (events & ~engine.wanted || adds_overhead || engine.uses_classes)
        cache_flush();
    engine.wanted |= events;
    engine.counts_overhead |= adds_overhead;
    engine.uses_classes = false;
    thread->holds++;
}

static void change_pause(struct thread *thread, bool begins) {
    thread->pauses += begins ? 1 : -1U;
    if (thread->pauses != begins)
        return;
    seat_change_pause(seat_of(thread));
    if (thread->tracer)
        countdown_share(thread);
}

static void mark_inboxes(const struct tracer *tracer, int signal_number) {
    for (size_t i = 0; i < tracer->sampler_count; i++) {
        struct tr_inbox *inbox = tracer->samplers[i].inbox;
        if (inbox && (inbox->signal == signal_number || inbox->is_in_handler))
            inbox->is_in_handler = signal_number != 0;
    }
}

void request_begin_handler(struct thread *thread, int signal_number, uint64_t context) {
    if (!thread->tracer || thread->tracer->handler_context)
        return;
    thread->tracer->handler_context = context;
    mark_inboxes(thread->tracer, signal_number);
    change_pause(thread, true);
}

void request_end_handler(struct thread *thread, uint64_t context) {
    if (!thread->tracer || thread->tracer->handler_context != context)
        return;
    thread->tracer->handler_context = 0;
    mark_inboxes(thread->tracer, 0);
    change_pause(thread, false);
}

static bool hold_model(struct tracer *tracer, struct tr_model *model) {
    if (!tracer_model(tracer, model->wanted, &model->geometry))
        return false;
    tracer->cache_holds += (model->wanted & TR_CACHE_EVENTS) != 0;
    tracer->predictor_holds += (model->wanted & TR_BRANCH_MISSES) != 0;
    if (tracer->hierarchy)
        model->geometry = tracer->hierarchy->geometry;
    return true;
}

/* Returns whether that was the last hold on a model that `tallyho stat` has not asked for. */
static bool let_go(struct tracer *tracer, uint32_t *holds, uint32_t events) {
    if (*holds == 0 || --*holds > 0)
        return false;
    tracer->wanted &= ~events | engine.board->wanted;
    return !(tracer->wanted & events);
}

/* `held` are the events that the hold was for. */
static void release_model(struct tracer *tracer, uint32_t held) {
    if (held & TR_BRANCH_MISSES && let_go(tracer, &tracer->predictor_holds, TR_BRANCH_MISSES))
        memset(&tracer->predictor, 0, sizeof tracer->predictor);
    if (held & TR_CACHE_EVENTS && let_go(tracer, &tracer->cache_holds, TR_CACHE_EVENTS)) {
        hierarchy_free(tracer->hierarchy);
        tracer->hierarchy = NULL;
    }
}

static void start_sampling(struct tracer *tracer, struct tr_inbox *inbox) {
    inbox->is_in_handler = false;
    inbox->is_accepted = tracer->sampler_count < TR_MAX_SAMPLERS + !!engine.board->sampling.period;
    if (inbox->is_accepted)
        tracer_add_sampler(tracer, &inbox->sampling, inbox, inbox->until_sample);
}

static void stop_sampling(struct tracer *tracer, struct tr_inbox *inbox) {
    for (struct sampler *at = tracer->samplers; at < tracer->samplers + tracer->sampler_count;
         at++) {
        if (at->inbox == inbox) {
            inbox->until_sample =
                (uint64_t)MAX((int64_t)(at->next_at - sampler_total(tracer, at)), 1);
            *at = tracer->samplers[--tracer->sampler_count];
            return;
        }
    }
}

static enum outcome change_tracer(struct thread *thread, enum tr_request request, void *argument) {
    if (!thread->tracer && !tracer_create(thread))
        return HAS_NO_MEMORY;
    if (request == TR_HOLD_MODEL && !hold_model(thread->tracer, argument))
        return HAS_NO_MEMORY;
    if (request == TR_RELEASE_MODEL)
        release_model(thread->tracer, (uint32_t)(uintptr_t)argument);
    if (request == TR_START_SAMPLING)
        start_sampling(thread->tracer, argument);
    if (request == TR_STOP_SAMPLING)
        stop_sampling(thread->tracer, argument);
    countdown_share(thread);
    duties_update_own(thread, true);
    return GOES_ON;
}

static void take_snapshot(struct thread *thread, uint64_t totals[TR_EVENTS]) {
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] = tr_own_total(seat_of(thread), event);
    thread->snapshot_pc = thread->pc - MARKER_BYTES;
    thread->snapshot_generation = cache_generation();
}

bool request_serve_read(struct thread *thread) {
    if (thread->reason != REASON_DISPATCH || thread->pc != thread->snapshot_pc ||
        !thread->generation || thread->snapshot_generation != cache_generation() ||
        thread->registers[RDI] != TR_SNAPSHOT)
        return false;
    thread->pc += MARKER_BYTES;
    take_snapshot(thread, (uint64_t *)thread->registers[RSI]);
    return true;
}

enum outcome request_serve(struct thread *thread) {
    uint64_t request = thread->registers[RDI], argument = thread->registers[RSI];
    struct hierarchy *hierarchy = thread->tracer ? thread->tracer->hierarchy : NULL;
    thread->pc += MARKER_BYTES;
    if (request == TR_HOLD)
        hold(thread, argument);
    if (request == TR_RELEASE && thread->holds > 0 && --thread->holds == 0 && is_in_library())
        return GOES_NATIVE;
    if (request == TR_RELEASE && thread->tracer)
        duties_update_own(thread, false);
    if (request == TR_PAUSE || (request == TR_RESUME && thread->pauses > 0))
        change_pause(thread, request == TR_PAUSE);
    if (request == TR_SNAPSHOT)
        take_snapshot(thread, (uint64_t *)argument);
    if (request == TR_FLUSH_CACHES && hierarchy)
        hierarchy_flush(hierarchy);
    if (request == TR_POLLUTE_CACHES && hierarchy)
        hierarchy_pollute(hierarchy, argument);
    if (request == TR_UNCOUNT && !uncounted_add(*(const struct tr_range *)argument))
        return HAS_NO_MEMORY;
    if (request == TR_CHECK_HANDLERS && is_in_library() && engine.has_native_threads &&
        actions_any_unseen())
        return HAS_UNSEEN_HANDLER;
    if (request == TR_READ_SIBLING)
        siblings_read((struct tr_sibling *)argument);
    if (request == TR_SWEEP_ALL)
        siblings_sweep((const struct tr_sweep *)argument);
    if (request == TR_SWAP_MODELS && thread->tracer && !siblings_swap_models(thread->tracer))
        return HAS_NO_MEMORY;
    if (request == TR_HOLD_MODEL || request == TR_RELEASE_MODEL || request == TR_START_SAMPLING ||
        request == TR_STOP_SAMPLING)
        return change_tracer(thread, (enum tr_request)request, (void *)argument);
    return GOES_ON;
}
