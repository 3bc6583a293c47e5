#include "sources/perf/group.h"

#include "base/error.h"
#include "sources/perf/access.h"
#include "sources/perf/page.h"

#include <inttypes.h>

static struct th_read_costs read_costs;

struct th_read_costs th_group_read_costs(void) {
    uint64_t user_ticks = ACQUIRE(read_costs.user_ticks);
    return (struct th_read_costs){user_ticks, LOAD(read_costs.syscall_ticks)};
}

/* The best of a few batches, each long enough for a slow clock. 0 if the page cannot be read. */
static uint64_t time_reads(const struct th_open_group *group, bool from_page) {
    enum { BATCHES = 3, READS = 8 };
    uint64_t least = UINT64_MAX;
    for (int batch = 0; batch < BATCHES; batch++) {
        struct th_page_reading page_reading;
        struct th_group_reading reading;
        uint64_t start = tallyho_clock_ticks();
        for (int i = 0; i < READS; i++) {
            if (!from_page)
                th_perf_read(group->descriptors[0], &reading, sizeof reading);
            else if (!th_page_read(group->pages[0], true, &page_reading))
                return 0;
        }
        uint64_t ticks = tallyho_clock_ticks() - start;
        least = MIN(least, ticks);
    }
    return least / READS + 1;
}

/* Some hypervisors trap the instruction. A system call reads the registers too, so it traps as
 * often, and the costs for the first group stand for all. */
static bool pages_are_cheaper(const struct th_open_group *group) {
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
    attributes.inherit = kind != TARGET_THREAD;
    attributes.enable_on_exec = leads && kind == TARGET_COMMAND;
#ifdef __aarch64__
    enum { ALLOW_USER_READS = 1 << 1 };
    attributes.config1 |= group->reads_pages ? ALLOW_USER_READS : 0;
#endif
    int descriptor = th_perf_open(&attributes, task, leads ? -1 : group->descriptors[0]);
    if (descriptor < 0)
        return th_perf_fail_open(-descriptor, counter, task);
    group->descriptors[group->opened] = descriptor;
    if (group->reads_pages)
        group->reads_pages = (group->pages[group->opened] = th_perf_map(descriptor));
    group->opened++;
    return 0;
}

int th_group_open(struct th_open_group *group, enum th_target_kind kind, pid_t task,
                  tallyho_read_method method) {
    *group = (struct th_open_group){.plan = group->plan, .shares_pmu = group->shares_pmu};
    group->reads_pages =
        kind == TARGET_THREAD && group->plan->counters[0].pmu && method != TALLYHO_READ_SYSCALL;
    int status = 0;
    while (status == 0 && group->opened < group->plan->count)
        status = open_counter(group, kind, task);
    if (status == 0 && kind != TARGET_COMMAND &&
        (status = th_perf_enable(group->descriptors[0], true)) < 0)
        th_error_set("cannot start the counters: %s", th_error_words(-status));
    if (status < 0) {
        th_group_close(group, false);
        return group->failure = status;
    }
    if (group->reads_pages && method != TALLYHO_READ_USER)
        group->reads_pages = pages_are_cheaper(group);
    return 0;
}

/* Stale times do no harm while none is missed. Once counts are scaled, they would. */
static bool read_pages(const struct th_open_group *group, struct th_group_reading *reading) {
    struct th_page_reading page;
    if (!th_page_read(group->pages[0], true, &page) ||
        (!page.times_are_current && (group->shares_pmu || page.enabled_ns > page.running_ns)))
        return false;
    reading->enabled_ns = page.enabled_ns;
    reading->running_ns = page.running_ns;
    reading->values[0] = page.value;
    for (size_t i = 1; i < group->opened; i++) {
        if (!th_page_read(group->pages[i], false, &page))
            return false;
        reading->values[i] = page.value;
    }
    return true;
}

/* Since Linux 6.6 an inherited group reads ECHILD while a child is taking it on or leaving it. */
static ssize_t read_descriptor(const struct th_open_group *group,
                               struct th_group_reading *reading) {
    ssize_t length = th_perf_read(group->descriptors[0], reading, sizeof *reading);
    for (int tries = 0; length == -ECHILD && tries < 100000; tries++) {
        sched_yield();
        length = th_perf_read(group->descriptors[0], reading, sizeof *reading);
    }
    size_t expected = offsetof(struct th_group_reading, values) + group->opened * sizeof(uint64_t);
    return length < 0 || (size_t)length == expected ? length : -ENODATA;
}

static int fail_to_read(int code) {
    if (code == EBADF)
        return FAIL(code, "cannot read the counters: the program has closed their descriptors");
    if (code == ENODATA)
        return FAIL(code, "cannot read the counters: the kernel has taken them off the PMU");
    return FAIL(code, "cannot read the counters: %s", th_error_words(code));
}

int th_group_add_to(struct th_open_group *group, uint64_t *words) {
    struct th_group_reading reading;
    if (group->failure)
        return fail_to_read(-group->failure);
    if (!group->reads_pages || !read_pages(group, &reading)) {
        ssize_t length = read_descriptor(group, &reading);
        if (length < 0)
            return group->failure = fail_to_read((int)-length);
    }
    /* Running can exceed enabled, and a page can be behind an earlier read(2). */
    if (reading.enabled_ns > reading.running_ns)
        group->missed_ns = MAX(group->missed_ns, reading.enabled_ns - reading.running_ns);
    group->running_ns = MAX(group->running_ns, reading.running_ns);

    words += group->plan->first_word;
    words[TIME_RUNNING] += group->running_ns;
    words[TIME_MISSED] += group->missed_ns;
    for (size_t i = 0; i < group->opened; i++)
        words[TIME_WORDS + i] += reading.values[i];
    return 0;
}

bool th_group_shortcut(const struct th_open_group *group, size_t word,
                       struct th_shortcut *shortcut) {
    size_t position = word - group->plan->first_word - TIME_WORDS;
    struct th_page_reading page;
    if (position >= group->opened || !group->reads_pages ||
        !th_page_read(group->pages[position], false, &page) ||
        page.enabled_ns > page.running_ns + group->missed_ns)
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
        th_perf_close(group->descriptors[last], after_fork ? NULL : group->pages[last]);
    }
    group->reads_pages = false;
}
