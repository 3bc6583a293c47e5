/* Measuring a command with its regions, which `stat` and `blas` both do. */
#pragma once

#include "count/events/event.h"
#include "subject.h"

struct stat_options {
    struct subject_options subject;
    struct th_report_options report;
    struct th_events events;
    size_t asked_count; /* the first so many were asked for, or are the default ones */
    bool events_are_named;
    bool has_call_limit;
    uint32_t call_limit;     /* of each thread, for the timeline */
    uint64_t interval_ns;    /* or 0 */
    uint64_t runs;           /* of -r, or 0 */
    int detail;              /* how often -d was given */
    struct perf_lines *perf; /* with -x or -j; else NULL */
};

/* Both are for a struct stat_options. */
extern const struct cli_option events_option, trace_option;

/* Once all options are in, checks that --trace suits them. */
int stat_options_check_trace(const struct stat_options *options);

/* What a subcommand does beyond `stat`. Zero means nothing. */
struct stat_extras {
    int table_signal; /* prints the regions so far, and is not passed on to the command */
    /* May add to the result before it is shown. */
    void (*remark)(struct th_result *result, char **command);
    bool warns_of_load; /* of other processes, which lowers the rates */
};

/* Returns the exit status. */
int stat_measure(const struct stat_options *options, const struct stat_extras *extras);
