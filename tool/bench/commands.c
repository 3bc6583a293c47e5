#include "bench/commands.h"

#include "base/error.h"
#include "count/sources/meter.h"
#include "result/fields.h"
#include "setup/setup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int fail_to_start(struct th_commands *commands, const char *program, int error) {
    commands->failure_status = th_exec_failure_status(program, &error);
    return FAIL(ENOEXEC, "cannot run \"%s\": %s%s", program, th_error_words(error),
                error == ENOENT && !strchr(program, '/')
                    ? " (quote each whole command, and add --shell for a shell's built-ins)"
                    : "");
}

int th_commands_fail(struct th_commands *commands, const struct th_command *command,
                     const char *what, const char *text) {
    commands->failure_status = command->ending.status;
    if (!command->ending.signal_number)
        return FAIL(ECANCELED, "%s \"%.300s\" failed with status %d", what, text,
                    commands->failure_status);
    struct th_result *result = commands->runner.result;
    result->signal = th_signal_name(&result->arena, command->ending.signal_number);
    return FAIL(ECANCELED, "%s \"%.300s\" was ended by %s", what, text, result->signal);
}

struct job {
    const char *what, *text, *program;
    uint64_t timeout_ns;
    bool may_fail;
};

/* A crash is a failure even of a command whose status is ignored. */
static int await_job(struct th_commands *commands, const struct job *job) {
    int status = th_children_wait(&commands->children, job->timeout_ns);
    if (status == -ETIMEDOUT) {
        commands->failure_status = STATUS_TIMED_OUT;
        return FAIL(ETIMEDOUT, "%s \"%.300s\" was ended at its time-out of %g s", job->what,
                    job->text, (double)job->timeout_ns / 1e9);
    }
    if (status < 0)
        return status;
    const struct th_launch_outcome *outcome = &commands->children.outcome;
    if (outcome->bad_file)
        return FAIL(EIO, "cannot open \"%s\" for the command: %s", outcome->bad_file,
                    th_error_words(outcome->error));
    if (outcome->error)
        return fail_to_start(commands, job->program, outcome->error);
    if (commands->settings.takes_any_ending)
        return 0;
    struct th_exit ending = commands->children.command.ending;
    if (ending.signal_number || (ending.status != 0 && !job->may_fail))
        return th_commands_fail(commands, &commands->children.command, job->what, job->text);
    if (ending.status != 0)
        th_result_warn(commands->runner.result,
                       "\"%.300s\" exited with status %d, which is ignored", job->text,
                       ending.status);
    return 0;
}

static int run_hook(struct th_commands *commands, const struct th_timed_command *command,
                    enum th_hook hook) {
    static const char *const names[] = {[HOOK_SETUP] = "the set-up",
                                        [HOOK_PREPARATION] = "the preparation",
                                        [HOOK_CLEANUP] = "the clean-up"};
    const struct th_command_settings *settings = &commands->settings;
    char **words = command->hooks[hook].words.at;
    if (!words)
        return 0;
    int status = th_children_prepare(
        &commands->children, &(struct th_launch){words[0], words, "/dev/null",
                                                 settings->shows_output ? NULL : "/dev/null",
                                                 .shows_errors = settings->shows_output});
    if (status < 0)
        return status;
    th_children_start(&commands->children);
    status = await_job(
        commands, &(struct job){names[hook], command->hooks[hook].text, words[0],
                                .timeout_ns = hook == HOOK_PREPARATION ? settings->timeout_ns : 0});
    commands->has_failed_hook = status < 0;
    return status;
}

int th_commands_prepare(struct th_commands *commands, const struct th_timed_command *command) {
    return run_hook(commands, command, HOOK_PREPARATION);
}

static bool has_hook(const struct th_timed_command *command, enum th_hook hook) {
    return command->hooks[hook].words.at;
}

static void close_store(struct th_commands *commands) {
    if (commands->host_pass)
        th_host_close(&commands->host);
    commands->host_pass = NULL;
}

/* A shared store that no program has used does for the next run too. */
int th_commands_open_store(struct th_commands *commands, const struct th_pass *pass) {
    if (commands->host_pass == pass && !th_host_is_used(&commands->host))
        return 0;
    close_store(commands);
    struct th_event_list list;
    th_event_list(&pass->events, pass->region_event_count, &list);
    commands->host_pass = pass;
    int status = th_host_open(&commands->host, list.text, &pass->options);
    if (pass->kind == PASS_TIMED)
        th_host_set_call_limit(&commands->host, commands->settings.call_limit);
    return status;
}

struct th_result th_commands_read_store(struct th_commands *commands,
                                        const struct th_children *children) {
    struct th_result found = {0};
    if (th_host_is_used(&commands->host) &&
        th_host_finish(&commands->host, &found, children->command.pid, children->end.ticks) < 0)
        th_result_warn(commands->runner.result, "%s", tallyho_error());
    FOR_EACH (warning, found.warnings)
        th_result_warn(commands->runner.result, "%s", *warning);
    return found;
}

static void take_figures(struct th_commands *commands, const struct th_events *events,
                         struct th_layout *layout, uint64_t *words, struct th_run_outcome *run) {
    const struct th_children *children = &commands->children;
    const struct th_command *command = &children->command;
    uint64_t *first = words, *last = words + layout->word_count;
    th_stamp_put(children->outcome.start, events, layout, first);
    th_stamp_put(children->end, events, layout, last);
    th_words_subtract(layout, last, last, first);
    struct th_result found = th_commands_read_store(commands, children);
    const struct th_run *copy =
        th_record_copy(run->arena, &th_run_shape, &(struct th_run){.regions = found.regions});
    th_result_close(&found);
    if (copy)
        run->figures = *copy;
    struct th_count counts[MAX_EVENTS];
    th_layout_counts(layout, last, counts);
    th_counts_withhold(counts, layout->event_count);
    run->figures.counts = th_figures_of(run->arena, counts, layout->event_count);
    if (command->ending.status != 0)
        run->figures.exit_status = th_number(command->ending.status);
    run->noise = (struct th_run_noise){
        children->end.ns - children->outcome.start.ns,
        (uint64_t)(command->reaped.ru_nivcsw - command->before_exec.ru_nivcsw),
        children->migrations};
    run->unreaped_cpu_ns = command->unreaped_cpu_ns;
    th_result_set_model(commands->runner.result, &layout->geometry);
    th_setup_record(commands->runner.result, command->translation);
    if (th_children_left_others(children))
        th_result_warn(commands->runner.result,
                       "a command left processes running, which may have slowed later runs");
}

static int run_metered(struct th_commands *commands, const struct th_meter *meter,
                       const struct job *job, uint64_t *words) {
    struct th_input *input = commands->settings.repeated_input;
    int status = (input ? th_input_start(input) : 0) ?: th_meter_read(meter, words);
    if (status == 0) {
        th_children_start(&commands->children);
        th_meter_launch(meter);
        status =
            await_job(commands, job) ?: th_meter_read(meter, words + meter->layout->word_count);
    }
    if (input)
        th_input_stop(input);
    return status;
}

/* The child is waiting. A new process's cache model starts empty, so needs no flush. But it is
 * pinned in every pass, since a program may start a thread for each of its CPUs. */
static int measure(struct th_commands *commands, const struct th_timed_command *command,
                   const struct th_pass *pass, struct th_run_outcome *run) {
    struct th_command *child = &commands->children.command;
    bool is_translated = pass->kind == PASS_TRANSLATED;
    struct job job = {is_translated ? "under translation, the command" : "the command",
                      command->text, command->words.at[0],
                      commands->settings.timeout_ns * (is_translated ? TRANSLATED_TIMEOUTS : 1),
                      commands->settings.ignores_failure};
    struct th_events events = pass->events;
    events.count = pass->kind == PASS_REGIONS ? 0 : events.count;
    struct th_target target = th_command_target(child, job.program);
    struct th_meter meter;
    int status = th_meter_open(&meter, &events, &target, &pass->options);
    if (status < 0)
        return status;
    uint64_t *words = calloc(2 * meter.layout->word_count + 1, sizeof *words);
    status = words ? 0 : FAIL_MEMORY();
    if (status == 0 && !is_translated)
        status = tallyho_conditions_prepare(commands->runner.conditions);
    if (status == 0)
        status = th_conditions_apply_to(commands->runner.conditions, child->pid);
    status = status ?: run_metered(commands, &meter, &job, words);
    if (status == 0)
        take_figures(commands, &events, meter.layout, words, run);
    free(words);
    th_meter_close(&meter);
    return status;
}

struct th_launch th_commands_launch(const struct th_commands *commands, char *const *words,
                                    const struct th_pass *pass) {
    const struct th_command_settings *settings = &commands->settings;
    return (struct th_launch){.program = words[0],
                              .words = words,
                              .variables = th_setup_environment(words[0]),
                              .input = settings->input ?: "/dev/null",
                              .output = settings->output
                                            ?: settings->shows_output ? NULL
                                                                      : "/dev/null",
                              .shows_errors = settings->shows_output,
                              .fixes_addresses = pass->kind == PASS_TRANSLATED
                                                     ? settings->fixes_translated_addresses
                                                     : settings->fixes_native_addresses};
}

static int run_command(void *context, size_t subject, const struct th_pass *pass,
                       struct th_run_outcome *run) {
    struct th_commands *commands = context;
    struct th_timed_command *command = &commands->each.at[subject];
    int status = has_hook(command, HOOK_PREPARATION) ? th_commands_open_store(commands, pass) : 0;
    status = status ?: th_commands_prepare(commands, command) ?: th_commands_open_store(commands, pass);
    if (status < 0)
        return status;
    if (!command->program) { /* looking once keeps the search out of every run's time */
        char *found = th_program_find(command->words.at[0], X_OK);
        command->program = th_text(&commands->runner.result->arena, found);
        free(found);
    }
    struct th_launch launch = th_commands_launch(commands, command->words.at, pass);
    launch.program = command->program ?: launch.program;
    if (commands->settings.repeated_input)
        status = th_input_prepare(commands->settings.repeated_input, &launch.input);
    return status ?: th_children_prepare(&commands->children, &launch) ?: measure(commands, command, pass, run);
}

const struct th_subject_type th_command_subjects = {
    .free_events = FREE_PROCESS_EVENTS,
    .runs_in_children = true,
    .run = run_command,
};

int th_commands_add(struct th_commands *commands, struct th_timed_command command,
                    struct th_benchmark subject) {
    TH_APPEND(&commands->runner.result->arena, commands->each, command);
    subject.command = (struct th_texts){(void *)command.words.at, .count = command.words.count};
    return th_runner_add(&commands->runner, &subject);
}

static void settle_addresses(struct th_commands *commands) {
    struct th_command_settings *settings = &commands->settings;
    bool translates = th_passes_translated(&commands->runner.passes);
    if ((settings->fixes_native_addresses ||
         (settings->fixes_translated_addresses && translates && !th_setup_is_repeatable())) &&
        !th_exec_fix_addresses()) {
        settings->fixes_native_addresses = settings->fixes_translated_addresses = false;
        th_result_warn(commands->runner.result,
                       "a seccomp filter, such as Docker's default one, denies turning address "
                       "randomisation off, so counts may differ a little between runs");
    }
    commands->runner.result->aslr = th_flag(!settings->fixes_native_addresses);
}

/* One command that lacks its quotes looks like several, none of which should run. A preparation
 * may be what builds the program. */
static int check_programs(struct th_commands *commands) {
    FOR_EACH (command, commands->each)
        if (commands->each.count > 1 && !has_hook(command, HOOK_PREPARATION) &&
            !has_hook(command, HOOK_SETUP) && th_program_is_missing(command->words.at[0]))
            return fail_to_start(commands, command->words.at[0], ENOENT);
    return 0;
}

static int turn_to(struct th_runner *runner, size_t subject) {
    struct th_commands *commands = (void *)((char *)runner - offsetof(struct th_commands, runner));
    const struct th_timed_command *command = &commands->each.at[subject];
    int status = subject > 0 ? run_hook(commands, command - 1, HOOK_CLEANUP) : 0;
    return status ?: run_hook(commands, command, HOOK_SETUP);
}

/* After a failure there is no clean-up, so that the cause can be looked into. */
int th_commands_run(struct th_commands *commands) {
    FOR_EACH (command, commands->each)
        if (has_hook(command, HOOK_SETUP) || has_hook(command, HOOK_CLEANUP))
            commands->runner.turn_to = turn_to;
    settle_addresses(commands);
    int status = th_setup_check(th_passes_translated(&commands->runner.passes), NULL);
    status = status ?: check_programs(commands) ?: th_runner_run(&commands->runner);
    if (status == 0)
        status = run_hook(commands, &commands->each.at[commands->each.count - 1], HOOK_CLEANUP);
    if (commands->failure_status)
        commands->runner.result->exit_status = th_number(commands->failure_status);
    return status;
}

void th_commands_close(struct th_commands *commands) {
    close_store(commands);
    th_runner_close(&commands->runner);
    th_children_close(&commands->children);
}
