#include "trace/duties.h"

#include "cache.h"
#include "trace/tracer.h"

/* The outer caches hold code and data alike, so any of their events needs both. */
static uint32_t duties_of_models(uint32_t wanted) {
    const uint32_t only_data = TR_SPAN(TR_L1D_READ_MISSES, TR_L1D_WRITE_MISSES) |
                               TR_SPAN(TR_DTLB_READ_MISSES, TR_STRADDLES);
    uint32_t caches = wanted & TR_CACHE_EVENTS;
    return (caches & ~TR_BIT(TR_L1I_MISSES) ? TRACES_DATA : 0) |
           (caches & ~only_data ? TRACES_FETCHES : 0) |
           (wanted & TR_BRANCH_MISSES ? TRACES_BRANCHES : 0);
}

static void add_sampling(struct duties *duties, const struct tr_sampling *sampling) {
    uint32_t weighed = sampling->event.plus & TR_WEIGHED;
    if (sampling_counts_down(sampling)) {
        duties->flags |= COUNTS_DOWN;
        return;
    }
    duties->sampled |= weighed;
    duties->flags |= TRACES_SITES | (weighed & TR_MEMORY_EVENTS ? TRACES_DATA : 0) |
                     (weighed & TR_BIT(TR_BRANCHES_TAKEN) ? TRACES_BRANCHES : 0);
}

void duties_update(void) {
    const struct tr_board *board = engine.board;
    struct duties duties = {.flags = duties_of_models(board->wanted) |
                                     (board->wants_stacks ? TRACES_CALLS : 0)};
    if (board->sampling.period)
        add_sampling(&duties, &board->sampling);
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        duties.flags |= thread->duties.flags;
        duties.sampled |= thread->duties.sampled;
    }
    /* An instruction's accesses and lanes are found only when they are weighed. */
    uint32_t wanted =
        engine.wanted | duties.sampled | (duties.flags & TRACES_DATA ? TR_BIT(TR_LOADS) : 0);
    if (wanted != engine.wanted || memcmp(&duties, &engine.duties, sizeof duties) != 0)
        cache_flush();
    engine.wanted = wanted;
    engine.duties = duties;
}

void duties_update_own(struct thread *thread, bool keeps_old) {
    const struct tracer *tracer = thread->tracer;
    if (!keeps_old)
        thread->duties = (struct duties){0};
    thread->duties.flags |= duties_of_models(tracer->wanted);
    for (size_t i = 0; i < tracer->sampler_count; i++)
        add_sampling(&thread->duties, &tracer->samplers[i].sampling);
    duties_update();
}
