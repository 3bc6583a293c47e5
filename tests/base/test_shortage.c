/* Each subcommand short of memory, descriptors and disk. It gives all that it gives otherwise, or
 * fails with the true cause and leaves the old file. $EVERY_CALL asks for the full sweeps. */
#include "support/profiling.h"
#include "support/sample_profile.h"

#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#define FAULTY "LD_PRELOAD=$(dirname \"$(command -v stat_work)\")/libfaults.so "

/* Keeps tallyho's limit on memory from its command. */
#define UNLIMITED "sh -c 'ulimit -Sv unlimited; exec \"$@\"' sh "

/* Each writes the file `out`. */
struct job {
    const char *arguments;
    int failure_status;
    const char *sign; /* of a whole result, where its bytes differ from run to run */
};

static const struct job readers[] = {
    {"report -o out regions.json", 2, NULL},
    {"report -f json -o out regions.json", 2, NULL},
    {"report -f csv -o out regions.json", 2, NULL},
    {"report -f markdown -o out regions.json", 2, NULL},
    {"report -f html -o out regions.json", 2, NULL},
    {"report -f trace -o out regions.json", 2, NULL},
    {"report -o out ranks", 2, NULL},
    {"report -f folded -o out profile.json", 2, NULL},
    {"report -f pprof -o out profile.json", 2, NULL},
    {"report -f callgrind -o out profile.json", 2, NULL},
    {"diff -o out regions.json regions.json", 2, NULL},
};

static const struct job measurers[] = {
    {"stat --trace on -o out -- " UNLIMITED "regions_life simple", 125, "\"label_index\""},
    {"bench --runs 2 -e page-faults -o out true", 125, "\"statistics\""},
    {"blas --log log -o out -- " UNLIMITED "blas_scenes sizes", 125, "\"sizes\""},
};

static const struct job profiler = {"profile -g -e page-faults -o out " UNLIMITED
                                    "profile_scenes stacks",
                                    125, "\"name\": \"leaf\""};

static int set_up(void **state) {
    return enter_plain_scratch(state)
               ?: shell("tallyho stat --trace on -o regions.json -- regions_life simple && mkdir "
                        "ranks && "
                        "for rank in 0 1; do OMPI_COMM_WORLD_RANK=$rank OMPI_COMM_WORLD_SIZE=2 "
                        "tallyho stat -o ranks/r.json -- regions_life simple; done")
                      .status;
}

static void need_plain_build(void) {
#ifdef TALLYHO_SANITIZED
    skip_because("a sanitizer has its own malloc(), and cannot work under a limit");
#endif
    if (getenv("TALLYHO_TEST_EMULATOR"))
        skip_because("the emulator would take the limits and the preloaded library for itself");
}

static void check_whole(const struct job *job, const char *launcher) {
    if (!job->sign) {
        if (shell("cmp out whole").status != 0)
            fail_msg("%s tallyho %s: another output", launcher, job->arguments);
        return;
    }
    char *text = read_file("out"), *whole = read_file("whole");
    json_t *result = load_result("out");
    json_auto_t *expected = json_loads(whole, 0, NULL);
    if (!strstr(text, job->sign) ||
        !json_equal(at(result, "machine/cpu"), at(expected, "machine/cpu")) ||
        json_array_size(at(result, "regions")) != json_array_size(at(expected, "regions")))
        fail_msg("%s tallyho %s: a thinner result:\n%s", launcher, job->arguments, text);
    free(text);
    free(whole);
}

/* Returns whether it succeeded. Under a tight limit the loader fails first. */
static bool try_job(const struct job *job, const char *launcher, const char *cause) {
    write_file("out", "old", 3);
    struct outcome outcome = shell("%s tallyho %s", launcher, job->arguments);
    if (outcome.status == 0) {
        check_whole(job, launcher);
        return true;
    }
    if (outcome.status == 127 && strstr(outcome.err, "error while loading shared libraries"))
        return false;
    if (outcome.status != job->failure_status || !strcasestr(outcome.err, cause) ||
        strstr(outcome.err, "damaged") || strstr(outcome.err, "install"))
        fail_msg("%s tallyho %s: status %d:\n%s", launcher, job->arguments, outcome.status,
                 outcome.err);
    assert_string_equal(shell("cat out; ls -A | grep '^.tallyho-'").out, "old");
    return false;
}

/* Fails some of the calls of a kind, one in each run, or from there on. */
static void sweep_calls(const struct job *job, const char *kind, const char *cause, long runs) {
    shell_expecting(0, "FAULT='%s 0' " FAULTY "tallyho %s", kind, job->arguments);
    long calls = strtol(shell_expecting(0, "cat calls").out, NULL, 10), refusals = 0;
    uint32_t stride = getenv("EVERY_CALL") ? 1 : (uint32_t)(2 * calls / runs + 1);
    uint64_t seed = 1;
    for (long nth = 1; nth <= calls; nth += 1 + random_below(&seed, stride)) {
        char launcher[200];
        snprintf(launcher, sizeof launcher, "FAULT='%s %ld%s' " FAULTY, kind, nth,
                 random_below(&seed, 2) ? "+" : "");
        refusals += !try_job(job, launcher, cause);
    }
    if (refusals == 0)
        fail_msg("no failure of %s stopped tallyho %s", kind, job->arguments);
}

/* From a limit that is too low, upwards. */
static void sweep_limit(const struct job *job, const char *option, long first, long step,
                        const char *cause) {
    char launcher[64];
    long limit = first;
    do {
        assert_true(limit < first + 2000 * step);
        snprintf(launcher, sizeof launcher, "ulimit -%s %ld; exec", option, limit);
        limit += step;
    } while (!try_job(job, launcher, cause));
}

static void sweep_memory(const struct job *job, long step_kib) {
    sweep_calls(job, "malloc", "memory", 5);
    sweep_limit(job, "Sv", 5000, getenv("EVERY_CALL") ? 50 : step_kib, "memory");
}

static void sweep_files(const struct job *job) {
    sweep_calls(job, "open", "too many open files", 4);
    sweep_limit(job, "n", 4, 1, "too many open files");
    sweep_calls(job, "write", "no space left", 2);
    sweep_calls(job, "finish", "no space left", 100);
}

static void sweep_everything(const struct job *job, long step_kib) {
    need_plain_build();
    shell_expecting(0, "tallyho %s && mv out whole", job->arguments);
    sweep_memory(job, step_kib);
    sweep_files(job);
}

TEST(report_and_diff_are_whole_or_name_the_cause) {
    write_file("profile.json", sample_profile, strlen(sample_profile));
    for (size_t i = 0; i < sizeof readers / sizeof *readers; i++)
        sweep_everything(&readers[i], 700);
}

TEST(so_are_stat_bench_and_blas) {
    for (size_t i = 0; i < sizeof measurers / sizeof *measurers; i++)
        sweep_everything(&measurers[i], 1500);
}

TEST(a_profile_has_its_names_or_names_the_cause) {
    need_sampling();
    shell_expecting(125, "tallyho profile -e page-faults true 2>/dev/full");
    sweep_everything(&profiler, 6000);
}

/* Each interval takes memory, so the failure comes while the command runs. */
TEST(the_command_is_not_left_running) {
    need_plain_build();
    shell_expecting(125,
                    ": >calm; FAULT='malloc 20' " FAULTY
                    "tallyho stat -I 10ms -- sh -c '" AWAIT("grep -q clock said") "rm calm; " AWAIT(
                        "grep -q \"out of memory\" said") "sleep 0.1; : >ended' 2>said");
    assert_int_equal(access("ended", F_OK), 0);
}

TEST(a_limit_on_files_that_costs_the_regions_is_named) {
    need_plain_build();
    struct outcome outcome =
        shell_expecting(0, "ulimit -f 64; tallyho blas -o r.json blas_scenes sizes");
    assert_contains(text_at(load_result("r.json"), "warnings/0"), "`ulimit -f`");
    assert_lacks(outcome.err, "no BLAS");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(report_and_diff_are_whole_or_name_the_cause),
        cmocka_unit_test(so_are_stat_bench_and_blas),
        cmocka_unit_test(a_profile_has_its_names_or_names_the_cause),
        cmocka_unit_test(the_command_is_not_left_running),
        cmocka_unit_test(a_limit_on_files_that_costs_the_regions_is_named),
    };
    return cmocka_run_group_tests(tests, set_up, leave_scratch);
}
