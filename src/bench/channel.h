/* Messages on a stream socket, between `tallyho java` and its agent in the JVM.
 *
 * The agent sends an empty reply once it has found main, or one with an error. Each request then
 * makes one run, and gets a reply. The JVM exits at an empty message, or when the channel closes.
 * A request is a struct and a reply is JSON, so that only the tool has to parse. */
#pragma once

#include "bench/passes.h"
#include "result/fields.h"

struct th_jvm_request {
    uint64_t unwind_ns; /* how long the program's threads may go on after an exit */
    uint64_t pollute_bytes;
    bool is_translated, is_cold; /* if the JVM is translated, it sweeps its modelled caches */
    bool has_fresh_loader;
    bool empties_output;         /* stdout is a file to start afresh */
    struct th_event_list events; /* sent only up to its NUL */
};

struct th_jvm_reply {
    const char *error;
    struct th_number status;
    bool threw, others_threw, threads_left;
    struct th_run *run;
    struct th_unknown *unknown;
};

extern const struct th_shape th_jvm_reply_shape;

/* NULL asks the JVM to exit. */
bool th_channel_ask(int channel, const struct th_jvm_request *request);
bool th_channel_reply(int channel, const struct th_jvm_reply *reply);

/* The next message and a NUL, for the caller to free. NULL at an empty one, or at the end. */
void *th_channel_receive(int channel, size_t *length);
