/* Lines, inlining and annotation, for real functions of this program. */
#include "profile/names.h"
#include "support/browser.h"
#include "support/made_profile.h"
#include "support/shell.h"
#include "support/testing.h"

#include <stdlib.h>

/* Its code claims to come from code.c in the working folder, which each test writes as it likes. */
static void annotated(void);

/* The addresses of three marked instructions. */
extern const char in_own_line[], in_inlined_once[], in_inlined_twice[];

#define MARK(label) __asm__ volatile(".globl " #label "\n" #label ": nop")

static const char source[] = "one\ntwo\n\tthree caf\xc3\xa9\nfour\nfive\nsix\nseven\neight\nnine\n";

static int start(void **state) {
    annotated();
    return enter_plain_scratch(state);
}

static void add(struct made_profile *made, const char *address, uint64_t samples) {
    struct th_place frames[] = {th_space_place(made->space, (uintptr_t)address),
                                made_place(made, 0, 4)};
    th_recording_add(&made->profile, TRACK_BEST, frames, LENGTH(frames), samples);
}

static void open_real(struct made_profile *made) {
    made_open(made, (const char *[]){"main"}, 1);
    add(made, in_own_line, 100);
    add(made, in_inlined_once, 300);
    add(made, in_inlined_twice, 600);
    struct th_place place = th_space_place(made->space, (uintptr_t)in_own_line);
    struct th_source_line line;
    char text[64];
    if (th_lines_at(made->profile.modules, place, &line, 1) == 0 ||
        th_disassemble(th_module_code(made->profile.modules, place.module), place.address, text,
                       sizeof text) == 0) {
        made_close(made);
        skip_because("this build has no debug information or no disassembler");
    }
}

static void write_source(const char *text) {
    shell_expecting(0, "rm -rf code.c");
    write_file("code.c", text, strlen(text));
    shell_expecting(0, "touch -t 200001010000 code.c");
}

/* What is shown comes from the result alone, since the source is gone by then. */
static const char *save_and_report(const char *options) {
    struct made_profile made;
    open_real(&made);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    return shell_expecting(0, "rm -rf code.c; tallyho report %s p.json", options).out;
}

static void inlined_code_is_under_its_holder_and_in_stacks(void **state) {
    (void)state;
    assert_contains(squeezed(save_and_report("")),
                    " 100.0% 1,000 1,000,000 100.0% test_views_annotate annotated\n"
                    " 60.0% 600 600,000 inner (inlined)\n"
                    " 30.0% 300 300,000 outer (inlined)\n");
    assert_string_equal(shell_expecting(0, "tallyho report -f folded p.json | LC_ALL=C sort").out,
                        "main;annotated 100\n"
                        "main;annotated;outer 300\n"
                        "main;annotated;outer;inner 600\n");
    assert_contains(squeezed(save_and_report("--by line")),
                    " 60.0% 600 600,000 test_views_annotate code.c:2 inner\n"
                    " 30.0% 300 300,000 test_views_annotate code.c:5 outer\n"
                    " 10.0% 100 100,000 test_views_annotate code.c:8 annotated\n");
    assert_contains(squeezed(save_and_report("--by address")), " code.c:2 annotated nop\n");
}

static void source_and_assembly_have_their_samples(void **state) {
    (void)state;
    write_source(source);
    const char *table = save_and_report("--annotate annotated");
    assert_contains(table, "  3          three caf\xc3\xa9\n");
    table = squeezed(table);
    assert_contains(table,
                    "\n 1 one\n 60.0% 600 2 two\n 3 three caf\xc3\xa9\n 600 4 four\n"
                    " 30.0% 300 5 five\n 6 six\n 900 7 seven\n 10.0% 100 8 eight\n 9 nine\n");
    assert_contains(table, " code.c:5 nop\n");
    assert_lacks(table, "note:");
    assert_lacks(save_and_report("--annotate inner --by line"), "nop");
}

static void source_as_people_save_it_reads_the_same(void **state) {
    (void)state;
    static const char *const variants[] = {
        ("\xef\xbb\xbfone\r\ntwo\r\n\tthree "
         "caf\xc3\xa9\r\nfour\r\nfive\r\nsix\r\nseven\r\neight\r\nnine\r\n"),
        "one\rtwo\r\tthree caf\xc3\xa9\rfour\rfive\rsix\rseven\reight\rnine\r",
        "one\ntwo\n        three caf\xe9\nfour\nfive\nsix\nseven\neight\nnine"};
    write_source(source);
    char *clean = strdup(save_and_report("--annotate annotated"));
    for (size_t i = 0; i < LENGTH(variants); i++) {
        write_source(variants[i]);
        assert_string_equal(save_and_report("--annotate annotated"), clean);
    }
    free(clean);
}

static void a_bad_source_file_leaves_the_lines_and_a_reason(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"true", "No such file"},
        {"mkfifo code.c", "not a regular file"},
        {"mkdir code.c", "not a regular file"},
        {"truncate -s 1G code.c", "limit of 32 MiB"},
        {"printf 'a\\0b' > code.c", "not text"},
        {"seq 20 > code.c; touch -t 203701010000 code.c", "is newer than"},
        {"seq 3 > code.c; touch -t 200001010000 code.c", "too short"},
        {"printf '\\033[2J\\n\\n' > code.c", " 1 \\x1b[2J\n"},
        {"(echo; head -c 100000 /dev/zero | tr '\\0' x) > code.c", "xxx...\n"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        shell_expecting(0, "rm -rf code.c; %s", cases[i][0]);
        const char *table = squeezed(save_and_report("--annotate annotated"));
        assert_contains(table, cases[i][1]);
        assert_contains(table, "\n 10.0% 100 8");
        assert_lacks(table, "\033");
    }
}

static void a_view_that_is_not_saved_is_the_same(void **state) {
    (void)state;
    static const struct {
        struct th_report_options view;
        const char *options;
    } cases[] = {{{0}, ""},
                 {{.by = BY_LINE}, "--by line"},
                 {{.by = BY_ADDRESS, .top = 2}, "--by address --top 2"},
                 {{.by = BY_STACK}, "--by stack"},
                 {{.by = BY_DATA}, "--by data"},
                 {{.annotate = "outer"}, "--annotate outer"}};
    write_source(source);
    struct made_profile made;
    open_real(&made);
    made_save(&made, "p.json", NULL);
    for (size_t i = 0; i < LENGTH(cases); i++) {
        char *table = made_show(&made, cases[i].view);
        assert_string_equal(table,
                            shell_expecting(0, "tallyho report %s p.json", cases[i].options).out);
        free(table);
    }
    char *table = made_show(&made, (struct th_report_options){.annotate = "anotated"});
    assert_contains(table, "inner (inlined)");
    assert_contains(table, "failed: the profile has no samples in a function \"anotated\"; the "
                           "nearest is \"annotated\"");
    free(table);
    write_result("flat.json",
                 "{'tallyho': 1, 'profile': {'event': 'cpu-time', 'period': 1, 'samples': 1,"
                 "'functions': [{'name': 'leaf', 'samples': 1}]}}");
    assert_contains(shell_expecting(2, "tallyho report --annotate caller flat.json").err,
                    "`tallyho profile -g`");
    made_close(&made);
}

/* A hot function of nops, whose assembly is more than the budget. */
void vast(void);
__asm__(".pushsection .text\n.balign 16\n.type vast, %function\nvast:\n"
        ".rept 100000\nnop\n.endr\n.size vast, . - vast\n.popsection");

static void beyond_the_budget_only_the_chosen_function_has_code(void **state) {
    (void)state;
    write_source(source);
    struct made_profile made;
    open_real(&made);
    add(&made, (const char *)(uintptr_t)vast + 400, 9000);
    made_save(&made, "p.json", NULL);
    made_save(&made, "chosen.json", "annotated");
    made_close(&made);
    const char *table =
        squeezed(shell_expecting(0, "tallyho report --annotate annotated p.json").out);
    assert_contains(table, "\n 60.0% 600 2\n");
    assert_contains(table, " code.c:2\n");
    assert_contains(table, "it keeps 1 MiB");
    table = shell_expecting(0, "tallyho report --annotate annotated chosen.json").out;
    assert_contains(table, "eight");
    table = shell_expecting(0, "tallyho report --annotate vast chosen.json").out;
    assert_int_equal(occurrences(table, "nop\n"), 8 + 1 + 8);
}

static void a_name_may_be_short_but_not_ambiguous(void **state) {
    (void)state;
    static const char *const names[] = {"ns::Grid::step(int, char const*) const",
                                        "ns::add(int)",
                                        "ns::add(double)",
                                        "void ns::fill<std::pair<int, int> >(int (*)(int))",
                                        "(anonymous namespace)::hidden()",
                                        "Key::operator<(Key const&) const",
                                        "sweep.constprop.0",
                                        "add_all",
                                        "Fn::operator()(int)",
                                        "label[abi:cxx11](int)"};
    static const struct {
        const char *typed;
        size_t meant;
    } cases[] = {{"ns::Grid::step", 0}, {"step", 0},
                 {"Grid::step", 0},     {"ns::Grid::step(int,char const *) const", 0},
                 {"add(double)", 2},    {"[anon]+0x10100", 1},
                 {"ns::fill", 3},       {"hidden", 4},
                 {"operator<", 5},      {" sweep ", 6},
                 {"Fn::operator()", 8}, {"label", 9}};
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    for (size_t i = 0; i < LENGTH(names); i++)
        made_add(&made, (char[]){(char)('0' + i), '\0'}, 10);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_contains(
            shell_expecting(0, "tallyho report --annotate '%s' p.json", cases[i].typed).out,
            names[cases[i].meant]);
    struct outcome outcome = shell_expecting(2, "tallyho report --annotate add p.json");
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "may mean 2 functions; give one of [anon]+0x10100 (ns::add(int)), "
                                 "[anon]+0x10200 (ns::add(double))\n");
    assert_contains(shell_expecting(2, "tallyho report --annotate swep p.json").err,
                    "the nearest is \"sweep\"");
}

static void a_long_name_is_shortened_and_can_be_typed_back(void **state) {
    (void)state;
#define LIST "std::vector<std::pair<double, double>, std::allocator<std::pair<double, double> > >"
    static const char *const names[] = {
        "void sort<" LIST " >(" LIST "&, Less<int>)",
        "Table<" LIST " >::operator<<(Column const&, Formatting const&, Destination const&) const",
        "<alloc::vec::Vec<some_crate::some_module::SomeElement> as core::ops::drop::Drop>::drop"};
    static const char *const shown[] = {"void sort<...>(std::vector<...>&, Less<int>)",
                                        "Table<...>::operator<<(...) const",
                                        "<alloc::vec::Vec<...> as core::ops::drop::Drop>::drop"};
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    made_add(&made, "012", 10);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    for (size_t i = 0; i < LENGTH(names); i++) {
        assert_contains(shell_expecting(0, "tallyho report p.json").out, shown[i]);
        assert_contains(shell_expecting(0, "tallyho report --top all p.json").out, names[i]);
        assert_contains(shell_expecting(0, "tallyho report --annotate '%s' p.json", shown[i]).out,
                        names[i]);
    }
}

static size_t widest_line(const char *text) {
    size_t widest = 0;
    for (; *text; text += strcspn(text, "\n") + 1)
        widest = MAX(widest, strcspn(text, "\n"));
    return widest;
}

static void a_name_without_room_keeps_its_end_and_can_be_typed_back(void **state) {
    (void)state;
#define SCOPES "geometry::delaunay::detail::incremental::constrained::"
    static const char *const names[] = {
        SCOPES "Triangulation<double, 3>::flip_until_delaunay(Edge const&) const",
        "a_name_without_any_scopes_that_goes_on_and_on_for_much_longer_than_a_table_has_room_for"};
    struct made_profile made;
    made_open(&made, names, LENGTH(names));
    made_add(&made, "0", 20);
    made_add(&made, "1", 10);
    made_save(&made, "p.json", NULL);
    made_close(&made);
    static const char *const lists[] = {"function", "line", "address", "stack"};
    for (size_t i = 0; i < LENGTH(lists); i++) {
        const char *table = shell_expecting(0, "tallyho report --by %s p.json", lists[i]).out;
        assert_in_range(widest_line(table), 60, 100);
        assert_contains(table, "::Triangulation::flip_until_delaunay\n");
    }
    for (size_t i = 0; i < LENGTH(names); i++)
        assert_contains(shell_expecting(0,
                                        "tallyho report --annotate \"$(tallyho report p.json | "
                                        "awk '/anon/ && n++ == %zu {print $NF}')\" p.json",
                                        i)
                            .out,
                        names[i]);
}

static void a_name_is_kept_before_the_module_that_sets_it_apart(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"check_match [ld-linux-x86-64.so.2+0x8bf0]", "check_match [+0x8bf0]"},
        {"strcmp [ld-linux-x86-64.so.2]", "strcmp [ld-linux-x86...]"},
        {"_dl_relocate_object [libc.so.6]", "_dl_relocate_object [libc...]"},
        {"strcmp [libc.so.6]", "strcmp [libc.so.6]"},
        {"[waiting in a page fault or stop]", "[waiting in a page fault or stop]"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_string_equal(th_name_within(cases[i][0], 24).text, cases[i][1]);
}

static void a_linker_is_not_taken_for_the_loader(void **state) {
    (void)state;
    assert_true(th_is_loader("ld-linux-x86-64.so.2") && th_is_loader("ld-musl-aarch64.so.1") &&
                th_is_loader("ld-2.17.so"));
    assert_false(th_is_loader("ld-new"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(inlined_code_is_under_its_holder_and_in_stacks),
        cmocka_unit_test(source_and_assembly_have_their_samples),
        cmocka_unit_test(source_as_people_save_it_reads_the_same),
        cmocka_unit_test(a_bad_source_file_leaves_the_lines_and_a_reason),
        cmocka_unit_test(a_view_that_is_not_saved_is_the_same),
        cmocka_unit_test(beyond_the_budget_only_the_chosen_function_has_code),
        cmocka_unit_test(a_name_may_be_short_but_not_ambiguous),
        cmocka_unit_test(a_long_name_is_shortened_and_can_be_typed_back),
        cmocka_unit_test(a_name_without_room_keeps_its_end_and_can_be_typed_back),
        cmocka_unit_test(a_name_is_kept_before_the_module_that_sets_it_apart),
        cmocka_unit_test(a_linker_is_not_taken_for_the_loader),
    };
    return cmocka_run_group_tests(tests, start, leave_scratch);
}

// clang-format off
#line 1 "/proc/self/cwd/code.c"
ALWAYS_INLINE void inner(void) {
    MARK(in_inlined_twice); }
ALWAYS_INLINE void outer(void) {
    inner();
    MARK(in_inlined_once); }
__attribute__((noinline)) static void annotated(void) {
    outer();
    MARK(in_own_line);
}
