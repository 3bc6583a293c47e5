/* Commands as words, and parameters in them. The shell is the oracle. */
#include "bench/words.h"
#include "support/sets.h"
#include "support/shell.h"

#include <stdlib.h>

static void assert_splits_as_in_sh(const char *text) {
    char line[256], ours[256] = "";
    snprintf(line, sizeof line, "printf '[%%s]' %s", text);
    struct th_arena arena = {0};
    struct th_words words = {0};
    if (th_words_split(&arena, &words, line, "add --shell") < 0)
        fail_msg("%s", tallyho_error());
    for (size_t i = 2, used = 0; i < words.count; i++)
        used += (size_t)snprintf(ours + used, sizeof ours - used, "[%s]", words.at[i]);
    assert_null(words.at[words.count]);
    th_arena_free(&arena);
    assert_string_equal(ours, shell_expecting(0, "%s", line).out);
}

TEST(words_are_split_as_a_shell_splits_them) {
    static const char *const texts[] = {"a b",
                                        "  a \t b  \n",
                                        "'a b' \"c d\" e\\ f",
                                        "'' \"\" a''b",
                                        "'\"' \"'\" \\' \\\"",
                                        "'\\' \"\\\\\"",
                                        "\"\\a\\$\\`\"",
                                        "a\\\nb \\\n c",
                                        "'a\nb' \"c\\\nd\"",
                                        "a$ $ a#b a~ x=y",
                                        "'$x|>;*' \\*",
                                        "{} [ ] ! %",
                                        "\xc3\xa9 \xff",
                                        "\"(a;b)|c*\""};
    for (size_t i = 0; i < LENGTH(texts); i++)
        assert_splits_as_in_sh(texts[i]);
}

TEST(windows_line_ends_change_nothing) {
    struct th_arena arena = {0};
    struct th_words words = {0};
    assert_int_equal(th_words_split(&arena, &words, "a \\\r\n b\r\n", "add --shell"), 0);
    assert_int_equal(words.count, 2);
    assert_string_equal(words.at[1], "b");
    th_arena_free(&arena);
}

TEST(what_needs_a_shell_is_refused_by_name) {
    static const char *const cases[][2] = {{"a | b", "a pipe; add --shell"},
                                           {"a >b", "redirection"},
                                           {"a <b", "redirection"},
                                           {"a && b", "list of commands"},
                                           {"a; b", "list of"},
                                           {"a $HOME", "variable"},
                                           {"a \"$(b)\"", "substitution"},
                                           {"a `b`", "substitution"},
                                           {"a *.c", "wildcard"},
                                           {"a ~/b", "home folder"},
                                           {"a # b", "comment"},
                                           {"A=1 b", "`env`"},
                                           {"a\nb", "several lines"},
                                           {"a 'b", "closing '"},
                                           {"a \"b\\\"", "closing \""},
                                           {" \n", "empty"}};
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct th_arena arena = {0};
        struct th_words words = {0};
        assert_true(th_words_split(&arena, &words, cases[i][0], "add --shell") < 0);
        assert_contains(tallyho_error(), cases[i][1]);
        th_arena_free(&arena);
    }
}

static void assert_values(int (*add)(struct th_sweep *, const char *), const char *text,
                          const char *expected) {
    struct th_sweep sweep = {0};
    char got[512] = "";
    if (add(&sweep, text) < 0) {
        assert_contains(tallyho_error(), expected);
    } else {
        for (size_t i = 0, used = 0; i < th_sweep_points(&sweep); i++)
            used += (size_t)snprintf(got + used, sizeof got - used, "[%s]",
                                     th_sweep_value(&sweep, i, 0));
        assert_string_equal(got, expected);
    }
    th_arena_free(&sweep.arena);
}

TEST(lists_and_ranges_give_their_values) {
    assert_values(th_sweep_add_list, "n=1,2,4", "[1][2][4]");
    assert_values(th_sweep_add_list, " n = a b , c\\,d,,e=f\r\n", "[a b][c,d][][e=f]");
    assert_values(th_sweep_add_list, "1,2", "is not a name with its values");
    assert_values(th_sweep_add_list, "n=", "is not a name with its values");
    assert_values(th_sweep_add_range, "n=1..4", "[1][2][3][4]");
    assert_values(th_sweep_add_range, "n = -2 .. 3 : 2", "[-2][0][2]");
    assert_values(th_sweep_add_range, "n=0.1..0.3:0.1", "[0.1][0.2][0.3]");
    assert_values(th_sweep_add_range, "n=1..1000:x10", "[1][10][100][1000]");
    assert_values(th_sweep_add_range, "n=7..7", "[7]");
    assert_values(th_sweep_add_range, "n=1-4", "two numbers");
    assert_values(th_sweep_add_range, "n=1..inf", "two numbers");
    assert_values(th_sweep_add_range, "n=4..1", "does not rise");
    assert_values(th_sweep_add_range, "n=1..4:0", "does not rise");
    assert_values(th_sweep_add_range, "n=0..4:x2", "does not rise");
    assert_values(th_sweep_add_range, "n=1..999999999999", "more than 1000");
}

TEST(a_value_stays_one_word_and_is_never_syntax) {
    static const char value[] = "a  'b' \"c\" $(touch hit) `touch hit`; * \\ {v} $HOME";
    static const char *const ways[] = {
        "'printf [%s] {v}'",
        "--shell 'printf \"[%s]\" {v}'",
        "--shell 'printf \"[%s]\" \"{v}\"'",
        "--shell \"printf '[%s]' '{v}'\"",
        "--shell 'printf \"[%s]\" \"$(printf %s '\\''{v}'\\'')\"'",
        "--shell='sh -e' ': \\'\\''; printf \"[%s]\" {v}'",
        "\"sh -c 'printf \\\"[%s]\\\" {v}'\"",
    };
    char expected[128];
    snprintf(expected, sizeof expected, "[%s]", value);
    setenv("VALUE", value, 1);
    for (size_t i = 0; i < LENGTH(ways); i++)
        assert_string_equal(
            shell_expecting(0, "tallyho bench -r1 -w0 --show-output --param \"v=$VALUE\" %s",
                            ways[i])
                .out,
            expected);
    shell_expecting(1, "test -e hit");
    assert_string_equal(shell_expecting(0, "v=x tallyho bench -r1 -w0 --show-output --shell "
                                           "--param v=3 'echo $(({v} + 1)) ${v} {w}'")
                            .out,
                        "4 x {w}\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_are_split_as_a_shell_splits_them),
        cmocka_unit_test(windows_line_ends_change_nothing),
        cmocka_unit_test(what_needs_a_shell_is_refused_by_name),
        cmocka_unit_test(lists_and_ranges_give_their_values),
        cmocka_unit_test(a_value_stays_one_word_and_is_never_syntax),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
