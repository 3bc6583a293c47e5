#include "sample/registry.h"
#include "base/uncounted.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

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

void th_sampler_free(tallyho_sampler *sampler) {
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
    th_sampler_free(sampler);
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

void th_sampler_register(tallyho_sampler *sampler) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_threads_and_forks);
    struct th_sampled_thread *thread = sampler->thread = th_delivery_thread();
    pthread_setspecific(end_key, thread);

    th_delivery_enter();
    LIST_INSERT_HEAD(&thread->samplers, sampler, in_thread);
    th_delivery_leave();

    lock_registry();
    LIST_INSERT_HEAD(&all_samplers, sampler, in_process);
    sweep();
    unlock_registry();
}

void th_sampler_unregister(tallyho_sampler *sampler) {
    lock_registry();
    discard(sampler);
    sweep();
    unlock_registry();
}
