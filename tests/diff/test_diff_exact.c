/* `tallyho diff` on exact profiles: the functions and lines that changed, and gates on them. */
#include "diff/align.h"
#include "support/diffing.h"
#include "support/translation.h"
#include "support/written_exact.h"

/* Everything moves down by 3 lines. `hash` gains a line, `small` triples, `gone` gives way to
 * `come`, and the file is in another folder. */
static void write_change(void) {
    WRITE_EXACT("old.json", "/base/a.c", {"main", 30, 5, "solve();", .callee = "solve"},
                {"main", 31, 1, "small();", .callee = "small"},
                {"main", 32, 1, "gone();", .callee = "gone"}, {"solve", 20, 900000, "x = hash(x);"},
                {"solve", 5, 50000, "x *= 31;", "hash"},
                {"solve", 6, 50000, "return mix(x);", "hash", "mix"}, {"mix", 2, 700, "x ^= 1;"},
                {"small", 10, 2, "y++;"}, {"gone", 15, 40, "z--;"});
    WRITE_EXACT("new.json", "/head/a.c", {"main", 34, 5, "solve();", .callee = "solve"},
                {"main", 35, 1, "small();", .callee = "small"},
                {"main", 36, 1, "come();", .callee = "come"}, {"solve", 24, 900000, "x = hash(x);"},
                {"solve", 8, 50000, "x *= 31;", "hash"}, {"solve", 9, 1000, "check(x);", "hash"},
                {"solve", 10, 50000, "return mix(x);", "hash", "mix"}, {"mix", 5, 700, "x ^= 1;"},
                {"small", 14, 6, "y++;"}, {"come", 19, 60, "z++;"});
}

static void the_largest_absolute_changes_lead(void **state) {
    (void)state;
    write_change();
    const char *table = diff_table("");
    assert_contains(table, " +1,000 +1.00% 100,000 101,000 hash (inlined) solve\n"
                           " +1,000 +0.10% 1,000,000 1,001,000 solve app\n"
                           " +60 new 60 +1 come app\n"
                           " -40 removed 40 -1 gone app\n"
                           " +4 +200% 2 6 small app\n\n");
    assert_contains(table, "-\n +1,000 new a.c:9 hash check(x);\n"
                           " +60 new a.c:19 come z++;\n"
                           " -40 removed a.c:15 gone z--;\n"
                           " +4 +200% a.c:14 small y++;\n\n");
    assert_contains(strstr(table, "y++"), "instructions 1,000,749 1,001,773 +0.10% translated\n");
    assert_lacks(diff_table("--by function"), "a.c:9");
    assert_lacks(diff_table("--by line"), "(inlined)");
    assert_contains(diff_table("-f markdown"), "| a.c:9 | hash | check(x); |");
    assert_contains(squeezed(shell_expecting(0, "tallyho diff old.json old.json").out),
                    "No function changed.\n No line changed.");

    shell_expecting(0, "tallyho diff -f json -o diff.json old.json new.json");
    json_t *rows = at(load_result("diff.json"), "subjects/0/rows");
    assert_near(number_at(rows, "gone/difference"), -40, 0);
    assert_near(number_at(rows, "a.c:14/old_line"), 10, 0);
    assert_string_equal(text_at(rows, "a.c:9/file"), "/head/a.c");
}

static void gates_take_inlined_functions_inclusive_counts_and_floors(void **state) {
    (void)state;
    write_change();
    gate(0, "instructions@hash=1, instructions@inlined:hash=1, instructions@main=0");
    assert_contains(gate(1, "instructions@function:hash=0.9"),
                    "instructions in inlined function \"hash\" went from 100,000 to 101,000");
    assert_contains(gate(1, "instructions@inclusive:main=0.1"),
                    "inclusive instructions in function \"main\" went from 1,000,749 to 1,001,773");
    assert_contains(gate(1, "instructions@inclusive:hash=0.5"), "from 100,700 to 101,700");
    gate(0, "instructions@inclusive:mix=0, calls@solve=0");

    assert_contains(gate(1, "instructions@function:*=2%"), "\"come\" went from 0 to 60");
    assert_lacks(gate(1, "instructions@function:*=2% floor 59"), "small");
    gate(0, "instructions@function:*=2% floor 60, instructions=0 FLOOR=1.024e3");
    assert_contains(gate(1, "instructions=0% floor 1023"), "instructions=0% floor 1023: ");
    assert_contains(gate(2, "instructions=1% floor lots"), "a floor follows the limit");
    assert_contains(gate(2, "instructions@gone=1"), "missing from the new result");
}

static void the_pieces_of_a_function_count_once(void **state) {
    (void)state;
    WRITE_EXACT("old.json", "a.c", {"f", 1, 100, .callee = "g"}, {"g", 9, 50});
    WRITE_EXACT("new.json", "a.c", {"f", 1, 10, .callee = "f.part.0"},
                {"f.part.0", 1, 91, .callee = "g"}, {"g", 9, 50});
    assert_contains(gate(1, "instructions@inclusive:f=0"), "from 150 to 151");
    gate(0, "calls@f=0");
    assert_contains(diff_table(""), " +1 +1.00% a.c:1 f");
}

static void what_cannot_be_compared_is_refused(void **state) {
    (void)state;
    write_change();
    shell_expecting(0, "sed -i 's/\"period\"/\"toggles\": [\"solve\"], &/' new.json");
    assert_contains(gate(2, "instructions=5"), "give both the same --toggle");
    assert_lacks(diff_table(""), "a.c:9");
    write_result("new.json", PROFILE(1, 5, FUNCTION("solve", "app", 5)));
    assert_contains(gate(2, "instructions@inclusive:solve=5"), "needs two exact profiles");
    assert_contains(shell_expecting(2, "tallyho diff --by line old.json new.json").err,
                    "\"new.json\" has no exact profile");
}

/* The new source has a comment above all, and a line of 3 instructions in an inlined function. The
 * first round has each build's own source, and the second only the new. */
static void a_small_rise_in_a_real_program_is_named_with_its_line(void **state) {
    (void)state;
    static const char source[] = "static volatile unsigned table[256];\n"
                                 "static inline unsigned hash(unsigned key) {\n"
                                 "    return key * 2654435761U >> 24;\n"
                                 "}\n"
                                 "__attribute__((noinline)) unsigned find(unsigned key) {\n"
                                 "    unsigned slot = hash(key);\n"
                                 "    for (int step = 0; step < 400; step++)\n"
                                 "        slot += table[slot % 256];\n"
                                 "    return slot;\n"
                                 "}\n"
                                 "int main(void) {\n"
                                 "    for (unsigned key = 0; key < 100; key++)\n"
                                 "        table[1] = find(key);\n"
                                 "}\n";
    need_translated_commands();
    if (shell("command -v gcc").status != 0)
        skip_because("there is no gcc");
    write_file("a.c", source, strlen(source));
#define PROFILE_OF(side) "tallyho profile --exact --translate always -o " side ".json -- ./" side
    shell_expecting(
        0, "gcc -O2 -g a.c -o old && " PROFILE_OF(
               "old") " && sed -i -e '1i /* */' "
                      "-e '2a __asm__ volatile(\"nop; nop; nop\");' a.c && gcc -O2 -g a.c -o new");
    static const char *const rounds[] = {PROFILE_OF("new"), PROFILE_OF("old")};
    for (size_t i = 0; i < LENGTH(rounds); i++) {
        shell_expecting(0, "%s", rounds[i]);
        assert_contains(diff_table("--by line"), "-\n +300 new a.c:4 hash");
        assert_int_equal(occurrences(diff_table("--by line"), " a.c:"), 1);
    }
    assert_contains(gate(1, "instructions@hash=50"), "inlined function \"hash\"");
    gate(0, "instructions@inclusive:find=0% floor 300");
    gate(1, "instructions@inclusive:find=0% floor 299");
}

/* Source is edited at random, and each old line must find the line that it became. */
static void lines_that_only_moved_are_matched(void **state) {
    (void)state;
    enum { MOST = 2500 };
    enum texts { TRUE_TEXTS, NO_TEXTS, STALE_TEXTS };
    static const char texts[4 * MOST];
    static struct th_aligned_line old[MOST], new[MOST + 1];
    for (uint64_t round = 0, seed = 1; round <= 600; round++) {
        enum texts kind = round % 3;
        uint32_t count = round == 600 ? MOST : 8 + random_below(&seed, 40);
        uint32_t shift = random_below(&seed, 30), inserted = 2 + random_below(&seed, count - 4);
        /* With true texts, every count may change too. */
        uint64_t growth = kind == TRUE_TEXTS ? random_below(&seed, 2) : 0;
        for (uint32_t i = 0, number = 0; i < count; i++) {
            number += 1 + random_below(&seed, 3);
            old[i] = (struct th_aligned_line){number, 0, 1000 + 10 * i,
                                              kind == NO_TEXTS ? NULL : &texts[number]};
            struct th_aligned_line *moved = &new[i + (i >= inserted)];
            *moved = old[i];
            moved->number += shift + 2 * (i >= inserted);
            moved->count += growth;
            moved->text = kind == STALE_TEXTS ? &texts[moved->number] : moved->text;
        }
        new[inserted] = (struct th_aligned_line){new[inserted - 1].number + 1, 0, 7,
                                                 kind == NO_TEXTS ? NULL : texts};
        th_align_lines((struct th_aligned_lines){old, count, 0},
                       (struct th_aligned_lines){new, count + 1, 0});
        for (uint32_t i = 0; i < count; i++)
            assert_int_equal(old[i].partner, i + (i >= inserted));
        assert_int_equal(new[inserted].partner, NO_ROW);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_absolute_changes_lead),
        cmocka_unit_test(gates_take_inlined_functions_inclusive_counts_and_floors),
        cmocka_unit_test(the_pieces_of_a_function_count_once),
        cmocka_unit_test(what_cannot_be_compared_is_refused),
        cmocka_unit_test(a_small_rise_in_a_real_program_is_named_with_its_line),
        cmocka_unit_test(lines_that_only_moved_are_matched),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
