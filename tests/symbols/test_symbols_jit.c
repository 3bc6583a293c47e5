/* Names from /tmp/perf-PID.map. */
#include "machine/clock.h"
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

static uint64_t now_ns(void) {
    return th_system_ns(CLOCK_MONOTONIC);
}

static const char *name_in(struct th_space *in, uint64_t time_ns, uint64_t address) {
    th_space_set_time(in, time_ns);
    return name_at(th_space_place(in, address).module, address);
}

static void append(const char *text) {
    FILE *file = fopen(path, "a");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

/* Returns a time at which the file had been seen with the line. */
static uint64_t add_line(const char *line) {
    th_space_watch(space);
    append(line);
    th_space_watch(space);
    uint64_t time_ns = now_ns();
    th_space_watch(space);
    return time_ns;
}

static void a_child_has_only_what_was_named_before_the_fork(void **state) {
    (void)state;
    uint64_t forked_ns = add_line("1000 10 parent\n");
    struct th_space *child = th_space_fork(space, INT32_MAX, forked_ns);
    struct th_space *stranger = th_space_new(modules, (struct th_owner){.pid = INT32_MAX});
    assert_int_equal(th_space_map_text(stranger, "1000-9000 rwxp 00000000 00:00 0\n"), 0);
    add_line("1000 10 again\n2000 10 later\n");
    assert_string_equal(name_in(child, now_ns(), 0x1000), "parent");
    assert_string_equal(name_in(child, now_ns(), 0x2000), "");
    assert_string_equal(name_in(stranger, now_ns(), 0x1000), "");
    th_space_free(child);
    th_space_free(stranger);
}

static void a_sample_between_two_looks_has_a_name_only_if_they_agree(void **state) {
    (void)state;
    uint64_t before_ns = add_line("1000 100 old\n"), between_ns = now_ns();
    append("1040 10 new\n");
    uint64_t after_ns = add_line("2000 10 late\n");
    assert_string_equal(name_in(space, before_ns, 0x1040), "old");
    assert_string_equal(name_in(space, between_ns, 0x1040), "");
    assert_string_equal(name_in(space, between_ns, 0x1050), "old");
    assert_string_equal(name_in(space, after_ns, 0x1040), "new");
    assert_string_equal(name_in(space, before_ns, 0x2000), "late");
}

/* The second name may have been in the compiler's buffer at the time. */
static void a_buffered_file_does_not_tell_when(void **state) {
    (void)state;
    char lines[4097];
    snprintf(lines, sizeof lines, "1000 10 old\n%*s", 4096 - 12, "");
    uint64_t time_ns = add_line(lines);
    add_line("\n1000 10 new\n");
    assert_string_equal(name_in(space, time_ns, 0x1000), "");
}

static void a_file_from_before_the_process_is_not_its_own(void **state) {
    (void)state;
    write_text(path, "1000 10 stale\n");
    usleep(40000); /* files' times go by ticks */
    struct th_space *later =
        th_space_new(modules, (struct th_owner){getpid(), .born_ns = now_ns()});
    assert_int_equal(th_space_map_text(later, "1000-9000 rwxp 00000000 00:00 0\n"), 0);
    assert_string_equal(name_in(later, now_ns(), 0x1000), "");
    th_space_free(later);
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
        jit_test(a_child_has_only_what_was_named_before_the_fork),
        jit_test(a_sample_between_two_looks_has_a_name_only_if_they_agree),
        jit_test(a_buffered_file_does_not_tell_when),
        jit_test(a_file_from_before_the_process_is_not_its_own),
        jit_test(refuses_a_pipe_and_a_huge_file),
        jit_test(only_root_trusts_another_users_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
