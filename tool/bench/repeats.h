/* The runs of `tallyho stat -r`: one command as the subject of a benchmark, with a result like that
 * of a single run. Times and the kernel's figures are the medians of native runs, and translated
 * counts come from one more run. */
#pragma once

#include "bench/commands.h"
#include "regions/snapshot.h"

struct th_repeat_request {
    char *const *words;
    uint64_t runs;
    const struct th_events *events;
    size_t region_event_count; /* regions count the first so many */
    tallyho_translate translate;
    const char *cache_model;
    uint32_t call_limit; /* as for th_host_set_call_limit() */
    bool fixes_native_addresses, fixes_translated_addresses;
};

enum { MOST_KEPT_SNAPSHOTS = 33 };

/* Open `commands.children`, and zero the rest. */
struct th_repeats {
    struct th_commands commands;
    struct th_input input;
    /* The regions of the runs that may turn out to be the median one, from the quickest up. */
    struct th_timed_regions {
        uint64_t wall_ns;
        struct th_snapshot snapshot;
    } timed[MOST_KEPT_SNAPSHOTS];
    size_t timed_count;
    struct th_snapshot counted;
    struct th_exit first, failed; /* of the first run, and of the first that failed */
    uint64_t least_cpu_ns;
    bool has_stopped;
};

/* Fails as th_runner_run() does. Even so, if `runs_kept` of the runner is not 0, its `result` has
 * those runs. */
int th_repeats_run(struct th_repeats *repeats, const struct th_repeat_request *request);

/* That of the first run that failed, or 0. */
int th_repeats_exit_status(const struct th_repeats *repeats);

void th_repeats_close(struct th_repeats *repeats);
