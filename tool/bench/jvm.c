#include "bench/jvm.h"

#include "base/error.h"
#include "bench/channel.h"
#include "bench/runner.h"
#include "result/document.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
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

static bool end_machine(struct th_jvm *jvm) {
    jvm->is_running = false;
    th_channel_send(jvm->channel, json_object());
    return th_children_end(&jvm->machine, jvm->patience_ns);
}

/* The launcher has said what is wrong with a class or an option, on the JVM's stderr. */
static int fail_with_ending(struct th_jvm *jvm, bool has_found_main) {
    end_machine(jvm);
    const struct th_launch_outcome *outcome = &jvm->machine.outcome;
    const struct th_command *command = &jvm->machine.command;
    if (outcome->bad_file)
        return FAIL(EIO, "cannot open \"%s\" for the program: %s", outcome->bad_file,
                    th_error_words(outcome->error));
    if (outcome->error) {
        int error = outcome->error;
        jvm->commands.failure_status = th_exec_failure_status(jvm->words.each[0], &error);
        return FAIL(ENOEXEC,
                    "cannot run \"%s\": %s; install a JDK, version 11 or later, and put its "
                    "java on PATH or set JAVA_HOME",
                    jvm->words.each[0], th_error_words(error));
    }
    if (command->ending.signal_number)
        return th_commands_fail(&jvm->commands, command, name_of(jvm), jvm->words.each[0]);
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

static int hear(struct th_jvm *jvm, bool has_found_main, json_t **reply) {
    uint64_t timeout_ns = stretched(jvm, jvm->commands.settings.timeout_ns);
    timeout_ns = has_found_main || !timeout_ns ? timeout_ns : MAX(timeout_ns, START_NS);
    int status = th_children_await_input(&jvm->machine, jvm->channel, timeout_ns);
    if (status == -ECHILD)
        return fail_with_ending(jvm, has_found_main);
    set_patience(jvm, status);
    if (status == -ETIMEDOUT) {
        jvm->commands.failure_status = STATUS_TIMED_OUT;
        return FAIL(ETIMEDOUT, "%s was ended at its time-out of %g s", name_of(jvm),
                    (double)timeout_ns / 1e9);
    }
    if (status < 0)
        return status;
    if (!(*reply = th_channel_receive(jvm->channel)))
        return FAIL(EPROTO, "the JVM's reply is damaged");
    const char *error = th_json_get_text(*reply, "error");
    if (*error)
        jvm->commands.failure_status = STATUS_OWN_FAILURE;
    return *error ? FAIL(ECANCELED, "%s", error) : 0;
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
    struct th_target target = th_command_target(&jvm->machine.command, jvm->words.each[0]);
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
static int start_machine(struct th_jvm *jvm, const struct th_pass *pass) {
    struct th_commands *commands = &jvm->commands;
    struct th_launch launch = th_commands_launch(commands, jvm->words.each, pass);
    jvm->is_translated = pass->kind == PASS_TRANSLATED;
    jvm->runs_done = 0;
    empty_channel(jvm);
    int status = th_commands_open_store(commands, pass)
                     ?: th_children_prepare(&jvm->machine, &launch)
                     ?: th_conditions_apply_to(commands->runner.conditions, jvm->machine.command.pid);
    if (status == 0 && jvm->is_translated)
        status = translate(jvm, pass);
    if (status < 0)
        return status;
    th_children_start(&jvm->machine);
    th_meter_launch(&jvm->translation);
    jvm->is_running = true;
    json_auto_t *greeting = NULL;
    return hear(jvm, false, &greeting) ?: check_translation(jvm);
}

static int prepare(struct th_jvm *jvm, const struct th_pass *pass) {
    jvm->last = &jvm->commands.children;
    int status = th_commands_prepare(&jvm->commands, jvm->commands.each);
    if (status < 0)
        return status;
    jvm->last = &jvm->machine;
    if (!jvm->is_running)
        return start_machine(jvm, pass);
    if (ftruncate(jvm->machine.launcher.errors, 0) != 0)
        return th_fail_errno("cannot empty the file for the program's errors");
    /* Waiting for a preparation reaps any child. */
    if (th_child_state(jvm->machine.command.pid) != CHILD_NONE)
        return 0;
    jvm->machine.command.has_ended = true;
    return FAIL(ECHILD, "%s ended between two runs", name_of(jvm));
}

static json_t *request_for(const struct th_jvm *jvm, const struct th_pass *pass) {
    const tallyho_conditions_options *conditions = &jvm->commands.runner.wanted_conditions;
    struct th_pass_list list;
    th_pass_list(pass, pass->events.count, &list);
    return json_pack(
        "{s:s, s:b, s:b, s:o, s:b, s:b, s:o}", "events", list.text, "fresh_loader",
        jvm->has_fresh_loaders, "empties_output", jvm->commands.settings.output != NULL,
        "unwind_ns", th_json_number(stretched(jvm, UNWIND_NS)), "translated", jvm->is_translated,
        "cold", conditions->cold, "pollute_bytes", th_json_number(conditions->pollute_bytes));
}

static int judge(struct th_jvm *jvm, const json_t *reply) {
    json_t *result = jvm->commands.runner.result;
    int status = (int)json_integer_value(json_object_get(reply, "status"));
    bool has_thrown = json_is_true(json_object_get(reply, "threw"));
    const char *advice =
        jvm->is_translated ? " of the translated JVM; if the program cannot be run again in a "
                             "second JVM, add --prepare or --translate never"
        : jvm->runs_done > 0 && !jvm->has_fresh_loaders
            ? "; if static fields from an earlier run are the cause, add --fresh-loader"
            : "";
    jvm->runs_done++;
    if (has_thrown || (status != 0 && !jvm->commands.settings.ignores_failure)) {
        jvm->commands.failure_status = (status & 0xff) ?: 1;
        return has_thrown
                   ? FAIL(ECANCELED, "main threw an exception in run %" PRIu64 "%s", jvm->runs_done,
                          advice)
                   : FAIL(ECANCELED, "the program exited with status %d in run %" PRIu64 "%s",
                          status, jvm->runs_done, advice);
    }
    if (status != 0)
        th_document_warn(result, "the program exited with status %d, which is ignored", status);
    if (json_is_true(json_object_get(reply, "others_threw")))
        th_document_warn(
            result, "an exception ended one of the program's threads; --show-output has its trace");
    return 0;
}

/* Has main called once for the pass, after any preparation, and starts a JVM for that kind of pass
 * if none is running. The caller owns the reply, even after a failure. Fails with -EOPNOTSUPP if
 * the pass is the translated one, and the JVM is not wholly under translation.
 * Under translation the agent sweeps the modelled caches, and the real ones do not matter. */
static int jvm_call_main(struct th_jvm *jvm, const struct th_pass *pass, json_t **reply) {
    int status = prepare(jvm, pass);
    if (status == 0 && !jvm->is_translated)
        status = tallyho_conditions_prepare(jvm->commands.runner.conditions);
    if (status < 0)
        return status;
    if (!th_channel_send(jvm->channel, request_for(jvm, pass)))
        return th_fail_errno("cannot ask the JVM for a run");
    return hear(jvm, true, reply) ?: judge(jvm, *reply) ?: check_translation(jvm);
}

/* Ends the JVM, if one is running, after its shutdown hooks. Leaves the error's text as it is.
 * Returns what th_commands_read_store() does. */
static json_t *jvm_end(struct th_jvm *jvm) {
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    if (jvm->is_running && !end_machine(jvm) && jvm->patience_ns >= HOOKS_NS) {
        jvm->has_endless_hooks = true;
        th_document_warn(jvm->commands.runner.result,
                         "the JVM was killed before the program's shutdown hooks had ended");
    }
    th_meter_close(&jvm->translation);
    json_t *found = th_commands_read_store(&jvm->commands, &jvm->machine);
    th_error_set("%s", cause);
    return found;
}

/* ---- The subject ---- */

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

static int run_main(void *context, size_t subject, const struct th_pass *pass,
                    struct th_run_outcome *run) {
    (void)subject;
    struct th_jvm *jvm = context;
    json_auto_t *reply = NULL;
    int status = jvm_call_main(jvm, pass, &reply);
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
    json_auto_t *found = jvm_end(jvm);
    json_object_del(found, "warnings");
    json_object_update(result, found);
    /* A pool that grows now and then is no leak. */
    if (jvm->runs_leaving_threads > MAX(1, jvm->runs_done / 2))
        th_document_warn(result,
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
        status = jvm_call_main(jvm, pass, &reply);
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
        th_document_set_model(runner->result, &jvm->translation.layout->geometry);
    if (count > 0 && count < json_array_size(runs))
        th_document_warn(runner->result,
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
    json_auto_t *found = jvm_end(jvm);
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
