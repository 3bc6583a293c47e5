#include "why/verdicts.h"

#include "machine/peak/rates.h"
#include "regions/peak_section.h"
#include "result/result.h"
#include "why/causes.h"

static void add_metric(struct th_result *result, struct th_figures *metrics, const char *name,
                       const char *unit, double value, enum th_origin origin) {
    th_figures_set(&result->arena, metrics,
                   th_figure_of_ratio(&(struct th_metric){name, .unit = unit},
                                      &(struct th_ratio){value, origin, .coverage = 1}));
}

/* A ratio to a few samples would be mostly chance. */
static void add_ratios(struct th_result *result, struct th_figures counts,
                       struct th_figures *metrics) {
    const struct th_figure *cycles = TH_FIND(counts, "cycles");
    const struct th_figure *instructions = TH_FIND(counts, "instructions");
    struct th_split split = th_split_of(counts);
    bool is_counted = metrics == &result->metrics && cycles &&
                      (cycles->source == ORIGIN_HARDWARE || result->why->no_samples);
    if (!(split.measured > 0) || !(is_counted || th_is_well_sampled(split.measured, result->why)))
        return;
    if (instructions && th_real_of(instructions->value) > 0)
        add_metric(result, metrics, "ipc", "", th_real_of(instructions->value) / split.measured,
                   MAX(cycles->source, instructions->source));
    if (split.is_modelled)
        add_metric(result, metrics, "model-ratio", "", split.modelled / split.measured,
                   MAX(cycles->source, ORIGIN_MODELLED));
}

/* ---- The roofline ---- */

/* A stray multiplication does not make code numeric. The peak has no 16-bit flops. */
static bool is_numeric(const struct th_result *result, const struct th_profile_function *function) {
    struct th_figures counts = function->counts;
    double flops = th_real_in(counts, "flops"), cycles = th_real_in(counts, "cycles");
    return th_is_well_sampled(cycles, result->why) &&
           cycles >= 0.01 * th_real_in(result->counts, "cycles") &&
           flops > 0.02 * th_real_in(counts, "instructions") &&
           th_real_in(counts, "flops-single") + th_real_in(counts, "flops-double") >= 0.99 * flops;
}

/* The lower roof is the limit only if the function is near it, or its causes agree. */
static const char *verdict_of(struct th_figures counts, bool is_data_lower, double of_roof) {
    struct th_split split = th_split_of(counts);
    double for_data = (split.of[CAUSE_L2] + split.of[CAUSE_LLC] + split.of[CAUSE_MEMORY] +
                       split.of[CAUSE_TLB] + split.of[CAUSE_SHARING]) /
                      MAX(split.modelled, 1);
    if (of_roof < 2.0 / 3 && (is_data_lower ? for_data < 0.2 : for_data > 0.5))
        return "undecided";
    return is_data_lower ? "memory-bound" : "compute-bound";
}

/* Each roof gives a least time. All that comes to level 1 comes through level 2. */
static void place_under_roofs(struct th_result *result, struct th_profile_function *function,
                              const struct th_rates *rates) {
    struct th_figures counts = function->counts;
    double singles = th_real_in(counts, "flops-single"),
           doubles = th_real_in(counts, "flops-double");
    double ns = th_real_in(result->why->times, "program") * th_real_in(counts, "cycles") /
                th_real_in(result->counts, "cycles");
    double compute_ns = singles / rates->gflops[TALLYHO_PRECISION_SINGLE] +
                        doubles / rates->gflops[TALLYHO_PRECISION_DOUBLE];
    double bytes[LEVELS] = {[LEVEL_L2] = th_real_in(counts, "line-fills") * TR_LINE_BYTES,
                            [LEVEL_MEMORY] = th_real_in(counts, "memory-bytes")};
    enum th_level level = LEVEL_MEMORY;
    if (rates->read_gbs[LEVEL_L2] > 0 &&
        bytes[LEVEL_L2] / rates->read_gbs[LEVEL_L2] > bytes[level] / rates->read_gbs[level])
        level = LEVEL_L2;
    double data_ns = bytes[level] / rates->read_gbs[level];
    if (!(ns > 0) || !TH_NEW(&result->arena, function->roofline))
        return;
    *function->roofline = (struct th_roofline){
        .precision = singles <= 0   ? "double"
                     : doubles <= 0 ? "single"
                                    : "mixed",
        .verdict = verdict_of(counts, data_ns > compute_ns, MAX(compute_ns, data_ns) / ns),
        .level = th_peak_level_names[level],
        .level_from = "traffic",
        .cores = th_whole(1),
        .gb_per_second = th_real(rates->read_gbs[level])};
    struct th_figures *metrics = &function->metrics;
    add_metric(result, metrics, "gflops", "GFLOP/s", (singles + doubles) / ns, ORIGIN_ESTIMATED);
    if (bytes[level] > 0)
        add_metric(result, metrics, "flops-per-byte", "", (singles + doubles) / bytes[level],
                   ORIGIN_MODELLED);
    if (compute_ns <= ns)
        add_metric(result, metrics, "percent-of-peak", "%", 100 * compute_ns / ns,
                   ORIGIN_ESTIMATED);
    if (MAX(compute_ns, data_ns) <= ns)
        add_metric(result, metrics, "percent-of-roof", "%", 100 * MAX(compute_ns, data_ns) / ns,
                   ORIGIN_ESTIMATED);
}

static void add_rooflines(struct th_result *result) {
    struct th_rates rates;
    bool is_asked = false, has_rates = false;
    FOR_EACH (function, result->profile->functions) {
        if (!is_numeric(result, function))
            continue;
        has_rates = is_asked ? has_rates : th_peak_add_alone(result, &rates);
        is_asked = true;
        if (has_rates)
            place_under_roofs(result, function, &rates);
    }
}

void th_why_add_verdicts(struct th_result *result) {
    struct th_split whole = th_split_of(result->counts);
    result->why->cause = th_split_verdict(&whole);
    add_ratios(result, result->counts, &result->metrics);
    if (!result->profile)
        return;
    FOR_EACH (function, result->profile->functions) {
        struct th_split split = th_split_of(function->counts);
        function->cause = th_split_verdict(&split);
        add_ratios(result, function->counts, &function->metrics);
    }
    add_rooflines(result);
}
