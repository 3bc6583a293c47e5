/* What `tallyho stat` was asked to do. */
#pragma once

#include "events/event.h"
#include "subject.h"

struct stat_options {
    struct subject_options subject;
    struct th_events events;
    size_t asked_count; /* the first so many were asked for, or are the default ones */
    bool events_are_named;
    bool has_call_limit;
    uint32_t call_limit;  /* of each thread, for the timeline */
    uint64_t interval_ns; /* or 0 */
    uint64_t runs;        /* of -r, or 0 */
};

#define TRACE_HELP                                                                                 \
    "      --trace CALLS     log so many calls on each thread, such as 500k, or on for 100k. "     \
    "Then\n"                                                                                       \
    "                        `tallyho report --format trace` makes a timeline of the file from "   \
    "-o\n"

/* Takes one of the options of `stat`, with its value in optarg. `context` is the stat_options. */
int stat_option_take(void *context, int option);

/* Once all options are in, checks that --trace suits them. */
int stat_options_check_trace(const struct stat_options *options);

/* Returns CARRY_ON, or else the exit status, having said why. The caller frees `events`. */
int stat_options_parse(struct stat_options *options, int argc, char **argv);
