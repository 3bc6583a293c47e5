/* Random code in a file, run until it has been translated again along its paths, under `tallyho
 * stat` amid signals, and under `tallyho profile`. This program is also the subject: it prints the
 * end states and counts of each seed's runs, which natively come from single-stepping.
 *
 * For a longer run, give the first seed and the number of seeds as arguments. */
#include "markers.h"
#include "support/profiling.h"
#include "support/random_code.h"
#include "support/shell.h"
#include "support/translation.h"

#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static unsigned long first_seed = 1, seed_count = 16;

/* For the subject. */
static int all_rounds = 3000;
static unsigned long shift; /* of its code */

#ifdef __x86_64__
/* Most runs of a round start from one state, so that branches have a usual way. */
enum { ROUND = 32, RARE_RUNS = 5 };

static struct random_code program;
static volatile uint64_t signals;

struct sum {
    uint64_t of[TR_WEIGHED_EVENTS], hash;
};

static void on_alarm(int number) {
    (void)number;
    signals++;
}

/* Each seed has a file, which is closed before it is mapped. Code in one that is open for
 * writing would be checked, and never become hot. */
static int open_program(uint64_t seed) {
    char name[32];
    snprintf(name, sizeof name, "code-%lu", seed);
    int file = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (write(file, program.code, RANDOM_CODE_BYTES) != RANDOM_CODE_BYTES || close(file) != 0)
        abort();
    return open(name, O_RDONLY | O_CLOEXEC);
}

/* Registers hold addresses of the code and the data, so both runs have those at one place. */
static void place_program(uint64_t seed) {
    enum { BYTES = RANDOM_CODE_BYTES + RANDOM_DATA_BYTES };
    void *place = (void *)(seed % 4 ? 0x200000000000 + shift : 0x20000000);
    program.code =
        mmap(place, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    program.data = program.code + RANDOM_CODE_BYTES;
    program.is_unruly = seed % 3;
    random_code_write(&program, seed);
    int file = open_program(seed);
    if (mmap(place, RANDOM_CODE_BYTES, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, file, 0) !=
        place)
        abort();
    close(file);
}

/* In as many instructions whatever the code does. Returns a hash of the registers. */
static __attribute__((noinline)) uint64_t run_rounds(struct random_code *code, int rounds) {
    static struct machine_state state;
    uint64_t hash = 0;
    for (int run = 0; run < rounds * ROUND; run++) {
        code->start = run % ROUND < RARE_RUNS ? (unsigned)run % ROUND + 1 : 0;
        random_code_run(code, false, &state);
        for (size_t i = 0; i < sizeof state.registers / sizeof *state.registers; i++)
            hash += state.registers[i] * (2 * i + 1);
    }
    return hash;
}

static void mask_alarms(int how) {
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    sigprocmask(how, &alarm, NULL);
}

static __attribute__((noinline)) struct sum measure(struct random_code *code, int rounds) {
    struct tr_sibling before = {.id = gettid()}, after = before;
    tr_ask(TR_READ_SIBLING, (uintptr_t)&before);
    mask_alarms(SIG_UNBLOCK);
    struct sum sum = {.hash = run_rounds(code, rounds)};
    mask_alarms(SIG_BLOCK);
    tr_ask(TR_READ_SIBLING, (uintptr_t)&after);
    for (size_t i = 0; i < TR_WEIGHED_EVENTS; i++)
        sum.of[i] = after.totals[i] - before.totals[i];
    return sum;
}

static void subtract(struct sum *from, const struct sum *part, uint64_t times) {
    for (size_t i = 0; i < TR_WEIGHED_EVENTS; i++)
        from->of[i] -= part->of[i] * times;
}

static struct sum of_one_signal(void) {
    measure(&program, 0); /* binds the functions that it calls */
    struct sum quiet = measure(&program, 0);
    raise(SIGALRM);
    struct sum noisy = measure(&program, 0);
    subtract(&noisy, &quiet, 1);
    return noisy;
}

/* The counts of the code alone, less a return for each run. */
static struct sum count_rounds(int rounds, long alarm_us) {
    static struct random_code only_return;
    only_return.data = program.data;
    __asm__("lea 1f(%%rip), %0; jmp 2f; 1: ret; 2:" : "=r"(only_return.code));
    struct sum signal = of_one_signal();
    measure(&only_return, 1);
    struct sum overhead = measure(&only_return, rounds);
    signals = 0;
    random_code_set_alarms(alarm_us);
    struct sum sum = measure(&program, rounds);
    subtract(&sum, &overhead, 1);
    subtract(&sum, &signal, signals);
    random_code_set_alarms(0);
    measure(&program, 0); /* takes a signal that is still pending */
    return sum;
}

/* The first round is not yet hot, so all later ones must match it in the events that
 * single-stepping cannot tell. Traces that are surprised have been made for one start only. */
static void describe_translated(bool is_surprised) {
    static struct machine_state state;
    struct sum cold = count_rounds(1, 0);
    program.start = 0;
    for (int run = 0; is_surprised && run < all_rounds * ROUND; run++)
        random_code_run(&program, false, &state);
    struct sum hot = count_rounds(all_rounds, 150);
    printf(" %lu %lx", hot.of[TR_INSTRUCTIONS] + (uint64_t)all_rounds * ROUND, hot.hash);
    subtract(&hot, &cold, all_rounds);
    for (size_t i = 0; i < TR_WEIGHED_EVENTS; i++)
        if (hot.of[i])
            printf(", and event %zu is off by %ld", i, (long)hot.of[i]);
}

static void describe_native(void) {
    static struct machine_state state;
    uint64_t steps = 0;
    for (program.start = 0; program.start <= RARE_RUNS; program.start++) {
        uint64_t before = random_code_steps();
        random_code_run(&program, true, &state);
        steps += (random_code_steps() - before) * (program.start ? 1 : ROUND - RARE_RUNS);
    }
    printf(" %lu %lx", steps * all_rounds, run_rounds(&program, 1) * all_rounds);
}

/* Prints the instructions in a round, and then runs many. */
static int repeat_rounds(int rounds) {
    place_program(first_seed);
    measure(&program, 1);
    struct sum one = measure(&program, 1), two = measure(&program, 2);
    printf("%lu\n", two.of[TR_INSTRUCTIONS] - one.of[TR_INSTRUCTIONS]);
    run_rounds(&program, rounds);
    return 0;
}

static int be_subject(const char *role) {
    if (strcmp(role, "once") == 0 || strcmp(role, "often") == 0)
        return repeat_rounds(strcmp(role, "once") == 0 ? 1 : 2 * all_rounds);
    bool is_translated = strcmp(role, "translated") == 0;
    random_code_count_steps(&program);
    signal(SIGALRM, on_alarm);
    mask_alarms(SIG_BLOCK);
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++) {
        place_program(seed);
        printf("seed %lu:", seed);
        if (is_translated)
            describe_translated(seed / 4 % 2);
        else
            describe_native();
        printf("\n");
    }
    return 0;
}
#else
static int be_subject(const char *role) {
    return role != NULL;
}
#endif

/* `more` is for the subject: nothing, or its rounds and its shift. */
static void check_against_native(const char *events, unsigned part, const char *more) {
    need_translated_commands();
    unsigned long count = seed_count / 2, first = first_seed + part * count;
    shell_expecting(0, "/proc/%d/exe %lu %lu native %s > native.txt", getpid(), first, count, more);
    shell_expecting(0,
                    "tallyho stat --translate always -e %s -- /proc/%d/exe %lu %lu translated %s "
                    "> translated.txt",
                    events, getpid(), first, count, more);
    shell_expecting(0, "diff native.txt translated.txt >&2");
}

static void paths_count_as_their_blocks_did(void **unused) {
    (void)unused;
    check_against_native("instructions,branches,loads,store-bytes", 0, "");
}

/* Loops are then not unrolled, and each way out of a path has another weight. */
static void so_they_do_with_taken_branches(void **unused) {
    (void)unused;
    check_against_native("instructions,branches-taken,branches-indirect,load-bytes", 1, "");
}

/* The first run for each list of events keeps its translations, and the second loads them at
 * another address. With few rounds, most signals come before there are traces. */
static void so_does_code_that_was_kept(void **unused) {
    (void)unused;
    static const char *const lists[] = {"instructions,branches",
                                        "instructions,branches-taken,loads"};
    for (unsigned part = 0; part < 2; part++) {
        check_against_native(lists[part], part, "1 0");
        check_against_native(lists[part], part, "200 0x12345677000");
    }
}

static double most_samples_at_one_address(json_t *result) {
    json_t *addresses = at(result, "profile/addresses");
    double most = 0;
    for (size_t i = 0; i < json_array_size(addresses); i++)
        most = fmax(most, number_at(json_array_get(addresses, i), "samples"));
    return most;
}

/* With a period of whole rounds, every sample falls where the first did, before there were paths.
 * The others are of the program's start. */
static void paths_leave_every_nth_instruction_in_its_place(void **unused) {
    (void)unused;
    enum { PERIOD_WITH_PATHS = 50000, MOST_AT_START = 3000000 };
    need_translated_commands();
    for (unsigned long seed = first_seed; seed < first_seed + seed_count / 2; seed++) {
        const char *options = "--translate always -e instructions";
        long round = strtol(shell_expecting(0, "tallyho stat %s -- /proc/%d/exe %lu 1 once",
                                            options, getpid(), seed)
                                .out,
                            NULL, 10);
        assert_true(round > 0);
        long period = (PERIOD_WITH_PATHS / round + 1) * round;
        shell_expecting(0, "tallyho profile %s --period %ld -o r.json -- /proc/%d/exe %lu 1 often",
                        options, period, getpid(), seed);
        json_t *result = load_result("r.json");
        double astray = whole_count(result) - most_samples_at_one_address(result) * (double)period;
        if (astray < 0 || astray > MOST_AT_START)
            fail_msg("seed %lu: %.0f instructions were sampled elsewhere", seed, astray);
        assert_between(whole_count(result) - sampled_count(result), 0, period - 1);
    }
}

int main(int argc, char **argv) {
    if (argc >= 3) {
        first_seed = strtoul(argv[1], NULL, 10);
        seed_count = strtoul(argv[2], NULL, 10);
    }
    if (argc == 6) {
        all_rounds = atoi(argv[4]);
        shift = strtoul(argv[5], NULL, 0);
    }
    if (argc >= 4)
        return be_subject(argv[3]);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_count_as_their_blocks_did),
        cmocka_unit_test(so_they_do_with_taken_branches),
        cmocka_unit_test(so_does_code_that_was_kept),
        cmocka_unit_test(paths_leave_every_nth_instruction_in_its_place)};
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
