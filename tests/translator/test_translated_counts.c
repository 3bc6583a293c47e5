/* Every event, on assembly whose counts are worked out by hand from the events' definitions. */
#include "support/translation.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __x86_64__
#include <cpuid.h>

#define ALL_EVENTS                                                                                 \
    "instructions,branches,branches-conditional,branches-taken,loads,stores,load-bytes,"           \
    "store-bytes,flops,flops-single,flops-double"

/* In that order. */
struct counts {
    uint64_t instructions, branches, conditional, taken, loads, stores, load_bytes, store_bytes,
        flops, singles, doubles;
};
enum { EVENTS = sizeof(struct counts) / sizeof(uint64_t), TURNS = 1000 };

/* Each kernel runs its body `turns` times, with 4 KB of zeros at r8. */
typedef void kernel(uint64_t turns, void *memory);

#define KERNEL(name, set_up, body)                                                                 \
    kernel name;                                                                                   \
    __asm__(".text\n.intel_syntax noprefix\n" #name ":\n mov r9, rdi\n mov r8, rsi\n" set_up       \
            "\n9:\n" body "\n dec r9\n jnz 9b\n ret\n.att_syntax\n")

KERNEL(empty, "", "");
KERNEL(branches, "",
       "xor eax, eax; jnz 1f; 1: jz 2f; nop; 2: jmp 3f; 3: lea rax, [rip + 4f]; jmp rax;"
       "5: ret; 4: call 5b; lea rax, [rip + 5b]; call rax");
/* The engine sees brk(), and not getpid(). */
KERNEL(system_calls, "", "mov eax, 39; syscall; mov eax, 12; xor edi, edi; syscall");
KERNEL(loop_instruction, "", "mov ecx, 3; 1: loop 1b; jrcxz 2f; 2:");
KERNEL(memory, "",
       "mov al, [r8]; mov [r8], rax; add [r8 + 8], eax; push rax; pop rax;"
       "movups xmm0, [r8]; cmp word ptr [r8], 0; push qword ptr [r8]; pop qword ptr [r8]");
KERNEL(hints, "", "lea rax, [r8]; nop dword ptr [r8]; prefetcht0 [r8]; prefetchw [r8]");
KERNEL(strings, "",
       "mov rdi, r8; mov ecx, 100; xor eax, eax; rep stosq;"
       "mov rsi, r8; mov ecx, 7; rep movsb; rep movsb;"
       "mov rdi, r8; mov rcx, -1; repne scasb; movsw");
KERNEL(x87, "fldz", "fld1; fadd st(1), st; fmul dword ptr [r8]; fsqrt; fabs; faddp; ffree st(1)");
KERNEL(sse, "xorps xmm0, xmm0",
       "addss xmm0, xmm0; mulps xmm0, xmm0; subsd xmm0, xmm0; sqrtpd xmm0, xmm0;"
       "minps xmm0, xmm0; maxsd xmm0, xmm0; andps xmm0, xmm0; paddd xmm0, xmm0");
KERNEL(fused, "vzeroall",
       "vaddps ymm0, ymm0, ymm0; vfmadd231pd ymm0, ymm0, ymm0;"
       "vfnmsub132ss xmm0, xmm0, xmm0; vmulpd xmm0, xmm0, [r8]");
KERNEL(masks, "vzeroall; vpcmpeqd xmm1, xmm1, xmm1; vpsrldq xmm1, xmm1, 4",
       "vmaskmovps ymm0, ymm1, [r8]; vmaskmovps [r8], ymm1, ymm0;"
       "vmovdqa ymm2, ymm1; vpgatherdd ymm0, [r8 + 4 * ymm3], ymm2");
KERNEL(wide, "vzeroall; mov eax, 0x107; kmovw k1, eax",
       "vfmadd231ps zmm0, zmm0, zmm0; vaddpd zmm0{k1}, zmm0, zmm0; vmovups zmm0{k1}, [r8];"
       "kmovw k2, k1; vscatterdps [r8 + 4 * zmm3]{k2}, zmm0");

KERNEL(wide_loads, "vzeroall; movabs rax, 0x8000000100000305; kmovq k1, rax",
       "vmovdqu8 zmm17{k1}{z}, [r8]; vmovdqu16 ymm0{k1}, [r8]; vpmovzxbd zmm0{k1}, [r8];"
       "vexpandpd zmm0{k1}, [r8]; vmovss xmm0{k1}, [r8]; vpaddd zmm0{k1}, zmm0, [r8];"
       "vpaddq zmm0, zmm0, qword ptr [r8]{1to8}; kmovq k2, k1; vpgatherqd ymm0{k2}, [r8 + zmm3]");
KERNEL(wide_flops, "vzeroall; mov eax, 0x8306; kmovw k1, eax",
       "vaddps zmm0, zmm0, zmm0, {rz-sae}; vmaxpd zmm0, zmm0, zmm0, {sae};"
       "vaddsd xmm0, xmm0, xmm0, {ru-sae}; vmulss xmm0{k1}, xmm0, xmm0;"
       "vfmadd213ps zmm0{k1}{z}, zmm0, dword ptr [r8]{1to16}; vsqrtpd xmm20{k1}, xmm0;"
       "vrcp14ps zmm1, zmm0; vcmpeqps k2, zmm0, zmm0");
KERNEL(halves, "vzeroall; mov eax, 0x80000106; kmovd k1, eax",
       "vfmadd231ph zmm0, zmm0, zmm0; vaddsh xmm0, xmm0, xmm0; vmulph ymm0, ymm0, [r8];"
       "vsubph zmm0{k1}, zmm0, zmm0; vmaxph xmm0{k1}, xmm0, xmm0; vmovsh xmm0{k1}, [r8];"
       "vrcpph zmm1, zmm0; vcvtph2psx zmm1, ymm0");
KERNEL(complex_halves, "vzeroall; mov eax, 0x106; kmovd k1, eax",
       "vfmaddcph zmm1, zmm0, zmm0; vfcmulcph ymm1{k1}, ymm0, ymm0; vfcmaddcsh xmm1, xmm0, xmm0");
KERNEL(bfloat16, "vzeroall; mov eax, 0x106; kmovw k1, eax",
       "vdpbf16ps zmm0, zmm1, zmm1; vdpbf16ps ymm0{k1}, ymm1, [r8]; vcvtneps2bf16 ymm2, zmm1");
KERNEL(byte_masks, "mov eax, 0x80ff0180; movd mm1, eax; pxor mm0, mm0",
       "mov rdi, r8; maskmovq mm0, mm1");
KERNEL(frames, "",
       "enter 24, 0; leave; enter 8, 32; leave; enter 0, 1; leave; mov rdx, rbp;"
       "lea rbp, [r8 + 1024]; enter 16, 5; leave; mov rbp, rdx");

static void measure(tallyho_counters *counters, kernel *run, uint64_t turns, uint64_t *counts) {
    static _Alignas(64) char zeros[4096];
    uint64_t before[EVENTS] = {0};
    memset(zeros, 0, sizeof zeros);
    assert_int_equal(tallyho_counters_read(counters, before), 0);
    run(turns, zeros);
    assert_int_equal(tallyho_counters_read(counters, counts), 0);
    for (size_t i = 0; i < tallyho_counters_size(counters); i++)
        counts[i] -= before[i];
}

/* Called through a pointer, so that both measurements run the very same code around the kernel. */
static void (*volatile measurer)(tallyho_counters *, kernel *, uint64_t, uint64_t *) = measure;

static void check_events(const char *events, size_t first, kernel *run, const uint64_t *per_turn) {
    tallyho_counters *counters = open_translated(events);
    uint64_t few[EVENTS], many[EVENTS];
    measurer(counters, run, 5, few);
    measurer(counters, run, 5, few);
    measurer(counters, run, 5 + TURNS, many);
    size_t count = tallyho_counters_size(counters);
    tallyho_counters_close(counters);
    for (size_t i = 0; i < count; i++)
        if (many[i] - few[i] != TURNS * per_turn[first + i])
            fail_msg("event %zu of %s: %lu, not %lu", i, events, many[i] - few[i],
                     TURNS * per_turn[first + i]);
}

/* All events at once, and each alone, since the code that counts depends on which are wanted. */
static void check(kernel *run, struct counts body) {
    body.instructions += 2;
    body.branches++;
    body.conditional++;
    body.taken++;
    uint64_t per_turn[EVENTS];
    memcpy(per_turn, &body, sizeof per_turn);
    check_events(ALL_EVENTS, 0, run, per_turn);
    char names[] = ALL_EVENTS, *rest = names;
    for (size_t i = 0; i < EVENTS; i++)
        check_events(strsep(&rest, ","), i, run, per_turn);
}

static void a_tight_loop(void **state) {
    (void)state;
    check(empty, (struct counts){0});
}

static void each_kind_of_branch(void **state) {
    (void)state;
    check(branches, (struct counts){11, 8, 2, 1, 2, 2, 16, 16, .flops = 0});
    check(loop_instruction, (struct counts){5, 4, 4, 3, .flops = 0});
}

static void calls_and_system_calls(void **state) {
    (void)state;
    check_events("calls,syscalls", 0, branches, (const uint64_t[EVENTS]){2, 0});
    check_events("calls,syscalls,instructions", 0, system_calls,
                 (const uint64_t[EVENTS]){0, 2, 5 + 2});
}

static void loads_and_stores(void **state) {
    (void)state;
    check(memory, (struct counts){9, .loads = 7, 5, 1 + 4 + 8 + 16 + 2 + 8 + 8, 8 + 4 + 8 + 8 + 8});
    check(hints, (struct counts){.instructions = 4});
    check(frames, (struct counts){11, .loads = 4 + 4, 1 + 1 + 2 + 6, 8 * 8, 10 * 8});
    check(byte_masks, (struct counts){2, .stores = 1, .store_bytes = 3});
    __asm__ volatile("emms");
}

static void repeated_strings(void **state) {
    (void)state;
    check(strings, (struct counts){12, .loads = 7 + 1 + 1, 100 + 7 + 1, 7 + 1 + 2, 800 + 7 + 2});
}

static void flops_of_x87_and_sse(void **state) {
    (void)state;
    check(x87, (struct counts){7, .loads = 1, .load_bytes = 4, .flops = 4, .doubles = 4});
    __asm__ volatile("emms");
    check(sse, (struct counts){8, .flops = 13, 1 + 4 + 4, 1 + 2 + 1});
}

static void avx2_with_fma_and_masks(void **state) {
    (void)state;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        skip_because("this processor has no AVX2 with FMA");
    check(fused, (struct counts){4, .loads = 1, .load_bytes = 16, .flops = 20, 8 + 2, 8 + 2});
    check(masks, (struct counts){4, .loads = 1 + 3, 1, 12 + 12, 12});
}

static void avx512_with_masks(void **state) {
    (void)state;
    if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw"))
        skip_because("this processor has no AVX-512");
    check(wide, (struct counts){5, .loads = 1, 4, 16, 16, 32 + 3, 32, 3});
    check(wide_loads,
          (struct counts){9, .loads = 7 + 2, .load_bytes = 6 + 8 + 4 + 16 + 4 + 16 + 8 + 8});
    check(wide_flops,
          (struct counts){8, .loads = 1, .load_bytes = 4, .flops = 36, 16 + 0 + 10, 8 + 1 + 1});
}

static void half_precision_is_neither_single_nor_double(void **state) {
    (void)state;
    unsigned unused, features = 0;
    __get_cpuid_count(7, 0, &unused, &unused, &unused, &features);
    if (!__builtin_cpu_supports("avx512vl") || !(features & bit_AVX512FP16))
        skip_because("this processor has no AVX-512 FP16");
    check(halves, (struct counts){8, .loads = 2, .load_bytes = 32, .flops = 64 + 1 + 16 + 4 + 2});
    check(complex_halves, (struct counts){3, .flops = 16 * 8 + 2 * 6 + 8});
}

static void a_bfloat16_dot_product_is_two_multiply_adds_a_lane(void **state) {
    (void)state;
    if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bf16"))
        skip_because("this processor has no AVX-512 BF16");
    check(bfloat16, (struct counts){3, .loads = 1, .load_bytes = 2 * 4, .flops = (16 + 2) * 4});
}

static void *spin_elsewhere(void *unused) {
    empty(10000000, NULL);
    return unused;
}

static void other_threads_are_not_counted(void **state) {
    (void)state;
    tallyho_counters *counters = open_translated("instructions");
    pthread_t thread;
    uint64_t count;
    assert_int_equal(pthread_create(&thread, NULL, spin_elsewhere, NULL), 0);
    pthread_join(thread, NULL);
    assert_int_equal(tallyho_counters_read(counters, &count), 0);
    tallyho_counters_close(counters);
    assert_in_range(count, 1, 10000000);
}

static uint64_t instructions_in_turns(tallyho_counters *counters) {
    uint64_t few[EVENTS], many[EVENTS];
    measurer(counters, empty, 1, few);
    measurer(counters, empty, 1, few);
    measurer(counters, empty, 1 + TURNS, many);
    return many[0] - few[0];
}

static void *count_on_own_thread(void *result) {
    tallyho_counters *counters = open_translated("instructions");
    *(uint64_t *)result = instructions_in_turns(counters);
    tallyho_counters_close(counters);
    return NULL;
}

static void sets_overlap_on_threads_and_across_fork(void **state) {
    (void)state;
    tallyho_counters *first = open_translated("instructions"),
                     *second = open_translated("branches,loads");
    pthread_t thread;
    uint64_t on_thread = 0;
    pthread_create(&thread, NULL, count_on_own_thread, &on_thread);
    pthread_join(thread, NULL);
    tallyho_counters_close(second);
    pid_t child = fork();
    if (child == 0)
        _exit(instructions_in_turns(first) != UINT64_C(2) * TURNS);
    int status;
    waitpid(child, &status, 0);
    uint64_t here = instructions_in_turns(first);
    tallyho_counters_close(first);
    assert_int_equal(status, 0);
    assert_int_equal(on_thread, 2 * TURNS);
    assert_int_equal(here, 2 * TURNS);
}

static void a_series_has_exact_samples(void **state) {
    (void)state;
    tallyho_counters *counters = open_translated("instructions,ticks");
    tallyho_series *series;
    uint64_t samples[4][2];
    assert_int_equal(tallyho_series_open(&series, "turns", counters, 4), 0);
    for (volatile uint64_t i = 1; i <= 4; i++) {
        empty(i * TURNS, NULL);
        tallyho_series_sample(series);
    }
    tallyho_event_info ticks = {.size = sizeof ticks};
    tallyho_counters_describe(counters, 1, &ticks);
    tallyho_counters_close(counters);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(tallyho_series_get(series, i, samples[i]), 0);
    tallyho_series_close(series);
    assert_int_equal(samples[2][0] - samples[1][0], 2 * TURNS);
    assert_int_equal(samples[3][0] - samples[2][0], 2 * TURNS);
    assert_true(ticks.under_translation);
}

static void use_of_gs_makes_reads_fail_with_the_reason(void **state) {
    (void)state;
    tallyho_counters *counters = open_translated("instructions");
    uint64_t count, word = 42, loaded;
    __asm__ volatile("mov %%gs:(%1), %0" : "=r"(loaded) : "r"(&word), "m"(word));
    assert_int_equal(loaded, 42);
    tallyho_counters *later = open_translated("instructions");
    assert_true(tallyho_counters_read(counters, &count) < 0);
    assert_contains(tallyho_error(), "gs register");
    tallyho_counters_close(counters);
    assert_int_equal(instructions_in_turns(later), 2 * TURNS);
    tallyho_counters_close(later);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tight_loop),
        cmocka_unit_test(each_kind_of_branch),
        cmocka_unit_test(calls_and_system_calls),
        cmocka_unit_test(loads_and_stores),
        cmocka_unit_test(repeated_strings),
        cmocka_unit_test(flops_of_x87_and_sse),
        cmocka_unit_test(avx2_with_fma_and_masks),
        cmocka_unit_test(avx512_with_masks),
        cmocka_unit_test(half_precision_is_neither_single_nor_double),
        cmocka_unit_test(a_bfloat16_dot_product_is_two_multiply_adds_a_lane),
        cmocka_unit_test(other_threads_are_not_counted),
        cmocka_unit_test(sets_overlap_on_threads_and_across_fork),
        cmocka_unit_test(a_series_has_exact_samples),
        cmocka_unit_test(use_of_gs_makes_reads_fail_with_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#else
static void the_reason_names_the_architecture(void **state) {
    (void)state;
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_ALWAYS};
    assert_true(tallyho_counters_open(&counters, "instructions", &options) < 0);
    assert_contains(tallyho_error(), "translation is x86-64 only");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_reason_names_the_architecture)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
#endif
