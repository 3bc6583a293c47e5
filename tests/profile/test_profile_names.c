/* Names that depend on how a sampler tells of mappings, with perf_event and under translation. */
#include "support/model.h"
#include "support/profiling.h"
#include "support/symbols.h"

static const char *need_faults(void) {
    need_sampling();
    return "-e page-faults";
}

static const char *need_misses(void) {
    need_translated_commands();
    return "--cache-model " GEOMETRY " -e l1d-misses";
}

/* Either event happens once for each page that TOUCH is given. */
static void build(const char *program, const char *options, const char *text) {
    need_compiler();
    write_text("touch.h", "#include <fcntl.h>\n#include <stdlib.h>\n#include <sys/mman.h>\n"
                          "#include <unistd.h>\n"
                          "#define TOUCH(p, n) madvise(p, (n) * 65536L, MADV_NOHUGEPAGE); "
                          "for (long i = 0; i < n; i++) ((volatile char *)(p))[i * 65536] = 1;\n");
    write_text("program.c", text);
    shell_expecting(0, "gcc -O1 -include touch.h %s program.c -o %s", options, program);
}

static json_t *profile_with(const char *event, const char *command) {
    shell_expecting(0, "tallyho profile %s -o r.json %s", event, command);
    return load_result("r.json");
}

/* The sleep outlasts a tick of the clock that dates files. */
static void check_rewritten_program(const char *event) {
    static const char twin[] = "_Alignas(65536) char pages[300 << 16];\n"
                               "__attribute__((noinline)) void NAME(void) { TOUCH(pages, N) }\n"
                               "int main(void) { NAME(); usleep(20000); }\n";
    build("aaa", "-DNAME=in_aaa -DN=300", twin);
    build("bbb", "-DNAME=in_bbb -DN=200", twin);
    static const char *const commands[] = {"sh -c 'cp aaa x; ./x; cp bbb x; ./x; ./x'",
                                           "sh -c 'cp -p aaa x; ./x; cp -p bbb x; ./x; ./x'",
                                           "sh -c 'cp aaa x; ./x; rm x; cp bbb x; ./x; ./x'"};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        json_t *result = profile_with(event, commands[i]);
        assert_between(samples_in(result, "in_bbb"), 2 * 200, 2 * 210);
        if (!at(result, "profile/functions/in_aaa"))
            assert_contains(text_at(result, "warnings/0"), "deleted or changed");
    }
}

TEST(a_rewritten_program_lends_no_names_to_faults) {
    check_rewritten_program(need_faults());
}

TEST(a_rewritten_program_lends_no_names_under_translation) {
    check_rewritten_program(need_misses());
}

/* Such alignment gives .bss a segment of its own, after a gap. */
static void check_aligned_bss(const char *event) {
    static const char work[] = "_Alignas(65536) char pages[100 << 16];\n"
                               "int NAME(void) { TOUCH(pages, 100) return 0; }\n";
    static const char *const kinds[] = {"-DNAME=main -pie -fPIE", "-DNAME=main -no-pie",
                                        "-DNAME=work -shared -fPIC"};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        bool is_library = strstr(kinds[i], "-shared");
        build(is_library ? "work.so" : "program", kinds[i], work);
        if (is_library)
            build("program", "-Wl,--no-as-needed ./work.so",
                  "int work(void); int main(void) { return work(); }");
        assert_int_equal(number_at(profile_with(event, "./program"), "profile/data/pages/samples"),
                         100);
    }
}

TEST(an_aligned_array_is_named_by_its_faults) {
    check_aligned_bss(need_faults());
}

TEST(an_aligned_array_is_named_under_translation) {
    check_aligned_bss(need_misses());
}

/* Each has more cache lines than the call tree has room for addresses. Without randomisation the
 * heap follows .bss directly. */
TEST(a_large_heap_or_file_loses_no_data_addresses) {
    enum { LINES = 4400000 };
    const char *event = need_misses();
    build("program", "-DLINES=4400000L",
          "static void sweep(volatile char *p) { for (long i = 0; i < LINES; i++) p[i * 64]; }\n"
          "int main(void) {\n"
          "  int file = open(\"sparse\", O_RDWR | O_CREAT, 0666);\n"
          "  if (ftruncate(file, LINES * 64)) return 1;\n"
          "  sweep(mmap(0, LINES * 64, PROT_READ, MAP_PRIVATE, file, 0));\n"
          "  sweep(sbrk(LINES * 64));\n"
          "}\n");
    json_t *result = profile_with(event, "./program");
    assert_between(number_at(result, "profile/data/[heap]/samples"), LINES, LINES + 200);
    assert_int_equal(number_at(result, "profile/data/sparse/samples"), LINES);
}

TEST(anonymous_memory_is_one_row_for_all_processes) {
    const char *event = need_faults();
    build("program", "",
          "int main(void) {\n"
          "  char *p = mmap(0, 100 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n"
          "  TOUCH(p, 100)\n"
          "}\n");
    json_t *result = profile_with(event, "sh -c './program; ./program; ./program'");
    assert_between(number_at(result, "profile/data/[anon]/samples"), 300, 360);
}

TEST(the_table_gives_the_model_once) {
    const char *err = shell_expecting(0, "tallyho profile %s true", need_misses()).err;
    assert_contains(err, GEOMETRY);
    assert_null(strstr(strstr(err, GEOMETRY) + 1, GEOMETRY));
}

TEST(a_list_of_lines_says_how_to_get_them) {
    static const char text[] = "_Alignas(65536) char pages[100 << 16];\n"
                               "int main(void) { TOUCH(pages, 100) }\n";
    const char *event = need_faults(), *command = "--by line --top 1 ./program";
    build("program", "", text);
    assert_contains(shell_expecting(0, "tallyho profile %s %s", event, command).err,
                    "program has no line information; build it with -g");
    build("program", "-g", text);
    const char *err = shell_expecting(0, "tallyho profile %s %s", event, command).err;
    assert_contains(err, "program.c:2");
    assert_null(strstr(err, "no line information"));
}

TEST(static_functions_of_one_name_stay_apart) {
    const char *event = need_faults();
    build("twins", "-DN=300 -c",
          "static char pages[N << 16];\n"
          "static __attribute__((noinline)) void helper(void) { TOUCH(pages, N) }\n"
          "static __attribute__((constructor)) void run(void) { helper(); }\n"
          "__attribute__((weak)) int main(void) { return 0; }\n");
    shell_expecting(0,
                    "mv twins one.o && gcc -O1 -include touch.h -DN=200 one.o program.c -o twins");
    json_t *functions = at(profile_with(event, "./twins"), "profile/functions");
    for (int i = 0; i < 2; i++) {
        assert_string_equal(text_at(json_array_get(functions, i), "name"), "helper");
        assert_near(number_at(json_array_get(functions, i), "samples"), 300 - 100 * i, 2);
    }
    assert_contains(shell_expecting(0, "tallyho report r.json").out, "helper [twins+0x");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rewritten_program_lends_no_names_to_faults),
        cmocka_unit_test(a_rewritten_program_lends_no_names_under_translation),
        cmocka_unit_test(an_aligned_array_is_named_by_its_faults),
        cmocka_unit_test(an_aligned_array_is_named_under_translation),
        cmocka_unit_test(a_large_heap_or_file_loses_no_data_addresses),
        cmocka_unit_test(anonymous_memory_is_one_row_for_all_processes),
        cmocka_unit_test(static_functions_of_one_name_stay_apart),
        cmocka_unit_test(the_table_gives_the_model_once),
        cmocka_unit_test(a_list_of_lines_says_how_to_get_them),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
