/* What only `tallyho pmu` can be held to: its models, and its limits. See pmu_client.h. */
#include "pmu_client.h"

#include <sys/ptrace.h>

#define CACHE(cache, result, ...)                                                                  \
    EVENT(PERF_TYPE_HW_CACHE,                                                                      \
          PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_RESULT_##result << 16, __VA_ARGS__)

enum { LINE = 64, LINES = 20000 };

static volatile char memory[LINES * LINE];

/* Each load misses a level 1 cache of any size that is made. */
static __attribute__((noinline)) void read_lines(void) {
    for (size_t i = 0; i < LINES; i++)
        (void)memory[i * LINE];
}

static void models_start_when_needed(void) {
    int instructions = open_own(INSTRUCTIONS());
    work(1);
    int loads = open_own(CACHE(L1D, ACCESS, )), misses = open_own(CACHE(L1D, MISS, ));
    read_lines();
    CHECK_BETWEEN(count_of(loads), LINES, LINES + CALLS);
    CHECK_BETWEEN(count_of(misses), LINES, LINES + 300);
    close(misses);
    read_lines();
    CHECK_BETWEEN(count_of(loads), 2 * LINES, 2 * LINES + CALLS);
    CHECK_WORK(count_of(instructions), 1, 20 * LINES);
}

static struct {
    struct gate done;
    volatile int *step;
} other;

/* It makes no system call until it has been told to go on. */
static void *spin_then_read(void *unused) {
    for (*other.step = gettid(); *other.step;)
        continue;
    read_lines();
    gate_open(other.done);
    pause();
    return unused;
}

static void check_spinner(void) {
    while (!*other.step)
        usleep(1000);
    int misses = open_for(CACHE(L1D, MISS, ), *other.step, -1);
    *other.step = 0;
    gate_pass(other.done);
    CHECK_BETWEEN(count_of(misses), LINES, LINES + 300);
}

static void models_reach_tasks_that_are_running(void) {
    pthread_t thread;
    other.done = gate_new();
    other.step = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        spin_then_read(NULL);
    check_spinner();
    kill(child, SIGKILL);
    pthread_create(&thread, NULL, spin_then_read, NULL);
    check_spinner();
}

static volatile int signal_count;

static void count_signal(int number) {
    (void)number;
    signal_count++;
}

static void misses_overflow_at_their_addresses(void) {
    enum { PERIOD = 500, SAMPLE_WORDS = 3 };
    int event = open_own(CACHE(L1D, MISS, .sample_period = PERIOD, .disabled = 1,
                               .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR));
    struct perf_event_mmap_page *page = map(event, 1);
    signal(SIGIO, count_signal);
    fcntl(event, F_SETFL, O_ASYNC);
    fcntl(event, F_SETOWN, getpid());
    control(event, PERF_EVENT_IOC_ENABLE);
    read_lines();
    control(event, PERF_EVENT_IOC_DISABLE);
    CHECK_EQUAL(signal_count, LINES / PERIOD);
    CHECK_EQUAL(page->data_head, LINES / PERIOD * SAMPLE_WORDS * sizeof(uint64_t));
    const uint64_t *at = (const uint64_t *)((const char *)page + PAGE);
    for (int i = 1; i < LINES / PERIOD; i++) {
        at += SAMPLE_WORDS;
        CHECK(at[1] - (uintptr_t)read_lines < 64);
        CHECK_BETWEEN((at[2] - at[-1]) / LINE, PERIOD - 20, PERIOD); /* the handler misses too */
    }
}

#ifdef __x86_64__
static void registers_have_models_and_fixed_counters(void) {
    int event = open_own(CACHE(L1D, MISS, ));
    struct perf_event_mmap_page *page = map(event, 0);
    uint64_t misses = __builtin_ia32_rdpmc((int)page->index - 1);
    read_lines();
    CHECK_BETWEEN(__builtin_ia32_rdpmc((int)page->index - 1) - misses, LINES, LINES + 10);
    uint64_t instructions = __builtin_ia32_rdpmc(1 << 30);
    work(1);
    CHECK_WORK(__builtin_ia32_rdpmc(1 << 30) - instructions, 1, 20);
    control(event, PERF_EVENT_IOC_RESET);
    CHECK_BETWEEN(page->offset + (int64_t)__builtin_ia32_rdpmc((int)page->index - 1), 0, 10);
}
#endif

static void refuses_what_it_cannot_count(void) {
    struct perf_event_attr kernel_only = *INSTRUCTIONS(.exclude_user = 1);
    kernel_only.exclude_kernel = 0;
    CHECK_ERROR(try_open(&kernel_only, 0, -1, -1, 0), EOPNOTSUPP);
    CHECK_ERROR(try_open(EVENT(PERF_TYPE_HARDWARE, PERF_COUNT_HW_BUS_CYCLES, ), 0, -1, -1, 0),
                ENOENT);
    CHECK_ERROR(try_open(EVENT(PERF_TYPE_RAW, 0x77ee, ), 0, -1, -1, 0), ENOENT);
    CHECK_ERROR(try_open(CACHE(ITLB, MISS, ), 0, -1, -1, 0), ENOENT);
    CHECK_ERROR(try_open(INSTRUCTIONS(), -1, 0, -1, 0), EACCES);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 1, -1, -1, 0), EACCES);
}

static void counts_a_child_that_is_traced(void) {
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        work(1);
        _exit(0);
    }
    waitpid(child, NULL, 0);
    int event = open_for(INSTRUCTIONS(), child, -1);
    ptrace(PTRACE_CONT, child, 0, 0);
    await(child);
    CHECK_WORK(count_of(event), 1, CALLS);
}

static void counts_a_program_that_is_traced(void) {
    int status = 0;
    close(open_own(INSTRUCTIONS()));
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execlp("true", "true", NULL);
        _exit(1);
    }
    waitpid(child, &status, 0);
    CHECK_EQUAL(WSTOPSIG(status), SIGTRAP);
    int event = open_for(INSTRUCTIONS(), child, -1);
    ptrace(PTRACE_CONT, child, 0, 0);
    await(child);
    CHECK_BETWEEN(count_of(event), 1000, 10000000);
}

/* The translator needs gs, so the child goes native. */
static void lost_counts_are_not_given(void) {
    enum { GET_GS = 0x1004 };
    int alone = open_own(INSTRUCTIONS()), all = open_own(INSTRUCTIONS(.inherit = 1));
    uint64_t word;
    pid_t child = fork();
    if (child == 0) {
        struct perf_event_mmap_page *page = map(open_own(INSTRUCTIONS()), 0);
#ifdef __x86_64__
        syscall(SYS_arch_prctl, GET_GS, &word);
#endif
        _exit(page->index != 0 || read(alone, &word, sizeof word) != -1);
    }
    await(child);
    CHECK_EQUAL(read(alone, &word, sizeof word), sizeof word);
    CHECK_EQUAL(read(all, &word, sizeof word), 0);
}

/* The child has memory to give back, so its exit takes a while. */
static void hangs_up_once_the_process_is_dead(void) {
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        (void)mmap(NULL, 16 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        gate_pass(gate);
        _exit(0);
    }
    int event = open_for(INSTRUCTIONS(.sample_period = WORK, .task = 1), child, -1);
    struct pollfd end = {event, POLLIN, 0};
    map(event, 1);
    gate_open(gate);
    while (poll(&end, 1, 1) >= 0 && !(end.revents & POLLHUP))
        continue;
    CHECK_EQUAL(waitpid(child, NULL, WNOHANG), child);
}

int main(int argc, char **argv) {
    static const struct scene scenes[] = {
        SCENE(models_start_when_needed),
        SCENE(models_reach_tasks_that_are_running),
        SCENE(misses_overflow_at_their_addresses),
#ifdef __x86_64__
        SCENE(registers_have_models_and_fixed_counters),
#endif
        SCENE(refuses_what_it_cannot_count),
        SCENE(counts_a_child_that_is_traced),
        SCENE(counts_a_program_that_is_traced),
        SCENE(lost_counts_are_not_given),
        SCENE(hangs_up_once_the_process_is_dead),
        {0},
    };
    return run_scenes(argc, argv, scenes, &(struct scene){0});
}
