/* The address space of each process that is being sampled, as perf_event's records tell it. A
 * process is forgotten when its last thread ends. */
#pragma once

#include "profile/recording.h"
#include "python/stacks.h"
#include "symbols/space.h"

#include <linux/perf_event.h>

/* Any record but a sample ends with its time, which is on CLOCK_MONOTONIC. */
uint64_t th_record_time(const struct perf_event_header *record);

/* Start it at zero, but for `modules` and the size of the rows of `names`. */
struct th_tasks {
    struct th_modules *modules;
    void *tree;
    struct th_task_group *latest;
    uint64_t threads_seen, programs_run;
    struct th_rows names;
};

/* The latest thread to have had an id. */
struct th_thread_name {
    struct th_key key;
    uint64_t serial; /* is new when the id is used again, and after exec */
    char name[THREAD_NAME_BYTES];
};

struct th_thread_name th_tasks_name(const struct th_tasks *tasks, pid_t thread);

/* Takes in a thread that was there before the records began, with what its process has mapped.
 * Returns that process, or 0 if the thread has ended. */
pid_t th_tasks_adopt(struct th_tasks *tasks, pid_t thread);

/* Takes in a command that has yet to call exec. What it has mapped so far is ours. */
void th_tasks_expect(struct th_tasks *tasks, pid_t pid);

/* Calls th_space_watch() for each. Returns when that is next due, on CLOCK_MONOTONIC; or
 * UINT64_MAX. */
uint64_t th_tasks_watch(struct th_tasks *tasks);

/* NULL without memory. */
struct th_space *th_tasks_space(struct th_tasks *tasks, pid_t pid);

/* Where the process keeps what is known of its interpreter. It must have a space. */
struct th_python_process **th_tasks_python(struct th_tasks *tasks, pid_t pid);

/* Applies a record of a mapping, a fork, a name or an exit, and ignores any other. They must come
 * in the order of their times. */
void th_tasks_apply(struct th_tasks *tasks, const struct perf_event_header *record);

void th_tasks_free(struct th_tasks *tasks);
