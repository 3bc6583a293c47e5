#include "trace/tracer.h"

#include "trace/inbox.h"

#include <sys/mman.h>

#define TRACER_OFFSET (TRACE_BYTES + TRACE_SLACK_BYTES)
#define MAPPING_BYTES roundup(TRACER_OFFSET + sizeof(struct tracer), PAGE_BYTES)

/* A thread that is killed, or calls exec in our memory, cannot free its own. */
static struct tracer *by_seat[TR_MAX_SEATS];

static struct tracer **place_of(struct thread *thread) {
    return &by_seat[seat_of(thread) - engine.board->seats];
}

static char *map_aligned(void) {
    char *wide = map_pages(0, MAPPING_BYTES + TRACE_ALIGNMENT, PROT_READ | PROT_WRITE);
    if (!wide)
        return NULL;
    size_t before = -(uint64_t)wide % TRACE_ALIGNMENT;
    unmap_pages(wide, before);
    unmap_pages(wide + before + MAPPING_BYTES, TRACE_ALIGNMENT - before);
    return wide + before;
}

void tracer_set_open(struct thread *thread, bool is_open) {
    seat_of(thread)->open_traces += (uint32_t)(is_open - thread->tracer->is_open);
    thread->tracer->is_open = is_open;
}

void tracer_free(struct thread *thread) {
    struct tracer *tracer = *place_of(thread);
    if (thread->tracer)
        tracer_set_open(thread, false);
    *place_of(thread) = thread->tracer = NULL;
    if (!tracer)
        return;
    hierarchy_free(tracer->hierarchy);
    frames_free(&tracer->frames);
    unmap_pages(tracer->trace, MAPPING_BYTES);
}

bool tracer_create(struct thread *thread) {
    const struct tr_board *board = engine.board;
    tracer_free(thread);
    char *memory = map_aligned();
    if (!memory)
        return false;
    struct tracer *tracer = (struct tracer *)(memory + TRACER_OFFSET);
    *place_of(thread) = thread->tracer = tracer;
    tracer->trace = (uint64_t *)memory;
    if (board->sampling.period)
        tracer_add_sampler(tracer, &board->sampling, NULL, seat_of(thread)->until_sample);
    return tracer_model(tracer, board->wanted, &board->geometry);
}

/* The ledger's sampler goes on from where the seat's last thread stopped. */
void tracer_inherit(struct thread *child) {
    struct tracer *tracer = child->tracer;
    for (size_t i = 0; i < LENGTH(by_seat) && i < engine.board->seat_count; i++)
        if (by_seat[i] == tracer)
            by_seat[i] = NULL;
    tracer_free(child);
    *place_of(child) = child->tracer = tracer;
    if (!tracer)
        return;
    memset(tracer->budgets_given, 0, sizeof tracer->budgets_given);
    if (!engine.board->sampling.period)
        return;
    ledger_inherit(&tracer->ledger);
    struct sampler *sampler = &tracer->samplers[0];
    sampler->next_at =
        sampler_total(tracer, sampler) + (seat_of(child)->until_sample ?: sampler->sampling.period);
}

bool tracer_model(struct tracer *tracer, uint32_t wanted, const struct tr_geometry *geometry) {
    if (wanted & TR_CACHE_EVENTS) {
        if (!(tracer->hierarchy = tracer->hierarchy ?: hierarchy_new(geometry)))
            return false;
        hierarchy_prepare(tracer->hierarchy, wanted);
    }
    tracer->wanted |= wanted & TR_MODELLED;
    return true;
}

bool sampling_counts_down(const struct tr_sampling *sampling) {
    enum { SHORTEST_PERIOD = 1000 };
    return sampling->event.plus == TR_BIT(TR_INSTRUCTIONS) && !sampling->event.minus &&
           sampling->period >= SHORTEST_PERIOD;
}

void tracer_add_sampler(struct tracer *tracer, const struct tr_sampling *sampling,
                        struct tr_inbox *inbox, uint64_t until_sample) {
    struct sampler *sampler = &tracer->samplers[tracer->sampler_count++];
    *sampler = (struct sampler){*sampling, inbox, .counts_down = sampling_counts_down(sampling)};
    sampler->next_at = sampler_total(tracer, sampler) + (until_sample ?: sampling->period);
}

void sampler_take(struct tracer *tracer, struct sampler *sampler, const struct tr_sample *sample) {
    sampler->next_at += sample->count * sampler->sampling.period;
    if (sampler->inbox)
        inbox_add(sampler->inbox, sampler->first_new, sample);
    else
        ledger_add(&tracer->ledger, &tracer->frames, sample, sampler->counts_down);
}
