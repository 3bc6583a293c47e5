/* Naming the code of a JVM that `tallyho profile` measures. */
#pragma once

#include "result/types.h"

/* If `command` starts a JVM, gives one that names its code in /tmp/perf-PID.map. Else NULL. */
char **java_names_command(struct th_arena *arena, char *const *command, bool wants_stacks);

/* Warns if the result's profile is of a JVM that named none of its code, and says how to have it.
 */
void java_names_advise(struct th_result *result);
