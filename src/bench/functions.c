/* Functions as the subjects of a benchmark: the library's interface. */
#include "base/error.h"
#include "base/shortage.h"
#include "base/sized.h"
#include "bench/batch.h"
#include "count/sources/meter.h"
#include "report/report.h"

#include <math.h>
#include <stdlib.h>

enum { LOOP_CALLS = 4096, LOOP_TRIES = 9 };

struct tallyho_bench {
    struct th_runner runner;
    struct th_function *functions;
    bool has_started, has_result;
};

static int run_function(void *context, size_t subject, const struct th_pass *pass,
                        struct th_run_outcome *run) {
    tallyho_bench *bench = context;
    struct th_function *function = &bench->functions[subject];
    int status = function->calls ? 0 : th_batch_calibrate(function);
    return status
               ?: th_batch_run(function, pass, bench->runner.conditions, bench->runner.result, run);
}

static const struct th_subject_type function_subjects = {
    .free_events = FREE_EVENTS,
    .run = run_function,
};

int tallyho_bench_open(tallyho_bench **bench, const tallyho_bench_options *options) {
    if (!bench)
        return FAIL(EINVAL, "tallyho_bench_open needs a place for the benchmark");
    if (!(*bench = calloc(1, sizeof **bench)))
        return FAIL_MEMORY();
    th_shortage_forget();
    int status = th_runner_open(&(*bench)->runner, &function_subjects, *bench, options);
    status = th_shortage_check() ?: status;
    if (status < 0) {
        tallyho_bench_close(*bench);
        *bench = NULL;
    }
    return status;
}

void tallyho_bench_close(tallyho_bench *bench) {
    if (!bench)
        return;
    th_runner_close(&bench->runner);
    free(bench->functions);
    free(bench);
}

static int check_unstarted(const tallyho_bench *bench) {
    if (!bench)
        return FAIL(EINVAL, "the benchmark is NULL");
    return bench->has_started ? FAIL(EBUSY, "the benchmark has been run; open another") : 0;
}

static int add(tallyho_bench *bench, const char *name, struct th_function function) {
    int status = check_unstarted(bench);
    if (status < 0)
        return status;
    if (!name || !(function.call || function.loop))
        return FAIL(EINVAL, "tallyho_bench_add needs a name and a function");
    struct th_runner *runner = &bench->runner;
    struct th_function *each =
        reallocarray(bench->functions, runner->subject_count + 1, sizeof *each);
    if (!each)
        return FAIL_MEMORY();
    bool first_call_differs =
        function.setup || runner->wanted_conditions.cold || runner->wanted_conditions.pollute_bytes;
    function.calls = runner->options.calls ?: first_call_differs;
    each[runner->subject_count] = function;
    bench->functions = each;
    th_shortage_forget();
    return th_runner_add(runner, &(struct th_benchmark){.function = name});
}

int tallyho_bench_add(tallyho_bench *bench, const char *name, tallyho_bench_function *function,
                      tallyho_bench_function *setup, void *data) {
    return add(bench, name, (struct th_function){.call = function, .setup = setup, .data = data});
}

int th_bench_add_loop(tallyho_bench *bench, const char *name, th_bench_loop *loop,
                      tallyho_bench_function *setup, void *data) {
    return add(bench, name, (struct th_function){.loop = loop, .setup = setup, .data = data});
}

static void do_nothing(void *data) {
    __asm__ volatile("" : : "r"(data));
}

static void keep_least(struct th_arena *arena, struct th_figures *least, struct th_figures counts) {
    FOR_EACH (figure, counts) {
        struct th_number best = th_value_in(*least, figure->name);
        double cost = th_real_of(figure->value) / LOOP_CALLS;
        if (!th_is_known(figure->value) || (th_is_known(best) && th_real_of(best) <= cost))
            continue;
        figure->value = th_real(cost);
        th_figures_set(arena, least, *figure);
    }
}

static int measure_loop(struct th_runner *runner, struct th_figures *cost) {
    const struct th_function empty = {.call = do_nothing, .calls = LOOP_CALLS};
    int status = 0;
    for (size_t i = 0; i < runner->passes.count; i++) {
        const struct th_pass *pass = &runner->passes.each[i];
        for (int tries = pass->kind == PASS_TRANSLATED ? 1 : LOOP_TRIES; tries && !status;
             tries--) {
            struct th_run_outcome run = {.arena = &runner->result->arena};
            status = th_batch_run(&empty, pass, NULL, runner->result, &run);
            keep_least(run.arena, cost, run.figures.counts);
        }
    }
    return status;
}

/* It is not taken off the figures, since a CPU does the loop's work alongside the function's. */
static void note_loop_cost(struct th_result *result, struct th_figures cost) {
    double loop_ns = th_real_in(cost, "wall-time");
    unsigned loop_ps = (unsigned)(1000 * loop_ns);
    FOR_EACH (benchmark, result->benchmarks) {
        struct th_number instructions = th_value_in(benchmark->counts, "instructions");
        struct th_figure *time = TH_FIND(benchmark->counts, "wall-time");
        double ns = th_real_in(benchmark->counts, "wall-time");
        if (th_is_known(instructions)
                ? th_real_of(instructions) < th_real_in(cost, "instructions") + 1
                : ns < 1.1 * loop_ns)
            th_result_warn(result,
                           "\"%.200s\" does no more than an empty function; if the compiler has "
                           "removed its work, use TALLYHO_KEEP and TALLYHO_HIDE",
                           benchmark->function);
        if (time && ns < 100 * loop_ns)
            time->note = th_format(
                &result->arena,
                "includes the loop and the call, which take %u.%02u ns for an empty function",
                loop_ps / 1000, loop_ps % 1000 / 10);
    }
}

int tallyho_bench_run(tallyho_bench *bench) {
    int status = check_unstarted(bench);
    if (status < 0)
        return status;
    struct th_runner *runner = &bench->runner;
    if (runner->subject_count == 0)
        return FAIL(EINVAL, "the benchmark has no function; call tallyho_bench_add first");
    bench->has_started = true;
    th_shortage_forget();
    status = th_runner_run(runner);
    struct th_figures cost = {0};
    bool is_our_loop = !bench->functions[0].loop;
    if (status == 0 && is_our_loop && (status = measure_loop(runner, &cost)) == 0 &&
        TH_NEW(&runner->result->arena, runner->result->loop_cost)) {
        runner->result->loop_cost->counts = cost;
        note_loop_cost(runner->result, cost);
    }
    if (th_shortage() == ENOMEM)
        return th_shortage_check();
    if (status == 0 && th_shortage_check() < 0)
        th_result_warn(runner->result, "%s", tallyho_error());
    bench->has_result = runner->runs_kept > 0;
    return status;
}

static int check_result(const tallyho_bench *bench) {
    if (!bench)
        return FAIL(EINVAL, "the benchmark is NULL");
    return bench->has_result
               ? 0
               : FAIL(ENODATA, "the benchmark has no runs; tallyho_bench_run must succeed first");
}

/* A result spells an infinite one as null. */
static double ratio_or(struct th_number ratio, double otherwise) {
    return !th_is_present(ratio) ? otherwise : th_is_known(ratio) ? th_real_of(ratio) : INFINITY;
}

static int describe(const struct th_result *result, size_t function, const char *event,
                    tallyho_bench_figure *figure) {
    const struct th_benchmark *benchmark = &result->benchmarks.at[function];
    const struct th_figure *count = TH_FIND(benchmark->counts, event);
    const struct th_statistics *statistics = TH_FIND(benchmark->statistics, event);
    const struct th_comparison *comparison =
        TH_FIND(benchmark->comparison, event) ?: &(struct th_comparison){.verdict = ""};
    if (!count)
        return FAIL(ENOENT, "the benchmark did not count %s; add it to its events", event);
    if (!statistics)
        return FAIL(ENODATA, "cannot count %s: %s", event, count->reason ?: "");
    struct th_number loop =
        result->loop_cost ? th_value_in(result->loop_cost->counts, event) : NO_NUMBER;
    bool is_first = function == 0;
    tallyho_bench_figure ours = {.source = th_origin_name(count->source),
                                 .unit = count->unit ?: "",
                                 .median = th_real_of(count->value),
                                 .min = th_real_of(statistics->min),
                                 .max = th_real_of(statistics->max),
                                 .loop_cost = th_is_known(loop) ? th_real_of(loop) : NAN,
                                 .runs = statistics->runs,
                                 .ratio = ratio_or(comparison->ratio, is_first ? 1 : NAN),
                                 .ratio_low = ratio_or(comparison->low, is_first ? 1 : 0),
                                 .ratio_high = ratio_or(comparison->high, is_first ? 1 : INFINITY),
                                 .verdict = comparison->verdict};
    return th_sized_export(figure, &ours, sizeof ours);
}

int tallyho_bench_get(const tallyho_bench *bench, size_t function, const char *event,
                      tallyho_bench_figure *figure) {
    int status = check_result(bench);
    if (status < 0)
        return status;
    if (function >= bench->runner.subject_count)
        return FAIL(EINVAL, "there is no function number %zu: the benchmark has %zu, from 0",
                    function, bench->runner.subject_count);
    struct th_events named = {0};
    status = th_events_add(&named, event ?: "", false);
    if (status == 0 && named.count > 1)
        status = FAIL(EINVAL, "\"%.200s\" is more than one event", event);
    status = status ?: describe(bench->runner.result, function, named.each[0].name, figure);
    th_events_free(&named);
    return status;
}

int tallyho_bench_write(const tallyho_bench *bench, FILE *stream, tallyho_format format) {
    th_shortage_forget();
    return check_result(bench) ?: th_result_write(bench->runner.result, stream, format);
}

int tallyho_bench_save(const tallyho_bench *bench, const char *path) {
    th_shortage_forget();
    return check_result(bench) ?: th_result_save(bench->runner.result, path, TALLYHO_FORMAT_JSON);
}
