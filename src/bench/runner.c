#include "bench/runner.h"

#include "base/sized.h"
#include "bench/rounds.h"
#include "count/sources/meter.h"
#include "machine/clock.h"
#include "result/document.h"

#include <stdlib.h>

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
    runner->result = th_result_new(NULL);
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
    struct th_noise *noise;
    int status = th_noise_open(&noise, runner->conditions);
    if (status < 0)
        return status;
    status = th_rounds_run(runner, noise);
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
        th_result_warn(runner->result, "the %s stopped early: %s",
                       runner->type->is_repeated_stat ? "runs" : "benchmark", cause);
    else if (runner->options.cache_model && !json_object_get(runner->result, "cache_model"))
        th_result_warn(runner->result,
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
