/* Naming, listing and describing events. */
#include "base/text.h"
#include "codes.h"
#include "count/events/catalog.h"
#include "count/events/names.h"
#include "errors.h"
#include "library.h"
#include "machine/cpu.h"
#include "presets.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define PUT(field, ...) snprintf(field, sizeof(field), __VA_ARGS__)

/* The native events that enumeration goes through. */
static struct listed {
    int code;
    char *meaning;
} * listed;
static size_t listed_count;

static const struct listed *find_listed(int code) {
    for (size_t i = 0; i < listed_count; i++)
        if (listed[i].code == code)
            return &listed[i];
    return NULL;
}

static void list_event(const char *name, const char *meaning, void *is_tried) {
    struct th_forecast forecast;
    struct th_papi_spec spec = {.count = 1, .domain = PAPI_DOM_USER};
    if (th_papi_code(name, spec.codes) < 0 || find_listed(*spec.codes) ||
        (*(bool *)is_tried && th_papi_forecast(&spec, &forecast) < 0))
        return;
    struct listed *longer = reallocarray(listed, listed_count + 1, sizeof *listed);
    if (longer) {
        listed = longer;
        listed[listed_count++] = (struct listed){*spec.codes, strdup(meaning)};
    }
}

/* A core has hundreds of events of its own, which would take too long to try. */
static void list_events(void) {
    for (const struct th_portable *event = th_portables; event->name; event++)
        list_event(event->name, event->meaning, &(bool){true});
    th_perf_names_each(list_event, &(bool){true});
    if (th_pmus()->count > 0)
        th_libpfm_each(list_event, &(bool){false});
}

static void list_once(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_events);
}

int PAPI_event_name_to_code(const char *name, int *code) {
    if (!name || !code)
        return th_papi_fail(PAPI_EINVAL);
    int status = th_papi_check_started();
    if (status < 0 || (status = th_papi_code(name, code)) == PAPI_OK)
        return status;
    return th_papi_fail_because(status,
                                "\"%.*s\" is not one event's name; see `tallyho list --all`",
                                PAPI_MAX_STR_LEN, name);
}

int PAPI_event_code_to_name(int code, char *name) {
    const char *symbol = th_papi_symbol(code);
    if (!name || !symbol)
        return th_papi_fail(name ? PAPI_ENOEVNT : PAPI_EINVAL);
    memcpy(name, symbol, strlen(symbol) + 1);
    return PAPI_OK;
}

/* A "no" is an answer, so it is not reported as an error. */
int PAPI_query_event(int code) {
    struct th_forecast forecast;
    return th_papi_check_started() ?: th_papi_forecast_event(code, &forecast);
}

int PAPI_query_named_event(const char *name) {
    int code;
    if (!name)
        return th_papi_fail(PAPI_EINVAL);
    return th_papi_check_started() ?: th_papi_code(name, &code) ?: PAPI_query_event(code);
}

int PAPI_get_event_component(int code) {
    return th_papi_symbol(code) ? 0 : th_papi_fail(PAPI_ENOEVNT);
}

static bool passes(int index, int filter) {
    if (filter == PAPI_PRESET_ENUM_AVAIL)
        return PAPI_query_event(PAPI_PRESET_MASK | index) == PAPI_OK;
    return filter == PAPI_ENUM_EVENTS || th_papi_presets[index].topics & 1U << filter;
}

static int next_preset(int *code, int filter) {
    if (filter < 0 || filter > PAPI_PRESET_ENUM_FP)
        return th_papi_fail(PAPI_EINVAL);
    int index = filter == PAPI_ENUM_FIRST ? 0 : (*code & PAPI_UE_AND_MASK) + 1;
    while (filter != PAPI_ENUM_FIRST && index < PAPI_END_idx && !passes(index, filter))
        index++;
    if (index >= PAPI_END_idx)
        return PAPI_ENOEVNT;
    *code = PAPI_PRESET_MASK | index;
    return PAPI_OK;
}

/* Each mask is listed as an event of its own, so no event has any. */
static int next_native(int *code, int filter) {
    if (th_papi_is_disabled() || (filter != PAPI_ENUM_FIRST && filter != PAPI_ENUM_EVENTS))
        return PAPI_ENOEVNT;
    list_once();
    const struct listed *last = find_listed(*code);
    size_t next = filter == PAPI_ENUM_FIRST ? 0 : last ? (size_t)(last - listed) + 1 : listed_count;
    if (next >= listed_count)
        return PAPI_ENOEVNT;
    *code = listed[next].code;
    return PAPI_OK;
}

int PAPI_enum_cmp_event(int *code, int filter, int component) {
    int status = th_papi_check_started();
    if (status < 0 || !code || component != 0)
        return status ?: th_papi_fail(code ? PAPI_ENOCMP : PAPI_EINVAL);
    if (filter > PAPI_ENUM_FIRST && (status = th_papi_check_same_minor()) < 0)
        return status;
    if (IS_USER_DEFINED(*code))
        return PAPI_ENOEVNT;
    return IS_PRESET(*code)   ? next_preset(code, filter)
           : IS_NATIVE(*code) ? next_native(code, filter)
                              : th_papi_fail(PAPI_EINVAL);
}

int PAPI_enum_event(int *code, int filter) {
    return PAPI_enum_cmp_event(code, filter, 0);
}

static const char *native_meaning(int code, const struct th_formula *formula) {
    const struct th_portable *portable = th_portable_find(formula->name);
    if (portable)
        return portable->meaning;
    list_once();
    const struct listed *entry = find_listed(code);
    return entry && entry->meaning ? entry->meaning : "a native event";
}

static void describe_counting(const struct th_formula *formula, const char *meaning,
                              PAPI_event_info_t *info) {
    const char *doubt = formula->origin == ORIGIN_MODELLED    ? " (modelled)"
                        : formula->origin == ORIGIN_ESTIMATED ? " (estimated)"
                                                              : "";
    PUT(info->short_descr, "%.*s%s", (int)(sizeof info->short_descr - 1 - strlen(doubt)), meaning,
        doubt);
    PUT(info->long_descr, "%s%s", meaning, doubt);
    PUT(info->units, "%s", formula->unit == UNIT_NS ? "ns" : formula->unit ? "bytes" : "");
    PUT(info->note, "%s", formula->note);
    if (formula->origin == ORIGIN_TRANSLATED)
        PUT(info->note, "counted exactly, by translating the thread's code");
}

int PAPI_get_event_info(int code, PAPI_event_info_t *info) {
    const char *symbol = th_papi_symbol(code);
    int status = th_papi_check_started();
    if (status < 0 || !info || !symbol)
        return status
                   ?: th_papi_fail(!info                     ? PAPI_EINVAL
                                   : code & PAPI_NATIVE_MASK ? PAPI_ENOEVNT
                                                             : PAPI_ENOTPRESET);
    struct th_forecast forecast;
    bool counts = th_papi_forecast_event(code, &forecast) == PAPI_OK;
    *info = (PAPI_event_info_t){.event_code = (unsigned)code};
    PUT(info->symbol, "%s", symbol);
    if (IS_NATIVE(code)) {
        describe_counting(&forecast.formula, native_meaning(code, &forecast.formula), info);
        return PAPI_OK;
    }
    const struct th_papi_preset *preset = &th_papi_presets[code & PAPI_UE_AND_MASK];
    describe_counting(&forecast.formula, preset->meaning, info);
    info->event_type = th_papi_is_same_minor() ? preset->topics : 0;
    PUT(info->derived, "NOT_DERIVED");
    if (counts && th_papi_code(forecast.formula.name, (int *)info->code) == PAPI_OK) {
        info->count = 1;
        PUT(info->name[0], "%s", forecast.formula.name);
    }
    return PAPI_OK;
}
