#include "regions/measurer.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/conditions/tasks.h"
#include "machine/peak/peak.h"
#include "machine/processes.h"
#include "regions/process.h"
#include "regions/shared_store.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NOT_NOW(when) FAIL(EBUSY, "it is not measured " when "; run `tallyho doctor` once")

static bool is_forked(void) {
    enum { PF_FORKNOEXEC = 0x40 };
    return th_task_field(getpid(), STAT_FLAGS) & PF_FORKNOEXEC;
}

/* As under `tallyho profile`, which would take the kernels for the program's. */
static bool is_being_measured(void) {
    struct th_process ancestor = {.parent = getppid()};
    while (ancestor.parent > 0 && th_process_read(ancestor.parent, &ancestor))
        if (strcmp(ancestor.name, HOST_PROCESS_NAME) == 0)
            return true;
    return false;
}

/* Waits on a futex with no time limit, as the idle threads of a pool do. */
static bool is_parked(pid_t thread) {
    char text[256];
    long call;
    uint64_t operation, timeout;
    th_read_text(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    if (sscanf(text, "%ld %*x %" SCNx64 " %*x %" SCNx64, &call, &operation, &timeout) != 3)
        return false;
    operation &= FUTEX_CMD_MASK & INT_MAX;
    return call == SYS_futex && !timeout &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

static bool are_others_parked(void) {
    struct th_ids threads = {0};
    th_process_threads(getpid(), &threads);
    bool are_parked = threads.count > 0;
    for (size_t i = 0; are_parked && i < threads.count; i++)
        are_parked = threads.ids[i] == gettid() || is_parked(threads.ids[i]);
    free(threads.ids);
    return are_parked;
}

/* The program's destructors have run. A thread that went on while we held up the exit could crash
 * on what they freed. A pool's threads spin for a moment before they park. */
static bool is_alone(void) {
    for (int naps = 0; !are_others_parked(); naps++) {
        if (naps == 10)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    return true;
}

static int measurer_in_program(const struct th_process_log *log) {
    if (!LOAD(log->ended_at))
        return NOT_NOW("until the program exits");
    if (is_forked())
        return NOT_NOW("in a forked child");
    if (is_being_measured())
        return NOT_NOW("in a program that tallyho is measuring");
    return is_alone() ? MEASURER_GUEST : NOT_NOW("while other threads of the program run");
}

static int measurer_in_tool(const struct th_snapshot *snapshot) {
    pid_t last = 0;
    for (size_t i = 0; i < snapshot->count; i++) {
        pid_t pid = (pid_t)snapshot->parts[i].thread->pid;
        struct th_process process;
        if (pid != last && th_process_read(pid, &process) && process.state != 'Z')
            return NOT_NOW("while a process with regions still runs");
        last = pid;
    }
    return is_being_measured() ? NOT_NOW("in a program that tallyho is measuring") : MEASURER_TOOL;
}

/* The tool has no regions of its own. */
int th_choose_measurer(const struct th_snapshot *snapshot) {
    const struct th_process_log *log = th_process_log();
    if (snapshot->is_detail)
        return NOT_NOW("twice for one result");
    return log ? measurer_in_program(log) : measurer_in_tool(snapshot);
}
