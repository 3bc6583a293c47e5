#include "machine/conditions/pause_list.h"

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "machine/conditions/tasks.h"
#include "machine/processes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

int th_pause_list_read(struct th_pause_list *list, const char *text) {
    char *copy = strdup(text), *rest = copy;
    int status = copy ? 0 : FAIL_MEMORY();
    for (char *item; status == 0 && (item = strsep(&rest, ",\t\r\n"));)
        status = add_item(list, th_trim(item));
    free(copy);
    if (status == 0 && list->count == 0)
        return FAIL(EINVAL, "the list of processes to pause is empty: give their ids or names");
    return status;
}

void th_pause_list_close(const struct th_pause_list *list) {
    for (size_t i = 0; i < list->count; i++)
        close(list->processes[i].pidfd);
}
