/* Source lines and inlined functions, against addr2line. */
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"

#include <inttypes.h>
#include <stdlib.h>

static const char header[] = "#define INLINE static inline __attribute__((always_inline))\n"
                             "struct totals { volatile int sum, count, least, most, mean; };\n"
                             "INLINE void innermost(struct totals *totals, int n) {\n"
                             "  totals->sum += n;\n"
                             "}\n";

static const char source[] = "#include \"part/inner.h\"\n"
                             "INLINE void middle(struct totals *totals, int n) {\n"
                             "  for (int i = 0; i < n; i++)\n"
                             "    innermost(totals, i);\n"
                             "}\n"
                             "void outer(struct totals *totals, int n) {\n"
                             "  totals->count++;\n"
                             "  middle(totals, n);\n"
                             "}\n";

static void build(const char *compiler) {
    need_compiler();
    shell_expecting(0, "mkdir -p part; rm -f lib.so");
    write_text("part/inner.h", header);
    write_text("lib.c", source);
    shell_expecting(0, "%s -O1 -shared -fPIC lib.c -o lib.so", compiler);
}

/* Compares each byte of outer() in `path` with what addr2line says of lib.so. */
static void check_lines(const char *path) {
    struct th_symbol outer = symbol_by_nm("lib.so", "outer");
    char *text;
    size_t size, deepest = 0;
    FILE *stream = open_memstream(&text, &size);
    struct th_place place = {module_of(path), outer.start};
    struct th_source_line lines[8];
    size_t count = 0;
    for (uint64_t until = 0; place.address < outer.start + outer.bytes; place.address++) {
        if (place.address >= until)
            count = th_lines_from(modules, place, lines, LENGTH(lines), &until);
        for (size_t i = 0; i < count; i++)
            fprintf(stream, "%s\n%s:%u\n", lines[i].function, lines[i].file, lines[i].line);
        deepest = MAX(deepest, count);
    }
    fclose(stream);
    assert_string_equal(text, shell_expecting(0,
                                              "printf '%%x\\n' $(seq %" PRIu64 " %" PRIu64
                                              ") | addr2line -fie lib.so | "
                                              "sed 's/ (discriminator.*//; s/:?$/:0/'",
                                              outer.start, place.address - 1)
                                  .out);
    assert_int_equal(deepest, 3);
    free(text);
}

static void reads_what_gcc_writes(void **state) {
    (void)state;
    static const char *const compilers[] = {"gcc -gdwarf-4", "gcc -gdwarf-5", "gcc -g -gz"};
    for (size_t i = 0; i < LENGTH(compilers); i++) {
        build(compilers[i]);
        check_lines("lib.so");
    }
}

static void needs_no_table_of_ranges(void **state) {
    (void)state;
    build("gcc -g");
    shell_expecting(0, "objcopy --remove-section .debug_aranges lib.so other.so");
    check_lines("other.so");
    need_tool("command -v clang", "Clang is not installed");
    build("clang -gdwarf-4");
    check_lines("lib.so");
}

static void reads_separate_and_split_files(void **state) {
    (void)state;
    build("gcc -g");
    shell_expecting(0, "objcopy --only-keep-debug --compress-debug-sections lib.so lib.debug && "
                       "objcopy --strip-all --add-gnu-debuglink=lib.debug lib.so bare.so && "
                       "gcc -g -gsplit-dwarf -O1 -shared -fPIC lib.c -o split.so");
    check_lines("bare.so");
    check_lines("split.so");
}

/* Another unit comes first, so that nothing of this one is at the start of its section. */
static void check_package(const char *compiler, const char *packer) {
    write_text("first.c", "static int twice(int n) { return n ? 2 * twice(n - 1) : 1; }\n"
                          "int first(int n) { return twice(n) + twice(n + 1); }\n");
    char whole[100];
    snprintf(whole, sizeof whole, "%s first.c", compiler);
    build(whole);
    shell_expecting(0,
                    "rm -f packed.so*; %s -gsplit-dwarf -O1 -fPIC -c first.c lib.c && "
                    "gcc -shared first.o lib.o -o packed.so && "
                    "%s first.dwo lib.dwo -o packed.so.dwp && rm first.dwo lib.dwo",
                    compiler, packer);
    check_lines("packed.so");
    assert_null(th_module_warning(modules, module_of("packed.so")));
}

static void reads_a_package_of_split_files(void **state) {
    (void)state;
    need_tool("command -v dwp", "dwp is not installed");
    check_package("gcc -gdwarf-4", "dwp");
    check_package("gcc -gdwarf-4 -ffunction-sections", "dwp");
}

static void reads_a_package_of_dwarf_5(void **state) {
    (void)state;
    need_tool("command -v llvm-dwp && command -v clang", "LLVM is not installed");
    check_package("clang -gdwarf-5", "llvm-dwp");
}

static void says_which_split_file_is_missing(void **state) {
    (void)state;
    build("gcc -g -gsplit-dwarf");
    shell_expecting(0, "rm *.dwo; echo nonsense >lib.so.dwp");
    struct th_place place = {module_of("lib.so"), symbol_by_nm("lib.so", "outer").start};
    struct th_source_line line;
    assert_int_equal(th_lines_at(modules, place, &line, 1), 1);
    assert_in_range(line.line, 6, 7);
    assert_contains(th_module_warning(modules, place.module), "lib.dwo is missing");
}

static void reads_what_dwz_shares(void **state) {
    (void)state;
    need_tool("command -v dwz", "dwz is not installed");
    build("gcc -g");
    shell_expecting(0, "for name in a b c; do cp lib.so $name.so; done; "
                       "dwz -m part/shared -M part/shared a.so b.so && test -s part/shared");
    check_lines("a.so");
    shell_expecting(0, "mv c.so part/shared");
    struct th_place place = {module_of("b.so"), symbol_by_nm("lib.so", "outer").start};
    struct th_source_line line;
    assert_int_equal(th_lines_at(modules, place, &line, 1), 0);
    assert_contains(th_module_warning(modules, place.module), "dwz");
}

static void keeps_both_ends_when_there_is_little_room(void **state) {
    (void)state;
    build("gcc -g");
    struct th_place place = {module_of("lib.so"), symbol_by_nm("lib.so", "outer").start};
    struct th_source_line lines[3];
    for (size_t count; (count = th_lines_at(modules, place, lines, 3)) < 3; place.address++)
        assert_true(count > 0);
    assert_int_equal(th_lines_at(modules, place, lines, 2), 2);
    assert_true(lines[0].line == 4 && lines[1].line == 8);
    assert_string_equal(lines[0].function, "innermost");
    assert_string_equal(lines[1].function, "outer");
    assert_int_equal(th_lines_at(modules, place, lines, 0), 0);
}

static void finds_functions_in_namespaces_and_classes(void **state) {
    (void)state;
    need_compiler();
    write_text("lib.cpp", "namespace shapes { struct Box { int area(int); };\n"
                          "int Box::area(int side) { return side * side; } }\n");
    shell_expecting(0, "g++ -g -O1 -shared -fPIC lib.cpp -o cpp.so");
    struct th_place place = {module_of("cpp.so"),
                             symbol_by_nm("cpp.so", "_ZN6shapes3Box4areaEi").start};
    struct th_source_line line;
    assert_int_equal(th_lines_at(modules, place, &line, 1), 1);
    assert_string_equal(line.function, "shapes::Box::area(int)");
    assert_int_equal(line.line, 2);
}

/* The discarded function's lines start at address 0, and run on over the one that is kept. */
static void check_discarded(const char *options) {
    shell_expecting(
        0,
        "{ echo 'volatile int v; int main(void) { v++; v++; v++; v++; return v; }'; "
        "echo 'void unused(void) {'; seq -f 'v += %%g;' 2000; echo '}'; } >gc.c && "
        "rm -f gc; gcc %s -O1 -ffunction-sections -Wl,--gc-sections -pie -fPIE gc.c -o gc",
        options);
    struct th_symbol kept = symbol_by_nm("gc", "main");
    struct th_place place = {module_of("gc"), kept.start};
    for (struct th_source_line line; place.address < kept.start + kept.bytes; place.address++) {
        assert_int_equal(th_lines_at(modules, place, &line, 1), 1);
        assert_string_equal(line.function, "main");
        assert_int_equal(line.line, 1);
    }
}

static void discarded_code_neither_lends_nor_hides_lines(void **state) {
    (void)state;
    need_compiler();
    check_discarded("-gdwarf-5");
    check_discarded("-gdwarf-3 -gz=zlib-gnu");
    need_tool("command -v ld.lld", "lld is not installed");
    check_discarded("-g -fuse-ld=lld");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        symbols_test(reads_what_gcc_writes),
        symbols_test(needs_no_table_of_ranges),
        symbols_test(reads_separate_and_split_files),
        symbols_test(reads_a_package_of_split_files),
        symbols_test(reads_a_package_of_dwarf_5),
        symbols_test(says_which_split_file_is_missing),
        symbols_test(reads_what_dwz_shares),
        symbols_test(keeps_both_ends_when_there_is_little_room),
        symbols_test(finds_functions_in_namespaces_and_classes),
        symbols_test(discarded_code_neither_lends_nor_hides_lines),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
