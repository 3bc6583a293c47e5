#include "sample/translated.h"

#include "base/error.h"
#include "count/sources/hold.h"
#include "count/sources/perf/encode.h"
#include "sample/perf_event.h"
#include "sample/request.h"

#include <stdio.h>
#include <stdlib.h>

/* ---- For both back ends ---- */

/* An event that is a sum of several counters has no one counter to overflow. */
static bool hardware_samples(const struct th_sampling_request *request) {
    struct th_encoding encoding;
    bool takes_plain = !request->needs_precise && !request->needs_data_addresses;
    return (takes_plain && th_encode_hardware(&request->event, &encoding) == 0 &&
            encoding.count <= th_pmus()->count) ||
           th_pmu_samples_precisely(request);
}

/* A bad cache model goes to the translator too, which says what is wrong with it. */
bool th_sampling_needs_translator(const struct th_sampling_request *request) {
    const struct th_definition *definition = th_definition_of(&request->event);
    struct th_model_choice model;
    if (!definition || request->translate == TALLYHO_TRANSLATE_NEVER)
        return false;
    return tr_own_context() || th_cache_model_choose(&model, "", request->cache_model) < 0 ||
           th_definition_is_demanded(definition, request->translate, &model) ||
           !hardware_samples(request);
}

int th_translated_plan(struct th_translated_plan *plan, const struct th_sampling_request *request,
                       uint64_t modelled_period) {
    /* Primes, so that no loop keeps step. */
    enum { INSTRUCTIONS_PERIOD = 1000003, COUNTED_PERIOD = 100003 };
    if (request->period > INT64_MAX / 2)
        return FAIL(ERANGE, "the longest period under translation is %jd", (intmax_t)INT64_MAX / 2);
    plan->definition = th_definition_of(&request->event);
    int status = th_cache_model_choose(&plan->model, "cache_model", request->cache_model)
                     ?: th_definitions_settle(&plan->definition, 1, &plan->model, &plan->settings);
    plan->settings.wants_stacks = request->wants_stacks;
    tr_event_set parts = plan->definition->sum.plus;
    uint64_t usual = parts == TR_BIT(TR_INSTRUCTIONS) ? INSTRUCTIONS_PERIOD
                     : parts & TR_WEIGHED             ? COUNTED_PERIOD
                                                      : modelled_period;
    plan->settings.sampling = (struct tr_sampling){plan->definition->sum, request->period ?: usual};
    return status;
}

void th_translated_facts(const struct th_translated_plan *plan,
                         const struct th_sampling_request *request,
                         struct th_profile_facts *facts) {
    *facts =
        (struct th_profile_facts){.origin = th_definition_origin(plan->definition),
                                  .unit = request->event.unit,
                                  .period = plan->settings.sampling.period,
                                  .attribution = ATTRIBUTION_EXACT,
                                  .method = "by translation",
                                  .has_stacks = request->wants_stacks,
                                  .has_data_addresses = plan->definition->sum.plus & TR_DATA_EVENTS,
                                  .geometry = plan->settings.geometry,
                                  .coverage = 1};
    snprintf(facts->event, sizeof facts->event, "%s", request->event.name);
    th_definition_note(plan->definition, &facts->geometry, facts->note, sizeof facts->note);
    if (request->wants_plain || request->wants_both)
        FACTS_NOTE(facts, "the translator has no plain attribution, since it never skids");
}

/* ---- The calling thread ----
 * Samples the calling thread by translating it. The engine fills a queue, and sends the signal for
 * a batch of samples at a time. */

/* Each sample is handed over by translated code, which costs far more than modelling its event. */
enum { MODELLED_PERIOD = 1009 };

struct translated_overflow {
    struct th_overflow base;
    struct th_profile_facts *facts;
    struct th_hold hold;
    bool is_enabled;
    struct tr_sample_queue queue;
};

static int open_overflow(const struct th_sampling_request *request, int signal_number,
                         struct th_profile_facts *facts, struct th_overflow **overflow) {
    struct th_translated_plan plan;
    int status = th_translated_plan(&plan, request, MODELLED_PERIOD);
    if (status < 0)
        return status;
    if (plan.settings.wanted & TR_BIT(TR_PEAK_HEAP))
        return FAIL(EOPNOTSUPP, "a thread cannot sample peak-heap; sample allocated-bytes, or use "
                                "`tallyho profile`");
    struct translated_overflow *self = calloc(1, sizeof *self);
    if (!self)
        return FAIL_MEMORY();
    if ((status = th_hold_take(&self->hold, &plan.settings, plan.model.is_chosen)) < 0) {
        free(self);
        return FAIL(-status, "cannot sample %s: %s", request->event.name, tallyho_error());
    }
    const char *obstacle = th_hold_heap_obstacle(&self->hold);
    if (obstacle) {
        th_hold_release(&self->hold);
        free(self);
        return FAIL(EOPNOTSUPP, "cannot sample %s: %s", request->event.name, obstacle);
    }
    th_translated_facts(&plan, request, facts);
    self->base.type = &th_translated_overflow;
    self->facts = facts;
    self->queue.sampling = plan.settings.sampling;
    self->queue.signal = signal_number;
    *overflow = &self->base;
    return 0;
}

static int enable(struct th_overflow *overflow, bool enabled) {
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    if (enabled == self->is_enabled)
        return 0;
    tr_ask(enabled ? TR_START_SAMPLING : TR_STOP_SAMPLING, (uintptr_t)&self->queue);
    bool is_translated = th_hold_context(&self->hold);
    self->is_enabled = enabled && is_translated && self->queue.is_accepted;
    return !is_translated ? -ENODATA : self->is_enabled == enabled ? 0 : -ENOSPC;
}

/* Anywhere but in the engine's own signal, taking samples would be sampled too, perhaps for ever.
 */
static bool next(struct th_overflow *overflow, struct th_overflow_sample *sample) {
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    struct tr_sample_queue *queue = &self->queue;
    self->facts->lost = LOAD(queue->lost);
    if ((self->is_enabled && !LOAD(queue->is_in_handler)) || queue->taken == ACQUIRE(queue->added))
        return false;
    const struct tr_sample *oldest = &queue->samples[queue->taken % TR_QUEUED_SAMPLES];
    *sample = (struct th_overflow_sample){oldest->address, oldest->data_address, oldest->count};
    PUBLISH(queue->taken, queue->taken + 1);
    return true;
}

/* Only its own thread can take the queue from the engine, so after any other it must stay. */
static void close_overflow(struct th_overflow *overflow, bool is_inherited) {
    (void)is_inherited;
    struct translated_overflow *self = (struct translated_overflow *)overflow;
    STORE(self->queue.is_abandoned, true);
    if (self->is_enabled && !pthread_equal(self->hold.thread, pthread_self()))
        return;
    enable(overflow, false);
    th_hold_release(&self->hold);
    free(self);
}

const struct th_overflow_type th_translated_overflow = {
    .open = open_overflow, .enable = enable, .next = next, .close = close_overflow};
