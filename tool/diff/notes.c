#include "diff/notes.h"

#include "report/benchmarks/names.h"
#include "result/document.h"

#include <stdarg.h>
#include <string.h>

enum { MOST_NOTES = 100 };

void th_diff_note(json_t *diff, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    json_auto_t *note = json_vsprintf(format, arguments);
    va_end(arguments);
    json_t *notes = json_object_get(diff, "notes");
    if (json_array_size(notes) >= MOST_NOTES) {
        json_decref(note);
        note = json_string("there are more notes than these");
    }
    for (size_t i = 0; i < json_array_size(notes); i++)
        if (json_equal(json_array_get(notes, i), note))
            return;
    json_array_append(notes, note);
}

/* Takes over both strings. */
static void note_difference(json_t *diff, const char *what, json_t *old, json_t *new) {
    if (old && new && !json_equal(old, new))
        th_diff_note(diff, "%s differ: %s in the old result, and %s in the new", what,
                     json_string_length(old) ? json_string_value(old) : "none",
                     json_string_length(new) ? json_string_value(new) : "none");
    json_decref(old);
    json_decref(new);
}

static json_t *machine_text(const json_t *result, const char *key) {
    const json_t *value = json_object_get(json_object_get(result, "machine"), key);
    return value ? th_setting_text(value) : NULL;
}

static json_t *aslr_text(const json_t *result) {
    const json_t *aslr = json_object_get(result, "aslr");
    return aslr ? json_string(json_is_true(aslr) ? "on" : "off") : NULL;
}

static json_t *ranks_text(const json_t *result) {
    uint64_t count = th_json_get_whole(json_object_get(result, "ranks"), "count");
    return json_sprintf("%ju", (uintmax_t)MAX(count, 1));
}

static void note_result(json_t *diff, const json_t *result, const char *side) {
    const json_t *profile = json_object_get(result, "profile");
    if (th_json_get_whole(profile, "period") > 1)
        th_diff_note(diff,
                     "a profile's figures are samples times the period; \"within noise\" is a "
                     "change that sampling alone could cause");
    if (th_json_get_whole(profile, "lost") > 0 || th_json_get_whole(profile, "throttled") > 0)
        th_diff_note(diff, "the %s profile lost samples, so its functions' figures are too low",
                     side);
    const json_t *warnings = json_object_get(result, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++)
        th_diff_note(diff, "the %s result warns: %s", side,
                     json_string_value(json_array_get(warnings, i)));
}

void th_note_results(json_t *diff, const json_t *old, const json_t *new) {
    const json_t *before = json_object_get(old, "conditions");
    const json_t *after = json_object_get(new, "conditions");
    note_difference(diff, "the CPUs", machine_text(old, "cpu"), machine_text(new, "cpu"));
    note_difference(diff, "the architectures", machine_text(old, "architecture"),
                    machine_text(new, "architecture"));
    note_difference(diff, "the settings of address randomisation", aslr_text(old), aslr_text(new));
    note_difference(diff, "the numbers of ranks", ranks_text(old), ranks_text(new));
    if (!json_equal(before, after))
        note_difference(diff, "the conditions", th_settings_text(before), th_settings_text(after));
    note_result(diff, old, "old");
    note_result(diff, new, "new");
}

/* What ran, whatever its label. */
static json_t *command_text(const json_t *subject) {
    json_auto_t *plain = json_pack(
        "{s:O*, s:O*, s:O*}", "command", json_object_get(subject, "command"), "function",
        json_object_get(subject, "function"), "parameters", json_object_get(subject, "parameters"));
    return json_object_size(plain) > 0 ? th_benchmark_name(plain) : NULL;
}

void th_note_subjects(json_t *diff, const json_t *old, const json_t *new) {
    note_difference(diff, "the commands", command_text(old), command_text(new));
}

void th_note_figures(json_t *diff, const char *event, const json_t *old, const json_t *new) {
    const json_t *figures[] = {old, new};
    for (size_t i = 0; i < LENGTH(figures); i++) {
        const json_t *coverage = json_object_get(figures[i], "coverage");
        if (coverage && json_number_value(coverage) < 1)
            th_diff_note(diff,
                         "%s is scaled up from part of the time in the %s result, so it is an "
                         "estimate; ask for fewer events, or use `tallyho bench`",
                         event, i ? "new" : "old");
    }
}
