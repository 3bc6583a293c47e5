/* For the tests of PAPI's overflow handlers and profiles. */
#pragma once

#include "support/spin.h"
#include "support/testing.h"

#include <papi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAPI_TEST(name) static void name(__attribute__((unused)) void **state)
#define papi_test(name) cmocka_unit_test_setup_teardown(name, start_papi, stop_papi)

#define assert_papi(call) assert_int_equal(call, PAPI_OK)

static inline int start_papi(void **state) {
    (void)state;
    setenv("TALLYHO_TRANSLATE", "always", 1);
    setenv("TALLYHO_PAPI_QUIET", "1", 1);
    return PAPI_library_init(PAPI_VER_CURRENT) != PAPI_VER_CURRENT;
}

static inline int stop_papi(void **state) {
    (void)state;
    PAPI_shutdown();
    return 0;
}

static inline void need_plain_threads(void) {
#ifdef __SANITIZE_THREAD__
    skip_because("the thread sanitizer holds signals back, and adds work of its own");
#endif
}

/* Skips the test if the event cannot be counted, as without a translator. */
static inline int add_event(int *set, const char *name) {
    int code;
    need_plain_threads();
    if (*set == PAPI_NULL)
        assert_papi(PAPI_create_eventset(set));
    int status = PAPI_event_name_to_code(name, &code) ?: PAPI_add_event(*set, code);
    if (status == PAPI_ENOEVNT || status == PAPI_EPERM || status == PAPI_ECNFLCT)
        skip_because("the event cannot be counted here");
    assert_papi(status);
    return code;
}

static inline void need_perf(int status) {
    if (status == PAPI_ENOSUPP)
        skip_because("perf_event is denied");
    assert_papi(status);
}

/* All of its instructions lie between the two symbols. */
extern char __start_spinning[], __stop_spinning[];

__attribute__((section("spinning"), noinline, unused, no_sanitize("address", "thread"))) static void
spin_instructions(uint64_t count) {
    spin(count / SPIN_INSTRUCTIONS);
}

static inline char *fresh_pages(size_t count) {
    size_t bytes = count * (size_t)getpagesize();
    char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(pages, MAP_FAILED);
    madvise(pages, bytes, MADV_NOHUGEPAGE);
    return pages;
}

__attribute__((no_sanitize("address", "thread"), noinline, unused)) static void
touch(volatile char *memory, size_t count, size_t stride) {
    for (size_t i = 0; i < count; i++)
        (void)memory[i * stride];
}
