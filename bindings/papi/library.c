#include "library.h"

#include "base/common.h"
#include "base/uncounted.h"
#include "machine/clock.h"
#include "set.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>
#include <unistd.h>

/* ---- Errors ---- */

/* By -code. Scripts search for PAPI's own words for these. */
static const char *const messages[PAPI_NUM_ERRORS] = {
    "No error",
    "Invalid argument",
    "Insufficient memory",
    "A System/C library call failed",
    "Not supported by component",
    "Access to the counters was lost or interrupted",
    "Internal error in tallyho's PAPI library",
    "Event does not exist",
    "Event exists, but cannot be counted due to hardware resource limits",
    "EventSet is currently not running",
    "EventSet is currently counting",
    "No such EventSet available",
    "Event in argument is not a valid preset",
    "Hardware does not support performance counters",
    "Unknown error code",
    "Permission level does not permit operation",
    "PAPI hasn't been initialized yet",
    "Component Index isn't set",
    "Not supported",
    "Not implemented",
    "Buffer size exceeded",
    "EventSet domain is not supported for the operation",
    "Invalid or missing event attributes",
    "Too many events or attributes",
    "Bad combination of features",
    "Component containing event is disabled",
    "Delayed initialization component",
    "Event exists, but cannot be counted in one pass",
};

PAPI_debug_option_t th_papi_debug;

static _Thread_local int last_code;
static _Thread_local char last_cause[512];

char *PAPI_strerror(int code) {
    return code > 0 || code <= -PAPI_NUM_ERRORS ? NULL : (char *)messages[-code];
}

void PAPI_perror(const char *prefix) {
    bool has_prefix = prefix && *prefix;
    fprintf(stderr, "%s%s%s%s%s\n", has_prefix ? prefix : "", has_prefix ? ": " : "",
            PAPI_strerror(last_code), *last_cause ? ": " : "", last_cause);
}

void th_papi_keep_error(int code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    last_code = code;
    last_cause[0] = '\0';
    if (format)
        vsnprintf(last_cause, sizeof last_cause, format, arguments);
    va_end(arguments);
    if (th_papi_debug.level == PAPI_QUIET)
        return;
    if (th_papi_debug.handler) {
        th_papi_debug.handler(code);
        return;
    }
    PAPI_perror("PAPI Error");
    if (th_papi_debug.level == PAPI_VERB_ESTOP)
        exit(-code);
}

static int nearest_code(int number) {
    switch (number) {
    case EINVAL:
    case ERANGE:
    case ESRCH:
        return PAPI_EINVAL;
    case ENOMEM:
        return PAPI_ENOMEM;
    case ENOENT:
    case EOPNOTSUPP:
        return PAPI_ENOEVNT;
    case EBUSY:
        return PAPI_ECNFLCT;
    case EPERM:
    case EACCES:
        return PAPI_EPERM;
    case ENODATA:
        return PAPI_ECLOST;
    default:
        errno = number;
        return PAPI_ESYS;
    }
}

int th_papi_status(int status) {
    return status < 0 ? th_papi_fail_because(nearest_code(-status), "%s", tallyho_error())
                      : PAPI_OK;
}

int PAPI_set_debug(int level) {
    if (level < PAPI_QUIET || level > PAPI_VERB_ESTOP)
        return th_papi_fail(PAPI_EINVAL);
    th_papi_debug.level = level;
    return PAPI_OK;
}

/* ---- Threads ----
 * Threads, their pointers, and the program's locks. */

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
    return &self;
}

/* In a forked child, with the lock held. */
static void threads_forget_others(void) {
    TAILQ_INIT(&threads);
    if (self.is_known)
        TAILQ_INSERT_TAIL(&threads, &self, link);
}

static void threads_end(void) {
    th_papi_lock();
    for (struct th_papi_thread *thread; (thread = TAILQ_FIRST(&threads));) {
        TAILQ_REMOVE(&threads, thread, link);
        *thread = (struct th_papi_thread){0};
    }
    PUBLISH(identify_thread, NULL);
    th_papi_unlock();
}

static void add_level(int level);

int PAPI_thread_init(unsigned long (*identify)(void)) {
    int status = th_papi_check_started();
    if (status < 0 || !identify)
        return status ?: th_papi_fail(PAPI_EINVAL);
    PUBLISH(identify_thread, identify);
    struct th_papi_thread *thread = th_papi_thread();
    STORE(thread->id, identify());
    add_level(PAPI_THREAD_LEVEL_INITED);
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

/* ---- Starting and ending ---- */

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
    threads_forget_others();
    th_papi_unlock();
}

static void watch_forks(void) {
    pthread_atfork(th_papi_lock, th_papi_unlock, after_fork_in_child);
}

/* Adds bits, such as PAPI_HIGH_LEVEL_INITED, to what PAPI_is_initialized() returns. */
static void add_level(int level) {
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
    add_level(PAPI_LOW_LEVEL_INITED);
    th_papi_thread();
    return version;
}

void PAPI_shutdown(void) {
    if (!__atomic_exchange_n(&levels, PAPI_NOT_INITED, __ATOMIC_ACQ_REL))
        return;
    __atomic_fetch_add(&generation, 1, __ATOMIC_RELEASE);
    th_papi_sets_end();
    threads_end();
    th_papi_options_reset();
}

/* ---- Timers ----
 * Elapsed time and the thread's CPU time. Their cycles are of a clock that keeps one rate. */

static long long to_cycles(long long ns) {
    static uint64_t cycles_per_ns; /* fixed point, as a double would round a long uptime */
    enum { FRACTION_BITS = 32 };
    if (UNLIKELY(!LOAD(cycles_per_ns)))
        STORE(cycles_per_ns, (uint64_t)(th_clock_core_ghz() * (1ULL << FRACTION_BITS)));
    return (long long)((__uint128_t)ns * LOAD(cycles_per_ns) >> FRACTION_BITS);
}

long long PAPI_get_real_nsec(void) {
    return (long long)tallyho_clock_ns();
}

long long PAPI_get_real_usec(void) {
    return (long long)(tallyho_clock_ns() / NS_PER_US);
}

long long PAPI_get_real_cyc(void) {
    return to_cycles(PAPI_get_real_nsec());
}

long long PAPI_get_virt_nsec(void) {
    return (long long)th_system_ns(CLOCK_THREAD_CPUTIME_ID);
}

long long PAPI_get_virt_usec(void) {
    return PAPI_get_virt_nsec() / (long long)NS_PER_US;
}

long long PAPI_get_virt_cyc(void) {
    return to_cycles(PAPI_get_virt_nsec());
}
