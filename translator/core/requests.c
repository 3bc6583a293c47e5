/* What the library asks of the engine, through markers.
 *
 * A marker is a nop that is never copied, so its thread comes to the dispatcher with a request in
 * its registers. Requests start and stop counting, models and samplers, mark code as uncounted, and
 * read or stop the other threads of the process. */
#include "core/requests.h"

#include "control.h"
#include "core/cache.h"
#include "core/signals.h"
#include "core/valgrind.h"
#include "models/analysis.h"
#include "models/heap.h"
#include "models/windows.h"
#include "x86/valgrind.h"

#include <linux/futex.h>
#include <sys/mman.h>

/* --- Uncounted code --------------------------------------------------------------------------- */

static struct buffer ranges;

static struct tr_range *first_range(void) {
    return (struct tr_range *)ranges.start;
}

static struct tr_range *end_of_ranges(void) {
    return first_range() + ranges.used / sizeof(struct tr_range);
}

bool uncounted_overlaps(struct tr_range range) {
    for (const struct tr_range *at = first_range(); at < end_of_ranges(); at++)
        if (overlaps(*at, range))
            return true;
    return false;
}

bool uncounted_starts_at(uint64_t pc) {
    return uncounted_overlaps((struct tr_range){pc, pc + 1});
}

bool uncounted_exists(void) {
    return ranges.used > 0;
}

/* May flush. False without memory.
 *
 * A module gives its range before anything calls it. A lone function may be given at any time, and
 * a block that starts elsewhere may have followed a jump into it, in an earlier run too. */
static bool uncounted_add(struct tr_range range) {
    if (range.start >= range.end || uncounted_starts_at(range.start))
        return true;
    if (!buffer_reserve(&ranges, sizeof range))
        return false;
    *(struct tr_range *)buffer_take(&ranges, sizeof range) = range;
    bool is_lone_function = range.end - range.start == 1;
    if (is_lone_function || blocks_any_in(range))
        cache_flush();
    return true;
}

void uncounted_forget(struct tr_range range) {
    struct tr_range *kept = first_range();
    for (const struct tr_range *at = first_range(); at < end_of_ranges(); at++)
        if (!overlaps(*at, range))
            *kept++ = *at;
    ranges.used = (size_t)((char *)kept - ranges.start);
}

/* --- The other threads of a process ----------------------------------------------------------- */

/* By context: the thread that has it, and the counts of those that had it before. */
static struct baseline {
    int32_t id;
    uint64_t inherited[TR_EVENTS];
} * baselines;

static struct baseline *baseline_of(struct thread *thread) {
    return &baselines[context_of(thread) - engine.control->contexts];
}

void siblings_join(struct thread *thread) {
    if (is_in_library())
        return;
    baselines = baselines
                    ?: map_pages(0, engine.control->context_limit * sizeof *baselines,
                                 PROT_READ | PROT_WRITE);
    if (!baselines)
        return;
    *baseline_of(thread) = (struct baseline){.id = (int32_t)KERNEL(gettid, 0)};
    tr_add_context(engine.control, context_of(thread), baseline_of(thread)->inherited);
}

/* A thread that sleeps has replayed its event buffer. One that runs is behind in its modelled
 * events. */
static void siblings_read(struct tr_sibling *sibling) {
    if (!baselines || is_exact_profile()) /* whose contexts count only while there is a hold */
        return;
    sibling->has_pmu = engine.pmu;
    sibling->wanted = engine.control->wanted;
    sibling->geometry = engine.control->geometry;
    struct thread *thread = engine.threads;
    while (thread && baseline_of(thread)->id != sibling->id)
        thread = thread->next;
    if (!thread)
        return;
    sibling->is_found = true;
    tr_add_context(engine.control, context_of(thread), sibling->totals);
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        sibling->totals[event] -= baseline_of(thread)->inherited[event];
}

/* Returns whether there were any. */
static bool mark_others(struct thread *thread, bool is_stopped) {
    bool has_any = false;
    for (struct thread *at = engine.threads; at; at = at->next) {
        if (at == thread || context_of(at)->owner != context_of(thread)->owner)
            continue;
        has_any = true;
        at->is_stopped = is_stopped;
        if (!is_stopped)
            KERNEL(futex, &at->is_stopped, FUTEX_WAKE_PRIVATE, 1);
    }
    return has_any;
}

void siblings_stop(struct thread *thread) {
    if (!must_catch_up_to_end() || !mark_others(thread, true))
        return;
    cache_flush();
    cache_await_leavers();
}

void siblings_resume(struct thread *thread) {
    if (must_catch_up_to_end())
        mark_others(thread, false);
}

/* The wait is limited, since the call may need this thread, as one that serves a file system. */
void siblings_wait_if_stopped(struct thread *thread) {
    const struct timespec patience = {.tv_sec = 5};
    while (thread->is_stopped) {
        mask_signals();
        analysis_close_buffer(thread);
        engine_unlock();
        long status = KERNEL(futex, &thread->is_stopped, FUTEX_WAIT_PRIVATE, true, &patience);
        engine_lock();
        if (status == -ETIMEDOUT)
            thread->is_stopped = false;
    }
}

static void sweep_models(const struct analysis *analysis, const struct tr_sweep *sweep) {
    if (!analysis)
        return;
    struct hierarchy *hierarchy = __atomic_load_n(&analysis->hierarchy, __ATOMIC_ACQUIRE);
    struct windows *windows = __atomic_load_n(&analysis->windows, __ATOMIC_ACQUIRE);
    if (hierarchy && sweep->flushes)
        hierarchy_flush(hierarchy);
    if (hierarchy)
        hierarchy_pollute(hierarchy, sweep->pollute_bytes);
    if (windows && sweep->flushes)
        memory_flush(&windows->pipeline.memory);
    if (windows)
        memory_pollute(&windows->pipeline.memory, sweep->pollute_bytes);
}

/* Threads set up their models and replay without the lock. One that is replaying meanwhile keeps a
 * few more lines, and comes to no other harm. */
void siblings_sweep(const struct tr_sweep *sweep) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        const struct analysis *analysis = __atomic_load_n(&thread->analysis, __ATOMIC_ACQUIRE);
        sweep_models(analysis, sweep);
    }
}

static void swap_predictors(struct predictor *one, struct predictor *other) {
    for (char *a = (char *)one, *b = (char *)other; a < (char *)(one + 1); a++, b++) {
        char kept = *a;
        *a = *b;
        *b = kept;
    }
}

/* False without memory.
 *
 * The spare models are those of an analysis that has no thread. */
static bool siblings_swap_models(struct analysis *analysis) {
    static struct analysis *spare;
    spare = spare ?: map_pages(0, sizeof *spare, PROT_READ | PROT_WRITE);
    tr_event_set wanted = engine.control->wanted;
    if (!spare || !analysis_model(spare, wanted, &engine.control->geometry))
        return false;
    if (wanted & TR_BRANCH_MISSES)
        swap_predictors(&spare->predictor, &analysis->predictor);
    if (wanted & TR_CORE_EVENTS && !analysis->exact) {
        struct windows *kept = spare->windows;
        spare->windows = analysis->windows;
        analysis->windows = kept;
        windows_restart(kept);
    }
    if (wanted & TR_CACHE_EVENTS) {
        struct hierarchy *kept = spare->hierarchy;
        spare->hierarchy = analysis->hierarchy;
        analysis->hierarchy = kept;
        hierarchy_prepare(kept, analysis->wanted); /* the thread's own sets may want more */
    }
    return true;
}

/* --- Serving requests ------------------------------------------------------------------------- */

void hold(struct thread *thread, tr_event_set wanted) {
    ASSERT(engine_is_locked());
    tr_event_set events = wanted & TR_WEIGHED;
    bool adds_overhead = wanted & TR_WANTS_OVERHEAD && !engine.counts_overhead;
    if (events & ~engine.wanted || adds_overhead || engine.uses_classes)
        cache_flush();
    engine.wanted |= events;
    engine.counts_overhead |= adds_overhead;
    engine.uses_classes = false;
    thread->holds++;
}

static void change_pause(struct thread *thread, bool begins) {
    thread->pauses += begins ? 1 : -1U;
    if (thread->pauses != begins)
        return;
    context_change_pause(context_of(thread));
    if (thread->analysis)
        countdown_share(thread);
}

static void mark_queues(const struct analysis *analysis, int signal_number) {
    for (size_t i = 0; i < analysis->sampler_count; i++) {
        struct tr_sample_queue *queue = analysis->samplers[i].queue;
        if (queue && (queue->signal == signal_number || queue->is_in_handler))
            queue->is_in_handler = signal_number != 0;
    }
}

void request_begin_handler(struct thread *thread, int signal_number, uint64_t ucontext) {
    if (!thread->analysis || thread->analysis->handler_ucontext)
        return;
    thread->analysis->handler_ucontext = ucontext;
    mark_queues(thread->analysis, signal_number);
    change_pause(thread, true);
}

void request_end_handler(struct thread *thread, uint64_t ucontext) {
    if (!thread->analysis || thread->analysis->handler_ucontext != ucontext)
        return;
    thread->analysis->handler_ucontext = 0;
    mark_queues(thread->analysis, 0);
    change_pause(thread, false);
}

bool hold_model(struct analysis *analysis, struct tr_model *model) {
    if (!analysis_model(analysis, model->wanted, &model->geometry))
        return false;
    analysis->cache_holds += (model->wanted & TR_CACHE_EVENTS) != 0;
    analysis->predictor_holds += (model->wanted & TR_BRANCH_MISSES) != 0;
    analysis->core_holds += (model->wanted & TR_CORE_EVENTS) != 0;
    model->geometry = analysis_geometry(analysis, &model->geometry);
    return true;
}

/* Returns whether that was the last hold on a model that `tallyho stat` has not asked for. */
static bool let_go(struct analysis *analysis, uint32_t *holds, tr_event_set events) {
    if (*holds == 0 || --*holds > 0)
        return false;
    analysis->wanted &= ~events | engine.control->wanted;
    return !(analysis->wanted & events);
}

void release_model(struct analysis *analysis, tr_event_set held) {
    if (held & TR_BRANCH_MISSES && let_go(analysis, &analysis->predictor_holds, TR_BRANCH_MISSES))
        memset(&analysis->predictor, 0, sizeof analysis->predictor);
    if (held & TR_CACHE_EVENTS && let_go(analysis, &analysis->cache_holds, TR_CACHE_EVENTS)) {
        hierarchy_free(analysis->hierarchy);
        analysis->hierarchy = NULL;
    }
    if (held & TR_CORE_EVENTS && let_go(analysis, &analysis->core_holds, TR_CORE_EVENTS)) {
        windows_free(analysis->windows);
        analysis->windows = NULL;
    }
}

static void start_sampling(struct analysis *analysis, struct tr_sample_queue *queue) {
    queue->is_in_handler = false;
    queue->is_accepted =
        analysis->sampler_count < TR_MAX_SAMPLERS + !!engine.control->sampling.period;
    if (queue->is_accepted)
        analysis_add_sampler(analysis, &queue->sampling, queue, queue->until_sample);
}

static void stop_sampling(struct analysis *analysis, struct tr_sample_queue *queue) {
    for (struct sampler *at = analysis->samplers; at < analysis->samplers + analysis->sampler_count;
         at++) {
        if (at->queue == queue) {
            queue->until_sample =
                (uint64_t)MAX((int64_t)(at->next_at - sampler_total(analysis, at)), 1);
            *at = analysis->samplers[--analysis->sampler_count];
            return;
        }
    }
}

static enum outcome change_analysis(struct thread *thread, enum tr_request request,
                                    void *argument) {
    if (!thread->analysis && !analysis_create(thread))
        return HAS_NO_MEMORY;
    if (request == TR_HOLD_MODEL && !hold_model(thread->analysis, argument))
        return HAS_NO_MEMORY;
    if (request == TR_RELEASE_MODEL)
        release_model(thread->analysis, (uintptr_t)argument);
    if (request == TR_START_SAMPLING)
        start_sampling(thread->analysis, argument);
    if (request == TR_STOP_SAMPLING)
        stop_sampling(thread->analysis, argument);
    countdown_share(thread);
    mode_update_own(thread, true);
    return GOES_ON;
}

static void take_snapshot(struct thread *thread, uint64_t totals[TR_EVENTS]) {
    for (enum tr_event event = 0; event < TR_EVENTS; event++)
        totals[event] = tr_own_total(context_of(thread), event);
    if (thread->analysis && thread->analysis->windows)
        windows_restart(thread->analysis->windows);
    thread->snapshot_pc = thread->pc - MARKER_BYTES;
    thread->snapshot_generation = cache_generation();
}

bool request_serve_read(struct thread *thread) {
    if (thread->reason != REASON_DISPATCH || thread->pc != thread->snapshot_pc ||
        !thread->generation || thread->snapshot_generation != cache_generation() ||
        marker_request(&thread->cpu) != TR_SNAPSHOT)
        return false;
    thread->pc += MARKER_BYTES;
    take_snapshot(thread, (uint64_t *)marker_argument(&thread->cpu));
    return true;
}

enum outcome request_serve(struct thread *thread) {
    ASSERT(engine_is_locked());
    if (client_marker_is_at(thread->pc)) {
        client_request_serve(thread);
        return GOES_ON;
    }
    uint64_t request = marker_request(&thread->cpu), argument = marker_argument(&thread->cpu);
    thread->pc += MARKER_BYTES;
    if (request == TR_HOLD)
        hold(thread, argument);
    if (request == TR_RELEASE && thread->holds > 0 && --thread->holds == 0 && is_in_library())
        return GOES_NATIVE;
    if (request == TR_RELEASE && thread->analysis)
        mode_update_own(thread, false);
    if (request == TR_PAUSE || (request == TR_RESUME && thread->pauses > 0))
        change_pause(thread, request == TR_PAUSE);
    if (request == TR_SNAPSHOT)
        take_snapshot(thread, (uint64_t *)argument);
    if (request == TR_FLUSH_CACHES)
        sweep_models(thread->analysis, &(struct tr_sweep){.flushes = true});
    if (request == TR_POLLUTE_CACHES)
        sweep_models(thread->analysis, &(struct tr_sweep){.pollute_bytes = argument});
    if (request == TR_UNCOUNT && !uncounted_add(*(const struct tr_range *)argument))
        return HAS_NO_MEMORY;
    if (request == TR_CHECK_HANDLERS && is_in_library() && engine.has_native_threads &&
        actions_any_unseen())
        return HAS_UNSEEN_HANDLER;
    if (request >= TR_HOLD_HEAP && request <= TR_RELEASE_HEAP)
        heap_serve(thread, (enum tr_request)request, (struct tr_heap_gauge *)argument);
    if (request == TR_READ_SIBLING)
        siblings_read((struct tr_sibling *)argument);
    if (request == TR_SWEEP_ALL)
        siblings_sweep((const struct tr_sweep *)argument);
    if (request == TR_SWAP_MODELS && thread->analysis && !siblings_swap_models(thread->analysis))
        return HAS_NO_MEMORY;
    if (request == TR_HOLD_MODEL || request == TR_RELEASE_MODEL || request == TR_START_SAMPLING ||
        request == TR_STOP_SAMPLING)
        return change_analysis(thread, (enum tr_request)request, (void *)argument);
    return GOES_ON;
}
