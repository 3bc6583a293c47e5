/* The ways that regions get into a program: C++, the static library, a module, or not at all. */
#include "support/shell.h"
#include "support/testing.h"

static json_t *regions_of(const char *command) {
    shell_expecting(0, "rm -f r.json; TALLYHO_OUTPUT=r.json %s", command);
    json_t *result = load_result("r.json");
    assert_null(at(result, "warnings"));
    return at(result, "regions");
}

static void cpp_scopes_end_however_they_are_left(void **state) {
    (void)state;
    json_t *regions = regions_of("regions_cpp");
    assert_int_equal(number_at(regions, "thrower/calls"), 15);
    assert_null(at(regions, "thrower/open"));
    assert_int_equal(number_at(regions, "handler/calls"), 3);
    assert_null(at(regions, "handler/parent"));
    assert_int_equal(number_at(regions, "twice<wide>/calls"), 2);
    static const char *const once[] = {"twice<char>", "one!",        "two!",
                                       "lambda",      "constructor", "destructor"};
    for (size_t i = 0; i < sizeof once / sizeof *once; i++)
        assert_int_equal(number_atf(regions, "%s/calls", once[i]), 1);
}

static void the_static_library_reports_too(void **state) {
    (void)state;
    assert_int_equal(number_at(regions_of("regions_static"), "static/calls"), 1);
    shell_expecting(0, "tallyho stat -o stat.json regions_static");
    assert_int_equal(number_at(load_result("stat.json"), "regions/static/calls"), 1);
}

static void figures_outlive_an_unloaded_module(void **state) {
    (void)state;
    json_t *regions = regions_of(
        "regions_loader \"$(dirname \"$(command -v regions_loader)\")/libregions_plugin.so\"");
    assert_int_equal(number_at(regions, "plugin/calls"), 3);
}

static void one_macro_compiles_regions_out(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(0, "regions_disabled && ! test -e saved.json");
    assert_string_equal(outcome.out, "status 0, evaluations 1\n");
    assert_string_equal(outcome.err, "");
    assert_contains(shell_expecting(0, "nm -u \"$(command -v regions_life)\"").out, "tallyho_");
    assert_lacks(shell_expecting(0, "nm -u \"$(command -v regions_disabled)\"").out, "tallyho");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cpp_scopes_end_however_they_are_left),
        cmocka_unit_test(the_static_library_reports_too),
        cmocka_unit_test(figures_outlive_an_unloaded_module),
        cmocka_unit_test(one_macro_compiles_regions_out),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
