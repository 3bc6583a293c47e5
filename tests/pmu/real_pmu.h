/* For tests of a real PMU driver. In the project's VM counts are exact and settings may change. */
#pragma once

#include "support/sets.h"
#include "support/spin.h"

#include <stdbool.h>
#include <stdlib.h>

enum { MILLION = 1000000 };

static inline bool is_in_vm(void) {
    return getenv("TALLYHO_TEST_VM") != NULL;
}

/* The VM has a PMU, so there a failure to count is a failure of the test. */
static inline void need_pmu(void) {
    tallyho_counters *counters;
    setenv("TALLYHO_TRANSLATE", "never", 1);
    if (tallyho_counters_open(&counters, "instructions", NULL) < 0 && !is_in_vm())
        skip_because(tallyho_error());
    assert_non_null(counters);
    tallyho_counters_close(counters);
}

static inline void need_vm(void) {
    if (!is_in_vm())
        skip_because("it needs the VM of `./dev test-pmu`");
    need_pmu();
}

/* `overhead` is the most instructions that the code around the loops may add. */
static inline void assert_turns(uint64_t instructions, uint64_t turns, uint64_t overhead) {
    uint64_t exact = turns * SPIN_INSTRUCTIONS, error = is_in_vm() ? 0 : exact / 100;
    assert_in_range(instructions, exact - error, exact + error + overhead);
}
