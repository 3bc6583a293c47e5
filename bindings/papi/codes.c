#include "codes.h"

#include "base/rows.h"
#include "base/text.h"
#include "count/counters.h"
#include "count/events/catalog.h"
#include "count/events/event.h"
#include "library.h"
#include "machine/cpu.h"

#include <errno.h>
#include <papi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* ---- Presets ----
 * What each preset is called, and means. The catalog of events says which of ours it stands for. */

struct th_papi_preset {
    const char *symbol, *meaning;
    unsigned topics; /* PAPI_PRESET_BIT_... */
};

// clang-format off
#define PRESET(name, topics, meaning) [PAPI_##name##_idx] = {"PAPI_" #name, meaning, topics}
#define ON(topic) PAPI_PRESET_BIT_##topic

#define CACHE(level, kind, topics, what)                                                           \
    PRESET(L##level##_##kind##A, topics, "Level " #level " " what " accesses"),                    \
    PRESET(L##level##_##kind##H, topics, "Level " #level " " what " accesses that hit"),           \
    PRESET(L##level##_##kind##M, topics, "Level " #level " " what " accesses that missed"),        \
    PRESET(L##level##_##kind##R, topics, "Level " #level " " what " accesses that read"),          \
    PRESET(L##level##_##kind##W, topics, "Level " #level " " what " accesses that wrote")
#define LEVEL(level)                                                                               \
    CACHE(level, DC, ON(CACH) | ON(L##level), "data"),                                             \
    CACHE(level, IC, ON(CACH) | ON(L##level) | ON(INS), "code"),                                   \
    CACHE(level, TC, ON(CACH) | ON(L##level), "data and code"),                                    \
    PRESET(L##level##_LDM, ON(CACH) | ON(L##level), "Loads that missed level " #level),            \
    PRESET(L##level##_STM, ON(CACH) | ON(L##level), "Stores that missed level " #level)

static const struct th_papi_preset presets[PAPI_END_idx] = {
    LEVEL(1), LEVEL(2), LEVEL(3),
    PRESET(CA_SNP, ON(CACH), "Snoops asked for"),
    PRESET(CA_SHR, ON(CACH), "Claims to sole use of a shared line"),
    PRESET(CA_CLN, ON(CACH), "Claims to sole use of a clean line"),
    PRESET(CA_INV, ON(CACH), "Invalidations of a line asked for"),
    PRESET(CA_ITV, ON(CACH), "Interventions on a line asked for"),
    PRESET(PRF_DM, ON(CACH), "Prefetches of data that missed"),
    PRESET(TLB_DM, ON(TLB), "Misses of the data TLB"),
    PRESET(TLB_IM, ON(TLB) | ON(INS), "Misses of the code TLB"),
    PRESET(TLB_TL, ON(TLB), "Misses of either TLB"),
    PRESET(TLB_SD, ON(TLB), "Shootdowns of TLB entries"),

    PRESET(TOT_INS, ON(INS), "Instructions retired"),
    PRESET(TOT_IIS, ON(INS), "Instructions sent for execution"),
    PRESET(INT_INS, ON(INS), "Instructions on integers"),
    PRESET(VEC_INS, ON(INS), "Instructions on vectors"),
    PRESET(SYC_INS, ON(INS) | ON(MEM), "Instructions that synchronize"),
    PRESET(LD_INS, ON(INS) | ON(MEM), "Loads"),
    PRESET(SR_INS, ON(INS) | ON(MEM), "Stores"),
    PRESET(LST_INS, ON(INS) | ON(MEM), "Loads and stores"),
    PRESET(CSR_FAL, ON(CND) | ON(MEM), "Conditional stores that failed"),
    PRESET(CSR_SUC, ON(CND) | ON(MEM), "Conditional stores that worked"),
    PRESET(CSR_TOT, ON(CND) | ON(MEM), "Conditional stores"),
    PRESET(HW_INT, ON(MSC), "Interrupts from hardware"),

    PRESET(BR_INS, ON(BR) | ON(INS), "Jumps, calls and returns"),
    PRESET(BR_UCN, ON(BR) | ON(CND), "Branches without a condition"),
    PRESET(BR_CN, ON(BR) | ON(CND), "Conditional jumps"),
    PRESET(BR_TKN, ON(BR) | ON(CND), "Conditional jumps that were taken"),
    PRESET(BR_NTK, ON(BR) | ON(CND), "Conditional jumps that were not taken"),
    PRESET(BR_MSP, ON(BR) | ON(CND), "Branches that were mispredicted"),
    PRESET(BR_PRC, ON(BR) | ON(CND), "Conditional jumps that were predicted"),
    PRESET(BTAC_M, ON(BR), "Misses of the cache of branch targets"),

    PRESET(FP_INS, ON(FP) | ON(INS), "Instructions that do floating-point arithmetic"),
    PRESET(FMA_INS, ON(FP) | ON(INS), "Instructions that fuse a multiply and an add"),
    PRESET(FML_INS, ON(FP) | ON(INS), "Floating-point instructions that multiply"),
    PRESET(FAD_INS, ON(FP) | ON(INS), "Floating-point instructions that add"),
    PRESET(FDV_INS, ON(FP) | ON(INS), "Floating-point instructions that divide"),
    PRESET(FSQ_INS, ON(FP) | ON(INS), "Floating-point instructions that take a square root"),
    PRESET(FNV_INS, ON(FP) | ON(INS), "Floating-point instructions that take a reciprocal"),
    PRESET(VEC_SP, ON(FP) | ON(INS), "Instructions on vectors in single precision"),
    PRESET(VEC_DP, ON(FP) | ON(INS), "Instructions on vectors in double precision"),
    PRESET(FP_OPS, ON(FP), "Floating-point operations, per lane"),
    PRESET(SP_OPS, ON(FP), "Operations in single precision, per lane"),
    PRESET(DP_OPS, ON(FP), "Operations in double precision, per lane"),

    PRESET(TOT_CYC, ON(MSC), "Core cycles"),
    PRESET(REF_CYC, ON(MSC), "Cycles of the reference clock"),
    PRESET(BRU_IDL, ON(IDL) | ON(BR), "Cycles with no work for the branch units"),
    PRESET(FXU_IDL, ON(IDL), "Cycles with no work for the integer units"),
    PRESET(FPU_IDL, ON(IDL) | ON(FP), "Cycles with no work for the floating-point units"),
    PRESET(LSU_IDL, ON(IDL) | ON(MEM), "Cycles with no work for the load and store units"),
    PRESET(FP_STAL, ON(IDL) | ON(FP), "Cycles in which the floating-point units stalled"),
    PRESET(RES_STL, ON(IDL), "Cycles spent waiting for any resource"),
    PRESET(MEM_SCY, ON(MEM), "Cycles spent waiting for memory"),
    PRESET(MEM_RCY, ON(MEM), "Cycles spent waiting for loads"),
    PRESET(MEM_WCY, ON(MEM), "Cycles spent waiting for stores"),
    PRESET(STL_ICY, ON(INS), "Cycles spent waiting for instructions"),
    PRESET(FUL_ICY, ON(INS), "Cycles that issued all the instructions they could"),
    PRESET(STL_CCY, ON(INS), "Cycles that retired nothing"),
    PRESET(FUL_CCY, ON(INS), "Cycles that retired all the instructions they could"),
};
// clang-format on

/* ---- Codes ---- */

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
    return IS_PRESET(code) && index < PAPI_END_idx ? &presets[index] : NULL;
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
    bool is_one = status == 0 && events.count == 1 && !th_event_is_peak(events.each->name);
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

/* This and the next two fail unreported. */
static int code_of_name(const char *symbol, int *code) {
    struct native native;
    if (strnlen(symbol, sizeof native.symbol) == sizeof native.symbol)
        return PAPI_ENOEVNT;
    char typed[sizeof native.symbol];
    snprintf(typed, sizeof typed, "%s", symbol);
    symbol = th_trim(typed);
    for (int i = 0; i < PAPI_END_idx; i++) {
        if (th_same_name(symbol, presets[i].symbol)) {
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
        .kind = spec->inherits   ? TARGET_TASK_TREE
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

/* The same for one event, on the calling thread and in the default domain. */
static int forecast_event(int code, struct th_forecast *forecast) {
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

/* ---- The public calls ----
 * Naming, listing and describing events. */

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
    if (code_of_name(name, spec.codes) < 0 || find_listed(*spec.codes) ||
        (*(bool *)is_tried && th_papi_forecast(&spec, &forecast) < 0))
        return;
    TH_PUSH(listed, listed_count, (struct listed){*spec.codes, strdup(meaning)});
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
    if (status < 0 || (status = code_of_name(name, code)) == PAPI_OK)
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
    return th_papi_check_started() ?: forecast_event(code, &forecast);
}

int PAPI_query_named_event(const char *name) {
    int code;
    if (!name)
        return th_papi_fail(PAPI_EINVAL);
    return th_papi_check_started() ?: code_of_name(name, &code) ?: PAPI_query_event(code);
}

int PAPI_get_event_component(int code) {
    return th_papi_symbol(code) ? 0 : th_papi_fail(PAPI_ENOEVNT);
}

static bool passes(int index, int filter) {
    if (filter == PAPI_PRESET_ENUM_AVAIL)
        return PAPI_query_event(PAPI_PRESET_MASK | index) == PAPI_OK;
    return filter == PAPI_ENUM_EVENTS || presets[index].topics & 1U << filter;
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
    bool counts = forecast_event(code, &forecast) == PAPI_OK;
    *info = (PAPI_event_info_t){.event_code = (unsigned)code};
    PUT(info->symbol, "%s", symbol);
    if (IS_NATIVE(code)) {
        describe_counting(&forecast.formula, native_meaning(code, &forecast.formula), info);
        return PAPI_OK;
    }
    const struct th_papi_preset *preset = &presets[code & PAPI_UE_AND_MASK];
    describe_counting(&forecast.formula, preset->meaning, info);
    info->event_type = th_papi_is_same_minor() ? preset->topics : 0;
    PUT(info->derived, "NOT_DERIVED");
    if (counts && code_of_name(forecast.formula.name, (int *)info->code) == PAPI_OK) {
        info->count = 1;
        PUT(info->name[0], "%s", forecast.formula.name);
    }
    return PAPI_OK;
}
