#include "machine/conditions/promoted.h"

#include "base/files.h"
#include "machine/conditions/tasks.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* In microseconds. The upper bits make it 570 years or more; the rest tell benchmarks apart. */
uint64_t th_promoted_new_mark(void) {
    enum { PID_BITS = 22, TIME_BITS = 32 };
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint32_t time = (uint32_t)((uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec);
    return (UINT64_C(1) << TIME_BITS | time) << PID_BITS | (uint64_t)getpid();
}

bool th_set_policy(pid_t thread, int policy, int priority) {
    return sched_setscheduler(thread, policy, &(struct sched_param){priority}) == 0;
}

bool th_promoted_add(const struct th_promoted *promoted, pid_t pid) {
    return prlimit(pid, RLIMIT_RTTIME, &(struct rlimit){promoted->mark, RLIM_INFINITY}, NULL) ==
               0 &&
           th_set_policy(pid, PROMOTED_POLICY, PROMOTED_PRIORITY);
}

bool th_has_promoted_priority(pid_t thread) {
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
    return th_has_promoted_priority(thread) && !th_ids_contain(&promoted->spared, thread) &&
           th_set_policy(thread, SCHED_OTHER, 0);
}

/* One that has not been reached yet may start another behind us. So it takes a pass that finds
 * none, within reason: a program may be promoting itself as fast. */
size_t th_promoted_demote(const struct th_promoted *promoted, pid_t *demoted, size_t room) {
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

void th_promoted_restore(const struct th_promoted *promoted, const struct th_ids *demoted) {
    for (size_t i = 0; i < demoted->count; i++)
        if (is_marked(promoted, demoted->ids[i]) &&
            sched_getscheduler(demoted->ids[i]) == SCHED_OTHER)
            th_set_policy(demoted->ids[i], PROMOTED_POLICY, PROMOTED_PRIORITY);
}
