/* Real-time priority that cannot lock up the machine. */
#pragma once

#include "machine/conditions/conditions.h"

struct th_realtime;

/* Starts watching over `cpus`, which are those that a run may use. It promotes nobody. */
int th_realtime_open(struct th_realtime **realtime, const struct th_cpus *cpus);

/* Promotes the calling thread until th_realtime_close(). */
int th_realtime_promote_caller(struct th_realtime *realtime);

int th_realtime_promote_child(const struct th_realtime *realtime, pid_t child);

/* Fails if a watchdog has been killed. */
int th_realtime_check(const struct th_realtime *realtime);

/* Demotes all that were promoted or have inherited the priority. A forked child only frees its
 * copy. NULL is fine. */
void th_realtime_close(struct th_realtime *realtime);

void th_realtime_warn(const struct th_realtime *realtime, struct th_conditions_report *report);
