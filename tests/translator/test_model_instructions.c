/* The lines that each kind of instruction touches. Most bodies go on to read, in the plainest way,
 * the lines that it should have brought, so a wrong address shows as a further miss. */
#include "support/model.h"

#include <sys/auxv.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

static struct cold_run run_of(cold_code *code, uint64_t a, uint64_t b, uint64_t c) {
    return (struct cold_run){GEOMETRY, code, a, b, c};
}

/* The body's first access misses, and all the rest hit. */
#define assert_one_line(code) assert_figures(run_of(code, 0, 0, 0), {"l1d-misses", 1})

#define STRING(name, instruction)                                                                  \
    COLD_CODE(name,                                                                                \
              "lea rsi, [r8 + r9]; lea rdi, [r8 + r10]; mov rcx, r11; xor eax, eax;" instruction   \
              "; cld")

STRING(copy_bytes, "rep movsb");
STRING(copy_words, "rep movsq");
STRING(copy_words_down, "std; rep movsq");
STRING(fill_words, "rep stosq");
STRING(fill_bytes_down, "std; rep stosb");
STRING(load_words, "rep lodsq");
STRING(compare_bytes, "repe cmpsb");
STRING(find_zero, "repne scasb");
STRING(copy_one_word, "movsq");

enum { FAR = 1 << 20 };

TEST(strings_touch_each_line_once) {
    assert_figures(run_of(copy_bytes, 0, FAR, 6400), {"l1d-read-misses", 100},
                   {"l1d-write-misses", 100}, {"l1d-hits", 2 * 6300}, {"l1d-straddles", 0});
    assert_figures(run_of(copy_bytes, 63, FAR + 1, 6400), {"l1d-read-misses", 101},
                   {"l1d-write-misses", 101});
    assert_figures(run_of(copy_bytes, 0, FAR, 0), {"l1d-accesses", 0}, {"l1d-misses", 0});
    assert_figures(run_of(copy_words_down, 6392, FAR + 6400, 800), {"l1d-read-misses", 100},
                   {"l1d-write-misses", 101});
    assert_figures(run_of(fill_words, 0, 0, FAR), {"l1d-write-misses", FAR / 8},
                   {"l1d-read-misses", 0}, {"dtlb-write-misses", FAR / 512});
    assert_figures(run_of(fill_bytes_down, 0, 640, 66), {"l1d-write-misses", 3});
    assert_figures(run_of(load_words, 0, FAR, 80), {"l1d-read-misses", 10}, {"l1d-misses", 10});
    assert_figures(run_of(compare_bytes, 0, FAR, 640), {"l1d-read-misses", 20});
    assert_figures(run_of(find_zero, 0, 0, 6400), {"l1d-accesses", 1}, {"l1d-misses", 1});
    assert_figures(run_of(copy_one_word, 0, FAR, 0), {"l1d-read-misses", 1},
                   {"l1d-write-misses", 1});
}

TEST(unaligned_elements_straddle) {
    assert_figures(run_of(copy_words, 4, FAR, 800), {"l1d-straddles", 100},
                   {"l1d-read-misses", 101}, {"l1d-write-misses", 100});
    assert_figures(run_of(copy_words_down, 6401, FAR + 6404, 800), {"l1d-straddles", 200},
                   {"l1d-read-misses", 101}, {"l1d-write-misses", 101});
}

COLD_CODE(indexed, "mov ecx, 100; mov rax, [r8 + 8 * rcx + 4096]; mov rax, [r8 + 4896]");
COLD_CODE(without_base, "mov rcx, r8; shr rcx, 2; mov rax, [4 * rcx + 640]; mov rax, [r8 + 640]");
COLD_CODE(awkward_bases, "push r12; push r13; mov r12, r8; mov r13, r8; mov rax, [r12];"
                         "mov rax, [r13]; xor r12d, r12d; mov rax, [r8 + r12]; pop r13; pop r12");
COLD_CODE(beside_code, "1: mov eax, [rip + 1b]; lea rax, [rip + 1b]; mov eax, [rax]");
COLD_CODE(absolute, "mov eax, ds:[0x30000040]; movabs eax, ds:0x30000044; mov eax, [r8 + 64]");
COLD_CODE(replaces_its_base, "mov rax, r8; mov rax, [rax]; mov rax, [r8]");
COLD_CODE(short_address, "mov rcx, -1; shl rcx, 32; add rcx, r8; mov eax, [ecx + 128];"
                         "mov eax, [r8 + 128]");
COLD_CODE(wrapping_address, "mov edx, 0xfffff000; mov eax, [r8d + edx + 4160]; mov eax, [r8 + 64]");
COLD_CODE(thread_local, "mov rax, fs:[0]; mov rcx, [rax]; mov edx, 4; mov rcx, fs:[rdx];"
                        "mov rcx, fs:[rdx + 2 * rdx - 4]; mov rcx, fs:[2 * rdx]");

TEST(each_way_to_address) {
    assert_one_line(indexed);
    assert_one_line(without_base);
    assert_one_line(beside_code);
    assert_one_line(absolute);
    assert_one_line(replaces_its_base);
    assert_one_line(short_address);
    assert_one_line(wrapping_address);
    assert_one_line(thread_local);
    assert_figures(run_of(awkward_bases, 0, 0, 0), {"l1d-read-misses", 1});
}

/* These have a stack of their own, which starts where a line does. */
#define ON_STACK(name, body)                                                                       \
    COLD_CODE(name, "mov r11, rsp; lea rsp, [r8 + 4096];" body "; mov rsp, r11")

ON_STACK(pushes, "push rax; mov rax, [r8 + 4088]");
ON_STACK(pushes_a_half, "push ax; mov al, [r8 + 4088]");
ON_STACK(pushes_flags, "pushfq; popfq; mov rax, [r8 + 4088]");
ON_STACK(pops, "pop rax; mov rax, [r8 + 4096]");
ON_STACK(calls, "call 1f; jmp 2f; 1: ret; 2: mov rax, [r8 + 4088]");
ON_STACK(pops_to_the_stack, "pop qword ptr [rsp - 8]");
ON_STACK(pops_elsewhere, "pop qword ptr [r8 + 4152]");
ON_STACK(pushes_from_the_stack, "push qword ptr [rsp - 8]");
ON_STACK(leaves, "mov rdx, rbp; mov rbp, r8; leave; mov rbp, rdx; mov rax, [r8]");
ON_STACK(calls_through_memory, "lea rax, [rip + 1f]; mov [r8], rax; clflush [r8]; call [r8]; 1:");

TEST(the_stack_is_memory_too) {
    assert_one_line(pushes);
    assert_one_line(pushes_a_half);
    assert_one_line(pushes_flags);
    assert_one_line(pops);
    assert_one_line(calls);
    assert_one_line(pops_to_the_stack);
    assert_one_line(pushes_from_the_stack);
    assert_one_line(pops_elsewhere);
    assert_one_line(leaves);
    assert_figures(run_of(calls_through_memory, 0, 0, 0), {"l1d-read-misses", 1},
                   {"l1d-write-misses", 2});
}

/* The old frame is at 1040, and its four pointers lie in two lines. */
ON_STACK(enters, "mov rdx, rbp; lea rbp, [r8 + 1040]; add rsp, 8; enter 640, 5; mov rbp, rdx;"
                 "mov rax, [r8 + 1032]; mov rax, [r8 + 1008]; mov rax, [r8 + 4056]");
ON_STACK(enters_by_halves, "mov rdx, rbp; lea rbp, [r8 + 1026]; data16 enter 0, 3; mov rbp, rdx;"
                           "mov al, [r8 + 1024]; mov al, [r8 + 1022]");

TEST(enter_copies_the_outer_frames_pointers) {
    assert_figures(run_of(enters, 0, 0, 0), {"l1d-read-misses", 2}, {"l1d-write-misses", 2},
                   {"l1d-accesses", 4 + 6 + 3});
    assert_figures(run_of(enters_by_halves, 0, 0, 0), {"l1d-read-misses", 2},
                   {"l1d-write-misses", 1}, {"store-bytes", 8});
}

#define BIT(name, instruction) COLD_CODE(name, "add r8, 8192;" instruction "; mov al, [r8 + r10]")

BIT(tests_a_bit, "bt [r8], r9");
BIT(clears_a_bit, "lock btr [r8 + 4], r9d");
BIT(clears_a_bit_of_a_half, "btr [r8], r9w");
BIT(tests_a_constant_bit, "bt qword ptr [r8 + 56], 200");
BIT(looks_up, "mov rdx, rbx; mov rbx, r8; mov rax, r9; xlatb; mov rbx, rdx");

static void assert_reaches(cold_code *code, int64_t number, int64_t offset) {
    assert_figures(run_of(code, (uint64_t)number, (uint64_t)offset, 0), {"l1d-misses", 1},
                   {"l1d-straddles", 0});
}

TEST(bit_tests_and_xlat_reach_past_their_base) {
    assert_reaches(tests_a_bit, 8 * 100000 + 7, 100000);
    assert_reaches(tests_a_bit, 511, 63);
    assert_reaches(tests_a_bit, -1, -1);
    assert_reaches(clears_a_bit, 8 * 60, 64);
    assert_reaches(clears_a_bit, (uint32_t)-8000, -996);
    assert_reaches(clears_a_bit_of_a_half, 0x18000, -4096);
    assert_reaches(tests_a_constant_bit, 0, 56);
    assert_reaches(looks_up, 0x12f0, 0xf0);
}

COLD_CODE(zeroes_a_line, "lea rax, [r8 + 127]; clzero; mov al, [r8 + 64]");

TEST(clzero_stores_a_whole_line) {
#ifdef __x86_64__
    unsigned unused, features = 0;
    __get_cpuid(0x80000008, &unused, &features, &unused, &unused);
    if (!(features & bit_CLZERO))
        skip_because("this processor has no clzero");
#endif
    assert_figures(run_of(zeroes_a_line, 0, 0, 0), {"l1d-misses", 1}, {"l1d-write-misses", 1},
                   {"store-bytes", 64}, {"l1d-straddles", 0});
}

COLD_CODE(moves_thread_locals, "rdfsbase rdx; wrfsbase r8; mov rax, fs:[64]; wrfsbase rdx;"
                               "mov rax, [r8 + 64]");

TEST(the_base_of_fs_can_change_without_a_system_call) {
    enum { HAS_FSGSBASE = 2 };
    if (!(getauxval(AT_HWCAP2) & HAS_FSGSBASE))
        skip_because("this machine does not allow wrfsbase");
    assert_one_line(moves_thread_locals);
}

COLD_CODE(prefetches, "prefetcht0 [r8]; prefetchw [r8]; nop dword ptr [r8]; mov eax, [r8]");
COLD_CODE(evicts, "mov eax, [r8]; mov eax, [r8 + 64]; clflush [r8 + 63]; mov eax, [r8 + 64];"
                  "mov eax, [r8]");

TEST(prefetches_bring_nothing_and_clflush_evicts) {
    assert_figures(run_of(prefetches, 0, 0, 0), {"l1d-accesses", 1}, {"l1d-misses", 1});
    assert_figures(run_of(evicts, 0, 0, 0), {"l1d-misses", 3}, {"llc-misses", 3},
                   {"dtlb-misses", 1});
}

/* ymm1 has the top bit set in the bytes that the first argument has all set. */
#define MASKED(name, body)                                                                         \
    COLD_CODE(name, "vmovq xmm1, r9; vpmovsxbd ymm1, xmm1;" body "; vzeroupper")

/* Lanes 0 to 3 are in one line, and 4 to 7 in the next. */
MASKED(masked_load, "vmaskmovps ymm0, ymm1, [r8 + 48]; mov eax, [r8 + r10]");
MASKED(masked_store, "vpxor xmm0, xmm0, xmm0; vpmaskmovd [r8 + 48], ymm1, ymm0");
COLD_CODE(masked_bytes, "movq xmm1, r9; pslldq xmm1, 8; pxor xmm0, xmm0; lea rdi, [r8 + 56];"
                        "maskmovdqu xmm0, xmm1; mov eax, [r8 + 64]");

/* The indexes are 0, 16, 32, 48, 64, -16, -32 and -48. */
#define GATHER(name, widen, gather)                                                                \
    MASKED(name, "movabs rax, 0xd0e0f04030201000; vmovq xmm9, rax;" widen " ymm9, xmm9;"           \
                 "add r8, 4096;" gather "; mov eax, [r8 + r10]")

GATHER(gather_by_4, "vpmovsxbd", "vpgatherdd ymm0, [r8 + 4 * ymm9], ymm1");
GATHER(gather_by_1, "vpmovsxbd", "vpgatherdd ymm0, [r8 + ymm9], ymm1");
GATHER(gather_wide_indexes, "vpmovsxbq", "vpgatherqd xmm0, [r8 + 8 * ymm9 + 64], xmm1");
GATHER(gather_wide_lanes, "vpmovsxbd", "vgatherdpd ymm0, [r8 + 8 * xmm9], ymm1");

static void need_avx2(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2"))
        skip_because("this processor has no AVX2");
#endif
}

TEST(masked_moves_touch_only_their_lanes) {
    need_avx2();
    assert_figures(run_of(masked_load, 0xff00ff, 0, 0), {"l1d-misses", 1}, {"l1d-straddles", 0});
    assert_figures(run_of(masked_load, UINT64_C(0xff) << 32, 64, 0), {"l1d-misses", 1});
    assert_figures(run_of(masked_load, 0, 0, 0), {"l1d-accesses", 2}, {"l1d-misses", 1});
    assert_figures(run_of(masked_store, UINT64_MAX, 0, 0), {"l1d-write-misses", 1},
                   {"l1d-straddles", 1}, {"l2-write-accesses", 2});
    assert_figures(run_of(masked_store, 0, 0, 0), {"l1d-misses", 0});
    assert_figures(run_of(masked_bytes, 0xff00, 0, 0), {"l1d-misses", 1}, {"l1d-straddles", 0});
}

TEST(gathers_touch_a_line_for_each_lane) {
    need_avx2();
    assert_figures(run_of(gather_by_4, UINT64_MAX, -UINT64_C(192), 0), {"l1d-accesses", 9},
                   {"l1d-misses", 8}, {"dtlb-misses", 2});
    assert_figures(run_of(gather_by_4, 0xff00ff00, 192, 0), {"l1d-misses", 2});
    assert_figures(run_of(gather_by_1, UINT64_MAX, 64, 0), {"l1d-misses", 3});
    assert_figures(run_of(gather_wide_indexes, UINT64_MAX, 448, 0), {"l1d-accesses", 5},
                   {"l1d-misses", 4});
    assert_figures(run_of(gather_wide_lanes, UINT64_MAX << 32, 384, 0), {"l1d-misses", 2});
}

/* The indexes are those above, and then eight zeros. */
#define WIDE(name, body)                                                                           \
    COLD_CODE(name, "kmovw k1, r9d; movabs rax, 0xd0e0f04030201000; vmovq xmm0, rax;"              \
                    "vpmovsxbd zmm25, xmm0; vpxor xmm0, xmm0, xmm0; add r8, 4096;" body            \
                    "; mov eax, [r8 + r10]; vzeroupper")

WIDE(wide_scatter, "vpscatterdd [r8 + 4 * zmm25]{k1}, zmm0");
WIDE(wide_sum, "vaddps zmm0{k1}, zmm0, [r8 + 32]");
WIDE(wide_load, "vmovups zmm0{k1}, [r8 + 32]");

TEST(avx512_masks_pick_the_lines) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx512f"))
        skip_because("this processor has no AVX-512");
#endif
    assert_figures(run_of(wide_scatter, 0xffff, 256, 0), {"l1d-write-accesses", 16},
                   {"l1d-misses", 8});
    assert_figures(run_of(wide_sum, 0x8100, 64, 0), {"l1d-misses", 1}, {"l1d-straddles", 0});
    assert_figures(run_of(wide_load, 0x8100, 64, 0), {"l1d-misses", 1}, {"l1d-straddles", 0});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(strings_touch_each_line_once),
        cmocka_unit_test(unaligned_elements_straddle),
        cmocka_unit_test(each_way_to_address),
        cmocka_unit_test(the_stack_is_memory_too),
        cmocka_unit_test(enter_copies_the_outer_frames_pointers),
        cmocka_unit_test(bit_tests_and_xlat_reach_past_their_base),
        cmocka_unit_test(clzero_stores_a_whole_line),
        cmocka_unit_test(the_base_of_fs_can_change_without_a_system_call),
        cmocka_unit_test(prefetches_bring_nothing_and_clflush_evicts),
        cmocka_unit_test(masked_moves_touch_only_their_lanes),
        cmocka_unit_test(gathers_touch_a_line_for_each_lane),
        cmocka_unit_test(avx512_masks_pick_the_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
