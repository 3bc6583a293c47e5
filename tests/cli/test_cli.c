/* Help, `list`, `doctor`, and what all subcommands share. */
#include "support/shell.h"
#include "support/testing.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <tallyho.h>
#include <unistd.h>

static void every_subcommand_has_help_with_an_example(void **state) {
    (void)state;
    static const char *const subcommands[] = {"stat", "profile", "why",     "bench",  "blas",
                                              "papi", "pmu",     "java",    "report", "diff",
                                              "list", "doctor",  "baseline"};
    for (size_t i = 0; i < sizeof subcommands / sizeof *subcommands; i++) {
        char usage[64];
        snprintf(usage, sizeof usage, "Usage: tallyho %s", subcommands[i]);
        assert_contains(shell_expecting(0, "tallyho --help").out, subcommands[i]);
        assert_contains(shell_expecting(0, "tallyho help %s", subcommands[i]).out, usage);
        struct outcome outcome = shell_expecting(0, "tallyho %s --help", subcommands[i]);
        assert_contains(outcome.out, usage);
        assert_contains(outcome.out, "Example");
        assert_string_equal(outcome.err, "");
    }
}

static void the_version_is_the_headers(void **state) {
    (void)state;
    char line[64];
    snprintf(line, sizeof line, "tallyho %d.%d.%d\n", TALLYHO_VERSION_MAJOR, TALLYHO_VERSION_MINOR,
             TALLYHO_VERSION_PATCH);
    assert_string_equal(shell_expecting(0, "tallyho --version").out, line);
}

static void a_mistake_names_the_nearest_right_thing(void **state) {
    (void)state;
    assert_contains(shell_expecting(2, "tallyho").err, "Usage:");
    assert_contains(shell_expecting(2, "tallyho stta").err, "\"stat\"");
    assert_contains(shell_expecting(2, "tallyho report --fromat csv").err, "--format");
    assert_contains(shell_expecting(2, "tallyho list a b").err, "one word");
    assert_contains(shell_expecting(2, "tallyho doctor now").err, "no arguments");
    assert_contains(shell_expecting(2, "tallyho --help >/dev/full").err, "No space left");
}

static void a_suggestion_is_close_in_meaning_or_spelling(void **state) {
    (void)state;
    assert_contains(shell_expecting(2, "tallyho record ./app").err, "tallyho profile");
    assert_contains(shell_expecting(2, "tallyho ./app").err, "tallyho stat");
    assert_contains(shell_expecting(2, "tallyho report -i x").err, "give the file");
    assert_contains(shell_expecting(125, "tallyho bench --clenup=x true").err, "--cleanup");
    assert_lacks(shell_expecting(2, "tallyho zebra").err, "nearest");
    assert_lacks(shell_expecting(125, "tallyho stat --cleanup x true").err, "nearest");
    assert_lacks(shell_expecting(125, "tallyho stat -e happiness true").err, "nearest");
}

static void a_file_has_the_format_of_its_extension(void **state) {
    (void)state;
    static const char *const commands[] = {"stat -o $x true", "stat -r2 -o $x true",
                                           "bench -r2 -o $x true", "report -o $x r.json",
                                           "diff -o $x r.json r.json"};
    static const char *const formats[][2] = {
        {"MD", "\n| "}, {"html", "</html>"}, {"json", "\"tallyho"}, {"csv", "section,name,"}};
    shell_expecting(0, "tallyho stat -o r.json true");
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        bool has_csv = strncmp(commands[i], "diff", 4) != 0;
        for (size_t j = 0; j < sizeof formats / sizeof *formats - !has_csv; j++) {
            assert_contains(
                shell_expecting(0, "x=x.%s; tallyho %s -v && cat $x", formats[j][0], commands[i])
                    .out,
                formats[j][1]);
        }
    }
    assert_contains(shell_expecting(125, "tallyho stat --trace on -o x.md true").err, ".json");
    assert_contains(shell_expecting(125, "tallyho stat -o x.folded true").err, "tallyho profile");
    assert_contains(shell_expecting(2, "tallyho report -o x.pb.gz r.json").err, "no profile");
    assert_contains(shell_expecting(2, "tallyho diff -o x.csv r.json r.json").err, "not \"csv\"");
}

static void an_option_has_its_usual_forms(void **state) {
    (void)state;
    static const char *const forms[] = {"--format json", "--format=json", "--fo JSON",
                                        "--f=json",      "-f json",       "-fjson"};
    for (size_t i = 0; i < sizeof forms / sizeof *forms; i++)
        assert_contains(
            shell_expecting(0, "echo '{\"tallyho\": 1}' | tallyho report - %s", forms[i]).out,
            "\"tallyho\": 1");
    assert_contains(shell_expecting(125, "tallyho stat --tra on true").err,
                    "--tra could be --trace or --translate");
    assert_contains(shell_expecting(2, "tallyho list --all=1").err, "--all takes no value");
    assert_contains(shell_expecting(2, "tallyho list -ax").err, "no option -x");
    assert_contains(shell_expecting(2, "tallyho diff --format csv").err,
                    "must be table, markdown, json or html");
}

static void java_has_the_options_of_bench_in_its_own_words(void **state) {
    (void)state;
    const char *help = shell_expecting(0, "tallyho java --help").out;
    assert_contains(help, "--pollute SIZE");
    assert_contains(help, "so that warm-up shows");
    assert_int_equal(occurrences(help, "-w, --warmup"), 1);
    assert_lacks(help, "--param");
    assert_contains(shell_expecting(125, "tallyho bench --fresh-loader true").err, "no option");
}

static void list_leads_with_the_common_events(void **state) {
    (void)state;
    const char *list = shell_expecting(0, "tallyho list").out;
    assert_contains(list, "\n  instructions ");
    assert_contains(list, "\n  llc-misses ");
    assert_contains(list, "\n  @memory ");
    assert_lacks(list, "llc-read-hits");
    assert_string_equal(shell_expecting(0, "tallyho list | awk 'length > 100 || NR > 60'").out, "");
}

static void list_shows_events_groups_and_metrics(void **state) {
    (void)state;
    const char *list = squeezed(shell_expecting(0, "tallyho list -v").out);
    assert_contains(list, "\n llc-read-hits ");
    assert_contains(list, "\n page-faults kernel ");
    assert_contains(list, "\n ticks clock ");
    assert_contains(list, "\n load-bytes unavailable [");
    assert_contains(list, " instructions / cycles\n");
    static const char *const groups[] = {"@ipc ",          "@dcache ", "@l2 ",    "@load-stalls ",
                                         "@fetch-stalls ", "@branch ", "@flops ", "@memory "};
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++)
        assert_contains(list, groups[i]);
    assert_lacks(list, "PAPI_");
    assert_contains(squeezed(shell_expecting(0, "tallyho list --all").out),
                    "\n PAPI_TOT_INS instructions\n");
}

static void list_finds_a_word(void **state) {
    (void)state;
    const char *list = shell_expecting(0, "tallyho list L2_Hits").out;
    assert_contains(list, "l2-hits");
    assert_lacks(list, "page-faults");
    assert_contains(shell_expecting(1, "tallyho list zebra").err, "\"zebra\"");
}

/* A busy machine may spoil a trial, so only the sure ones are held to a verdict. */
static void doctor_tries_each_counter_and_gives_remedies(void **state) {
    (void)state;
    struct outcome outcome = shell("tallyho doctor");
    const char *page = squeezed(outcome.out);
    assert_int_equal(outcome.status, strstr(page, "WRONG") != NULL);
    assert_contains(page, "\n PMU ");
    assert_contains(page, "\n load-bytes unavailable - - cannot count\n");
    assert_true(strstr(page, "\n instructions hardware ") ||
                strstr(page, "\n instructions unavailable "));
    assert_true(occurrences(page, "\n cause: ") > 0);
    assert_int_equal(occurrences(page, "\n remedy: "), occurrences(page, "\n cause: "));
#ifndef TALLYHO_SANITIZED /* shadow memory takes page faults too */
    const char *row = strstr(page, "\n page-faults kernel 1,000 1,0");
    assert_non_null(row);
    assert_memory_equal(strchr(row + 1, '\n') - 6, " right", 6);
#endif
}

static bool colours_a_terminal(const char *settings) {
    int screen = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (screen < 0 || unlockpt(screen) != 0)
        skip_because("there are no pseudo-terminals here");
    shell_expecting(0, "echo '{\"tallyho\": 1}' | %s tallyho report - >%s", settings,
                    ptsname(screen));
    char first = 0;
    assert_int_equal(read(screen, &first, 1), 1);
    close(screen);
    return first == '\033';
}

static void colour_is_only_for_a_terminal_that_wants_it(void **state) {
    (void)state;
    assert_true(colours_a_terminal("NO_COLOR= TERM=xterm"));
    assert_false(colours_a_terminal("NO_COLOR=1 TERM=xterm"));
    assert_false(colours_a_terminal("NO_COLOR= TERM=dumb"));
    assert_lacks(shell_expecting(0, "NO_COLOR= TERM=xterm tallyho stat true").err, "\033");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_subcommand_has_help_with_an_example),
        cmocka_unit_test(the_version_is_the_headers),
        cmocka_unit_test(a_mistake_names_the_nearest_right_thing),
        cmocka_unit_test(a_suggestion_is_close_in_meaning_or_spelling),
        cmocka_unit_test(a_file_has_the_format_of_its_extension),
        cmocka_unit_test(an_option_has_its_usual_forms),
        cmocka_unit_test(java_has_the_options_of_bench_in_its_own_words),
        cmocka_unit_test(list_leads_with_the_common_events),
        cmocka_unit_test(list_shows_events_groups_and_metrics),
        cmocka_unit_test(list_finds_a_word),
        cmocka_unit_test(doctor_tries_each_counter_and_gives_remedies),
        cmocka_unit_test(colour_is_only_for_a_terminal_that_wants_it),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
