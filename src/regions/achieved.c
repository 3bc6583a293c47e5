#include "regions/achieved.h"

#include "regions/figures.h"

enum { DOUBLE = TALLYHO_PRECISION_DOUBLE, SINGLE = TALLYHO_PRECISION_SINGLE };

static bool rate_of(const struct th_figures *figures, const char *event, const char *other,
                    struct th_ratio *rate) {
    const struct th_metric metric = {
        .numerator = {event, other}, .denominator = "wall-time", .factor = 1};
    return th_metric_evaluate(&metric, figures->counts, figures->count, rate) && rate->value > 0;
}

/* Counted flops come first, as in the other metrics. But they are the calling thread's alone, and
 * so miss most of a call that several threads shared. */
static bool find_counted(const struct th_figures *figures, struct th_ratio *rate) {
    if (figures->declared.parallel.flops > 0)
        return false;
    return (rate_of(figures, "flops", NULL, rate) && rate->origin != ORIGIN_DECLARED) ||
           rate_of(figures, "flops-single", "flops-double", rate);
}

/* The part of the translated flops that was in one precision, or -1 if there were none. */
static double translated_share(const struct th_figures *figures, size_t precision) {
    double all = 0;
    for (size_t i = 0; i < PRECISION_WORDS; i++)
        all += (double)figures->translated_flops[i];
    return all > 0 ? (double)figures->translated_flops[precision] / all : -1;
}

/* The part of the counted flops that was in single precision, or -1 if that is not known. */
static double single_share(const struct th_figures *figures, double gflops) {
    static const struct th_metric singles = {
        .numerator = {"flops-single"}, .denominator = "wall-time", .factor = 1};
    static const struct th_metric doubles = {
        .numerator = {"flops-double"}, .denominator = "wall-time", .factor = 1};
    const struct th_amount *declared = &figures->declared.all;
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
static void split(const struct th_amount *amount, double *flops) {
    flops[SINGLE] = (double)MIN(amount->single_flops, amount->flops);
    flops[DOUBLE] = (double)amount->flops - flops[SINGLE];
}

static void take_declared(const struct th_declared *declared, struct th_workload *work) {
    const struct th_amount *parallel = &declared->parallel;
    split(&declared->all, work->flops);
    split(parallel, work->parallel_flops);
    work->threads = MIN(((double)parallel->flops + (double)parallel->bytes) /
                            (double)MAX(declared->per_thread, 1),
                        (double)declared->most_threads);
}

/* Flops for which no bytes were declared would make the others seem to need less data. */
static bool lacks_some_bytes(const struct th_peak_row *row) {
    for (const struct th_part *part = row->parts; part < row->parts + row->count; part++)
        if (part->exclusive.declared.all.flops > 0 && part->exclusive.declared.all.bytes == 0)
            return true;
    return false;
}

/* The total has several parts for each thread, so this stops at the most that could matter. */
static unsigned count_callers(const struct th_peak_row *row) {
    const struct th_thread_copy *seen[512];
    unsigned count = 0;
    for (size_t i = 0; i < row->count && count < LENGTH(seen); i++) {
        unsigned at = 0;
        while (at < count && seen[at] != row->parts[i].thread)
            at++;
        if (at == count && row->parts[i].inclusive.declared.all.bytes > 0)
            seen[count++] = row->parts[i].thread;
    }
    return count;
}

bool th_achieved_of(const struct th_peak_row *row, struct th_achieved *achieved) {
    struct th_figures figures;
    th_figures_sum(&figures, row->parts, row->count, row->is_inclusive);
    *achieved = (struct th_achieved){
        .work.ns = (double)(figures.counts[0].value -
                            MIN(figures.counts[0].own_cost, figures.counts[0].value))};
    struct th_workload *work = &achieved->work;
    if (find_counted(&figures, &achieved->gflops)) {
        double flops = achieved->gflops.value * work->ns;
        double share = single_share(&figures, achieved->gflops.value);
        if (share < 0)
            achieved->why_no_peak = "the precision of the flops is not known; count `@flops`, or "
                                    "declare it with tallyho_region_work_as()";
        if (translated_share(&figures, FLOPS_HALF) > 0.01)
            achieved->why_no_peak = "there is no peak for 16-bit flops; compare their gflops";
        work->flops[SINGLE] = flops * MAX(share, 0);
        work->flops[DOUBLE] = flops - work->flops[SINGLE];
    } else if (rate_of(&figures, "declared-flops", NULL, &achieved->gflops) ||
               rate_of(&figures, "flops", NULL, &achieved->gflops)) {
        take_declared(&figures.declared, work);
    } else {
        return false;
    }
    work->bytes = lacks_some_bytes(row) ? 0 : (double)figures.declared.all.bytes;
    work->largest_bytes = figures.declared.largest_bytes;
    work->callers = count_callers(row);
    return true;
}
