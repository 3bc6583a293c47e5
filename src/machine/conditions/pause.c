#include "machine/conditions/pause.h"

#include "base/common.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "machine/conditions/helper.h"
#include "machine/processes.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <unistd.h>

/* ---- The list ----
 * Which processes a list of ids and names stands for, and whether they may be paused. */

#define PAUSE_HELPER_NAME "pause-guardian"

enum { MAX_PAUSED = 500 };

/* Start it at zero. */
struct th_pause_list {
    size_t count;
    struct th_listed {
        pid_t pid;
        int pidfd;
        char name[16];
    } processes[MAX_PAUSED];
};

enum { KERNEL_THREAD_FLAG = 0x00200000 }; /* PF_KTHREAD */

static bool is_ancestor(pid_t pid) {
    struct th_process process = {.parent = getppid()};
    while (process.parent > 0 && process.parent != pid)
        if (!th_process_read(process.parent, &process))
            return false;
    return process.parent == pid;
}

/* Why nobody could mean to pause it, or NULL. */
static const char *why_never(const struct th_process *process) {
    if (process->pid == 1)
        return "it is init";
    if (process->pid == getpid())
        return "it is this process itself";
    if (is_ancestor(process->pid))
        return "it is an ancestor of this process";
    if (th_task_field(process->pid, STAT_FLAGS) & KERNEL_THREAD_FLAG)
        return "it is a kernel thread";
    if (strcmp(process->name, PAUSE_HELPER_NAME) == 0)
        return "it is there to resume other paused processes";
    struct th_thread_states threads = th_task_main_state(process->pid);
    return threads.going + threads.stopped + threads.traced == 0 ? "it has ended" : NULL;
}

static int status_number(pid_t pid, const char *key) {
    char status[1024];
    th_read_text(status, sizeof status, "/proc/%d/status", pid);
    return (int)th_status_field(status, key);
}

static int refuse(int code, const struct th_process *process, const char *cause) {
    return FAIL(code, "cannot pause process %d (%s): %s", process->pid, process->name, cause);
}

static int fail_absent(pid_t pid) {
    return FAIL(ESRCH, "cannot pause process %d: there is no such process", pid);
}

static int fail_to_open(pid_t pid) {
    int code = errno, process = status_number(pid, "Tgid");
    if (process && process != pid)
        return FAIL(EINVAL, "cannot pause %d: it is a thread; give its process, %d", pid, process);
    if (code == ENOSYS || code == EPERM)
        return FAIL(code, "pausing needs pidfd_open(2), which Linux has from 5.3 on, and which a "
                          "seccomp filter must allow");
    if (code == ESRCH || code == EINVAL || code == ENOENT)
        return fail_absent(pid);
    return FAIL(code, "cannot pause process %d: %s", pid, th_error_words(code));
}

/* What /proc says after the pidfd was opened is of the same process, if that is still there. */
static int vet(int pidfd, pid_t pid, struct th_process *process) {
    if (!th_process_read(pid, process))
        return fail_absent(pid);
    const char *cause = why_never(process);
    if (cause)
        return refuse(EINVAL, process, cause);
    if (status_number(pid, "TracerPid"))
        return refuse(EBUSY, process, "it is being traced, and its debugger might keep it stopped");
    if (th_pidfd_signal(pidfd, 0))
        return 0;
    return errno == ESRCH ? fail_absent(pid)
                          : refuse(EPERM, process, "no permission; run as its user, or as root");
}

/* The kernel keeps 15 bytes of a name. The rest is in the command line: in its first word or, for a
 * script, in its second. */
static bool is_named(const struct th_process *process, const char *name) {
    size_t kept = sizeof process->name - 1;
    if (strncmp(process->name, name, kept) != 0)
        return false;
    char words[2 * PATH_MAX] = "";
    return strlen(name) <= kept ||
           (th_read_text(words, sizeof words - 1, "/proc/%d/cmdline", process->pid) &&
            (strcmp(basename(words), name) == 0 ||
             strcmp(basename(words + strlen(words) + 1), name) == 0));
}

/* `name`, if there is one, is what it was chosen for. */
static int add_process(struct th_pause_list *list, pid_t pid, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (list->processes[i].pid == pid)
            return 0;
    if (list->count == MAX_PAUSED)
        return FAIL(E2BIG, "cannot pause more than %d processes", MAX_PAUSED);
    struct th_process process;
    int pidfd = th_pidfd_open(pid);
    if (pidfd < 0)
        return fail_to_open(pid);
    int status = vet(pidfd, pid, &process);
    if (status == 0 && name && !is_named(&process, name))
        status = fail_absent(pid);
    if (status < 0) {
        close(pidfd);
        return status;
    }
    struct th_listed *listed = &list->processes[list->count++];
    *listed = (struct th_listed){.pid = pid, .pidfd = pidfd};
    memcpy(listed->name, process.name, sizeof listed->name);
    return 0;
}

/* A name leaves out those that nobody could mean, such as our own shell, if it has others. */
static int add_name(struct th_pause_list *list, const char *name) {
    int left_out = FAIL(ESRCH,
                        "cannot pause '%.100s': no process has exactly that name; "
                        "`ps -e` shows their names",
                        name);
    int status = 0;
    bool has_any = false;
    struct th_listing all;
    th_listing_open(&all, "/proc");
    for (pid_t pid; th_listing_next(&all, &pid);) {
        struct th_process process;
        if (status < 0 || !th_process_read(pid, &process) || !is_named(&process, name))
            continue;
        status = add_process(list, pid, name);
        has_any |= status == 0;
        if (status == -EINVAL || status == -ESRCH) {
            left_out = status;
            status = 0;
        }
    }
    return status < 0 || has_any ? status : left_out;
}

static int add_word(struct th_pause_list *list, const char *word) {
    char *end;
    long number = strtol(word, &end, 10);
    if (*end)
        return add_name(list, word);
    if (number <= 0)
        return FAIL(EINVAL,
                    "cannot pause %.30s: process ids start at 1, and process groups cannot "
                    "be paused; list their members",
                    word);
    if (number > INT_MAX)
        return FAIL(ESRCH, "cannot pause process %.30s: there is no such process", word);
    return add_process(list, (pid_t)number, NULL);
}

/* Spaces part words, unless they are in the name of a process, such as "Web Content". */
static int add_item(struct th_pause_list *list, char *item) {
    int status = strchr(item, ' ') ? add_name(list, item) : -ESRCH;
    if (status != -ESRCH)
        return status;
    status = 0;
    for (const char *word; status == 0 && (word = strsep(&item, " "));)
        status = *word ? add_word(list, word) : 0;
    return status;
}

/* It signals none of them. Close the list even after a failure. */
static int pause_list_read(struct th_pause_list *list, const char *text) {
    char *copy = strdup(text), *rest = copy;
    int status = copy ? 0 : FAIL_MEMORY();
    for (char *item; status == 0 && (item = strsep(&rest, ",\t\r\n"));)
        status = add_item(list, th_trim(item));
    free(copy);
    if (status == 0 && list->count == 0)
        return FAIL(EINVAL, "the list of processes to pause is empty: give their ids or names");
    return status;
}

static void pause_list_close(const struct th_pause_list *list) {
    for (size_t i = 0; i < list->count; i++)
        close(list->processes[i].pidfd);
}

/* ---- Pausing ----
 * Only the helper sends SIGSTOP, and it follows each with a SIGCONT in the end. So however many
 * helpers share a process, the last signal that it gets is a SIGCONT. If the helper is killed,
 * the kernel sends that: see open_resume_pipe(). */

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
        status = pause_list_read(&pause->list, list);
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
    pause_list_close(&pause->list);
    if (pause->holds)
        munmap(pause->holds, MAX_PAUSED * sizeof *pause->holds);
    free(pause);
}

static void warn_of_lapses(const struct th_pause *pause, struct th_conditions_report *report) {
    if (!th_helper_ask(&pause->helper))
        TH_WARN(report, "the paused processes resumed early, because " PAUSE_HELPER_NAME
                        " was killed; run again");
    size_t lapsed = 0;
    const struct th_listed *first = NULL;
    for (size_t i = 0; i < pause->list.count; i++)
        if (LOAD(pause->holds[i].has_lapsed) && lapsed++ == 0)
            first = &pause->list.processes[i];
    if (first)
        TH_WARN(report,
                "paused process %d (%s)%s ran for part of the time, because the benchmark "
                "was suspended or something else sent SIGCONT; run again",
                first->pid, first->name, lapsed > 1 ? ", and others," : "");
}

void th_pause_describe(const struct th_pause *pause, struct th_conditions_report *report) {
    warn_of_lapses(pause, report);
    for (size_t i = 0; i < pause->list.count; i++) {
        const struct th_listed *process = &pause->list.processes[i];
        TH_APPEND(&report->arena, report->paused,
                  {th_text(&report->arena, process->name), process->pid,
                   LOAD(pause->holds[i].was_stopped)});
    }
}
