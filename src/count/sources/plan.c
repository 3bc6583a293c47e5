#include "count/sources/plan.h"

#include "base/error.h"
#include "count/sources/definitions.h"
#include "count/sources/perf/encode.h"
#include "machine/clock.h"
#include "markers.h"

#include <stdlib.h>
#include <string.h>

/* The three times that estimated cycles come from are asked for as events, and then dropped. */
enum { HIDDEN_EVENTS = 3 };

static struct th_layout *blank_layout(const struct th_events *events) {
    struct th_layout *layout = calloc(1, th_layout_size(events->count + HIDDEN_EVENTS));
    if (!layout)
        return NULL;
    layout->event_count = (uint32_t)events->count;
    layout->level_word = layout->precisions = NO_WORD;
    layout->timing = (struct th_timing){NO_WORD, NO_WORD, NO_WORD,
                                        NO_WORD, NO_WORD, .tick_ns = (uint32_t)th_kernel_tick_ns()};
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

static bool lacks_cycles(const struct th_plan *plan) {
    for (size_t i = 0; i < plan->layout->event_count; i++)
        if (th_plan_wants(plan, i) && th_is_cycles(&plan->events[i]))
            return true;
    return false;
}

static int ask_kernel(struct th_meter *meter, struct th_plan *plan) {
    return ask(meter, plan, &th_clock_source)
               ?: ask(meter, plan, &th_software_source) ?: ask(meter, plan, &th_usage_source);
}

static uint16_t word_of(const struct th_formula *formula) {
    return formula->term_count ? formula->terms[0].word : NO_WORD;
}

/* As ask_kernel(), and fills in the layout's timing too. */
static int ask_kernel_with_times(struct th_meter *meter, struct th_plan *plan) {
    if (plan->target.kind == TARGET_THREAD || plan->target.is_sibling)
        return ask_kernel(meter, plan) ?: ask(meter, plan, &th_thread_times_source);
    struct th_layout *layout = plan->layout;
    struct th_formula *hidden = &layout->formulas[layout->event_count];
    struct th_events times = {0};
    int status = th_events_add(&times, "cpu-time,user-time,system-time", true);
    for (size_t i = 0; i < times.count; i++) {
        plan->events[layout->event_count++] = times.each[i];
        hidden[i].origin = ORIGIN_UNAVAILABLE;
    }
    status = status ?: ask_kernel(meter, plan);
    layout->event_count -= (uint32_t)times.count;
    layout->timing.cpu = word_of(&hidden[0]);
    layout->timing.user = word_of(&hidden[1]);
    layout->timing.system = word_of(&hidden[2]);
    th_events_free(&times);
    return status;
}

static void estimate_cycles(struct th_formula *formula, const struct th_layout *layout) {
    static const char *const times[] = {
        [SPAN_CPU] = "CPU", [SPAN_USER] = "user", [SPAN_KERNEL] = "system"};
    char cause[NOTE_SIZE];
    memcpy(cause, formula->note, sizeof cause);
    snprintf(formula->note, sizeof formula->note, "%s time%s at the measured %.0f MHz, because %s",
             times[layout->timing.system == NO_WORD ? SPAN_CPU : formula->span],
             layout->timing.costs == NO_WORD ? "" : ", less the cost of translation,",
             formula->per_ns * 1000, cause);
    formula->origin = ORIGIN_ESTIMATED;
    formula->terms[0] = (struct th_term){layout->timing.cpu, NO_WORD, 1};
    formula->term_count = 1;
}

/* Marks the events that native_time.c has to work on. */
static void set_spans(const struct th_plan *plan) {
    struct th_layout *layout = plan->layout;
    struct th_timing *timing = &layout->timing;
    timing->is_command = plan->target.kind == TARGET_COMMAND;
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_event *event = &plan->events[i];
        struct th_formula *formula = &layout->formulas[i];
        bool is_estimated = th_plan_wants(plan, i) && th_is_cycles(event) &&
                            timing->cpu != NO_WORD &&
                            (timing->system != NO_WORD || th_span_of(event) != SPAN_KERNEL);
        if (!is_estimated && (timing->costs == NO_WORD || th_span_of(event) == SPAN_NONE))
            continue;
        formula->span = (uint8_t)th_span_of(event);
        formula->per_ns = th_is_cycles(event) ? th_clock_core_ghz()
                          : event->quantity == QUANTITY_TICKS
                              ? (double)tallyho_clock_rate_hz() / 1e9
                              : 1;
        if (is_estimated)
            estimate_cycles(formula, layout);
        if (event->quantity == QUANTITY_CPU_TIME && timing->cpu == NO_WORD)
            timing->cpu = word_of(formula);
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
    status = status ?: (lacks_cycles(plan) ? ask_kernel_with_times : ask_kernel)(meter, plan);
    set_spans(plan);
    return status ?: ask(meter, plan, &th_self_translation_source);
}

int th_plan_meter(struct th_meter *meter, const struct th_events *events,
                  const struct th_target *target, const tallyho_counters_options *options) {
    struct th_plan plan = {.target = *target, .read_method = options->read_method};
    meter->layout = plan.layout = blank_layout(events);
    plan.events = calloc(events->count + HIDDEN_EVENTS, sizeof *plan.events);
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
