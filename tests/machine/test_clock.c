/* The clock against the system's. It is chosen once in a process, so each test has a child. */
#include "support/sets.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* The system clock is read on both sides of each reading, so a busy machine only widens bounds. */
static void check_rate(void *setting) {
    setenv("TALLYHO_CLOCK", setting, 1);
    uint64_t rate_hz = tallyho_clock_rate_hz();
    clockid_t clock =
        strcmp(tallyho_clock_name(), "system") ? CLOCK_MONOTONIC_RAW : CLOCK_MONOTONIC;
    uint64_t outer = system_ns(clock);
    uint64_t ticks = tallyho_clock_ticks(), ns = tallyho_clock_ns();
    uint64_t inner = system_ns(clock);
    usleep(100000);
    inner = system_ns(clock) - inner;
    ticks = tallyho_clock_ticks() - ticks;
    ns = tallyho_clock_ns() - ns;
    outer = system_ns(clock) - outer;

    uint64_t least = inner - inner / 500, most = outer + outer / 500;
    assert_in_range(ns, least, most);
    assert_in_range(tallyho_clock_ticks_to_ns(ticks), least, most);
    assert_in_range((uint64_t)((double)ticks * 1e9 / (double)rate_hz), least, most);
}

TEST(the_rate_agrees_with_the_system_clock) {
    static char none[] = "", system[] = "system";
    in_child(check_rate, none);
    in_child(check_rate, system);
}

static void check_system_clock(void *unused) {
    (void)unused;
    setenv("TALLYHO_CLOCK", "System", 1);
    assert_string_equal(tallyho_clock_name(), "system");
    assert_int_equal(tallyho_clock_rate_hz(), 1000000000);
    uint64_t before = system_ns(CLOCK_MONOTONIC), ticks = tallyho_clock_ticks();
    assert_in_range(ticks, before, system_ns(CLOCK_MONOTONIC));
    assert_int_equal(tallyho_clock_ticks_to_ns(ticks), ticks);
}

TEST(the_system_clock_can_be_asked_for) {
    in_child(check_system_clock, NULL);
}

static void check_conversion(void *unused) {
    (void)unused;
    const uint64_t year_seconds = UINT64_C(365) * 24 * 3600, rate_hz = tallyho_clock_rate_hz();
    assert_int_equal(tallyho_clock_ticks_to_ns(0), 0);
    assert_int_equal(tallyho_clock_ticks_to_ns(rate_hz), 1000000000);
    assert_near(tallyho_clock_ticks_to_ns(50 * year_seconds * rate_hz), 50e9 * (double)year_seconds,
                1e-12);
}

TEST(ticks_convert_from_a_second_to_fifty_years) {
    in_child(check_conversion, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_rate_agrees_with_the_system_clock),
        cmocka_unit_test(the_system_clock_can_be_asked_for),
        cmocka_unit_test(ticks_convert_from_a_second_to_fifty_years),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
