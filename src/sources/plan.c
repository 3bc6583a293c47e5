#include "sources/plan.h"

#include "base/error.h"
#include "events/catalog.h"
#include "machine/clock.h"
#include "markers.h"
#include "sources/definitions.h"
#include "sources/perf/encode.h"

#include <stdlib.h>
#include <string.h>

static struct th_layout *blank_layout(const struct th_events *events) {
    struct th_layout *layout = calloc(1, th_layout_size(events->count));
    if (!layout)
        return NULL;
    layout->event_count = (uint32_t)events->count;
    layout->level_word = NO_WORD;
    for (size_t i = 0; i < events->count; i++) {
        const struct th_event *event = &events->each[i];
        struct th_formula *formula = &layout->formulas[i];
        snprintf(formula->name, sizeof formula->name, "%s", event->name);
        snprintf(formula->note, sizeof formula->note, "%s", event->note ? event->note : "");
        formula->origin = ORIGIN_UNAVAILABLE;
        formula->unit = (uint8_t)event->unit;
    }
    return layout;
}

static int ask(struct th_meter *meter, struct th_plan *plan, const struct th_source_type *type) {
    struct th_source *source = NULL;
    int status = type->open(plan, &source);
    if (source) {
        source->type = type;
        meter->sources[meter->source_count++] = source;
    }
    return status;
}

/* Cycles that no hardware counts are measured as CPU time, and multiplied by the clock rate. This
 * writes the note for them to `note`. */
static void ask_cpu_time_for_cycles(struct th_plan *plan, char *note) {
    const struct th_portable *cpu_time = th_portable_find("cpu-time");
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        struct th_event *event = &plan->events[i];
        struct th_formula *formula = &plan->layout->formulas[i];
        if (!th_plan_wants(plan, i) || event->modes & MODE_KERNEL || !event->portable ||
            strcmp(event->portable, "cycles") != 0)
            continue;
        event->quantity = event->modes ? QUANTITY_USER_TIME : QUANTITY_CPU_TIME;
        event->code = event->modes ? (struct th_perf_code){0} : cpu_time->code;
        formula->factor = th_clock_core_ghz();
        snprintf(note, NOTE_SIZE, "CPU time at %u MHz, because %s",
                 (unsigned)(formula->factor * 1000), formula->note);
    }
}

static void label_estimates(struct th_layout *layout, const char *note) {
    for (size_t i = 0; i < layout->event_count; i++) {
        struct th_formula *formula = &layout->formulas[i];
        if (formula->factor == 0 || formula->origin == ORIGIN_UNAVAILABLE)
            continue;
        formula->origin = ORIGIN_ESTIMATED;
        snprintf(formula->note, sizeof formula->note, "%s", note);
    }
}

static bool is_translated_already(const struct th_plan *plan) {
    return plan->target.kind == TARGET_THREAD && tr_own_seat();
}

/* On a thread that is translated already, hardware would count the translator's instructions. */
static bool needs_translator(const struct th_plan *plan, tallyho_translate translate) {
    if (translate == TALLYHO_TRANSLATE_NEVER)
        return false;
    if (is_translated_already(plan))
        return true;
    struct th_encoding encoding;
    for (const struct th_event *at = plan->events; at < plan->events + plan->layout->event_count;
         at++) {
        const struct th_definition *definition = th_definition_of(at);
        if (definition && (th_definition_is_demanded(definition, translate, &plan->model) ||
                           th_encode_hardware(at, &encoding) < 0))
            return true;
    }
    return false;
}

/* Says of each event that it could have counted why it does not. With `is_final`, no other source
 * may count them either. */
static void explain_translator(struct th_plan *plan, const char *why, bool is_final) {
    for (size_t i = 0; i < plan->layout->event_count && *why; i++) {
        struct th_formula *formula = &plan->layout->formulas[i];
        if (!th_plan_wants(plan, i) || !th_definition_of(&plan->events[i]))
            continue;
        char cause[NOTE_SIZE];
        const char *remedy = strchr(why, ';') ? strrchr(formula->note, ';') : NULL;
        snprintf(cause, sizeof cause, "%.*s", remedy ? (int)(remedy - formula->note) : NOTE_SIZE,
                 formula->note);
        if (is_final || !*cause)
            snprintf(formula->note, sizeof formula->note, "%s", why);
        else if (remedy)
            snprintf(formula->note, sizeof formula->note, "%s, and %s", cause, why);
        else
            snprintf(formula->note, sizeof formula->note, "%s, and %s", why, cause);
        if (is_final)
            plan->events[i] = (struct th_event){0};
    }
}

/* For the events that the translator left only because they were not asked for by name. */
static void offer_models(struct th_plan *plan) {
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        struct th_event named = plan->events[i];
        named.is_never_modelled = false;
        if (th_plan_wants(plan, i) && !th_definition_of(&plan->events[i]) &&
            th_definition_of(&named))
            snprintf(plan->layout->formulas[i].note, NOTE_SIZE,
                     "no hardware counts it here; name it with -e to have it modelled, which "
                     "slows the program more");
    }
}

/* Each source gets what those before it could not count. They are read in this order too. */
static int share_out(struct th_meter *meter, struct th_plan *plan, tallyho_translate translate) {
    static const struct th_source_type *const after_hardware[] = {
        &th_clock_source, &th_software_source, &th_usage_source};
    char estimate_note[NOTE_SIZE] = "";
    int status = needs_translator(plan, translate) ? ask(meter, plan, &th_translated_source) : 0;
    plan->layout->is_under_translation = meter->source_count > 0 || is_translated_already(plan);
    if (translate == TALLYHO_TRANSLATE_ALWAYS)
        explain_translator(plan, plan->translator_note, true);
    status = status ?: ask(meter, plan, &th_hardware_source);
    explain_translator(plan,
                       translate == TALLYHO_TRANSLATE_NEVER ? "translation is turned off"
                                                            : plan->translator_note,
                       false);
    if (plan->layout->is_under_translation)
        offer_models(plan);
    ask_cpu_time_for_cycles(plan, estimate_note);
    for (size_t i = 0; i < LENGTH(after_hardware) && status == 0; i++)
        status = ask(meter, plan, after_hardware[i]);
    label_estimates(plan->layout, estimate_note);
    return status;
}

int th_plan_meter(struct th_meter *meter, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options) {
    struct th_plan plan = {.target = *target, .read_method = options->read_method};
    meter->layout = plan.layout = blank_layout(events);
    plan.events = calloc(events->count, sizeof *plan.events);
    int status = plan.layout && plan.events
                     ? th_cache_model_choose(&plan.model, "cache_model", options->cache_model)
                     : FAIL_MEMORY();
    if (status == 0) {
        memcpy(plan.events, events->each, events->count * sizeof *plan.events);
        status = share_out(meter, &plan, options->translate);
    }
    free(plan.events);
    return status;
}
