/* tallyho stat -r */
#pragma once

#include "stat.h"

/* Returns the exit status. */
int stat_repeat(const struct stat_options *options);
