/* Reading a task's totals, its time and its estimated cycles, and the counters that are made of
 * those.
 *
 * A counter that runs keeps its count less its task's total, so a read changes nothing, and
 * translated code knows of no counter. */
#include "pmu/tables.h"

#include "core/cache.h"
#include "core/clocks.h"
#include "core/writers.h"
#include "task_times.h"

#include <sys/resource.h>

void reading_begin(struct reading *reading, struct thread *self, struct tr_pmu_task *task) {
    reading->task = task;
    reading->self = task == task_of(self->pmu.ticket) ? self : NULL;
    reading->has_totals = reading->has_cpu_time = reading->has_native_time = false;
}

/* --- Totals ----------------------------------------------------------------------------------- */

/* Classes are the quickest way to count, and take microseconds to read. So a process that reads
 * itself often changes to plain counters, and each thread keeps what its classes had counted. */

enum { SLOW_READS = 200 };

static unsigned slow_reads;
static bool needs_cycles;

static void skip_classes(void) {
    engine.skips_classes = true;
    engine.counts_overhead = needs_cycles;
    cache_flush();
}

void readings_prepare(struct thread *self, tr_event_set wanted, bool wants_cycles) {
    if (wanted & TR_WEIGHED & ~engine.wanted || (wants_cycles && !engine.counts_overhead))
        cache_flush();
    engine.wanted |= wanted & TR_WEIGHED;
    engine.counts_overhead |= wants_cycles;
    needs_cycles |= wants_cycles;
    if (slow_reads >= SLOW_READS && !engine.skips_classes)
        skip_classes();
    if (engine.skips_classes && !self->classes.is_kept)
        classes_keep_totals(self);
}

static bool is_quick(const struct reading *reading) {
    if (!reading->self)
        return false;
    if (reading->self->classes.is_kept)
        return context_of(reading->self)->pause_edges % 2 == 0;
    if (++slow_reads >= SLOW_READS) /* rdpmc does not bring it to the dispatcher */
        notices_recall(context_of(reading->self));
    return false;
}

static uint64_t quick_total(struct thread *self, tr_event_set events) {
    uint64_t total = 0;
    for (; events; events &= events - 1) {
        enum tr_event event = tr_first_event(events);
        total += tr_own_total(context_of(self), event) +
                 (event < TR_WEIGHED_EVENTS ? self->classes.of[event] : 0);
    }
    return total;
}

static const struct tr_context *context_to_read(struct tr_pmu_task *task) {
    const struct tr_context *context = task_context(task);
    if (!context)
        EACH_OF_TASK (counter, task)
            event_at(counter->event)->is_lost = true;
    return context;
}

static uint64_t total_of_sum(struct reading *reading, struct tr_sum sum) {
    if (reading->self && sum.plus & TR_CORE_EVENTS)
        reading->self->pmu.has_read_core = true;
    if (!reading->has_totals && is_quick(reading))
        return quick_total(reading->self, sum.plus) - quick_total(reading->self, sum.minus);
    if (!reading->has_totals) {
        const struct tr_context *context = context_to_read(reading->task);
        memset(reading->totals, 0, sizeof reading->totals);
        if (context)
            tr_add_context(engine.control, context, reading->totals);
        reading->has_totals = true;
    }
    return tr_sum_of(sum, reading->totals);
}

/* --- Time ------------------------------------------------------------------------------------- */

static uint64_t at_rate(uint64_t amount, uint32_t rate) {
    return (uint64_t)((__uint128_t)amount * rate >> TR_RATE_BITS);
}

/* The kernel's clock takes a system call. For a little while after a reading the thread is taken to
 * have kept its CPU, and the next reading puts that right. */
static uint64_t own_cpu_ns(struct reading *reading) {
    enum { TRUSTED_TICKS = 50000, LONGEST_VISIT_TICKS = 500000 };
    struct tr_pmu_task *task = reading->task;
    uint64_t entered_at = reading->self->entered_at;
    bool has_ticks = !__atomic_load_n(&engine.control->is_untimed, __ATOMIC_RELAXED);
    uint64_t ticks = has_ticks ? (entered_at ?: read_ticks()) - task->synced_ticks : TRUSTED_TICKS;
    if (ticks < TRUSTED_TICKS)
        return task->synced_ns + at_rate(ticks, engine.pmu->offer.rates.ns_per_tick);
    task->synced_ns = clocks_real_ns(CLOCK_THREAD_CPUTIME_ID);
    task->synced_ticks = has_ticks ? read_ticks() : 0;
    if (entered_at && has_ticks)
        reading->engine_ticks = MIN(task->synced_ticks - entered_at, LONGEST_VISIT_TICKS);
    return task->synced_ns;
}

/* The id by which the calling thread can ask about it, or 0. */
static int32_t id_of(const struct tr_pmu_task *task) {
    uint32_t space = own_process(own_thread()).space;
    return task->name.space == space              ? MAX(task->name.id, 0)
           : task->name_for_parent.space == space ? MAX(task->name_for_parent.id, 0)
                                                  : 0;
}

static void read_proc(struct reading *reading) {
    char path[PROC_PATH_BYTES];
    int32_t id = id_of(reading->task);
    proc_path(path, "/proc/#/task/#", (const int32_t[]){id, id});
    reading->of_proc = id ? tr_task_times(path) : (struct tr_pmu_times){0};
    if (!reading->of_proc.cpu_ns)
        reading->of_proc = reading->task->polled;
}

/* The kernel has a clock for each thread, which the others in its process may read. A task that
 * was killed before anyone had looked has still run for a moment. */
static uint64_t others_cpu_ns(struct reading *reading) {
    enum { THREAD_SCHEDULER_CLOCK = 6, MOMENT_NS = 1000 };
    struct tr_pmu_task *task = reading->task;
    uint32_t id = (uint32_t)id_of(task);
    uint64_t ns = id && task->process == own_process(own_thread()).id
                      ? clocks_real_ns((clockid_t)(~id << 3 | THREAD_SCHEDULER_CLOCK))
                      : 0;
    if (ns)
        return ns;
    read_proc(reading);
    if (reading->of_proc.cpu_ns || !task->name.id || task->is_gone)
        return reading->of_proc.cpu_ns;
    task->is_gone = true;
    return task->cpu_ns + MOMENT_NS;
}

uint64_t reading_cpu_ns(struct reading *reading) {
    if (!reading->has_cpu_time) {
        reading->engine_ticks = reading->of_proc.cpu_ns = 0;
        uint64_t ns = reading->self ? own_cpu_ns(reading) : others_cpu_ns(reading);
        reading->task->cpu_ns = MAX(reading->task->cpu_ns, ns);
        reading->has_cpu_time = true;
    }
    return reading->task->cpu_ns;
}

/* --- Cycles ----------------------------------------------------------------------------------- */

/* The estimate of src/count/sources/layout.c, made for each stretch between two readings: user
 * time, less the engine's and that of the added code. Those are in 256ths of a nanosecond. */

enum { FINE_BITS = 8, WHOLE = 1024 };

static uint64_t share_of(uint64_t part, uint64_t all) {
    return MIN(part / (all / WHOLE + 1), WHOLE);
}

static struct tr_pmu_times split_times(struct reading *reading) {
    struct rusage usage = {0};
    if (!reading->self && !reading->of_proc.cpu_ns)
        read_proc(reading);
    if (!reading->self)
        return reading->of_proc;
    KERNEL(getrusage, RUSAGE_THREAD, &usage);
    return (struct tr_pmu_times){
        .user_ns = (uint64_t)(usage.ru_utime.tv_sec * 1000000 + usage.ru_utime.tv_usec) * 1000,
        .system_ns = (uint64_t)(usage.ru_stime.tv_sec * 1000000 + usage.ru_stime.tv_usec) * 1000};
}

/* The kernel samples the mode at each tick, which says little of a shorter stretch. */
static uint64_t kernel_part(struct reading *reading, uint64_t time) {
    struct tr_pmu_task *task = reading->task;
    uint64_t half_tick = engine.pmu->offer.rates.kernel_tick_ns / 2;
    if (time >> FINE_BITS < half_tick)
        return 0;
    struct tr_pmu_times now = split_times(reading), before = task->split;
    uint64_t system = excess(now.system_ns, before.system_ns);
    task->split = now;
    return time / WHOLE *
           share_of(system, system + MAX(excess(now.user_ns, before.user_ns), half_tick));
}

static uint64_t added_code_time(const struct tr_cost *now, const struct tr_cost *before,
                                uint64_t busy) {
    const struct tr_pmu_rates *rates = &engine.pmu->offer.rates;
    uint64_t turns = 0;
    for (size_t i = 0; i < TR_STRIPES; i++)
        turns = MAX(turns, excess(now->loop_turns[i], before->loop_turns[i]));
    uint64_t loops = MIN(at_rate(turns << FINE_BITS, rates->ns_per_loop_turn), busy);
    uint64_t tight = loops ? share_of(loops, busy) : 0;
    uint64_t waiting = loops / WHOLE * (tight * tight * tight / WHOLE / WHOLE) * 45 / 100;
    uint64_t updates = excess(now->updates, before->updates) << FINE_BITS;
    uint64_t operations = excess(now->operations, before->operations) << FINE_BITS;
    return MIN(at_rate(updates, rates->ns_per_update) / 4 +
                   at_rate(operations, rates->ns_per_operation) + waiting,
               busy - busy / 5);
}

static uint64_t native_part(struct reading *reading, const struct tr_cost *cost, uint64_t time) {
    const struct tr_cost *before = &reading->task->cost;
    uint64_t kernel = kernel_part(reading, time), user = time - kernel;
    uint64_t ours = at_rate(excess(cost->engine_ticks, before->engine_ticks) << FINE_BITS,
                            engine.pmu->offer.rates.ns_per_tick);
    uint64_t busy = excess(user, ours - MIN(ours / 3, kernel));
    return MAX(busy - added_code_time(cost, before, busy), user / 100);
}

static uint64_t native_time(struct reading *reading) {
    struct tr_pmu_task *task = reading->task;
    const struct tr_context *context = reading->has_native_time ? NULL : context_to_read(task);
    if (!context)
        return task->native_time;
    uint64_t ns = reading_cpu_ns(reading);
    struct tr_cost cost = {0};
    if (is_quick(reading)) {
        cost = reading->self->classes.cost;
        tr_add_own_cost(context, &cost);
    } else {
        tr_add_cost(engine.control, context, &cost);
    }
    cost.engine_ticks += reading->engine_ticks;
    if (task->has_baseline)
        task->native_time += native_part(reading, &cost, (ns - task->settled_ns) << FINE_BITS);
    else
        task->split = split_times(reading);
    task->settled_ns = ns;
    task->cost = cost;
    task->has_baseline = reading->has_native_time = true;
    return task->native_time;
}

uint64_t reading_total(struct reading *reading, const struct tr_pmu_code *code) {
    const struct tr_pmu_rates *rates = &engine.pmu->offer.rates;
    switch (code->source) {
    case TR_PMU_SUM:
        return total_of_sum(reading, sum_in(code));
    case TR_PMU_CYCLES:
        return at_rate(native_time(reading), rates->cycles_per_ns) >> FINE_BITS;
    case TR_PMU_REFERENCE_CYCLES:
        return at_rate(native_time(reading), rates->ticks_per_ns) >> FINE_BITS;
    case TR_PMU_TIME:
        return reading_cpu_ns(reading);
    default:
        return 0;
    }
}

/* --- Counters --------------------------------------------------------------------------------- */

static uint64_t total_for(struct reading *reading, const struct tr_pmu_counter *counter) {
    return reading_total(reading, &event_at(counter->event)->code);
}

uint64_t counter_count(struct reading *reading, const struct tr_pmu_counter *counter) {
    return counter->figures.count + (counter->is_running ? total_for(reading, counter) : 0);
}

/* A thread that is running may have counted a trace that it is about to leave. */
void counter_add_figures(struct reading *reading, const struct tr_pmu_counter *counter,
                         bool has_times, struct tr_pmu_figures *sum) {
    sum->count += (uint64_t)MAX((int64_t)(counter_count(reading, counter) - counter->reset_at), 0);
    if (!has_times)
        return;
    uint64_t ns = counter->is_active ? reading_cpu_ns(reading) : 0;
    sum->enabled_ns += counter->figures.enabled_ns + ns;
    sum->running_ns += counter->figures.running_ns + (counter->is_running ? ns : 0);
}

static bool has_enabled_leader(const struct tr_pmu_task *task, const struct tr_pmu_counter *own) {
    uint32_t leader = event_at(own->event)->leader;
    if (leader != own->event)
        EACH_OF_TASK (counter, task)
            if (counter->event == leader)
                return counter->is_enabled;
    return true;
}

static void counter_update(struct reading *reading, struct tr_pmu_counter *counter) {
    struct tr_pmu_task *task = reading->task;
    const struct tr_pmu_event *event = event_at(counter->event);
    bool is_active =
        task->state == TR_TASK_RUNNING && counter->is_enabled && has_enabled_leader(task, counter);
    bool is_running = is_active && (event->cpu < 0 || event->cpu == task->cpu);
    uint64_t activity = (uint64_t)(counter->is_active - is_active);
    uint64_t running = (uint64_t)(counter->is_running - is_running);
    if (!activity && !running)
        return;
    counter->figures.enabled_ns += activity * reading_cpu_ns(reading);
    counter->figures.running_ns += running * reading_cpu_ns(reading);
    counter->figures.count += running ? running * total_for(reading, counter) : 0;
    counter->is_active = is_active;
    counter->is_running = is_running;
    ring_publish(reading, counter);
    if (running && is_sampled(event))
        task_notify(task);
}

void counters_update(struct reading *reading) {
    EACH_OF_TASK (counter, reading->task)
        counter_update(reading, counter);
}

/* We do not see a thread move, so what it has done since the last look goes to the CPU that it was
 * on then. */
void counters_note_cpu(struct reading *reading) {
    int32_t cpu = own_cpu();
    if (cpu == reading->task->cpu)
        return;
    reading->task->cpu = cpu;
    counters_update(reading);
}
