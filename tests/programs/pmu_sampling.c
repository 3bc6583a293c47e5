/* Overflows and records through perf_event_open(). See pmu_client.h. */
#include "pmu_client.h"

enum { PERIOD = WORK / 4, SKID = 20000 };

/* QEMU notices that instructions have overflowed only when cycles do. */
static void keep_overflows_prompt(void) {
#ifdef __aarch64__
    open_own(CYCLES(.sample_period = 10000, .inherit = 1));
#endif
}

static bool is_in_work(uint64_t address) {
    return address - (uintptr_t)work < 64;
}

/* ---- Signals */

static struct {
    volatile int count, code, descriptor, in_work;
    volatile uint64_t first_count;
    int event;
    bool refreshes;
} signals;

static void note_signal(int number, siginfo_t *info, void *context) {
    const mcontext_t *registers = &((ucontext_t *)context)->uc_mcontext;
    (void)number;
    if (signals.count++ == 0)
        signals.first_count = count_of(signals.event);
    signals.code = info->si_code;
    signals.descriptor = info->si_fd;
#ifdef __x86_64__
    signals.in_work += is_in_work((uint64_t)registers->gregs[REG_RIP]);
#else
    signals.in_work += is_in_work(registers->pc);
#endif
    if (signals.refreshes)
        ioctl(signals.event, PERF_EVENT_IOC_REFRESH, 1);
}

static int signal_me(int event, int number) {
    sigaction(number,
              &(struct sigaction){.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    CHECK_EQUAL(fcntl(event, F_SETFL, O_ASYNC), 0);
    CHECK_EQUAL(fcntl(event, F_SETSIG, number), 0);
    CHECK_EQUAL(fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, gettid()}), 0);
    return signals.event = event;
}

static void work_a_little_more(uint64_t times) {
    work(times);
    spin(PERIOD / 2 / SPIN_INSTRUCTIONS);
}

static void signals_each_overflow(void) {
    keep_overflows_prompt();
    int event = signal_me(open_own(INSTRUCTIONS(.sample_period = PERIOD, .disabled = 1)), SIGIO);
    control(event, PERF_EVENT_IOC_ENABLE);
    work_a_little_more(5);
    control(event, PERF_EVENT_IOC_DISABLE);
    work(1);
    CHECK_EQUAL(signals.count, 20);
    CHECK_BETWEEN(signals.in_work, 19, 20);
    CHECK_EQUAL(signals.code, POLL_IN);
    CHECK_EQUAL(signals.descriptor, event);
    CHECK_BETWEEN(signals.first_count, PERIOD, PERIOD + SKID);
    CHECK_EQUAL(ioctl(event, PERF_EVENT_IOC_PERIOD, &(uint64_t){WORK}), 0);
    control(event, PERF_EVENT_IOC_ENABLE);
    work_a_little_more(3);
    close(event);
    work(2);
    CHECK_BETWEEN(signals.count, 23, 24);
}

static void refresh_sets_a_limit(void) {
    keep_overflows_prompt();
    int event = signal_me(open_own(INSTRUCTIONS(.sample_period = PERIOD, .disabled = 1)), SIGRTMIN);
    CHECK_EQUAL(ioctl(event, PERF_EVENT_IOC_REFRESH, 3), 0);
    work(2);
    CHECK_EQUAL(signals.count, 3);
    CHECK_EQUAL(signals.code, POLL_HUP);
    CHECK_BETWEEN(count_of(event), 3 * PERIOD, 3 * PERIOD + SKID);
    signals.refreshes = true;
    CHECK_EQUAL(ioctl(event, PERF_EVENT_IOC_REFRESH, 1), 0);
    work_a_little_more(2);
    CHECK_BETWEEN(signals.count, 3 + 7, 3 + 8);
}

static void signals_another_process(void) {
    keep_overflows_prompt();
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        work_a_little_more(2);
        _exit(0);
    }
    signal_me(open_for(INSTRUCTIONS(.sample_period = PERIOD), child, -1), SIGRTMIN);
    gate_open(gate);
    await(child);
    CHECK_BETWEEN(signals.count, 8, 9); /* the kernel signals the child's end too */
}

static void cycles_overflow(void) {
    int event = signal_me(open_own(CYCLES(.sample_period = 1000000)), SIGRTMIN);
    work(50);
    control(event, PERF_EVENT_IOC_DISABLE);
    long long periods = (long long)(count_of(event) / 1000000);
    CHECK(periods > 0);
    CHECK_BETWEEN(signals.count, periods / 2, periods);
}

/* ---- Records */

struct record {
    struct perf_event_header header;
    uint64_t words[1024];
};

static bool take_record(struct perf_event_mmap_page *page, struct record *record) {
    const char *data = (const char *)page + page->data_offset;
    uint64_t tail = page->data_tail;
    if (tail == __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE))
        return false;
    record->header = *(const struct perf_event_header *)(data + tail % page->data_size);
    for (size_t i = 0; i < record->header.size && i < sizeof *record; i++)
        ((char *)record)[i] = data[(tail + i) % page->data_size];
    __atomic_store_n(&page->data_tail, tail + record->header.size, __ATOMIC_RELEASE);
    return true;
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void samples_have_their_fields(void) {
    enum { FIRST_REGISTER = 1, STACK_BYTES = 64 };
    keep_overflows_prompt();
    uint64_t fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
                      PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |
                      PERF_SAMPLE_PERIOD | PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN |
                      PERF_SAMPLE_RAW | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    int event = open_own(INSTRUCTIONS(.sample_period = PERIOD, .sample_type = fields, .disabled = 1,
                                      .use_clockid = 1, .clockid = CLOCK_MONOTONIC,
                                      .sample_regs_user = FIRST_REGISTER,
                                      .sample_stack_user = STACK_BYTES));
    struct perf_event_mmap_page *page = map(event, 4);
    uint64_t last_ns = now_ns(), id = id_of(event), count = 0;
    control(event, PERF_EVENT_IOC_ENABLE);
    work(2);
    control(event, PERF_EVENT_IOC_DISABLE);
    for (struct record record; count < 7 && take_record(page, &record);) {
        const uint64_t *at = record.words;
        count++;
        CHECK_EQUAL(record.header.type, PERF_RECORD_SAMPLE);
        CHECK_EQUAL(record.header.misc, PERF_RECORD_MISC_USER);
        CHECK(at[0] == id && is_in_work(at[1]) && at[5] == id && at[6] == id);
        CHECK_EQUAL(at[2], (uint64_t)gettid() << 32 | (uint64_t)getpid());
        CHECK_BETWEEN(at[3], last_ns, now_ns());
        CHECK_BETWEEN(at[7], 0, sysconf(_SC_NPROCESSORS_CONF) - 1);
        CHECK_EQUAL(at[8], PERIOD);
        CHECK_BETWEEN(at[9], count * PERIOD - 50, count * PERIOD + SKID);
        CHECK(at[10] >= 2 && at[11] == PERF_CONTEXT_USER && at[12] == at[1]);
        last_ns = at[3];
        at += 11 + at[10];
        CHECK(at[0] == sizeof(uint32_t) && at[1] == PERF_SAMPLE_REGS_ABI_64);
        CHECK(at[3] == STACK_BYTES && at[12] == STACK_BYTES);
        CHECK_EQUAL(record.header.size, (const char *)(at + 13) - (const char *)&record);
    }
    CHECK_EQUAL(count, 7);
}

static void full_ring_reports_its_loss(void) {
    enum { SAMPLE_BYTES = 1024 + 32, ROOM = PAGE / SAMPLE_BYTES };
    keep_overflows_prompt();
    int event = open_own(INSTRUCTIONS(.sample_period = PERIOD, .disabled = 1,
                                      .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_STACK_USER,
                                      .sample_stack_user = 1024));
    struct perf_event_mmap_page *page = map(event, 1);
    struct record record;
    control(event, PERF_EVENT_IOC_ENABLE);
    work_a_little_more(3);
    int count = 0;
    while (take_record(page, &record))
        count++;
    CHECK_EQUAL(count, ROOM);
    work(1);
    CHECK(take_record(page, &record) && record.header.type == PERF_RECORD_LOST);
    CHECK_EQUAL(record.words[0], id_of(event));
    CHECK_EQUAL(record.words[1], 12 - ROOM);
    CHECK(take_record(page, &record) && is_in_work(record.words[0])); /* it wraps */
}

static void events_share_a_ring(void) {
    keep_overflows_prompt();
    int events[2], counts[2] = {0};
    for (int i = 0; i < 2; i++)
        events[i] = open_own(INSTRUCTIONS(.sample_period = PERIOD << i, .disabled = 1,
                                          .sample_type = PERF_SAMPLE_ID));
    struct perf_event_mmap_page *page = map(events[0], 1);
    CHECK_EQUAL(ioctl(events[1], PERF_EVENT_IOC_SET_OUTPUT, events[0]), 0);
    prctl(PR_TASK_PERF_EVENTS_ENABLE);
    work_a_little_more(2);
    for (struct record record; take_record(page, &record);)
        counts[record.words[0] == id_of(events[1])]++;
    CHECK(counts[0] == 8 && counts[1] == 4);
}

static void frequency_is_kept(void) {
    keep_overflows_prompt();
    int event = open_own(INSTRUCTIONS(.freq = 1, .sample_freq = 1000, .disabled = 1,
                                      .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
                                      .sample_type = PERF_SAMPLE_PERIOD));
    struct perf_event_mmap_page *page = map(event, 16);
    uint64_t figures[2] = {0}, sum = 0, count = 0;
    control(event, PERF_EVENT_IOC_ENABLE);
    while (figures[1] < 100000000 && read(event, figures, sizeof figures) > 0)
        work(2);
    control(event, PERF_EVENT_IOC_DISABLE);
    for (struct record record; take_record(page, &record);) {
        count += record.header.type == PERF_RECORD_SAMPLE;
        sum += record.header.type == PERF_RECORD_SAMPLE ? record.words[0] : 0;
    }
    CHECK_BETWEEN(count, 50, 300);
    CHECK_BETWEEN(sum, count_of(event) / 5 * 4, count_of(event) / 5 * 6);
}

static int poll_for(int event, int milliseconds) {
    struct pollfd wanted = {event, POLLIN, 0};
    poll(&wanted, 1, milliseconds);
    return wanted.revents;
}

static void poll_wakes_for_samples_and_the_end(void) {
    keep_overflows_prompt();
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        work_a_little_more(1);
        gate_pass(gate);
        _exit(0);
    }
    int event = open_for(INSTRUCTIONS(.sample_period = PERIOD, .wakeup_events = 4), child, -1);
    struct perf_event_mmap_page *page = map(event, 1);
    int count = 0;
    CHECK_EQUAL(poll_for(event, 0), 0);
    gate_open(gate);
    CHECK_EQUAL(poll_for(event, 30000), POLLIN);
    for (struct record record; take_record(page, &record);)
        count++;
    CHECK_EQUAL(count, 4);
    CHECK_EQUAL(poll_for(event, 0), 0);
    gate_open(gate);
    await(child);
    CHECK(poll_for(event, 30000) & POLLHUP);
}

static void name_fork_and_map(void) {
    prctl(PR_SET_NAME, "renamed");
    (void)mmap(NULL, 3 * PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    await(child);
    work(1);
}

static void records_tell_of_tasks_and_mappings(void) {
    keep_overflows_prompt();
    struct gate gate = gate_new();
    pid_t child = fork();
    if (child == 0) {
        gate_pass(gate);
        exec_self("name_fork_and_map");
    }
    int event =
        open_for(INSTRUCTIONS(.sample_period = PERIOD, .disabled = 1, .enable_on_exec = 1,
                              .mmap = 1, .mmap2 = 1, .comm = 1, .task = 1, .sample_id_all = 1,
                              .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID),
                 child, -1);
    struct perf_event_mmap_page *page = map(event, 4);
    char program[PAGE] = "";
    CHECK(readlink("/proc/self/exe", program, sizeof program) > 0);
    gate_open(gate);
    await(child);
    uint64_t ids = (uint64_t)child << 32 | (uint64_t)child, start = 0, bytes = 0;
    int execs = 0, names = 0, anonymous = 0, samples = 0, counts[PERF_RECORD_MMAP2 + 1] = {0};
    for (struct record record; take_record(page, &record);) {
        const uint64_t *at = record.words;
        uint32_t type = record.header.type;
        CHECK_EQUAL(at[record.header.size / sizeof *at - 2], ids);
        counts[type <= PERF_RECORD_MMAP2 ? type : 0]++;
        execs += type == PERF_RECORD_COMM && record.header.misc & PERF_RECORD_MISC_COMM_EXEC;
        names += type == PERF_RECORD_COMM && strcmp((const char *)&at[1], "renamed") == 0;
        anonymous += type == PERF_RECORD_MMAP2 && strcmp((const char *)&at[8], "//anon") == 0 &&
                     at[2] == 3 * PAGE;
        if (type == PERF_RECORD_MMAP2 && strcmp((const char *)&at[8], program) == 0)
            start = at[1], bytes = at[2];
        samples += type == PERF_RECORD_SAMPLE && at[0] - start < bytes;
    }
    CHECK(execs == 1 && names == 1 && anonymous == 1);
    CHECK(counts[PERF_RECORD_FORK] == 1 && counts[PERF_RECORD_EXIT] == 1);
    CHECK_BETWEEN(samples, 3, 6);
}

int main(int argc, char **argv) {
    static const struct scene parts[] = {SCENE(name_fork_and_map), {0}};
    static const struct scene scenes[] = {
        SCENE(signals_each_overflow),
        SCENE(refresh_sets_a_limit),
        SCENE(signals_another_process),
        SCENE(cycles_overflow),
        SCENE(samples_have_their_fields),
        SCENE(full_ring_reports_its_loss),
        SCENE(events_share_a_ring),
        SCENE(frequency_is_kept),
        SCENE(poll_wakes_for_samples_and_the_end),
        SCENE(records_tell_of_tasks_and_mappings),
        {0},
    };
    return run_scenes(argc, argv, scenes, parts);
}
