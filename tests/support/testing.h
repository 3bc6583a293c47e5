/* What every test needs: cmocka, skips that give their reason, and a few more assertions. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif
#include <cmocka.h>
#ifdef __cplusplus
}
#endif

#define skip_because(reason)                                                                       \
    do {                                                                                           \
        printf("skipped: %s\n", reason);                                                           \
        skip();                                                                                    \
    } while (0)

static inline int has_any_of(const char *text, const char *const *parts) {
    while (*parts && !strstr(text, *parts))
        parts++;
    return *parts != NULL;
}

/* For something that has failed with the message `error`. It skips the test if that has one of the
 * known causes, and else fails it, so that a fault cannot pass for a lack of the machine's. */
#define skip_for_known_cause(error, ...)                                                           \
    do {                                                                                           \
        const char *error_ = (error), *const causes_[] = {__VA_ARGS__, NULL};                      \
        if (!has_any_of(error_, causes_))                                                          \
            fail_msg("%s", error_);                                                                \
        skip_because(error_);                                                                      \
    } while (0)

#define PERF_DENIED                                                                                \
    "perf_event_paranoid", "blocks perf_event_open", "denies perf_event_open",                     \
        "has no perf_event_open"
#define NO_TRANSLATOR "translation is x86-64 only", "built without Zydis"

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

#define assert_between(value, least, most)                                                         \
    do {                                                                                           \
        double got_ = (double)(value), least_ = (double)(least), most_ = (double)(most);           \
        if (!(got_ >= least_ && got_ <= most_))                                                    \
            fail_msg("%s is %.15g, not from %.15g to %.15g", #value, got_, least_, most_);         \
    } while (0)

/* A clock that owes nothing to the library. */
static inline uint64_t system_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The same numbers on every run and machine, from 0 to `limit` - 1. */
static inline uint32_t random_below(uint64_t *seed, uint32_t limit) {
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(*seed >> 33) % limit;
}
