/* Random code that is rewritten in place once it is hot, under `tallyho stat` and amid signals.
 * This program is also the subject: it prints each version's end state and count, which natively
 * comes from single-stepping.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "support/random_code.h"
#include "support/shell.h"
#include "support/translation.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned long first_seed = 1, seed_count = 30;

#ifdef __x86_64__
enum { VERSIONS = 4, HOT_INSTRUCTIONS = 400000 };

static struct random_code program;

static void on_alarm(int number) {
    (void)number;
}

static __attribute__((noinline)) uint64_t
count_run(tallyho_counters *counters, const struct random_code *code, struct machine_state *state) {
    uint64_t count = 0;
    tallyho_counters_difference(counters, &count);
    random_code_run(code, false, state);
    tallyho_counters_difference(counters, &count);
    return count;
}

static uint64_t instructions_in_run(tallyho_counters *counters, struct machine_state *state) {
    static struct random_code only_return;
    if (!counters) {
        uint64_t before = random_code_steps();
        random_code_run(&program, true, state);
        return random_code_steps() - before;
    }
    only_return.data = program.data;
    __asm__("lea 1f(%%rip), %0; jmp 2f; 1: ret; 2:" : "=r"(only_return.code));
    count_run(counters, &only_return, state);
    uint64_t overhead = count_run(counters, &only_return, state) - 1;
    return count_run(counters, &program, state) - overhead;
}

/* Registers hold addresses of the code and the data, so both runs have those at one place. */
static uint64_t describe_run(tallyho_counters *counters) {
    enum { AUXILIARY_CARRY = 1 << 4 };
    static struct machine_state state;
    uint64_t count = instructions_in_run(counters, &state), hash = 0;
    state.flags |= AUXILIARY_CARRY; /* some instructions leave it undefined */
    for (size_t i = 0; i < sizeof state; i++)
        hash = hash * 1099511628211 + ((const uint8_t *)&state)[i];
    printf(" %lu:%lx", count, hash);
    return count;
}

static void heat(uint64_t runs) {
    static struct machine_state state;
    random_code_set_alarms(150);
    while (runs-- > 0)
        random_code_run(&program, false, &state);
    random_code_set_alarms(0);
}

static bool looks_read_only(void) {
    char *maps = NULL, wanted[64];
    size_t room = 0;
    FILE *file = fopen("/proc/self/maps", "r");
    snprintf(wanted, sizeof wanted, "%lx r-xp", (uintptr_t)program.code + RANDOM_CODE_BYTES / 2);
    bool is_found = getdelim(&maps, &room, '\0', file) > 0 && strstr(maps, wanted);
    fclose(file);
    free(maps);
    return is_found;
}

/* By stores; by stores with all signals blocked; or between two calls of mprotect. */
static void rewrite(uint64_t seed) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, seed % 3 == 1 ? &all : NULL, &before);
    if (seed % 7 == 0)
        mprotect(program.code, RANDOM_CODE_BYTES, PROT_READ | PROT_WRITE);
    random_code_write(&program, seed);
    if (seed % 7 == 0)
        mprotect(program.code, RANDOM_CODE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void place_program(void) {
    program.code =
        mmap((void *)0x200000000000, RANDOM_CODE_BYTES + RANDOM_DATA_BYTES,
             PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    program.data = program.code + RANDOM_CODE_BYTES;
}

static int be_subject(bool is_translated) {
    tallyho_counters *counters = NULL;
    tallyho_counters_options options = {sizeof options, .translate = TALLYHO_TRANSLATE_ALWAYS};
    if (is_translated && tallyho_counters_open(&counters, "instructions", &options) < 0)
        return 1;
    random_code_count_steps(&program);
    signal(SIGALRM, on_alarm);
    size_t read_only = 0;
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        place_program();
        printf("seed %lu:", seed);
        for (unsigned version = 0; version < VERSIONS; version++) {
            rewrite(seed * VERSIONS + version);
            uint64_t count = describe_run(counters);
            heat(is_translated ? (HOT_INSTRUCTIONS << version) / (count + 200) : 0);
            read_only += looks_read_only();
            describe_run(counters);
        }
        printf("\n");
    }
    fprintf(stderr, "read-only: %s\n", read_only ? "yes" : "no");
    return 0;
}
#else
static int be_subject(bool is_translated) {
    return is_translated;
}
#endif

static void check_against_native(const char *settings, const char *events, unsigned part) {
    need_translated_commands();
    unsigned long count = seed_count / 3, first = first_seed + part * count;
    shell_expecting(0, "/proc/%d/exe %lu %lu native > native.txt", getpid(), first, count);
    const char *errors =
        shell_expecting(0,
                        "%s tallyho stat --translate always -e %s -o run.json -- /proc/%d/exe %lu "
                        "%lu translated > translated.txt",
                        settings, events, getpid(), first, count)
            .err;
    assert_non_null(strstr(errors, "read-only: no"));
    assert_string_equal(text_at(load_result("run.json"), "counts/instructions/source"),
                        "translated");
    shell_expecting(0, "diff native.txt translated.txt >&2");
}

static void hot_code_follows_each_rewrite(void **unused) {
    (void)unused;
    check_against_native("", "instructions,loads", 0);
}

static void it_does_so_under_the_models(void **unused) {
    (void)unused;
    check_against_native("", "instructions,load-stalls,fetch-stalls,branch-misses", 1);
}

static void it_does_so_in_a_tiny_cache(void **unused) {
    (void)unused;
    check_against_native("TALLYHO_CODE_CACHE_KIB=300", "instructions,branches-taken", 2);
}

int main(int argc, char **argv) {
    if (argc >= 3) {
        first_seed = strtoul(argv[1], NULL, 10);
        seed_count = strtoul(argv[2], NULL, 10);
    }
    if (argc == 4)
        return be_subject(strcmp(argv[3], "translated") == 0);
    const struct CMUnitTest tests[] = {cmocka_unit_test(hot_code_follows_each_rewrite),
                                       cmocka_unit_test(it_does_so_under_the_models),
                                       cmocka_unit_test(it_does_so_in_a_tiny_cache)};
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
