/* What `tallyho profile` was asked to do. */
#pragma once

#include "results/profile/view.h"
#include "sampling/request.h"
#include "subject_options.h"

struct profile_options {
    struct subject_options subject;
    struct th_sampling_request request; /* points into `subject` */
    struct th_profile_view view;
};

/* Returns CARRY_ON, or else the exit status, having said why. */
int profile_options_parse(struct profile_options *options, int argc, char **argv);
