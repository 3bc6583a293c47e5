/* Measuring one command of a baseline. */
#pragma once

#include "baseline/file.h"

/* Makes the whole summary of a repeatable run. `home` is the real path of the baseline's folder.
 * If the command fails, so does this, having shown the end of what it wrote on stderr. */
int baseline_measure(struct th_arena *arena, const struct th_baseline_command *command,
                     struct th_texts events, const char *home, struct th_summary *summary);
