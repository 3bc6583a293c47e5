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
    uint64_t interval_ns; /* or 0 */
    pid_t process;        /* or 0 */
    const char *output;   /* or NULL */
    char **command;       /* or NULL */
};

/* Returns CARRY_ON, or else the exit status, having said why. The caller frees `events`. */
int stat_options_parse(struct stat_options *options, int argc, char **argv);
