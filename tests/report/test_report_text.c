/* Awkward names stay text in every format, and no locale changes the output. */
#include "base/text.h"
#include "support/made_peak.h"
#include "support/shell.h"
#include "support/testing.h"

#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <tallyho.h>
#include <unistd.h>

#define WIDE "\xe6\x97\xa5\xe6\x9c\xac" /* two characters of two columns each */

/* A name, and how each format must show it. */
static const char *const names[][5] = {
    {"say \"hi\", ok", "say \"hi\", ok", "\"say \\\"hi\\\", ok\"", ",\"say \"\"hi\"\", ok\",",
     "| say \"hi\", ok |"},
    {"a\nb\r\tc", "a\\nb\\x0d\\tc", "\"a\\nb\\r\\tc\"", ",a\\nb\\x0d\\tc,",
     "| a\\\\nb\\\\x0d\\\\tc |"},
    {"\033[2J", "\\x1b[2J", "\"\\u001B[2J\"", ",\\x1b[2J,", "| \\\\x1b\\[2J |"},
    {"\xc2\x9bm", "\\xc2\\x9bm", "\"\\u009Bm\"", ",\\xc2\\x9bm,", "| \\\\xc2\\\\x9bm |"},
    {"\xc3\xa9\xff", "\xc3\xa9\\xff", "\"\\u00E9\\\\xff\"", ",\xc3\xa9\\xff,",
     "| \xc3\xa9\\\\xff |"},
    {"=1+1", "=1+1", "\"=1+1\"", ",'=1+1,", "| =1+1 |"},
    {" @SUM(A1;A2)", " @SUM(A1;A2)", "\" @SUM(A1;A2)\"", ",\"' @SUM(A1;A2)\",",
     "| &nbsp;`@SUM(A1;A2)` |"},
    {"a|b*`c`", "a|b*`c`", "\"a|b*`c`\"", ",a|b*`c`,", "| a\\|b\\*\\`c\\` |"},
    {"<img src=x>&", "<img src=x>&", "\"<img src=x>&\"", ",<img src=x>&,",
     "| &lt;img src=x&gt;&amp; |"},
    {"%s%n", "%s%n", "\"%s%n\"", ",%s%n,", "| %s%n |"},
    {WIDE, WIDE, "\"\\u65E5\\u672C\"", "," WIDE ",", "| " WIDE " |"},
};
enum { NAME_COUNT = sizeof names / sizeof *names };
static const char *const formats[] = {"table", "json", "csv", "markdown"};

static int start(void **state) {
    for (size_t i = 0; i < NAME_COUNT; i++) {
        TALLYHO_SCOPE(names[i][0]);
    }
    tallyho_region_end("stray\033[2J\n");
    return enter_plain_scratch(state) ?: setenv("TALLYHO_QUIET", "1", 1) ?: tallyho_regions_save("r.json");
}

static void assert_harmless(const char *text) {
    for (const char *at = text; *at; at++)
        if (((unsigned char)*at < ' ' && *at != '\n') || *at == '\x9b' || *at == '\xff')
            fail_msg("byte 0x%02x is in:\n%s", (unsigned char)*at, text);
}

static void names_stay_text_in_every_format(void **state) {
    (void)state;
    for (size_t format = 0; format < 4; format++) {
        const char *text = shell_expecting(0, "tallyho report -f %s r.json", formats[format]).out;
        assert_harmless(text);
        for (size_t i = 0; i < NAME_COUNT; i++)
            assert_contains(text, names[i][1 + format]);
    }
}

/* GitHub's parser makes the links. The site then looks for the rest in all text that is not code.
 */
static void github_makes_nothing_of_a_name(void **state) {
    (void)state;
    static const char *const lures[] = {"https://example.com/a_b?c=1&d=2",
                                        "see WWW.example.com.",
                                        "(ftp://x.org)",
                                        "a_b@example.com",
                                        "mailto:a@example.com",
                                        "@octocat",
                                        "owner/repo#123",
                                        "GH-12",
                                        "a5c3785ed8d",
                                        ":tada:",
                                        "$x^2$",
                                        "$a + b$",
                                        "`www.a.org`",
                                        "http://a.org|b\\",
                                        "[a](http://b.org)",
                                        "![a](b)",
                                        "<http://a.org>",
                                        "**a@b.org**",
                                        "~~a~~",
                                        "&#64;you"};
    if (shell("command -v cmark-gfm").status != 0)
        skip_because("cmark-gfm is not installed");
    for (size_t i = 0; i < sizeof lures / sizeof *lures; i++) {
        json_auto_t *result = json_pack(
            "{s:i, s:[s], s:[{s:s, s:i, s:{s:{s:i, s:s, s:s}}}], s:[s]}", "tallyho", 1, "command",
            lures[i], "regions", "name", lures[i], "calls", 1, "counts", "wall-time", "value", 1,
            "source", "clock", "unit", "ns", "warnings", lures[i]);
        assert_int_equal(json_dump_file(result, "lure.json", 0), 0);
        shell_expecting(
            0, "(tallyho report -f markdown lure.json && tallyho diff -f markdown lure.json "
               "lure.json) >lure.md && "
               "cmark-gfm --unsafe -e autolink -e table -e strikethrough lure.md >lure.html");
        assert_string_equal(shell("grep -o '<[a-z0-9]*' lure.html | grep -vxE "
                                  "'<(h3|p|table|thead|tbody|tr|th|td|code)?'")
                                .out,
                            "");
        assert_string_equal(
            shell(
                "sed 's|<code>[^<]*</code>||g' lure.html | grep -E '@|#[0-9]|[$]|:tada:|GH-|a5c3'")
                .out,
            "");
        const char *shown =
            shell("sed 's/<[^>]*>//g; s/&lt;/</g; s/&gt;/>/g; s/&amp;/\\&/g' lure.html").out;
        assert_true(occurrences(shown, lures[i]) >= 4);
    }
}

static void wide_characters_keep_columns_aligned(void **state) {
    (void)state;
    locale_t unicode = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!unicode)
        skip_because("the C.UTF-8 locale is not installed");
    freelocale(unicode);
    const char *table = shell_expecting(0, "tallyho report r.json").out;
    size_t padding = strspn(strstr(table, "=1+1") + 4, " ");
    assert_int_equal(strspn(strstr(table, WIDE) + strlen(WIDE), " "), padding);
}

static void commands_and_messages_stay_text(void **state) {
    (void)state;
    static const char *const lines[] = {
        "stat -o s.json true", "stat", "stat -e", "report", "list", ""};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        struct outcome outcome = shell("tallyho %s '\033[2J\x9b\xff'", lines[i]);
        assert_harmless(outcome.err);
        assert_contains(outcome.err, "\\x1b[2");
    }
    assert_string_equal(text_at(load_result("s.json"), "command/1"), "\033[2J\\x9b\\xff");
}

static void utf8_is_judged_as_jansson_judges_it(void **state) {
    (void)state;
    static const char *const tails[] = {"", "\x80", "\xbf\xbf", "\x80z"};
    for (int pair = 0x8001; pair <= 0xffff; pair++) {
        for (size_t i = 0; i < sizeof tails / sizeof *tails; i++) {
            char text[8];
            snprintf(text, sizeof text, "%c%c%s", pair >> 8, pair & 0xff, tails[i]);
            size_t expected = 0;
            for (size_t length = strlen(text); length > 0; length--) {
                json_auto_t *string = json_stringn(text, length);
                expected = string ? length : expected;
            }
            assert_int_equal(th_utf8_length(text), expected);
        }
    }
}

/* Only the numbers of German, since the whole of it takes seconds to compile. */
static void make_comma_locale(void) {
    static const char source[] =
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \".\"\ngrouping 3\nEND LC_NUMERIC\n";
    char folder[PATH_MAX];
    write_file("comma.source", source, strlen(source));
    shell("localedef -c -i comma.source ./comma");
    assert_non_null(getcwd(folder, sizeof folder));
    setenv("LOCPATH", folder, 1);
    const char *chosen = setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
    if (!chosen)
        skip_because("localedef or its character maps are not installed");
    assert_string_equal(localeconv()->decimal_point, ",");
}

/* With LOCPATH set, glibc's newlocale() leaks. */
#define IN_COMMA_LOCALE "ASAN_OPTIONS=detect_leaks=0 LOCPATH=$PWD LC_ALL= LC_NUMERIC=comma "

static void the_locale_changes_nothing(void **state) {
    (void)state;
    make_comma_locale();
    for (tallyho_format format = TALLYHO_FORMAT_TABLE; format <= TALLYHO_FORMAT_MARKDOWN;
         format++) {
        char *text = NULL;
        size_t length;
        FILE *stream = open_memstream(&text, &length);
        assert_int_equal(tallyho_regions_write(stream, format), 0);
        fclose(stream);
        assert_string_equal(
            text, shell_expecting(0, "LC_ALL=C tallyho report -f %s r.json", formats[format]).out);
        assert_string_equal(
            text,
            shell_expecting(0, IN_COMMA_LOCALE "tallyho report -f %s r.json", formats[format]).out);
        free(text);
    }
    assert_string_equal(localeconv()->decimal_point, ",");
    shell_expecting(0, IN_COMMA_LOCALE "tallyho stat -I 1.5s true");
    setlocale(LC_NUMERIC, "C");
}

static void the_peak_is_cached_in_any_locale(void **state) {
    (void)state;
    make_comma_locale();
    struct th_rates rates = made_rates();
    rates.gflops[TALLYHO_PRECISION_DOUBLE] = 40.5;
    const char *path = plant_peak(rates);
    struct th_machine_peak peak;
    th_peak_open(&peak);
    setlocale(LC_NUMERIC, "C");
    assert_near(number_at(load_result(path), "gflops/double"), 40.5, 0);
    assert_true(peak.is_known);
    assert_near(peak.rates.gflops[TALLYHO_PRECISION_DOUBLE], 40.5, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_stay_text_in_every_format),
        cmocka_unit_test(github_makes_nothing_of_a_name),
        cmocka_unit_test(wide_characters_keep_columns_aligned),
        cmocka_unit_test(commands_and_messages_stay_text),
        cmocka_unit_test(utf8_is_judged_as_jansson_judges_it),
        cmocka_unit_test(the_locale_changes_nothing),
        cmocka_unit_test(the_peak_is_cached_in_any_locale),
    };
    return cmocka_run_group_tests(tests, start, leave_scratch);
}
