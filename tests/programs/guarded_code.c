/* Other uses of a page of hot code, which would go wrong if the translator protected it against
 * writes. See tally.h: the size is the runs that make code hot. */
#ifdef __x86_64__
#include "tally.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <ucontext.h>

static uint8_t *code; /* three pages */
static volatile int stage;

#define DATA (code + PAGE / 2)

static void heat(void) {
    write_adder(code, NARROW);
    run_expecting(code, size, NARROW);
}

static void widen(void) {
    write_adder(code, WIDE);
    run_expecting(code, size, WIDE);
}

static void block_all(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
}

static bool blocks_faults(void) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, SIGSEGV);
}

static void *report_mask(void *unused) {
    (void)unused;
    write_adder(code, WIDE);
    return blocks_faults() ? code : NULL;
}

static void with_faults_blocked(void) {
    void *result;
    block_all();
    heat();
    widen();
    CHECK(blocks_faults());
    CHECK(pthread_join(start_thread(report_mask, NULL), &result) == 0 && result);
    heat();
    pid_t child = fork();
    if (child == 0) {
        CHECK(report_mask(NULL) != NULL);
        execl("/proc/self/exe", "guarded_code", "still-blocked", "0", NULL);
    }
    await_success(child);
}

static void still_blocked(void) {
    _exit(!blocks_faults());
}

static void count_signal(int number) {
    (void)number;
    stage++;
}

static void with_a_fault_pending(void) {
    sigset_t pending;
    signal(SIGSEGV, count_signal);
    block_all();
    heat();
    raise(SIGSEGV);
    widen();
    CHECK(stage == 0 && sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
    pthread_sigmask(SIG_UNBLOCK, &pending, NULL);
    CHECK(stage == 1);
}

/* As crash reporters install theirs. */
static void with_a_handler_for_one_fault(void) {
    struct sigaction action = {.sa_handler = count_signal, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGSEGV, &action, NULL);
    heat();
    widen();
    heat();
    CHECK(stage == 0 && sigaction(SIGSEGV, NULL, &action) == 0);
    CHECK(action.sa_handler == count_signal && action.sa_flags & (int)SA_RESETHAND);
    raise(SIGSEGV);
    CHECK(stage == 1 && signal(SIGSEGV, SIG_DFL) == SIG_DFL);
    widen();
}

static void with_faults_ignored(void) {
    heat();
    signal(SIGSEGV, SIG_IGN);
    widen();
    heat();
}

static volatile long turns;

static void *spin_in_code(void *unused) {
    static const uint8_t loop[] = {0x48, 0xff, 0x07,    /* inc qword ptr [rdi] */
                                   0x0f, 0xae, 0xf0,    /* mfence */
                                   0x83, 0x3e, 0x00,    /* cmp dword ptr [rsi], 0 */
                                   0x74, 0xf5, RETURN}; /* je (the start) */
    memcpy(code, loop, sizeof loop);
    ((void (*)(volatile long *, volatile int *))code)(&turns, &stage);
    return unused;
}

/* On one CPU, the other thread is sure to be stopped in the midst of the code. */
static void with_faults_ignored_meanwhile(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread = start_thread(spin_in_code, NULL);
    while (turns < size)
        usleep(1000);
    signal(SIGSEGV, SIG_IGN);
    stage = 1;
    pthread_join(thread, NULL);
    widen();
}

static void widen_in_handler(int number) {
    (void)number;
    widen();
    heat();
}

static void from_a_faults_handler(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = widen_in_handler}, NULL);
    heat();
    raise(SIGSEGV);
    widen();
}

/* It makes no system call from before the code is hot until it writes. */
static void *spin_and_write(void *unused) {
    block_all();
    for (stage = 1; stage == 1;)
        continue;
    write_adder(code, WIDE);
    return unused;
}

static void await_stage(int wanted) {
    while (stage != wanted)
        sched_yield();
}

static void from_a_spinning_thread(void) {
    pthread_t thread = start_thread(spin_and_write, NULL);
    await_stage(1);
    heat();
    stage = 2;
    pthread_join(thread, NULL);
    run_expecting(code, size, WIDE);
}

static void *receive_code(void *file) {
    block_all();
    stage = 1;
    CHECK(recv(*(int *)file, code, 4, 0) == 4);
    struct msghdr message = {.msg_iov = &(struct iovec){code, 4}, .msg_iovlen = 1};
    stage = 2;
    CHECK(recvmsg(*(int *)file, &message, 0) == 4);
    return NULL;
}

static void from_a_sleeping_call(void) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    pthread_t thread = start_thread(receive_code, ends);
    await_stage(1);
    heat();
    CHECK(write(ends[1], &(uint32_t){WIDE}, 4) == 4);
    await_stage(2);
    run_expecting(code, size, WIDE);
    CHECK(write(ends[1], &(uint32_t){NOPS}, 4) == 4);
    pthread_join(thread, NULL);
    run_expecting(code, size, NOPS);
}

/* A program whose whole heap is executable keeps anything beside its code. */
static void with_results_beside_it(void) {
    heat();
    CHECK(pipe((int *)DATA) == 0);
    heat();
    CHECK(syscall(SYS_getcwd, DATA, PAGE) > 0);
    heat();
    CHECK(sigaction(SIGUSR1, NULL, (struct sigaction *)DATA) == 0);
    heat();
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, DATA, 8) == 0);
    heat();
    CHECK(syscall(SYS_getrandom, DATA, 16, 0) == 16);
}

static void with_a_futex_beside_it(void) {
    heat();
    CHECK(syscall(SYS_futex, DATA, FUTEX_LOCK_PI_PRIVATE, 0, NULL) == 0);
    CHECK(*(int *)DATA == gettid());
    heat();
    CHECK(syscall(SYS_futex, DATA, FUTEX_WAIT, 0, NULL) < 0 && errno == EAGAIN);
    CHECK(syscall(SYS_futex, &stage, FUTEX_WAKE_OP_PRIVATE, 1, 1, DATA,
                  FUTEX_OP(FUTEX_OP_SET, 7, FUTEX_OP_CMP_EQ, 0)) == 0);
    CHECK(*(int *)DATA == 7);
}

/* The kernel clears the word as the thread ends. */
static void *end_late(void *unused) {
    (void)unused;
    syscall(SYS_set_tid_address, DATA);
    stage = 1;
    await_stage(2);
    return (void *)syscall(SYS_exit, 0);
}

static void with_a_threads_id_beside_it(void) {
    *(volatile int *)DATA = 1;
    start_thread(end_late, NULL);
    await_stage(1);
    heat();
    stage = 2;
    while (*(volatile int *)DATA)
        sched_yield();
}

static void with_a_signal_stack_beside_it(void) {
    enum { BYTES = 16 * PAGE };
    uint8_t *stack = map(BYTES, RWX, MAP_PRIVATE, -1);
    code = stack + BYTES - PAGE / 2;
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = (size_t)(code - stack)}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_ONSTACK},
              NULL);
    heat();
    raise(SIGUSR1);
    CHECK(stage == 1);
}

static __attribute__((noinline)) void heat_in_frame(void) {
    _Alignas(PAGE) uint8_t page[PAGE];
    CHECK(mprotect(page, PAGE, RWX) == 0);
    code = page;
    heat();
    code = NULL;
}

static __attribute__((noinline)) int use_stack(int depth) {
    volatile int kept = depth;
    return depth ? use_stack(depth - 1) + kept : 0;
}

static void on_one_page_of_the_stack(void) {
    heat_in_frame();
    CHECK(use_stack(1000) == 500500);
}

static __attribute__((noinline)) void heat_from_coroutine(void) {
    static ucontext_t caller, coroutine;
    static char stack[16 * PAGE];
    _Alignas(PAGE) uint8_t page[PAGE];
    CHECK(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, heat, 0);
    code = page;
    CHECK(swapcontext(&caller, &coroutine) == 0);
    code = NULL;
}

static void *leave_stack_and_return(void *unused) {
    heat_from_coroutine();
    CHECK(use_stack(1000) == 500500);
    return unused;
}

static void run_on_executable_stack(void *(*function)(void *)) {
    enum { BYTES = 256 * PAGE };
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    CHECK(pthread_attr_setstack(&attributes, map(BYTES, RWX, MAP_PRIVATE, -1), BYTES) == 0);
    CHECK(pthread_create(&thread, &attributes, function, NULL) == 0);
    pthread_join(thread, NULL);
}

/* As with the trampoline of a nested function, which a coroutine calls. */
static void on_a_stack_that_was_left(void) {
    run_on_executable_stack(leave_stack_and_return);
}

static ucontext_t resumer, sleeper;

static __attribute__((noinline)) void lend_stack(void) {
    _Alignas(PAGE) volatile uint8_t page[PAGE];
    code = (uint8_t *)page;
    CHECK(swapcontext(&sleeper, &resumer) == 0);
    code = NULL;
}

/* The coroutine's next frames are on the page that is hot. */
static void sleep_with_code(void) {
    lend_stack();
    CHECK(use_stack(1000) == 500500);
}

static void *heat_sleeping_coroutine(void *unused) {
    enum { BYTES = 256 * PAGE };
    CHECK(getcontext(&sleeper) == 0);
    sleeper.uc_stack = (stack_t){.ss_sp = map(BYTES, RWX, MAP_PRIVATE, -1), .ss_size = BYTES};
    sleeper.uc_link = &resumer;
    makecontext(&sleeper, sleep_with_code, 0);
    CHECK(swapcontext(&resumer, &sleeper) == 0);
    heat();
    CHECK(swapcontext(&resumer, &sleeper) == 0);
    return unused;
}

static void on_a_coroutines_stack(void) {
    run_on_executable_stack(heat_sleeping_coroutine);
}

static void across_pages(void) {
    for (int before = 1; before <= 4; before++) {
        uint8_t *site = code + PAGE - before;
        memcpy(site, &(uint64_t){(uint64_t)RETURN << 32 | NARROW}, 8);
        run_expecting(site, size, NARROW);
        site[0] = (uint8_t)WIDE;
        run_expecting(site, size, WIDE);
        code[PAGE] = code[PAGE];
        run_expecting(site, size, WIDE);
        *(volatile uint32_t *)site = NOPS;
        run_expecting(site, size, NOPS);
    }
}

static void by_a_repeated_store(void) {
    for (size_t page = 1; page < 3; page++) {
        write_adder(code + page * PAGE, NARROW);
        run_expecting(code + page * PAGE, size, NARROW);
    }
    void *at = code + 8;
    size_t count = 3 * PAGE / 8 - 1;
    __asm__ volatile("rep stosq"
                     : "+D"(at), "+c"(count)
                     : "a"((uint64_t)RETURN << 32 | WIDE)
                     : "memory");
    CHECK(at == code + 3 * PAGE && count == 0);
    for (size_t page = 1; page < 3; page++)
        run_expecting(code + page * PAGE, size, WIDE);
}

/* The kernel moves only what is all one mapping. */
static void moving(void) {
    heat();
    CHECK((code = mremap(code, 3 * PAGE, 300 * PAGE, MREMAP_MAYMOVE)) != MAP_FAILED);
    widen();
    CHECK(madvise(code, PAGE, MADV_DONTNEED) == 0 && code[0] == 0);
    heat();
}

static void from_a_vfork_child(void) {
    heat();
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0) {
        write_adder(code, WIDE); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    await_success(child);
    run_expecting(code, size, WIDE);
}

static int file_with(uint32_t version) {
    int file = memfd_create("code", 0);
    CHECK(write(file, &version, sizeof version) == sizeof version);
    return file;
}

static void by_asynchronous_read(void) {
    aio_context_t context = 0;
    struct iocb request = {.aio_fildes = (uint32_t)file_with(WIDE),
                           .aio_lio_opcode = IOCB_CMD_PREAD,
                           .aio_buf = (uint64_t)code,
                           .aio_nbytes = 4};
    struct io_event event = {0};
    heat();
    if (syscall(SYS_io_setup, 1, &context) < 0) {
        perror("not played: io_setup");
        return;
    }
    CHECK(syscall(SYS_io_submit, context, 1, (struct iocb *[]){&request}) == 1);
    CHECK(syscall(SYS_io_getevents, context, 1, 1, &event, NULL) == 1 && event.res == 4);
    run_expecting(code, size, WIDE);
}

static void by_a_ring(void) {
    struct io_uring_params layout = {0};
    heat();
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    if (ring < 0) {
        perror("not played: io_uring_setup");
        return;
    }
    char *queues = map(PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring);
    struct io_uring_sqe *request =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    *request = (struct io_uring_sqe){
        .opcode = IORING_OP_READ, .fd = file_with(WIDE), .addr = (uint64_t)code, .len = 4};
    __atomic_store_n((uint32_t *)(queues + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    CHECK(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1);
    CHECK(((struct io_uring_cqe *)(queues + layout.cq_off.cqes))->res == 4);
    run_expecting(code, size, WIDE);
}

static void with_a_buffer_behind_a_struct(void) {
    struct ifconf interfaces = {.ifc_len = PAGE / 4, .ifc_buf = (char *)DATA};
    heat();
    CHECK(ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCGIFCONF, &interfaces) == 0);
}

static void take_signal_and_heat(void) {
    heat();
    raise(SIGUSR1);
    CHECK(stage == 1 && use_stack(100) == 5050);
}

/* The threads' own stacks are not executable. */
static void above_a_coroutines_stack(void) {
    enum { BYTES = 16 * PAGE };
    uint8_t *stack = map(BYTES, RWX, MAP_PRIVATE, -1);
    code = stack + BYTES - 64;
    signal(SIGUSR1, count_signal);
    CHECK(getcontext(&sleeper) == 0);
    sleeper.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES - 64};
    sleeper.uc_link = &resumer;
    makecontext(&sleeper, take_signal_and_heat, 0);
    heat();
    CHECK(swapcontext(&resumer, &sleeper) == 0);
}

static void growing_in_a_child(void) {
    heat();
    pid_t child = fork();
    if (child == 0) {
        moving();
        _exit(0);
    }
    await_success(child);
}

static const struct scenario scenes[] = {{"blocked", with_faults_blocked},
                                         {"still-blocked", still_blocked},
                                         {"pending", with_a_fault_pending},
                                         {"one-shot", with_a_handler_for_one_fault},
                                         {"ignored", with_faults_ignored},
                                         {"ignored-meanwhile", with_faults_ignored_meanwhile},
                                         {"left-stack", on_a_stack_that_was_left},
                                         {"coroutine", on_a_coroutines_stack},
                                         {"handler", from_a_faults_handler},
                                         {"spinning", from_a_spinning_thread},
                                         {"sleeping", from_a_sleeping_call},
                                         {"results", with_results_beside_it},
                                         {"futex", with_a_futex_beside_it},
                                         {"thread-id", with_a_threads_id_beside_it},
                                         {"signal-stack", with_a_signal_stack_beside_it},
                                         {"stack", on_one_page_of_the_stack},
                                         {"across", across_pages},
                                         {"repeated", by_a_repeated_store},
                                         {"moving", moving},
                                         {"vfork", from_a_vfork_child},
                                         {"aio", by_asynchronous_read},
                                         {"ring", by_a_ring},
                                         {"ioctl", with_a_buffer_behind_a_struct},
                                         {"arena", above_a_coroutines_stack},
                                         {"forked", growing_in_a_child},
                                         {NULL, NULL}};

int main(int argc, char **argv) {
    start_tally(argc, argv);
    code = map(3 * PAGE, RWX, MAP_PRIVATE, -1);
    play(scenes, argc, argv);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
