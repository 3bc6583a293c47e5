/* `tallyho callgrind` and `tallyho-valgrind`: their options, files and logs. */
#include "callgrind/profiles.h"

#include <unistd.h>

#define RUN "rm -f out* log*; tallyho callgrind --callgrind-out-file=out "

static void assert_file_has(const char *path, const char *part) {
    char *text = read_file(path);
    assert_contains(text, part);
    free(text);
}

static void the_program_is_told_that_it_runs_on_valgrind(void **state) {
    (void)state;
    need_scenes();
    struct outcome outcome = shell_expecting(0, RUN "-q callgrind_scenes ask");
    assert_string_equal(outcome.out, "1\n");
    assert_string_equal(outcome.err, "");
    shell_expecting(0, RUN "callgrind_scenes vain");
}

static void requests_choose_what_is_counted(void **state) {
    (void)state;
    need_scenes();
    static const struct {
        const char *arguments;
        int one, two, three;
    } runs[] = {
        {"callgrind_scenes toggle", 1, 0, 1},
        {"--collect-atstart=no callgrind_scenes toggle", 0, 1, 0},
        {"callgrind_scenes instrument", 1, 1, 0},
        {"--instr-atstart=no callgrind_scenes instrument", 0, 1, 0},
        {"--instr-atstart=no --cache-sim=yes callgrind_scenes instrument", 0, 1, 0},
        {"--instr-atstart=no callgrind_scenes cachegrind", 0, 1, 0},
        {"--instr-atstart=no callgrind_scenes nest", 0, 0, 0},
        {"callgrind_scenes zero", 0, 1, 0},
    };
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++) {
        shell_expecting(0, RUN "%s", runs[i].arguments);
        assert_loops("out", runs[i].one, runs[i].two, runs[i].three);
    }
}

static void instrumentation_is_for_all_threads(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "--instr-atstart=no --cache-sim=yes callgrind_scenes worker");
    assert_loops("out", 2, 2, 2);
    assert_near(cost_of("out", "part_outer", "calls"), 2, 0);
    assert_near(cost_of("out", "part_two", "inclusive Ir"), 4000, 0);
}

static void each_dump_is_a_part(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "callgrind_scenes dump");
    assert_loops("out.1", 1, 0, 0);
    assert_loops("out.2", 0, 1, 0);
    assert_loops("out", 0, 0, 1);
    assert_file_has("out.1", "\ndesc: Trigger: Client Request: the first");
    assert_file_has("out.2", "\ndesc: Trigger: Client Request\n");
    assert_file_has("out", "\ndesc: Trigger: Program termination\n");
    assert_file_has("out", "\ncmd:  callgrind_scenes dump\npart: 3\n");

    shell_expecting(0, RUN "--combine-dumps=yes callgrind_scenes dump");
    assert_loops("out", 1, 1, 1);
    assert_string_equal(shell("ls out*; grep '^part:\\|^version:' out").out,
                        "out\nversion: 1\npart: 1\npart: 2\npart: 3\n");
}

static void a_bad_label_spoils_nothing(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "--combine-dumps=yes callgrind_scenes labels");
    assert_string_equal(shell("grep -c '^desc: Trigger' out; grep -c '^fn=two' out").out, "4\n0\n");
}

static void functions_can_dump_and_zero(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "--dump-before=part_two callgrind_scenes toggle");
    assert_loops("out.1", 1, 0, 0);
    assert_file_has("out.1", "\ndesc: Trigger: --dump-before=part_two\n");
    shell_expecting(0, RUN "'--dump-after=part_out*' callgrind_scenes nest");
    assert_loops("out.3", 1, 1, 1);
    assert_loops("out", 5, 0, 0);
    assert_file_has("out.3", "\ndesc: Trigger: --dump-after=part_outer\n");
    shell_expecting(0, RUN "--zero-before=part_recursive callgrind_scenes nest");
    assert_loops("out", 5, 0, 0);
}

static void threads_can_have_files_of_their_own(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "callgrind_scenes threads");
    assert_loops("out", 1, 1, 0);
    shell_expecting(0, RUN "--separate-threads=yes callgrind_scenes threads");
    assert_loops("out-01", 1, 0, 0);
    assert_loops("out-02", 0, 1, 0);
    assert_file_has("out-02", "\npart: 1\nthread: 2\n");
}

struct family {
    char own[32], copy[32], other[32]; /* the names of their files */
};

static struct family run_family(const char *options) {
    struct family family = {"out.", "out.", "out."};
    const char *ids =
        shell_expecting(0, RUN "--callgrind-out-file=out.%%p %s callgrind_scenes children", options)
            .out;
    assert_int_equal(
        sscanf(ids, "%20s %20s %20s", family.own + 4, family.copy + 4, family.other + 4), 3);
    assert_loops(family.own, 1, 0, 0);
    assert_loops(family.copy, 0, 1, 0);
    return family;
}

static void other_programs_are_followed_only_on_request(void **state) {
    (void)state;
    need_scenes();
    static const char *const skipping[] = {
        "",
        "--trace-children=yes '--trace-children-skip=*esbuild,*/call?rind_*s'",
        "--trace-children=yes '--trace-children-skip-by-arg=with an*'",
    };
    for (size_t i = 0; i < sizeof skipping / sizeof *skipping; i++)
        assert_int_equal(access(run_family(skipping[i]).other, F_OK), -1);
    struct family family = run_family("--trace-children=yes --trace-children-skip=call,scenes");
    assert_loops(family.other, 8, 3, 3);
    assert_file_has(family.other, "callgrind_scenes nest with an argument\n");
}

static void a_file_that_processes_share_is_the_commands(void **state) {
    (void)state;
    need_scenes();
    assert_contains(shell_expecting(0, RUN "-q callgrind_scenes children").err, "%p");
    assert_loops("out", 1, 0, 0);
}

static void a_command_that_calls_exec_is_followed_or_warned_of(void **state) {
    (void)state;
    need_scenes();
    assert_contains(shell_expecting(0, RUN "env callgrind_scenes nest").err, "--trace-children");
    assert_loops("out", 0, 0, 0);
    shell_expecting(0, RUN "--trace-children=yes env callgrind_scenes nest");
    assert_loops("out", 8, 3, 3);
}

static void it_ends_as_the_program_did(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(7, RUN "sh -c 'exit 7'");
    shell_expecting(127, RUN "./nothing");
    assert_string_equal(shell("perl -e 'system @ARGV; print $?' tallyho callgrind "
                              "--callgrind-out-file=out callgrind_scenes die")
                            .out,
                        "9");
    assert_loops("out", 1, 0, 0);
}

static void system_calls_are_counted_and_timed(void **state) {
    (void)state;
    need_scenes();
    for (int simulates = 0; simulates < 2; simulates++) {
        shell_expecting(0,
                        RUN "--instr-atstart=no --collect-systime=nsec --cache-sim=%s "
                            "callgrind_scenes sleep",
                        simulates ? "yes" : "no");
        double elapsed_ns = cost_of("out", "totals", "sysTime");
        assert_near(cost_of("out", "totals", "sysCount"), 3, 0);
        assert_between(elapsed_ns, 30e6, 300e9);
        assert_between(cost_of("out", "totals", "sysCpuTime"), 0, elapsed_ns - 25e6);
    }
    shell_expecting(0, RUN "--instr-atstart=no --collect-systime=yes callgrind_scenes sleep");
    assert_between(cost_of("out", "totals", "sysTime"), 27, 300e3);
}

/* The arguments are Gungraun's, and what is looked for is what it parses. */
static void a_harness_finds_its_files_and_fields(void **state) {
    (void)state;
    need_scenes();
    const char *names =
        shell_expecting(
            0, "mkdir g && ln -s \"$(command -v tallyho-valgrind)\" valgrind && env -i ./valgrind "
               "--tool=callgrind --error-exitcode=0 --trace-children=yes --fair-sched=try "
               "--I1=32768,8,64 --D1=32768,8,64 --LL=8388608,16,64 --cache-sim=yes "
               "--compress-strings=no --compress-pos=no --dump-line=yes --dump-instr=no "
               "--combine-dumps=no --separate-threads=yes '--toggle-collect=*_outer' "
               "'--callgrind-out-file=g/b.out.#%%p' '--log-file=g/b.log.#%%p' "
               "\"$(command -v callgrind_scenes)\" nest 2>&1 && "
               "cp g/b.out.#*-01 out && cp g/b.log.#* log && find g -size +0 -type f | sort | "
               "sed 's/#[0-9]*/#/'")
            .out;
    assert_string_equal(names, "g/b.log.#\ng/b.out.#-01\n");
    assert_loops("out", 3, 3, 3);
    assert_file_has("out", "\npositions: line\nevents: Ir Dr Dw I1mr D1mr D1mw ILmr DLmr DLmw\n");
    assert_file_has("out", "\ndesc: LL cache: 8388608 B, 64 B, 16-way associative\n");
    assert_file_has("out", "\nfn=part_outer\n");
    assert_near(cost_of("out", "part_outer", "inclusive Ir"), cost_of("out", "totals", "Ir"), 0);
    assert_string_equal(shell("sed -n '2,4s/^==[0-9]*== \\([A-Za-z ]*\\).*/\\1/p' log").out,
                        "Command\nParent PID\n\n");
    assert_near(strtod(shell("sed -n 's/.*I   refs://p' log | tr -d ,").out, NULL),
                cost_of("out", "totals", "Ir"), 0);
}

static void repeatable_counts_do_not_follow_the_environment(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, RUN "--repeatable=v2 --cache-sim=yes callgrind_scenes nest && mv out first");
    shell_expecting(0, "export PADDING=$(seq 99); " RUN
                       "--repeatable=v2 --cache-sim=yes callgrind_scenes nest");
    assert_loops("out", 8, 3, 3);
    assert_near(cost_of("out", "totals", "Ir"), cost_of("first", "totals", "Ir"), 0);
    assert_near(cost_of("out", "totals", "D1mr"), cost_of("first", "totals", "D1mr"), 0);
}

static void options_come_from_where_valgrind_looks(void **state) {
    (void)state;
    need_scenes();
    shell_expecting(0, "mkdir home && printf -- '-q\\r\\n--memcheck:leak-check=full "
                       "--callgrind:branch-sim=yes\\n' >home/.valgrindrc && chmod 600 home/.v* && "
                       "HOME=home RANK=7 VALGRIND_OPTS='--tool=callgrind --branch-sim=no "
                       "--dump-instr=yes' tallyho-valgrind '--callgrind-out-file=r%%q{RANK}%%%%' "
                       "true 2>err && test ! -s err");
    assert_file_has("r7%", "\npositions: instr line\nevents: Ir\n");
    assert_contains(shell_expecting(0, "tallyho-valgrind --version").out, "valgrind-3.");
}

static void what_is_not_supported_is_refused_by_name(void **state) {
    (void)state;
    static const char *const refusals[][2] = {
        {"--collect-jumps=yes", "--collect-jumps=yes is not supported"},
        {"--separate-callers=3", "--separate-callers=3 is not supported"},
        {"--simulate-hwpref=yes", "--simulate-hwpref"},
        {"--cache=yes", "--cache is not supported"},
        {"--tool=memcheck", "--tool=memcheck is not supported"},
        {"-d", "-d is not supported"},
        {"--cache-sim=maybe", "--cache-sim"},
        {"--D1=32768,8,32", "--D1 with lines of 32 bytes"},
        {"--I1=1000,8,64", "--I1"},
        {"--LL=8388608", "--LL"},
        {"--LL=1024,2,64", "--LL must be at least"},
        {"--log-fd=99", "--log-fd"},
        {"--log-file=%z", "--log-file"},
        {"--log-file=nowhere/log", "nowhere"},
        {"--callgrind-out-file=%q{UNSET}", "UNSET is not set"},
        {"--callgrind-out-file=nowhere/out", "nowhere"},
    };
    for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++)
        assert_contains(
            shell_expecting(125, "tallyho callgrind '%s' touch ran", refusals[i][0]).err,
            refusals[i][1]);
    assert_contains(shell_expecting(125, "tallyho-valgrind touch ran").err, "--tool=callgrind");
    assert_contains(shell_expecting(125, "VALGRIND_OPTS=--xml=yes tallyho callgrind touch ran").err,
                    "VALGRIND_OPTS: --xml=yes");
    assert_contains(shell_expecting(125, "tallyho callgrind -q").err, "needs a command");
    assert_int_equal(access("ran", F_OK), -1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_program_is_told_that_it_runs_on_valgrind),
        cmocka_unit_test(requests_choose_what_is_counted),
        cmocka_unit_test(instrumentation_is_for_all_threads),
        cmocka_unit_test(each_dump_is_a_part),
        cmocka_unit_test(a_bad_label_spoils_nothing),
        cmocka_unit_test(functions_can_dump_and_zero),
        cmocka_unit_test(threads_can_have_files_of_their_own),
        cmocka_unit_test(other_programs_are_followed_only_on_request),
        cmocka_unit_test(a_file_that_processes_share_is_the_commands),
        cmocka_unit_test(a_command_that_calls_exec_is_followed_or_warned_of),
        cmocka_unit_test(it_ends_as_the_program_did),
        cmocka_unit_test(system_calls_are_counted_and_timed),
        cmocka_unit_test(a_harness_finds_its_files_and_fields),
        cmocka_unit_test(repeatable_counts_do_not_follow_the_environment),
        cmocka_unit_test(options_come_from_where_valgrind_looks),
        cmocka_unit_test(what_is_not_supported_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
