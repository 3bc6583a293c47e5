/* Naming the code of a Node.js that `tallyho profile` measures. */
#pragma once

#include "base/arena.h"
#include "profile/recording.h"

/* If `command` starts Node.js, gives one that names its code in /tmp/perf-PID.map. Else NULL. */
char **node_names_command(struct th_arena *arena, char *const *command);

/* Removes the files that it wrote, and those of the processes that it passed its options to. */
void node_names_remove(pid_t node, const struct th_recording *recording);
