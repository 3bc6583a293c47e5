/* The subcommands, and what they share. */
#pragma once

#include "base/text.h"
#include "options.h"
#include "report/view.h"

#include <getopt.h>

/* For a subcommand that runs no program. 1 is kept for a check that did not pass. */
enum { STATUS_ERROR = 2 };

extern const struct subcommand stat_subcommand, profile_subcommand, bench_subcommand,
    blas_subcommand, papi_subcommand, java_subcommand, report_subcommand, diff_subcommand,
    list_subcommand, doctor_subcommand;

/* Gets the words that follow --complete. */
int complete_main(int count, char **words);

/* Shows tallyho_error(), and returns `status`. */
int complain(int status);

/* Says why exec failed with `error`, and returns the status that a shell would. */
int complain_of_exec(const char *program, int error);

/* Returns `status`, unless standard output could not be written, or its text is incomplete. */
int finish_output(int status);

/* The same, after drawing the view there and closing it. */
int finish_view(struct th_view *view, int status);
