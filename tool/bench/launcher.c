#include "bench/launcher.h"

#include "base/error.h"
#include "base/exec.h"
#include "count/command.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A sanitizer knows nothing of these processes, so they keep clear of it and of what it wraps. */
#define UNSEEN __attribute__((no_sanitize("address", "thread", "undefined")))
int th_plain_clone(int (*start)(void *), void *stack, int flags, void *argument) __asm__("__clone");

enum { TEXT_BYTES = 8 << 20, STACK_BYTES = 8 << 20, KERNEL_SIGSET_BYTES = 8 };

/* Shared by all three, at the same address. */
struct th_launch_board {
    int is_wanted, child, may_start; /* futexes; `child` is a process id or -errno */
    pid_t parent;
    int errors;
    sigset_t mask;
    struct th_exec exec;
    bool has_shed;
    struct th_launch launch;
    struct th_launch_outcome outcome;
    _Alignas(char *) char text[TEXT_BYTES]; /* what `launch` points to */
};

UNSEEN static void post(int *word, int value) {
    PUBLISH(*word, value);
    syscall(SYS_futex, word, FUTEX_WAKE, 1);
}

UNSEEN static void consume(int *word) {
    while (!__atomic_exchange_n(word, 0, __ATOMIC_ACQUIRE))
        syscall(SYS_futex, word, FUTEX_WAIT, 0, NULL);
}

UNSEEN static void end_with_parent(const struct th_launch_board *board) {
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    if (syscall(SYS_getppid) != board->parent)
        syscall(SYS_exit_group, STATUS_OWN_FAILURE);
}

UNSEEN static bool redirect(struct th_launch_board *board, int stream, const char *path,
                            int flags) {
    if (!path)
        return true;
    long file = syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC | O_NOCTTY, 0666);
    board->outcome.bad_file = file < 0 ? path : NULL;
    return file >= 0 && syscall(SYS_dup3, file, stream, 0) >= 0;
}

/* Later children run the same few pages of code as the first, and shedding would slow their exec.
 */
UNSEEN static void shed_once(struct th_launch_board *board) {
    if (board->has_shed)
        return;
    board->has_shed = true;
    th_stamp_now(); /* has the loader bind the clock's calls */
    th_exec_shed(&board->exec);
    th_stamp_now(); /* brings their code back */
}

UNSEEN static int be_child(void *argument) {
    enum { JUST_ASK = -1 };
    struct th_launch_board *board = argument;
    const struct th_launch *launch = &board->launch;
    end_with_parent(board);
    consume(&board->may_start);
    if (launch->fixes_addresses)
        personality((unsigned)personality((unsigned)JUST_ASK) | ADDR_NO_RANDOMIZE);
    if (!launch->shows_errors)
        syscall(SYS_dup3, board->errors, STDERR_FILENO, 0);
    if (redirect(board, STDIN_FILENO, launch->input, O_RDONLY) &&
        redirect(board, STDOUT_FILENO, launch->output, O_WRONLY | O_CREAT | O_TRUNC)) {
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &board->mask, NULL, KERNEL_SIGSET_BYTES);
        shed_once(board);
        syscall(SYS_getrusage, RUSAGE_SELF, &board->outcome.usage);
        board->outcome.start = th_stamp_now();
        th_exec(&board->exec, launch->program, launch->words);
    }
    board->outcome.error = errno;
    syscall(SYS_kill, board->parent, SIGCHLD);
    return STATUS_OWN_FAILURE;
}

/* One stack does for all children, since the next is wanted only after the last has ended. */
UNSEEN static __attribute__((noreturn)) void be_launcher(struct th_launch_board *board,
                                                         char *stack_top) {
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(uint64_t){UINT64_MAX}, &board->mask,
            KERNEL_SIGSET_BYTES);
    end_with_parent(board);
    syscall(SYS_prctl, PR_SET_NAME, "tallyho-launch");
    th_exec_prepare(&board->exec);
    for (;;) {
        int child = th_plain_clone(be_child, stack_top, CLONE_VM | CLONE_PARENT, board);
        post(&board->child, child < 0 ? -errno : child);
        consume(&board->is_wanted);
    }
}

/* It sends no SIGCHLD, so that the wait for a command and its orphans does not see it. */
int th_launcher_open(struct th_launcher *launcher) {
    *launcher = (struct th_launcher){.errors = memfd_create("tallyho-errors", MFD_CLOEXEC)};
    int flags = MAP_ANONYMOUS | MAP_NORESERVE, access = PROT_READ | PROT_WRITE;
    struct th_launch_board *board = mmap(NULL, sizeof *board, access, MAP_SHARED | flags, -1, 0);
    launcher->board = board == MAP_FAILED ? NULL : board;
    char *stack = mmap(NULL, STACK_BYTES, access, MAP_PRIVATE | MAP_STACK | flags, -1, 0);
    if (launcher->errors < 0 || !launcher->board || stack == MAP_FAILED ||
        fcntl(launcher->errors, F_SETFL, O_APPEND) != 0)
        return th_fail_errno("cannot prepare to start commands");
    madvise(stack, STACK_BYTES, MADV_NOHUGEPAGE);
    board->parent = getpid();
    board->errors = launcher->errors;
    th_stamp_now(); /* chooses the clock */
    launcher->pid = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
    if (launcher->pid == 0)
        be_launcher(board, stack + STACK_BYTES);
    int status = launcher->pid < 0 ? th_fail_errno("cannot prepare to start commands") : 0;
    munmap(stack, STACK_BYTES);
    return status;
}

static bool has_ended(pid_t pid) {
    siginfo_t ending = {0};
    return waitid(P_PID, (id_t)pid, &ending, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0 ||
           ending.si_pid != 0;
}

int th_launcher_take(struct th_launcher *launcher, pid_t *child) {
    int *word = &launcher->board->child;
    while (!(*child = ACQUIRE(*word)))
        if (syscall(SYS_futex, word, FUTEX_WAIT, 0, &(struct timespec){1, 0}) != 0 &&
            errno == ETIMEDOUT && has_ended(launcher->pid))
            return FAIL(ECHILD, "the process that starts commands for tallyho was killed");
    return *child < 0 ? FAIL(-*child, "cannot start a command: %s", th_error_words(-*child)) : 0;
}

/* *used passes TEXT_BYTES if there is no room. */
static char *copy_text(struct th_launch_board *board, size_t *used, const char *text) {
    if (!text)
        return NULL;
    size_t start = *used, bytes = strlen(text) + 1;
    *used += bytes;
    return *used <= TEXT_BYTES ? memcpy(board->text + start, text, bytes) : NULL;
}

int th_launcher_load(struct th_launcher *launcher, const struct th_launch *launch) {
    struct th_launch_board *board = launcher->board;
    size_t count = 0;
    while (launch->words[count])
        count++;
    char **words = (void *)board->text;
    size_t used = (count + 1) * sizeof *words;
    for (size_t i = 0; i <= count && used <= TEXT_BYTES; i++)
        words[i] = copy_text(board, &used, launch->words[i]);
    board->launch = *launch;
    board->launch.words = words;
    board->launch.program = copy_text(board, &used, launch->program);
    board->launch.input = copy_text(board, &used, launch->input);
    board->launch.output = copy_text(board, &used, launch->output);
    board->outcome = (struct th_launch_outcome){0};
    return used <= TEXT_BYTES ? 0 : FAIL(E2BIG, "the command is too long");
}

void th_launcher_start(struct th_launcher *launcher) {
    post(&launcher->board->may_start, true);
}

struct th_launch_outcome th_launcher_finish(struct th_launcher *launcher) {
    struct th_launch_board *board = launcher->board;
    board->child = board->may_start = 0;
    post(&board->is_wanted, true);
    return board->outcome;
}

static void end_child(pid_t pid) {
    if (!has_ended(pid))
        kill(pid, SIGKILL);
    waitpid(pid, NULL, __WALL);
}

void th_launcher_close(struct th_launcher *launcher) {
    if (launcher->pid > 0) {
        pid_t spare;
        if (!has_ended(launcher->pid) && th_launcher_take(launcher, &spare) == 0)
            end_child(spare);
        end_child(launcher->pid);
    }
    if (launcher->board)
        munmap(launcher->board, sizeof *launcher->board);
    if (launcher->errors >= 0)
        close(launcher->errors);
}
