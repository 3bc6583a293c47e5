/* What translation costs in time, memory and page faults, for the host to take out of its figures.
 *
 * Time in the engine is read from the processor's clock, and added instructions are counted along
 * with their blocks. Our pages are counted with mincore() when the program's memory may have
 * peaked, and again before it exits. */
#include "core/overhead.h"

#include "core/sandbox.h"
#include "core/support.h"
#include "task_times.h"

#include <fcntl.h>
#include <sys/resource.h>

/* --- Time ------------------------------------------------------------------------------------- */

static bool has_clock(void) {
    return engine.counts_overhead &&
           !__atomic_load_n(&engine.control->is_untimed, __ATOMIC_RELAXED);
}

void overhead_start_clock(struct thread *thread) {
    if (!thread->entered_at && has_clock())
        thread->entered_at = read_ticks();
}

/* The ways in and out are not timed. They save the registers, and may mask signals. */
void overhead_stop_clock(struct thread *thread) {
    enum { LONG_TICKS = 500000, PASSAGE_TICKS = 200, MASKING_TICKS = 600 };
    if (thread->entered_at && has_clock()) {
        int64_t ticks = (int64_t)(read_ticks() - thread->entered_at);
        struct tr_context *context = context_of(thread);
        context->engine_ticks += (uint64_t)MIN(MAX(ticks, 0), LONG_TICKS) + PASSAGE_TICKS +
                                 (thread->is_masked ? MASKING_TICKS : 0);
        context->stalled_ticks += (uint64_t)MAX(ticks - LONG_TICKS, 0);
    }
    thread->entered_at = 0;
}

/* --- Memory and faults ------------------------------------------------------------------------ */

/* The kernel maps up to so many pages of a file in one fault. */
enum { GROUP_PAGES = 16 };

/* Our pages that are in memory. */
struct page_counts {
    long pagemap; /* a descriptor, or negative if `exclusive` is not wanted */
    uint64_t pages, groups;
    uint64_t exclusive; /* those that no other process maps */
};

static struct {
    long process; /* 0 in the library */
    bool is_forked, has_forked, is_settled;
    uint64_t watched_faults; /* once it has forked: ours until then, and those seen since */
    uint64_t given_pages;    /* that were there at the start, for no fault of this process's */
    uint64_t unmapped_pages, reported_faults;
    uint64_t spared_faults;                /* by huge pages */
    uint64_t peak_bytes;                   /* the program's */
    uint64_t kernels_peak, outdated_bytes; /* its latest, and that from when we last shrank */
    struct rusage when_peaked;             /* as of the last look at that */
} account;

static uint64_t count_exclusive(long pagemap, uint64_t address, size_t pages) {
    enum { EXCLUSIVE_BIT = 56 };
    uint64_t entries[GROUP_PAGES] = {0}, count = 0;
    KERNEL(pread64, pagemap, entries, pages * sizeof *entries,
           address / PAGE_BYTES * sizeof *entries);
    for (size_t i = 0; i < pages; i++)
        count += entries[i] >> EXCLUSIVE_BIT & 1;
    return count;
}

/* mincore() fills in its vector as far as the first hole. Returns false if it is forbidden. */
static bool count_range(struct page_counts *page_counts, uint64_t start, uint64_t end) {
    enum { STEP_PAGES = 2048 };
    const uint64_t low_bits = UINT64_MAX / 255;
    for (; start < end; start += (uint64_t)STEP_PAGES * PAGE_BYTES) {
        uint64_t vector[STEP_PAGES / 8] = {0};
        size_t pages = MIN(STEP_PAGES, howmany(end - start, PAGE_BYTES));
        if (KERNEL(mincore, start, pages * PAGE_BYTES, vector) == -ENOSYS)
            return false;
        for (size_t i = 0; i < pages; i += GROUP_PAGES) {
            uint64_t bytes = (vector[i / 8] & low_bits) + (vector[i / 8 + 1] & low_bits);
            page_counts->pages += bytes * low_bits >> 56; /* their sum */
            page_counts->groups += bytes != 0;
            if (bytes && page_counts->pagemap >= 0)
                page_counts->exclusive += count_exclusive(
                    page_counts->pagemap, start + i * PAGE_BYTES, MIN(GROUP_PAGES, pages - i));
        }
    }
    return true;
}

struct residency {
    struct page_counts private, shared;
};

static bool count_mapping(const struct maps_line *line, void *user_data) {
    struct residency *residency = user_data;
    return !is_our_mapping(line->range) ||
           count_range(line->is_shared ? &residency->shared : &residency->private,
                       line->range.start, line->range.end);
}

static bool measure_residency(struct residency *residency, long pagemap) {
    *residency = (struct residency){.private.pagemap = pagemap, .shared.pagemap = -1};
    return maps_read(count_mapping, residency) && residency->private.pages > 0;
}

/* The lines are "NAME:   NUMBER kB". */
static uint64_t status_bytes(const char *text, const char *name, size_t length) {
    for (size_t matched = 0; *text && matched < length; text++)
        matched = *text == name[matched] ? matched + 1 : 0;
    while (*text == ' ' || *text == '\t')
        text++;
    return decimal_at(text) * 1024;
}

#define STATUS_BYTES(text, name) status_bytes(text, name, sizeof(name) - 1)

/* getrusage()'s peak will not do, as it survives exec. Nor will one that has stood since before we
 * shrank, within the error of the kernel's counters, so then the present size stands in. For the
 * control segment, mincore() also counts pages that only other processes map, so this trims
 * `residency`. */
static bool note_peak(struct residency *residency) {
    enum { ERROR_BYTES = 1 << 20 };
    char text[2048] = {0};
    if (!tr_read_at(AT_FDCWD, "/proc/thread-self/status", text, sizeof text - 1))
        return false;
    uint64_t peak = account.kernels_peak = STATUS_BYTES(text, "\nVmHWM:");
    if (account.outdated_bytes && peak <= account.outdated_bytes + ERROR_BYTES)
        peak = STATUS_BYTES(text, "\nVmRSS:");
    struct page_counts *shared = &residency->shared;
    shared->pages = MIN(shared->pages, STATUS_BYTES(text, "\nRssShmem:") / PAGE_BYTES);
    shared->groups = MIN(shared->groups, shared->pages / 2);
    uint64_t ours = (residency->private.pages + shared->pages) * PAGE_BYTES;
    account.peak_bytes = MAX(account.peak_bytes, peak - MIN(peak, ours));
    return peak > 0;
}

void footprint_start(void) {
    struct page_counts written = {.pagemap = -1}; /* by the host */
    count_range(&written, TR_IMAGE_ADDRESS, TR_CONTROL_ADDRESS);
    count_range(&written, TR_CONTROL_ADDRESS, TR_CONTROL_ADDRESS + TR_PRIVATE_BYTES);
    account.given_pages = written.pages;
    account.process = KERNEL(getpid, 0);
}

void footprint_note_fork(void) {
    if (account.process)
        account = (typeof(account)){.process = KERNEL(getpid, 0), .is_forked = true};
}

void footprint_note_unmapping(void *start, size_t bytes) {
    struct page_counts page_counts = {.pagemap = -1};
    if (account.process && !account.is_forked &&
        count_range(&page_counts, (uint64_t)start, (uint64_t)start + bytes))
        __atomic_add_fetch(&account.unmapped_pages, page_counts.pages, __ATOMIC_RELAXED);
}

long footprint_count_faults(void) {
    struct rusage usage = {0};
    return KERNEL(getrusage, RUSAGE_THREAD, &usage) ?: usage.ru_minflt;
}

void footprint_note_huge(size_t pages) {
    __atomic_add_fetch(&account.spared_faults, pages - 1, __ATOMIC_RELAXED);
}

static bool may_release_much(const struct syscall *call) {
    enum { MUCH_BYTES = 128 << 10 };
    return call->number == SYS_brk || call->number == SYS_shmdt ||
           (call->args[1] >= MUCH_BYTES &&
            (call->number == SYS_munmap || call->number == SYS_madvise ||
             call->number == SYS_mremap || (call->number == SYS_mmap && call->args[0])));
}

/* We may grow after the program has shrunk, and our later size is no part of its peak. The looks
 * get rarer as the process grows. Faults stand in while a peak from before exec hides this one. */
void footprint_note_call(const struct syscall *call) {
    enum { LEAST_FAULTS = 1000 };
    const struct rusage *last = &account.when_peaked;
    struct rusage now = {0};
    struct residency residency;
    if (!account.process || !may_release_much(call) || KERNEL(getrusage, RUSAGE_SELF, &now) != 0)
        return;
    if (now.ru_minflt < last->ru_minflt + LEAST_FAULTS + last->ru_minflt / 16 &&
        now.ru_maxrss < MAX(last->ru_maxrss + last->ru_maxrss / 16, 8 << 10))
        return;
    account.when_peaked = now;
    if (measure_residency(&residency, -1))
        note_peak(&residency);
}

void footprint_note_shrinking(size_t bytes) {
    enum { MUCH_BYTES = 512 << 10 };
    struct residency residency;
    if (account.process && bytes >= MUCH_BYTES && measure_residency(&residency, -1) &&
        note_peak(&residency))
        account.outdated_bytes = account.kernels_peak;
}

/* Each small private page has cost a fault. After a fork, only those have that parent and child no
 * longer share, which tells nothing once they do not even share our code. */
static uint64_t count_faults(const struct residency *residency) {
    const struct page_counts *private = &residency->private;
    uint64_t touched = private->pages + __atomic_load_n(&account.unmapped_pages, __ATOMIC_RELAXED);
    if (account.is_forked)
        touched = count_exclusive(private->pagemap, TR_IMAGE_ADDRESS, 1) ? 0 : private->exclusive;
    uint64_t spared =
        account.given_pages + __atomic_load_n(&account.spared_faults, __ATOMIC_RELAXED);
    return residency->shared.groups + touched - MIN(touched, spared);
}

/* Returns whether it could. */
static bool measure_faults(uint64_t *faults) {
    long pagemap =
        account.is_forked ? KERNEL(open, "/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC) : -1;
    struct residency residency;
    bool is_measured = measure_residency(&residency, pagemap) && note_peak(&residency);
    if (is_measured)
        *faults = count_faults(&residency);
    if (pagemap >= 0)
        KERNEL(close, pagemap);
    return is_measured;
}

void footprint_prepare_fork(void) {
    if (account.process && !account.has_forked)
        account.has_forked = measure_faults(&account.watched_faults);
}

long footprint_watch(void) {
    return account.has_forked ? footprint_count_faults() : -1;
}

void footprint_unwatch(long before) {
    if (before >= 0)
        account.watched_faults += (uint64_t)MAX(footprint_count_faults() - before, 0);
}

static void report(uint64_t faults) {
    struct tr_footprint *total = &engine.control->footprint;
    uint64_t peak = __atomic_load_n(&total->peak_bytes, __ATOMIC_RELAXED);
    while (peak < account.peak_bytes &&
           !__atomic_compare_exchange_n(&total->peak_bytes, &peak, account.peak_bytes, true,
                                        __ATOMIC_RELAXED, __ATOMIC_RELAXED))
        continue;
    __atomic_add_fetch(&total->faults, faults, __ATOMIC_RELAXED);
    __atomic_add_fetch(&total->settled, 1, __ATOMIC_RELAXED);
    account.reported_faults = faults;
    account.is_settled = true;
}

/* A child of vfork leaves the account to its parent, whose memory it has. */
void footprint_settle(void) {
    uint64_t faults;
    if (account.process && !account.is_settled && account.process == KERNEL(getpid, 0) &&
        measure_faults(&faults))
        report(MAX(faults, account.watched_faults));
}

void footprint_reopen(void) {
    if (!account.is_settled || account.process != KERNEL(getpid, 0))
        return;
    __atomic_sub_fetch(&engine.control->footprint.faults, account.reported_faults,
                       __ATOMIC_RELAXED);
    __atomic_sub_fetch(&engine.control->footprint.settled, 1, __ATOMIC_RELAXED);
    account.is_settled = false;
}
