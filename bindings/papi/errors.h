/* Failing as PAPI does. Each of these returns the PAPI_E... code, after keeping it for
 * PAPI_perror() and doing what PAPI_set_debug() asked. */
#pragma once

#include <papi.h>
#include <stddef.h>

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
