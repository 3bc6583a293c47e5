#include "profile/perf_tasks.h"

#include "base/files.h"
#include "machine/clock.h"
#include "machine/processes.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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

struct th_thread_name th_tasks_name(const struct th_tasks *tasks, pid_t thread) {
    const struct th_thread_name *row =
        th_row_find(&tasks->names, (struct th_key){(uint64_t)thread, 0});
    return row ? *row : (struct th_thread_name){0};
}

static void set_name(struct th_tasks *tasks, pid_t thread, const char *name, bool is_new) {
    struct th_thread_name *row = th_row_enter(&tasks->names, (struct th_key){(uint64_t)thread, 0});
    if (!row)
        return;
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

pid_t th_tasks_adopt(struct th_tasks *tasks, pid_t thread) {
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

void th_tasks_expect(struct th_tasks *tasks, pid_t pid) {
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

uint64_t th_tasks_watch(struct th_tasks *tasks) {
    uint64_t wait_ns = UINT64_MAX;
    twalk_r(tasks->tree, watch_group, &wait_ns);
    return wait_ns == UINT64_MAX ? wait_ns : th_system_ns(CLOCK_MONOTONIC) + wait_ns;
}

struct th_space *th_tasks_space(struct th_tasks *tasks, pid_t pid) {
    struct th_task_group *group = find_or_adopt(tasks, pid, pid);
    return group ? group->space : NULL;
}

struct th_python_process **th_tasks_python(struct th_tasks *tasks, pid_t pid) {
    return &find(tasks, pid)->python;
}

uint64_t th_record_time(const struct perf_event_header *record) {
    uint64_t time_ns;
    memcpy(&time_ns, (const char *)record + record->size - sizeof time_ns, sizeof time_ns);
    return time_ns;
}

static void apply_fork(struct th_tasks *tasks, const struct task_record *record) {
    struct th_task_group *group = find_or_adopt(tasks, record->parent_pid, record->parent_tid);
    struct th_owner owner = {record->pid, record->parent_pid,
                             .born_ns = th_record_time(&record->header)};
    if (group && record->pid != record->parent_pid)
        group = begin(tasks, owner, th_space_fork(group->space, owner.pid, owner.born_ns));
    add_thread(group, record->tid);
    set_name(tasks, record->tid, th_tasks_name(tasks, record->parent_tid).name, true);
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
    return th_system_ns(CLOCK_REALTIME) - (now_ns - th_record_time(record));
}

static void apply_mapping(struct th_tasks *tasks, const struct mapping_record *record) {
    enum { USUAL_STACK_LIMIT = 8 << 20 };
    struct th_space *space = th_tasks_space(tasks, record->pid);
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

void th_tasks_apply(struct th_tasks *tasks, const struct perf_event_header *record) {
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

void th_tasks_free(struct th_tasks *tasks) {
    tdestroy(tasks->tree, free_group);
    th_rows_free(&tasks->names);
}
