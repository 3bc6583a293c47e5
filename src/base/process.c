#include "base/process.h"

#include "base/error.h"
#include "base/library.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

/* ---- Programs ---- */

char *th_program_find(const char *name, int mode) {
    const char *folders = getenv("PATH") ?: "/bin:/usr/bin";
    for (size_t length; !strchr(name, '/'); folders += length + 1) {
        char path[PATH_MAX];
        struct stat file;
        length = strcspn(folders, ":");
        snprintf(path, sizeof path, "%.*s/%s", (int)(length ?: 1), length ? folders : ".", name);
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, mode) == 0)
            return strdup(path);
        if (!folders[length])
            break;
    }
    return NULL;
}

bool th_program_gains_privileges(const char *path) {
    struct stat file = {0};
    stat(path, &file);
    return (file.st_mode & S_ISUID && file.st_uid != getuid()) ||
           (file.st_mode & S_ISGID && file.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

bool th_program_is_missing(const char *name) {
    if (strchr(name, '/'))
        return access(name, F_OK) != 0 && errno == ENOENT;
    char *path = th_program_find(name, F_OK);
    bool is_found = path;
    free(path);
    return !is_found;
}

/* ---- Exit statuses ---- */

static struct th_exit exit_of(int wait_status) {
    int number = WIFSIGNALED(wait_status) ? WTERMSIG(wait_status) : 0;
    return (struct th_exit){number ? STATUS_SIGNAL_BASE + number : WEXITSTATUS(wait_status),
                            number};
}

int th_exec_failure_status(const char *program, int *error) {
    *error = th_program_is_missing(program) ? ENOENT : *error;
    return *error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

/* ---- exec ---- */

/* Code that runs after the pages are dropped. It lies together, so that it can be spared. */
#define RESIDENT __attribute__((noinline, section(".text.tallyho_exec")))

static void add_range(struct th_exec *exec, uintptr_t start, uintptr_t end) {
    if (start < end && exec->range_count < MOST_CLEAN_RANGES)
        exec->ranges[exec->range_count++] = (struct th_clean_range){start, end - start};
}

/* The pages around the resident code and around syscall() stay, since they run until the exec. */
static int add_clean_ranges(struct dl_phdr_info *object, size_t size, void *exec) {
    (void)size;
    uintptr_t page = (uintptr_t)getpagesize();
    uintptr_t own = (uintptr_t)th_exec & -page, theirs = (uintptr_t)syscall & -page;
    const uintptr_t kept[] = {MIN(own, theirs), MAX(own, theirs)};
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++) {
        if (at->p_type != PT_LOAD || at->p_flags & PF_W)
            continue;
        uintptr_t start = roundup(object->dlpi_addr + at->p_vaddr, page);
        uintptr_t end = (object->dlpi_addr + at->p_vaddr + at->p_memsz) & -page;
        for (size_t i = 0; i < LENGTH(kept); i++) {
            if (kept[i] >= start && kept[i] < end) {
                add_range(exec, start, kept[i] - page);
                start = kept[i] + 2 * page;
            }
        }
        add_range(exec, start, end);
    }
    return 0;
}

void th_exec_prepare(struct th_exec *exec) {
    *exec = (struct th_exec){syscall,
                             .peak_reset = open("/proc/self/clear_refs", O_WRONLY | O_CLOEXEC)};
    th_library_unload_all();
    dl_iterate_phdr(add_clean_ranges, exec);
}

RESIDENT void th_exec_drop_pages(const struct th_exec *exec) {
    char reset_peak = '5';
    for (size_t i = 0; i < exec->range_count; i++)
        exec->syscall(SYS_madvise, exec->ranges[i].start, exec->ranges[i].bytes, MADV_DONTNEED);
    exec->syscall(SYS_write, exec->peak_reset, &reset_peak, sizeof reset_peak);
}

/* execvp() has the last word on errors, and runs scripts that name no interpreter. */
RESIDENT void th_exec(const struct th_exec *exec, const char *path, char *const *words,
                      char *const *variables) {
    const char *slash = path;
    variables = variables ?: environ;
    while (*slash && *slash != '/')
        slash++;
    if (*slash)
        exec->syscall(SYS_execve, path, words, variables);
    execvpe(path, words, variables);
}

/* ---- Starting children ---- */

RESIDENT static void report_usage_and_exec(const struct th_exec *exec, const char *path,
                                           char *const *words, char *const *variables,
                                           int channel) {
    struct rusage usage;
    th_exec_drop_pages(exec);
    exec->syscall(SYS_getrusage, RUSAGE_SELF, &usage);
    exec->syscall(SYS_sendto, channel, &usage, sizeof usage, MSG_NOSIGNAL, NULL, 0);
    th_exec(exec, path, words, variables);
}

static __attribute__((noreturn)) void be_held_child(int channel, char *const *words,
                                                    char *const *variables, const sigset_t *mask,
                                                    const struct sigaction *on_child) {
    bool fixes_addresses;
    struct th_exec exec;
    const char *path = th_program_find(words[0], X_OK) ?: words[0];
    th_exec_prepare(&exec);
    if (read(channel, &fixes_addresses, sizeof fixes_addresses) > 0) {
        if (fixes_addresses)
            th_exec_fix_addresses();
        sigaction(SIGCHLD, on_child, NULL);
        sigprocmask(SIG_SETMASK, mask, NULL);
        report_usage_and_exec(&exec, path, words, variables, channel);
        int code = errno;
        send(channel, &code, sizeof code, MSG_NOSIGNAL);
    }
    _exit(STATUS_OWN_FAILURE);
}

/* Not vfork(): the child's peak memory would start from ours. */
int th_child_hold(struct th_held_child *child, char *const *words, char *const *variables,
                  const sigset_t *mask) {
    *child = (struct th_held_child){0};
    struct sigaction on_child = th_become_reaper();
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return th_fail_errno("cannot start the command");
    *child = (struct th_held_child){fork(), ends[0]};
    if (child->pid == 0) {
        close(ends[0]);
        be_held_child(ends[1], words, variables, mask, &on_child);
    }
    int status = child->pid < 0 ? th_fail_errno("cannot start the command") : 0;
    close(ends[1]);
    return status;
}

void th_child_release(const struct th_held_child *child, bool fixes_addresses) {
    send(child->channel, &fixes_addresses, sizeof fixes_addresses, MSG_NOSIGNAL);
}

/* The channel closes by itself at a successful exec. */
int th_child_await_exec(struct th_held_child *child, struct rusage *usage) {
    int code = 0;
    if (recv(child->channel, usage, sizeof *usage, MSG_WAITALL) < 0 ||
        recv(child->channel, &code, sizeof code, 0) < 0)
        code = errno;
    if (code != 0)
        return FAIL(code, "%s", th_error_words(code));
    close(child->channel);
    *child = (struct th_held_child){0};
    return 0;
}

void th_child_close(const struct th_held_child *child) {
    if (child->pid != 0)
        close(child->channel);
    if (child->pid > 0)
        th_child_reap(child->pid);
}

/* Not sigprocmask(), which a sanitizer wraps, and which leaves out the C library's own signals. */
static void set_mask(uint64_t mask, uint64_t *before) {
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, before, sizeof mask);
}

/* A seccomp filter may answer the call with SIGSYS, which would kill us if it were blocked. */
pid_t th_fork_hidden(void) {
    uint64_t before = 0;
    set_mask(~(UINT64_C(1) << (SIGSYS - 1)), &before);
    pid_t pid = (pid_t)syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    set_mask(pid == 0 ? UINT64_MAX : before, NULL);
    return pid;
}

/* ---- Signals ---- */

bool th_signal_asks_to_stop(int number) {
    return number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP;
}

void th_signals_block(sigset_t *blocked, bool and_commands_own, sigset_t *before) {
    sigemptyset(blocked);
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number == SIGCHLD || th_signal_asks_to_stop(number) ||
            (and_commands_own && (number == SIGUSR1 || number == SIGUSR2 || number >= SIGRTMIN)))
            sigaddset(blocked, number);
    struct sigaction on_hangup;
    if (sigaction(SIGHUP, NULL, &on_hangup) != 0 || on_hangup.sa_handler == SIG_IGN) /* nohup */
        sigdelset(blocked, SIGHUP);
    sigprocmask(SIG_BLOCK, blocked, before);
}

/* The terminal sends Ctrl-C to the child as well as to us, but a hang-up only to the leader of the
 * session. A signal from the child itself was not meant to come back. */
void th_signal_pass_on(pid_t child, int number, int code, pid_t sender) {
    if (code == SI_KERNEL ? number == SIGHUP && getsid(0) == getpid() : sender != child)
        kill(child, number);
}

/* ---- Reaping ----
 * A child that has asked us to trace it reports its stops to every wait, whatever the options. */

struct sigaction th_become_reaper(void) {
    struct sigaction before;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &before);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return before;
}

static enum th_child_state peek(idtype_t type, pid_t pid, int options) {
    siginfo_t change = {0};
    if (waitid(type, (id_t)pid, &change, WEXITED | WNOHANG | WNOWAIT | options) != 0)
        return CHILD_NONE;
    return change.si_pid && change.si_code != CLD_TRAPPED ? CHILD_ENDED : CHILD_RUNNING;
}

bool th_has_children(void) {
    return peek(P_ALL, 0, 0) != CHILD_NONE;
}

enum th_child_state th_child_state(pid_t pid) {
    return peek(P_PID, pid, __WALL);
}

struct th_exit th_child_reap(pid_t pid) {
    assert(pid > 0);
    int status = 0;
    while (waitpid(pid, &status, __WALL) < 0 && errno == EINTR)
        continue;
    return exit_of(status);
}

pid_t th_child_reap_any(struct th_exit *ending, struct rusage *usage) {
    int status = 0;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG, usage)) > 0 && WIFSTOPPED(status))
        continue;
    *ending = exit_of(status);
    return pid;
}

bool th_child_kill(pid_t pid, bool even_if_hidden) {
    if (peek(P_PID, pid, even_if_hidden ? __WALL : 0) == CHILD_NONE || kill(pid, SIGKILL) != 0)
        return false;
    th_child_reap(pid);
    return true;
}
