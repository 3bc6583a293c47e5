/* A timeline's calls, as complete events on their threads. */
#include "report/numbers.h"
#include "report/timeline/parts.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>

struct job {
    struct th_trace *trace;
    const json_t *labels, *process;
    char **quoted_names; /* of the labels, as JSON */
    uint64_t offset_ns;
};

static bool has_flag(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static void put_arguments(const struct job *job, const json_t *label, bool is_open) {
    FILE *stream = job->trace->stream;
    bool has_size = json_object_get(label, "size_to");
    if (!has_size && !is_open)
        return;
    fputs(",\"args\":{", stream);
    if (has_size)
        fprintf(stream, "\"size\":\"%" PRIu64 "-%" PRIu64 "\"%s",
                th_json_get_whole(label, "size_from"), th_json_get_whole(label, "size_to"),
                is_open ? "," : "");
    if (is_open)
        fprintf(stream, "\"open\":\"had not ended; drawn up to %s\"",
                has_flag(job->process, "end_unseen") ? "its thread's last probe"
                                                     : "the end of the measurement");
    fputc('}', stream);
}

/* Returns when the last one began. */
static uint64_t put_calls(const struct job *job, const json_t *thread, struct th_track track) {
    const json_t *indexes = json_object_get(thread, "label_index");
    const json_t *starts = json_object_get(thread, "start_ns");
    const json_t *durations = json_object_get(thread, "duration_ns");
    const json_t *open = json_object_get(thread, "open_index");
    uint64_t start = job->offset_ns;
    for (size_t i = 0, opened = 0; i < json_array_size(indexes); i++) {
        size_t index = th_json_whole(json_array_get(indexes, i));
        const json_t *label = json_array_get(job->labels, index);
        bool is_open =
            opened < json_array_size(open) && th_json_whole(json_array_get(open, opened)) == i;
        opened += is_open;
        start = job->offset_ns + th_json_whole(json_array_get(starts, i));
        th_trace_start_event(job->trace, 'X', track, start);
        th_trace_put_time(job->trace, "dur", th_json_whole(json_array_get(durations, i)));
        fprintf(job->trace->stream, ",\"name\":%s,\"cat\":\"%s\"", job->quoted_names[index],
                json_object_get(label, "size_to") ? "blas" : "region");
        put_arguments(job, label, is_open);
        fputc('}', job->trace->stream);
    }
    return start;
}

/* A viewer shows the track's id, so the real one needs saying only if that is made up. */
static json_t *thread_name(const json_t *thread, struct th_track track) {
    uint64_t tid = th_json_get_whole(thread, "tid"), merged = th_json_get_whole(thread, "merged");
    uint64_t dropped = th_json_get_whole(thread, "dropped");
    char id[48] = "", others[128] = "", lacks[128] = "";
    if (tid != track.tid)
        snprintf(id, sizeof id, " (tid %" PRIu64 ")", tid);
    if (merged > 1)
        snprintf(others, sizeof others, " and %s later", th_sheet_whole(merged - 1).text);
    if (dropped > 0)
        snprintf(lacks, sizeof lacks, " [calls dropped: %s]", th_sheet_whole(dropped).text);
    return json_sprintf("%s%s%s%s", th_json_get_text(thread, "name"), id, others, lacks);
}

static void put_thread(const struct job *job, const json_t *thread, struct th_track track) {
    uint64_t dropped = th_json_get_whole(thread, "dropped");
    th_trace_thread(job->trace, track, thread_name(thread, track));
    uint64_t last_start = put_calls(job, thread, track);
    if (dropped > 0)
        th_trace_instant(
            job->trace, track, last_start, false,
            json_sprintf("the log ends here; calls dropped: %s", th_sheet_whole(dropped).text));
}

static void put_process(const struct job *job, const char *prefix) {
    uint64_t pid = th_json_get_whole(job->process, "pid");
    struct th_track first = th_trace_process(
        job->trace, pid,
        json_sprintf("%s%s (pid %" PRIu64 ")%s", prefix, th_json_get_text(job->process, "name"),
                     pid,
                     has_flag(job->process, "under_translation") ? " [under translation]" : ""));
    const json_t *threads = json_object_get(job->process, "threads");
    bool has_first = false;
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *thread = json_array_get(threads, i);
        uint64_t tid = th_json_get_whole(thread, "tid");
        bool is_first = tid == pid && !has_first;
        has_first |= is_first;
        put_thread(job, thread,
                   is_first ? first : (struct th_track){first.pid, th_trace_id(job->trace, tid)});
    }
}

void th_trace_add_calls(struct th_trace *trace, const json_t *timeline, const char *prefix,
                        uint64_t offset_ns) {
    const json_t *labels = json_object_get(timeline, "labels");
    const json_t *processes = json_object_get(timeline, "processes");
    size_t count = json_array_size(labels);
    char **names = calloc(count + 1, sizeof *names);
    trace->lacks_memory |= !names;
    if (!names)
        return;
    for (size_t i = 0; i < count; i++) {
        names[i] = json_dumps(json_object_get(json_array_get(labels, i), "name"), TRACE_JSON);
        trace->lacks_memory |= !names[i];
    }
    for (size_t i = 0; !trace->lacks_memory && i < json_array_size(processes); i++)
        put_process(&(struct job){trace, labels, json_array_get(processes, i), names, offset_ns},
                    prefix);
    for (size_t i = 0; i < count; i++)
        free(names[i]);
    free(names);
}
