/* A group of counters that is open on one task. */
#pragma once

#include "sources/perf/schedule.h"
#include "sources/source.h"

struct th_open_group {
    const struct th_perf_group *plan;
    size_t opened;
    int descriptors[MAX_GROUP];
    const struct perf_event_mmap_page *pages[MAX_GROUP];
    bool reads_pages;
    bool shares_pmu; /* with another group of ours, so that it will surely miss time */
    int failure;     /* once a read has failed, the descriptors may be somebody else's */
    uint64_t running_ns, missed_ns;
};

/* Opens group->plan, which with `shares_pmu` is all that the caller sets. `task` is 0 for the
 * calling thread. It counts from now or, for a command, from its exec. */
int th_group_open(struct th_open_group *group, enum th_target_kind kind, pid_t task,
                  tallyho_read_method method);

/* Adds its counts to its words. */
int th_group_add_to(struct th_open_group *group, uint64_t *words);

bool th_group_shortcut(const struct th_open_group *group, size_t word,
                       struct th_shortcut *shortcut);
void th_group_dump(const struct th_open_group *group, FILE *stream);

/* A forked child does not have the pages, and may have something else at their addresses. */
void th_group_close(struct th_open_group *group, bool after_fork);

struct th_read_costs {
    uint64_t user_ticks, syscall_ticks;
};

/* What one read cost each way in this process's trial; zeros while there has been none. */
struct th_read_costs th_group_read_costs(void);
