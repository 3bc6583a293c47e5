/* The subcommands, and what they share. */
#pragma once

#include "base/text.h"
#include "options.h"
#include "report/view.h"

#include <getopt.h>
#include <limits.h>

/* For a subcommand that runs no program. 1 is kept for a check that did not pass. */
enum { STATUS_ERROR = 2 };

extern const struct subcommand stat_subcommand, profile_subcommand, why_subcommand,
    callgrind_subcommand, bench_subcommand, blas_subcommand, papi_subcommand, pmu_subcommand,
    java_subcommand, report_subcommand, diff_subcommand, baseline_subcommand, list_subcommand,
    doctor_subcommand;

/* Gets the words that follow --complete. `implied` is the subcommand that they lack, or NULL. */
int complete_main(int count, char **words, const struct subcommand *implied);

/* From here on, an allocation that fails on the calling thread ends the process, with a message
 * that says so and with `status`. What must be undone then is registered with at_quick_exit(). */
void exit_when_memory_runs_out(int status);

/* Finds `name` among the files that tallyho has other programs load. Its path goes into a list that
 * has no quoting, so it must have none of that list's `separators`. Fails with -ENOENT if it is not
 * there. */
int module_find(const char *name, const char *separators, char path[PATH_MAX]);

/* Sets an environment variable to two lists with colons, one after the other. Either may be "". */
int set_joined_variable(const char *name, const char *first, const char *second);

/* Removes the names of its code that we had a process write. */
void remove_perf_map(pid_t pid);

/* Shows tallyho_error(), and returns `status`. */
int complain(int status);

/* Says why exec failed with `error`, and returns the status that a shell would. */
int complain_of_exec(const char *program, int error);

/* For a report that could not be made or written. Returns STATUS_ERROR, and says why unless its
 * reader has only stopped reading. */
int complain_of_report(int failure);

/* Returns `status`, unless standard output could not be written, or its text is incomplete. */
int finish_output(int status);

/* The same, after drawing the view there and closing it. */
int finish_view(struct th_view *view, int status);
