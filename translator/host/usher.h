/* The exec injector is a process of ours that sees a command's threads through exec, when they
 * ask. */
#pragma once

#include "host/inject.h"

/* Returns its id, or -errno. */
pid_t th_injector_start(const struct tr_payload *payload);

/* It finishes with a program that it is putting the engine into. Killing it then would leave that
 * program in pieces. */
void th_injector_stop(struct tr_control *control);
