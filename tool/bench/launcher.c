#include "bench/launcher.h"

#include "base/error.h"
#include "base/process.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A sanitizer knows nothing of these processes, so they keep clear of it and of what it wraps. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread", "undefined")))
int th_plain_clone(int (*start)(void *), void *stack, int flags, void *argument) __asm__("__clone");

enum { TEXT_BYTES = 8 << 20, STACK_BYTES = 8 << 20, KERNEL_SIGSET_BYTES = 8 };

/* Shared by all three, at the same address. */
struct th_launch_shared {
    int is_wanted, child, may_start; /* futexes; `child` is a process id or -errno */
    pid_t parent;
    int errors;
    sigset_t mask;
    struct th_exec exec;
    bool has_dropped_pages;
    struct th_launch launch;
    struct th_launch_outcome outcome;
    _Alignas(char *) char text[TEXT_BYTES]; /* what `launch` points to */
};

UNSANITIZED static void post(int *word, int value) {
    PUBLISH(*word, value);
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

UNSANITIZED static void consume(int *word) {
    while (!__atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
}

UNSANITIZED static void end_with_parent(const struct th_launch_shared *shared) {
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (syscall(SYS_getppid) != shared->parent)
        syscall(SYS_exit_group, STATUS_OWN_FAILURE);
}

UNSANITIZED static bool redirect(struct th_launch_shared *shared, int stream, const char *path,
                                 int flags) {
    if (!path)
        return true;
    long file = syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0666);
    shared->outcome.bad_file = file < 0 ? path : NULL;
    return file >= 0 && syscall(SYS_dup3, file, stream, 0) >= 0;
}

/* Later children run the same few pages of code as the first, and dropping them would slow their
 * exec. */
UNSANITIZED static void drop_pages_once(struct th_launch_shared *shared) {
    if (shared->has_dropped_pages)
        return;
    shared->has_dropped_pages = true;
    th_stamp_now(); /* has the loader bind the clock's calls */
    th_exec_drop_pages(&shared->exec);
    th_stamp_now(); /* brings their code back */
}

UNSANITIZED static int be_child(void *argument) {
    struct th_launch_shared *shared = argument;
    const struct th_launch *launch = &shared->launch;
    end_with_parent(shared);
    consume(&shared->may_start);
    if (launch->fixes_addresses)
        th_exec_fix_addresses();
    if (!launch->shows_errors)
        syscall(SYS_dup3, shared->errors, STDERR_FILENO, 0);
    if (redirect(shared, STDIN_FILENO, launch->input, O_RDONLY) &&
        redirect(shared, STDOUT_FILENO, launch->output, O_WRONLY | O_CREAT | O_TRUNC)) {
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &shared->mask, NULL, KERNEL_SIGSET_BYTES);
        drop_pages_once(shared);
        syscall(SYS_getrusage, RUSAGE_SELF, &shared->outcome.usage);
        shared->outcome.start = th_stamp_now();
        th_exec(&shared->exec, launch->program, launch->words, launch->variables);
    }
    shared->outcome.error = errno;
    syscall(SYS_kill, shared->parent, SIGCHLD);
    return STATUS_OWN_FAILURE;
}

/* One stack does for all children, since the next is wanted only after the last has ended. */
UNSANITIZED static __attribute__((noreturn)) void be_launcher(struct th_launch_shared *shared,
                                                              char *stack_top) {
    end_with_parent(shared);
    syscall(SYS_prctl, PR_SET_NAME, "tallyho-launch");
    th_exec_prepare(&shared->exec);
    for (;;) {
        int child = th_plain_clone(be_child, stack_top, CLONE_VM | CLONE_PARENT, shared);
        post(&shared->child, child < 0 ? -errno : child);
        consume(&shared->is_wanted);
    }
}

/* It is hidden, so that the wait for a command and its orphans does not see it. */
int th_launcher_open(struct th_launcher *launcher) {
    *launcher = (struct th_launcher){.errors = memfd_create("tallyho-errors", MFD_CLOEXEC)};
    int flags = MAP_ANONYMOUS | MAP_NORESERVE, access = PROT_READ | PROT_WRITE;
    struct th_launch_shared *shared = mmap(NULL, sizeof *shared, access, MAP_SHARED | flags, -1, 0);
    launcher->shared = shared == MAP_FAILED ? NULL : shared;
    char *stack = mmap(NULL, STACK_BYTES, access, MAP_PRIVATE | MAP_STACK | flags, -1, 0);
    if (launcher->errors < 0 || !launcher->shared || stack == MAP_FAILED ||
        fcntl(launcher->errors, F_SETFL, O_APPEND) != 0)
        return th_fail_errno("cannot prepare to start commands");
    madvise(stack, STACK_BYTES, MADV_NOHUGEPAGE);
    shared->parent = getpid();
    shared->errors = launcher->errors;
    th_stamp_now(); /* chooses the clock */
    sigprocmask(SIG_BLOCK, NULL, &shared->mask);
    launcher->pid = th_fork_hidden();
    if (launcher->pid == 0)
        be_launcher(shared, stack + STACK_BYTES);
    int status = launcher->pid < 0 ? th_fail_errno("cannot prepare to start commands") : 0;
    munmap(stack, STACK_BYTES);
    return status;
}

static bool is_running(const struct th_launcher *launcher) {
    return th_child_state(launcher->pid) == CHILD_RUNNING;
}

int th_launcher_take(struct th_launcher *launcher, pid_t *child) {
    int *word = &launcher->shared->child;
    while (!(*child = ACQUIRE(*word)))
        if (syscall(SYS_futex, word, FUTEX_WAIT, 0, &(struct timespec){1, 0}) != 0 &&
            errno == ETIMEDOUT && !is_running(launcher))
            return FAIL(ECHILD, "the process that starts commands for tallyho was killed");
    return *child < 0 ? FAIL(-*child, "cannot start a command: %s", th_error_words(-*child)) : 0;
}

/* *used passes TEXT_BYTES if there is no room. */
static char *copy_text(struct th_launch_shared *shared, size_t *used, const char *text) {
    if (!text)
        return NULL;
    size_t start = *used, bytes = strlen(text) + 1;
    *used += bytes;
    return *used <= TEXT_BYTES ? memcpy(shared->text + start, text, bytes) : NULL;
}

/* They end with NULL. */
static char **copy_texts(struct th_launch_shared *shared, size_t *used, char *const *texts) {
    size_t count = 0, start = roundup(*used, sizeof *texts);
    if (!texts || start > TEXT_BYTES)
        return NULL;
    while (texts[count])
        count++;
    char **copies = (void *)(shared->text + start);
    *used = start + (count + 1) * sizeof *copies;
    for (size_t i = 0; i <= count && *used <= TEXT_BYTES; i++)
        copies[i] = copy_text(shared, used, texts[i]);
    return copies;
}

int th_launcher_load(struct th_launcher *launcher, const struct th_launch *launch) {
    struct th_launch_shared *shared = launcher->shared;
    size_t used = 0;
    shared->launch = *launch;
    shared->launch.words = copy_texts(shared, &used, launch->words);
    shared->launch.variables = copy_texts(shared, &used, launch->variables);
    shared->launch.program = copy_text(shared, &used, launch->program);
    shared->launch.input = copy_text(shared, &used, launch->input);
    shared->launch.output = copy_text(shared, &used, launch->output);
    shared->outcome = (struct th_launch_outcome){0};
    return used <= TEXT_BYTES ? 0 : FAIL(E2BIG, "the command is too long");
}

void th_launcher_start(struct th_launcher *launcher) {
    post(&launcher->shared->may_start, true);
}

struct th_launch_outcome th_launcher_finish(struct th_launcher *launcher) {
    struct th_launch_shared *shared = launcher->shared;
    shared->child = shared->may_start = 0;
    post(&shared->is_wanted, true);
    return shared->outcome;
}

void th_launcher_close(struct th_launcher *launcher) {
    if (launcher->pid > 0) {
        pid_t spare;
        if (is_running(launcher) && th_launcher_take(launcher, &spare) == 0)
            th_child_kill(spare, true);
        th_child_kill(launcher->pid, true);
    }
    if (launcher->shared)
        munmap(launcher->shared, sizeof *launcher->shared);
    if (launcher->errors >= 0)
        close(launcher->errors);
}
