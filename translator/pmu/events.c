/* Reading, controlling and freeing the events of the virtual PMU, alone and in groups. */
#include "pmu/tables.h"

#include "core/syscalls.h"

#include <sys/ioctl.h>

bool event_is_all_kernels(const struct tr_pmu_event *event) {
    const struct tr_pmu_event *leader = event_at(event->leader);
    for (size_t i = 0; is_kernels(event) && i < group_size(leader); i++)
        if (!is_kernels(event_at(leader->members[i])))
            return false;
    return is_kernels(event);
}

/* The events that a call is about. */
struct selection {
    size_t count;
    struct tr_pmu_event *each[TR_PMU_GROUP];
};

static void select_events(struct selection *selection, struct tr_pmu_event *event, bool is_group) {
    const struct tr_pmu_event *leader = event_at(event->leader);
    size_t count = is_group ? group_size(leader) : 0;
    selection->each[0] = event;
    selection->count = MAX(count, 1);
    for (size_t i = 0; i < count; i++)
        selection->each[i] = event_at(leader->members[i]);
}

/* Its count if it is not among them. */
static size_t position_of(const struct selection *selection, const struct tr_pmu_event *event) {
    size_t position = 0;
    while (position < selection->count && selection->each[position] != event)
        position++;
    return position;
}

/* Whether the program's memory can be written there. The kernel writes a word to find out. */
static bool is_writable(uint64_t address, size_t bytes) {
    uint64_t last = address + bytes - sizeof(uint64_t);
    return address && KERNEL(time, address) != -EFAULT &&
           (address / PAGE_BYTES == (address + bytes - 1) / PAGE_BYTES ||
            KERNEL(time, last) != -EFAULT);
}

/* --- Reading ---------------------------------------------------------------------------------- */

#define TIMES (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)
#define WORDS_FOR_EACH(format) (1 + count_bits((format) & (PERF_FORMAT_ID | PERF_FORMAT_LOST)))
#define WORDS_FOR_ALL(format) count_bits((format) & (PERF_FORMAT_GROUP | TIMES))

/* The kernel gives a group of its own in the order in which we have it. */
static long read_kernels(struct thread *self, struct tr_pmu_event *event, uint64_t *count) {
    const struct tr_pmu_event *leader = event_at(event->leader);
    uint64_t words[MOST_READ_WORDS], format = event->attributes.read_format;
    size_t place = 0;
    if (format & PERF_FORMAT_GROUP && is_kernels(leader)) {
        place = WORDS_FOR_ALL(format);
        for (size_t i = 0; i < group_size(leader) && event_at(leader->members[i]) != event; i++)
            place += is_kernels(event_at(leader->members[i])) ? WORDS_FOR_EACH(format) : 0;
    }
    long bytes = KERNEL(read, descriptor_of(self, event), words, sizeof words);
    if (bytes < 0 || place >= (size_t)bytes / sizeof *words)
        return bytes < 0 ? bytes : -EINVAL;
    *count = words[place];
    return 0;
}

/* The injector notes a program that it could not enter. */
static bool has_gone_native(const struct tr_pmu_task *task) {
    const struct tr_control *control = engine.control;
    for (size_t i = 0; i < MIN(control->native_count, TR_MAX_NATIVE_PROCESSES); i++)
        if (control->native_processes[i].id == task->process)
            return true;
    return false;
}

/* The first of the figures also has the times. */
static void add_task(struct thread *self, const struct selection *selection,
                     const struct tr_pmu_counter *first, bool has_times,
                     struct tr_pmu_figures *figures) {
    struct reading reading;
    reading_begin(&reading, self, task_at(first->task));
    if (reading.self && selection->each[0]->cpu >= 0)
        counters_note_cpu(&reading);
    if (reading.task->state == TR_TASK_IN_EXEC && has_gone_native(reading.task))
        selection->each[0]->is_lost = true;
    counter_add_figures(&reading, first, has_times, &figures[0]);
    if (selection->count == 1)
        return;
    EACH_OF_TASK (counter, reading.task) {
        size_t position = position_of(selection, event_at(counter->event));
        if (position > 0 && position < selection->count)
            counter_add_figures(&reading, counter, false, &figures[position]);
    }
}

static long gather(struct thread *self, const struct selection *selection, bool has_times,
                   struct tr_pmu_figures *figures) {
    for (size_t i = 0; i < selection->count; i++) {
        const struct tr_pmu_figures *ended = selection->each[i]->of_ended;
        figures[i] = (struct tr_pmu_figures){ended[0].count + ended[1].count,
                                             ended[0].enabled_ns + ended[1].enabled_ns,
                                             ended[0].running_ns + ended[1].running_ns};
    }
    EACH_OF_EVENT (counter, selection->each[0])
        add_task(self, selection, counter, has_times, figures);
    long status = 0;
    for (size_t i = 0; i < selection->count && status == 0; i++) {
        struct tr_pmu_event *event = selection->each[i];
        if (is_kernels(event))
            status = read_kernels(self, event, &figures[i].count);
        else /* a running thread's total can step back a little */
            figures[i].count = event->highest = MAX(event->highest, figures[i].count);
    }
    return status;
}

static uint64_t *put_times(uint64_t *at, uint64_t format, const struct tr_pmu_figures *figures) {
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        *at++ = figures->enabled_ns;
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        *at++ = figures->running_ns;
    return at;
}

long event_words(struct thread *self, struct tr_pmu_event *event, uint64_t words[MOST_READ_WORDS]) {
    struct tr_pmu_figures figures[TR_PMU_GROUP];
    struct selection selection;
    uint64_t format = event->attributes.read_format, *at = words;
    select_events(&selection, event, format & PERF_FORMAT_GROUP);
    long status = gather(self, &selection, format & TIMES, figures);
    if (status < 0 || selection.each[0]->is_lost)
        return status;
    if (format & PERF_FORMAT_GROUP) {
        *at++ = selection.count;
        at = put_times(at, format, &figures[0]);
    }
    for (size_t i = 0; i < selection.count; i++) {
        *at++ = figures[i].count;
        if (!(format & PERF_FORMAT_GROUP))
            at = put_times(at, format, &figures[0]);
        if (format & PERF_FORMAT_ID)
            *at++ = selection.each[i]->id;
        if (format & PERF_FORMAT_LOST)
            *at++ = selection.each[i]->lost_samples;
    }
    return at - words;
}

/* An event that has lost count reads as empty, like a pinned one that has lost its register. */
long event_read(struct thread *self, struct tr_pmu_event *event, uint64_t buffer, size_t room) {
    uint64_t words[MOST_READ_WORDS];
    long count = event_words(self, event, words);
    size_t bytes = (size_t)count * sizeof *words;
    if (count <= 0)
        return count;
    if (room < bytes)
        return -ENOSPC;
    if (!is_writable(buffer, bytes))
        return -EFAULT;
    memcpy((void *)buffer, words, bytes);
    return (long)bytes;
}

/* --- Enabling, disabling and resetting -------------------------------------------------------- */

static void control_task(struct thread *self, const struct selection *selection,
                         struct tr_pmu_task *task, unsigned request) {
    struct reading reading;
    reading_begin(&reading, self, task);
    if (reading.self && selection->each[0]->cpu >= 0)
        counters_note_cpu(&reading);
    EACH_OF_TASK (counter, task) {
        if (position_of(selection, event_at(counter->event)) == selection->count)
            continue;
        if (request == PERF_EVENT_IOC_RESET) {
            counter->reset_at = counter_count(&reading, counter);
            ring_publish(&reading, counter);
        } else {
            counter->is_enabled = request == PERF_EVENT_IOC_ENABLE;
        }
    }
    counters_update(&reading);
}

/* Under a leader of ours, the kernel's event is enabled only while it is active. */
static void control_kernels(struct thread *self, const struct selection *selection,
                            unsigned request) {
    const struct tr_pmu_event *leader = event_at(selection->each[0]->leader);
    bool follows_ours = !is_kernels(leader) && request != PERF_EVENT_IOC_RESET;
    for (size_t i = 0; i < group_size(leader); i++) {
        const struct tr_pmu_event *member = event_at(leader->members[i]);
        if (!is_kernels(member))
            continue;
        bool is_active = counter_at(member->first_counter)->is_active;
        if (follows_ours)
            KERNEL(ioctl, descriptor_of(self, member),
                   is_active ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
        else if (position_of(selection, member) < selection->count)
            KERNEL(ioctl, descriptor_of(self, member), request, 0);
    }
}

/* As in the kernel, a reset leaves what children that have ended had counted. */
static void control_counters(struct thread *self, const struct selection *selection,
                             unsigned request) {
    EACH_OF_EVENT (counter, selection->each[0])
        control_task(self, selection, task_at(counter->task), request);
    for (size_t i = 0; i < selection->count && request == PERF_EVENT_IOC_RESET; i++)
        selection->each[i]->of_ended[0].count = selection->each[i]->highest = 0;
}

void event_control(struct thread *self, struct tr_pmu_event *event, unsigned request,
                   bool is_for_group) {
    struct selection selection;
    select_events(&selection, event, is_for_group);
    control_counters(self, &selection, request);
    if (!event_is_all_kernels(event))
        control_kernels(self, &selection, request);
}

/* --- Other requests --------------------------------------------------------------------------- */

long event_set_output(struct tr_pmu_event *event, struct tr_pmu_event *to) {
    if (to && (to == event || is_kernels(to) || to->cpu != event->cpu ||
               (to->cpu < 0 && to->target != event->target) ||
               to->attributes.use_clockid != event->attributes.use_clockid ||
               to->attributes.clockid != event->attributes.clockid || !ring_owner(to)->ring.pages))
        return -EINVAL;
    if (event->ring.pages)
        return -EINVAL;
    event->output = to ? NUMBER_OF(events, ring_owner(to)) : 0;
    return 0;
}

static long redirect(struct thread *self, struct tr_pmu_event *event, int descriptor) {
    uint64_t id;
    struct tr_pmu_event *to = descriptor_event(self, descriptor);
    if (!to && descriptor != -1)
        return KERNEL(ioctl, descriptor, PERF_EVENT_IOC_ID, &id) == 0 ? -EINVAL : -EBADF;
    return event_set_output(event, to);
}

static long set_period(struct thread *self, struct tr_pmu_event *event, uint64_t address) {
    struct perf_event_attr *attributes = &event->attributes;
    uint64_t value;
    if (!is_readable(address, sizeof value))
        return -EFAULT;
    memcpy(&value, (const void *)address, sizeof value);
    if (!attributes->sample_period || !value ||
        (attributes->freq ? value > engine.pmu->offer.most_samples_per_second : value >> 63))
        return -EINVAL;
    attributes->sample_period = value;
    EACH_OF_EVENT (counter, event) {
        struct reading reading;
        reading_begin(&reading, self, task_at(counter->task));
        overflow_restart(counter, counter_count(&reading, counter));
        task_notify(reading.task);
    }
    return 0;
}

static long refresh(struct thread *self, struct tr_pmu_event *event, int32_t overflows) {
    if (event->attributes.inherit || !event->attributes.sample_period)
        return -EINVAL;
    event->overflows_left = (int32_t)((uint32_t)event->overflows_left + (uint32_t)overflows);
    event_control(self, event, PERF_EVENT_IOC_ENABLE, false);
    return 0;
}

static long give_id(const struct tr_pmu_event *event, uint64_t address) {
    if (!is_writable(address, sizeof event->id))
        return -EFAULT;
    memcpy((void *)address, &event->id, sizeof event->id);
    return 0;
}

static long pause_output(struct tr_pmu_event *event, bool pauses) {
    struct tr_pmu_ring *ring = &ring_owner(event)->ring;
    if (ring->pages <= 1)
        return -EINVAL;
    ring->is_paused = pauses;
    return 0;
}

static long serve_own_request(struct thread *self, struct tr_pmu_event *event, unsigned request,
                              uint64_t argument) {
    switch (request) {
    case PERF_EVENT_IOC_REFRESH:
        return refresh(self, event, (int32_t)argument);
    case PERF_EVENT_IOC_PERIOD:
        return set_period(self, event, argument);
    case PERF_EVENT_IOC_ID:
        return give_id(event, argument);
    case PERF_EVENT_IOC_SET_OUTPUT:
        return redirect(self, event, (int)argument);
    case PERF_EVENT_IOC_PAUSE_OUTPUT:
        return pause_output(event, argument);
    case PERF_EVENT_IOC_SET_FILTER:
    case PERF_EVENT_IOC_SET_BPF:
    case PERF_EVENT_IOC_QUERY_BPF:
        return -EINVAL;
    case PERF_EVENT_IOC_MODIFY_ATTRIBUTES:
        return -EOPNOTSUPP;
    default:
        return -ENOTTY;
    }
}

long event_ioctl(struct thread *self, struct tr_pmu_event *event, const struct syscall *call) {
    unsigned request = (unsigned)call->args[1];
    if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE ||
        request == PERF_EVENT_IOC_RESET) {
        event_control(self, event, request, call->args[2] & PERF_IOC_FLAG_GROUP);
        return event_is_all_kernels(event) ? forward_syscall(self) : 0;
    }
    if (!is_kernels(event))
        return serve_own_request(self, event, request, call->args[2]);
    long result = forward_syscall(self);
    if (result == 0 && request == PERF_EVENT_IOC_REFRESH)
        event_control(self, event, PERF_EVENT_IOC_ENABLE, false);
    return result;
}

/* --- Freeing ---------------------------------------------------------------------------------- */

static void leave_group(struct tr_pmu_event *event) {
    struct tr_pmu_event *leader = event_at(event->leader);
    size_t kept = 0;
    for (size_t i = 0, count = group_size(leader); i < count; i++)
        if (event_at(leader->members[i]) != event)
            leader->members[kept++] = leader->members[i];
    leader->member_count = (uint32_t)kept;
}

/* As in the kernel, each member goes on as a group of its own. */
static void disband(struct thread *self, struct tr_pmu_event *leader) {
    for (size_t i = 0; i < group_size(leader); i++) {
        struct tr_pmu_event *member = event_at(leader->members[i]);
        member->leader = member->members[0] = leader->members[i];
        member->member_count = 1;
        if (is_kernels(member) && !is_kernels(leader) &&
            counter_at(member->first_counter)->is_enabled)
            KERNEL(ioctl, descriptor_of(self, member), PERF_EVENT_IOC_ENABLE, 0);
        EACH_OF_EVENT (counter, member) {
            struct reading reading;
            reading_begin(&reading, self, task_at(counter->task));
            counters_update(&reading);
        }
    }
}

void event_free(struct thread *self, struct tr_pmu_event *event) {
    EACH_OF_EVENT (counter, event)
        counter_free(counter);
    leave_group(event);
    if (event == event_at(event->leader))
        disband(self, event);
    ring_free(event);
    event->id = event->inode = 0;
}

void event_release(struct thread *self, struct tr_pmu_event *event) {
    if (event->id && event->is_closed && !event->ring.mappings)
        event_free(self, event);
}
