/* Each table is a walk over the survey's rows. A class of sizes, a thread and the command itself
 * are shown as regions with fewer fields. */
#include "report/regions.h"

#include "base/text.h"
#include "report/cell_text.h"
#include "report/counts.h"
#include "report/ranks.h"
#include "report/region_survey.h"
#include "report/roofline.h"
#include "result/result.h"

#include <inttypes.h>
#include <string.h>

#define TIMES "Time"
#define HISTOGRAMS "Calls by time"
#define INCLUSIVE "Inclusive counts"
#define EXCLUSIVE "Exclusive counts"

/* ---- Which events are shown ---- */

/* Whether it is only work that the program declared, and that the user did not ask to count. */
static bool is_only_declared(const struct th_survey *survey, const struct th_region_event *event) {
    return event && !event->is_counted && !TH_FIND(survey->result->counts, event->name);
}

/* Whether the brief table has a column for the event. A rate of flops says more than the work. */
static bool is_in_brief(const struct th_survey *survey, const struct th_region_event *event) {
    if (!event || event->reason)
        return false;
    if (strcmp(event->name, "ticks") == 0)
        return survey->asks_for_ticks;
    return !(survey->has_gflops && is_only_declared(survey, event));
}

/* ---- The cells of a row ---- */

static const struct th_figure *time_in(struct th_figures figures) {
    return TH_FIND(figures, "wall-time");
}

/* A partial count gets a section of its own in CSV, so that nobody takes it for the whole. */
static void put_figure(struct th_table *table, struct th_column *column,
                       const struct th_figure *figure) {
    th_put(table, column, th_figure_cell(figure));
    if (!figure || !th_is_present(figure->partial))
        return;
    column->shown &= IN_CSV;
    column->csv_suffix = column->csv_suffix ? "-exclusive-partial" : "-partial";
    th_put(table, column, th_with_note(th_cell_like(figure, figure->partial), figure->reason));
}

static void put_share(const struct th_survey *survey, struct th_table *table,
                      const struct th_region *region) {
    const struct th_figure *time = time_in(region->counts);
    bool is_of_command = survey->whole_ns > 0;
    bool is_size = th_is_present(region->to); /* its only share is inclusive */
    if (is_of_command && time && th_is_known(time->value))
        th_put(table, COLUMN("share", IN_BRIEF, .subheading = "of command"),
               th_share_cell(th_real(th_real_of(time->value) / survey->whole_ns)));
    th_put(table,
           COLUMN(table->view->medium == IN_PAGE ? "inclusive share" : "share",
                  is_of_command ? IN_DETAIL : FOR_PEOPLE, .group = TIMES),
           th_share_cell(is_size ? region->share : region->inclusive_share));
    th_put(table, COLUMN("share", IN_CSV, .csv_event = "inclusive_share"),
           th_share_cell(region->inclusive_share));
}

/* `own` is the media for what a total or a class of sizes does not have in CSV. */
static void put_times(const struct th_survey *survey, struct th_table *table,
                      const struct th_region *region, enum th_media own) {
    const struct th_figure *time = time_in(region->counts);
    const struct th_region_event *event = th_survey_event(survey, "wall-time");
    enum th_media if_nested = event && event->is_nested ? own : own & ~IN_BRIEF;
    uint64_t threads = survey->has_threads ? th_region_thread_count(region) : 0;
    th_put(table, COLUMN("threads", FOR_PEOPLE, .group = TIMES),
           th_amount_cell(threads ? th_whole(threads) : NO_NUMBER, NULL));
    th_put(table, COLUMN("calls", EVERYWHERE, .group = TIMES), th_amount_cell(region->calls, NULL));
    th_put(table, COLUMN("open", IN_CSV), th_amount_cell(region->open, NULL));
    th_put(table,
           COLUMN(table->view->medium == IN_BRIEF ? "time" : "inclusive", EVERYWHERE,
                  .group = TIMES, .csv_event = "wall-time"),
           th_figure_cell(time));
    th_put(table, COLUMN("spread", FOR_PEOPLE, .group = TIMES, .drop = DROP_FIRST),
           th_run_spread(time, TH_FIND(region->statistics, "wall-time")));
    put_share(survey, table, region);
    th_put(table,
           COLUMN("exclusive", if_nested, .group = TIMES, .csv_event = "wall-time",
                  .csv_suffix = "-exclusive", .drop = DROP_SECOND),
           th_figure_cell(time_in(region->exclusive)));
    th_put(table,
           COLUMN(table->view->medium == IN_PAGE ? "exclusive share" : "share",
                  th_is_present(region->to) ? IN_CSV : IN_DETAIL | IN_CSV, .group = TIMES,
                  .csv_event = "share"),
           th_share_cell(region->share));
    th_put(table, COLUMN("imbalance", IN_BRIEF, .drop = DROP_LAST),
           th_imbalance_cell(region->ranks ? TH_FIND(region->ranks->counts, "wall-time") : NULL));
}

static void put_call_times(struct th_table *table, const struct th_region *region,
                           enum th_media own) {
    const struct th_call_times *times = region->call_ns ?: &(struct th_call_times){0};
    const struct th_figure *time = time_in(region->counts) ?: &(struct th_figure){.unit = "ns"};
    const struct {
        const char *name;
        struct th_number ns;
        enum th_media shown;
    } parts[] = {{"min", times->min, IN_DETAIL | IN_CSV},
                 {"p50", times->p50, EVERYWHERE},
                 {"p90", times->p90, IN_CSV},
                 {"p99", times->p99, IN_DETAIL | IN_CSV},
                 {"max", times->max, IN_DETAIL | IN_CSV}};
    for (size_t i = 0; i < LENGTH(parts); i++)
        th_put(table,
               COLUMN(parts[i].name, parts[i].shown & own, .subheading = "per call", .group = TIMES,
                      .csv_suffix = "-call", .drop = DROP_FIRST),
               th_cell_like(time, parts[i].ns));
    const struct th_call_histogram *histogram = region->call_histogram;
    if (!histogram || histogram->edges_ns.count == 0)
        return;
    th_put(table, COLUMN("shortest", IN_DETAIL, .group = HISTOGRAMS),
           th_cell_like(time, histogram->edges_ns.at[0]));
    th_put(table,
           COLUMN("calls by time", IN_DETAIL, .subheading = "log scale", .group = HISTOGRAMS),
           th_histogram_cell(&histogram->calls));
    th_put(table, COLUMN("longest", IN_DETAIL, .group = HISTOGRAMS),
           th_cell_like(time, histogram->edges_ns.at[histogram->edges_ns.count - 1]));
}

/* In text, ticks alone are not worth a table. */
static void put_counts(const struct th_survey *survey, struct th_table *table,
                       const struct th_region *region) {
    FOR_EACH (figure, region->counts) {
        const struct th_region_event *event = th_survey_event(survey, figure->name);
        bool is_dull = survey->events.count <= 2 && !survey->asks_for_ticks &&
                       strcmp(figure->name, "ticks") == 0;
        enum th_media shown = IN_PAGE | IN_CSV | (is_dull ? 0 : IN_VERBOSE) |
                              (is_in_brief(survey, event) ? IN_BRIEF : 0);
        if (strcmp(figure->name, "wall-time") != 0)
            put_figure(table,
                       COLUMN(figure->name, shown, .group = INCLUSIVE,
                              .drop = is_only_declared(survey, event) ? DROP_FIRST : DROP_NEVER),
                       figure);
    }
}

/* These say the most, and so are in the brief table. */
static bool is_key_metric(const struct th_figure *metric) {
    return strcmp(metric->name, "ipc") == 0 || strcmp(metric->name, "gflops") == 0 ||
           th_same_text(metric->unit, "%");
}

static void put_metrics(struct th_table *table, const struct th_region *region) {
    FOR_EACH (metric, region->metrics) {
        enum th_media shown = th_is_peak_metric(metric->name) ? IN_CSV
                              : is_key_metric(metric)         ? EVERYWHERE
                                                              : IN_DETAIL | IN_CSV;
        struct th_cell cell = th_figure_cell(metric);
        if (table->view->medium == IN_BRIEF && strcmp(metric->name, "gflops") == 0)
            cell.unit = NULL; /* the heading says it */
        th_put(table, COLUMN(metric->name, shown, .group = INCLUSIVE, .drop = DROP_LAST), cell);
    }
}

static bool has_own_column(const struct th_region_event *event) {
    return event && event->is_nested && event->is_counted && strcmp(event->name, "ticks") != 0 &&
           strcmp(event->name, "wall-time") != 0;
}

/* In text an exclusive count is shown only if it was measured, and says something new. */
static void put_exclusive_counts(const struct th_survey *survey, struct th_table *table,
                                 const struct th_region *region, enum th_media own) {
    FOR_EACH (figure, region->exclusive) {
        bool is_news = has_own_column(th_survey_event(survey, figure->name));
        enum th_media shown = own & (IN_PAGE | IN_CSV | (is_news ? IN_VERBOSE : 0));
        if (strcmp(figure->name, "wall-time") != 0)
            put_figure(table,
                       COLUMN(figure->name, shown, .group = EXCLUSIVE, .csv_suffix = "-exclusive"),
                       figure);
    }
}

static void put_figures(const struct th_survey *survey, struct th_table *table,
                        const struct th_region *region) {
    bool is_plain = region != survey->result->regions_total && !th_is_present(region->to);
    enum th_media own = is_plain ? EVERYWHERE : FOR_PEOPLE;
    put_times(survey, table, region, own);
    put_call_times(table, region, own);
    put_counts(survey, table, region);
    put_metrics(table, region);
    if (table->view->medium == IN_BRIEF)
        th_put_against_peak(table, region);
    else
        put_exclusive_counts(survey, table, region, own);
}

/* On the page, a region that has no flops gets a row from 1% of the time up, to say so. */
static void put_roofline(const struct th_survey *survey, struct th_table *table,
                         const struct th_region *region) {
    const struct th_figure *gflops = TH_FIND(region->metrics, "gflops");
    bool is_region = region != survey->result->regions_total && !th_is_present(region->to);
    bool has_row =
        gflops || (is_region && (!th_is_known(region->share) || th_real_of(region->share) >= 0.01));
    struct th_figure intensity = th_intensity_of(region);
    if (has_row && is_region && table->view->medium == IN_PAGE)
        th_table_remark(table, th_roofline_gap(&table->view->arena, region, survey->result->peak));
    th_put(table, COLUMN("share", IN_PAGE, .subheading = "of time"),
           th_share_cell(has_row ? region->inclusive_share : NO_NUMBER));
    th_put(table, COLUMN("gflops", IN_PAGE),
           gflops ? th_figure_cell(gflops)
                  : th_amount_cell(has_row ? NULL_NUMBER : NO_NUMBER, NULL));
    th_put(table, COLUMN("flops-per-byte", IN_PAGE), th_figure_cell(has_row ? &intensity : NULL));
    th_put_against_peak(table, region);
}

static void put_spreads_of(const struct th_survey *survey, struct th_table *table,
                           struct th_figures figures, struct th_spreads spreads, bool is_exclusive,
                           enum th_media shown) {
    FOR_EACH (figure, figures) {
        const struct th_region_event *event = th_survey_event(survey, figure->name);
        bool is_news = is_exclusive
                           ? event && event->is_nested && strcmp(figure->name, "wall-time") == 0
                           : strcmp(figure->name, "ticks") != 0;
        char group[128];
        snprintf(group, sizeof group, "%s%s by rank", is_exclusive ? "exclusive " : "",
                 figure->name);
        th_put_spread(table, figure, TH_FIND(spreads, figure->name),
                      COLUMN(NULL, is_news ? shown : shown & ~IN_VERBOSE, .group = group,
                             .csv_event = figure->name,
                             .csv_suffix = is_exclusive ? "-exclusive-ranks" : "-ranks",
                             .is_order = true));
    }
}

static void put_spreads(const struct th_survey *survey, struct th_table *table,
                        const struct th_region *region) {
    const struct th_row_ranks *ranks = region->ranks;
    if (!ranks)
        return;
    th_put(table, COLUMN("ranks", IN_CSV, .csv_suffix = "-ranks"),
           th_amount_cell(th_whole(ranks->count), NULL));
    th_put_spread(table, NULL, ranks->calls,
                  COLUMN(NULL, IN_CSV, .csv_event = "calls", .csv_suffix = "-ranks"));
    put_spreads_of(survey, table, region->counts, ranks->counts, false, EVERYWHERE);
    put_spreads_of(survey, table, region->exclusive, ranks->exclusive, true,
                   region == survey->result->regions_total ? FOR_PEOPLE : EVERYWHERE);
}

/* ---- Rows ---- */

typedef void cell_putter(const struct th_survey *survey, struct th_table *table,
                         const struct th_region *region);

static void add_row(const struct th_survey *survey, struct th_table *table,
                    const struct th_row *row, const char *name, const struct th_region *region,
                    cell_putter *put) {
    if (!th_table_row(table, row))
        return;
    uint64_t all = survey->result->ranks ? survey->result->ranks->count : 0;
    if (region->ranks && region->ranks->count > 0 && region->ranks->count < all)
        name = th_format(&table->view->arena, "%s (%" PRIu64 " of %" PRIu64 " ranks)", name,
                         region->ranks->count, all);
    bool are_routines = survey->routines == survey->result->regions.count;
    th_put(table, COLUMN(are_routines ? "routine" : "region", FOR_PEOPLE),
           th_with_note(th_text_cell(name),
                        th_whole_of(region->open) > 0
                            ? "had not ended: has its time so far, and its other counts up to its "
                              "thread's last probe"
                            : NULL));
    put(survey, table, region);
}

struct th_label th_size_text(const struct th_region *size) {
    uint64_t from = th_whole_of(size->from), to = th_whole_of(size->to);
    struct th_label name = {"no work"};
    if (to > 0)
        snprintf(name.text, sizeof name.text, "size %.32s%s%.32s", th_whole_text(from).text,
                 from == to ? "" : "-", from == to ? "" : th_whole_text(to).text);
    return name;
}

static void add_sizes(const struct th_survey *survey, struct th_table *table, struct th_tree_row of,
                      cell_putter *put) {
    FOR_EACH (size, of.region->sizes) {
        add_row(survey, table,
                ROW(IN_DETAIL | IN_CSV, ROW_PART, of.depth + 1, .csv_section = "region-size",
                    .csv_name = of.region->name, .csv_sample = size->from),
                th_size_text(size).text, size, put);
    }
}

static void add_threads(const struct th_survey *survey, struct th_table *table,
                        struct th_tree_row of) {
    enum th_media shown = th_region_thread_count(of.region) > 1 ? IN_PAGE | IN_CSV : IN_CSV;
    FOR_EACH (thread, of.region->threads) {
        char name[96] = "";
        if (th_view_shows(table->view, shown & IN_PAGE) && th_is_known(thread->merged))
            snprintf(name, sizeof name, "%" PRIu64 " threads", th_whole_of(thread->merged));
        else if (th_view_shows(table->view, shown & IN_PAGE))
            snprintf(name, sizeof name, "thread %" PRIu64 " %s", th_whole_of(thread->tid),
                     thread->name ?: "");
        add_row(survey, table,
                ROW(shown, ROW_PART, of.depth + 1, .csv_section = "thread",
                    .csv_name = of.region->name, .csv_thread = thread->tid),
                name,
                &(struct th_region){.calls = thread->calls,
                                    .open = thread->open,
                                    .counts = thread->counts,
                                    .exclusive = thread->exclusive},
                put_figures);
    }
}

static void add_statistics(struct th_table *table, const struct th_region *region) {
    FOR_EACH (statistics, region->statistics)
        if (th_table_row(table, ROW(IN_CSV, .csv_section = "region", .csv_name = region->name,
                                    .csv_event = statistics->name)))
            th_put_statistics(table, TH_FIND(region->counts, statistics->name), statistics);
}

/* A table with a row for each region, and for their total. */
static struct th_table *add_table(const struct th_survey *survey, struct th_view *view,
                                  enum th_media shown, const char *name, cell_putter *put) {
    struct th_table *table = th_view_table(view, shown, name);
    if (!table)
        return NULL;
    FOR_EACH (row, survey->rows) {
        const struct th_region *region = row->region;
        add_row(survey, table,
                ROW(shown, .depth = row->depth, .csv_section = "region", .csv_name = region->name),
                region->name, region, put);
        if (put != put_spreads)
            add_sizes(survey, table, *row, put);
        if (put == put_figures) {
            add_threads(survey, table, *row);
            add_statistics(table, region);
        }
    }
    if (survey->result->regions_total)
        add_row(survey, table, ROW(shown, ROW_TOTAL, .csv_section = "regions-total"), "total",
                survey->result->regions_total, put);
    return table;
}

static bool has_column(const struct th_table *table, const char *heading) {
    FOR_EACH (column, table->columns)
        if (th_same_text(column->heading, heading) && th_same_text(column->group, INCLUSIVE))
            return true;
    return false;
}

/* Adds a row for the figures that have a column, and gives the others. */
static struct th_figures add_command(struct th_survey *survey, struct th_table *table) {
    const struct th_result *result = survey->result;
    struct th_region whole = {.statistics = result->statistics};
    struct th_figures rest = {0};
    FOR_EACH (count, result->counts)
        if (count == time_in(result->counts) || has_column(table, count->name))
            TH_APPEND(&survey->arena, whole.counts, *count);
        else if (strcmp(count->name, "ticks") != 0 || survey->asks_for_ticks)
            TH_APPEND(&survey->arena, rest, *count);
    FOR_EACH (metric, result->metrics)
        if (has_column(table, metric->name))
            TH_APPEND(&survey->arena, whole.metrics, *metric);
        else
            TH_APPEND(&survey->arena, rest, *metric);
    if (whole.counts.count > 0)
        add_row(survey, table, ROW(IN_BRIEF, ROW_TOTAL), "whole command", &whole, put_figures);
    return rest;
}

/* ---- Notes ---- */

static void put_costs(struct th_figures costs, bool *has_left_out, FILE *stream) {
    const char *joint = "";
    FOR_EACH (cost, costs) {
        /* The translator leaves the probes out, though a result of an earlier release has them. */
        if (th_origin_is_translator(cost->source) && !(th_real_of(cost->value) > 0)) {
            *has_left_out = true;
            continue;
        }
        bool is_named = strcmp(cost->name, "wall-time") != 0;
        fprintf(stream, "%s%s%s%s", joint, th_amount_text(cost->value, cost->unit).text,
                is_named ? " " : "", is_named ? cost->name : "");
        joint = ", ";
    }
}

static void put_probe_cost(const void *subject, FILE *stream) {
    const struct th_overhead *cost = subject;
    bool has_left_out = false;
    fputs("The figures include the probes: ", stream);
    put_costs(cost->counts, &has_left_out, stream);
    fputs(" a call, of which ", stream);
    put_costs(cost->inside, &(bool){0}, stream);
    fputs(" in the region itself.", stream);
    if (has_left_out)
        fputs(" Translated and modelled counts leave them out, but for the calls to them.", stream);
}

/* Whether the probes take over 1% of the time of a region, or of the one around it. */
static bool probes_matter(const struct th_result *result) {
    double pair_ns = th_real_in(result->probe_cost->counts, "wall-time");
    FOR_EACH (region, result->regions)
        if (100 * pair_ns * th_real_of(region->calls) > th_real_in(region->counts, "wall-time"))
            return true;
    return false;
}

static void add_probe_cost(const struct th_survey *survey, struct th_view *view,
                           struct th_table *table) {
    const struct th_overhead *cost = survey->result->probe_cost;
    if (!cost)
        return;
    add_row(survey, table, ROW(IN_CSV, .csv_section = "probe-cost"), NULL,
            &(struct th_region){.counts = cost->counts}, put_figures);
    if (survey->rows.count > 0)
        th_view_note(view, probes_matter(survey->result) ? FOR_PEOPLE : IN_DETAIL, NULL, "%s%s",
                     th_printed(&view->arena, put_probe_cost, cost),
                     survey->routines ? " A routine's wrapper costs nearly as much again." : "");
}

/* In brief, what has no column is said in words. */
static void add_brief_notes(struct th_survey *survey, struct th_table *table) {
    if (!table || table->view->medium != IN_BRIEF)
        return;
    struct th_figures rest = add_command(survey, table), missing = {0};
    th_view_figures_in_words(table->view, "whole command", rest);
    FOR_EACH (event, survey->events) {
        const struct th_figure *whole = TH_FIND(rest, event->name);
        if (event->reason && !(whole && th_same_text(whole->reason, event->reason)))
            TH_APPEND(&survey->arena, missing,
                      {event->name, .reason = event->reason, .value = NULL_NUMBER,
                       .source = ORIGIN_UNAVAILABLE});
    }
    th_view_figures_in_words(table->view, "in regions", missing);
}

/* ---- The whole ---- */

static void add_tables(struct th_survey *survey, struct th_view *view) {
    const struct th_result *result = survey->result;
    struct th_table *table =
        add_table(survey, view, survey->rows.count ? EVERYWHERE : IN_CSV, "Regions", put_figures);
    if (th_is_present(survey->outside_blas.value))
        add_row(survey, table, ROW(EVERYWHERE, ROW_TOTAL, .csv_section = "outside-blas"),
                "outside BLAS", &(struct th_region){.counts = {&survey->outside_blas, .count = 1}},
                put_figures);
    add_brief_notes(survey, table);
    if (result->ranks && result->regions.count > 0)
        th_view_mark(view, IN_PAGE, BLOCK_HEADING, "Over the ranks");
    if (result->ranks)
        add_table(survey, view, IN_DETAIL | IN_CSV, "Regions over ranks", put_spreads);
    if (survey->has_percent)
        add_table(survey, view, IN_VERBOSE, "Roofline", put_roofline);
    if (survey->rows.count > 0 && view->medium != IN_PAGE)
        th_view_peak(view, result->peak, survey->has_verdict);
    add_probe_cost(survey, view, table);
    if (survey->routines > 0)
        th_view_note(view, IN_DETAIL, NULL,
                     "A call's size is the geometric mean of its m, n and k or nrhs.");
    bool has_flops = survey->has_gflops || survey->routines > 0 || th_survey_event(survey, "flops");
    if (has_flops && view->medium == IN_PAGE) {
        th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Roofline");
        th_view_chart(view, CHART_ROOFLINE, result);
        add_table(survey, view, IN_PAGE, "Roofline", put_roofline);
        th_view_peak(view, result->peak, survey->has_verdict);
    }
}

void th_view_regions(struct th_view *view, const struct th_result *result) {
    if (!result->regions.at)
        return;
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Regions");
    if (result->regions.count == 0)
        th_view_note(view, FOR_PEOPLE, NULL, "No region has run.");
    struct th_survey survey;
    th_survey_open(&survey, result);
    add_tables(&survey, view);
    th_survey_close(&survey);
}
