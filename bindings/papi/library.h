/* The library's own state: errors, threads, starting and ending, and timers. */
#pragma once

#include <papi.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

/* ---- Errors ----
 * Failing as PAPI does. Each of these returns the PAPI_E... code, after keeping it for
 * PAPI_perror() and doing what PAPI_set_debug() asked. */

/* The PAPI_DEBUG option. */
extern PAPI_debug_option_t th_papi_debug;

/* NULL for no cause. */
__attribute__((format(printf, 2, 3))) void th_papi_keep_error(int code, const char *format, ...);

static inline int th_papi_fail(int code) {
    th_papi_keep_error(code, NULL);
    return code;
}

/* With the cause and the remedy in words. */
#define th_papi_fail_because(code, ...)                                                            \
    ({                                                                                             \
        int code_ = (code);                                                                        \
        th_papi_keep_error(code_, __VA_ARGS__);                                                    \
        code_;                                                                                     \
    })

/* For what a tallyho_ call returned: PAPI_OK for 0, else the nearest code, with tallyho_error(). */
int th_papi_status(int status);

/* ---- Threads ----
 * The threads that the library knows. */

struct th_papi_thread {
    TAILQ_ENTRY(th_papi_thread) link;
    bool is_known;
    bool runs_a_set; /* of those that count the thread itself */
    int lingering;   /* 1 + the handle of a stopped set that keeps it translated, or 0 */
    unsigned long id;
    void *pointers[PAPI_NUM_TLS];
};

/* The calling thread, which this makes known. */
struct th_papi_thread *th_papi_thread(void);

/* ---- Starting and ending ----
 * The library's own state. */

/* Goes up at each PAPI_shutdown(), so that whoever keeps a set's handle can tell it is stale. */
unsigned th_papi_generation(void);

/* PAPI_OK, or PAPI_ENOINIT, reported. */
int th_papi_check_started(void);

/* Guards the tables of sets, threads and events. It is held only for moments, and across fork(). */
void th_papi_lock(void);
void th_papi_unlock(void);

/* The domain of sets that are bound from now on. */
int th_papi_default_domain(void);

/* The signal and period of the timer behind FORCE_SW. */
PAPI_itimer_option_t th_papi_timer(void);

void th_papi_options_reset(void);

/* Whether PAPI_disable_component() has turned all counting off. */
bool th_papi_is_disabled(void);

/* Later versions of PAPI 7 have other filters for enumeration, and another layout of the
 * component's struct. The second of these reports a failure. */
bool th_papi_is_same_minor(void);
int th_papi_check_same_minor(void);
