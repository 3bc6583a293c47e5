#include "bench/runner.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/sized.h"
#include "count/sources/meter.h"
#include "machine/clock.h"
#include "result/benchmarks.h"
#include "result/fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Merging passes ---- */

/* The program may have asked for events of its own. */
static bool is_of_pass(const struct th_pass *pass, const struct th_figure *figure) {
    if (pass->kind == PASS_TRANSLATED && th_origin_is_translator(figure->source))
        return !figure->under_translation;
    for (size_t i = 0; i < pass->events.count; i++)
        if (strcmp(pass->events.each[i].name, figure->name) == 0)
            return true;
    return false;
}

/* Takes those of the pass, or all if that is NULL. The list becomes a new one, since a region's
 * counts and its exclusive counts may share theirs. */
static void merge_figures(struct th_arena *arena, const struct th_pass *pass,
                          struct th_figures *figures, struct th_figures others) {
    struct th_figures merged = {figures->at, figures->count, .room = 0};
    FOR_EACH (other, others) {
        if (pass && !is_of_pass(pass, other))
            continue;
        struct th_figure *copy = th_record_copy(arena, &th_figure_shape, other);
        if (!copy || !TH_RESERVE(arena, merged, figures->count + others.count))
            return;
        copy->name = th_text(arena, other->name);
        th_figures_set(arena, &merged, *copy);
    }
    *figures = merged;
}

void th_pass_merge_region(struct th_arena *arena, const struct th_pass *pass,
                          struct th_region *region, const struct th_region *other) {
    if (!region || !other)
        return;
    merge_figures(arena, pass, &region->counts, other->counts);
    merge_figures(arena, pass, &region->exclusive, other->exclusive);
    merge_figures(arena, pass, &region->metrics, other->metrics);
}

void th_pass_merge_regions(struct th_arena *arena, const struct th_pass *pass,
                           struct th_regions regions, struct th_regions others) {
    struct th_text_index names = th_regions_index(others);
    FOR_EACH (region, regions)
        th_pass_merge_region(arena, pass, region, th_regions_find(others, &names, region->name));
    th_text_index_free(&names);
}

void th_pass_merge_run(struct th_arena *arena, const struct th_pass *pass, struct th_run *run,
                       const struct th_run *other) {
    merge_figures(arena, NULL, &run->counts, other->counts);
    th_pass_merge_regions(arena, pass, run->regions, other->regions);
    FOR_EACH (group, run->jvm) {
        const struct th_jvm_threads *same = TH_FIND(other->jvm, group->name);
        if (same)
            merge_figures(arena, NULL, &group->counts, same->counts);
    }
}

void th_pass_give_up(struct th_arena *arena, const struct th_pass *pass, struct th_figures *counts,
                     const char *reason) {
    for (size_t i = 0; pass && i < pass->events.count; i++) {
        const struct th_event *event = &pass->events.each[i];
        struct th_count count = {event->name, reason, ORIGIN_UNAVAILABLE, .unit = event->unit};
        th_figures_set(arena, counts, th_figure_of_count(arena, &count));
    }
}

/* ---- Rounds ----
 * The order of a benchmark's runs, and when they stop. */

#define DEFAULT_BUDGET_NS (3 * NS_PER_SECOND) /* for each subject */

enum {
    LEAST_ROUNDS = 2,       /* even past a budget: one run shows no spread */
    ENOUGH_TO_JUDGE = 10,   /* rounds before a tight estimate or the default budget ends them */
    LEAST_TRANSLATED = 3,   /* runs, if their counts agree */
    MOST_COUNTING_RUNS = 10 /* in a pass that is not in every round */
};

/* A subject's part in the benchmark. */
struct entry {
    struct th_run run; /* this round's, with the figures of all its passes */
    struct th_figures first_translated;
    bool has_regions;
};

struct rounds {
    struct th_runner *runner;
    struct th_noise_watch *noise;
    struct entry *entries;
    struct th_arena of_round, of_all;
    size_t first, count; /* the subjects that take turns */
    size_t *order;
    unsigned short random[3];
    struct th_progress progress;
    uint64_t start_ns, budget_ns, next_look;
    bool has_translated_counts, translated_counts_vary;
};

/* Each order is as likely as any other, whatever came before, so no rhythm in the machine's noise
 * can keep in step with one subject. */
static void shuffle(struct rounds *rounds) {
    for (size_t i = 0; i < rounds->count; i++) {
        size_t place = (size_t)(erand48(rounds->random) * (double)(i + 1));
        rounds->order[i] = rounds->order[place];
        rounds->order[place] = rounds->first + i;
    }
}

/* Differences of under 0.01% could decide nothing. */
static void note_translated(struct rounds *rounds, struct entry *entry, struct th_figures counts) {
    if (!entry->first_translated.at)
        merge_figures(&rounds->of_all, NULL, &entry->first_translated, counts);
    FOR_EACH (figure, counts) {
        double first = th_real_in(entry->first_translated, figure->name);
        rounds->has_translated_counts |= th_is_known(figure->value);
        rounds->translated_counts_vary |= fabs(th_real_of(figure->value) - first) > 1e-4 * first;
    }
}

static void take_in(struct rounds *rounds, struct entry *entry, const struct th_pass *pass,
                    const struct th_run_outcome *run) {
    if (pass->kind == PASS_TIMED) {
        entry->run = run->figures;
        if (rounds->count == rounds->runner->subject_count) /* else no two runs are a pair */
            entry->run.round = th_whole(rounds->progress.round);
        entry->has_regions |= run->figures.regions.count > 0;
        th_noise_add_run(rounds->noise, run->noise);
        return;
    }
    if (pass->kind == PASS_TRANSLATED)
        note_translated(rounds, entry, run->figures.counts);
    if (entry->run.counts.at)
        th_pass_merge_run(&rounds->of_round, pass, &entry->run, &run->figures);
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
    return runner->least_runs ?: runner->options.budget_ns ? LEAST_ROUNDS : ENOUGH_TO_JUDGE;
}

static double share_of_budget(const struct rounds *rounds) {
    return (double)(th_system_ns(CLOCK_MONOTONIC) - rounds->start_ns) / (double)rounds->budget_ns;
}

static void show_progress(struct rounds *rounds, size_t place) {
    const struct th_runner *runner = rounds->runner;
    struct th_progress *progress = &rounds->progress;
    if (!runner->show_progress)
        return;
    double done = (double)(progress->round - 1) + (double)place / (double)rounds->count;
    double share = runner->options.runs
                       ? done / (double)runner->options.runs
                       : fmin(done / (double)least_rounds(runner), share_of_budget(rounds));
    progress->share = progress->is_warming_up ? 0 : fmin(fmax(progress->share, share), 1);
    struct th_progress whole = *progress;
    whole.share = ((double)rounds->first + progress->share * (double)rounds->count) /
                  (double)runner->subject_count;
    runner->show_progress(whole);
}

static int run_pass(struct rounds *rounds, const struct th_pass *pass) {
    struct th_runner *runner = rounds->runner;
    int status = 0;
    shuffle(rounds);
    for (size_t i = 0; i < rounds->count && status == 0; i++) {
        struct entry *entry = &rounds->entries[rounds->order[i]];
        if (!is_due(rounds, pass, entry))
            continue;
        show_progress(rounds, i);
        struct th_run_outcome run = {.arena = &rounds->of_round};
        status =
            th_memory_check() ?: runner->type->run(runner->context, rounds->order[i], pass, &run);
        th_noise_add_unreaped(rounds->noise, run.unreaped_cpu_ns);
        if (status == 0 && !rounds->progress.is_warming_up)
            take_in(rounds, entry, pass, &run);
    }
    return status;
}

/* A round that was cut short keeps the runs that it has. */
static int run_round(struct rounds *rounds) {
    struct th_runner *runner = rounds->runner;
    int status = 0;
    for (size_t i = 0; i < runner->passes.count && status == 0; i++)
        status = run_pass(rounds, &runner->passes.each[i]);
    for (size_t i = 0; i < runner->subject_count; i++) {
        struct th_run *run = &rounds->entries[i].run;
        if (run->counts.at && th_benchmark_add_run(runner->result, i, run))
            runner->runs_kept++;
        else if (run->counts.at)
            status = status ?: FAIL_MEMORY();
        *run = (struct th_run){0};
    }
    th_arena_free(&rounds->of_round);
    return status;
}

/* Stopping as soon as a difference shows would sooner or later find one in any noise. So this asks
 * only how wide the interval is, and less and less often. */
static bool has_enough(struct rounds *rounds) {
    const struct th_runner *runner = rounds->runner;
    uint64_t round = rounds->progress.round;
    if (runner->options.runs)
        return round >= runner->options.runs;
    if (round >= MIN(runner->most_runs ?: MAX_RUNS, MAX_RUNS / runner->subject_count) ||
        (round >= least_rounds(runner) && share_of_budget(rounds) >= 1))
        return true;
    if (round < MAX(rounds->next_look, runner->least_runs))
        return false;
    rounds->next_look = round + round / 4;
    struct th_benchmarks these = {runner->result->benchmarks.at + rounds->first,
                                  .count = (uint32_t)rounds->count};
    return th_benchmarks_are_tight(these, "wall-time", runner->options.precision);
}

static int run_all(struct rounds *rounds) {
    const struct th_runner *runner = rounds->runner;
    int status = 0;
    rounds->progress.is_warming_up = true;
    while (status == 0 && rounds->progress.round++ < (uint64_t)runner->options.warmup) {
        status = run_pass(rounds, &runner->passes.each[0]);
        th_arena_free(&rounds->of_round);
    }
    rounds->progress = (struct th_progress){0};
    rounds->start_ns = th_system_ns(CLOCK_MONOTONIC);
    while (status == 0 && !has_enough(rounds)) {
        rounds->progress.round++;
        status = run_round(rounds);
    }
    return status;
}

/* Does the warm-up and the rounds, and adds each round to the runner's result. */
static int rounds_run(struct th_runner *runner, struct th_noise_watch *noise, size_t first,
                      size_t count) {
    uint64_t all_ns = runner->options.budget_ns ?: runner->subject_count * DEFAULT_BUDGET_NS;
    struct rounds rounds = {.runner = runner,
                            .noise = noise,
                            .entries = calloc(runner->subject_count, sizeof *rounds.entries),
                            .first = first,
                            .count = count,
                            .order = calloc(count, sizeof *rounds.order),
                            .budget_ns = MAX(all_ns / (runner->subject_count / count), 1),
                            .next_look = ENOUGH_TO_JUDGE};
    memcpy(rounds.random, &runner->seed, sizeof rounds.random);
    int status = rounds.entries && rounds.order ? run_all(&rounds) : FAIL_MEMORY();
    th_arena_free(&rounds.of_all);
    free(rounds.entries);
    free(rounds.order);
    return status;
}

/* ---- The runner ---- */

static int settle_options(struct th_runner *runner, const tallyho_bench_options *given) {
    tallyho_bench_options *options = &runner->options;
    tallyho_conditions_options *conditions = &runner->wanted_conditions;
    int status = th_sized_import(options, sizeof *options, given)
                     ?: th_sized_import(conditions, sizeof *conditions, options->conditions);
    if (status < 0)
        return status;
    if (!(options->precision >= 0 && options->precision < 1))
        return FAIL(EINVAL, "the precision is %g, and must be a share such as 0.01",
                    options->precision);
    conditions->size = sizeof *conditions;
    options->conditions = conditions;
    options->precision = options->precision > 0 ? options->precision : 0.01;
    options->warmup = options->warmup ? MAX(options->warmup, 0) : 1;
    struct th_arena *arena = &runner->result->arena;
    options->cache_model = th_text(arena, options->cache_model);
    conditions->cpus = th_text(arena, conditions->cpus);
    conditions->pause = th_text(arena, conditions->pause);
    return th_translate_settle(&options->translate);
}

static int begin(struct th_runner *runner, const struct th_subject_type *type, void *context,
                 const tallyho_bench_options *options) {
    *runner = (struct th_runner){.type = type,
                                 .context = context,
                                 .seed = th_system_ns(CLOCK_REALTIME),
                                 .passes.has_one_native = type->is_repeated_stat};
    if (!(runner->result = malloc(sizeof *runner->result)))
        return FAIL_MEMORY();
    th_result_open(runner->result, NULL);
    return settle_options(runner, options);
}

static int plan(struct th_runner *runner, const struct th_events *events,
                size_t region_event_count) {
    tallyho_counters_options how = {.translate = runner->options.translate,
                                    .cache_model = runner->options.cache_model};
    return th_passes_plan(&runner->passes, events, region_event_count, &how);
}

/* It comes first among the free events. So in a result those before it are the ones that the user
 * named, which the brief tables always show. */
static void leave_out_wall_time(struct th_events *events) {
    size_t kept = 0;
    for (size_t i = 0; i < events->count; i++)
        if (strcmp(events->each[i].name, "wall-time") != 0)
            events->each[kept++] = events->each[i];
    events->count = kept;
}

int th_runner_open(struct th_runner *runner, const struct th_subject_type *type, void *context,
                   const tallyho_bench_options *options) {
    int status =
        begin(runner, type, context, options)
            ?: th_events_add(&runner->events, runner->options.events ?: "instructions", false);
    if (status == 0 && th_passes_model_stalls(&runner->events, &runner->options))
        status = th_events_add(&runner->events, "cycles-modelled", false);
    runner->options.events = NULL;
    leave_out_wall_time(&runner->events);
    size_t asked_count = type->runs_in_children ? runner->events.count : 0;
    return status ?: th_events_add(&runner->events, type->free_events, false)
                  ?: plan(runner, &runner->events, asked_count);
}

int th_runner_open_for(struct th_runner *runner, const struct th_subject_type *type, void *context,
                       const tallyho_bench_options *options, const struct th_events *events,
                       size_t region_event_count) {
    return begin(runner, type, context, options) ?: plan(runner, events, region_event_count);
}

int th_runner_add(struct th_runner *runner, const struct th_benchmark *subject) {
    if (MAX(runner->options.runs ?: runner->least_runs, 1) > MAX_RUNS / (runner->subject_count + 1))
        return FAIL(E2BIG, "a benchmark holds at most %d runs in all; ask for fewer", MAX_RUNS);
    if (!th_benchmark_add(runner->result, subject))
        return FAIL_MEMORY();
    runner->subject_count++;
    return 0;
}

static int run_in_conditions(struct th_runner *runner) {
    struct th_noise_watch *noise;
    int status = th_noise_open(&noise, runner->conditions);
    if (status < 0)
        return status;
    if (!runner->turn_to)
        status = rounds_run(runner, noise, 0, runner->subject_count);
    for (size_t i = 0; runner->turn_to && i < runner->subject_count && status == 0; i++)
        status = runner->turn_to(runner, i) ?: rounds_run(runner, noise, i, 1);
    if (runner->type->finish)
        runner->type->finish(runner->context);
    (runner->type->is_repeated_stat ? th_noise_report_load : th_noise_report)(noise,
                                                                              runner->result);
    th_noise_close(noise);
    const struct th_pass *translated = th_passes_translated(&runner->passes);
    if (status == 0 && translated && runner->type->translate_afterwards)
        status = runner->type->translate_afterwards(runner->context, translated);
    return status;
}

int th_runner_run(struct th_runner *runner) {
    const tallyho_conditions_options *wanted = &runner->wanted_conditions;
    int status = runner->type->runs_in_children
                     ? th_conditions_enter_for_children(&runner->conditions, wanted)
                     : tallyho_conditions_enter(&runner->conditions, wanted);
    status = status ?: run_in_conditions(runner);
    char cause[1024]; /* what follows may set the error's text without failing */
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    tallyho_conditions_leave(runner->conditions);
    runner->conditions = NULL;
    if (status == -EINTR)
        runner->result->interrupted = true;
    else if (status < 0)
        th_result_warn(runner->result, "the %s stopped early: %s",
                       runner->type->is_repeated_stat ? "runs" : "benchmark", cause);
    else if (runner->options.cache_model && !runner->result->cache_model)
        th_result_warn(runner->result,
                       "the cache model had no effect, since no cache event was modelled");
    th_benchmarks_finish(runner->result);
    if (status < 0)
        return FAIL(-status, "%s", cause);
    return th_memory_check();
}

void th_runner_close(struct th_runner *runner) {
    if (runner->result)
        th_result_close(runner->result);
    free(runner->result);
    th_passes_free(&runner->passes);
    th_events_free(&runner->events);
}
