#include "count/sources/perf/group.h"

#include "base/error.h"
#include "base/rows.h"
#include "count/sources/perf/counter.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Packing ---- */

static size_t position_in(const struct th_perf_group *group,
                          const struct th_perf_counter *counter) {
    size_t position = 0;
    while (position < group->count && !th_perf_same_counter(&group->counters[position], counter))
        position++;
    return position;
}

/* The number of the first group that has all of `counters`, or else the number of groups. */
static size_t holder_of(const struct th_schedule *schedule, const struct th_perf_counter *counters,
                        size_t count) {
    for (size_t i = 0; i < schedule->count; i++) {
        const struct th_perf_group *group = &schedule->groups[i];
        size_t held = 0;
        while (held < count && position_in(group, &counters[held]) < group->count)
            held++;
        if (held == count)
            return i;
    }
    return schedule->count;
}

/* Only a trial shows what fits: the kernel accepts a group that needs the watchdog's counter. */
static bool join(struct th_perf_group *group, const struct th_perf_counter *counters,
                 size_t count) {
    if (group->count > 0 && (!counters[0].pmu || counters[0].pmu != group->counters[0].pmu))
        return false;
    struct th_perf_group larger = *group;
    for (size_t i = 0; i < count; i++) {
        if (position_in(&larger, &counters[i]) < larger.count)
            continue;
        if (larger.count == MAX_GROUP)
            return false;
        larger.counters[larger.count++] = counters[i];
    }
    if (larger.count > 1 && !th_trial_group(larger.counters, larger.count))
        return false;
    *group = larger;
    return true;
}

/* Returns 1 when `counters`, all of one PMU, are in one group, and 0 when they cannot be. */
static int place_together(struct th_schedule *schedule, const struct th_perf_counter *counters,
                          size_t count) {
    assert(count > 0 && counters[count - 1].pmu == counters[0].pmu);
    if (holder_of(schedule, counters, count) < schedule->count)
        return 1;
    for (size_t i = 0; i < schedule->count; i++)
        if (join(&schedule->groups[i], counters, count))
            return 1;
    struct th_perf_group fresh = {0};
    if (!join(&fresh, counters, count))
        return 0;
    return TH_PUSH(schedule->groups, schedule->count, fresh) ? 1 : FAIL_MEMORY();
}

/* How many counters from `first` on are on the same PMU. */
static size_t run_length(const struct th_encoding *encoding, size_t first) {
    size_t end = first;
    while (end < encoding->count && encoding->counters[end].pmu == encoding->counters[first].pmu)
        end++;
    return end - first;
}

static bool is_pooled(const struct th_encoding *encoding) {
    return encoding->counters[0].pmu && th_pmus()->count > 1;
}

int th_schedule_add(struct th_schedule *schedule, const struct th_encoding *encoding) {
    for (size_t first = 0, count; first < encoding->count; first += count) {
        count = run_length(encoding, first);
        int placed = place_together(schedule, &encoding->counters[first], count);
        if (placed == 0 && is_pooled(encoding))
            return FAIL(ENOSPC,
                        "it needs %zu counters at once, and fewer are free; free the "
                        "watchdog's with `sudo sysctl kernel.nmi_watchdog=0`",
                        count);
        bool is_split = placed == 0;
        for (size_t i = 0; is_split && i < count && placed >= 0; i++)
            placed = place_together(schedule, &encoding->counters[first + i], 1);
        if (placed < 0)
            return placed;
    }
    return 0;
}

void th_schedule_finish(struct th_schedule *schedule, struct th_layout *layout) {
    for (size_t i = 0; i < schedule->count; i++) {
        schedule->groups[i].first_word = layout->word_count;
        layout->word_count += (uint32_t)(TIME_WORDS + schedule->groups[i].count);
    }
    assert(layout->word_count < NO_WORD);
}

void th_schedule_terms(const struct th_schedule *schedule, const struct th_encoding *encoding,
                       struct th_formula *formula) {
    assert(encoding->count <= MAX_TERMS);
    for (size_t first = 0, count; first < encoding->count; first += count) {
        count = run_length(encoding, first);
        size_t whole = holder_of(schedule, &encoding->counters[first], count);
        for (size_t i = first; i < first + count; i++) {
            const struct th_perf_counter *counter = &encoding->counters[i];
            size_t holder = whole < schedule->count ? whole : holder_of(schedule, counter, 1);
            assert(holder < schedule->count);
            const struct th_perf_group *group = &schedule->groups[holder];
            formula->terms[i] = (struct th_term){
                .word = (uint16_t)(group->first_word + TIME_WORDS + position_in(group, counter)),
                .times = (uint16_t)group->first_word,
                .weight = encoding->weights[i],
            };
        }
    }
    formula->term_count = (uint32_t)encoding->count;
    formula->is_pooled = is_pooled(encoding);
}

/* ---- Open groups ---- */

/* Our clock and the kernel's drift apart by up to 0.1 ms in this time. */
#define ANCHOR_LIFE_NS NS_PER_SECOND

static struct th_read_costs read_costs;

struct th_read_costs th_group_read_costs(void) {
    uint64_t user_ticks = ACQUIRE(read_costs.user_ticks);
    return (struct th_read_costs){user_ticks, LOAD(read_costs.syscall_ticks)};
}

/* Running can exceed enabled, and a page can be behind an earlier read(2). */
ALWAYS_INLINE void put_times(struct th_open_group *group, uint64_t running_ns, int64_t missed_ns,
                             uint64_t *words) {
    words[TIME_RUNNING] = group->running_ns = MAX(group->running_ns, running_ns);
    words[TIME_MISSED] = group->missed_ns = (uint64_t)MAX((int64_t)group->missed_ns, missed_ns);
}

/* Stale times would make the next shortage of counters look small, and its counts too low. */
ALWAYS_INLINE bool read_pages(struct th_open_group *group, uint64_t *words) {
    struct th_page_reading first = {0}, page = {0};
    if (!th_page_read(group->pages[0], group->is_hybrid, true, &first))
        return false;
    words[TIME_WORDS] = first.value;
    for (size_t i = 1; i < group->opened; i++) {
        if (!th_page_read(group->pages[i], group->is_hybrid, false, &page))
            return false;
        words[TIME_WORDS + i] = page.value;
    }
    if (!first.times_are_current) {
        const struct th_anchor *anchor = &group->anchor;
        uint64_t age_ns = tallyho_clock_ns() - anchor->clock_ns;
        first.running_ns = anchor->running_ns + age_ns;
        if (!anchor->is_set || *first.shortcut.lock != anchor->sequence || age_ns > ANCHOR_LIFE_NS)
            return false;
    }
    put_times(group, first.running_ns, first.missed_ns, words);
    return true;
}

/* Since Linux 6.6 an inherited group reads ECHILD while a child is taking it on or leaving it. */
static int read_descriptor(const struct th_open_group *group, struct th_group_reading *reading) {
    ssize_t length = th_perf_read(group->descriptors[0], reading, sizeof *reading);
    for (int tries = 0; length == -ECHILD && tries < 100000; tries++) {
        sched_yield();
        length = th_perf_read(group->descriptors[0], reading, sizeof *reading);
    }
    if (length == (char *)&reading->each[group->opened] - (char *)reading &&
        reading->each[0].id == group->ids[0])
        return 0;
    if (th_perf_id(group->descriptors[0]) != group->ids[0])
        return -EBADF;
    return length < 0 ? (int)length : -ENODATA;
}

static int fail_to(const char *verb, int code) {
    const char *cause = code == EBADF     ? "the program has closed their descriptors"
                        : code == ENODATA ? "the kernel has taken them off the PMU"
                                          : th_error_words(code);
    return FAIL(code, "cannot %s the counters: %s", verb, cause);
}

static __attribute__((noinline)) int read_by_syscall(struct th_open_group *group, uint64_t *words) {
    const volatile struct perf_event_mmap_page *page = group->reads_pages ? group->pages[0] : NULL;
    uint32_t sequence = page ? page->lock : 0;
    struct th_group_reading reading;
    group->failure = group->failure ?: read_descriptor(group, &reading);
    if (group->failure) {
        group->reads_pages = false;
        return fail_to("read", -group->failure);
    }
    if (page && !page->cap_user_time)
        group->anchor = (struct th_anchor){true, sequence, reading.running_ns, tallyho_clock_ns()};
    put_times(group, reading.running_ns, (int64_t)(reading.enabled_ns - reading.running_ns), words);
    for (size_t i = 0; i < group->opened; i++)
        words[TIME_WORDS + i] = reading.each[i].value;
    return 0;
}

int th_group_read(struct th_open_group *group, uint64_t *words) {
    return LIKELY(group->reads_pages && read_pages(group, words)) ? 0
                                                                  : read_by_syscall(group, words);
}

/* `live` is a group that is on the PMU, or NULL. An idle group's page does not tell the time, but
 * it has missed all that `live` has been enabled for since the last reading. */
static int read_idle(struct th_open_group *group, const struct th_open_group *live,
                     uint64_t elapsed_ns, uint64_t *words) {
    struct th_idle_values *idle = &group->idle;
    const volatile struct perf_event_mmap_page *page = group->reads_pages ? group->pages[0] : NULL;
    uint32_t sequence = page ? page->lock : 0;
    size_t bytes = group->opened * sizeof *words;
    if (page && idle->is_set && idle->sequence == sequence && live &&
        live->plan->counters[0].pmu != group->plan->counters[0].pmu) {
        memcpy(words + TIME_WORDS, idle->each, bytes);
        put_times(group, group->running_ns, (int64_t)(group->missed_ns + elapsed_ns), words);
        return 0;
    }
    int status = read_by_syscall(group, words);
    idle->is_set = status == 0;
    idle->sequence = sequence;
    memcpy(idle->each, words + TIME_WORDS, idle->is_set ? bytes : 0);
    return status;
}

int th_hybrid_groups_read(struct th_open_group *groups, size_t count, uint64_t *words) {
    const struct th_open_group *live = NULL;
    uint64_t elapsed_ns = 0;
    for (struct th_open_group *group = groups; group < groups + count; group++) {
        uint64_t enabled_ns = group->running_ns + group->missed_ns;
        group->was_read = group->reads_pages && read_pages(group, words + group->plan->first_word);
        if (group->was_read) {
            live = group;
            elapsed_ns = group->running_ns + group->missed_ns - enabled_ns;
        }
    }
    int status = 0;
    for (struct th_open_group *group = groups; group < groups + count && status == 0; group++)
        if (!group->was_read)
            status = read_idle(group, live, elapsed_ns, words + group->plan->first_word);
    return status;
}

int th_group_enable(struct th_open_group *group, bool enabled) {
    int status = group->failure;
    if (status == 0 && th_perf_id(group->descriptors[0]) != group->ids[0])
        status = -EBADF;
    status = status ?: th_perf_enable(group->descriptors[0], enabled);
    return status < 0 ? fail_to(enabled ? "start" : "stop", -status) : 0;
}

/* The best of a few batches, each long enough for a slow clock. 0 if it cannot be read that way. */
static uint64_t time_reads(struct th_open_group *group, bool from_pages) {
    enum { BATCHES = 3, READS = 8 };
    assert(group->opened == group->plan->count);
    uint64_t least = UINT64_MAX, words[TIME_WORDS + MAX_GROUP];
    for (int batch = 0; batch < BATCHES; batch++) {
        int reads = 0;
        read_by_syscall(group, words); /* sets the anchor */
        uint64_t start = tallyho_clock_ticks();
        while (reads < READS && group->reads_pages &&
               (from_pages ? read_pages(group, words) : read_by_syscall(group, words) == 0))
            reads++;
        uint64_t ticks = tallyho_clock_ticks() - start;
        if (reads == READS)
            least = MIN(least, ticks);
    }
    return least == UINT64_MAX ? 0 : least / READS + 1;
}

/* Some hypervisors trap the instruction. A system call reads the registers too, so it traps as
 * often, and the costs for the first group stand for all. */
static bool pages_are_cheaper(struct th_open_group *group) {
    if (!th_group_read_costs().user_ticks) {
        uint64_t user_ticks = time_reads(group, true);
        if (!user_ticks) /* not on the PMU just now, and each read checks that anyway */
            return true;
        STORE(read_costs.syscall_ticks, time_reads(group, false));
        PUBLISH(read_costs.user_ticks, user_ticks);
    }
    struct th_read_costs costs = th_group_read_costs();
    return costs.user_ticks <= costs.syscall_ticks;
}

static int open_counter(struct th_open_group *group, enum th_target_kind kind, pid_t task) {
    const struct th_perf_counter *counter = &group->plan->counters[group->opened];
    bool leads = group->opened == 0;
    struct perf_event_attr attributes = th_perf_attributes(counter);
    attributes.disabled = leads;
    attributes.inherit = kind != TARGET_THREAD && kind != TARGET_TASK;
    attributes.enable_on_exec = leads && kind == TARGET_COMMAND;
#ifdef __aarch64__
    enum { ALLOW_USER_READS = 1 << 1 };
    attributes.config1 |= group->reads_pages ? ALLOW_USER_READS : 0;
#endif
    int descriptor = th_perf_open(&attributes, task, leads ? -1 : group->descriptors[0]);
    if (descriptor < 0)
        return th_perf_fail_open(-descriptor, counter, task);
    group->descriptors[group->opened] = descriptor;
    group->ids[group->opened] = th_perf_id(descriptor);
    if (group->reads_pages)
        group->reads_pages = (group->pages[group->opened] = th_perf_map(descriptor));
    group->opened++;
    return 0;
}

int th_group_open(struct th_open_group *group, enum th_target_kind kind, pid_t task,
                  tallyho_read_method method) {
    assert(group->plan->count > 0 && group->plan->count <= MAX_GROUP);
    *group = (struct th_open_group){.plan = group->plan};
    group->reads_pages =
        kind == TARGET_THREAD && group->plan->counters[0].pmu && method != TALLYHO_READ_SYSCALL;
    group->is_hybrid = group->reads_pages && th_pmus()->count > 1;
    int status = 0;
    while (status == 0 && group->opened < group->plan->count)
        status = open_counter(group, kind, task);
    if (status == 0 && kind != TARGET_COMMAND)
        status = th_group_enable(group, true);
    if (status < 0) {
        th_group_close(group, false);
        return group->failure = status;
    }
    if (group->reads_pages && !group->pages[0]->cap_user_time)
        tallyho_clock_rate_hz(); /* for the anchor, and not in the middle of a measurement */
    if (group->reads_pages && method != TALLYHO_READ_USER && !pages_are_cheaper(group))
        group->reads_pages = false;
    return 0;
}

bool th_group_shortcut(const struct th_open_group *group, size_t word,
                       struct th_shortcut *shortcut) {
    size_t position = word - group->plan->first_word - TIME_WORDS;
    struct th_page_reading page;
    if (position >= group->opened || !group->reads_pages ||
        !th_page_read(group->pages[position], group->is_hybrid, false, &page) ||
        page.missed_ns > (int64_t)group->missed_ns)
        return false;
    *shortcut = page.shortcut;
    return true;
}

void th_group_dump(const struct th_open_group *group, FILE *stream) {
    const struct th_pmu *pmu = group->plan->counters[0].pmu;
    fprintf(stream, "  group on %s: read by %s, ran %" PRIu64 " ns, missed %" PRIu64 " ns\n",
            pmu ? pmu->id.pmu : "no core PMU",
            group->reads_pages ? "page, else read(2)" : "read(2)", group->running_ns,
            group->missed_ns);
    for (size_t i = 0; i < group->opened; i++) {
        struct perf_event_attr attributes = th_perf_attributes(&group->plan->counters[i]);
        fprintf(stream, "    word %zu: descriptor %d, type %u, config %#llx,%s%s",
                group->plan->first_word + TIME_WORDS + i, group->descriptors[i], attributes.type,
                attributes.config, attributes.exclude_user ? "" : " user",
                attributes.exclude_kernel ? "" : " kernel");
        const volatile struct perf_event_mmap_page *page = group->pages[i];
        if (page)
            fprintf(stream, ", index %u, width %u, offset %lld, lock %u", page->index,
                    page->pmc_width, page->offset, page->lock);
        fputc('\n', stream);
    }
}

void th_group_close(struct th_open_group *group, bool after_fork) {
    while (group->opened > 0) {
        size_t last = --group->opened;
        if (group->pages[last] && !after_fork)
            th_perf_unmap(group->pages[last]);
        if (th_perf_id(group->descriptors[last]) == group->ids[last])
            th_perf_close(group->descriptors[last]);
    }
    group->reads_pages = false;
}
