#include "sample/translated.h"

#include "base/error.h"
#include "count/sources/perf/encode.h"
#include "sample/perf_event.h"

#include <stdio.h>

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
    struct th_cache_model model;
    if (!definition || request->translate == TALLYHO_TRANSLATE_NEVER)
        return false;
    return tr_own_seat() || th_cache_model_choose(&model, "", request->cache_model) < 0 ||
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
    uint32_t parts = plan->definition->sum.plus;
    uint64_t usual = parts == TR_BIT(TR_INSTRUCTIONS) ? INSTRUCTIONS_PERIOD
                     : parts & TR_WEIGHED             ? COUNTED_PERIOD
                                                      : modelled_period;
    plan->settings.sampling = (struct tr_sampling){plan->definition->sum, request->period ?: usual};
    return status;
}

void th_translated_facts(const struct th_translated_plan *plan,
                         const struct th_sampling_request *request,
                         struct th_profile_facts *facts) {
    const uint32_t of_data =
        (TR_MEMORY_EVENTS | TR_CACHE_EVENTS) & ~(TR_BIT(TR_L1I_MISSES) | TR_BIT(TR_FETCH_STALLS));
    *facts = (struct th_profile_facts){.origin = th_definition_origin(plan->definition),
                                       .unit = request->event.unit,
                                       .period = plan->settings.sampling.period,
                                       .attribution = ATTRIBUTION_EXACT,
                                       .method = "by translation",
                                       .has_stacks = request->wants_stacks,
                                       .has_data_addresses = plan->definition->sum.plus & of_data,
                                       .geometry = plan->settings.geometry,
                                       .coverage = 1};
    snprintf(facts->event, sizeof facts->event, "%s", request->event.name);
    th_definition_note(plan->definition, &facts->geometry, facts->note, sizeof facts->note);
    if (request->wants_plain || request->wants_both)
        th_facts_note(facts, "the translator has no plain attribution, since it never skids");
}
