#include "bench/repeats.h"

#include "base/error.h"
#include "count/sources/meter.h"
#include "regions/host.h"
#include "result/benchmarks.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static struct th_benchmark *benchmark_of(const struct th_repeats *repeats) {
    return &repeats->commands.runner.result->benchmarks.at[0];
}

static uint64_t wall_ns_of(struct th_figures counts) {
    return th_whole_of(th_value_in(counts, "wall-time"));
}

static void copy_regions(struct th_repeats *repeats, struct th_snapshot *snapshot) {
    const struct th_children *children = &repeats->commands.children;
    struct th_result *result = repeats->commands.runner.result;
    if (th_host_copy(&repeats->commands.host, snapshot, result, children->command.pid,
                     children->end.ticks) < 0)
        th_result_warn(result, "%s", tallyho_error());
}

/* A timeline makes a snapshot large, so when there are many the quickest and the slowest go. */
static void keep_regions(struct th_repeats *repeats, uint64_t wall_ns) {
    struct th_timed_regions *timed = repeats->timed;
    if (repeats->timed_count == MOST_KEPT_SNAPSHOTS) {
        th_snapshot_free(&timed[0].snapshot);
        th_snapshot_free(&timed[MOST_KEPT_SNAPSHOTS - 1].snapshot);
        repeats->timed_count -= 2;
        memmove(timed, timed + 1, repeats->timed_count * sizeof *timed);
    }
    size_t place = repeats->timed_count++;
    for (; place > 0 && timed[place - 1].wall_ns > wall_ns; place--)
        timed[place] = timed[place - 1];
    timed[place] = (struct th_timed_regions){.wall_ns = wall_ns};
    copy_regions(repeats, &timed[place].snapshot);
}

static bool ended_as_first(const struct th_repeats *repeats) {
    return repeats->commands.children.command.ending.status == repeats->first.status;
}

/* Of the latest run. The translated one has no `cpu-time` among its counts. */
static uint64_t reaped_cpu_ns(const struct th_repeats *repeats) {
    const struct rusage *usage = &repeats->commands.children.command.reaped;
    return th_timeval_ns(usage->ru_utime) + th_timeval_ns(usage->ru_stime);
}

static int run_once(struct th_repeats *repeats, const struct th_pass *pass,
                    struct th_run_outcome *run) {
    int status = th_command_subjects.run(&repeats->commands, 0, pass, run);
    struct th_exit ending = repeats->commands.children.command.ending;
    if (status == 0 && repeats->commands.runner.runs_kept == 0)
        repeats->first = ending;
    if (status == 0 && th_repeats_exit_status(repeats) == 0)
        repeats->failed = ending;
    return status;
}

/* ---- The native runs ---- */

/* A run that ends in another way has done other work, as when the first one removed its input. */
static void stop_early(struct th_repeats *repeats, struct th_run_outcome *run) {
    struct th_runner *runner = &repeats->commands.runner;
    th_result_warn(runner->result,
                   "the runs were stopped, since run %" PRIu64 " ended with status %d and the "
                   "first with %d; the figures are of the runs before it",
                   runner->runs_kept + 1, repeats->commands.children.command.ending.status,
                   repeats->first.status);
    repeats->has_stopped = true;
    runner->options.runs = runner->runs_kept;
    run->figures = (struct th_run){0};
}

static int run_natively(void *context, size_t subject, const struct th_pass *pass,
                        struct th_run_outcome *run) {
    struct th_repeats *repeats = context;
    (void)subject;
    int status = run_once(repeats, pass, run);
    if (status < 0)
        return status;
    if (!ended_as_first(repeats)) {
        stop_early(repeats, run);
        return 0;
    }
    repeats->least_cpu_ns = MIN(repeats->least_cpu_ns, reaped_cpu_ns(repeats));
    keep_regions(repeats, wall_ns_of(run->figures.counts));
    return 0;
}

/* The program may have asked for events of its own. */
static void finish_native_runs(void *context) {
    struct th_repeats *repeats = context;
    struct th_runner *runner = &repeats->commands.runner;
    if (runner->options.translate != TALLYHO_TRANSLATE_NEVER && repeats->timed_count > 0 &&
        th_counted_run_is_wanted(&repeats->timed[0].snapshot))
        th_passes_ensure_translated(&runner->passes);
}

/* ---- The translated run ---- */

static void give_up_counts(const struct th_repeats *repeats, const struct th_pass *pass,
                           const char *reason) {
    th_pass_give_up(&repeats->commands.runner.result->arena, pass, &benchmark_of(repeats)->counts,
                    reason);
}

/* Translation never speeds a program up, so a run that took far less time found less to do, as a
 * second `make` does. Returns NULL if the counts go with the native times. */
static const char *why_unlike(const struct th_repeats *repeats) {
    if (!ended_as_first(repeats))
        return "the translated run ended with another status than the native runs, so it did "
               "other work; make each run do the same";
    if (reaped_cpu_ns(repeats) < repeats->least_cpu_ns / 4)
        return "the translated run did far less work than the native runs; make each run do the "
               "same";
    return NULL;
}

/* The same for a program that works until a deadline. Its other regions keep their counts. */
static const char *why_regions_unlike(struct th_repeats *repeats) {
    struct th_timed_regions *median = &repeats->timed[(repeats->timed_count - 1) / 2];
    uint64_t ticks = th_counted_run_unlike_ticks(&median->snapshot, &repeats->counted);
    if (tallyho_clock_ticks_to_ns(ticks) > median->wall_ns / 10)
        return "the translated run called its regions more or less often than the native runs; "
               "make each run do the same work";
    return NULL;
}

static int run_translated(void *context, const struct th_pass *pass) {
    struct th_repeats *repeats = context;
    struct th_run_outcome run = {.arena = &repeats->commands.runner.result->arena};
    if (repeats->has_stopped)
        return 0;
    int status = run_once(repeats, pass, &run);
    const char *reason = status == 0 ? why_unlike(repeats) : NULL;
    if (status == 0 && !reason) {
        copy_regions(repeats, &repeats->counted);
        reason = why_regions_unlike(repeats);
    }
    if (reason)
        give_up_counts(repeats, pass, reason);
    else if (status == 0)
        FOR_EACH (figure, run.figures.counts)
            th_figures_set(run.arena, &benchmark_of(repeats)->counts, *figure);
    return status;
}

static const struct th_subject_type repeated_command = {
    .runs_in_children = true,
    .is_repeated_stat = true,
    .run = run_natively,
    .finish = finish_native_runs,
    .translate_afterwards = run_translated,
};

/* ---- The result ---- */

/* In the order in which they were asked for, and whole, as the counts of one run are. */
static struct th_figures whole_counts(struct th_arena *arena, struct th_figures medians,
                                      const struct th_events *events) {
    struct th_figures counts = {0};
    TH_RESERVE(arena, counts, events->count);
    for (size_t i = 0; i < events->count; i++) {
        const struct th_figure *median = TH_FIND(medians, events->each[i].name);
        if (median)
            TH_APPEND(arena, counts, *median);
    }
    FOR_EACH (figure, counts)
        if (figure->value.kind == NUMBER_REAL)
            figure->value = th_number(round(figure->value.real));
    return counts;
}

/* The regions of one run add up, which those of several would not. */
static void add_regions(struct th_repeats *repeats, struct th_result *result) {
    uint64_t median_ns = wall_ns_of(result->counts);
    size_t chosen = repeats->timed_count - 1;
    while (chosen > 0 && repeats->timed[chosen].wall_ns > median_ns)
        chosen--;
    struct th_snapshot *snapshot = &repeats->timed[chosen].snapshot;
    th_counted_run_join(snapshot, &repeats->counted);
    if (snapshot->has_stores || snapshot->is_incomplete)
        th_regions_add_to(result, snapshot);
}

static void add_region_statistics(struct th_regions regions, struct th_regions summaries) {
    struct th_text_index names = th_regions_index(summaries);
    FOR_EACH (region, regions) {
        const struct th_region *summary = th_regions_find(summaries, &names, region->name);
        if (summary)
            region->statistics = summary->statistics;
    }
    th_text_index_free(&names);
}

/* Moves the one benchmark's figures to the top of the result. */
static void reshape(struct th_repeats *repeats, const struct th_events *events) {
    struct th_result *result = repeats->commands.runner.result;
    const struct th_pass *translated = th_passes_translated(&repeats->commands.runner.passes);
    const struct th_benchmark *benchmark = benchmark_of(repeats);
    if (translated && translated->events.count > 0 &&
        !TH_FIND(benchmark->counts, translated->events.each->name))
        give_up_counts(repeats, translated,
                       "the runs were stopped before the translated one, which comes last");
    result->benchmarks = (struct th_benchmarks){0};
    result->exit_status = th_number(th_repeats_exit_status(repeats));
    if (repeats->failed.signal_number)
        result->signal = th_signal_name(&result->arena, repeats->failed.signal_number);
    result->counts = whole_counts(&result->arena, benchmark->counts, events);
    result->metrics = benchmark->metrics;
    result->statistics = benchmark->statistics;
    result->runs = benchmark->runs;
    add_regions(repeats, result);
    add_region_statistics(result->regions, benchmark->regions);
    const struct th_figure *time = TH_FIND(result->counts, "wall-time");
    if (time && time->under_translation)
        th_result_warn(result,
                       "the program translated itself in every run, for counters of its own; "
                       "for native times, start it with `env TALLYHO_TRANSLATE=never`");
    if (th_input_missed_terminal(&repeats->input))
        th_result_warn(result,
                       "the command read its standard input, and found it empty in every run, "
                       "since a terminal's input cannot be repeated; redirect it from a file, a "
                       "pipe or /dev/null");
}

static int add_command(struct th_commands *commands, char *const *words) {
    struct th_result *result = commands->runner.result;
    struct th_timed_command command = {.text = words[0]};
    th_words_add_all(&result->arena, &command.words, words);
    result->command = (struct th_texts){(void *)command.words.at, .count = command.words.count};
    return th_commands_add(commands, command, (struct th_benchmark){0});
}

int th_repeats_run(struct th_repeats *repeats, const struct th_repeat_request *request) {
    struct th_commands *commands = &repeats->commands;
    repeats->least_cpu_ns = UINT64_MAX;
    th_input_open(&repeats->input);
    th_children_pass_signals_on(&commands->children);
    commands->settings = (struct th_command_settings){
        .repeated_input = &repeats->input,
        .call_limit = request->call_limit,
        .shows_output = true,
        .takes_any_ending = true,
        .fixes_native_addresses = request->fixes_native_addresses,
        .fixes_translated_addresses = request->fixes_translated_addresses};
    tallyho_bench_options options = {.size = sizeof options,
                                     .runs = request->runs,
                                     .warmup = -1,
                                     .translate = request->translate,
                                     .cache_model = request->cache_model};
    int status = th_runner_open_for(&commands->runner, &repeated_command, repeats, &options,
                                    request->events, request->region_event_count)
                     ?: add_command(commands, request->words) ?: th_commands_run(commands);
    char cause[1024]; /* what follows may set the error's text without failing */
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    if (commands->runner.runs_kept > 0)
        reshape(repeats, request->events);
    th_input_close(&repeats->input);
    return status < 0 ? FAIL(-status, "%s", cause) : 0;
}

int th_repeats_exit_status(const struct th_repeats *repeats) {
    return repeats->failed.status;
}

void th_repeats_close(struct th_repeats *repeats) {
    for (size_t i = 0; i < repeats->timed_count; i++)
        th_snapshot_free(&repeats->timed[i].snapshot);
    th_snapshot_free(&repeats->counted);
    th_commands_close(&repeats->commands);
}
