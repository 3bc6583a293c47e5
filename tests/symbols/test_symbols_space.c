/* From a process's addresses to places, and what happens when files change under it. */
#include "machine/clock.h"
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Prints where its symbols are, and then its mappings. */
static const char program[] =
    "#include <stdio.h>\n"
    "int given[100] = {1}; const int fixed[100] = {1}; char small[8], large[1 << 20];\n"
    "int main(void) {\n"
    "  printf(\"%p %p %p %p %p\\n\", main, given, fixed, small, large);\n"
    "  FILE *maps = fopen(\"/proc/self/maps\", \"r\");\n"
    "  for (int c; (c = getc(maps)) != EOF;) putchar(c);\n"
    "}\n";

static const char *path_at(struct th_space *in, uint64_t address) {
    return th_module_path(modules, th_space_place(in, address).module);
}

static void check_run(const char *command) {
    static const char *const names[] = {"main", "given", "fixed", "small", "large"};
    char *out = strdup(shell_expecting(0, "%s", command).out), *next = out;
    assert_int_equal(th_space_map_text(space, out), 0);
    for (size_t i = 0; i < LENGTH(names); i++) {
        uint64_t address = strtoull(next, &next, 16);
        struct th_symbol expected = symbol_by_nm("program", names[i]), found;
        for (uint64_t within = 0; within < expected.bytes; within += expected.bytes - 1) {
            struct th_place place = th_space_place(space, address + within);
            assert_int_equal(place.address, expected.start + within);
            assert_true(th_symbol_at(modules, place, &found));
            assert_string_equal(found.name, names[i]);
            assert_int_equal(found.start, expected.start);
            assert_int_equal(found.bytes, expected.bytes);
            assert_null(th_module_warning(modules, place.module));
        }
    }
    free(out);
}

static void build(const char *options) {
    need_compiler();
    write_text("program.c", program);
    shell_expecting(0, "gcc -O1 %s program.c -o program", options);
}

static void check_layouts(const char *linker) {
    static const char *const kinds[] = {"-pie -fPIE", "-no-pie", "-static",
                                        "-Wl,-z,max-page-size=0x200000"};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        char options[100];
        snprintf(options, sizeof options, "-fuse-ld=%s %s", linker, kinds[i]);
        build(options);
        check_run("./program");
    }
}

static void places_code_and_data_as_ld_links_them(void **state) {
    (void)state;
    check_layouts("bfd");
}

static void places_them_as_lld_links_them(void **state) {
    (void)state;
    need_tool("command -v ld.lld", "lld is not installed");
    check_layouts("lld");
}

static void places_them_as_mold_links_them(void **state) {
    (void)state;
    need_tool("gcc -fuse-ld=mold -Wl,--version", "mold is not installed");
    build("-fuse-ld=mold");
    check_run("./program");
}

static void takes_any_path(void **state) {
    (void)state;
    static const char *const paths[] = {"two  words ", "new\nline", "back\\012slash", "\xff\x1b[1m",
                                        "kept (deleted)"};
    build("");
    for (size_t i = 0; i < LENGTH(paths); i++) {
        char command[100];
        snprintf(command, sizeof command, "cp program '%s' && './%s'", paths[i], paths[i]);
        check_run(command);
    }
}

static void map(struct th_space *in, uint64_t start, uint64_t end, const char *path) {
    assert_int_equal(th_space_map(in, &(struct th_area){.start = start, .end = end, .path = path}),
                     0);
}

static void later_mappings_take_the_place_of_earlier_ones(void **state) {
    (void)state;
    static const char *const names[] = {"[heap]", "[stack]", "[vvar]", "[anon]"};
    const char *model[200] = {0};
    uint64_t seed = 5;
    for (int round = 0; round < 300; round++) {
        uint32_t start = random_below(&seed, 180), end = start + random_below(&seed, 20);
        const char *name = names[random_below(&seed, LENGTH(names))];
        map(space, start, end, name);
        for (uint32_t i = start; i < end; i++)
            model[i] = name;
        for (size_t i = 0; i < LENGTH(model); i++)
            assert_string_equal(path_at(space, i), model[i] ? model[i] : "[unknown]");
    }
    assert_int_equal(th_space_place(space, UINT64_MAX).address, UINT64_MAX);
}

static void a_mapping_that_is_split_keeps_its_offsets(void **state) {
    (void)state;
    map_self();
    uint64_t code = (uintptr_t)check_run;
    struct th_place before = th_space_place(space, code);
    struct th_area data = {code - 2, code - 1, .path = "//anon", .is_data = true};
    assert_int_equal(th_space_map(space, &data), 0);
    assert_string_equal(path_at(space, code - 2), "[anon]");
    assert_int_equal(th_space_place(space, code).address, before.address);
    assert_int_equal(th_space_place(space, code - 3).address, before.address - 3);
}

static void a_child_has_a_copy_and_shares_the_modules(void **state) {
    (void)state;
    map_self();
    uint64_t code = (uintptr_t)check_run;
    struct th_space *child = th_space_fork(space, 1, 0),
                    *other = th_space_new(modules, (struct th_owner){.pid = 2});
    char *maps = read_file("/proc/self/maps");
    assert_int_equal(th_space_map_text(other, maps), 0);
    struct th_place place = th_space_place(space, code);
    assert_int_equal(th_space_place(child, code).module, place.module);
    assert_int_equal(th_space_place(other, code).module, place.module);
    map(child, code, code + 1, "");
    assert_string_equal(path_at(child, code), "[anon]");
    assert_string_equal(name_at(place.module, th_space_place(space, code).address), "check_run");
    free(maps);
    th_space_free(child);
    th_space_free(other);
}

/* Two libraries with different names at one address, which this returns. */
static uint64_t build_twins(void) {
    need_compiler();
    shell_expecting(
        0, "for name in old new; do test -e $name.so || echo \"int $name(void) { return 1; }\" | "
           "gcc -g -shared -fPIC -xc - -o $name.so; done; "
           "rm -f lib.so; cp old.so lib.so; touch -d '1 hour ago' lib.so");
    assert_int_equal(symbol_by_nm("old.so", "old").start, symbol_by_nm("new.so", "new").start);
    return symbol_by_nm("old.so", "old").start;
}

static void assert_lost(uint32_t module, uint64_t address) {
    struct th_source_line line;
    char text[100];
    assert_string_equal(name_at(module, address), "");
    assert_int_equal(th_lines_at(modules, (struct th_place){module, address}, &line, 1), 0);
    assert_int_equal(th_disassemble(th_module_code(modules, module), address, text, 100), 0);
    assert_non_null(th_module_warning(modules, module));
    assert_contains(th_module_warning(modules, module), "deleted or changed");
}

static void another_file_at_the_path_lends_no_names(void **state) {
    (void)state;
    static const char *const changes[] = {"rm lib.so",           "cp new.so next; mv next lib.so",
                                          "cp new.so lib.so",    "rm lib.so; cp new.so lib.so",
                                          "cp -p new.so lib.so", "mkfifo next; mv next lib.so"};
    for (size_t i = 0; i < 2 * LENGTH(changes); i++) {
        close_space(NULL);
        open_space(NULL);
        uint64_t address = build_twins();
        struct th_area area = area_of("lib.so");
        bool is_heard_late = i % 2;
        if (!is_heard_late)
            assert_int_equal(th_space_map(space, &area), 0);
        area.as_of_ns = th_system_ns(CLOCK_REALTIME);
        shell_expecting(0, "sleep 0.02; %s", changes[i / 2]); /* files' times go by ticks */
        if (is_heard_late)
            assert_int_equal(th_space_map(space, &area), 0);
        uint32_t module = th_space_place(space, area.start).module;
        if (is_heard_late)
            assert_lost(module, address);
        else
            assert_string_equal(name_at(module, address), "old");
    }
}

static void a_file_too_large_to_copy_survives_deletion_but_not_writing(void **state) {
    (void)state;
    uint64_t address = build_twins();
    shell_expecting(0, "truncate -s 65M old.so new.so lib.so");
    uint32_t deleted = module_of("lib.so");
    shell_expecting(0, "rm lib.so; cp -p old.so lib.so");
    uint32_t overwritten = module_of("lib.so");
    shell_expecting(0, "cp new.so lib.so; touch -d '1 minute ago' lib.so");
    uint32_t emptied = module_of("lib.so");
    assert_string_equal(name_at(emptied, address), "new");
    shell_expecting(0, ": >lib.so; rm lib.so");
    assert_string_equal(name_at(deleted, address), "old");
    assert_null(th_module_warning(modules, deleted));
    assert_lost(overwritten, address);
    assert_lost(emptied, address + 4096);
    shell_expecting(0, "rm old.so new.so");
}

static int map_if_code(const struct th_area *area, void *context) {
    struct th_area hidden = *area;
    hidden.end--; /* which keeps root from finding it through /proc */
    if (strstr(area->path, context) && !area->is_data)
        assert_int_equal(th_space_map(space, &hidden), 0);
    return 0;
}

static void a_library_that_cannot_be_found_is_read_from_memory(void **state) {
    (void)state;
    static const char *const styles[] = {"gnu", "sysv"};
    need_compiler();
    write_text("gone.c",
               "static int inner(int n) { return n * n; }\n"
               "int first(int n) { return n + 1; }\nvoid *last(void) { return inner; }\n");
    for (size_t i = 0; i < LENGTH(styles); i++) {
        char path[32];
        snprintf(path, sizeof path, "./gone-%s.so", styles[i]);
        shell_expecting(0, "gcc -shared -fPIC -Wl,--hash-style=%s gone.c -o %s", styles[i], path);
        struct th_symbol inner = symbol_by_nm(path, "inner"), found;
        void *library = dlopen(path, RTLD_NOW);
        assert_true(library && unlink(path) == 0);
        char *maps = read_file("/proc/self/maps");
        th_each_area(maps, map_if_code, path + 1);
        free(maps);
        struct th_place place = th_space_place(space, (uintptr_t)dlsym(library, "first"));
        assert_string_equal(name_at(place.module, place.address), "first");
        place = th_space_place(space, (uintptr_t)dlsym(library, "last"));
        assert_string_equal(name_at(place.module, place.address), "last");
        assert_false(
            th_symbol_at(modules, (struct th_place){place.module, inner.start + 1}, &found));
        assert_true(found.start == inner.start && found.bytes == inner.bytes);
        assert_contains(th_module_warning(modules, place.module), "only the names that it exports");
    }
}

static void finds_the_deleted_program_of_a_live_process(void **state) {
    (void)state;
    struct th_area area = area_of("/proc/self/exe");
    area.path = "/nowhere/program (deleted)";
    assert_int_equal(th_space_map(space, &area), 0);
    uint32_t module = th_space_place(space, area.start).module;
    map_self();
    assert_string_equal(th_module_path(modules, module), "/nowhere/program");
    assert_string_equal(name_at(module, th_space_place(space, (uintptr_t)build).address), "build");
}

static void other_files_are_plain_memory(void **state) {
    (void)state;
    static const char *const paths[] = {"pipe", "huge", "empty", "stub", ".", "/dev/null"};
    shell_expecting(0, "mkfifo pipe; truncate -s 1G huge; : >empty; printf '\\177ELF' >stub");
    for (size_t i = 0; i < LENGTH(paths); i++) {
        struct th_area area = area_of(paths[i]);
        assert_int_equal(th_space_map(space, &area), 0);
        struct th_place place = th_space_place(space, area.start + 5);
        assert_string_equal(th_module_path(modules, place.module), area.path);
        assert_int_equal(place.address, area.start + 5);
        assert_string_equal(name_at(place.module, place.address), "");
        assert_string_equal(th_module_build_id(modules, place.module), "");
        assert_null(th_module_warning(modules, place.module));
    }
}

static void modules_outnumber_descriptors(void **state) {
    (void)state;
    enum { COUNT = 2000 };
    uint64_t address = build_twins();
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max});
    size_t named = 0;
    for (int i = 0; i < COUNT; i++) {
        char path[32];
        snprintf(path, sizeof path, "lib%d.so", i);
        named += link("old.so", path) == 0 && strcmp(name_at(module_of(path), address), "old") == 0;
    }
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(named, COUNT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        symbols_test(places_code_and_data_as_ld_links_them),
        symbols_test(places_them_as_lld_links_them),
        symbols_test(places_them_as_mold_links_them),
        symbols_test(takes_any_path),
        symbols_test(later_mappings_take_the_place_of_earlier_ones),
        symbols_test(a_mapping_that_is_split_keeps_its_offsets),
        symbols_test(a_child_has_a_copy_and_shares_the_modules),
        symbols_test(another_file_at_the_path_lends_no_names),
        symbols_test(a_file_too_large_to_copy_survives_deletion_but_not_writing),
        symbols_test(a_library_that_cannot_be_found_is_read_from_memory),
        symbols_test(finds_the_deleted_program_of_a_live_process),
        symbols_test(other_files_are_plain_memory),
        symbols_test(modules_outnumber_descriptors),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
