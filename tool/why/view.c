#include "why/view.h"

#include "base/error.h"
#include "base/text.h"
#include "profile/annotation.h"
#include "profile/names.h"
#include "profile/view.h"
#include "report/cell_text.h"
#include "report/roofline.h"
#include "result/result.h"
#include "why/causes.h"

#include <inttypes.h>
#include <string.h>

/* What fits on one screen. */
enum { BRIEF_FUNCTIONS = 5, BRIEF_FINDINGS = 3, BRIEF_ROOFLINES = 2 };
enum { WIDEST_NAME = 24, NAME_AND_CAUSES = 49 };

struct viewer {
    struct th_view *view;
    const struct th_result *result;
    const struct th_report_options *options;
    struct th_profile_data data;
    struct th_split whole;
    size_t name_width; /* of the table in hand, in brief */
};

static const char *label_of(const struct viewer *viewer, uint32_t function) {
    return th_profile_label(&viewer->data, viewer->data.functions[function].label);
}

/* ---- Time ---- */

static const char *const time_names[][2] = {{"program", "in the program"},
                                            {"kernel", "in the kernel"},
                                            {"waiting", "waiting"},
                                            {"queued", "queued for a CPU"}};

/* In whole milliseconds or so, since samples tell no more. */
static void put_times(const void *subject, FILE *stream) {
    const struct th_result *result = subject;
    double wall_ns = th_real_in(result->counts, "wall-time");
    double unit_ns = wall_ns < 1e10 ? 1e6 : 1e9;
    const char *unit = wall_ns < 1e10 ? "ms" : "s";
    int decimals = wall_ns < 100 * unit_ns;
    fprintf(stream, "%.*f %s elapsed:", decimals, wall_ns / unit_ns, unit);
    for (size_t i = 0; i < LENGTH(time_names); i++) {
        double ns = th_real_in(result->why->times, time_names[i][0]);
        if (i + 1 < LENGTH(time_names) || ns >= 0.02 * wall_ns)
            fprintf(stream, "%s %.*f %s %s", i ? "," : "", decimals, ns / unit_ns, unit,
                    time_names[i][1]);
    }
}

static void add_times(const struct viewer *viewer) {
    struct th_view *view = viewer->view;
    th_view_note(view, IN_BRIEF, NULL, "%s", th_printed(&view->arena, put_times, viewer->result));
    struct th_table *table = th_with_form(th_view_table(view, IN_DETAIL | IN_CSV, "time"),
                                          view->medium == IN_PAGE ? FORM_FACTS : FORM_WORDS);
    th_table_row(table, ROW(EVERYWHERE, .csv_section = "why-time"));
    th_put(table, COLUMN("elapsed", FOR_PEOPLE),
           th_figure_cell(TH_FIND(viewer->result->counts, "wall-time")));
    for (size_t i = 0; i < LENGTH(time_names); i++)
        th_put(table, COLUMN(time_names[i][1], EVERYWHERE, .csv_event = time_names[i][0]),
               th_figure_cell(TH_FIND(viewer->result->why->times, time_names[i][0])));
}

/* ---- Rows of cycles ---- */

static struct th_cell plain(struct th_cell cell) {
    return th_with_note(cell, NULL);
}

/* The largest, and as many others as there is room for. */
static const char *causes_text(const struct viewer *viewer, const struct th_split *split,
                               enum th_fit fit) {
    size_t room =
        viewer->view->medium == IN_BRIEF ? NAME_AND_CAUSES - viewer->name_width : SIZE_MAX;
    enum th_cause order[CAUSES];
    const char *text = NULL;
    th_split_order(split, order);
    if (fit == FIT_FAR_UNDER)
        return "unexplained";
    for (size_t i = 0; i < CAUSES && split->modelled > 0; i++) {
        double share = split->of[order[i]] / split->modelled;
        const char *longer = th_format(&viewer->view->arena, "%s%s%s %.0f%%", text ?: "",
                                       text ? ", " : "", th_cause_name(order[i]), 100 * share);
        if (i > 0 && (share < 0.05 || strlen(longer) > room))
            break;
        text = longer;
    }
    return text;
}

static struct th_cell error_cell(struct th_arena *arena, const struct th_split *split,
                                 enum th_fit fit) {
    if (fit == FIT_UNCHECKED || !(split->measured > 0))
        return th_numeric_text_cell("-", NULL_NUMBER);
    double error = 100 * (split->modelled / split->measured - 1);
    struct th_cell cell = th_numeric_text_cell(th_format(arena, "%+.0f%%", error), th_real(error));
    cell.tone = fit == FIT_CLOSE ? TONE_PLAIN : TONE_WORSE;
    return cell;
}

static struct th_cell ipc_cell(struct th_arena *arena, struct th_figures metrics) {
    struct th_number ipc = th_value_in(metrics, "ipc");
    return th_is_known(ipc) ? th_numeric_text_cell(th_format(arena, "%.2f", th_real_of(ipc)), ipc)
                            : th_numeric_text_cell("-", NULL_NUMBER);
}

static void put_each_cause(struct th_table *table, const struct th_split *split) {
    for (enum th_cause cause = 0; split->modelled > 0 && cause < CAUSES; cause++)
        th_put(table, COLUMN(th_cause_name(cause), IN_DETAIL, .group = "modelled causes"),
               th_share_cell(th_real(split->of[cause] / split->modelled)));
}

/* A line's few samples may be those of its neighbour, so they do not check the model. */
static void put_figures(const struct viewer *viewer, struct th_table *table,
                        struct th_figures counts, const struct th_figures *metrics) {
    struct th_arena *arena = &viewer->view->arena;
    struct th_split split = th_split_of(counts);
    enum th_fit fit = metrics ? th_split_fit(&split, viewer->result->why) : FIT_UNCHECKED;
    double whole = th_split_weight(&viewer->whole, viewer->result);
    const struct th_figure *instructions = TH_FIND(counts, "instructions");
    th_put(table, COLUMN("share", FOR_PEOPLE, .is_key = true),
           th_share_cell(th_real(th_split_weight(&split, viewer->result) / whole)));
    struct th_cell cycles = plain(th_figure_cell(TH_FIND(counts, "cycles")));
    if (split.is_measured && !(split.measured > 0))
        cycles.value = NULL_NUMBER; /* no sample fell there */
    th_put(table, COLUMN("cycles", FOR_PEOPLE, .is_compact = true), cycles);
    th_put(table,
           COLUMN("cycles-modelled", metrics && split.is_measured ? IN_DETAIL : FOR_PEOPLE,
                  .is_compact = true),
           plain(th_figure_cell(TH_FIND(counts, "cycles-modelled"))));
    struct th_cell counted = plain(th_figure_cell(instructions));
    if (instructions && split.measured > 0 && !(th_real_of(instructions->value) > 0))
        counted.value = NULL_NUMBER; /* it ran, but counts elsewhere, as a linkage stub does */
    if (instructions && th_is_known(instructions->value))
        th_put(table, COLUMN("instructions", FOR_PEOPLE, .is_compact = true), counted);
    if (metrics && split.is_measured && instructions && th_is_known(instructions->value))
        th_put(table, COLUMN("ipc", FOR_PEOPLE), ipc_cell(arena, *metrics));
    if (metrics && split.is_measured && split.is_modelled)
        th_put(table, COLUMN("model", FOR_PEOPLE, .subheading = "error"),
               error_cell(arena, &split, fit));
    if (split.is_modelled)
        th_put(table,
               COLUMN("causes", IN_BRIEF | IN_PAGE, .subheading = "modelled", .is_key = true),
               th_text_cell(causes_text(viewer, &split, fit)));
    put_each_cause(table, &split);
}

/* The table's drawer would take the middle of the causes as soon as that of a name. */
static const char *fitted(const struct viewer *viewer, const char *name) {
    if (viewer->view->medium != IN_BRIEF)
        return name;
    return th_text(&viewer->view->arena,
                   th_shortened(th_name_within(name, WIDEST_NAME).text, WIDEST_NAME).text);
}

static void put_name(const struct viewer *viewer, struct th_table *table, const char *heading,
                     const char *name) {
    th_put(table,
           COLUMN(heading, FOR_PEOPLE, .is_name = true, .is_whole = true, .has_symbols = true),
           th_text_cell(fitted(viewer, name)));
}

static size_t most_rows(const struct viewer *viewer, size_t in_brief) {
    enum th_media medium = viewer->view->medium;
    return viewer->options->top
               ?: medium == IN_BRIEF ? in_brief
              : medium == IN_VERBOSE ? 25
                                     : ALL_ROWS;
}

/* In a short run a stray sample is over 1%, so a few need the model to bear them out. */
static bool is_worth_a_row(const struct viewer *viewer, struct th_figures counts) {
    enum { FEWEST_SAMPLES = 4 };
    struct th_split split = th_split_of(counts);
    double least = viewer->options->top ? 0 : viewer->view->medium == IN_BRIEF ? 0.01 : 0.001;
    bool is_stray =
        viewer->view->medium == IN_BRIEF && split.is_modelled &&
        split.measured < FEWEST_SAMPLES * th_real_of(viewer->result->why->cycles_per_sample) &&
        split.modelled < least * viewer->whole.modelled;
    return !is_stray && th_split_weight(&split, viewer->result) >
                            least * th_split_weight(&viewer->whole, viewer->result);
}

/* Then the program's own code is beside the point. */
static bool hardly_runs(const struct th_result *result) {
    return th_real_in(result->why->times, "program") <
           0.02 * th_real_in(result->counts, "wall-time");
}

static void add_functions(struct viewer *viewer, const uint32_t *order) {
    const struct th_result *result = viewer->result;
    struct th_table *table = th_view_table(viewer->view, FOR_PEOPLE, "Functions");
    size_t most = most_rows(viewer, hardly_runs(result) ? 0 : BRIEF_FUNCTIONS), count = 0;
    size_t all = order ? result->profile->functions.count : 0;
    viewer->name_width = strlen("whole run");
    uint32_t *shown = th_arena_take(&viewer->view->arena, (all + 1) * sizeof *shown);
    for (size_t i = 0; shown && i < all && count < most; i++) {
        if (!is_worth_a_row(viewer, result->profile->functions.at[order[i]].counts))
            continue;
        shown[count++] = order[i];
        viewer->name_width =
            MAX(viewer->name_width, strlen(fitted(viewer, label_of(viewer, order[i]))));
    }
    for (size_t i = 0; i < count; i++) {
        const struct th_profile_function *function = &result->profile->functions.at[shown[i]];
        th_table_row(table, ROW(FOR_PEOPLE, .chart = {CHART_FUNCTION_SOURCE, function}));
        put_name(viewer, table, "function", label_of(viewer, shown[i]));
        put_figures(viewer, table, function->counts, &function->metrics);
    }
    th_table_row(table, ROW(FOR_PEOPLE, .kind = count > 0 ? ROW_TOTAL : ROW_PLAIN));
    put_name(viewer, table, "function", "whole run");
    put_figures(viewer, table, result->counts, &result->metrics);
}

/* ---- Lines ---- */

static int by_falling_cycles(const void *a, const void *b, void *context) {
    const struct th_profile_line *lines = context;
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return th_compare(lines[second].samples, lines[first].samples) ?: th_compare(first, second);
}

static int by_place(const void *a, const void *b, void *context) {
    const struct th_profile_line *lines = context;
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return th_compare(th_whole_of(lines[first].file_index), th_whole_of(lines[second].file_index))
               ?: th_compare(th_whole_of(lines[first].line), th_whole_of(lines[second].line))
               ?: th_compare(first, second);
}

/* The hottest of all, or those of one function in their order. */
static void add_lines(const struct viewer *viewer, uint32_t function) {
    const struct th_profile *profile = viewer->result->profile;
    struct th_view *view = viewer->view;
    uint32_t *order =
        th_arena_take(&view->arena, (profile->lines.count + (size_t)1) * sizeof *order);
    size_t count = 0;
    for (uint32_t i = 0; order && i < profile->lines.count; i++)
        if (profile->lines.at[i].samples > 0 &&
            (function == NO_ROW || profile->lines.at[i].function_index == function))
            order[count++] = i;
    if (count > 0)
        qsort_r(order, count, sizeof *order, function == NO_ROW ? by_falling_cycles : by_place,
                profile->lines.at);
    struct th_table *table = th_view_table(view, IN_TEXT, "Lines");
    for (size_t i = 0; i < (function == NO_ROW ? MIN(count, most_rows(viewer, 25)) : count); i++) {
        const struct th_line_row *line = &viewer->data.lines[order[i]];
        const char *source = th_profile_source(&viewer->data, line);
        th_table_row(table, ROW(IN_TEXT));
        put_name(viewer, table, "line",
                 th_line_cell(view, &viewer->data, line).text ?: label_of(viewer, line->function));
        put_figures(viewer, table, profile->lines.at[order[i]].counts, NULL);
        th_put(table, COLUMN("source", function == NO_ROW ? IN_VERBOSE : IN_TEXT),
               th_text_cell(source ? source + strspn(source, " ") : NULL));
    }
}

/* ---- Words ---- */

static void add_findings(const struct viewer *viewer) {
    struct th_view *view = viewer->view;
    const struct th_why *why = viewer->result->why;
    struct th_table *table = th_view_table(view, IN_CSV, "Findings");
    for (uint32_t i = 0; i < why->findings.count; i++) {
        const struct th_finding *finding = &why->findings.at[i];
        enum th_media shown = i < BRIEF_FINDINGS ? FOR_PEOPLE : IN_DETAIL;
        th_view_note(view, shown & IN_TEXT, th_format(&view->arena, "%u", i + 1), "%s",
                     finding->text);
        th_view_mark(view, IN_PAGE, BLOCK_HEADING, finding->text);
        if (finding->evidence)
            th_view_note(view, shown, "   evidence", "%s", finding->evidence);
        uint32_t first = 0;
        while (!th_same_text(why->findings.at[first].remedy, finding->remedy))
            first++;
        if (finding->remedy && first < i && view->medium != IN_PAGE)
            th_view_note(view, shown, "   remedy", "As for %u.", first + 1);
        else if (finding->remedy)
            th_view_note(view, shown, "   remedy", "%s", finding->remedy);
        th_view_mark(view, shown & IN_TEXT, BLOCK_BREAK, NULL);
        th_table_row(table, ROW(IN_CSV, .csv_section = "why-finding", .csv_name = finding->kind));
        th_put(table, COLUMN("share", IN_CSV),
               th_with_note(th_share_cell(finding->share), finding->text));
    }
    if (why->findings.count == 0 && !why->no_model)
        th_view_note(view, FOR_PEOPLE, NULL, "%s",
                     th_fit_is_far(th_split_fit(&viewer->whole, why))
                         ? "The model is too far from the measurement to name a cause."
                         : "No one cause has enough of the time to name.");
    if (why->findings.count > BRIEF_FINDINGS)
        th_view_note(view, IN_BRIEF, NULL, "`-v` shows %u more finding%s.",
                     why->findings.count - BRIEF_FINDINGS,
                     why->findings.count > BRIEF_FINDINGS + 1 ? "s" : "");
}

static void put_roofline(const void *subject, FILE *stream) {
    const struct th_profile_function *function = subject;
    struct th_number intensity = th_value_in(function->metrics, "flops-per-byte");
    struct th_number of_roof = th_value_in(function->metrics, "percent-of-roof");
    const char *verdict = function->roofline->verdict ?: "undecided";
    const char *level = function->roofline->level ?: "memory";
    bool is_of_data = th_same_text(verdict, "memory-bound");
    bool is_bound = !th_same_text(verdict, "undecided");
    if (is_bound)
        fprintf(stream, "%s by the roofline", verdict);
    else
        fputs("held back by neither roof", stream);
    if (is_of_data && th_is_known(intensity))
        fprintf(stream, ", with %.2g flops for each byte from %s", th_real_of(intensity), level);
    fprintf(stream, "; it does %s",
            th_amount_text(th_value_in(function->metrics, "gflops"), "GFLOP/s").text);
    if (!th_is_known(of_roof))
        return;
    fprintf(stream, ", %s of ", th_amount_text(of_roof, "%").text);
    if (!is_bound && th_real_of(of_roof) > th_real_in(function->metrics, "percent-of-peak"))
        fprintf(stream, "what the bandwidth of %s allows", level);
    else
        fputs(is_of_data ? "that roof" : "the peak", stream);
}

static void add_rooflines(const struct viewer *viewer, const uint32_t *order) {
    const struct th_profile *profile = viewer->result->profile;
    struct th_view *view = viewer->view;
    for (size_t i = 0, shown = 0; order && i < profile->functions.count; i++) {
        const struct th_profile_function *function = &profile->functions.at[order[i]];
        if (function->roofline)
            th_view_note(view,
                         shown++ < BRIEF_ROOFLINES && i < BRIEF_FUNCTIONS ? FOR_PEOPLE : IN_DETAIL,
                         "flops", "%s is %s", th_name_within(label_of(viewer, order[i]), 60).text,
                         th_printed(&view->arena, put_roofline, function));
    }
    if (view->medium != IN_BRIEF || (viewer->result->peak && viewer->result->peak->reason))
        th_view_peak(view, viewer->result->peak, false);
}

static void add_remarks(const struct viewer *viewer) {
    struct th_view *view = viewer->view;
    const struct th_result *result = viewer->result;
    const struct th_why *why = result->why;
    const struct th_core_model *core = result->cache_model ? result->cache_model->core : NULL;
    if (why->no_model)
        th_view_note(view, EVERYWHERE, "no causes", "only the measured half is here, since %s",
                     why->no_model);
    if (why->no_samples)
        th_view_note(view, EVERYWHERE, "no samples", "no function's time is measured: %s",
                     why->no_samples);
    else if (!th_is_well_sampled(viewer->whole.measured, why) && !hardly_runs(result))
        th_view_note(view, FOR_PEOPLE, "note",
                     "the program's own code ran too briefly to measure well%s; give it more work",
                     viewer->whole.is_modelled ? ", so the shares are the model's" : "");
    if (core)
        th_view_note(view, FOR_PEOPLE, "sources",
                     "a native run, and a model of the core %s with %s memory", core->name,
                     core->measured.is_true ? "this machine's" : "typical");
    if (result->profile && result->profile->note && !why->no_model)
        th_view_note(view, FOR_PEOPLE, "note", "%s", result->profile->note);
}

/* ---- The whole ---- */

/* The exact profile's own lines have the modelled counts. */
static void add_csv(const struct viewer *viewer) {
    struct th_table *table = th_view_table(viewer->view, IN_CSV, "Causes");
    for (uint32_t i = 0; i < viewer->result->profile->functions.count; i++) {
        const struct th_profile_function *function = &viewer->result->profile->functions.at[i];
        th_table_row(table,
                     ROW(IN_CSV, .csv_section = "why-function", .csv_name = label_of(viewer, i)));
        th_put(table, COLUMN("cause", IN_CSV), th_text_cell(function->cause));
        th_put(table, COLUMN("cycles", IN_CSV),
               th_figure_cell(TH_FIND(function->counts, "cycles")));
        FOR_EACH (metric, function->metrics)
            th_put(table, COLUMN(metric->name, IN_CSV), th_figure_cell(metric));
        th_put(table, COLUMN("verdict", IN_CSV),
               th_text_cell(function->roofline ? function->roofline->verdict : NULL));
    }
}

static int add_by_line(const struct viewer *viewer) {
    uint32_t function = NO_ROW;
    const char *typed = viewer->options->annotate;
    int status = typed ? th_choose_function(&viewer->data, typed, &function) : 0;
    if (status == 0)
        add_lines(viewer, function);
    return status;
}

static void add_screen(struct viewer *viewer) {
    struct th_view *view = viewer->view;
    const struct th_result *result = viewer->result;
    const uint32_t *order = result->profile ? th_functions_by_weight(&view->arena, result) : NULL;
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Why");
    add_times(viewer);
    if (view->medium != IN_PAGE)
        add_functions(viewer, order);
    add_findings(viewer);
    add_rooflines(viewer, order);
    add_remarks(viewer);
    if (view->medium != IN_PAGE || !order)
        return;
    if (viewer->whole.is_modelled) {
        th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Causes");
        th_view_chart(view, CHART_CAUSES, result);
    }
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Functions");
    add_functions(viewer, order);
}

int th_view_why(struct th_view *view, const struct th_result *result,
                const struct th_report_options *options) {
    bool is_by_line = options->by == BY_LINE || (options->annotate && options->by == BY_FUNCTION);
    if (!result->why ||
        (result->profile && view->medium != IN_CSV && options->by != BY_FUNCTION && !is_by_line))
        return th_view_profile(view, result, options);
    struct viewer viewer = {view, result, options, .whole = th_split_of(result->counts),
                            .name_width = WIDEST_NAME};
    int status = result->profile ? th_profile_data_open(&viewer.data, result->profile) : 0;
    if (status == 0 && result->profile && is_by_line && view->medium != IN_CSV)
        status = add_by_line(&viewer);
    else if (status == 0)
        add_screen(&viewer);
    if (status == 0 && result->profile && view->medium == IN_CSV) {
        add_csv(&viewer);
        status = th_view_profile(view, result, options);
    }
    th_profile_data_free(&viewer.data);
    return status;
}
