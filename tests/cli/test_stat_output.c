/* Where `tallyho stat -o` puts its result. */
#include "support/shell.h"
#include "support/testing.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static void check_refused(const char *launcher, const char *path, const char *cause) {
    struct outcome outcome = shell_expecting(125, "%s stat -o %s -- echo ran", launcher, path);
    assert_contains(outcome.err, cause);
    assert_string_equal(outcome.out, "");
}

static void an_unwritable_path_is_refused_before_the_run(void **state) {
    (void)state;
    shell_expecting(0, ": >file; ln -s loop loop; ln -s no/such dangling");
    check_refused("tallyho", "no/r.json", "No such file or directory");
    check_refused("tallyho", "dangling", "No such file or directory");
    check_refused("tallyho", "file/r.json", "Not a directory");
    check_refused("tallyho", ".", "folder");
    check_refused("tallyho", "new/", "folder");
    check_refused("tallyho", "''", "empty");
    check_refused("tallyho", "loop", "symbolic links");
    check_refused("tallyho", "$(printf %0300d 1)", "too long");
}

/* Root may write anywhere, so it borrows another identity, and a copy of tallyho for that. */
static const char *unprivileged_tallyho(void) {
    if (geteuid() != 0)
        return "tallyho";
    if (shell("setpriv --reuid 65534 true").status != 0)
        skip_because("root cannot become another user here");
    shell_expecting(0, "chmod 755 . && install -m 755 \"$(command -v tallyho)\" .");
    return "setpriv --reuid 65534 --regid 65534 --clear-groups ./tallyho";
}

static void permissions_are_checked_before_the_run(void **state) {
    (void)state;
    const char *tallyho = unprivileged_tallyho();
    shell_expecting(0, "mkdir -m 555 shut; mkdir -m 777 open; : >open/kept; chmod 444 open/kept");
    check_refused(tallyho, "shut/r.json", "Permission denied");
    check_refused(tallyho, "open/kept", "Permission denied");
}

static void a_file_that_cannot_be_replaced_is_refused(void **state) {
    (void)state;
    if (geteuid() != 0)
        skip_because("only root can make a file for another user");
    const char *tallyho = unprivileged_tallyho();
    shell_expecting(0, "mkdir -m 1777 sticky; : >sticky/roots; chmod 666 sticky/roots");
    check_refused(tallyho, "sticky/roots", "only its owner");
}

static void the_old_file_stays_until_the_new_one_is_whole(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0, "mkdir whole; cd whole; echo old >r.json; chmod 640 r.json; exec 7<r.json; "
           "tallyho stat -o r.json sh -c 'cat r.json; ls -A' && cat <&7 && ls -A");
    assert_string_equal(outcome.out, "old\nr.json\nold\nr.json\n");
    assert_int_equal(number_at(load_result("whole/r.json"), "tallyho"), 1);
    struct stat status;
    assert_int_equal(stat("whole/r.json", &status), 0);
    assert_int_equal(status.st_mode & 0777, 0640);
}

static void a_failed_save_keeps_the_old_file_and_shows_the_table(void **state) {
    (void)state;
    struct outcome outcome = shell_expecting(
        0,
        "mkdir small; cd small; echo old >r.json; "
        "(ulimit -f 1; tallyho stat -o r.json true; echo status $?) 2>&1 | cat; cat r.json; ls -A");
    assert_contains(outcome.out, "wall-time");
    assert_contains(outcome.out, "File too large\nstatus 125\nold\nr.json\n");
    assert_lacks(outcome.out, ".tallyho");
    assert_contains(shell_expecting(125, "tallyho stat -o /dev/full true").err, "No space left");
}

/* The file `full` may grow no more. A limit of 0 would kill ThreadSanitizer as it starts. */
#define AT_SIZE_LIMIT "head -c 1024 /dev/zero >full; ulimit -f 1; "

static void a_table_that_is_the_only_result_must_be_written(void **state) {
    (void)state;
    static const char *const jobs[] = {"stat true", "blas true", "bench --runs 1 true"};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        shell_expecting(125, "tallyho %s 2>/dev/full", jobs[i]);
        shell_expecting(125, "tallyho %s 2>&-", jobs[i]);
        shell_expecting(125, AT_SIZE_LIMIT "tallyho %s 2>>full", jobs[i]);
        shell_expecting(125, "rm -f gone; mkfifo gone; exec 7<>gone 2>gone 7<&-; tallyho %s",
                        jobs[i]);
    }
    shell_expecting(0, "tallyho stat -o saved.json true 2>/dev/full");
    assert_string_equal(text_at(load_result("saved.json"), "command/0"), "true");
}

static void whatever_is_printed_must_be_written(void **state) {
    (void)state;
    static const char *const jobs[] = {"--version", "stat --help", "report --help", "list --all"};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        assert_contains(shell_expecting(2, "tallyho %s >/dev/full", jobs[i]).err, "No space left");
        assert_contains(shell_expecting(2, "tallyho %s >&-", jobs[i]).err, "Bad file descriptor");
        assert_contains(
            shell("(" AT_SIZE_LIMIT "tallyho %s >>full; echo $?) 2>&1 | cat", jobs[i]).out,
            "File too large\n2\n");
    }
}

/* The reader comes only once the command has run. */
static void a_named_pipe_does_not_hold_the_command_up(void **state) {
    (void)state;
    static const char *const jobs[] = {"stat -o late touch ran", "blas -o late touch ran",
                                       "bench --runs 1 -o late 'touch ran'"};
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++) {
        shell_expecting(0,
                        "rm -f ran late; mkfifo late; tallyho %s & " AWAIT(
                            "[ -e ran ]") "cat late >late.json; wait $!",
                        jobs[i]);
        assert_int_equal(number_at(load_result("late.json"), "tallyho"), 1);
    }
}

/* As Node.js leaves a pipe that it has shared with us. This one is full to begin with. */
static void a_non_blocking_pipe_gets_everything(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_NONBLOCK), 0);
    size_t filled = 0;
    while (write(ends[1], "x", 1) == 1)
        filled++;
    assert_int_equal(fcntl(ends[0], F_SETFL, 0), 0);
    shell_expecting(0, "tallyho stat -o - true >&%d 2>shown & " AWAIT("grep -qs wall-time shown"),
                    ends[1]);
    close(ends[1]);
    shell_expecting(0, "tail -c +%zu <&%d >piped.json", filled + 1, ends[0]);
    close(ends[0]);
    assert_string_equal(text_at(load_result("piped.json"), "command/0"), "true");
}

static void a_link_is_followed_and_kept(void **state) {
    (void)state;
    shell_expecting(0, "mkdir links runs; ln -s ../runs/1.json links/latest; "
                       "tallyho stat -o links/latest true && test -L links/latest");
    assert_string_equal(text_at(load_result("runs/1.json"), "command/0"), "true");
}

static void streams_and_pipes_are_written_in_place(void **state) {
    (void)state;
    static const char start[] = "first\n{\n  \"tallyho\": 1,";
    static const char *const lines[] = {
        "tallyho stat -o - echo first", "tallyho stat -o /dev/stdout echo first",
        "tallyho stat -o /dev/stdout echo first | cat",
        "echo first; mkfifo pipe; cat pipe & tallyho stat -o pipe true; wait; test -p pipe"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_int_equal(strncmp(shell_expecting(0, "%s", lines[i]).out, start, strlen(start)), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_unwritable_path_is_refused_before_the_run),
        cmocka_unit_test(permissions_are_checked_before_the_run),
        cmocka_unit_test(a_file_that_cannot_be_replaced_is_refused),
        cmocka_unit_test(the_old_file_stays_until_the_new_one_is_whole),
        cmocka_unit_test(a_failed_save_keeps_the_old_file_and_shows_the_table),
        cmocka_unit_test(a_table_that_is_the_only_result_must_be_written),
        cmocka_unit_test(whatever_is_printed_must_be_written),
        cmocka_unit_test(a_named_pipe_does_not_hold_the_command_up),
        cmocka_unit_test(a_non_blocking_pipe_gets_everything),
        cmocka_unit_test(a_link_is_followed_and_kept),
        cmocka_unit_test(streams_and_pipes_are_written_in_place),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
