#include "support/symbols.h"

#include "support/shell.h"
#include "support/testing.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct th_modules *modules;
struct th_space *space;

int open_space(void **state) {
    (void)state;
    modules = th_modules_new();
    space = th_space_new(modules, (struct th_owner){.pid = getpid()});
    return modules && space ? 0 : -1;
}

int close_space(void **state) {
    (void)state;
    th_space_free(space);
    th_modules_free(modules);
    return 0;
}

void need_tool(const char *trial, const char *reason) {
    if (shell("%s", trial).status != 0)
        skip_because(reason);
}

void need_compiler(void) {
    need_tool("command -v gcc && command -v g++ && command -v objdump",
              "there is no GCC or binutils here");
}

void write_text(const char *path, const char *text) {
    write_file(path, text, strlen(text));
}

void map_self(void) {
    char *maps = read_file("/proc/self/maps");
    assert_int_equal(th_space_map_text(space, maps), 0);
    free(maps);
}

struct th_area area_of(const char *path) {
    static char whole[PATH_MAX];
    static uint64_t start;
    struct stat status;
    assert_non_null(realpath(path, whole));
    assert_int_equal(stat(path, &status), 0);
    start += UINT64_C(1) << 32;
    return (struct th_area){
        .start = start, .end = start + (1 << 30), .inode = status.st_ino, .path = whole};
}

uint32_t module_of(const char *path) {
    struct th_area area = area_of(path);
    assert_int_equal(th_space_map(space, &area), 0);
    return th_space_place(space, area.start).module;
}

struct th_symbol symbol_by_nm(const char *path, const char *name) {
    const char *line = shell_expecting(0, "nm -P '%s' | grep '^%s '", path, name).out;
    char *rest;
    uint64_t start = strtoull(line + strlen(name) + strlen(" T "), &rest, 16);
    return (struct th_symbol){name, start, .bytes = strtoull(rest, NULL, 16)};
}

const char *name_at(uint32_t module, uint64_t address) {
    struct th_symbol symbol;
    bool is_named = th_symbol_at(modules, (struct th_place){module, address}, &symbol);
    assert_int_equal(is_named, symbol.name != NULL);
    return is_named ? symbol.name : "";
}
