/* A group of counters that is open on one task. */
#pragma once

#include "count/sources/perf/schedule.h"
#include "count/sources/source.h"

/* Stands in for a page that cannot tell the time. For as long as its sequence number stays as it
 * was at a read(2), the group has been counting without a break. */
struct th_anchor {
    bool is_set;
    uint32_t sequence;
    uint64_t running_ns, clock_ns;
};

/* A group's values as of a read(2), which hold while it stays off the PMU. The kernel changes its
 * page's sequence number whenever it goes on or off. */
struct th_idle_values {
    bool is_set;
    uint32_t sequence;
    uint64_t each[MAX_GROUP];
};

struct th_open_group {
    const struct th_perf_group *plan;
    size_t opened;
    bool reads_pages, is_hybrid;
    int failure; /* once a read has failed, the descriptors may be somebody else's */
    uint64_t running_ns, missed_ns;
    struct th_anchor anchor;
    struct th_idle_values idle;
    bool was_read; /* within th_hybrid_groups_read() */
    const struct perf_event_mmap_page *pages[MAX_GROUP];
    int descriptors[MAX_GROUP];
    uint64_t ids[MAX_GROUP]; /* the program may close a descriptor, and its number be reused */
};

/* Opens group->plan, which is all that the caller sets. `task` is 0 for the calling thread. It
 * counts from now or, for a command, from its exec. */
int th_group_open(struct th_open_group *group, enum th_target_kind kind, pid_t task,
                  tallyho_read_method method);

/* Fills in `words`, which are the group's own: its two of time, and one for each counter. */
int th_group_read(struct th_open_group *group, uint64_t *words);

/* The same for all the groups of a thread on a hybrid CPU, with `words` as in the layout. Those of
 * the kinds of core that it is not on need no system call. */
int th_hybrid_groups_read(struct th_open_group *groups, size_t count, uint64_t *words);

int th_group_enable(struct th_open_group *group, bool enabled);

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
