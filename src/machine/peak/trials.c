#include "machine/peak/trials.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/caches.h"
#include "machine/clock.h"
#include "machine/processes.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* ---- Allowed cores ---- */

#define CPU_FILE "%s/sys/devices/system/cpu/cpu%d/%s"

static uint64_t number_of(const char *root, int cpu, const char *file) {
    char text[32];
    th_read_text(text, sizeof text, CPU_FILE, root, cpu, file);
    return strtoull(text, NULL, 10);
}

static void add_all(struct th_cpus *to, const struct th_cpus *more) {
    CPU_OR_S(sizeof *to, to->sets, to->sets, more->sets);
}

/* Arm kernels rank cores by capacity. On x86-64 the faster kind has the higher clock rate. */
static void rank(const char *root, int cpu, uint64_t *top_capacity,
                 struct th_allowed_cores *allowed) {
    uint64_t capacity = number_of(root, cpu, "cpu_capacity");
    uint64_t khz = number_of(root, cpu, "cpufreq/cpuinfo_max_freq");
    if (capacity > *top_capacity || (capacity == *top_capacity && khz > allowed->top_khz)) {
        *top_capacity = capacity;
        allowed->top_khz = khz;
        allowed->fastest = (struct th_cpus){0};
    }
    if (capacity == *top_capacity && khz == allowed->top_khz)
        th_cpus_add(&allowed->fastest, cpu);
}

void th_allowed_cores_of(const char *root, const struct th_cpus *cpus,
                         struct th_allowed_cores *allowed) {
    *allowed = (struct th_allowed_cores){0};
    struct th_cpus seen = {0}, siblings;
    uint64_t top_capacity = 0;
    FOR_EACH_CPU (cpu, cpus) {
        rank(root, cpu, &top_capacity, allowed);
        if (th_cpus_have(&seen, cpu))
            continue;
        th_cpus_add(&allowed->cores, cpu);
        char list[128];
        if (th_read_text(list, sizeof list, CPU_FILE, root, cpu, "topology/thread_siblings_list") &&
            th_cpus_parse(list, &siblings) == 0)
            add_all(&seen, &siblings);
    }
}

void th_allowed_cores_find(struct th_allowed_cores *allowed) {
    struct th_cpus cpus = {0}, more;
    if (th_cpus_of_thread(0, &cpus) < 0)
        th_cpus_add(&cpus, 0);
    struct th_ids threads = {0};
    th_process_threads(getpid(), &threads);
    for (size_t i = 0; i < threads.count; i++)
        if (th_cpus_of_thread(threads.ids[i], &more) == 0)
            add_all(&cpus, &more);
    free(threads.ids);
    th_allowed_cores_of("", &cpus, allowed);
}

/* ---- One core ---- */

/* Memory to read, on the calling thread's node and in huge pages if it can be. */
struct th_buffer {
    void *mapping;
    char *start;
    size_t bytes;
};

#define HUGE_PAGE ((size_t)2 << 20)
#define BUFFER_BYTES ((size_t)16 << 20)

/* A trial is far longer than reading the clock, and short enough to fall between interrupts. Rounds
 * spread each rate's trials over the whole time, past a clock that is still speeding up. */
#define TRIAL_NS (100 * NS_PER_US)
enum { ROUNDS = 4 };

/* In each round: for each precision of the best kernel so far and of the others, and each cache. */
#define FAVOURITE_NS (10 * NS_PER_MS)
#define OUTSIDER_NS (2 * NS_PER_MS)
#define READ_NS (3 * NS_PER_MS)

static uint64_t now_ns(void) {
    return th_system_ns(CLOCK_MONOTONIC_RAW);
}

struct trial {
    const struct th_kernel *kernel;
    tallyho_precision precision;
    const char *start; /* with `bytes`, what to read */
    size_t bytes;
};

/* These two give the flops or bytes that they got through. */
static double compute(const struct trial *trial, uint64_t turns) {
    trial->kernel->compute[trial->precision](turns);
    return (double)turns * trial->kernel->flops_per_turn[trial->precision];
}

static double read_cached(const struct trial *trial, uint64_t turns) {
    void (*read_once)(const char *, size_t) = trial->kernel->read;
    const char *start = trial->start;
    size_t bytes = trial->bytes;
    for (uint64_t i = 0; i < turns; i++)
        read_once(start, bytes);
    return (double)turns * (double)bytes;
}

static double best_rate(double (*run)(const struct trial *, uint64_t), const struct trial *trial,
                        uint64_t ns) {
    enum { LEAST_TRIALS = 3 };
    double best = 0;
    uint64_t turns = 1, deadline = now_ns() + ns;
    for (unsigned trials = 0; trials < LEAST_TRIALS || now_ns() < deadline;) {
        uint64_t start = now_ns();
        double work = run(trial, turns);
        uint64_t elapsed = now_ns() - start;
        if (elapsed < TRIAL_NS) {
            turns *= 2;
            continue;
        }
        best = MAX(best, work / (double)elapsed);
        trials++;
    }
    return best;
}

static double time_kernel(const struct th_kernel *kernel, tallyho_precision precision,
                          uint64_t ns) {
    return best_rate(compute, &(struct trial){.kernel = kernel, .precision = precision}, ns);
}

static void try_kernel(const struct th_kernel *kernel, uint64_t ns, struct th_rates *rates) {
    for (tallyho_precision i = 0; (int)i < PRECISIONS; i++) {
        double gflops = time_kernel(kernel, i, ns);
        if (i == TALLYHO_PRECISION_DOUBLE && gflops > CLEARLY_FASTER * rates->gflops[i])
            snprintf(rates->kernel, sizeof rates->kernel, "%s", kernel->name);
        rates->gflops[i] = MAX(rates->gflops[i], gflops);
    }
}

/* The widest is not always the fastest: AVX-512 may have one pipe, and a lower clock rate. */
static void try_kernels(struct th_rates *rates) {
    const struct th_kernel *best = th_kernel_named(rates->kernel) ?: th_kernel_widest();
    try_kernel(best, FAVOURITE_NS, rates);
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++)
        if (kernel != best && kernel->is_usable())
            try_kernel(kernel, OUTSIDER_NS, rates);
}

void th_trials_raise_flops(struct th_rates *rates) {
    const struct th_kernel *best = th_kernel_named(rates->kernel);
    if (best && best != th_kernel_widest() && best->is_usable())
        try_kernel(best, OUTSIDER_NS, rates);
    try_kernel(th_kernel_widest(), OUTSIDER_NS, rates);
}

/* Evicting a small buffer costs far less than making one that no cache can hold. */
static double read_memory(const struct th_buffer *buffer) {
    const struct th_kernel *kernel = th_kernel_widest();
    double best = 0;
    for (int i = 0; i < 3; i++) {
        th_evict(buffer->start, buffer->bytes);
        uint64_t start = now_ns();
        kernel->read(buffer->start, buffer->bytes);
        uint64_t elapsed = now_ns() - start;
        best = MAX(best, (double)buffer->bytes / (double)MAX(elapsed, 1));
    }
    return best;
}

/* Well inside the level, and well beyond the one before, which would otherwise keep a part. */
static size_t bytes_to_read(const uint64_t *sizes, enum th_level level) {
    uint64_t bytes = sizes[level] / 2, inner = level > 0 ? sizes[level - 1] : 0;
    if (inner > 0)
        bytes = MAX(MIN(bytes, 8 * inner), 2 * inner);
    return roundup(MIN(bytes, BUFFER_BYTES), READ_UNIT);
}

static void try_reads(const struct th_buffer *buffer, struct th_rates *rates) {
    for (enum th_level level = 0; level < LEVELS; level++) {
        double gbs = 0;
        if (level == LEVEL_MEMORY)
            gbs = read_memory(buffer);
        else if (rates->bytes[level] > 0)
            gbs = best_rate(read_cached,
                            &(struct trial){.kernel = th_kernel_widest(),
                                            .start = buffer->start,
                                            .bytes = bytes_to_read(rates->bytes, level)},
                            READ_NS);
        rates->read_gbs[level] = MAX(rates->read_gbs[level], gbs);
    }
}

void th_trials_cache_bytes(uint64_t bytes[LEVELS]) {
    struct tr_geometry caches = th_machine_caches();
    bytes[LEVEL_L1D] = (uint64_t)caches.of[TR_L1D].lines * TR_LINE_BYTES;
    bytes[LEVEL_L2] = (uint64_t)caches.of[TR_L2].lines * TR_LINE_BYTES;
    bytes[LEVEL_LLC] = (uint64_t)caches.of[TR_LLC].lines * TR_LINE_BYTES;
    bytes[LEVEL_MEMORY] = 0;
}

/* Pages that are never written, or are all alike, may be one page. */
static int buffer_open(struct th_buffer *buffer, size_t bytes) {
    void *mapping =
        mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *buffer = (struct th_buffer){0};
    if (mapping == MAP_FAILED)
        return FAIL(ENOMEM, "there is no memory to measure it with; run `tallyho doctor` once");
    *buffer = (struct th_buffer){mapping, (char *)mapping + -(uintptr_t)mapping % HUGE_PAGE, bytes};
    madvise(buffer->start, bytes, MADV_HUGEPAGE);
    for (size_t offset = 0; offset < bytes; offset += TR_PAGE_BYTES)
        *(size_t *)(buffer->start + offset) = ~offset;
    return 0;
}

static void buffer_close(struct th_buffer *buffer) {
    if (buffer->mapping)
        munmap(buffer->mapping, buffer->bytes + HUGE_PAGE);
}

/* The fourth field is "runnable/all". */
bool th_trials_machine_is_busy(void) {
    char text[128];
    long runnable = 0;
    th_read_text(text, sizeof text, "/proc/loadavg");
    sscanf(text, "%*s %*s %*s %ld", &runnable);
    return 4 * (runnable - 1) >= sysconf(_SC_NPROCESSORS_ONLN);
}

static int run_rounds(struct th_rates *rates) {
    struct th_buffer buffer;
    int status = buffer_open(&buffer, BUFFER_BYTES);
    if (status < 0)
        return status;
    *rates = (struct th_rates){.measured_at = time(NULL), .was_busy = true};
    th_trials_cache_bytes(rates->bytes);
    for (int i = 0; i < ROUNDS; i++) {
        try_kernels(rates);
        try_reads(&buffer, rates);
        rates->was_busy &= th_trials_machine_is_busy();
    }
    buffer_close(&buffer);
    return 0;
}

int th_trials_run(const struct th_allowed_cores *allowed, struct th_rates *rates) {
    struct th_cpus before;
    bool has_moved = th_cpus_of_thread(0, &before) == 0 &&
                     !CPU_EQUAL_S(sizeof before, before.sets, allowed->fastest.sets) &&
                     th_cpus_bind(0, &allowed->fastest) == 0;
    int status = run_rounds(rates);
    if (has_moved)
        th_cpus_bind(0, &before);
    return status;
}

/* ---- All cores ---- */

enum { MOST_ROUNDS = 24 };
#define TEAM_NS (60 * NS_PER_MS)
#define MIB ((size_t)1 << 20)

struct team {
    unsigned size;
    size_t bytes_each;
    uint64_t deadline;
    unsigned arrivals, last_round;
    bool has_failed;
};

struct member {
    struct team *team;
    pthread_t thread;
    int cpu;
    uint64_t start_ns[MOST_ROUNDS], end_ns[MOST_ROUNDS];
};

/* Waking from a sleep would take as long as a round. */
static bool meet(struct team *team, unsigned *meetings) {
    unsigned all = ++*meetings * team->size;
    __atomic_add_fetch(&team->arrivals, 1, __ATOMIC_ACQ_REL);
    while (ACQUIRE(team->arrivals) < all && !LOAD(team->has_failed))
        continue;
    return !LOAD(team->has_failed);
}

static void *take_part(void *argument) {
    struct member *member = argument;
    struct team *team = member->team;
    const struct th_kernel *kernel = th_kernel_widest();
    struct th_buffer buffer = {0};
    if (th_cpus_move_to(member->cpu) < 0 || buffer_open(&buffer, team->bytes_each) < 0)
        STORE(team->has_failed, true);
    unsigned meetings = 0;
    for (unsigned round = 0; meet(team, &meetings) && round <= LOAD(team->last_round); round++) {
        th_evict(buffer.start, buffer.bytes);
        meet(team, &meetings);
        member->start_ns[round] = th_system_ns(CLOCK_MONOTONIC_RAW);
        kernel->read(buffer.start, buffer.bytes);
        member->end_ns[round] = th_system_ns(CLOCK_MONOTONIC_RAW);
        if (member->end_ns[round] > team->deadline && round > 0)
            STORE(team->last_round, round);
    }
    buffer_close(&buffer);
    return NULL;
}

/* From the first start to the last end, so that members who took turns do not seem to overlap. */
static double best_round(const struct team *team, const struct member *members) {
    double best = 0;
    for (unsigned round = 0; round <= team->last_round; round++) {
        uint64_t start = UINT64_MAX, end = 0;
        for (unsigned i = 0; i < team->size; i++) {
            start = MIN(start, members[i].start_ns[round]);
            end = MAX(end, members[i].end_ns[round]);
        }
        best = MAX(best, (double)team->bytes_each * team->size / (double)MAX(end - start, 1));
    }
    return best;
}

/* With every signal blocked, so that they take none that are meant for the caller. */
static unsigned start_members(struct team *team, struct member *members,
                              const struct th_cpus *cores) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    unsigned started = 0;
    FOR_EACH_CPU (cpu, cores) {
        struct member *member = &members[started];
        *member = (struct member){.team = team, .cpu = cpu};
        if (pthread_create(&member->thread, NULL, take_part, member) != 0) {
            STORE(team->has_failed, true);
            break;
        }
        started++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

void th_team_run(const struct th_allowed_cores *allowed, struct th_rates *rates) {
    unsigned size = (unsigned)th_cpus_count(&allowed->cores);
    struct member *members = size > 1 ? calloc(size, sizeof *members) : NULL;
    if (!members)
        return;
    struct team team = {.size = size,
                        .bytes_each = MIN(MAX(128 / size, 2), 16) * MIB,
                        .deadline = th_system_ns(CLOCK_MONOTONIC_RAW) + TEAM_NS,
                        .last_round = MOST_ROUNDS - 1};
    for (unsigned i = start_members(&team, members, &allowed->cores); i-- > 0;)
        pthread_join(members[i].thread, NULL);
    /* Well under one core's rate, they never all ran at once, and the figure says nothing. */
    double gbs = team.has_failed ? 0 : best_round(&team, members);
    rates->tried_cores = size;
    if (gbs > 0.95 * rates->read_gbs[LEVEL_MEMORY]) {
        rates->team_cores = size;
        rates->team_gbs = MAX(gbs, rates->read_gbs[LEVEL_MEMORY]);
    }
    free(members);
}
