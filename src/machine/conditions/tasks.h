/* Processes and threads in /proc, read without allocating or locking, as a helper must. */
#pragma once

#include "base/common.h"

#include <sys/types.h>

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
