/* Puts the engine into a program at its exec, through ptrace, and lets go again. The kernel has
 * loaded the program as it always does, so its files, its name and its environment are its own, and
 * the engine has it from its first instruction. */
#pragma once

#include "host/image.h"
#include "translator.h"

struct tr_stage {
    struct tr_board *board;
    size_t board_bytes, seat_limit;
    struct tr_image image;
    char path[48]; /* by which other processes can open the file with both */
};

bool th_inject_seize(pid_t task);

/* Follows a task that was seized until it has called exec, has failed to, or has ended. `request`
 * is NULL for a child of the caller's, which is then left for it to reap. */
void th_inject_follow(const struct tr_stage *stage, pid_t task,
                      const struct tr_exec_request *request);
