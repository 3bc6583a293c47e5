/* tallyho doctor */
#include "base/error.h"
#include "cli.h"
#include "count/events/cores.h"
#include "count/events/event.h"
#include "count/sources/perf/counter.h"
#include "count/sources/perf/encode.h"
#include "count/sources/perf/group.h"
#include "doctor_trials.h"
#include "machine/clock.h"
#include "machine/peak/peak.h"

#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

/* `problem` is the cause and the remedy, or NULL. */
PRINTF(4)
static void add_check(struct examination *checks, const char *name, const char *problem,
                      const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *finding = th_vformat(&checks->view.arena, format, arguments);
    va_end(arguments);
    th_table_row(checks->table, ROW(IN_TEXT));
    th_put(checks->table, COLUMN("check", IN_TEXT), th_text_cell(name));
    th_put(checks->table, COLUMN("finding", IN_TEXT), th_text_cell(finding));
    if (problem)
        doctor_note_problem(checks, name, problem);
}

static const char *core_name(const struct th_cpu_id *id) {
    const struct th_core *core = th_core_find(id);
    return core ? th_core_name(core) : "a core that tallyho does not know";
}

static void check_machine(struct examination *checks) {
    char cpu[64];
    th_cpu_name(cpu, sizeof cpu);
    struct th_cpu_id id;
    th_cpu_identify(0, &id);
    bool is_hybrid = th_pmus()->count > 1;
    add_check(checks, "processor", NULL, "%s (%s)%s", cpu, is_hybrid ? "hybrid" : core_name(&id),
              th_cpu_is_virtual() ? ", under a hypervisor" : "");
    struct utsname system = {0};
    uname(&system);
    add_check(checks, "kernel", NULL, "Linux %s on %s", system.release, system.machine);

    const char *unfit = th_clock_unfit_reason();
    char problem[256];
    snprintf(problem, sizeof problem,
             "%s, so times come from the system clock, which costs more to read; "
             "`dmesg | grep -i -e tsc -e clocksource` shows the kernel's view",
             unfit ?: "");
    add_check(checks, "clock", unfit ? problem : NULL, "%s, at %.3f MHz", tallyho_clock_name(),
              (double)tallyho_clock_rate_hz() / 1e6);
}

static void check_access(struct examination *checks) {
    struct th_perf_counter counter = {
        {true, PERF_TYPE_SOFTWARE, {PERF_COUNT_SW_DUMMY}}, MODE_USER | MODE_KERNEL, NULL};
    const char *finding = "allowed, in the program and in the kernel";
    int verdict = th_trial_counter(&counter);
    if (verdict < 0) {
        counter.modes = MODE_USER;
        verdict = th_trial_counter(&counter);
        finding = "allowed in the program; :k events need a level of 1 or less";
    }
    if (verdict < 0) {
        th_perf_fail_open(-verdict, &counter, 0);
        finding = "not allowed";
    }
    add_check(checks, "perf_event", verdict < 0 ? tallyho_error() : NULL, "%s", finding);
    if (th_perf_paranoid() != PARANOID_UNKNOWN)
        add_check(checks, "paranoid level", NULL, "%ld", th_perf_paranoid());
}

static void check_pmus(struct examination *checks) {
    const struct th_pmus *pmus = th_pmus();
    if (pmus->count == 0) {
        th_perf_fail_no_pmu();
        add_check(checks, "PMU", tallyho_error(), "none");
    }
    for (const struct th_pmu *pmu = pmus->each; pmu < pmus->each + pmus->count; pmu++)
        add_check(checks, "PMU", NULL, "%s, for %s", pmu->id.pmu, core_name(&pmu->id));
}

/* Opening a set makes the library time both ways of reading it. */
static void check_reads(struct examination *checks) {
    tallyho_counters *counters;
    tallyho_counters_options options = {.size = sizeof options,
                                        .translate = TALLYHO_TRANSLATE_NEVER};
    if (tallyho_counters_open(&counters, "instructions", &options) < 0)
        return;
    tallyho_counters_close(counters);
    struct th_read_costs costs = th_group_read_costs();
    double user_ns = (double)tallyho_clock_ticks_to_ns(costs.user_ticks);
    double syscall_ns = (double)tallyho_clock_ticks_to_ns(costs.syscall_ticks);
    char problem[256];
    snprintf(problem, sizeof problem, "reads in user space are off; turn them on with %s",
             th_perf_user_read_remedy()
                 ?: "a newer kernel (arm64 needs 5.17), with TALLYHO_READ unset");
    if (!costs.user_ticks)
        add_check(checks, "reads", problem, "by read(2)");
    else if (costs.user_ticks <= costs.syscall_ticks)
        add_check(checks, "reads", NULL, "in user space: %.0f ns, where read(2) takes %.0f ns",
                  user_ns, syscall_ns);
    else
        add_check(checks, "reads", NULL,
                  "by read(2): %.0f ns, where the hypervisor makes user space take %.0f ns",
                  syscall_ns, user_ns);
}

static void count_name(const char *name, const char *meaning, void *count) {
    (void)name;
    (void)meaning;
    ++*(size_t *)count;
}

static void check_native_names(struct examination *checks) {
    size_t count = 0;
    if (th_libpfm_each(count_name, &count) < 0)
        add_check(checks, "native names", "libpfm.so.4 is missing; `sudo apt install libpfm4`",
                  "none");
    else if (count == 0)
        add_check(checks, "native names",
                  "this libpfm4 does not know the processor; upgrade it, or use raw codes (rNNNN)",
                  "none");
    else
        add_check(checks, "native names", NULL, "%zu, from libpfm4", count);
}

static void add_peak_problem(struct examination *checks, const char *cause, const char *remedy) {
    doctor_note_problem(checks, "peak", th_format(&checks->view.arena, "%s%s", cause, remedy));
}

static void add_rate(struct th_table *table, const char *work, uint64_t bytes, unsigned cores,
                     double rate, const char *unit) {
    if (rate <= 0)
        return;
    th_table_row(table, ROW(IN_TEXT));
    th_put(table, COLUMN("work", IN_TEXT), th_text_cell(work));
    th_put(table, COLUMN("size", IN_TEXT),
           th_amount_cell(bytes ? th_whole(bytes) : NO_NUMBER, "bytes"));
    th_put(table, COLUMN("cores", IN_TEXT), th_amount_cell(th_whole(cores), NULL));
    th_put(table, COLUMN("rate", IN_TEXT, .aligns_units = true),
           th_amount_cell(th_real(rate), unit));
}

static void show_rates(struct th_view *view, const struct th_rates *rates) {
    struct th_table *table = th_view_table(view, IN_TEXT, NULL);
    add_rate(table, th_format(&view->arena, "double precision, %s", rates->kernel), 0, 1,
             rates->gflops[TALLYHO_PRECISION_DOUBLE], "GFLOP/s");
    add_rate(table, th_format(&view->arena, "single precision, %s", rates->kernel), 0, 1,
             rates->gflops[TALLYHO_PRECISION_SINGLE], "GFLOP/s");
    for (enum th_level level = 0; level < LEVELS; level++)
        add_rate(table, th_format(&view->arena, "reading %s", th_peak_level_names[level]),
                 rates->bytes[level], 1, rates->read_gbs[level], "GB/s");
    add_rate(table, "reading memory", 0, rates->team_cores, rates->team_gbs, "GB/s");
}

static void check_peak(struct examination *checks) {
    int setting = th_peak_setting();
    if (setting < 0)
        add_peak_problem(checks, tallyho_error(), "; correct it, or unset it");
    if (setting < 0 || setting == PEAK_OFF)
        return;
    struct th_machine_peak peak;
    th_peak_open(&peak);
    if (setting == PEAK_CACHED && !peak.is_known)
        add_peak_problem(checks, "none is cached", "; unset TALLYHO_PEAK");
    else if (setting == PEAK_AUTO && th_peak_measure(&peak, MEASURER_DOCTOR) < 0)
        add_peak_problem(checks, tallyho_error(), ", by itself and without limits");
    else if (!peak.is_kept)
        add_peak_problem(checks, tallyho_error(),
                         "; set XDG_CACHE_HOME to a folder of your own, to keep the peak");
    if (!peak.is_known)
        return;
    if (peak.rates.was_busy)
        add_peak_problem(checks, "the machine was busy, so the rates may be too low",
                         "; run `tallyho doctor` again when it is idle");
    th_view_mark(&checks->view, IN_TEXT, BLOCK_HEADING,
                 peak.is_fresh ? "The peak, measured now" : "The peak, as cached");
    show_rates(&checks->view, &peak.rates);
    if (peak.is_kept)
        th_view_note(&checks->view, IN_TEXT, "cache", "%s", peak.cache.path);
}

static void show_problem(struct th_view *view, const struct problem *problem) {
    const char *cause = problem->cause, *remedy = strrchr(cause, ';') ?: strchr(cause, '\0');
    th_view_mark(view, IN_TEXT, BLOCK_BREAK, NULL);
    th_view_note(view, IN_TEXT, "what", "%s", problem->what);
    th_view_note(view, IN_TEXT, "cause", "%.*s", (int)(remedy - cause), cause);
    if (*remedy)
        th_view_note(view, IN_TEXT, "remedy", "%s", remedy + 1);
}

static bool examine(struct examination *checks) {
    struct th_view *view = &checks->view;
    th_view_mark(view, IN_TEXT, BLOCK_HEADING, "This machine");
    checks->table = th_view_table(view, IN_TEXT, NULL);
    check_machine(checks);
    check_access(checks);
    check_pmus(checks);
    check_reads(checks);
    check_native_names(checks);

    th_view_mark(view, IN_TEXT, BLOCK_HEADING, "Each event, on work of known count");
    bool is_all_right = doctor_try_events(checks);
    check_peak(checks);

    if (checks->problems.count > 0)
        th_view_mark(view, IN_TEXT, BLOCK_HEADING, "What is missing, and why");
    FOR_EACH (problem, checks->problems)
        show_problem(view, problem);
    return is_all_right;
}

static int doctor_main(int argc, char **argv) {
    int status = options_parse(&doctor_subcommand, argc, argv);
    if (status != CARRY_ON)
        return status;
    if (optind < argc) {
        th_complain("doctor takes no arguments, and was given \"%s\"", argv[optind]);
        return STATUS_ERROR;
    }
    struct examination checks = {.view.medium = IN_VERBOSE};
    bool is_all_right = examine(&checks);
    return finish_view(&checks.view, !is_all_right);
}

const struct subcommand doctor_subcommand = {
    .name = "doctor",
    .summary = "try each counter, and say how to mend those that fail",
    .usage = "",
    .about =
        "Says what this machine can count, tries each counter on work of known count, and gives "
        "the\n"
        "cause and the remedy for each thing that fails. It changes no setting.\n"
        "\n"
        "It also measures the peak flops and bandwidth anew, and caches them for the tables of\n"
        "regions. TALLYHO_PEAK=cached only shows them, and TALLYHO_PEAK=off leaves them out.\n"
        "\n"
        "It exits with 1 if a counter gave a wrong figure. One that is missing is no failure.\n",
    .epilogue = "Example:\n"
                "  tallyho doctor\n",
    .run = doctor_main,
};
