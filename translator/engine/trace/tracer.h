/* All that a thread has for analysis: its event buffer, its models and its samplers. */
#pragma once

#include "trace/hierarchy.h"
#include "trace/ledger.h"
#include "trace/predictor.h"

struct sampler {
    struct tr_sampling sampling;
    struct tr_sample_queue *queue; /* NULL for the calling-context tree */
    uint64_t next_at;              /* the total of its event that takes the next sample */
    uint32_t first_new;            /* see queue_add() */
    bool counts_down;
};

struct analysis {
    uint64_t *buffer;
    bool is_open; /* it may have entries that are yet to be replayed */
    uint64_t pc;  /* of the instruction whose entries are being replayed, if sites are logged */
    /* A weighed event's total grows only while a sampler needs it. */
    uint64_t totals[TR_EVENTS], published[TR_EVENTS];

    uint32_t wanted, cache_holds, predictor_holds;
    struct hierarchy *hierarchy; /* or NULL */

    size_t sampler_count;
    struct sampler samplers[TR_MAX_SAMPLERS + 1];
    uint64_t handler_ucontext; /* of the signal handler that is taking samples, or 0 */

    uint64_t counted_down;          /* instructions */
    int64_t budgets_given[BUDGETS]; /* as the thread last left the engine with them */
    uint64_t recent_spending[BUDGETS];

    struct predictor predictor;
    struct tree_cache tree;
    struct frames frames;
};

/* Gives the thread one, with what the control segment asks for. False without memory. */
bool analysis_create(struct thread *thread);

/* Tells the host whether the thread's models and samples would be short if it were killed. */
void analysis_set_open(struct thread *thread, bool is_open);

/* Frees the one that the thread has, or that an earlier thread left on its context. */
void analysis_free(struct thread *thread);

/* In the child of a fork, which goes on with its parent's caches and frames. */
void analysis_inherit(struct thread *child);

/* Models these events too, in caches of this shape unless it has some. False without memory. */
bool analysis_model(struct analysis *analysis, uint32_t wanted, const struct tr_geometry *geometry);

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
