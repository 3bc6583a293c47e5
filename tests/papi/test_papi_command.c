/* tallyho papi, and what the library says on stderr. */
#include "support/sets.h"
#include "support/shell.h"
#include "support/translation.h"

/* A program that exits with 42 on the other PAPI, which lies in `other`, and with 0 on ours. */
static void link_with_other(const char *soname, const char *extra, const char *flags) {
#ifdef TALLYHO_SANITIZED
    skip_because("a plain program cannot load a sanitized library");
#endif
    if (shell("command -v cc").status != 0)
        skip_because("there is no C compiler");
    shell_expecting(
        0,
        "rm -rf other && mkdir other && "
        "echo 'int PAPI_library_init(int v) { return -1; } "
        "int PAPI_enum_event(void) { return 0; }' >other.c && "
        "cc -shared -fPIC -Wl,-soname,%s -o other/%s other.c && "
        "echo 'int PAPI_library_init(int), PAPI_enum_event(void); %s "
        "int main(void) { return PAPI_library_init(7 << 24) < 0 ? 42 : 0; }' >main.c && "
        "cc -o program main.c %s other/%s -Wl,-rpath,\"$PWD/other\"",
        soname, soname, extra, flags, soname);
    shell_expecting(42, "./program");
}

TEST(it_replaces_the_library_however_that_is_found) {
    link_with_other("libpapi.so.7.0", "", "-Wl,--enable-new-dtags");
    shell_expecting(0, "tallyho papi -- ./program");
    shell_expecting(0, "PATH=$PWD:$PATH tallyho papi sh -c program");
    link_with_other("libpapi.so.7.0", "", "-Wl,--disable-new-dtags");
    shell_expecting(0, "PATH=$PWD:$PATH tallyho papi program");
    link_with_other("libpapi.so.7.2", "", "-Wl,--disable-new-dtags");
    shell_expecting(0, "tallyho papi -- ./program");
}

TEST(it_refuses_what_would_not_be_safe_or_not_be_ours) {
    link_with_other("libpapi.so.5", "", "");
    assert_contains(shell_expecting(125, "tallyho papi ./program").err, "needs libpapi.so.5");
    link_with_other("libpapi.so.7.2", "void *volatile lists = PAPI_enum_event;", "");
    assert_contains(shell_expecting(125, "tallyho papi ./program").err, "needs libpapi.so.7.2");
    link_with_other("libpapi.so.7.0", "", "other.c");
    assert_contains(shell_expecting(125, "tallyho papi ./program").err, "statically; rebuild it");
}

TEST(it_exits_as_a_shell_would) {
    shell_expecting(7, "tallyho papi sh -c 'exit 7'");
    assert_contains(shell_expecting(127, "tallyho papi no-such-program").err, "no-such-program");
    shell_expecting(126, "tallyho papi /");
    assert_contains(shell_expecting(125, "tallyho papi").err, "needs a command");
    assert_contains(shell_expecting(0, "tallyho papi --help").out, "tallyho-papi");
}

TEST(a_model_is_told_of_once_unless_that_is_silenced) {
    need_translated_commands();
#define TWICE "TALLYHO_TRANSLATE=always papi_twice PAPI_TOT_INS"
    assert_string_equal(shell_expecting(0, TWICE).err, "");
    const char *told = shell_expecting(0, TWICE " PAPI_L1_DCM PAPI_L2_TCM cpu-time").err;
    assert_int_equal(occurrences(told, "PAPI_L1_DCM, PAPI_L2_TCM are modelled"), 1);
    assert_int_equal(occurrences(told, "cpu-time is taken while the program is translated"), 1);
    assert_int_equal(occurrences(told, "\n"), 2);
    assert_string_equal(shell_expecting(0, "TALLYHO_PAPI_QUIET=1 " TWICE " PAPI_L1_DCM").err, "");
    assert_contains(shell_expecting(7, TWICE " PAPI_CA_SNP").err, "cannot count PAPI_CA_SNP");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_replaces_the_library_however_that_is_found),
        cmocka_unit_test(it_refuses_what_would_not_be_safe_or_not_be_ours),
        cmocka_unit_test(it_exits_as_a_shell_would),
        cmocka_unit_test(a_model_is_told_of_once_unless_that_is_silenced),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
