/* Other processes, as /proc shows them. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

struct th_process {
    pid_t pid, parent;
    char name[16];
    char state; /* 'Z' when it has ended and waits to be reaped */
    /* These include the children that it has reaped. Times are only as fine as 10 ms. */
    uint64_t minor_faults, major_faults, user_ns, system_ns;
    uint64_t children_cpu_ns;
    struct {
        uint64_t minor_faults, major_faults, user_ns, system_ns;
    } own;           /* the same without them */
    int exit_signal; /* what its parent gets at its end; -1 if the id is a later thread's */
    bool ignores_sigchld;
};

/* False when it is gone or hidden. */
bool th_process_read(pid_t pid, struct th_process *process);

/* A list of process or thread ids. Start it at zero, and free `ids`. */
struct th_ids {
    pid_t *ids;
    size_t count;
};

bool th_ids_add(struct th_ids *list, pid_t id);
bool th_ids_contain(const struct th_ids *list, pid_t id);

/* Adds `root` and all below it, each after its parent, but for `ignored` ones and all below those.
 * `ignored` may be NULL. */
int th_process_tree(pid_t root, const struct th_ids *ignored, struct th_ids *tree);

/* Adds the threads of a process. */
void th_process_threads(pid_t pid, struct th_ids *threads);

/* The number after "\nKEY:" in the text of a /proc status file, or 0. */
FOR_PAPI uint64_t th_status_field(const char *status, const char *key);
