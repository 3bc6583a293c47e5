/* Starting and ending the library. */
#include "library.h"

#include "base/uncounted.h"
#include "errors.h"
#include "set.h"
#include "threads.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int levels;
static unsigned generation;
static bool is_inherited; /* from the parent, across fork() */
static int program_minor; /* of the header that the program was built with */

__attribute__((constructor(101))) static void leave_out_of_counts(void) {
    th_uncounted_add(tr_module_code());
}

void th_papi_lock(void) {
    pthread_mutex_lock(&lock);
}

void th_papi_unlock(void) {
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void) {
    is_inherited = true;
    th_papi_threads_forget_others();
    th_papi_unlock();
}

static void watch_forks(void) {
    pthread_atfork(th_papi_lock, th_papi_unlock, after_fork_in_child);
}

void th_papi_add_level(int level) {
    __atomic_fetch_or(&levels, level, __ATOMIC_RELEASE);
}

unsigned th_papi_generation(void) {
    return ACQUIRE(generation);
}

int PAPI_is_initialized(void) {
    return ACQUIRE(levels);
}

int th_papi_check_started(void) {
    return PAPI_is_initialized() ? PAPI_OK
                                 : th_papi_fail_because(PAPI_ENOINIT, "call PAPI_library_init");
}

bool th_papi_is_same_minor(void) {
    return LOAD(program_minor) == PAPI_VERSION_MINOR(PAPI_VERSION);
}

int th_papi_check_same_minor(void) {
    if (th_papi_is_same_minor())
        return PAPI_OK;
    return th_papi_fail_because(PAPI_ENOSUPP,
                                "this call differs in PAPI 7.%d; rebuild the program with "
                                "`pkg-config tallyho-papi`",
                                LOAD(program_minor));
}

/* Other major versions lay their structs out differently. */
int PAPI_library_init(int version) {
    static pthread_once_t watching = PTHREAD_ONCE_INIT;
    if (PAPI_VERSION_MAJOR(version) != PAPI_VERSION_MAJOR(PAPI_VERSION))
        return th_papi_fail_because(PAPI_EINVAL,
                                    "the program was built for PAPI %d, and this is PAPI 7; "
                                    "rebuild it with `pkg-config tallyho-papi`",
                                    PAPI_VERSION_MAJOR(version));
    STORE(program_minor, PAPI_VERSION_MINOR(version));
    if (__atomic_exchange_n(&is_inherited, false, __ATOMIC_RELAXED))
        PAPI_shutdown(); /* as in PAPI, a forked child starts afresh */
    pthread_once(&watching, watch_forks);
    tallyho_clock_rate_hz(); /* now, and not in the middle of a measurement */
    th_papi_add_level(PAPI_LOW_LEVEL_INITED);
    th_papi_thread();
    return version;
}

void PAPI_shutdown(void) {
    if (!__atomic_exchange_n(&levels, PAPI_NOT_INITED, __ATOMIC_ACQ_REL))
        return;
    __atomic_fetch_add(&generation, 1, __ATOMIC_RELEASE);
    th_papi_sets_end();
    th_papi_threads_end();
    th_papi_options_reset();
}
