/* The runner behind every benchmark, and the order of its runs. */
#pragma once

#include "bench/noise.h"
#include "bench/passes.h"
#include "result/result.h"

/* ---- Merging passes ----
 * These give a timed run the figures that another pass is there for, as copies in `arena`. The
 * calls and times of its regions stay as they are. */

/* Its counts, its regions and the groups of a JVM's threads. */
void th_pass_merge_run(struct th_arena *arena, const struct th_pass *pass, struct th_run *run,
                       const struct th_run *other);

/* By name. */
void th_pass_merge_regions(struct th_arena *arena, const struct th_pass *pass,
                           struct th_regions regions, struct th_regions others);

/* Either may be NULL. */
void th_pass_merge_region(struct th_arena *arena, const struct th_pass *pass,
                          struct th_region *region, const struct th_region *other);

/* Makes each of the pass's events unavailable among `counts`. The pass may be NULL. */
void th_pass_give_up(struct th_arena *arena, const struct th_pass *pass, struct th_figures *counts,
                     const char *reason);

/* ---- The runner ----
 * Warm-up, and then rounds in which each subject runs once in
 * each pass, in a random order, until there are enough. */

enum { MAX_RUNS = 100000 }; /* of all subjects together */

/* What one run gave. */
struct th_run_outcome {
    struct th_arena *arena; /* the runner's, for `figures`; it is emptied after each round */
    struct th_run figures;  /* without counts, the run is not kept */
    struct th_run_noise noise;
    uint64_t unreaped_cpu_ns;
};

struct th_progress {
    bool is_warming_up, is_translating; /* the second is for runs that are made afterwards */
    uint64_t round;                     /* from 1 */
    double share;                       /* of the whole, at least */
};

/* A kind of subject: commands, or functions. */
struct th_subject_type {
    const char *free_events; /* those that cost nothing, and are in every result */
    bool runs_in_children;   /* which have to take on the conditions themselves */
    /* All native events are counted in the timed runs, and the user has no conditions to set. */
    bool is_repeated_stat;

    /* Runs that subject once, counting the pass's events, and calls tallyho_conditions_prepare()
     * just before. A failure ends the benchmark; -EINTR marks it as interrupted. */
    int (*run)(void *context, size_t subject, const struct th_pass *pass,
               struct th_run_outcome *run);

    /* Ends what the runs have shared, after the last one, even if that failed. May be NULL. */
    void (*finish)(void *context);

    /* Makes the translated pass for all the runs in the result, once those have succeeded and been
     * finished. NULL leaves that pass to the rounds. */
    int (*translate_afterwards)(void *context, const struct th_pass *pass);
};

struct th_runner {
    const struct th_subject_type *type;
    void *context;

    /* These may be set after open. */
    void (*show_progress)(struct th_progress progress); /* before each run */
    /* If this is set, the subjects do not take turns. Each has all its runs after a call of it. */
    int (*turn_to)(struct th_runner *runner, size_t subject);
    uint64_t least_runs, most_runs; /* of each subject, where their number is not fixed; or 0 */
    uint64_t seed;                  /* of the order of the runs */

    tallyho_bench_options options; /* without defaults left to fill in, but for the budget */
    tallyho_conditions_options wanted_conditions;
    tallyho_conditions *conditions; /* while it runs */
    struct th_events events;
    struct th_passes passes;
    struct th_result *result;
    size_t subject_count;
    uint64_t runs_kept;
};

/* `options` is copied, and may be NULL. Close the runner even if this fails. */
int th_runner_open(struct th_runner *runner, const struct th_subject_type *type, void *context,
                   const tallyho_bench_options *options);

/* The same with all of its events given, of which regions count the first so many. */
int th_runner_open_for(struct th_runner *runner, const struct th_subject_type *type, void *context,
                       const tallyho_bench_options *options, const struct th_events *events,
                       size_t region_event_count);

/* Subjects are numbered from 0. */
int th_runner_add(struct th_runner *runner, const struct th_benchmark *subject);

/* Call it once. Even after a failure, `result` has the runs so far, with their statistics. */
int th_runner_run(struct th_runner *runner);

/* A zeroed one is fine. */
void th_runner_close(struct th_runner *runner);
