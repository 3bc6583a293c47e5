#include "support/sets.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_VALUES = 128 };

tallyho_counters *open_set_by(const char *events, tallyho_read_method method) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .allow_unavailable = 1,
                                        .translate = TALLYHO_TRANSLATE_NEVER,
                                        .read_method = method};
    assert_ok(tallyho_counters_open(&counters, events, &options));
    return counters;
}

tallyho_counters *open_set(const char *events) {
    return open_set_by(events, TALLYHO_READ_DEFAULT);
}

uint64_t total_of(tallyho_counters *counters, size_t index) {
    uint64_t values[MOST_VALUES];
    assert_ok(tallyho_counters_read(counters, values));
    return values[index];
}

tallyho_event_info info_of(tallyho_counters *counters, size_t index) {
    tallyho_event_info info = {.size = sizeof info};
    assert_ok(tallyho_counters_describe(counters, index, &info));
    return info;
}

const char *dump_of(tallyho_counters *counters) {
    static char text[16384];
    FILE *stream = fmemopen(text, sizeof text, "w");
    assert_ok(tallyho_counters_dump(counters, stream));
    fclose(stream);
    return text;
}

void assert_unavailable(const char *event, const char *reason) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_NEVER};
    assert_int_equal(tallyho_counters_open(&counters, event, &options), -EOPNOTSUPP);
    assert_null(counters);
    assert_contains(tallyho_error(), reason);

    /* The remedy is what follows the last semicolon, so that must not be inside brackets. */
    assert_contains(tallyho_error(), "; ");
    const char *remedy = strrchr(tallyho_error(), ';');
    assert_true(strcspn(remedy, "(") <= strcspn(remedy, ")"));

    counters = open_set(event);
    assert_int_equal(total_of(counters, 0), TALLYHO_UNAVAILABLE);
    assert_string_equal(info_of(counters, 0).source, "unavailable");
    tallyho_counters_close(counters);
}

void in_child(void (*body)(void *context), void *context) {
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1); /* else the child would go on to the other tests */
        body(context);
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}
