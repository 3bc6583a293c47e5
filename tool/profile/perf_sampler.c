/* The sampler of `tallyho profile` that uses perf_event. */
#include "base/error.h"
#include "base/files.h"
#include "count/sources/perf/counter.h"
#include "count/sources/perf/encode.h"
#include "machine/clock.h"
#include "machine/processes.h"
#include "profile/perf_channels.h"
#include "profile/recording.h"
#include "profile/sampler.h"
#include "profile/waits.h"
#include "python/stacks.h"
#include "symbols/space.h"

#include <linux/perf_event.h>
#include <sched.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* ---- Address spaces ----
 * The address space of each process that is being sampled, as perf_event's records tell it. A
 * process is forgotten when its last thread ends. */

/* Start it at zero, but for `modules` and the size of the rows of `names`. */
struct th_tasks {
    struct th_modules *modules;
    void *tree;
    struct th_task_group *latest;
    uint64_t threads_seen, programs_run;
    struct th_rows names;
};

/* The latest thread to have had an id. */
struct thread_name {
    struct th_key key;
    uint64_t serial; /* is new when the id is used again, and after exec */
    char name[THREAD_NAME_BYTES];
};

struct th_task_group {
    struct th_owner owner; /* starts with its pid, so that a pid alone is a key */
    struct th_ids threads;
    struct th_space *space;
    struct th_python_process *python;
};

/* The records, as perf_event_open(2) lays them out. */
struct task_record {
    struct perf_event_header header;
    pid_t pid, parent_pid, tid, parent_tid;
};

struct name_record {
    struct perf_event_header header;
    pid_t pid, tid;
    char name[];
};

struct mapping_record {
    struct perf_event_header header;
    pid_t pid, tid;
    uint64_t start, bytes, offset;
    uint32_t major, minor;
    uint64_t inode, generation;
    uint32_t protection, flags;
    char path[];
};

static int by_pid(const void *a, const void *b) {
    return *(const pid_t *)a - *(const pid_t *)b;
}

static struct th_task_group *find(struct th_tasks *tasks, pid_t pid) {
    if (!tasks->latest || tasks->latest->owner.pid != pid) {
        struct th_task_group **node = tfind(&pid, &tasks->tree, by_pid);
        tasks->latest = node ? *node : NULL;
    }
    return tasks->latest;
}

static void free_group(void *node) {
    struct th_task_group *group = node;
    th_space_free(group->space);
    th_python_process_free(group->python);
    free(group->threads.ids);
    free(group);
}

static void forget(struct th_tasks *tasks, pid_t pid) {
    struct th_task_group *group = find(tasks, pid);
    if (!group)
        return;
    tdelete(group, &tasks->tree, by_pid);
    free_group(group);
    tasks->latest = NULL;
}

/* Takes over `space`, which may be NULL for lack of memory. */
static struct th_task_group *begin(struct th_tasks *tasks, struct th_owner owner,
                                   struct th_space *space) {
    forget(tasks, owner.pid);
    struct th_task_group *group = space ? malloc(sizeof *group) : NULL;
    if (group) {
        *group = (struct th_task_group){.owner = owner, .space = space};
        if (tsearch(group, &tasks->tree, by_pid))
            return group;
    }
    if (space)
        th_space_free(space);
    free(group);
    return NULL;
}

static struct th_task_group *begin_empty(struct th_tasks *tasks, struct th_owner owner) {
    return begin(tasks, owner, th_space_new(tasks->modules, owner));
}

static void add_thread(struct th_task_group *group, pid_t thread) {
    if (group && !th_ids_contain(&group->threads, thread))
        th_ids_add(&group->threads, thread);
}

static struct thread_name name_of(const struct th_tasks *tasks, pid_t thread) {
    uint32_t index = th_rows_find(&tasks->names, (struct th_key){(uint64_t)thread, 0});
    return index == NO_ROW ? (struct thread_name){0}
                           : *(const struct thread_name *)th_row(&tasks->names, index);
}

static void set_name(struct th_tasks *tasks, pid_t thread, const char *name, bool is_new) {
    uint32_t index = th_rows_enter(&tasks->names, (struct th_key){(uint64_t)thread, 0});
    if (index == NO_ROW)
        return;
    struct thread_name *row = th_row(&tasks->names, index);
    snprintf(row->name, sizeof row->name, "%s", name);
    row->serial = is_new ? ++tasks->programs_run : row->serial;
}

/* Through a thread, since the first one shows nothing once it has ended. */
static void read_mappings(struct th_space *space, pid_t thread) {
    char *text = th_maps_read(thread);
    if (text)
        th_space_map_text(space, text);
    free(text);
}

/* For a process whose start we did not see, /proc is the best there is. */
static struct th_task_group *find_or_adopt(struct th_tasks *tasks, pid_t pid, pid_t thread) {
    struct th_task_group *group = find(tasks, pid);
    if (!group && (group = begin_empty(tasks, (struct th_owner){.pid = pid})))
        read_mappings(group->space, thread);
    return group;
}

/* Takes in a thread that was there before the records began, with what its process has mapped.
 * Returns that process, or 0 if the thread has ended. */
static pid_t tasks_adopt(struct th_tasks *tasks, pid_t thread) {
    char status[1024];
    th_read_text(status, sizeof status, "/proc/%d/status", thread);
    pid_t pid = (pid_t)th_status_field(status, "Tgid");
    tasks->threads_seen++;
    pid = strstr(status, "\nState:\tZ") ? 0 : pid;
    if (pid > 0)
        add_thread(find_or_adopt(tasks, pid, thread), thread);
    char name[2 * THREAD_NAME_BYTES];
    if (th_read_text(name, sizeof name, "/proc/%d/comm", thread))
        set_name(tasks, thread, name, true);
    return pid;
}

/* Takes in a command that has yet to call exec. What it has mapped so far is ours. */
static void tasks_expect(struct th_tasks *tasks, pid_t pid) {
    tasks->threads_seen++;
    begin_empty(tasks, (struct th_owner){pid, .born_ns = th_system_ns(CLOCK_MONOTONIC)});
}

static void watch_group(const void *node, VISIT visit, void *context) {
    uint64_t *least_ns = context;
    if (visit == postorder || visit == leaf) {
        uint64_t wait_ns = th_space_watch((*(struct th_task_group *const *)node)->space);
        *least_ns = MIN(*least_ns, wait_ns ?: UINT64_MAX);
    }
}

/* Calls th_space_watch() for each. Returns when that is next due, on CLOCK_MONOTONIC; or
 * UINT64_MAX. */
static uint64_t tasks_watch(struct th_tasks *tasks) {
    uint64_t wait_ns = UINT64_MAX;
    twalk_r(tasks->tree, watch_group, &wait_ns);
    return wait_ns == UINT64_MAX ? wait_ns : th_system_ns(CLOCK_MONOTONIC) + wait_ns;
}

/* NULL without memory. */
static struct th_space *tasks_space(struct th_tasks *tasks, pid_t pid) {
    struct th_task_group *group = find_or_adopt(tasks, pid, pid);
    return group ? group->space : NULL;
}

/* A record ends with its time, which is on CLOCK_MONOTONIC. */
static uint64_t time_of(const struct perf_event_header *record) {
    uint64_t time_ns;
    memcpy(&time_ns, (const char *)record + record->size - sizeof time_ns, sizeof time_ns);
    return time_ns;
}

static void apply_fork(struct th_tasks *tasks, const struct task_record *record) {
    struct th_task_group *group = find_or_adopt(tasks, record->parent_pid, record->parent_tid);
    struct th_owner owner = {record->pid, record->parent_pid, .born_ns = time_of(&record->header)};
    if (group && record->pid != record->parent_pid)
        group = begin(tasks, owner, th_space_fork(group->space, owner.pid, owner.born_ns));
    add_thread(group, record->tid);
    set_name(tasks, record->tid, name_of(tasks, record->parent_tid).name, true);
    tasks->threads_seen++;
}

static void apply_exit(struct th_tasks *tasks, const struct task_record *record) {
    struct th_task_group *group = find(tasks, record->pid);
    for (size_t i = 0; group && i < group->threads.count; i++)
        if (group->threads.ids[i] == record->tid)
            group->threads.ids[i] = group->threads.ids[--group->threads.count];
    if (group && group->threads.count == 0) {
        th_space_watch(group->space);
        forget(tasks, record->pid);
    }
}

static void apply_name(struct th_tasks *tasks, const struct name_record *record) {
    bool is_exec = record->header.misc & PERF_RECORD_MISC_COMM_EXEC;
    set_name(tasks, record->tid, record->name, is_exec);
    if (!is_exec)
        return;
    const struct th_task_group *old = find(tasks, record->pid);
    add_thread(begin_empty(tasks, old ? old->owner : (struct th_owner){.pid = record->pid}),
               record->tid);
}

static uint64_t real_time_of(const struct perf_event_header *record) {
    uint64_t now_ns = th_system_ns(CLOCK_MONOTONIC);
    return th_system_ns(CLOCK_REALTIME) - (now_ns - time_of(record));
}

static void apply_mapping(struct th_tasks *tasks, const struct mapping_record *record) {
    enum { USUAL_STACK_LIMIT = 8 << 20 };
    struct th_space *space = tasks_space(tasks, record->pid);
    struct th_area area = {.start = record->start,
                           .end = record->start + record->bytes,
                           .offset = record->offset,
                           .inode = record->inode,
                           .generation = record->generation,
                           .path = record->path,
                           .is_data = !(record->protection & PROT_EXEC),
                           .as_of_ns = real_time_of(&record->header)};
    /* The fault that makes the stack grow is sampled before the growth is recorded. */
    if (strcmp(area.path, "[stack]") == 0 && area.end > USUAL_STACK_LIMIT)
        area.start = MIN(area.start, area.end - USUAL_STACK_LIMIT);
    if (space)
        th_space_map(space, &area);
}

/* Applies a record of a mapping, a fork, a name or an exit, and ignores any other. They must come
 * in the order of their times. */
static void tasks_apply(struct th_tasks *tasks, const struct perf_event_header *record) {
    const void *whole = record;
    if (record->type == PERF_RECORD_MMAP2)
        apply_mapping(tasks, whole);
    else if (record->type == PERF_RECORD_FORK)
        apply_fork(tasks, whole);
    else if (record->type == PERF_RECORD_EXIT)
        apply_exit(tasks, whole);
    else if (record->type == PERF_RECORD_COMM)
        apply_name(tasks, whole);
}

static void tasks_free(struct th_tasks *tasks) {
    tdestroy(tasks->tree, free_group);
    th_rows_free(&tasks->names);
}

/* ---- The sampler ----
 * Samples a command or a running process through perf_event. */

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
};

static bool is_in_user_mode(const struct th_sample_record *sample) {
    return (sample->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

/* As th_unwind(). The sample's space must be its process's own. */
static size_t unwind(struct perf_sampler *sampler, struct th_python_sample sample,
                     struct th_place *frames, size_t room, bool *is_cut) {
    if (!sampler->shows_python)
        return th_unwind(sample.space, sample.copy, frames, room, is_cut);
    sample.process = &find(&sampler->tasks, sample.pid)->python;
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
    struct thread_name known = name_of(&sampler->tasks, tid);
    struct th_sampled_thread thread = {
        {th_pair((uint32_t)pid, (uint32_t)tid), known.serial}, pid, tid, .samples = 1};
    memcpy(thread.name, known.name, sizeof thread.name);
    return thread;
}

static size_t unwind_waiting(void *context, pid_t pid, pid_t tid, const struct th_stack_copy *copy,
                             struct th_place *frames, size_t room, bool *is_cut) {
    struct perf_sampler *sampler = context;
    struct th_space *space = tasks_space(&sampler->tasks, pid);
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
    struct th_space *space = tasks_space(&sampler->tasks, (pid_t)sample->pid);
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
        tasks_apply(&sampler->tasks, record);
}

static void collect(struct th_sampler *base) {
    struct perf_sampler *sampler = (struct perf_sampler *)base;
    uint64_t due_ns = th_channels_acknowledge(&sampler->channels);
    size_t files = th_modules_code_files(sampler->recording->modules);
    th_channels_drain(&sampler->channels, take_record, sampler);
    if (th_modules_code_files(sampler->recording->modules) > files)
        th_channels_stay_alert(&sampler->channels);
    if (sampler->waits) {
        uint64_t look_ns = th_waits_look(sampler->waits);
        due_ns = MIN(due_ns, look_ns);
    }
    base->due_ns = tasks_watch(&sampler->tasks);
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
    tasks_free(&sampler->tasks);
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
        pid_t thread = sampler->channels.tasks.ids[i], pid = tasks_adopt(&sampler->tasks, thread);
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
        tasks_expect(&sampler->tasks, target->pid);
    else
        adopt_threads(sampler);
    sampler->base.due_ns = sampler->waits ? 0 : tasks_watch(&sampler->tasks);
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
        .tasks = {recording->modules, .names = ROWS_OF(struct thread_name)},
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
