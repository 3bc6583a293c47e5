#include "machine/peak/rates.h"

#include <string.h>

/* ---- Rates ---- */

const char *const th_peak_level_names[LEVELS] = {"l1d", "l2", "llc", "memory"};

/* From an emulator to far beyond any machine. */
static bool is_rate(double rate) {
    return rate > 1e-6 && rate < 1e6;
}

bool th_rates_are_sound(const struct th_rates *rates) {
    bool is_sound = th_kernel_named(rates->kernel) && rates->measured_at >= 0 &&
                    is_rate(rates->read_gbs[LEVEL_MEMORY]) &&
                    (rates->team_cores == 0 || (rates->team_cores > 1 && is_rate(rates->team_gbs)));
    for (size_t i = 0; i < PRECISIONS; i++)
        is_sound &= is_rate(rates->gflops[i]);
    for (enum th_level level = 0; level < LEVEL_MEMORY; level++)
        is_sound &= rates->read_gbs[level] == 0 ||
                    (is_rate(rates->read_gbs[level]) && (int64_t)rates->bytes[level] > 0);
    return is_sound;
}

void th_rates_keep_best(struct th_rates *rates, const struct th_rates *old) {
    if (old->gflops[TALLYHO_PRECISION_DOUBLE] >
        CLEARLY_FASTER * rates->gflops[TALLYHO_PRECISION_DOUBLE])
        memcpy(rates->kernel, old->kernel, sizeof rates->kernel);
    for (size_t i = 0; i < PRECISIONS; i++)
        rates->gflops[i] = MAX(rates->gflops[i], old->gflops[i]);
    for (enum th_level level = 0; level < LEVELS; level++)
        if (rates->read_gbs[level] > 0)
            rates->read_gbs[level] = MAX(rates->read_gbs[level], old->read_gbs[level]);
    if (old->team_cores > rates->team_cores ||
        (old->team_cores == rates->team_cores && old->team_gbs > rates->team_gbs)) {
        rates->team_cores = old->team_cores;
        rates->team_gbs = old->team_gbs;
    }
    rates->tried_cores = MAX(rates->tried_cores, old->tried_cores);
    rates->was_busy &= old->was_busy;
}

/* ---- The roofline ---- */

struct range {
    double low, high;
};

/* What some cores can read from memory together. Beyond the cores that were measured, more add
 * anything from nothing to their full share. */
static struct range memory_gbs(const struct th_rates *rates, double cores) {
    double alone = rates->read_gbs[LEVEL_MEMORY];
    double team = MAX(rates->team_gbs, alone), team_cores = MAX(rates->team_cores, 1);
    return (struct range){MIN(cores * alone, team),
                          MIN(cores * alone, team * MAX(cores / team_cores, 1))};
}

/* Callers may or may not have run at the same time. If they did, they shared the memory. */
static struct range level_gbs(const struct th_rates *rates, enum th_level level, double cores,
                              double callers) {
    if (level != LEVEL_MEMORY)
        return (struct range){cores * rates->read_gbs[level], cores * rates->read_gbs[level]};
    return (struct range){memory_gbs(rates, cores * callers).low / callers,
                          memory_gbs(rates, cores).high};
}

static enum th_level level_that_holds(const struct th_rates *rates, double bytes, double cores) {
    enum th_level level = 0;
    while (level < LEVEL_MEMORY &&
           bytes > (double)rates->bytes[level] * (level == LEVEL_LLC ? 1 : cores))
        level++;
    return level;
}

/* A call that goes over its data many times declares more than it needs room for. Writes can flow
 * beside reads, so only twice a level's rate of reading shows that the data was nearer. */
static void choose_level(const struct th_workload *work, const struct th_rates *rates,
                         struct th_roof *roofline) {
    roofline->level = level_that_holds(rates, (double)work->largest_bytes, roofline->cores);
    for (enum th_level nearer = roofline->level; nearer-- > 0;) {
        if (work->bytes / work->ns <=
            2 * level_gbs(rates, roofline->level, roofline->cores, 1).high)
            return;
        if (rates->read_gbs[nearer] > 0) {
            roofline->level = nearer;
            roofline->is_level_from_rate = true;
        }
    }
}

static void judge(const struct th_workload *work, const struct th_rates *rates, unsigned cores,
                  double flops, struct th_roof *roofline) {
    choose_level(work, rates, roofline);
    double callers = MAX(MIN(work->callers, cores / roofline->cores), 1);
    struct range gbs = level_gbs(rates, roofline->level, roofline->cores, callers);
    double needed_gbs = roofline->gflops * work->bytes / flops; /* to feed the peak */
    roofline->bound = needed_gbs > gbs.high  ? BOUND_MEMORY
                      : needed_gbs > gbs.low ? BOUND_UNDECIDED
                                             : BOUND_COMPUTE;
    roofline->gbs = roofline->bound == BOUND_COMPUTE ? gbs.low : gbs.high;
}

/* Times add up where rates do not, so this adds up the least time that each part could take. */
struct th_roof th_roofline_of(const struct th_workload *work, const struct th_rates *rates,
                              unsigned cores) {
    double sharers = MAX(MIN(work->threads, cores), 1), flops = 0, one_core_ns = 0, least_ns = 0;
    for (size_t i = 0; i < PRECISIONS; i++) {
        double parallel = MIN(work->parallel_flops[i], work->flops[i]);
        flops += work->flops[i];
        one_core_ns += work->flops[i] / rates->gflops[i];
        least_ns += (work->flops[i] - parallel + parallel / sharers) / rates->gflops[i];
    }
    struct th_roof roofline = {.gflops = flops / least_ns, .cores = one_core_ns / least_ns};
    if (work->bytes > 0)
        judge(work, rates, cores, flops, &roofline);
    return roofline;
}
