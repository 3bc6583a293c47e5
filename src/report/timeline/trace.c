#include "report/timeline/trace.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "report/numbers.h"
#include "report/timeline/parts.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>

#define HOW_TO_LOG                                                                                 \
    "log the calls of regions with `tallyho stat --trace on -o FILE`, the same option of "         \
    "`tallyho blas`, or TALLYHO_TRACE=on"

static uint64_t calls_dropped(const json_t *timeline) {
    const json_t *processes = json_object_get(timeline, "processes");
    uint64_t dropped = 0;
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *threads = json_object_get(json_array_get(processes, i), "threads");
        for (size_t j = 0; j < json_array_size(threads); j++)
            dropped += th_json_get_whole(json_array_get(threads, j), "dropped");
    }
    return dropped;
}

static void warn(json_t *warnings, const char *name, json_t *text) {
    json_auto_t *quoted = th_json_text(name);
    json_array_append_new(warnings, json_sprintf("\"%s\" %s", json_string_value(quoted) ?: "",
                                                 json_string_value(text) ?: ""));
    json_decref(text);
}

static bool has_events(const json_t *result) {
    return json_object_get(result, "timeline") ||
           json_array_size(json_object_get(result, "series")) > 0;
}

static void warn_of_gaps(const json_t *result, const char *name, json_t *warnings) {
    const json_t *timeline = json_object_get(result, "timeline");
    const json_t *all = json_object_get(result, "series");
    uint64_t dropped = calls_dropped(timeline);
    if (!has_events(result))
        warn(warnings, name,
             json_sprintf("is left out: it %s", json_object_get(result, "ranks")
                                                    ? "is a merged result"
                                                    : "has no timeline and no series"));
    else if (!timeline && json_array_size(json_object_get(result, "regions")) > 0)
        warn(warnings, name,
             json_string("has no timeline, so the trace has only its series; " HOW_TO_LOG));
    if (dropped > 0)
        warn(
            warnings, name,
            json_sprintf("lacks calls that did not fit its log: %s", th_sheet_whole(dropped).text));
    for (size_t i = 0; i < json_array_size(all); i++) {
        const json_t *series = json_array_get(all, i), *count = json_object_get(series, "dropped");
        if (json_number_value(count) > 0)
            warn(warnings, name,
                 json_sprintf("lacks samples that did not fit the series \"%s\": %s",
                              th_json_get_text(series, "name"), th_sheet_number(count, "").text));
    }
}

static int fail_empty(const json_t *result, const char *name) {
    if (json_object_get(result, "ranks"))
        return FAIL(ENODATA,
                    "\"%.200s\" is merged, and so has no timeline; give the ranks' own files",
                    name);
    return FAIL(ENODATA,
                "\"%.200s\" has no timeline and no series; %s" HOW_TO_LOG
                ", or get a series with `tallyho stat -I 100ms -o FILE`",
                name, json_object_get(result, "regions") ? "" : "in a program that has regions, ");
}

/* 0 if a timeline or series does not say when it began. */
static uint64_t start_of(const json_t *part) {
    return MIN(th_json_get_whole(part, "start_unix_ns"), (uint64_t)INT64_MAX);
}

static uint64_t earlier(uint64_t a, uint64_t b) {
    return a && b ? MIN(a, b) : a ?: b;
}

static uint64_t first_start(const json_t *results) {
    uint64_t first = 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i), *all = json_object_get(result, "series");
        first = earlier(first, start_of(json_object_get(result, "timeline")));
        for (size_t j = 0; j < json_array_size(all); j++)
            first = earlier(first, start_of(json_array_get(all, j)));
    }
    return first;
}

static uint64_t offset_of(const json_t *part, uint64_t origin) {
    return start_of(part) ? start_of(part) - origin : 0;
}

/* What tells a result's rows from those of the others. `name` is NULL if there are none. */
static json_t *prefix_of(const json_t *result, const char *name) {
    const json_t *rank = json_object_get(json_object_get(result, "job"), "rank");
    json_auto_t *file = th_json_text(name ?: "");
    if (rank)
        return json_sprintf("rank %" PRIu64 ": ", th_json_whole(rank));
    return json_sprintf("%s%s", json_string_value(file) ?: "", name ? ": " : "");
}

static void add_result(struct th_trace *trace, const json_t *result, const char *name,
                       uint64_t origin) {
    json_auto_t *text = prefix_of(result, name);
    const char *prefix = json_string_value(text) ?: "";
    const json_t *timeline = json_object_get(result, "timeline");
    const json_t *all = json_object_get(result, "series");
    th_trace_add_calls(trace, timeline, prefix, offset_of(timeline, origin));
    for (size_t i = 0; i < json_array_size(all); i++)
        th_trace_add_series(trace, json_array_get(all, i), prefix,
                            offset_of(json_array_get(all, i), origin));
}

static void print(struct th_trace *trace, const json_t *results, char *const *names,
                  json_t *warnings) {
    uint64_t origin = first_start(results);
    size_t count = json_array_size(results);
    fputs("{\"traceEvents\":[", trace->stream);
    for (size_t i = 0; i < count; i++)
        add_result(trace, json_array_get(results, i), count > 1 ? names[i] : NULL, origin);
    fputs("\n],\"displayTimeUnit\":\"ns\"", trace->stream);
    th_trace_put(trace, "otherData",
                 json_pack("{s:o*, s:O}", "start_unix_ns", origin ? th_json_number(origin) : NULL,
                           "warnings", warnings));
    fputs("}\n", trace->stream);
}

int th_trace_save(const json_t *results, char *const *names, const char *path, json_t *warnings) {
    bool has_any = false;
    for (size_t i = 0; i < json_array_size(results); i++) {
        has_any |= has_events(json_array_get(results, i));
        warn_of_gaps(json_array_get(results, i), names[i], warnings);
    }
    if (!has_any)
        return fail_empty(json_array_get(results, 0), names[0]);
    char *text = NULL;
    size_t length = 0;
    struct th_trace trace = {th_memory_stream(&text, &length), .ids = ROWS_OF(struct th_key)};
    if (!trace.stream)
        return FAIL_MEMORY();
    print(&trace, results, names, warnings);
    th_rows_free(&trace.ids);
    int status = fclose(trace.stream) != 0 || trace.lacks_memory
                     ? FAIL_MEMORY()
                     : th_shortage_check() ?: th_output_save(path, text, length);
    free(text);
    return status;
}
