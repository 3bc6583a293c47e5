#include "trace/tracer.h"

#include "trace/inbox.h"

#include <sys/mman.h>

#define ANALYSIS_OFFSET (EVENT_BUFFER_BYTES + EVENT_BUFFER_SLACK_BYTES)
#define MAPPING_BYTES roundup(ANALYSIS_OFFSET + sizeof(struct analysis), PAGE_BYTES)

/* A thread that is killed, or calls exec in our memory, cannot free its own. */
static struct analysis *by_context[TR_MAX_CONTEXTS];

static struct analysis **place_of(struct thread *thread) {
    return &by_context[context_of(thread) - engine.control->contexts];
}

static char *map_aligned(void) {
    char *wide = map_pages(0, MAPPING_BYTES + EVENT_BUFFER_ALIGNMENT, PROT_READ | PROT_WRITE);
    if (!wide)
        return NULL;
    size_t before = -(uint64_t)wide % EVENT_BUFFER_ALIGNMENT;
    unmap_pages(wide, before);
    unmap_pages(wide + before + MAPPING_BYTES, EVENT_BUFFER_ALIGNMENT - before);
    return wide + before;
}

void analysis_set_open(struct thread *thread, bool is_open) {
    context_of(thread)->open_buffers += (uint32_t)(is_open - thread->analysis->is_open);
    thread->analysis->is_open = is_open;
}

void analysis_free(struct thread *thread) {
    struct analysis *analysis = *place_of(thread);
    if (thread->analysis)
        analysis_set_open(thread, false);
    *place_of(thread) = thread->analysis = NULL;
    if (!analysis)
        return;
    hierarchy_free(analysis->hierarchy);
    frames_free(&analysis->frames);
    unmap_pages(analysis->buffer, MAPPING_BYTES);
}

bool analysis_create(struct thread *thread) {
    const struct tr_control *control = engine.control;
    analysis_free(thread);
    char *memory = map_aligned();
    if (!memory)
        return false;
    struct analysis *analysis = (struct analysis *)(memory + ANALYSIS_OFFSET);
    *place_of(thread) = thread->analysis = analysis;
    analysis->buffer = (uint64_t *)memory;
    if (control->sampling.period)
        analysis_add_sampler(analysis, &control->sampling, NULL, context_of(thread)->until_sample);
    return analysis_model(analysis, control->wanted, &control->geometry);
}

/* The calling-context tree's sampler goes on from where the context's last thread stopped. */
void analysis_inherit(struct thread *child) {
    struct analysis *analysis = child->analysis;
    for (size_t i = 0; i < LENGTH(by_context) && i < engine.control->context_count; i++)
        if (by_context[i] == analysis)
            by_context[i] = NULL;
    analysis_free(child);
    *place_of(child) = child->analysis = analysis;
    if (!analysis)
        return;
    memset(analysis->budgets_given, 0, sizeof analysis->budgets_given);
    if (!engine.control->sampling.period)
        return;
    call_tree_inherit(&analysis->tree);
    struct sampler *sampler = &analysis->samplers[0];
    sampler->next_at = sampler_total(analysis, sampler) +
                       (context_of(child)->until_sample ?: sampler->sampling.period);
}

bool analysis_model(struct analysis *analysis, uint32_t wanted,
                    const struct tr_geometry *geometry) {
    if (wanted & TR_CACHE_EVENTS) {
        if (!(analysis->hierarchy = analysis->hierarchy ?: hierarchy_new(geometry)))
            return false;
        hierarchy_prepare(analysis->hierarchy, wanted);
    }
    analysis->wanted |= wanted & TR_MODELLED;
    return true;
}

bool sampling_counts_down(const struct tr_sampling *sampling) {
    enum { SHORTEST_PERIOD = 1000 };
    return sampling->event.plus == TR_BIT(TR_INSTRUCTIONS) && !sampling->event.minus &&
           sampling->period >= SHORTEST_PERIOD;
}

void analysis_add_sampler(struct analysis *analysis, const struct tr_sampling *sampling,
                          struct tr_sample_queue *queue, uint64_t until_sample) {
    struct sampler *sampler = &analysis->samplers[analysis->sampler_count++];
    *sampler = (struct sampler){*sampling, queue, .counts_down = sampling_counts_down(sampling)};
    sampler->next_at = sampler_total(analysis, sampler) + (until_sample ?: sampling->period);
}

void sampler_take(struct analysis *analysis, struct sampler *sampler,
                  const struct tr_sample *sample) {
    sampler->next_at += sample->count * sampler->sampling.period;
    if (sampler->queue)
        queue_add(sampler->queue, sampler->first_new, sample);
    else
        call_tree_add(&analysis->tree, &analysis->frames, sample, sampler->counts_down);
}
