/* The source of resource usage, for a thread or for a tree of processes. */
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "count/events/event.h"
#include "count/sources/source.h"
#include "count/sources/unreaped.h"
#include "machine/clock.h"
#include "machine/processes.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Running processes ----
 * The kernel's accounting for processes that are still running, from /proc. */

/* /proc forgets the context switches of a thread that ends, so we remember them between readings.
 * Start it at zero, and free `threads`. */
struct th_switch_memory {
    struct th_thread_switches *threads;
    size_t count;
    uint64_t departed; /* the last figures seen of threads that have since ended */
};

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

/* Adds the figures of `processes` to `usage`, which is indexed by quantity. */
static void tree_usage_add(const pid_t *processes, size_t count, struct th_switch_memory *memory,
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

/* Sets all but the CPU time of one thread of this process. False when it is gone.
 * Only the files under task/ are about the one thread. Its name may have a ')' of its own. */
static bool sibling_usage(pid_t tid, uint64_t usage[QUANTITY_COUNT]) {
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

/* ---- The source ----
 * The source of what the kernel accounts for anyway: CPU time, faults, switches and memory. It
 * needs no privilege, and for a thread costs nothing until it is read. */

struct usage {
    struct th_source base;
    struct th_target target;
    uint16_t words[QUANTITY_COUNT];
    bool needs_rusage;
    uint64_t highest[QUANTITY_COUNT];
    struct th_switch_memory switches;
    struct th_layout *layout;
};

static void note_limits_of_proc(struct th_plan *plan, const uint16_t *words) {
    for (size_t i = 0; i < plan->layout->event_count; i++) {
        struct th_formula *formula = &plan->layout->formulas[i];
        enum th_quantity quantity = plan->events[i].quantity;
        if (!formula->term_count || formula->terms[0].word != words[quantity])
            continue;
        snprintf(formula->note, sizeof formula->note, "%s",
                 quantity == QUANTITY_MAX_RSS
                     ? "the peak since the process started"
                     : "polled from /proc, which misses the last moments of what ends meanwhile");
    }
}

static int watch_for_unreaped(struct usage *usage) {
    usage->target.command->unreaped = th_unreaped_open(usage->target.pid);
    return usage->target.command->unreaped ? 0 : FAIL_MEMORY();
}

static int open_usage(struct th_plan *plan, struct th_source **source) {
    if (th_target_lacks_usage(&plan->target))
        return 0;
    struct usage *usage = calloc(1, sizeof *usage);
    if (!usage)
        return FAIL_MEMORY();
    if (!th_plan_claim_quantities(plan, QUANTITY_CPU_TIME, QUANTITY_MAX_RSS, ORIGIN_KERNEL,
                                  usage->words)) {
        free(usage);
        return 0;
    }
    usage->target = plan->target;
    for (size_t i = QUANTITY_USER_TIME; i <= QUANTITY_MAX_RSS; i++)
        usage->needs_rusage |= usage->words[i] != NO_WORD;
    if (plan->target.kind == TARGET_PROCESS)
        note_limits_of_proc(plan, usage->words);
    usage->layout = plan->layout;
    *source = &usage->base;
    return plan->target.command ? watch_for_unreaped(usage) : 0;
}

static void from_rusage(const struct rusage *rusage, uint64_t *now) {
    now[QUANTITY_USER_TIME] = th_timeval_ns(rusage->ru_utime);
    now[QUANTITY_SYSTEM_TIME] = th_timeval_ns(rusage->ru_stime);
    now[QUANTITY_CPU_TIME] = now[QUANTITY_USER_TIME] + now[QUANTITY_SYSTEM_TIME];
    now[QUANTITY_MINOR_FAULTS] = (uint64_t)rusage->ru_minflt;
    now[QUANTITY_MAJOR_FAULTS] = (uint64_t)rusage->ru_majflt;
    now[QUANTITY_PAGE_FAULTS] = (uint64_t)(rusage->ru_minflt + rusage->ru_majflt);
    now[QUANTITY_CONTEXT_SWITCHES] = (uint64_t)(rusage->ru_nvcsw + rusage->ru_nivcsw);
    now[QUANTITY_MAX_RSS] = (uint64_t)rusage->ru_maxrss * 1024;
}

/* The CPU clock comes first, since reading it brings the times in getrusage() up to date. */
static int read_thread(const struct usage *usage, uint64_t *now) {
    bool needs_clock = usage->words[QUANTITY_CPU_TIME] != NO_WORD ||
                       usage->words[QUANTITY_USER_TIME] != NO_WORD ||
                       usage->words[QUANTITY_SYSTEM_TIME] != NO_WORD;
    uint64_t cpu_ns = needs_clock ? th_system_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (usage->needs_rusage) {
        struct rusage rusage;
        if (getrusage(RUSAGE_THREAD, &rusage) != 0)
            return th_fail_errno("cannot read the thread's resource usage");
        from_rusage(&rusage, now);
    }
    now[QUANTITY_CPU_TIME] = cpu_ns;
    return 0;
}

/* The kernel has a CPU clock for each thread, which the others in its process may read. */
static int read_sibling(const struct usage *usage, uint64_t *now) {
    enum { THREAD_SCHEDULER_CLOCK = 6 };
    pid_t tid = usage->target.pid;
    if (tid == gettid())
        return read_thread(usage, now);
    struct timespec time;
    if (clock_gettime((clockid_t)(~(unsigned)tid << 3 | THREAD_SCHEDULER_CLOCK), &time) != 0 ||
        (usage->needs_rusage && !sibling_usage(tid, now)))
        return FAIL(ESRCH, "cannot read the resource usage of thread %d, which may have ended",
                    tid);
    now[QUANTITY_CPU_TIME] = (uint64_t)time.tv_sec * NS_PER_SECOND + (uint64_t)time.tv_nsec;
    return 0;
}

static int read_accounted(struct usage *usage, uint64_t *now) {
    const struct th_command *command = usage->target.command;
    from_rusage(&command->reaped, now);
    if (!command->has_processes)
        return 0;
    struct th_ids tree = {0};
    int status = th_process_tree(getpid(), &command->other_children, &tree);
    if (status == 0)
        tree_usage_add(tree.ids + 1, tree.count - 1, &usage->switches, now);
    free(tree.ids);
    return status;
}

/* Estimated cycles are made of our times too, and have a note already. */
static void add_note(const struct usage *usage, enum th_quantity quantity, const char *note) {
    for (size_t i = 0; note && i < usage->layout->event_count; i++) {
        struct th_formula *formula = &usage->layout->formulas[i];
        bool is_made_of_it =
            formula->origin == ORIGIN_ESTIMATED
                ? quantity == QUANTITY_USER_TIME
                : formula->term_count && formula->terms[0].word == usage->words[quantity];
        if (is_made_of_it && !strstr(formula->note, note))
            th_note_add(formula->note, sizeof formula->note, "%s", note);
    }
}

/* While processes come and go, one reading may seem to show a loss, so only the last leaves notes.
 * The kernel's figure for memory moves in steps of 32 pages. */
static int read_command(struct usage *usage, uint64_t *now) {
    struct th_command *command = usage->target.command;
    uint64_t before_exec[QUANTITY_COUNT] = {0};
    th_unreaped_read(command->unreaped);
    int status = read_accounted(usage, now);
    from_rusage(&command->before_exec, before_exec);
    for (size_t i = QUANTITY_CPU_TIME; i < QUANTITY_MAX_RSS; i++)
        now[i] -= MIN(now[i], before_exec[i]);
    uint64_t accounted_ns = now[QUANTITY_CPU_TIME];
    bool has_loss = status == 0 && th_unreaped_make_up(command->unreaped, command->has_processes,
                                                       before_exec, now);
    command->unreaped_cpu_ns = now[QUANTITY_CPU_TIME] - accounted_ns;
    if (!command->has_ended)
        return status;
    for (enum th_quantity i = QUANTITY_CPU_TIME; has_loss && i <= QUANTITY_MAX_RSS; i++)
        add_note(usage, i, th_unreaped_doubt(command->unreaped, i));
    if (!has_loss &&
        now[QUANTITY_MAX_RSS] <= before_exec[QUANTITY_MAX_RSS] + 32 * (uint64_t)getpagesize())
        add_note(usage, QUANTITY_MAX_RSS,
                 "at most: the kernel also counts the memory that the process had before its exec, "
                 "which was about as much");
    return status;
}

static int read_process(struct usage *usage, uint64_t *now) {
    struct th_ids tree = {0}, self = {(pid_t[]){getpid()}, 1};
    int status = th_process_tree(usage->target.pid, &self, &tree);
    if (status == 0)
        tree_usage_add(tree.ids, tree.count, &usage->switches, now);
    now[QUANTITY_CONTEXT_SWITCHES] += usage->switches.departed;
    free(tree.ids);
    return status;
}

static int read_usage(struct th_source *source, uint64_t *words) {
    struct usage *usage = (struct usage *)source;
    uint64_t now[QUANTITY_COUNT] = {0};
    int status = usage->target.kind == TARGET_THREAD    ? read_thread(usage, now)
                 : usage->target.kind == TARGET_COMMAND ? read_command(usage, now)
                 : usage->target.kind == TARGET_PROCESS ? read_process(usage, now)
                                                        : read_sibling(usage, now);
    /* A reading of /proc can miss a process that is just ending, and words must not shrink. */
    for (size_t i = QUANTITY_CPU_TIME; i <= QUANTITY_MAX_RSS; i++)
        if (usage->words[i] != NO_WORD)
            words[usage->words[i]] = usage->highest[i] = MAX(usage->highest[i], now[i]);
    return status;
}

static int start_afresh(struct th_source *source, bool resume) {
    (void)resume;
    for (size_t i = 0; i < QUANTITY_COUNT; i++)
        ((struct usage *)source)->highest[i] = 0;
    return 0;
}

static void close_usage(struct th_source *source) {
    struct usage *usage = (struct usage *)source;
    free(usage->switches.threads);
    if (usage->target.command) {
        th_unreaped_close(usage->target.command->unreaped);
        usage->target.command->unreaped = NULL;
    }
}

const struct th_source_type th_usage_source = {
    .name = "resource usage",
    .open = open_usage,
    .read = read_usage,
    .after_fork = start_afresh,
    .close = close_usage,
};
