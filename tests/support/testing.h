/* What every test needs: cmocka, skips that give their reason, and a few more assertions. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
#include <cmocka.h>
#ifdef __cplusplus
}
#endif

#define skip_because(reason)                                                                       \
    do {                                                                                           \
        printf("skipped: %s: %s\n", __func__, reason);                                             \
        skip();                                                                                    \
    } while (0)

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("\"%s\" is not in:\n%s", part, text);                                         \
    } while (0)

#define assert_lacks(text, part)                                                                   \
    do {                                                                                           \
        if (strstr(text, part))                                                                    \
            fail_msg("\"%s\" is in:\n%s", part, text);                                             \
    } while (0)

/* `tolerance` is a share of `expected`. */
#define assert_near(value, expected, tolerance)                                                    \
    do {                                                                                           \
        double got_ = (double)(value), want_ = (double)(expected);                                 \
        if (!(__builtin_fabs(got_ - want_) <= want_ * (tolerance)))                                \
            fail_msg("%.15g is not within %g of %.15g", got_, (double)(tolerance), want_);         \
    } while (0)
