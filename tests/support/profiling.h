/* Runs `tallyho profile`, and looks at what it saved. */
#pragma once

#include "support/sets.h"
#include "support/shell.h"

/* Skips the test where perf_event is denied. */
static inline void need_sampling(void) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_NEVER};
    if (tallyho_counters_open(&counters, "page-faults:u", &options) < 0)
        skip_for_known_cause(tallyho_error(), PERF_DENIED);
    tallyho_counters_close(counters);
}

/* `arguments` are options and then a command, which must succeed. */
static inline json_t *profile_of(const char *arguments) {
    shell_expecting(0, "tallyho profile -o r.json %s", arguments);
    return load_result("r.json");
}

static inline double samples_in(json_t *result, const char *function) {
    return number_atf(result, "profile/functions/%s/samples", function);
}

static inline const char *note_of(json_t *result) {
    return json_string_value(at(result, "profile/note")) ?: "";
}

/* The count that the samples stand for, with those that were lost. */
static inline double sampled_count(json_t *result) {
    return (number_at(result, "profile/samples") + number_at(result, "profile/lost")) *
           number_at(result, "profile/period");
}

static inline double whole_count(json_t *result) {
    return number_atf(result, "counts/%s/value", text_at(result, "profile/event"));
}

/* For tests/programs/profile_ratio.c. */
static inline void assert_three_to_one(json_t *result, double tolerance) {
    assert_near(samples_in(result, "heavy") / samples_in(result, "light"), 3, tolerance);
}
