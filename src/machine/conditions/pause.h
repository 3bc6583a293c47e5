/* Stopping other processes so that they are sure to resume. */
#pragma once

#include "machine/conditions/conditions.h"

struct th_pause;

/* Returns once all the threads of all the processes in `list` have stopped. */
int th_pause_open(struct th_pause **pause, const char *list);

/* Stops again any that something has resumed, and waits likewise. */
int th_pause_renew(const struct th_pause *pause);

/* Resumes those that we stopped. A forked child only frees its copy. NULL is fine. */
void th_pause_close(struct th_pause *pause);

/* Lists them, and warns if any ran meanwhile. */
void th_pause_describe(const struct th_pause *pause, struct th_conditions_report *report);
