/* tallyho callgrind: its options, as Valgrind spells them, and its log. */
#pragma once

#include "base/arena.h"
#include "cli.h"
#include "sampling.h"
#include "shared_options.h"

#include <sys/types.h>

/* Whether we were started as tallyho-valgrind, or by a link called valgrind. */
bool callgrind_is_run_as_valgrind(void);

/* ---- Options */

enum systime { SYSTIME_NO, SYSTIME_YES, SYSTIME_MSEC, SYSTIME_USEC, SYSTIME_NSEC };

struct callgrind_options {
    struct th_arena arena;
    struct subject_options subject; /* the command, and what --repeatable settles */
    const char *tool, *out_file, *log_file;
    int log_descriptor;
    bool is_quiet, shows_version;

    bool simulates_caches, simulates_branches;
    struct tr_geometry geometry; /* those that were given; level 2 is Callgrind's LL */
    int systime;                 /* an enum systime */

    bool collects_at_start, instruments_at_start, traces_children;
    struct th_texts toggles, dumps_before, dumps_after, zeroes_before; /* shell patterns */
    struct tr_valgrind valgrind;

    bool separates_threads, combines_dumps, dumps_lines, dumps_instructions;
    bool compresses_names, compresses_positions;
};

extern const struct cli_option callgrind_option_table[];

/* Takes those of the .valgrindrc files and $VALGRIND_OPTS, and then the command line's. Returns
 * CARRY_ON, or else the exit status, having shown the help or said what is wrong. */
int callgrind_options_parse(char **argv, const struct callgrind_options **options);

/* Fills in %p, %n, %q{VARIABLE} and %%. `option` is for the error. */
int callgrind_file_name(const char *option, const char *pattern, pid_t pid, char path[PATH_MAX]);

/* ---- Events, in the order of Callgrind's columns */

enum callgrind_event {
    IR,
    DR,
    DW,
    I1MR,
    D1MR,
    D1MW,
    ILMR,
    DLMR,
    DLMW,
    BC,
    BCM,
    BI,
    BIM,
    SYS_COUNT,
    SYS_TIME,
    SYS_CPU_TIME,
    CALLGRIND_EVENTS
};

extern const char *const callgrind_event_names[CALLGRIND_EVENTS];

bool callgrind_collects(const struct callgrind_options *options, enum callgrind_event event);

/* ---- The log, whose lines start with "==PID== " */

struct callgrind_log {
    const struct callgrind_options *options;
    pid_t pid, parent;
    const char *command;
    const uint64_t *totals; /* of each event, for the summary */
};

void callgrind_log_print(const struct callgrind_log *log, FILE *stream);
