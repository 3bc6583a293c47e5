/* In the tool, an allocation that fails ends the process, with a message that says so.
 * What must be undone then is registered with at_quick_exit(). */
#pragma once

/* From here on that holds for the calling thread, and the exit status is `status`. */
void exit_when_memory_runs_out(int status);
