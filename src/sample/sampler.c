/* The life of a sampler, and the public calls on it. */
#include "base/error.h"
#include "base/sized.h"
#include "base/uncounted.h"
#include "count/sources/meter.h"
#include "sample/delivery.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

/* ---- The registry ----
 * All samplers of the process, and what becomes of them at close, fork and a thread's end. */

/* Taken before a thread's own lock. It keeps that thread from ending. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tallyho_sampler) all_samplers;
static pthread_key_t end_key;
static int cancel_state; /* of the lock's holder */

/* Closing a descriptor is a point of cancellation, which would leave the lock taken. */
static UNCOUNTED void lock_registry(void) {
    int state;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    pthread_mutex_lock(&registry_lock);
    cancel_state = state;
}

static UNCOUNTED void unlock_registry(void) {
    int state = cancel_state;
    pthread_mutex_unlock(&registry_lock);
    pthread_setcancelstate(state, NULL);
}

static void close_back_end(tallyho_sampler *sampler, bool is_inherited) {
    if (sampler->overflow)
        sampler->overflow->type->close(sampler->overflow, is_inherited);
    sampler->overflow = NULL;
}

/* For one that is retired, or was never registered. */
static void sampler_free(tallyho_sampler *sampler) {
    assert(!sampler->thread); /* no signal can reach it */
    close_back_end(sampler, false);
    th_buckets_close(&sampler->histogram);
    free(sampler);
}

/* Takes it from its thread for good, and leaves what describe needs. */
static void retire(tallyho_sampler *sampler) {
    struct th_sampled_thread *thread = sampler->thread;
    if (!thread)
        return;
    bool is_ours = thread == th_delivery_thread();
    assert(!is_ours || !th_delivery_is_entered()); /* it would wait for its own lock */
    if (is_ours)
        th_delivery_enter();
    else
        th_delivery_lock(thread);
    LIST_REMOVE(sampler, in_thread);
    STORE(sampler->thread, NULL);
    if (is_ours)
        th_delivery_leave();
    else
        th_delivery_unlock(thread);
    close_back_end(sampler, false);
}

static void discard(tallyho_sampler *sampler) {
    retire(sampler);
    LIST_REMOVE(sampler, in_process);
    sampler_free(sampler);
}

/* Frees what callbacks have closed. A living thread does its own, since only it can leave the
 * translator. */
static void sweep(void) {
    for (tallyho_sampler *sampler = LIST_FIRST(&all_samplers), *next; sampler; sampler = next) {
        next = LIST_NEXT(sampler, in_process);
        if (ACQUIRE(sampler->is_closed) &&
            (!sampler->thread || sampler->thread == th_delivery_thread()))
            discard(sampler);
    }
}

static UNCOUNTED void at_thread_end(void *ending) {
    struct th_sampled_thread *thread = ending;
    if (!th_delivery_is_entered()) /* else it was cancelled in a callback */
        th_delivery_enter();
    tallyho_sampler *sampler;
    LIST_FOREACH (sampler, &thread->samplers, in_thread)
        th_delivery_run(sampler, false);
    th_delivery_leave();

    lock_registry();
    while (!LIST_EMPTY(&thread->samplers))
        retire(LIST_FIRST(&thread->samplers));
    sweep();
    unlock_registry();
}

static UNCOUNTED void after_fork_in_child(void) {
    int saved_errno = errno;
    LIST_INIT(&th_delivery_thread()->samplers);
    tallyho_sampler *sampler;
    LIST_FOREACH (sampler, &all_samplers, in_process) {
        sampler->thread = NULL;
        close_back_end(sampler, true);
    }
    unlock_registry();
    errno = saved_errno;
}

static void watch_threads_and_forks(void) {
    pthread_key_create(&end_key, at_thread_end);
    pthread_atfork(lock_registry, unlock_registry, after_fork_in_child);
}

/* Makes a stopped sampler the calling thread's. Not for a callback. */
static void sampler_register(tallyho_sampler *sampler) {
    assert(sampler->overflow && sampler->facts.period > 0);
    assert(!sampler->is_running && !sampler->is_enabled && !th_delivery_is_entered());
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_threads_and_forks);
    struct th_sampled_thread *thread = sampler->thread = th_delivery_thread();
    pthread_setspecific(end_key, thread);

    th_delivery_enter();
    LIST_INSERT_HEAD(&thread->samplers, sampler, in_thread);
    th_delivery_leave();

    lock_registry();
    sweep();
    LIST_INSERT_HEAD(&all_samplers, sampler, in_process);
    unlock_registry();
}

/* Closes and frees a sampler of any thread. Not for a callback. */
static void sampler_unregister(tallyho_sampler *sampler) {
    lock_registry();
    discard(sampler);
    sweep();
    unlock_registry();
}

/* ---- The public calls ---- */

static const struct th_overflow_type *choose_back_end(const struct th_sampling_request *request) {
    return th_sampling_needs_translator(request) ? &th_translated_overflow : &th_perf_overflow;
}

static int parse_event(const char *name, struct th_event *event) {
    struct th_events list = {0};
    int status = th_events_add(&list, name, true);
    if (status == 0 && list.count != 1)
        status = FAIL(EINVAL, "a sampler takes one event, not %zu; open one for each", list.count);
    if (status == 0)
        *event = list.each[0];
    th_events_free(&list);
    return status;
}

static int make_request(const char *event, const tallyho_sampler_options *options,
                        struct th_sampling_request *request) {
    if (!options->callback && !options->ranges)
        return FAIL(EINVAL, "a sampler has nowhere to put its samples; "
                            "give a callback or ranges in its options");
    if (options->attribution > TALLYHO_ATTRIBUTION_PRECISE)
        return FAIL(EINVAL, "%u is no value for the attribution option",
                    (unsigned)options->attribution);
    *request = (struct th_sampling_request){
        .period = options->period,
        .wants_plain = options->attribution == TALLYHO_ATTRIBUTION_PLAIN,
        .needs_precise = options->attribution == TALLYHO_ATTRIBUTION_PRECISE,
        .needs_data_addresses = options->by_data_address,
        .translate = options->translate,
        .cache_model = options->cache_model,
    };
    return th_translate_settle(&request->translate) ?: parse_event(event, &request->event);
}

static int check_attribution(const struct th_profile_facts *facts,
                             const tallyho_sampler_options *options) {
    if (options->by_data_address && !facts->has_data_addresses)
        return FAIL(EOPNOTSUPP,
                    "cannot sample %s by data address, which its samples here do not have; "
                    "sample page-faults, or a data event with precise attribution",
                    facts->event);
    if (options->attribution == TALLYHO_ATTRIBUTION_PRECISE &&
        facts->attribution == ATTRIBUTION_PLAIN)
        return FAIL(EOPNOTSUPP,
                    "cannot sample %s precisely: its source here tells only where the interrupt "
                    "arrived; ask for the best attribution instead",
                    facts->event);
    return 0;
}

/* The handler comes before the back end, which may put this thread under translation. */
static int set_up(tallyho_sampler *sampler, const char *event,
                  const tallyho_sampler_options *options) {
    sampler->callback = options->callback;
    sampler->user_data = options->user_data;
    sampler->is_by_data_address = options->by_data_address;
    sampler->coverage = 1;
    int signal_number = options->signal_number ?: SIGURG;
    struct th_sampling_request request;
    int status = make_request(event, options, &request)
                     ?: th_buckets_open(&sampler->histogram, options)
                     ?: th_handler_install(signal_number, th_delivery_on_signal);
    if (status < 0)
        return status;
    const struct th_overflow_type *back_end = choose_back_end(&request);
    return back_end->open(&request, signal_number, &sampler->facts, &sampler->overflow)
               ?: check_attribution(&sampler->facts, options);
}

UNCOUNTED int tallyho_sampler_open(tallyho_sampler **sampler, const char *event,
                                   const tallyho_sampler_options *options) {
    if (sampler)
        *sampler = NULL;
    if (!sampler || !event)
        return FAIL(EINVAL, "tallyho_sampler_open needs a place for the sampler and an event");
    if (th_delivery_is_entered())
        return FAIL(EDEADLK, "a callback cannot open a sampler; open it before, stopped");
    tallyho_sampler *opened = calloc(1, sizeof *opened);
    if (!opened)
        return FAIL_MEMORY();
    tallyho_sampler_options settled;
    int status =
        th_sized_import(&settled, sizeof settled, options) ?: set_up(opened, event, &settled);
    if (status < 0) {
        sampler_free(opened);
        return status;
    }
    sampler_register(opened);
    *sampler = opened; /* a callback may look for it there */
    status = settled.start_stopped ? 0 : tallyho_sampler_start(opened);
    if (status < 0) {
        sampler_unregister(opened);
        *sampler = NULL;
    }
    return status;
}

static bool is_ours(const tallyho_sampler *sampler) {
    return LOAD(sampler->thread) == th_delivery_thread();
}

static const char *why_not(int status) {
    if (status == -EBADF)
        return "the program has closed its descriptor; close the sampler";
    if (status == -ENOSPC)
        return "the thread runs as many translated samplers as it can; stop one";
    return th_error_words(-status);
}

static int run(tallyho_sampler *sampler, bool is_running) {
    if (!sampler)
        return FAIL(EINVAL, "the sampler is NULL");
    if (!is_ours(sampler))
        return FAIL(EPERM, "a sampler is for the thread that opened it; "
                           "open one on each thread, and in each forked child");
    bool is_in_callback = th_delivery_is_entered();
    if (!is_in_callback)
        th_delivery_enter();
    int status = th_delivery_run(sampler, is_running);
    if (!is_in_callback)
        th_delivery_leave();
    if (status < 0)
        return FAIL(-status, "cannot %s sampling %s: %s", is_running ? "start" : "stop",
                    sampler->facts.event, why_not(status));
    return 0;
}

UNCOUNTED int tallyho_sampler_start(tallyho_sampler *sampler) {
    return run(sampler, true);
}

UNCOUNTED int tallyho_sampler_stop(tallyho_sampler *sampler) {
    return run(sampler, false);
}

UNCOUNTED void tallyho_sampler_close(tallyho_sampler *sampler) {
    if (!sampler)
        return;
    if (is_ours(sampler))
        tallyho_sampler_stop(sampler);
    if (th_delivery_is_entered())
        PUBLISH(sampler->is_closed, true);
    else
        sampler_unregister(sampler);
}

UNCOUNTED int tallyho_sampler_describe(const tallyho_sampler *sampler, tallyho_sampler_info *info) {
    if (!sampler)
        return FAIL(EINVAL, "the sampler is NULL");
    const struct th_profile_facts *facts = &sampler->facts;
    bool is_under_translation = LOAD(sampler->is_under_translation);
    tallyho_sampler_info ours = {
        .name = facts->event,
        .source = th_origin_name(facts->origin),
        .unit = th_unit_name(facts->unit),
        .attribution =
            th_attribution_name(is_under_translation ? ATTRIBUTION_PLAIN : facts->attribution),
        .method = is_under_translation ? "the signal's context" : facts->method,
        .note = facts->note,
        .period = facts->period,
        .samples = LOAD(sampler->samples),
        .outside = LOAD(sampler->histogram.outside),
        .saturated = LOAD(sampler->histogram.saturated),
        .lost = LOAD(sampler->lost),
        .throttled = LOAD(sampler->throttled),
        .coverage = sampler->coverage,
        .under_translation = is_under_translation,
    };
    return th_sized_export(info, &ours, sizeof ours);
}
