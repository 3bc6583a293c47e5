/* A series, as counter events. A viewer holds a counter's value until its next event, so a sample
 * goes at the end of the one before, and the last is given again where it ends. */
#include "report/numbers.h"
#include "report/timeline/parts.h"
#include "result/document.h"

struct job {
    struct th_trace *trace;
    struct th_track track;
    const json_t *times;
    uint64_t offset_ns;
};

/* When a sample starts. One past the last gives the end of the series. */
static uint64_t start_of(const struct job *job, size_t sample) {
    double ns = sample ? json_number_value(json_array_get(job->times, sample - 1)) : 0;
    return job->offset_ns + (uint64_t)MIN(ns, 0x1p61);
}

/* Takes over the reference to `value`. */
static void put_value(const struct job *job, size_t sample, json_t *name, const char *key,
                      json_t *value) {
    th_trace_start_event(job->trace, 'C', job->track, start_of(job, sample));
    th_trace_put(job->trace, "name", json_incref(name));
    th_trace_put(job->trace, "args", json_pack("{s:o}", key, value));
    fputs(",\"cat\":\"series\"}", job->trace->stream);
}

/* A counter cannot have a gap, so another one is 1 wherever this one has no value. */
static void put_gaps(const struct job *job, const char *event, const json_t *values) {
    json_auto_t *name = json_sprintf("%s is missing", event);
    size_t count = json_array_size(values);
    for (size_t i = 0; i <= count; i++)
        put_value(job, i, name, "flag", json_integer(json_is_null(json_array_get(values, i))));
}

/* Viewers add the key of the value to the counter's name, so the key is the source. */
static void put_column(const struct job *job, const char *event, const json_t *column) {
    const json_t *values = json_object_get(column, "values");
    const char *unit = th_json_get_text(column, "unit");
    json_auto_t *name = *unit ? json_sprintf("%s (%s)", event, unit) : json_string(event);
    json_auto_t *source =
        json_sprintf("%s%s%s", th_json_get_text(column, "source"),
                     json_object_get(column, "coverages") ? ", scaled" : "",
                     th_json_is_under_translation(column) ? ", under translation" : "");
    size_t count = json_array_size(values);
    bool has_gaps = false;
    for (size_t i = 0; count > 0 && i <= count; i++) {
        json_t *value = json_array_get(values, MIN(i, count - 1));
        has_gaps |= !json_is_number(value);
        if (json_is_number(value))
            put_value(job, i, name, json_string_value(source), json_incref(value));
    }
    if (has_gaps)
        put_gaps(job, event, values);
}

void th_trace_add_series(struct th_trace *trace, const json_t *series, const char *prefix,
                         uint64_t offset_ns) {
    json_t *title = json_sprintf("%sseries %s", prefix, th_json_get_text(series, "name"));
    struct job job = {trace, th_trace_process(trace, 0, title), json_object_get(series, "time_ns"),
                      offset_ns};
    const char *event;
    json_t *column;
    json_object_foreach (json_object_get(series, "counts"), event, column)
        put_column(&job, event, column);
    json_object_foreach (json_object_get(series, "metrics"), event, column)
        put_column(&job, event, column);
    const json_t *dropped = json_object_get(series, "dropped");
    if (json_number_value(dropped) > 0)
        th_trace_instant(trace, job.track, start_of(&job, json_array_size(job.times)), true,
                         json_sprintf("the series ends here; samples dropped: %s",
                                      th_sheet_number(dropped, "").text));
}
