/* `tallyho report` in each format. */
#include "support/sample_result.h"
#include "support/shell.h"
#include "support/testing.h"

static int start(void **state) {
    int status = enter_plain_scratch(state);
    write_file("r.json", sample_result, strlen(sample_result));
    return status;
}

static void a_table_has_units_grouping_and_sources(void **state) {
    (void)state;
    const char *table = shell_expecting(0, "tallyho report -v r.json").out;
    assert_contains(
        table, "tallyho: ./solver 'it'\\''s'  (exit status 3)\n"
               "\n"
               "  event                         value      source                     meaning\n"
               "  ------------------------------------------------------------------"
               "------------------------\n"
               "  instructions  9,007,199,254,740,993      hardware\n"
               "  cycles                        1,200      hardware, scaled from 99%\n"
               "  loads                             -      unavailable [1]\n"
               "  wall-time                     12.35 ms   clock\n"
               "  max-rss                       3.000 MiB  kernel\n");
    assert_contains(table, "\n  [1] no, {sorry}\n");
    assert_contains(table, "\n    d\xc3\xa9j\xc3\xa0 ");
    assert_lacks(table, " \n");
    assert_lacks(table, "\033");
    table = squeezed(table);
    assert_contains(table, "\n ipc 1.500 hardware instructions per cycle\n");
    assert_contains(table, "\n solve 1,000 4.000 us 100.0% 25.0% 1 ns 2 ns 30 ns 999 ns\n");
    assert_contains(table, " 6,000,000 2.000 GFLOP/s\n");
    assert_contains(table, "\n total 1,002 100.0%\n");
    assert_contains(table, "\n 0 1.000 us (from 50%) 10\n 1 2.000 us -\n");
    assert_contains(table, "dropped 5 later samples");
    assert_contains(table, "warning: take care");
}

static void numbers_round_up_into_the_next_unit(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"0", "ns", "0 ns"},
        {"999", "ns", "999 ns"},
        {"999949", "ns", "999.9 us"},
        {"999999", "ns", "1.000 ms"},
        {"7200000000000", "ns", "7,200 s"},
        {"1023", "bytes", "1,023 B"},
        {"1048575", "bytes", "1.000 MiB"},
        {"9.9996", "", "10.00"},
        {"0.00001234", "", "1.23e-05"},
        {"12.34", "%", "12.3 %"},
        {"9223372036854775807", "", "9,223,372,036,854,775,807"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char row[64];
        snprintf(row, sizeof row, "\n x %s clock\n", cases[i][2]);
        struct outcome outcome =
            shell_expecting(0,
                            "echo "
                            "'{\"tallyho\":1,\"counts\":{\"x\":{\"value\":%s,\"unit\":\"%s\","
                            "\"source\":\"clock\"}}}' | tallyho report -",
                            cases[i][0], cases[i][1]);
        assert_contains(squeezed(outcome.out), row);
    }
}

static void json_keeps_everything(void **state) {
    (void)state;
    shell_expecting(0, "tallyho report --format JSON -o copy.json r.json");
    json_auto_t *original = json_loads(sample_result, 0, NULL);
    assert_true(json_equal(load_result("copy.json"), original));
}

static void csv_has_a_line_for_each_figure(void **state) {
    (void)state;
    assert_string_equal(
        shell_expecting(0, "tallyho report -f csv r.json").out,
        "section,name,thread,sample,event,value,unit,source,coverage,under_translation,note\n"
        "total,,,,instructions,9007199254740993,,hardware,,,\n"
        "total,,,,cycles,1200,,hardware,0.999,,\n"
        "total,,,,loads,,,unavailable,,,\"no, {sorry}\"\n"
        "total,,,,wall-time,12345678,ns,clock,,,\n"
        "total,,,,max-rss,3145728,bytes,kernel,,,\n"
        "total,,,,ipc,1.5,,hardware,,,\n"
        "region,solve,,,calls,1000,,,,,\n"
        "region,solve,,,wall-time,4000,ns,clock,,,\n"
        "region,solve,,,inclusive_share,1,,,,,\n"
        "region,solve,,,share,0.25,,,,,\n"
        "region-call,solve,,,min,1,ns,clock,,,\n"
        "region-call,solve,,,p50,2,ns,clock,,,\n"
        "region-call,solve,,,p99,30,ns,clock,,,\n"
        "region-call,solve,,,max,999,ns,clock,,,\n"
        "thread,solve,7,,calls,1000,,,,,\n"
        "region,d\xc3\xa9j\xc3\xa0,,,calls,2,,,,,\n"
        "region,d\xc3\xa9j\xc3\xa0,,,flops,6000000,,declared,,,\n"
        "region,d\xc3\xa9j\xc3\xa0,,,gflops,2,GFLOP/s,declared,,,\n"
        "regions-total,,,,calls,1002,,,,,\n"
        "regions-total,,,,share,1,,,,,\n"
        "series,loop,,,dropped,5,,,,,\n"
        "series,loop,,0,at,1000,ns,clock,,,\n"
        "series,loop,,0,cycles,10,,hardware,0.5,,\n"
        "series,loop,,1,at,2000,ns,clock,,,\n"
        "series,loop,,1,cycles,,,hardware,0,,\n"
        "warning,,,,,,,,,,take care\n");
}

static void markdown_has_the_same_tables(void **state) {
    (void)state;
    const char *text = shell_expecting(0, "tallyho report -v --format markdown r.json").out;
    assert_contains(text, "\n\n| event | value | source | meaning |\n"
                          "| :--- | ---: | :--- | :--- |\n"
                          "| instructions | 9,007,199,254,740,993 | hardware |  |\n");
    assert_contains(text, "\n| solve | 1,000 | 4.000 us | 100.0% |");
    assert_contains(text, "\n\n\\[1\\] no, {sorry}\n\n");
}

static void a_saved_result_gives_the_table_that_stat_showed(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0,
        "tallyho stat -e page-faults -o run.json regions_life faults && tallyho report run.json");
    assert_string_equal(outcome.err + 1, outcome.out);
}

static void only_formats_for_people_take_several_results(void **state) {
    (void)state;
    assert_int_equal(
        occurrences(shell_expecting(0, "tallyho report r.json r.json").out, "./solver"), 2);
    assert_contains(shell_expecting(2, "tallyho report -f csv r.json r.json").err, "one result");
    assert_string_equal(shell_expecting(2, "tallyho report r.json absent.json").out, "");
}

static void mistakes_are_named_and_destroy_nothing(void **state) {
    (void)state;
    assert_contains(shell_expecting(2, "tallyho report").err, "needs a result");
    assert_contains(shell_expecting(2, "tallyho report -f xml r.json").err,
                    "csv, markdown, html, trace, folded, pprof or callgrind");
    assert_contains(shell_expecting(2, "tallyho report r.json >/dev/full").err, "No space left");
    assert_contains(shell_expecting(2, "tallyho report -f table -o ./r.json r.json").err,
                    "would destroy");
    assert_contains(shell_expecting(2, "tallyho report -f csv -o r.json - <r.json").err,
                    "would destroy");
    assert_string_equal(shell("cat r.json").out, sample_result);
}

static void regions_whose_parents_form_a_circle_are_all_shown(void **state) {
    (void)state;
    const char *table =
        shell_expecting(
            0, "echo '{\"tallyho\":1,\"regions\":[{\"name\":\"a\",\"parent\":\"b\",\"calls\":1},"
               "{\"name\":\"b\",\"parent\":\"a\",\"calls\":2},{\"name\":\"c\",\"parent\":\"c\","
               "\"calls\":3}]}' | tallyho report -")
            .out;
    assert_contains(squeezed(table), "\n a 1\n b 2\n c 3\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_table_has_units_grouping_and_sources),
        cmocka_unit_test(numbers_round_up_into_the_next_unit),
        cmocka_unit_test(json_keeps_everything),
        cmocka_unit_test(csv_has_a_line_for_each_figure),
        cmocka_unit_test(markdown_has_the_same_tables),
        cmocka_unit_test(a_saved_result_gives_the_table_that_stat_showed),
        cmocka_unit_test(only_formats_for_people_take_several_results),
        cmocka_unit_test(regions_whose_parents_form_a_circle_are_all_shown),
        cmocka_unit_test(mistakes_are_named_and_destroy_nothing),
    };
    return cmocka_run_group_tests(tests, start, leave_scratch);
}
