/* Finds a command's threads across PID namespaces. It does not allocate. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Our id for the thread at or below the process `root` that has `id` in its own namespace, and for
 * which `is_it` holds; or 0. */
pid_t th_find_task(pid_t root, int32_t id, bool (*is_it)(pid_t task, void *user_data),
                   void *user_data);
