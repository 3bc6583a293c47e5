/* Events in the Trace Event Format, as Perfetto and Chrome read it. */
#pragma once

#include "base/rows.h"

#include <jansson.h>
#include <stdio.h>

/* Set `stream`, and `ids` to ROWS_OF(struct th_key). */
struct th_trace {
    FILE *stream;
    struct th_rows ids; /* of processes and threads so far */
    uint32_t last_made_up_id;
    size_t event_count, process_count;
    bool lacks_memory;
};

/* Where a viewer draws an event. */
struct th_track {
    uint32_t pid, tid;
};

/* `wanted` if it is a process or thread id that the trace does not have yet, and else a number that
 * Linux never gives out. Viewers would mix up two threads with one id, even of two processes. */
uint32_t th_trace_id(struct th_trace *trace, uint64_t wanted);

/* These take over the reference to `name`. The first returns the track of the first thread. */
struct th_track th_trace_process(struct th_trace *trace, uint64_t pid, json_t *name);
void th_trace_thread(struct th_trace *trace, struct th_track track, json_t *name);

/* A mark at one moment, on a thread or across its process. */
void th_trace_instant(struct th_trace *trace, struct th_track track, uint64_t ns,
                      bool is_for_process, json_t *name);

/* Starts an event. The caller adds any members, each after a comma, and the closing brace. */
void th_trace_start_event(struct th_trace *trace, char phase, struct th_track track, uint64_t ns);

/* Members. The second takes over the reference to `value`. */
void th_trace_put_time(struct th_trace *trace, const char *key, uint64_t ns);
void th_trace_put(struct th_trace *trace, const char *key, json_t *value);

/* All ASCII, so that no name can steer the terminal that shows the file. */
#define TRACE_JSON (JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_COMPACT | JSON_REAL_PRECISION(15))
