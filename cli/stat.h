/* Measuring a command with its regions, which `stat` and `blas` both do. */
#pragma once

#include "stat_options.h"

#include <jansson.h>

/* What a subcommand does beyond `stat`. Zero means nothing. */
struct stat_extras {
    int table_signal; /* prints the regions so far, and is not passed on to the command */
    void (*remark)(json_t *result, char **command); /* may add to the result before it is shown */
    bool warns_of_load;                             /* of other processes, which lowers the rates */
};

/* Returns the exit status. */
int stat_measure(const struct stat_options *options, const struct stat_extras *extras);
