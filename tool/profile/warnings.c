#include "profile/warnings.h"

#include "base/shortage.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

/* The shares from which samples without names are worth a warning. A distribution's libraries are
 * stripped, and have a few in most profiles. */
enum { GENERATED_PERCENT = 1, STRIPPED_PERCENT = 20, FEWEST_SAMPLES = 10 };

enum { MOST_MODULE_WARNINGS = 10 };

struct nameless {
    uint64_t in_doubt, generated;
};

static double percent_of(const struct th_tally *tally, uint64_t samples) {
    return samples < FEWEST_SAMPLES ? 0
                                    : 100.0 * (double)samples / (double)tally->samples[TRACK_BEST];
}

/* Returns the samples without names in each module's row, for the caller to free; or NULL. */
static uint64_t *count_nameless(const struct th_tally *tally, uint64_t *in_doubt) {
    uint64_t *counts = th_needed(calloc((size_t)tally->modules.count + 1, sizeof *counts));
    for (uint32_t i = 0; counts && i < tally->functions.count; i++) {
        const struct th_function_sums *function = th_row(&tally->functions, i);
        if (!function->symbol.name)
            *(function->symbol.is_in_doubt ? in_doubt : &counts[function->module]) +=
                function->sums.samples[TRACK_BEST];
    }
    return counts;
}

static void warn_of_generated(json_t *result, const struct th_tally *tally, struct nameless sums) {
    if (percent_of(tally, sums.generated) >= GENERATED_PERCENT)
        th_result_warn(
            result,
            "%.0f%% of the samples are in generated code that has no names; have its "
            "compiler write /tmp/perf-PID.map, as with node --perf-basic-prof, python -X "
            "perf, or DOTNET_PerfMapEnabled=1",
            percent_of(tally, sums.generated));
    if (percent_of(tally, sums.in_doubt) >= GENERATED_PERCENT)
        th_result_warn(result,
                       "%.0f%% of the samples have no names, since a JIT compiler used their "
                       "addresses for several functions, and its perf map does not show when; have "
                       "it write each line out before the code runs, or use each address once",
                       percent_of(tally, sums.in_doubt));
}

void th_warn_of_names(json_t *result, struct th_tally *tally) {
    struct th_modules *modules = tally->profile->modules;
    struct nameless sums = {0};
    uint64_t *counts = count_nameless(tally, &sums.in_doubt);
    uint32_t warned = 0;
    bool has_jvm = false; /* which gets advice of its own */
    for (uint32_t i = 0; i < tally->modules.count; i++) {
        uint32_t module = ((const struct th_module_sums *)th_row(&tally->modules, i))->module;
        const char *path = th_module_path(modules, module);
        const char *warning = th_module_warning(modules, module);
        uint64_t samples = counts ? counts[i] : 0;
        /* After a shortage, a file that has the names may just not have been opened. */
        enum th_namelessness cause =
            samples && !th_shortage() ? th_module_namelessness(modules, module) : NAMELESS_FOR_GOOD;
        has_jvm |= strcmp(basename(path), "libjvm.so") == 0;
        if (warning) {
            if (++warned <= MOST_MODULE_WARNINGS)
                th_result_warn(result, "%.500s: %s", path, warning);
        } else if (cause == NAMELESS_GENERATED)
            sums.generated += samples;
        else if (cause == NAMELESS_STRIPPED && percent_of(tally, samples) >= STRIPPED_PERCENT)
            th_result_warn(
                result,
                "%.500s: it is stripped, so %.0f%% of the samples have no names; install "
                "its debug symbols, or build it without stripping",
                path, percent_of(tally, samples));
    }
    free(counts);
    if (warned > MOST_MODULE_WARNINGS)
        th_result_warn(result, "%u more modules lack names or lines",
                       warned - MOST_MODULE_WARNINGS);
    sums.generated = has_jvm ? 0 : sums.generated;
    warn_of_generated(result, tally, sums);
}
