/* Code whose file or perf map is hard to reach, or changes. Each test runs with perf_event and
 * with the translator. */
#include "support/profiling.h"
#include "support/symbols.h"
#include "support/tallies.h"
#include "support/translation.h"

#include <stdlib.h>
#include <unistd.h>

static const char *event;

static int by_kernel(void **state) {
    (void)state;
    event = "-e page-faults";
    return 0;
}

static int by_trace(void **state) {
    (void)state;
    event = "--translate always -e stores --period 1";
    return 0;
}

static int by_countdown(void **state) {
    (void)state;
    event = "--translate always -e instructions --period 1000";
    return 0;
}

static void prepare(void) {
    if (strstr(event, "--translate"))
        need_translated_commands();
    else
        need_sampling();
    need_compiler();
    shell_expecting(0, "test -e hidden || { c() { gcc -O1 -g " SOURCES "hidden_code.c \"$@\"; }; "
                       "c -o hidden && c -DWORK=new_work -o new && "
                       "c -DWORK=in_library -shared -fPIC -o kept.so; }");
}

/* `launcher` runs tallyho. The program prints the paths of its perf maps. */
static json_t *profile_under(const char *launcher, const char *command) {
    prepare();
    write_text("command", command);
    shell_expecting(0,
                    "cp kept.so library.so; cp hidden x; rm -f r.json; %s sh -c 'exec tallyho "
                    "profile %s -o r.json sh command 9</proc/$$/stat' >maps && xargs rm -f <maps",
                    launcher, event);
    return load_result("r.json");
}

static json_t *profile(const char *command) {
    return profile_under("", command);
}

static void assert_work(json_t *result, const char *function, double pages) {
    assert_between(samples_in(result, function), pages - 3, pages + 3);
}

static void assert_warning(json_t *result, const char *part) {
    char *warnings = json_dumps(at(result, "warnings"), 0);
    assert_contains(warnings ?: "", part);
    free(warnings);
}

static void assert_named(const char *command, const char *function) {
    json_t *result = profile(command);
    assert_work(result, function, 300);
    assert_true(number_atf(result, "profile/functions/%s/line", function) > 0);
}

TEST(a_deleted_program_keeps_its_names_and_lines) {
    assert_named("./x; rm x", "hot_work");
    assert_named("./x unlink", "hot_work");
    assert_named("./x memory", "hot_work");
    assert_named("objcopy --only-keep-debug x x.debug; strip x; "
                 "objcopy --add-gnu-debuglink=x.debug x; ./x; rm x x.debug",
                 "hot_work");
}

TEST(a_program_that_is_written_over_keeps_them) {
    json_t *result = profile("./x; cp new x; ./x; ./x; rm x; cp hidden x; ./x; : >x");
    assert_between(samples_in(result, "new_work"), 594, 606);
    assert_string_equal(shell("tallyho report -f folded r.json | awk '/^hot_work/ { n += $NF } "
                              "END { print (n >= 594 && n <= 606) }'")
                            .out,
                        "1\n");
}

/* Root gives up the privileges that lead to any mapping's file. */
TEST(a_library_that_is_deleted_at_once_keeps_its_names) {
    const char *plain = geteuid() == 0 ? "setpriv --bounding-set=-all --inh-caps=-all" : "";
    if (shell("%s true", plain).status != 0)
        skip_because("privileges cannot be dropped here");
    assert_work(profile_under(plain, "./x library file"), "in_library", 300);
    json_t *result = profile_under(plain, "./x library memory");
    assert_work(result, "in_library", 300);
    assert_true(number_at(result, "profile/functions/in_library/line") > 0);
}

#define OWN_NAMESPACES "unshare --map-root-user --mount "

static void need_namespaces(void) {
    need_tool("mkdir -p inside && " OWN_NAMESPACES "--pid --fork mount -t tmpfs none inside",
              "user namespaces are denied");
}

/* The root has no /proc, and a /tmp of its own. */
TEST(a_chroot_hides_no_names) {
    need_namespaces();
    need_tool("mkdir -p root/tmp; test -e root/x || gcc -O1 -g -static -o root/x " SOURCES
              "hidden_code.c",
              "there is no static C library");
    assert_named("PATH=$PATH:/usr/sbin " OWN_NAMESPACES "chroot root /x", "hot_work");
    assert_contains(text_at(load_result("r.json"), "profile/modules/x/path"), "/root/x");
    json_t *result =
        profile("PATH=$PATH:/usr/sbin " OWN_NAMESPACES "chroot root /x reuse >/dev/null");
    assert_work(result, "first", 300);
    assert_work(result, "other", 100);
}

/* Outside, another program is at the same path. */
TEST(a_container_hides_no_names) {
    need_namespaces();
    assert_named("cp new inside/x; " OWN_NAMESPACES
                 "sh -c 'mount -t tmpfs none inside; cp hidden inside/x; inside/x'",
                 "hot_work");
    json_t *result =
        profile(OWN_NAMESPACES "--pid --fork sh -c 'exec 8<x; "
                               "mount -t tmpfs none /tmp; /proc/self/fd/8 reuse' >/dev/null");
    assert_work(result, "first", 300);
    assert_work(result, "other", 100);
}

TEST(code_that_is_moved_in_place_keeps_its_names) {
    assert_named("./x move mmap", "hot_work");
    assert_named("./x move mremap", "hot_work");
    json_t *result = profile("./x move other");
    assert_null(at(result, "profile/functions/hot_work"));
    assert_true(number_at(result, "profile/modules/[anon]/samples") >= 297);
}

TEST(an_address_has_the_name_that_it_had_at_the_time) {
    static const char *const commands[] = {"./x reuse", "./x reuse afresh", "./x inherit",
                                           "./x twice"};
    for (size_t i = 0; i < LENGTH(commands); i++) {
        json_t *result = profile(commands[i]);
        assert_work(result, "first", 300);
        assert_work(result, "other", 100);
    }
}

TEST(names_that_cannot_be_had_get_a_remedy) {
    json_t *result = profile("MUCH=1 ./x reuse buffered");
    assert_null(at(result, "profile/functions/first"));
    assert_null(at(result, "profile/functions/other"));
    assert_warning(result, "write each line out before the code runs");
    assert_warning(profile("MUCH=1 ./x unnamed"), "--perf-basic-prof");
    shell_expecting(0, "strip -o bare hidden");
    assert_warning(profile("MUCH=1 ./bare"), "it is stripped");
}

#define BY(sampler, test)                                                                          \
    { #test " by the " #sampler, test, by_##sampler, NULL, NULL }
#define WITH_EACH_SAMPLER(test) BY(kernel, test), BY(trace, test)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_EACH_SAMPLER(a_deleted_program_keeps_its_names_and_lines),
        WITH_EACH_SAMPLER(a_program_that_is_written_over_keeps_them),
        WITH_EACH_SAMPLER(a_library_that_is_deleted_at_once_keeps_its_names),
        WITH_EACH_SAMPLER(a_chroot_hides_no_names),
        WITH_EACH_SAMPLER(a_container_hides_no_names),
        WITH_EACH_SAMPLER(code_that_is_moved_in_place_keeps_its_names),
        WITH_EACH_SAMPLER(an_address_has_the_name_that_it_had_at_the_time),
        BY(countdown, an_address_has_the_name_that_it_had_at_the_time),
        WITH_EACH_SAMPLER(names_that_cannot_be_had_get_a_remedy),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
