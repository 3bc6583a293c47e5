#include "count/sources/perf/counter.h"

#include "base/error.h"
#include "base/files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

/* ---- Counters ---- */

enum { PMU_TYPE_SHIFT = 32 };

struct perf_event_attr th_perf_attributes(const struct th_perf_counter *counter) {
    struct perf_event_attr attributes = {
        .size = sizeof attributes,
        .type = counter->code.type,
        .config = counter->code.config[0],
        .config1 = counter->code.config[1],
        .config2 = counter->code.config[2],
        .read_format = PERF_FORMAT_GROUP | PERF_FORMAT_ID | PERF_FORMAT_TOTAL_TIME_ENABLED |
                       PERF_FORMAT_TOTAL_TIME_RUNNING,
        .exclude_user = !(counter->modes & MODE_USER),
        .exclude_kernel = !(counter->modes & MODE_KERNEL),
        .exclude_hv = !(counter->modes & MODE_KERNEL),
        .exclude_guest = counter->pmu != NULL, /* Apple's cores insist */
    };
    /* A hybrid CPU must be told which PMU is meant. Older kernels refuse to be told otherwise. */
    if (counter->pmu && th_pmus()->count > 1) {
        if (attributes.type == PERF_TYPE_HARDWARE || attributes.type == PERF_TYPE_HW_CACHE)
            attributes.config |= (uint64_t)counter->pmu->type << PMU_TYPE_SHIFT;
        else
            attributes.type = counter->pmu->type;
    }
    return attributes;
}

bool th_perf_same_counter(const struct th_perf_counter *a, const struct th_perf_counter *b) {
    return a->code.type == b->code.type && a->modes == b->modes && a->pmu == b->pmu &&
           memcmp(a->code.config, b->code.config, sizeof a->code.config) == 0;
}

bool th_pmu_allowed_cpus(const struct th_pmu *pmu, cpu_set_t *cpus) {
    if (sched_getaffinity(0, sizeof *cpus, cpus) != 0)
        *cpus = pmu->cpus;
    CPU_AND(cpus, cpus, &pmu->cpus);
    return CPU_COUNT(cpus) > 0;
}

/* ---- Refusals ---- */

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

/* ---- Attaching ---- */

static int list_threads(pid_t root, struct th_ids *threads) {
    struct th_ids tree = {0}, self = {(pid_t[]){getpid()}, 1};
    int status = th_process_tree(root, &self, &tree);
    for (size_t i = 0; i < tree.count; i++)
        th_process_threads(tree.ids[i], threads);
    free(tree.ids);
    return status;
}

static bool has_newcomer(const struct th_ids *before, const struct th_ids *after) {
    for (size_t i = 0; i < after->count; i++)
        if (!th_ids_contain(before, after->ids[i]))
            return true;
    return false;
}

/* A thread born while we attach may or may not have inherited the events, so then we start over. */
static int attach_to_tree(pid_t root, th_task_opener *open, void *context) {
    int status = 1;
    for (int tries = 0; tries < 8 && status == 1; tries++) {
        struct th_ids before = {0}, after = {0};
        status = list_threads(root, &before)
                     ?: open(context, &before)
                     ?: list_threads(root, &after)
                     ?: has_newcomer(&before, &after);
        free(before.ids);
        free(after.ids);
    }
    return status;
}

int th_attach(const struct th_target *target, th_task_opener *open, void *context) {
    if (target->kind == TARGET_PROCESS)
        return attach_to_tree(target->pid, open, context);
    pid_t task = target->kind == TARGET_THREAD ? 0 : target->pid;
    return open(context, &(struct th_ids){&task, 1});
}
