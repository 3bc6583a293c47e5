/* A made-up machine, whose round rates let a test work out what it should see. */
#pragma once

#include "machine/peak/peak.h"
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static inline struct th_rates made_rates(void) {
    struct th_rates rates = {.gflops = {40, 80},
                             .bytes = {32 << 10, 512 << 10, 32 << 20, 0},
                             .read_gbs = {200, 100, 50, 10},
                             .measured_at = time(NULL)};
    snprintf(rates.kernel, sizeof rates.kernel, "%s", th_kernels[0].name);
    return rates;
}

/* A test's set-up, inside the scratch folder: the peak is on, and nothing is cached. */
static inline int forget_peak(void **state) {
    (void)state;
    unsetenv("TALLYHO_PEAK");
    return shell("rm -rf tallyho *.json").status;
}

/* Gives the file's path, which lasts until the next call. */
static inline const char *plant_peak(struct th_rates rates) {
    static struct th_machine_peak peak;
    th_peak_open(&peak);
    int lock = th_peak_cache_lock(&peak.cache);
    assert_true(lock >= 0);
    assert_int_equal(th_peak_cache_save(&peak.cache, &rates), 0);
    close(lock);
    return peak.cache.path;
}

/* The result that tests/programs/peak_work saves. `before` is shell text. */
static inline json_t *result_of_scenario(const char *before, const char *scenario) {
    shell_expecting(0, "export TALLYHO_OUTPUT=r.json; %s peak_work %s", before, scenario);
    return load_result("r.json");
}
