/* The Python module. Its tests are in Python, and each class of them is one test here. */
#include "support/sets.h"
#include "support/shell.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

static char tests[PATH_MAX];

static void run_class(const char *name) {
    if (shell("test -d '%s/../lib/tallyho/python'", tests).status != 0)
        skip_because("the Python module is not built in this tree");
    struct outcome outcome =
        shell_expecting(0,
                        "PATH=/usr/bin:$PATH PYTHONPATH='%s/../lib/tallyho/python' TALLYHO_QUIET=1 "
                        "python3 -B -X dev '%s/python/cases.py' -v %s",
                        tests, tests, name);
    const char *skipped = strstr(outcome.err, "skipped");
    if (skipped)
        skip_for_known_cause(skipped, NO_TRANSLATOR);
}

TEST(regions) {
    run_class("Regions");
}

TEST(sets) {
    run_class("Sets");
}

TEST(translated_counts) {
    run_class("Translated");
}

int main(void) {
    const struct CMUnitTest all[] = {cmocka_unit_test(regions), cmocka_unit_test(sets),
                                     cmocka_unit_test(translated_counts)};
    if (!realpath("/proc/self/exe", tests))
        return 1;
    *strrchr(tests, '/') = '\0';
    return cmocka_run_group_tests(all, enter_plain_scratch, leave_scratch);
}
