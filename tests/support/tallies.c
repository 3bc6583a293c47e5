#include "support/tallies.h"

#include <unistd.h>

int length_factor = 1;

void need_plain_stage(void) {
    enum { NOBODY = 65534 };
    need_translated_commands();
    if (geteuid() == NOBODY)
        skip_because("it is slow, and has run as another user");
}

void read_length_factor(int argc, char **argv) {
    if (argc > 1 && atoi(argv[1]) > 0) {
        length_factor = atoi(argv[1]);
        setenv("LENGTH_FACTOR", argv[1], 1);
    }
}

const char *last_line(const char *text) {
    const char *end = memrchr(text, '\n', *text ? strlen(text) - 1 : 0);
    return end ? end + 1 : text;
}

double count_of(const char *event) {
    json_t *count = json_object_get(at(load_result("r.json"), "counts"), event);
    if (!json_is_number(at(count, "value")))
        fail_msg("%s is unavailable: %s", event, text_at(count, "reason"));
    assert_string_equal(text_at(count, "source"), "translated");
    return number_at(count, "value");
}

void assert_reason_has(const char *event, const char *cause) {
    json_t *count = json_object_get(at(load_result("r.json"), "counts"), event);
    assert_true(json_is_null(at(count, "value")));
    assert_contains(text_at(count, "reason"), cause);
}

struct outcome same_as_native(int status, const char *way, const char *command) {
    char *expected = strdup(shell_expecting(status, TIMED "%s", command).out);
    struct outcome outcome = shell_expecting(status, TIMED "%s%s", way, command);
    assert_string_equal(outcome.out, expected);
    free(expected);
    return outcome;
}

void assert_tally_of(struct outcome outcome) {
    double tally = strtod(last_line(outcome.out), NULL);
    assert_true(tally > 0);
    assert_near(count_of("flops"), tally, 0);
}

void need_program(const char *name) {
    char reason[64];
    need_plain_stage();
    snprintf(reason, sizeof reason, "there is no %s", name);
    if (shell("command -v %s", name).status != 0)
        skip_because(reason);
}
