/* Random code, run natively and translated, with and without signals at random points. The
 * processor's own single-stepping is the oracle for the count.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "support/model.h"
#include "support/random_code.h"
#include "support/samplers.h"

#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

static uint64_t first_seed = 1, seed_count = 200;

#if defined(__x86_64__) && !defined(TALLYHO_SANITIZED)
static struct random_code program;
static volatile uint64_t steps, signals, signals_in_code, false_places;
static uint64_t steps_at[RANDOM_CODE_BYTES];

static uint64_t offset_in_code(void *context) {
    return (uint64_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] - (uint64_t)program.code;
}

/* Each element of a repeated instruction traps at the same place. */
static void on_step(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    static uint64_t last_offset = UINT64_MAX;
    uint64_t offset = offset_in_code(context);
    if (offset < RANDOM_CODE_BYTES && offset != last_offset) {
        steps++;
        steps_at[offset]++;
    }
    last_offset = offset;
}

/* Without a branch, so that it always runs the same number of instructions. */
static void on_alarm(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    uint64_t offset = offset_in_code(context), is_inside = offset < RANDOM_CODE_BYTES;
    __asm__("" : "+r"(is_inside));
    signals++;
    signals_in_code += is_inside;
    false_places += is_inside & (1U ^ program.starts_instruction[offset % RANDOM_CODE_BYTES]);
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *)) {
    sigaction(number, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
}

static void mask_alarms(int how) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(how, &alarm, NULL);
}

enum { EVENTS = 4, RUNS = 150, INTERVAL_US = 60 };

/* Straddles come from the trace, and unlike misses do not depend on what a handler has done. */
#define EVENT_NAMES "instructions,load-bytes,stores,branches"
#define TRACED_EVENT_NAMES "instructions,load-bytes,stores,l1d-straddles"
#define MODELS "load-stalls,fetch-stalls,branch-misses"

static void stop_alarms(void) {
    random_code_set_alarms(0);
    mask_alarms(SIG_UNBLOCK);
    mask_alarms(SIG_BLOCK);
}

static void count_runs(tallyho_counters *counters, int runs, struct machine_state *state,
                       uint64_t *counts) {
    tallyho_counters_difference(counters, counts);
    mask_alarms(SIG_UNBLOCK);
    for (int i = 0; i < runs; i++)
        random_code_run(&program, false, state);
    mask_alarms(SIG_BLOCK);
    assert_int_equal(tallyho_counters_difference(counters, counts), 0);
}

static void (*volatile counter)(tallyho_counters *, int, struct machine_state *,
                                uint64_t *) = count_runs;

/* Flags that an instruction leaves undefined are left out. */
static void assert_same_state(struct machine_state *a, struct machine_state *b, uint64_t seed) {
    enum { AUXILIARY_CARRY = 1 << 4 };
    a->flags |= AUXILIARY_CARRY;
    b->flags |= AUXILIARY_CARRY;
    if (memcmp(a, b, sizeof *a) != 0)
        fail_msg("seed %lu: the translated run ends in another state", seed);
}

static void make_program(uint64_t seed) {
    random_code_make(&program, seed, seed % 4 == 1, seed % 4 == 2);
}

/* What count_runs() adds to a function, from one that is only `ret`. */
static uint64_t overhead(tallyho_counters *counters) {
    static struct machine_state state;
    uint64_t counts[EVENTS];
    uint8_t *code = program.code;
    for (size_t i = 0; i < RANDOM_CODE_BYTES; i++)
        if (program.starts_instruction[i])
            program.code = code + i;
    counter(counters, 1, &state, counts);
    counter(counters, 1, &state, counts);
    program.code = code;
    return counts[0] - 1;
}

static void random_code_runs_the_same(void **unused) {
    (void)unused;
    static struct machine_state native, translated;
    handle(SIGTRAP, on_step);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        make_program(seed);
        steps = 0;
        random_code_run(&program, true, &native);
        static const char *const lists[] = {"instructions,loads,branches-taken", "instructions",
                                            ("instructions," MODELS), "instructions",
                                            "instructions,l1d-misses"};
        tallyho_counters *counters = open_translated(lists[seed % (sizeof lists / sizeof *lists)]);
        uint64_t counts[EVENTS], extra = overhead(counters);
        for (int pass = 0; pass < 2; pass++) { /* the second is through linked code */
            counter(counters, 1, &translated, counts);
            assert_same_state(&native, &translated, seed);
            if (counts[0] - extra != steps)
                fail_msg("seed %lu: %lu instructions, and %lu steps", seed, counts[0] - extra,
                         steps);
        }
        tallyho_counters_close(counters);
        random_code_free(&program);
    }
}

/* Each signal must add just its handler's counts, wherever it arrives. Until one has shown what
 * those are, `each` is zero. */
static void check_under_alarms(uint64_t seed, const char *events, uint64_t *each) {
    static struct machine_state native, translated;
    uint64_t quiet[EVENTS], noisy[EVENTS];
    random_code_run(&program, false, &native);
    tallyho_counters *counters = open_translated(events);
    counter(counters, 1, &translated, quiet);
    counter(counters, RUNS, &translated, quiet);
    for (int pass = each[0] ? 1 : 0; pass < 2; pass++) {
        signals = 0;
        if (pass == 0)
            raise(SIGALRM);
        else
            random_code_set_alarms(INTERVAL_US);
        counter(counters, RUNS, &translated, noisy);
        for (size_t i = 0; i < EVENTS; i++) {
            each[i] = pass == 0 ? noisy[i] - quiet[i] : each[i];
            if (noisy[i] != quiet[i] + signals * each[i])
                fail_msg("seed %lu, event %zu: %lu, not %lu and %lu signals of %lu", seed, i,
                         noisy[i], quiet[i], signals, each[i]);
        }
    }
    stop_alarms();
    tallyho_counters_close(counters);
    assert_same_state(&native, &translated, seed);
}

static void signals_at_random_points_change_nothing(void **unused) {
    (void)unused;
    uint64_t each[EVENTS] = {0}, each_traced[EVENTS] = {0};
    handle(SIGALRM, on_alarm);
    mask_alarms(SIG_BLOCK);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        make_program(seed);
        check_under_alarms(seed, EVENT_NAMES, each);
        tallyho_counters *models = seed % 3 == 0 ? open_translated(MODELS) : NULL;
        if (seed % 3 != 1)
            check_under_alarms(seed, TRACED_EVENT_NAMES, each_traced);
        tallyho_counters_close(models);
        random_code_free(&program);
    }
    assert_true(signals_in_code > 0);
    assert_int_equal(false_places, 0);
}

/* Returns the samples that fell anywhere, times the period, less the count. */
static int64_t sample_runs(uint64_t seed, const char *event, uint64_t period, bool has_alarms,
                           uint64_t samples_at[RANDOM_CODE_BYTES]) {
    static struct machine_state native, translated;
    uint64_t counts[EVENTS];
    random_code_run(&program, false, &native);
    tallyho_range range = {(uintptr_t)program.code, (uintptr_t)program.code + RANDOM_CODE_BYTES,
                           .buckets = memset(samples_at, 0, sizeof steps_at), sizeof steps_at};
    tallyho_counters *counters = open_translated(event);
    tallyho_sampler *sampler =
        open_sampler(event, (tallyho_sampler_options){.period = period,
                                                      .ranges = &range,
                                                      .range_count = 1,
                                                      .bucket_bits = 64,
                                                      .start_stopped = true,
                                                      .translate = TALLYHO_TRANSLATE_ALWAYS});
    if (has_alarms)
        random_code_set_alarms(INTERVAL_US);
    tallyho_sampler_start(sampler);
    counter(counters, RUNS, &translated, counts);
    tallyho_sampler_stop(sampler);
    stop_alarms();
    tallyho_counters_close(counters);
    assert_same_state(&native, &translated, seed);
    return (int64_t)(finish_sampler(sampler).samples * period - counts[0]);
}

static void every_sample_is_a_step_whatever_the_signals(void **unused) {
    (void)unused;
    static struct machine_state state;
    static uint64_t quiet[RANDOM_CODE_BYTES], noisy[RANDOM_CODE_BYTES];
    static const char *const events[] = {"load-bytes", "branches-taken", "stores"};
    handle(SIGTRAP, on_step);
    handle(SIGALRM, on_alarm);
    mask_alarms(SIG_BLOCK);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count / 8; seed++) {
        make_program(seed);
        memset(steps_at, 0, sizeof steps_at);
        random_code_run(&program, true, &state);
        sample_runs(seed, "instructions", 1, true, noisy);
        for (size_t i = 0; i < RANDOM_CODE_BYTES; i++)
            if (noisy[i] != RUNS * steps_at[i])
                fail_msg("seed %lu: %lu samples at %zu, not %lu", seed, noisy[i], i,
                         RUNS * steps_at[i]);
        sample_runs(seed, events[seed % 3], 1, false, quiet);
        sample_runs(seed, events[seed % 3], 1, true, noisy);
        if (memcmp(quiet, noisy, sizeof quiet) != 0)
            fail_msg("seed %lu: signals change the samples of %s", seed, events[seed % 3]);
        random_code_free(&program);
    }
}

/* Starting and stopping the sampler takes fewer instructions than a period. */
static void the_countdown_keeps_step_whatever_the_signals(void **unused) {
    (void)unused;
    enum { PERIOD = 1009 };
    static uint64_t samples_at[RANDOM_CODE_BYTES];
    handle(SIGALRM, on_alarm);
    mask_alarms(SIG_BLOCK);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count / 2; seed++) {
        make_program(seed);
        assert_between(sample_runs(seed, "instructions", PERIOD, true, samples_at), -PERIOD,
                       PERIOD);
        for (size_t i = 0; i < RANDOM_CODE_BYTES; i++)
            assert_true(samples_at[i] == 0 || program.starts_instruction[i]);
        random_code_free(&program);
    }
}
#else
static void random_code_runs_the_same(void **unused) {
    (void)unused;
    skip_because("it needs x86-64, and signals that no sanitizer holds back");
}

static void signals_at_random_points_change_nothing(void **unused) {
    random_code_runs_the_same(unused);
}

static void every_sample_is_a_step_whatever_the_signals(void **unused) {
    random_code_runs_the_same(unused);
}

static void the_countdown_keeps_step_whatever_the_signals(void **unused) {
    random_code_runs_the_same(unused);
}
#endif

int main(int argc, char **argv) {
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_code_runs_the_same),
        cmocka_unit_test(signals_at_random_points_change_nothing),
        cmocka_unit_test(every_sample_is_a_step_whatever_the_signals),
        cmocka_unit_test(the_countdown_keeps_step_whatever_the_signals)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
