/* What is being measured. */
#pragma once

#include "machine/processes.h"

#include <sys/resource.h>

enum th_target_kind {
    TARGET_THREAD,  /* the calling thread */
    TARGET_COMMAND, /* our child, from its exec on, with all that it starts */
    TARGET_PROCESS, /* a process that is already running, with all below it */
    TARGET_TASK,    /* one thread of any process, by its id */
    TARGET_HEIRS,   /* the same, or the calling thread for 0, with all that it starts from now */
};

static inline bool th_target_is_task(enum th_target_kind kind) {
    return kind == TARGET_TASK || kind == TARGET_HEIRS;
}

/* Whoever waits for a command keeps this up to date. */
struct th_family {
    struct rusage reaped;      /* of the command and its orphans, as far as they have ended */
    struct rusage before_exec; /* the part of the command's that is not its program's */
    bool is_running;           /* some of them have started and not been reaped */
    struct th_ids strangers;   /* children that we had before the command */
    bool has_command_ended;
    const struct tr_command *translation; /* set by whoever translates them; or NULL */

    /* These two are set by the source of resource usage. Whoever waits must poll the first. */
    struct th_unreaped *unreaped; /* or NULL */
    uint64_t unreaped_cpu_ns;
};

struct th_target {
    enum th_target_kind kind;
    pid_t pid;
    /* For a command. */
    struct th_family *family;
    const char *program;
    bool is_only_asked_about; /* the layout is wanted, and the meter will never be read */
    bool is_timed;            /* its owner times it too, and makes rates of its counts */
    bool is_sibling;          /* a task is a thread of this process */
};

/* Whether only perf_event can tell its CPU time, faults and switches. */
static inline bool th_target_lacks_usage(const struct th_target *target) {
    return th_target_is_task(target->kind) && !target->is_sibling;
}
