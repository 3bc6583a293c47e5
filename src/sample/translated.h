/* What the translator's two back ends share. */
#pragma once

#include "count/sources/definitions.h"
#include "sample/request.h"

struct th_translated_plan {
    const struct th_definition *definition;
    struct th_model_choice model;
    struct tr_settings settings;
};

/* `modelled_period` is the default for a model's events. Fails with the cause and the remedy. */
int th_translated_plan(struct th_translated_plan *plan, const struct th_sampling_request *request,
                       uint64_t modelled_period);

/* Call it once the geometry in the settings is final. */
void th_translated_facts(const struct th_translated_plan *plan,
                         const struct th_sampling_request *request, struct th_profile_facts *facts);
