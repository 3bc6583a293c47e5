#include "count/sources/perf/trial.h"

#include "machine/known_loop.h"

#include <stdlib.h>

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

bool th_trial_pmu_lies(const struct th_pmu *pmu) {
    enum { ARM_L1D_CACHE = 0x04, APPLE = 0x61 /* whose events are not Arm's */ };
    struct th_perf_counter witness = {
        {true, PERF_TYPE_HARDWARE, {PERF_COUNT_HW_BRANCH_INSTRUCTIONS}}, MODE_USER, pmu};
    if (pmu->id.vendor == VENDOR_ARM64 && pmu->id.family != APPLE)
        witness.code = (struct th_perf_code){true, PERF_TYPE_RAW, {ARM_L1D_CACHE}};
    return th_trial_counter(&witness) == TRIAL_ZERO;
}
