/* Many threads, forks and signals, and code that never stops changing. See tally.h. */
#ifdef __x86_64__
#include "tally.h"

#include <sched.h>
#include <spawn.h>
#include <sys/time.h>

static volatile bool is_over;

static void add(long times) {
    lanes sum = {0, 0};
    for (long i = 0; i < times; i++)
        __asm__ volatile("addpd %1, %0" : "+x"(sum) : "x"(ONES));
    tally_expecting(sum, times, times);
}

/* Writes and runs code in each way that a JIT compiler does. A few versions get warm. */
static void change_code(long changes) {
    enum { BYTES = 16 * PAGE, SLOT = 8 };
    uint8_t *heap = map(BYTES, RWX, MAP_PRIVATE, -1);
    for (long i = 0; i < changes; i++) {
        uint32_t version = i % 3 == 0 ? NARROW : i % 3 == 1 ? WIDE : NOPS;
        uint8_t *code = heap + (i % 2 ? 0 : i * SLOT % BYTES);
        if (i % 1000 == 500)
            CHECK(mmap(heap, BYTES, RWX, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == heap);
        write_adder(code, version);
        CHECK(i % 100 != 50 || mprotect(heap, BYTES, PROT_READ | PROT_EXEC) == 0);
        run_expecting(code, i % 64 ? 2 : 20000, version);
        CHECK(i % 100 != 50 || mprotect(heap, BYTES, RWX) == 0);
    }
    munmap(heap, BYTES);
}

static void keep_changing_code(void) {
    while (!is_over)
        change_code(60);
}

/* Neither of these may keep old code from being freed. */
static void keep_adding(void) {
    while (!is_over)
        add(1000);
}

static void keep_sleeping(void) {
    while (!is_over)
        usleep(50000);
}

static void beside(void (*first)(void), void (*second)(void), void (*scene)(void)) {
    pthread_t threads[] = {start_thread(counted, (void *)first),
                           start_thread(counted, (void *)second)};
    scene();
    is_over = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void change_much_code(void) {
    change_code(20000 * size);
}

static void endless(void) {
    beside(keep_adding, keep_sleeping, change_much_code);
}

/* The translator finds these by the same low bits, and keeps changing the order that it tries. */
enum { RIVALS = 6, RIVALS_APART = 1 << 16 };
static uint8_t *rivals;

static void call_rivals(long rounds) {
    for (long i = 0; i < rounds * RIVALS; i++)
        run_expecting(rivals + i % RIVALS * RIVALS_APART, 1 + i % 3, i % 2 ? WIDE : NARROW);
}

static void keep_calling_rivals(void) {
    while (!is_over)
        call_rivals(100);
}

static void on_rival_alarm(int number) {
    (void)number;
    call_rivals(1);
}

static void call_rivals_under_signals(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_rival_alarm, .sa_flags = SA_RESTART},
              NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    call_rivals(50000 * size);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void rivalry(void) {
    rivals = map((size_t)RIVALS * RIVALS_APART, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    for (size_t i = 0; i < RIVALS; i++)
        write_adder(rivals + i * RIVALS_APART, i % 2 ? WIDE : NARROW);
    CHECK(mprotect(rivals, (size_t)RIVALS * RIVALS_APART, PROT_READ | PROT_EXEC) == 0);
    beside(keep_calling_rivals, keep_calling_rivals, call_rivals_under_signals);
}

enum { CROWD = 300 };
static pthread_barrier_t all_alive;

static void join_crowd(void) {
    add(1000);
    pthread_barrier_wait(&all_alive);
    change_code(4);
}

static void threads(void) {
    pthread_t crowd[CROWD];
    pthread_barrier_init(&all_alive, NULL, CROWD);
    for (long wave = 0; wave < 2 * size; wave++) {
        for (int i = 0; i < CROWD; i++)
            crowd[i] = start_thread(counted, (void *)join_crowd);
        for (int i = 0; i < CROWD; i++)
            pthread_join(crowd[i], NULL);
    }
}

static void be_a_child(void) {
    change_code(10);
}

static void start_children(void) {
    const char *words[] = {"true", NULL};
    for (long i = 0; i < 20 * size; i++) {
        pid_t child = -1;
        if (i % 4 == 3)
            posix_spawn(&child, "/bin/true", NULL, NULL, (char **)words, environ);
        else if ((child = fork()) == 0)
            _exit(counted((void *)be_a_child) || (i % 4 && execv("/bin/true", (char **)words)));
        await_success(child);
    }
}

static void forks(void) {
    beside(keep_changing_code, keep_adding, start_children);
}

static long signals;

static void on_signal(int number) {
    (void)number;
    add(3);
    __atomic_add_fetch(&signals, 1, __ATOMIC_RELAXED);
}

/* Each signal is sent only after an earlier one has arrived, so the others always get on. */
static void keep_signalling(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (long i = 0; !is_over; i++) {
        long before = __atomic_load_n(&signals, __ATOMIC_RELAXED);
        kill(getpid(), i % 2 ? SIGUSR1 : SIGRTMIN);
        do
            usleep(20);
        while (!is_over && __atomic_load_n(&signals, __ATOMIC_RELAXED) == before);
    }
}

static void weather_signals(void) {
    while (__atomic_load_n(&signals, __ATOMIC_RELAXED) < 2000 * size)
        change_code(200);
}

static void in_storm(void (*scene)(void)) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGRTMIN, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    beside(keep_changing_code, keep_signalling, scene);
}

static void storm(void) {
    in_storm(weather_signals);
}

static adder *volatile shared_code;
static long shared_runs;

static void keep_running_shared_code(void) {
    enum { AT_A_TIME = 1000 };
    while (!is_over) {
        lanes sum = {0, 0};
        for (int i = 0; i < AT_A_TIME; i++)
            sum = shared_code(sum, ONES);
        tally(sum);
        __atomic_add_fetch(&shared_runs, AT_A_TIME, __ATOMIC_RELAXED);
    }
}

static void await_shared_runs(long more) {
    long wanted = __atomic_load_n(&shared_runs, __ATOMIC_RELAXED) + more;
    while (__atomic_load_n(&shared_runs, __ATOMIC_RELAXED) < wanted)
        usleep(100);
}

/* Two threads run each page until it is hot, and go on while it is patched and forked. */
static void patch_shared_code(void) {
    enum { PAGES = 16 };
    uint8_t *heap = map((size_t)PAGES * PAGE, RWX, MAP_PRIVATE, -1);
    for (size_t page = 0; page < PAGES; page++)
        write_adder(heap + page * PAGE, NARROW);
    shared_code = (adder *)heap;
    pthread_t threads[] = {start_thread(counted, (void *)keep_running_shared_code),
                           start_thread(counted, (void *)keep_running_shared_code)};
    for (long i = 0; i < 48 * size; i++) {
        volatile uint8_t *code = heap + i / 3 % PAGES * PAGE;
        uint32_t version = *code == (uint8_t)WIDE ? NARROW : WIDE;
        shared_code = (adder *)code;
        await_shared_runs(200000);
        *code = (uint8_t)version;
        run_expecting((const void *)code, 2, version);
        pid_t child = i % 8 ? -1 : fork();
        if (child == 0)
            _exit(counted((void *)be_a_child) != NULL);
        if (i % 8 == 0)
            await_success(child);
    }
    is_over = true;
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void patched(void) {
    in_storm(patch_shared_code);
}

static void do_everything(void) {
    threads();
    start_children();
    change_code(1000 * size);
}

static void everything(void) {
    in_storm(do_everything);
}

/* Its child shares its memory, and is killed by a timer while it runs code that is always new. */
static void killed_vfork(void) {
    for (volatile long i = 0; i < 20 * size; i++) {
        pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
        if (child == 0) {
            // NOLINTBEGIN(clang-analyzer-unix.Vfork)
            setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 2000}}, NULL);
            for (uint8_t *code = map(PAGE, RWX, MAP_PRIVATE, -1);; code[1]++) {
                code[0] = 0xb0; /* mov al, N */
                code[2] = RETURN;
                ((void (*)(void))code)();
            }
            // NOLINTEND(clang-analyzer-unix.Vfork)
        }
        int status = 0;
        CHECK(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGALRM);
        change_code(10);
    }
}

/* Its calls and returns make it hot, and its branches mostly go one way. */
static __attribute__((noinline)) lanes descend(lanes sum, uint64_t number, int depth) {
    if (number % 11 == 0)
        __asm__ volatile("addsd %1, %0" : "+x"(sum) : "x"(ONES));
    if (number % 13 != 0)
        __asm__ volatile("addpd %1, %0" : "+x"(sum) : "x"(ONES));
    if (depth > 0)
        sum = descend(descend(sum, 3 * number + 1, depth - 1), number + 7, depth - 1);
    __asm__ volatile("" : "+x"(sum)); /* no tail call */
    return sum;
}

static void descend_often(void) {
    for (long i = 0; i < 1000 * size; i++)
        tally(descend((lanes){0, 0}, (uint64_t)i, 9));
}

static void descend_in_threads(void) {
    enum { THREADS = 6 };
    pthread_t all[THREADS];
    for (int i = 0; i < THREADS; i++)
        all[i] = start_thread(counted, (void *)descend_often);
    for (int i = 0; i < THREADS; i++)
        pthread_join(all[i], NULL);
}

/* One thread has the code translated again while the others are in it. */
static void paths(void) {
    beside(keep_sleeping, keep_changing_code, descend_in_threads);
}

/* Adders that are in the program's file, and so get traces. One calls through a pointer that the
 * loader makes read-only, and one through the pointer at rdi, with a mark in rcx. */
adder add_narrow, add_wide, add_by_sealed;
lanes add_by_pointer(lanes sum, lanes ones, adder **pointer);
extern adder *sealed_pointer;
extern const char guarded_call[], after_sealed[];
const char *left_on_stack;
__asm__(".pushsection .data.rel.ro\n.balign 8\nsealed_pointer: .quad add_narrow\n.text\n"
        "add_narrow: addsd %xmm1, %xmm0\nret\n"
        "add_wide: addpd %xmm1, %xmm0\nret\n"
        "add_by_sealed: nop\ncall *sealed_pointer(%rip)\nafter_sealed:\n"
        "mov -8(%rsp), %rax\nmov %rax, left_on_stack(%rip)\nret\n"
        "add_by_pointer: mov $12345, %ecx\nguarded_call: call *(%rdi)\nret\n.popsection");

enum { INLINED_RUNS = 1000000 };

static void unseal(void) {
    void *page = (void *)((uintptr_t)&sealed_pointer & -(uintptr_t)PAGE);
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
    *(adder *volatile *)&sealed_pointer = add_wide;
}

static void sealed(void) {
    run_expecting(add_by_sealed, size * INLINED_RUNS, NARROW);
    CHECK(left_on_stack == after_sealed); /* which a real return would have written over */
    unseal();
    run_expecting(add_by_sealed, size * INLINED_RUNS, WIDE);
    sealed_pointer = add_narrow;
    run_expecting(add_by_sealed, size * INLINED_RUNS, NARROW);
}

static volatile bool is_warm;

/* The pause makes it likely that the thread is put aside just before it looks. */
static void add_until_unsealed(void) {
    for (long i = 0, has_seen = false; !has_seen; i++) {
        is_warm = i > INLINED_RUNS;
        __builtin_ia32_pause();
        has_seen = is_over;
        lanes sum = add_by_sealed((lanes){0, 0}, ONES);
        CHECK((long)sum[1] >= has_seen);
        tally(sum);
    }
}

/* On one CPU, so that the other thread is in the middle of a trace. */
static void unsealed_meanwhile(void) {
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t thread = start_thread(counted, (void *)add_until_unsealed);
    while (!is_warm)
        usleep(1000);
    unseal();
    is_over = true;
    pthread_join(thread, NULL);
}

/* The first compares its numbers and jumps to `way`. */
bool compare_and_jump(const char *way, long one, long other);
extern const char ignores_flags[], reads_flags[];
__asm__(".pushsection .text\ncompare_and_jump: cmp %rdx, %rsi\njrcxz 1f\n1: nop\njmp *%rdi\n"
        "ignores_flags: xor %eax, %eax\nret\n"
        "reads_flags: setl %al\nret\n.popsection");

static void other_ways(void) {
    enum { PERIOD = 1000 };
    for (long i = 1; i <= size * INLINED_RUNS; i++) {
        bool is_rare = i % PERIOD == 0;
        CHECK(compare_and_jump(is_rare ? reads_flags : ignores_flags, 1, 2) == is_rare);
    }
    add(1000);
}

static void mend_pointer(int number, siginfo_t *info, void *context) {
    static adder *other = add_wide;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    CHECK(number == SIGSEGV && !info->si_addr && registers[REG_RIP] == (greg_t)guarded_call &&
          registers[REG_RCX] == 12345);
    registers[REG_RDI] = (greg_t)&other;
}

static void faulting_guard(void) {
    enum { PERIOD = 100000 };
    adder *usual = add_narrow;
    lanes sum = {0, 0};
    long runs = size * INLINED_RUNS;
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = mend_pointer, .sa_flags = SA_SIGINFO},
              NULL);
    for (long i = 1; i <= runs; i++)
        sum = add_by_pointer(sum, ONES, (adder **)((uintptr_t)&usual * (i % PERIOD != 0)));
    tally_expecting(sum, runs, runs / PERIOD);
}

/* Takes so many MiB of address space, in three ways. */
static void appetite(void) {
    size_t third = ((size_t)size << 20) / 3;
    change_code(10);
    CHECK(sbrk((intptr_t)third) != (void *)-1);
    void *start = map(third, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    CHECK(mremap(start, third, 2 * third, MREMAP_MAYMOVE) != MAP_FAILED);
    add(1000);
}

int main(int argc, char **argv) {
    static const struct scenario scenes[] = {{"endless", endless},
                                             {"threads", threads},
                                             {"forks", forks},
                                             {"storm", storm},
                                             {"killed-vfork", killed_vfork},
                                             {"appetite", appetite},
                                             {"everything", everything},
                                             {"patched", patched},
                                             {"paths", paths},
                                             {"rivalry", rivalry},
                                             {"sealed", sealed},
                                             {"unsealed-meanwhile", unsealed_meanwhile},
                                             {"other-ways", other_ways},
                                             {"faulting-guard", faulting_guard},
                                             {NULL, NULL}};
    start_tally(argc, argv);
    const struct scenario *scene = scenes;
    while (scene->name && strcmp(scene->name, argv[1]) != 0)
        scene++;
    CHECK(scene->name != NULL);
    counted((void *)scene->play);
    return print_tally();
}
#else
int main(void) {
    return 0;
}
#endif
