/* tallyho doctor */
#include "base/error.h"
#include "base/text.h"
#include "cli.h"
#include "count/events/catalog.h"
#include "count/events/cores.h"
#include "count/events/event.h"
#include "count/sources/perf/counter.h"
#include "count/sources/perf/encode.h"
#include "count/sources/perf/group.h"
#include "machine/clock.h"
#include "machine/cpu.h"
#include "machine/known_loop.h"
#include "machine/peak/memory.h"
#include "machine/peak/peak.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <tallyho.h>
#include <unistd.h>

struct problem {
    const char *cause; /* and after a semicolon, the remedy */
    const char *what;  /* the checks and events that it affects */
};

struct checks {
    struct th_view view;
    struct th_table *table; /* that is being filled */
    struct LIST_OF(struct problem) problems;
};

static void note_problem(struct checks *checks, const char *what, const char *cause) {
    struct th_arena *arena = &checks->view.arena;
    struct problem *known = TH_FIND(checks->problems, cause);
    if (known)
        known->what = th_format(arena, "%s, %s", known->what, what);
    else
        TH_APPEND(arena, checks->problems, {th_text(arena, cause), th_text(arena, what)});
}

/* ---- Trying each portable event on work of known count */

enum { TURNS = 1000000, PAGES = 1000, NAPS = 20 };

/* A workload returns how many units of its work it did, where it cannot know beforehand. */
static double run_loop(void) {
    th_known_loop(TURNS);
    return TURNS;
}

static double touch_pages(void) {
    size_t page = (size_t)getpagesize();
    volatile char *memory =
        mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return 0;
    madvise((void *)memory, PAGES * page, MADV_NOHUGEPAGE);
    for (size_t i = 0; i < PAGES; i++)
        memory[i * page] = 1;
    munmap((void *)memory, PAGES * page);
    return PAGES;
}

static double take_naps(void) {
    for (int i = 0; i < NAPS; i++)
        usleep(500);
    return NAPS;
}

static double spin_on(clockid_t clock) {
    uint64_t start = th_system_ns(clock), ns = 0;
    while (ns < 20 * NS_PER_MS)
        ns = th_system_ns(clock) - start;
    return (double)ns;
}

static double spin_by_wall(void) {
    return spin_on(CLOCK_MONOTONIC_RAW);
}

static double spin_by_ticks(void) {
    return spin_by_wall() * (double)tallyho_clock_rate_hz() / 1e9;
}

static double spin_by_cpu(void) {
    return spin_on(CLOCK_PROCESS_CPUTIME_ID);
}

static double provoke(void) {
    for (int i = 0; i < 100; i++)
        th_provoke_events();
    return 0;
}

/* Loads and stores get more room, since most cores count speculative ones too. */
static const struct trial {
    const char *event;
    double (*workload)(void);
    double per_unit, tolerance;
} trials[] = {
    {"instructions", run_loop, LOOP_INSTRUCTIONS, 0.001},
    {"branches", run_loop, LOOP_BRANCHES, 0.01},
    {"branches-conditional", run_loop, LOOP_BRANCHES_CONDITIONAL, 0.01},
    {"branches-taken", run_loop, LOOP_BRANCHES_TAKEN, 0.01},
    {"loads", run_loop, LOOP_LOADS, 0.05},
    {"stores", run_loop, LOOP_STORES, 0.05},
    {"load-bytes", run_loop, 8 * LOOP_LOADS, 0.01},
    {"store-bytes", run_loop, 8 * LOOP_STORES, 0.01},
    {"flops", run_loop, LOOP_FLOPS_SINGLE + LOOP_FLOPS_DOUBLE, 0.02},
    {"flops-single", run_loop, LOOP_FLOPS_SINGLE, 0.02},
    {"flops-double", run_loop, LOOP_FLOPS_DOUBLE, 0.02},
    {"wall-time", spin_by_wall, 1, 0.01},
    {"ticks", spin_by_ticks, 1, 0.01},
    {"cpu-time", spin_by_cpu, 1, 0.01},
    {"page-faults", touch_pages, 1, 0.02},
    {"minor-faults", touch_pages, 1, 0.02},
    {"context-switches", take_naps, 1, 0.25},
};

/* For an event with no known answer, it is enough that the set opens: that includes a trial. */
static struct trial trial_for(const char *event) {
    for (size_t i = 0; i < LENGTH(trials); i++)
        if (strcmp(trials[i].event, event) == 0)
            return trials[i];
    return (struct trial){event, provoke, 0, 0};
}

struct outcome {
    uint64_t counted, expected;
    bool is_right;
};

/* A busy machine can spoil any one attempt. */
static struct outcome attempt(tallyho_counters *counters, const struct trial *trial) {
    struct outcome outcome = {0};
    for (int i = 0; i < 5 && !outcome.is_right; i++) {
        tallyho_counters_reset(counters);
        double expected = trial->workload() * trial->per_unit;
        if (tallyho_counters_read(counters, &outcome.counted) < 0)
            outcome.counted = TALLYHO_UNAVAILABLE;
        double error = __builtin_fabs((double)outcome.counted - expected);
        outcome.expected = (uint64_t)expected;
        outcome.is_right = outcome.counted != TALLYHO_UNAVAILABLE &&
                           (expected == 0 || error <= trial->tolerance * expected);
    }
    return outcome;
}

static tallyho_counters *open_event(const char *event, tallyho_translate translate,
                                    tallyho_event_info *info) {
    tallyho_counters *counters;
    tallyho_counters_options options = {
        .size = sizeof options, .allow_unavailable = 1, .translate = translate};
    *info = (tallyho_event_info){.size = sizeof *info, .source = "unavailable", .unit = ""};
    if (tallyho_counters_open(&counters, event, &options) < 0 ||
        tallyho_counters_describe(counters, 0, info) < 0)
        info->note = tallyho_error();
    return counters;
}

static struct th_cell count_cell(bool is_known, uint64_t amount, const char *unit) {
    return th_amount_cell(is_known ? th_whole(amount) : NULL_NUMBER, unit);
}

static bool add_outcome(struct checks *checks, const char *event, const tallyho_event_info *info,
                        struct outcome outcome) {
    bool is_counted = strcmp(info->source, "unavailable") != 0;
    const char *verdict = !is_counted         ? "cannot count"
                          : !outcome.is_right ? "WRONG"
                          : outcome.expected  ? "right"
                                              : "no known answer";
    struct th_table *table = checks->table;
    th_table_row(table, ROW(IN_TEXT));
    th_put(table, COLUMN("event", IN_TEXT), th_text_cell(event));
    th_put(table, COLUMN("source", IN_TEXT), th_text_cell(info->source));
    th_put(table, COLUMN("expected", IN_TEXT),
           count_cell(outcome.expected > 0, outcome.expected, info->unit));
    th_put(table, COLUMN("counted", IN_TEXT),
           count_cell(outcome.counted != TALLYHO_UNAVAILABLE, outcome.counted, info->unit));
    th_put(table, COLUMN("verdict", IN_TEXT), th_text_cell(verdict));
    if (!is_counted || strcmp(info->source, "estimated") == 0)
        note_problem(checks, event, info->note);
    else if (!outcome.is_right)
        note_problem(checks, event,
                     "the count is far from the known answer; do not trust it on this machine, "
                     "and if it stays so when the machine is idle, report this page as a bug");
    return !is_counted || outcome.is_right;
}

/* A cache's accesses, hits and misses add up only if they are of the same work. */
enum { OUTCOMES = 3 };
struct cache_trial {
    char names[OUTCOMES][EVENT_NAME_SIZE];
    uint64_t counted[OUTCOMES];
};

static bool has_source(const char *event, const char *source) {
    tallyho_event_info info;
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_DEFAULT, &info);
    bool has_it = strcmp(info.source, source) == 0;
    tallyho_counters_close(counters);
    return has_it;
}

/* Those from another source than the accesses could not be held against them, and get no count. */
static void try_cache(const char *accesses, const char *source, struct cache_trial *cache) {
    static const char *const outcomes[OUTCOMES] = {"accesses", "hits", "misses"};
    char list[sizeof cache->names + 1] = "";
    for (size_t i = 0, used = 0; i < OUTCOMES; i++) {
        snprintf(cache->names[i], EVENT_NAME_SIZE, "%.*s-%s", (int)strcspn(accesses, "-"), accesses,
                 outcomes[i]);
        if (has_source(cache->names[i], source))
            used += (size_t)snprintf(list + used, sizeof list - used, "%s,", cache->names[i]);
    }
    uint64_t values[OUTCOMES];
    tallyho_counters *together =
        open_event(list, TALLYHO_TRANSLATE_DEFAULT, &(tallyho_event_info){0});
    provoke();
    bool is_read = tallyho_counters_read(together, values) == 0;
    tallyho_counters_close(together);
    for (size_t i = 0, next = 0; i < OUTCOMES; i++)
        cache->counted[i] =
            is_read && strstr(list, cache->names[i]) ? values[next++] : TALLYHO_UNAVAILABLE;
}

static bool add_trial(struct checks *checks, const char *event, struct cache_trial *cache) {
    tallyho_event_info info;
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_DEFAULT, &info);
    struct outcome outcome = {.counted = TALLYHO_UNAVAILABLE};
    struct trial trial = trial_for(event);
    if (strcmp(info.source, "unavailable") != 0)
        outcome = attempt(counters, &trial);
    if (outcome.is_right && strstr(event, "-accesses"))
        try_cache(event, info.source, cache);
    for (size_t i = 0; i < OUTCOMES; i++)
        if (strcmp(cache->names[i], event) == 0)
            outcome.counted = cache->counted[i];
    bool is_right = add_outcome(checks, event, &info, outcome);
    tallyho_counters_close(counters);
    return is_right;
}

static int ascending(const void *a, const void *b) {
    return *(const int *)a - *(const int *)b;
}

/* Ordinary code, with calls and branches that are hard to predict. */
static double sort_numbers(void) {
    enum { NUMBERS = 100000 };
    static int numbers[NUMBERS];
    for (int i = 0; i < NUMBERS; i++)
        numbers[i] = i * 7919 % 100003;
    qsort(numbers, NUMBERS, sizeof *numbers, ascending);
    return 1;
}

/* Where both can count the event, the translator's count is the known answer for the hardware's. */
static bool add_comparison(struct checks *checks, const char *event) {
    tallyho_event_info info;
    struct trial trial = {event, sort_numbers, 0, 0.01};
    tallyho_counters *counters = open_event(event, TALLYHO_TRANSLATE_ALWAYS, &info);
    if (strcmp(info.source, "translated") == 0)
        trial.per_unit = (double)attempt(counters, &trial).counted;
    tallyho_counters_close(counters);

    bool is_right = true;
    counters = open_event(event, TALLYHO_TRANSLATE_NEVER, &info);
    if (trial.per_unit > 0 && strcmp(info.source, "hardware") == 0) {
        info.source = "hardware against translated";
        is_right = add_outcome(checks, event, &info, attempt(counters, &trial));
    }
    tallyho_counters_close(counters);
    return is_right;
}

/* Adds a table of the trials. Returns false if a count was wrong. */
static bool try_events(struct checks *checks) {
    checks->table = th_view_table(&checks->view, IN_TEXT, NULL);
    bool is_all_right = true;
    struct cache_trial cache = {0};
    for (const struct th_portable *event = th_portables; event->name; event++)
        is_all_right &= event->is_detail || add_trial(checks, event->name, &cache);
    if (th_pmus()->count > 0) {
        is_all_right &= add_comparison(checks, "instructions");
        is_all_right &= add_comparison(checks, "branches");
    }
    return is_all_right;
}

/* ---- The machine */

/* `problem` is the cause and the remedy, or NULL. */
PRINTF(4)
static void add_check(struct checks *checks, const char *name, const char *problem,
                      const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *finding = th_vformat(&checks->view.arena, format, arguments);
    va_end(arguments);
    th_table_row(checks->table, ROW(IN_TEXT));
    th_put(checks->table, COLUMN("check", IN_TEXT), th_text_cell(name));
    th_put(checks->table, COLUMN("finding", IN_TEXT), th_text_cell(finding));
    if (problem)
        note_problem(checks, name, problem);
}

static const char *core_name(const struct th_cpu_id *id) {
    const struct th_core *core = th_core_find(id);
    return core ? th_core_name(core) : "a core that tallyho does not know";
}

static void check_machine(struct checks *checks) {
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

static void check_access(struct checks *checks) {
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

static void check_pmus(struct checks *checks) {
    const struct th_pmus *pmus = th_pmus();
    if (pmus->count == 0) {
        th_perf_fail_no_pmu();
        add_check(checks, "PMU", tallyho_error(), "none");
    }
    for (const struct th_pmu *pmu = pmus->each; pmu < pmus->each + pmus->count; pmu++)
        add_check(checks, "PMU", NULL, "%s, for %s", pmu->id.pmu, core_name(&pmu->id));
}

/* Opening a set makes the library time both ways of reading it. */
static void check_reads(struct checks *checks) {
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

static void check_native_names(struct checks *checks) {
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

static void add_peak_problem(struct checks *checks, const char *cause, const char *remedy) {
    note_problem(checks, "peak", th_format(&checks->view.arena, "%s%s", cause, remedy));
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

static void check_peak(struct checks *checks) {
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
    if (!peak.rates.was_busy)
        th_memory_speed_renew();
    if (peak.rates.was_busy)
        add_peak_problem(checks, "the machine was busy, so the rates may be too low",
                         "; run `tallyho doctor` again when it is idle");
    th_view_mark(&checks->view, IN_TEXT, BLOCK_HEADING,
                 peak.is_fresh ? "The peak, measured now" : "The peak, as cached");
    show_rates(&checks->view, &peak.rates);
    if (peak.is_kept)
        th_view_note(&checks->view, IN_TEXT, "cache", "%s", peak.cache.path);
}

/* ---- The whole */

static void show_problem(struct th_view *view, const struct problem *problem) {
    const char *cause = problem->cause, *remedy = strrchr(cause, ';') ?: strchr(cause, '\0');
    th_view_mark(view, IN_TEXT, BLOCK_BREAK, NULL);
    th_view_note(view, IN_TEXT, "what", "%s", problem->what);
    th_view_note(view, IN_TEXT, "cause", "%.*s", (int)(remedy - cause), cause);
    if (*remedy)
        th_view_note(view, IN_TEXT, "remedy", "%s", remedy + 1);
}

static bool examine(struct checks *checks) {
    struct th_view *view = &checks->view;
    th_view_mark(view, IN_TEXT, BLOCK_HEADING, "This machine");
    checks->table = th_view_table(view, IN_TEXT, NULL);
    check_machine(checks);
    check_access(checks);
    check_pmus(checks);
    check_reads(checks);
    check_native_names(checks);

    th_view_mark(view, IN_TEXT, BLOCK_HEADING, "Each event, on work of known count");
    bool is_all_right = try_events(checks);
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
    struct checks checks = {.view.medium = IN_VERBOSE};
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
