#include "codes.h"

#include "base/text.h"
#include "count/counters.h"
#include "errors.h"
#include "library.h"
#include "presets.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_NATIVES = 1 << 14 };

struct native {
    char symbol[PAPI_MAX_STR_LEN]; /* as the program wrote it */
    char name[PAPI_MAX_STR_LEN];   /* as tallyho takes it */
    bool has_no_domain;            /* it has a modifier of its own, or takes none */
};

static struct native *natives[MOST_NATIVES];
static size_t native_count;

static const struct th_papi_preset *preset_of(int code) {
    size_t index = (size_t)(code & PAPI_UE_AND_MASK);
    return IS_PRESET(code) && index < PAPI_END_idx ? &th_papi_presets[index] : NULL;
}

static const struct native *native_of(int code) {
    size_t index = (size_t)(code & PAPI_UE_AND_MASK);
    return IS_NATIVE(code) && index < ACQUIRE(native_count) ? natives[index] : NULL;
}

const char *th_papi_symbol(int code) {
    const struct th_papi_preset *preset = preset_of(code);
    const struct native *native = native_of(code);
    return preset ? preset->symbol : native ? native->symbol : NULL;
}

static const char *without(const char *prefix, const char *name) {
    return th_starts_with(name, prefix) ? name + strlen(prefix) : name;
}

/* PAPI's spellings that mean one of our events. */
static const char *our_spelling(const char *symbol) {
    static const char *const synonyms[][2] = {
        {"PAPI_REF_CYC", "ref-cycles"},      {"DATA_EAR_CACHE_LAT4", "L1-dcache-load-misses"},
        {"PAGE_FAULTS_MIN", "minor-faults"}, {"PAGE_FAULTS_MAJ", "major-faults"},
        {"REF_CPU_CYCLES", "ref-cycles"},
    };
    const char *name = without("perf::", without("perf_event:::", symbol));
    name = without("PERF_COUNT_SW_", without("PERF_COUNT_HW_", name));
    for (size_t i = 0; i < LENGTH(synonyms); i++)
        if (th_same_name(name, synonyms[i][0]))
            return synonyms[i][1];
    return name;
}

/* A peak, unlike a count, cannot be reset or accumulated. */
static int resolve(const char *name, struct native *native) {
    struct th_events events = {0};
    int status = th_events_add(&events, name, true);
    bool is_one = status == 0 && events.count == 1 && events.each->quantity != QUANTITY_MAX_RSS;
    if (is_one) {
        const struct th_event *event = events.each;
        snprintf(native->name, sizeof native->name, "%s", name);
        native->has_no_domain =
            event->modes || event->unit == UNIT_NS || (event->quantity && !event->code.exists);
    }
    th_events_free(&events);
    return is_one ? PAPI_OK : status == -ENOMEM ? PAPI_ENOMEM : PAPI_ENOEVNT;
}

static bool find_native(const char *symbol, int *code) {
    for (size_t i = 0; i < ACQUIRE(native_count); i++) {
        if (th_same_name(symbol, natives[i]->symbol)) {
            *code = PAPI_NATIVE_MASK | (int)i;
            return true;
        }
    }
    return false;
}

static int add_native(const struct native *native, int *code) {
    int status = PAPI_OK;
    th_papi_lock();
    if (!find_native(native->symbol, code)) {
        struct native *copy = native_count < MOST_NATIVES ? malloc(sizeof *copy) : NULL;
        if (copy) {
            *copy = *native;
            *code = PAPI_NATIVE_MASK | (int)native_count;
            natives[native_count] = copy;
            PUBLISH(native_count, native_count + 1);
        }
        status = copy ? PAPI_OK : PAPI_ENOMEM;
    }
    th_papi_unlock();
    return status;
}

int th_papi_code(const char *symbol, int *code) {
    struct native native;
    if (strnlen(symbol, sizeof native.symbol) == sizeof native.symbol)
        return PAPI_ENOEVNT;
    char typed[sizeof native.symbol];
    snprintf(typed, sizeof typed, "%s", symbol);
    symbol = th_trim(typed);
    for (int i = 0; i < PAPI_END_idx; i++) {
        if (th_same_name(symbol, th_papi_presets[i].symbol)) {
            *code = PAPI_PRESET_MASK | i;
            return PAPI_OK;
        }
    }
    if (find_native(symbol, code))
        return PAPI_OK;
    snprintf(native.symbol, sizeof native.symbol, "%s", symbol);
    const char *ours = our_spelling(symbol);
    int status = resolve(ours, &native);
    if (status == PAPI_ENOEVNT && ours != symbol)
        status = resolve(symbol, &native);
    return status ?: add_native(&native, code);
}

int th_papi_event_name(int code, int domain, char name[PAPI_EVENT_NAME_SIZE]) {
    const struct native *native = native_of(code);
    if (!native && !preset_of(code))
        return PAPI_ENOEVNT;
    const char *modifier = domain & PAPI_DOM_USER ? ":uk" : ":k";
    if (!(domain & PAPI_DOM_KERNEL) || (native && native->has_no_domain))
        modifier = "";
    snprintf(name, PAPI_EVENT_NAME_SIZE, "%s%s",
             native ? native->name : our_spelling(th_papi_symbol(code)), modifier);
    return PAPI_OK;
}

struct request {
    char events[PAPI_SET_EVENTS * PAPI_EVENT_NAME_SIZE];
    struct th_target target;
};

static int make_request(const struct th_papi_spec *spec, struct request *request) {
    char *end = request->events;
    for (int i = 0; i < spec->count; i++) {
        if (th_papi_event_name(spec->codes[i], spec->domain, end) < 0)
            return PAPI_ENOEVNT;
        end = stpcpy(end + strlen(end), ",");
    }
    *end = '\0';
    request->target = (struct th_target){
        .kind = spec->inherits   ? TARGET_HEIRS
                : spec->attached ? TARGET_TASK
                                 : TARGET_THREAD,
        .pid = spec->attached,
    };
    return PAPI_OK;
}

int th_papi_forecast(const struct th_papi_spec *spec, struct th_forecast *forecast) {
    struct request request;
    int status = 0;
    const char *cause = th_papi_is_disabled() ? "the program has disabled the component"
                        : make_request(spec, &request) < 0 ? "no event has this code"
                        : (status = th_forecast(request.events, &request.target, forecast)) < 0
                            ? tallyho_error()
                            : NULL;
    if (cause) {
        *forecast = (struct th_forecast){.formula = {.name = "it", .origin = ORIGIN_UNAVAILABLE}};
        snprintf(forecast->formula.note, sizeof forecast->formula.note, "%s", cause);
    }
    if (status == -ENOMEM)
        return PAPI_ENOMEM;
    return forecast->formula.origin == ORIGIN_UNAVAILABLE ? PAPI_ENOEVNT : PAPI_OK;
}

int th_papi_forecast_event(int code, struct th_forecast *forecast) {
    struct th_papi_spec spec = {.count = 1, .codes = {code}, .domain = th_papi_default_domain()};
    return th_papi_forecast(&spec, forecast);
}

int th_papi_open(const struct th_papi_spec *spec, tallyho_counters **counters) {
    struct request request;
    tallyho_counters_options options = {.size = sizeof options, .start_stopped = 1};
    if (make_request(spec, &request) < 0)
        return th_papi_fail(PAPI_ENOEVNT);
    return th_papi_status(th_counters_open_on(counters, request.events, &request.target, &options));
}

bool th_papi_is_first_use(int code) {
    static bool is_used[PAPI_END_idx + MOST_NATIVES];
    size_t index = (size_t)(code & PAPI_UE_AND_MASK) + (IS_NATIVE(code) ? PAPI_END_idx : 0);
    return !__atomic_exchange_n(&is_used[index], true, __ATOMIC_RELAXED);
}
