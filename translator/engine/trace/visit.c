#include "trace/visit.h"

#include "decoder.h"
#include "trace/countdown.h"
#include "trace/inbox.h"
#include "trace/replay.h"

/* A thread that is back from a signal's handler has no generation, and so no hold on any code. */
bool analysis_is_routine(const struct thread *thread) {
    bool is_full = (uint8_t)((uint64_t)thread->cursor >> 8 * CURSOR_FULL_BYTE);
    return thread->reason == REASON_DISPATCH && thread->generation && thread->analysis &&
           (is_full || thread->expired);
}

static void publish(struct tr_context *context, struct analysis *analysis) {
    for (enum tr_event event = TR_WEIGHED_EVENTS; event < TR_EVENTS; event++) {
        context->modelled[event - TR_WEIGHED_EVENTS] +=
            analysis->totals[event] - analysis->published[event];
        analysis->published[event] = analysis->totals[event];
    }
    const struct sampler *first = &analysis->samplers[0];
    if (engine.control->sampling.period)
        context->until_sample =
            (uint64_t)MAX((int64_t)(first->next_at - sampler_total(analysis, first)), 1);
}

static void prepare_samplers(struct thread *thread, bool has_registers) {
    struct analysis *analysis = thread->analysis;
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++)
        if (at->queue)
            at->first_new = at->queue->added;
        else
            call_tree_begin(&analysis->tree, thread, has_registers);
}

bool analysis_catch_up(struct thread *thread, bool has_registers) {
    if (!thread->analysis && !__atomic_load_n(&engine.mode.flags, __ATOMIC_RELAXED))
        return true;
    if (!thread->analysis && !analysis_create(thread))
        return false;
    struct analysis *analysis = thread->analysis;
    prepare_samplers(thread, has_registers);
    if (thread->cursor != NO_ROOM && !thread->pauses &&
        (analysis->wanted || analysis->sampler_count))
        replay(analysis, thread->cursor);
    thread->cursor = analysis->buffer;
    if (analysis->hierarchy || engine.mode.flags & LOGS_DATA)
        thread->fs_base = program_fs_base();
    countdown_settle(thread);
    if (engine.control->sampling.period)
        call_tree_end(&analysis->tree, &analysis->frames);
    publish(context_of(thread), analysis);
    analysis_set_open(thread, logs_all_blocks());
    if (thread->reason == REASON_SYSCALL)
        analysis_close_buffer(thread);
    return true;
}

void analysis_close_buffer(struct thread *thread) {
    if (is_in_library() || !thread->analysis || !thread->analysis->is_open)
        return;
    thread->cursor = NO_ROOM;
    analysis_set_open(thread, false);
}

static struct tr_sample_queue *queue_with_news(const struct thread *thread) {
    const struct analysis *analysis = thread->analysis;
    for (size_t i = 0; analysis && i < analysis->sampler_count && !thread->pauses; i++)
        if (analysis->samplers[i].queue && queue_has_news(analysis->samplers[i].queue))
            return analysis->samplers[i].queue;
    return NULL;
}

void analysis_announce(struct thread *thread) {
    struct tr_sample_queue *queue = queue_with_news(thread);
    if (queue)
        queue_announce(queue);
}

void analysis_announce_later(struct thread *thread) {
    if (queue_with_news(thread))
        thread->cursor = NO_ROOM;
}
