/* The interface of what samples the calling thread, and tells it by a signal. */
#pragma once

#include "sample/request.h"

#include <signal.h>

struct th_overflow_sample {
    uint64_t address;
    uint64_t data_address; /* or 0 */
    uint64_t count;        /* so many samples fell here in a row */
};

/* The start of a type's own state. */
struct th_overflow {
    const struct th_overflow_type *type;
};

/* All but `open` and `close` are async-signal-safe. All are for the thread that opened it, except
 * that any may close it. */
struct th_overflow_type {
    /* It starts off disabled. Fails with the cause and the remedy. */
    int (*open)(const struct th_sampling_request *request, int signal_number,
                struct th_profile_facts *facts, struct th_overflow **overflow);

    /* Once it is disabled, all its samples are ready for `next`. */
    int (*enable)(struct th_overflow *overflow, bool enabled);

    /* Takes the oldest sample, and keeps `lost` and `throttled` in the facts up to date. False when
     * there is none. */
    bool (*next)(struct th_overflow *overflow, struct th_overflow_sample *sample);

    /* Brings `coverage` in the facts up to date, which takes system calls. May be NULL. */
    void (*find_coverage)(struct th_overflow *overflow);

    /* Frees it too. With `is_inherited` this is a forked child, and the parent's goes on. */
    void (*close)(struct th_overflow *overflow, bool is_inherited);
};

extern const struct th_overflow_type th_perf_overflow, th_translated_overflow;
