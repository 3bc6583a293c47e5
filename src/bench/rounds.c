#include "bench/rounds.h"

#include "base/error.h"
#include "base/shortage.h"
#include "bench/merge.h"
#include "machine/clock.h"
#include "result/document.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_BUDGET_NS (3 * NS_PER_SECOND) /* for each subject */

enum {
    LEAST_ROUNDS = 2,       /* even past a budget: one run shows no spread */
    ENOUGH_TO_JUDGE = 10,   /* rounds before a tight estimate or the default budget ends them */
    LEAST_TRANSLATED = 3,   /* runs, if their counts agree */
    MOST_COUNTING_RUNS = 10 /* in a pass that is not in every round */
};

/* A subject's part in the benchmark. */
struct entry {
    struct th_run run;        /* this round's, with the figures of all its passes */
    json_t *first_translated; /* counts */
    bool has_regions;
};

struct rounds {
    struct th_runner *runner;
    struct th_noise *noise;
    struct entry *entries;
    size_t *order;
    unsigned short random[3];
    struct th_progress progress;
    uint64_t start_ns, budget_ns, next_look;
    bool has_translated_counts, translated_counts_vary;
};

/* Each order is as likely as any other, whatever came before, so no rhythm in the machine's noise
 * can keep in step with one subject. */
static void shuffle(struct rounds *rounds) {
    for (size_t i = 0; i < rounds->runner->subject_count; i++) {
        size_t place = (size_t)(erand48(rounds->random) * (double)(i + 1));
        rounds->order[i] = rounds->order[place];
        rounds->order[place] = i;
    }
}

static void release(struct th_run *run) {
    json_decref(run->counts);
    json_decref(run->regions);
    *run = (struct th_run){0};
}

/* Differences of under 0.01% could decide nothing. */
static void note_translated(struct rounds *rounds, struct entry *entry, json_t *counts) {
    entry->first_translated = entry->first_translated ?: json_incref(counts);
    const char *event;
    json_t *figure;
    json_object_foreach (counts, event, figure) {
        const json_t *value = json_object_get(figure, "value");
        double first = json_number_value(
            json_object_get(json_object_get(entry->first_translated, event), "value"));
        rounds->has_translated_counts |= json_is_number(value);
        rounds->translated_counts_vary |= fabs(json_number_value(value) - first) > 1e-4 * first;
    }
}

static void take_in(struct rounds *rounds, struct entry *entry, const struct th_pass *pass,
                    const struct th_run *run) {
    if (pass->kind == PASS_TIMED) {
        entry->run = (struct th_run){json_incref(run->counts), json_incref(run->regions),
                                     .calls = run->calls};
        entry->has_regions |= json_array_size(run->regions) > 0;
        th_noise_add_run(rounds->noise, run->noise);
        return;
    }
    if (pass->kind == PASS_TRANSLATED)
        note_translated(rounds, entry, run->counts);
    json_object_update(entry->run.counts, run->counts);
    th_pass_merge_regions(pass, entry->run.regions, run->regions);
}

static bool is_due(const struct rounds *rounds, const struct th_pass *pass,
                   const struct entry *entry) {
    uint64_t round = rounds->progress.round;
    if (pass->kind == PASS_REGIONS)
        return entry->has_regions && round <= MOST_COUNTING_RUNS;
    if (pass->kind == PASS_TRANSLATED && rounds->runner->type->translate_afterwards)
        return false;
    if (pass->kind != PASS_TRANSLATED || round == 1)
        return true;
    return rounds->has_translated_counts &&
           round <= (rounds->translated_counts_vary ? MOST_COUNTING_RUNS : LEAST_TRANSLATED);
}

static uint64_t least_rounds(const struct th_runner *runner) {
    return runner->options.budget_ns ? LEAST_ROUNDS : ENOUGH_TO_JUDGE;
}

static double share_of_budget(const struct rounds *rounds) {
    return (double)(th_system_ns(CLOCK_MONOTONIC) - rounds->start_ns) / (double)rounds->budget_ns;
}

static void show_progress(struct rounds *rounds, size_t place) {
    const struct th_runner *runner = rounds->runner;
    struct th_progress *progress = &rounds->progress;
    if (!runner->show_progress)
        return;
    double done = (double)(progress->round - 1) + (double)place / (double)runner->subject_count;
    double share = runner->options.runs
                       ? done / (double)runner->options.runs
                       : fmin(done / (double)least_rounds(runner), share_of_budget(rounds));
    progress->share = progress->is_warming_up ? 0 : fmin(fmax(progress->share, share), 1);
    runner->show_progress(*progress);
}

static int run_pass(struct rounds *rounds, const struct th_pass *pass) {
    struct th_runner *runner = rounds->runner;
    int status = 0;
    shuffle(rounds);
    for (size_t i = 0; i < runner->subject_count && status == 0; i++) {
        struct entry *entry = &rounds->entries[rounds->order[i]];
        if (!is_due(rounds, pass, entry))
            continue;
        show_progress(rounds, i);
        struct th_run run = {0};
        status = th_shortage() == ENOMEM
                     ? th_shortage_check()
                     : runner->type->run(runner->context, rounds->order[i], pass, &run);
        th_noise_add_unreaped(rounds->noise, run.unreaped_cpu_ns);
        if (status == 0 && !rounds->progress.is_warming_up)
            take_in(rounds, entry, pass, &run);
        release(&run);
    }
    return status;
}

/* A round that was cut short keeps the runs that it has. */
static int run_round(struct rounds *rounds) {
    struct th_runner *runner = rounds->runner;
    int status = 0;
    for (size_t i = 0; i < runner->passes.count && status == 0; i++)
        status = run_pass(rounds, &runner->passes.each[i]);
    json_t *benchmarks = json_object_get(runner->result, "benchmarks");
    for (size_t i = 0; i < runner->subject_count; i++) {
        struct th_run *run = &rounds->entries[i].run;
        if (!run->counts)
            continue;
        int added = th_benchmark_add_run(json_array_get(benchmarks, i),
                                         &(struct th_benchmark_run){.round = rounds->progress.round,
                                                                    .json_counts = run->counts,
                                                                    .regions = run->regions,
                                                                    .calls = run->calls});
        status = status ?: added;
        runner->runs_kept += added == 0;
        release(run);
    }
    return status;
}

/* Stopping as soon as a difference shows would sooner or later find one in any noise. So this asks
 * only how wide the interval is, and less and less often. */
static bool has_enough(struct rounds *rounds) {
    const struct th_runner *runner = rounds->runner;
    uint64_t round = rounds->progress.round;
    if (runner->options.runs)
        return round >= runner->options.runs;
    if (runner->runs_kept + runner->subject_count > MAX_RUNS ||
        (round >= least_rounds(runner) && share_of_budget(rounds) >= 1))
        return true;
    if (round < rounds->next_look)
        return false;
    rounds->next_look = round + round / 4;
    return th_benchmarks_are_tight(runner->result, "wall-time", runner->options.precision);
}

static int run_all(struct rounds *rounds) {
    const struct th_runner *runner = rounds->runner;
    int status = 0;
    rounds->progress.is_warming_up = true;
    while (status == 0 && rounds->progress.round++ < (uint64_t)runner->options.warmup)
        status = run_pass(rounds, &runner->passes.each[0]);
    rounds->progress = (struct th_progress){0};
    rounds->start_ns = th_system_ns(CLOCK_MONOTONIC);
    while (status == 0 && !has_enough(rounds)) {
        rounds->progress.round++;
        status = run_round(rounds);
    }
    return status;
}

int th_rounds_run(struct th_runner *runner, struct th_noise *noise) {
    size_t count = runner->subject_count;
    struct rounds rounds = {.runner = runner,
                            .noise = noise,
                            .entries = calloc(count, sizeof *rounds.entries),
                            .order = calloc(count, sizeof *rounds.order),
                            .budget_ns = runner->options.budget_ns ?: count * DEFAULT_BUDGET_NS,
                            .next_look = ENOUGH_TO_JUDGE};
    memcpy(rounds.random, &runner->seed, sizeof rounds.random);
    int status = rounds.entries && rounds.order ? run_all(&rounds) : FAIL_MEMORY();
    for (size_t i = 0; rounds.entries && i < count; i++)
        json_decref(rounds.entries[i].first_translated);
    free(rounds.entries);
    free(rounds.order);
    return status;
}
