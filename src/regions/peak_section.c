#include "regions/peak_section.h"

#include "base/error.h"
#include "base/files.h"
#include "machine/peak/peak.h"
#include "machine/processes.h"
#include "regions/process.h"
#include "result/result.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* ---- What a row achieved ---- */

struct th_flop_row {
    struct th_region *region;
    struct th_workload work;
    struct th_ratio gflops;
    const char *why_no_peak; /* or NULL */
    /* If it declared no bytes: those loaded and stored, and those that the model moved to and from
     * memory. Each is -1 if it was not counted. */
    double counted_bytes, memory_bytes;
};

enum { DOUBLE = TALLYHO_PRECISION_DOUBLE, SINGLE = TALLYHO_PRECISION_SINGLE };

static bool rate_of(const struct th_region_counts *figures, const char *event, const char *other,
                    struct th_ratio *rate) {
    const struct th_metric metric = {
        .numerator = {event, other}, .denominator = "wall-time", .factor = 1};
    return th_metric_evaluate(&metric, figures->counts, figures->count, rate) && rate->value > 0;
}

/* Counted flops come first, as in the other metrics. But they are the calling thread's alone, and
 * so miss most of a call that several threads shared. */
static bool find_counted(const struct th_region_counts *figures, struct th_ratio *rate) {
    if (figures->declared.parallel.flops > 0)
        return false;
    return (rate_of(figures, "flops", NULL, rate) && rate->origin != ORIGIN_DECLARED) ||
           rate_of(figures, "flops-single", "flops-double", rate);
}

/* The part of the translated flops that was in one precision, or -1 if there were none. */
static double translated_share(const struct th_region_counts *figures, size_t precision) {
    double all = 0;
    for (size_t i = 0; i < PRECISION_WORDS; i++)
        all += (double)figures->translated_flops[i];
    return all > 0 ? (double)figures->translated_flops[precision] / all : -1;
}

/* The part of the counted flops that was in single precision, or -1 if that is not known. */
static double single_share(const struct th_region_counts *figures, double gflops) {
    static const struct th_metric singles = {
        .numerator = {"flops-single"}, .denominator = "wall-time", .factor = 1};
    static const struct th_metric doubles = {
        .numerator = {"flops-double"}, .denominator = "wall-time", .factor = 1};
    const struct th_work_sum *declared = &figures->declared.all;
    struct th_ratio rate;
    if (translated_share(figures, FLOPS_SINGLE) >= 0)
        return translated_share(figures, FLOPS_SINGLE);
    if (th_metric_evaluate(&singles, figures->counts, figures->count, &rate))
        return MIN(rate.value / gflops, 1);
    if (th_metric_evaluate(&doubles, figures->counts, figures->count, &rate))
        return MAX(1 - rate.value / gflops, 0);
    return declared->flops ? MIN((double)declared->single_flops / (double)declared->flops, 1) : -1;
}

/* A snapshot may catch a declaration halfway. */
static void split(const struct th_work_sum *amount, double *flops) {
    flops[SINGLE] = (double)MIN(amount->single_flops, amount->flops);
    flops[DOUBLE] = (double)amount->flops - flops[SINGLE];
}

static void take_declared(const struct th_declared *declared, struct th_workload *work) {
    const struct th_work_sum *parallel = &declared->parallel;
    split(&declared->all, work->flops);
    split(parallel, work->parallel_flops);
    work->threads = MIN(((double)parallel->flops + (double)parallel->bytes) /
                            (double)MAX(declared->per_thread, 1),
                        (double)declared->most_threads);
}

/* Flops for which no bytes were declared would make the others seem to need less data. */
static bool lacks_some_bytes(struct th_parts parts) {
    FOR_EACH (part, parts) {
        const struct th_work_sum *own = &th_declared_in(&part->exclusive)->all;
        if (own->flops > 0 && own->bytes == 0)
            return true;
    }
    return false;
}

/* The total has several parts for each thread, so this stops at the most that could matter. */
static unsigned count_callers(struct th_parts parts) {
    const struct th_thread_copy *seen[512];
    unsigned count = 0;
    for (size_t i = 0; i < parts.count && count < LENGTH(seen); i++) {
        unsigned at = 0;
        while (at < count && seen[at] != parts.at[i].thread)
            at++;
        if (at == count && th_declared_in(&parts.at[i].inclusive)->all.bytes > 0)
            seen[count++] = parts.at[i].thread;
    }
    return count;
}

static double bytes_counted(const struct th_region_counts *figures, const char *event) {
    for (const struct th_count *at = figures->counts; at < figures->counts + figures->count; at++)
        if (strcmp(at->name, event) == 0 && at->origin != ORIGIN_UNAVAILABLE)
            return (double)at->value;
    return -1;
}

/* Counts are the calling thread's alone. */
static void take_counted_bytes(const struct th_region_counts *figures, struct th_flop_row *row) {
    row->counted_bytes = row->memory_bytes = -1;
    if (row->work.bytes > 0 || figures->declared.parallel.flops > 0)
        return;
    double loaded = bytes_counted(figures, "load-bytes"),
           stored = bytes_counted(figures, "store-bytes");
    row->counted_bytes = loaded < 0 ? -1 : loaded + MAX(stored, 0);
    row->memory_bytes = bytes_counted(figures, "memory-bytes");
}

void th_flop_rows_add(struct th_arena *arena, struct th_flop_rows *rows, struct th_region *region,
                      struct th_parts parts, const struct th_region_counts *figures) {
    const struct th_count *time = &figures->counts[0];
    struct th_flop_row row = {region,
                              .work.ns = (double)(time->value - MIN(time->own_cost, time->value))};
    struct th_workload *work = &row.work;
    if (find_counted(figures, &row.gflops)) {
        double flops = row.gflops.value * work->ns;
        double share = single_share(figures, row.gflops.value);
        if (share < 0)
            row.why_no_peak = "the precision of the flops is not known; count `@flops`, or "
                              "declare it with tallyho_region_work_as()";
        if (translated_share(figures, FLOPS_HALF) > 0.01)
            row.why_no_peak = "there is no peak for 16-bit flops; compare their gflops";
        work->flops[SINGLE] = flops * MAX(share, 0);
        work->flops[DOUBLE] = flops - work->flops[SINGLE];
    } else if (rate_of(figures, "declared-flops", NULL, &row.gflops) ||
               rate_of(figures, "flops", NULL, &row.gflops)) {
        take_declared(&figures->declared, work);
    } else {
        return;
    }
    work->bytes = lacks_some_bytes(parts) ? 0 : (double)figures->declared.all.bytes;
    work->largest_bytes = figures->declared.largest_bytes;
    work->callers = count_callers(parts);
    take_counted_bytes(figures, &row);
    TH_APPEND(arena, *rows, row);
}

/* ---- When to measure ----
 * Whether this is a moment at which measuring the peak disturbs nothing. */

#define NOT_NOW(when) FAIL(EBUSY, "it is not measured " when "; run `tallyho doctor` once")

static bool is_forked(void) {
    enum { PF_FORKNOEXEC = 0x40 };
    return th_task_field(getpid(), STAT_FLAGS) & PF_FORKNOEXEC;
}

/* As under `tallyho profile`, which would take the kernels for the program's. */
static bool is_being_measured(void) {
    struct th_process ancestor = {.parent = getppid()};
    while (ancestor.parent > 0 && th_process_read(ancestor.parent, &ancestor))
        if (strcmp(ancestor.name, HOST_PROCESS_NAME) == 0)
            return true;
    return false;
}

/* Waits on a futex with no time limit, as the idle threads of a pool do. */
static bool is_parked(pid_t thread) {
    char text[256];
    long call;
    uint64_t operation, timeout;
    th_read_text(text, sizeof text, "/proc/self/task/%d/syscall", thread);
    if (sscanf(text, "%ld %*x %" SCNx64 " %*x %" SCNx64, &call, &operation, &timeout) != 3)
        return false;
    operation &= FUTEX_CMD_MASK & INT_MAX;
    return call == SYS_futex && !timeout &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET);
}

static bool are_others_parked(void) {
    struct th_ids threads = {0};
    th_process_threads(getpid(), &threads);
    bool are_parked = threads.count > 0;
    for (size_t i = 0; are_parked && i < threads.count; i++)
        are_parked = threads.ids[i] == gettid() || is_parked(threads.ids[i]);
    free(threads.ids);
    return are_parked;
}

/* The program's destructors have run. A thread that went on while we held up the exit could crash
 * on what they freed. A pool's threads spin for a moment before they park. */
static bool is_alone(void) {
    for (int naps = 0; !are_others_parked(); naps++) {
        if (naps == 10)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
    }
    return true;
}

static int measurer_in_program(const struct th_process_log *log) {
    if (!LOAD(log->ended_at))
        return NOT_NOW("until the program exits");
    if (is_forked())
        return NOT_NOW("in a forked child");
    if (is_being_measured())
        return NOT_NOW("in a program that tallyho is measuring");
    return is_alone() ? MEASURER_PROGRAM : NOT_NOW("while other threads of the program run");
}

static int measurer_in_tool(const struct th_snapshot *snapshot) {
    pid_t last = 0;
    FOR_EACH (part, snapshot->parts) {
        pid_t pid = (pid_t)part->thread->pid;
        struct th_process process;
        if (pid != last && th_process_read(pid, &process) && process.state != 'Z')
            return NOT_NOW("while a process with regions still runs");
        last = pid;
    }
    return is_being_measured() ? NOT_NOW("in a program that tallyho is measuring") : MEASURER_TOOL;
}

/* The enum th_measurer to measure as, or -EBUSY with the cause and the remedy.
 * The tool has no regions of its own. */
static int choose_measurer(const struct th_snapshot *snapshot) {
    const struct th_process_log *log = th_process_log();
    return log ? measurer_in_program(log) : measurer_in_tool(snapshot);
}

/* ---- The section ---- */

/* A core's clock may have run so much faster for the program than for any of our trials. Another
 * hyperthread that was busy during those can have taken up to half of the core. */
#define MOST_BOOST 1.25
#define MOST_SHARING 2.0

static double share_of_peak(const struct th_flop_row *row, const struct th_rates *rates,
                            const struct th_machine_peak *peak) {
    return row->gflops.value / th_roofline_of(&row->work, rates, th_peak_cores(peak)).gflops;
}

/* What a quick trial says of a peak that some row has passed. */
struct recheck {
    bool is_tried, is_done;
    struct th_rates rates;
};

/* Takes over the new rates if they explain such a row. Returns whether the old were too low. */
static bool recheck_if_passed(struct th_machine_peak *peak, struct th_flop_rows rows,
                              struct recheck *recheck) {
    FOR_EACH (row, rows) {
        double share = row->why_no_peak ? 0 : share_of_peak(row, &peak->rates, peak);
        if (share <= 1)
            continue;
        if (!recheck->is_tried)
            recheck->is_done = th_peak_recheck(peak, &recheck->rates);
        recheck->is_tried = true;
        double new_share = share_of_peak(row, &recheck->rates, peak);
        if (new_share < 0.99 * share && new_share <= MOST_SHARING) {
            peak->rates = recheck->rates;
            peak->is_fresh = true;
            return true;
        }
    }
    return false;
}

/* Whether measuring again could help these rows. Work that is declared too high would have every
 * run measure, so a peak that was passed, or is from a busy moment, is tried again once a day. */
static bool is_in_doubt(const struct th_machine_peak *peak, struct th_flop_rows rows,
                        bool *lacks_team) {
    enum { DAY = 24 * 60 * 60 };
    bool is_passed = false, is_undecided = false;
    FOR_EACH (row, rows) {
        if (row->why_no_peak)
            continue;
        struct th_roof roofline = th_roofline_of(&row->work, &peak->rates, th_peak_cores(peak));
        is_passed |= row->gflops.value > roofline.gflops;
        is_undecided |= roofline.bound == BOUND_UNDECIDED;
    }
    *lacks_team = is_undecided && MAX(peak->rates.tried_cores, 1) < th_peak_cores(peak);
    return (is_passed || peak->rates.was_busy) && llabs(time(NULL) - peak->rates.measured_at) > DAY;
}

static void measure_if_needed(struct th_machine_peak *peak, const struct th_snapshot *snapshot,
                              struct th_flop_rows rows, struct recheck *recheck) {
    bool lacks_team = false;
    bool is_needed = !peak->is_known || recheck_if_passed(peak, rows, recheck) ||
                     is_in_doubt(peak, rows, &lacks_team);
    if (!is_needed && !lacks_team)
        return;
    int measurer = choose_measurer(snapshot);
    if (measurer == MEASURER_TOOL || (measurer == MEASURER_PROGRAM && is_needed))
        th_peak_measure(peak, (enum th_measurer)measurer);
    if (peak->is_known) /* another process may have measured in our place */
        recheck_if_passed(peak, rows, recheck);
}

static void withhold_percent(struct th_arena *arena, struct th_region *region, const char *reason) {
    struct th_count count = {"percent-of-peak", reason, .origin = ORIGIN_UNAVAILABLE};
    TH_APPEND(arena, region->metrics, th_figure_of_count(arena, &count));
}

/* `note` may be NULL. */
static void add_metric(struct th_arena *arena, struct th_region *region, const char *name,
                       const char *unit, struct th_ratio ratio, const char *note) {
    struct th_figure figure = th_figure_of_ratio(&(struct th_metric){name, .unit = unit}, &ratio);
    figure.note = note;
    TH_APPEND(arena, region->metrics, figure);
}

static struct th_ratio measured(double rate) {
    return (struct th_ratio){rate, ORIGIN_CLOCK, .coverage = 1};
}

static const char *why_level(const struct th_roof *roofline) {
    if (roofline->is_level_from_rate)
        return "the bytes moved too fast for the level that holds the largest call's";
    return roofline->level == LEVEL_MEMORY ? "no cache holds the largest call's bytes"
                                           : "it is the nearest to hold the largest call's bytes";
}

static void set_verdict(struct th_arena *arena, const struct th_flop_row *row,
                        const struct th_roof *roofline, const char *level_from, const char *why) {
    static const char *const verdicts[] = {[BOUND_MEMORY] = "memory-bound",
                                           [BOUND_COMPUTE] = "compute-bound",
                                           [BOUND_UNDECIDED] = "undecided"};
    struct th_roofline *facts = row->region->roofline;
    facts->verdict = verdicts[roofline->bound];
    facts->level = th_peak_level_names[roofline->level];
    facts->level_from = level_from;
    facts->largest_call_bytes = row->work.bytes > 0 ? th_whole(row->work.largest_bytes) : NO_NUMBER;
    facts->gb_per_second = th_real(roofline->gbs);
    add_metric(
        arena, row->region, "ridge", "", measured(roofline->gflops / roofline->gbs),
        th_format(arena, "%s, by the bandwidth of %s: %s", facts->verdict, facts->level, why));
}

/* The roof for so many bytes, if a call needs room for `largest_bytes`. */
static struct th_roof roof_for(const struct th_flop_row *row, const struct th_machine_peak *peak,
                               double bytes, double largest_bytes) {
    struct th_workload work = row->work;
    work.bytes = MAX(bytes, 1);
    work.largest_bytes = (uint64_t)largest_bytes;
    return th_roofline_of(&work, &peak->rates, th_peak_cores(peak));
}

/* Counted bytes all pass through level 1, so its roof holds wherever they came from. At worst no
 * byte was used twice, and a call's came from the level that holds them all. That roof is not the
 * limit of a row that moves its bytes at under half of its rate. */
static void judge_counted_bytes(struct th_arena *arena, const struct th_flop_row *row,
                                const struct th_machine_peak *peak) {
    double bytes = row->counted_bytes, calls = MAX(th_real_of(row->region->calls), 1);
    struct th_roof memory = roof_for(row, peak, row->memory_bytes, 0x1p62);
    struct th_roof nearest = roof_for(row, peak, bytes, 0),
                   worst = roof_for(row, peak, bytes, bytes / calls);
    if (row->memory_bytes >= 0 &&
        (bytes < 0 || memory.bound == BOUND_MEMORY || nearest.bound != BOUND_MEMORY)) {
        set_verdict(arena, row, &memory, "traffic",
                    "the model of the core gave the bytes from there");
        return;
    }
    if (nearest.bound == BOUND_COMPUTE && worst.bound != BOUND_COMPUTE &&
        2 * bytes / row->work.ns > worst.gbs)
        nearest.bound = BOUND_UNDECIDED;
    set_verdict(arena, row, &nearest, "counted",
                "all counted bytes pass through it; count memory-bytes too for the roof of memory");
}

static const char *precision_of(const struct th_flop_row *row) {
    const double *flops = row->work.flops;
    return flops[TALLYHO_PRECISION_SINGLE] <= 0   ? "double"
           : flops[TALLYHO_PRECISION_DOUBLE] <= 0 ? "single"
                                                  : "mixed";
}

/* For a row above the peak. NULL if its percent is what the program declared, which is then at
 * fault. */
static const char *reason_to_withhold(const struct th_flop_row *row, double share,
                                      const struct recheck *recheck) {
    if (!recheck->is_done || (recheck->rates.was_busy && share <= MOST_SHARING))
        return "the row passes a peak that may be too low; run `tallyho doctor` on an idle machine";
    if (row->gflops.origin != ORIGIN_DECLARED)
        return "the row passes the peak, with units that the peak leaves idle; compare its gflops";
    if (th_is_known(row->region->open))
        return "the row passes the peak, with work that an open call may have yet to do";
    return NULL;
}

static void set_percent(struct th_arena *arena, const struct th_flop_row *row, double peak_gflops,
                        const struct recheck *recheck) {
    struct th_ratio percent = row->gflops;
    double share = row->gflops.value / peak_gflops;
    const char *note = NULL, *reason = NULL;
    percent.value = 100 * share;
    if (share > 1 && share <= MOST_BOOST && recheck->is_done) {
        peak_gflops = row->gflops.value;
        percent.value = 100;
        note = "a little above the measured peak, as when the clock ran faster for the program, so "
               "the row's own rate is taken as its peak";
    } else if (share > 1) {
        reason = reason_to_withhold(row, share, recheck);
        note = "above the peak: the declared flops are too many, or their precision or threads are "
               "wrong";
    }
    add_metric(arena, row->region, "peak-gflops", "GFLOP/s", measured(peak_gflops), NULL);
    if (reason)
        withhold_percent(arena, row->region, reason);
    else
        add_metric(arena, row->region, "percent-of-peak", "%", percent, note);
}

static void set_row(struct th_arena *arena, const struct th_flop_row *row,
                    const struct th_machine_peak *peak, const struct recheck *recheck) {
    struct th_region *region = row->region;
    if (row->why_no_peak) {
        withhold_percent(arena, region, row->why_no_peak);
        return;
    }
    struct th_roof roofline = th_roofline_of(&row->work, &peak->rates, th_peak_cores(peak));
    TH_RESERVE(arena, region->metrics, region->metrics.count + 3);
    set_percent(arena, row, roofline.gflops, recheck);
    if (!TH_NEW(arena, region->roofline))
        return;
    region->roofline->precision = precision_of(row);
    region->roofline->cores = th_real(roofline.cores);
    if (roofline.bound != BOUND_UNKNOWN)
        set_verdict(arena, row, &roofline, roofline.is_level_from_rate ? "rate" : "size",
                    why_level(&roofline));
    else if (row->counted_bytes >= 0 || row->memory_bytes >= 0)
        judge_counted_bytes(arena, row, peak);
}

static struct th_peak *describe_peak(struct th_arena *arena, const struct th_machine_peak *peak) {
    const struct th_rates *rates = &peak->rates;
    struct th_peak *record = th_arena_take(arena, sizeof *record);
    if (!record)
        return NULL;
    *record = (struct th_peak){.source = peak->is_fresh ? "measured" : "cached",
                               .kernel = th_text(arena, rates->kernel),
                               .cores = th_whole(th_peak_cores(peak)),
                               .measured_at = th_number(rates->measured_at),
                               .busy = th_flag(rates->was_busy)};
    if (TH_NEW(arena, record->gflops))
        *record->gflops =
            (struct th_peak_gflops){.double_precision = th_real(rates->gflops[DOUBLE]),
                                    .single_precision = th_real(rates->gflops[SINGLE])};
    for (enum th_level level = 0; level < LEVELS; level++)
        if (rates->read_gbs[level] > 0)
            TH_APPEND(
                arena, record->reads,
                (struct th_bandwidth){th_peak_level_names[level], th_real(rates->read_gbs[level]),
                                      .bytes = rates->bytes[level] ? th_whole(rates->bytes[level])
                                                                   : NO_NUMBER});
    if (rates->team_cores && TH_NEW(arena, record->shared_memory))
        *record->shared_memory = (struct th_bandwidth){.gb_per_second = th_real(rates->team_gbs),
                                                       .cores = th_whole(rates->team_cores)};
    return record;
}

static void set_unavailable(struct th_result *result, const char *reason) {
    if (TH_NEW(&result->arena, result->peak))
        *result->peak =
            (struct th_peak){.source = "unavailable", .reason = th_text(&result->arena, reason)};
}

/* False if the peak is turned off. */
static bool open_peak(struct th_result *result, struct th_machine_peak *peak, int *setting) {
    if ((*setting = th_peak_setting()) < 0)
        set_unavailable(result, tallyho_error());
    if (*setting < 0 || *setting == PEAK_OFF)
        return false;
    th_peak_open(peak);
    return true;
}

/* Gives the result the peak, or the reason that there is none. */
static bool put_peak(struct th_result *result, const struct th_machine_peak *peak, int setting) {
    if (peak->is_known)
        result->peak = describe_peak(&result->arena, peak);
    else
        set_unavailable(
            result,
            setting == PEAK_AUTO
                ? tallyho_error()
                : "none is cached, and TALLYHO_PEAK is `cached`; run `tallyho doctor` once");
    return peak->is_known;
}

void th_peak_add_to(struct th_result *result, const struct th_snapshot *snapshot,
                    struct th_flop_rows rows) {
    struct th_machine_peak peak;
    struct recheck recheck = {0};
    int setting;
    if (rows.count == 0 || !open_peak(result, &peak, &setting))
        return;
    if (setting == PEAK_AUTO)
        measure_if_needed(&peak, snapshot, rows, &recheck);
    if (put_peak(result, &peak, setting))
        FOR_EACH (row, rows)
            set_row(&result->arena, row, &peak, &recheck);
}

bool th_peak_add_alone(struct th_result *result, struct th_rates *rates) {
    struct th_machine_peak peak;
    int setting;
    if (!open_peak(result, &peak, &setting))
        return false;
    if (setting == PEAK_AUTO && !peak.is_known)
        th_peak_measure(&peak, MEASURER_TOOL);
    *rates = peak.rates;
    return put_peak(result, &peak, setting);
}
