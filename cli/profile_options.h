/* What `tallyho profile` was asked to do. */
#pragma once

#include "results/profile/view.h"
#include "sampling/request.h"
#include "subject.h"

struct profile_options {
    struct th_sampling_request request;
    struct th_profile_view view;
    enum aslr aslr;
    pid_t process;      /* or 0 */
    const char *output; /* or NULL */
    char **command;     /* or NULL */
};

/* Returns CARRY_ON, or else the exit status, having said why. */
int profile_options_parse(struct profile_options *options, int argc, char **argv);
