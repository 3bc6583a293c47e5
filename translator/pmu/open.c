/* perf_event_open(), with the kernel's checks in the kernel's order.
 *
 * Other events than the hardware's go to the kernel. Those that follow a task of the command get an
 * entry too, since one of ours may come to share their group. The kernel knows nothing of our
 * leaders, so it has a member of theirs on its own, and pmu/events.c starts and stops that. */
#include "pmu/tables.h"

#include "core/syscalls.h"

#include <sys/ioctl.h>

struct request {
    struct thread *self;
    struct perf_event_attr attributes;
    int32_t id, cpu, group;
    uint64_t flags;
    struct tr_pmu_code code;
    uint8_t *uses; /* of that; NULL for the library's, which gives its source itself */
    struct tr_pmu_task *task;
    struct tr_pmu_event *leader;
};

/* --- Attributes ------------------------------------------------------------------------------- */

/* A struct that is newer than ours may have nothing in its new part. */
static long copy_attributes(struct perf_event_attr *to, uint64_t address) {
    const struct perf_event_attr *from = (const struct perf_event_attr *)address;
    if (!is_readable(address, sizeof(uint64_t)))
        return -EFAULT;
    size_t bytes = from->size ?: PERF_ATTR_SIZE_VER0;
    bool fits = bytes >= PERF_ATTR_SIZE_VER0 && bytes <= PAGE_BYTES;
    if (fits && !is_readable(address, bytes))
        return -EFAULT;
    for (size_t i = sizeof *to; fits && i < bytes; i++)
        fits = ((const char *)from)[i] == 0;
    if (!fits)
        return -E2BIG;
    memcpy(to, from, MIN(bytes, sizeof *to));
    to->size = sizeof *to;
    return 0;
}

/* The kernel tells the caller which size it knows. */
static long refuse_size(uint64_t address) {
    uint32_t *size = &((struct perf_event_attr *)address)->size;
    if (KERNEL(getcpu, size, NULL, NULL) == 0) /* so it can be written */
        *size = sizeof(struct perf_event_attr);
    return -E2BIG;
}

static bool has_bad_registers(uint64_t fields, uint64_t field, uint64_t mask) {
    return fields & field && (!mask || mask & ~SAMPLED_REGISTERS);
}

static bool has_bad_fields(const struct perf_event_attr *given) {
    const uint64_t weights = PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT;
    uint64_t fields = given->sample_type;
    return fields >= 2 * PERF_SAMPLE_WEIGHT_STRUCT || (fields & weights) == weights ||
           (fields & PERF_SAMPLE_BRANCH_STACK &&
            !(given->branch_sample_type & ~(uint64_t)PERF_SAMPLE_BRANCH_PLM_ALL)) ||
           has_bad_registers(fields, PERF_SAMPLE_REGS_USER, given->sample_regs_user) ||
           has_bad_registers(fields, PERF_SAMPLE_REGS_INTR, given->sample_regs_intr) ||
           (fields & PERF_SAMPLE_STACK_USER &&
            (given->sample_stack_user >= UINT16_MAX || given->sample_stack_user % 8));
}

static bool is_malformed(const struct perf_event_attr *given) {
    return given->__reserved_1 || given->__reserved_2 ||
           given->read_format >= 2 * PERF_FORMAT_LOST || has_bad_fields(given) ||
           (given->inherit_thread && !given->inherit) ||
           (given->remove_on_exec && given->enable_on_exec) ||
           (given->sigtrap && !given->remove_on_exec) ||
           (given->freq ? given->sample_freq > engine.pmu->offer.most_samples_per_second
                        : given->sample_period >> 63);
}

static bool is_known_clock(clockid_t clock) {
    return clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_REALTIME ||
           clock == CLOCK_BOOTTIME || clock == CLOCK_TAI;
}

/* What a simple PMU lacks, or only the kernel's mode would give. */
static bool is_unsupported(const struct perf_event_attr *given, const struct tr_pmu_code *code) {
    const uint64_t lacking = PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_AUX |
                             PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |
                             PERF_SAMPLE_CODE_PAGE_SIZE;
    bool is_exact = code->source == TR_PMU_SUM || code->source == TR_PMU_NOTHING;
    return given->sample_type & lacking || given->aux_output || given->context_switch ||
           given->write_backward || (given->precise_ip && !is_exact) ||
           (code->type != PERF_TYPE_SOFTWARE && (given->exclude_user || given->exclude_host)) ||
           (given->sample_period && code->sum.minus);
}

/* --- Codes ------------------------------------------------------------------------------------ */

static bool is_core_type(uint32_t type) {
    for (size_t i = 0; i < TR_PMU_REAL_TYPES; i++)
        if (type && type == engine.pmu->offer.real_types[i])
            return true;
    return type == PERF_TYPE_RAW;
}

static bool is_generic(uint32_t type) {
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
}

/* A profiler adds a dummy event for the records of mappings, which must share our rings. */
static bool is_ours(const struct request *request) {
    static bool has_sampled;
    const struct perf_event_attr *given = &request->attributes;
    if (given->type == PERF_TYPE_SOFTWARE)
        return engine.pmu->offer.kernel_refuses ||
               (given->config == PERF_COUNT_SW_DUMMY && has_sampled && request->id != -1);
    bool is_hardware =
        given->type == TR_PMU_SUM_TYPE || is_generic(given->type) || is_core_type(given->type);
    pmu_private->has_opened |= is_hardware;
    has_sampled |= is_hardware && given->sample_period;
    return is_hardware;
}

static bool is_out_of_range(uint32_t type, uint64_t config) {
    if (type == PERF_TYPE_HARDWARE)
        return config >= PERF_COUNT_HW_MAX;
    return type == PERF_TYPE_HW_CACHE &&
           ((uint8_t)config >= PERF_COUNT_HW_CACHE_MAX ||
            (uint8_t)(config >> 8) >= PERF_COUNT_HW_CACHE_OP_MAX ||
            (uint8_t)(config >> 16) >= PERF_COUNT_HW_CACHE_RESULT_MAX);
}

static void note_refusal(uint32_t type, uint64_t config) {
    struct tr_pmu_uses *uses = &engine.pmu->uses;
    size_t count = MIN(uses->refusal_count, TR_PMU_REFUSALS);
    for (size_t i = 0; i < count; i++)
        if (uses->refusals[i].type == type && uses->refusals[i].config == config)
            return;
    if (count < TR_PMU_REFUSALS)
        uses->refusals[count] = (struct tr_pmu_refusal){type, config};
    uses->refusal_count = (uint32_t)count + 1;
}

/* A generic event may name its PMU in its upper half. */
static long find_code(struct request *request) {
    const struct perf_event_attr *given = &request->attributes;
    const struct tr_pmu_offer *offer = &engine.pmu->offer;
    uint32_t type = is_core_type(given->type) ? PERF_TYPE_RAW : given->type;
    uint64_t config = type == PERF_TYPE_RAW ? given->config & ~DRIVERS_EVENT_BITS : given->config;
    request->code = (struct tr_pmu_code){type, TR_PMU_SUM, config, {config, given->config1}};
    if (type == TR_PMU_SUM_TYPE)
        return (config | given->config1) & ~offered_events() ? -ENOENT : 0;
    if (is_generic(type) && config >> 32 && !is_core_type((uint32_t)(config >> 32)))
        return -ENOENT;
    if (is_generic(type) && is_out_of_range(type, config = (uint32_t)config))
        return -EINVAL;
    for (size_t i = 0; i < TR_PMU_CODES && i < offer->code_count; i++) {
        request->code = offer->codes[i];
        request->uses = &engine.pmu->uses.of[i];
        if (request->code.type == type && request->code.config == config)
            return 0;
    }
    note_refusal(type, config);
    return -ENOENT;
}

/* --- Tasks and groups ------------------------------------------------------------------------- */

static long find_task(struct request *request) {
    if (request->id == -1)
        return 0;
    if (request->id < 0 || (request->id && KERNEL(kill, request->id, 0) == -ESRCH))
        return -ESRCH;
    request->task = task_find(request->self, request->id);
    return 0;
}

static long find_leader(struct request *request) {
    uint64_t id;
    if (request->group == -1)
        return 0;
    request->leader = descriptor_event(request->self, request->group);
    return request->leader                                              ? 0
           : KERNEL(ioctl, request->group, PERF_EVENT_IOC_ID, &id) == 0 ? -EINVAL
                                                                        : -EBADF;
}

static struct tr_pmu_event *leader_to_join(const struct request *request) {
    return request->flags & PERF_FLAG_FD_NO_GROUP ? NULL : request->leader;
}

static bool samples_group(const struct perf_event_attr *given) {
    return given->sample_period && given->sample_type & PERF_SAMPLE_READ &&
           given->read_format & PERF_FORMAT_GROUP;
}

/* Neither we nor the kernel can put the other's counts in a sample. */
static bool may_join(const struct request *request, bool is_for_kernel) {
    const struct tr_pmu_event *leader = leader_to_join(request);
    const struct perf_event_attr *given = &request->attributes;
    if (!leader)
        return true;
    for (size_t i = 0; i < group_size(leader); i++) {
        const struct tr_pmu_event *member = event_at(leader->members[i]);
        if (is_kernels(member) != is_for_kernel &&
            (samples_group(given) || samples_group(&member->attributes)))
            return false;
    }
    const struct perf_event_attr *leaders = &leader->attributes;
    return leader == event_at(leader->leader) && group_size(leader) < TR_PMU_GROUP &&
           request->task && leader->target == request->task->serial &&
           leader->cpu == request->cpu && leaders->inherit == given->inherit &&
           leaders->use_clockid == given->use_clockid &&
           (!given->use_clockid || leaders->clockid == given->clockid) && !given->pinned &&
           !given->exclusive;
}

static bool has_room_to_sample(const struct request *request) {
    size_t count = 0;
    EACH_OF_TASK (counter, request->task) {
        const struct tr_pmu_event *event = event_at(counter->event);
        count += is_sampled(event) && (event->cpu < 0 || event->cpu == request->cpu);
    }
    return count < TR_MAX_SAMPLERS;
}

/* Only the command's tasks are translated, so to the rest we are like a user with no rights. */
static long check_target(const struct request *request) {
    const struct perf_event_attr *given = &request->attributes;
    struct tr_pmu_uses *uses = &engine.pmu->uses;
    if (given->use_clockid && !is_known_clock(given->clockid))
        return -EINVAL;
    if (given->sample_type & PERF_SAMPLE_CALLCHAIN && given->sample_max_stack > MOST_CALLERS)
        return -EOVERFLOW;
    if (!request->task) {
        *(request->id == -1 ? &uses->has_asked_for_cpus : &uses->has_asked_for_strangers) = true;
        return -EACCES;
    }
    if (!may_join(request, false))
        return -EINVAL;
    return given->sample_period && !has_room_to_sample(request) ? -ENOSPC : 0;
}

/* --- Entries ---------------------------------------------------------------------------------- */

static bool is_running(struct tr_pmu_name process) {
    EACH_TASK (task)
        if (task->state && task->name.space == process.space && task->process == process.id)
            return KERNEL(kill, process.id, 0) != -ESRCH;
    return false;
}

/* A process that is killed, or calls exec, does not say which descriptors that closes. */
static struct tr_pmu_event *find_free_event(struct thread *self) {
    EACH_EVENT (event)
        if (!event->id)
            return event;
    if (engine.pmu->last_event < TR_PMU_EVENTS - 1)
        return event_at(++engine.pmu->last_event);
    struct tr_pmu_event *found = NULL;
    EACH_EVENT (event)
        if (event->process.space == own_process(self).space && !is_running(event->process))
            event_free(self, found = event);
    engine.pmu->uses.is_full |= !found;
    return found;
}

/* It has no counter and is in no group yet. */
static struct tr_pmu_event *event_new(const struct request *request, uint64_t id) {
    struct tr_pmu_event *event = find_free_event(request->self);
    if (!event)
        return NULL;
    uint32_t number = NUMBER_OF(events, event);
    *event = (struct tr_pmu_event){.id = id,
                                   .code = request->code,
                                   .leader = number,
                                   .target = request->task->serial,
                                   .opener = request->self->pmu.ticket.serial,
                                   .cpu = request->cpu,
                                   .member_count = 1,
                                   .members = {(uint16_t)number},
                                   .attributes = request->attributes};
    return event;
}

static bool event_install(const struct request *request, struct tr_pmu_event *event) {
    struct tr_pmu_event *leader = leader_to_join(request);
    struct tr_pmu_counter *counter = counter_add(event, request->task);
    if (!counter)
        return false;
    if (leader) {
        size_t position = group_size(leader) % TR_PMU_GROUP;
        leader->members[position] = (uint16_t)NUMBER_OF(events, event);
        leader->member_count = (uint32_t)position + 1;
        event->leader = NUMBER_OF(events, leader);
    }
    counter->is_enabled = !event->attributes.disabled;
    counter->awaits_exec = event->attributes.enable_on_exec;
    request->task->is_watched |= request->task->process != own_process(request->self).id;
    struct reading reading;
    reading_begin(&reading, request->self, request->task);
    if (reading.self)
        counters_note_cpu(&reading);
    counters_update(&reading);
    return true;
}

/* --- Our events ------------------------------------------------------------------------------- */

static long check_request(struct request *request) {
    const struct perf_event_attr *given = &request->attributes;
    if (request->flags >= 2 * PERF_FLAG_FD_CLOEXEC || is_malformed(given))
        return -EINVAL;
    if (request->flags & PERF_FLAG_PID_CGROUP)
        return request->id == -1 || request->cpu == -1 ? -EINVAL : -EACCES;
    long status = find_leader(request) ?: find_task(request);
    if (status < 0)
        return status;
    if (((uint32_t)request->cpu >= engine.pmu->offer.cpu_count &&
         (request->id == -1 || request->cpu != -1)) ||
        (given->inherit && given->sample_type & PERF_SAMPLE_READ))
        return -EINVAL;
    return find_code(request)
               ?: is_unsupported(given, &request->code) ? -EOPNOTSUPP
                                                        : check_target(request);
}

static long open_ours(struct request *request) {
    long status = check_request(request);
    if (status < 0)
        return status;
    struct tr_pmu_event *event = event_new(request, pmu_new_id());
    if (!event)
        return -ENOMEM;
    status = request->flags & PERF_FLAG_FD_OUTPUT && request->leader
                 ? event_set_output(event, request->leader)
                 : 0;
    long descriptor =
        status ?: descriptor_make(request->self, event, request->flags & PERF_FLAG_FD_CLOEXEC);
    if (descriptor >= 0 && !event_install(request, event)) {
        KERNEL(close, descriptor);
        descriptor = -ENOMEM;
    }
    if (descriptor < 0)
        event_free(request->self, event);
    else if (request->uses)
        *request->uses = true;
    return descriptor;
}

/* --- The kernel's events ---------------------------------------------------------------------- */

/* It is to count only while our leader does. */
static long open_alone(const struct request *request) {
    struct perf_event_attr alone = request->attributes;
    const struct tr_pmu_counter *leaders = counter_at(request->leader->first_counter);
    if (!may_join(request, true) || request->flags & (PERF_FLAG_FD_OUTPUT | PERF_FLAG_FD_NO_GROUP))
        return -EINVAL;
    alone.enable_on_exec = (!alone.disabled || alone.enable_on_exec) &&
                           (leaders->is_enabled ? alone.enable_on_exec : leaders->awaits_exec);
    alone.disabled |= !leaders->is_enabled;
    alone.read_format &= ~(uint64_t)PERF_FORMAT_GROUP;
    return KERNEL(perf_event_open, &alone, request->id, request->cpu, -1, request->flags);
}

/* A group that we do not know whole is one that ours cannot join. */
static void note_kernel_event(const struct request *request, int descriptor) {
    uint64_t id = 0;
    bool has_leader = request->group != -1 && !(request->flags & PERF_FLAG_FD_NO_GROUP);
    struct tr_pmu_event *event = NULL;
    if (request->task && (!has_leader || (request->leader && may_join(request, true))) &&
        KERNEL(ioctl, descriptor, PERF_EVENT_IOC_ID, &id) == 0)
        event = event_new(request, id);
    if (event && event_install(request, event)) {
        descriptor_note(request->self, event, descriptor);
        return;
    }
    if (event)
        event_free(request->self, event);
    if (has_leader && request->leader)
        request->leader->is_lost = true;
}

static long open_kernels(struct request *request) {
    struct tr_pmu_uses *uses = &engine.pmu->uses;
    request->code.source = TR_PMU_KERNEL;
    find_leader(request);
    if (!(request->flags & PERF_FLAG_PID_CGROUP))
        find_task(request);
    if (request->leader && !event_is_all_kernels(request->leader) && !may_join(request, true))
        return -EINVAL;
    long descriptor = request->leader && !is_kernels(request->leader)
                          ? open_alone(request)
                          : forward_syscall(request->self);
    if (descriptor < 0)
        return descriptor;
    note_kernel_event(request, (int)descriptor);
    uses->has_kernel_events = true;
    uses->has_kernel_samples |= request->attributes.sample_period &&
                                request->attributes.sample_type & PERF_SAMPLE_IP &&
                                request->attributes.config != PERF_COUNT_SW_DUMMY;
    return descriptor;
}

long event_open(struct thread *self, const struct syscall *call) {
    struct request request = {self, .id = (int32_t)call->args[1], .cpu = (int32_t)call->args[2],
                              .group = (int32_t)call->args[3], .flags = call->args[4]};
    long status = copy_attributes(&request.attributes, call->args[0]);
    if (status == -E2BIG)
        request.attributes.type = ((const struct perf_event_attr *)call->args[0])->type;
    if (status == -E2BIG)
        return is_ours(&request) ? refuse_size(call->args[0]) : forward_syscall(self);
    return status ?: is_ours(&request) ? open_ours(&request) : open_kernels(&request);
}
