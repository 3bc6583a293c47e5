/* The simulated system calls: all that wrapped.txt lists. */
#include "base/files.h"
#include "count/sources/perf/kernel.h"
#include "fake/machine.h"
#include "machine/cpu.h"
#include "machine/known_loop.h"

#include <errno.h>

#define WRAPPER(function) __typeof__(function) __wrap_##function
WRAPPER(th_perf_open);
WRAPPER(th_perf_open_sampling);
WRAPPER(th_perf_read);
WRAPPER(th_perf_enable);
WRAPPER(th_perf_id);
WRAPPER(th_perf_close);
WRAPPER(th_perf_map);
WRAPPER(th_perf_unmap);
WRAPPER(th_pmus);
WRAPPER(th_read_number);
__typeof__(th_read_number) __real_th_read_number;
WRAPPER(th_provoke_events);
WRAPPER(tallyho_clock_ticks);
WRAPPER(tallyho_clock_ns);
WRAPPER(sched_getaffinity);
WRAPPER(sched_setaffinity);

static struct fake_machine *const machine = &fake_machine;
static struct th_pmus boots[64];
static size_t boot_count;

void fake_publish_pmus(void) {
    assert_true(boot_count < LENGTH(boots));
    struct th_pmus *pmus = &boots[boot_count++];
    pmus->count = (size_t)machine->core_count;
    for (int cpu = 0; cpu < machine->core_count; cpu++) {
        pmus->each[cpu].type = cpu ? SECOND_PMU_TYPE : PERF_TYPE_RAW;
        pmus->each[cpu].id = machine->cores[cpu].id;
        CPU_SET(cpu, &pmus->each[cpu].cpus);
    }
}

const struct th_pmus *__wrap_th_pmus(void) {
    return &boots[boot_count - 1];
}

/* As in the kernel, a generic event that names no PMU goes to the first. -1 for no PMU of ours. */
static int cpu_for(const struct perf_event_attr *attributes) {
    uint64_t type = attributes->type;
    if (type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE) {
        type = attributes->config >> 32;
        if (type == 0 || machine->core_count == 1)
            return type == 0 ? 0 : -1;
    }
    if (type == SECOND_PMU_TYPE && machine->core_count == 2)
        return 1;
    return type == PERF_TYPE_RAW ? 0 : -1;
}

/* A descriptor is a place in the table. As in the kernel, a group must fit an empty PMU. */
int __wrap_th_perf_open(struct perf_event_attr *attributes, pid_t task, int leader) {
    static uint64_t last_id;
    int cpu = cpu_for(attributes), descriptor = 0;
    if (fake.open_error || task != 0 || cpu < 0)
        return -(fake.open_error ?: ENOENT);
    if (leader >= 0 && machine->events[leader].cpu != cpu) {
        fake.mixed_groups++;
        return -EINVAL;
    }
    if (leader >= 0 && fake_group_size(&machine->events[leader]) == machine->cores[cpu].counters)
        return -EINVAL;
    while (machine->events[descriptor].id)
        if (++descriptor == FAKE_EVENTS)
            return -EMFILE;
    machine->events[descriptor] = (struct fake_event){
        .attributes = *attributes,
        .id = ++last_id,
        .leader = &machine->events[leader >= 0 ? leader : descriptor],
        .cpu = cpu,
        .is_enabled = !attributes->disabled,
    };
    fake.open_count++;
    fake_switch();
    return descriptor;
}

/* No ring is simulated: fake_samples_of() tells what it would hold. */
int __wrap_th_perf_open_sampling(struct perf_event_attr *attributes, pid_t task, int cpu) {
    (void)cpu;
    int kind = cpu_for(attributes);
    int error = kind >= 0 ? fake_sampling_error(attributes, kind) : 0;
    return error ? -error : __wrap_th_perf_open(attributes, task, -1);
}

long __wrap_th_read_number(const char *path, long otherwise) {
    return strcmp(path, "/proc/sys/kernel/perf_event_max_sample_rate") == 0
               ? fake.most_samples_a_second
               : __real_th_read_number(path, otherwise);
}

/* Lays the reading out as perf_event_open(2) does for the format that was asked for. */
ssize_t __wrap_th_perf_read(int descriptor, void *buffer, size_t size) {
    const struct fake_event *leader = &machine->events[descriptor];
    uint64_t format = leader->attributes.read_format, words[3 + 2 * FAKE_EVENTS];
    size_t count = 0;
    fake.reads++;
    machine->ticks += fake.read_ticks;
    if (leader->is_evicted)
        return 0;
    assert_true(format & PERF_FORMAT_GROUP);
    words[count++] = (uint64_t)fake_group_size(leader);
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        words[count++] = leader->enabled_ns;
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        words[count++] = leader->running_ns + fake.extra_ns;
    for (const struct fake_event *event = leader; event < machine->events + FAKE_EVENTS; event++) {
        if (!event->id || event->leader != leader)
            continue;
        words[count++] = event->count;
        if (format & PERF_FORMAT_ID)
            words[count++] = event->id;
    }
    size_t length = (count - fake.reads_short) * sizeof *words;
    if (length > size)
        return -ENOSPC;
    memcpy(buffer, words, length);
    return (ssize_t)length;
}

int __wrap_th_perf_enable(int descriptor, bool enabled) {
    machine->events[descriptor].is_enabled = enabled;
    fake_switch();
    return 0;
}

uint64_t __wrap_th_perf_id(int descriptor) {
    return machine->events[descriptor].id;
}

void __wrap_th_perf_close(int descriptor) {
    machine->events[descriptor].id = 0;
    fake.open_count--;
    fake_switch();
}

const struct perf_event_mmap_page *__wrap_th_perf_map(int descriptor) {
    return fake.cannot_map ? NULL : &machine->events[descriptor].page;
}

void __wrap_th_perf_unmap(const struct perf_event_mmap_page *page) {
    (void)page;
}

void __wrap_th_provoke_events(void) {
    uint64_t speed = fake.speed;
    if (fake.silent_trials > 0) {
        fake.silent_trials--;
        fake.speed = 0;
    }
    fake_run(1000);
    fake.speed = speed;
}

uint64_t __wrap_tallyho_clock_ticks(void) {
    return machine->ticks;
}

uint64_t __wrap_tallyho_clock_ns(void) {
    return machine->now_ns + 12345; /* its zero is not the kernel's */
}

int __wrap_sched_getaffinity(pid_t task, size_t size, cpu_set_t *cpus) {
    (void)task;
    CPU_ZERO_S(size, cpus);
    for (int cpu = 0; cpu < machine->core_count; cpu++)
        if (fake.allowed & 1U << cpu)
            CPU_SET_S(cpu, size, cpus);
    return 0;
}

int __wrap_sched_setaffinity(pid_t task, size_t size, const cpu_set_t *cpus) {
    (void)task;
    fake.allowed = (CPU_ISSET_S(0, size, cpus) ? 1 : 0) | (CPU_ISSET_S(1, size, cpus) ? 2 : 0);
    if (!(fake.allowed & 1U << machine->cpu))
        fake_move_to(!machine->cpu);
    return 0;
}
