/* Running a command under a profile, sampled or exact, and making a result of it. */
#pragma once

#include "profile/exact.h"
#include "profile/sampler.h"
#include "subject.h"

/* The caller sets the options and at most one of the two requests, and zeroes the rest. It may
 * move an earlier run's recording here, so that the places of both are in one set of modules. */
struct profiling {
    const struct subject_options *options;
    const struct th_sampling_request *sampling;
    const struct th_exact_request *counting;
    const char *free_events; /* or NULL for SUBJECT_EVENTS */
    bool is_reference;       /* as for a subject */

    struct subject subject; /* has the result, and the command's exit status */
    struct th_recording recording;
    const struct th_exact_profile *exact; /* what was counted */

    struct th_sampler *sampler;
    struct th_exact *counter;
    struct th_arena arena;
    char **java_words; /* the command with our agent, if it starts a JVM */
    char **node_words; /* the command with options for names, if it starts Node.js */
};

/* Runs the command to its end, and fills in the result but for its profile. Returns 0, or else the
 * exit status, having said why. */
int profiling_run(struct profiling *profiling);

/* The same in two steps. The first holds the command, and fails like a library call. */
int profiling_prepare(struct profiling *profiling);
int profiling_execute(struct profiling *profiling);

/* Gives the result its profile, as th_profile_add_section() does. An exact profile in several parts
 * needs th_profile_add_exact() for each. */
int profiling_add_section(struct profiling *profiling, const struct th_report_options *view,
                          bool is_saved);

/* Shows the result, and then saves it, so that it is seen even if the file cannot be written. The
 * file is written even if the function to annotate is not there. Returns the exit status. */
int profiling_report(struct profiling *profiling, const struct th_report_options *view);

/* Needed after a failure too. It closes the result. */
void profiling_close(struct profiling *profiling);
