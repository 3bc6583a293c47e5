/* Whole programs under `tallyho stat`: their counts, and that they cannot tell. */
#include "support/shell.h"
#include "support/spin.h"
#include "support/stepping.h"
#include "support/tallies.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define STAT "tallyho stat --translate always -o r.json "

static json_t *result_of(const char *arguments) {
    shell(STAT "%s", arguments);
    return load_result("r.json");
}

static void the_count_is_a_single_steppers(void **state) {
    (void)state;
    need_plain_stage();
#ifdef __x86_64__
    need_fixed_addresses();
    static const char *const runs[][3] = {{"kernels"}, {"kernels", "crash"}};
    for (size_t i = 0; i < sizeof runs / sizeof *runs; i++)
        assert_near(translated_instructions(runs[i]), stepped_instructions(runs[i], 0), 0);
#endif
}

static void skip_if_addresses_were_random(void) {
    if (json_is_true(at(load_result("r.json"), "aslr")))
        skip_because("address randomisation cannot be turned off here");
}

static void runs_repeat_exactly(void **state) {
    (void)state;
    need_translated_commands();
    static const char *const lines[] = {"-e instructions,@memory -- kernels",
                                        "-e instructions -- function_table 3",
                                        "-- function_table 3"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        double first = number_at(result_of(lines[i]), "counts/instructions/value");
        skip_if_addresses_were_random();
        for (int run = 0; run < 3; run++)
            assert_near(number_at(result_of(lines[i]), "counts/instructions/value"), first, 0);
    }
    assert_true(json_is_true(at(result_of("--aslr on -- kernels"), "aslr")));
}

static double sum_of_series(json_t *result) {
    json_t *values = at(result, "series/0/counts/instructions/values");
    double sum = 0;
    for (size_t i = 0; i < json_array_size(values); i++)
        sum += json_number_value(json_array_get(values, i));
    return sum;
}

/* One flush runs a million instructions or more. The program itself runs some 400,000. */
static void the_librarys_own_work_is_in_no_interval_and_no_total(void **state) {
    (void)state;
    need_translated_commands();
    json_t *result = result_of("-e instructions -I 10ms -- own_work flush");
    assert_near(sum_of_series(result), number_at(result, "counts/instructions/value"), 0);
    double alone = number_at(result, "counts/instructions/value");
    result = result_of("-e instructions -- own_work killed");
    assert_in_range(number_at(result, "counts/instructions/value"), alone, alone + 70 * 5000);
}

static void the_librarys_thread_counts_the_same_however_far_it_gets(void **state) {
    (void)state;
    need_translated_commands();
    const char *path = "counts/instructions/value";
    double asleep = number_at(result_of("-e instructions -- own_work listen 20000"), path);
    skip_if_addresses_were_random();
    for (int run = 0; run < 10; run++)
        assert_near(number_at(result_of("-e instructions -- own_work listen 00000"), path), asleep,
                    0);
}

static void threads_children_regions_and_intervals_are_counted(void **state) {
    (void)state;
    need_translated_commands();
    const double loop = 20000000.0 * SPIN_INSTRUCTIONS;
    json_t *result =
        result_of("-e instructions -I 10ms -- sh -c 'env -i \"$(command -v spinner)\"; true'");
    double total = number_at(result, "counts/instructions/value");
    assert_in_range(total, 4 * loop, 4 * loop + 3e6);
    assert_in_range(number_at(result, "regions/spin/counts/instructions/value"), loop, loop + 1000);
    assert_near(sum_of_series(result), total, 0);

    assert_string_equal(text_at(result, "counts/instructions/source"), "translated");
    assert_null(at(result, "counts/instructions/under_translation"));
    assert_true(json_is_true(at(result, "counts/wall-time/under_translation")));
    assert_true(json_is_true(at(result, "counts/cpu-time/under_translation")));
    assert_true(json_is_true(at(result, "regions/spin/counts/wall-time/under_translation")));
    assert_contains(shell("tallyho report r.json").out, "under translation");
    assert_contains(shell("tallyho report -f csv r.json").out, ",ns,clock,,true,");
}

/* `prefix` goes before the command, and `suffix` after it. */
static void assert_same_output(const char *command, const char *prefix, const char *suffix) {
    struct outcome native = shell("%s", command);
    char *expected = strdup(native.out);
    struct outcome translated = shell("%s%s%s", prefix, command, suffix);
    assert_true(*expected);
    assert_string_equal(translated.out, expected);
    assert_int_equal(translated.status, native.status);
    free(expected);
}

static void assert_unchanged_and_counted(const char *command) {
    assert_same_output(command, STAT "-e instructions,branches-taken,@memory,flops -- ", "");
    assert_string_equal(text_at(load_result("r.json"), "counts/instructions/source"), "translated");
}

static void signals_look_native(void **state) {
    (void)state;
    need_translated_commands();
    assert_unchanged_and_counted("witness_signals");
    assert_unchanged_and_counted("witness_storm");
    assert_same_output("witness_storm", "TALLYHO_CODE_CACHE_KIB=1024 " STAT, "");
    assert_same_output("witness_signals", "TALLYHO_TRANSLATE=always ", " count");
}

static void tasks_and_changing_code_look_native(void **state) {
    (void)state;
    need_translated_commands();
    assert_unchanged_and_counted("witness_tasks");
    assert_same_output("witness_tasks", "TALLYHO_TRANSLATE=always ", " count");
}

/* Traced code is larger, so a cache of this size is flushed often. */
static void assert_unchanged_when_traced(const char *witness, int cache_kib) {
    static const char *const modes[][2] = {
        {"stat -e load-stalls,fetch-stalls,branch-misses,instructions", "instructions"},
        {"profile -e loads --period 1 -g", "loads"},
        {"profile --exact", "instructions"},
        {"profile -e instructions --period 1009 -g", "instructions"}};
    for (size_t i = 0; i < sizeof modes / sizeof *modes; i++) {
        char prefix[256];
        snprintf(prefix, sizeof prefix,
                 "TALLYHO_CODE_CACHE_KIB=%d tallyho %s --translate always -o r.json ", cache_kib,
                 modes[i][0]);
        assert_same_output(witness, prefix, "");
        assert_true(number_atf(load_result("r.json"), "counts/%s/value", modes[i][1]) > 0);
    }
}

static void models_and_samples_cannot_be_seen_either(void **state) {
    (void)state;
    need_plain_stage();
    assert_unchanged_when_traced("witness_signals", 256);
    assert_unchanged_when_traced("witness_storm", 2048);
    assert_unchanged_when_traced("witness_tasks", 512);
    assert_unchanged_when_traced("sh -c 'seq 3000 | gzip | gzip -d | sort -r | sha256sum'", 49152);
}

static void a_full_cache_is_flushed(void **state) {
    (void)state;
    need_translated_commands();
    assert_same_output("witness_tasks", "TALLYHO_CODE_CACHE_KIB=512 " STAT, "");
    shell("env TALLYHO_CODE_CACHE_KIB=256 " STAT "kernels");
    double tiny = number_at(load_result("r.json"), "counts/instructions/value");
    shell("env TALLYHO_CODE_CACHE_KIB=999 " STAT "kernels");
    assert_near(number_at(load_result("r.json"), "counts/instructions/value"), tiny, 0.001);
}

static void real_programs_give_the_same_output(void **state) {
    (void)state;
    need_translated_commands();
    shell("seq 30000 > numbers; printf 'echo no interpreter line' > script; chmod +x script");
    static const char *const commands[] = {
        "env -u _",
        "ls /proc/self/fd",
        "readlink /proc/self/exe",
        "grep -E '^(Name|TracerPid|SigBlk|SigIgn)' /proc/self/status",
        "sh -c 'gzip < numbers | gzip -d | sort -r | sha256sum; ./script; ./numbers; exit 4'",
        "awk '{ sum += sqrt($1) } END { printf \"%.9f\\n\", sum }' numbers",
        "perl -e '$SIG{ALRM} = sub { die 7 }; eval { kill ALRM => $$; sleep 9 }; print $@'",
        "bash -c 'trap \"echo trapped\" USR1; kill -USR1 $$; (exit 3) & wait $!; echo $?'",
        "date -u -d @86400",
    };
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++)
        assert_unchanged_and_counted(commands[i]);
}

static void a_program_that_translates_itself_marks_the_commands_times(void **state) {
    (void)state;
    need_translated_commands();
    shell("TALLYHO_EVENTS=load-bytes tallyho stat -e page-faults -o r.json function_table 1");
    assert_true(json_is_true(at(load_result("r.json"), "counts/wall-time/under_translation")));
    shell("tallyho stat -e page-faults -o r.json function_table 1");
    assert_null(at(load_result("r.json"), "counts/wall-time/under_translation"));
}

static void assert_native_because(const char *cause) {
    json_t *result = load_result("r.json");
    assert_true(json_is_null(at(result, "counts/instructions/value")));
    assert_contains(text_at(result, "counts/instructions/reason"), cause);
    assert_true(number_at(result, "counts/wall-time/value") > 0);
}

static void what_cannot_be_translated_runs_natively(void **state) {
    (void)state;
    need_translated_commands();
    assert_same_output("perl -e 'syscall(158, 0x1001, 4096); print 6 * 7'", STAT, "");
    assert_native_because("perl ran without translation, because it uses the gs register");
    assert_same_output("witness_steps", STAT, "");
    assert_native_because("single-stepped");
    assert_contains(shell(STAT "-p $$ -- true").err, "already running cannot be translated");
}

static void a_setuid_program_keeps_its_privileges(void **state) {
    (void)state;
    need_translated_commands();
    if (shell("cp \"$(command -v id)\" as-other && chown 12345 as-other && chmod u+s as-other &&"
              "test \"$(./as-other -u)\" = 12345")
            .status != 0)
        skip_because("it takes root, and a file system that allows setuid");
    assert_same_output("./as-other -u", STAT, "");
    assert_native_because("gains privileges");
    assert_same_output("sh -c './as-other -u; true'", STAT, "");
    assert_native_because("as-other ran without translation");
}

/* Each sample is 32 dot products of length 96, at two instructions or more for each term. */
static void the_hot_loop_example_has_instructions_with_or_without_a_pmu(void **state) {
    (void)state;
    need_translated_commands();
    assert_int_equal(shell("hot_loop r.json").status, 0);
    assert_in_range(number_at(load_result("r.json"), "series/0/counts/instructions/values/5"),
                    2 * 32 * 96, 50 * 32 * 96);
}

static uint64_t counted_on(const char *page, const char *cache, const char *outcome) {
    char start[64];
    int length = snprintf(start, sizeof start, "\n %s-%s modelled - ", cache, outcome);
    const char *row = strstr(page, start);
    assert_non_null(row);
    uint64_t count = 0;
    for (const char *digit = row + length; *digit != ' '; digit++)
        count = *digit == ',' ? count : 10 * count + (uint64_t)(*digit - '0');
    return count;
}

static void doctor_tries_the_translator(void **state) {
    (void)state;
    need_translated_commands();
    const char *page = squeezed(shell("TALLYHO_TRANSLATE=always tallyho doctor").out);
    assert_contains(page, "\n loads translated 4,000,000 4,000,");
    static const char *const caches[] = {"l1d", "l1i", "l2", "llc", "dtlb"};
    for (size_t i = 0; i < sizeof caches / sizeof *caches; i++)
        assert_int_equal(counted_on(page, caches[i], "hits") +
                             counted_on(page, caches[i], "misses"),
                         counted_on(page, caches[i], "accesses"));
    if (strstr(page, "\n PMU none"))
        assert_lacks(page, "reads in user space");
}

static void a_memory_limit_gives_the_whole_count_or_none(void **state) {
    (void)state;
    need_translated_commands();
    double whole = number_at(result_of("-e instructions -- kernels"), "counts/instructions/value");
    for (int kib = 24000; kib < 32000; kib += 200) {
        shell(STAT "-e instructions -- sh -c 'ulimit -d %d; exec kernels'", kib);
        json_t *count = at(load_result("r.json"), "counts/instructions/value");
        assert_true(json_is_null(count) || json_number_value(count) > whole);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_count_is_a_single_steppers),
        cmocka_unit_test(runs_repeat_exactly),
        cmocka_unit_test(the_librarys_own_work_is_in_no_interval_and_no_total),
        cmocka_unit_test(the_librarys_thread_counts_the_same_however_far_it_gets),
        cmocka_unit_test(threads_children_regions_and_intervals_are_counted),
        cmocka_unit_test(signals_look_native),
        cmocka_unit_test(tasks_and_changing_code_look_native),
        cmocka_unit_test(a_memory_limit_gives_the_whole_count_or_none),
        cmocka_unit_test(models_and_samples_cannot_be_seen_either),
        cmocka_unit_test(a_full_cache_is_flushed),
        cmocka_unit_test(real_programs_give_the_same_output),
        cmocka_unit_test(a_program_that_translates_itself_marks_the_commands_times),
        cmocka_unit_test(what_cannot_be_translated_runs_natively),
        cmocka_unit_test(the_hot_loop_example_has_instructions_with_or_without_a_pmu),
        cmocka_unit_test(doctor_tries_the_translator),
        cmocka_unit_test(a_setuid_program_keeps_its_privileges),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
