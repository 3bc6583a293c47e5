/* The events that the translator counts or models, in terms of its own. */
#pragma once

#include "count/events/count.h"
#include "machine/caches.h"
#include "machine/clock.h"
#include "translator.h"

#include <tallyho.h>

enum th_model { MODEL_NONE, MODEL_CACHES, MODEL_BRANCHES, MODEL_CORE };

struct th_definition {
    const char *name;
    enum th_model model;
    struct tr_sum sum;
};

/* NULL for an event that it has none of. */
const struct th_definition *th_definition_of(const struct th_event *event);

/* The same for an event that only gets one where the core is modelled anyway. No measurement of
 * cycles survives that, and the model's own make its stalls true shares. */
const struct th_definition *th_definition_beside_core(const struct th_event *event);

static inline enum th_origin th_definition_origin(const struct th_definition *definition) {
    return definition->model ? ORIGIN_MODELLED : ORIGIN_TRANSLATED;
}

/* What to know of its figures, which may be nothing. */
void th_definition_note(const struct th_definition *definition, const struct tr_geometry *geometry,
                        char *note, size_t size);

/* Adds to that what a run's totals show. Without them, it adds what may be so. */
void th_definition_note_run(const struct th_definition *definition,
                            const uint64_t totals[TR_EVENTS], char *note, size_t size);

/* Settings for counting these, of which any may be NULL. Completes the model if they need it. */
int th_definitions_settle(const struct th_definition *const *definitions, size_t count,
                          struct th_model_choice *model, struct tr_settings *settings);

/* Whether the event calls for the translator even where hardware could count it. */
bool th_definition_is_demanded(const struct th_definition *definition, tallyho_translate translate,
                               const struct th_model_choice *model);

/* The most that each thing in a struct tr_cost can hold a program up. */
struct th_cost_rates {
    double update_ns, operation_ns, loop_turn_ns;
};

static inline struct th_cost_rates th_cost_rates(const struct th_core_speed *speed) {
    const double update_operations = 3.6, added_operations = 1.4, loop_cycles = 6;
    return (struct th_cost_rates){update_operations * speed->operation_ns,
                                  added_operations * speed->operation_ns, loop_cycles / speed->ghz};
}
