#include "profile/facts.h"

#include "base/text.h"
#include "profile/wait_sites.h"
#include "report/cell_text.h"

#include <string.h>

static bool has_text(const char *text) {
    return text && *text;
}

static const char *attribution_of(struct th_view *view, const struct th_profile *profile) {
    if (!has_text(profile->attribution) || !has_text(profile->method))
        return profile->attribution;
    return th_format(&view->arena, "%s: %s", profile->attribution, profile->method);
}

static void put_summary(const void *subject, FILE *stream) {
    const struct th_profile *profile = subject;
    fprintf(stream, "%s sample%s", th_whole_text(profile->samples).text,
            profile->samples == 1 ? "" : "s");
    if (th_is_known(profile->plain_samples))
        fprintf(stream, " and %s plain", th_amount_text(profile->plain_samples, NULL).text);
    fprintf(stream, " of %s", profile->event);
    if (profile->source != ORIGIN_NONE)
        fprintf(stream, " (%s)", th_origin_name(profile->source));
    fprintf(stream, ", period %s", th_amount_text(th_whole(profile->period), profile->unit).text);
}

static void put_toggles(const void *subject, FILE *stream) {
    const struct th_profile *profile = subject;
    FOR_EACH (pattern, profile->toggles)
        fprintf(stream, "%s%s", pattern > profile->toggles.at ? ", " : "", *pattern);
}

static void add_exact_facts(struct th_view *view, const struct th_profile *profile) {
    const char *toggles =
        profile->toggles.count > 0 ? th_printed(&view->arena, put_toggles, profile) : NULL;
    th_view_note(view, FOR_PEOPLE, NULL, "exact profile, by translation%s%s",
                 toggles ? "; only inside " : "", toggles ?: "");
    struct th_table *table = th_view_table(view, IN_CSV, "Counting");
    th_table_row(table, ROW(IN_CSV, .csv_section = "profile", .csv_name = profile->event));
    th_put(table, COLUMN("attribution", IN_CSV), th_text_cell(profile->attribution));
    FOR_EACH (pattern, profile->toggles)
        th_put(table, COLUMN("toggle", IN_CSV), th_text_cell(*pattern));
    th_put(table, COLUMN("note", IN_CSV), th_text_cell(profile->note));
}

static void add_summary(struct th_view *view, const struct th_profile *profile) {
    const char *attribution = attribution_of(view, profile);
    th_view_note(view, IN_BRIEF, NULL, "%s%s%s", th_printed(&view->arena, put_summary, profile),
                 has_text(attribution) ? "; attribution " : "", attribution ?: "");
}

/* CSV has the source on every line. People read it once, with the facts. */
static struct th_cell figure_cell(const struct th_view *view, const struct th_profile *profile,
                                  struct th_number amount, const char *unit) {
    struct th_cell cell = th_amount_cell(amount, unit);
    cell.source = (uint8_t)(view->medium == IN_CSV ? profile->source : ORIGIN_NONE);
    return cell;
}

static void add_facts(struct th_view *view, const struct th_profile *profile) {
    const enum th_media all = IN_DETAIL | IN_CSV;
    const struct {
        const char *heading, *csv_event;
        struct th_number amount;
        const char *unit;
    } amounts[] = {{"period", NULL, th_whole(profile->period), profile->unit},
                   {"samples", NULL, th_whole(profile->samples), NULL},
                   {"plain", "plain_samples", profile->plain_samples, NULL},
                   {"lost", NULL, profile->lost, NULL},
                   {"throttled", NULL, profile->throttled, NULL},
                   {"cut stacks", "cut_stacks", profile->cut_stacks, NULL}};
    struct th_table *table = th_with_form(th_view_table(view, all, "Sampling"), FORM_FACTS);
    th_table_row(table, ROW(all, .csv_section = "profile", .csv_name = profile->event));
    th_put(table, COLUMN("profile of", IN_DETAIL), th_text_cell(profile->event));
    if (profile->source != ORIGIN_NONE)
        th_put(table, COLUMN("source", IN_DETAIL), th_text_cell(th_origin_name(profile->source)));
    for (size_t i = 0; i < LENGTH(amounts); i++)
        th_put(table, COLUMN(amounts[i].heading, all, .csv_event = amounts[i].csv_event),
               figure_cell(view, profile, amounts[i].amount, amounts[i].unit));
    th_put(table, COLUMN("attribution", all),
           th_text_cell(view->medium == IN_CSV ? profile->attribution
                                               : attribution_of(view, profile)));
    th_put(table, COLUMN("method", IN_CSV), th_text_cell(profile->method));
    th_put(table, COLUMN("note", IN_CSV), th_text_cell(profile->note));
}

static bool has_waits(const struct th_profile *profile) {
    return th_same_text(profile->event, "wall-time");
}

static struct th_label time_text(double ns) {
    return th_amount_text(ns < 0x1p63 ? th_whole((uint64_t)ns) : th_real(ns), "ns");
}

static void add_states(struct th_view *view, const struct th_profile *profile) {
    double all = (double)profile->samples, period = (double)profile->period, waiting = 0;
    FOR_EACH (function, profile->functions)
        waiting += th_same_text(function->module, WAITING_MODULE) ? (double)function->samples : 0;
    th_view_note(view, FOR_PEOPLE, NULL, "%s for %s (%.1f%%) and waited for %s (%.1f%%)",
                 profile->threads.count > 1 ? "all threads together ran" : "it ran",
                 time_text((all - waiting) * period).text, 100 * (all - waiting) / all,
                 time_text(waiting * period).text, 100 * waiting / all);
}

void th_view_facts(struct th_view *view, const struct th_profile *profile) {
    if (profile->events.count > 0) {
        add_exact_facts(view, profile);
    } else {
        add_summary(view, profile);
        add_facts(view, profile);
        if (has_waits(profile) && profile->samples > 0)
            add_states(view, profile);
    }
}

void th_view_emptiness(struct th_view *view, const struct th_profile *profile) {
    if (profile->events.count > 0) {
        th_view_note(view, FOR_PEOPLE, "warning", "nothing was counted");
        return;
    }
    const char *cause = "the run was too short for the period; give a smaller `--period`, or let "
                        "the program run longer";
    if (th_whole_of(profile->lost) > 0)
        cause = "all were lost";
    else if (profile->note && strstr(profile->note, "it is incomplete"))
        cause = "the event could not be counted";
    else if (profile->period == 1)
        cause = "the event did not occur";
    th_view_note(view, IN_TEXT, "no samples", "%s", cause);
    th_view_note(view, IN_PAGE, "warning", "There are no samples: %s.", cause);
}

/* Without its start, if the event's count is shown with that as a footnote, as a model's is. */
static const char *own_note(const struct th_view *view, const struct th_result *result) {
    const struct th_figure *count = TH_FIND(result->counts, result->profile->event);
    const char *note = result->profile->note ?: "";
    if (view->medium == IN_BRIEF || !count || !count->note || !th_starts_with(note, count->note))
        return note;
    const char *rest = note + strlen(count->note);
    return th_starts_with(rest, "; ") ? rest + 2 : *rest ? note : "";
}

static void point_to_waits(struct th_view *view, const struct th_result *result) {
    const struct th_profile *profile = result->profile;
    const struct th_figure *wall = TH_FIND(result->counts, "wall-time");
    const struct th_figure *cpu = TH_FIND(result->counts, "cpu-time");
    bool is_of_time = th_same_text(profile->unit, "ns") || th_starts_with(profile->event, "cycles");
    if (is_of_time && profile->mostly_waited && wall && cpu)
        th_view_note(view, FOR_PEOPLE, "note",
                     "the program mostly waited, and these samples are only of its %s on a CPU in "
                     "%s; `tallyho profile -e wall-time` shows where it waited",
                     th_amount_text(cpu->value, "ns").text, th_amount_text(wall->value, "ns").text);
}

static void explain_unsampled(struct th_view *view, const struct th_profile *profile) {
    const struct th_profile_function *unsampled = TH_FIND(profile->functions, UNSAMPLED_FUNCTION);
    if (unsampled && unsampled->samples > profile->samples / 20)
        th_view_note(
            view, FOR_PEOPLE, "note",
            "%s is time in the kernel, which only root or kernel.perf_event_paranoid=1 can "
            "sample, or in threads that ran for less than a period",
            UNSAMPLED_FUNCTION);
}

void th_view_remarks(struct th_view *view, const struct th_result *result) {
    const struct th_profile *profile = result->profile;
    uint64_t lost = th_whole_of(profile->lost), throttled = th_whole_of(profile->throttled);
    uint64_t cut = th_whole_of(profile->cut_stacks);
    /* A few stacks are cut in most runs, as a program starts. */
    bool is_usual = cut < profile->samples / 100;
    const char *note = own_note(view, result);
    if (*note)
        th_view_note(view, FOR_PEOPLE, "note", "%s", note);
    if (has_waits(profile))
        explain_unsampled(view, profile);
    else
        point_to_waits(view, result);
    if (lost > 0)
        th_view_note(view, FOR_PEOPLE, "warning",
                     "lost samples (%s) are in no row, so shares may be off; a larger `--period` "
                     "loses fewer",
                     th_whole_text(lost).text);
    if (throttled > 0)
        th_view_note(view, FOR_PEOPLE, "warning",
                     "the kernel held sampling back (times: %s), so samples times period falls "
                     "short of the count; give a larger `--period`",
                     th_whole_text(throttled).text);
    if (cut > 0)
        th_view_note(view, is_usual ? IN_PAGE : FOR_PEOPLE, is_usual ? "note" : "warning",
                     "samples with cut stacks (%s) are missing from the inclusive figures of their "
                     "outer callers",
                     th_whole_text(cut).text);
}
