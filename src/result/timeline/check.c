#include "result/timeline/check.h"

#include "base/error.h"
#include "result/document.h"

#include <stdlib.h>

#define LONGEST_NS (UINT64_C(1) << 61)

/* These give the fault in words, or NULL. `ends` has room for the end of every call. */
static const char *fault_of_times(const json_t *starts, const json_t *durations, uint64_t *ends) {
    uint64_t last_start = 0;
    for (size_t i = 0, depth = 0; i < json_array_size(starts); i++) {
        uint64_t start = th_json_whole(json_array_get(starts, i));
        uint64_t duration = th_json_whole(json_array_get(durations, i));
        if (start > LONGEST_NS || duration > LONGEST_NS)
            return "has a time that is out of range";
        if (start < last_start)
            return "does not have its calls in the order of their starts";
        while (depth > 0 && ends[depth - 1] <= start)
            depth--;
        if (depth > 0 && start + duration > ends[depth - 1])
            return "has a call that outlasts the one around it";
        ends[depth++] = start + duration;
        last_start = start;
    }
    return NULL;
}

static const char *fault_of_indexes(const json_t *thread, size_t label_count) {
    const json_t *labels = json_object_get(thread, "label_index");
    const json_t *open = json_object_get(thread, "open_index");
    for (size_t i = 0; i < json_array_size(labels); i++)
        if (th_json_whole(json_array_get(labels, i)) >= label_count)
            return "has a label_index past the list of labels";
    for (size_t i = 0; i < json_array_size(open); i++) {
        uint64_t index = th_json_whole(json_array_get(open, i));
        if (index >= json_array_size(labels))
            return "has an open_index past its calls";
        if (i > 0 && index <= th_json_whole(json_array_get(open, i - 1)))
            return "does not have its open_index in rising order";
    }
    return NULL;
}

static int check_thread(const json_t *thread, size_t label_count, size_t process, size_t index) {
    const json_t *starts = json_object_get(thread, "start_ns");
    const json_t *durations = json_object_get(thread, "duration_ns");
    size_t count = json_array_size(json_object_get(thread, "label_index"));
    uint64_t *ends = calloc(count + 1, sizeof *ends);
    if (!ends)
        return FAIL_MEMORY();
    const char *fault =
        json_array_size(starts) != count || json_array_size(durations) != count
            ? "does not have a label, a start and a duration for each call"
            : fault_of_indexes(thread, label_count) ?: fault_of_times(starts, durations, ends);
    free(ends);
    return fault ? FAIL(EBADMSG, "it is damaged: timeline.processes[%zu].threads[%zu] %s", process,
                        index, fault)
                 : 0;
}

int th_timeline_check(const json_t *timeline) {
    const json_t *processes = json_object_get(timeline, "processes");
    size_t label_count = json_array_size(json_object_get(timeline, "labels"));
    int status = 0;
    for (size_t i = 0; status == 0 && i < json_array_size(processes); i++) {
        const json_t *threads = json_object_get(json_array_get(processes, i), "threads");
        for (size_t j = 0; status == 0 && j < json_array_size(threads); j++)
            status = check_thread(json_array_get(threads, j), label_count, i, j);
    }
    return status;
}
