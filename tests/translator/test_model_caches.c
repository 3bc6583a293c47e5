/* Patterns whose misses follow from the geometry. */
#include "support/model.h"

#define SWEEP(name, access)                                                                        \
    COLD_CODE(name, "1: mov rsi, r8; mov rcx, r9; 2: " access "; add rsi, r10; dec rcx; jnz 2b;"   \
                    "dec r11; jnz 1b")

SWEEP(reads, "mov rax, [rsi]");
SWEEP(writes, "mov [rsi], rax");
SWEEP(changes, "add qword ptr [rsi], 0");
SWEEP(straddling_reads, "mov rax, [rsi + 60]");
SWEEP(straddling_writes, "mov [rsi + 57], rax");
SWEEP(last_words, "mov rax, [rsi + 56]");
SWEEP(page_straddles, "mov rax, [rsi + 4092]");
SWEEP(writes_then_reads, "mov [rsi], rax; mov rax, [rsi + 8]");
SWEEP(keeps_the_first, "mov rax, [rsi]; mov rax, [r8]");
COLD_CODE(columns, "1: mov rsi, r8; mov rcx, r9; 2: mov rax, [rsi]; add rsi, r10; dec rcx; jnz 2b;"
                   "add r8, 8; dec r11; jnz 1b");

/* Each pass runs 256 or 1,024 lines of code, and one that ends the loop. */
COLD_CODE(small_code, "jmp 1f; .p2align 6; 1: .fill 256 * 16, 4, 0x00401f0f; dec r9; jnz 1b");
COLD_CODE(large_code, "jmp 1f; .p2align 6; 1: .fill 1024 * 16, 4, 0x00401f0f; dec r9; jnz 1b");

#define LINE UINT64_C(64)
#define PAGE UINT64_C(4096)
#define PASSES UINT64_C(5)

static struct cold_run sweep_in(const char *geometry, cold_code *code, uint64_t count,
                                uint64_t stride) {
    return (struct cold_run){geometry, code, count, stride, PASSES};
}

static struct cold_run sweep(cold_code *code, uint64_t count, uint64_t stride) {
    return sweep_in(GEOMETRY, code, count, stride);
}

TEST(a_sweep_that_fits_misses_once) {
    assert_figures(sweep(reads, 512, LINE), {"l1d-accesses", 512 * PASSES}, {"l1d-misses", 512},
                   {"l1d-hits", 512 * (PASSES - 1)}, {"l2-accesses", 512}, {"l2-hits", 0},
                   {"llc-misses", 512}, {"dtlb-misses", 8}, {"dtlb-accesses", 512 * PASSES});
    assert_figures(sweep(reads, 4096, LINE), {"l1d-misses", 4096 * PASSES}, {"l2-misses", 4096},
                   {"l2-hits", 4096 * (PASSES - 1)}, {"llc-accesses", 4096}, {"llc-hits", 0});
    assert_figures(sweep(reads, 32768, LINE), {"l2-misses", 32768 * PASSES}, {"llc-misses", 32768},
                   {"llc-hits", 32768 * (PASSES - 1)});
}

/* One line more than fits overfills one set, whose lines then push each other out in turn. */
TEST(a_sweep_that_does_not_fit_misses_again) {
    assert_figures(sweep(reads, 512 + 1, LINE), {"l1d-misses", 513 + 9 * (PASSES - 1)});
    assert_figures(sweep(reads, 512 + 64, LINE), {"l1d-misses", 576 * PASSES}, {"l1d-hits", 0});
    assert_figures(sweep(reads, 4096 + 1, LINE), {"l2-misses", 4097 + 9 * (PASSES - 1)});
    assert_figures(sweep(reads, 32768 + 1, LINE), {"llc-misses", 32769 + 17 * (PASSES - 1)});
    assert_figures(sweep(reads, 32768 + 2048, LINE), {"cache-misses", 34816 * PASSES});
}

TEST(lines_conflict_in_a_set) {
    assert_figures(sweep(reads, 8, 64 * LINE), {"l1d-misses", 8});
    assert_figures(sweep(reads, 9, 64 * LINE), {"l1d-misses", 9 * PASSES}, {"l2-misses", 9});
    assert_figures(sweep(reads, 9, 65 * LINE), {"l1d-misses", 9});
    assert_figures(sweep(reads, 9, 512 * LINE), {"l2-misses", 9 * PASSES}, {"llc-misses", 9});
    assert_figures(sweep(reads, 17, 2048 * LINE), {"llc-misses", 17 * PASSES});
}

/* The first line is never the least recently used. Level 1 keeps it though L2 does not. */
TEST(the_least_recently_used_line_goes) {
    assert_figures(sweep(keeps_the_first, 20, 512 * LINE), {"l1d-misses", 1 + 19 * PASSES},
                   {"l2-misses", 1 + 19 * PASSES});
}

TEST(rows_beat_columns) {
    const uint64_t side = 512, words = side * side;
    assert_figures(((struct cold_run){GEOMETRY, reads, words, 8, 1}), {"l1d-misses", words / 8},
                   {"dtlb-misses", side});
    assert_figures(((struct cold_run){GEOMETRY, columns, side, 8 * side, side}),
                   {"l1d-misses", words}, {"dtlb-misses", words});
}

TEST(a_straddle_is_one_access_to_two_lines) {
    assert_figures(sweep(straddling_reads, 100, 2 * LINE), {"l1d-accesses", 100 * PASSES},
                   {"l1d-straddles", 100 * PASSES}, {"l1d-misses", 100}, {"l2-accesses", 200});
    assert_figures(sweep(straddling_writes, 100, LINE), {"l1d-write-misses", 100},
                   {"l2-write-accesses", 101});
    assert_figures(sweep(last_words, 100, 2 * LINE), {"l1d-straddles", 0}, {"l2-accesses", 100});
    assert_figures(sweep(page_straddles, 32, 2 * PAGE), {"dtlb-misses", 32});
    assert_figures(sweep(page_straddles, 40, 2 * PAGE), {"dtlb-misses", 40 * PASSES});
}

TEST(reads_and_writes_are_apart) {
    const uint64_t lines = 1024, all = lines * PASSES;
    assert_figures(sweep(writes, lines, LINE), {"l1d-write-misses", all}, {"l1d-read-misses", 0},
                   {"l1d-write-hits", 0}, {"l2-write-accesses", all}, {"l2-read-accesses", 0},
                   {"l2-write-hits", all - lines}, {"llc-write-misses", lines},
                   {"llc-read-misses", 0}, {"dtlb-write-misses", 16}, {"dtlb-read-misses", 0});
    assert_figures(sweep(changes, lines, LINE), {"l1d-accesses", 2 * all}, {"l1d-read-misses", all},
                   {"l1d-write-misses", 0}, {"l1d-write-hits", all}, {"l2-write-accesses", 0});
    assert_figures(sweep(writes_then_reads, lines, LINE), {"l1d-read-hits", all},
                   {"L1-dcache-load-misses", 0}, {"L1-dcache-store-misses", all});
}

TEST(the_tlb_reaches_so_many_pages) {
    assert_figures(sweep(reads, 64, PAGE), {"dtlb-misses", 64}, {"dtlb-hits", 64 * (PASSES - 1)});
    assert_figures(sweep(reads, 65, PAGE), {"dtlb-misses", 65 + 5 * (PASSES - 1)});
    assert_figures(sweep(reads, 5, 16 * PAGE), {"dTLB-load-misses", 5 * PASSES});
}

TEST(code_has_its_own_first_level) {
    const struct cold_run small = {GEOMETRY, small_code, .a = PASSES},
                          large = {GEOMETRY, large_code, .a = PASSES};
    const uint64_t instructions = 1 + (256 * 16 + 2) * PASSES;
    assert_figures(small, {"l1i-accesses", instructions}, {"l1i-misses", 257},
                   {"l1i-hits", instructions - 257}, {"l1d-misses", 0}, {"dtlb-misses", 0});
    assert_figures(large, {"l1i-misses", 1025 * PASSES}, {"l2-read-accesses", 1025 * PASSES},
                   {"l2-misses", 1025}, {"llc-read-misses", 1025});
}

TEST(sets_and_ways_need_be_no_power_of_two) {
    const char *odd = "l1d=48K/12,l2=96K/4,llc=1920K/3,dtlb=30/3";
    assert_figures(sweep_in(odd, reads, 768, LINE), {"l1d-misses", 768});
    assert_figures(sweep_in(odd, reads, 769, LINE), {"l1d-misses", 769 + 13 * (PASSES - 1)});
    assert_figures(sweep_in(odd, reads, 1537, LINE), {"l2-misses", 1537 + 5 * (PASSES - 1)});
    assert_figures(sweep_in(odd, reads, 30721, LINE), {"llc-misses", 30721 + 4 * (PASSES - 1)});
    assert_figures(sweep_in(odd, reads, 4, 10 * PAGE), {"dtlb-misses", 4 * PASSES});
    assert_figures(sweep_in(odd, reads, 4, 16 * PAGE), {"dtlb-misses", 4});
}

TEST(direct_mapped_and_fully_associative) {
    assert_figures(sweep_in("l1d=4K/1", reads, 64, LINE), {"l1d-misses", 64});
    assert_figures(sweep_in("l1d=4K/1", reads, 2, PAGE), {"l1d-misses", 2 * PASSES});
    assert_figures(sweep_in("l1d=4K/64", reads, 64, PAGE), {"l1d-misses", 64});
    assert_figures(sweep_in("l1d=4K/64", reads, 65, LINE), {"l1d-misses", 65 * PASSES});
    assert_figures(sweep_in("l1d=64/1,dtlb=1/1", reads, 2, PAGE), {"l1d-misses", 2 * PASSES},
                   {"dtlb-misses", 2 * PASSES});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sweep_that_fits_misses_once),
        cmocka_unit_test(a_sweep_that_does_not_fit_misses_again),
        cmocka_unit_test(lines_conflict_in_a_set),
        cmocka_unit_test(the_least_recently_used_line_goes),
        cmocka_unit_test(rows_beat_columns),
        cmocka_unit_test(a_straddle_is_one_access_to_two_lines),
        cmocka_unit_test(reads_and_writes_are_apart),
        cmocka_unit_test(the_tlb_reaches_so_many_pages),
        cmocka_unit_test(code_has_its_own_first_level),
        cmocka_unit_test(sets_and_ways_need_be_no_power_of_two),
        cmocka_unit_test(direct_mapped_and_fully_associative),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
