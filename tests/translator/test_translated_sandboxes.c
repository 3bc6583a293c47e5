/* Programs in sandboxes and under resource limits behave as they do natively, and are counted where
 * that is safe. The scenes are in programs/sandboxed.c. */
#include "support/seccomp.h"
#include "support/sets.h"
#include "support/stepping.h"
#include "support/tallies.h"

#ifdef __x86_64__
#include "filters.h"

#include <sys/wait.h>

static void assert_counted(const char *command) {
    assert_tally_of(same_as_native(0, COUNTED, command));
}

static void assert_native_because(const char *command, const char *cause) {
    same_as_native(0, COUNTED, command);
    assert_reason_has("flops", cause);
}

static void need_filters(void) {
    need_translated_commands();
    need_seccomp();
}

TEST(a_filter_that_allows_the_translator_still_holds) {
    need_filters();
    assert_counted("sandboxed deny-some 1000");
    assert_tally_of(same_as_native(0, PROFILED, "sandboxed deny-some 1000"));
    assert_counted("sandboxed trap 1000");
    assert_counted("sandboxed fail 1000");
}

TEST(no_call_of_ours_meets_a_filter_that_forbids_it) {
    need_filters();
    static const char *const scenes[] = {"sandboxed allow-few 1000", "sandboxed one-thread 1000",
                                         "sandboxed callers 1"};
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++)
        assert_native_because(scenes[i], "it filters its own system calls");
    same_as_native(0, PROFILED, "sandboxed allow-few 1000");
    assert_native_because("sandboxed allow-few 1", "it uses the gs register");
    assert_int_equal(atol(shell_expecting(0, TIMED "sandboxed allow-few 1000 flops").out), 10000);
    assert_int_equal(atol(shell_expecting(0, TIMED "sandboxed one-thread 1000 flops").out), 8000);
}

TEST(strict_mode) {
    need_filters();
    if (prctl(PR_GET_SECCOMP) != 0)
        skip_because("a process under a filter cannot enter strict mode");
    assert_native_because("sandboxed strict 1000", "it filters its own system calls");
}

TEST(no_writable_code_is_left_in_a_sandbox_that_forbids_it) {
    need_filters();
    assert_native_because("sandboxed no-writable-code 1", "it filters its own system calls");
    assert_native_because("sandboxed no-writable-code 2", "it filters its own system calls");
}

TEST(data_does_not_run_where_proc_is_hidden) {
    need_filters();
    assert_counted("sandboxed run-data 1000");
    assert_native_because("sandboxed run-data 1", "cannot open /proc/self/maps");
}

TEST(exec_under_a_filter) {
    need_filters();
    if (atol(shell("ulimit -n").out) < 1024)
        skip_because("`ulimit -n` is below 1024");
    assert_counted("sandboxed exec 0");
    assert_native_because("sandboxed exec-closed 0", "its sandbox keeps the translator out");
}

TEST(a_process_that_overwrites_the_shared_memory_harms_no_other) {
    need_translated_commands();
    for (int byte = 0; byte < 256; byte += 85) {
        char command[64];
        snprintf(command, sizeof command, "sandboxed overwrite %d", byte);
        same_as_native(0, byte % 2 ? PROFILED : COUNTED, command);
        assert_reason_has("flops", "wrote over");
    }
}

TEST(a_build_in_namespaces) {
    need_translated_commands();
    if (shell("unshare -rpfn --mount-proc true").status != 0)
        skip_because("user namespaces are denied here");
    /* Each namespace has a process 1, and a process 2. */
    shell_expecting(0, TIMED COUNTED "sh -c 'for i in 1 2 3 4; do unshare -rpfn --mount-proc sh -c "
                                     "\"sandboxed work 3000000; sandboxed work 5\" & done; wait'");
    assert_near(count_of("flops"), 4 * 2 * 3000005, 0);
    /* This limit leaves some fifty contexts. */
    shell_expecting(0, "ulimit -v 64000; ulimit -s 256; " TIMED COUNTED "unshare -rpf sh -c "
                       "'for i in $(seq 70); do /bin/true; done; sandboxed work 5'");
    assert_near(count_of("flops"), 10, 0);
}

TEST(mlockall_locks_the_programs_memory_alone) {
    need_translated_commands();
    assert_counted("sandboxed lock 1000");
    assert_counted("sandboxed lock-within 8192");
    assert_counted("sandboxed lock-within 64");
    assert_tally_of(same_as_native(0, PROFILED, "sandboxed lock-within 8192"));
}

TEST(the_program_can_have_all_of_its_memory) {
    need_translated_commands();
    assert_native_because("sandboxed take-all 0", "memory");
    assert_native_because("sandboxed take-all 1", "memory");
    if (atol(shell("ulimit -s").out) != 8192)
        skip_because("`ulimit -s` is not the usual 8 MiB");
    assert_counted("sandboxed stack 50");
    for (int mib = 130; mib < 170; mib += 4) {
        char command[64];
        snprintf(command, sizeof command, "sandboxed stack %d", mib);
        same_as_native(0, COUNTED, command);
    }
}

/* Translating code over and over would take new pages each time. */
TEST(little_address_space_does_not_make_it_crawl) {
    need_translated_commands();
    for (int mib = 28; mib < 76; mib += 6) {
        shell_expecting(0, TIMED COUNTED "sh -c 'ulimit -v %d; exec seq 3000' > /dev/null",
                        mib << 10);
        assert_in_range(number_at(load_result("r.json"), "counts/page-faults/value"), 1, 10000);
    }
}

TEST(other_limits) {
    need_translated_commands();
    assert_counted("sandboxed full-queue 1000");
    assert_counted("sh -c 'ulimit -n 4; ulimit -f 1; ulimit -s 32; exec sandboxed work 1000'");
    assert_tallied("ulimit -s 32; ulimit -f 4096; " COUNTED "sandboxed work 1000");
}

static uint32_t below(uint32_t limit) {
    static uint64_t seed = 1;
    return random_below(&seed, limit);
}

/* Its jumps skip at most two steps. */
static struct sock_filter random_step(void) {
    static const uint16_t operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_OR,
                                          BPF_AND, BPF_XOR, BPF_LSH, BPF_RSH};
    static const uint16_t jumps[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint16_t source = below(2) ? BPF_X : BPF_K, load = below(2) ? BPF_LD : BPF_LDX;
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 16 + 4 * below(12)),
        BPF_STMT(load | (below(2) ? BPF_IMM : BPF_LEN), below(UINT32_MAX)),
        BPF_STMT(load | BPF_MEM, below(2)),
        BPF_STMT(below(2) ? BPF_ST : BPF_STX, below(2)),
        BPF_STMT(BPF_MISC | (below(2) ? BPF_TAX : BPF_TXA), 0),
        BPF_STMT(BPF_ALU | (below(2) ? BPF_DIV : BPF_NEG), 1 + below(9)),
        BPF_STMT(BPF_ALU | operations[below(8)] | source, below(32)),
        BPF_STMT(BPF_ALU | operations[below(8)] | source, below(32)),
        BPF_STMT(BPF_JMP | BPF_JA, below(3)),
        BPF_JUMP(BPF_JMP | jumps[below(4)] | source, 32 * below(4), (uint8_t)below(3),
                 (uint8_t)below(3))};
    return steps[below(sizeof steps / sizeof *steps)];
}

/* The kernel gives the verdict's low bits as the call's error. */
TEST(filters_are_evaluated_as_the_kernel_does) {
    enum { FIRST = 5, LAST = 20 };
    need_filters();
    for (int round = 0; round < 300; round++) {
        struct sock_filter steps[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_ST, 0),
            BPF_STMT(BPF_ST, 1),
            [LAST] = BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
            BPF_STMT(BPF_ALU | BPF_ADD | BPF_X, 0),
            BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xff),
            BPF_STMT(BPF_ALU | BPF_OR | BPF_K, SECCOMP_RET_ERRNO),
            BPF_STMT(BPF_RET | BPF_A, 0)};
        struct sock_fprog program = {sizeof steps / sizeof *steps, steps};
        struct tr_call call = {.number = SYS_getppid};
        const long *a = call.arguments;
        for (int i = FIRST; i < LAST; i++)
            steps[i] = random_step();
        for (int i = 0; i < TR_ARGUMENTS; i++)
            call.arguments[i] = (long)below(200) << 32 | below(UINT32_MAX);
        int status;
        pid_t child = fork();
        if (child == 0) {
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
                abort();
            _exit(syscall(SYS_getppid, a[0], a[1], a[2], a[3], a[4], a[5]) < 0 ? errno : 0);
        }
        assert_true(waitpid(child, &status, 0) == child && WIFEXITED(status));
        assert_int_equal(tr_filter_run(steps, program.len, &call),
                         SECCOMP_RET_ERRNO | (uint32_t)WEXITSTATUS(status));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_filter_that_allows_the_translator_still_holds),
        cmocka_unit_test(no_call_of_ours_meets_a_filter_that_forbids_it),
        cmocka_unit_test(strict_mode),
        cmocka_unit_test(no_writable_code_is_left_in_a_sandbox_that_forbids_it),
        cmocka_unit_test(data_does_not_run_where_proc_is_hidden),
        cmocka_unit_test(exec_under_a_filter),
        cmocka_unit_test(a_process_that_overwrites_the_shared_memory_harms_no_other),
        cmocka_unit_test(a_build_in_namespaces),
        cmocka_unit_test(mlockall_locks_the_programs_memory_alone),
        cmocka_unit_test(the_program_can_have_all_of_its_memory),
        cmocka_unit_test(little_address_space_does_not_make_it_crawl),
        cmocka_unit_test(other_limits),
        cmocka_unit_test(filters_are_evaluated_as_the_kernel_does),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
