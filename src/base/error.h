/* The text behind tallyho_error(). */
#pragma once

#include "base/common.h"

#include <errno.h>

/* Sets the calling thread's error text, which may itself be among the arguments. */
PRINTF(1) void th_error_set(const char *format, ...);

/* Sets the text and gives -code. A macro, so that analysers see that the result is negative. */
#define FAIL(code, ...) (th_error_set(__VA_ARGS__), -(code))
#define FAIL_MEMORY() FAIL(ENOMEM, "out of memory")

/* Sets the text, followed by the words for errno, and returns -errno. */
PRINTF(1) int th_fail_errno(const char *format, ...);

/* strerror() in English, whatever the locale. */
FOR_PAPI const char *th_error_words(int code);
