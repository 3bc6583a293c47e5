#include "count/sources/perf/encode.h"

#include "base/error.h"
#include "count/events/catalog.h"
#include "count/events/cores.h"
#include "machine/known_loop.h"

#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Trials ---- */

/* Pinned, so that it need not wait for a turn: a pinned group that does not fit reads 0 bytes. */
static int open_pinned(const struct th_perf_counter *counters, size_t count, int *descriptors,
                       size_t *opened) {
    for (*opened = 0; *opened < count; ++*opened) {
        bool leads = *opened == 0;
        struct perf_event_attr attributes = th_perf_attributes(&counters[*opened]);
        attributes.pinned = attributes.disabled = leads;
        descriptors[*opened] = th_perf_open(&attributes, 0, leads ? -1 : descriptors[0]);
        if (descriptors[*opened] < 0)
            return descriptors[*opened];
    }
    return 0;
}

/* A working counter can miss one short round: a predictor may guess right, or a hypervisor be late
 * in giving it real hardware. So it has several before it is called silent. */
static enum th_trial count_some(int leader, int rounds) {
    struct th_group_reading reading = {0};
    th_perf_enable(leader, true);
    for (int round = 0; round < rounds; round++) {
        th_provoke_events();
        if (th_perf_read(leader, &reading, sizeof reading) <= 0)
            return TRIAL_NOT_SCHEDULED;
        if (reading.each[0].value)
            return TRIAL_COUNTED;
    }
    return reading.running_ns ? TRIAL_ZERO : TRIAL_NOT_SCHEDULED;
}

/* On a hybrid CPU the thread visits the right kind of core for as long as the trial takes. */
static enum th_trial count_on(const struct th_pmu *pmu, int leader, int rounds) {
    if (!pmu || th_pmus()->count == 1)
        return count_some(leader, rounds);
    cpu_set_t before, during;
    if (sched_getaffinity(0, sizeof before, &before) != 0 || !th_pmu_allowed_cpus(pmu, &during) ||
        sched_setaffinity(0, sizeof during, &during) != 0)
        return TRIAL_NOT_MADE;
    enum th_trial verdict = count_some(leader, rounds);
    sched_setaffinity(0, sizeof before, &before);
    return verdict;
}

static int try_together(const struct th_perf_counter *counters, size_t count) {
    enum { ROUNDS = 8 };
    int descriptors[MAX_GROUP] = {0}, rounds = count == 1 && counters[0].pmu ? ROUNDS : 1;
    size_t opened;
    int verdict = open_pinned(counters, count, descriptors, &opened);
    if (verdict == 0)
        verdict = (int)count_on(counters[0].pmu, descriptors[0], rounds);
    while (opened > 0)
        th_perf_close(descriptors[--opened]);
    return verdict;
}

/* Only ever added to, without a lock that a fork could leave held. */
static struct memory {
    struct memory *next;
    struct th_perf_counter counter;
    enum th_trial verdict;
} * memories;

static void remember(const struct th_perf_counter *counter, enum th_trial verdict) {
    struct memory *memory = malloc(sizeof *memory);
    if (!memory)
        return;
    *memory = (struct memory){LOAD(memories), *counter, verdict};
    while (!__atomic_compare_exchange_n(&memories, &memory->next, memory, true, __ATOMIC_RELEASE,
                                        __ATOMIC_RELAXED))
        continue;
}

int th_trial_counter(const struct th_perf_counter *counter) {
    for (const struct memory *memory = ACQUIRE(memories); memory; memory = memory->next)
        if (th_perf_same_counter(&memory->counter, counter))
            return (int)memory->verdict;
    int verdict = try_together(counter, 1);
    if (verdict == TRIAL_COUNTED || verdict == TRIAL_ZERO)
        remember(counter, (enum th_trial)verdict);
    return verdict;
}

bool th_trial_group(const struct th_perf_counter *counters, size_t count) {
    if (count > MAX_GROUP)
        return false;
    int verdict = try_together(counters, count);
    return verdict >= 0 && verdict != TRIAL_NOT_SCHEDULED;
}

/* Whether the PMU accepts, and counts 0 for, an event that every real one has. */
static bool trial_pmu_lies(const struct th_pmu *pmu) {
    enum { ARM_L1D_CACHE = 0x04, APPLE = 0x61 /* whose events are not Arm's */ };
    struct th_perf_counter witness = {
        {true, PERF_TYPE_HARDWARE, {PERF_COUNT_HW_BRANCH_INSTRUCTIONS}}, MODE_USER, pmu};
    if (pmu->id.vendor == VENDOR_ARM64 && pmu->id.family != APPLE)
        witness.code = (struct th_perf_code){true, PERF_TYPE_RAW, {ARM_L1D_CACHE}};
    return th_trial_counter(&witness) == TRIAL_ZERO;
}

/* ---- Encoding ---- */

/* One event on one PMU. */
struct request {
    const struct th_pmu *pmu;
    const struct th_core *core; /* NULL for one that we do not know */
    unsigned modes;
    struct th_encoding *encoding;
};

static void add_counter(const struct request *request, struct th_perf_code code, int32_t weight) {
    struct th_encoding *encoding = request->encoding;
    if (encoding->count == MAX_TERMS)
        return;
    encoding->counters[encoding->count] =
        (struct th_perf_counter){code, request->modes, request->pmu};
    encoding->weights[encoding->count++] = weight;
}

/* Whether th_provoke_events() is sure to cause the event, so that a count of 0 is a lie. */
static bool is_provoked(const char *portable) {
    static const char *const unsure[] = {"l1i-accesses", "l1i-hits",    "l1i-misses",  "l2-hits",
                                         "llc-hits",     "dtlb-misses", "fetch-stalls"};
    for (size_t i = 0; portable && i < LENGTH(unsure); i++)
        if (strcmp(portable, unsure[i]) == 0)
            return false;
    return portable != NULL;
}

/* Tries the counters from `first` on, which together make one event. */
static int vet(const struct request *request, size_t first, const char *portable) {
    struct th_encoding *encoding = request->encoding;
    size_t zeros = 0;
    for (size_t i = first; i < encoding->count; i++) {
        int verdict = th_trial_counter(&encoding->counters[i]);
        if (verdict < 0)
            return th_perf_fail_open(-verdict, &encoding->counters[i], 0);
        if (verdict == TRIAL_NOT_SCHEDULED)
            return FAIL(EBUSY, "other users hold all the hardware counters; stop them, or free the "
                               "watchdog's with `sudo sysctl kernel.nmi_watchdog=0`");
        zeros += verdict == TRIAL_ZERO;
    }
    bool is_silent = zeros == encoding->count - first;
    bool must_count = is_provoked(portable) && request->modes & MODE_USER;
    if ((is_silent && must_count) || (zeros && request->pmu && trial_pmu_lies(request->pmu)))
        return FAIL(ENODATA, "the PMU accepts this event but counted none in a trial, as happens "
                             "when a hypervisor hides it; use a machine with the whole PMU");
    encoding->is_unproven |= is_silent;
    return 0;
}

static int add_recipe(const struct request *request, const struct th_recipe *recipe, int32_t sign) {
    size_t first = request->encoding->count;
    if (!recipe->terms[0].name)
        return FAIL(EOPNOTSUPP, "%s (%s); `tallyho list --all` shows the events that it has",
                    recipe->note, th_core_name(request->core));
    for (size_t i = 0; i < MAX_NATIVE_TERMS && recipe->terms[i].name; i++)
        add_counter(request, (struct th_perf_code){true, PERF_TYPE_RAW, {recipe->terms[i].config}},
                    sign * recipe->terms[i].weight);
    request->encoding->note = recipe->note ?: request->encoding->note;
    return vet(request, first, recipe->event);
}

static int fail_without_recipe(const struct request *request, const struct th_portable *event) {
    if (event->unit == UNIT_BYTES)
        return FAIL(
            EOPNOTSUPP,
            "no PMU counts bytes; use the translator, or declare them with tallyho_region_work()");
    if (request->core)
        return FAIL(EOPNOTSUPP, "%s has no event for it; `tallyho list --all` shows those it has",
                    th_core_name(request->core));
    char core[64];
    th_cpu_id_words(&request->pmu->id, core, sizeof core);
    return FAIL(EOPNOTSUPP,
                "tallyho does not know this core's events (%s); name a native one from "
                "`tallyho list --all`, or a raw code as rNNNN",
                core);
}

static int add_portable(const struct request *request, const char *name, int32_t sign) {
    const struct th_recipe *recipe = request->core ? th_core_recipe(request->core, name) : NULL;
    if (recipe)
        return add_recipe(request, recipe, sign);

    const struct th_portable *event = th_portable_find(name);
    if (event->code.exists) {
        add_counter(request, event->code, sign);
        request->encoding->note = event->note ?: request->encoding->note;
        return vet(request, request->encoding->count - 1, name);
    }

    const char *hits = strstr(name, "-hits");
    if (!hits)
        return fail_without_recipe(request, event);
    char accesses[32], misses[32];
    snprintf(accesses, sizeof accesses, "%.*s-accesses", (int)(hits - name), name);
    snprintf(misses, sizeof misses, "%.*s-misses", (int)(hits - name), name);
    if (!th_portable_find(accesses)) /* hits of something other than a cache */
        return fail_without_recipe(request, event);
    return add_portable(request, accesses, 1) ?: add_portable(request, misses, -1);
}

/* The portable event whose loads or stores one of perf's generic events stands for. */
static const char *portable_name(const struct th_event *event) {
    static const char *const names[][2] = {{"L1-dcache-loads", "loads"},
                                           {"L1-dcache-stores", "stores"},
                                           {"L1-dcache-load-misses", "l1d-misses"},
                                           {"LLC-load-misses", "llc-misses"},
                                           {"dTLB-load-misses", "dtlb-misses"}};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (th_starts_with(event->name, names[i][0]))
            return names[i][1];
    return event->portable;
}

static const struct th_recipe *pebs_recipe(const struct th_core *core,
                                           const struct th_event *event) {
    const char *name = portable_name(event);
    const struct th_recipe *own = core && name ? th_core_recipe(core, name) : NULL;
    if (own && own->terms[0].name && th_core_pebs_record(core, own->terms[0].config))
        return own;
    return core && name ? th_core_pebs_recipe(core, name) : NULL;
}

static int encode_on(const struct th_pmu *pmu, const struct th_event *event, bool is_for_pebs,
                     struct th_encoding *encoding) {
    struct request request = {pmu, pmu ? th_core_find(&pmu->id) : NULL, event->modes, encoding};
    if (!request.modes) /* most PMUs outside the core cannot tell the modes apart */
        request.modes = pmu ? MODE_USER : MODE_USER | MODE_KERNEL;
    const struct th_recipe *recipe = is_for_pebs ? pebs_recipe(request.core, event) : NULL;
    if (recipe)
        return add_recipe(&request, recipe, 1);
    if (pmu && event->portable)
        return add_portable(&request, event->portable, 1);
    if (pmu && event->for_one_pmu && th_pmus()->count > 1 && event->code.type != pmu->type)
        return FAIL(EOPNOTSUPP, "it is an event of another kind of core; use a portable name");
    add_counter(&request, event->code, 1);
    return vet(&request, encoding->count - 1, NULL);
}

static bool is_core_event(const struct th_event *event) {
    uint32_t type = event->code.type;
    for (size_t i = 0; i < th_pmus()->count; i++)
        if (th_pmus()->each[i].type == type)
            return true;
    return event->portable || type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE ||
           type == PERF_TYPE_RAW;
}

/* A count that leaves out one kind of core would be wrong, unless we cannot run on that kind. */
static int encode_on_each(const struct th_pmus *pmus, const struct th_event *event,
                          bool is_for_pebs, struct th_encoding *encoding) {
    int status = 0;
    for (const struct th_pmu *pmu = pmus->each; pmu < pmus->each + pmus->count; pmu++) {
        struct th_encoding extended = *encoding;
        cpu_set_t allowed;
        int outcome = encode_on(pmu, event, is_for_pebs, &extended);
        if (outcome == 0)
            *encoding = extended;
        else if (th_pmu_allowed_cpus(pmu, &allowed))
            status = outcome;
    }
    if (status < 0 && encoding->count > 0)
        return FAIL(-status,
                    "not every kind of core here counts it (%.*s); keep to the CPUs in " PMU_FOLDER
                    "/%s/cpus with taskset",
                    (int)strcspn(tallyho_error(), ";"), tallyho_error(),
                    encoding->counters[0].pmu->id.pmu);
    return encoding->count > 0 ? 0 : status ?: -EOPNOTSUPP;
}

static int encode(const struct th_event *event, bool is_for_pebs, struct th_encoding *encoding) {
    *encoding = (struct th_encoding){0};
    if (event->note && !event->code.exists)
        return FAIL(EOPNOTSUPP, "%s", event->note);
    if (!is_core_event(event))
        return encode_on(NULL, event, false, encoding);
    if (th_pmus()->count == 0)
        return th_perf_fail_no_pmu();
    return encode_on_each(th_pmus(), event, is_for_pebs, encoding);
}

int th_encode_hardware(const struct th_event *event, struct th_encoding *encoding) {
    return encode(event, false, encoding);
}

int th_encode_for_pebs(const struct th_event *event, struct th_encoding *encoding) {
    return encode(event, true, encoding);
}

int th_encode_software(const struct th_event *event, struct th_encoding *encoding) {
    *encoding = (struct th_encoding){.count = 1, .weights = {1}};
    struct th_perf_counter *counter = &encoding->counters[0];
    *counter = (struct th_perf_counter){event->code, event->modes ?: MODE_USER | MODE_KERNEL, NULL};

    /* These happen in the kernel, so in user mode they would silently count 0. */
    uint64_t config = event->code.config[0];
    bool needs_kernel =
        config == PERF_COUNT_SW_CONTEXT_SWITCHES || config == PERF_COUNT_SW_CPU_MIGRATIONS;
    if (needs_kernel && counter->modes == MODE_USER)
        return FAIL(EINVAL, "it happens only in the kernel; leave out the :u");

    int verdict = th_trial_counter(counter);
    if (verdict < 0 && !needs_kernel && !event->modes) {
        counter->modes = MODE_USER;
        verdict = th_trial_counter(counter);
        if (config != PERF_COUNT_SW_TASK_CLOCK)
            encoding->note = "leaves out those in the kernel, which we are not allowed to count";
    }
    return verdict < 0 ? th_perf_fail_open(-verdict, counter, 0) : 0;
}
