/* Stripped Go programs, against what nm and Go's own runtime say of them. */
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"

#include <inttypes.h>
#include <stdlib.h>

/* For each of the first bytes of outer(), it prints the innermost function and its line. */
static const char program[] =
    "package main\n"
    "import (\"os\"; \"reflect\"; \"runtime\"; \"strconv\")\n"
    "var sum [4]int\n"
    "func innermost(n int) {\n"
    "  sum[n&3] += n\n"
    "}\n"
    "func middle(n int) {\n"
    "  innermost(n * n)\n"
    "  sum[0] ^= n\n"
    "}\n"
    "//go:noinline\n"
    "func outer(n int) {\n"
    "  middle(n + 1)\n"
    "}\n"
    "func main() {\n"
    "  bytes, _ := strconv.Atoi(os.Args[1])\n"
    "  for i := 0; i < bytes; i++ {\n"
    "    pc := reflect.ValueOf(outer).Pointer() + uintptr(i)\n"
    "    file, line := runtime.FuncForPC(pc).FileLine(pc)\n"
    "    os.Stdout.WriteString(runtime.FuncForPC(pc).Name() + \" \" + file + \":\" +\n"
    "                          strconv.Itoa(line) + \"\\n\")\n"
    "  }\n"
    "}\n";

static void check_stripped(const char *options) {
    need_compiler();
    need_tool("command -v go", "Go is not installed");
    write_text("main.go", program);
    shell_expecting(0,
                    "rm -f bare; GOCACHE=\"$PWD/go\" go build %s -o whole main.go && "
                    "strip -o bare whole",
                    options);
    struct th_symbol outer = symbol_by_nm("whole", "main.outer"), found;
    struct th_place place = {module_of("bare"), outer.start};
    char *text;
    size_t size, deepest = 0;
    FILE *stream = open_memstream(&text, &size);
    for (; place.address < outer.start + outer.bytes; place.address++) {
        struct th_source_line lines[8];
        size_t count = th_lines_at(modules, place, lines, LENGTH(lines));
        assert_true(th_symbol_at(modules, place, &found) && count > 0);
        assert_string_equal(found.name, "main.outer");
        assert_int_equal(found.start, outer.start);
        assert_string_equal(lines[count - 1].function, "main.outer");
        fprintf(stream, "%s %s:%u\n", lines[0].function, lines[0].file, lines[0].line);
        if (count == 3) {
            assert_string_equal(lines[1].function, "main.middle");
            assert_true(lines[0].line == 5 && lines[1].line == 8 && lines[2].line == 13);
        }
        deepest = MAX(deepest, count);
    }
    fclose(stream);
    assert_string_equal(text, shell_expecting(0, "./bare %" PRIu64, outer.bytes).out);
    assert_int_equal(deepest, 3);
    assert_string_equal(name_at(place.module, symbol_by_nm("whole", "runtime.mallocgc").start),
                        "runtime.mallocgc");
    assert_null(th_module_warning(modules, place.module));
    free(text);
}

static void names_lines_and_inlined_calls_outlast_stripping(void **state) {
    (void)state;
    check_stripped("");
}

static void so_they_do_with_an_external_linker(void **state) {
    (void)state;
    check_stripped("-ldflags=-linkmode=external");
}

static void an_unknown_table_gets_a_remedy(void **state) {
    (void)state;
    need_compiler();
    write_text("old.c", "__attribute__((section(\".gopclntab\"))) const long table[9] = "
                        "{0x08010000fffffffb};\nint main(void) { return 0; }\n");
    shell_expecting(0, "gcc old.c -o whole && strip -o old whole");
    uint32_t module = module_of("old");
    assert_string_equal(name_at(module, symbol_by_nm("whole", "main").start), "");
    assert_contains(th_module_warning(modules, module), "without -ldflags=-s");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        symbols_test(names_lines_and_inlined_calls_outlast_stripping),
        symbols_test(so_they_do_with_an_external_linker),
        symbols_test(an_unknown_table_gets_a_remedy),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
