/* AMX's tiles, and transactions, on the processor or under an emulator. The expected figures follow
 * from the shapes of the tiles. */
#include "support/model.h"

#if defined(__x86_64__) && !defined(TALLYHO_SANITIZED)
#include "support/emulated_tiles.h"
#include "support/samplers.h"

#include <sys/mman.h>

/* tmm0 += tmm1 * tmm2 with full tiles, and tmm5 += tmm6 * tmm7 with small ones. */
enum { ROWS = 5, DEPTH = 3, COLUMNS = 7 };
enum { FULL_FLOPS = 2 * 16 * 32 * 16, SMALL_FLOPS = 2 * ROWS * 2 * DEPTH * COLUMNS };

static const struct {
    uint8_t palette, reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} shapes = {1, .row_bytes = {64, 64, 64, [5] = 4 * COLUMNS, 4 * DEPTH, 4 * COLUMNS},
            .rows = {16, 16, 16, [5] = ROWS, ROWS, DEPTH}};

/* The stride is in r9. */
COLD_CODE(load_full, "tileloadd tmm1, [r8 + r9]");
COLD_CODE(load_small, "tileloaddt1 tmm6, [r8 + 4 * r9 + 4160]; mov eax, [r8 + r10]");
COLD_CODE(store_small, "tilestored [r8 + r9 + 48], tmm7");
COLD_CODE(multiply_full, "tdpbf16ps tmm0, tmm1, tmm2");
COLD_CODE(multiply_small, "tdpbf16ps tmm5, tmm6, tmm7");
COLD_CODE(multiply_integers, "tdpbssd tmm0, tmm1, tmm2; tdpbuud tmm5, tmm6, tmm7; tilezero tmm0");
/* tdpfp16ps, tcmmimfp16ps and tcmmrlfp16ps, of the small tiles. Older assemblers lack them. */
COLD_CODE(multiply_halves, ".byte 0xc4, 0xe2, 0x43, 0x5c, 0xee, 0xc4, 0xe2, 0x41, 0x6c, 0xee;"
                           ".byte 0xc4, 0xe2, 0x40, 0x6c, 0xee");
COLD_CODE(multiply_often, "mov ecx, 100; 1: tileloadd tmm1, [r8 + r9]; tdpbf16ps tmm0, tmm1, tmm2;"
                          "tilestored [r8 + r9], tmm0; dec ecx; jnz 1b");
COLD_CODE(transaction, "mov eax, -1; xbegin 1f; nop; nop; xend; 1: mov [r8], eax");

static struct cold_run run_of(cold_code *code, uint64_t a, uint64_t b) {
    return (struct cold_run){GEOMETRY, code, a, b, 0};
}

static void configure(void) {
    __asm__ volatile("ldtilecfg (%0)" : : "a"(&shapes) : "memory");
}

static void check_moves(void) {
    assert_figures(run_of(load_full, 64, 0), {"instructions", 1}, {"loads", 16},
                   {"load-bytes", 1024}, {"stores", 0}, {"l1d-misses", 16}, {"dtlb-misses", 1});
    assert_figures(run_of(load_full, 4096, 0), {"l1d-misses", 16}, {"dtlb-misses", 16});
    assert_figures(run_of(load_full, 0, 0), {"l1d-misses", 1}, {"l1d-hits", 15});
    assert_figures(run_of(load_small, -UINT64_C(32), 4160 - (ROWS - 1) * 128), {"loads", ROWS + 1},
                   {"load-bytes", ROWS * 4 * DEPTH + 4}, {"l1d-misses", ROWS});
    assert_figures(run_of(store_small, 256, 0), {"stores", DEPTH}, {"loads", 0},
                   {"store-bytes", DEPTH * 4 * COLUMNS}, {"l1d-straddles", DEPTH},
                   {"l2-write-accesses", 2 * DEPTH});
}

static void check_products(void) {
    assert_figures(run_of(multiply_full, 0, 0), {"flops", FULL_FLOPS}, {"flops-single", 0},
                   {"loads", 0}, {"instructions", 1});
    assert_figures(run_of(multiply_small, 0, 0), {"flops", SMALL_FLOPS});
    assert_figures(run_of(multiply_integers, 0, 0), {"flops", 0}, {"instructions", 3});
    assert_figures(run_of(multiply_often, 64, 0), {"flops", 100 * FULL_FLOPS},
                   {"load-bytes", 100 * 1024}, {"store-bytes", 100 * 1024}, {"l1d-misses", 16});
}

static void count_in_loop(tallyho_sampler *sampler, const tallyho_sample *sample, void *samples) {
    (void)sampler;
    enum { LOOP_BYTES = 128 };
    *(uint64_t *)samples += sample->address - (uintptr_t)multiply_often < LOOP_BYTES;
}

static void check_samples(void) {
    uint64_t samples = 0;
    tallyho_sampler *sampler =
        open_sampler("flops", (tallyho_sampler_options){.period = 2 * FULL_FLOPS,
                                                        .callback = count_in_loop,
                                                        .user_data = &samples,
                                                        .translate = TALLYHO_TRANSLATE_ALWAYS});
    multiply_often(TR_FLUSH_CACHES, model_memory(), 64, 0, 0);
    finish_sampler(sampler);
    assert_int_equal(samples, 50);
}

static void check_tiles(void) {
    configure();
    check_moves();
    check_products();
    check_samples();
}

TEST(tiles_on_the_processor) {
    need_translator();
    if (!can_use_tiles())
        skip_because("this machine has no AMX");
    check_tiles();
    __asm__ volatile("tilerelease");
}

/* A failed assertion must end the child. */
static void assert_passes_emulated(void (*body)(void), int interruption) {
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    int status = run_emulated(body, interruption);
    unsetenv("CMOCKA_TEST_ABORT");
    if (status < 0)
        skip_because("this machine denies ptrace");
    assert_int_equal(status, 0);
}

static void check_all_tiles(void) {
    check_tiles();
    assert_figures(run_of(multiply_halves, 0, 0), {"flops", 3 * SMALL_FLOPS}, {"instructions", 3});
}

static void need_emulation(void) {
    need_translator();
    if (has_amx())
        skip_because("this processor has AMX, which the emulator cannot take over");
}

TEST(tiles_under_emulation) {
    need_emulation();
    assert_passes_emulated(check_all_tiles, 0);
}

static void do_nothing(int number) {
    (void)number;
}

static void check_amid_signals(void) {
    signal(SIGUSR1, do_nothing);
    configure();
    assert_figures(run_of(multiply_often, 64, 0), {"flops", 100 * FULL_FLOPS},
                   {"store-bytes", 100 * 1024});
}

TEST(a_signal_just_after_a_tile_instruction_loses_nothing) {
    need_emulation();
    assert_passes_emulated(check_amid_signals, SIGUSR1);
}

static void check_transaction(void) {
    assert_figures(run_of(transaction, 0, 0), {"instructions", 3}, {"branches", 0}, {"stores", 1});
    assert_int_equal(*(const uint32_t *)model_memory(), 0);
}

TEST(a_transaction_aborts_at_once) {
    need_translator();
    assert_passes_emulated(check_transaction, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tiles_on_the_processor),
        cmocka_unit_test(tiles_under_emulation),
        cmocka_unit_test(a_signal_just_after_a_tile_instruction_loses_nothing),
        cmocka_unit_test(a_transaction_aborts_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void) {
    puts("skipped: it needs the translator, and faults that no sanitizer takes");
    return 77;
}
#endif
