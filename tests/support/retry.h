/* For tests of a figure that a busy machine can spoil now and then, such as a time or its samples.
 * A test that can wait for its condition, or has an exact oracle, must not use this. */
#pragma once

#include "support/testing.h"

/* Wraps an entry in a list of tests, as in `retried(cmocka_unit_test(name))`. The test then passes
 * if one of several tries does. Each runs in a forked child, in the same folder. A crash, a
 * sanitizer's finding or a wrong status in shell_expecting() is never tried again. */
#define retried(...) with_retries(&(struct CMUnitTest)__VA_ARGS__)
#define retried_test(name) retried(cmocka_unit_test(name))

struct CMUnitTest with_retries(struct CMUnitTest *test);
