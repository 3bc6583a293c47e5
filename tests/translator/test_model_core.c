/* Loops whose cycles follow from the table of a core. */
#include "support/model.h"

#include <errno.h>
#include <math.h>

#define LOOP(name, start, body) COLD_CODE(name, start "; .p2align 6; 1: " body "; dec r9; jnz 1b")
#define TIMES(count, text) ".rept " #count "; " text "; .endr"
#define ONES "mov eax, 1; cvtsi2sd xmm0, eax; movapd xmm1, xmm0"

LOOP(nops, "", TIMES(23, "nop"));
LOOP(multiply_chain, "", TIMES(4, "imul rax, rax"));
LOOP(multiplies, "", TIMES(12, "imul rax, rdx, 3"));
LOOP(broken_chain, "", TIMES(3, "imul rax, rax") "; xor eax, eax");
LOOP(moved_chain, "", "imul rax, rax; mov rcx, rax; mov rax, rcx");
LOOP(carry_chain, "", TIMES(8, "adc rax, rdx; mov eax, 0"));
LOOP(float_chain, ONES, TIMES(4, "addsd xmm0, xmm1"));
LOOP(divisions, ONES, "movapd xmm2, xmm0; divsd xmm2, xmm1");
LOOP(division_chain, ONES, "divsd xmm0, xmm1");
LOOP(loads, "", TIMES(12, "mov rax, [r8]"));
LOOP(load_chain, "mov [r8], r8", TIMES(4, "mov r8, [r8]"));
LOOP(chain_through_stack, "", "imul rax, rax; push rax; xor eax, eax; pop rax");
LOOP(failed_forwarding, "", "mov [r8 + 4], eax; mov rax, [r8]");
LOOP(atomics, "", "lock add qword ptr [r8], 0");
LOOP(coin_tosses, "mov eax, 1; movabs rsi, 6364136223846793005",
     "imul rax, rsi; inc rax; js 2f; nop; 2:");

/* These go round r10 + 1 bytes in steps of r11. The first two need each load for the next. */
#define STEP "add rsi, r11; and rsi, r10"
LOOP(chase, "xor esi, esi; mov qword ptr [r8], 0", "add rsi, [r8 + rsi]; " STEP);
LOOP(hinted_chase, "xor esi, esi; mov qword ptr [r8], 0; imul rcx, r11, 32",
     "add rcx, r11; and rcx, r10; prefetcht0 [r8 + rcx]; add rsi, [r8 + rsi]; " STEP
     "; " TIMES(20, "imul rsi, rsi, 1"));
LOOP(chase_with_value, "xor esi, esi", "add rax, [r8 + rsi + 8]; add rsi, [r8 + rsi]; " STEP);
LOOP(gather, "xor esi, esi", "mov rax, [r8 + rsi]; " STEP);
LOOP(update, "xor esi, esi", "add qword ptr [r8 + rsi], 0; " STEP);
COLD_CODE(string, "mov rsi, r8; lea rdi, [r8 + r9]; mov rcx, r9; rep movsb");
LOOP(long_code, "", TIMES(2048, "jmp 2f; .p2align 6; 2:"));
LOOP(calls, "jmp 3f; 2: ret; 3:", TIMES(4, "call 2b"));

enum {
    MODELLED,
    WORK,
    DEPENDENCY,
    UNITS,
    DIVIDER,
    L2,
    LLC,
    MEMORY,
    TLB,
    SHARING,
    BRANCH,
    FETCH,
    BYTES,
    FILLS,
    PREFETCHED,
    CONFLICTING,
    LOAD_STALLS,
    FETCH_STALLS,
    FIGURES
};

enum { KIB = 1024, MIB = KIB * KIB, TURNS = 40000, SCATTERED = 64 * 1031 };

struct turn {
    double of[FIGURES];
    int cause;
};

/* The mean of each figure over the turns. */
static struct turn run_turns(const char *core, cold_code *code, uint64_t turns, uint64_t bytes,
                             uint64_t step) {
    uint64_t counts[FIGURES], sum = 0;
    struct turn turn = {.cause = WORK};
    count_cold((struct cold_run){core, code, turns, bytes - 1, step},
               "@why,memory-bytes,line-fills,line-fills-prefetched,line-fills-conflicting,"
               "load-stalls,fetch-stalls",
               counts);
    for (int i = 0; i < FIGURES; i++)
        turn.of[i] = (double)(int64_t)counts[i] / (double)turns;
    for (int i = WORK; i <= FETCH; i++) {
        sum += counts[i];
        turn.cause = turn.of[i] > turn.of[turn.cause] ? i : turn.cause;
    }
    assert_int_equal(sum, counts[MODELLED]);
    assert_int_equal(counts[LOAD_STALLS],
                     counts[L2] + counts[LLC] + counts[MEMORY] + counts[TLB] + counts[SHARING]);
    assert_int_equal(counts[FETCH_STALLS], counts[FETCH]);
    return turn;
}

static void check_turn(struct turn turn, double cycles, double tolerance, int cause, int line) {
    if (fabs(turn.of[MODELLED] / cycles - 1) > tolerance || turn.cause != cause)
        fail_msg("line %d: %.2f cycles for cause %d, and not %.2f for %d", line, turn.of[MODELLED],
                 turn.cause, cycles, cause);
}

#define assert_turn(core, code, cycles, cause)                                                     \
    check_turn(run_turns("core=" core, code, TURNS, 0, 0), cycles, 0.03, cause, __LINE__)

/* The branch is fused with the decrement. */
TEST(plain_work_goes_at_the_width) {
    assert_turn("generic", nops, 24 / 4.0, WORK);
    assert_turn("skylake", nops, 24 / 4.0, WORK);
    assert_turn("ice-lake", nops, 24 / 5.0, WORK);
    assert_turn("golden-cove", nops, 24 / 6.0, WORK);
    assert_turn("redwood-cove", nops, 24 / 6.0, WORK);
    assert_turn("lion-cove", nops, 24 / 8.0, WORK);
    assert_turn("zen2", nops, 24 / 5.0, WORK);
    assert_turn("zen3", nops, 24 / 6.0, WORK);
    assert_turn("zen4", nops, 24 / 6.0, WORK);
    assert_turn("zen5", nops, 24 / 8.0, WORK);
}

TEST(a_chain_takes_the_sum_of_its_latencies) {
    assert_turn("zen3", multiply_chain, 4 * 3, DEPENDENCY);
    assert_turn("zen3", carry_chain, 8, DEPENDENCY);
    assert_turn("zen3", float_chain, 4 * 3, DEPENDENCY);
    assert_turn("skylake", float_chain, 4 * 4, DEPENDENCY);
    assert_turn("golden-cove", float_chain, 4 * 2, DEPENDENCY);
    assert_turn("zen3", load_chain, 4 * 4, DEPENDENCY);
    assert_turn("golden-cove", load_chain, 4 * 5, DEPENDENCY);
    assert_turn("skylake", atomics, 18, DEPENDENCY);
}

TEST(renaming_breaks_or_shortens_a_chain) {
    assert_turn("golden-cove", broken_chain, 3, UNITS);
    assert_turn("golden-cove", moved_chain, 3, DEPENDENCY);
    assert_turn("ice-lake", moved_chain, 3 + 2, DEPENDENCY);
}

TEST(a_chain_goes_on_through_memory) {
    assert_turn("zen3", chain_through_stack, 3, DEPENDENCY);
    assert_turn("skylake", chain_through_stack, 3 + 5, DEPENDENCY);
    assert_between(run_turns("core=zen3", failed_forwarding, TURNS, 0, 0).of[DEPENDENCY], 12, 20);
}

TEST(independent_work_waits_for_its_units) {
    assert_turn("golden-cove", multiplies, 12, UNITS);
    assert_turn("zen5", multiplies, 12 / 3.0, UNITS);
    assert_turn("golden-cove", loads, 12 / 3.0, WORK);
    assert_turn("zen2", loads, 12 / 2.0, UNITS);
    assert_turn("golden-cove", divisions, 4, DIVIDER);
    assert_turn("zen3", divisions, 5, DIVIDER);
    assert_turn("zen3", division_chain, 13, DIVIDER);
}

/* Half are wrong, and each of those costs the penalty and the time to find out. */
TEST(a_wrong_branch_costs_the_penalty) {
    struct turn turn = run_turns("core=zen3", coin_tosses, TURNS, 0, 0);
    assert_int_equal(turn.cause, BRANCH);
    assert_between(turn.of[MODELLED], 15 / 2.0, 15 / 2.0 + 5);
}

TEST(code_that_does_not_fit_waits_to_be_fetched) {
    struct turn turn = run_turns("core=zen3", long_code, 100, 0, 0);
    assert_int_equal(turn.cause, FETCH);
    assert_true(turn.of[MODELLED] > 2 * 2048);
}

/* The loop's own branch takes a cycle too. */
TEST(a_call_and_its_return_take_two_cycles_each) {
    assert_turn("golden-cove", calls, 4 * (2 + 2) + 1, FETCH);
}

#define FULL_TLB "core=zen3,dtlb=32768/16"

/* The step adds three cycles. Pages that level 1 of the TLB lacks add seven. */
TEST(a_chase_waits_for_each_level) {
    check_turn(run_turns("core=zen3", chase, 1000000, 128 * KIB, SCATTERED), 12 + 3, 0.1, L2,
               __LINE__);
    check_turn(run_turns(FULL_TLB, chase, 2000000, 2 * MIB, SCATTERED), 46 + 3 + 7, 0.15, LLC,
               __LINE__);
    check_turn(run_turns(FULL_TLB, chase, 200000, 64 * MIB, SCATTERED), 340 + 3 + 7, 0.05, MEMORY,
               __LINE__);
}

/* The first load of each line takes the stall, and the second must not keep the blame for it. */
TEST(a_wait_is_blamed_on_its_own_level) {
    struct turn turn = run_turns("core=zen3,l2=2M/8,llc=2M/16,dtlb=32768/16", chase_with_value,
                                 200000, 2 * MIB, SCATTERED);
    double misses = turn.of[BYTES] / 64;
    assert_near(turn.of[MEMORY], misses * (340 - 4), 0.1);
}

TEST(pages_that_the_tlb_lacks_wait_for_a_walk) {
    struct turn turn = run_turns("core=zen3,l2=4M/16,dtlb=64/4", chase, 1000000, MIB, 4 * KIB + 64);
    assert_int_equal(turn.cause, TLB);
    assert_near(turn.of[TLB], 30, 0.03);
}

TEST(misses_overlap_as_far_as_there_are_buffers) {
    check_turn(run_turns("core=skylake,dtlb=32768/16", gather, 200000, 64 * MIB, SCATTERED),
               (270 - 5) / 12.0, 0.1, MEMORY, __LINE__);
}

TEST(a_stream_is_prefetched_and_goes_at_the_bandwidth) {
    struct turn turn = run_turns("core=zen3", chase, 500000, 64 * MIB, 64);
    assert_near(turn.of[MODELLED], 9, 0.05);
    assert_near(turn.of[PREFETCHED], 1, 0.01);
    turn = run_turns("core=zen3", gather, 500000, 64 * MIB, 64);
    check_turn(turn, 9, 0.05, MEMORY, __LINE__);
    assert_near(turn.of[BYTES], 64, 0.02);
    assert_near(turn.of[FILLS], 1, 0.02);
    assert_near(run_turns("core=zen3", update, 500000, 64 * MIB, 64).of[BYTES], 128, 0.02);
    assert_near(run_turns("core=zen3", string, 4 * MIB, 0, 0).of[BYTES], 2, 0.02);
}

TEST(a_software_prefetch_hides_a_miss) {
    struct turn turn = run_turns(FULL_TLB, hinted_chase, TURNS, 64 * MIB, SCATTERED);
    assert_int_equal(turn.cause, DEPENDENCY);
    assert_between(turn.of[MODELLED], 4 + 3 + 20 * 3, 1.2 * (4 + 3 + 20 * 3));
}

TEST(a_stride_into_few_sets_is_counted) {
    assert_near(run_turns("core=zen3", gather, TURNS, 256 * KIB, 2 * KIB).of[CONFLICTING], 1, 0.03);
    assert_true(run_turns("core=zen3", gather, TURNS, 4 * MIB, 2 * KIB + 64).of[CONFLICTING] <
                0.01);
}

TEST(a_long_stretch_is_scaled_to_the_same_cycles) {
    check_turn(run_turns("core=zen3", multiply_chain, 10000000, 0, 0), 12, 0.005, DEPENDENCY,
               __LINE__);
}

TEST(a_thread_has_one_core) {
    tallyho_counters *first = open_modelled("cycles-modelled", "core=zen3"), *second;
    tallyho_counters_options options = {.size = sizeof options, .cache_model = "core=skylake"};
    assert_int_equal(tallyho_counters_open(&second, "cycles-work", &options), -EBUSY);
    assert_contains(tallyho_error(), "core=zen3");
    tallyho_counters_close(first);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_work_goes_at_the_width),
        cmocka_unit_test(a_chain_takes_the_sum_of_its_latencies),
        cmocka_unit_test(renaming_breaks_or_shortens_a_chain),
        cmocka_unit_test(a_chain_goes_on_through_memory),
        cmocka_unit_test(independent_work_waits_for_its_units),
        cmocka_unit_test(a_wrong_branch_costs_the_penalty),
        cmocka_unit_test(code_that_does_not_fit_waits_to_be_fetched),
        cmocka_unit_test(a_call_and_its_return_take_two_cycles_each),
        cmocka_unit_test(a_chase_waits_for_each_level),
        cmocka_unit_test(a_wait_is_blamed_on_its_own_level),
        cmocka_unit_test(pages_that_the_tlb_lacks_wait_for_a_walk),
        cmocka_unit_test(misses_overlap_as_far_as_there_are_buffers),
        cmocka_unit_test(a_stream_is_prefetched_and_goes_at_the_bandwidth),
        cmocka_unit_test(a_software_prefetch_hides_a_miss),
        cmocka_unit_test(a_stride_into_few_sets_is_counted),
        cmocka_unit_test(a_long_stretch_is_scaled_to_the_same_cycles),
        cmocka_unit_test(a_thread_has_one_core),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
