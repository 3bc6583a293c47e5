/* The resource usage of a command's descendants that nobody reaps.
 *
 * The kernel adds a process's usage to that of whoever waits for it. It drops the usage if the
 * parent ignores SIGCHLD or has set SA_NOCLDWAIT, and when a PID namespace ends. Two other accounts
 * show such a loss, and make it up:
 *
 * - Inherited perf_event counters have the CPU time, faults and switches of every descendant.
 * - Polling /proc has each one's figures until shortly before its end. Only this has peak memory,
 *   and the split of CPU time. It is all that there is where perf_event is denied.
 *
 * The counters cost the command about 20 us, and 0.4 us for each switch and 8 us for each fork. The
 * kernel takes about 15 ms to open a machine's first one, so they are opened before the command
 * starts. */
#pragma once

#include "count/events/event.h"

#include <sys/types.h>

struct th_unreaped;

/* For a child that has yet to call exec. NULL without memory. */
struct th_unreaped *th_unreaped_open(pid_t command);

/* These three accept NULL. Polls if that is due, and gives the next time, on CLOCK_MONOTONIC. */
uint64_t th_unreaped_poll(struct th_unreaped *unreaped);

/* Call it before each attempt to reap the command. */
void th_unreaped_before_reaping(struct th_unreaped *unreaped);

void th_unreaped_close(struct th_unreaped *unreaped);

/* Call it just before reading the kernel's own account. */
void th_unreaped_read(struct th_unreaped *unreaped);

/* Adds what that account, in `usage`, has lost. `before_exec` has been taken off it. Returns
 * whether it has lost anything. */
bool th_unreaped_make_up(const struct th_unreaped *unreaped, bool is_running,
                         const uint64_t before_exec[QUANTITY_COUNT],
                         uint64_t usage[QUANTITY_COUNT]);

/* After a loss, why a quantity is not exact even so; or NULL if it is. */
const char *th_unreaped_doubt(const struct th_unreaped *unreaped, enum th_quantity quantity);
