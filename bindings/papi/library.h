/* The library's own state. */
#pragma once

#include <papi.h>
#include <stdbool.h>

/* Adds bits, such as PAPI_HIGH_LEVEL_INITED, to what PAPI_is_initialized() returns. */
void th_papi_add_level(int level);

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
