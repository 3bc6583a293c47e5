/* From the sampling signal to a thread's histograms and callbacks. */
#pragma once

#include "sample/histogram.h"
#include "sample/request.h"

#include <signal.h>
#include <sys/queue.h>

/* ---- The signal ----
 * Which signal may tell a thread of its samples. */

/* Installs `handler` for good, so that a late signal does no harm. Fails if the signal is unfit, or
 * if the program has a handler of its own for it. */
int th_handler_install(int signal_number, void (*handler)(int, siginfo_t *, void *));

/* ---- Delivery ----
 * Hands a thread's samples to its histograms and callbacks. All of this is async-signal-safe. */

/* A thread's samplers. The list and their back ends belong to whoever holds `is_locked`. */
struct th_sampled_thread {
    LIST_HEAD(, tallyho_sampler) samplers;
    bool is_locked;
};

struct tallyho_sampler {
    LIST_ENTRY(tallyho_sampler) in_process, in_thread;
    /* Both are NULL once the thread has ended, and in a forked child. */
    struct th_sampled_thread *thread;
    struct th_overflow *overflow;

    tallyho_sample_callback *callback;
    void *user_data;
    struct th_buckets histogram;
    bool is_by_data_address;
    struct th_profile_facts facts;

    bool is_running; /* as the program wants it */
    bool is_enabled; /* as the back end has it, which is off during callbacks */
    bool is_closed;  /* by a callback, which cannot free it */

    uint64_t unplaced; /* samples of translated code whose own address is not known */

    /* For any thread to read. */
    uint64_t samples, lost, throttled;
    _Atomic double coverage;
    bool is_under_translation;
};

struct th_sampled_thread *th_delivery_thread(void);

/* Whether the calling thread is between enter and leave, as it is in a callback. */
bool th_delivery_is_entered(void);

/* These go around a thread's work on its own samplers. They do not nest. A signal that arrives in
 * between is acted on by leave. */
void th_delivery_enter(void);
void th_delivery_leave(void);

/* The same for work on another thread's samplers. */
void th_delivery_lock(struct th_sampled_thread *thread);
void th_delivery_unlock(struct th_sampled_thread *thread);

/* Starts or stops one of the calling thread's samplers, also from a callback. Stopping hands over
 * its samples. Gives 0 or -errno, without words. */
int th_delivery_run(tallyho_sampler *sampler, bool is_running);

void th_delivery_on_signal(int signal_number, siginfo_t *info, void *context);
