/* The text is all ASCII, so that no name can steer the terminal that shows the file. */
#include "report/trace.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "report/cell_text.h"
#include "result/json_write.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#define HOW_TO_LOG                                                                                 \
    "log the calls of regions with `tallyho stat --trace on -o FILE`, the same option of "         \
    "`tallyho blas`, or TALLYHO_TRACE=on"

enum { LINUX_ID_LIMIT = 1 << 22 };

struct trace {
    FILE *stream;
    struct th_arena *arena;
    struct th_rows ids; /* of processes and threads so far */
    uint32_t last_made_up_id;
    size_t event_count, process_count;
    const char *prefix; /* for the names of the processes of the result in hand */
    uint64_t offset_ns; /* where the time 0 of its timeline or series is in the trace */
};

/* Where a viewer draws an event. */
struct track {
    uint32_t pid, tid;
};

/* ---- Events ---- */

/* `wanted` if it is a process or thread id that the trace does not have yet, and else a number that
 * Linux never gives out. Viewers would mix up two threads with one id, even of two processes. */
static uint32_t unique_id(struct trace *trace, uint64_t wanted) {
    uint32_t count_before = trace->ids.count;
    if (wanted > 0 && wanted < LINUX_ID_LIMIT &&
        th_rows_enter(&trace->ids, (struct th_key){0, wanted}) == count_before)
        return (uint32_t)wanted;
    return LINUX_ID_LIMIT + ++trace->last_made_up_id;
}

/* The format's unit is the microsecond. */
static void put_time(const struct trace *trace, const char *key, uint64_t ns) {
    fprintf(trace->stream, ",\"%s\":%" PRIu64 ".%03u", key, ns / NS_PER_US,
            (unsigned)(ns % NS_PER_US));
}

/* The caller adds any other members, each after a comma, and the closing brace. */
static void start_event(struct trace *trace, char phase, struct track track, uint64_t ns,
                        const char *name) {
    fprintf(trace->stream, "%s\n{\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32,
            trace->event_count++ ? "," : "", phase, track.pid, track.tid);
    put_time(trace, "ts", ns);
    fputs(",\"name\":", trace->stream);
    th_json_put_text(name, trace->stream);
}

static void name_track(struct trace *trace, struct track track, const char *kind,
                       const char *name) {
    start_event(trace, 'M', track, 0, kind);
    fputs(",\"args\":{\"name\":", trace->stream);
    th_json_put_text(name, trace->stream);
    fputs("}}", trace->stream);
}

/* Gives the track of its first thread. */
static struct track add_process(struct trace *trace, uint64_t pid, const char *name) {
    uint32_t id = unique_id(trace, pid);
    struct track track = {id, id};
    name_track(trace, track, "process_name", th_format(trace->arena, "%s%s", trace->prefix, name));
    start_event(trace, 'M', track, 0, "process_sort_index");
    fprintf(trace->stream, ",\"args\":{\"sort_index\":%zu}}", trace->process_count++);
    return track;
}

/* A mark at one moment. Its scope is 't' for a thread, or 'p' for its whole process. */
static void add_instant(struct trace *trace, struct track track, uint64_t ns, char scope,
                        const char *name) {
    start_event(trace, 'i', track, ns, name);
    fprintf(trace->stream, ",\"cat\":\"tallyho\",\"s\":\"%c\"}", scope);
}

/* ---- Calls, as complete events on their threads ---- */

/* `cut_at` is NULL for a call that ended. */
static void end_call(const struct th_timeline_label *label, const char *cut_at, FILE *stream) {
    bool has_size = th_is_present(label->size_to);
    fprintf(stream, ",\"cat\":\"%s\"%s", has_size ? "blas" : "region",
            has_size || cut_at ? ",\"args\":{" : "");
    if (has_size)
        fprintf(stream, "\"size\":\"%" PRIu64 "-%" PRIu64 "\"%s", th_whole_of(label->size_from),
                th_whole_of(label->size_to), cut_at ? "," : "");
    if (cut_at)
        fprintf(stream, "\"open\":\"had not ended; drawn up to %s\"", cut_at);
    fputs(has_size || cut_at ? "}}" : "}", stream);
}

/* A viewer shows the track's id, so the real one needs saying only if that is made up. */
static const char *thread_name(struct th_arena *arena, const struct th_timeline_thread *thread,
                               struct track track) {
    uint64_t merged = th_whole_of(thread->merged), dropped = th_whole_of(thread->dropped);
    return th_format(
        arena, "%s%s%s%s", thread->name ?: "",
        thread->tid != track.tid ? th_format(arena, " (tid %" PRIu64 ")", thread->tid) : "",
        merged > 1 ? th_format(arena, " and %s later", th_whole_text(merged - 1).text) : "",
        dropped > 0 ? th_format(arena, " [calls dropped: %s]", th_whole_text(dropped).text) : "");
}

/* The reader has checked that the lists are as long as each other, and the labels' indexes. */
static void add_thread(struct trace *trace, const struct th_timeline *timeline,
                       const struct th_timeline_thread *thread, struct track track,
                       const char *cut_at) {
    name_track(trace, track, "thread_name", thread_name(trace->arena, thread, track));
    uint64_t start_ns = trace->offset_ns;
    for (size_t i = 0, opened = 0; i < thread->label_index.count; i++) {
        assert(i < thread->start_ns.count && i < thread->duration_ns.count &&
               thread->label_index.at[i] < timeline->labels.count);
        const struct th_timeline_label *label = &timeline->labels.at[thread->label_index.at[i]];
        bool is_open = opened < thread->open_index.count && thread->open_index.at[opened] == i;
        opened += is_open;
        start_ns = trace->offset_ns + thread->start_ns.at[i];
        start_event(trace, 'X', track, start_ns, label->name);
        put_time(trace, "dur", thread->duration_ns.at[i]);
        end_call(label, is_open ? cut_at : NULL, trace->stream);
    }
    if (th_whole_of(thread->dropped) > 0)
        add_instant(trace, track, start_ns, 't',
                    th_format(trace->arena, "the log ends here; calls dropped: %s",
                              th_amount_text(thread->dropped, NULL).text));
}

static void add_calls(struct trace *trace, const struct th_timeline *timeline) {
    FOR_EACH (process, timeline->processes) {
        struct track first = add_process(
            trace, process->pid,
            th_format(trace->arena, "%s (pid %" PRIu64 ")%s", process->name ?: "", process->pid,
                      process->under_translation ? " [under translation]" : ""));
        bool has_first = false;
        FOR_EACH (thread, process->threads) {
            bool is_first = thread->tid == process->pid && !has_first;
            has_first |= is_first;
            add_thread(trace, timeline, thread,
                       is_first ? first : (struct track){first.pid, unique_id(trace, thread->tid)},
                       process->end_unseen ? "its thread's last probe"
                                           : "the end of the measurement");
        }
    }
}

/* ---- Series, as counter events ----
 * A viewer holds a counter's value until its next event, so a sample goes at the end of the one
 * before, and the last is given again where it ends. */

/* When a sample starts. One past the last gives the end of the series. */
static uint64_t sample_start(const struct trace *trace, const struct th_series *series,
                             size_t sample) {
    assert(sample <= series->time_ns.count);
    return trace->offset_ns +
           (sample ? MIN(th_whole_of(series->time_ns.at[sample - 1]), 1ULL << 61) : 0);
}

static void add_value(struct trace *trace, struct track track, uint64_t ns, const char *name,
                      const char *key, struct th_number value) {
    start_event(trace, 'C', track, ns, name);
    fprintf(trace->stream, ",\"args\":{\"%s\":", key);
    th_json_put_number(value, trace->stream);
    fputs("},\"cat\":\"series\"}", trace->stream);
}

/* Viewers add the key of the value to the counter's name, so the key is the source. A counter
 * cannot have a gap, so another one is 1 wherever this one has no value. */
static void add_column(struct trace *trace, struct track track, const struct th_series *series,
                       const struct th_series_column *column) {
    const char *name = column->unit && *column->unit
                           ? th_format(trace->arena, "%s (%s)", column->name, column->unit)
                           : column->name;
    const char *source = th_format(trace->arena, "%s%s%s", th_origin_name(column->source),
                                   column->coverages.at ? ", scaled" : "",
                                   column->under_translation ? ", under translation" : "");
    size_t count = column->values.count;
    bool has_gaps = false;
    for (size_t i = 0; count > 0 && i <= count; i++) {
        struct th_number value = column->values.at[MIN(i, count - 1)];
        has_gaps |= !th_is_known(value);
        if (th_is_known(value))
            add_value(trace, track, sample_start(trace, series, i), name, source, value);
    }
    name = th_format(trace->arena, "%s is missing", column->name);
    for (size_t i = 0; has_gaps && i <= count; i++)
        add_value(trace, track, sample_start(trace, series, i), name, "flag",
                  th_whole(i < count && !th_is_known(column->values.at[i])));
}

static void add_series(struct trace *trace, const struct th_series *series) {
    struct track track = add_process(trace, 0, th_format(trace->arena, "series %s", series->name));
    FOR_EACH (column, series->counts)
        add_column(trace, track, series, column);
    FOR_EACH (column, series->metrics)
        add_column(trace, track, series, column);
    if (th_whole_of(series->dropped) > 0)
        add_instant(trace, track, sample_start(trace, series, series->time_ns.count), 'p',
                    th_format(trace->arena, "the series ends here; samples dropped: %s",
                              th_amount_text(series->dropped, NULL).text));
}

/* ---- Results ---- */

/* 0 if a timeline or series does not say when it began. */
static uint64_t start_of(struct th_number start_unix_ns) {
    return MIN(th_whole_of(start_unix_ns), (uint64_t)INT64_MAX);
}

static uint64_t earlier(uint64_t a, uint64_t b) {
    return a && b ? MIN(a, b) : a ?: b;
}

static uint64_t first_start(const struct th_result *results, size_t count) {
    uint64_t first = 0;
    for (const struct th_result *result = results; result < results + count; result++) {
        if (result->timeline)
            first = earlier(first, start_of(result->timeline->start_unix_ns));
        FOR_EACH (series, result->series)
            first = earlier(first, start_of(series->start_unix_ns));
    }
    return first;
}

/* `name` tells the result's rows from those of the others, and is NULL if there are none. */
static void add_result(struct trace *trace, const struct th_result *result, const char *name,
                       uint64_t origin) {
    trace->prefix = name ? th_format(trace->arena, "%s: ", name) : "";
    if (result->job && th_is_present(result->job->rank))
        trace->prefix =
            th_format(trace->arena, "rank %" PRIu64 ": ", th_whole_of(result->job->rank));
    if (result->timeline) {
        trace->offset_ns = (start_of(result->timeline->start_unix_ns) ?: origin) - origin;
        add_calls(trace, result->timeline);
    }
    FOR_EACH (series, result->series) {
        trace->offset_ns = (start_of(series->start_unix_ns) ?: origin) - origin;
        add_series(trace, series);
    }
}

static void put_trace(struct trace *trace, const struct th_result *results, size_t count,
                      const char *const *names, struct th_texts warnings) {
    FILE *stream = trace->stream;
    uint64_t origin = first_start(results, count);
    fputs("{\"traceEvents\":[", stream);
    for (size_t i = 0; i < count; i++)
        add_result(trace, &results[i], count > 1 ? names[i] : NULL, origin);
    fputs("\n],\"displayTimeUnit\":\"ns\",\"otherData\":{", stream);
    if (origin)
        fprintf(stream, "\"start_unix_ns\":%" PRIu64 ",", origin);
    fputs("\"warnings\":[", stream);
    FOR_EACH (warning, warnings) {
        fputs(warning > warnings.at ? "," : "", stream);
        th_json_put_text(*warning, stream);
    }
    fputs("]}}\n", stream);
}

struct call_totals {
    uint64_t logged, dropped;
};

static struct call_totals count_calls(const struct th_timeline *timeline) {
    struct call_totals calls = {0};
    FOR_EACH (process, timeline->processes)
        FOR_EACH (thread, process->threads) {
            calls.logged += thread->start_ns.count;
            calls.dropped += th_whole_of(thread->dropped);
        }
    return calls;
}

static bool has_events(const struct th_result *result) {
    return result->timeline || result->series.count > 0;
}

static void warn_of_gaps(const struct th_result *result, const char *name, struct th_arena *arena,
                         struct th_texts *warnings) {
#define WARN(format, ...)                                                                          \
    TH_APPEND(arena, *warnings, th_format(arena, "\"%s\" " format, name, __VA_ARGS__))
    uint64_t dropped = result->timeline ? count_calls(result->timeline).dropped : 0;
    if (!has_events(result))
        WARN("is left out: it %s",
             result->ranks ? "is a merged result" : "has no timeline and no series");
    else if (!result->timeline && result->regions.count > 0)
        WARN("has no timeline, so the trace has only its series; %s", HOW_TO_LOG);
    if (dropped > 0)
        WARN("lacks calls that did not fit its log: %s", th_whole_text(dropped).text);
    FOR_EACH (series, result->series)
        if (th_whole_of(series->dropped) > 0)
            WARN("lacks samples that did not fit the series \"%s\": %s", series->name,
                 th_amount_text(series->dropped, NULL).text);
#undef WARN
}

static int fail_empty(const struct th_result *result, const char *name) {
    if (result->ranks)
        return FAIL(ENODATA,
                    "\"%.200s\" is merged, and so has no timeline; give the ranks' own files",
                    name);
    return FAIL(ENODATA,
                "\"%.200s\" has no timeline and no series; %s" HOW_TO_LOG
                ", or get a series with `tallyho stat -I 100ms -o FILE`",
                name, result->regions.at ? "" : "in a program that has regions, ");
}

int th_trace_save(const struct th_result *results, size_t count, const char *const *names,
                  const char *path, struct th_arena *arena, struct th_texts *warnings) {
    bool has_any = false;
    for (size_t i = 0; i < count; i++) {
        has_any |= has_events(&results[i]);
        warn_of_gaps(&results[i], names[i], arena, warnings);
    }
    if (!has_any)
        return fail_empty(results, names[0]);
    char *text;
    size_t length;
    struct trace trace = {th_memory_stream(&text, &length), arena, .ids = ROWS_OF(struct th_key)};
    if (!trace.stream)
        return th_shortage_check();
    put_trace(&trace, results, count, names, *warnings);
    th_rows_free(&trace.ids);
    int status = fclose(trace.stream) != 0
                     ? FAIL_MEMORY()
                     : th_shortage_check() ?: th_output_save(path, text, length);
    free(text);
    return status;
}

void th_view_timeline(struct th_view *view, const struct th_timeline *timeline) {
    if (!timeline)
        return;
    uint64_t calls = count_calls(timeline).logged;
    th_view_note(view, IN_TEXT, NULL,
                 "The timeline has %s call%s. `tallyho report --format trace` exports a saved one.",
                 th_whole_text(calls).text, calls == 1 ? "" : "s");
}
