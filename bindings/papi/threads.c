/* Threads, their pointers, and the program's locks. */
#include "threads.h"

#include "errors.h"
#include "hooks.h"
#include "library.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static _Thread_local struct th_papi_thread self;
static TAILQ_HEAD(, th_papi_thread) threads = TAILQ_HEAD_INITIALIZER(threads);
static unsigned long (*identify_thread)(void);
static pthread_key_t ending;

static void forget(void *record) {
    struct th_papi_thread *thread = record;
    th_papi_lock();
    if (thread->is_known)
        TAILQ_REMOVE(&threads, thread, link);
    *thread = (struct th_papi_thread){0};
    th_papi_unlock();
}

static void watch_endings(void) {
    pthread_key_create(&ending, forget);
}

static unsigned long own_id(void) {
    unsigned long (*identify)(void) = ACQUIRE(identify_thread);
    return identify ? identify() : (unsigned long)gettid();
}

struct th_papi_thread *th_papi_thread(void) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    if (self.is_known)
        return &self;
    pthread_once(&watching, watch_endings);
    pthread_setspecific(ending, &self);
    self.id = own_id();
    th_papi_lock();
    self.is_known = true;
    TAILQ_INSERT_TAIL(&threads, &self, link);
    th_papi_unlock();
    th_papi_overflow_thread_start();
    return &self;
}

void th_papi_threads_forget_others(void) {
    TAILQ_INIT(&threads);
    if (self.is_known)
        TAILQ_INSERT_TAIL(&threads, &self, link);
}

void th_papi_threads_end(void) {
    th_papi_lock();
    for (struct th_papi_thread *thread; (thread = TAILQ_FIRST(&threads));) {
        TAILQ_REMOVE(&threads, thread, link);
        *thread = (struct th_papi_thread){0};
    }
    PUBLISH(identify_thread, NULL);
    th_papi_unlock();
}

int PAPI_thread_init(unsigned long (*identify)(void)) {
    int status = th_papi_check_started();
    if (status < 0 || !identify)
        return status ?: th_papi_fail(PAPI_EINVAL);
    PUBLISH(identify_thread, identify);
    struct th_papi_thread *thread = th_papi_thread();
    STORE(thread->id, identify());
    th_papi_add_level(PAPI_THREAD_LEVEL_INITED);
    return PAPI_OK;
}

unsigned long PAPI_thread_id(void) {
    if (ACQUIRE(identify_thread))
        return own_id();
    return (unsigned long)th_papi_fail_because(PAPI_EMISC, "call PAPI_thread_init");
}

int PAPI_register_thread(void) {
    int status = th_papi_check_started();
    if (status == PAPI_OK)
        th_papi_thread();
    return status;
}

int PAPI_unregister_thread(void) {
    if (!self.is_known)
        return th_papi_fail_because(PAPI_EMISC, "the thread is not registered");
    if (self.runs_a_set)
        return th_papi_fail_because(PAPI_EISRUN, "stop the thread's event set first");
    forget(&self);
    return PAPI_OK;
}

/* With no array to fill, it only counts. */
static int list(int tag, PAPI_all_thr_spec_t *all) {
    int count = 0;
    th_papi_lock();
    struct th_papi_thread *thread;
    TAILQ_FOREACH(thread, &threads, link) {
        if ((all->id || all->data) && count >= all->num)
            break;
        if (all->id)
            all->id[count] = LOAD(thread->id);
        if (all->data)
            all->data[count] = ACQUIRE(thread->pointers[tag]);
        count++;
    }
    th_papi_unlock();
    all->num = count;
    return PAPI_OK;
}

int PAPI_list_threads(unsigned long *ids, int *count) {
    if (!count || (ids && *count <= 0))
        return th_papi_fail(PAPI_EINVAL);
    PAPI_all_thr_spec_t all = {.num = *count};
    all.id = ids;
    list(0, &all);
    *count = all.num;
    return PAPI_OK;
}

static int check_tag(int tag) {
    return th_papi_check_started()
               ?: (tag < 0 || tag >= PAPI_NUM_TLS ? th_papi_fail(PAPI_EINVAL) : PAPI_OK);
}

int PAPI_set_thr_specific(int tag, void *pointer) {
    int status = check_tag(tag);
    if (status == PAPI_OK)
        PUBLISH(th_papi_thread()->pointers[tag], pointer);
    return status;
}

int PAPI_get_thr_specific(int tag, void **pointer) {
    int status = check_tag(tag & ~PAPI_TLS_ALL_THREADS);
    if (status < 0 || !pointer)
        return status ?: th_papi_fail(PAPI_EINVAL);
    if (tag & PAPI_TLS_ALL_THREADS)
        return list(tag & ~PAPI_TLS_ALL_THREADS, (PAPI_all_thr_spec_t *)pointer);
    *pointer = th_papi_thread()->pointers[tag];
    return PAPI_OK;
}

static int use_lock(int lock, int (*use)(pthread_mutex_t *)) {
    static pthread_mutex_t locks[PAPI_NUM_LOCK] = {PTHREAD_MUTEX_INITIALIZER,
                                                   PTHREAD_MUTEX_INITIALIZER};
    return lock < 0 || lock >= PAPI_NUM_LOCK || use(&locks[lock]) ? th_papi_fail(PAPI_EINVAL)
                                                                  : PAPI_OK;
}

int PAPI_lock(int lock) {
    return use_lock(lock, pthread_mutex_lock);
}

int PAPI_unlock(int lock) {
    return use_lock(lock, pthread_mutex_unlock);
}
