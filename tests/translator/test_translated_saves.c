/* The instructions that save and restore the processor's state. The oracle for a save is the
 * processor: the bytes that it writes. */
#include "support/model.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <signal.h>
#include <sys/time.h>

enum { AREA_BYTES = 4096, LINE_BYTES = 64, HEADER_AT = 512, HEADER_BYTES = 64 };
enum { X87 = 1, SSE = 2, AVX = 4, AVX512 = 0xe0 };

/* An area in the standard form, with each component in its initial state. */
_Alignas(64) const uint32_t initial_state[AREA_BYTES / 4] = {[6] = 0x1f80};
const uint16_t double_precision = 0x27f;

/* The components to save are in r9, and the offset of the area in r10. With r11, all up to AVX are
 * in use. */
#define SAVE(name, instruction)                                                                    \
    COLD_CODE(name, "mov eax, 0xe7; xor edx, edx; xrstor [rip + initial_state];"                   \
                    "pcmpeqb xmm1, xmm1; test r11, r11; jz 1f;"                                    \
                    "fldcw [rip + double_precision]; vcmpps ymm2, ymm2, ymm2, 15;"                 \
                    "1: mov eax, r9d;" instruction " [r8 + r10]; fninit; vzeroupper")

SAVE(by_fxsave, "fxsave");
SAVE(by_fnsave, "fnsave");
SAVE(by_xsave, "xsave64");
SAVE(by_xsaveopt, "xsaveopt");
SAVE(by_xsavec, "xsavec");

COLD_CODE(by_fxrstor, "fxrstor [r8 + r10]; fninit");
COLD_CODE(by_xrstor, "mov eax, r9d; xor edx, edx; xrstor [r8 + r10]; fninit; vzeroupper");

struct footprint {
    uint64_t bytes, lines;
};

/* A byte was written if it is the same over two backgrounds. */
static struct footprint written_by(struct cold_run run) {
    static uint8_t first[AREA_BYTES];
    uint8_t *area = (uint8_t *)model_memory();
    struct footprint footprint = {0};
    memset(area, 0xff, AREA_BYTES);
    run.code(TR_FLUSH_CACHES, (char *)area, run.a, run.b, run.c);
    memcpy(first, area, AREA_BYTES);
    memset(area, 0, AREA_BYTES);
    run.code(TR_FLUSH_CACHES, (char *)area, run.a, run.b, run.c);
    for (size_t i = 0, last_line = SIZE_MAX; i < AREA_BYTES; i++) {
        /* These two change only some bits of the header's first word, but write it all. */
        bool updates_header = run.code == by_xsave || run.code == by_xsaveopt;
        if (first[i] != area[i] && !(updates_header && i - run.b - HEADER_AT < sizeof(uint64_t)))
            continue;
        footprint.bytes++;
        footprint.lines += i / LINE_BYTES != last_line;
        last_line = i / LINE_BYTES;
    }
    return footprint;
}

static void check_save(cold_code *code, uint64_t components, uint64_t offset, bool uses_all) {
    struct cold_run run = {GEOMETRY, code, components, offset, uses_all};
    struct footprint written = written_by(run);
    bool reads_header = code == by_xsave || code == by_xsaveopt;
    assert_figures(run, {"store-bytes", written.bytes},
                   {"l2-write-accesses", written.lines - reads_header});
}

static void need_xsavec(void) {
    unsigned features = 0, unused;
    need_translator();
    __get_cpuid_count(0xd, 1, &features, &unused, &unused, &unused);
    if (!__builtin_cpu_supports("avx") || !(features & bit_XSAVEC))
        skip_because("this processor has no AVX with xsavec");
}

TEST(a_save_counts_the_bytes_and_lines_that_it_writes) {
    static const uint64_t requests[] = {X87, SSE, SSE | AVX, X87 | SSE | AVX | AVX512};
    need_xsavec();
    check_save(by_fxsave, 0, 0, true);
    check_save(by_fxsave, 0, 48, true);
    check_save(by_fnsave, 0, 32, true);
    for (size_t i = 0; i < sizeof requests / sizeof *requests; i++) {
        for (int uses_all = 0; uses_all < 2; uses_all++) {
            check_save(by_xsave, requests[i], 64, uses_all);
            check_save(by_xsaveopt, requests[i], 64, uses_all);
            check_save(by_xsavec, requests[i], 64, uses_all);
        }
    }
}

static struct cold_run restore_after(cold_code *save, cold_code *restore, uint64_t components) {
    memset(model_memory(), 0, AREA_BYTES);
    save(TR_FLUSH_CACHES, model_memory(), X87 | SSE | AVX, 0, true);
    return (struct cold_run){GEOMETRY, restore, components, 0, 0};
}

/* x87 has 152 bytes, SSE 256 and MXCSR's 8, and AVX 256. */
TEST(a_restore_reads_the_header_and_what_is_both_asked_for_and_there) {
    need_xsavec();
    assert_figures(restore_after(by_fxsave, by_fxrstor, 0), {"load-bytes", 416}, {"loads", 7},
                   {"l1d-misses", 7}, {"stores", 0});
    assert_figures(restore_after(by_xsave, by_xrstor, X87 | SSE | AVX | AVX512),
                   {"load-bytes", 416 + HEADER_BYTES + 256}, {"l1d-misses", 7 + 1 + 4});
    assert_figures(restore_after(by_xsave, by_xrstor, AVX), {"load-bytes", 8 + HEADER_BYTES + 256},
                   {"loads", 1 + 1 + 4});
    assert_figures(restore_after(by_xsavec, by_xrstor, X87), {"load-bytes", 152 + HEADER_BYTES},
                   {"l1d-misses", 3 + 1});
    assert_figures(restore_after(by_xsavec, by_xrstor, AVX), {"load-bytes", HEADER_BYTES + 256});
}

/* It makes no store. */
void ignore(int number);
__asm__(".text\nignore: ret\n");

/* Counts in the image's last word, which is spare, the saves that do not point to the division. The
 * exception that it leaves pending makes any processor save the pointer. */
const uint16_t traps_division = 0x37b;
COLD_CODE(saves_often, "xor edx, edx; 1: fldcw [rip + traps_division]; fldz; fld1;"
                       "2: fdiv st, st(1); fxsave64 [r8]; fninit; lea rax, [rip + 2b];"
                       "cmp rax, [r8 + 8]; setne al; movzx eax, al; add rdx, rax; dec r9; jnz 1b;"
                       "add [r8 + 504], rdx");

TEST(signals_at_any_moment_change_neither_the_count_nor_the_image) {
    enum { TURNS = 20000 };
    need_translator();
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer's own handler makes stores");
#endif
    memset(model_memory(), 0, AREA_BYTES);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    assert_figures(((struct cold_run){GEOMETRY, saves_often, TURNS, 0, 0}),
                   {"store-bytes", TURNS * 416 + 8}, {"l1d-write-accesses", TURNS * 7 + 1});
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    assert_int_equal(*(const uint64_t *)(model_memory() + 504), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_save_counts_the_bytes_and_lines_that_it_writes),
        cmocka_unit_test(a_restore_reads_the_header_and_what_is_both_asked_for_and_there),
        cmocka_unit_test(signals_at_any_moment_change_neither_the_count_nor_the_image),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
int main(void) {
    puts("skipped: translation is x86-64 only");
    return 77;
}
#endif
