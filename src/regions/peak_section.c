#include "regions/peak_section.h"

#include "base/error.h"
#include "machine/peak/peak.h"
#include "regions/measurer.h"
#include "result/document.h"

#include <stdlib.h>
#include <time.h>

/* A core's clock may have run so much faster for the program than for any of our trials. Another
 * hyperthread that was busy during those can have taken up to half of the core. */
#define MOST_BOOST 1.25
#define MOST_SHARING 2.0

static double share_of_peak(const struct th_achieved *achieved, const struct th_rates *rates,
                            const struct th_peak *peak) {
    return achieved->gflops.value /
           th_roofline_of(&achieved->work, rates, th_peak_cores(peak)).gflops;
}

static bool has_peak(const struct th_peak_row *row, struct th_achieved *achieved) {
    return th_achieved_of(row, achieved) && !achieved->why_no_peak;
}

/* What a quick trial says of a peak that some row has passed. */
struct recheck {
    bool is_tried, is_done;
    struct th_rates rates;
};

/* Takes over the new rates if they explain such a row. Returns whether the old were too low. */
static bool recheck_if_passed(struct th_peak *peak, const struct th_peak_row *rows, size_t count,
                              struct recheck *recheck) {
    for (size_t i = 0; i < count; i++) {
        struct th_achieved achieved;
        double share =
            has_peak(&rows[i], &achieved) ? share_of_peak(&achieved, &peak->rates, peak) : 0;
        if (share <= 1)
            continue;
        if (!recheck->is_tried)
            recheck->is_done = th_peak_recheck(peak, &recheck->rates);
        recheck->is_tried = true;
        double new_share = share_of_peak(&achieved, &recheck->rates, peak);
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
static bool is_in_doubt(const struct th_peak *peak, const struct th_peak_row *rows, size_t count,
                        bool *lacks_team) {
    enum { DAY = 24 * 60 * 60 };
    bool is_passed = false, is_undecided = false;
    for (size_t i = 0; i < count; i++) {
        struct th_achieved achieved;
        if (!has_peak(&rows[i], &achieved))
            continue;
        struct th_roofline roofline =
            th_roofline_of(&achieved.work, &peak->rates, th_peak_cores(peak));
        is_passed |= achieved.gflops.value > roofline.gflops;
        is_undecided |= roofline.bound == BOUND_UNDECIDED;
    }
    *lacks_team = is_undecided && MAX(peak->rates.tried_cores, 1) < th_peak_cores(peak);
    return (is_passed || peak->rates.was_busy) && llabs(time(NULL) - peak->rates.measured_at) > DAY;
}

static void measure_if_needed(struct th_peak *peak, const struct th_snapshot *snapshot,
                              const struct th_peak_row *rows, size_t count,
                              struct recheck *recheck) {
    bool lacks_team = false;
    bool is_needed = !peak->is_known || recheck_if_passed(peak, rows, count, recheck) ||
                     is_in_doubt(peak, rows, count, &lacks_team);
    if (!is_needed && !lacks_team)
        return;
    int measurer = th_choose_measurer(snapshot);
    if (measurer == MEASURER_TOOL || (measurer == MEASURER_GUEST && is_needed))
        th_peak_measure(peak, (enum th_measurer)measurer);
    if (peak->is_known) /* another process may have measured in our place */
        recheck_if_passed(peak, rows, count, recheck);
}

static void set_figure(json_t *object, const char *name, json_t *figure) {
    if (!json_object_get(object, "metrics"))
        json_object_set_new(object, "metrics", json_object());
    json_object_set_new(json_object_get(object, "metrics"), name, figure);
}

static void withhold_percent(json_t *object, const char *reason) {
    set_figure(object, "percent-of-peak",
               th_json_count(&(struct th_count){.note = reason, .origin = ORIGIN_UNAVAILABLE}));
}

static void set_metric(json_t *object, const char *name, const char *unit,
                       const struct th_ratio *ratio, const char *note) {
    json_t *figure = th_json_metric(&(struct th_metric){.unit = unit}, ratio);
    if (*note)
        json_object_set_new(figure, "note", json_string(note));
    set_figure(object, name, figure);
}

static const char *why_level(const struct th_roofline *roofline) {
    if (roofline->is_level_from_rate)
        return "the bytes moved too fast for the level that holds the largest call's";
    return roofline->level == LEVEL_MEMORY ? "no cache holds the largest call's bytes"
                                           : "it is the nearest to hold the largest call's bytes";
}

static void set_verdict(json_t *object, json_t *facts, const struct th_achieved *achieved,
                        const struct th_roofline *roofline) {
    static const char *const verdicts[] = {[BOUND_MEMORY] = "memory-bound",
                                           [BOUND_COMPUTE] = "compute-bound",
                                           [BOUND_UNDECIDED] = "undecided"};
    const char *verdict = verdicts[roofline->bound], *level = th_peak_level_names[roofline->level];
    json_object_update_new(
        facts,
        json_pack("{s:s, s:s, s:s, s:o, s:f}", "verdict", verdict, "level", level, "level_from",
                  roofline->is_level_from_rate ? "rate" : "size", "largest_call_bytes",
                  th_json_number(achieved->work.largest_bytes), "gb_per_second", roofline->gbs));
    char note[160];
    snprintf(note, sizeof note, "%s, by the bandwidth of %s: %s", verdict, level,
             why_level(roofline));
    set_metric(object, "ridge", "",
               &(struct th_ratio){roofline->gflops / roofline->gbs, ORIGIN_CLOCK, .coverage = 1},
               note);
}

static const char *precision_of(const struct th_achieved *achieved) {
    const double *flops = achieved->work.flops;
    return flops[TALLYHO_PRECISION_SINGLE] <= 0   ? "double"
           : flops[TALLYHO_PRECISION_DOUBLE] <= 0 ? "single"
                                                  : "mixed";
}

/* For a row above the peak. NULL if its percent is what the program declared, which is then at
 * fault. */
static const char *reason_to_withhold(const json_t *object, const struct th_achieved *achieved,
                                      double share, const struct recheck *recheck) {
    if (!recheck->is_done || (recheck->rates.was_busy && share <= MOST_SHARING))
        return "the row passes a peak that may be too low; run `tallyho doctor` on an idle machine";
    if (achieved->gflops.origin != ORIGIN_DECLARED)
        return "the row passes the peak, with units that the peak leaves idle; compare its gflops";
    if (json_object_get(object, "open"))
        return "the row passes the peak, with work that an open call may have yet to do";
    return NULL;
}

static void set_percent(json_t *object, const struct th_achieved *achieved, double peak_gflops,
                        const struct recheck *recheck) {
    struct th_ratio percent = achieved->gflops;
    double share = achieved->gflops.value / peak_gflops;
    const char *note = "", *reason = NULL;
    percent.value = 100 * share;
    if (share > 1 && share <= MOST_BOOST && recheck->is_done) {
        peak_gflops = achieved->gflops.value;
        percent.value = 100;
        note = "a little above the measured peak, as when the clock ran faster for the program, so "
               "the row's own rate is taken as its peak";
    } else if (share > 1) {
        reason = reason_to_withhold(object, achieved, share, recheck);
        note = "above the peak: the declared flops are too many, or their precision or threads are "
               "wrong";
    }
    set_metric(object, "peak-gflops", "GFLOP/s",
               &(struct th_ratio){peak_gflops, ORIGIN_CLOCK, .coverage = 1}, "");
    if (reason)
        withhold_percent(object, reason);
    else
        set_metric(object, "percent-of-peak", "%", &percent, note);
}

static void set_row(json_t *object, const struct th_achieved *achieved, const struct th_peak *peak,
                    const struct recheck *recheck) {
    if (achieved->why_no_peak) {
        withhold_percent(object, achieved->why_no_peak);
        return;
    }
    struct th_roofline roofline =
        th_roofline_of(&achieved->work, &peak->rates, th_peak_cores(peak));
    set_percent(object, achieved, roofline.gflops, recheck);
    json_t *facts =
        json_pack("{s:s, s:f}", "precision", precision_of(achieved), "cores", roofline.cores);
    if (roofline.bound != BOUND_UNKNOWN)
        set_verdict(object, facts, achieved, &roofline);
    json_object_set_new(object, "roofline", facts);
}

static void set_unavailable(json_t *result, const char *reason) {
    json_object_set_new(
        result, "peak",
        json_pack("{s:s, s:o}", "source", "unavailable", "reason", th_json_text(reason)));
}

void th_peak_add_to(json_t *result, const struct th_snapshot *snapshot,
                    const struct th_peak_row *rows, size_t count) {
    struct th_achieved achieved;
    size_t first = 0;
    while (first < count && !th_achieved_of(&rows[first], &achieved))
        first++;
    int setting = first < count ? th_peak_setting() : PEAK_OFF;
    if (setting == PEAK_OFF)
        return;
    if (setting < 0) {
        set_unavailable(result, tallyho_error());
        return;
    }
    struct th_peak peak;
    struct recheck recheck = {0};
    th_peak_open(&peak);
    if (setting == PEAK_AUTO)
        measure_if_needed(&peak, snapshot, rows, count, &recheck);
    if (!peak.is_known) {
        set_unavailable(
            result,
            setting == PEAK_AUTO
                ? tallyho_error()
                : "none is cached, and TALLYHO_PEAK is `cached`; run `tallyho doctor` once");
        return;
    }
    json_object_set_new(result, "peak", th_peak_to_json(&peak));
    for (size_t i = first; i < count; i++)
        if (th_achieved_of(&rows[i], &achieved))
            set_row(rows[i].object, &achieved, &peak, &recheck);
}
