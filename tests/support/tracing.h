/* Reads what `tallyho report --format trace` writes, as a viewer would. */
#pragma once

#include "support/shell.h"
#include "support/testing.h"

#include <math.h>
#include <stdbool.h>

/* The events, which last until the next load_result(). */
static inline json_t *trace_of(const char *results) {
    shell_expecting(0, "timeout 60 tallyho report -f trace -o t.json %s", results);
    return at(load_result("t.json"), "traceEvents");
}

static inline bool has_phase(json_t *event, const char *phase) {
    return strcmp(text_at(event, "ph"), phase) == 0;
}

static inline long long start_ns(json_t *event) {
    return llround(1000 * number_at(event, "ts"));
}

static inline long long end_ns(json_t *event) {
    return start_ns(event) + llround(1000 * number_at(event, "dur"));
}

/* NULL if there are not so many of that phase and name. */
static inline json_t *nth_event(json_t *events, const char *phase, const char *name, size_t n) {
    for (size_t i = 0; i < json_array_size(events); i++) {
        json_t *event = json_array_get(events, i);
        if (has_phase(event, phase) && strcmp(text_at(event, "name"), name) == 0 && n-- == 0)
            return event;
    }
    return NULL;
}

static inline const char *name_of_process(json_t *events, size_t n) {
    return text_at(nth_event(events, "M", "process_name", n), "args/name");
}

static inline json_t *nth_thread(json_t *events, size_t n) {
    return nth_event(events, "M", "thread_name", n);
}

/* The calls of the nth thread as a script of timeline_scenes.c, worked out from their times alone.
 * An open call has "?" for its ")". Fails if they do not nest. */
static inline const char *script_of(json_t *events, size_t n) {
    static char script[16384];
    json_t *thread = nth_thread(events, n), *open[256];
    size_t used = 0, depth = 0;
    assert_non_null(thread);
    for (size_t i = 0; i <= json_array_size(events); i++) {
        json_t *call = json_array_get(events, i);
        if (call && (!has_phase(call, "X") || !json_equal(at(call, "tid"), at(thread, "tid"))))
            continue;
        assert_true(used + depth + 2 < sizeof script && depth < 256);
        while (depth > 0 && (!call || end_ns(open[depth - 1]) <= start_ns(call)))
            script[used++] = at(open[--depth], "args/open") ? '?' : ')';
        if (!call)
            break;
        assert_true(json_equal(at(call, "pid"), at(thread, "pid")));
        assert_true(depth == 0 || (start_ns(call) >= start_ns(open[depth - 1]) &&
                                   end_ns(call) <= end_ns(open[depth - 1])));
        script[used++] = *text_at(call, "name");
        open[depth++] = call;
    }
    script[used] = '\0';
    return script;
}
