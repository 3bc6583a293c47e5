#include "count/sources/meter.h"

#include "base/error.h"
#include "base/text.h"
#include "base/uncounted.h"
#include "count/sources/definitions.h"
#include "count/sources/perf/encode.h"
#include "machine/clock.h"
#include "markers.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* ---- The plan ----
 * Decides which source counts each event. */

/* The three times that estimated cycles come from are asked for as events, and then dropped. */
enum { HIDDEN_EVENTS = 3 };

static struct th_layout *blank_layout(const struct th_events *events) {
    struct th_layout *layout = calloc(1, th_layout_size(events->count + HIDDEN_EVENTS));
    if (!layout)
        return NULL;
    layout->event_count = (uint32_t)events->count;
    layout->level_word = layout->heap = layout->precisions = NO_WORD;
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
        assert(meter->source_count < MAX_SOURCES);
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

/* A model makes a run many times longer, and so more likely to lose its CPU for a while. Only CPU
 * time shows that, and a model's reads make system calls anyway. */
static bool times_a_model(const struct th_plan *plan) {
    for (size_t i = 0; plan->target.is_timed && i < plan->layout->event_count; i++)
        if (plan->layout->formulas[i].origin == ORIGIN_MODELLED)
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
    assert(times.count <= HIDDEN_EVENTS);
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
    assert(formula->span >= SPAN_CPU && layout->timing.cpu != NO_WORD);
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

/* Marks the events whose native figure has to be worked out. */
static void set_spans(const struct th_plan *plan) {
    struct th_layout *layout = plan->layout;
    struct th_timing *timing = &layout->timing;
    timing->is_command = plan->target.kind == TARGET_COMMAND;
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_event *event = &plan->events[i];
        struct th_formula *formula = &layout->formulas[i];
        formula->is_faults = th_is_faults(event->quantity);
        bool is_estimated = th_plan_wants(plan, i) && th_is_cycles(event) &&
                            timing->cpu != NO_WORD &&
                            (timing->system != NO_WORD || th_span_of(event) != SPAN_KERNEL);
        if (formula->origin == ORIGIN_MODELLED ||
            (!is_estimated && (timing->costs == NO_WORD || th_span_of(event) == SPAN_NONE)))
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
    return plan->target.kind == TARGET_THREAD && tr_own_context();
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
static int assign_events(struct th_meter *meter, struct th_plan *plan,
                         tallyho_translate translate) {
    int status = ask(meter, plan, &th_virtual_pmu_source);
    if (status == 0 && meter->source_count == 0 && needs_translator(plan, translate))
        status = ask(meter, plan, &th_translated_source);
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
    bool needs_times = lacks_cycles(plan) || times_a_model(plan);
    status = status ?: (needs_times ? ask_kernel_with_times : ask_kernel)(meter, plan);
    set_spans(plan);
    return status ?: ask(meter, plan, &th_self_translation_source);
}

/* Fills in a zeroed meter, which must be closed even after a failure. */
static int plan_meter(struct th_meter *meter, const struct th_events *events,
                      const struct th_target *target, const tallyho_counters_options *options) {
    struct th_plan plan = {.target = *target, .read_method = options->read_method};
    meter->layout = plan.layout = blank_layout(events);
    plan.events = calloc(events->count + HIDDEN_EVENTS, sizeof *plan.events);
    int status = plan.layout && plan.events
                     ? th_cache_model_choose(&plan.model, "cache_model", options->cache_model)
                     : FAIL_MEMORY();
    if (status == 0) {
        memcpy(plan.events, events->each, events->count * sizeof *plan.events);
        status = assign_events(meter, &plan, options->translate);
    }
    assert(status < 0 || plan.layout->event_count == events->count);
    assert(status < 0 || th_layout_is_sound(plan.layout));
    free(plan.events);
    return status;
}

/* ---- Meters ---- */

const char *const th_translate_names[] = {"auto", "always", "never", NULL};

int th_translate_parse(const char *what, const char *word, tallyho_translate *translate) {
    int choice = th_choose(what, word, th_translate_names);
    if (choice < 0)
        return choice;
    *translate = (tallyho_translate)(TALLYHO_TRANSLATE_AUTO + choice);
    return 0;
}

int th_translate_settle(tallyho_translate *translate) {
    const char *setting = th_setting("TALLYHO_TRANSLATE");
    if (*translate > TALLYHO_TRANSLATE_NEVER)
        return FAIL(EINVAL, "%u is no value for the translate option", (unsigned)*translate);
    if (!*translate && setting)
        return th_translate_parse("TALLYHO_TRANSLATE", setting, translate);
    return 0;
}

static int settle_read_method(tallyho_read_method *method) {
    const char *setting = th_setting("TALLYHO_READ");
    if (*method > TALLYHO_READ_SYSCALL)
        return FAIL(EINVAL, "%u is no value for the read_method option", (unsigned)*method);
    if (*method || !setting)
        return 0;
    int choice =
        th_choose("TALLYHO_READ", setting, (const char *const[]){"auto", "user", "syscall", NULL});
    *method = (tallyho_read_method)MAX(choice, 0);
    return MIN(choice, 0);
}

UNCOUNTED int th_meter_open(struct th_meter *meter, const struct th_events *events,
                            const struct th_target *target,
                            const tallyho_counters_options *options) {
    *meter = (struct th_meter){0};
    tallyho_counters_options settled = options ? *options : (tallyho_counters_options){0};
    int status =
        th_clock_check_setting() ?: th_translate_settle(&settled.translate) ?: settle_read_method(&settled.read_method);
    if (status < 0)
        return status;
    status = plan_meter(meter, events, target, &settled);
    if (status < 0)
        th_meter_close(meter);
    return status;
}

void th_meter_launch(const struct th_meter *meter) {
    for (size_t i = 0; i < meter->source_count; i++)
        if (meter->sources[i]->type->launch)
            meter->sources[i]->type->launch(meter->sources[i]);
}

void th_meter_close(struct th_meter *meter) {
    for (size_t i = 0; i < meter->source_count; i++) {
        struct th_source *source = meter->sources[i];
        if (source->type->close)
            source->type->close(source);
        free(source);
    }
    free(meter->layout);
    *meter = (struct th_meter){0};
}

static __attribute__((noinline)) int read_each(const struct th_meter *meter, uint64_t *words) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count && status == 0; i++)
        status = meter->sources[i]->type->read(meter->sources[i], words);
    return status;
}

/* A lone source is reached by a jump, with no frame to set up. */
UNCOUNTED int th_meter_read(const struct th_meter *meter, uint64_t *words) {
    if (meter->source_count == 1)
        return meter->sources[0]->type->read(meter->sources[0], words);
    return read_each(meter, words);
}

int th_meter_enable(const struct th_meter *meter, bool enabled) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count && status == 0; i++)
        if (meter->sources[i]->type->enable)
            status = meter->sources[i]->type->enable(meter->sources[i], enabled);
    return status;
}

int th_meter_after_fork(const struct th_meter *meter, bool resume) {
    int status = 0;
    for (size_t i = 0; i < meter->source_count; i++)
        if (meter->sources[i]->type->after_fork)
            status = meter->sources[i]->type->after_fork(meter->sources[i], resume) ?: status;
    return status;
}

bool th_meter_shortcut(const struct th_meter *meter, size_t word, struct th_shortcut *shortcut) {
    for (size_t i = 0; i < meter->source_count; i++) {
        struct th_source *source = meter->sources[i];
        if (source->type->shortcut && source->type->shortcut(source, word, shortcut))
            return true;
    }
    return false;
}

void th_meter_dump(const struct th_meter *meter, FILE *stream) {
    for (size_t i = 0; i < meter->source_count; i++) {
        fprintf(stream, "source: %s\n", meter->sources[i]->type->name);
        if (meter->sources[i]->type->dump)
            meter->sources[i]->type->dump(meter->sources[i], stream);
    }
}

/* ---- Forecasts ---- */

/* Each group has its own words of time, and each kind of core runs one group at a time. */
static bool takes_turns(const struct th_layout *layout) {
    uint16_t seen[MAX_PMUS + 1];
    size_t groups = 0;
    for (size_t i = 0; i < layout->event_count; i++) {
        const struct th_formula *formula = &layout->formulas[i];
        for (size_t j = 0; j < formula->term_count && formula->origin == ORIGIN_HARDWARE; j++) {
            size_t group = 0;
            for (seen[groups] = formula->terms[j].times; seen[group] != seen[groups];)
                group++;
            if (group == groups && ++groups > MAX(th_pmus()->count, 1))
                return true;
        }
    }
    return false;
}

int th_forecast(const char *events, const struct th_target *target, struct th_forecast *forecast) {
    struct th_events list = {0};
    struct th_meter meter = {0};
    struct th_target asked = *target;
    asked.is_only_asked_about = true;
    int status = th_events_add(&list, events, true) ?: th_meter_open(&meter, &list, &asked, NULL);
    if (status == 0) {
        size_t shown = 0;
        while (shown + 1 < list.count && meter.layout->formulas[shown].origin != ORIGIN_UNAVAILABLE)
            shown++;
        *forecast = (struct th_forecast){meter.layout->formulas[shown], takes_turns(meter.layout)};
    }
    th_meter_close(&meter);
    th_events_free(&list);
    return status;
}

/* Tries mispredicted branches first, since no core has a counter set aside for them. */
size_t th_forecast_hardware_counters(void) {
    struct th_encoding encoding;
    struct th_perf_counter copies[MAX_GROUP];
    if (th_encode_hardware(&(struct th_event){.portable = "branch-misses"}, &encoding) < 0 &&
        th_encode_hardware(&(struct th_event){.portable = "instructions"}, &encoding) < 0)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < MAX_GROUP; i++)
        copies[i] = encoding.counters[0];
    while (count < MAX_GROUP && th_trial_group(copies, count + 1))
        count++;
    return count;
}
