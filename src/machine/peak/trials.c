#include "machine/peak/trials.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/caches.h"
#include "machine/clock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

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
int th_buffer_open(struct th_buffer *buffer, size_t bytes) {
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

void th_buffer_close(struct th_buffer *buffer) {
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
    int status = th_buffer_open(&buffer, BUFFER_BYTES);
    if (status < 0)
        return status;
    *rates = (struct th_rates){.measured_at = time(NULL), .was_busy = true};
    th_trials_cache_bytes(rates->bytes);
    for (int i = 0; i < ROUNDS; i++) {
        try_kernels(rates);
        try_reads(&buffer, rates);
        rates->was_busy &= th_trials_machine_is_busy();
    }
    th_buffer_close(&buffer);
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
