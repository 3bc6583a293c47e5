/* The engine's time is measured. That of the code which it adds cannot be, since the core runs it
 * beside the program's own: it is free while the program waits for memory or for a result, and
 * costs in full when the program fills the core. So it is estimated from counts, with a doubt that
 * spans both cases. `./dev bench truth` holds the outcome against native runs. */
#include "count/sources/native_time.h"

#include <math.h>

struct estimate {
    double ns, doubt_ns;
};

static double word(const uint64_t *words, uint16_t index) {
    return index == NO_WORD || words[index] > INT64_MAX ? 0 : (double)words[index];
}

/* One sample says little of a stretch that is much shorter than a tick, and a run that no sample
 * found in user mode was still there for a while. */
static double user_share(const struct th_timing *timing, const uint64_t *words) {
    double half_tick = timing->tick_ns / 2.0, system = word(words, timing->system);
    if (system <= 0 || word(words, timing->cpu) < half_tick)
        return 1;
    double user = MAX(word(words, timing->user), half_tick);
    return user / (user + system);
}

/* Reading the clocks is mostly the kernel's work, so the samples may have left it out already. */
static double estimate_span(const struct th_timing *timing, const uint64_t *words,
                            enum th_span span) {
    double cpu = word(words, timing->cpu), net = MAX(cpu - word(words, timing->reading), 0);
    double user = MIN(cpu * user_share(timing, words), net);
    return span == SPAN_USER ? user : span == SPAN_KERNEL ? net - user : net;
}

/* The standard error of either mode's time, from the samples that split them. */
static double doubt_of_split(const struct th_timing *timing, const uint64_t *words) {
    double share = user_share(timing, words);
    return sqrt(share * (1 - share) * word(words, timing->cpu) * timing->tick_ns);
}

/* Up to a third of the engine's time is the kernel's, which faults in pages and masks signals. */
static struct estimate cost_of_engine(const double *costs, enum th_span span, double kernel_ns) {
    double engine = costs[COST_ENGINE], stalled = costs[COST_STALLED], starts = costs[COST_STARTS];
    double in_kernel = MIN(engine / 3, kernel_ns);
    switch (span) {
    case SPAN_USER:
        return (struct estimate){engine - in_kernel, 0.3 * engine + 0.5 * stalled};
    case SPAN_KERNEL:
        return (struct estimate){in_kernel + starts, 0.3 * engine + starts};
    default:
        return (struct estimate){engine + starts, 0.2 * engine + 0.5 * stalled + 0.5 * starts};
    }
}

/* A loop cannot turn faster than its counter can be updated. That most likely held it up if it took
 * about that long, but it may also have done so for a part of the time. */
static struct estimate cost_of_added_code(const double *costs, double running_ns) {
    double counting = costs[COST_COUNTING], added = costs[COST_ADDED_CODE];
    double loops = MIN(costs[COST_LOOPS], running_ns),
           tight = running_ns > 0 ? loops / running_ns : 0;
    double waiting = 0.45 * loops * tight * tight * tight;
    double doubt = hypot(hypot(0.5 * counting, 0.75 * added), 0.7 * loops);
    return (struct estimate){MIN(0.25 * counting + added + waiting, 0.8 * running_ns), doubt};
}

/* Threads run their added code side by side, but may well take turns in the engine. Time off the
 * CPU may be sleep, which owes us nothing, or a wait for a busy machine, which grows with our cost.
 */
static struct estimate as_elapsed(struct estimate own, double engine_ns, double wall_per_cpu) {
    if (wall_per_cpu >= 1)
        return (struct estimate){own.ns, own.doubt_ns + own.ns * (wall_per_cpu - 1)};
    return (struct estimate){own.ns * wall_per_cpu,
                             own.doubt_ns * wall_per_cpu + engine_ns * (1 - wall_per_cpu) / 2};
}

static struct estimate own_cost(const struct th_timing *timing, const uint64_t *words,
                                enum th_span span, double total_ns) {
    double costs[COST_WORDS];
    for (size_t i = 0; i < COST_WORDS; i++)
        costs[i] = word(words, (uint16_t)(timing->costs + i));
    double kernel_ns =
        timing->system == NO_WORD ? INFINITY : estimate_span(timing, words, SPAN_KERNEL);
    struct estimate engine = cost_of_engine(costs, span, kernel_ns);
    if (span == SPAN_KERNEL)
        return engine;
    bool has_cpu_time = span == SPAN_WALL && timing->cpu != NO_WORD;
    double busy_ns = has_cpu_time ? word(words, timing->cpu) : total_ns;
    struct estimate added = cost_of_added_code(costs, MAX(busy_ns - engine.ns, 0));
    struct estimate own = {engine.ns + added.ns, hypot(engine.doubt_ns, added.doubt_ns)};
    return has_cpu_time && busy_ns > 0 ? as_elapsed(own, engine.ns, total_ns / busy_ns) : own;
}

static uint64_t whole(double amount) {
    return amount < 0x1p63 ? (uint64_t)amount : INT64_MAX;
}

void th_native_time_apply(const struct th_timing *timing, const uint64_t *difference,
                          enum th_span span, double per_ns, struct th_count *count) {
    if (count->origin == ORIGIN_ESTIMATED) {
        count->value = whole(estimate_span(timing, difference, span) * per_ns);
        /* Starting and ending a process are then most of its time, and the kernel's. */
        if (timing->is_command && span != SPAN_CPU &&
            word(difference, timing->cpu) < timing->tick_ns)
            count->doubt = whole(word(difference, timing->cpu) * per_ns);
    }
    if (timing->costs == NO_WORD || per_ns <= 0)
        return;
    double total_ns = (double)count->value / per_ns;
    struct estimate own = own_cost(timing, difference, span, total_ns);
    uint64_t cost = whole(MIN(own.ns, 0.99 * total_ns) * per_ns);
    if (count->origin == ORIGIN_ESTIMATED && span != SPAN_CPU)
        own.doubt_ns = hypot(own.doubt_ns, doubt_of_split(timing, difference));
    count->has_own_cost = true;
    count->doubt += whole(own.doubt_ns * per_ns);
    if (count->origin == ORIGIN_ESTIMATED || count->origin == ORIGIN_HARDWARE)
        count->value -= cost;
    else
        count->own_cost = cost;
}
