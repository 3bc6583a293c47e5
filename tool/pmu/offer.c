/* The virtual PMU's events are perf's generic ones, and the raw codes that mean the same on this
 * CPU. Each stands for one of the translator's definitions, or for the estimate of cycles. */
#include "pmu/offer.h"

#include "base/error.h"
#include "base/files.h"
#include "base/shortage.h"
#include "base/text.h"
#include "count/events/catalog.h"
#include "count/events/cores.h"
#include "count/sources/perf/encode.h"
#include "count/sources/perf/kernel.h"
#include "machine/clock.h"
#include "setup/setup.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool th_pmu_is_real(void) {
    struct th_encoding encoding;
    return th_encode_hardware(&(struct th_event){.portable = "instructions"}, &encoding) == 0;
}

/* ---- Codes ---- */

struct maker {
    struct th_pmu_offer *offer;
    bool models_cycles;
    struct th_cpu_id cpu;
};

static const struct th_definition *definition_named(const char *name) {
    static const struct th_definition all_taken = {
        "branches that are taken, of any kind",
        MODEL_NONE,
        {TR_BIT(TR_BRANCHES) | TR_BIT(TR_BRANCHES_TAKEN), TR_BIT(TR_BRANCHES_CONDITIONAL)}};
    return strcmp(name, "all-taken") == 0 ? &all_taken
                                          : th_definition_of(&(struct th_event){.portable = name});
}

/* The first meaning of a code stands. */
static void add_code(struct th_pmu_offer *offer, struct tr_pmu_code code,
                     struct th_pmu_event event) {
    struct tr_pmu_offer *shared = &offer->shared;
    for (size_t i = 0; i < shared->code_count; i++)
        if (shared->codes[i].type == code.type && shared->codes[i].config == code.config)
            return;
    assert(shared->code_count < TR_PMU_CODES);
    offer->events[shared->code_count] = event;
    shared->codes[shared->code_count++] = code;
}

static void add(const struct maker *maker, uint32_t type, uint64_t config, const char *meaning) {
    bool is_cycles = strcmp(meaning, "cycles") == 0;
    const struct th_definition *definition =
        definition_named(is_cycles && maker->models_cycles ? "cycles-modelled" : meaning);
    assert(definition || is_cycles || strcmp(meaning, "ref-cycles") == 0);
    struct tr_pmu_code code = {type, is_cycles ? TR_PMU_CYCLES : TR_PMU_REFERENCE_CYCLES,
                               .config = config};
    if (definition)
        code = (struct tr_pmu_code){type, TR_PMU_SUM, config, definition->sum};
    add_code(maker->offer, code,
             (struct th_pmu_event){definition ? definition->name : meaning, definition});
}

struct meaning {
    uint64_t config;
    const char *name;
};

static void add_all(const struct maker *maker, uint32_t type, const struct meaning *meanings) {
    for (; meanings->name; meanings++)
        add(maker, type, meanings->config, meanings->name);
}

static const struct meaning generic_events[] = {
    {PERF_COUNT_HW_CPU_CYCLES, "cycles"},
    {PERF_COUNT_HW_INSTRUCTIONS, "instructions"},
    {PERF_COUNT_HW_CACHE_REFERENCES, "llc-accesses"},
    {PERF_COUNT_HW_CACHE_MISSES, "llc-misses"},
    {PERF_COUNT_HW_BRANCH_INSTRUCTIONS, "branches"},
    {PERF_COUNT_HW_BRANCH_MISSES, "branch-misses"},
    {PERF_COUNT_HW_REF_CPU_CYCLES, "ref-cycles"},
    {0},
};

static void add_cache_code(const struct maker *maker, uint64_t config) {
    struct th_event event = {0};
    if (th_perf_name_of(PERF_TYPE_HW_CACHE, config, &event) && th_definition_of(&event))
        add(maker, PERF_TYPE_HW_CACHE, config, th_definition_of(&event)->name);
}

static void add_generic_codes(const struct maker *maker) {
    enum {
        WRITES = PERF_COUNT_HW_CACHE_OP_WRITE << 8,
        MISSES = PERF_COUNT_HW_CACHE_RESULT_MISS << 16
    };
    const uint64_t kinds[] = {0, MISSES, WRITES, WRITES | MISSES};
    add_all(maker, PERF_TYPE_HARDWARE, generic_events);
    for (uint64_t cache = 0; cache < PERF_COUNT_HW_CACHE_MAX; cache++)
        for (size_t i = 0; i < LENGTH(kinds); i++)
            add_cache_code(maker, cache | kinds[i]);
    add(maker, PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_BPU, "branches");
    add(maker, PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_BPU | MISSES, "branch-misses");
}

/* ---- Raw codes ----
 * The unit mask is above the event. The first six of each maker have the order of the generic
 * events. */

static const struct meaning intel_events[] = {
    {0x003c, "cycles"},
    {0x00c0, "instructions"},
    {0x4f2e, "llc-accesses"},
    {0x412e, "llc-misses"},
    {0x00c4, "branches"},
    {0x00c5, "branch-misses"},
    {0x0300, "ref-cycles"},
    {0x0100, "instructions"},
    {0x0200, "cycles"},
    {0x01c0, "instructions"},
    {0},
};

/* Of the large cores from Haswell to Redwood Cove. */
static const struct meaning haswell_events[] = {
    {0x10c4, "branches-not-taken"}, {0x01d1, "l1d-read-hits"},    {0x08d1, "l1d-read-misses"},
    {0x02d1, "l2-load-hits"},       {0x10d1, "l2-load-misses"},   {0x04d1, "llc-load-hits"},
    {0x20d1, "llc-load-misses"},    {0xe124, "l2-load-accesses"}, {0x2124, "l2-load-misses"},
    {0xe224, "l2-write-accesses"},  {0x2224, "l2-write-misses"},  {0xe424, "l2-fetch-accesses"},
    {0x2424, "l2-fetch-misses"},    {0xc424, "l2-fetch-hits"},    {0},
};

static const struct meaning amd_events[] = {
    {0x0076, "cycles"},   {0x00c0, "instructions"},  {0xff60, "l2-accesses"}, {0x0964, "l2-misses"},
    {0x00c2, "branches"}, {0x00c3, "branch-misses"}, {0x00c4, "all-taken"},   {0},
};

static const struct meaning zen_events[] = {
    {0xe860, "l1d-misses"},
    {0x1060, "l2-fetch-accesses"},
    {0x0864, "l2-data-misses"},
    {0x0164, "l2-fetch-misses"},
    {0xf064, "l2-data-hits"},
    {0x0664, "l2-fetch-hits"},
    {0},
};

/* The core's code for a portable event, if one counter takes it whole; or else 0. */
static uint64_t code_for(const struct th_core *core, const char *event) {
    const struct th_recipe *recipe = th_core_recipe(core, event);
    return recipe && recipe->terms[0].weight == 1 && !recipe->terms[1].name
               ? recipe->terms[0].config
               : 0;
}

static void add_intel_core(const struct maker *maker, const struct th_core *core) {
    enum { HASWELL_L2_ACCESSES = 0xe724, MISPREDICTED = 1 /* from 0xc4 to 0xc5 */ };
    const struct th_recipe *tlb = th_core_recipe(core, "dtlb-misses");
    add(maker, PERF_TYPE_RAW, code_for(core, "branches-conditional") + MISPREDICTED,
        "branch-conditional-misses");
    add(maker, PERF_TYPE_RAW, tlb->terms[0].config, "dtlb-read-misses");
    add(maker, PERF_TYPE_RAW, tlb->terms[1].config, "dtlb-write-misses");
    if (code_for(core, "l2-accesses") == HASWELL_L2_ACCESSES)
        add_all(maker, PERF_TYPE_RAW, haswell_events);
}

static void add_core(const struct maker *maker, const struct th_cpu_id *id) {
    static const char *const events[] = {
        "loads",       "stores",       "l1d-accesses", "l1d-misses",           "l1i-misses",
        "l2-accesses", "l2-misses",    "dtlb-misses",  "branches-conditional", "branches-taken",
        "flops",       "flops-single", "flops-double"};
    const struct th_core *core = th_core_find(id);
    for (size_t i = 0; core && i < LENGTH(events); i++)
        if (code_for(core, events[i]))
            add(maker, PERF_TYPE_RAW, code_for(core, events[i]), events[i]);
    if (core && id->vendor == VENDOR_INTEL)
        add_intel_core(maker, core);
    if (core && id->vendor == VENDOR_AMD)
        add_all(maker, PERF_TYPE_RAW, zen_events);
}

static const struct meaning *makers_events(const struct maker *maker) {
    return maker->cpu.vendor == VENDOR_AMD ? amd_events : intel_events;
}

/* libpfm4 has no events for a CPU that is newer than itself. It is then told of the newest core of
 * that maker for which PAPI 7.0 has presets. */
static void add_raw_codes(const struct maker *maker) {
    static const struct {
        struct th_cpu_id id;
        uint32_t signature;
    } known[] = {[VENDOR_INTEL] = {{VENDOR_INTEL, 6, 0x6a, ""}, 0x606a6},
                 [VENDOR_AMD] = {{VENDOR_AMD, 0x19, 1, ""}, 0xa00f11}};
    if (maker->cpu.vendor != VENDOR_INTEL && maker->cpu.vendor != VENDOR_AMD)
        return;
    add_all(maker, PERF_TYPE_RAW, makers_events(maker));
    add_core(maker, &maker->cpu);
    if (th_setup_is_repeatable() || !th_libpfm_lacks_core())
        return;
    const struct th_cpu_id *older = &known[maker->cpu.vendor].id;
    add_core(maker, older);
    maker->offer->shared.libpfm_signature = known[maker->cpu.vendor].signature;
    maker->offer->libpfm_core = th_core_name(th_core_find(older));
}

/* ---- Where the kernel refuses everything ---- */

static bool kernel_refuses(void) {
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE,
                                         .size = sizeof attributes,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .exclude_kernel = true};
    int descriptor = th_perf_open(&attributes, 0, -1);
    if (descriptor >= 0)
        th_perf_close(descriptor);
    return descriptor == -EACCES || descriptor == -EPERM || descriptor == -ENOSYS;
}

static void add_software_codes(struct th_pmu_offer *offer) {
    static const struct {
        uint64_t config;
        uint32_t source;
        const char *name;
    } events[] = {{PERF_COUNT_SW_DUMMY, TR_PMU_NOTHING, "dummy"},
                  {PERF_COUNT_SW_TASK_CLOCK, TR_PMU_TIME, "task-clock"},
                  {PERF_COUNT_SW_CPU_CLOCK, TR_PMU_TIME, "cpu-clock"}};
    offer->shared.kernel_refuses = kernel_refuses();
    for (size_t i = 0; i < LENGTH(events); i++)
        add_code(
            offer,
            (struct tr_pmu_code){PERF_TYPE_SOFTWARE, events[i].source, .config = events[i].config},
            (struct th_pmu_event){events[i].name, NULL});
}

/* ---- Files ---- */

#define CPU_FOLDER "/sys/devices/cpu"
#define SETTINGS "/proc/sys/kernel/perf_event_"

static void add_file(struct th_pmu_offer *offer, const char *path, const char *text,
                     const char *link) {
    TH_APPEND(&offer->arena, offer->files, (struct tr_substitute){path, text, link});
}

static bool link_other_pmu(const char *name, void *context) {
    struct th_pmu_offer *offer = context;
    char place[PATH_MAX];
    for (size_t i = 0; i < th_pmus()->count; i++)
        if (strcmp(name, th_pmus()->each[i].id.pmu) == 0)
            return true;
    const char *path = th_format(&offer->arena, PMU_FOLDER "/%s", name);
    if (path && *name != '.' && realpath(path, place))
        add_file(offer, path, NULL, th_text(&offer->arena, place));
    return true;
}

static void add_event_files(const struct maker *maker) {
    static const char *const names[] = {"cpu-cycles",   "instructions",        "cache-references",
                                        "cache-misses", "branch-instructions", "branch-misses"};
    struct th_pmu_offer *offer = maker->offer;
    for (size_t i = 0; i < LENGTH(names); i++) {
        unsigned config = (unsigned)makers_events(maker)[i].config;
        add_file(
            offer, th_format(&offer->arena, CPU_FOLDER "/events/%s", names[i]),
            th_format(&offer->arena, "event=0x%02x,umask=0x%02x\n", config & 0xff, config >> 8),
            NULL);
    }
}

static void add_pmu_files(const struct maker *maker) {
    static const char *const files[][2] = {
        {CPU_FOLDER "/type", "4\n"},
        {CPU_FOLDER "/rdpmc", "1\n"},
        {CPU_FOLDER "/perf_event_mux_interval_ms", "4\n"},
        {CPU_FOLDER "/caps/max_precise", "3\n"},
        {CPU_FOLDER "/format/umask", "config:8-15\n"},
        {CPU_FOLDER "/format/edge", "config:18\n"},
        {CPU_FOLDER "/format/inv", "config:23\n"},
        {CPU_FOLDER "/format/cmask", "config:24-31\n"},
    };
    struct th_pmu_offer *offer = maker->offer;
    add_file(offer, CPU_FOLDER, NULL, NULL);
    for (size_t i = 0; i < LENGTH(files); i++)
        add_file(offer, files[i][0], files[i][1], NULL);
    add_file(offer, CPU_FOLDER "/format/event",
             maker->cpu.vendor == VENDOR_AMD ? "config:0-7,32-35\n" : "config:0-7\n", NULL);
    add_event_files(maker);
    add_file(offer, PMU_FOLDER, NULL, NULL);
    add_file(offer, PMU_FOLDER "/cpu", NULL, "../../../devices/cpu");
    th_each_entry(PMU_FOLDER, link_other_pmu, offer);
}

/* Level 2 lets a user count their own programs in user mode, which is what we do. The kernel's
 * limit on the rate of samples has fallen if its own interrupts have been slow. */
static void add_settings(struct th_pmu_offer *offer) {
    enum { OWN_PROGRAMS = 2, SAMPLES_PER_SECOND = 100000 };
    if (th_read_number(SETTINGS "paranoid", LONG_MAX) > OWN_PROGRAMS)
        add_file(offer, SETTINGS "paranoid", "2\n", NULL);
    if (th_read_number(SETTINGS "mlock_kb", -1) < 0)
        add_file(offer, SETTINGS "mlock_kb", "516\n", NULL);
    long rate = th_read_number(SETTINGS "max_sample_rate", -1);
    if (rate < 0)
        add_file(offer, SETTINGS "max_sample_rate", "100000\n", NULL);
    offer->shared.most_samples_per_second = rate < 0 ? SAMPLES_PER_SECOND : (uint32_t)rate;
}

/* ---- The offer ---- */

static uint32_t fixed(double rate) {
    return (uint32_t)(rate * (1 << TR_RATE_BITS));
}

static struct tr_pmu_rates measure_rates(void) {
    const struct th_core_speed *speed = th_core_speed();
    const struct th_cost_rates costs = th_cost_rates(speed);
    return (struct tr_pmu_rates){fixed(speed->ghz),
                                 fixed(speed->counter_ghz),
                                 fixed(1 / speed->counter_ghz),
                                 fixed(costs.update_ns),
                                 fixed(costs.operation_ns),
                                 fixed(costs.loop_turn_ns),
                                 (uint32_t)th_kernel_tick_ns()};
}

int th_pmu_offer_make(struct th_pmu_offer *offer, struct th_model_choice *model,
                      bool models_cycles) {
    struct maker maker = {offer, .models_cycles = models_cycles};
    const struct th_definition *definitions[TR_PMU_CODES];
    th_cpu_identify(0, &maker.cpu);
    if (th_setup_is_repeatable()) /* its CPUs have Skylake's codes for what we count */
        maker.cpu = (struct th_cpu_id){VENDOR_INTEL, 6, 0x55, ""};
    add_generic_codes(&maker);
    add_raw_codes(&maker);
    add_software_codes(offer);
    add_pmu_files(&maker);
    add_settings(offer);
    offer->shared.rates = measure_rates();
    offer->shared.cpu_count =
        th_setup_is_repeatable() ? 1 : (uint32_t)sysconf(_SC_NPROCESSORS_CONF);
    for (size_t i = 0; i < MIN(th_pmus()->count, TR_PMU_REAL_TYPES); i++)
        offer->shared.real_types[i] = th_pmus()->each[i].type;
    for (size_t i = 0; i < offer->shared.code_count; i++)
        definitions[i] = offer->events[i].definition;
    int status =
        th_definitions_settle(definitions, offer->shared.code_count, model, &offer->settings);
    offer->settings.wanted = TR_BIT(TR_INSTRUCTIONS); /* until an event needs more */
    offer->settings.pmu = &offer->shared;
    offer->settings.substitutes = offer->files.at;
    offer->settings.substitute_count = offer->files.count;
    return status ?: th_shortage_check();
}

void th_pmu_offer_close(struct th_pmu_offer *offer) {
    th_arena_free(&offer->arena);
}

void th_pmu_code_name(uint32_t type, uint64_t config, char name[EVENT_NAME_SIZE]) {
    const struct th_portable *portable = th_portables;
    struct th_event event;
    while (portable->name && !(portable->code.exists && portable->code.type == type &&
                               portable->code.config[0] == config))
        portable++;
    const char *known = th_perf_name_of(type, config, &event) ? event.name : portable->name;
    if (known)
        snprintf(name, EVENT_NAME_SIZE, "%s", known);
    else if (type == PERF_TYPE_RAW)
        snprintf(name, EVENT_NAME_SIZE, "r%04" PRIx64, config);
    else
        snprintf(name, EVENT_NAME_SIZE, "type %" PRIu32 " config %#" PRIx64, type, config);
}
