/* Each scene restricts itself in some way and does some flops, as in tally.h. What it prints must
 * not depend on translation. */
#ifdef __x86_64__
#include "tally.h"

#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define GIVE(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)
#define UNLESS(value, skipped) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, skipped)
#define ALLOW(name) UNLESS(SYS_##name, 1), GIVE(ALLOW)
#define KILL(name) UNLESS(SYS_##name, 1), GIVE(KILL_PROCESS)
#define INSTALL(flags, ...)                                                                        \
    install(flags, (struct sock_filter[]){LOAD(nr), __VA_ARGS__},                                  \
            sizeof((struct sock_filter[]){LOAD(nr), __VA_ARGS__}))

enum { ALL_THREADS = SECCOMP_FILTER_FLAG_TSYNC };

static void install(int flags, struct sock_filter *steps, size_t bytes) {
    struct sock_fprog program = {(unsigned short)(bytes / sizeof *steps), steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0);
}

static void say(long number) {
    char text[32];
    CHECK(write(STDOUT_FILENO, text, (size_t)snprintf(text, sizeof text, "%ld\n", number)) > 0);
}

static void work(void) {
    lanes sum = {0, 0};
    for (long i = 0; i < size; i++)
        __asm__ volatile("addpd %1, %0" : "+x"(sum) : "x"(ONES));
    tally(sum);
}

static void work_at_signal(int number) {
    (void)number;
    work();
}

static int ends[2];
static int started, is_released;

static void open_own_set(void) {
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    CHECK(!own_events || tallyho_counters_open(&own_set, own_events, &options) == 0);
}

static void *sleeper(void *unused) {
    char byte;
    open_own_set();
    __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
    CHECK(read(ends[0], &byte, 1) == 1);
    work();
    return unused;
}

static void *spinner(void *unused) {
    __atomic_add_fetch(&started, 1, __ATOMIC_SEQ_CST);
    while (!__atomic_load_n(&is_released, __ATOMIC_SEQ_CST))
        continue;
    work();
    return unused;
}

static pthread_t threads[3];

/* With an alternate stack, the translator blocks signals each time that it runs. */
static void start_threads(void) {
    static char stack[1 << 16];
    CHECK(pipe(ends) == 0 && sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
    signal(SIGUSR1, work_at_signal);
    for (int i = 0; i < 3; i++)
        threads[i] = start_thread(i ? sleeper : spinner, NULL);
    while (__atomic_load_n(&started, __ATOMIC_SEQ_CST) < 3)
        usleep(1000);
    usleep(10000);
}

static void finish_threads(pid_t process) {
    CHECK(syscall(SYS_tgkill, process, process, SIGUSR1) == 0);
    __atomic_store_n(&is_released, true, __ATOMIC_SEQ_CST);
    CHECK(write(ends[1], "ab", 2) == 2);
    for (int i = 0; i < 3; i++)
        CHECK(pthread_join(threads[i], NULL) == 0);
}

/* The translator would like to make all of these calls. */
static void deny_some(void) {
    start_threads();
    INSTALL(ALL_THREADS, KILL(open), KILL(stat), KILL(prctl), KILL(nanosleep), KILL(kill),
            KILL(prlimit64), KILL(rt_tgsigqueueinfo), KILL(process_vm_readv),
            UNLESS(SYS_madvise, 3), LOAD(args[2]), UNLESS(MADV_POPULATE_WRITE, 1),
            GIVE(KILL_PROCESS), GIVE(ALLOW));
    finish_threads(getpid());
    pid_t child = fork();
    if (child == 0) {
        work();
        syscall(SYS_kill, getpid(), 0);
        _exit(0);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    say(WTERMSIG(status));
}

/* The translator tells the sleeping threads of that when they wake. */
static void have_code_file_opened(void) {
    int file = open("code.bin", O_RDONLY | O_CREAT, 0600);
    map(PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, file);
    pid_t child = fork();
    if (child == 0)
        _exit(open("code.bin", O_WRONLY) < 0);
    await_success(child);
}

/* With a size of 1, it has gone native for another reason by then. */
static void allow_few(void) {
    pid_t process = getpid();
    work();
    start_threads();
    have_code_file_opened();
    open_own_set();
    CHECK(size != 1 || syscall(SYS_arch_prctl, ARCH_SET_GS, 0) == 0);
    INSTALL(ALL_THREADS, ALLOW(read), ALLOW(write), ALLOW(tgkill), ALLOW(rt_sigreturn),
            ALLOW(futex), ALLOW(madvise), ALLOW(exit), ALLOW(exit_group), ALLOW(rt_sigaction),
            UNLESS(SYS_rt_sigprocmask, 3), LOAD(args[0]), UNLESS(SIG_BLOCK, 1), GIVE(ALLOW),
            GIVE(KILL_PROCESS));
    CHECK(signal(SIGUSR1, work_at_signal) == work_at_signal);
    finish_threads(process);
}

/* A signal must not bring the thread back to the translator while the others sleep there. */
static void allow_few_to_one_thread(void) {
    pid_t process = getpid();
    start_threads();
    open_own_set();
    INSTALL(0, ALLOW(write), ALLOW(tgkill), ALLOW(rt_sigreturn), ALLOW(futex), ALLOW(exit_group),
            GIVE(KILL_PROCESS));
    finish_threads(process);
}

static void be_strict(void) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    work();
    syscall(SYS_exit, print_tally());
}

static void answer_call(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    say(info->si_syscall);
    say((char *)info->si_call_addr - (char *)syscall);
    registers[REG_RAX] = number;
}

/* These are calls that the translator would make, or answer, for the program. */
static void trap_calls(void) {
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = answer_call, .sa_flags = SA_SIGINFO},
              NULL);
    start_threads();
    INSTALL(0, UNLESS(SYS_execve, 1), GIVE(TRAP), UNLESS(SYS_rseq, 1), GIVE(TRAP),
            UNLESS(SYS_fork, 1), GIVE(ERRNO | EDOM), GIVE(ALLOW));
    say(syscall(SYS_execve, "/nowhere", NULL, NULL));
    say(syscall(SYS_rseq, NULL, 0, 0, 0));
    say(syscall(SYS_fork) < 0 && errno == EDOM);
    finish_threads(getpid());
}

static void check_callers(void) {
    uint32_t page = (uint32_t)((uintptr_t)syscall / PAGE);
    INSTALL(0, UNLESS(SYS_getppid, 4), LOAD(instruction_pointer),
            BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 12),
            BPF_JUMP(BPF_JMP | BPF_JEQ, page % (1 << 20), 1, 0), GIVE(ERRNO | EDOM), GIVE(ALLOW));
    say(syscall(SYS_getppid) > 0);
}

/* As libseccomp does, to learn what the kernel has. */
static void fail_to_install(void) {
    struct sock_filter all = GIVE(ALLOW);
    say(syscall(SYS_seccomp, SECCOMP_SET_MODE_STRICT, 1, NULL));
    say(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, ALL_THREADS, NULL));
    say(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, -1, &(struct sock_fprog){1, &all}));
    work();
}

static void print_lines(const char *path, const char *key) {
    char line[512];
    FILE *file = fopen(path, "re");
    while (fgets(line, sizeof line, file))
        if (strstr(line, key))
            CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0);
    fclose(file);
}

static void deny_writable_code(void) {
    if (size > 1)
        start_threads();
    INSTALL(ALL_THREADS, UNLESS(SYS_mmap, 3), LOAD(args[2]), UNLESS(RWX, 1), GIVE(KILL_PROCESS),
            GIVE(ALLOW));
    print_lines("/proc/self/maps", " rwx");
    if (size > 1)
        finish_threads(getpid());
}

/* As man does for the programs that it runs, twice over. */
static void exec_without_writing(void) {
    INSTALL(0, KILL(socketpair), KILL(open), UNLESS(SYS_openat, 3), LOAD(args[2]),
            BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_ACCMODE, 0, 1), GIVE(ERRNO | EDOM), GIVE(ALLOW));
    execlp("sh", "sh", "-c", "echo > /dev/null || echo denied; sandboxed work 1000", NULL);
}

static void exec_without_descriptors(void) {
    INSTALL(0, KILL(socketpair), KILL(open), GIVE(ALLOW));
    CHECK(close_range(3, ~0U, 0) == 0);
    execlp("sandboxed", "sandboxed", "work", "1000", NULL);
}

static void leave_at_fault(int number) {
    (void)number;
    _exit(print_tally());
}

/* The translator cannot read /proc to learn what is code. A size of 1 makes the page so. */
static void run_data(void) {
    void *page = map(PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    write_adder(page, WIDE);
    signal(SIGSEGV, leave_at_fault);
    INSTALL(0, KILL(open), GIVE(ALLOW));
    CHECK(size != 1 || mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    CHECK(time(NULL) > 0); /* the vDSO is new code too */
    work();
    run_expecting(page, 1, WIDE);
}

/* All but the tally. */
static void fill_shared_memory(int byte) {
    char line[512];
    FILE *maps = fopen("/proc/self/maps", "re");
    while (fgets(line, sizeof line, maps)) {
        char *end, *start = (char *)strtoul(line, &end, 16);
        size_t bytes = strtoul(end + 1, NULL, 16) - (uintptr_t)start;
        if (strstr(line, " rw-s") && start != (char *)whole_tally)
            memset(start, byte, bytes < (24 << 20) ? bytes : 24 << 20);
    }
    fclose(maps);
}

static void overwrite_shared_memory(void) {
    start_threads();
    pid_t child = fork();
    if (child == 0) {
        fill_shared_memory((int)size);
        _exit(0);
    }
    await_success(child);
    finish_threads(getpid());
    CHECK(pthread_join(start_thread(counted, work), NULL) == 0);
    execlp("grep", "grep", "SigBlk", "/proc/self/status", NULL);
}

static void limit(int resource, rlim_t most) {
    CHECK(setrlimit(resource, &(struct rlimit){most, most}) == 0);
}

static void drop_capabilities(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    CHECK(syscall(SYS_capset, &header, none) == 0);
}

static void lock_memory(void) {
    pthread_attr_t small;
    pthread_t thread;
    say(mlockall(MCL_ONFAULT) < 0 && errno == EINVAL);
    say(mlockall(MCL_CURRENT | MCL_FUTURE));
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    CHECK(pthread_create(&thread, &small, counted, work) != 0 || pthread_join(thread, NULL) == 0);
    print_lines("/proc/self/status", "VmLck");
    long mib = 0;
    while (mib < 16 &&
           mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        mib++;
    say(mib);
    work();
}

/* The size is the limit in KiB. */
static void lock_memory_within_limit(void) {
    struct rlimit most;
    CHECK(getrlimit(RLIMIT_MEMLOCK, &most) == 0);
    limit(RLIMIT_MEMLOCK, most.rlim_max < (rlim_t)size << 10 ? most.rlim_max : (rlim_t)size << 10);
    drop_capabilities();
    lock_memory();
}

static __attribute__((noinline)) void use_stack(void) {
    volatile char bytes[6 << 20];
    for (size_t i = sizeof bytes; i > 0; i -= PAGE)
        bytes[i - 1] = 1;
}

/* Takes all of its address space but for the room that its stack then needs. */
static void grow_stack_last(void) {
    const size_t mib = 1 << 20;
    limit(RLIMIT_AS, 200 * mib);
    map((size_t)size * mib, PROT_NONE, MAP_PRIVATE, -1);
    use_stack();
    work();
}

/* It prints how many MiB it could get. */
static void take_all_memory(void) {
    long mib = 0;
    limit(size ? RLIMIT_DATA : RLIMIT_AS, (200 << 20) + (1 << 19));
    while (mmap(NULL, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
        mib++;
    say(mib);
}

static int wrong_values;

static void check_value(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)context;
    wrong_values += info->si_value.sival_int != 1;
}

/* A timer has its own place in the queue, but a signal that is sent again would need another. */
static void fill_signal_queue(void) {
    timer_t timer;
    struct sigevent event = {{1}, SIGALRM, SIGEV_SIGNAL, {{0}}};
    sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = check_value, .sa_flags = SA_SIGINFO},
              NULL);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    limit(RLIMIT_SIGPENDING, 0);
    timer_settime(timer, 0, &(struct itimerspec){{0, 200000}, {0, 200000}}, NULL);
    for (int i = 0; i < 20000; i++)
        madvise(NULL, 0, MADV_NORMAL); /* each is a visit to the translator */
    timer_delete(timer);
    say(wrong_values);
    work();
}

int main(int argc, char **argv) {
    static const struct scenario scenes[] = {{"work", work},
                                             {"deny-some", deny_some},
                                             {"allow-few", allow_few},
                                             {"one-thread", allow_few_to_one_thread},
                                             {"strict", be_strict},
                                             {"trap", trap_calls},
                                             {"callers", check_callers},
                                             {"fail", fail_to_install},
                                             {"no-writable-code", deny_writable_code},
                                             {"exec", exec_without_writing},
                                             {"exec-closed", exec_without_descriptors},
                                             {"run-data", run_data},
                                             {"overwrite", overwrite_shared_memory},
                                             {"lock", lock_memory},
                                             {"lock-within", lock_memory_within_limit},
                                             {"stack", grow_stack_last},
                                             {"take-all", take_all_memory},
                                             {"full-queue", fill_signal_queue},
                                             {NULL, NULL}};
    start_tally(argc, argv);
    return play(scenes, argc, argv) ?: print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
