/* Other processes and threads, as /proc shows them. */
#pragma once

#include "base/common.h"

#include <stdbool.h>
#include <sys/types.h>

/* ---- Processes ----
 * Other processes, as /proc shows them. */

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

/* ---- Without allocating ----
 * Processes and threads in /proc, read without allocating or locking, as a helper must. */

/* Fails if /proc is missing, or numbers processes otherwise than our system calls do. */
int th_tasks_check_proc(void);

/* The numbers in a folder of /proc. Start it with one of the two functions below. */
struct th_listing {
    int folder;
    size_t at, end;
    _Alignas(8) char entries[2048];
};

void th_listing_open(struct th_listing *listing, const char *folder);
void th_listing_of_threads(struct th_listing *listing, pid_t pid);

/* Gives false, and closes the folder, after the last. */
bool th_listing_next(struct th_listing *listing, int *number);

/* Field numbers in /proc/PID/stat, from proc(5). */
enum th_stat_field { STAT_FLAGS = 9, STAT_ARG_START = 48, STAT_ARG_END };

/* 0 if it cannot be read. */
uint64_t th_task_field(pid_t pid, enum th_stat_field field);

/* How many threads of a process are in each state. Those that have ended are in none. */
struct th_thread_states {
    unsigned stopped, traced, going;
    unsigned blocked; /* those of the going that wait in the kernel, deaf to signals */
};
struct th_thread_states th_task_thread_states(pid_t pid);

/* Quicker, and enough once a process has settled: the main thread alone, unless that has ended. */
struct th_thread_states th_task_main_state(pid_t pid);

/* Whether a SIGSTOP is on its way to a process. */
bool th_task_is_to_stop(pid_t pid);

/* A pidfd names one process for good, even after its id has gone to another. These set errno. */
int th_pidfd_open(pid_t pid);
bool th_pidfd_signal(int pidfd, int signal_number);
bool th_pidfd_has_ended(int pidfd);

/* ---- The tool's memory files ----
 * Memory files by which the tool hears from the library in the programs below it.
 *
 * A program finds one through /proc, among the descriptors of its nearest ancestor named "tallyho".
 * So it needs no environment variable or descriptor of its own, and leaves no file behind. */

#define HOST_PROCESS_NAME "tallyho"

enum { HOST_PATH_SIZE = 64 };

/* For the tool: memfd_create(), close-on-exec and able to take seals. */
int th_host_file_create(const char *name);

/* For a program. False if there is none, or the program is setuid. */
bool th_host_file_find(const char *name, char path[HOST_PATH_SIZE]);
