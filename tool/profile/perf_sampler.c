/* The sampler of `tallyho profile` that uses perf_event. */
#include "base/error.h"
#include "base/files.h"
#include "count/sources/perf/counter.h"
#include "count/sources/perf/encode.h"
#include "machine/clock.h"
#include "profile/perf_channels.h"
#include "profile/perf_tasks.h"
#include "profile/recording.h"
#include "profile/sampler.h"
#include "profile/waits.h"
#include "python/stacks.h"
#include "symbols/space.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct perf_sampler {
    struct th_sampler base;
    struct th_recording *recording;
    struct th_sampled_event event;
    struct th_channels channels;
    struct th_python python;
    bool shows_python;
    struct th_tasks tasks;
    struct th_place kernel; /* stands for all of it */
    struct th_sampling_outcome outcome;
    struct th_waits *waits; /* NULL unless it samples wall-time */
    pid_t last_sampled;     /* a thread, or 0 once its time in the queue has been read */
    uint64_t start_ns, queue_due_ns;
};

static bool is_in_user_mode(const struct th_sample_record *sample) {
    return (sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

/* As th_unwind(). The sample's space must be its process's own. */
static size_t unwind(struct perf_sampler *sampler, struct th_python_sample sample,
                     struct th_place *frames, size_t room, bool *is_cut) {
    if (!sampler->shows_python)
        return th_unwind(sample.space, sample.copy, frames, room, is_cut);
    sample.process = th_tasks_python(&sampler->tasks, sample.pid);
    return th_python_unwind(&sampler->python, &sample, frames, room, is_cut);
}

/* After the fixed fields come the ABI, the registers, the room for the stack, the stack, and how
 * much of that is filled. A thread with no user state has an ABI of 0 and no registers. */
static size_t add_user_frames(struct perf_sampler *sampler, struct th_space *space,
                              const struct th_sample_record *sample, struct th_place *frames,
                              size_t room) {
    struct th_profile_facts *facts = &sampler->recording->facts;
    const uint64_t abi = sample->more[0], *registers = sample->more + 1;
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return 0;
    struct th_stack_copy copy = {.pc = registers[SAMPLED_PC]};
    if (!facts->has_stacks || abi != PERF_SAMPLE_REGS_ABI_64) {
        facts->cut_stacks += facts->has_stacks;
        frames[0] = th_space_place(space, copy.pc);
        return 1;
    }
    for (size_t i = 0; i < SAMPLED_REGISTER_COUNT; i++)
        copy.registers[th_dwarf_number(i)] = registers[i];
    const uint64_t *stack = registers + SAMPLED_REGISTER_COUNT;
    copy.bytes = stack + 1;
    copy.length = stack[0] ? stack[1 + stack[0] / sizeof *stack] : 0;
    bool is_cut = false;
    struct th_python_sample taken = {.space = space,
                                     .copy = &copy,
                                     .pid = (pid_t)sample->pid,
                                     .tid = (pid_t)sample->tid,
                                     .time_ns = sample->time_ns};
    size_t depth = unwind(sampler, taken, frames, room, &is_cut);
    facts->cut_stacks += is_cut;
    return depth;
}

static struct th_place place_of(const struct perf_sampler *sampler, struct th_space *space,
                                const struct th_sample_record *sample) {
    return is_in_user_mode(sample) ? th_space_place(space, sample->address) : sampler->kernel;
}

/* The kernel is one frame, inside those of the user. */
static size_t find_frames(struct perf_sampler *sampler, struct th_space *space,
                          const struct th_sample_record *sample, struct th_place *frames) {
    size_t depth = 0;
    if (sampler->event.is_all_in_kernel) {
        depth = add_user_frames(sampler, space, sample, frames, MAX_STACK_DEPTH);
        if (depth > 0)
            return depth;
    } else if (sampler->recording->facts.has_stacks) {
        size_t first = !is_in_user_mode(sample);
        depth = first +
                add_user_frames(sampler, space, sample, frames + first, MAX_STACK_DEPTH - first);
    }
    /* Python's frames take the place of its interpreter's. */
    if (depth == 0 || !is_in_user_mode(sample) ||
        !th_module_is_script(sampler->recording->modules, frames[0].module))
        frames[0] = place_of(sampler, space, sample);
    if (depth == 0 && sampler->shows_python)
        th_python_notice(&sampler->python, sampler->recording->modules, frames[0]);
    return MAX(depth, 1);
}

/* With one sample. */
static struct th_sampled_thread identify(void *context, pid_t pid, pid_t tid) {
    struct perf_sampler *sampler = context;
    struct th_thread_name known = th_tasks_name(&sampler->tasks, tid);
    struct th_sampled_thread thread = {
        {th_pair((uint32_t)pid, (uint32_t)tid), known.serial}, pid, tid, .samples = 1};
    memcpy(thread.name, known.name, sizeof thread.name);
    return thread;
}

static size_t unwind_waiting(void *context, pid_t pid, pid_t tid, const struct th_stack_copy *copy,
                             struct th_place *frames, size_t room, bool *is_cut) {
    struct perf_sampler *sampler = context;
    struct th_space *space = th_tasks_space(&sampler->tasks, pid);
    if (!space)
        return 0;
    struct th_python_sample taken = {.space = space,
                                     .copy = copy,
                                     .pid = pid,
                                     .tid = tid,
                                     .time_ns = th_system_ns(CLOCK_MONOTONIC),
                                     .holds_still = true};
    th_space_set_time(space, taken.time_ns);
    return unwind(sampler, taken, frames, room, is_cut);
}

static void add_sample(struct perf_sampler *sampler, enum th_role role,
                       const struct th_sample_record *sample) {
    struct th_recording *recording = sampler->recording;
    struct th_space *space = th_tasks_space(&sampler->tasks, (pid_t)sample->pid);
    struct th_place frames[MAX_STACK_DEPTH];
    if (!space) {
        recording->facts.lost += role == ROLE_BEST;
        return;
    }
    th_space_set_time(space, sample->time_ns);
    if (role == ROLE_PLAIN) {
        frames[0] = place_of(sampler, space, sample);
        th_recording_add(recording, TRACK_PLAIN, frames, 1, 1);
    } else {
        size_t depth = find_frames(sampler, space, sample, frames);
        th_recording_add(recording, TRACK_BEST, frames, depth, 1);
        if (sampler->waits)
            th_waits_note_sample(sampler->waits, (pid_t)sample->tid, frames, depth);
        if (sampler->event.has_data_addresses && sample->data_address)
            th_recording_add_data(recording, th_space_place(space, sample->data_address), 1);
        th_recording_add_thread(recording,
                                identify(sampler, (pid_t)sample->pid, (pid_t)sample->tid));
        sampler->last_sampled = (pid_t)sample->tid;
        sampler->outcome.samples++;
        sampler->outcome.exact_samples += (sample->header.misc & PERF_RECORD_MISC_EXACT_IP) != 0;
    }
}

static void take_record(void *context, struct th_channel *channel,
                        const struct perf_event_header *record) {
    struct perf_sampler *sampler = context;
    const void *whole = record;
    if (sampler->waits)
        th_waits_apply(sampler->waits, record);
    if (record->type == PERF_RECORD_SAMPLE)
        add_sample(sampler, channel->role, whole);
    else if (record->type == PERF_RECORD_LOST)
        channel->lost += ((const struct th_lost_record *)whole)->lost;
    else if (record->type == PERF_RECORD_LOST_SAMPLES) /* by the hardware; the number comes first */
        sampler->recording->facts.lost +=
            channel->role == ROLE_BEST ? *(const uint64_t *)(record + 1) : 0;
    else if (record->type == PERF_RECORD_THROTTLE)
        sampler->recording->facts.throttled += channel->role == ROLE_BEST;
    else
        th_tasks_apply(&sampler->tasks, record);
}

/* Notes how long a thread that ran of late has been queued for a CPU, which is gone when it ends.
 * Returns when that is next due. */
static uint64_t read_queued_time(struct perf_sampler *sampler) {
    const uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC), interval_ns = 50 * NS_PER_MS;
    char text[96], *rest;
    if (now_ns < sampler->queue_due_ns)
        return sampler->queue_due_ns;
    if (sampler->last_sampled &&
        th_read_text(text, sizeof text, "/proc/%d/schedstat", sampler->last_sampled)) {
        sampler->recording->ran_ns += strtoull(text, &rest, 10);
        sampler->recording->queued_ns += strtoull(rest, NULL, 10);
    }
    sampler->last_sampled = 0;
    /* Ever more seldom, since a long run gives many chances. */
    return sampler->queue_due_ns = now_ns + MAX(interval_ns, (now_ns - sampler->start_ns) / 8);
}

static void collect(struct th_sampler *base) {
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    uint64_t due_ns = th_channels_acknowledge(&sampler->channels);
    size_t files = th_modules_code_files(sampler->recording->modules);
    th_channels_drain(&sampler->channels, take_record, sampler);
    if (th_modules_code_files(sampler->recording->modules) > files)
        th_channels_stay_alert(&sampler->channels);
    uint64_t look_ns = sampler->waits ? th_waits_look(sampler->waits) : read_queued_time(sampler);
    due_ns = MIN(due_ns, look_ns);
    base->due_ns = th_tasks_watch(&sampler->tasks);
    base->due_ns = MIN(base->due_ns, due_ns);
    due_ns = th_python_end_round(&sampler->python);
    base->due_ns = MIN(base->due_ns, due_ns);
}

static struct th_count finish(struct th_sampler *base) {
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    th_channels_stop(&sampler->channels);
    collect(base);
    if (sampler->waits)
        th_waits_finish(sampler->waits, th_system_ns(CLOCK_MONOTONIC));
    if (sampler->recording->facts.has_plain_track)
        th_recording_undo_skid(sampler->recording, TRACK_PLAIN, sampler->kernel.module);
    else if (sampler->recording->facts.attribution == ATTRIBUTION_PLAIN &&
             !sampler->outcome.exact_samples)
        th_recording_undo_skid(sampler->recording, TRACK_BEST, sampler->kernel.module);
    sampler->outcome.threads = sampler->tasks.threads_seen;
    th_python_explain(&sampler->python, sampler->recording->facts.note,
                      sizeof sampler->recording->facts.note);
    return th_sampling_conclude(&sampler->outcome, &sampler->channels, &sampler->recording->facts);
}

static void close_sampler(struct th_sampler *base) {
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    th_channels_close(&sampler->channels);
    th_waits_free(sampler->waits);
    th_tasks_free(&sampler->tasks);
    th_python_clear(&sampler->python);
    free(sampler);
}

static int find_kernel(struct perf_sampler *sampler) {
    struct th_space *space = th_space_new(sampler->recording->modules, (struct th_owner){0});
    if (!space)
        return FAIL_MEMORY();
    int status = th_space_map(space, &(struct th_area){.end = 1, .path = "[kernel]"});
    sampler->kernel = th_space_place(space, 0);
    th_space_free(space);
    return status;
}

/* Where perf_event is denied altogether, a command can still be translated. */
static int offer_translator(int status, const struct th_target *target) {
#ifdef __x86_64__
    struct th_perf_counter timer = {
        {true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_TASK_CLOCK}}, MODE_USER, NULL};
    bool is_denial = status == -EACCES || status == -EPERM || status == -ENOSYS;
    if (is_denial && target->kind == TARGET_COMMAND && th_trial_counter(&timer) < 0)
        th_error_set("%s; or profile with -e instructions, which needs only the translator",
                     tallyho_error());
#else
    (void)target;
#endif
    return status;
}

/* From Linux 6.12, a task with a short slice runs as soon as it wakes, even on a busy CPU. The
 * command has been forked already, so it keeps its own. */
static void ask_to_wake_promptly(void) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = {0};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.slice_ns = 100 * NS_PER_US;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

/* Running threads are sampled as for cpu-time. */
static int plan_wall_time(struct perf_sampler *sampler, struct th_sampling_request request) {
    enum { DEFAULT_PERIOD_NS = 2000000 };
    struct th_recording *recording = sampler->recording;
    request.event.code =
        (__typeof__(request.event.code)){true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_TASK_CLOCK}};
    request.period =
        request.period ?: MAX(DEFAULT_PERIOD_NS, 2 * NS_PER_SECOND / th_most_timer_hz());
    int status = th_sampled_event_plan(&sampler->event, &request, &recording->facts);
    if (status < 0)
        return status;
    snprintf(recording->facts.method, sizeof recording->facts.method,
             "the kernel's timer and context switches");
    recording->has_waits = sampler->channels.has_switches = true;
    sampler->waits =
        th_waits_new(recording, (struct th_waits_sampler){sampler, identify, unwind_waiting});
    return sampler->waits ? 0 : FAIL_MEMORY();
}

static void adopt_threads(struct perf_sampler *sampler) {
    for (size_t i = 0; i < sampler->channels.tasks.count; i++) {
        pid_t thread = sampler->channels.tasks.ids[i],
              pid = th_tasks_adopt(&sampler->tasks, thread);
        if (pid > 0 && sampler->waits)
            th_waits_adopt(sampler->waits, pid, thread);
    }
}

static int start(struct perf_sampler *sampler, const struct th_sampling_request *request,
                 const struct th_target *target) {
    struct th_profile_facts *facts = &sampler->recording->facts;
    int status = request->event.quantity == QUANTITY_WALL_TIME
                     ? plan_wall_time(sampler, *request)
                     : th_sampled_event_plan(&sampler->event, request, facts);
    status = status ?: find_kernel(sampler);
    if (status < 0)
        return offer_translator(status, target);
    facts->has_stacks = request->wants_stacks;
    facts->has_plain_track = request->wants_both && facts->attribution == ATTRIBUTION_PRECISE;
    if (request->wants_both && !facts->has_plain_track)
        FACTS_NOTE(facts,
                   "this event has only one attribution here%s, so there are not two to "
                   "compare",
                   facts->has_stacks ? " with stacks" : "");
    status = th_channels_open(&sampler->channels, target);
    if (status < 0)
        return FAIL(-status, "cannot sample %s: %s", facts->event, tallyho_error());
    if (status == 1)
        FACTS_NOTE(facts, ATTACH_DOUBT);
    if (target->kind == TARGET_COMMAND)
        th_tasks_expect(&sampler->tasks, target->pid);
    else
        adopt_threads(sampler);
    sampler->start_ns = th_system_ns(CLOCK_MONOTONIC);
    ask_to_wake_promptly();
    return 0;
}

static int open_sampler(const struct th_sampling_request *request, const struct th_target *target,
                        struct th_recording *recording, struct th_sampler **opened) {
    struct perf_sampler *sampler = malloc(sizeof *sampler);
    if (!sampler)
        return FAIL_MEMORY();
    *sampler = (struct perf_sampler){
        .base.type = &th_perf_sampler,
        .recording = recording,
        .shows_python = !request->shows_interpreter,
        .channels = {.event = &sampler->event, .facts = &recording->facts, .kind = target->kind},
        .tasks = {recording->modules, .names = ROWS_OF(struct th_thread_name)},
    };
    int status = start(sampler, request, target);
    if (status < 0) {
        close_sampler(&sampler->base);
        return status;
    }
    sampler->base.descriptor = sampler->channels.poll;
    *opened = &sampler->base;
    return 0;
}

const struct th_sampler_type th_perf_sampler = {
    .open = open_sampler,
    .collect = collect,
    .finish = finish,
    .close = close_sampler,
};
