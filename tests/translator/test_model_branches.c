/* The branch predictor, on branches that any predictor learns and on ones that none can. */
#include "support/model.h"

enum { TURNS = 20000, WARMING_UP = 100 };

/* Each goes by the bytes in memory. */
#define FOR_EACH_BYTE(name, body)                                                                  \
    COLD_CODE(name, "1: movzx eax, byte ptr [r8];" body "; 2: inc r8; dec r9; jnz 1b")

FOR_EACH_BYTE(conditional, "test eax, eax; jz 2f; nop");
FOR_EACH_BYTE(on_rcx, "mov ecx, eax; jrcxz 2f; nop");
FOR_EACH_BYTE(repeated, "test eax, eax; jz 3f; nop; 3: test eax, eax; jz 2f; nop");
FOR_EACH_BYTE(jump, "lea rcx, [rip + 3f]; add rax, rcx; jmp rax; 3: .fill 16, 1, 0x90");
FOR_EACH_BYTE(call_through_memory, "lea rcx, [rip + 3f]; add rax, rcx; push rax; call [rsp];"
                                   "pop rax; jmp 2f; 3: .fill 16, 1, 0xc3");
/* The return goes to one of sixteen places. */
FOR_EACH_BYTE(returns, "call 4f; .fill 16, 1, 0x90; jmp 2f; 4: add [rsp], rax; ret");

static void fill_periodic(unsigned period, unsigned limit) {
    for (unsigned i = 0; i < TURNS; i++)
        model_memory()[i] = (char)(limit == 2 ? i % period == 0 : i % period);
}

static void fill_random(unsigned limit) {
    uint64_t seed = limit;
    for (unsigned i = 0; i < TURNS; i++)
        model_memory()[i] = (char)random_below(&seed, limit);
}

/* The predictor is still learning the reads of the counters, which the margins allow for. */
static void assert_misses(cold_code *code, double conditional_share, double indirect_share) {
    int64_t counts[3];
    count_cold((struct cold_run){NULL, code, .a = TURNS},
               "branch-conditional-misses,branch-indirect-misses,branch-misses",
               (uint64_t *)counts);
    assert_between(counts[0], 0.9 * conditional_share * TURNS - WARMING_UP,
                   1.1 * conditional_share * TURNS + WARMING_UP);
    assert_between(counts[1], 0.9 * indirect_share * TURNS - WARMING_UP,
                   1.1 * indirect_share * TURNS + WARMING_UP);
    assert_int_equal(counts[2], counts[0] + counts[1]);
}

TEST(steady_and_periodic_branches_are_learnt) {
    static const unsigned periods[] = {1, 2, 3, 7, 16, TURNS};
    for (size_t i = 0; i < sizeof periods / sizeof *periods; i++) {
        fill_periodic(periods[i], 2);
        assert_misses(conditional, 0, 0);
        assert_misses(on_rcx, 0, 0);
    }
}

TEST(half_of_random_branches_miss) {
    fill_random(2);
    assert_misses(conditional, 0.5, 0);
    assert_misses(on_rcx, 0.5, 0);
}

TEST(a_branch_that_repeats_the_last_is_foreseen) {
    fill_random(2);
    assert_misses(repeated, 0.5, 0);
}

TEST(one_target_and_a_cycle_of_them_are_learnt) {
    for (unsigned period = 1; period <= 16; period *= 4) {
        fill_periodic(period, 16);
        assert_misses(jump, 0, 0);
        assert_misses(call_through_memory, 0, 0);
    }
}

TEST(random_targets_miss_but_by_luck) {
    for (unsigned targets = 2; targets <= 16; targets *= 8) {
        fill_random(targets);
        assert_misses(jump, 0, 1 - 1.0 / targets);
        assert_misses(call_through_memory, 0, 1 - 1.0 / targets);
    }
}

TEST(returns_never_miss) {
    fill_random(16);
    assert_misses(returns, 0, 0);
    assert_figures(((struct cold_run){NULL, returns, .a = TURNS}), {"branches-indirect", 0});
    assert_figures(((struct cold_run){NULL, call_through_memory, .a = TURNS}),
                   {"branches-indirect", TURNS});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(steady_and_periodic_branches_are_learnt),
        cmocka_unit_test(half_of_random_branches_miss),
        cmocka_unit_test(a_branch_that_repeats_the_last_is_foreseen),
        cmocka_unit_test(one_target_and_a_cycle_of_them_are_learnt),
        cmocka_unit_test(random_targets_miss_but_by_luck),
        cmocka_unit_test(returns_never_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
