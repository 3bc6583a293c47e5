/* Commands as the subjects of a benchmark. */
#pragma once

#include "bench/children.h"
#include "bench/input.h"
#include "bench/runner.h"
#include "bench/words.h"
#include "regions/host.h"

enum { STATUS_TIMED_OUT = 124 };
enum { TRANSLATED_TIMEOUTS = 20 }; /* a translated run may take so many times as long */

/* Commands that are not measured: before all of a subject's runs, before each, and after all. */
enum th_hook { HOOK_SETUP, HOOK_PREPARATION, HOOK_CLEANUP, HOOKS };

/* Its words and texts last as long as the runner's result. */
struct th_timed_command {
    struct th_words words;
    const char *text; /* for messages */
    struct {
        struct th_words words; /* may be empty */
        const char *text;
    } hooks[HOOKS];
    const char *unseen_parameters; /* those that its name does not show, as in "n = 2"; or NULL */
    const char *program;           /* as found on PATH, or NULL */
};

struct th_command_settings {
    const char *input, *output;      /* files, or NULL for /dev/null */
    struct th_input *repeated_input; /* in place of `input`; or NULL */
    uint64_t timeout_ns;             /* or 0 */
    uint32_t call_limit;             /* for the timeline of a timed run */
    bool shows_output, ignores_failure;
    bool takes_any_ending; /* the caller judges how a command ended, even by a signal */
    bool fixes_native_addresses, fixes_translated_addresses;
};

/* Open `children` and then `runner`, with th_command_subjects and this as its context. */
struct th_commands {
    struct th_children children;
    struct th_runner runner;
    struct th_command_settings settings;
    struct LIST_OF(struct th_timed_command) each;

    struct th_host host;
    const struct th_pass *host_pass; /* what the open shared store is for, or NULL */
    int failure_status;              /* as a shell would give it, once a command has failed */
    bool has_failed_hook;
};

extern const struct th_subject_type th_command_subjects;

/* `subject` need not have its words. */
int th_commands_add(struct th_commands *commands, struct th_timed_command command,
                    struct th_benchmark subject);

/* As th_runner_run(). A set-up may undo that of another command, so if there is a set-up or a
 * clean-up, the commands do not take turns. */
int th_commands_run(struct th_commands *commands);

/* The next five are for other kinds of subject that start commands. */

/* Runs its preparation, if it has one. */
int th_commands_prepare(struct th_commands *commands, const struct th_timed_command *command);

struct th_launch th_commands_launch(const struct th_commands *commands, char *const *words,
                                    const struct th_pass *pass);

/* Offers a shared store to the regions of the next command. */
int th_commands_open_store(struct th_commands *commands, const struct th_pass *pass);

/* Once the child has ended: a result with only the sections of its regions, if it had any, for the
 * caller to close. Warnings go to the runner's. */
struct th_result th_commands_read_store(struct th_commands *commands,
                                        const struct th_children *children);

/* Fails with the way that a command ended. */
int th_commands_fail(struct th_commands *commands, const struct th_command *command,
                     const char *what, const char *text);

void th_commands_close(struct th_commands *commands);
