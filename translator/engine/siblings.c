#include "siblings.h"

#include "cache.h"
#include "totals.h"
#include "trace/tracer.h"
#include "trace/visit.h"

#include <linux/futex.h>
#include <sys/mman.h>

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

void siblings_read(struct tr_sibling *sibling) {
    if (!baselines)
        return;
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

static bool must_stop_others(void) {
    return !is_in_library() && logs_all_blocks();
}

void siblings_stop(struct thread *thread) {
    if (!must_stop_others() || !mark_others(thread, true))
        return;
    cache_flush();
    cache_await_leavers();
}

void siblings_resume(struct thread *thread) {
    if (must_stop_others())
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

/* Threads set up their models and replay without the lock. One that is replaying meanwhile keeps a
 * few more lines, and comes to no other harm. */
void siblings_sweep(const struct tr_sweep *sweep) {
    for (const struct thread *thread = engine.threads; thread; thread = thread->next) {
        const struct analysis *analysis = __atomic_load_n(&thread->analysis, __ATOMIC_ACQUIRE);
        struct hierarchy *hierarchy =
            analysis ? __atomic_load_n(&analysis->hierarchy, __ATOMIC_ACQUIRE) : NULL;
        if (hierarchy && sweep->flushes)
            hierarchy_flush(hierarchy);
        if (hierarchy)
            hierarchy_pollute(hierarchy, sweep->pollute_bytes);
    }
}

static void swap_predictors(struct predictor *one, struct predictor *other) {
    for (char *a = (char *)one, *b = (char *)other; a < (char *)(one + 1); a++, b++) {
        char kept = *a;
        *a = *b;
        *b = kept;
    }
}

/* The spare models are those of an analysis that has no thread. */
bool siblings_swap_models(struct analysis *analysis) {
    static struct analysis *spare;
    spare = spare ?: map_pages(0, sizeof *spare, PROT_READ | PROT_WRITE);
    uint32_t wanted = engine.control->wanted;
    if (!spare || !analysis_model(spare, wanted, &engine.control->geometry))
        return false;
    if (wanted & TR_BRANCH_MISSES)
        swap_predictors(&spare->predictor, &analysis->predictor);
    if (wanted & TR_CACHE_EVENTS) {
        struct hierarchy *kept = spare->hierarchy;
        spare->hierarchy = analysis->hierarchy;
        analysis->hierarchy = kept;
        hierarchy_prepare(kept, analysis->wanted); /* the thread's own sets may want more */
    }
    return true;
}
