/* Only the helper sends SIGSTOP, and it follows each with a SIGCONT in the end. So however many
 * helpers share a process, the last signal that it gets is a SIGCONT. If the helper is killed,
 * the kernel sends that: see open_resume_pipe(). */
#include "machine/conditions/pause.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/conditions/helper.h"
#include "machine/conditions/pause_list.h"
#include "machine/conditions/tasks.h"
#include "result/document.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 5000,
    BLOCKED_LOOKS = 12, /* about 0.1 s of th_pause_renew() */
    DEBUGGED_TICKS = 10 /* a tracer such as strace stops its subject often, but not for long */
};

/* What the helper knows of a process. The owner reads it between an answer and the next ask. */
struct hold {
    bool is_ours;     /* we have stopped it, and owe it a SIGCONT */
    bool is_still;    /* at the last look, all its threads had stopped or ended */
    bool was_stopped; /* before we came */
    bool has_lapsed;  /* it ran again before the end */
    unsigned blocked_looks;
    int error;
    int resume_pipe[2];
};

struct th_pause {
    struct th_pause_list list;
    struct hold *holds; /* shared with the helper */
    struct th_helper helper;
};

/* ---- In the helper ---- */

/* When one end of a pipe closes, the kernel signals the owner of the other (fcntl(2), F_SETOWN).
 * Here both ends belong to the paused process and their signal is SIGCONT, so our death resumes it.
 * Like a pidfd, an owner is a process and not a number. */
static bool open_resume_pipe(int resume_pipe[2], pid_t pid) {
    if (pipe2(resume_pipe, O_CLOEXEC) != 0)
        return false;
    fcntl(resume_pipe[0], F_SETPIPE_SZ, 1); /* a user's pipes share a quota */
    for (int end = 0; end < 2; end++)
        if (fcntl(resume_pipe[end], F_SETSIG, SIGCONT) != 0 ||
            fcntl(resume_pipe[end], F_SETOWN, pid) != 0 ||
            fcntl(resume_pipe[end], F_SETFL, O_ASYNC) != 0)
            return false;
    return true;
}

static void close_resume_pipe(const int resume_pipe[2]) {
    for (int end = 0; end < 2; end++)
        fcntl(resume_pipe[end], F_SETFL, 0);
    for (int end = 0; end < 2; end++)
        close(resume_pipe[end]);
}

/* The pipe is aimed by process id. If the process is still there afterwards, that was its id. */
static bool stop(const struct th_listed *process, struct hold *hold) {
    if (!hold->is_ours) {
        hold->resume_pipe[0] = hold->resume_pipe[1] = -1;
        if (!open_resume_pipe(hold->resume_pipe, process->pid) ||
            !th_pidfd_signal(process->pidfd, 0)) {
            int code = errno;
            close_resume_pipe(hold->resume_pipe);
            errno = code;
            return false;
        }
        STORE(hold->is_ours, true);
    }
    return th_pidfd_signal(process->pidfd, SIGSTOP);
}

/* A thread may be blocked for good, as one in vfork() is when we have stopped its child. It will
 * stop before it runs any more of its own code. */
static bool has_settled(struct hold *hold, struct th_thread_states threads, bool is_stopping) {
    bool is_blocked = is_stopping && threads.going == threads.blocked;
    hold->blocked_looks = is_blocked ? hold->blocked_looks + 1 : 0;
    return threads.going == 0 || hold->blocked_looks >= BLOCKED_LOOKS;
}

static void keep_still(const struct th_listed *process, struct hold *hold, bool is_first_look) {
    if (hold->is_still && !th_task_main_state(process->pid).going)
        return;
    /* In this order, a signal that arrives meanwhile is seen by one or the other. */
    bool is_stopping = th_task_is_to_stop(process->pid);
    struct th_thread_states threads = th_task_thread_states(process->pid);
    is_stopping |= threads.stopped > 0;
    bool is_still = th_pidfd_has_ended(process->pidfd) || has_settled(hold, threads, is_stopping);
    if (is_first_look)
        STORE(hold->was_stopped, is_stopping);
    if (hold->is_still && !is_still)
        STORE(hold->has_lapsed, true);
    STORE(hold->is_still, is_still);
    if (!is_still && !is_stopping && !stop(process, hold) && errno != ESRCH)
        STORE(hold->error, errno);
}

static void resume_all(const struct th_pause *pause) {
    for (size_t i = 0; i < pause->list.count; i++) {
        struct hold *hold = &pause->holds[i];
        if (!hold->is_ours)
            continue;
        th_pidfd_signal(pause->list.processes[i].pidfd, SIGCONT);
        STORE(hold->is_ours, false);
        close_resume_pipe(hold->resume_pipe);
    }
}

/* By Ctrl-Z, say, or at a debugger's breakpoint. Nothing is being measured then. */
static bool is_suspended(pid_t owner, unsigned *traced_ticks) {
    struct th_thread_states state = th_task_main_state(owner);
    *traced_ticks = state.traced ? *traced_ticks + 1 : 0;
    return state.stopped || *traced_ticks >= DEBUGGED_TICKS;
}

static void keep_paused(const struct th_helper *helper, void *context) {
    const struct th_pause *pause = context;
    th_allow_more_files();
    unsigned traced_ticks = 0;
    bool is_first_look = true;
    for (enum th_helper_event event; (event = th_helper_await(helper)) != HELPER_CLOSED;) {
        if (event == HELPER_TICK && is_suspended(helper->owner, &traced_ticks)) {
            resume_all(pause);
            continue;
        }
        for (size_t i = 0; i < pause->list.count; i++)
            keep_still(&pause->list.processes[i], &pause->holds[i], is_first_look);
        is_first_look = false;
        if (event == HELPER_ASKED)
            th_helper_answer(helper);
    }
    resume_all(pause);
}

static bool is_pidfd(int file, const void *context) {
    const struct th_pause *pause = context;
    for (size_t i = 0; i < pause->list.count; i++)
        if (pause->list.processes[i].pidfd == file)
            return true;
    return false;
}

/* ---- In the owner ---- */

/* The index of the first that has not stopped, or the count. */
static size_t find_moving(const struct th_pause *pause) {
    size_t i = 0;
    while (i < pause->list.count && LOAD(pause->holds[i].is_still))
        i++;
    return i;
}

int th_pause_renew(const struct th_pause *pause) {
    for (unsigned waited_us = 0, nap_us = 100;;
         waited_us += nap_us, nap_us = MIN(2 * nap_us, 20000)) {
        if (!th_helper_ask(&pause->helper))
            return FAIL(ECHILD, "the paused processes have resumed, because " PAUSE_HELPER_NAME
                                " was killed");
        size_t i = find_moving(pause);
        if (i == pause->list.count)
            return 0;
        const struct th_listed *process = &pause->list.processes[i];
        int code = LOAD(pause->holds[i].error);
        if (code)
            return FAIL(code, "cannot pause process %d (%s): %s", process->pid, process->name,
                        th_error_words(code));
        if (waited_us >= PATIENCE_MS * 1000)
            return FAIL(ETIMEDOUT,
                        "cannot pause process %d (%s): it has not stopped in %d s; its main thread "
                        "may be blocked in the kernel, or starved of CPU time",
                        process->pid, process->name, PATIENCE_MS / 1000);
        usleep(nap_us);
    }
}

static int begin(struct th_pause *pause, const char *list) {
    pause->holds = th_helper_memory(MAX_PAUSED * sizeof *pause->holds);
    int status = pause->holds ? th_tasks_check_proc() : FAIL_MEMORY();
    if (status == 0)
        status = th_pause_list_read(&pause->list, list);
    if (status == 0)
        status =
            th_helper_start(&pause->helper, &(struct th_helper_job){PAUSE_HELPER_NAME, keep_paused,
                                                                    is_pidfd, pause});
    return status < 0 ? status : th_pause_renew(pause);
}

int th_pause_open(struct th_pause **pause, const char *list) {
    *pause = calloc(1, sizeof **pause);
    int status = *pause ? begin(*pause, list) : FAIL_MEMORY();
    if (status < 0) {
        th_pause_close(*pause);
        *pause = NULL;
    }
    return status;
}

void th_pause_close(struct th_pause *pause) {
    if (!pause)
        return;
    bool is_owner = pause->helper.owner == getpid();
    th_helper_close(&pause->helper);
    /* Any that is still ours lost its helper. Its pipe has no effect where only a capability let
     * us signal the process. */
    for (size_t i = 0; is_owner && i < pause->list.count; i++)
        if (pause->holds[i].is_ours)
            th_pidfd_signal(pause->list.processes[i].pidfd, SIGCONT);
    th_pause_list_close(&pause->list);
    if (pause->holds)
        munmap(pause->holds, MAX_PAUSED * sizeof *pause->holds);
    free(pause);
}

void th_pause_describe(const struct th_pause *pause, json_t *conditions) {
    for (size_t i = 0; i < pause->list.count; i++) {
        const struct th_listed *process = &pause->list.processes[i];
        th_json_append(conditions, "paused", json_integer(process->pid));
        th_json_append(conditions, "paused_names", th_json_text(process->name));
        if (LOAD(pause->holds[i].was_stopped))
            th_json_append(conditions, "already_stopped", json_integer(process->pid));
    }
}

void th_pause_warn(const struct th_pause *pause, json_t *result) {
    if (!th_helper_ask(&pause->helper))
        th_result_warn(result, "the paused processes resumed early, because " PAUSE_HELPER_NAME
                               " was killed; run again");
    size_t lapsed = 0;
    const struct th_listed *first = NULL;
    for (size_t i = 0; i < pause->list.count; i++)
        if (LOAD(pause->holds[i].has_lapsed) && lapsed++ == 0)
            first = &pause->list.processes[i];
    if (first)
        th_result_warn(result,
                       "paused process %d (%s)%s ran for part of the time, because the benchmark "
                       "was suspended or something else sent SIGCONT; run again",
                       first->pid, first->name, lapsed > 1 ? ", and others," : "");
}
