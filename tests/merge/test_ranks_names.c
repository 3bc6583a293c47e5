/* Which rank a process takes itself for, and what it calls its files. */
#include "support/shell.h"
#include "support/testing.h"

#include <sys/utsname.h>

#define TALLYHO "timeout 60 tallyho"
#define THIRD "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4 "
#define BATCH "SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=8 "
#define STEP BATCH "SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=1 "

/* The files that a line of shell leaves in an empty folder. */
static const char *files_from(const char *settings, const char *command) {
    return shell_expecting(0, "rm -rf new; mkdir new; cd new; env %s %s >/dev/null && ls -A",
                           settings, command)
        .out;
}

static void each_launcher_is_recognised(void **state) {
    (void)state;
    static const struct {
        const char *settings, *launcher, *id;
        int rank, size;
    } cases[] = {
        {THIRD "PMIX_RANK=3 PMIX_NAMESPACE=1902", "open-mpi", "1902", 3, 4},
        {"PMI_RANK=5 PMI_SIZE=6", "pmi", NULL, 5, 6},
        {"PMI_PORT=node:1 PMI_ID=2", "pmi", NULL, 2, 0},
        {"PMIX_RANK=7 PMIX_NAMESPACE=prterun@1", "pmix", "prterun@1", 7, 0},
        {BATCH "ALPS_APP_PE=9 ALPS_APP_ID=41", "alps", "41", 9, 0},
        {"PALS_RANKID=4 PALS_APID=6f1c-02", "pals", "6f1c-02", 4, 0},
        {STEP "FLUX_TASK_RANK=2 FLUX_JOB_SIZE=3 FLUX_JOB_ID=f9x PALS_RANKID=2", "flux", "f9x", 2,
         3},
        {STEP "PALS_RANKID=1 PALS_SPOOL_DIR=/spool/mpi_cray_shasta/77.2", "slurm", "77.2", 1, 2},
        {STEP, "slurm", "77.2", 1, 2},
        {STEP "SLURM_PROCID=0", "slurm", "77.2", 0, 2},
        {STEP "PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.77.2", "slurm", "77.2", 1, 2},
        /* mpirun in an allocation: on the script's host, and under a daemon that srun started. */
        {BATCH THIRD "PMIX_NAMESPACE=1902", "open-mpi", "1902", 3, 4},
        {STEP THIRD "PMIX_NAMESPACE=1902", "open-mpi", "1902", 3, 4},
        {STEP "PMI_RANK=5 PMI_SIZE=6", "pmi", "77", 5, 6},
        {"OMPI_COMM_WORLD_RANK=x PMI_RANK=5 PMI_SIZE=-1", "pmi", NULL, 5, 0},
        {"PMI_RANK=5 PMI_SIZE=5", "pmi", NULL, 5, 0},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char name[32];
        snprintf(name, sizeof name, "run.%d.json", cases[i].rank);
        shell_expecting(0, "rm -f run.*; env %s " TALLYHO " stat -o run.json true",
                        cases[i].settings);
        json_t *job = at(load_result(name), "job");
        assert_int_equal(number_at(job, "rank"), cases[i].rank);
        assert_int_equal(json_integer_value(at(job, "size")), cases[i].size);
        assert_string_equal(text_at(job, "launcher"), cases[i].launcher);
        assert_string_equal(json_string_value(at(job, "id")) ?: "none", cases[i].id ?: "none");
    }
}

static void what_is_no_rank_keeps_its_name(void **state) {
    (void)state;
    static const char *const settings[] = {
        "", BATCH, "SLURM_JOB_ID=77 SLURM_NTASKS=8",
        "PMI_RANK=", "SLURM_PROCID=0 SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=1"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        assert_string_equal(files_from(settings[i], TALLYHO " stat -o run.json true"),
                            "run.json\n");
        assert_null(at(load_result("new/run.json"), "job"));
    }
    assert_string_equal(files_from("PMI_RANK=0 PMI_SIZE=1", TALLYHO " stat -o run.json true"),
                        "run.json\n");
    assert_string_equal(files_from(BATCH, TALLYHO " stat -o run.%r.json true"), "run.0.json\n");
}

static void placeholders_are_filled_in(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"run.%r.json", "run.3.json\n"},
                                           {"run.json", "run.3.json\n"},
                                           {"run", "run.3\n"},
                                           {"run.%r", "run.3\n"},
                                           {"%%r.json", "%r.3.json\n"},
                                           {"%%%r.json", "%3.json\n"},
                                           {"5%.%x%", "5%.3.%x%\n"},
                                           {"../new/.run", ".run.3\n"},
                                           {"a.b.json", "a.b.3.json\n"}};
    char text[256];
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        snprintf(text, sizeof text, TALLYHO " stat -o %s true", cases[i][0]);
        assert_string_equal(files_from(THIRD, text), cases[i][1]);
    }
    struct utsname system;
    uname(&system);
    snprintf(text, sizeof text, "%s.3.json\n", system.nodename);
    assert_string_equal(files_from(THIRD, TALLYHO " stat -o %h.json true"), text);
    shell_expecting(0, "test -f pid$(" THIRD TALLYHO
                       " stat -o pid%%p.json sh -c 'echo $PPID').3.json");
    assert_contains(shell_expecting(125, THIRD TALLYHO " stat -o %05000d true", 0).err, "too long");
    assert_contains(shell_expecting(125, THIRD TALLYHO " stat -o new true").err, "names a folder");
}

static void every_writer_adds_the_rank(void **state) {
    (void)state;
    assert_string_equal(files_from(THIRD, TALLYHO " bench --runs 2 -o b.json true"), "b.3.json\n");
    assert_string_equal(files_from(THIRD "TALLYHO_OUTPUT=r.json", "timeout 60 regions_life simple"),
                        "r.3.json\n");
    shell_expecting(0, "mkdir 100%%r; cd 100%%r; " THIRD
                       "TALLYHO_OUTPUT=%%r.json timeout 60 regions_life simple; test -f 3.json");
}

static void a_forked_child_does_not_stand_in_for_its_rank(void **state) {
    (void)state;
    shell_expecting(0, "mkdir forks; " THIRD
                       "TALLYHO_OUTPUT=forks/r.json timeout 60 regions_life fork; " TALLYHO
                       " report -f json -o job.json forks");
    json_t *job = load_result("job.json");
    assert_string_equal(text_at(job, "ranks/each/0/file"), "forks/r.3.json");
    assert_contains(text_at(job, "ranks/left_out/0/reason"), "by a forked child");
}

static void streams_keep_their_names(void **state) {
    (void)state;
    static const char *const lines[] = {
        THIRD TALLYHO " stat -o - true", THIRD TALLYHO " stat -o /dev/stdout true",
        THIRD TALLYHO " stat -o /dev/fd/5 true 5>five; cat five",
        "mkfifo pipe; timeout 60 cat pipe & " THIRD TALLYHO " stat -o pipe true; wait"};
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++)
        assert_contains(shell_expecting(0, "%s", lines[i]).out, "\"rank\": 3");
}

static void tables_say_which_rank_they_are(void **state) {
    (void)state;
    const char *table = shell_expecting(0, THIRD TALLYHO " stat -I 10s true").err;
    assert_contains(table, "tallyho: true  (rank 3 of 4)");
    assert_int_equal(strncmp(table, "rank 3 ", 7), 0);
    assert_contains(shell_expecting(0, "PMIX_RANK=2 timeout 60 regions_life simple").err,
                    "(rank 2)");
}

/* The table is printed after the command has gone, so a signal from then on is tallyho's own. */
static void a_fifo_holds_up_neither_the_command_nor_a_signal(void **state) {
    (void)state;
    shell_expecting(0, "mkfifo late; " TALLYHO " stat -o late touch ran & " AWAIT(
                           "[ -e ran ]") "timeout 60 cat late | grep -q touch && wait $!");
    shell_expecting(125,
                    "mkfifo never; timeout -s KILL 60 tallyho stat -o never sh -c 'echo $PPID "
                    ">pid' 2>table & " AWAIT("grep -q wall-time table") "kill $(cat pid); wait $!");
    assert_contains(shell("cat table").out, "cannot write \"never\"");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_launcher_is_recognised),
        cmocka_unit_test(what_is_no_rank_keeps_its_name),
        cmocka_unit_test(placeholders_are_filled_in),
        cmocka_unit_test(every_writer_adds_the_rank),
        cmocka_unit_test(a_forked_child_does_not_stand_in_for_its_rank),
        cmocka_unit_test(streams_keep_their_names),
        cmocka_unit_test(tables_say_which_rank_they_are),
        cmocka_unit_test(a_fifo_holds_up_neither_the_command_nor_a_signal),
    };
    return cmocka_run_group_tests(tests, enter_plain_scratch, leave_scratch);
}
