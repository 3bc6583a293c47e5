/* Each scene does something that the translator cannot follow, and prints what came of it. */
#ifdef __x86_64__
#include "scenarios.h"

#include <asm/prctl.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

static void read_through_gs(void) {
    static const long answer = 42;
    long found;
    CHECK(prctl(PR_SET_NAME, "worker") == 0); /* the reason names the program all the same */
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &answer) == 0);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(found));
    printf("%ld\n", found);
}

static void *wait_for_byte(void *file) {
    char byte;
    printf("%zd\n", read(*(int *)file, &byte, 1));
    return NULL;
}

/* The filter is for all threads, and one of them is asleep. */
static void filter_calls(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
    int ends[2];
    pthread_t thread;
    CHECK(pipe(ends) == 0 && pthread_create(&thread, NULL, wait_for_byte, ends) == 0);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0);
    printf("%d\n", syscall(SYS_getppid) < 0 && errno == EDOM);
    CHECK(write(ends[1], "", 1) == 1 && pthread_join(thread, NULL) == 0);
}

static __attribute__((noinline)) void be_debugged(void) {
    puts("the child goes on");
}

/* As a debugger does: it sets a breakpoint in its child, and looks at where that stops. */
static void debug_child(void) {
    void (*volatile function)(void) = be_debugged;
    struct user_regs_struct registers;
    int status;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        function();
        return;
    }
    CHECK(waitpid(child, &status, 0) == child);
    long bytes = ptrace(PTRACE_PEEKTEXT, child, function, 0);
    ptrace(PTRACE_POKETEXT, child, function, 0xcc);
    ptrace(PTRACE_CONT, child, 0, 0);
    CHECK(waitpid(child, &status, 0) == child && ptrace(PTRACE_GETREGS, child, 0, &registers) == 0);
    CHECK(--registers.rip == (uintptr_t)function);
    ptrace(PTRACE_POKETEXT, child, function, bytes);
    ptrace(PTRACE_SETREGS, child, 0, &registers);
    ptrace(PTRACE_DETACH, child, 0, 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void return_far(void) {
    __asm__ volatile("sub $128, %%rsp; mov %%cs, %%eax; push %%rax; lea 1f(%%rip), %%rax;"
                     "push %%rax; lretq; 1: add $128, %%rsp"
                     :
                     :
                     : "rax", "cc", "memory");
    puts("back");
}

int main(int argc, char **argv) {
    static const struct scenario scenes[] = {{"gs", read_through_gs},
                                             {"seccomp", filter_calls},
                                             {"debugger", debug_child},
                                             {"far", return_far},
                                             {NULL, NULL}};
    return play(scenes, argc, argv);
}
#else
int main(void) {
    return 0;
}
#endif
