/* usage: native_threads SCENE
 *
 * What a thread that the library translates must share with native ones: signal handlers and
 * restartable sequences. Each scene prints its set's count, or why it has none. */
#ifdef __x86_64__
#include "scenarios.h"

#include <linux/rseq.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <tallyho.h>
#include <ucontext.h>

static tallyho_counters *set;

static void start_counting(void) {
    tallyho_counters_options options = {sizeof options, .translate = TALLYHO_TRANSLATE_ALWAYS};
    CHECK(tallyho_counters_open(&set, "instructions", &options) == 0);
}

static void print_millions(void) {
    uint64_t count;
    if (tallyho_counters_read(set, &count) == 0)
        printf("%d million\n", (int)(count / 1000000));
    else
        puts(tallyho_error());
    tallyho_counters_close(set);
}

static void run_a_million(int number) {
    (void)number;
    long turns = 500000;
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(turns) : : "cc");
}

static void do_nothing(int number) {
    (void)number;
}

static sigjmp_buf after_fault;
extern const char faulting_instruction[];

static void jump_if_at_fault(int number, siginfo_t *info, void *context) {
    (void)info;
    CHECK(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] == (greg_t)faulting_instruction);
    run_a_million(number);
    siglongjmp(after_fault, 1);
}

static sem_t go;

static void *install_handlers(void *unused) {
    struct sigaction old;
    sem_wait(&go);
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = run_a_million}, &old) == 0);
    CHECK(old.sa_handler == do_nothing);
    CHECK(signal(SIGUSR2, run_a_million) == SIG_DFL);
    CHECK(signal(SIGKILL, do_nothing) == SIG_ERR);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = jump_if_at_fault, .sa_flags = SA_SIGINFO},
              NULL);
    if (fork() == 0) /* a child's handlers are its own */
        _exit(signal(SIGUSR1, SIG_IGN) != run_a_million);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    CHECK(system("true") == 0); /* NOLINT(cert-env33-c): its child shares our memory */
    return unused;
}

static __attribute__((noinline)) void take_signals(pthread_t installer) {
    sem_post(&go);
    pthread_join(installer, NULL);
    raise(SIGUSR1);
    raise(SIGUSR2);
    if (!sigsetjmp(after_fault, 1))
        __asm__ volatile("faulting_instruction: ud2");
    CHECK(signal(SIGUSR2, SIG_DFL) == run_a_million);
    print_millions();
    CHECK(signal(SIGUSR1, SIG_DFL) == run_a_million);
}

static pthread_t start_thread(void *(*function)(void *)) {
    pthread_t thread;
    signal(SIGUSR1, do_nothing);
    sem_init(&go, 0, 0);
    CHECK(pthread_create(&thread, NULL, function, NULL) == 0);
    return thread;
}

static void earlier_thread(void) {
    pthread_t installer = start_thread(install_handlers);
    start_counting();
    take_signals(installer);
}

static void later_thread(void) {
    start_counting();
    take_signals(start_thread(install_handlers));
}

static void *install_directly(void *unused) {
    uintptr_t action[4]; /* the kernel's handler, flags, restorer and mask */
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, NULL, action, 8) == 0);
    action[0] = (uintptr_t)run_a_million;
    CHECK(syscall(SYS_rt_sigaction, SIGUSR1, action, NULL, 8) == 0);
    return unused;
}

static void system_call(void) {
    start_counting();
    pthread_join(start_thread(install_directly), NULL);
    raise(SIGUSR1);
    print_millions();
}

extern const ptrdiff_t __rseq_offset __attribute__((weak));
extern const unsigned __rseq_size __attribute__((weak));

/* Each takes the place for a descriptor's address, and returns 1 if its sequence is aborted. The
 * first two wait in it for a signal. */
int wait_by_own_descriptor(volatile void *place);
int wait_by_given_descriptor(volatile void *place, const void *descriptor);
int pass_by_given_descriptor(volatile void *place, const void *descriptor);
extern const void *const descriptors[];
void count_tick(int number);

__asm__(".macro describe name\n"
        "    .pushsection .data\n"
        "    .balign 32\n"
        "\\name: .long 0, 0\n"
        "    .quad 1f, 2f - 1f, 3f\n"
        "    .popsection\n"
        ".endm\n"
        ".macro await_tick\n"
        "1:  mov ticks(%rip), %eax\n"
        "4:  cmp ticks(%rip), %eax\n"
        "    je 4b\n"
        ".endm\n"
        ".macro endings gap\n"
        "2:  xor %eax, %eax\n"
        "    ret\n"
        "    .skip \\gap\n"
        "    .long 0x53053053\n"
        "3:  mov $1, %eax\n"
        "    ret\n"
        ".endm\n"
        ".pushsection .text\n"
        "wait_by_own_descriptor:\n"
        "    describe own\n"
        "    lea own(%rip), %rsi\n"
        "    mov %rsi, (%rdi)\n"
        "    await_tick\n"
        "    endings 4096\n"
        "wait_by_given_descriptor:\n"
        "    describe near\n"
        "    mov %rsi, (%rdi)\n"
        "    await_tick\n"
        "    endings 1\n"
        "pass_by_given_descriptor:\n"
        "    describe far\n"
        "    mov %rsi, (%rdi)\n"
        "1:  nop\n"
        "    endings 4096\n"
        "count_tick:\n"
        "    incl ticks(%rip)\n"
        "    ret\n"
        ".popsection\n"
        ".pushsection .data\n"
        "descriptors: .quad near, far\n"
        "ticks: .long 0\n"
        ".popsection\n");

/* Exits with 77 if the thread is not registered. */
static volatile void *start_ticking(void) {
    if (!&__rseq_size || !__rseq_size)
        exit(77);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = count_tick, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    return &((struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset))->rseq_cs;
}

static void own_descriptor(void) {
    volatile void *place = start_ticking();
    start_counting();
    CHECK(wait_by_own_descriptor(place));
    print_millions();
}

static void given_descriptor(void) {
    volatile void *place = start_ticking();
    start_counting();
    CHECK(wait_by_given_descriptor(place, descriptors[0]));
    print_millions();
}

/* The kernel forgets the descriptor if it preempts the thread, so there are several tries, each
 * followed by code that has not run yet. */
static void hidden_descriptor(void) {
    volatile void *place = start_ticking();
    start_counting();
    pass_by_given_descriptor(place, descriptors[1]);
    pass_by_given_descriptor(place, descriptors[1]);
    pass_by_given_descriptor(place, descriptors[1]);
    pass_by_given_descriptor(place, descriptors[1]);
    print_millions();
}

static void earlier_sequence(void) {
    pass_by_given_descriptor(start_ticking(), descriptors[1]);
    start_counting();
    run_a_million(0);
    print_millions();
}

int main(int argc, char **argv) {
    static const struct scenario scenarios[] = {
        {"earlier-thread", earlier_thread},     {"later-thread", later_thread},
        {"system-call", system_call},           {"own-descriptor", own_descriptor},
        {"given-descriptor", given_descriptor}, {"hidden-descriptor", hidden_descriptor},
        {"earlier-sequence", earlier_sequence}, {NULL, NULL}};
    return play(scenarios, argc, argv);
}
#else
int main(void) {
    return 2;
}
#endif
