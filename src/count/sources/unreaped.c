#include "count/sources/unreaped.h"

#include "base/files.h"
#include "base/process.h"
#include "base/rows.h"
#include "count/sources/perf/kernel.h"
#include "machine/clock.h"
#include "machine/processes.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A live process, with its own figures at the last poll. */
struct polled_process {
    pid_t pid;
    uint64_t usage[QUANTITY_COUNT];
};

struct th_unreaped {
    pid_t command;

    int counters[QUANTITY_COUNT]; /* descriptors, or -1 */
    bool counts_kernel_mode;
    uint64_t counted[QUANTITY_COUNT];

    struct polled_process *processes;
    size_t process_count;
    pid_t last_id;                   /* the newest that has been looked at */
    uint64_t polled[QUANTITY_COUNT]; /* of all that were ever seen */
    bool may_have_forked, saw_sigchld_ignored;
    uint64_t start_ns, next_poll_ns;
    bool has_polled;
    uint64_t interrupted_ns; /* the machine's, at the first poll */
};

/* ---- The counters ---- */

static bool has_counters(const struct th_unreaped *unreaped) {
    return unreaped->counters[QUANTITY_MINOR_FAULTS] >= 0;
}

static int open_counter(const struct th_unreaped *unreaped, uint64_t event) {
    return th_perf_open(&(struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                                  .type = PERF_TYPE_SOFTWARE,
                                                  .config = event,
                                                  .read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
                                                  .disabled = true,
                                                  .enable_on_exec = true,
                                                  .inherit = true,
                                                  .exclude_kernel = !unreaped->counts_kernel_mode},
                        unreaped->command, -1);
}

/* Each counter adds to the cost of a fork, so there is none for CPU time: that is the time for
 * which any of them has run. The counter of all faults would count failed and repeated ones too. */
static void open_counters(struct th_unreaped *unreaped) {
    int *counters = unreaped->counters;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        counters[i] = -1;
    unreaped->counts_kernel_mode = true;
    counters[QUANTITY_CONTEXT_SWITCHES] = open_counter(unreaped, PERF_COUNT_SW_CONTEXT_SWITCHES);
    unreaped->counts_kernel_mode = counters[QUANTITY_CONTEXT_SWITCHES] >= 0;
    counters[QUANTITY_MINOR_FAULTS] = open_counter(unreaped, PERF_COUNT_SW_PAGE_FAULTS_MIN);
    counters[QUANTITY_MAJOR_FAULTS] = open_counter(unreaped, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
}

void th_unreaped_read(struct th_unreaped *unreaped) {
    for (size_t i = 0; i < QUANTITY_COUNT; i++) {
        uint64_t reading[2]; /* the count, and the time */
        if (unreaped->counters[i] < 0 ||
            th_perf_read(unreaped->counters[i], reading, sizeof reading) != sizeof reading)
            continue;
        unreaped->counted[i] = reading[0];
        unreaped->counted[QUANTITY_CPU_TIME] = reading[1];
    }
    unreaped->counted[QUANTITY_PAGE_FAULTS] =
        unreaped->counted[QUANTITY_MINOR_FAULTS] + unreaped->counted[QUANTITY_MAJOR_FAULTS];
}

/* Interrupts and the hypervisor take time from a running task. A counter's time includes that, and
 * the kernel's account may not. */
static uint64_t machine_interrupted_ns(void) {
    char text[256];
    uint64_t hard = 0, soft = 0, stolen = 0;
    th_read_text(text, sizeof text, "/proc/stat");
    sscanf(text, "cpu %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64 " %" SCNu64, &hard, &soft, &stolen);
    return (hard + soft + stolen) * (NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* ---- Polling ---- */

static bool is_polled(const struct th_unreaped *unreaped, pid_t pid) {
    for (size_t i = 0; i < unreaped->process_count; i++)
        if (unreaped->processes[i].pid == pid)
            return true;
    return false;
}

static void add_process(struct th_unreaped *unreaped, pid_t pid) {
    TH_PUSH(unreaped->processes, unreaped->process_count, (struct polled_process){.pid = pid});
}

/* Our own helpers send no SIGCHLD, and an orphan always does. */
static bool is_descendant(const struct th_unreaped *unreaped, const struct th_process *process) {
    if (process->exit_signal < 0)
        return false;
    return process->parent == getpid() ? process->exit_signal == SIGCHLD
                                       : is_polled(unreaped, process->parent);
}

/* Ids are given out in order, and /proc/loadavg ends with the last. So the cost does not grow with
 * the number of processes on the machine. The last may be one that /proc does not show yet. */
static void find_new_processes(struct th_unreaped *unreaped) {
    enum { MOST_IDS = 256 };
    char text[128];
    th_read_text(text, sizeof text, "/proc/loadavg");
    pid_t last = (pid_t)strtol(strrchr(text, ' ') ?: "", NULL, 10);
    pid_t id = MAX(last < unreaped->last_id ? 0 : unreaped->last_id, last - MOST_IDS);
    unreaped->may_have_forked |= last != unreaped->command;
    for (unreaped->last_id = last; ++id <= last;) {
        struct th_process process;
        if (!th_process_read(id, &process))
            unreaped->last_id -= id == last;
        else if (is_descendant(unreaped, &process) && !is_polled(unreaped, id))
            add_process(unreaped, id);
    }
}

/* False once it is gone. The switches are those of its first thread. */
static bool read_process(struct th_unreaped *unreaped, pid_t pid, uint64_t *usage) {
    char status[4096];
    struct th_process process;
    clockid_t clock;
    if (!th_process_read(pid, &process) || clock_getcpuclockid(pid, &clock) != 0)
        return false;
    th_read_text(status, sizeof status, "/proc/%d/status", pid);
    unreaped->saw_sigchld_ignored |= process.ignores_sigchld;
    usage[QUANTITY_CPU_TIME] = th_system_ns(clock);
    usage[QUANTITY_USER_TIME] = process.own.user_ns;
    usage[QUANTITY_SYSTEM_TIME] = process.own.system_ns;
    usage[QUANTITY_MINOR_FAULTS] = process.own.minor_faults;
    usage[QUANTITY_MAJOR_FAULTS] = process.own.major_faults;
    usage[QUANTITY_PAGE_FAULTS] = process.own.minor_faults + process.own.major_faults;
    usage[QUANTITY_CONTEXT_SWITCHES] = th_status_field(status, "voluntary_ctxt_switches") +
                                       th_status_field(status, "nonvoluntary_ctxt_switches");
    usage[QUANTITY_MAX_RSS] = th_status_field(status, "VmHWM") * 1024;
    return true;
}

static void poll_processes(struct th_unreaped *unreaped) {
    size_t kept = 0;
    for (size_t i = 0; i < unreaped->process_count; i++) {
        struct polled_process process = unreaped->processes[i];
        uint64_t now[QUANTITY_COUNT] = {0}, *total = unreaped->polled;
        if (!read_process(unreaped, process.pid, now))
            continue;
        for (size_t j = QUANTITY_CPU_TIME; j < QUANTITY_MAX_RSS; j++) {
            total[j] += now[j] - MIN(now[j], process.usage[j]);
            process.usage[j] = MAX(process.usage[j], now[j]);
        }
        total[QUANTITY_MAX_RSS] = MAX(total[QUANTITY_MAX_RSS], now[QUANTITY_MAX_RSS]);
        unreaped->processes[kept++] = process;
    }
    unreaped->process_count = kept;
}

static void poll_now(struct th_unreaped *unreaped) {
    if (!unreaped->has_polled && has_counters(unreaped))
        unreaped->interrupted_ns = machine_interrupted_ns();
    unreaped->has_polled = true;
    find_new_processes(unreaped);
    if (unreaped->may_have_forked)
        poll_processes(unreaped);
}

/* Each poll may preempt the command, so with counters there are few. */
static uint64_t poll_period_ns(const struct th_unreaped *unreaped, uint64_t age_ns) {
    if (has_counters(unreaped))
        return (unreaped->has_polled ? 50 : 20) * NS_PER_MS;
    return MIN(MAX(age_ns / 4, 4 * NS_PER_MS), 25 * NS_PER_MS);
}

uint64_t th_unreaped_poll(struct th_unreaped *unreaped) {
    enum { PERIODS_PER_COST = 100 };
    if (!unreaped)
        return UINT64_MAX;
    uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC), cost_ns = 0;
    if (now_ns < unreaped->next_poll_ns)
        return unreaped->next_poll_ns;
    if (unreaped->start_ns) {
        uint64_t before_ns = th_system_ns(CLOCK_THREAD_CPUTIME_ID);
        poll_now(unreaped);
        cost_ns = th_system_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
    }
    unreaped->start_ns = unreaped->start_ns ?: now_ns;
    unreaped->next_poll_ns = now_ns + MAX(poll_period_ns(unreaped, now_ns - unreaped->start_ns),
                                          PERIODS_PER_COST * cost_ns);
    return unreaped->next_poll_ns;
}

/* A zombie still shows which signals it ignored. */
void th_unreaped_before_reaping(struct th_unreaped *unreaped) {
    if (unreaped && !has_counters(unreaped) && th_child_state(unreaped->command) == CHILD_ENDED)
        poll_now(unreaped);
}

/* ---- Both together ---- */

struct th_unreaped *th_unreaped_open(pid_t command) {
    struct th_unreaped *unreaped = calloc(1, sizeof *unreaped);
    if (!unreaped)
        return NULL;
    unreaped->command = unreaped->last_id = command;
    add_process(unreaped, command);
    open_counters(unreaped);
    return unreaped;
}

void th_unreaped_close(struct th_unreaped *unreaped) {
    if (!unreaped)
        return;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        if (unreaped->counters[i] >= 0)
            th_perf_close(unreaped->counters[i]);
    free(unreaped->processes);
    free(unreaped);
}

static uint64_t excess(const uint64_t *figures, const uint64_t *usage, enum th_quantity quantity) {
    return figures[quantity] - MIN(figures[quantity], usage[quantity]);
}

/* The command's figures in /proc include its moments before exec. */
static bool polls_show_loss(const struct th_unreaped *unreaped, uint64_t rounding_ns,
                            const uint64_t *before_exec, const uint64_t *usage) {
    return excess(unreaped->polled, usage, QUANTITY_CPU_TIME) >
               before_exec[QUANTITY_CPU_TIME] + NS_PER_MS + rounding_ns ||
           excess(unreaped->polled, usage, QUANTITY_PAGE_FAULTS) >
               before_exec[QUANTITY_PAGE_FAULTS];
}

static bool counters_show_loss(const struct th_unreaped *unreaped, uint64_t rounding_ns,
                               const uint64_t *usage) {
    uint64_t excess_ns = excess(unreaped->counted, usage, QUANTITY_CPU_TIME);
    uint64_t slack_ns = 10 * NS_PER_MS + rounding_ns + usage[QUANTITY_CPU_TIME] / 50 +
                        usage[QUANTITY_CONTEXT_SWITCHES] * 5 * NS_PER_US;
    return excess(unreaped->counted, usage, QUANTITY_PAGE_FAULTS) > 0 ||
           (excess_ns > slack_ns && unreaped->may_have_forked &&
            excess_ns - slack_ns > machine_interrupted_ns() - unreaped->interrupted_ns);
}

/* Time that no poll saw counts as user time, as it does for the kernel if no tick saw it. */
static void split_lost_time(const struct th_unreaped *unreaped, uint64_t lost_ns, uint64_t *usage) {
    uint64_t user_ns = excess(unreaped->polled, usage, QUANTITY_USER_TIME);
    uint64_t system_ns = excess(unreaped->polled, usage, QUANTITY_SYSTEM_TIME);
    double system_share = system_ns ? (double)system_ns / (double)(user_ns + system_ns) : 0;
    system_ns = MIN((uint64_t)(system_share * (double)lost_ns), lost_ns);
    usage[QUANTITY_SYSTEM_TIME] += system_ns;
    usage[QUANTITY_USER_TIME] += lost_ns - system_ns;
}

/* /proc rounds the times of a live process's reaped children down to 10 ms. */
bool th_unreaped_make_up(const struct th_unreaped *unreaped, bool is_running,
                         const uint64_t before_exec[QUANTITY_COUNT],
                         uint64_t usage[QUANTITY_COUNT]) {
    uint64_t rounding_ns = is_running ? MAX(unreaped->process_count, 1) * 20 * NS_PER_MS : 0;
    if (!polls_show_loss(unreaped, rounding_ns, before_exec, usage) &&
        !(has_counters(unreaped) ? counters_show_loss(unreaped, rounding_ns, usage)
                                 : unreaped->saw_sigchld_ignored && unreaped->may_have_forked))
        return false;
    uint64_t known_ns = usage[QUANTITY_CPU_TIME];
    for (size_t i = QUANTITY_CPU_TIME; i <= QUANTITY_MAX_RSS; i++)
        if (i != QUANTITY_USER_TIME && i != QUANTITY_SYSTEM_TIME)
            usage[i] = MAX(usage[i], MAX(unreaped->counted[i], unreaped->polled[i]));
    usage[QUANTITY_PAGE_FAULTS] = usage[QUANTITY_MINOR_FAULTS] + usage[QUANTITY_MAJOR_FAULTS];
    split_lost_time(unreaped, usage[QUANTITY_CPU_TIME] - known_ns, usage);
    return true;
}

#define NOT_REAPED "a process was not waited for, as when its parent ignores SIGCHLD"

const char *th_unreaped_doubt(const struct th_unreaped *unreaped, enum th_quantity quantity) {
    if (!has_counters(unreaped))
        return "may be too low: " NOT_REAPED ", and perf_event is denied, so it was only polled";
    if (quantity <= QUANTITY_SYSTEM_TIME)
        return NOT_REAPED ", so the kernel's work to end processes is left out, and the split into "
                          "user and system time is an estimate";
    if (quantity == QUANTITY_MAX_RSS || !unreaped->counts_kernel_mode)
        return "may be too low: " NOT_REAPED ", so only a part of this was recorded";
    return NULL;
}
