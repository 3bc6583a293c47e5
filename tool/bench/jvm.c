#include "bench/jvm.h"

#include "base/error.h"
#include "bench/jvm_process.h"
#include "bench/merge.h"
#include "result/document.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

/* Only the JVM's launcher gets the channel, and both get the signals as we did. */
int th_jvm_open(struct th_jvm *jvm) {
    *jvm = (struct th_jvm){.last = &jvm->machine, .own_threads = json_array()};
    int ends[2] = {-1, -1};
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    int status = th_children_open(&jvm->commands.children);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        fcntl(ends[1], F_SETFD, 0) != 0)
        status = th_fail_errno("cannot make a channel to the JVM");
    jvm->channel = ends[0];
    jvm->far_end = ends[1];
    return th_children_open(&jvm->machine) ?: status;
}

static json_t *runs_of(const struct th_jvm *jvm) {
    const json_t *benchmarks = json_object_get(jvm->commands.runner.result, "benchmarks");
    return json_object_get(json_array_get(benchmarks, 0), "runs");
}

/* Adds a later pass's events to the groups of a timed run. */
static void add_to_groups(json_t *kept, const json_t *groups) {
    for (size_t i = 0; i < json_array_size(kept); i++) {
        for (size_t j = 0; j < json_array_size(groups); j++) {
            json_t *to = json_array_get(kept, i), *from = json_array_get(groups, j);
            if (json_equal(json_object_get(from, "name"), json_object_get(to, "name")))
                json_object_update(json_object_get(to, "counts"), json_object_get(from, "counts"));
        }
    }
}

static void set_unavailable(json_t *counts, const struct th_pass *pass, const char *reason) {
    for (size_t i = 0; pass && i < pass->events.count; i++) {
        const struct th_event *event = &pass->events.each[i];
        struct th_count count = {event->name, reason, ORIGIN_UNAVAILABLE, .unit = event->unit};
        json_object_set_new(counts, event->name, th_json_count(&count));
    }
}

static int run_main(void *context, size_t subject, const struct th_pass *pass, struct th_run *run) {
    (void)subject;
    struct th_jvm *jvm = context;
    json_auto_t *reply = NULL;
    int status = th_jvm_call_main(jvm, pass, &reply);
    if (status < 0)
        return status;
    run->counts = json_incref(json_object_get(reply, "counts"));
    set_unavailable(run->counts, th_passes_translated(&jvm->commands.runner.passes),
                    "the benchmark stopped before the translated runs");
    /* The JVM's own threads preempt the program's, so that would be no sign of other load. */
    run->noise =
        (struct th_run_noise){th_json_get_whole(json_object_get(run->counts, "wall-time"), "value"),
                              TALLYHO_UNAVAILABLE, TALLYHO_UNAVAILABLE};
    jvm->runs_leaving_threads += json_is_true(json_object_get(reply, "threads_left"));
    json_t *groups = json_object_get(reply, "jvm");
    if (pass->kind == PASS_TIMED)
        json_array_append(jvm->own_threads, groups);
    else
        add_to_groups(json_array_get(jvm->own_threads, json_array_size(jvm->own_threads) - 1),
                      groups);
    return 0;
}

static void finish(void *context) {
    struct th_jvm *jvm = context;
    json_t *result = jvm->commands.runner.result;
    json_auto_t *found = th_jvm_end(jvm);
    json_object_del(found, "warnings");
    json_object_update(result, found);
    /* A pool that grows now and then is no leak. */
    if (jvm->runs_leaving_threads > MAX(1, jvm->runs_done / 2))
        th_result_warn(result,
                       "the runs left threads behind, and any work of those counts in later "
                       "runs; have main end them, or use `tallyho bench`");
}

/* Calls main as often as the timed JVM did, and keeps the replies of the calls that were timed. */
static int repeat_runs(struct th_jvm *jvm, const struct th_pass *pass, json_t *replies) {
    const struct th_runner *runner = &jvm->commands.runner;
    uint64_t warmup = (uint64_t)runner->options.warmup, total = jvm->runs_done;
    uint64_t calls_in_round = (total - warmup) / runner->runs_kept;
    int status = 0;
    for (uint64_t call = 0; call < total && status == 0; call++) {
        if (runner->show_progress)
            runner->show_progress((struct th_progress){
                .is_translating = true, .round = call + 1, .share = (double)call / (double)total});
        json_auto_t *reply = NULL;
        status = th_jvm_call_main(jvm, pass, &reply);
        if (status == 0 && call >= warmup && (call - warmup) % calls_in_round == 0)
            json_array_append(replies, reply);
    }
    return status;
}

static void keep_counts(struct th_jvm *jvm, const json_t *replies) {
    const struct th_runner *runner = &jvm->commands.runner;
    json_t *runs = runs_of(jvm), *reply;
    size_t i, count = json_array_size(replies);
    json_array_foreach (replies, i, reply) {
        json_object_update(json_object_get(json_array_get(runs, i), "counts"),
                           json_object_get(reply, "counts"));
        add_to_groups(json_array_get(jvm->own_threads, (size_t)runner->options.warmup + i),
                      json_object_get(reply, "jvm"));
    }
    if (count > 0)
        th_result_set_model(runner->result, &jvm->translation.layout->geometry);
    if (count > 0 && count < json_array_size(runs))
        th_result_warn(runner->result,
                       "the translated counts are of only the first %zu of the %zu runs", count,
                       json_array_size(runs));
}

/* The first runs are unlike the rest, so none keeps its counts when a later one loses them. */
static void give_up_counts(const struct th_jvm *jvm, const struct th_pass *pass) {
    json_t *runs = runs_of(jvm);
    for (size_t i = 0; i < json_array_size(runs); i++)
        set_unavailable(json_object_get(json_array_get(runs, i), "counts"), pass, tallyho_error());
}

/* The second JVM starts when the first has gone. Between the timed runs it would empty their caches
 * and give their compilers time, and the two could want the same ports and locks. */
static int translate_runs(void *context, const struct th_pass *pass) {
    struct th_jvm *jvm = context;
    json_t *result = jvm->commands.runner.result;
    json_auto_t *replies = json_array();
    int status = repeat_runs(jvm, pass, replies);
    if (status == -EOPNOTSUPP)
        give_up_counts(jvm, pass);
    else
        keep_counts(jvm, replies);
    json_auto_t *found = th_jvm_end(jvm);
    if (status == 0) {
        th_pass_merge_regions(pass, json_object_get(result, "regions"),
                              json_object_get(found, "regions"));
        th_pass_merge_region(pass, json_object_get(result, "regions_total"),
                             json_object_get(found, "regions_total"));
    }
    return status == -EOPNOTSUPP ? 0 : status;
}

const struct th_subject_type th_jvm_subject = {
    .free_events = FREE_EVENTS,
    .runs_in_children = true,
    .run = run_main,
    .finish = finish,
    .translate_afterwards = translate_runs,
};

int th_jvm_run(struct th_jvm *jvm) {
    struct th_runner *runner = &jvm->commands.runner;
    th_commands_settle_addresses(&jvm->commands);
    int status = th_runner_run(runner);
    json_t *run;
    size_t i;
    json_array_foreach (runs_of(jvm), i, run) {
        json_object_set(run, "jvm",
                        json_array_get(jvm->own_threads, (size_t)runner->options.warmup + i));
    }
    if (jvm->has_fresh_loaders)
        json_object_set_new(json_object_get(runner->result, "conditions"), "fresh_loader",
                            json_true());
    if (jvm->commands.failure_status)
        json_object_set_new(runner->result, "exit_status",
                            json_integer(jvm->commands.failure_status));
    return status;
}

void th_jvm_close(struct th_jvm *jvm) {
    th_children_close(&jvm->machine);
    th_commands_close(&jvm->commands);
    th_words_free(&jvm->words);
    json_decref(jvm->own_threads);
    close(jvm->channel);
    close(jvm->far_end);
}
