/* One table has every event of every benchmark, and serves all the media. A second has a row for
 * each benchmark. It is the brief form of a sweep, and an overview of many benchmarks elsewhere. */
#include "report/benchmarks.h"

#include "base/text.h"
#include "report/counts.h"
#include "result/benchmarks.h"
#include "result/fields.h"
#include "result/result.h"

#include <inttypes.h>

#define TIME "wall-time"

/* ---- Comparisons ---- */

struct th_label th_ratio_label(struct th_number ratio) {
    return th_is_known(ratio) ? th_amount_text(th_real(th_real_of(ratio)), NULL)
                              : (struct th_label){"inf"};
}

/* NULL if there is none, or it is a single point. */
static const char *interval_text(struct th_arena *arena, const struct th_comparison *comparison) {
    struct th_number low = comparison->low, high = comparison->high;
    bool is_point = th_is_known(low) == th_is_known(high) && th_real_of(low) >= th_real_of(high);
    if (!th_is_present(low) || !th_is_present(high) || is_point)
        return NULL;
    return th_format(arena, "%s to %s", th_ratio_label(low).text, th_ratio_label(high).text);
}

/* Rounded down, so that it never claims 100%. */
static const char *confidence_text(struct th_arena *arena, const struct th_comparison *comparison) {
    double share = MIN(th_real_of(comparison->confidence), 0.9999);
    return th_is_known(comparison->confidence)
               ? th_format(arena, "%.1f%%", floor(1000 * share) / 10)
               : comparison->method;
}

enum th_tone th_verdict_tone(const char *verdict) {
    if (th_same_text(verdict, "slower") || th_same_text(verdict, "more"))
        return TONE_WORSE;
    return th_same_text(verdict, "faster") || th_same_text(verdict, "fewer") ? TONE_BETTER
                                                                             : TONE_PLAIN;
}

/* Only the page has room to say what would settle it. */
struct th_cell th_verdict_cell(const struct th_view *view, const char *verdict) {
    struct th_cell cell = th_text_cell(verdict);
    cell.tone = (uint8_t)th_verdict_tone(verdict);
    if (view->medium == IN_PAGE &&
        th_same_text(verdict, th_verdict_words(VERDICT_TOO_FEW_RUNS, true)))
        cell.note =
            "a verdict takes 5 runs a side, or 2 for a count of work; ask for more with `--runs`";
    return cell;
}

void th_put_comparison(struct th_table *table, const struct th_comparison *comparison,
                       const char *group) {
    static const struct th_comparison none; /* its empty cells keep the columns in their place */
    if (!table || !th_view_shows(table->view, FOR_PEOPLE))
        return;
    comparison = comparison ?: &none;
    struct th_arena *arena = &table->view->arena;
    const char *interval = interval_text(arena, comparison);
    const char *confidence = confidence_text(arena, comparison);
    struct th_label ratio = th_ratio_label(comparison->ratio);
    th_put(table, COLUMN("ratio", FOR_PEOPLE, .group = group, .is_key = true),
           th_numeric_text_cell(th_is_present(comparison->ratio) ? ratio.text : NULL,
                                comparison->ratio));
    th_put(table, COLUMN("interval", IN_DETAIL, .group = group),
           th_numeric_text_cell(interval, comparison->low));
    th_put(table, COLUMN("confidence", IN_DETAIL, .group = group),
           th_numeric_text_cell(confidence, comparison->confidence));
    th_put(table, COLUMN("verdict", FOR_PEOPLE, .group = group, .is_key = true),
           th_verdict_cell(table->view, comparison->verdict));
}

static void put_csv_ratio(struct th_table *table, const char *suffix, struct th_number ratio,
                          const struct th_figure *figure, const char *verdict) {
    struct th_cell cell = th_with_note(th_amount_cell(ratio, NULL), verdict);
    cell.source = (uint8_t)figure->source;
    th_put(table, COLUMN(NULL, IN_CSV, .csv_suffix = suffix), cell);
}

/* ---- Names ---- */

/* A benchmark, or one of its regions. */
struct subject {
    struct th_benchmarks all;
    const struct th_benchmark *benchmark;
    const struct th_region *region; /* or NULL */
    struct th_figures counts, metrics;
    struct th_statistics_list statistics;
    struct th_comparisons comparison;
};

static struct subject subject_of(struct th_benchmarks all, const struct th_benchmark *benchmark,
                                 const struct th_region *region) {
#define SUMMARY(of) (of)->counts, (of)->metrics, (of)->statistics, (of)->comparison
    return region ? (struct subject){all, benchmark, region, SUMMARY(region)}
                  : (struct subject){all, benchmark, NULL, SUMMARY(benchmark)};
}

static const char *numbered_name(struct th_arena *arena, const struct subject *subject) {
    return th_format(arena, "%td: %s", subject->benchmark - subject->all.at + 1,
                     subject->region ? subject->region->name
                                     : th_benchmark_name(arena, subject->benchmark));
}

static const char *csv_section(const struct subject *subject) {
    return subject->region ? "benchmark-region" : "benchmark";
}

static const char *title_of(struct th_arena *arena, const struct subject *subject) {
    const struct th_benchmark *benchmark = subject->benchmark;
    if (subject->region)
        return th_format(arena, "region %s (calls: %s)", subject->region->name,
                         th_amount_text(subject->region->calls, NULL).text);
    uint64_t status = th_whole_of(benchmark->exit_status);
    const char *failure = benchmark->signal ? th_format(arena, " (killed by %s)", benchmark->signal)
                          : status          ? th_format(arena, " (exit status %" PRIu64 ")", status)
                                            : "";
    return th_format(arena, "benchmark %s%s%s", numbered_name(arena, subject),
                     benchmark->function ? ", for one call" : "", failure);
}

/* ---- Each event of each benchmark ---- */

/* The runner lists the events that the user named, and then the wall time. */
static bool was_named(const struct th_benchmark *benchmark, const char *event) {
    const struct th_figure *figure = TH_FIND(benchmark->counts, event);
    const struct th_figure *time = TH_FIND(benchmark->counts, TIME);
    return figure && (!time || figure < time);
}

/* Every benchmark has these, whether or not anyone wants them. */
static enum th_media media_of(const struct th_benchmark *benchmark, const char *event) {
    static const char *const extras[] = {"ticks", "page-faults", "context-switches", "max-rss",
                                         "cpus-used"};
    for (size_t i = 0; i < LENGTH(extras); i++)
        if (th_same_text(event, extras[i]) && !was_named(benchmark, event))
            return IN_DETAIL | IN_CSV;
    return EVERYWHERE;
}

static const struct th_comparison *comparison_of(const struct subject *subject, const char *event) {
    static const struct th_comparison baseline = {.verdict = "baseline"};
    bool is_first = subject->all.count > 1 && subject->benchmark == subject->all.at;
    return is_first && !subject->region && th_same_text(event, TIME)
               ? &baseline
               : TH_FIND(subject->comparison, event);
}

static bool is_of_jvm(const struct th_benchmark *benchmark) {
    return benchmark->runs.count > 0 && benchmark->runs.at[0].jvm.at;
}

/* In brief the extremes make way for the comparison, or for a JVM's run before it has warmed up. */
static void put_runs(struct th_table *table, const struct subject *subject,
                     const struct th_figure *figure) {
    const struct th_statistics *found = TH_FIND(subject->statistics, figure->name);
    if (!found)
        return;
    bool has_first = is_of_jvm(subject->benchmark) && !subject->region;
    if (table->view->medium != IN_BRIEF) {
        th_put_statistics(table, figure, found);
        return;
    }
    if (subject->all.count > 1 || has_first)
        th_put(table, COLUMN("spread", IN_BRIEF), th_run_spread(figure, found));
    else
        th_put_statistics(table, figure, found);
    const struct th_figure *first =
        has_first ? TH_FIND(subject->benchmark->runs.at[0].counts, figure->name) : NULL;
    if (first)
        th_put(table, COLUMN("first run", IN_BRIEF, .is_compact = true),
               th_cell_like(first, first->value));
    th_put(table, COLUMN("runs", IN_BRIEF, .drop = DROP_FIRST),
           th_amount_cell(th_whole(found->runs), NULL));
}

static void add_event(struct th_table *table, const struct subject *subject, const char *name,
                      const struct th_figure *figure) {
    if (!th_table_row(table, ROW(media_of(subject->benchmark, figure->name),
                                 .depth = subject->region ? 2 : 1, .csv_name = name,
                                 .csv_section = csv_section(subject), .csv_event = figure->name)))
        return;
    const struct th_comparison *comparison = comparison_of(subject, figure->name);
    th_put(table, COLUMN("event", FOR_PEOPLE), th_text_cell(figure->name));
    th_put(table, COLUMN("median", FOR_PEOPLE, .aligns_units = true),
           th_cell_like(figure, figure->value));
    th_put(table, COLUMN("figure", IN_CSV), th_figure_cell(figure));
    th_put_partial(table, figure, NULL);
    put_runs(table, subject, figure);
    th_put(table, COLUMN("source", FOR_PEOPLE), th_source_cell(figure));
    th_put_comparison(table, comparison, "Comparison");
    if (!comparison)
        return;
    put_csv_ratio(table, "-ratio", comparison->ratio, figure, comparison->verdict);
    put_csv_ratio(table, "-ratio-low", comparison->low, figure, comparison->verdict);
    put_csv_ratio(table, "-ratio-high", comparison->high, figure, comparison->verdict);
}

static void add_events(struct th_table *table, struct subject subject) {
    struct th_view *view = table->view;
    const char *name = numbered_name(&view->arena, &subject);
    th_table_row(table, ROW(EVERYWHERE, ROW_TITLE, .depth = subject.region ? 1 : 0,
                            .csv_section = csv_section(&subject), .csv_name = name));
    th_put(table, COLUMN("event", FOR_PEOPLE), th_text_cell(title_of(&view->arena, &subject)));
    if (subject.region)
        th_put(table, COLUMN("calls", IN_CSV), th_amount_cell(subject.region->calls, NULL));
    const struct th_figure *time = TH_FIND(subject.counts, TIME);
    if (time)
        add_event(table, &subject, name, time);
    FOR_EACH (figure, subject.counts)
        if (figure != time)
            add_event(table, &subject, name, figure);
    FOR_EACH (figure, subject.metrics)
        add_event(table, &subject, name, figure);
}

/* ---- A row for each benchmark ---- */

static void put_column(struct th_table *table, const struct subject *subject,
                       const struct th_figure *figure, bool is_optional) {
    enum th_media shown = media_of(subject->benchmark, figure->name) & IN_BRIEF;
    th_put(table, COLUMN(figure->name, shown, .drop = is_optional ? DROP_FIRST : DROP_NEVER),
           th_figure_cell(figure));
}

static void add_overview_row(struct th_table *table, struct subject subject) {
    struct th_arena *arena = &table->view->arena;
    if (!th_table_row(table,
                      ROW(subject.region ? IN_BRIEF : FOR_PEOPLE, .depth = subject.region ? 1 : 0)))
        return;
    const struct th_figure *time = TH_FIND(subject.counts, TIME);
    th_put(table, COLUMN("benchmark", FOR_PEOPLE),
           th_text_cell(subject.region ? subject.region->name : numbered_name(arena, &subject)));
    th_put(table, COLUMN(TIME, FOR_PEOPLE), th_figure_cell(time));
    th_put(table, COLUMN("spread", IN_BRIEF | IN_PAGE),
           th_run_spread(time, TH_FIND(subject.statistics, TIME)));
    th_put_comparison(table, comparison_of(&subject, TIME), NULL);
    FOR_EACH (figure, subject.counts)
        if (figure != time)
            put_column(table, &subject, figure,
                       th_same_text(figure->name, "cpu-time") &&
                           !was_named(subject.benchmark, figure->name));
    FOR_EACH (figure, subject.metrics)
        put_column(table, &subject, figure, true);
}

/* `table` may be NULL. */
static void add_each(struct th_table *table, struct th_benchmarks all,
                     void (*add)(struct th_table *, struct subject)) {
    for (size_t i = 0; table && i < all.count; i++) {
        add(table, subject_of(all, &all.at[i], NULL));
        FOR_EACH (region, all.at[i].regions)
            add(table, subject_of(all, &all.at[i], region));
    }
}

/* ---- Each run ---- */

static void add_csv_run(struct th_table *table, const char *section, const char *name, size_t index,
                        const struct th_run *run) {
    th_table_row(table, ROW(IN_CSV, .csv_section = section, .csv_name = name,
                            .csv_sample = th_whole(index)));
    th_put(table, COLUMN("round", IN_CSV), th_amount_cell(run->round, NULL));
    th_put(table, COLUMN("calls", IN_CSV), th_amount_cell(run->calls, NULL));
    FOR_EACH (figure, run->counts) {
        th_put(table, COLUMN(figure->name, IN_CSV), th_figure_cell(figure));
        if (th_is_present(figure->partial))
            th_put_partial(table, figure, figure->name);
    }
}

static void view_csv_runs(struct th_view *view, struct subject subject) {
    struct th_table *table = th_view_table(view, IN_CSV, NULL);
    struct th_runs runs = subject.benchmark->runs;
    const char *name = numbered_name(&view->arena, &subject);
    for (size_t i = 0; table && i < runs.count; i++) {
        subject.region = NULL;
        add_csv_run(table, "benchmark-run", name, i, &runs.at[i]);
        FOR_EACH (region, runs.at[i].regions) {
            subject.region = region;
            add_csv_run(table, "benchmark-region-run", numbered_name(&view->arena, &subject), i,
                        &(struct th_run){.calls = region->calls, .counts = region->counts});
        }
    }
}

/* ---- A JVM's runs and threads ---- */

enum { ALL_RUNS_SHOWN = 50, FIRST_RUNS_SHOWN = 20 };

/* Of many runs, the first ones show the warm-up, and each power of two where it ends. */
static bool is_run_shown(size_t number, size_t count) {
    return count <= ALL_RUNS_SHOWN || number <= FIRST_RUNS_SHOWN || number == count ||
           (number & (number - 1)) == 0;
}

static const struct th_figure *group_figure(const struct th_run *run, const char *group,
                                            const char *event) {
    const struct th_jvm_threads *threads = TH_FIND(run->jvm, group);
    return threads ? TH_FIND(threads->counts, event) : NULL;
}

static void put_run_figure(struct th_table *table, const struct th_column *column,
                           const struct th_figure *figure) {
    th_put(table, column, figure ? th_figure_cell(figure) : th_amount_cell(NULL_NUMBER, NULL));
}

static void view_jvm_runs(struct th_view *view, const struct th_benchmark *benchmark) {
    static const char *const groups[] = {"compiler", "collector"};
    struct th_runs runs = benchmark->runs;
    th_view_mark(view, IN_DETAIL, BLOCK_HEADING,
                 runs.count <= ALL_RUNS_SHOWN ? "each run" : "some of the runs; -o saves them all");
    struct th_table *table = th_view_table(view, IN_DETAIL, "Runs");
    for (size_t number = 1; number <= runs.count; number++) {
        const struct th_run *run = &runs.at[number - 1];
        if (!is_run_shown(number, runs.count) || !th_table_row(table, ROW(IN_DETAIL)))
            continue;
        th_put(table, COLUMN("run", IN_DETAIL), th_amount_cell(th_whole(number), NULL));
        put_run_figure(table, COLUMN(TIME, IN_DETAIL), TH_FIND(run->counts, TIME));
        FOR_EACH (median, benchmark->counts)
            if (th_is_known(median->value) && !th_same_text(median->name, TIME))
                put_run_figure(table, COLUMN(median->name, IN_DETAIL),
                               TH_FIND(run->counts, median->name));
        for (size_t i = 0; i < LENGTH(groups); i++)
            put_run_figure(table, COLUMN(groups[i], IN_DETAIL, .subheading = "cpu-time"),
                           group_figure(run, groups[i], "cpu-time"));
    }
}

/* A total that lacks a run is not known. */
static struct th_cell group_total(struct th_runs runs, const char *group,
                                  const struct th_figure *like) {
    long double sum = 0;
    double coverage = 1;
    FOR_EACH (run, runs) {
        const struct th_figure *figure = group_figure(run, group, like->name);
        if (!figure || !th_is_known(figure->value))
            return th_amount_cell(NULL_NUMBER, NULL);
        sum += th_exact_of(figure->value);
        coverage = MIN(coverage, th_coverage_of(figure));
    }
    struct th_figure total = *like;
    total.coverage = th_real(coverage);
    return th_cell_like(&total, th_number(sum));
}

/* They work in bursts, so the median of their runs would mostly be zero. */
static void view_jvm_threads(struct th_view *view, struct th_runs runs) {
    static const char *const groups[] = {"compiler", "collector", "other"};
    if (runs.at[0].jvm.count == 0)
        return;
    th_view_mark(view, IN_DETAIL, BLOCK_HEADING, "the JVM's own threads, in all the runs together");
    struct th_table *table = th_view_table(view, IN_DETAIL, "The JVM's threads");
    FOR_EACH (figure, runs.at[0].jvm.at[0].counts) {
        struct th_figure least_covered = *figure;
        th_table_row(table, ROW(IN_DETAIL));
        th_put(table, COLUMN("event", IN_DETAIL), th_text_cell(figure->name));
        for (size_t i = 0; i < LENGTH(groups); i++) {
            struct th_cell total = group_total(runs, groups[i], figure);
            if (total.is_scaled && total.coverage < th_coverage_of(&least_covered))
                least_covered.coverage = th_real(total.coverage);
            th_put(table, COLUMN(groups[i], IN_DETAIL), total);
        }
        th_put(table, COLUMN("source", IN_DETAIL), th_source_cell(&least_covered));
    }
}

/* ---- Conditions ---- */

struct condition {
    const struct th_field *field;
    const void *member;
};

static void put_condition(const void *subject, FILE *stream) {
    const struct condition *condition = subject;
    const struct th_field *field = condition->field;
    const struct th_any_list *list = condition->member;
    if (field->type == TYPE_FLAG)
        fputs(((const struct th_flag *)condition->member)->is_true ? "true" : "false", stream);
    else if (field->container == HOLDS_ONE)
        fprintf(stream, "%" PRIu64, th_whole_of(*(const struct th_number *)condition->member));
    for (size_t i = 0; field->container == HOLDS_LIST && i < list->count; i++) {
        fputs(i > 0 ? " " : "", stream);
        if (field->type == TYPE_TEXT)
            fputs(((const char *const *)list->at)[i], stream);
        else
            fprintf(stream, "%" PRIu64, ((const uint64_t *)list->at)[i]);
    }
}

static void put_conditions(const void *conditions, FILE *stream) {
    const char *joint = "";
    for (const struct th_field *field = th_conditions_shape.fields; field->key; field++) {
        const void *member = th_member(conditions, field);
        bool is_flag = field->type == TYPE_FLAG;
        if (!th_field_is_present(conditions, field) ||
            (is_flag && !((const struct th_flag *)member)->is_true))
            continue;
        fprintf(stream, "%s%s%s", joint, field->key, is_flag ? "" : "=");
        if (!is_flag)
            put_condition(&(struct condition){field, member}, stream);
        joint = ", ";
    }
}

const char *th_conditions_text(struct th_arena *arena, const struct th_conditions *conditions) {
    return conditions ? th_printed(arena, put_conditions, conditions) : "";
}

static void view_conditions(struct th_view *view, const struct th_conditions *conditions) {
    const char *text = th_conditions_text(&view->arena, conditions);
    if (*text)
        th_view_note(view, FOR_PEOPLE, "conditions", "%s", text);
    struct th_table *table = conditions ? th_view_table(view, IN_CSV, NULL) : NULL;
    for (const struct th_field *field = th_conditions_shape.fields; table && field->key; field++) {
        struct condition condition = {field, th_member(conditions, field)};
        if (!th_field_is_present(conditions, field))
            continue;
        struct th_cell cell = th_text_cell(th_printed(&view->arena, put_condition, &condition));
        if (field->type == TYPE_NUMBER)
            cell.value = *(const struct th_number *)condition.member;
        th_table_row(table, ROW(IN_CSV, .csv_section = "condition", .csv_name = field->key));
        th_put(table, COLUMN(NULL, IN_CSV), cell);
    }
}

/* ---- The fastest ---- */

/* The one of least median time, other than `except`; or NULL. */
static const struct th_benchmark *quickest(struct th_benchmarks all,
                                           const struct th_benchmark *except) {
    const struct th_benchmark *best = NULL;
    FOR_EACH (benchmark, all) {
        struct th_number time = th_value_in(benchmark->counts, TIME);
        if (benchmark != except && th_is_known(time) &&
            (!best || th_real_of(time) < th_real_in(best->counts, TIME)))
            best = benchmark;
    }
    return best;
}

static struct th_number reciprocal(struct th_number ratio) {
    if (!th_is_present(ratio))
        return ratio;
    return th_real(!th_is_known(ratio) ? 0 : 1 / th_real_of(ratio));
}

/* The time of `new` over that of `old`, which agrees with the table if one is the baseline. Any
 * other two have been picked for their times, so they share the risk with all such pairs. */
static struct th_comparison compare_times(struct th_benchmarks all, const struct th_benchmark *old,
                                          const struct th_benchmark *new) {
    const struct th_comparison *saved = old == all.at ? TH_FIND(new->comparison, TIME) : NULL;
    if (saved)
        return *saved;
    if (new == all.at && (saved = TH_FIND(old->comparison, TIME))) {
        static const char *const opposite[] = {[TONE_BETTER] = "slower", [TONE_WORSE] = "faster"};
        return (struct th_comparison){.ratio = reciprocal(saved->ratio),
                                      .low = reciprocal(saved->high),
                                      .high = reciprocal(saved->low),
                                      .confidence = saved->confidence,
                                      .verdict = opposite[th_verdict_tone(saved->verdict)]
                                                     ?: saved->verdict};
    }
    const struct th_figure *time = TH_FIND(old->counts, TIME);
    struct th_runs_pair pair = {old->runs, new->runs, .is_interleaved = true,
                                .figures = (size_t)all.count *(all.count - 1) / 2};
    struct th_ratio_test test;
    return time && th_runs_compare(&pair, time, &test) ? th_comparison_of(&test, time)
                                                       : (struct th_comparison){0};
}

static const char *mention(struct th_view *view, struct th_benchmarks all,
                           const struct th_benchmark *benchmark) {
    enum { LONGEST_NAME = 60 };
    const char *name = th_benchmark_name(&view->arena, benchmark);
    return th_format(&view->arena, "benchmark %td \"%s\"", benchmark - all.at + 1,
                     th_shortened(name, LONGEST_NAME).text);
}

/* With three or more, the next may be so near that it says little of what there is to gain. */
static void note_slowest(struct th_view *view, enum th_media shown, struct th_benchmarks all,
                         const struct th_benchmark *best, const struct th_benchmark *next) {
    const struct th_benchmark *worst = next;
    FOR_EACH (benchmark, all)
        if (th_real_in(benchmark->counts, TIME) > th_real_in(worst->counts, TIME))
            worst = benchmark;
    if (worst == next || worst == best)
        return;
    struct th_comparison lag = compare_times(all, best, worst);
    if (th_verdict_tone(lag.verdict) == TONE_WORSE)
        th_view_note(view, shown, NULL, "The slowest, %s, takes %s times as long as benchmark %td.",
                     mention(view, all, worst), th_ratio_label(lag.ratio).text, best - all.at + 1);
}

static void note_fastest(struct th_view *view, enum th_media shown, struct th_benchmarks all) {
    const struct th_benchmark *best = quickest(all, NULL), *next = quickest(all, best);
    if (!next || !th_view_shows(view, shown))
        return;
    struct th_comparison lead = compare_times(all, best, next);
    if (th_verdict_tone(lead.verdict) == TONE_BETTER) { /* paired runs outweigh the medians */
        const struct th_benchmark *other = best;
        best = next;
        next = other;
        lead = compare_times(all, best, next);
    }
    if (!lead.verdict)
        return;
    const char *interval = interval_text(&view->arena, &lead);
    struct th_label ratio = th_ratio_label(lead.ratio);
    const char *range = interval ? th_format(&view->arena, " (%s)", interval) : "";
    const char *first = mention(view, all, best), *second = mention(view, all, next);
    th_view_mark(view, IN_TEXT, BLOCK_BREAK, NULL);
    note_slowest(view, shown, all, best, next);
    if (th_verdict_tone(lead.verdict) == TONE_WORSE)
        th_view_note(view, shown, NULL, "Fastest: %s. The %s, %s, takes %s times as long%s.", first,
                     all.count > 2 ? "next" : "other", second, ratio.text, range);
    else
        th_view_note(view, shown, NULL,
                     "%s between %s, which has the least median time, and %s. The ratio is %s%s.",
                     th_same_text(lead.verdict, th_verdict_words(VERDICT_TOO_FEW_RUNS, true))
                         ? "There are too few runs to show a difference"
                         : "No difference is shown",
                     first, second, ratio.text, range);
}

void th_view_fastest(struct th_view *view, const struct th_result *result) {
    if (th_view_shows(view, IN_TEXT))
        note_fastest(view, IN_TEXT, th_benchmarks_completed(&view->arena, result->benchmarks));
}

/* ---- The section ---- */

static void view_details(struct th_view *view, struct subject subject) {
    const struct th_benchmark *benchmark = subject.benchmark;
    bool has_partial = false;
    FOR_EACH (figure, benchmark->counts)
        has_partial |= th_is_present(figure->partial);
    if (subject.all.count > 1 && (has_partial || is_of_jvm(benchmark)))
        th_view_mark(view, has_partial ? FOR_PEOPLE : IN_DETAIL, BLOCK_HEADING,
                     title_of(&view->arena, &subject));
    if (has_partial)
        th_view_partial_counts(view, benchmark->counts);
    if (is_of_jvm(benchmark) && th_view_shows(view, IN_DETAIL)) {
        view_jvm_runs(view, benchmark);
        view_jvm_threads(view, benchmark->runs);
    }
    view_csv_runs(view, subject);
}

void th_view_benchmarks(struct th_view *view, const struct th_result *result) {
    struct th_benchmarks all = th_benchmarks_completed(&view->arena, result->benchmarks);
    if (all.count > 0) {
        bool is_sweep = all.count > 1 && all.at[0].parameters.count > 0;
        enum th_media overview = (is_sweep ? IN_BRIEF : 0) | (all.count > 1 ? IN_PAGE : 0) |
                                 (all.count > 2 ? IN_VERBOSE : 0);
        th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Benchmarks");
        note_fastest(view, IN_PAGE, all);
        th_view_chart(view, CHART_RUNS, &result->benchmarks);
        add_each(th_view_table(view, overview, "Benchmarks"), all, add_overview_row);
        th_view_mark(view, overview & IN_PAGE, BLOCK_HEADING, "Every event");
        add_each(th_view_table(view, is_sweep ? IN_DETAIL | IN_CSV : EVERYWHERE, "Statistics"), all,
                 add_events);
    }
    FOR_EACH (benchmark, all)
        view_details(view, subject_of(all, benchmark, NULL));
    view_conditions(view, result->conditions);
}
