/* Putting our agent into a JVM's command line. */
#pragma once

#include "bench/words.h"
#include "result/types.h"

#include <sys/types.h>

/* Whether it is the name or path of the JDK's launcher. */
bool java_is_launcher(const char *word);

/* Makes `words` the launcher, our agent with its `argument`, one more JVM option unless that is
 * NULL, and the `rest`, whose options thus have the last word. Free them even after a failure. */
int java_command(struct th_words *words, const char *launcher, const char *argument,
                 const char *option, char *const *rest);

/* If `command` starts a JVM, makes `words` one that names its code in /tmp/perf-PID.map. */
bool java_names_wanted(char *const *command, bool wants_stacks, struct th_words *words);

/* Warns if the result's profile is of a JVM that named none of its code, and says how to have it.
 */
void java_names_advise(struct th_result *result);

/* Removes the file that it wrote. */
void java_names_remove(pid_t jvm);
