/* Prints what it can observe of signals. Translation must not change a line.
 * With an argument, it counts its own instructions meanwhile. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <tallyho.h>
#include <ucontext.h>
#include <unistd.h>

static sigjmp_buf escape;
static volatile long seen, seen_too;
static char alternate[1 << 16];
static int channel[2];

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags},
              NULL);
}

#define HANDLER(name)                                                                              \
    static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info,  \
                     __attribute__((unused)) void *context)

#ifdef __x86_64__
/* Notes where the fault was, and skips its two bytes with a result in rax. */
HANDLER(step_over) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    seen = registers[REG_RIP] - registers[REG_RDX];
    seen_too = (long)info->si_addr - (number == SIGSEGV ? 0 : registers[REG_RDX]);
    registers[REG_RIP] += number == SIGTRAP ? 1 : 2;
    registers[REG_RAX] += registers[REG_RCX];
}

#define FAULT(number, instruction)                                                                 \
    do {                                                                                           \
        long rax = 5, rcx = 24;                                                                    \
        handle(number, step_over, 0);                                                              \
        __asm__ volatile("lea 1f(%%rip), %%rdx; xor %%esi, %%esi; 1: " instruction                 \
                         : "+a"(rax), "+c"(rcx)                                                    \
                         :                                                                         \
                         : "rdx", "rsi", "cc", "memory");                                          \
        printf("%s: at %+ld, address %ld, rax %ld\n", instruction, seen,                           \
               (number) == SIGTRAP ? 0 : seen_too, rax);                                           \
    } while (0)

static void witness_faults(void) {
    FAULT(SIGSEGV, "mov (%%rcx), %%eax");
    FAULT(SIGSEGV, "call *(%%rcx)");
    FAULT(SIGSEGV, "jmp *(%%rcx)");
    FAULT(SIGILL, "ud2");
    FAULT(SIGFPE, "div %%esi");
    FAULT(SIGTRAP, "int3; nop");
}
#else
static void witness_faults(void) {
}
#endif

HANDLER(jump_out) {
    char here;
    seen = &here > alternate && &here < alternate + sizeof alternate;
    seen_too = (long)info->si_addr;
    siglongjmp(escape, 1);
}

static long recurse(volatile const char *above) {
    volatile char frame[256] = {*above};
    return seen_too == -1 ? 0 : recurse(frame) + frame[1];
}

static void witness_escapes(void) {
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL);
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    if (!sigsetjmp(escape, 1))
        recurse("");
    printf("stack overflow: on the alternate stack %ld\n", seen);

    void *data = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!sigsetjmp(escape, 1))
        ((void (*)(void))data)();
    printf("calling data: faults there %d\n", seen_too == (long)data);
    munmap(data, 4096);
}

HANDLER(feed_channel) {
    seen = write(channel[1], "x", 1);
}

static void witness_restart(int flags) {
    char byte;
    if (pipe(channel) != 0)
        return;
    handle(SIGALRM, feed_channel, flags);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    long result;
    /* On a busy machine the signal may come before the read has begun to wait. */
    do
        result = read(channel[0], &byte, 1);
    while (result == 1 && !flags);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    printf("read: %ld, interrupted %d\n", result, result < 0 && errno == EINTR);
}

HANDLER(note_mask) {
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    seen = 100 * sigismember(&mask, SIGUSR1) + 10 * sigismember(&mask, SIGUSR2) +
           sigismember(&mask, SIGHUP);
}

static void witness_masks(void) {
    sigset_t blocked, during;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    sigaddset(&blocked, SIGUSR2);
    sigemptyset(&during);
    sigaddset(&during, SIGHUP);
    handle(SIGUSR1, note_mask, SA_NODEFER);
    raise(SIGUSR1);
    printf("mask with SA_NODEFER: %03ld\n", seen);

    struct sigaction action;
    handle(SIGUSR1, note_mask, (int)SA_RESETHAND);
    sigaction(SIGUSR1, NULL, &action);
    printf("the action reads back: %d, flags %#x\n", action.sa_sigaction == note_mask,
           action.sa_flags);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    raise(SIGUSR1);
    sigsuspend(&during);
    sigaction(SIGUSR1, NULL, &action);
    printf("mask in sigsuspend: %03ld, then reset %d\n", seen, action.sa_handler == SIG_DFL);
}

HANDLER(note_value) {
    seen = 10 * seen + info->si_value.sival_int;
}

static void witness_queue(void) {
    sigset_t queued;
    sigemptyset(&queued);
    sigaddset(&queued, SIGRTMIN);
    handle(SIGRTMIN, note_value, 0);
    sigprocmask(SIG_BLOCK, &queued, NULL);
    seen = 0;
    for (int value = 1; value <= 5; value++)
        sigqueue(getpid(), SIGRTMIN, (union sigval){value});
    sigprocmask(SIG_UNBLOCK, &queued, NULL);
    printf("queued signals: %ld\n", seen);
}

int main(int argc, char **argv) {
    (void)argv;
    tallyho_counters *counters = NULL;
    uint64_t count;
    if (argc > 1 && tallyho_counters_open(&counters, "instructions", NULL) < 0)
        return 1;
    witness_faults();
    witness_escapes();
    witness_restart(SA_RESTART);
    witness_restart(0);
    witness_masks();
    witness_queue();
    int status = counters ? tallyho_counters_read(counters, &count) : 0;
    tallyho_counters_close(counters);
    raise(SIGRTMIN); /* the handler must outlast the translation */
    return status != 0;
}
