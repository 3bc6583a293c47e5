/* Real jobs under Open MPI, on this machine alone: shared memory and the loopback interface. */
#include "support/shell.h"
#include "support/spin.h"
#include "support/translation.h"

#include <unistd.h>

#define MPIRUN                                                                                     \
    "timeout 120 mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none "               \
    "--mca pml ob1 --mca btl self,vader --mca btl_vader_single_copy_mechanism none "               \
    "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 -n 4"

enum { RANKS = 4, SHARES = 1 + 2 + 3 + 4, TURNS_IN_SHARE = 1000000, NOBODY = 65534 };

static void need_mpi(void) {
#ifdef TALLYHO_SANITIZED
    skip_because("MPI jobs run in the plain stage");
#endif
    if (getuid() == NOBODY)
        skip_because("MPI jobs run in the plain stage");
    if (shell("command -v mpirun.openmpi && command -v mpi_uneven").status != 0)
        skip_because("openmpi-bin and libopenmpi-dev were not both installed at the build");
}

/* Runs the program behind `wrapper`, which must save into runs/, and merges that. */
static json_t *run_job(const char *wrapper) {
    struct outcome outcome =
        shell_expecting(0, "rm -rf runs; mkdir runs; " MPIRUN " %s mpi_uneven", wrapper);
    assert_string_equal(outcome.out, "10 shares\n");
    assert_contains(outcome.err, "(rank 3 of 4)");
    shell_expecting(0, "timeout 60 tallyho report --format json -o job.json runs");
    json_t *job = load_result("job.json");
    assert_int_equal(number_at(job, "job/size"), RANKS);
    assert_string_equal(text_at(job, "job/launcher"), "open-mpi");
    assert_true(*text_at(job, "job/id"));
    assert_int_equal(number_at(job, "ranks/count"), RANKS);
    assert_null(at(job, "ranks/missing"));
    assert_null(at(job, "ranks/left_out"));
    return job;
}

static void translated_counts_show_the_imbalance(void **state) {
    (void)state;
    need_mpi();
    need_translated_commands();
    json_t *job = run_job("tallyho stat -e instructions --translate always -o runs/run.%r.json --");
    assert_string_equal(text_at(job, "regions/work/counts/instructions/source"), "translated");
    json_t *spread = at(job, "regions/work/ranks/counts/instructions");
    assert_near(number_at(spread, "sum"), SHARES * TURNS_IN_SHARE * SPIN_INSTRUCTIONS, 0.001);
    assert_near(number_at(spread, "imbalance"), 4 / 2.5 - 1, 0.01);
    assert_int_equal(number_at(spread, "min_rank"), 0);
    assert_int_equal(number_at(spread, "max_rank"), 3);
    assert_int_equal(number_at(job, "regions/print/ranks/count"), 1);
}

static void blas_calls_add_up_and_no_placeholder_is_needed(void **state) {
    (void)state;
    need_mpi();
    json_t *job = run_job("tallyho blas --log calls.txt -o runs/run.json --");
    assert_int_equal(number_at(job, "regions/dgemm/calls"), SHARES);
    assert_int_equal(number_at(job, "regions/dgemm/counts/flops/value"), SHARES * 2 * 8 * 8 * 8);
    assert_int_equal(number_at(job, "regions/dgemm/sizes/0/calls"), SHARES);
    assert_string_equal(shell_expecting(0, "grep -c dgemm calls.*.txt").out,
                        "calls.0.txt:1\ncalls.1.txt:2\ncalls.2.txt:3\ncalls.3.txt:4\n");
}

static void profiles_add_up(void **state) {
    (void)state;
    need_mpi();
    need_translated_commands();
    json_t *job = run_job(
        "tallyho profile -g -e instructions --period 100000 --translate always -o runs/%h.json --");
    assert_near(number_at(job, "profile/functions/work/samples"),
                SHARES * TURNS_IN_SHARE * SPIN_INSTRUCTIONS / 1e5, 0.02);
    assert_int_equal(number_at(job, "profile/functions/work/ranks/samples/max_rank"), 3);
    assert_contains(shell_expecting(0, "timeout 60 tallyho report --format folded runs").out,
                    "main;work;spin ");
}

static void a_program_saves_its_own_regions(void **state) {
    (void)state;
    need_mpi();
    json_t *job = run_job("-x TALLYHO_OUTPUT=runs/%p.json");
    assert_int_equal(number_at(job, "regions/work/calls"), RANKS);
    assert_string_equal(text_at(job, "ranks/slowest/by"), "regions");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(translated_counts_show_the_imbalance),
        cmocka_unit_test(blas_calls_add_up_and_no_placeholder_is_needed),
        cmocka_unit_test(profiles_add_up),
        cmocka_unit_test(a_program_saves_its_own_regions),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
