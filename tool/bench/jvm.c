#include "bench/jvm.h"

#include "base/error.h"
#include "base/shortage.h"
#include "bench/channel.h"
#include "bench/runner.h"
#include "json/read.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- One JVM ----
 * The life of one of a benchmark's JVMs, and our side of the talk with its agent. */

#define HOOKS_NS (10 * NS_PER_SECOND) /* for the program's shutdown hooks */
#define UNWIND_NS (5 * NS_PER_SECOND) /* for its threads to end after an exit */
#define START_NS (60 * NS_PER_SECOND) /* the least time-out for the JVM's start */

static uint64_t stretched(const struct th_jvm *jvm, uint64_t ns) {
    return jvm->is_translated ? ns * TRANSLATED_TIMEOUTS : ns;
}

static const char *name_of(const struct th_jvm *jvm) {
    return jvm->is_translated ? "the translated JVM" : "the JVM";
}

static bool end_process(struct th_jvm *jvm) {
    jvm->is_running = false;
    th_channel_ask(jvm->channel, NULL);
    return th_children_end(&jvm->process, jvm->patience_ns);
}

/* The launcher has said what is wrong with a class or an option, on the JVM's stderr. */
static int fail_with_ending(struct th_jvm *jvm, bool has_found_main) {
    end_process(jvm);
    const struct th_launch_outcome *outcome = &jvm->process.outcome;
    const struct th_command *command = &jvm->process.command;
    if (outcome->bad_file)
        return FAIL(EIO, "cannot open \"%s\" for the program: %s", outcome->bad_file,
                    th_error_words(outcome->error));
    if (outcome->error) {
        int error = outcome->error;
        jvm->commands.failure_status = th_exec_failure_status(jvm->words.at[0], &error);
        return FAIL(ENOEXEC,
                    "cannot run \"%s\": %s; install a JDK, version 11 or later, and put its "
                    "java on PATH or set JAVA_HOME",
                    jvm->words.at[0], th_error_words(error));
    }
    if (command->ending.signal_number)
        return th_commands_fail(&jvm->commands, command, name_of(jvm), jvm->words.at[0]);
    int status = command->ending.status;
    jvm->commands.failure_status = status ?: STATUS_OWN_FAILURE;
    return FAIL(ECANCELED, "%s ended with status %d %s", name_of(jvm), status,
                has_found_main
                    ? "in the middle of the benchmark"
                    : "before it called main; check the class, its main method and the class path");
}

/* Hooks that did not end natively will not end under translation. */
static void set_patience(struct th_jvm *jvm, int status) {
    uint64_t hooks_ns = jvm->has_endless_hooks ? HOOKS_NS : stretched(jvm, HOOKS_NS);
    jvm->patience_ns = status == 0 ? hooks_ns : status == -EINTR ? NS_PER_SECOND : 0;
}

static int read_reply(int channel, struct th_arena *arena, struct th_jvm_reply *reply) {
    size_t length;
    char *text = th_channel_receive(channel, &length);
    FILE *stream = text ? th_needed(fmemopen(text, length, "r")) : NULL;
    bool is_whole = stream && th_json_read(stream, arena, &th_jvm_reply_shape, reply) == 0;
    if (stream)
        fclose(stream);
    free(text);
    if (th_shortage() == ENOMEM)
        return th_shortage_check();
    return is_whole ? 0 : FAIL(EPROTO, "the JVM's reply is damaged");
}

/* `reply` must be zeroed. */
static int await_reply(struct th_jvm *jvm, bool has_found_main, struct th_arena *arena,
                       struct th_jvm_reply *reply) {
    uint64_t timeout_ns = stretched(jvm, jvm->commands.settings.timeout_ns);
    timeout_ns = has_found_main || !timeout_ns ? timeout_ns : MAX(timeout_ns, START_NS);
    int status = th_children_await_input(&jvm->process, jvm->channel, timeout_ns);
    if (status == -ECHILD)
        return fail_with_ending(jvm, has_found_main);
    set_patience(jvm, status);
    if (status == -ETIMEDOUT) {
        jvm->commands.failure_status = STATUS_TIMED_OUT;
        return FAIL(ETIMEDOUT, "%s was ended at its time-out of %g s", name_of(jvm),
                    (double)timeout_ns / 1e9);
    }
    status = status ?: read_reply(jvm->channel, arena, reply);
    if (status < 0)
        return status;
    if (!reply->error)
        return 0;
    jvm->commands.failure_status = STATUS_OWN_FAILURE;
    return FAIL(ECANCELED, "%s", reply->error);
}

/* The agent counts each thread, but only we can tell that none has left translation. A reading
 * makes the events unavailable if one has. */
static int check_translation(struct th_jvm *jvm) {
    if (!jvm->is_translated)
        return 0;
    const struct th_layout *layout = jvm->translation.layout;
    uint64_t *words = calloc(layout->word_count + 1, sizeof *words);
    int status = words ? th_meter_read(&jvm->translation, words) : FAIL_MEMORY();
    free(words);
    for (size_t i = 0; i < layout->event_count && status == 0; i++)
        if (layout->formulas[i].origin == ORIGIN_UNAVAILABLE)
            status = FAIL(EOPNOTSUPP, "%s", layout->formulas[i].note);
    return status;
}

static int translate(struct th_jvm *jvm, const struct th_pass *pass) {
    struct th_target target = th_command_target(&jvm->process.command, jvm->words.at[0]);
    return th_meter_open(&jvm->translation, &pass->events, &target, &pass->options)
               ?: check_translation(jvm);
}

/* The JVM before may have ended without reading our last word to it. */
static void empty_channel(const struct th_jvm *jvm) {
    char unread[64];
    while (recv(jvm->far_end, unread, sizeof unread, MSG_DONTWAIT) > 0)
        continue;
}

/* It is pinned from its start, since it suits its threads and its collector to its CPUs. */
static int start_process(struct th_jvm *jvm, const struct th_pass *pass) {
    struct th_commands *commands = &jvm->commands;
    struct th_launch launch = th_commands_launch(commands, jvm->words.at, pass);
    jvm->is_translated = pass->kind == PASS_TRANSLATED;
    jvm->runs_done = 0;
    empty_channel(jvm);
    int status = th_commands_open_store(commands, pass)
                     ?: th_children_prepare(&jvm->process, &launch)
                     ?: th_conditions_apply_to(commands->runner.conditions, jvm->process.command.pid);
    if (status == 0 && jvm->is_translated)
        status = translate(jvm, pass);
    if (status < 0)
        return status;
    th_children_start(&jvm->process);
    th_meter_launch(&jvm->translation);
    jvm->is_running = true;
    return await_reply(jvm, false, &commands->runner.result->arena, &(struct th_jvm_reply){0})
               ?: check_translation(jvm);
}

static int prepare(struct th_jvm *jvm, const struct th_pass *pass) {
    jvm->last = &jvm->commands.children;
    int status = th_commands_prepare(&jvm->commands, jvm->commands.each.at);
    if (status < 0)
        return status;
    jvm->last = &jvm->process;
    if (!jvm->is_running)
        return start_process(jvm, pass);
    if (ftruncate(jvm->process.launcher.errors, 0) != 0)
        return th_fail_errno("cannot empty the file for the program's errors");
    /* Waiting for a preparation reaps any child. */
    if (th_child_state(jvm->process.command.pid) != CHILD_NONE)
        return 0;
    jvm->process.command.has_ended = true;
    return FAIL(ECHILD, "%s ended between two runs", name_of(jvm));
}

static bool ask_for_run(const struct th_jvm *jvm, const struct th_pass *pass) {
    const tallyho_conditions_options *conditions = &jvm->commands.runner.wanted_conditions;
    struct th_jvm_request
        request; /* its long text is not cleared, which would disturb the caches */
    memset(&request, 0, offsetof(struct th_jvm_request, events));
    request.unwind_ns = stretched(jvm, UNWIND_NS);
    request.pollute_bytes = conditions->pollute_bytes;
    request.is_translated = jvm->is_translated;
    request.is_cold = conditions->cold;
    request.has_fresh_loader = jvm->has_fresh_loaders;
    request.empties_output = jvm->commands.settings.output;
    th_event_list(&pass->events, pass->events.count, &request.events);
    return th_channel_ask(jvm->channel, &request);
}

static int check_run(struct th_jvm *jvm, const struct th_jvm_reply *reply) {
    struct th_result *result = jvm->commands.runner.result;
    int status = (int)th_real_of(reply->status);
    const char *advice =
        jvm->is_translated ? " of the translated JVM; if the program cannot be run again in a "
                             "second JVM, add --prepare or --translate never"
        : jvm->runs_done > 0 && !jvm->has_fresh_loaders
            ? "; if static fields from an earlier run are the cause, add --fresh-loader"
            : "";
    jvm->runs_done++;
    if (reply->threw || (status != 0 && !jvm->commands.settings.ignores_failure)) {
        jvm->commands.failure_status = (status & 0xff) ?: 1;
        return reply->threw
                   ? FAIL(ECANCELED, "main threw an exception in run %" PRIu64 "%s", jvm->runs_done,
                          advice)
                   : FAIL(ECANCELED, "the program exited with status %d in run %" PRIu64 "%s",
                          status, jvm->runs_done, advice);
    }
    if (status != 0)
        th_result_warn(result, "the program exited with status %d, which is ignored", status);
    if (reply->others_threw)
        th_result_warn(
            result, "an exception ended one of the program's threads; --show-output has its trace");
    return 0;
}

/* Has main called once for the pass, after any preparation, and starts a JVM for that kind of pass
 * if none is running. Fails with -EOPNOTSUPP if
 * the pass is the translated one, and the JVM is not wholly under translation.
 * Under translation the agent sweeps the modelled caches, and the real ones do not matter. */
static int jvm_call_main(struct th_jvm *jvm, const struct th_pass *pass, struct th_arena *arena,
                         struct th_run *figures) {
    int status = prepare(jvm, pass);
    if (status == 0 && !jvm->is_translated)
        status = tallyho_conditions_prepare(jvm->commands.runner.conditions);
    if (status < 0)
        return status;
    if (!ask_for_run(jvm, pass))
        return th_fail_errno("cannot ask the JVM for a run");
    struct th_jvm_reply reply = {0};
    status = await_reply(jvm, true, arena, &reply) ?: check_run(jvm, &reply) ?: check_translation(jvm);
    if (status < 0)
        return status;
    if (!reply.run)
        return FAIL(EPROTO, "the JVM's reply has no figures");
    *figures = *reply.run;
    if ((int)th_real_of(reply.status) & 0xff)
        figures->exit_status = th_number((int)th_real_of(reply.status) & 0xff);
    jvm->runs_leaving_threads += reply.threads_left;
    return 0;
}

/* Ends the JVM, if one is running, after its shutdown hooks. Leaves the error's text as it is.
 * Returns what th_commands_read_store() does. */
static struct th_result jvm_end(struct th_jvm *jvm) {
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    if (jvm->is_running && !end_process(jvm) && jvm->patience_ns >= HOOKS_NS) {
        jvm->has_endless_hooks = true;
        th_result_warn(jvm->commands.runner.result,
                       "the JVM was killed before the program's shutdown hooks had ended");
    }
    th_meter_close(&jvm->translation);
    struct th_result found = th_commands_read_store(&jvm->commands, &jvm->process);
    th_error_set("%s", cause);
    return found;
}

/* ---- The subject ---- */

/* Only the JVM's launcher gets the channel, and both get the signals as we did. */
int th_jvm_open(struct th_jvm *jvm) {
    *jvm = (struct th_jvm){.last = &jvm->process};
    int ends[2] = {-1, -1};
    sigset_t mask;
    struct sigaction on_child;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigaction(SIGCHLD, NULL, &on_child);
    int status = th_children_open(&jvm->commands.children);
    sigprocmask(SIG_SETMASK, &mask, NULL);
    sigaction(SIGCHLD, &on_child, NULL);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        fcntl(ends[1], F_SETFD, 0) != 0)
        status = th_fail_errno("cannot make a channel to the JVM");
    jvm->channel = ends[0];
    jvm->far_end = ends[1];
    return th_children_open(&jvm->process) ?: status;
}

static struct th_runs runs_of(const struct th_jvm *jvm) {
    return jvm->commands.runner.result->benchmarks.at[0].runs;
}

static int run_main(void *context, size_t subject, const struct th_pass *pass,
                    struct th_run_outcome *run) {
    (void)subject;
    struct th_jvm *jvm = context;
    int status = jvm_call_main(jvm, pass, run->arena, &run->figures);
    if (status < 0)
        return status;
    th_pass_give_up(run->arena, th_passes_translated(&jvm->commands.runner.passes),
                    &run->figures.counts, "the benchmark stopped before the translated runs");
    /* The JVM's own threads preempt the program's, so that would be no sign of other load. */
    run->noise = (struct th_run_noise){th_whole_of(th_value_in(run->figures.counts, "wall-time")),
                                       TALLYHO_UNAVAILABLE, TALLYHO_UNAVAILABLE};
    return 0;
}

static void finish(void *context) {
    struct th_jvm *jvm = context;
    struct th_result *result = jvm->commands.runner.result, found = jvm_end(jvm);
    const struct th_result *copy = th_record_copy(&result->arena, &th_result_shape, &found);
    th_result_close(&found);
    if (copy) {
        result->regions = copy->regions;
        result->regions_total = copy->regions_total;
        result->probe_cost = copy->probe_cost;
        result->timeline = copy->timeline;
        result->cache_model = copy->cache_model;
    }
    /* A pool that grows now and then is no leak. */
    if (jvm->runs_leaving_threads > MAX(1, jvm->runs_done / 2))
        th_result_warn(result,
                       "the runs left threads behind, and any work of those counts in later "
                       "runs; have main end them, or use `tallyho bench`");
}

/* Calls main as often as the timed JVM did, and keeps the figures of the calls that were timed. */
static int repeat_runs(struct th_jvm *jvm, const struct th_pass *pass, struct th_arena *arena,
                       struct th_runs *runs) {
    const struct th_runner *runner = &jvm->commands.runner;
    uint64_t warmup = (uint64_t)runner->options.warmup, total = jvm->runs_done;
    uint64_t calls_in_round = (total - warmup) / runner->runs_kept;
    int status = 0;
    for (uint64_t call = 0; call < total && status == 0; call++) {
        if (runner->show_progress)
            runner->show_progress((struct th_progress){
                .is_translating = true, .round = call + 1, .share = (double)call / (double)total});
        struct th_run figures = {0};
        status = jvm_call_main(jvm, pass, arena, &figures);
        if (status == 0 && call >= warmup && (call - warmup) % calls_in_round == 0)
            TH_APPEND(arena, *runs, figures);
    }
    return status;
}

static void keep_counts(struct th_jvm *jvm, const struct th_pass *pass, struct th_runs translated) {
    struct th_result *result = jvm->commands.runner.result;
    struct th_runs runs = runs_of(jvm);
    for (size_t i = 0; i < MIN(translated.count, runs.count); i++)
        th_pass_merge_run(&result->arena, pass, &runs.at[i], &translated.at[i]);
    if (translated.count > 0)
        th_result_set_model(result, &jvm->translation.layout->geometry);
    if (translated.count > 0 && translated.count < runs.count)
        th_result_warn(result, "the translated counts are of only the first %u of the %u runs",
                       translated.count, runs.count);
}

/* The first runs are unlike the rest, so none keeps its counts when a later one loses them. */
static void give_up_counts(const struct th_jvm *jvm, const struct th_pass *pass) {
    struct th_runs runs = runs_of(jvm);
    FOR_EACH (run, runs)
        th_pass_give_up(&jvm->commands.runner.result->arena, pass, &run->counts, tallyho_error());
}

/* The second JVM starts when the first has gone. Between the timed runs it would empty their caches
 * and give their compilers time, and the two could want the same ports and locks. */
static int translate_runs(void *context, const struct th_pass *pass) {
    struct th_jvm *jvm = context;
    struct th_result *result = jvm->commands.runner.result;
    struct th_arena scratch = {0};
    struct th_runs translated = {0};
    int status = repeat_runs(jvm, pass, &scratch, &translated);
    if (status == -EOPNOTSUPP)
        give_up_counts(jvm, pass);
    else
        keep_counts(jvm, pass, translated);
    th_arena_free(&scratch);
    struct th_result found = jvm_end(jvm);
    if (status == 0) {
        th_pass_merge_regions(&result->arena, pass, result->regions, found.regions);
        th_pass_merge_region(&result->arena, pass, result->regions_total, found.regions_total);
    }
    th_result_close(&found);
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
    struct th_result *result = jvm->commands.runner.result;
    int status = th_commands_run(&jvm->commands);
    if (jvm->commands.has_failed_hook)
        jvm->last = &jvm->commands.children;
    if (jvm->has_fresh_loaders && result->conditions)
        result->conditions->fresh_loader = th_flag(true);
    return status;
}

void th_jvm_close(struct th_jvm *jvm) {
    th_children_close(&jvm->process);
    th_commands_close(&jvm->commands);
    close(jvm->channel);
    close(jvm->far_end);
}
