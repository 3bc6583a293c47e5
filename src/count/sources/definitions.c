#include "count/sources/definitions.h"

#include "base/error.h"
#include "base/text.h"
#include "machine/core_model.h"
#include "machine/peak/memory.h"

#include <string.h>

#define B TR_BIT
#define MEMORY_USES (B(TR_LOADS) | B(TR_STORES))

/* Fetches count among the reads of the outer caches. */
#define FETCHES(first) B((first) + 2)
#define READS(first) (B(first) | FETCHES(first))
#define WRITES(first) B((first) + 1)
#define DATA(first) (B(first) | WRITES(first))
#define ALL(first) (READS(first) | WRITES(first))

// clang-format off
#define OUTCOMES(prefix, accesses, misses)                                                         \
    {prefix "-accesses", MODEL_CACHES, {accesses, 0}},                                             \
    {prefix "-hits", MODEL_CACHES, {accesses, misses}},                                            \
    {prefix "-misses", MODEL_CACHES, {misses, 0}}
#define DATA_CACHE(name, misses)                                                                   \
    OUTCOMES(name, MEMORY_USES, B(misses) | WRITES(misses)),                                       \
    OUTCOMES(name "-read", B(TR_LOADS), B(misses)),                                                \
    OUTCOMES(name "-write", B(TR_STORES), WRITES(misses))
#define OUTER_CACHE(name, accesses, misses)                                                        \
    OUTCOMES(name, ALL(accesses), ALL(misses)),                                                    \
    OUTCOMES(name "-read", READS(accesses), READS(misses)),                                        \
    OUTCOMES(name "-write", WRITES(accesses), WRITES(misses)),                                     \
    OUTCOMES(name "-load", B(accesses), B(misses)),                                                \
    OUTCOMES(name "-data", DATA(accesses), DATA(misses)),                                          \
    OUTCOMES(name "-fetch", FETCHES(accesses), FETCHES(misses))

static const struct th_definition known[] = {
    {"instructions", MODEL_NONE, {B(TR_INSTRUCTIONS), 0}},
    {"branches", MODEL_NONE, {B(TR_BRANCHES), 0}},
    {"branches-conditional", MODEL_NONE, {B(TR_BRANCHES_CONDITIONAL), 0}},
    {"branches-taken", MODEL_NONE, {B(TR_BRANCHES_TAKEN), 0}},
    {"branches-indirect", MODEL_NONE, {B(TR_BRANCHES_INDIRECT), 0}},
    {"branches-not-taken", MODEL_NONE, {B(TR_BRANCHES_CONDITIONAL), B(TR_BRANCHES_TAKEN)}},
    {"branches-unconditional", MODEL_NONE, {B(TR_BRANCHES), B(TR_BRANCHES_CONDITIONAL)}},
    {"loads-and-stores", MODEL_NONE, {MEMORY_USES, 0}},
    {"loads", MODEL_NONE, {B(TR_LOADS), 0}},
    {"stores", MODEL_NONE, {B(TR_STORES), 0}},
    {"load-bytes", MODEL_NONE, {B(TR_LOAD_BYTES), 0}},
    {"store-bytes", MODEL_NONE, {B(TR_STORE_BYTES), 0}},
    {"flops", MODEL_NONE, {TR_FLOP_EVENTS, 0}},
    {"flops-single", MODEL_NONE, {B(TR_FLOPS_SINGLE), 0}},
    {"flops-double", MODEL_NONE, {B(TR_FLOPS_DOUBLE), 0}},
    {"flop-instructions", MODEL_NONE, {B(TR_FP_INSTRUCTIONS), 0}},
    {"calls", MODEL_NONE, {B(TR_CALLS), 0}},
    {"syscalls", MODEL_NONE, {B(TR_SYSCALLS), 0}},
    /* These have no name in the catalog, as only `tallyho callgrind` counts them. */
    {"syscall-time", MODEL_NONE, {B(TR_SYSCALL_TIME), 0}},
    {"syscall-cpu-time", MODEL_NONE, {B(TR_SYSCALL_CPU_TIME), 0}},
    {"allocations", MODEL_NONE, {B(TR_ALLOCATIONS), 0}},
    {"allocated-bytes", MODEL_NONE, {B(TR_ALLOCATED_BYTES), 0}},
    {"peak-heap", MODEL_NONE, {B(TR_PEAK_HEAP), 0}},

    {"branch-misses", MODEL_BRANCHES, {TR_BRANCH_MISSES, 0}},
    {"branch-conditional-misses", MODEL_BRANCHES, {B(TR_CONDITIONAL_MISSES), 0}},
    {"branch-conditional-hits", MODEL_BRANCHES,
     {B(TR_BRANCHES_CONDITIONAL), B(TR_CONDITIONAL_MISSES)}},
    {"branch-indirect-misses", MODEL_BRANCHES, {B(TR_INDIRECT_MISSES), 0}},
    {"load-stalls", MODEL_CORE, {TR_DATA_WAITS, 0}},
    {"fetch-stalls", MODEL_CORE, {B(TR_CYCLES_FETCH), 0}},
    {"cycles-modelled", MODEL_CORE, {TR_CYCLE_CAUSES, 0}},
    {"cycles-work", MODEL_CORE, {B(TR_CYCLES_WORK), 0}},
    {"cycles-dependency", MODEL_CORE, {B(TR_CYCLES_DEPENDENCY), 0}},
    {"cycles-units", MODEL_CORE, {B(TR_CYCLES_UNITS), 0}},
    {"cycles-divider", MODEL_CORE, {B(TR_CYCLES_DIVIDER), 0}},
    {"cycles-l2", MODEL_CORE, {B(TR_CYCLES_L2), 0}},
    {"cycles-llc", MODEL_CORE, {B(TR_CYCLES_LLC), 0}},
    {"cycles-memory", MODEL_CORE, {B(TR_CYCLES_MEMORY), 0}},
    {"cycles-tlb", MODEL_CORE, {B(TR_CYCLES_TLB), 0}},
    {"cycles-sharing", MODEL_CORE, {B(TR_CYCLES_SHARING), 0}},
    {"cycles-branch", MODEL_CORE, {B(TR_CYCLES_BRANCH), 0}},
    {"cycles-fetch", MODEL_CORE, {B(TR_CYCLES_FETCH), 0}},
    {"memory-bytes", MODEL_CORE, {B(TR_TRAFFIC_BYTES), 0}},
    {"line-fills", MODEL_CORE, {B(TR_FILLS), 0}},
    {"line-fills-prefetched", MODEL_CORE, {B(TR_PREFETCHED_FILLS), 0}},
    {"line-fills-conflicting", MODEL_CORE, {B(TR_CONFLICTING_FILLS), 0}},
    {"l1d-straddles", MODEL_CACHES, {B(TR_STRADDLES), 0}},
    DATA_CACHE("l1d", TR_L1D_READ_MISSES),
    OUTCOMES("l1i", B(TR_INSTRUCTIONS), B(TR_L1I_MISSES)),
    OUTCOMES("l1", MEMORY_USES | B(TR_INSTRUCTIONS), ALL(TR_L1D_READ_MISSES)),
    OUTCOMES("l1-read", B(TR_LOADS) | B(TR_INSTRUCTIONS), READS(TR_L1D_READ_MISSES)),
    OUTER_CACHE("l2", TR_L2_READS, TR_L2_READ_MISSES),
    OUTER_CACHE("llc", TR_L2_READ_MISSES, TR_LLC_READ_MISSES),
    DATA_CACHE("dtlb", TR_DTLB_READ_MISSES),
};

/* perf's generic events mean something else on each core, so they are no aliases of ours. But a
 * model has just one meaning for them. */
static const char *const perf_names[][2] = {
    {"cache-references", "llc-accesses"},      {"cache-misses", "llc-misses"},
    {"L1-dcache-loads", "l1d-read-accesses"},  {"L1-dcache-load-misses", "l1d-read-misses"},
    {"L1-dcache-stores", "l1d-write-accesses"}, {"L1-dcache-store-misses", "l1d-write-misses"},
    {"L1-icache-loads", "l1i-accesses"},       {"L1-icache-load-misses", "l1i-misses"},
    {"LLC-loads", "llc-load-accesses"},        {"LLC-load-misses", "llc-load-misses"},
    {"LLC-stores", "llc-write-accesses"},      {"LLC-store-misses", "llc-write-misses"},
    {"dTLB-loads", "dtlb-read-accesses"},      {"dTLB-load-misses", "dtlb-read-misses"},
    {"dTLB-stores", "dtlb-write-accesses"},    {"dTLB-store-misses", "dtlb-write-misses"},
};
// clang-format on

static const char *portable_name(const struct th_event *event) {
    size_t length = strcspn(event->name, ":");
    for (size_t i = 0; i < LENGTH(perf_names) && !event->portable; i++)
        if (strncmp(event->name, perf_names[i][0], length) == 0 && !perf_names[i][0][length])
            return perf_names[i][1];
    return event->portable;
}

const struct th_definition *th_definition_of(const struct th_event *event) {
    const char *name = event->modes & MODE_KERNEL ? NULL : portable_name(event);
    for (const struct th_definition *at = known; name && at < known + LENGTH(known); at++)
        if (strcmp(name, at->name) == 0)
            return at->model && event->is_never_modelled ? NULL : at;
    return NULL;
}

static void note_streams(const struct th_definition *definition, const uint64_t totals[TR_EVENTS],
                         char *note, size_t size) {
    const tr_event_set of_data =
        DATA(TR_L1D_READ_MISSES) | DATA(TR_L2_READ_MISSES) | DATA(TR_LLC_READ_MISSES);
    uint64_t misses = tr_sum_of((struct tr_sum){DATA(TR_L1D_READ_MISSES), 0}, totals);
    uint64_t streamed = MIN(totals[TR_STREAMED_MISSES], misses);
    if (streamed > misses / 2 && (definition->sum.plus | definition->sum.minus) & of_data)
        th_note_add(
            note, size,
            "%.0f%% of the level 1 misses follow a stream, so the CPU would have prefetched "
            "most; @why gives their cost",
            100 * (double)streamed / (double)misses);
}

void th_definition_note_run(const struct th_definition *definition,
                            const uint64_t totals[TR_EVENTS], char *note, size_t size) {
    if (definition->model == MODEL_CACHES && totals)
        note_streams(definition, totals, note, size);
    if (definition->model == MODEL_CORE && (!totals || totals[TR_SCALED_BLOCKS]))
        th_note_add(note, size, "%s",
                    totals ? "scaled from windows by exact counts"
                           : "a long stretch is scaled from windows by exact counts");
}

const struct th_definition *th_definition_beside_core(const struct th_event *event) {
    bool is_cycles = !(event->modes & MODE_KERNEL) && th_same_text(event->portable, "cycles");
    return is_cycles ? th_definition_of(&(struct th_event){.portable = "cycles-modelled"}) : NULL;
}

void th_definition_note(const struct th_definition *definition, const struct tr_geometry *geometry,
                        char *note, size_t size) {
    if (definition->model == MODEL_CACHES)
        snprintf(note, size, "from a model without prefetching, of %s",
                 th_geometry_text(geometry).text);
    else if (definition->model == MODEL_CORE)
        snprintf(note, size, "from a model of the core %s, with %s memory",
                 th_core_model_name(&geometry->core),
                 geometry->core.is_measured ? "this machine's" : "typical");
    else
        snprintf(note, size, "%s",
                 definition->model ? "from a model of a predictor, which is not this CPU's" : "");
}

static int read_kept_bytes(uint64_t *bytes) {
    char copy[64];
    snprintf(copy, sizeof copy, "%s", th_setting("TALLYHO_TRANSLATION_CACHE") ?: "512M");
    const char *text = th_trim(copy);
    if (th_same_name(text, "off") || (th_parse_size(text, bytes) && (!*bytes || *bytes >= 1 << 20)))
        return 0;
    return FAIL(EINVAL,
                "TALLYHO_TRANSLATION_CACHE must be off, or a size of 1M or more, not \"%s\"", text);
}

int th_definitions_settle(const struct th_definition *const *definitions, size_t count,
                          struct th_model_choice *model, struct tr_settings *settings) {
    enum { LEAST_KIB = 256, MOST_KIB = 1 << 20 };
    *settings = (struct tr_settings){0};
    for (size_t i = 0; i < count; i++) {
        if (!definitions[i])
            continue;
        settings->wanted |= definitions[i]->sum.plus | definitions[i]->sum.minus;
    }
    if (settings->wanted & (TR_CACHE_EVENTS | TR_CORE_EVENTS)) {
        th_cache_model_complete(model);
        settings->geometry = model->geometry;
    }
    if (settings->wanted & TR_CORE_EVENTS)
        settings->wanted |= TR_CORE_EVENTS; /* an exact profile keeps them side by side */
    if (!(settings->wanted & TR_CORE_EVENTS))
        settings->geometry.core = (struct tr_core){0};
    else if (!model->is_chosen)
        th_memory_speed_find(&settings->geometry);
    const char *text = th_setting("TALLYHO_CODE_CACHE_KIB");
    uint64_t kib = 0;
    if (text && (!th_parse_number(text, &kib) || kib < LEAST_KIB || kib > MOST_KIB))
        return FAIL(EINVAL, "TALLYHO_CODE_CACHE_KIB must be a number from %d to %d, not \"%s\"",
                    LEAST_KIB, MOST_KIB, text);
    settings->cache_bytes = (uint32_t)kib * 1024;
    return read_kept_bytes(&settings->kept_bytes);
}

bool th_definition_is_demanded(const struct th_definition *definition, tallyho_translate translate,
                               const struct th_model_choice *model) {
    return translate == TALLYHO_TRANSLATE_ALWAYS ||
           ((definition->model == MODEL_CACHES || definition->model == MODEL_CORE) &&
            model->is_chosen);
}
