/* `tallyho pmu`, with our own clients and with Debian's. tests/pmu/test_pmu_driver.c runs two of
 * ours on a real driver. */
#include "support/retry.h"
#include "support/seccomp.h"
#include "support/tallies.h"

#define PMU "timeout -k 5 120 tallyho pmu --translate always -- "
#define LONG_WORK "pmu_counting - work_long"

enum { WORK = 1000000, LONG_TIMES = 100 }; /* as in tests/programs/pmu_client.h */

static struct outcome assert_scenes_pass(const char *program) {
    need_translated_commands();
    struct outcome outcome = shell(PMU "%s", program);
    if (outcome.status != 0)
        fail_msg("%s%s", outcome.out, outcome.err);
    return outcome;
}

static void need_client(const char *name) {
    char reason[64];
    need_translated_commands();
    snprintf(reason, sizeof reason, "there is no %s that runs", name);
    if (shell("%s --version || %s -h", name, name).status != 0)
        skip_because(reason);
}

/* The number that starts the line with this text, or that follows the text. */
static double number_before(const char *output, const char *text) {
    assert_contains(output, text);
    const char *at = strstr(output, text);
    while (at > output && at[-1] != '\n')
        at--;
    return strtod(at, NULL);
}

static double number_after(const char *output, const char *text) {
    assert_contains(output, text);
    return strtod(strstr(output, text) + strlen(text), NULL);
}

/* ---- Our clients */

TEST(counts_as_a_driver_does) {
    need_translated_commands();
    if (strstr(shell(PMU "pmu_counting groups_mix_with_software").err, "not supported"))
        skip_because("the kernel denies software events");
    const char *summary = squeezed(assert_scenes_pass("pmu_counting").err);
    assert_contains(summary, "\n instructions translated\n");
    assert_contains(summary, "\n cycles estimated [1]\n");
    assert_contains(summary, "Kernel mode was not counted");
}

TEST(samples_as_a_driver_does) {
    assert_scenes_pass("pmu_sampling");
}

TEST(models_and_limits_hold) {
    const char *summary = squeezed(assert_scenes_pass("pmu_virtual").err);
    assert_contains(summary, "L1-dcache-load-misses l1d-read-misses modelled");
    assert_contains(summary, "not supported: bus-cycles, r77ee, iTLB-load-misses");
    assert_contains(summary, "a process outside the command");
    assert_contains(summary, "pmu_virtual ran without translation");
}

TEST(the_command_keeps_its_output_and_status) {
    need_translated_commands();
    struct outcome outcome = shell_expecting(7, "echo in | " PMU "sh -c 'cat; exit 7'");
    assert_string_equal(outcome.out, "in\n");
    assert_contains(outcome.err, "No hardware event was opened");
    assert_contains(shell_expecting(127, PMU "no-such-program").err, "cannot run");
    assert_contains(shell_expecting(125, "tallyho pmu").err, "needs a command");
    assert_string_equal(shell_expecting(0, "tallyho pmu --translate never true").err, "");
}

TEST(files_describe_the_pmu) {
    need_translated_commands();
    struct outcome outcome = shell_expecting(
        0, PMU "sh -c 'cd /sys/bus/event_source/devices; cat cpu/type cpu/events/instructions; "
               "[ $(cat /proc/sys/kernel/perf_event_paranoid) -le 2 ]'");
    assert_string_equal(outcome.out, "4\nevent=0xc0,umask=0x00\n");
}

static void count_in_container(void *unused) {
    (void)unused;
    filter_perf_event(SECCOMP_RET_ERRNO | EPERM);
    assert_scenes_pass("pmu_counting counts_exactly children_inherit page_names_a_register");
    assert_scenes_pass("pmu_sampling refresh_sets_a_limit");
}

TEST(the_kernel_need_not_allow_perf_event) {
    need_translated_commands();
    need_seccomp();
    in_child(count_in_container, NULL);
}

/* ---- Debian's clients */

TEST(perf_stat_counts) {
    need_client("perf");
    const char *counts =
        shell_expecting(0, PMU "perf stat -x, -e '{instructions,branches}',cpu/instructions/,r00c0,"
                               "cycles,task-clock,bus-cycles " LONG_WORK)
            .err;
    double instructions = number_before(counts, ",instructions");
    assert_between(instructions, LONG_TIMES * WORK, (LONG_TIMES + 1) * WORK);
    assert_near(number_before(counts, ",branches"), LONG_TIMES * WORK / 5.0, 0.01);
    assert_near(number_before(counts, ",cpu/instructions/"), instructions, 0);
    assert_near(number_before(counts, ",r00c0"), instructions, 0);
    assert_between(number_before(counts, ",cycles"), instructions / 50, instructions * 10);
    assert_true(number_before(counts, ",task-clock") > 0);
    assert_contains(counts, "<not supported>,,bus-cycles");
}

/* A turn of the loop is four operations, which a Skylake dispatches in a cycle. */
TEST(cycles_come_from_the_core_on_request) {
    need_client("perf");
    const char *output =
        shell_expecting(0, "tallyho pmu --core skylake -- perf stat -x, -e cycles " LONG_WORK).err;
    assert_near(number_before(output, ",cycles"), LONG_TIMES * WORK / 5.0, 0.1);
    assert_contains(squeezed(output), " cycles cycles-modelled modelled");
}

TEST(a_repeatable_run_repeats) {
    need_client("perf");
    need_plain_stage();
    const char *outcome =
        shell_expecting(
            0,
            "for i in 1 2; do tallyho pmu --repeatable=v2 -- perf stat -x, -o $i "
            "-e instructions,cycles,cache-misses $(command -v pmu_counting) - work_once || exit; "
            "done; grep -hv '^#' 1 2 | cut -d, -f1,3 | grep '^[0-9]' | sort | uniq -d")
            .out;
    assert_int_equal(occurrences(outcome, "\n"), 3);
}

TEST(perf_record_samples) {
    need_client("perf");
    need_plain_stage();
    shell_expecting(0, PMU "perf record -N -B --no-bpf-event -e instructions:u -c 100000 "
                           "sh -c '" LONG_WORK "; " LONG_WORK "'");
    const char *report =
        shell_expecting(0, "HOME=. perf report --stdio -F sample,comm,dso,sym | grep -v '^#'").out;
    assert_near(number_before(report, "[.] work"), 2 * LONG_TIMES * WORK / 1e5, 0.002);
    assert_contains(squeezed(report), " pmu_counting pmu_counting [.] work");
}

/* Its loop runs for some 200 million instructions. PAPI 7.0 has no presets for some CPUs that
 * libpfm4 knows. */
TEST(papi_counts_with_its_own_library) {
    need_client("papi_command_line");
    need_plain_stage();
    if (shell(PMU "papi_component_avail | grep -A1 'perf_event .*CPU counters' | grep 'Preset: 0'")
            .status == 0)
        skip_because("PAPI has no presets for this CPU");
    const char *counts = squeezed(
        shell_expecting(0, PMU "papi_command_line PAPI_TOT_INS PAPI_BR_INS PAPI_TOT_CYC").out);
    double instructions = number_after(counts, "PAPI_TOT_INS :");
    assert_between(instructions, 2e7, 1e9);
    assert_between(number_after(counts, "PAPI_BR_INS :"), instructions / 20, instructions / 2);
    assert_true(number_after(counts, "PAPI_TOT_CYC :") > instructions / 50);
}

static const char go_client[] =
    "package main\n"
    "import (\"fmt\"; \"runtime\"; perf \"github.com/hodgesds/perf-utils\")\n"
    "var sum int\n"
    "func loop(n int) { for i := 0; i < n; i++ { sum += i } }\n"
    "func main() {\n"
    "  runtime.LockOSThread()\n"
    "  pmus, _ := perf.AvailablePMUs()\n"
    "  fmt.Println(\"type:\", pmus[\"cpu\"])\n"
    "  group, _ := perf.NewGroupProfiler(0, -1, 0, perf.CPUInstructionsEventAttr(),\n"
    "                                    perf.CPUCyclesEventAttr())\n"
    "  var values perf.GroupProfileValue\n"
    "  group.Start(); loop(10000000); group.Stop(); group.Profile(&values)\n"
    "  fmt.Println(\"group:\", values.Values[0])\n"
    "  all, _ := perf.NewHardwareProfiler(0, -1, perf.CpuInstrProfiler|perf.BranchInstrProfiler)\n"
    "  var profile perf.HardwareProfile\n"
    "  all.Start(); loop(10000000); all.Stop(); all.Profile(&profile)\n"
    "  fmt.Println(\"instructions:\", *profile.Instructions, \"branches:\", *profile.BranchInstr)\n"
    "}\n";

TEST(go_counts_with_perf_utils) {
    need_translated_commands();
    need_plain_stage();
    if (shell("command -v go && test -d /usr/share/gocode/src/github.com/hodgesds").status != 0)
        skip_because("there is no Go with perf-utils");
    write_file("client.go", go_client, sizeof go_client - 1);
    shell_expecting(0, "CGO_ENABLED=0 GO111MODULE=off GOPATH=/usr/share/gocode "
                       "GOCACHE=\"$PWD/go\" go build client.go");
    const char *counts = shell_expecting(0, PMU "./client").out;
    assert_contains(counts, "type: 4\n");
    assert_near(number_after(counts, "branches:"), 1e7, 0.01);
    assert_between(number_after(counts, "instructions:"), 3e7, 1e8);
    assert_near(number_after(counts, "group:"), number_after(counts, "instructions:"), 0.01);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        retried_test(counts_as_a_driver_does),
        retried_test(samples_as_a_driver_does),
        cmocka_unit_test(models_and_limits_hold),
        cmocka_unit_test(the_command_keeps_its_output_and_status),
        cmocka_unit_test(files_describe_the_pmu),
        cmocka_unit_test(the_kernel_need_not_allow_perf_event),
        cmocka_unit_test(perf_stat_counts),
        cmocka_unit_test(cycles_come_from_the_core_on_request),
        cmocka_unit_test(a_repeatable_run_repeats),
        cmocka_unit_test(perf_record_samples),
        cmocka_unit_test(papi_counts_with_its_own_library),
        cmocka_unit_test(go_counts_with_perf_utils),
    };
    return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
