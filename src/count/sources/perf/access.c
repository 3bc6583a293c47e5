#include "count/sources/perf/access.h"

#include "base/error.h"
#include "base/files.h"

#include <sys/prctl.h>

long th_perf_paranoid(void) {
    return th_read_number("/proc/sys/kernel/perf_event_paranoid", PARANOID_UNKNOWN);
}

int th_perf_fail_no_pmu(void) {
    if (th_cpu_is_virtual())
        return FAIL(ENODEV,
                    "the hypervisor gives this machine no hardware counters (PMU); turn on "
                    "its virtual PMU (QEMU: -cpu host,pmu=on), or use a bare-metal machine");
    return FAIL(ENODEV,
                "the kernel found no hardware counters (PMU); in a virtual machine, turn on "
                "its virtual PMU (QEMU: -cpu host,pmu=on), else see `dmesg | grep -i pmu`");
}

/* Filters answer EPERM or ENOSYS, where the kernel's own checks answer EACCES. */
static bool is_filtered(int code) {
    return (code == EPERM || code == ENOSYS) && prctl(PR_GET_SECCOMP) > 0;
}

static int fail_denied(int code, const struct th_perf_counter *counter, pid_t task) {
    long paranoid = th_perf_paranoid(), needed = counter->modes & MODE_KERNEL ? 1 : 2;
    if (paranoid > needed)
        return FAIL(code,
                    "kernel.perf_event_paranoid is %ld, which forbids %s; allow it with "
                    "`sudo sysctl kernel.perf_event_paranoid=%ld`",
                    paranoid, needed == 1 ? "counting in the kernel" : "counting", needed);
    if (task)
        return FAIL(code, "no permission to count process %d; run tallyho as its owner, or as root",
                    task);
    return FAIL(code, "a security policy such as SELinux or AppArmor denies perf_event_open; "
                      "the audit log names the rule");
}

int th_perf_fail_open(int code, const struct th_perf_counter *counter, pid_t task) {
    if (is_filtered(code))
        return FAIL(code, "a seccomp filter blocks perf_event_open; allow it (Docker: --cap-add "
                          "PERFMON, systemd: SystemCallFilter=perf_event_open)");
    switch (code) {
    case EACCES:
    case EPERM:
        return fail_denied(code, counter, task);
    case ENOSYS:
        return FAIL(code, "this kernel or emulator has no perf_event_open; "
                          "use a kernel built with CONFIG_PERF_EVENTS");
    case EMFILE:
        return FAIL(code, "too many open files for one more counter; raise `ulimit -n`");
    case EBUSY:
        return FAIL(code, "another program holds the PMU for itself; stop that program");
    case ENOENT:
    case EINVAL:
    case ENODEV:
    case EOPNOTSUPP:
        return FAIL(code, "the kernel cannot count this event for a program on this CPU; "
                          "`tallyho list` shows those that it can");
    default:
        return FAIL(code, "perf_event_open failed: %s; see perf_event_open(2) and dmesg",
                    th_error_words(code));
    }
}

const char *th_perf_user_read_remedy(void) {
    if (th_read_number("/proc/sys/kernel/perf_user_access", 1) == 0)
        return "`sudo sysctl kernel.perf_user_access=1`";
    if (th_read_number(PMU_FOLDER "/cpu/rdpmc", 1) == 0)
        return "`echo 1 | sudo tee " PMU_FOLDER "/cpu/rdpmc`";
    if (th_read_number(PMU_FOLDER "/cpu_core/rdpmc", 1) == 0)
        return "`echo 1 | sudo tee " PMU_FOLDER "/cpu_core/rdpmc`";
    return NULL;
}
