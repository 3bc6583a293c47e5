#include "machine/conditions/realtime.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/clock.h"
#include "machine/conditions/helper.h"
#include "machine/processes.h"

#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* ---- Promoted threads ----
 * The threads that have our real-time priority, wherever inheritance has taken it. Nothing here
 * allocates or locks. */

/* With SCHED_FIFO, a thread that spins until another on its CPU is done would spin for ever. */
enum { PROMOTED_POLICY = SCHED_RR, PROMOTED_PRIORITY = 1 };

/* Their processes are known by a mark that passes through fork(), exec, setsid() and orphaning, and
 * that anyone can read: a soft RLIMIT_RTTIME of centuries, which no others have. */
struct th_promoted {
    uint64_t mark;
    struct th_ids spared; /* threads that had the same priority without us */
};

/* In microseconds. The upper bits make it 570 years or more; the rest tell benchmarks apart. */
static uint64_t promoted_new_mark(void) {
    enum { PID_BITS = 22, TIME_BITS = 32 };
    uint32_t time = (uint32_t)th_system_ns(CLOCK_MONOTONIC);
    return (UINT64_C(1) << TIME_BITS | time) << PID_BITS | (uint64_t)getpid();
}

/* Sets errno. 0 is the calling thread. */
static bool set_policy(pid_t thread, int policy, int priority) {
    return sched_setscheduler(thread, policy, &(struct sched_param){priority}) == 0;
}

/* Marks a process, then promotes its main thread; or, for 0, the calling thread. Sets errno. */
static bool promoted_add(const struct th_promoted *promoted, pid_t pid) {
    return prlimit(pid, RLIMIT_RTTIME, &(struct rlimit){promoted->mark, RLIM_INFINITY}, NULL) ==
               0 &&
           set_policy(pid, PROMOTED_POLICY, PROMOTED_PRIORITY);
}

static bool has_promoted_priority(pid_t thread) {
    struct sched_param parameters;
    return sched_getscheduler(thread) == PROMOTED_POLICY &&
           sched_getparam(thread, &parameters) == 0 &&
           parameters.sched_priority == PROMOTED_PRIORITY;
}

/* prlimit() would not tell us of another user's process. A thread's id will do as well. */
static bool is_marked(const struct th_promoted *promoted, pid_t pid) {
    static const char label[] = "\nMax realtime timeout";
    char limits[2048];
    th_read_text(limits, sizeof limits, "/proc/%d/limits", pid);
    const char *line = strstr(limits, label);
    return line && strtoull(line + strlen(label), NULL, 10) == promoted->mark;
}

static bool demote(const struct th_promoted *promoted, pid_t thread) {
    return has_promoted_priority(thread) && !th_ids_contain(&promoted->spared, thread) &&
           set_policy(thread, SCHED_OTHER, 0);
}

/* Demotes them all. It notes the first `room` in `demoted`, and returns how many it noted.
 * One that has not been reached yet may start another behind us. So it takes a pass that finds
 * none, within reason: a program may be promoting itself as fast. */
static size_t promoted_demote(const struct th_promoted *promoted, pid_t *demoted, size_t room) {
    enum { MAX_PASSES = 100 };
    size_t noted = 0;
    bool found_any = true;
    for (int pass = 0; found_any && pass < MAX_PASSES; pass++) {
        found_any = false;
        struct th_listing processes, threads;
        th_listing_open(&processes, "/proc");
        for (pid_t pid, thread; th_listing_next(&processes, &pid);) {
            if (!is_marked(promoted, pid))
                continue;
            for (th_listing_of_threads(&threads, pid); th_listing_next(&threads, &thread);) {
                if (!demote(promoted, thread))
                    continue;
                found_any = true;
                if (noted < room)
                    demoted[noted++] = thread;
            }
        }
    }
    return noted;
}

/* Promotes again those of `demoted` that are still there. */
static void promoted_restore(const struct th_promoted *promoted, const struct th_ids *demoted) {
    for (size_t i = 0; i < demoted->count; i++)
        if (is_marked(promoted, demoted->ids[i]) &&
            sched_getscheduler(demoted->ids[i]) == SCHED_OTHER)
            set_policy(demoted->ids[i], PROMOTED_POLICY, PROMOTED_PRIORITY);
}

/* ---- Real-time priority ----
 * The kernel may be set to keep no time back for ordinary processes. So an ordinary process, the
 * canary, visits each CPU in turn. When it is starved, a watchdog of higher priority demotes the
 * benchmark for one tick. Nothing is killed, and where the kernel does keep time back
 * nothing is demoted. There are two watchdogs alike, in case one is killed. */

enum {
    WATCHDOG_PRIORITY = PROMOTED_PRIORITY + 1,
    /* The kernel's periods of 1 s are not aligned with a run, so its first gap may take 1.9 s. */
    STARVED_TICKS = 12,
    MAX_RESTORED = 2048, /* threads; any more stay demoted for good */
};

enum { WATCHDOG, SECOND_WATCHDOG, CANARY, HELPERS };
static const char *const names[HELPERS] = {"rt-watchdog", "rt-deputy", "rt-canary"};

struct shared {
    uint64_t heartbeats, demotions;
};

struct th_realtime {
    pid_t owner;
    struct th_cpus cpus;
    struct th_promoted promoted;
    struct shared *shared;
    struct th_helper helpers[HELPERS];
    struct {
        pid_t thread; /* 0 if the caller was not promoted */
        int policy;
        struct sched_param parameters;
        struct rlimit limit;
    } before;
};

/* A process has room for one mark. This is its id while it carries ours. */
static pid_t marked_process;

/* ---- In the helpers ---- */

static void be_canary(const struct th_helper *helper, void *context) {
    const struct th_realtime *realtime = context;
    for (int cpu = -1; th_helper_await(helper) != HELPER_CLOSED;) {
        ADD(realtime->shared->heartbeats, 1);
        cpu = th_cpus_next(&realtime->cpus, cpu);
        if (cpu < 0)
            cpu = th_cpus_next(&realtime->cpus, cpu);
        th_cpus_move_to(cpu);
        ADD(realtime->shared->heartbeats, 1);
    }
}

static void be_watchdog(const struct th_helper *helper, void *context) {
    const struct th_realtime *realtime = context;
    pid_t threads[MAX_RESTORED];
    struct th_ids demoted = {threads, 0};
    uint64_t heard = 0;
    for (unsigned silent_ticks = 0; th_helper_await(helper) != HELPER_CLOSED;) {
        promoted_restore(&realtime->promoted, &demoted);
        demoted.count = 0;
        uint64_t heartbeats = LOAD(realtime->shared->heartbeats);
        silent_ticks = heartbeats == heard ? silent_ticks + 1 : 0;
        heard = heartbeats;
        if (silent_ticks < STARVED_TICKS)
            continue;
        silent_ticks = 0;
        demoted.count = promoted_demote(&realtime->promoted, threads, MAX_RESTORED);
        __atomic_fetch_add(&realtime->shared->demotions, demoted.count > 0, __ATOMIC_RELAXED);
    }
    promoted_demote(&realtime->promoted, NULL, 0);
}

/* ---- In the owner ---- */

static int fail_to_promote(int code) {
    if (code != EPERM)
        return FAIL(code, "cannot get real-time priority: %s", th_error_words(code));
    return FAIL(EPERM,
                "cannot get real-time priority: it needs root with CAP_SYS_NICE, or `ulimit -r` of "
                "%d or more, and a cgroup that allows real-time tasks",
                WATCHDOG_PRIORITY);
}

static int start_helper(struct th_realtime *realtime, int which) {
    struct th_helper *helper = &realtime->helpers[which];
    struct th_helper_job job = {names[which], which == CANARY ? be_canary : be_watchdog, NULL,
                                realtime};
    int status = th_helper_start(helper, &job);
    if (status < 0)
        return status;
    bool is_set = which == CANARY ? set_policy(helper->pid, SCHED_OTHER, 0)
                                  : set_policy(helper->pid, SCHED_FIFO, WATCHDOG_PRIORITY);
    return is_set ? 0 : fail_to_promote(errno);
}

static int find_spared(struct th_ids *spared) {
    bool enough_memory = true;
    struct th_listing threads;
    th_listing_of_threads(&threads, getpid());
    for (pid_t thread; th_listing_next(&threads, &thread);)
        if (thread != gettid() && has_promoted_priority(thread))
            enough_memory &= th_ids_add(spared, thread);
    return enough_memory ? 0 : FAIL_MEMORY();
}

static int begin(struct th_realtime *realtime, const struct th_cpus *cpus) {
    *realtime = (struct th_realtime){
        .owner = getpid(), .cpus = *cpus, .promoted.mark = promoted_new_mark()};
    struct rlimit *limit = &realtime->before.limit;
    if (getrlimit(RLIMIT_RTTIME, limit) == 0 && limit->rlim_max != RLIM_INFINITY)
        return FAIL(EPERM,
                    "cannot use real-time priority: the kernel would kill a run after %" PRIu64
                    " microseconds of it; lift the hard limit, `ulimit -HR`",
                    (uint64_t)limit->rlim_max);
    realtime->shared = th_helper_memory(sizeof *realtime->shared);
    int status = realtime->shared ? th_tasks_check_proc() : FAIL_MEMORY();
    if (status == 0)
        status = find_spared(&realtime->promoted.spared);
    for (int which = 0; status == 0 && which < HELPERS; which++)
        status = start_helper(realtime, which);
    return status;
}

int th_realtime_open(struct th_realtime **realtime, const struct th_cpus *cpus) {
    *realtime = malloc(sizeof **realtime);
    int status = *realtime ? begin(*realtime, cpus) : FAIL_MEMORY();
    if (status < 0) {
        th_realtime_close(*realtime);
        *realtime = NULL;
    }
    return status;
}

int th_realtime_promote_caller(struct th_realtime *realtime) {
    if (__atomic_exchange_n(&marked_process, realtime->owner, __ATOMIC_SEQ_CST) == realtime->owner)
        return FAIL(EBUSY, "this process is in real-time conditions already; leave those first");
    realtime->before.thread = gettid();
    realtime->before.policy = sched_getscheduler(0);
    sched_getparam(0, &realtime->before.parameters);
    return th_realtime_promote_child(realtime, 0);
}

int th_realtime_promote_child(const struct th_realtime *realtime, pid_t child) {
    return promoted_add(&realtime->promoted, child) ? 0 : fail_to_promote(errno);
}

int th_realtime_check(const struct th_realtime *realtime) {
    for (int which = 0; which < HELPERS; which++)
        if (!th_helper_is_alive(&realtime->helpers[which]))
            return FAIL(ECHILD, "real-time priority is no longer safe, because %s was killed",
                        names[which]);
    return 0;
}

static void restore_caller(const struct th_realtime *realtime) {
    if (tgkill(realtime->owner, realtime->before.thread, 0) == 0) /* it may have ended */
        sched_setscheduler(realtime->before.thread, realtime->before.policy,
                           &realtime->before.parameters);
    setrlimit(RLIMIT_RTTIME, &realtime->before.limit);
    __atomic_store_n(&marked_process, 0, __ATOMIC_SEQ_CST);
}

void th_realtime_close(struct th_realtime *realtime) {
    if (!realtime)
        return;
    bool is_owner = realtime->owner == getpid();
    th_helper_close(&realtime->helpers[WATCHDOG]);
    th_helper_close(&realtime->helpers[SECOND_WATCHDOG]);
    if (is_owner && realtime->shared)
        promoted_demote(&realtime->promoted, NULL, 0); /* both may have been killed */
    th_helper_close(&realtime->helpers[CANARY]);
    if (is_owner && realtime->before.thread)
        restore_caller(realtime);
    if (realtime->shared)
        munmap(realtime->shared, sizeof *realtime->shared);
    free(realtime->promoted.spared.ids);
    free(realtime);
}

void th_realtime_warn(const struct th_realtime *realtime, struct th_conditions_report *report) {
    uint64_t demotions = LOAD(realtime->shared->demotions);
    if (demotions > 0)
        TH_WARN(report,
                "real-time priority was lifted %" PRIu64
                " time%s, for %d ms, because it starved other processes; use runs of under "
                "a second, or do without it",
                demotions, demotions == 1 ? "" : "s", HELPER_TICK_MS);
}
