#include "machine/peak/rates.h"

#include <string.h>

/* ---- Rates ---- */

const char *const th_peak_level_names[LEVELS] = {"l1d", "l2", "llc", "memory"};

json_t *th_rates_to_json(const struct th_rates *rates) {
    json_t *levels = json_object();
    for (enum th_level level = 0; level < LEVELS; level++) {
        json_t *bytes = rates->bytes[level] ? json_integer((json_int_t)rates->bytes[level]) : NULL;
        json_auto_t *object =
            json_pack("{s:o*, s:f}", "bytes", bytes, "gb_per_second", rates->read_gbs[level]);
        if (rates->read_gbs[level] > 0)
            json_object_set(levels, th_peak_level_names[level], object);
    }
    json_t *team = rates->team_cores ? json_pack("{s:i, s:f}", "cores", (int)rates->team_cores,
                                                 "gb_per_second", rates->team_gbs)
                                     : NULL;
    return json_pack("{s:s, s:{s:f, s:f}, s:o, s:o*, s:I, s:b}", "kernel", rates->kernel, "gflops",
                     "double", rates->gflops[TALLYHO_PRECISION_DOUBLE], "single",
                     rates->gflops[TALLYHO_PRECISION_SINGLE], "reads", levels, "shared_memory",
                     team, "measured_at", (json_int_t)rates->measured_at, "busy", rates->was_busy);
}

/* From an emulator to far beyond any machine. */
static bool is_rate(double rate) {
    return rate > 1e-6 && rate < 1e6;
}

static bool take_level(json_t *levels, enum th_level level, struct th_rates *rates) {
    json_t *object = json_object_get(levels, th_peak_level_names[level]);
    json_int_t bytes = 0;
    if (!object)
        return level != LEVEL_MEMORY;
    bool is_whole = json_unpack(object, "{s?I, s:F}", "bytes", &bytes, "gb_per_second",
                                &rates->read_gbs[level]) == 0;
    rates->bytes[level] = (uint64_t)bytes;
    return is_whole && is_rate(rates->read_gbs[level]) && (bytes > 0) == (level != LEVEL_MEMORY);
}

static bool take_team(json_t *team, struct th_rates *rates) {
    int cores = 0;
    json_unpack(team, "{s:i, s:F}", "cores", &cores, "gb_per_second", &rates->team_gbs);
    rates->team_cores = (unsigned)cores;
    return !team || (cores > 1 && is_rate(rates->team_gbs));
}

bool th_rates_from_json(json_t *object, struct th_rates *rates) {
    *rates = (struct th_rates){0};
    const char *kernel;
    json_t *levels, *team = NULL;
    json_int_t measured_at;
    int was_busy;
    if (json_unpack(object, "{s:s, s:{s:F, s:F}, s:o, s?o, s:I, s:b}", "kernel", &kernel, "gflops",
                    "double", &rates->gflops[TALLYHO_PRECISION_DOUBLE], "single",
                    &rates->gflops[TALLYHO_PRECISION_SINGLE], "reads", &levels, "shared_memory",
                    &team, "measured_at", &measured_at, "busy", &was_busy) != 0)
        return false;
    snprintf(rates->kernel, sizeof rates->kernel, "%s", kernel);
    rates->tried_cores = (unsigned)json_integer_value(json_object_get(object, "tried_cores"));
    rates->measured_at = measured_at;
    rates->was_busy = was_busy;
    bool is_sound = th_kernel_named(kernel) && take_team(team, rates) && measured_at >= 0;
    for (size_t i = 0; i < PRECISIONS; i++)
        is_sound &= is_rate(rates->gflops[i]);
    for (enum th_level level = 0; level < LEVELS; level++)
        is_sound &= take_level(levels, level, rates);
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
