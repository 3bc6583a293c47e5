/* The models and samplers that a thread's counters need, and their overflows.
 *
 * A counter with a period has a sampler (models/analysis.h) while it runs, so its overflows are at
 * exact instructions. Time and estimated cycles cannot be counted down, so their samplers count
 * instructions, and look at the counter a few times in each period. */
#include "pmu/tables.h"

#include "core/clocks.h"
#include "core/requests.h"
#include "core/writers.h"
#include "models/analysis.h"
#include "models/windows.h"
#include "x86/runtime.h"

#include <poll.h>
#include <signal.h>

/* --- Periods ---------------------------------------------------------------------------------- */

enum { QUICK_PERIOD = 1000 }; /* and longer ones count down */

static bool is_polled(const struct tr_pmu_code *code) {
    return code->source != TR_PMU_SUM;
}

static uint64_t first_period(const struct tr_pmu_event *event) {
    const struct tr_pmu_rates *rates = &engine.pmu->offer.rates;
    uint64_t given = MAX(event->attributes.sample_period, 1), source = event->code.source;
    if (!event->attributes.freq)
        return given;
    if (source == TR_PMU_SUM)
        return QUICK_PERIOD;
    uint64_t rate = source == TR_PMU_CYCLES             ? rates->cycles_per_ns
                    : source == TR_PMU_REFERENCE_CYCLES ? rates->ticks_per_ns
                                                        : 1 << TR_RATE_BITS;
    return NS_PER_SECOND / given * rate >> TR_RATE_BITS ?: 1;
}

void overflow_restart(struct tr_pmu_counter *counter, uint64_t count) {
    counter->period = first_period(event_at(counter->event));
    counter->next_overflow = count + counter->period;
}

/* Goes half the way to the period that would have given the frequency. Samples of a model come in
 * bursts, so it looks at several at once. */
static void tune_period(struct reading *reading, struct tr_pmu_counter *counter,
                        struct sampler *sampler) {
    enum { LEAST_NS = 200000, MOST_SAMPLES = 32, STEPS = 64, MOST_FACTOR = 16 };
    uint64_t now = reading_cpu_ns(reading), spent = now - counter->tuned_ns;
    if (++counter->samples_since_tuned < MOST_SAMPLES && spent < LEAST_NS)
        return;
    uint64_t due = counter->samples_since_tuned * NS_PER_SECOND /
                   MAX(event_at(counter->event)->attributes.sample_freq, 1);
    uint64_t steps = MIN(due * STEPS / (spent + 1), (uint64_t)MOST_FACTOR * STEPS);
    uint64_t period = howmany(MIN(counter->period, UINT64_C(1) << 40) * (STEPS + steps), 2 * STEPS);
    counter->period = MAX(period, sampler->counts_down ? QUICK_PERIOD : 1);
    sampler->next_at += counter->period - sampler->sampling.period;
    sampler->sampling.period = counter->period;
    counter->tuned_ns = now;
    counter->samples_since_tuned = 0;
}

/* --- What a thread's counters need ------------------------------------------------------------ */

static void drop_samplers(struct analysis *analysis) {
    size_t kept = 0;
    for (size_t i = 0; i < analysis->sampler_count; i++)
        if (!analysis->samplers[i].pmu_counter)
            analysis->samplers[kept++] = analysis->samplers[i];
    analysis->sampler_count = kept;
}

static void add_sampler(struct reading *reading, const struct tr_pmu_counter *counter) {
    enum { LOOKS_PER_PERIOD = 4 };
    struct analysis *analysis = reading->self->analysis;
    const struct tr_pmu_code *code = &event_at(counter->event)->code;
    struct tr_sampling sampling = {sum_in(code), MAX(counter->period, 1)};
    int64_t left = 0;
    if (analysis->sampler_count >= TR_MAX_SAMPLERS)
        return;
    if (is_polled(code))
        sampling = (struct tr_sampling){{TR_BIT(TR_INSTRUCTIONS), 0},
                                        MAX(sampling.period / LOOKS_PER_PERIOD, QUICK_PERIOD)};
    else
        left = MAX((int64_t)(counter->next_overflow - counter_count(reading, counter)), 1);
    analysis_add_sampler(analysis, &sampling, NULL, (uint64_t)left);
    analysis->samplers[analysis->sampler_count - 1].pmu_counter = NUMBER_OF(counters, counter);
}

struct needs {
    tr_event_set events;
    bool has_cycles, has_periods, has_cpus;
};

static struct needs needs_of(const struct tr_pmu_task *task) {
    struct needs needs = {0};
    EACH_OF_TASK (counter, task) {
        const struct tr_pmu_event *event = event_at(counter->event);
        const struct tr_pmu_code *code = &event->code;
        needs.events |= sum_in(code).plus | sum_in(code).minus;
        needs.has_cycles |=
            code->source == TR_PMU_CYCLES || code->source == TR_PMU_REFERENCE_CYCLES;
        needs.has_periods |= is_sampled(event);
        needs.has_cpus |= event->cpu >= 0;
    }
    return needs;
}

/* A model runs for as long as an event that needs it is open, so it is warm when that is enabled.
 * The thread replays before each system call, since others may read its counts while it sleeps. */
static bool hold_models(struct analysis *analysis, tr_event_set wanted) {
    if (wanted == analysis->held_for_pmu)
        return true;
    if (!hold_model(analysis, &(struct tr_model){wanted, engine.control->geometry}))
        return false;
    release_model(analysis, analysis->held_for_pmu);
    analysis->held_for_pmu = wanted;
    syscalls_watch_all();
    return true;
}

void models_note_read(struct thread *thread) {
    if (thread->pmu.has_read_core && thread->analysis && thread->analysis->windows)
        windows_restart(thread->analysis->windows);
    thread->pmu.has_read_core = false;
}

static bool set_up_analysis(struct reading *reading, struct needs needs) {
    struct thread *thread = reading->self;
    if (!thread->analysis && !analysis_create(thread))
        return false;
    struct analysis *analysis = thread->analysis;
    tr_event_set before = analysis->wanted;
    if (!hold_models(analysis, needs.events & TR_MODELLED))
        return false;
    drop_samplers(analysis);
    EACH_OF_TASK (counter, reading->task)
        if (counter->is_running && is_sampled(event_at(counter->event)))
            add_sampler(reading, counter);
    countdown_share(thread);
    mode_update_own(thread, needs.has_periods && !(before & ~analysis->wanted));
    return true;
}

bool pmu_heed(struct thread *thread) {
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    readings_prepare(thread, 0, false);
    models_note_read(thread);
    if (!task || thread->pmu.version == __atomic_load_n(&task->version, __ATOMIC_SEQ_CST))
        return true;
    struct reading reading;
    pmu_lock();
    reading_begin(&reading, thread, task);
    struct needs needs = needs_of(task);
    if (needs.has_cpus)
        counters_note_cpu(&reading);
    thread->pmu.version = task->version;
    readings_prepare(thread, needs.events, needs.has_cycles);
    bool has_memory = !(thread->analysis || needs.events & TR_MODELLED || needs.has_periods) ||
                      set_up_analysis(&reading, needs);
    pmu_unlock();
    return has_memory;
}

/* --- Overflows -------------------------------------------------------------------------------- */

static void overflow(struct thread *thread, struct tr_pmu_counter *counter,
                     const struct tr_sample *sample, bool has_registers) {
    enum { MOST_UNANNOUNCED = 1024 };
    struct tr_pmu_event *event = event_at(counter->event);
    if (ring_owner(event)->ring.pages > 1)
        record_sample(thread, counter, sample, has_registers);
    counter->has_reached_limit = event->overflows_left && --event->overflows_left == 0;
    if (!event->is_async && !event->attributes.sigtrap && !counter->has_reached_limit)
        return;
    counter->unannounced = MIN(counter->unannounced + 1, MOST_UNANNOUNCED);
    thread->pmu.has_overflows = true;
    thread->pmu.is_early |= has_registers;
}

static uint64_t periods_passed(struct reading *reading, const struct tr_pmu_counter *counter) {
    int64_t past = (int64_t)(counter_count(reading, counter) - counter->next_overflow);
    return past < 0 ? 0 : 1 + (uint64_t)past / MAX(counter->period, 1);
}

void pmu_overflow(struct sampler *sampler, const struct tr_sample *sample) {
    enum { MOST_AT_ONCE = 1024 };
    struct thread *thread = own_thread();
    struct tr_pmu_counter *counter = counter_at(sampler->pmu_counter);
    struct reading reading;
    pmu_lock();
    const struct tr_pmu_event *event = event_at(counter->event);
    reading_begin(&reading, thread, task_at(counter->task));
    if (reading.self && counter->is_running && is_sampled(event)) {
        bool polls = is_polled(&event->code);
        uint64_t count = polls ? periods_passed(&reading, counter) : sample->count;
        for (uint64_t i = 0; i < MIN(count, MOST_AT_ONCE) && !counter->has_reached_limit; i++)
            overflow(thread, counter, sample, sampler->counts_down);
        if (event->attributes.freq && !polls) {
            counter->next_overflow += (count - 1) * counter->period;
            tune_period(&reading, counter, sampler);
            count = 1;
        }
        counter->next_overflow += count * counter->period;
        if (event->cpu >= 0)
            counters_note_cpu(&reading);
    }
    pmu_unlock();
}

/* --- Signals ---------------------------------------------------------------------------------- */

static void send_to_self(const struct tr_pmu_task *task, const siginfo_t *info) {
    KERNEL(rt_tgsigqueueinfo, KERNEL(getpid, 0), task->name.id, info->si_signo, info);
}

static void send_trap(const struct tr_pmu_task *task, const struct perf_event_attr *attributes) {
    enum { FROM_PERF = 6 };
    siginfo_t info = {.si_signo = SIGTRAP, .si_code = FROM_PERF};
    const uint64_t details[] = {attributes->sig_data, attributes->type};
    memcpy(&info.si_addr + 1, details, sizeof details);
    send_to_self(task, &info);
}

static bool is_pending(int number) {
    uint64_t pending = 0;
    KERNEL(rt_sigpending, &pending, MASK_BYTES);
    return number > 0 && number < SIGNALS && pending & signal_bit(number);
}

/* One signal at a time, so that those of a burst do not merge. Only a thread itself can send the
 * code that says that the event has stopped. */
static void announce(struct thread *thread, struct tr_pmu_counter *counter) {
    const struct tr_pmu_task *task = task_at(counter->task);
    struct tr_pmu_event *event = event_at(counter->event);
    int number = event->is_async ? descriptor_own_signal(thread, event) : 0;
    if (counter->has_reached_limit && counter->is_enabled)
        event_control(thread, event, PERF_EVENT_IOC_DISABLE, false);
    if (is_pending(event->attributes.sigtrap ? SIGTRAP : number))
        return;
    bool is_last = --counter->unannounced == 0 && counter->has_reached_limit;
    counter->has_reached_limit &= !is_last;
    if (event->attributes.sigtrap)
        send_trap(task, &event->attributes);
    if (is_last && number)
        send_to_self(task, &(siginfo_t){.si_signo = number,
                                        .si_code = POLL_HUP,
                                        .si_band = POLLHUP | POLLERR,
                                        .si_fd = event->descriptor});
    else if (is_last || event->is_async)
        descriptor_wake(thread, event);
}

/* A countdown finds an overflow at the start of its block, and the signal must come after that. So
 * must one that is found at a system call, which may be exec. It needs the engine's lock for the
 * kernel's events in a group. */
void pmu_announce(struct thread *thread) {
    struct tr_pmu_task *task = task_of(thread->pmu.ticket);
    bool is_early = thread->pmu.is_early && !thread->pmu.has_waited;
    thread->pmu.is_early = false;
    thread->pmu.has_waited = is_early;
    if (is_early)
        countdown_expire_soon(thread);
    if (thread->reason == REASON_SYSCALL)
        notices_recall(context_of(thread));
    if (is_early || thread->reason == REASON_SYSCALL || !task)
        return;
    thread->pmu.has_overflows = false;
    mask_signals();
    engine_lock();
    pmu_lock();
    EACH_OF_TASK (counter, task) {
        if (counter->unannounced)
            announce(thread, counter);
        thread->pmu.has_overflows |= counter->unannounced > 0;
    }
    pmu_unlock();
    engine_unlock();
}
