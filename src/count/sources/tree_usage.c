#include "count/sources/tree_usage.h"

#include "base/files.h"
#include "machine/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { STATUS_BYTES = 16384 };

struct th_thread_switches {
    pid_t tid;
    uint64_t switches;
};

static int by_tid(const void *a, const void *b) {
    return ((const struct th_thread_switches *)a)->tid -
           ((const struct th_thread_switches *)b)->tid;
}

static void add_process(pid_t pid, uint64_t *usage) {
    struct th_process process;
    clockid_t clock;
    if (!th_process_read(pid, &process) || clock_getcpuclockid(pid, &clock) != 0)
        return;
    usage[QUANTITY_CPU_TIME] += th_system_ns(clock) + process.children_cpu_ns;
    usage[QUANTITY_USER_TIME] += process.user_ns;
    usage[QUANTITY_SYSTEM_TIME] += process.system_ns;
    usage[QUANTITY_MINOR_FAULTS] += process.minor_faults;
    usage[QUANTITY_MAJOR_FAULTS] += process.major_faults;
    usage[QUANTITY_PAGE_FAULTS] += process.minor_faults + process.major_faults;
}

/* Adds what the threads' status files have, and notes each one's switches in `seen`. */
static size_t add_threads(const struct th_ids *threads, struct th_thread_switches *seen,
                          uint64_t *usage) {
    size_t count = 0;
    for (size_t i = 0; i < threads->count; i++) {
        char status[STATUS_BYTES];
        if (!th_read_text(status, sizeof status, "/proc/%d/status", threads->ids[i]))
            continue;
        uint64_t switches = th_status_field(status, "voluntary_ctxt_switches") +
                            th_status_field(status, "nonvoluntary_ctxt_switches");
        uint64_t peak_bytes = th_status_field(status, "VmHWM") * 1024;
        usage[QUANTITY_CONTEXT_SWITCHES] += switches;
        usage[QUANTITY_MAX_RSS] = MAX(usage[QUANTITY_MAX_RSS], peak_bytes);
        seen[count++] = (struct th_thread_switches){threads->ids[i], switches};
    }
    return count;
}

static void remember(struct th_switch_memory *memory, struct th_thread_switches *seen,
                     size_t count) {
    qsort(seen, count, sizeof *seen, by_tid);
    for (size_t i = 0; i < memory->count; i++)
        if (!bsearch(&memory->threads[i], seen, count, sizeof *seen, by_tid))
            memory->departed += memory->threads[i].switches;
    free(memory->threads);
    memory->threads = seen;
    memory->count = count;
}

void th_tree_usage_add(const pid_t *processes, size_t count, struct th_switch_memory *memory,
                       uint64_t usage[QUANTITY_COUNT]) {
    /* Parents come first, so a child that is reaped meanwhile is missed for one reading and is
     * never counted twice. */
    struct th_ids threads = {0};
    for (size_t i = 0; i < count; i++) {
        add_process(processes[i], usage);
        th_process_threads(processes[i], &threads);
    }
    struct th_thread_switches *seen = calloc(threads.count + 1, sizeof *seen);
    if (seen)
        remember(memory, seen, add_threads(&threads, seen, usage));
    free(threads.ids);
}

/* Only the files under task/ are about the one thread. Its name may have a ')' of its own. */
bool th_sibling_usage(pid_t tid, uint64_t usage[QUANTITY_COUNT]) {
    char text[STATUS_BYTES];
    uint64_t minor, major, user, system, tick_ns = NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK);
    if (!th_read_text(text, sizeof text, "/proc/self/task/%d/stat", tid) ||
        sscanf(strrchr(text, ')') ?: "",
               ") %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %*s %" SCNu64 " %*s %" SCNu64 " %" SCNu64,
               &minor, &major, &user, &system) != 4 ||
        !th_read_text(text, sizeof text, "/proc/self/task/%d/status", tid))
        return false;
    usage[QUANTITY_USER_TIME] = user * tick_ns;
    usage[QUANTITY_SYSTEM_TIME] = system * tick_ns;
    usage[QUANTITY_MINOR_FAULTS] = minor;
    usage[QUANTITY_MAJOR_FAULTS] = major;
    usage[QUANTITY_PAGE_FAULTS] = minor + major;
    usage[QUANTITY_CONTEXT_SWITCHES] = th_status_field(text, "voluntary_ctxt_switches") +
                                       th_status_field(text, "nonvoluntary_ctxt_switches");
    usage[QUANTITY_MAX_RSS] = th_status_field(text, "VmHWM") * 1024;
    return true;
}
