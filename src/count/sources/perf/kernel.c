#include "count/sources/perf/kernel.h"

#include "base/files.h"
#include "base/process.h"
#include "machine/processes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Our descriptors stay out of the program's way: it gets the numbers that it would get alone, and
 * if it closes ours, its next files do not take their numbers and get read by us. */
enum { LOWEST_DESCRIPTOR = 256 };

/* A seccomp filter may kill whoever makes the call, so a throwaway child goes first. It has SIGSYS
 * blocked, which then kills past any handler, and it leaves no core file. */
static bool call_is_fatal(void) {
    pid_t child = th_fork_hidden();
    if (child == 0) {
        syscall(SYS_prctl, PR_SET_DUMPABLE, 0);
        syscall(SYS_perf_event_open, NULL, 0, -1, -1, 0);
        syscall(SYS_exit_group, 0);
    }
    return child > 0 && th_child_reap(child).signal_number != 0;
}

/* Before Linux 5.9 the kernel does not say, and this gives 0. */
static uint64_t count_filters(void) {
    char status[4096];
    th_read_text(status, sizeof status, "/proc/thread-self/status");
    return th_status_field(status, "Seccomp_filters");
}

/* A program may add a filter to its container's, so a verdict holds for one number of filters. */
static bool is_forbidden(void) {
    static uint64_t harmless_filters = UINT64_MAX, fatal_filters = UINT64_MAX;
    if (prctl(PR_GET_SECCOMP) <= 0)
        return false;
    uint64_t filters = count_filters();
    if (filters == LOAD(fatal_filters))
        return true;
    if (filters == LOAD(harmless_filters))
        return false;
    bool is_fatal = call_is_fatal();
    STORE(*(is_fatal ? &fatal_filters : &harmless_filters), filters);
    return is_fatal;
}

static int open_event(struct perf_event_attr *attributes, pid_t task, int cpu, int leader) {
    if (is_forbidden())
        return -EPERM;
    int low =
        (int)syscall(SYS_perf_event_open, attributes, task, cpu, leader, PERF_FLAG_FD_CLOEXEC);
    if (low < 0)
        return -errno;
    int high = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_DESCRIPTOR);
    if (high < 0)
        return low;
    close(low);
    return high;
}

int th_perf_open(struct perf_event_attr *attributes, pid_t task, int leader) {
    return open_event(attributes, task, -1, leader);
}

int th_perf_open_sampling(struct perf_event_attr *attributes, pid_t task, int cpu) {
    return open_event(attributes, task, cpu, -1);
}

/* Not read(), at which a thread could be cancelled in the middle of a probe. */
ssize_t th_perf_read(int descriptor, void *buffer, size_t size) {
    ssize_t length = syscall(SYS_read, descriptor, buffer, size);
    return length < 0 ? -errno : length;
}

int th_perf_enable(int descriptor, bool enabled) {
    unsigned long request = enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE;
    return ioctl(descriptor, request, 0) == 0 ? 0 : -errno;
}

uint64_t th_perf_id(int descriptor) {
    uint64_t id = 0;
    return ioctl(descriptor, PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

void th_perf_close(int descriptor) {
    close(descriptor);
}

const struct perf_event_mmap_page *th_perf_map(int descriptor) {
    void *page = mmap(NULL, (size_t)getpagesize(), PROT_READ, MAP_SHARED, descriptor, 0);
    return page == MAP_FAILED ? NULL : page;
}

void th_perf_unmap(const struct perf_event_mmap_page *page) {
    munmap((void *)page, (size_t)getpagesize());
}

/* Being writable tells the kernel not to overwrite what we have yet to read. */
struct perf_event_mmap_page *th_perf_map_ring(int descriptor, size_t bytes) {
    void *page = mmap(NULL, (size_t)getpagesize() + bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
                      descriptor, 0);
    return page == MAP_FAILED ? NULL : page;
}

void th_perf_unmap_ring(struct perf_event_mmap_page *page, size_t bytes) {
    munmap(page, (size_t)getpagesize() + bytes);
}

int th_perf_share_ring(int descriptor, int owner) {
    return ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, owner) == 0 ? 0 : -errno;
}
