/* Translations that are kept between runs. The scenes are in programs/kept_scenes.c.
 *
 * For a longer run, give a factor as the argument. */
#include "support/seccomp.h"
#include "support/sets.h"
#include "support/tallies.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define KEPT "tallyho/translations"
#define RUN TIMED COUNTED
#define WHOLE RUN "kept_scenes whole"

enum { STEPS = 4000, STEP_BYTES = 32, CODE_BYTES = STEPS * STEP_BYTES };

/* Writes over the file in place, with a function that has so many steps, each of `additions`:
 *
 *     addsd xmm0, xmm0        ; or a nop
 *     add eax, ADDITIONS
 *     test edi, edi
 *     jz (the next step)      ; half way, with a ret after it
 */
static void write_code(size_t steps, int additions) {
    static const uint8_t add[] = {0xf2, 0x0f, 0x58, 0xc0}, clear[] = {0x31, 0xc0};
    static uint8_t code[CODE_BYTES];
    memset(code, 0x90, sizeof code);
    memcpy(code, clear, sizeof clear);
    for (size_t i = 0; i < steps; i++) {
        uint8_t *at = code + i * STEP_BYTES + sizeof clear;
        const uint8_t rest[] = {0x83, 0xc0, (uint8_t)additions,          0x85, 0xff,
                                0x74, 1,    i == steps / 2 ? 0xc3 : 0x90};
        for (int j = 0; j < additions; j++)
            memcpy(at + (size_t)j * sizeof add, add, sizeof add);
        memcpy(at + 4 * sizeof add, rest, sizeof rest);
    }
    code[steps * STEP_BYTES - 1] = 0xc3;
    int file = open("code", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    assert_int_equal(write(file, code, steps * STEP_BYTES), steps * STEP_BYTES);
    assert_int_equal(ftruncate(file, (off_t)(steps * STEP_BYTES)), 0);
    assert_int_equal(futimens(file, (const struct timespec[]){{1, 0}, {1, 0}}), 0);
    close(file);
}

static void start_cold(void) {
    static bool can_translate;
    if (!can_translate)
        need_translated_commands();
    can_translate = true;
    if (access("/proc/self/io", R_OK) != 0)
        skip_because("this kernel does not count what a process reads");
    shell_expecting(0, "chmod -fR u+rwx tallyho; rm -rf tallyho");
    write_code(STEPS, 1);
}

static long bytes_in(const char *folder) {
    return strtol(shell("cat %s/* | wc -c", folder).out, NULL, 10);
}

static long bytes_read_by(const char *before) {
    struct outcome outcome = shell_expecting(0, "%s " RUN "kept_scenes reads", before);
    assert_tally_of(outcome);
    return strtol(strstr(outcome.err, "read ") + strlen("read "), NULL, 10);
}

/* What is kept of the code has the code in it. */
static bool is_warm(const char *before) {
    return bytes_read_by(before) > 2 * CODE_BYTES;
}

static void assert_warms_up(void) {
    assert_tallied(WHOLE);
    assert_tallied(WHOLE);
    assert_true(is_warm(""));
}

TEST(a_second_run_loads_and_adds_nothing) {
    start_cold();
    assert_false(is_warm(""));
    long bytes = bytes_in(KEPT);
    assert_true(bytes_read_by("") >= bytes);
    assert_int_equal(bytes_in(KEPT), bytes);
    assert_string_equal(shell("stat -c %%a " KEPT " " KEPT "/* | uniq").out, "700\n600\n");
}

TEST(a_run_that_gets_further_adds_the_rest) {
    start_cold();
    assert_tallied(RUN "kept_scenes half");
    long half = bytes_in(KEPT);
    assert_tallied(WHOLE);
    long whole = bytes_in(KEPT);
    assert_true(whole > half + CODE_BYTES / 2);
    assert_tallied(WHOLE);
    assert_tallied(RUN "kept_scenes half");
    assert_int_equal(bytes_in(KEPT), whole);
}

/* Each list of events needs other code. */
TEST(counts_are_those_without_it) {
    static const char *const lists[][2] = {{"instructions", "branches-taken"},
                                           {"load-bytes", "stores"}};
    start_cold();
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++) {
        double without[2], faults_without = 0;
        for (int run = 0; run < 3; run++) {
            shell_expecting(0,
                            "TALLYHO_TRANSLATION_CACHE=%s tallyho stat -e %s,%s,page-faults"
                            " --translate always --repeatable=v2 -o r.json -- kept_scenes whole",
                            run ? "64M" : "off", lists[i][0], lists[i][1]);
            for (size_t event = 0; event < 2; event++) {
                without[event] = run ? without[event] : count_of(lists[i][event]);
                assert_near(count_of(lists[i][event]), without[event], 0);
            }
            double faults = number_at(load_result("r.json"), "counts/page-faults/value");
            faults_without = run ? faults_without : faults;
            assert_near(faults, faults_without, 0.15);
        }
    }
}

TEST(other_contents_are_noticed) {
    start_cold();
    assert_tallied(WHOLE);
    write_code(STEPS, 3);
    assert_tallied(WHOLE);
    assert_near(count_of("flops"), 3 * STEPS, 0);
    assert_true(is_warm(""));
    assert_string_equal(last_line(shell_expecting(0, RUN "kept_scenes patch").out), "0\n");
    assert_near(count_of("flops"), 0, 0);
    assert_warms_up();
    write_code(STEPS / 100, 3); /* what was kept now reaches beyond the file */
    assert_tallied(WHOLE);
}

/* The first run keeps a block that has the function's body in it. */
TEST(a_function_can_be_excluded_later) {
    start_cold();
    shell_expecting(0, RUN "kept_scenes leaf");
    assert_near(count_of("flops"), STEPS + 1, 0);
    assert_tallied(RUN "kept_scenes exclude");
}

TEST(an_rdpmc_that_has_faulted_can_work_later) {
    start_cold();
    for (int run = 0; run < 2; run++)
        shell_expecting(0, TIMED "tallyho pmu --translate always -- kept_scenes probe");
}

/* In the copy each build id is another, and so is that of its engine. */
static void write_other_build(void) {
    static const char note[] = "\4\0\0\0\24\0\0\0\3\0\0\0GNU";
    struct stat status;
    shell_expecting(0, "mkdir -p other-build && cp \"$(command -v tallyho)\" other-build");
    int file = open("other-build/tallyho", O_RDWR | O_CLOEXEC);
    assert_int_equal(fstat(file, &status), 0);
    size_t bytes = (size_t)status.st_size;
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    assert_true(start != MAP_FAILED);
    for (char *at = start; (at = memmem(at, bytes - (size_t)(at - start), note, sizeof note)); at++)
        at[sizeof note] ^= 1;
    munmap(start, bytes);
    close(file);
}

TEST(each_build_and_decoder_has_its_own) {
    static const char *const others[] = {"PATH=$PWD/other-build:$PATH",
                                         "LD_LIBRARY_PATH=$PWD/other-zydis:$LD_LIBRARY_PATH"};
    start_cold();
    write_other_build();
    shell_expecting(0, "mkdir -p other-zydis && LD_DEBUG=libs " COUNTED "true 2>&1 | "
                       "sed -n 's/.*calling init: \\(.*libZydis.*\\)/\\1/p' | "
                       "xargs cp -t other-zydis");
    assert_warms_up();
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        assert_false(is_warm(others[i]));
        assert_true(is_warm(others[i]));
    }
    assert_true(is_warm(""));
}

/* A fifth of the damage is to the index, or soon after it. */
static void damage(const char *path, unsigned short *seed, bool cuts) {
    struct stat status;
    uint8_t byte = 0;
    int file = open(path, O_RDWR | O_CLOEXEC);
    assert_int_equal(fstat(file, &status), 0);
    off_t place = nrand48(seed) % (nrand48(seed) % 5 ? status.st_size : 96);
    if (cuts) {
        assert_int_equal(ftruncate(file, place), 0);
    } else {
        assert_int_equal(pread(file, &byte, 1, place), 1);
        byte ^= (uint8_t)(1 << nrand48(seed) % 8);
        assert_int_equal(pwrite(file, &byte, 1, place), 1);
    }
    close(file);
}

TEST(damage_only_costs_time) {
    start_cold();
    assert_tallied(WHOLE);
    double instructions = count_of("instructions");
    shell_expecting(0, "rm -rf sound && cp -a " KEPT " sound");
    unsigned short seed[3] = {1};
    for (int round = 0; round < 8 * length_factor; round++) {
        glob_t files;
        shell_expecting(0, "cp -a sound/* " KEPT);
        assert_int_equal(glob(KEPT "/*", 0, NULL, &files), 0);
        for (size_t i = 0; i < files.gl_pathc; i++)
            damage(files.gl_pathv[i], seed, round % 4 == 0);
        globfree(&files);
        assert_tallied(WHOLE);
        assert_near(count_of("instructions"), instructions, 0.01); /* its addresses vary */
    }
    assert_warms_up();
}

/* A writer that is killed leaves an empty file, or records that the index does not lead to. */
TEST(runs_may_overlap_and_be_killed) {
    for (int round = 0; round < length_factor; round++) {
        start_cold();
        shell_expecting(0,
                        "for i in 1 2 3 4; do { " WHOLE " | tail -1 > out$i; } & "
                        "timeout -s KILL 0.0$i%d " COUNTED "kept_scenes half & done; wait",
                        round % 10);
        assert_string_equal(shell("cat out? | uniq -c | xargs").out, "4 4000\n");
        assert_warms_up();
    }
    shell_expecting(0, "for f in " KEPT "/*; do echo waste >> $f; done");
    assert_true(is_warm(""));
    shell_expecting(0, "truncate -s 0 " KEPT "/*");
    assert_warms_up();
}

TEST(a_full_disk_is_no_error) {
    start_cold();
    if (shell("mkdir -p small && unshare -rm mount -t tmpfs none small").status != 0)
        skip_because("this user cannot mount a file system");
    assert_tallied("XDG_CACHE_HOME=$PWD/small unshare -rm sh -c 'mount -t tmpfs -o size=400k none "
                   "small && " WHOLE " && " WHOLE "'");
    /* Its last eighth is left to the program. */
    shell_expecting(
        0, "XDG_CACHE_HOME=$PWD/small unshare -rm sh -c 'mount -t tmpfs -o size=2m none "
           "small && fallocate -l 1792K small/old && " WHOLE " && fallocate -l 256K small/new'");
}

TEST(the_least_recently_used_go_first) {
    start_cold();
    assert_tallied(WHOLE);
    long bytes = bytes_in(KEPT);
    shell_expecting(
        0, "cd " KEPT " && touch -d '3 days ago' * && truncate -s 20M 000000000000000a "
           "000000000000000b && touch -d '2 days ago' *00000a && touch -d yesterday *00000b");
    shell_expecting(0, "TALLYHO_TRANSLATION_CACHE=40M " RUN "sh -c 'kept_scenes whole'");
    assert_string_equal(shell("ls " KEPT " | grep ^0000000").out, "000000000000000b\n");
    assert_between(bytes_in(KEPT), bytes + (20 << 20), 40 << 20);
    assert_true(is_warm(""));

    start_cold();
    assert_tallied("TALLYHO_TRANSLATION_CACHE=1M " RUN "sh -c 'ls /; date; kept_scenes whole'");
    assert_between(bytes_in(KEPT), 1, 1 << 20);
}

TEST(it_can_be_turned_off_or_have_no_home) {
    start_cold();
    assert_tallied("TALLYHO_TRANSLATION_CACHE=off " WHOLE);
    assert_tallied("TALLYHO_TRANSLATION_CACHE=' Off\r' " WHOLE);
    assert_tallied("TALLYHO_TRANSLATION_CACHE=0 " WHOLE);
    assert_tallied("XDG_CACHE_HOME= HOME= " WHOLE);
    assert_tallied("XDG_CACHE_HOME= HOME=$PWD/absent " WHOLE);
    assert_tallied("XDG_CACHE_HOME=/dev/null/x " WHOLE);
    shell_expecting(0, "[ ! -e tallyho ] && [ ! -e absent ]");
    assert_tallied("mkdir -m 500 tallyho && " WHOLE);
    assert_tallied("mkdir home && XDG_CACHE_HOME= HOME=$PWD/home " WHOLE);
    assert_true(is_warm("XDG_CACHE_HOME=$PWD/home/.cache"));
    assert_false(is_warm("XDG_CACHE_HOME=$PWD/home/.cache TALLYHO_TRANSLATION_CACHE=off"));
    assert_contains(shell_expecting(125, "TALLYHO_TRANSLATION_CACHE=12 " WHOLE).err,
                    "TALLYHO_TRANSLATION_CACHE must be");
}

TEST(only_what_is_private_is_used) {
    start_cold();
    assert_warms_up();
    assert_false(is_warm("chmod g+w " KEPT " &&"));
    assert_true(is_warm("chmod g-w " KEPT " &&"));
    assert_false(is_warm("chmod o+w " KEPT "/* &&"));
    assert_true(is_warm(""));
    assert_false(is_warm("mv " KEPT " real && ln -s ../real " KEPT " &&"));
    long bytes = bytes_in("real");
    assert_false(is_warm("rm " KEPT " && mkdir -m 700 " KEPT " && ln -s $PWD/real/* " KEPT " &&"));
    assert_int_equal(bytes_in("real"), bytes);
    assert_false(is_warm("for f in " KEPT "/*; do rm $f && mkfifo -m 600 $f; done;"));
}

TEST(another_user_or_root_has_no_part_in_it) {
    start_cold();
    if (shell("setpriv --reuid 65534 true && chroot / true").status != 0)
        skip_because("it needs root");
    assert_tallied(RUN "kept_scenes setuid");
    assert_tallied("mkdir -pm 700 root$PWD/" KEPT " && " RUN "kept_scenes chroot");
    assert_string_equal(shell("find root " KEPT " -type f").out, "");
    assert_warms_up();
    assert_false(is_warm("chown 65534 " KEPT "/* &&"));
    assert_false(is_warm("chown 65534 " KEPT " &&"));
    assert_tallied("rm -r tallyho && ln -s root tallyho && chown -h 65534 tallyho && " WHOLE);
    shell_expecting(0, "[ ! -e root/translations ]");
}

/* Each is tried cold, and then with whatever that has kept. */
TEST(the_program_does_not_notice) {
    static const char *const commands[] = {
        "prlimit --fsize=2000 sh -c 'exec kept_scenes whole'",
        "prlimit --nofile=4 kept_scenes whole",
        "prlimit --as=300000000 kept_scenes whole",
        "env HOME=$PWD/other XDG_CACHE_HOME=$PWD/other kept_scenes whole",
        "kept_scenes filter",
        "sh -c 'umask 777; exec kept_scenes whole'",
    };
    need_seccomp();
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        start_cold();
        char *native = strdup(shell_expecting(0, "%s", commands[i]).out);
        for (int run = 0; run < 2; run++) {
            struct outcome outcome = shell_expecting(0, RUN "%s", commands[i]);
            assert_string_equal(outcome.out, native);
            assert_tally_of(outcome);
        }
        free(native);
    }
    assert_string_equal(shell("stat -c %%a " KEPT "/* | uniq; ls -d other").out, "600\n");
    assert_true(is_warm(""));
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_run_loads_and_adds_nothing),
        cmocka_unit_test(a_run_that_gets_further_adds_the_rest),
        cmocka_unit_test(counts_are_those_without_it),
        cmocka_unit_test(other_contents_are_noticed),
        cmocka_unit_test(a_function_can_be_excluded_later),
        cmocka_unit_test(an_rdpmc_that_has_faulted_can_work_later),
        cmocka_unit_test(each_build_and_decoder_has_its_own),
        cmocka_unit_test(damage_only_costs_time),
        cmocka_unit_test(runs_may_overlap_and_be_killed),
        cmocka_unit_test(a_full_disk_is_no_error),
        cmocka_unit_test(the_least_recently_used_go_first),
        cmocka_unit_test(it_can_be_turned_off_or_have_no_home),
        cmocka_unit_test(only_what_is_private_is_used),
        cmocka_unit_test(another_user_or_root_has_no_part_in_it),
        cmocka_unit_test(the_program_does_not_notice),
    };
    read_length_factor(argc, argv);
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
