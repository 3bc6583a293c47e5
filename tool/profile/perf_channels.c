#include "profile/perf_channels.h"

#include "base/error.h"
#include "base/files.h"
#include "count/sources/perf/counter.h"
#include "machine/clock.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

/* ---- Channels ---- */

#define CPU_FOLDER "/sys/devices/system/cpu"
#define KB ((size_t)1024)
#define MB (KB * KB)

static bool add_if_online(const char *name, void *cpus) {
    char *end, online[4];
    unsigned long cpu = strncmp(name, "cpu", 3) == 0 ? strtoul(name + 3, &end, 10) : CPU_SETSIZE;
    if (cpu >= CPU_SETSIZE || end == name + 3)
        return true;
    th_read_text(online, sizeof online, CPU_FOLDER "/%s/online", name); /* absent if it must be */
    if (*online != '0')
        CPU_SET(cpu, (cpu_set_t *)cpus);
    return true;
}

/* Not just ours: a program may widen its affinity, or be in another cpuset. */
static void find_cpus(cpu_set_t *cpus) {
    if (sched_getaffinity(0, sizeof *cpus, cpus) != 0)
        CPU_ZERO(cpus);
    th_each_entry(CPU_FOLDER, add_if_online, cpus);
}

static void add_channels(struct th_channels *channels, enum th_role role, int cpu) {
    const struct th_sampled_event *event = channels->event;
    for (size_t i = 0; i < event->count; i++) {
        const struct th_pmu *pmu = event->each[i].counter.pmu;
        if (role < ROLE_BEST || !pmu || CPU_ISSET(cpu, &pmu->cpus)) {
            channels->each[channels->count++] =
                (struct th_channel){.role = role, .cpu = cpu, .counter = i};
            return;
        }
    }
}

/* Room for what arrives while we wait for a CPU, or read a module's unwinding tables. The kernel
 * takes time to clear it, so it is no larger than that needs. */
static size_t choose_ring_bytes(const struct th_channels *channels, size_t cpu_count) {
    bool is_slow = channels->event->is_timer && channels->event->period >= 100 * NS_PER_US;
    size_t bytes = channels->facts->has_stacks ? 8 * MB : is_slow ? 256 * KB : 2 * MB;
    while (bytes > MB && bytes * cpu_count > 64 * MB)
        bytes /= 2;
    return bytes;
}

static int lay_out(struct th_channels *channels) {
    cpu_set_t cpus;
    find_cpus(&cpus);
    size_t cpu_count = (size_t)CPU_COUNT(&cpus);
    enum th_role last = channels->facts->has_plain_track ? ROLE_PLAIN : ROLE_BEST;
    channels->ring_bytes = choose_ring_bytes(channels, cpu_count);
    channels->each = calloc(cpu_count * (last + 1) + 1, sizeof *channels->each);
    if (!channels->each)
        return FAIL_MEMORY();
    for (enum th_role role = ROLE_WAKE; role <= last; role++)
        for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
            if (CPU_ISSET(cpu, &cpus))
                add_channels(channels, role, cpu);
    return 0;
}

static size_t ring_bytes_of(const struct th_channels *channels, enum th_role role) {
    /* Data mappings make many more changes, but stacks need the locked memory more. */
    bool has_many_changes = channels->event->has_data_addresses && !channels->facts->has_stacks;
    if (role == ROLE_WAKE)
        return 16 * KB;
    if (role == ROLE_CHANGES)
        return MIN(channels->ring_bytes / 2, has_many_changes ? MB : 256 * KB);
    return role == ROLE_PLAIN ? MIN(channels->ring_bytes, 256 * KB) : channels->ring_bytes;
}

static void ask_for_changes(struct perf_event_attr *attributes, bool with_data) {
    *attributes = (struct perf_event_attr){
        .size = sizeof *attributes,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .read_format = attributes->read_format,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .mmap = true,
        .mmap2 = true,
        .mmap_data = with_data,
        .comm = true,
        .comm_exec = true,
        .task = true,
    };
}

/* A sample takes the room of its whole stack copy, so small rings get short copies. */
static void ask_for_user_state(struct perf_event_attr *attributes,
                               const struct th_channels *channels) {
    if (channels->facts->has_stacks || channels->event->is_all_in_kernel) {
        attributes->sample_type |= PERF_SAMPLE_REGS_USER;
        attributes->sample_regs_user = SAMPLED_REGISTERS;
    }
    if (channels->facts->has_stacks) {
        attributes->sample_type |= PERF_SAMPLE_STACK_USER;
        attributes->sample_stack_user =
            (uint32_t)MIN(MAX(channels->ring_bytes / 256, 8 * KB), 32 * KB);
    }
}

static struct perf_event_attr attributes_of(const struct th_channels *channels,
                                            const struct th_channel *channel) {
    struct perf_event_attr attributes = th_sampled_attributes(channels->event, channel->counter);
    if (channel->role < ROLE_BEST)
        ask_for_changes(&attributes,
                        channel->role == ROLE_CHANGES && channels->event->has_data_addresses);
    else if (channel->role == ROLE_BEST)
        ask_for_user_state(&attributes, channels);
    else
        attributes.precise_ip = 0;
    attributes.context_switch = channels->has_switches && channel->role == ROLE_BEST;
    attributes.inherit = true;
    attributes.enable_on_exec = channels->kind == TARGET_COMMAND;
    attributes.sample_id_all = true;
    attributes.use_clockid = true; /* the kernel's own clock may differ between CPUs */
    attributes.clockid = CLOCK_MONOTONIC;
    attributes.watermark = true;
    attributes.wakeup_watermark =
        channel->role == ROLE_WAKE
            ? 1
            : (uint32_t)MIN(ring_bytes_of(channels, channel->role) / 4, MB / 2);
    return attributes;
}

/* Edge-triggered, since the owner hangs up for good when its thread ends, while others write on. */
static int join_ring(struct th_channels *channels, struct th_channel *channel, int descriptor) {
    if (channel->ring.page) {
        int status = th_perf_share_ring(descriptor, channel->owner);
        return status < 0 ? FAIL(-status, "cannot share a buffer: %s", th_error_words(-status)) : 0;
    }
    channel->owner = descriptor;
    int status = th_ring_open(&channel->ring, descriptor, ring_bytes_of(channels, channel->role));
    if (status == 0 && epoll_ctl(channels->poll, EPOLL_CTL_ADD, descriptor,
                                 &(struct epoll_event){.events = EPOLLIN | EPOLLET}) != 0)
        return th_fail_errno("cannot wait for samples");
    return status;
}

static size_t descriptor_count(const struct th_channels *channels) {
    return channels->tasks.count * channels->count;
}

static void enable_all(const struct th_channels *channels, bool enabled) {
    for (size_t i = 0; i < descriptor_count(channels); i++)
        if (channels->descriptors[i] >= 0)
            th_perf_enable(channels->descriptors[i], enabled);
}

static void close_events(struct th_channels *channels) {
    for (size_t i = 0; i < channels->count; i++)
        th_ring_close(&channels->each[i].ring, false);
    for (size_t i = 0; i < descriptor_count(channels); i++)
        if (channels->descriptors[i] >= 0)
            th_perf_close(channels->descriptors[i]);
    channels->tasks.count = 0;
}

static int open_on_task(struct th_channels *channels, pid_t task) {
    int *descriptors = channels->descriptors + descriptor_count(channels), status = 0;
    if (!th_ids_add(&channels->tasks, task))
        return FAIL_MEMORY();
    memset(descriptors, -1, channels->count * sizeof *descriptors);
    for (size_t i = 0; i < channels->count && status == 0; i++) {
        struct th_channel *channel = &channels->each[i];
        struct perf_event_attr attributes = attributes_of(channels, channel);
        descriptors[i] = th_sampled_open(&attributes, task, channel->cpu);
        status = MIN(descriptors[i], 0) ?: join_ring(channels, channel, descriptors[i]);
    }
    return status;
}

static int open_on_tasks(void *context, const struct th_ids *tasks) {
    struct th_channels *channels = context;
    close_events(channels);
    free(channels->descriptors);
    channels->descriptors = calloc(tasks->count * channels->count + 1, sizeof(int));
    if (!channels->descriptors)
        return FAIL_MEMORY();
    bool has_one = false;
    for (size_t i = 0; i < tasks->count; i++) {
        int status = open_on_task(channels, tasks->ids[i]);
        if (status < 0 && status != -ESRCH) /* a thread may end while we attach */
            return status;
        has_one |= status == 0;
    }
    if (channels->kind != TARGET_COMMAND)
        enable_all(channels, true);
    return has_one ? 0 : FAIL_ENDED();
}

int th_channels_open(struct th_channels *channels, const struct th_target *target) {
    channels->poll = epoll_create1(EPOLL_CLOEXEC);
    int status = channels->poll < 0 ? th_fail_errno("cannot wait for samples") : lay_out(channels);
    if (status < 0)
        return status;
    size_t least_bytes = channels->facts->has_stacks ? 64 * KB : 16 * KB;
    while ((status = th_attach(target, open_on_tasks, channels)) == -ENOBUFS &&
           channels->ring_bytes > least_bytes)
        channels->ring_bytes /= 2;
    return status;
}

/* A record may wake us before its twin is written, and one that finds its ring full does not. */
uint64_t th_channels_acknowledge(struct th_channels *channels) {
    const uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC), emptying_ns = 200 * NS_PER_MS;
    struct epoll_event ready[64];
    epoll_wait(channels->poll, ready, LENGTH(ready), 0);
    bool is_busy = false, empties = now_ns - channels->emptied_ns >= emptying_ns;
    for (size_t i = 0; i < channels->count && channels->each[i].role == ROLE_WAKE; i++) {
        struct th_ring *ring = &channels->each[i].ring;
        uint64_t head = ring->head;
        if (!ring->page || !th_ring_refresh(ring))
            continue;
        is_busy |= ring->head != head || ring->head - ring->tail > ring->bytes * 3 / 4;
        while (empties && ring->tail != ring->head)
            th_ring_pop(ring);
    }
    channels->emptied_ns = empties ? now_ns : channels->emptied_ns;
    return is_busy ? now_ns + NS_PER_MS : UINT64_MAX;
}

void th_channels_stay_alert(struct th_channels *channels) {
    channels->emptied_ns = 0;
}

void th_channels_stop(const struct th_channels *channels) {
    enable_all(channels, false);
}

/* Each of a task's events is enabled all the time, but runs only on its own CPU. */
static int read_task(const struct th_channels *channels, enum th_role role, const int *descriptors,
                     struct th_sampled_reading *total) {
    uint64_t enabled_ns = 0;
    for (size_t i = 0; i < channels->count; i++) {
        struct th_sampled_reading part = {0};
        if (channels->each[i].role != role || descriptors[i] < 0)
            continue;
        ssize_t length = th_perf_read(descriptors[i], &part, sizeof part);
        if (length <= 0)
            return FAIL(EIO, "cannot read the counters: %s",
                        th_error_words((int)-length ?: ENODATA));
        total->value += part.value;
        total->running_ns += part.running_ns;
        total->lost += part.lost;
        enabled_ns = MAX(enabled_ns, part.enabled_ns);
    }
    total->enabled_ns += enabled_ns;
    return 0;
}

/* Adds up the events of one role, over all CPUs and threads. */
static int channels_read(const struct th_channels *channels, enum th_role role,
                         struct th_sampled_reading *total) {
    *total = (struct th_sampled_reading){0};
    int status = 0;
    for (size_t i = 0; i < descriptor_count(channels) && status == 0; i += channels->count)
        status = read_task(channels, role, channels->descriptors + i, total);
    uint64_t told = 0;
    for (size_t i = 0; i < channels->count; i++)
        told += channels->each[i].role == role ? channels->each[i].lost : 0;
    total->lost = MAX(total->lost, told);
    return status;
}

void th_channels_close(struct th_channels *channels) {
    close_events(channels);
    if (channels->poll > 0)
        close(channels->poll);
    free(channels->each);
    free(channels->descriptors);
    free(channels->tasks.ids);
}

/* ---- Reading in order ---- */

/* With the sample_type that we ask for, any record but a sample ends with its time. */
static uint64_t next_time(const struct th_ring *ring) {
    union {
        uint64_t word;
        struct perf_event_header header;
    } first = {th_ring_word(ring, 0)};
    return th_ring_word(ring, first.header.type == PERF_RECORD_SAMPLE
                                  ? offsetof(struct th_sample_record, time_ns)
                                  : first.header.size - sizeof(uint64_t));
}

/* The channels that have records, as a heap with the oldest record first. */
struct queue {
    struct th_channel **each;
    size_t count;
};

static void sift_down(struct queue *queue, size_t at) {
    struct th_channel **each = queue->each, *moving = each[at];
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        if (child + 1 < queue->count && each[child + 1]->next_ns < each[child]->next_ns)
            child++;
        if (each[child]->next_ns >= moving->next_ns)
            break;
        each[at] = each[child];
    }
    each[at] = moving;
}

/* While we look at one ring, a thread may map code on a CPU that we have passed, and be sampled in
 * it on one that we have yet to reach. So we look twice, and stop after the records of the first
 * look: all that led up to those was written by then, and is in the second. Returns their bytes. */
static uint64_t look_twice(struct th_channels *channels, struct queue *queue) {
    uint64_t due_bytes = 0;
    struct th_channel *first = channels->each, *end = first + channels->count;
    while (first < end && first->role == ROLE_WAKE)
        first++;
    for (struct th_channel *channel = first; channel < end; channel++) {
        if (channel->ring.page)
            th_ring_refresh(&channel->ring);
        channel->due = channel->ring.head;
        due_bytes += channel->ring.head - channel->ring.tail;
    }
    for (struct th_channel *channel = first; channel < end; channel++)
        if (channel->ring.page && th_ring_refresh(&channel->ring)) {
            channel->next_ns = next_time(&channel->ring);
            queue->each[queue->count++] = channel;
        }
    for (size_t i = queue->count / 2; i-- > 0;)
        sift_down(queue, i);
    return due_bytes;
}

void th_channels_drain(struct th_channels *channels, th_record_visitor *visit, void *context) {
    struct th_channel *busy[ROLES * CPU_SETSIZE];
    struct queue queue = {busy, 0};
    for (uint64_t due_bytes = look_twice(channels, &queue); due_bytes > 0 && queue.count > 0;) {
        struct th_channel *oldest = busy[0];
        struct th_ring *ring = &oldest->ring;
        const struct perf_event_header *record = th_ring_peek(ring);
        due_bytes -= ring->tail < oldest->due ? record->size : 0;
        visit(context, oldest, record);
        th_ring_pop(ring);
        if (ring->tail == ring->head)
            busy[0] = busy[--queue.count];
        else
            oldest->next_ns = next_time(ring);
        sift_down(&queue, 0);
    }
}

/* ---- Totals ---- */

enum { FEWEST_SAMPLES_TO_ESTIMATE = 20 }; /* for each thread, which leaves a period unsampled */

static unsigned percent(uint64_t part, uint64_t whole) {
    return (unsigned)(100.0 * (double)part / (double)whole + 0.5);
}

/* The events of different CPUs start and stop at slightly different times. */
static bool was_shared(const struct th_sampled_reading *reading) {
    return reading->running_ns + reading->enabled_ns / 100 + NS_PER_MS < reading->enabled_ns;
}

static bool leaves_out_kernel(const struct th_sampled_event *event) {
    return event->is_timer && !(event->each[0].counter.modes & MODE_KERNEL);
}

static void explain_shortfall(const struct th_sampling_outcome *outcome,
                              const struct th_sampled_event *event, uint64_t value,
                              struct th_profile_facts *facts) {
    uint64_t due = value / event->period, taken = outcome->samples + facts->lost;
    if (taken + due / 50 + 2 >= due)
        return;
    const char *cause = "each thread leaves up to a period unsampled on each CPU";
    if (leaves_out_kernel(event) && outcome->threads * 10 > due - taken)
        cause =
            "each thread leaves up to a period unsampled on each CPU, and time in the kernel is "
            "sampled only by root, or with kernel.perf_event_paranoid=1";
    else if (leaves_out_kernel(event))
        cause = "time in the kernel is sampled only by root, or with kernel.perf_event_paranoid=1";
    else if (taken == 0 && facts->attribution == ATTRIBUTION_PRECISE && due > outcome->threads)
        cause = "a hypervisor may withhold precise samples, so try --attribution plain";
    else if (event->is_timer && outcome->threads * 2 < due - taken)
        cause = "the timer fired late, as it does while a hypervisor has the CPU";
    else if (outcome->threads * 2 < due - taken)
        cause = "interrupts came late, or just after the thread had entered the kernel";
    FACTS_NOTE(facts, "%u%% of the count has no samples: %s", percent(due - taken, due), cause);
}

static void note_doubts(const struct th_sampling_outcome *outcome,
                        const struct th_channels *channels, struct th_profile_facts *facts) {
    struct th_sampled_reading changes;
    if (channels_read(channels, ROLE_CHANGES, &changes) == 0 && changes.lost > 0)
        FACTS_NOTE(facts,
                   "%" PRIu64 " records of mappings and threads were lost, so some names "
                   "may be missing or wrong",
                   changes.lost);
    if (facts->attribution == ATTRIBUTION_PRECISE && outcome->exact_samples < outcome->samples)
        FACTS_NOTE(facts,
                   "%" PRIu64 " samples are not marked exact, and may be an instruction "
                   "late",
                   outcome->samples - outcome->exact_samples);
}

static struct th_count unavailable(struct th_sampling_outcome *outcome, struct th_count count,
                                   const char *reason) {
    snprintf(outcome->note, sizeof outcome->note, "%s", reason);
    count.origin = ORIGIN_UNAVAILABLE;
    return count;
}

struct th_count th_sampling_conclude(struct th_sampling_outcome *outcome,
                                     const struct th_channels *channels,
                                     struct th_profile_facts *facts) {
    const struct th_sampled_event *event = channels->event;
    struct th_count count = {facts->event, outcome->note, facts->origin, .unit = facts->unit};
    struct th_sampled_reading reading;
    if (channels_read(channels, ROLE_BEST, &reading) < 0)
        return unavailable(outcome, count, tallyho_error());
    facts->lost += reading.lost;
    note_doubts(outcome, channels, facts);
    if (channels->has_switches)
        return unavailable(outcome, count, "its samples add up the time of all threads");
    if (facts->throttled)
        return unavailable(outcome, count,
                           "the kernel stops the counter while it throttles "
                           "sampling; give a longer period");
    if (event->counts_kernel_too) {
        uint64_t taken = outcome->samples + facts->lost;
        if (taken < FEWEST_SAMPLES_TO_ESTIMATE * outcome->threads)
            return unavailable(outcome, count,
                               "its sampler counts the kernel too, and there are too few samples "
                               "to estimate it from; count it with `tallyho stat`");
        snprintf(outcome->note, sizeof outcome->note, "the samples times the period");
        count.origin = ORIGIN_ESTIMATED;
        reading.value = taken * event->period;
    }
    explain_shortfall(outcome, event, reading.value, facts);
    count.value = reading.value;
    if (was_shared(&reading)) {
        if (reading.running_ns == 0)
            return unavailable(outcome, count,
                               "it never had a turn on a counter; stop their other users");
        FACTS_NOTE(facts,
                   "it had a counter for only %u%% of the time, and was not sampled in "
                   "the rest",
                   percent(reading.running_ns, reading.enabled_ns));
        count.enabled_ns = reading.enabled_ns;
        count.running_ns = reading.running_ns;
        count.value = th_scale(reading.value, reading.enabled_ns, reading.running_ns);
    }
    if (event->cycles_per_ns > 0)
        count.value = (uint64_t)((double)count.value * event->cycles_per_ns);
    return count;
}
