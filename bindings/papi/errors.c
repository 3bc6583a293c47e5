#include "errors.h"

#include "base/common.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <tallyho.h>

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
