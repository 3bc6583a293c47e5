/* The merged result starts as a copy of what the first rank says of its machine, job and command,
 * and loses whatever a later rank differs in. figures.c and profile.c add up the rest. */
#include "merge/job.h"

#include "base/shortage.h"
#include "merge/figures.h"
#include "merge/profile.h"
#include "merge/spread.h"
#include "result/fields.h"
#include "result/result.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <tallyho.h>

enum { MOST_WARNINGS = 20, RUNS_SHOWN = 12, CLOCK_SKEW_SECONDS = 5 };

struct rank_warning {
    const char *text;
    uint32_t first_rank, count;
};

struct th_job_sum {
    struct th_result merged;
    struct th_figure_sums figures;
    struct th_profile_sum profile;
    struct th_text_index hosts;
    struct LIST_OF(struct rank_warning) warnings;
    struct th_spread_sum wall_ns, regions_ns, started_at, ended_at;
    struct {
        uint32_t count, rank; /* the lowest, whose ending this is */
        struct th_number exit_status;
        const char *signal;
    } failed;
    const char *model; /* the key of the first cache model */
    uint32_t first_rank;
    bool commands_differ, cpus_differ, has_series, has_timeline, has_more_warnings;
};

struct th_job_sum *th_job_sum_open(void) {
    struct th_job_sum *sum = th_needed(calloc(1, sizeof *sum));
    if (sum) {
        th_figure_sums_open(&sum->figures, &sum->merged);
        th_profile_sum_open(&sum->profile, &sum->merged);
    }
    return sum;
}

void th_job_sum_close(struct th_job_sum *sum) {
    if (!sum)
        return;
    th_figure_sums_close(&sum->figures);
    th_profile_sum_close(&sum->profile);
    th_text_index_free(&sum->hosts);
    th_result_close(&sum->merged);
    free(sum);
}

/* ---- Adding a rank ---- */

/* These two are as th_keep_common_text(). */
static void keep_common_number(struct th_number *common, struct th_number own) {
    if (!th_is_known(own) || th_exact_of(*common) < th_exact_of(own) ||
        th_exact_of(*common) > th_exact_of(own))
        *common = NO_NUMBER;
}

static void keep_common_flag(struct th_flag *common, struct th_flag own) {
    if (!own.is_set || common->is_true != own.is_true)
        *common = (struct th_flag){0};
}

static int start_from(struct th_job_sum *sum, const struct th_result *first, uint32_t rank) {
    struct th_machine machine = first->machine ? *first->machine : (struct th_machine){0};
    machine.unknown = NULL;
    struct th_job job = {
        .size = first->job->size, .launcher = first->job->launcher, .id = first->job->id};
    struct th_result start = {.tallyho = th_whole(RESULT_VERSION),
                              .version = tallyho_version(),
                              .machine = &machine,
                              .job = &job,
                              .command = first->command,
                              .exit_status = first->exit_status,
                              .aslr = first->aslr,
                              .repeatable = first->repeatable,
                              .settings = first->settings,
                              .modules = first->modules,
                              .probe_cost = first->probe_cost,
                              .ranks = &(struct th_job_ranks){0}};
    struct th_arena arena = {0};
    const struct th_result *copy = th_record_copy(&arena, &th_result_shape, &start);
    if (copy)
        sum->merged = *copy;
    sum->merged.arena = arena;
    sum->first_rank = rank;
    return th_memory_check();
}

static void add_machine(struct th_job_sum *sum, const struct th_machine *own) {
    struct th_machine *common = sum->merged.machine;
    sum->cpus_differ |= common->cpu && !th_same_text(common->cpu, own->cpu);
    th_keep_common_text(&common->cpu, own->cpu);
    th_keep_common_text(&common->core, own->core);
    th_keep_common_text(&common->architecture, own->architecture);
    th_keep_common_text(&common->kernel, own->kernel);
    th_keep_common_text(&common->host, own->host);
    th_keep_common_text(&common->clock, own->clock);
    keep_common_number(&common->cpus, own->cpus);
    keep_common_flag(&common->pmu, own->pmu);
    sum->figures.clocks_differ |=
        th_clocks_differ(th_real_of(common->clock_hz), th_real_of(own->clock_hz));
}

/* A rank that could not measure its peak explains why the merged rows have no part of one. */
static void add_models(struct th_job_sum *sum, const struct th_result *result) {
    struct th_result *merged = &sum->merged;
    const char *model = th_model_key(&merged->arena, result->cache_model);
    if (model && !sum->model) {
        sum->model = model;
        merged->cache_model =
            th_record_copy(&merged->arena, &th_cache_model_shape, result->cache_model);
    }
    sum->figures.models_differ |= model && model != sum->model;
    if (result->peak && (!merged->peak || (result->peak->reason && !merged->peak->reason)))
        merged->peak = th_record_copy(&merged->arena, &th_peak_shape, result->peak);
}

static void add_command(struct th_job_sum *sum, const struct th_result *result, uint32_t rank) {
    struct th_result *merged = &sum->merged;
    sum->commands_differ |= merged->command.at && !th_same_texts(merged->command, result->command);
    keep_common_number(&merged->exit_status, result->exit_status);
    keep_common_flag(&merged->aslr, result->aslr);
    merged->interrupted |= result->interrupted;
    if (!result->repeatable)
        merged->repeatable = NULL;
    else if (merged->repeatable && result->repeatable->threads.is_true)
        merged->repeatable->threads = th_flag(true);
    if (th_whole_of(result->exit_status) == 0 && !result->signal)
        return;
    if (sum->failed.count++ == 0 || rank < sum->failed.rank) {
        sum->failed.rank = rank;
        sum->failed.exit_status = result->exit_status;
        sum->failed.signal = th_text(&merged->arena, result->signal);
    }
}

static void add_warnings(struct th_job_sum *sum, struct th_texts warnings, uint32_t rank) {
    struct th_arena *arena = &sum->merged.arena;
    FOR_EACH (text, warnings) {
        struct rank_warning *known = TH_FIND(sum->warnings, *text);
        if (known)
            known->count++;
        else if (sum->warnings.count == MOST_WARNINGS)
            sum->has_more_warnings = true;
        else
            TH_APPEND(arena, sum->warnings, {th_text(arena, *text), rank, 1});
    }
}

static long double time_in_regions(const struct th_result *result) {
    const struct th_region *total = result->regions_total;
    if (total && TH_FIND(total->counts, "wall-time"))
        return th_exact_of(th_value_in(total->counts, "wall-time"));
    long double time = 0;
    FOR_EACH (region, result->regions)
        time += region->parent ? 0 : th_exact_of(th_value_in(region->counts, "wall-time"));
    return time;
}

static void add_if_known(struct th_spread_sum *spread, struct th_number value, uint32_t rank) {
    if (th_is_known(value))
        th_spread_add(spread, th_exact_of(value), rank);
}

static void add_times(struct th_job_sum *sum, const struct th_result *result,
                      const struct th_input *input) {
    struct th_arena *arena = &sum->merged.arena;
    const char *host = th_text(arena, result->machine ? result->machine->host : NULL) ?: "";
    struct th_number wall_ns = th_value_in(result->counts, "wall-time");
    long double regions_ns = time_in_regions(result);
    th_text_index_enter(&sum->hosts, host);
    TH_APPEND(arena, sum->merged.ranks->each,
              {.rank = input->rank,
               .host = *host ? host : NULL,
               .file = th_text(arena, input->path),
               .wall_ns = th_is_known(wall_ns) ? th_number(th_exact_of(wall_ns)) : NO_NUMBER,
               .regions_ns = result->regions.count > 0 ? th_number(regions_ns) : NO_NUMBER,
               .exit_status = th_whole_of(result->exit_status) ? result->exit_status : NO_NUMBER});
    add_if_known(&sum->started_at, result->job->started_at, input->rank);
    add_if_known(&sum->ended_at, result->job->ended_at, input->rank);
    add_if_known(&sum->wall_ns, wall_ns, input->rank);
    th_spread_add(&sum->regions_ns, regions_ns, input->rank);
}

int th_job_sum_add(struct th_job_sum *sum, const struct th_result *result,
                   const struct th_input *input) {
    assert(result->job);
    int status = sum->merged.ranks ? 0 : start_from(sum, result, input->rank);
    if (status < 0)
        return status;
    add_machine(sum, result->machine ?: &(struct th_machine){0});
    add_models(sum, result);
    add_command(sum, result, input->rank);
    add_warnings(sum, result->warnings, input->rank);
    add_times(sum, result, input);
    sum->has_series |= result->series.count > 0;
    sum->has_timeline |= result->timeline != NULL;
    if (result->why)
        th_result_warn(&sum->merged, "the findings of `why` are each rank's own; `tallyho report "
                                     "--no-merge` shows them");
    th_figure_sums_add(&sum->figures, result, input->rank);
    if (result->profile)
        th_profile_sum_add(&sum->profile, result->profile, input->rank);
    return th_memory_check();
}

/* ---- Warnings ---- */

/* Gives how many ranks the run has. */
static uint64_t add_missing_run(struct th_result *result, uint64_t from, uint64_t end) {
    if (from >= end)
        return 0;
    TH_APPEND(&result->arena, result->ranks->missing, {.from = from, .to = end - 1});
    return end - from;
}

static void put_missing_runs(const void *subject, FILE *stream) {
    const struct th_job_ranks *ranks = subject;
    for (size_t i = 0; i < MIN(ranks->missing.count, RUNS_SHOWN); i++) {
        const struct th_missing_ranks *run = &ranks->missing.at[i];
        fprintf(stream, "%s%" PRIu64, i ? ", " : "", run->from);
        if (run->to > run->from)
            fprintf(stream, "-%" PRIu64, run->to);
    }
    fputs(ranks->missing.count > RUNS_SHOWN ? " and more" : "", stream);
}

static void report_missing(struct th_result *result) {
    uint64_t size = th_whole_of(result->job->size), next = 0, count = 0;
    FOR_EACH (present, result->ranks->each) {
        count += add_missing_run(result, next, present->rank);
        next = present->rank + 1;
    }
    count += add_missing_run(result, next, size);
    if (size == 0)
        th_result_warn(result,
                       "the launcher did not give the job's size, so ranks after %" PRIu64
                       " may be missing unseen",
                       next - 1);
    if (count == 0)
        return;
    const char *runs = th_printed(&result->arena, put_missing_runs, result->ranks);
    if (count == 1)
        th_result_warn(result, "rank %s is missing, so the sums are too low", runs);
    else
        th_result_warn(result, "%" PRIu64 " ranks are missing, so the sums are too low: %s", count,
                       runs);
    if (result->regions.at && !result->counts.at)
        th_result_warn(result, "TALLYHO_OUTPUT saves nothing for a rank that runs no region; "
                               "`tallyho stat -o FILE` saves every rank");
}

static void warn_of_job(struct th_job_sum *sum) {
    struct th_result *merged = &sum->merged;
    if (sum->failed.count == 1)
        th_result_warn(merged, "rank %u failed, so its figures may be incomplete",
                       sum->failed.rank);
    if (sum->failed.count > 1)
        th_result_warn(merged,
                       "%u ranks failed, from rank %u on, so their figures may be incomplete",
                       sum->failed.count, sum->failed.rank);
    if (sum->ended_at.count && sum->started_at.max > sum->ended_at.min + CLOCK_SKEW_SECONDS)
        th_result_warn(merged,
                       "rank %u ended %.0Lf s before rank %u began, so its file may be from an "
                       "earlier run; use a new folder for each run",
                       sum->ended_at.min_rank, sum->started_at.max - sum->ended_at.min,
                       sum->started_at.max_rank);
    if (sum->commands_differ)
        th_result_warn(merged, "the ranks ran different commands; the one shown is rank %u's",
                       sum->first_rank);
    if (sum->cpus_differ)
        th_result_warn(merged, "the ranks ran on different kinds of CPU");
    if (sum->has_series)
        th_result_warn(merged, "series are not merged; they are in each rank's own file");
    if (sum->has_timeline)
        th_result_warn(
            merged, "timelines are not merged; `--format trace` shows the ranks' files together");
}

static void pass_on_warnings(struct th_job_sum *sum) {
    struct th_result *merged = &sum->merged;
    struct th_arena *arena = &merged->arena;
    FOR_EACH (warning, sum->warnings) {
        const char *who = warning->count == 1 ? th_format(arena, "rank %u", warning->first_rank)
                          : warning->count >= merged->ranks->count
                              ? "every rank"
                              : th_format(arena, "%u ranks, such as rank %u", warning->count,
                                          warning->first_rank);
        TH_APPEND(arena, merged->warnings, th_format(arena, "%s: %s", who, warning->text));
    }
    if (sum->has_more_warnings)
        th_result_warn(merged, "the ranks' own files have more warnings than these");
}

/* ---- Finishing ---- */

static int by_rank(const void *first, const void *second) {
    const struct th_merged_rank *a = first, *b = second;
    return th_compare(a->rank, b->rank);
}

/* Ranks that wait for each other end together, so time in regions tells more than wall-time. */
static void finish_ranks(struct th_job_sum *sum) {
    struct th_arena *arena = &sum->merged.arena;
    struct th_job_ranks *ranks = sum->merged.ranks;
    ranks->count = ranks->each.count;
    ranks->hosts = th_whole(sum->hosts.count);
    TH_SORT(ranks->each, by_rank);
    bool by_regions = sum->regions_ns.max > 0;
    const struct th_spread_sum *time = by_regions ? &sum->regions_ns : &sum->wall_ns;
    FOR_EACH (one, ranks->each)
        if (time->count && one->rank == time->max_rank && TH_NEW(arena, ranks->slowest))
            *ranks->slowest =
                (struct th_slowest_rank){.rank = one->rank,
                                         .host = one->host,
                                         .by = by_regions ? "regions" : "wall-time",
                                         .time_ns = th_spread_new(arena, time, time->count)};
}

static void finish_facts(struct th_job_sum *sum) {
    struct th_result *merged = &sum->merged;
    merged->job->started_at = sum->started_at.count ? th_number(sum->started_at.min) : NO_NUMBER;
    merged->job->ended_at = sum->ended_at.count ? th_number(sum->ended_at.max) : NO_NUMBER;
    if (sum->failed.count > 0) {
        merged->exit_status = sum->failed.exit_status;
        merged->signal = sum->failed.signal;
    }
    if (sum->figures.clocks_differ)
        merged->machine->clock_hz = NO_NUMBER;
    if (sum->figures.models_differ)
        merged->cache_model = NULL;
    if (sum->cpus_differ) {
        merged->peak = NULL;
        merged->probe_cost = NULL;
    }
}

int th_job_sum_finish(struct th_job_sum *sum, const struct th_inputs *inputs,
                      struct th_result *result) {
    struct th_result *merged = &sum->merged;
    assert(merged->ranks && merged->ranks->each.count > 0);
    finish_facts(sum);
    finish_ranks(sum);
    th_figure_sums_finish(&sum->figures);
    report_missing(merged);
    for (enum th_fate fate = INPUT_DAMAGED; fate < FATE_COUNT; fate++)
        th_inputs_report_left_out(inputs, fate, merged);
    th_profile_sum_finish(&sum->profile, merged->ranks->each.count, sum->figures.models_differ);
    warn_of_job(sum);
    pass_on_warnings(sum);
    *result = *merged;
    *merged = (struct th_result){0};
    return th_memory_check();
}
