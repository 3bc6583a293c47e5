/* Symbols and instructions, against nm, c++filt, readelf and objdump. */
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdlib.h>

static const char library[] =
    "#include <stdlib.h>\n"
    "#include <stdio.h>\n"
    "int first(int n) { return puts(getenv(\"A\")) + n; }\n"
    "static __attribute__((noipa)) int hidden(int n) { while (rand() > n) n++; return n; }\n"
    "int __inner_last(int n) { return hidden(n) + 1; }\n"
    "int last(int) __attribute__((weak, alias(\"__inner_last\")));\n"
    "static int l(int) __attribute__((used, alias(\"__inner_last\")));\n"
    "void *taken(void) { free(malloc(rand())); srand(1); return srand; }\n";

static void build_with(const char *tool_prefix, const char *options) {
    need_compiler();
    write_text("lib.c", library);
    shell_expecting(0, "rm -f lib.so; %sgcc -O1 -shared -fPIC -Wl,--build-id %s lib.c -o lib.so",
                    tool_prefix, options);
}

static void build(const char *options) {
    build_with("", options);
}

static void prefers_the_public_one_of_several_names(void **state) {
    (void)state;
    build("");
    assert_string_equal(name_at(module_of("lib.so"), symbol_by_nm("lib.so", "l").start), "last");
}

static void names_the_c_library_and_the_vdso(void **state) {
    (void)state;
    static const char *const names[] = {"malloc", "free", "write", "fopen", "qsort"};
    map_self();
    void *libc = dlopen("libc.so.6", RTLD_LAZY), *vdso = dlopen("linux-vdso.so.1", RTLD_LAZY);
    for (size_t i = 0; i < LENGTH(names); i++) {
        struct th_place place = th_space_place(space, (uintptr_t)dlsym(libc, names[i]));
        assert_string_equal(name_at(place.module, place.address), names[i]);
    }
    if (!vdso)
        skip_because("there is no vDSO");
    void *function = dlsym(vdso, "__vdso_clock_getres");
    if (!function)
        function = dlvsym(vdso, "__kernel_clock_getres", "LINUX_2.6.39");
    struct th_place place = th_space_place(space, (uintptr_t)function);
    assert_string_equal(th_module_path(modules, place.module), "[vdso]");
    assert_contains(name_at(place.module, place.address), "clock_getres");
}

static void stripped_code_has_extents_and_borrows_no_name(void **state) {
    (void)state;
    static const char *const ways[] = {"--strip-all", "--strip-symbol=hidden",
                                       "--keep-symbol=frame_dummy --strip-all"};
    build("");
    struct th_symbol hidden = symbol_by_nm("lib.so", "hidden"), found;
    for (size_t i = 0; i < LENGTH(ways); i++) {
        shell_expecting(0, "rm -f bare.so; objcopy %s lib.so bare.so", ways[i]);
        uint32_t module = module_of("bare.so");
        assert_string_equal(name_at(module, symbol_by_nm("lib.so", "first").start), "first");
        for (uint64_t at = hidden.start; at < hidden.start + hidden.bytes; at++) {
            assert_false(th_symbol_at(modules, (struct th_place){module, at}, &found));
            assert_int_equal(found.start, hidden.start);
            assert_int_equal(found.bytes, hidden.bytes);
        }
        assert_false(th_symbol_at(modules, (struct th_place){module, 7}, &found));
        assert_true(found.start == 7 && found.bytes == 0);
    }
}

static void assembly_needs_no_sizes(void **state) {
    (void)state;
    need_compiler();
    write_text("code.s", ".text\n.globl plain\nplain: .skip 16\n"
                         ".type outer, %function\nouter: .skip 4\nloop: .skip 4\n"
                         ".type inner, %function\ninner: .skip 4\n.size inner, 4\n"
                         ".skip 4\n.size outer, 16\n.skip 4\nfinal: .skip 4\n");
    shell_expecting(0, "gcc -shared -nostdlib code.s -o code.so && strip code.so -o bare.so");
    static const char *const words[] = {"plain", "plain", "plain", "plain", "outer", "outer",
                                        "inner", "outer", "",      "final", ""};
    uint32_t module = module_of("code.so");
    uint64_t start = symbol_by_nm("code.so", "plain").start;
    for (size_t i = 0; i < LENGTH(words); i++)
        assert_string_equal(name_at(module, start + 4 * i), words[i]);
    assert_string_equal(name_at(module_of("bare.so"), start + 16), "");
}

/* The listing's lines are an address and a name. Returns how many there were. */
static size_t check_names(const char *path, const char *listing) {
    char *copy = strdup(listing), *rest = copy, *name;
    uint32_t module = module_of(path);
    size_t count = 0;
    for (char *line; (line = strsep(&rest, "\n")) && *line; count++) {
        uint64_t address = strtoull(line, &name, 16);
        assert_string_equal(name_at(module, address), name + 1);
    }
    free(copy);
    return count;
}

static void check_stubs(const char *tool_prefix, const char *options) {
    build_with(tool_prefix, options);
    const char *script = "s/^\\([0-9a-f]*\\) <\\(.*@plt\\)>:/\\1 \\2/p";
    const char *listing =
        shell_expecting(0, "%sobjdump -d lib.so | sed -n '%s'", tool_prefix, script).out;
    assert_contains(listing, "getenv@plt");
    assert_true(check_names("lib.so", listing) >= 3);
}

static void names_linkage_stubs_of_x86_64(void **state) {
    (void)state;
    need_tool("command -v x86_64-linux-gnu-gcc", "there is no compiler for x86-64");
    check_stubs("x86_64-linux-gnu-", "");
    check_stubs("x86_64-linux-gnu-", "-Wl,-z,now");
    check_stubs("x86_64-linux-gnu-", "-fcf-protection -Wl,-z,ibtplt");
}

static void names_linkage_stubs_of_arm64(void **state) {
    (void)state;
    need_tool("command -v aarch64-linux-gnu-gcc", "there is no compiler for arm64");
    check_stubs("aarch64-linux-gnu-", "");
    check_stubs("aarch64-linux-gnu-", "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt");
}

static void names_linkage_stubs_of_lld(void **state) {
    (void)state;
    need_tool("command -v ld.lld", "lld is not installed");
    check_stubs("", "-fuse-ld=lld");
}

static void demangles_as_cxxfilt_does(void **state) {
    (void)state;
    need_compiler();
    write_text("names.txt", "_ZN5space5ShapeIdE4areaERKSt6vectorIiSaIiEE\n_Z4stepi.cold\n"
                            "_ZZ4mainENKUliE_clEi\n_ZTV5Shape\n_Znot_mangled\ni\n"
                            "_ZN4core3ptr13drop_in_place17h0123456789abcdefE\n"
                            "_ZN3app10_$LT$T$GT$3run17hfedcba9876543210E.llvm.123\n"
                            "_RINvCs1234_5crate4sortdEB2_\n");
    shell_expecting(0, "sed 's/.*/\"&\": .skip 4/' names.txt | "
                       "gcc -shared -nostdlib -xassembler - -o names.so");
    const char *listing =
        shell_expecting(0, "nm names.so | grep ' t ' | cut -d ' ' -f 1,3 | c++filt --no-verbose")
            .out;
    assert_contains(listing, " crate::sort::<f64>\n");
    assert_contains(listing, " core::ptr::drop_in_place\n");
    assert_int_equal(check_names("names.so", listing), 9);
}

static void finds_only_the_matching_debug_file(void **state) {
    (void)state;
    static const char *const ids[] = {"-g", "-g -Wl,--build-id=none"};
    for (size_t i = 0; i < LENGTH(ids); i++) {
        build(ids[i]);
        uint64_t hidden = symbol_by_nm("lib.so", "hidden").start;
        shell_expecting(
            0,
            "rm -rf a b c d; mkdir -p a b/.debug c d; "
            "objcopy --only-keep-debug --compress-debug-sections lib.so a/lib.debug && "
            "objcopy --strip-all --add-gnu-debuglink=a/lib.debug lib.so a/lib.so && "
            "for to in b c d; do cp a/lib.so $to; done; cp a/lib.debug b/.debug && "
            "gcc -O1 -shared -fPIC %s -Dhidden=other lib.c -o c/lib.debug -Dfirst=start && "
            "mkfifo d/lib.debug",
            ids[i]);
        assert_string_equal(name_at(module_of("a/lib.so"), hidden), "hidden");
        assert_string_equal(name_at(module_of("b/lib.so"), hidden), "hidden");
        assert_string_equal(name_at(module_of("c/lib.so"), hidden), "");
        assert_contains(th_module_warning(modules, module_of("c/lib.so")), "another build");
        assert_string_equal(name_at(module_of("d/lib.so"), hidden), "");
    }
}

static void finds_a_debug_file_in_the_users_folder(void **state) {
    (void)state;
    build("-g -Wl,--build-id=0xabcdef01");
    shell_expecting(0, "mkdir -p mine/.build-id/ab && strip -o bare.so lib.so && "
                       "objcopy --only-keep-debug lib.so mine/.build-id/ab/cdef01.debug");
    setenv("TALLYHO_DEBUG_DIR", "mine", 1);
    assert_string_equal(name_at(module_of("bare.so"), symbol_by_nm("lib.so", "hidden").start),
                        "hidden");
}

static void reads_packed_symbols(void **state) {
    (void)state;
    need_tool("command -v xz", "xz is not installed");
    build("");
    shell_expecting(0, "objcopy --only-keep-debug lib.so mini && xz mini && "
                       "objcopy --strip-all --add-section .gnu_debugdata=mini.xz lib.so bare.so");
    assert_string_equal(name_at(module_of("bare.so"), symbol_by_nm("lib.so", "hidden").start),
                        "hidden");
}

static void gives_the_build_id_and_asks_no_server(void **state) {
    (void)state;
    build("-s");
    /* debuginfod's client makes its cache before it asks, even of a folder. */
    setenv("DEBUGINFOD_URLS", "file:///nonexistent", 1);
    setenv("DEBUGINFOD_CACHE_PATH", "cache", 1);
    struct th_place place = {module_of("lib.so"), 0};
    struct th_source_line line;
    assert_string_equal(name_at(place.module, 0), "");
    assert_int_equal(th_lines_at(modules, place, &line, 1), 0);
    unsetenv("DEBUGINFOD_URLS");
    assert_null(dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NOLOAD));
    shell_expecting(0, "test ! -e cache");
    assert_string_equal(th_module_build_id(modules, place.module),
                        shell("readelf -n lib.so | awk '/Build ID/ { printf $3 }'").out);
}

static void disassembles_as_objdump_does(void **state) {
    (void)state;
    build("");
    struct th_symbol hidden = symbol_by_nm("lib.so", "hidden");
    struct th_place place = {module_of("lib.so"), hidden.start};
    char text[100], part[100];
    if (th_disassemble(th_module_code(modules, place.module), place.address, text, sizeof text) ==
        0)
        skip_because("this build has no disassembler");
    char *rest =
        (char *)shell_expecting(0, "objdump --disassemble=hidden --no-show-raw-insn lib.so | "
                                   "grep '^ *[0-9a-f]*:'")
            .out;
    size_t branches = 0;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        uint64_t address, target;
        int fields = sscanf(line, "%" SCNx64 ": %*s %" SCNx64 " <%c", &address, &target, part);
        assert_int_equal(place.address, address);
        assert_int_not_equal(
            th_disassemble(th_module_code(modules, place.module), place.address, part, 3), 0);
        place.address +=
            th_disassemble(th_module_code(modules, place.module), place.address, text, sizeof text);
        if (fields == 3) {
            snprintf(part, sizeof part, "0x%" PRIx64, target);
            assert_contains(text, part);
            branches++;
        }
    }
    assert_int_equal(place.address, hidden.start + hidden.bytes);
    assert_contains(text, "ret");
    assert_true(branches >= 2);
}

/* The same words in both architectures' assembly, for where there is no objdump. */
__asm__(".pushsection .text\n.balign 4\nknown_code: nop\nret\n.popsection");
extern const char known_code[] __attribute__((visibility("hidden")));

static void disassembles_its_own_code(void **state) {
    (void)state;
    map_self();
    struct th_place place = th_space_place(space, (uintptr_t)known_code);
    char text[100];
    size_t length =
        th_disassemble(th_module_code(modules, place.module), place.address, text, sizeof text);
    if (length == 0)
        skip_because("this build has no disassembler");
    assert_string_equal(text, "nop");
    place.address += length;
    assert_int_equal(
        th_disassemble(th_module_code(modules, place.module), place.address, text, sizeof text),
        length);
    assert_string_equal(text, "ret");
}

/* Whatever it then says, it must stay within the file. */
static void survives_damaged_files(void **state) {
    (void)state;
    build("-g -Wl,-z,noseparate-code,-z,norelro");
    uint64_t seed = 1, start = symbol_by_nm("lib.so", "first").start;
    size_t size = strtoul(shell("wc -c <lib.so").out, NULL, 10), named = 0;
    for (int round = 0; round < 200; round++) {
        char *bytes = read_file("lib.so"), path[32], text[100];
        for (int i = 0; i < 20; i++)
            bytes[random_below(&seed, (uint32_t)size)] = (char)random_below(&seed, 256);
        snprintf(path, sizeof path, "damaged%d", round);
        write_file(path, bytes, round % 10 ? size : random_below(&seed, (uint32_t)size));
        free(bytes);
        struct th_place place = {module_of(path), start - 400};
        for (struct th_source_line lines[4]; place.address < start + 200; place.address += 20) {
            named += *name_at(place.module, place.address) != '\0';
            assert_true(th_lines_at(modules, place, lines, LENGTH(lines)) <= LENGTH(lines));
            assert_true(th_disassemble(th_module_code(modules, place.module), place.address, text,
                                       sizeof text) < 16);
        }
    }
    assert_true(named > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        symbols_test(prefers_the_public_one_of_several_names),
        symbols_test(names_the_c_library_and_the_vdso),
        symbols_test(stripped_code_has_extents_and_borrows_no_name),
        symbols_test(assembly_needs_no_sizes),
        symbols_test(names_linkage_stubs_of_x86_64),
        symbols_test(names_linkage_stubs_of_arm64),
        symbols_test(names_linkage_stubs_of_lld),
        symbols_test(demangles_as_cxxfilt_does),
        symbols_test(finds_only_the_matching_debug_file),
        symbols_test(finds_a_debug_file_in_the_users_folder),
        symbols_test(reads_packed_symbols),
        symbols_test(gives_the_build_id_and_asks_no_server),
        symbols_test(disassembles_as_objdump_does),
        symbols_test(disassembles_its_own_code),
        symbols_test(survives_damaged_files),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
