/* The address space of each process that is being sampled, as perf_event's records tell it. A
 * process is forgotten when its last thread ends. */
#pragma once

#include "symbols/space.h"

#include <linux/perf_event.h>

/* Start it at zero, but for `modules`. */
struct th_tasks {
    struct th_modules *modules;
    void *tree;
    struct th_task_group *latest;
    uint64_t threads_seen;
};

/* Takes in a thread that was there before the records began, with what its process has mapped. */
void th_tasks_adopt(struct th_tasks *tasks, pid_t thread);

/* Takes in a command that has yet to call exec. What it has mapped so far is ours. */
void th_tasks_expect(struct th_tasks *tasks, pid_t pid);

/* Calls th_space_watch() for each. Returns when that is next due, on CLOCK_MONOTONIC; or
 * UINT64_MAX. */
uint64_t th_tasks_watch(struct th_tasks *tasks);

/* Applies a record of a mapping, a fork, an exec or an exit, and ignores any other. They must come
 * in the order of their times. */
void th_tasks_apply(struct th_tasks *tasks, const struct perf_event_header *record);

/* NULL without memory. */
struct th_space *th_tasks_space(struct th_tasks *tasks, pid_t pid);

void th_tasks_free(struct th_tasks *tasks);
