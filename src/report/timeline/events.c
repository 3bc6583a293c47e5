#include "report/timeline/events.h"

#include <inttypes.h>

enum { LINUX_ID_LIMIT = 1 << 22 };

uint32_t th_trace_id(struct th_trace *trace, uint64_t wanted) {
    uint32_t count_before = trace->ids.count;
    if (wanted > 0 && wanted < LINUX_ID_LIMIT &&
        th_rows_enter(&trace->ids, (struct th_key){0, wanted}) == count_before)
        return (uint32_t)wanted;
    return LINUX_ID_LIMIT + ++trace->last_made_up_id;
}

/* The format's unit is the microsecond. */
void th_trace_put_time(struct th_trace *trace, const char *key, uint64_t ns) {
    fprintf(trace->stream, ",\"%s\":%" PRIu64 ".%03u", key, ns / NS_PER_US,
            (unsigned)(ns % NS_PER_US));
}

void th_trace_put(struct th_trace *trace, const char *key, json_t *value) {
    fprintf(trace->stream, ",\"%s\":", key);
    trace->lacks_memory |= json_dumpf(value, trace->stream, TRACE_JSON) != 0;
    json_decref(value);
}

void th_trace_start_event(struct th_trace *trace, char phase, struct th_track track, uint64_t ns) {
    fprintf(trace->stream, "%s\n{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
            trace->event_count++ ? "," : "", phase, track.pid, track.tid);
    th_trace_put_time(trace, "ts", ns);
}

static void put_metadata(struct th_trace *trace, struct th_track track, const char *kind,
                         const char *key, json_t *value) {
    th_trace_start_event(trace, 'M', track, 0);
    th_trace_put(trace, "name", json_string(kind));
    th_trace_put(trace, "args", json_pack("{s:o}", key, value));
    fputc('}', trace->stream);
}

struct th_track th_trace_process(struct th_trace *trace, uint64_t pid, json_t *name) {
    uint32_t id = th_trace_id(trace, pid);
    struct th_track track = {id, id};
    put_metadata(trace, track, "process_name", "name", name);
    put_metadata(trace, track, "process_sort_index", "sort_index",
                 json_integer((json_int_t)trace->process_count++));
    return track;
}

void th_trace_thread(struct th_trace *trace, struct th_track track, json_t *name) {
    put_metadata(trace, track, "thread_name", "name", name);
}

void th_trace_instant(struct th_trace *trace, struct th_track track, uint64_t ns,
                      bool is_for_process, json_t *name) {
    th_trace_start_event(trace, 'i', track, ns);
    th_trace_put(trace, "name", name);
    fprintf(trace->stream, ",\"cat\":\"tallyho\",\"s\":\"%c\"}", is_for_process ? 'p' : 't');
}
