#include "support/retry.h"

#include "support/shell.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* A host can slow a core for seconds on end, so the pauses double, to 8 s in all. */
enum { TRIES = 8, FIRST_PAUSE_US = 62500 };

/* Returns the child's wait status. Its output lasts until the next call. */
static int try_once(const struct CMUnitTest *test, const char **output) {
    static char *text;
    char path[32];
    int log = memfd_create("try", MFD_CLOEXEC), status;
    fflush(NULL);
    pid_t child = fork();
    assert_true(log >= 0 && child >= 0);
    if (child == 0) {
        const struct CMUnitTest alone[] = {*test};
        dup2(log, STDOUT_FILENO);
        dup2(log, STDERR_FILENO);
        exit(cmocka_run_group_tests(alone, NULL, NULL));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    snprintf(path, sizeof path, "/proc/self/fd/%d", log);
    free(text);
    *output = text = read_file(path);
    close(log);
    return status;
}

static bool may_be_chance(int status, const char *output) {
    static const char *const faults[] = {"Sanitizer", "runtime error", "failed with exception",
                                         "ERROR: status ", NULL};
    return WIFEXITED(status) && WEXITSTATUS(status) == 1 && !has_any_of(output, faults);
}

static const char *after(const char *text, const char *mark) {
    return strstr(text, mark) ? strstr(text, mark) + strlen(mark) : "";
}

/* One line, which scripts/run-tests shows even if the test then passes. */
static void report_miss(const char *output) {
    const char *place = after(output, "LINE   ] --- "), *cause = after(output, "ERROR: ");
    printf("retried: %.*s %.*s\n", (int)strcspn(place, " "), place, (int)strcspn(cause, "\n"),
           cause);
}

/* Indented, or cmocka's closing lines would count twice. */
static void show(const char *output) {
    for (size_t length; *output; output += length + (output[length] == '\n')) {
        length = strcspn(output, "\n");
        printf("  %.*s\n", (int)length, output);
    }
}

static void run_tries(void **state) {
    const char *output;
    int status = try_once(*state, &output);
    for (int i = 0; i < TRIES - 1 && may_be_chance(status, output); i++) {
        report_miss(output);
        usleep(FIRST_PAUSE_US << i);
        status = try_once(*state, &output);
    }
    if (status != 0) {
        show(output);
        fail();
    }
    const char *skip = strstr(output, "\nskipped: ");
    if (skip) {
        printf("%.*s\n", (int)strcspn(skip + 1, "\n"), skip + 1);
        skip();
    }
}

struct CMUnitTest with_retries(struct CMUnitTest *test) {
    return (struct CMUnitTest){.name = test->name, .test_func = run_tries, .initial_state = test};
}
