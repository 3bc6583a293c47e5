/* Counting through perf_event_open(). See pmu_client.h. */
#include "pmu_client.h"

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)

static void touch_pages(size_t count) {
    char *pages =
        mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, count * PAGE, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < count; i++)
        ((volatile char *)pages)[i * PAGE] = 1;
}

/* ---- One event */

static __attribute__((noinline)) uint64_t count_work(int event, uint64_t times) {
    control(event, PERF_EVENT_IOC_RESET);
    control(event, PERF_EVENT_IOC_ENABLE);
    work(times);
    control(event, PERF_EVENT_IOC_DISABLE);
    return count_of(event);
}

static void counts_exactly(void) {
    int event = open_own(INSTRUCTIONS(.disabled = 1));
    work(1);
    CHECK_EQUAL(count_of(event), 0);
    count_work(event, 1);
    uint64_t once = count_work(event, 1);
    CHECK_WORK(once, 1, 100);
    CHECK_EQUAL(count_work(event, 3) - once, 2 * WORK);
    work(1);
    CHECK_EQUAL(count_of(event), once + 2 * WORK);
    control(event, PERF_EVENT_IOC_ENABLE);
    work(1);
    CHECK_WORK(count_of(event), 4, CALLS);
    control(event, PERF_EVENT_IOC_RESET);
    CHECK_WORK(count_of(event), 0, 100);
}

static void stays_exact_when_read_often(void) {
    int event = open_own(INSTRUCTIONS());
    uint64_t counts[1000];
    for (size_t i = 0; i < 1000; i++)
        counts[i] = count_of(event);
    for (size_t i = 3; i < 1000; i++)
        CHECK_EQUAL(counts[i] - counts[i - 1], counts[2] - counts[1]);
}

static void counts_cycles(void) {
    int event = open_own(CYCLES(.disabled = 1));
    count_work(event, 1);
    CHECK_BETWEEN(count_work(event, 20), WORK / 2, 400 * WORK);
}

static void has_every_read_format(void) {
    for (uint64_t format = 0; format < 2 * PERF_FORMAT_GROUP; format++) {
        int event = open_own(INSTRUCTIONS(.read_format = format, .disabled = 1));
        uint64_t words[8], *at = words, enabled = 0, running = 0, count = 0;
        count_work(event, 1);
        ssize_t bytes = read(event, words, sizeof words);
        if (format & PERF_FORMAT_GROUP)
            CHECK_EQUAL(*at++, 1);
        else
            count = *at++;
        if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
            CHECK_BETWEEN(enabled = *at++, 10000, 10000000000);
        if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
            CHECK_BETWEEN(running = *at++, 10000, 10000000000);
        CHECK_WORK(format & PERF_FORMAT_GROUP ? *at++ : count, 1, CALLS);
        if (format & PERF_FORMAT_ID)
            CHECK_EQUAL(*at++, id_of(event));
        CHECK(!enabled || !running || enabled == running);
        CHECK_EQUAL(bytes, (char *)at - (char *)words);
        CHECK_ERROR(read(event, words, (size_t)bytes - 1), ENOSPC);
        close(event);
    }
}

static void times_leave_out_sleep(void) {
    int event = open_own(INSTRUCTIONS(.read_format = TIMES));
    uint64_t words[3];
    usleep(200000);
    CHECK_EQUAL(read(event, words, sizeof words), sizeof words);
    CHECK_BETWEEN(words[1], 1, 100000000);
}

static void follows_prctl(void) {
    int event = open_own(INSTRUCTIONS());
    CHECK_EQUAL(prctl(PR_TASK_PERF_EVENTS_DISABLE), 0);
    work(2);
    CHECK_EQUAL(prctl(PR_TASK_PERF_EVENTS_ENABLE), 0);
    work(1);
    CHECK_WORK(count_of(event), 1, CALLS);
}

static void counts_on_its_cpu_alone(void) {
    cpu_set_t allowed, one;
    sched_getaffinity(0, sizeof allowed, &allowed);
    int events[2], cpus[2], count = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && count < 2; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            cpus[count++] = cpu;
    for (int i = 0; i < count; i++)
        events[i] = try_open(INSTRUCTIONS(), 0, cpus[i], -1, 0);
    for (int i = 0; i < count; i++) {
        CPU_ZERO(&one);
        CPU_SET(cpus[i], &one);
        sched_setaffinity(0, sizeof one, &one);
        work(1 + (uint64_t)i);
    }
    for (int i = 0; i < count; i++)
        CHECK_WORK(count_of(events[i]), 1 + i, 2 * CALLS);
}

/* ---- Groups */

static void group_follows_its_leader(void) {
    int leader = open_own(CYCLES(.disabled = 1, .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID));
    int first = open_for(INSTRUCTIONS(), 0, leader);
    int second = open_for(INSTRUCTIONS(.disabled = 1), 0, leader);
    uint64_t words[7];
    work(1);
    CHECK_EQUAL(count_of(first), 0);
    count_work(leader, 1);
    CHECK_WORK(count_of(first), 1, CALLS);
    CHECK_EQUAL(count_of(second), 0);
    ioctl(first, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
    ioctl(leader, PERF_EVENT_IOC_ENABLE, PERF_IOC_FLAG_GROUP);
    work(2);
    control(leader, PERF_EVENT_IOC_DISABLE);
    CHECK_EQUAL(read(leader, words, sizeof words), sizeof words);
    CHECK_EQUAL(words[0], 3);
    CHECK(words[1] > 0 && words[2] == id_of(leader));
    CHECK_WORK(words[3], 2, CALLS);
    CHECK_EQUAL(words[5], words[3]);
    CHECK(words[4] == id_of(first) && words[6] == id_of(second) && words[4] != words[6]);
    uint64_t second_id = id_of(second);
    close(first);
    CHECK_EQUAL(read(leader, words, sizeof words), 5 * sizeof *words);
    CHECK(words[0] == 2 && words[4] == second_id);
}

static void check_mixed(int leader, size_t instructions, size_t faults) {
    uint64_t words[4];
    touch_pages(50);
    control(leader, PERF_EVENT_IOC_ENABLE);
    touch_pages(1000);
    work(1);
    control(leader, PERF_EVENT_IOC_DISABLE);
    touch_pages(2000);
    CHECK_EQUAL(read(leader, words, sizeof words), sizeof words);
    CHECK_EQUAL(words[0], 3);
    CHECK_WORK(words[instructions], 1, 20 * CALLS);
    CHECK_BETWEEN(words[faults], 1000, 1500);
    CHECK_BETWEEN(words[3], 10000, 10000000000);
    ioctl(leader, PERF_EVENT_IOC_RESET, PERF_IOC_FLAG_GROUP);
    CHECK_EQUAL(read(leader, words, sizeof words), sizeof words);
    CHECK_EQUAL(words[1] | words[2] | words[3], 0);
}

static void groups_mix_with_software(void) {
    struct perf_event_attr *clock = EVENT(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, );
    int leader = open_own(INSTRUCTIONS(.disabled = 1, .read_format = PERF_FORMAT_GROUP));
    open_for(FAULTS(.read_format = PERF_FORMAT_GROUP), 0, leader);
    open_for(clock, 0, leader);
    check_mixed(leader, 1, 2);
    leader = open_own(FAULTS(.disabled = 1, .read_format = PERF_FORMAT_GROUP));
    open_for(INSTRUCTIONS(), 0, leader);
    clock->read_format = PERF_FORMAT_GROUP;
    open_for(clock, 0, leader);
    check_mixed(leader, 2, 1);
}

/* ---- Descriptors */

enum { KEPT = 40, CLOSED = 41 };

static void read_after_exec(void) {
    CHECK_WORK(count_of(KEPT), 1, CALLS);
    CHECK_ERROR(read(CLOSED, &(uint64_t){0}, 8), EBADF);
}

static void descriptors_survive(void) {
    int event = open_own(INSTRUCTIONS(.disabled = 1)), copy = dup(event);
    uint64_t count = count_work(copy, 1);
    CHECK_EQUAL(fcntl(event, F_GETFD), 0);
    close(event);
    CHECK_EQUAL(count_of(copy), count);
    CHECK_EQUAL(open("/dev/null", O_RDONLY), event);
    CHECK_EQUAL(read(event, &(uint64_t){0}, 8), 0);
    CHECK_EQUAL(dup2(copy, event), event);
    CHECK_EQUAL(count_of(event), count);
    dup2(copy, KEPT);
    dup3(copy, CLOSED, O_CLOEXEC);
    CHECK_EQUAL(fcntl(try_open(CYCLES(), 0, -1, -1, PERF_FLAG_FD_CLOEXEC), F_GETFD), FD_CLOEXEC);
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        exec_self("read_after_exec");
    }
    close(event);
    close(copy);
    close(KEPT);
    close(CLOSED);
    gate_open(gate);
    await(child);
}

static void member_lasts_while_any_process_has_it(void) {
    int leader = open_own(INSTRUCTIONS(.read_format = PERF_FORMAT_GROUP));
    int member = open_for(CYCLES(), 0, leader);
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        close(member);
        _exit(0);
    }
    close(member);
    CHECK_EQUAL(count_of(leader), 2);
    gate_open(gate);
    await(child);
    CHECK_EQUAL(count_of(leader), 1);
}

static void many_can_be_opened_in_turn(void) {
    for (int i = 0; i < 4500; i++)
        close(open_own(INSTRUCTIONS(.disabled = 1)));
}

/* ---- Other tasks */

static void *work_in_thread(void *unused) {
    work(1);
    return unused;
}

static void work_once(void) {
    work(1);
}

static void work_long(void) {
    work(100);
}

static void start_thread_and_child(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work_in_thread, NULL);
    pthread_join(thread, NULL);
    pid_t child = fork();
    if (child == 0) {
        work(1);
        exec_self("work_once");
    }
    await(child);
}

static void children_inherit(void) {
    int alone = open_own(INSTRUCTIONS()), all = open_own(INSTRUCTIONS(.inherit = 1));
    work(1);
    start_thread_and_child();
    CHECK_WORK(count_of(alone), 1, TASK);
    CHECK_WORK(count_of(all), 4, PROGRAM);
    control(all, PERF_EVENT_IOC_DISABLE);
    uint64_t count = count_of(all);
    start_thread_and_child();
    CHECK_EQUAL(count_of(all), count);
    control(all, PERF_EVENT_IOC_RESET);
    CHECK_WORK(count_of(all), 3, PROGRAM); /* a reset misses children that have ended */
}

static void starts_at_exec(void) {
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        work(2);
        execl("/dev/null", "nothing", NULL);
        work(2);
        exec_self("work_once");
    }
    struct perf_event_attr *attributes =
        INSTRUCTIONS(.disabled = 1, .enable_on_exec = 1, .inherit = 1, .read_format = TIMES);
    int event = open_for(attributes, child, -1), cycles = open_for(CYCLES(), child, -1);
    uint64_t words[3];
    gate_open(gate);
    await(child);
    CHECK_EQUAL(read(event, words, sizeof words), sizeof words);
    CHECK_WORK(words[0], 1, PROGRAM);
    CHECK(words[1] > 0 && words[1] == words[2]);
    CHECK(count_of(cycles) > WORK / 10);
}

static struct {
    struct gate go, done;
    volatile pid_t id;
} other;

static void *work_on_request(void *unused) {
    other.id = gettid();
    for (int i = 0; i < 3; i++) {
        gate_open(other.done);
        gate_pass(other.go);
        work(1);
    }
    return unused;
}

static void have_other_work(void) {
    gate_open(other.go);
    gate_pass(other.done);
}

static void counts_another_thread(void) {
    pthread_t thread;
    other.go = gate_new();
    other.done = gate_new();
    pthread_create(&thread, NULL, work_on_request, NULL);
    gate_pass(other.done);
    have_other_work();
    int event = open_for(INSTRUCTIONS(), other.id, -1);
    work(3);
    have_other_work();
    CHECK_WORK(count_of(event), 1, CALLS);
    gate_open(other.go);
    pthread_join(thread, NULL);
    start_thread_and_child();
    CHECK_WORK(count_of(event), 2, TASK);
}

static void counts_a_child_that_is_killed(void) {
    struct gate go = gate_new(), done = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(go);
        work(1);
        gate_open(done);
        pause();
    }
    int event = open_for(INSTRUCTIONS(.read_format = TIMES), child, -1);
    uint64_t words[3];
    gate_open(go);
    gate_pass(done);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    for (int i = 0; i < 2; i++) {
        CHECK_EQUAL(read(event, words, sizeof words), sizeof words);
        CHECK_WORK(words[0], 1, TASK);
        CHECK(words[2] > 0);
        start_thread_and_child();
    }
    CHECK_ERROR(try_open(INSTRUCTIONS(), child, -1, -1, 0), ESRCH);
}

/* ---- The mapped page */

#ifdef __x86_64__
enum { USER_READS = 0 };

static uint64_t read_register(uint32_t number) {
    return __builtin_ia32_rdpmc((int)number);
}
#else
enum { USER_READS = 2 };

static uint64_t read_register(uint32_t number) {
    uint64_t value;
    if (number == 31)
        __asm__ volatile("mrs %0, pmccntr_el0" : "=r"(value));
    else if (number == 0)
        __asm__ volatile("mrs %0, pmevcntr0_el0" : "=r"(value));
    else
        __asm__ volatile("mrs %0, pmevcntr1_el0" : "=r"(value));
    return value;
}
#endif

/* As perf_event_open(2) has it. */
static __attribute__((noinline)) uint64_t read_page(volatile struct perf_event_mmap_page *page) {
    uint32_t sequence;
    int64_t count;
    do {
        sequence = page->lock;
        uint32_t index = page->index, unused_bits = 64U - page->pmc_width;
        count = page->offset;
        if (page->cap_user_rdpmc && index)
            count += (int64_t)(read_register(index - 1) << unused_bits) >> unused_bits;
    } while (page->lock != sequence);
    return (uint64_t)count;
}

static void page_names_a_register(void) {
    int event = open_own(INSTRUCTIONS(.disabled = 1, .config1 = USER_READS));
    struct perf_event_mmap_page *page = map(event, 0);
    CHECK_EQUAL(page->index, 0);
    uint32_t sequence = page->lock;
    control(event, PERF_EVENT_IOC_ENABLE);
    CHECK(page->cap_user_rdpmc && page->index && page->lock != sequence);
    for (int i = 0; i < 3; i++) {
        uint64_t before = read_page(page);
        work(1);
        CHECK_WORK(read_page(page) - before, 1, 100);
        for (int j = 0; j < 500; j++)
            read_page(page);
    }
    uint64_t count = count_of(event);
    CHECK_BETWEEN(read_page(page) - count, 1, 100);
    control(event, PERF_EVENT_IOC_RESET);
    CHECK_BETWEEN((uint32_t)read_page(page), 1, 100); /* Linux 6.1 on arm64 is 2^32 off here */
    work(1);
    control(event, PERF_EVENT_IOC_DISABLE);
    CHECK_EQUAL(page->index, 0);
    CHECK_EQUAL(read_page(page), count_of(event));
    CHECK(page->time_enabled > 0 && page->time_enabled == page->time_running);
}

static void mapping_outlasts_its_descriptor(void) {
    int event = open_own(INSTRUCTIONS(.config1 = USER_READS));
    struct perf_event_mmap_page *page = map(event, 0);
    close(event);
    work(1);
    CHECK_WORK(read_page(page), 1, 2 * CALLS);
    pid_t child = fork();
    if (child == 0)
        _exit(msync(page, PAGE, MS_ASYNC) == 0);
    await(child);
    CHECK_EQUAL(munmap(page, PAGE), 0);
}

static void ignore(int number) {
    (void)number;
}

static void registers_bear_signals(void) {
    struct perf_event_mmap_page *page = map(open_own(INSTRUCTIONS(.config1 = USER_READS)), 0);
    signal(SIGALRM, ignore);
    ualarm(50, 50);
    for (uint64_t last = read_page(page), i = 0; i < 100000 && !has_failed; i++) {
        uint64_t now = read_page(page);
        CHECK_BETWEEN(now - last, 10, 100000);
        last = now;
    }
    ualarm(0, 0);
}

/* ---- Errors */

#define REFUSES(error, ...) CHECK_ERROR(try_open(INSTRUCTIONS(__VA_ARGS__), 0, -1, -1, 0), error)

static void refuses_bad_attributes(void) {
    REFUSES(EINVAL, .__reserved_1 = 1);
    REFUSES(EINVAL, .read_format = 1 << 20);
    REFUSES(EINVAL, .sample_type = UINT64_C(1) << 40);
    REFUSES(EINVAL, .sample_period = UINT64_C(1) << 63);
    REFUSES(EINVAL, .freq = 1, .sample_freq = 1 << 30);
    REFUSES(EINVAL, .sample_type = PERF_SAMPLE_REGS_USER);
    REFUSES(EINVAL, .sample_type = PERF_SAMPLE_STACK_USER, .sample_stack_user = 12);
    REFUSES(EINVAL, .sample_type = PERF_SAMPLE_BRANCH_STACK);
    REFUSES(EINVAL, .use_clockid = 1, .clockid = CLOCK_THREAD_CPUTIME_ID);
    REFUSES(EINVAL, .inherit = 1, .sample_type = PERF_SAMPLE_READ);
    REFUSES(EOPNOTSUPP, .sample_type = PERF_SAMPLE_BRANCH_STACK, .sample_period = 100000,
            .branch_sample_type = PERF_SAMPLE_BRANCH_ANY);
    REFUSES(EOVERFLOW, .sample_type = PERF_SAMPLE_CALLCHAIN, .sample_max_stack = 1000);
    CHECK_ERROR(try_open(EVENT(PERF_TYPE_HARDWARE, 99, ), 0, -1, -1, 0), EINVAL);
    CHECK_ERROR(try_open(EVENT(PERF_TYPE_HW_CACHE, 99, ), 0, -1, -1, 0), EINVAL);
    CHECK_ERROR(
        try_open(EVENT(PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_L1I | 1 << 8, ), 0, -1, -1, 0),
        ENOENT);
    CHECK_ERROR(try_open(NULL, 0, -1, -1, 0), EFAULT);
}

static void checks_the_size(void) {
    union {
        struct perf_event_attr attributes;
        char bytes[512];
    } large = {.bytes = ""};
    large.attributes = *INSTRUCTIONS();
    large.attributes.size = sizeof large;
    close(open_own(&large.attributes));
    large.bytes[sizeof large - 1] = 1;
    CHECK_ERROR(try_open(&large.attributes, 0, -1, -1, 0), E2BIG);
    CHECK_BETWEEN(large.attributes.size, PERF_ATTR_SIZE_VER5, 256);
    large.attributes.size = 8;
    CHECK_ERROR(try_open(&large.attributes, 0, -1, -1, 0), E2BIG);
    large.attributes.size = 0;
    close(open_own(&large.attributes));
}

static void refuses_bad_targets(void) {
    int leader = open_own(INSTRUCTIONS()), member = open_for(CYCLES(), 0, leader);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, -1, -1, 1 << 10), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(), -1, -1, -1, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, 1 << 20, -1, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 1 << 30, -1, -1, 0), ESRCH);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, -1, 1000, 0), EBADF);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, -1, STDOUT_FILENO, 0), EBADF);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, -1, member, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(), 0, 0, leader, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(), getppid(), -1, leader, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(.pinned = 1), 0, -1, leader, 0), EINVAL);
    CHECK_ERROR(try_open(INSTRUCTIONS(.inherit = 1), 0, -1, leader, 0), EINVAL);
}

static void refuses_bad_calls(void) {
    int event = open_own(INSTRUCTIONS()), inherited = open_own(INSTRUCTIONS(.inherit = 1));
    void *read_only = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK_ERROR(read(event, read_only, 8), EFAULT);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_ID, NULL), EFAULT);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_REFRESH, 1), EINVAL);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_PERIOD, &(uint64_t){1000}), EINVAL);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, 1000), EBADF);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_SET_OUTPUT, inherited), EINVAL);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_PAUSE_OUTPUT, 1), EINVAL);
    CHECK_ERROR(ioctl(event, PERF_EVENT_IOC_SET_FILTER, "x"), EINVAL);
    CHECK_ERROR(ioctl(event, _IO('$', 99), 0), ENOTTY);
    CHECK_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, inherited, 0), EINVAL);
    CHECK_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, event, 0), EINVAL);
    CHECK_ERROR(mmap(NULL, 4 * PAGE, PROT_READ, MAP_SHARED, event, 0), EINVAL);
    CHECK_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, event, PAGE), EINVAL);
    map(event, 2);
    CHECK_ERROR(mmap(NULL, PAGE, PROT_READ, MAP_SHARED, event, 0), EINVAL);
}

int main(int argc, char **argv) {
    static const struct scene parts[] = {
        SCENE(read_after_exec), SCENE(work_once), SCENE(work_long), {0}};
    static const struct scene scenes[] = {
        SCENE(counts_exactly),
        SCENE(stays_exact_when_read_often),
        SCENE(counts_cycles),
        SCENE(has_every_read_format),
        SCENE(times_leave_out_sleep),
        SCENE(follows_prctl),
        SCENE(counts_on_its_cpu_alone),
        SCENE(group_follows_its_leader),
        SCENE(groups_mix_with_software),
        SCENE(descriptors_survive),
        SCENE(member_lasts_while_any_process_has_it),
        SCENE(many_can_be_opened_in_turn),
        SCENE(children_inherit),
        SCENE(starts_at_exec),
        SCENE(counts_another_thread),
        SCENE(counts_a_child_that_is_killed),
        SCENE(page_names_a_register),
        SCENE(mapping_outlasts_its_descriptor),
        SCENE(registers_bear_signals),
        SCENE(refuses_bad_attributes),
        SCENE(checks_the_size),
        SCENE(refuses_bad_targets),
        SCENE(refuses_bad_calls),
        {0},
    };
    return run_scenes(argc, argv, scenes, parts);
}
