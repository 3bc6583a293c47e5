/* Names from /tmp/perf-PID.map. */
#include "support/shell.h"
#include "support/symbols.h"
#include "support/testing.h"

#include <sys/stat.h>
#include <unistd.h>

static char path[32];
static uint32_t module;

static int set_up(void **state) {
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    unlink(path);
    if (open_space(state) || th_space_map_text(space, "1000-9000 rwxp 00000000 00:00 0\n"))
        return -1;
    module = th_space_place(space, 0x1000).module;
    return 0;
}

static int tear_down(void **state) {
    unlink(path);
    return close_space(state);
}

static void later_lines_override_earlier_ones(void **state) {
    (void)state;
    write_text(path, "1000 100 old\n2000 10 JS:*solve app.js:3:1\n1040 20 new\n");
    assert_string_equal(name_at(module, 0x103f), "old");
    assert_string_equal(name_at(module, 0x1040), "new");
    assert_string_equal(name_at(module, 0x1060), "old");
    assert_string_equal(name_at(module, 0x2010), "");
    struct th_symbol symbol;
    assert_true(th_symbol_at(modules, th_space_place(space, 0x200f), &symbol));
    assert_string_equal(symbol.name, "JS:*solve app.js:3:1");
    assert_true(symbol.start == 0x2000 && symbol.bytes == 0x10);
    assert_null(th_module_warning(modules, module));
}

static void follows_a_file_that_is_being_written(void **state) {
    (void)state;
    assert_string_equal(name_at(module, 0x1000), "");
    write_text(path, "1000 10 one\n2000 10 tw");
    assert_string_equal(name_at(module, 0x1000), "one");
    write_text(path, "1000 10 one\n2000 10 two\n3000 1");
    assert_string_equal(name_at(module, 0x2000), "two");
    assert_string_equal(name_at(module, 0x3000), "");
}

static void takes_untidy_text_and_skips_the_rest(void **state) {
    (void)state;
    static const char text[] = "\xef\xbb\xbf"
                               "1000 10 marked\r\n\r\n"
                               "  0x00002A00\t0x10   spaced  out \r\n"
                               "nonsense\n3000 -1 negative\n3000 10\n3000 0 empty\n\0\0\n"
                               "3000 ffffffffffffffff wraps\n3000 fffffffffffffffff long\n"
                               "4000 10 %s%n\xff";
    write_file(path, text, sizeof text - 1);
    assert_string_equal(name_at(module, 0x1000), "marked");
    assert_string_equal(name_at(module, 0x2a00), "spaced  out");
    assert_string_equal(name_at(module, 0x3000), "");
    assert_string_equal(name_at(module, 0x4000), "%s%n\xff");
}

static void each_process_has_its_own(void **state) {
    (void)state;
    write_text(path, "1000 10 parent\n");
    struct th_space *child = th_space_fork(space, INT32_MAX);
    assert_string_equal(name_at(th_space_place(child, 0x1000).module, 0x1000), "");
    th_space_free(child);
}

static void refuses_a_pipe_and_a_huge_file(void **state) {
    (void)state;
    assert_int_equal(mkfifo(path, 0600), 0);
    assert_string_equal(name_at(module, 0x1000), "");
    unlink(path);
    write_text(path, "1000 10 one\n");
    assert_int_equal(truncate(path, 2L << 30), 0);
    assert_string_equal(name_at(module, 0x1000), "");
    assert_contains(th_module_warning(modules, module), "over 1 GiB");
}

static void only_root_trusts_another_users_file(void **state) {
    (void)state;
    write_text(path, "1000 10 one\n");
    if (chown(path, 1, 1) || chmod(path, 0644) || seteuid(2))
        skip_because("only root can act as two users");
    const char *name = name_at(module, 0x1000), *warning = th_module_warning(modules, module);
    assert_int_equal(seteuid(0), 0);
    assert_string_equal(name, "");
    assert_contains(warning, "another user");
    assert_int_equal(truncate(path, 11), 0);
    assert_string_equal(name_at(module, 0x1000), "one");
}

#define jit_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        jit_test(later_lines_override_earlier_ones),
        jit_test(follows_a_file_that_is_being_written),
        jit_test(takes_untidy_text_and_skips_the_rest),
        jit_test(each_process_has_its_own),
        jit_test(refuses_a_pipe_and_a_huge_file),
        jit_test(only_root_trusts_another_users_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
