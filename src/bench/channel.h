/* JSON messages on a stream socket, between `tallyho java` and its agent in the JVM.
 *
 * The agent sends {} once it has found main, or {"error"}. Each request then makes one run:
 *   "events"          a comma-separated list
 *   "fresh_loader"    whether to load the program's classes anew
 *   "empties_output"  whether stdout is a file to start afresh
 *   "unwind_ns"       how long the program's threads may go on after an exit
 *   "translated"      whether the JVM is; then "cold" and "pollute_bytes" are for its models
 * The reply has "error"; or "threw"; or "status", "counts" and "jvm", with "threads_left" and
 * "others_threw". The JVM exits at the request {}, or when the channel closes. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* Takes over `message`. */
bool th_channel_send(int channel, json_t *message);

/* NULL at the end. */
json_t *th_channel_receive(int channel);
