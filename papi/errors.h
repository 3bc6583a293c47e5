/* Failing as PAPI does. Each of these returns the PAPI_E... code, after keeping it for
 * PAPI_perror() and doing what PAPI_set_debug() asked. */
#pragma once

#include <papi.h>

/* The PAPI_DEBUG option. */
extern PAPI_debug_option_t th_papi_debug;

int th_papi_fail(int code);

/* With the cause and the remedy in words. */
__attribute__((format(printf, 2, 3))) int th_papi_fail_because(int code, const char *format, ...);

/* For what a tallyho_ call returned: PAPI_OK for 0, else the nearest code, with tallyho_error(). */
int th_papi_status(int status);
