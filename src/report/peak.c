#include "report/peak.h"

#include "base/text.h"
#include "report/cell_text.h"

#include <time.h>

/* ---- A region's roofline ---- */

static struct th_cell value_cell(const struct th_figure *figure) {
    return th_amount_cell(figure ? figure->value : NO_NUMBER, NULL);
}

static struct th_cell level_cell(const struct th_roofline *roofline) {
    return th_with_note(th_text_cell(roofline->level),
                        th_same_text(roofline->level_from, "rate")
                            ? "the bytes moved too fast for the level that holds the largest "
                              "call's, so they came from a nearer one"
                            : NULL);
}

static struct th_cell verdict_cell(const struct th_roofline *roofline) {
    return th_with_note(th_text_cell(roofline->verdict),
                        th_same_text(roofline->verdict, "undecided")
                            ? "it depends on how much of the memory's bandwidth each thread got"
                            : NULL);
}

/* The peak's note, which is about the precision, is a caveat of the percentage too. */
void th_put_roofline(struct th_table *table, const struct th_region *region) {
    const struct th_roofline *roofline = region->roofline ?: &(struct th_roofline){0};
    const struct th_figure *peak = TH_FIND(region->metrics, "peak-gflops");
    struct th_cell percent = th_figure_cell(TH_FIND(region->metrics, "percent-of-peak"));
    const char *peak_note = peak ? peak->note : NULL;
    if (!table || percent.kind == CELL_EMPTY)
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
    th_put(table, COLUMN("percent-of-peak", FOR_PEOPLE, .drop = DROP_LAST), percent);
    th_put(table, COLUMN("largest", IN_DETAIL, .subheading = "call"),
           th_amount_cell(roofline->largest_call_bytes, "bytes"));
    th_put(table, COLUMN("level", IN_DETAIL), level_cell(roofline));
    th_put(table, COLUMN("ridge", IN_DETAIL), value_cell(TH_FIND(region->metrics, "ridge")));
    th_put(table, COLUMN("verdict", FOR_PEOPLE, .drop = DROP_SECOND), verdict_cell(roofline));
}

/* ---- The peak ---- */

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

void th_view_peak_note(struct th_view *view, const struct th_peak *peak, bool explains_verdicts) {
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
