#include "report/counts.h"

#include "base/text.h"
#include "report/ranks.h"

static bool varies(const struct th_statistics *statistics) {
    return th_exact_of(statistics->min) < th_exact_of(statistics->max);
}

struct th_cell th_run_spread(const struct th_figure *figure,
                             const struct th_statistics *statistics) {
    if (!statistics || statistics->runs < 2)
        return (struct th_cell){0};
    if (!varies(statistics))
        return th_numeric_text_cell("none", th_whole(0));
    if (!figure || !th_is_known(figure->value) || !th_is_known(statistics->mad))
        return (struct th_cell){0};
    double median = th_real_of(figure->value);
    return th_amount_cell(th_real(median > 0 ? 100 * th_real_of(statistics->mad) / median : 0),
                          "%");
}

void th_put_statistics(struct th_table *table, const struct th_figure *figure,
                       const struct th_statistics *statistics) {
    if (!statistics)
        return;
    enum th_media range = varies(statistics) ? EVERYWHERE : IN_CSV | IN_PAGE;
    const char *const group = "Distribution";
    bool has_outliers = th_whole_of(statistics->outliers) > 0;
    th_put(table, COLUMN("spread", FOR_PEOPLE), th_run_spread(figure, statistics));
    th_put(table, COLUMN("min", range, .group = group, .csv_suffix = "-min", .is_compact = true),
           th_cell_like(figure, statistics->min));
    th_put(table, COLUMN("q1", IN_CSV, .csv_suffix = "-q1"), th_cell_like(figure, statistics->q1));
    th_put(table, COLUMN("histogram", IN_DETAIL, .group = group),
           th_histogram_cell(&statistics->histogram));
    th_put(table, COLUMN("q3", IN_CSV, .csv_suffix = "-q3"), th_cell_like(figure, statistics->q3));
    th_put(table, COLUMN("max", range, .group = group, .csv_suffix = "-max", .is_compact = true),
           th_cell_like(figure, statistics->max));
    th_put(table, COLUMN("mad", IN_CSV, .csv_suffix = "-mad"),
           th_cell_like(figure, statistics->mad));
    th_put(table, COLUMN("runs", IN_DETAIL | IN_CSV, .csv_suffix = "-runs"),
           th_amount_cell(th_whole(statistics->runs), NULL));
    th_put(table,
           COLUMN("outliers", has_outliers ? IN_DETAIL | IN_CSV : IN_CSV, .group = group,
                  .csv_suffix = "-outliers"),
           th_amount_cell(statistics->outliers, NULL));
}

void th_put_partial(struct th_table *table, const struct th_figure *figure, const char *event) {
    th_put(table, COLUMN(event, IN_CSV, .csv_suffix = "-partial"),
           th_with_note(th_cell_like(figure, figure->partial), figure->reason));
}

void th_view_partial_counts(struct th_view *view, struct th_figures counts) {
    struct th_table *table = th_view_table(view, FOR_PEOPLE, "Partial counts");
    FOR_EACH (figure, counts) {
        if (!th_is_present(figure->partial) || !th_table_row(table, ROW(FOR_PEOPLE)))
            continue;
        th_put(table, COLUMN("partial count", FOR_PEOPLE),
               th_text_cell(th_format(&view->arena, "partial %s", figure->name)));
        th_put(table, COLUMN("value", FOR_PEOPLE), th_amount_cell(figure->partial, figure->unit));
        th_put(table, COLUMN("covers", FOR_PEOPLE),
               th_with_note(th_text_cell("only what was translated"), figure->reason));
    }
}

void th_view_figures_in_words(struct th_view *view, const char *label, struct th_figures figures) {
    struct th_table *table = th_with_form(th_view_table(view, IN_TEXT, label), FORM_WORDS);
    bool is_done[ORIGIN_UNAVAILABLE + 1] = {0};
    FOR_EACH (first, figures) {
        for (struct th_figure *figure = first;
             !is_done[first->source] && figure < figures.at + figures.count; figure++)
            if (figure->source == first->source && th_table_row(table, ROW(IN_TEXT)))
                th_put(table, COLUMN(figure->name, IN_TEXT), th_figure_cell(figure));
        is_done[first->source] = true;
    }
}

static const char *meaning_of(const char *name) {
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        if (th_same_text(metric->name, name))
            return metric->meaning;
    return NULL;
}

static void add_figure(struct th_table *table, const struct th_figure *figure,
                       const struct th_statistics *statistics, const struct th_spread *spread,
                       const char *meaning) {
    th_table_row(table, ROW(EVERYWHERE, .csv_section = "total", .csv_event = figure->name));
    th_put(table, COLUMN("event", FOR_PEOPLE), th_text_cell(figure->name));
    th_put(table, COLUMN("value", FOR_PEOPLE, .aligns_units = true),
           th_cell_like(figure, figure->value));
    th_put(table, COLUMN("figure", IN_CSV), th_figure_cell(figure));
    th_put_partial(table, figure, NULL);
    th_put_statistics(table, figure, statistics);
    th_put(table, COLUMN("imbalance", IN_BRIEF), th_imbalance_cell(spread));
    th_put(table, COLUMN("source", FOR_PEOPLE), th_source_cell(figure));
    th_put(table, COLUMN("meaning", FOR_PEOPLE, .drop = DROP_FIRST), th_text_cell(meaning));
}

void th_view_counts(struct th_view *view, const struct th_result *result, enum th_media shown) {
    if (result->counts.count + result->metrics.count == 0)
        return;
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Counts");
    struct th_table *table = th_view_table(view, shown, "Counts");
    th_with_form(table, result->statistics.count > 0 ? FORM_TABLE : FORM_TILES);
    FOR_EACH (figure, result->counts)
        add_figure(table, figure, TH_FIND(result->statistics, figure->name),
                   result->ranks ? TH_FIND(result->ranks->counts, figure->name) : NULL, NULL);
    FOR_EACH (figure, result->metrics)
        add_figure(table, figure, NULL, NULL, meaning_of(figure->name));
    th_view_partial_counts(view, result->counts);
}
