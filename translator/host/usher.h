/* The usher is a process of ours that sees a command's threads through exec, when they ask. */
#pragma once

#include "host/inject.h"

/* Returns its id, or -errno. */
pid_t th_usher_start(const struct tr_stage *stage);

/* It finishes with a program that it is putting the engine into. Killing it then would leave that
 * program in pieces. */
void th_usher_stop(struct tr_board *board);
