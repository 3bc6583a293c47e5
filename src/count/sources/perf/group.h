/* Groups of counters: packing, opening and reading them. */
#pragma once

#include "count/sources/perf/encode.h"
#include "count/sources/perf/kernel.h"
#include "count/sources/source.h"
#include "machine/clock.h"

/* ---- Packing ----
 * Shares counters out among groups, each of which fits on its PMU. The kernel takes turns among
 * the groups when they do not all fit at once. */

/* Its words are its two of time, and then one for each counter. */
struct th_perf_group {
    size_t count;
    struct th_perf_counter counters[MAX_GROUP];
    size_t first_word; /* set by th_schedule_finish() */
};

/* Start it at zero, and free `groups`. */
struct th_schedule {
    struct th_perf_group *groups;
    size_t count;
};

/* Finds room for an event's counters, together if they fit. Those already there are shared. */
int th_schedule_add(struct th_schedule *schedule, const struct th_encoding *encoding);

/* Gives the groups their words, at the end of the layout. */
void th_schedule_finish(struct th_schedule *schedule, struct th_layout *layout);

/* Fills in the terms of an event that was added. */
void th_schedule_terms(const struct th_schedule *schedule, const struct th_encoding *encoding,
                       struct th_formula *formula);

/* ---- Reading without a system call ----
 * Reads a counter through its mapped page, without a system call. Only the measured thread may. */

struct th_page_reading {
    uint64_t value, running_ns;
    int64_t missed_ns;      /* below 0 when the kernel has running exceed enabled */
    bool times_are_current; /* else they date from when the kernel last touched the counter */
    struct th_shortcut shortcut;
};

/* The time since the kernel wrote the page, by the conversion that linux/perf_event.h gives. */
ALWAYS_INLINE uint64_t th_page_age_ns(const volatile struct perf_event_mmap_page *page) {
    uint64_t ticks = th_counter_ticks();
    if (page->cap_user_time_short) {
        uint64_t base = page->time_cycles;
        ticks = base + ((ticks - base) & page->time_mask);
    }
    uint64_t ns = (uint64_t)((__uint128_t)ticks * page->time_mult >> page->time_shift % 64);
    int64_t age_ns = (int64_t)(page->time_offset + ns);
    return (uint64_t)MAX(age_ns, 0);
}

/* A thread can move to another kind of core between choosing a register and reading it, and is
 * killed if it may not read that register there. Intel's kinds all have six general counters and
 * three fixed ones. The arm64 kernel supports user reads only for a thread pinned to one kind. */
static inline bool th_register_is_on_every_core(uint32_t number) {
#ifdef __x86_64__
    enum { FIRST_FIXED = 1 << 30 };
    return number < 6 || number - FIRST_FIXED < 3;
#else
    (void)number;
    return false;
#endif
}

/* False when the counter is not in a register that we may read just now: use read(2). Times are
 * brought up to date only `with_times`. */
ALWAYS_INLINE bool th_page_read(const volatile struct perf_event_mmap_page *page, bool is_hybrid,
                                bool with_times, struct th_page_reading *reading) {
    struct th_shortcut *shortcut = &reading->shortcut;
    shortcut->lock = &page->lock;
    do {
        shortcut->sequence = page->lock;
        /* The index decides: arm64 claims cap_user_rdpmc even when reading would raise SIGILL. */
        uint32_t index = page->index;
        if (index == 0 || !page->cap_user_rdpmc ||
            (is_hybrid && !th_register_is_on_every_core(index - 1)))
            return false;
        shortcut->selector = th_register_selector(index - 1);
        shortcut->unused_bits = (64U - page->pmc_width) % 64;
        shortcut->offset = (uint64_t)page->offset;

        reading->running_ns = page->time_running;
        reading->missed_ns = (int64_t)(page->time_enabled - reading->running_ns);
        reading->times_are_current = with_times && page->cap_user_time;
        if (reading->times_are_current)
            reading->running_ns += th_page_age_ns(page);
    } while (!th_shortcut_read(shortcut, &reading->value));
    return true;
}

/* ---- Open groups ----
 * A group of counters that is open on one task. */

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
