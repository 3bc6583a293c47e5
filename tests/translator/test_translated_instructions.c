/* Runs of random instructions from the whole instruction set, natively and translated. They must
 * leave the same registers and memory, and fault at the same places with the same registers. The
 * processor's own single-stepping is the oracle for the count.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "support/translation.h"

#include <stdlib.h>

static uint64_t first_seed = 1, seed_count = 100;

#if defined(HAS_ZYDIS) && !defined(TALLYHO_SANITIZED)
#include "support/random_instructions.h"

#include <signal.h>
#include <ucontext.h>

static struct soup soup;

static struct ending {
    struct soup_state state;
    uint64_t fault_count;
    struct fault {
        uint64_t offset, hash;
    } faults[SOUP_SLOTS];
} native, translated, *ending;

static volatile uint64_t steps;

static uint64_t offset_in_soup(const ucontext_t *context) {
    return (uint64_t)context->uc_mcontext.gregs[REG_RIP] - (uint64_t)soup.code;
}

/* Each element of a repeated instruction traps at the same place. An instruction is counted as it
 * comes next, so one that faults stands for the one after it. */
static void on_step(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    static uint64_t last;
    uint64_t offset = offset_in_soup(context);
    steps += offset < SOUP_BYTES && offset != last;
    last = offset;
}

/* It skips the instruction. The flags may differ where that would have overwritten them. Without a
 * branch, it always runs the same number of instructions. */
static void on_fault(int number, siginfo_t *info, void *context) {
    enum { ARITHMETIC_FLAGS = 0x8d5 };
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t hash = (uint64_t)(number << 8 | info->si_code) + (uint64_t)info->si_addr;
    for (int i = REG_R8; i <= REG_RIP; i++)
        hash = hash * 1099511628211 + (uint64_t)registers[i];
    ending->faults[ending->fault_count++ % SOUP_SLOTS] =
        (struct fault){offset_in_soup(context), hash};
    registers[REG_RIP] += soup.lengths[offset_in_soup(context) % SOUP_BYTES];
    registers[REG_EFL] &= ~ARITHMETIC_FLAGS;
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    sigaction(number,
              &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK},
              NULL);
}

static void handle_signals(void) {
    static char stack[1 << 18];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    handle(SIGTRAP, on_step);
    handle(SIGSEGV, on_fault);
    handle(SIGBUS, on_fault);
    handle(SIGILL, on_fault);
    handle(SIGFPE, on_fault);
}

static void prepare(struct ending *next) {
    ending = memset(next, 0, sizeof *next);
    soup_reset(&soup);
}

static __attribute__((noinline)) uint64_t count_run(tallyho_counters *counters, size_t entry) {
    uint64_t counts[8] = {0};
    prepare(&translated);
    tallyho_counters_difference(counters, counts);
    soup_run(&soup, entry, false, &translated.state);
    tallyho_counters_difference(counters, counts);
    return counts[0];
}

static void assert_same_ending(uint64_t seed) {
    for (size_t i = 0; i < SOUP_SLOTS; i++) {
        const struct fault *ours = &translated.faults[i], *true_one = &native.faults[i];
        uint64_t bytes;
        memcpy(&bytes, soup.code + true_one->offset, sizeof bytes);
        if (memcmp(ours, true_one, sizeof *ours) != 0)
            fail_msg("seed %lu: the fault at %lu (%016lx) differs from that at %lu", seed,
                     true_one->offset, __builtin_bswap64(bytes), ours->offset);
    }
    for (size_t i = 0; i < sizeof native.state; i++)
        if (((const char *)&native.state)[i] != ((const char *)&translated.state)[i])
            fail_msg("seed %lu: the translated run's state differs at byte %zu", seed, i);
}

static void check_seed(uint64_t seed, const char *events) {
    steps = 0;
    prepare(&native);
    soup_run(&soup, SOUP_BODY, true, &native.state);
    tallyho_counters *counters = open_translated(events);
    count_run(counters, SOUP_EMPTY);
    uint64_t empty = count_run(counters, SOUP_EMPTY);
    uint64_t per_fault = count_run(counters, SOUP_ONE_FAULT) - empty;
    for (int pass = 0; pass < 2; pass++) { /* the second is through linked code */
        uint64_t count = count_run(counters, SOUP_BODY) - (empty - 1);
        assert_same_ending(seed);
        if (count - native.fault_count * per_fault != steps)
            fail_msg("seed %lu: %lu instructions, and %lu steps", seed,
                     count - native.fault_count * per_fault, steps);
    }
    tallyho_counters_close(counters);
}

static void check_seeds(uint64_t count, const char *favourite) {
    static const char *const lists[] = {"instructions", "instructions,load-bytes,stores,flops",
                                        "instructions,load-stalls,fetch-stalls,branch-misses"};
    need_translator();
    handle_signals();
    for (uint64_t seed = first_seed; seed < first_seed + count; seed++) {
        soup_make(&soup, seed, favourite);
        check_seed(seed, lists[seed % 3]);
        soup_free(&soup);
    }
}

static void any_instruction_runs_the_same(void **unused) {
    (void)unused;
    check_seeds(seed_count, NULL);
}

static void a_move_from_a_control_register_faults_with_its_target_intact(void **unused) {
    (void)unused;
    check_seeds(6, "\x0f\x20\xdd");
}

static void pause_with_a_prefix_may_exchange_registers(void **unused) {
    (void)unused;
    check_seeds(12, "\xf3\x41\x90");
}
#else
static void any_instruction_runs_the_same(void **unused) {
    (void)unused;
    skip_because("it needs the translator, and faults that no sanitizer takes");
}

static void a_move_from_a_control_register_faults_with_its_target_intact(void **unused) {
    any_instruction_runs_the_same(unused);
}

static void pause_with_a_prefix_may_exchange_registers(void **unused) {
    any_instruction_runs_the_same(unused);
}
#endif

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_instruction_runs_the_same),
        cmocka_unit_test(a_move_from_a_control_register_faults_with_its_target_intact),
        cmocka_unit_test(pause_with_a_prefix_may_exchange_registers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
