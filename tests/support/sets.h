/* Short ways to use a set of counters. Each fails the test if the library's call fails. */
#pragma once

#include "support/testing.h"

#include <tallyho.h>

/* A test function for cmocka, which needs no state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        if ((call) != 0)                                                                           \
            fail_msg("%s", tallyho_error());                                                       \
    } while (0)

/* These never translate, and allow unavailable events. */
tallyho_counters *open_set(const char *events);
tallyho_counters *open_set_by(const char *events, tallyho_read_method method);

/* Of event number `index`. */
uint64_t total_of(tallyho_counters *counters, size_t index);
tallyho_event_info info_of(tallyho_counters *counters, size_t index);

/* The text lasts until the next call. */
const char *dump_of(tallyho_counters *counters);

/* Opening the one event must fail with -EOPNOTSUPP, and with `reason` in the error. */
void assert_unavailable(const char *event, const char *reason);

/* Runs `body` in a forked child, where assertions work, and fails the test if one of them does. */
void in_child(void (*body)(void *context), void *context);
