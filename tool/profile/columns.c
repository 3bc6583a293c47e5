#include "profile/columns.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

struct th_amounts th_function_amounts(const struct th_profile_data *data,
                                      const struct th_function_row *function) {
    return (struct th_amounts){
        function->samples, data->has_inclusive ? th_whole(function->inclusive) : NO_NUMBER,
        function->record->calls, function->values, .inclusive = function->inclusive_values};
}

/* ---- Sorting ---- */

static bool has_calls(enum th_by by) {
    return by == BY_FUNCTION || by == BY_CALLER;
}

static bool find_event(struct th_texts events, const char *name, uint32_t *index) {
    for (*index = 0; *index < events.count; ++*index)
        if (th_same_name(events.at[*index], name))
            return true;
    *index = 0;
    return false;
}

static bool metric_applies(const struct th_metric *metric, struct th_texts events) {
    struct th_count counts[MAX_EVENTS];
    for (size_t i = 0; i < events.count; i++)
        counts[i] = (struct th_count){.name = events.at[i]};
    return th_metric_applies(metric, counts, events.count);
}

static int fail_to_sort(const char *typed, enum th_by by, struct th_texts events, bool is_exact) {
    char list[600] = "";
    FILE *stream = fmemopen(list, sizeof list - 1, "w");
    if (!stream)
        return FAIL_MEMORY();
    FOR_EACH (event, events)
        fprintf(stream, "%s, ", is_exact ? *event : "samples");
    for (const struct th_metric *metric = th_metrics; is_exact && metric->name; metric++)
        if (metric_applies(metric, events))
            fprintf(stream, "%s, ", metric->name);
    if (has_calls(by))
        fputs(is_exact ? "inclusive, inclusive:EVENT, called, " : "inclusive, ", stream);
    fclose(stream);
    return FAIL(EINVAL, "this list has no column \"%.64s\" to sort by; give %smodule or name",
                typed, list);
}

static bool is_any_of(const char *typed, const char *const *names) {
    while (*names && !th_same_name(typed, *names))
        names++;
    return *names;
}

#define IS_ANY_OF(typed, ...) is_any_of(typed, (const char *const[]){__VA_ARGS__, NULL})

int th_sort_parse(struct th_sort *sort, const struct th_report_options *options,
                  struct th_texts events, bool is_exact) {
    static const char inclusive[] = "inclusive:";
    const char *typed = options->sort;
    *sort = (struct th_sort){0};
    if (!typed || IS_ANY_OF(typed, "samples", "share", "self") ||
        find_event(events, typed, &sort->event))
        return 0;
    if (IS_ANY_OF(typed, "name", "function"))
        sort->kind = SORT_NAME;
    else if (th_same_name(typed, "module"))
        sort->kind = SORT_MODULE;
    else if (has_calls(options->by) && is_exact && IS_ANY_OF(typed, "called", "calls"))
        sort->kind = SORT_CALLS;
    else if (has_calls(options->by) &&
             (th_same_name(typed, "inclusive") ||
              (th_starts_with(typed, inclusive) &&
               find_event(events, typed + strlen(inclusive), &sort->event))))
        sort->kind = SORT_INCLUSIVE;
    for (const struct th_metric *metric = th_metrics; is_exact && metric->name; metric++) {
        if (th_same_name(typed, metric->name) && metric_applies(metric, events)) {
            *sort = (struct th_sort){SORT_METRIC, .metric = metric};
            find_event(events, metric->numerator[0], &sort->event);
        }
    }
    return sort->kind == SORT_OWN ? fail_to_sort(typed, options->by, events, is_exact) : 0;
}

/* ---- Figures ---- */

int th_columns_open(struct th_columns *columns, const struct th_profile_data *data,
                    struct th_figures counts, const struct th_report_options *options) {
    const char *sampled = data->profile->event;
    bool is_exact = data->event_count > 0;
    *columns = (struct th_columns){.data = data};
    for (uint32_t i = 0; i < data->event_count; i++) {
        const struct th_event_row *event = &data->events[i];
        const struct th_figure *whole = TH_FIND(counts, event->name);
        columns->counts[i] = (struct th_count){
            event->name, whole ? whole->reason ?: whole->note : NULL, .origin = event->source};
    }
    for (const struct th_metric *metric = th_metrics; metric->name; metric++)
        if (th_metric_applies(metric, columns->counts, data->event_count))
            columns->metrics[columns->metric_count++] = metric;
    int status = th_sort_parse(&columns->sort, options,
                               is_exact ? data->profile->events : (struct th_texts){&sampled, 1, 0},
                               is_exact);
    while (!options->sort && columns->sort.event + 1 < data->event_count &&
           data->events[columns->sort.event].is_missing)
        columns->sort.event++;
    return status;
}

uint64_t th_own_amount(const struct th_columns *columns, const struct th_amounts *amounts) {
    return amounts->values ? amounts->values[columns->sort.event] : amounts->samples.best;
}

uint64_t th_inclusive_amount(const struct th_columns *columns, const struct th_amounts *amounts) {
    return amounts->inclusive ? amounts->inclusive[columns->sort.event]
                              : th_whole_of(amounts->inclusive_samples);
}

static bool evaluate(struct th_columns *columns, const struct th_metric *metric,
                     const uint64_t *values, struct th_ratio *ratio) {
    for (uint32_t i = 0; values && i < columns->data->event_count; i++)
        columns->counts[i].value = values[i];
    return values && th_metric_evaluate(metric, columns->counts, columns->data->event_count, ratio);
}

long double th_sort_value(struct th_columns *columns, const struct th_amounts *amounts) {
    struct th_ratio ratio;
    switch (columns->sort.kind) {
    case SORT_OWN:
        return (long double)th_own_amount(columns, amounts);
    case SORT_INCLUSIVE:
        return (long double)th_inclusive_amount(columns, amounts);
    case SORT_CALLS:
        return th_exact_of(amounts->calls);
    case SORT_METRIC:
        return evaluate(columns, columns->sort.metric, amounts->values, &ratio) ? ratio.value : -1;
    default:
        return -1;
    }
}

bool th_columns_are_wide(const struct th_columns *columns, const struct th_view *view,
                         const struct th_report_options *options) {
    enum { USUAL_COUNT = 13, GAP = 2, MOST_BEFORE_A_NAME = 52 };
    size_t width = 0;
    for (uint32_t i = 0; i < columns->data->event_count; i++)
        width += GAP + MAX(strlen(columns->counts[i].name), USUAL_COUNT);
    if (options->by == BY_FUNCTION)
        width += view->medium == IN_BRIEF ? GAP + USUAL_COUNT : width;
    for (size_t i = 0; options->by != BY_CALLER && i < columns->metric_count; i++)
        width += GAP + strlen(columns->metrics[i]->name);
    return width > MOST_BEFORE_A_NAME;
}

/* ---- Cells ---- */

static struct th_cell share_cell(uint64_t part, uint64_t total) {
    return th_share_cell(part > 0 ? th_real((double)part / (double)total) : NO_NUMBER);
}

/* A count that is incomplete is shown, with the reason. */
static struct th_cell count_cell(const struct th_columns *columns, uint32_t index, uint64_t value) {
    const struct th_event_row *event = &columns->data->events[index];
    struct th_cell cell =
        th_amount_cell(event->is_missing ? NULL_NUMBER : th_whole(value), event->unit);
    cell.source = (uint8_t)event->source;
    return th_with_note(cell, columns->counts[index].note);
}

struct th_cell th_lead_cell(const struct th_columns *columns, uint64_t amount) {
    const struct th_profile_data *data = columns->data;
    return th_amount_cell(amount > 0 ? th_whole(amount) : NO_NUMBER,
                          data->events ? data->events[columns->sort.event].unit : NULL);
}

static struct th_cell metric_cell(struct th_columns *columns, const struct th_metric *metric,
                                  const uint64_t *values) {
    struct th_ratio ratio;
    if (!evaluate(columns, metric, values, &ratio))
        return (struct th_cell){0};
    struct th_cell cell = th_amount_cell(th_real(ratio.value), *metric->unit ? metric->unit : NULL);
    cell.source = (uint8_t)ratio.origin;
    return cell;
}

static void put_track(struct th_table *table, const char *share, const char *count,
                      uint64_t samples, uint64_t total) {
    th_put(table, COLUMN(share, FOR_PEOPLE), share_cell(samples, total));
    th_put(table, COLUMN(count, FOR_PEOPLE),
           th_amount_cell(samples > 0 ? th_whole(samples) : NO_NUMBER, NULL));
}

void th_put_own(struct th_table *table, struct th_columns *columns,
                const struct th_amounts *amounts, const struct th_amounts *total, bool is_by_code) {
    const struct th_profile_data *data = columns->data;
    if (!amounts->values) {
        put_track(table, "share", "samples", amounts->samples.best, total->samples.best);
        put_track(table, "plain share", "plain", amounts->samples.plain, total->samples.plain);
        return;
    }
    for (uint32_t i = 0; i < data->event_count; i++) {
        if (i == columns->sort.event)
            th_put(table, COLUMN("share", FOR_PEOPLE),
                   share_cell(amounts->values[i], total->values[i]));
        bool is_blank = is_by_code && amounts->values[i] == 0;
        th_put(table, COLUMN(data->events[i].name, FOR_PEOPLE),
               is_blank ? (struct th_cell){0} : count_cell(columns, i, amounts->values[i]));
    }
    for (size_t i = 0; !is_by_code && i < columns->metric_count; i++)
        th_put(table, COLUMN(columns->metrics[i]->name, FOR_PEOPLE),
               metric_cell(columns, columns->metrics[i], amounts->values));
}

void th_put_inclusive(struct th_table *table, const struct th_columns *columns,
                      const struct th_amounts *amounts, bool has_all) {
    const struct th_profile_data *data = columns->data;
    struct th_amounts total = th_total_amounts(data);
    bool is_known = th_is_known(amounts->inclusive_samples);
    if (is_known && (has_all || !amounts->inclusive))
        th_put(table, COLUMN("inclusive", FOR_PEOPLE),
               th_share_cell(th_real((double)th_inclusive_amount(columns, amounts) /
                                     (double)MAX(th_own_amount(columns, &total), 1))));
    if (is_known && has_all && !amounts->inclusive)
        th_put(table, COLUMN("samples", FOR_PEOPLE, .subheading = "inclusive"),
               th_amount_cell(amounts->inclusive_samples, NULL));
    for (uint32_t i = 0; amounts->inclusive && i < data->event_count; i++) {
        struct th_cell cell = count_cell(columns, i, amounts->inclusive[i]);
        bool is_sorted = i == columns->sort.event;
        char heading[128]; /* on the page, each column has its own */
        snprintf(heading, sizeof heading, "inclusive %s", data->events[i].name);
        th_put(table,
               COLUMN(data->events[i].name, has_all || is_sorted ? IN_TEXT : IN_VERBOSE,
                      .subheading = "inclusive"),
               cell);
        th_put(table, COLUMN(heading, IN_PAGE, .group = is_sorted ? NULL : "Inclusive"), cell);
    }
    th_put(table, COLUMN("called", FOR_PEOPLE), th_amount_cell(amounts->calls, NULL));
}

void th_put_csv_number(struct th_table *table, const struct th_profile_data *data,
                       const char *heading, struct th_number number, const char *note) {
    struct th_cell cell = th_amount_cell(number, NULL);
    cell.source = (uint8_t)(data->events ? ORIGIN_TRANSLATED : data->profile->source);
    th_put(table, COLUMN(heading, IN_CSV), th_with_note(cell, note));
}

void th_put_csv_amounts(struct th_table *table, struct th_columns *columns,
                        const struct th_amounts *amounts, const char *note) {
    const struct th_profile_data *data = columns->data;
    for (uint32_t i = 0; amounts->values && i < data->event_count; i++)
        th_put(table, COLUMN(data->events[i].name, IN_CSV),
               th_with_note(count_cell(columns, i, amounts->values[i]), note));
    for (size_t i = 0; i < columns->metric_count; i++)
        th_put(table, COLUMN(columns->metrics[i]->name, IN_CSV),
               th_with_note(metric_cell(columns, columns->metrics[i], amounts->values), note));
    for (uint32_t i = 0; amounts->inclusive && i < data->event_count; i++)
        th_put(table, COLUMN(data->events[i].name, IN_CSV, .csv_suffix = "-inclusive"),
               th_with_note(count_cell(columns, i, amounts->inclusive[i]), note));
    if (!amounts->inclusive)
        th_put_csv_number(table, data, "inclusive_samples", amounts->inclusive_samples, note);
    th_put_csv_number(table, data, "called", amounts->calls, note);
}
