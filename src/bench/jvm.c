#include "bench/jvm.h"

#include "base/error.h"
#include "bench/channel.h"
#include "results/document.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define HOOKS_NS (10 * NS_PER_SECOND) /* for the program's shutdown hooks */
#define START_NS (60 * NS_PER_SECOND) /* the least time-out for the JVM's start */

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

static bool end_machine(struct th_jvm *jvm) {
    jvm->is_running = false;
    shutdown(jvm->channel, SHUT_WR);
    return th_child_end(&jvm->machine, jvm->patience_ns);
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
        jvm->commands.failure_status =
            outcome->error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
        return FAIL(ENOEXEC,
                    "cannot run \"%s\": %s; install a JDK, version 11 or later, and put its "
                    "java on PATH or set JAVA_HOME",
                    jvm->words.each[0], th_error_words(outcome->error));
    }
    if (WIFSIGNALED(command->wait_status))
        return th_commands_fail(&jvm->commands, command, "the JVM", jvm->words.each[0]);
    int status = WEXITSTATUS(command->wait_status);
    jvm->commands.failure_status = status ?: STATUS_OWN_FAILURE;
    return FAIL(ECANCELED, "the JVM ended with status %d %s", status,
                has_found_main
                    ? "in the middle of the benchmark"
                    : "before it called main; check the class, its main method and the class path");
}

static int hear(struct th_jvm *jvm, bool has_found_main, json_t **reply) {
    uint64_t timeout_ns = jvm->commands.settings.timeout_ns;
    timeout_ns = has_found_main || !timeout_ns ? timeout_ns : MAX(timeout_ns, START_NS);
    int status = th_child_await_input(&jvm->machine, jvm->channel, timeout_ns);
    if (status == -ECHILD)
        return fail_with_ending(jvm, has_found_main);
    jvm->patience_ns = status == 0 ? HOOKS_NS : status == -EINTR ? NS_PER_SECOND : 0;
    if (status == -ETIMEDOUT) {
        jvm->commands.failure_status = STATUS_TIMED_OUT;
        return FAIL(ETIMEDOUT, "the JVM was ended at its time-out of %g s",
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

/* It is pinned from its start, since it suits its threads and its collector to its CPUs. */
static int start_machine(struct th_jvm *jvm) {
    struct th_commands *commands = &jvm->commands;
    const struct th_command_settings *settings = &commands->settings;
    struct th_launch launch = {.program = jvm->words.each[0],
                               .words = jvm->words.each,
                               .input = settings->input ?: "/dev/null",
                               .output = settings->output
                                             ?: settings->shows_output ? NULL
                                                                       : "/dev/null",
                               .shows_errors = settings->shows_output,
                               .fixes_addresses = settings->fixes_native_addresses};
    int status = th_host_open(&commands->host, "", &commands->runner.passes.each[0].options);
    commands->host_pass = commands->runner.passes.each;
    status = status ?: th_child_prepare(&jvm->machine, &launch)
                    ?: th_conditions_apply_to(commands->runner.conditions, jvm->machine.command.pid);
    if (status < 0)
        return status;
    th_child_start(&jvm->machine);
    jvm->is_running = true;
    json_auto_t *greeting = NULL;
    return hear(jvm, false, &greeting);
}

static json_t *request_for(const struct th_jvm *jvm, const struct th_pass *pass) {
    char list[MAX_EVENTS * (EVENT_NAME_SIZE + 1)];
    *list = '\0';
    for (size_t i = 0, used = 0; i < pass->events.count; i++)
        used += (size_t)snprintf(list + used, sizeof list - used, "%s,", pass->events.each[i].name);
    return json_pack("{s:s, s:b, s:b}", "events", list, "fresh_loader", jvm->has_fresh_loaders,
                     "empties_output", jvm->commands.settings.output != NULL);
}

static int judge(struct th_jvm *jvm, const json_t *reply) {
    json_t *result = jvm->commands.runner.result;
    int status = (int)json_integer_value(json_object_get(reply, "status"));
    bool has_thrown = json_is_true(json_object_get(reply, "threw"));
    const char *advice =
        jvm->runs_done++ > 0 && !jvm->has_fresh_loaders
            ? "; if static fields from an earlier run are the cause, add --fresh-loader"
            : "";
    if (has_thrown || (status != 0 && !jvm->commands.settings.ignores_failure)) {
        jvm->commands.failure_status = (status & 0xff) ?: 1;
        return has_thrown
                   ? FAIL(ECANCELED, "main threw an exception in run %" PRIu64 "%s", jvm->runs_done,
                          advice)
                   : FAIL(ECANCELED, "the program exited with status %d in run %" PRIu64 "%s",
                          status, jvm->runs_done, advice);
    }
    if (status != 0)
        th_result_warn(result, "the program exited with status %d, which is ignored", status);
    if (json_is_true(json_object_get(reply, "others_threw")))
        th_result_warn(
            result, "an exception ended one of the program's threads; --show-output has its trace");
    jvm->runs_leaving_threads += json_is_true(json_object_get(reply, "threads_left"));
    return 0;
}

/* A later pass adds its events to the groups of its round's timed run. */
static void keep_own_threads(struct th_jvm *jvm, const struct th_pass *pass, json_t *groups) {
    if (pass->kind == PASS_TIMED) {
        json_array_append(jvm->own_threads, groups);
        return;
    }
    json_t *kept = json_array_get(jvm->own_threads, json_array_size(jvm->own_threads) - 1);
    for (size_t i = 0; i < json_array_size(groups); i++) {
        json_t *from = json_array_get(groups, i), *to = json_array_get(kept, i);
        if (json_equal(json_object_get(from, "name"), json_object_get(to, "name")))
            json_object_update(json_object_get(to, "counts"), json_object_get(from, "counts"));
    }
}

static int prepare(struct th_jvm *jvm) {
    jvm->last = &jvm->commands.children;
    int status = th_commands_prepare(&jvm->commands, jvm->commands.each);
    if (status < 0)
        return status;
    jvm->last = &jvm->machine;
    if (!jvm->is_running)
        return start_machine(jvm);
    if (ftruncate(jvm->machine.launcher.errors, 0) != 0)
        return th_fail_errno("cannot empty the file for the program's errors");
    /* Waiting for a preparation reaps any child. */
    siginfo_t ending;
    if (waitid(P_PID, (id_t)jvm->machine.command.pid, &ending, WEXITED | WNOHANG | WNOWAIT) == 0)
        return 0;
    jvm->machine.command.has_ended = true;
    return FAIL(ECHILD, "the JVM ended between two runs");
}

static int run_main(void *context, size_t subject, const struct th_pass *pass, struct th_run *run) {
    (void)subject;
    struct th_jvm *jvm = context;
    int status = prepare(jvm) ?: tallyho_conditions_prepare(jvm->commands.runner.conditions);
    if (status < 0)
        return status;
    if (!th_channel_send(jvm->channel, request_for(jvm, pass)))
        return th_fail_errno("cannot ask the JVM for a run");
    json_auto_t *reply = NULL;
    if ((status = hear(jvm, true, &reply) ?: judge(jvm, reply)) < 0)
        return status;
    run->counts = json_incref(json_object_get(reply, "counts"));
    /* The JVM's own threads preempt the program's, so that would be no sign of other load. */
    run->noise =
        (struct th_run_noise){th_json_get_whole(json_object_get(run->counts, "wall-time"), "value"),
                              TALLYHO_UNAVAILABLE, TALLYHO_UNAVAILABLE};
    keep_own_threads(jvm, pass, json_object_get(reply, "jvm"));
    return 0;
}

static void finish(void *context) {
    struct th_jvm *jvm = context;
    struct th_commands *commands = &jvm->commands;
    json_t *result = commands->runner.result;
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    if (jvm->is_running && !end_machine(jvm) && jvm->patience_ns == HOOKS_NS)
        th_result_warn(result, "the JVM was killed before the program's shutdown hooks had ended");
    if (th_host_is_used(&commands->host) &&
        th_host_finish(&commands->host, result, jvm->machine.command.pid, jvm->machine.end.ticks) <
            0)
        th_result_warn(result, "%s", tallyho_error());
    /* A pool that grows now and then is no leak. */
    if (jvm->runs_leaving_threads > MAX(1, jvm->runs_done / 2))
        th_result_warn(result,
                       "the runs left threads behind, and any work of those counts in later "
                       "runs; have main end them, or use `tallyho bench`");
    th_error_set("%s", cause);
}

/* Peak memory is the whole JVM's, so it is left out. */
const struct th_subject_type th_jvm_subject = {
    .free_events = "wall-time,ticks,cpu-time,page-faults,context-switches",
    .runs_in_children = true,
    .run = run_main,
    .finish = finish,
};

int th_jvm_run(struct th_jvm *jvm) {
    struct th_runner *runner = &jvm->commands.runner;
    th_commands_settle_addresses(&jvm->commands);
    int status = th_runner_run(runner);
    json_t *benchmark = json_array_get(json_object_get(runner->result, "benchmarks"), 0), *run;
    size_t i;
    json_array_foreach (json_object_get(benchmark, "runs"), i, run) {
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
