/* A watch for what spoils a benchmark: other load, steal time, migrations, preemption and changes
 * of clock rate. */
#pragma once

#include "machine/conditions/conditions.h"
#include "result/types.h"

#include <sys/types.h>

struct th_noise_watch;

/* Starts watching, before the first run. The conditions must outlast it. */
int th_noise_open(struct th_noise_watch **noise, const tallyho_conditions *conditions);

/* The same, with the /proc/stat and /sys that are under `root`, which must outlast it too. */
int th_noise_open_at(struct th_noise_watch **noise, const tallyho_conditions *conditions,
                     const char *root);

/* NULL is fine. */
void th_noise_close(struct th_noise_watch *noise);

/* What one run went through. A figure that is not known is TALLYHO_UNAVAILABLE. */
struct th_run_noise {
    uint64_t wall_ns;
    uint64_t preemptions; /* involuntary switches: ru_nivcsw */
    uint64_t migrations;
};

/* It makes no system call. */
void th_noise_add_run(struct th_noise_watch *noise, struct th_run_noise run);

/* CPU time of a run's processes that nobody waited for, which would pass for that of others. */
void th_noise_add_unreaped(struct th_noise_watch *noise, uint64_t cpu_ns);

/* How often a thread has changed CPU, or TALLYHO_UNAVAILABLE. 0 is the calling thread. A child that
 * has ended can be asked until it is reaped, as after waitid() with WNOWAIT. It reads a file. */
uint64_t th_noise_migrations(pid_t thread);

/* Sets the result's conditions, and warns of each that did not hold all the time. */
void th_result_add_conditions(struct th_result *result, const tallyho_conditions *conditions);

/* After the last run, once its process is reaped: the same, and the noise with its warnings. */
void th_noise_report(struct th_noise_watch *noise, struct th_result *result);

/* Only the noise of other processes and guests, for a user who has no conditions to set. */
void th_noise_report_load(struct th_noise_watch *noise, struct th_result *result);
