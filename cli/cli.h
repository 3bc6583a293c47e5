/* The subcommands, and what they share. */
#pragma once

#include "base/text.h"

#include <getopt.h>

/* For a subcommand that runs no program. 1 is kept for a check that did not pass. */
enum { STATUS_ERROR = 2 };

/* What a parser of options returns in place of an exit status. */
enum { CARRY_ON = -1 };

/* Each gets its own name as argv[0], and returns the exit status. */
int stat_main(int argc, char **argv);
int profile_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int blas_main(int argc, char **argv);
int papi_main(int argc, char **argv);
int java_main(int argc, char **argv);
int report_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int list_main(int argc, char **argv);
int doctor_main(int argc, char **argv);

/* Gets the words that follow --complete. */
int complete_main(int count, char **words);

/* getopt_long(), with our own message for a bad option, for which it returns '?'. `letters` must
 * start with ':', after any '+'. */
int next_option(int argc, char **argv, const char *letters, const struct option *options);

/* The options of a subcommand that runs a program. `take` fails like a library call. */
struct syntax {
    const char *help, *letters;
    const struct option *options;
    int (*take)(void *context, int option);
};

/* Returns CARRY_ON, or else the exit status, having shown the help or said what is wrong. */
int take_options(const struct syntax *syntax, int argc, char **argv, void *context);

/* Takes the value of -o in a subcommand that measures. Sets *path to the file's name, with its
 * placeholders filled in, which lasts until the next call. Fails if that could not be written. */
int take_output(const char *pattern, const char **path);

/* Shows tallyho_error(), and returns `status`. */
int complain(int status);

/* Says why exec failed with `error`, and returns the status that a shell would. */
int complain_of_exec(const char *program, int error);

/* Returns `status`, unless standard output could not be written, or its text is incomplete. */
int finish_output(int status);
