#include "report/roofline.h"

#include "base/text.h"
#include "report/cell_text.h"
#include "report/counts.h"
#include "result/result.h"

#include <time.h>

/* ---- Against the machine's peak ---- */

static struct th_cell value_cell(const struct th_figure *figure) {
    return th_amount_cell(figure ? figure->value : NO_NUMBER, NULL);
}

static struct th_cell level_cell(const struct th_roofline *roofline) {
    return th_with_note(
        th_text_cell(roofline->level),
        th_same_text(roofline->level_from, "rate")
            ? "the bytes moved too fast for the level that holds the largest "
              "call's, so they came from a nearer one"
        : th_same_text(roofline->level_from, "counted")
            ? "all counted bytes pass through it; count memory-bytes too for the roof of memory"
        : th_same_text(roofline->level_from, "traffic")
            ? "by the bytes that the model of the core moves to and from it"
            : NULL);
}

static struct th_cell verdict_cell(const struct th_roofline *roofline) {
    return th_with_note(
        th_text_cell(roofline->verdict),
        th_same_text(roofline->verdict, "undecided")
            ? th_same_text(roofline->level_from, "counted")
                  ? "it depends on where the counted bytes came from; count memory-bytes too"
                  : "it depends on how much of the memory's bandwidth each thread got"
            : NULL);
}

/* The peak's note, which is about the precision, is a caveat of the percentage too. */
void th_put_against_peak(struct th_table *table, const struct th_region *region) {
    const struct th_roofline *roofline = region->roofline ?: &(struct th_roofline){0};
    const struct th_figure *peak = TH_FIND(region->metrics, "peak-gflops");
    struct th_cell percent = th_figure_cell(TH_FIND(region->metrics, "percent-of-peak"));
    const char *peak_note = peak ? peak->note : NULL;
    if (percent.kind == CELL_EMPTY)
        return;
    if (table->view->medium == IN_BRIEF && !percent.note)
        percent.note = peak_note;
    char cores[32];
    snprintf(cores, sizeof cores, "%.3g", th_real_of(roofline->cores));
    th_put(table, COLUMN("precision", IN_DETAIL),
           th_with_note(th_text_cell(roofline->precision), peak_note));
    th_put(table, COLUMN("cores", IN_DETAIL),
           th_numeric_text_cell(th_is_known(roofline->cores) ? cores : NULL, roofline->cores));
    th_put(table, COLUMN("peak", IN_DETAIL, .subheading = "GFLOP/s"), value_cell(peak));
    th_put(table, COLUMN("percent-of-peak", FOR_PEOPLE, .drop = DROP_LAST, .is_key = true),
           percent);
    th_put(table, COLUMN("largest", IN_DETAIL, .subheading = "call"),
           th_amount_cell(roofline->largest_call_bytes, "bytes"));
    th_put(table, COLUMN("level", IN_DETAIL), level_cell(roofline));
    th_put(table, COLUMN("ridge", IN_DETAIL), value_cell(TH_FIND(region->metrics, "ridge")));
    th_put(table, COLUMN("verdict", FOR_PEOPLE, .drop = DROP_SECOND, .is_key = true),
           verdict_cell(roofline));
}

static struct th_label when_measured(const struct th_peak *peak) {
    struct th_label label = {"measured for this result"};
    time_t seconds = (time_t)th_whole_of(peak->measured_at);
    struct tm day;
    if (!th_same_text(peak->source, "measured") &&
        !(seconds > 0 && gmtime_r(&seconds, &day) &&
          strftime(label.text, sizeof label.text, "cached on %F", &day)))
        snprintf(label.text, sizeof label.text, "cached");
    return label;
}

void th_view_peak(struct th_view *view, const struct th_peak *peak, bool explains_verdicts) {
    if (peak && peak->reason)
        th_view_note(view, FOR_PEOPLE, "no peak", "%s", peak->reason);
    if (!peak || !peak->gflops)
        return;
    th_view_note(view, FOR_PEOPLE, NULL,
                 "One core's peak is %s GFLOP/s in double precision and %s in single (%s, %s).%s",
                 th_amount_text(peak->gflops->double_precision, NULL).text,
                 th_amount_text(peak->gflops->single_precision, NULL).text, peak->kernel ?: "",
                 when_measured(peak).text,
                 peak->busy.is_true ? " The machine was busy then, so it may be too low; "
                                      "`tallyho doctor` measures it anew."
                                    : "");
    if (explains_verdicts)
        th_view_note(view, IN_DETAIL, NULL,
                     "With fewer flops per byte than the ridge, the level's bandwidth cannot feed "
                     "the peak. The level is the nearest that holds the largest call's bytes, as "
                     "if they stayed there between calls.");
}

struct th_figure th_intensity_of(const struct th_region *region) {
    const struct th_figure *declared = TH_FIND(region->metrics, "flops-per-byte");
    const struct th_figure *loads = TH_FIND(region->counts, "load-bytes");
    const struct th_figure *stores = TH_FIND(region->counts, "store-bytes");
    double flops = th_real_in(region->counts, "flops");
    double bytes =
        (loads ? th_real_of(loads->value) : 0) + (stores ? th_real_of(stores->value) : 0);
    if (declared || !(flops > 0 && bytes > 0))
        return declared ? *declared : (struct th_figure){0};
    return (struct th_figure){
        "flops-per-byte", .value = th_real(flops / bytes), .source = (loads ?: stores)->source,
        .note = !stores  ? "for each byte that was counted as loaded, from any cache"
                : !loads ? "for each byte that was counted as stored, to any cache"
                         : "for each byte that was counted as loaded or stored, in any cache"};
}

/* ---- What a row lacks ---- */

static const char *why_no_rate(struct th_arena *arena, const struct th_region *region) {
    const struct th_figure *flops = TH_FIND(region->counts, "flops");
    const struct th_figure *time = TH_FIND(region->counts, "wall-time");
    if (flops && !th_is_known(flops->value))
        return th_format(arena, "its flops are unavailable: %s", flops->reason ?: "declare them");
    if (flops && th_real_of(flops->value) > 0)
        return time && time->under_translation
                   ? "translation slowed it too much for a true rate; " NATIVE_REMEDY
                   : "it has no time; let it end, or make its calls longer";
    if (flops && flops->source != ORIGIN_DECLARED)
        return "it did no floating-point arithmetic, so judge it by its time";
    if (!region->sizes.at)
        return "it has no flops; declare them with tallyho_region_work(), or count them with "
               "`tallyho stat -r 3 -e flops`";
    return th_real_in(region->counts, "bytes") > 0
               ? "it only moves or compares data, so judge it by its bytes and time"
               : "its flops depend on the data, so it is only timed; `tallyho blas -e flops` "
                 "counts them";
}

const char *th_roofline_gap(struct th_arena *arena, const struct th_region *region,
                            const struct th_peak *peak) {
    const struct th_figure *percent = TH_FIND(region->metrics, "percent-of-peak");
    if (!(th_real_in(region->metrics, "gflops") > 0))
        return th_format(arena, "No rate or percent of peak: %s.", why_no_rate(arena, region));
    if (!percent || !th_is_known(percent->value))
        return th_format(arena, "No percent of peak: %s.",
                         (percent ? percent->reason
                          : peak  ? peak->reason
                                  : NULL)
                             ?: "the result has no peak for it; run `tallyho doctor` once, leave "
                                "TALLYHO_PEAK unset, and measure again");
    if (region->roofline && region->roofline->verdict)
        return NULL;
    if (TH_FIND(region->metrics, "flops-per-byte"))
        return "No verdict: some of its flops came with no bytes, or its ranks differ; give bytes "
               "to every tallyho_region_work().";
    return th_is_known(th_intensity_of(region).value)
               ? "No verdict: counted bytes serve only with all its loads, on all its threads; "
                 "count load-bytes, or declare its bytes "
                 "with tallyho_region_work()."
               : "No verdict: it has no bytes; declare them with tallyho_region_work(), or count "
                 "`@memory`.";
}
