/* A Java program's main as the subject of a benchmark. We hold the conditions and start one JVM,
 * and an agent in it makes each run when asked. A second JVM then makes the same runs under
 * translation, if some events need that. */
#pragma once

#include "bench/commands.h"
#include "count/sources/meter.h"

/* After th_jvm_open(), open `commands.runner` with th_jvm_subject and this as its context, add one
 * command as the result should show it, and set the next two. */
struct th_jvm {
    struct th_commands commands; /* its children are the preparations */
    struct th_words words;       /* that start the JVM, and tell the agent of `far_end` */
    bool has_fresh_loaders;

    int channel, far_end;
    struct th_children process;     /* its children are the JVMs, one after the other */
    const struct th_children *last; /* whichever of the two ran last */

    /* The latest JVM. */
    bool is_running, is_translated;
    struct th_meter translation; /* keeps it translated, or is zero */
    uint64_t patience_ns;        /* for it to end */
    uint64_t runs_done;

    bool has_endless_hooks;
    uint64_t runs_leaving_threads;
};

extern const struct th_subject_type th_jvm_subject;

/* As th_children_open(). Close it even if this fails. */
int th_jvm_open(struct th_jvm *jvm);

/* As th_runner_run(). */
int th_jvm_run(struct th_jvm *jvm);

void th_jvm_close(struct th_jvm *jvm);
