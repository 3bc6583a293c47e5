#include "trace/duties.h"

#include "cache.h"
#include "trace/tracer.h"

/* The outer caches hold code and data alike, so any of their events needs both. */
static uint32_t mode_for_models(uint32_t wanted) {
    const uint32_t only_data = TR_SPAN(TR_L1D_READ_MISSES, TR_L1D_WRITE_MISSES) |
                               TR_SPAN(TR_DTLB_READ_MISSES, TR_STRADDLES);
    uint32_t caches = wanted & TR_CACHE_EVENTS;
    return (caches & ~TR_BIT(TR_L1I_MISSES) ? LOGS_DATA : 0) |
           (caches & ~only_data ? LOGS_FETCHES : 0) |
           (wanted & TR_BRANCH_MISSES ? LOGS_BRANCHES : 0);
}

static void add_sampling(struct mode *mode, const struct tr_sampling *sampling) {
    uint32_t weighed = sampling->event.plus & TR_WEIGHED;
    if (sampling_counts_down(sampling)) {
        mode->flags |= COUNTS_DOWN;
        return;
    }
    mode->sampled |= weighed;
    mode->flags |= LOGS_SITES | (weighed & TR_MEMORY_EVENTS ? LOGS_DATA : 0) |
                   (weighed & TR_BIT(TR_BRANCHES_TAKEN) ? LOGS_BRANCHES : 0);
}

void mode_update(void) {
    const struct tr_control *control = engine.control;
    struct mode mode = {.flags = mode_for_models(control->wanted) |
                                 (control->wants_stacks ? LOGS_CALLS : 0)};
    if (control->sampling.period)
        add_sampling(&mode, &control->sampling);
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        mode.flags |= thread->mode.flags;
        mode.sampled |= thread->mode.sampled;
    }
    /* An instruction's accesses and lanes are found only when they are weighed. */
    uint32_t wanted =
        engine.wanted | mode.sampled | (mode.flags & LOGS_DATA ? TR_BIT(TR_LOADS) : 0);
    if (wanted != engine.wanted || memcmp(&mode, &engine.mode, sizeof mode) != 0)
        cache_flush();
    engine.wanted = wanted;
    engine.mode = mode;
}

void mode_update_own(struct thread *thread, bool keeps_old) {
    const struct analysis *analysis = thread->analysis;
    if (!keeps_old)
        thread->mode = (struct mode){0};
    thread->mode.flags |= mode_for_models(analysis->wanted);
    for (size_t i = 0; i < analysis->sampler_count; i++)
        add_sampling(&thread->mode, &analysis->samplers[i].sampling);
    mode_update();
}
