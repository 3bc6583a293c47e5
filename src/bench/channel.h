/* JSON messages on a stream socket, between `tallyho java` and its agent in the JVM.
 *
 * The agent sends {} once it has found main, or {"error"}. Each request then makes one run:
 *   "events"          a comma-separated list
 *   "fresh_loader"    whether to load the program's classes anew
 *   "empties_output"  whether stdout is a file to start afresh
 * The reply has "error"; or "threw"; or "status", "counts" and "jvm", with "threads_left" and
 * "others_threw". The JVM exits when the requests end. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Takes over `message`. */
bool th_channel_send(int channel, json_t *message);

/* NULL at the end. */
json_t *th_channel_receive(int channel);
