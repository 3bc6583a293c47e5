/* What the conditions of a benchmark were, and what disturbed its runs. */
#pragma once

#include "base/arena.h"
#include "machine/conditions/cpus.h"

struct th_paused {
    const char *name;
    pid_t pid;
    bool was_stopped; /* before we came */
};

/* Start it at zero, and free its arena. */
struct th_conditions_report {
    struct th_arena arena;
    struct th_texts warnings;

    bool has_conditions; /* th_conditions_describe() has set these: */
    bool is_cold, is_realtime;
    size_t pollute_bytes;
    struct th_cpus pinned; /* or none */
    struct LIST_OF(struct th_paused) paused;

    bool has_noise; /* th_noise_report() has set these. One that is not known is NAN or NULL. */
    double other_cpus, sibling_busy_share, steal_share, migrations_per_run, preemptions_per_run;
    const char *governor;
    bool knows_turbo, has_turbo;
};

#define TH_WARN(report, ...)                                                                       \
    TH_APPEND(&(report)->arena, (report)->warnings, th_format(&(report)->arena, __VA_ARGS__))
