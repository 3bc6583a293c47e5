#include "bench/runner.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/sized.h"
#include "count/sources/meter.h"
#include "machine/clock.h"
#include "result/document.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Merging passes ---- */

/* The program may have asked for events of its own. */
static bool is_of_pass(const struct th_pass *pass, const char *event, const json_t *figure) {
    const char *source = th_json_get_text(figure, "source");
    if (pass->kind == PASS_TRANSLATED && (strcmp(source, th_origin_name(ORIGIN_TRANSLATED)) == 0 ||
                                          strcmp(source, th_origin_name(ORIGIN_MODELLED)) == 0))
        return !th_json_is_under_translation(figure);
    for (size_t i = 0; i < pass->events.count; i++)
        if (strcmp(pass->events.each[i].name, event) == 0)
            return true;
    return false;
}

void th_pass_merge_region(const struct th_pass *pass, json_t *region, const json_t *other) {
    static const char *const keys[] = {"counts", "exclusive", "metrics"};
    for (const char *const *key = keys; region && key < keys + LENGTH(keys); key++) {
        const char *name;
        json_t *figure;
        json_object_foreach (json_object_get(other, *key), name, figure) {
            if (!is_of_pass(pass, name, figure))
                continue;
            if (!json_object_get(region, *key))
                json_object_set_new(region, *key, json_object());
            json_object_set(json_object_get(region, *key), name, figure);
        }
    }
}

void th_pass_merge_regions(const struct th_pass *pass, json_t *regions, const json_t *others) {
    json_auto_t *by_name = json_object();
    for (size_t i = 0; i < json_array_size(others); i++)
        json_object_set(by_name, th_json_get_text(json_array_get(others, i), "name"),
                        json_array_get(others, i));
    for (size_t i = 0; i < json_array_size(regions); i++) {
        json_t *region = json_array_get(regions, i);
        th_pass_merge_region(pass, region,
                             json_object_get(by_name, th_json_get_text(region, "name")));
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
    struct th_run_outcome run; /* this round's, with the figures of all its passes */
    json_t *first_translated;  /* counts */
    bool has_regions;
};

struct rounds {
    struct th_runner *runner;
    struct th_noise_watch *noise;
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

static void release(struct th_run_outcome *run) {
    json_decref(run->counts);
    json_decref(run->regions);
    *run = (struct th_run_outcome){0};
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
                    const struct th_run_outcome *run) {
    if (pass->kind == PASS_TIMED) {
        entry->run = (struct th_run_outcome){json_incref(run->counts), json_incref(run->regions),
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
        struct th_run_outcome run = {0};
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
        struct th_run_outcome *run = &rounds->entries[i].run;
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

/* Does the warm-up and the rounds, and adds each round to the runner's result. */
static int rounds_run(struct th_runner *runner, struct th_noise_watch *noise) {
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

/* ---- The runner ---- */

static int copy_texts(struct th_runner *runner) {
    const char **texts[] = {&runner->options.cache_model, &runner->wanted_conditions.cpus,
                            &runner->wanted_conditions.pause};
    _Static_assert(LENGTH(texts) == LENGTH(runner->texts), "each has a place");
    for (size_t i = 0; i < LENGTH(texts); i++)
        if (*texts[i] && !(*texts[i] = runner->texts[i] = strdup(*texts[i])))
            return FAIL_MEMORY();
    return 0;
}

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
    return th_translate_settle(&options->translate) ?: copy_texts(runner);
}

static int begin(struct th_runner *runner, const struct th_subject_type *type, void *context,
                 const tallyho_bench_options *options) {
    *runner = (struct th_runner){.type = type,
                                 .context = context,
                                 .seed = th_system_ns(CLOCK_REALTIME),
                                 .passes.has_one_native = type->is_repeated_stat};
    return settle_options(runner, options);
}

static int plan(struct th_runner *runner, const struct th_events *events,
                size_t region_event_count) {
    tallyho_counters_options how = {.translate = runner->options.translate,
                                    .cache_model = runner->options.cache_model};
    int status = th_passes_plan(&runner->passes, events, region_event_count, &how);
    if (status < 0)
        return status;
    runner->result = th_document_new(NULL);
    return runner->result ? 0 : FAIL_MEMORY();
}

int th_runner_open(struct th_runner *runner, const struct th_subject_type *type, void *context,
                   const tallyho_bench_options *options) {
    int status =
        begin(runner, type, context, options)
            ?: th_events_add(&runner->events, runner->options.events ?: "instructions", false);
    runner->options.events = NULL;
    size_t asked_count = type->runs_in_children ? runner->events.count : 0;
    return status ?: th_events_add(&runner->events, type->free_events, false)
                  ?: plan(runner, &runner->events, asked_count);
}

int th_runner_open_for(struct th_runner *runner, const struct th_subject_type *type, void *context,
                       const tallyho_bench_options *options, const struct th_events *events,
                       size_t region_event_count) {
    return begin(runner, type, context, options) ?: plan(runner, events, region_event_count);
}

int th_runner_add(struct th_runner *runner, const struct th_benchmark_subject *subject) {
    if (MAX(runner->options.runs, 1) > MAX_RUNS / (runner->subject_count + 1))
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
    status = rounds_run(runner, noise);
    if (runner->type->finish)
        runner->type->finish(runner->context);
    if (runner->type->is_repeated_stat)
        th_noise_report_load(noise, runner->result);
    else
        th_noise_report(noise, runner->result);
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
        json_object_set_new(runner->result, "interrupted", json_true());
    else if (status < 0)
        th_document_warn(runner->result, "the %s stopped early: %s",
                         runner->type->is_repeated_stat ? "runs" : "benchmark", cause);
    else if (runner->options.cache_model && !json_object_get(runner->result, "cache_model"))
        th_document_warn(runner->result,
                         "the cache model had no effect, since no cache event was modelled");
    int finish_status = th_benchmarks_finish(runner->result);
    return status < 0 ? FAIL(-status, "%s", cause) : finish_status;
}

void th_runner_close(struct th_runner *runner) {
    json_decref(runner->result);
    th_passes_free(&runner->passes);
    th_events_free(&runner->events);
    for (size_t i = 0; i < LENGTH(runner->texts); i++)
        free(runner->texts[i]);
}
