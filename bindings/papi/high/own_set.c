#include "high/own_set.h"

#include "library.h"

#include <pthread.h>

static _Thread_local struct th_papi_own_set own;
static _Thread_local unsigned generation; /* of the library, when the set was made */
static pthread_key_t end_key;

static unsigned long thread_id(void) {
    return (unsigned long)pthread_self();
}

int th_papi_own_init(void) {
    int status = PAPI_is_initialized() ? PAPI_OK : PAPI_library_init(PAPI_VER_CURRENT);
    if (status < 0)
        return status;
    return PAPI_is_initialized() & PAPI_THREAD_LEVEL_INITED ? PAPI_OK : PAPI_thread_init(thread_id);
}

struct th_papi_own_set th_papi_own_set(void) {
    if (UNLIKELY(generation != th_papi_generation()))
        own.user = USER_NONE;
    return own;
}

static void destroy(int handle) {
    PAPI_cleanup_eventset(handle);
    PAPI_destroy_eventset(&handle);
}

int th_papi_own_stop(long long *values) {
    if (th_papi_own_set().user == USER_NONE)
        return PAPI_ENOTRUN;
    own.user = USER_NONE;
    int status = PAPI_stop(own.handle, values);
    destroy(own.handle);
    return status;
}

static void at_thread_end(void *unused) {
    (void)unused;
    th_papi_own_stop(NULL);
}

static void watch_threads(void) {
    pthread_key_create(&end_key, at_thread_end);
}

int th_papi_multiplex(int handle) {
    return PAPI_multiplex_init()
               ?: PAPI_assign_eventset_component(handle, 0) ?: PAPI_set_multiplex(handle);
}

static int fill(int handle, const int *events, int count, bool is_multiplexed) {
    int status = is_multiplexed ? th_papi_multiplex(handle) : PAPI_OK;
    for (int i = 0; i < count && status == PAPI_OK; i++)
        status = PAPI_add_event(handle, events[i]);
    return status;
}

int th_papi_own_start(enum th_papi_user user, const int *events, int count, bool is_multiplexed) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    pthread_once(&watching, watch_threads);
    pthread_setspecific(end_key, &own);

    int handle = PAPI_NULL;
    int status = th_papi_own_init() ?: PAPI_create_eventset(&handle);
    if (status != PAPI_OK)
        return status;
    if ((status = fill(handle, events, count, is_multiplexed)) == PAPI_OK) {
        th_papi_own_stop(NULL);
        status = PAPI_start(handle);
    }
    if (status != PAPI_OK) {
        destroy(handle);
        return status;
    }
    own = (struct th_papi_own_set){user, handle};
    generation = th_papi_generation();
    return PAPI_OK;
}
