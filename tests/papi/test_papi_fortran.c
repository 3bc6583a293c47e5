/* The Fortran bindings and headers, through gfortran. */
#include "support/sets.h"
#include "support/shell.h"
#include "support/testing.h"

#include <papi.h>

/* Shell text that names the build's folders. */
#define FOLDERS                                                                                    \
    "b=$(dirname \"$(command -v tallyho)\")/..; lib=$b/lib/tallyho/papi; "                         \
    "inc=$b/include/tallyho/papi; "

static void need_fortran(void) {
#ifdef TALLYHO_SANITIZED
    skip_because("a Fortran program would need the sanitizer's run time");
#endif
    if (shell(FOLDERS "[ -d \"$inc\" ] && echo '      end' >t.f && gfortran t.f && "
                      "cmp -s -i 18 -n 2 a.out \"$lib/libpapi.so\"")
            .status != 0)
        skip_because("there is no gfortran for this machine");
}

TEST(a_program_counts_and_passes_strings) {
    need_fortran();
    struct outcome outcome = shell_expecting(
        0, FOLDERS
        "gfortran -I\"$inc\" \"$b/tests/programs/papi_fortran.F\" -o bindings -L\"$lib\" -lpapi "
        "-Wl,-rpath,\"$lib\" && ./bindings");
    assert_string_equal(outcome.out, "started T\n[PAPI_TOT_INS  ][PAPI]\ninfo PAPI_TOT_CYC 0\n"
                                     "program bindings T\npages T\nset 1 T\ncounted 0 T\n"
                                     "refused T\nremoved 0\nregion 0\n");
    assert_contains(shell_expecting(0, "cat papi_hl_output/*").out, "\"name\":\"a region\",");
}

TEST(each_header_suits_both_source_forms) {
    need_fortran();
    char expected[64];
    snprintf(expected, sizeof expected, "%d %d %d\n", PAPI_L1_DCM, PAPI_EINVAL,
             PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_COUNT);
    static const char *const includes[] = {"#include \"fpapi.h\"", "      include 'f77papi.h'",
                                           "      include 'f90papi.h'"};
    for (size_t i = 0; i < 6; i++) {
        const char *file = i % 2 ? "h.F" : "h.F90";
        char text[512];
        snprintf(text, sizeof text,
                 "      implicit none\n%s\n      integer a, b, c\n      a = PAPI_L1_DCM\n"
                 "      b = PAPI_EINVAL\n      c = PAPI_DEV_ATTR__CPU_UINT_L3U_CACHE_LINE_COUNT\n"
                 "      print '(i0,1x,i0,1x,i0)', a, b, c\n      end\n",
                 includes[i / 2]);
        write_file(file, text, strlen(text));
        assert_string_equal(
            shell_expecting(0, FOLDERS "gfortran -I\"$inc\" %s && ./a.out", file).out, expected);
    }
}

TEST(all_names_and_constants_of_papi_are_there) {
    if (shell("grep -q 'PAPI_VER_CURRENT *117440512' /usr/include/fpapi.h && "
              "ls /usr/lib/*/libpapi.so.7.0")
            .status != 0)
        skip_because("PAPI 7.0 is not installed");
    struct outcome outcome = shell_expecting(
        0, FOLDERS "facts() { nm -D --defined-only \"$1\" | grep -io 'papif_.*';"
                   "grep '^#define' \"$2\" | tr -d '() \\t'; };"
                   "facts /usr/lib/*/libpapi.so.7.0 /usr/include/fpapi.h | sort >theirs;"
                   "facts \"$lib/libpapi.so\" \"$inc/fpapi.h\" | sort >ours;"
                   "[ $(wc -l <theirs) -gt 500 ] && comm -23 theirs ours");
    assert_string_equal(outcome.out, "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_program_counts_and_passes_strings),
        cmocka_unit_test(each_header_suits_both_source_forms),
        cmocka_unit_test(all_names_and_constants_of_papi_are_there),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
