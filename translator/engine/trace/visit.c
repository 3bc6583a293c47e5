#include "trace/visit.h"

#include "decoder.h"
#include "trace/countdown.h"
#include "trace/inbox.h"
#include "trace/replay.h"

/* A thread that is back from a signal's handler has no generation, and so no hold on any code. */
bool visit_is_routine(const struct thread *thread) {
    bool is_full = (uint8_t)((uint64_t)thread->cursor >> 8 * CURSOR_FULL_BYTE);
    return thread->reason == REASON_DISPATCH && thread->generation && thread->tracer &&
           (is_full || thread->tripped);
}

static void publish(struct tr_seat *seat, struct tracer *tracer) {
    for (enum tr_event event = TR_WEIGHED_EVENTS; event < TR_EVENTS; event++) {
        seat->modelled[event - TR_WEIGHED_EVENTS] +=
            tracer->totals[event] - tracer->published[event];
        tracer->published[event] = tracer->totals[event];
    }
    const struct sampler *first = &tracer->samplers[0];
    if (engine.board->sampling.period)
        seat->until_sample =
            (uint64_t)MAX((int64_t)(first->next_at - sampler_total(tracer, first)), 1);
}

static void prepare_samplers(struct thread *thread, bool has_registers) {
    struct tracer *tracer = thread->tracer;
    for (struct sampler *at = tracer->samplers; at < tracer->samplers + tracer->sampler_count; at++)
        if (at->inbox)
            at->first_new = at->inbox->added;
        else
            ledger_begin(&tracer->ledger, thread, has_registers);
}

bool visit_catch_up(struct thread *thread, bool has_registers) {
    if (!thread->tracer && !__atomic_load_n(&engine.duties.flags, __ATOMIC_RELAXED))
        return true;
    if (!thread->tracer && !tracer_create(thread))
        return false;
    struct tracer *tracer = thread->tracer;
    prepare_samplers(thread, has_registers);
    if (thread->cursor != NO_ROOM && !thread->pauses && (tracer->wanted || tracer->sampler_count))
        replay(tracer, thread->cursor);
    thread->cursor = tracer->trace;
    if (tracer->hierarchy || engine.duties.flags & TRACES_DATA)
        thread->fs_base = program_fs_base();
    countdown_settle(thread);
    if (engine.board->sampling.period)
        ledger_end(&tracer->ledger, &tracer->frames);
    publish(seat_of(thread), tracer);
    tracer_set_open(thread, traces_all_blocks());
    if (thread->reason == REASON_SYSCALL)
        visit_close_trace(thread);
    return true;
}

void visit_close_trace(struct thread *thread) {
    if (is_in_library() || !thread->tracer || !thread->tracer->is_open)
        return;
    thread->cursor = NO_ROOM;
    tracer_set_open(thread, false);
}

static struct tr_inbox *inbox_with_news(const struct thread *thread) {
    const struct tracer *tracer = thread->tracer;
    for (size_t i = 0; tracer && i < tracer->sampler_count && !thread->pauses; i++)
        if (tracer->samplers[i].inbox && inbox_has_news(tracer->samplers[i].inbox))
            return tracer->samplers[i].inbox;
    return NULL;
}

void visit_announce(struct thread *thread) {
    struct tr_inbox *inbox = inbox_with_news(thread);
    if (inbox)
        inbox_announce(inbox);
}

void visit_announce_later(struct thread *thread) {
    if (inbox_with_news(thread))
        thread->cursor = NO_ROOM;
}
