#include "bench/jvm_process.h"

#include "base/error.h"
#include "bench/channel.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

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
        return th_commands_fail(&jvm->commands, command, name_of(jvm), jvm->words.each[0]);
    int status = WEXITSTATUS(command->wait_status);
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
    int status = th_child_await_input(&jvm->machine, jvm->channel, timeout_ns);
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
    struct th_command *child = &jvm->machine.command;
    struct th_target target = {.kind = TARGET_COMMAND,
                               .pid = child->pid,
                               .family = &child->family,
                               .program = jvm->words.each[0]};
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
                     ?: th_child_prepare(&jvm->machine, &launch)
                     ?: th_conditions_apply_to(commands->runner.conditions, jvm->machine.command.pid);
    if (status == 0 && jvm->is_translated)
        status = translate(jvm, pass);
    if (status < 0)
        return status;
    th_child_start(&jvm->machine);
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
    siginfo_t ending;
    if (waitid(P_PID, (id_t)jvm->machine.command.pid, &ending, WEXITED | WNOHANG | WNOWAIT) == 0)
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
        th_result_warn(result, "the program exited with status %d, which is ignored", status);
    if (json_is_true(json_object_get(reply, "others_threw")))
        th_result_warn(
            result, "an exception ended one of the program's threads; --show-output has its trace");
    return 0;
}

/* Under translation the agent sweeps the modelled caches, and the real ones do not matter. */
int th_jvm_call_main(struct th_jvm *jvm, const struct th_pass *pass, json_t **reply) {
    int status = prepare(jvm, pass);
    if (status == 0 && !jvm->is_translated)
        status = tallyho_conditions_prepare(jvm->commands.runner.conditions);
    if (status < 0)
        return status;
    if (!th_channel_send(jvm->channel, request_for(jvm, pass)))
        return th_fail_errno("cannot ask the JVM for a run");
    return hear(jvm, true, reply) ?: judge(jvm, *reply) ?: check_translation(jvm);
}

json_t *th_jvm_end(struct th_jvm *jvm) {
    char cause[1024];
    snprintf(cause, sizeof cause, "%s", tallyho_error());
    if (jvm->is_running && !end_machine(jvm) && jvm->patience_ns >= HOOKS_NS) {
        jvm->has_endless_hooks = true;
        th_result_warn(jvm->commands.runner.result,
                       "the JVM was killed before the program's shutdown hooks had ended");
    }
    th_meter_close(&jvm->translation);
    json_t *found = th_commands_read_store(&jvm->commands, &jvm->machine);
    th_error_set("%s", cause);
    return found;
}
