/* What `tallyho stat` was asked to do. */
#pragma once

#include "events/cache_model.h"
#include "events/event.h"
#include "subject.h"

#include <sys/types.h>
#include <tallyho.h>

struct stat_options {
    struct th_events events;
    size_t asked_count; /* the first so many were asked for, or are the default ones */
    bool events_are_named;
    tallyho_translate translate;
    struct th_geometry_text cache_model; /* or "" */
    enum aslr aslr;
    bool has_call_limit;
    uint32_t call_limit;  /* of each thread, for the timeline */
    uint64_t interval_ns; /* or 0 */
    pid_t process;        /* or 0 */
    const char *output;   /* or NULL */
    char **command;       /* or NULL */
};

#define TRACE_HELP                                                                                 \
    "      --trace CALLS     log so many calls on each thread, such as 500k, or on for 100k. "     \
    "Then\n"                                                                                       \
    "                        `tallyho report --format trace` makes a timeline of the file from "   \
    "-o\n"

/* Takes the value of --trace; and, once all options are in, checks that it suits them. */
int stat_options_take_trace(struct stat_options *options, const char *value);
int stat_options_check_trace(const struct stat_options *options);

/* Returns CARRY_ON, or else the exit status, having said why. The caller frees `events`. */
int stat_options_parse(struct stat_options *options, int argc, char **argv);
