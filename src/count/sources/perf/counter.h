/* Opening perf_event's counters, and explaining a refusal. */
#pragma once

#include "count/events/event.h"
#include "count/sources/perf/kernel.h"
#include "count/sources/source.h"
#include "machine/cpu.h"

/* ---- Counters ----
 * One counter, as the kernel is asked for it. */

enum { MAX_GROUP = 16 };

struct th_perf_counter {
    struct th_perf_code code;
    unsigned modes;
    const struct th_pmu *pmu; /* NULL unless it is a core's */
};

/* What read(2) gives for a group that was opened with th_perf_attributes(). */
struct th_group_reading {
    uint64_t count, enabled_ns, running_ns;
    struct {
        uint64_t value, id;
    } each[MAX_GROUP];
};

struct perf_event_attr th_perf_attributes(const struct th_perf_counter *counter);

bool th_perf_same_counter(const struct th_perf_counter *a, const struct th_perf_counter *b);

/* The CPUs of this PMU on which the calling thread may run. Returns whether there are any. */
bool th_pmu_allowed_cpus(const struct th_pmu *pmu, cpu_set_t *cpus);

/* ---- Refusals ----
 * Why perf_event says no, and what the user can do about it. */

enum { PARANOID_UNKNOWN = -99 };

/* kernel.perf_event_paranoid */
long th_perf_paranoid(void);

/* Sets the error text to the cause and remedy of there being no PMU, and fails. */
int th_perf_fail_no_pmu(void);

/* The same for `code`, the errno from opening `counter` on `task` (0 for the calling thread). */
int th_perf_fail_open(int code, const struct th_perf_counter *counter, pid_t task);

/* The setting that keeps the kernel from allowing user reads, as a remedy; NULL if none does. */
const char *th_perf_user_read_remedy(void);

/* ---- Attaching ----
 * Opens events on every thread of a process that is running, and of those below it. */

/* Must first close whatever an earlier call opened. A thread may have ended by now. */
typedef int th_task_opener(void *context, const struct th_ids *tasks);

/* Calls `open` with the target's threads, where 0 is the calling one. Returns 1 if some may have
 * been missed, for which ATTACH_DOUBT has the words. */
int th_attach(const struct th_target *target, th_task_opener *open, void *context);

#define ATTACH_DOUBT "threads kept starting while tallyho attached, and it may miss some"
#define FAIL_ENDED() FAIL(ESRCH, "the process has ended; give the id of one that runs")
