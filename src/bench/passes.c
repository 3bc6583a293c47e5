#include "bench/passes.h"

#include "base/error.h"
#include "base/rows.h"
#include "base/text.h"
#include "count/sources/definitions.h"
#include "count/sources/perf/group.h"

#include <stdio.h>
#include <stdlib.h>

#ifdef __x86_64__
#define CAN_TRANSLATE true
#else
#define CAN_TRANSLATE false
#endif

static int add_event(struct th_pass *pass, const struct th_event *event) {
    return TH_PUSH(pass->events.each, pass->events.count, *event) ? 0 : FAIL_MEMORY();
}

/* There is room for it. */
static struct th_pass *add_pass(struct th_passes *passes, enum th_pass_kind kind) {
    struct th_pass *pass = &passes->each[passes->count++];
    *pass = (struct th_pass){kind, .options.translate = TALLYHO_TRANSLATE_NEVER};
    return pass;
}

static bool is_on_pmu(const struct th_event *event, struct th_encoding *encoding) {
    return !event->quantity && (event->portable || event->code.exists) &&
           !(event->code.exists && event->code.type == PERF_TYPE_SOFTWARE) &&
           th_encode_hardware(event, encoding) == 0 && encoding->count > 0 &&
           encoding->counters[0].pmu;
}

/* Two groups on one PMU would take turns. */
static bool takes_turns(const struct th_schedule *schedule) {
    for (size_t i = 0; i < schedule->count; i++)
        for (size_t j = 0; j < i; j++)
            if (schedule->groups[i].counters[0].pmu == schedule->groups[j].counters[0].pmu)
                return true;
    return false;
}

/* Schedules them as the pass's meter will. An event that is too large by itself goes alone. */
static bool has_room(const struct th_pass *pass, const struct th_encoding *wanted) {
    struct th_schedule schedule = {0};
    struct th_encoding encoding;
    for (size_t i = 0; i < pass->events.count; i++)
        if (is_on_pmu(&pass->events.each[i], &encoding))
            th_schedule_add(&schedule, &encoding);
    bool fits =
        schedule.count == 0 || (th_schedule_add(&schedule, wanted) == 0 && !takes_turns(&schedule));
    free(schedule.groups);
    return fits;
}

/* Puts it in the first pass from `first` on that has room, or else in a new one of `kind`. */
static int place(struct th_passes *passes, size_t first, enum th_pass_kind kind,
                 const struct th_event *event) {
    struct th_encoding encoding;
    bool needs_room = !passes->has_one_native && is_on_pmu(event, &encoding);
    for (size_t i = first; i < passes->count; i++)
        if (!needs_room || has_room(&passes->each[i], &encoding))
            return add_event(&passes->each[i], event);
    return add_event(add_pass(passes, kind), event);
}

/* The translated pass says of such an event how to have it modelled. */
static bool lacks_its_model(const struct th_event *event) {
    struct th_event named = *event;
    struct th_encoding encoding;
    named.is_never_modelled = false;
    return th_definition_of(&named) && th_encode_hardware(event, &encoding) < 0;
}

/* As in `stat`, a translator that is needed counts all that it can. Where there is none, its pass
 * has just the events that lack it, and says so of them. */
static void choose_translated(const struct th_events *events, tallyho_translate translate,
                              const struct th_model_choice *model, bool *is_translated) {
    bool takes_all = false;
    for (size_t i = 0; i < events->count && translate != TALLYHO_TRANSLATE_NEVER; i++) {
        const struct th_definition *definition = th_definition_of(&events->each[i]);
        struct th_encoding encoding;
        is_translated[i] = definition && (th_definition_is_demanded(definition, translate, model) ||
                                          th_encode_hardware(&events->each[i], &encoding) < 0);
        takes_all |= is_translated[i] && CAN_TRANSLATE;
    }
    for (size_t i = 0; i < events->count && takes_all; i++)
        is_translated[i] = th_definition_of(&events->each[i]) || lacks_its_model(&events->each[i]);
}

/* Regions have their clocks anyway. */
static bool suits_regions(const struct th_event *event) {
    struct th_encoding encoding;
    return event->quantity ? event->quantity > QUANTITY_TICKS
                           : is_on_pmu(event, &encoding) || !th_definition_of(event);
}

static int place_region_events(struct th_passes *passes, const struct th_event *events,
                               size_t count, const bool *is_translated) {
    size_t first = passes->count;
    int status = 0;
    for (size_t i = 0; i < count && status == 0; i++) {
        if (!is_translated[i] && passes->has_one_native)
            passes->each[0].region_event_count++;
        else if (!is_translated[i] && suits_regions(&events[i]))
            status = place(passes, first, PASS_REGIONS, &events[i]);
    }
    for (struct th_pass *pass = passes->each + first; pass < passes->each + passes->count; pass++)
        pass->region_event_count = pass->events.count;
    return status;
}

bool th_passes_model_stalls(const struct th_events *events, const tallyho_bench_options *options) {
    struct th_model_choice model;
    bool is_translated[MAX_EVENTS] = {0}, models = false;
    th_cache_model_choose(&model, "", options->cache_model);
    choose_translated(events, options->translate, &model, is_translated);
    for (size_t i = 0; i < events->count && CAN_TRANSLATE; i++)
        models |= is_translated[i] && (th_same_text(events->each[i].portable, "load-stalls") ||
                                       th_same_text(events->each[i].portable, "fetch-stalls"));
    return models;
}

int th_passes_plan(struct th_passes *passes, const struct th_events *events, size_t asked_count,
                   const tallyho_counters_options *options) {
    struct th_model_choice model;
    int status = th_cache_model_choose(&model, "cache_model", options->cache_model);
    if (status < 0)
        return status;
    if (!(passes->each = calloc(2 * events->count + 2, sizeof *passes->each)))
        return FAIL_MEMORY();
    bool is_translated[MAX_EVENTS] = {0};
    choose_translated(events, options->translate, &model, is_translated);
    add_pass(passes, PASS_TIMED);
    for (size_t i = 0; i < events->count && status == 0; i++)
        if (!is_translated[i])
            status = place(passes, 0, PASS_HARDWARE, &events->each[i]);
    status = status ?: place_region_events(passes, events->each, asked_count, is_translated);
    passes->translation = *options;
    for (size_t i = 0; i < events->count && status == 0; i++) {
        if (!is_translated[i])
            continue;
        struct th_pass *translated = th_passes_ensure_translated(passes);
        translated->region_event_count += i < asked_count;
        status = add_event(translated, &events->each[i]);
    }
    return status;
}

const struct th_pass *th_passes_translated(const struct th_passes *passes) {
    const struct th_pass *last = &passes->each[passes->count - 1];
    return last->kind == PASS_TRANSLATED ? last : NULL;
}

struct th_pass *th_passes_ensure_translated(struct th_passes *passes) {
    if (!th_passes_translated(passes))
        add_pass(passes, PASS_TRANSLATED)->options = passes->translation;
    return &passes->each[passes->count - 1];
}

void th_event_list(const struct th_events *events, size_t count, struct th_event_list *list) {
    *list->text = '\0';
    for (size_t i = 0, used = 0; i < count; i++)
        used += (size_t)snprintf(list->text + used, sizeof list->text - used, "%s,",
                                 events->each[i].name);
}

void th_passes_free(struct th_passes *passes) {
    for (size_t i = 0; i < passes->count; i++)
        th_events_free(&passes->each[i].events);
    free(passes->each);
    *passes = (struct th_passes){0};
}
