/* A thread's models and samplers, and the instrumentation mode that they need. */
#pragma once

#include "core/thread.h"
#include "models/caches.h"
#include "models/call_tree.h"
#include "models/exact.h"
#include "models/predictor.h"

#include <signal.h>

/* --- Sample queues ---------------------------------------------------------------------------- */

/* Hands a thread's samples to the library, with a signal. */

bool queue_is_announcement(const siginfo_t *info);

/* --- A thread's analysis ---------------------------------------------------------------------- */

/* All that a thread has for analysis: its event buffer, its models and its samplers. */

struct sampler {
    struct tr_sampling sampling;
    struct tr_sample_queue *queue; /* NULL for the calling-context tree */
    uint64_t next_at;              /* the total of its event that takes the next sample */
    uint32_t first_new;            /* see queue_add() */
    uint32_t pmu_counter;          /* of the virtual PMU, that gets the samples instead; or 0 */
    bool counts_down;
};

struct analysis {
    uint64_t *buffer;
    bool is_open; /* it may have entries that are yet to be replayed */
    uint64_t pc;  /* of the instruction whose entries are being replayed, if sites are logged */
    struct block_cursor block; /* the same, if blocks are */
    /* A weighed event's total grows only while a sampler needs it. */
    uint64_t totals[TR_EVENTS], published[TR_EVENTS];

    tr_event_set wanted;
    tr_event_set held_for_pmu;
    uint32_t cache_holds, predictor_holds, core_holds;
    struct hierarchy *hierarchy; /* or NULL */
    struct windows *windows;     /* of the model of the core, or NULL */
    struct exact *exact;         /* or NULL */

    size_t sampler_count;
    struct sampler samplers[TR_MAX_SAMPLERS + 1];
    uint64_t handler_ucontext; /* of the signal handler that is taking samples, or 0 */

    uint64_t counted_down;          /* instructions */
    int64_t budgets_given[BUDGETS]; /* as the thread last left the engine with them */
    uint64_t recent_spending[BUDGETS];

    struct predictor predictor;
    struct tree_cache tree;
    struct frames frames;
    uint64_t passed_blocks[(EVENT_BUFFER_BYTES + EVENT_BUFFER_SLACK_BYTES) / sizeof(uint64_t)];
};

/* NULL unless the thread has counted something for an exact profile. */
static inline struct exact *exact_of(const struct thread *thread) {
    return thread->analysis ? thread->analysis->exact : NULL;
}

/* Gives the thread one, with what the control segment asks for. False without memory. */
bool analysis_create(struct thread *thread);

/* Frees the one that the thread has, or that an earlier thread left in its context. */
void analysis_free(struct thread *thread);

/* In the child of a fork, which goes on with its parent's caches and frames. */
void analysis_inherit(struct thread *child);

/* What it would model if it were asked for that: a thread's models all have one shape. */
struct tr_geometry analysis_geometry(const struct analysis *analysis,
                                     const struct tr_geometry *wanted);

/* Models these events too, in caches of this shape unless it has some. False without memory. */
bool analysis_model(struct analysis *analysis, tr_event_set wanted,
                    const struct tr_geometry *geometry);

/* `until_sample` is 0 for a whole period. */
void analysis_add_sampler(struct analysis *analysis, const struct tr_sampling *sampling,
                          struct tr_sample_queue *queue, uint64_t until_sample);

/* With instructions and a long period, translated code need not log: it only counts down. */
bool sampling_counts_down(const struct tr_sampling *sampling);

static inline uint64_t sampler_total(const struct analysis *analysis,
                                     const struct sampler *sampler) {
    return sampler->counts_down ? analysis->counted_down
                                : tr_sum_of(sampler->sampling.event, analysis->totals);
}

void sampler_take(struct analysis *analysis, struct sampler *sampler,
                  const struct tr_sample *sample);

/* --- Counting down to a sample ---------------------------------------------------------------- */

/* Sampling every Nth instruction without logging events. One counter would make each block wait
 * for the last, so the instructions until the next sample are shared out among several budgets. A
 * block that finds its own spent comes here, where what is left is shared out again. */

/* Whether a trace could hold the next sample, so that the thread must not be sent to one. */
bool countdown_is_near(const struct thread *thread);

/* Call it after a change to the samplers, or to whether the thread is paused. */
void countdown_share(struct thread *thread);

/* Brings the thread back to the engine after the block whose budget has just expired. */
void countdown_expire_soon(struct thread *thread);

/* --- The instrumentation mode ----------------------------------------------------------------- */

/* What translated code must do for the models and samplers that are in
 * use. */

/* Works out engine.mode from the control segment and the threads, and flushes code that was made
 * for another. Call it under the lock. */
void mode_update(void);

/* The same, after a change to the calling thread's analysis. A sampler stops and starts often, and
 * keeping its old mode then saves two flushes. */
void mode_update_own(struct thread *thread, bool keeps_old);

/* --- Catching up ------------------------------------------------------------------------------ */

/* What a thread that logs does whenever it comes to the engine. */

/* Whether the thread may have come only because a check at the start of a block has sent it. */
bool analysis_is_routine(const struct thread *thread);

/* Brings its models, samples and counts up to date. Call it without the lock. False without memory.
 */
bool analysis_catch_up(struct thread *thread, bool has_registers);

/* For a thread that has caught up, and may be killed before it runs again. If it does run, its next
 * block brings it back to the engine. */
void analysis_close_buffer(struct thread *thread);

/* Sends the library's signal if samples await it. Where that would be awkward, the other brings the
 * thread back at its next block. */
void analysis_announce(struct thread *thread);
void analysis_announce_later(struct thread *thread);
