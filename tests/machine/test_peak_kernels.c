/* Each kernel does the work that it claims. The oracles are the translator and a disassembler. */
#include "machine/peak/kernels.h"
#include "support/shell.h"
#include "support/translation.h"

#include <fenv.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void the_translator_counts_the_same_flops_and_bytes(void **state) {
    (void)state;
    need_translator();
    static _Alignas(READ_UNIT) char data[64 * READ_UNIT];
    tallyho_counters *set = open_translated("flops-double,flops-single,load-bytes");
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++) {
        uint64_t before[3], after[3], loaded[2];
        for (size_t i = 0; i < PRECISIONS && kernel->is_usable(); i++) {
            assert_int_equal(tallyho_counters_read(set, before), 0);
            kernel->compute[i](1000);
            assert_int_equal(tallyho_counters_read(set, after), 0);
            assert_int_equal(after[i] - before[i], 1000 * kernel->flops_per_turn[i]);
            assert_int_equal(after[!i], before[!i]);
        }
        /* The difference between two lengths leaves out the loads of the calls themselves. */
        for (size_t i = 0; i < 2 && kernel->is_usable(); i++) {
            tallyho_counters_read(set, before);
            kernel->read(data, (i + 1) * sizeof data / 2);
            tallyho_counters_read(set, after);
            loaded[i] = after[2] - before[2];
            if (i == 1)
                assert_near(loaded[1] - loaded[0], sizeof data / 2.0, 0.005);
        }
    }
    tallyho_counters_close(set);
}

struct census {
    unsigned flops[PRECISIONS];
    uint32_t chains; /* a bit for each register that is written */
};

/* `text` is as in "vfmadd231pd %zmm30,%zmm31,%zmm0" or "fmla v0.2d, v30.2d, v31.2d". */
static void count_instruction(const char *text, struct census *census) {
    char name[32], operands[64];
    if (sscanf(text, "%31s %63[^\n]", name, operands) != 2)
        return;
    bool is_arm = strcmp(name, "fmla") == 0, is_fused = is_arm || strstr(name, "fmadd");
    if (!is_fused && !strstr(name, "mulp") && !strstr(name, "addp"))
        return;
    bool is_single = is_arm ? strstr(operands, ".4s") != NULL : name[strlen(name) - 1] == 's';
    unsigned bytes = strstr(operands, "zmm") ? 64 : strstr(operands, "ymm") ? 32 : 16;
    census->flops[is_single] += bytes / (is_single ? 4 : 8) * (is_fused ? 2 : 1);
    census->chains |= 1U << strtoul(is_arm ? operands + 1 : strrchr(operands, 'm') + 1, NULL, 10);
}

static struct census disassemble(const char *kernel, const char *precision) {
#ifdef __x86_64__
    const char *triple = "x86_64-linux-gnu";
#else
    const char *triple = "aarch64-linux-gnu";
#endif
    char self[4096] = "";
    assert_true(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    struct outcome outcome = shell("$(command -v %s-objdump || echo objdump) --no-show-raw-insn "
                                   "--disassemble=%.*s_%s '%s'",
                                   triple, (int)strcspn(kernel, "-"), kernel, precision, self);
    if (outcome.status != 0)
        skip_for_known_cause(outcome.err, "not found", "can't disassemble",
                             "format not recognized");
    struct census census = {0};
    for (const char *line = outcome.out; (line = strstr(line, ":\t")); line += 2)
        count_instruction(line + 2, &census);
    return census;
}

/* This covers the kernels that this machine cannot run too. */
static void a_disassembler_finds_the_same_flops_in_independent_chains(void **state) {
    (void)state;
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++) {
        for (size_t i = 0; i < PRECISIONS; i++) {
            struct census census = disassemble(kernel->name, i ? "single" : "double");
            assert_int_equal(census.flops[i], kernel->flops_per_turn[i]);
            assert_int_equal(census.flops[!i], 0);
            assert_true(__builtin_popcount(census.chains) >= 14);
        }
    }
}

/* The measured program may have asked for any exception to be fatal. */
static void kernels_raise_no_exception_and_read_only_their_bytes(void **state) {
    (void)state;
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page, page, PROT_READ | PROT_WRITE), 0);
    memset(pages + page, 0xff, page);
    feclearexcept(FE_ALL_EXCEPT);
    for (const struct th_kernel *kernel = th_kernels; kernel->name; kernel++) {
        for (size_t i = 0; i < PRECISIONS && kernel->is_usable(); i++) {
            kernel->read(pages + page, page); /* leaves NaNs in registers */
            kernel->compute[i](10000);
        }
    }
    th_evict(pages + page, page);
    assert_int_equal(fetestexcept(FE_ALL_EXCEPT), 0);
    munmap(pages, 3 * page);
}

static void the_compiler_agrees_on_what_this_machine_can_run(void **state) {
    (void)state;
#ifdef __x86_64__
    assert_int_equal(th_kernel_named("avx")->is_usable(), !!__builtin_cpu_supports("avx"));
    assert_int_equal(th_kernel_named("avx2-fma")->is_usable(),
                     __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
    assert_int_equal(th_kernel_named("avx512")->is_usable(), !!__builtin_cpu_supports("avx512f"));
#else
    assert_string_equal(th_kernel_widest()->name, "neon");
#endif
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_translator_counts_the_same_flops_and_bytes),
        cmocka_unit_test(a_disassembler_finds_the_same_flops_in_independent_chains),
        cmocka_unit_test(kernels_raise_no_exception_and_read_only_their_bytes),
        cmocka_unit_test(the_compiler_agrees_on_what_this_machine_can_run),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
