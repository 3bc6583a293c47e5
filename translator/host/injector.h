/* The exec injector: a process of ours that puts the engine into each program that a command
 * starts. */
#pragma once

#include "host/inject.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* --- Finding a thread ------------------------------------------------------------------------- */

/* Finds a command's threads across PID namespaces. It does not allocate. */

/* Our id for the thread at or below the process `root` that has `id` in its own namespace, and for
 * which `is_it` holds; or 0. */
pid_t th_find_task(pid_t root, int32_t id, bool (*is_it)(pid_t task, void *user_data),
                   void *user_data);

/* --- The injector's process ------------------------------------------------------------------- */

/* The exec injector is a process of ours that sees a command's threads through exec, when they
 * ask. */

/* Returns its id, or -errno. */
pid_t th_injector_start(const struct tr_payload *payload);

/* It finishes with a program that it is putting the engine into. Killing it then would leave that
 * program half changed. */
void th_injector_stop(struct tr_control *control);
