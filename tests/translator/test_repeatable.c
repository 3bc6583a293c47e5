/* `--repeatable`: what a program sees, that it is the same each time, and that it still works. */
#include "support/retry.h"
#include "support/tallies.h"

#ifdef __x86_64__
#define REPEATABLE "tallyho stat --repeatable -e instructions -o r.json "
#define AT_V2 "tallyho stat --repeatable=v2 -e instructions -o r.json "
#define ELSEWHERE "a/folder/with/a/much/longer/name/than/the/first"

static void need_fixed_machine(void) {
    need_translated_commands();
    struct outcome outcome = shell(REPEATABLE "-- true");
    if (outcome.status != 0)
        skip_for_known_cause(outcome.err, "is not x86-64-v3");
    if (strstr(outcome.err, "could not all be fixed"))
        skip_because("this kernel cannot be told of a new stack");
    shell_expecting(0, "[ -e fixed ] || { gcc -O1 -D_GNU_SOURCE -pthread -o fixed " SOURCES
                       "fixed.c && "
                       "cp " SOURCES "steady.* . && mkdir -p " ELSEWHERE " && "
                       "cp fixed steady.* " ELSEWHERE "; }");
}

static const char *output_of(const char *options_and_command) {
    return shell_expecting(0, TIMED REPEATABLE "%s", options_and_command).out;
}

/* The second run is in another folder and environment, and on one CPU. */
static void assert_repeats(const char *wrapper, const char *command, double tolerance) {
    char *first = strdup(shell_expecting(0, TIMED REPEATABLE "-- %s", command).out);
    double count = count_of("instructions");
    const char *second =
        shell_expecting(
            0,
            "top=$PWD; cd " ELSEWHERE "; export LONG=$(seq 500) LANG=POSIX; " TIMED
            "taskset -c $(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status) "
            "%s " REPEATABLE "-- %s && mv r.json \"$top\"",
            wrapper, command)
            .out;
    assert_near(count_of("instructions"), count, tolerance);
    if (tolerance == 0)
        assert_string_equal(second, first);
    free(first);
}

TEST(a_c_program_sees_the_same_and_counts_the_same) {
    need_fixed_machine();
    assert_repeats("", "./fixed all", 0);
    assert_repeats("sh -c 'trap \"\" INT PIPE; sleep 1; exec \"$@\"' -", "./fixed all", 0);
    assert_repeats("", "sh -c './fixed all; ./fixed random'", 0.001);
}

TEST(so_it_does_where_randomisation_cannot_be_turned_off) {
    need_fixed_machine();
    assert_repeats("./fixed in-container", "./fixed all", 0);
}

TEST(and_in_every_way_of_counting) {
    need_fixed_machine();
    char *first = strdup(output_of("-- ./fixed all"));
    double count = count_of("instructions");
    assert_string_equal(output_of("-e l2-misses,loads,branch-misses -- ./fixed all"), first);
    assert_near(count_of("instructions"), count, 0);
    assert_string_equal(text_at(load_result("r.json"), "cache_model/geometry"),
                        "l1d=32K/8,l1i=32K/8,l2=1M/16,llc=32M/16,dtlb=2048/8");
    assert_string_equal(shell_expecting(0, "tallyho profile --repeatable -- ./fixed all").out,
                        first);
    assert_string_equal(
        shell_expecting(0, "tallyho profile --exact --repeatable -o r.json -- ./fixed all").out,
        first);
    assert_near(count_of("instructions"), count, 0);
    shell_expecting(0, "tallyho bench --repeatable -r 1 -w 0 -o b.json './fixed random'");
    assert_string_equal(text_at(load_result("b.json"), "repeatable/cpu"), "x86-64-v3");
    free(first);
}

static double modelled_cycles(const char *wrapper) {
    shell_expecting(0, "%s " REPEATABLE "-e cycles-modelled -- ./fixed all", wrapper);
    return number_at(load_result("r.json"), "counts/cycles-modelled/value");
}

TEST(modelled_cycles_repeat_too) {
    need_fixed_machine();
    double cycles = modelled_cycles("");
    assert_true(cycles > count_of("instructions") / 8);
    assert_near(modelled_cycles("TALLYHO_CORE=zen2 LONG=$(seq 99) ./fixed in-container"), cycles,
                0);
}

TEST(the_cpu_has_its_level_and_no_more) {
    need_fixed_machine();
    assert_string_equal(
        output_of("-- ./fixed cpu"),
        "tallyho x86-64-v3 CPU @ 2.00GHz; sse4.2 1, avx2 1, avx512f 0, aes 0; xcr0 7; "
        "cpus 1 1, on 0; l2 1048576; memory 8589934592\n");
    assert_contains(shell_expecting(0, AT_V2 "-- ./fixed cpu").out, "sse4.2 1, avx2 0, avx512f 0");
    output_of("-- ./fixed xsave");
    struct outcome outcome = shell("tallyho stat --repeatable=x86-64-v4 -- ./fixed cpu");
    if (__builtin_cpu_supports("avx512vl")) {
        assert_contains(outcome.out, "avx2 1, avx512f 1, aes 0; xcr0 e7");
        shell_expecting(0, "tallyho stat --repeatable=v4 -- ./fixed xsave");
    } else {
        assert_int_equal(outcome.status, 125);
        assert_contains(outcome.err,
                        "is not x86-64-v4, since it lacks avx512f; use --repeatable=v3");
    }
}

TEST(proc_and_sys_agree_with_it) {
    need_fixed_machine();
    assert_string_equal(
        output_of("-- sh -c 'grep -c ^processor /proc/cpuinfo; grep -c avx512 /proc//cpuinfo; "
                  "cd /proc; head -1 meminfo; grep allowed_list /proc/self/status | head -1; "
                  "cd /sys/devices/system; ls cpu/cpu0/cache; cat cpu/online; "
                  "test -e cpu/cpu2 || echo none'"),
        "1\n0\nMemTotal:        8388608 kB\nCpus_allowed_list:\t0\nindex0\nindex1\nindex2\nindex3\n"
        "0\nnone\n");
    const char *folder = output_of("-- sh -c 'cd /sys/devices/system/cpu; pwd -P'");
    assert_contains(folder, "/tallyho-");
    shell_expecting(1, "test -e %.*s", (int)(strstr(folder, "/sys/") - folder), folder);
}

#define SAY_FOLDER "cd /sys/devices/system/cpu; folder=$(pwd -P); echo ${folder%%%%/sys/*}"

/* The command kills its whole group: tallyho, the injector and itself. */
TEST(the_files_of_a_killed_run_are_swept_and_no_others) {
    need_fixed_machine();
    shell_expecting(0, "setsid -fw " REPEATABLE "-- sh -c '" SAY_FOLDER "; kill -KILL 0' >dead; "
                       "grep /tallyho- dead");
    shell_expecting(
        0, "mine=$(mktemp -d \"$(dirname $(cat dead))/tallyho-XXXXXX\"); "
           "chmod 755 $mine; " AWAIT(REPEATABLE "-- true; [ ! -e $(cat dead) ]") "rmdir $mine");
    shell_expecting(0, "mkfifo asks answers; " TIMED REPEATABLE
                       "-- sh -c 'echo >asks; read line <answers; " SAY_FOLDER "' >live & "
                       "read line <asks; " REPEATABLE "-- true; echo >answers; "
                       "wait $! && grep /tallyho- live && rm dead live asks answers");
}

TEST(folders_are_listed_in_order_and_can_be_sought_in) {
    need_fixed_machine();
    shell_expecting(0, "mkdir listed; cd listed; touch b 10 a 9 .c");
    assert_string_equal(output_of("-- ls -f listed"), ".\n..\n9\na\nb\n.c\n10\n");
    assert_string_equal(output_of("-- ./fixed seek"), "7\n");
    shell_expecting(0, "cd listed; touch $(seq 11 2010)");
    assert_string_equal(output_of("-- ./fixed seek"), "2007\n");
    output_of("-- rm -r listed");
}

TEST(processes_and_threads_get_different_random_bytes) {
    need_fixed_machine();
    assert_string_equal(
        output_of("-- sh -c 'for i in 1 2 3 4; do mktemp -u & done | sort -u | wc -l'"), "4\n");
    char *first = strdup(output_of("-- ./fixed threads"));
    assert_true(json_is_true(at(load_result("r.json"), "repeatable/threads")));
    struct outcome second = shell_expecting(0, REPEATABLE "-- ./fixed threads");
    assert_string_equal(second.out, first);
    assert_contains(second.err, "keys made in this run are not secret");
    assert_contains(second.err, "ran threads");
    free(first);
    shell_expecting(0,
                    "for i in 1 2; do " REPEATABLE "-- od -N16 </dev/urandom >$i; done; cmp 1 2");
    shell_expecting(0, "for i in 1 2; do " REPEATABLE
                       "-- env -C /dev od -N16 urandom >$i; done; cmp 1 2");
    shell_expecting(1, "for i in 1 2; do tallyho stat -- od -N16 /dev/urandom >$i; done; cmp 1 2");
}

TEST(waits_take_real_time_and_show_on_the_clock) {
    need_fixed_machine();
    output_of("-- ./fixed waits");
    output_of("-- ./fixed signals");
    shell_expecting(124, REPEATABLE "-- timeout 0.1 sleep 100");
}

TEST(the_clock_keeps_up_with_files_and_peers) {
    need_fixed_machine();
    shell_expecting(0, TIMED "tallyho stat --repeatable -- ./fixed peer & " TIMED REPEATABLE
                             "-- ./fixed files && wait $!");
    assert_string_equal(output_of("--date 2031-02-03 -- date +%FT%T"), "2031-02-03T00:00:00\n");
}

TEST(memory_and_bad_pointers_work_as_ever) {
    need_fixed_machine();
    output_of("-- ./fixed memory");
    output_of("-- ./fixed pointers");
    assert_contains(output_of("-- cat /proc/self/cmdline"), "cat");
    assert_string_equal(output_of("-- sh -c 'echo $#' $(seq 20000)"), "19999\n");
}

TEST(the_environment_is_minimal_but_for_env) {
    need_fixed_machine();
    assert_string_equal(
        shell_expecting(0, "TOKEN=hunter2 OTHER=1 " REPEATABLE
                           "--env TOKEN --env 'A=b c' --env UNSET --env TZ=CET -- /usr/bin/env")
            .out,
        "A=b c\nLANG=C.UTF-8\nPATH=/usr/local/bin:/usr/bin:/bin\nTOKEN=hunter2\nTZ=CET\n");
    assert_string_equal(text_at(load_result("r.json"), "settings/A/value"), "b c");
    shell_expecting(1, "grep hunter2 r.json");
    assert_string_equal(shell_expecting(0, "B=2 tallyho stat --env A=1 -- sh -c 'echo $A$B'").out,
                        "12\n");
    shell_expecting(0, "mkdir bin; cp /usr/bin/printenv bin/shows; PATH=$PWD/bin:$PATH; " REPEATABLE
                       "-- shows PATH | grep -x \"$PWD/bin:/usr/local/bin:/usr/bin:/bin\"");
    assert_contains(shell_expecting(127, REPEATABLE "-- sh -c tallyho-is-not-here").err,
                    "--env PATH");
}

TEST(what_cannot_be_repeated_is_refused) {
    static const char *const cases[][2] = {
        {"stat --repeatable=v9 true", "v2"},
        {"stat --repeatable -p 1", "running process"},
        {"stat --translate never --repeatable true", "--translate never"},
        {"stat --repeatable --aslr on true", "--aslr on"},
        {"stat --repeatable -e cpu-time true", "such as instructions"},
        {"profile --repeatable -e page-faults true", ""},
        {"bench --repeatable -e page-faults true", "such as instructions"},
        {"stat --date 2025-01-01 true", "needs --repeatable"},
        {"stat --repeatable --date 2025-02-30 true", "2025-02-30"},
        {"stat --env A,B true", "repeat it"}};
    need_fixed_machine();
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(shell_expecting(125, "tallyho %s", cases[i][0]).err, cases[i][1]);
}

TEST(diff_names_what_else_has_changed) {
    need_fixed_machine();
    shell_expecting(0, "echo 'int f(void) { return 1; }' >f.c; for id in aa11 bb22; do mkdir $id; "
                       "gcc -shared -Wl,--build-id=0x$id$id -o $id/libf.so.1 f.c; done");
    shell_expecting(0, REPEATABLE "--env LD_PRELOAD=aa11/libf.so.1 -- true; cp r.json old.json");
    assert_lacks(shell_expecting(0, "tallyho diff old.json r.json").out, "differ");
    shell_expecting(0, AT_V2 "--env LD_PRELOAD=bb22/libf.so.1 "
                             "--env GLIBC_TUNABLES=glibc.malloc.check=0 -- true");
    const char *notes =
        squeezed(shell_expecting(0, "tallyho diff old.json r.json | tr -d '\\n'").out);
    assert_contains(notes, "the fixed machines differ: x86-64-v3");
    assert_contains(notes, "GLIBC_TUNABLES differs: not set in the old result");
    assert_contains(notes, "libf.so.1 (build id aa11aa11, now bb22bb22)");
    assert_lacks(notes, "libc.so");
    shell_expecting(0, "tallyho stat --translate always -o r.json -- true");
    assert_contains(shell_expecting(0, "tallyho diff old.json r.json").out,
                    "only the old result is");
}

static void assert_runtime_repeats(const char *program, const char *script, double tolerance) {
    char command[128];
    need_plain_stage();
    need_fixed_machine();
    if (shell("command -v %s", program).status != 0)
        skip_because("the runtime is not installed");
    snprintf(command, sizeof command, "%s %s", program, script);
    assert_repeats("", command, tolerance);
    if (tolerance == 0)
        return;
    /* In one folder, whose listing stays the same, there is no tolerance. */
    shell_expecting(0, TIMED REPEATABLE "-- %s", command);
    double count = count_of("instructions");
    shell_expecting(0, TIMED REPEATABLE "-- %s", command);
    assert_near(count_of("instructions"), count, 0);
}

TEST(perl_repeats_exactly) {
    assert_runtime_repeats("perl", "steady.pl", 0);
}

/* These keep their script's whole path, whose length moves all later allocations. */
TEST(python_repeats) {
    assert_runtime_repeats("/usr/bin/python3", "steady.py", 5e-4);
}

TEST(ruby_repeats) {
    assert_runtime_repeats("ruby", "--disable-gems steady.rb", 5e-4);
}

/* It looks for modules in each folder above its own, so that stays the same. */
TEST(node_repeats) {
    need_plain_stage();
    need_fixed_machine();
    if (shell("command -v node").status != 0)
        skip_because("there is no node");
    assert_repeats("",
                   "env -C / \"$(command -v node)\" -e 'const m = new Map; "
                   "for (let i = 0; i < 1e5; i++) m.set(Math.random() * 999 | 0, [i])'",
                   1e-3);
}

/* It has more goroutines than the one CPU, and preempts them. */
TEST(go_repeats) {
    need_plain_stage();
    need_fixed_machine();
    if (shell("command -v go").status != 0)
        skip_because("there is no go");
    shell_expecting(0,
                    "CGO_ENABLED=0 GOCACHE=\"$PWD/go\" go build -o steady " SOURCES "steady.go && "
                    "cp steady " ELSEWHERE);
    assert_repeats("", "./steady", 1e-3);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_c_program_sees_the_same_and_counts_the_same),
        cmocka_unit_test(so_it_does_where_randomisation_cannot_be_turned_off),
        cmocka_unit_test(and_in_every_way_of_counting),
        cmocka_unit_test(modelled_cycles_repeat_too),
        cmocka_unit_test(the_cpu_has_its_level_and_no_more),
        cmocka_unit_test(proc_and_sys_agree_with_it),
        cmocka_unit_test(the_files_of_a_killed_run_are_swept_and_no_others),
        cmocka_unit_test(folders_are_listed_in_order_and_can_be_sought_in),
        cmocka_unit_test(processes_and_threads_get_different_random_bytes),
        cmocka_unit_test(waits_take_real_time_and_show_on_the_clock),
        cmocka_unit_test(the_clock_keeps_up_with_files_and_peers),
        cmocka_unit_test(memory_and_bad_pointers_work_as_ever),
        cmocka_unit_test(the_environment_is_minimal_but_for_env),
        cmocka_unit_test(what_cannot_be_repeated_is_refused),
        cmocka_unit_test(diff_names_what_else_has_changed),
        cmocka_unit_test(perl_repeats_exactly),
        cmocka_unit_test(python_repeats),
        cmocka_unit_test(ruby_repeats),
        retried_test(node_repeats),
        retried_test(go_repeats),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
