#include "support/stepping.h"

#include "support/tallies.h"

#include <sys/personality.h>

void need_fixed_addresses(void) {
    if (personality(ADDR_NO_RANDOMIZE) < 0)
        skip_because("address randomisation cannot be turned off here");
    personality(0);
}

#ifdef __x86_64__
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t start(const char *const *words, const char *output, bool is_stepped) {
    pid_t child = fork();
    if (child != 0)
        return child;
    setenv("GLIBC_TUNABLES", "glibc.pthread.rseq=0", 1); /* as under translation */
    dup2(open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), STDOUT_FILENO);
    dup2(open("errors", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), STDERR_FILENO);
    if (is_stepped) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
    }
    execvp(words[0], (char *const *)words);
    _exit(127);
}

struct process {
    pid_t pid;
    long place;
};

static struct process *find(struct process *processes, size_t most, pid_t pid) {
    size_t i = 0;
    while (processes[i].pid && processes[i].pid != pid)
        assert_true(++i < most);
    processes[i].pid = pid;
    return &processes[i];
}

/* An instruction counts when a process stops before it. Each element of a repeated one is a step
 * that stays in place. One that a signal interrupts has not run, and counts again if it does. */
double stepped_instructions(const char *const *words, int first_signal) {
    struct process processes[16] = {0};
    double count = 0;
    int status;
    cpu_set_t usual, one = {0}; /* a step is much quicker if it wakes no other CPU */
    CPU_SET((size_t)sched_getcpu(), &one);
    sched_getaffinity(0, sizeof usual, &usual);
    sched_setaffinity(0, sizeof one, &one);
    start(words, "stepped.out", true);
    for (pid_t pid; (pid = wait(&status)) > 0;) {
        if (!WIFSTOPPED(status))
            continue;
        if (first_signal && WSTOPSIG(status) != first_signal) {
            ptrace(PTRACE_CONT, pid, 0, 0);
            continue;
        }
        first_signal = 0;
        struct process *process = find(processes, sizeof processes / sizeof *processes, pid);
        if (!process->place)
            ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_TRACEFORK | PTRACE_O_TRACEEXEC);
        long place = ptrace(PTRACE_PEEKUSER, pid, offsetof(struct user, regs.rip), 0);
        int signal = WSTOPSIG(status);
        if (signal == SIGTRAP || signal == SIGSTOP || signal == SIGCHLD || signal == SIGURG)
            signal = 0;
        count += (place != process->place) - (signal != 0);
        process->place = place;
        ptrace(PTRACE_SINGLESTEP, pid, 0, signal);
    }
    sched_setaffinity(0, sizeof usual, &usual);
    return count;
}

double translated_instructions(const char *const *words) {
    const char *line[16] = {"tallyho", "stat", "--translate=always", "-einstructions", "-or.json"};
    line[5] = words[0];
    for (size_t i = 1; words[i]; i++)
        line[5 + i] = words[i];
    waitpid(start(line, "translated.out", false), NULL, 0);
    return count_of("instructions");
}

void assert_counted_as_stepped(const char *const *words) {
    double steps = stepped_instructions(words, 0), counted = translated_instructions(words);
    shell_expecting(0, "test -s stepped.out && cmp stepped.out translated.out >&2");
    assert_near(counted, steps, 0);
}
#endif
