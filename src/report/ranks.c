#include "report/ranks.h"

#include "base/text.h"
#include "report/cell_text.h"

#include <inttypes.h>

enum { FUNCTIONS_SHOWN = 10 };

/* ---- One spread ---- */

/* A rank is a name, so its digits are not grouped. `digits` must last until the cell is put. */
static struct th_cell rank_cell(struct th_number rank, char digits[static 24]) {
    if (!th_is_known(rank))
        return (struct th_cell){0};
    snprintf(digits, 24, "%" PRIu64, th_whole_of(rank));
    return th_numeric_text_cell(digits, rank);
}

struct th_cell th_imbalance_cell(const struct th_spread *spread) {
    return th_share_cell(spread ? spread->imbalance : NO_NUMBER);
}

static void put_part(struct th_table *table, struct th_column column, const char *heading,
                     const char *subheading, struct th_cell cell) {
    column.heading = heading;
    column.subheading = subheading;
    th_put(table, &column, cell);
}

static struct th_number above_mean(struct th_number amount, const struct th_spread *spread) {
    return spread && th_is_known(amount) && th_is_known(spread->mean)
               ? th_number(roundl(MAX(th_exact_of(amount) - th_exact_of(spread->mean), 0)))
               : NO_NUMBER;
}

/* Where all ranks had the same, none had the least or the most. */
static void put_for_people(struct th_table *table, const struct th_figure *figure,
                           const struct th_spread *spread, struct th_column like) {
    bool varies = th_exact_of(spread->min) < th_exact_of(spread->max);
    char digits[24];
    struct th_column lost = like;
    lost.shown &= IN_PAGE;
    like.is_order = false;
    put_part(table, lost, "lost", "max - mean",
             th_cell_like(figure, above_mean(spread->max, spread)));
    put_part(table, like, "sum", NULL, th_cell_like(figure, spread->sum));
    put_part(table, like, "min", NULL, th_cell_like(figure, spread->min));
    put_part(table, like, "least", "rank",
             rank_cell(varies ? spread->min_rank : NO_NUMBER, digits));
    put_part(table, like, "mean", NULL, th_cell_like(figure, spread->mean));
    put_part(table, like, "max", NULL, th_cell_like(figure, spread->max));
    put_part(table, like, "most", "rank", rank_cell(varies ? spread->max_rank : NO_NUMBER, digits));
    put_part(table, like, "imbalance", NULL, th_imbalance_cell(spread));
}

/* A line's rank is its sample, so a line that has one is a row of its own. */
static void put_line(struct th_table *table, struct th_column column, const char *part,
                     struct th_number rank, struct th_cell cell) {
    char suffix[64];
    snprintf(suffix, sizeof suffix, "%s-%s", column.csv_suffix ?: "", part);
    column.csv_suffix = suffix;
    struct th_row row = table->rows.at[table->rows.count - 1], of_rank = row;
    of_rank.csv_sample = rank;
    if (th_is_known(rank))
        th_table_row(table, &of_rank);
    th_put(table, &column, cell);
    if (th_is_known(rank))
        th_table_row(table, &row);
}

static void put_for_csv(struct th_table *table, const struct th_figure *figure,
                        const struct th_spread *spread, struct th_column like) {
    struct th_cell imbalance = th_cell_like(figure, spread->imbalance);
    imbalance.unit = NULL;
    put_line(table, like, "sum", NO_NUMBER, th_cell_like(figure, spread->sum));
    put_line(table, like, "min", spread->min_rank, th_cell_like(figure, spread->min));
    put_line(table, like, "mean", NO_NUMBER, th_cell_like(figure, spread->mean));
    put_line(table, like, "max", spread->max_rank, th_cell_like(figure, spread->max));
    put_line(table, like, "imbalance", NO_NUMBER, imbalance);
}

void th_put_spread(struct th_table *table, const struct th_figure *figure,
                   const struct th_spread *spread, const struct th_column *like) {
    if (!table || !table->is_row_shown || !th_view_shows(table->view, like->shown))
        return;
    bool is_csv = table->view->medium == IN_CSV;
    if (spread)
        (is_csv ? put_for_csv : put_for_people)(table, figure, spread, *like);
    else if (!is_csv && figure && !th_is_known(figure->value))
        th_put(table, COLUMN("sum", like->shown, .group = like->group), th_figure_cell(figure));
}

/* ---- The job ---- */

static void view_job(struct th_view *view, const struct th_result *result) {
    const struct th_job *job = result->job ?: &(struct th_job){0};
    const struct th_job_ranks *ranks = result->ranks ?: &(struct th_job_ranks){0};
    enum th_media shown = result->ranks ? IN_PAGE | IN_CSV : IN_CSV;
    struct th_table *table = th_with_form(th_view_table(view, shown, "The job"), FORM_FACTS);
    th_table_row(table, ROW(shown, .csv_section = "job", .csv_name = job->id));
    th_put(table, COLUMN("rank", IN_CSV), th_amount_cell(job->rank, NULL));
    th_put(table, COLUMN("ranks merged", shown, .csv_event = "ranks"),
           th_amount_cell(result->ranks ? th_whole(ranks->count) : NO_NUMBER, NULL));
    th_put(table, COLUMN("job size", shown, .csv_event = "size"), th_amount_cell(job->size, NULL));
    th_put(table, COLUMN("hosts", IN_PAGE), th_amount_cell(ranks->hosts, NULL));
    th_put(table, COLUMN("slowest", IN_CSV),
           th_amount_cell(ranks->slowest ? th_whole(ranks->slowest->rank) : NO_NUMBER, NULL));
}

/* A figure's note is about its merged value, so it is not repeated here. */
static void view_totals(struct th_view *view, const struct th_result *result) {
    struct th_table *table = th_view_table(view, IN_DETAIL | IN_CSV, "Totals over ranks");
    FOR_EACH (spread, result->ranks->counts) {
        const struct th_figure *figure = TH_FIND(result->counts, spread->name);
        th_table_row(table,
                     ROW(EVERYWHERE, .csv_section = "total-ranks", .csv_event = spread->name));
        th_put(table, COLUMN("event, by rank", FOR_PEOPLE), th_text_cell(spread->name));
        th_put_spread(table, figure, spread, COLUMN(NULL, EVERYWHERE));
        th_put(table, COLUMN("source", FOR_PEOPLE), th_with_note(th_source_cell(figure), NULL));
    }
}

/* `merged` is the same time over all ranks, which may be unavailable though this rank's is known.
 */
static struct th_cell time_cell(const struct th_figure *merged, struct th_number time_ns,
                                const struct th_view *view) {
    if (view->medium == IN_CSV)
        return th_with_note(th_cell_like(merged, time_ns), merged ? merged->reason : NULL);
    return merged && th_is_known(merged->value) ? th_cell_like(merged, time_ns)
                                                : th_amount_cell(time_ns, "ns");
}

static void view_each(struct th_view *view, const struct th_result *result) {
    const struct th_region *total = result->regions_total;
    const struct th_figure *wall = TH_FIND(result->counts, "wall-time");
    const struct th_figure *in_regions = total ? TH_FIND(total->counts, "wall-time") : NULL;
    const struct th_slowest_rank *slowest = result->ranks->slowest;
    bool is_by_regions = slowest && th_same_text(slowest->by, "regions");
    struct th_table *table = th_view_table(view, IN_PAGE | IN_CSV, "Each rank");
    FOR_EACH (one, result->ranks->each) {
        char digits[24];
        bool has_failed = th_whole_of(one->exit_status) > 0;
        struct th_cell status = th_amount_cell(one->exit_status, NULL);
        status.tone = has_failed ? TONE_WORSE : TONE_PLAIN;
        if (!th_table_row(table,
                          ROW(EVERYWHERE, .csv_section = "rank", .csv_name = one->host,
                              .csv_sample = th_whole(one->rank),
                              .is_pinned = has_failed || (slowest && slowest->rank == one->rank))))
            return;
        th_put(table, COLUMN("rank", FOR_PEOPLE), rank_cell(th_whole(one->rank), digits));
        th_put(table, COLUMN("host", FOR_PEOPLE), th_text_cell(one->host));
        th_put(table,
               COLUMN("lost", IN_PAGE, .subheading = "above the mean", .is_key = true,
                      .is_order = true),
               time_cell(is_by_regions ? in_regions : wall,
                         above_mean(is_by_regions ? one->regions_ns : one->wall_ns,
                                    slowest ? slowest->time_ns : NULL),
                         view));
        th_put(table, COLUMN("wall-time", EVERYWHERE, .csv_event = "wall_ns"),
               time_cell(wall, one->wall_ns, view));
        th_put(table, COLUMN("in regions", EVERYWHERE, .csv_event = "regions_ns"),
               time_cell(in_regions, one->regions_ns, view));
        th_put(table, COLUMN("exit status", EVERYWHERE, .csv_event = "exit_status", .is_key = true),
               status);
    }
}

static const char *slowest_in_words(struct th_arena *arena, const struct th_slowest_rank *slowest) {
    const struct th_spread *time = slowest->time_ns ?: &(struct th_spread){0};
    const char *host = slowest->host ?: "";
    return th_format(arena, "The slowest is rank %" PRIu64 "%s%s, with %s %s against a mean of %s.",
                     slowest->rank, *host ? " on " : "", host, th_amount_text(time->max, "ns").text,
                     th_same_text(slowest->by, "regions") ? "in regions" : "of wall-time",
                     th_amount_text(time->mean, "ns").text);
}

/* In brief, only counts and regions have an imbalance. */
static void view_slowest(struct th_view *view, enum th_media shown,
                         const struct th_result *result) {
    const struct th_job_ranks *ranks = result->ranks;
    const char *slowest = ranks->slowest ? slowest_in_words(&view->arena, ranks->slowest) : "";
    if (view->medium != IN_BRIEF || ranks->counts.count + result->regions.count > 0)
        th_view_note(view, shown, NULL, "%s%sImbalance is how far the maximum is above the mean.",
                     slowest, *slowest ? " " : "");
    else if (*slowest)
        th_view_note(view, shown, NULL, "%s", slowest);
}

static void view_functions(struct th_view *view, enum th_media shown,
                           const struct th_profile *profile) {
    struct th_table *table = th_view_table(view, shown, "Functions over ranks");
    size_t most = view->medium == IN_PAGE ? SIZE_MAX : FUNCTIONS_SHOWN;
    for (size_t i = 0; profile && i < MIN(profile->functions.count, most); i++) {
        const struct th_profile_function *function = &profile->functions.at[i];
        if (!function->ranks || !function->ranks->samples)
            continue;
        th_table_row(table, ROW(shown));
        th_put(table,
               COLUMN("function", shown, .subheading = "samples by rank", .has_symbols = true),
               th_text_cell(function->name));
        th_put_spread(table, &(struct th_figure){.source = profile->source},
                      function->ranks->samples, COLUMN(NULL, shown, .is_order = true));
    }
}

void th_view_ranks(struct th_view *view, const struct th_result *result) {
    if (result->ranks) {
        th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Ranks");
        view_slowest(view, IN_PAGE, result);
    }
    view_job(view, result);
    if (!result->ranks)
        return;
    view_totals(view, result);
    view_functions(view, IN_PAGE, result->profile);
    th_view_chart(view, CHART_RANKS, result->ranks);
    view_each(view, result);
}

void th_view_rank_findings(struct th_view *view, const struct th_result *result) {
    if (!result->ranks)
        return;
    view_functions(view, IN_VERBOSE, result->profile);
    view_slowest(view, IN_TEXT, result);
}
