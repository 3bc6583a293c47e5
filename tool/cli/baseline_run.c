/* A process has one setup and one folder, so each run is made by a child of ours. The command's
 * streams are always of the same kinds, since libraries work differently for a terminal. */
#include "baseline.h"

#include "base/error.h"
#include "base/files.h"
#include "base/output.h"
#include "base/process.h"
#include "cli.h"
#include "profiling.h"
#include "repeatable.h"
#include "report/report.h"
#include "json/read.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct run {
    struct th_arena *arena;
    const struct th_baseline_command *command;
    struct th_texts events;
    const char *folder;
    FILE *log, *result; /* the command's stderr; and the JSON, or why there is none */
};

/* ---- In the child ---- */

static struct subject_options subject;

static const struct cli_option option_table[] = {
    {.like = &cache_model_option, .to = &subject.cache_model},
    {.like = &core_option, .to = &subject.cache_model},
    REPEATABLE_OPTIONS(&subject),
    {0},
};

static int take_option(const struct option_list *list, const char *name, const char *value) {
    const struct cli_option *option = options_find_name(list, name, strlen(name));
    return option->take(option, value ? strdup(value) : NULL);
}

static int take_options(const struct run *run, struct th_exact_request *counting) {
    struct option_list list;
    options_list(&list, &(struct subcommand){.options = option_table});
    int status = take_option(&list, "repeatable", NULL);
    FOR_EACH (option, run->command->options) {
        if (strcmp(option->name, "toggle") == 0)
            TH_APPEND(run->arena, counting->toggles, option->value);
        else
            status = status ?: take_option(&list, option->name, option->value);
    }
    status = status ?: options_settle(&list);
    subject.command = run->command->words.at;
    counting->cache_model = subject_cache_model(&subject);
    return status;
}

/* The command inherits its streams when it is prepared. What we say ourselves goes nowhere. */
static int prepare(const struct run *run, struct th_exact_request *counting,
                   struct profiling *profiling) {
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (dup2(nothing, stream) < 0)
            return th_fail_errno("cannot give the command its streams");
    if (chdir(run->folder) != 0)
        return th_fail_errno("cannot enter \"%s\"", run->folder);
    int status = take_options(run, counting);
    dup2(fileno(run->log), STDERR_FILENO);
    status = status ?: profiling_prepare(profiling);
    dup2(nothing, STDERR_FILENO);
    return status;
}

/* Gives whether it has left a result. If not, it leaves the error's text there, with its NUL. */
static bool profile(const struct run *run) {
    struct th_events events = {0};
    struct th_exact_request counting = {.events = &events};
    struct profiling profiling = {.options = &subject, .counting = &counting};
    int status = 0;
    FOR_EACH (event, run->events)
        status = status ?: th_events_add(&events, *event, false);
    status = status ?: prepare(run, &counting, &profiling);
    status = status ?: profiling_execute(&profiling);
    status = status ?: profiling_add_section(&profiling, &(struct th_report_options){0}, true);
    status = status ?: th_result_write(&profiling.subject.result, run->result, TALLYHO_FORMAT_JSON);
    if (status != 0 && lseek(fileno(run->result), 0, SEEK_SET) == 0)
        th_output_write(fileno(run->result), tallyho_error(), strlen(tallyho_error()) + 1);
    profiling_close(&profiling);
    return status == 0;
}

/* ---- In the parent ---- */

/* Only its last lines. */
static void show_log(const struct run *run) {
    char tail[2048], *rest = tail;
    off_t start = MAX(lseek(fileno(run->log), 0, SEEK_END) - (off_t)sizeof tail + 1, 0);
    ssize_t length = pread(fileno(run->log), tail, sizeof tail - 1, start);
    tail[MAX(length, 0)] = '\0';
    for (const char *line; (line = strsep(&rest, "\n"));)
        if (*line)
            th_complain("%s said: %s", run->command->name, line);
}

static int read_result(const struct run *run, struct th_result *result) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fileno(run->result));
    int status = th_result_read(path, result);
    if (status < 0 || (!result->signal && th_whole_of(result->exit_status) == 0))
        return status;
    show_log(run);
    FOR_EACH (warning, result->warnings)
        th_complain("%s: %s", run->command->name, *warning);
    return result->signal ? FAIL(ECHILD, "the command was killed by %s", result->signal)
                          : FAIL(ECHILD, "the command failed, with exit status %" PRIu64,
                                 th_whole_of(result->exit_status));
}

static int run_in_child(const struct run *run, struct th_result *result) {
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child < 0)
        return th_fail_errno("cannot start a process");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM); /* which is passed on to the command */
        _exit(profile(run) ? 0 : STATUS_OWN_FAILURE);
    }
    struct th_exit ending = th_child_reap(child);
    if (ending.status == 0)
        return read_result(run, result);
    char cause[1024];
    th_read_text(cause, sizeof cause, "/proc/self/fd/%d", fileno(run->result));
    show_log(run);
    return ending.signal_number ? FAIL(ECHILD, "its profiler was killed by %s",
                                       th_signal_name(run->arena, ending.signal_number))
                                : FAIL(ECHILD, "%s", cause);
}

static int open_scratch(FILE **stream) {
    if (!(*stream = tmpfile()) || fcntl(fileno(*stream), F_SETFD, FD_CLOEXEC) < 0)
        return th_fail_errno("cannot make a file in /tmp");
    return 0;
}

/* The project is the baseline's folder, or the command's if that holds it. */
static const char *project_of(const struct run *run, const char *home) {
    char folder[PATH_MAX];
    bool holds_home = realpath(run->folder, folder) && strncmp(home, folder, strlen(folder)) == 0 &&
                      home[strlen(folder)] == '/';
    return holds_home ? th_text(run->arena, folder) : home;
}

int baseline_measure(struct th_arena *arena, const struct th_baseline_command *command,
                     struct th_texts events, const char *home, struct th_summary *summary) {
    const char *folder = command->folder ?: ".";
    struct run run = {arena, command, events,
                      .folder = *folder == '/' ? folder : th_format(arena, "%s/%s", home, folder)};
    struct th_result result = {0};
    int status = open_scratch(&run.log) ?: open_scratch(&run.result);
    status = status ?: run_in_child(&run, &result);
    status = status ?: th_summary_make(arena, &result, project_of(&run, home), summary);
    if (status == 0 && (summary->events.count != events.count || !summary->setup.repeatable))
        status = FAIL(EBADMSG, "the run was not one that its figures can be compared with");
    summary->run = th_baseline_run(arena, command);
    th_result_close(&result);
    if (run.log)
        fclose(run.log);
    if (run.result)
        fclose(run.result);
    return status;
}
