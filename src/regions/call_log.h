/* Writing a thread's log of calls. It keeps the first calls and counts the rest, so every call in
 * it has the calls around it there too. */
#pragma once

#include "regions/store.h"

/* What only the thread itself needs. Set `limit`, and zero the rest. */
struct th_call_writer {
    uint32_t limit;             /* 0 when it keeps no log */
    uint32_t begun;             /* calls in the log */
    uint64_t room;              /* for marks, in all blocks */
    struct th_mark_block *last; /* it may be ahead of `current` */
    struct th_mark_block *current;
};

/* Whether another call can be logged, with its end and those of all the open calls. This may take
 * memory, so it comes before the call's first reading. */
bool th_call_log_reserve(struct th_call_writer *writer, struct th_call_log *log);

/* `has_room` is the answer of th_call_log_reserve(). */
void th_call_log_begin(struct th_call_writer *writer, struct th_call_log *log, bool has_room,
                       const struct th_record *record, uint64_t ticks);
void th_call_log_end(struct th_call_writer *writer, struct th_call_log *log, uint64_t ticks);

/* Empties the log, and keeps its memory. The caller then begins the open calls again. */
void th_call_log_clear(struct th_call_writer *writer, struct th_call_log *log);
