#include "profile/view.h"

#include "base/error.h"
#include "base/text.h"
#include "profile/annotation.h"
#include "profile/facts.h"
#include "profile/heap_sites.h"
#include "profile/listing.h"
#include "profile/names.h"
#include "report/cell_text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Lists ---- */

struct list {
    struct th_view *view;
    const struct th_profile_data *data;
    struct th_columns *columns;
    struct th_report_options options;
    struct th_table *table;
    enum th_media starts_with_name; /* a row does in these, and in the others it ends with it */
    const char *lineless;           /* the first listed module whose row has no source line */
};

static const struct {
    const char *name, *csv_section, *heading;
} lists[] = {[BY_FUNCTION] = {"Functions", "profile-function", "function"},
             [BY_LINE] = {"Lines", "profile-line", "function"},
             [BY_ADDRESS] = {"Addresses", "profile-address", "function"},
             [BY_DATA] = {"Data", "profile-data", "data"},
             [BY_STACK] = {"Stacks", "profile-stack", "stack, innermost first"},
             [BY_INLINED] = {"Source functions", "profile-source-function", "function"},
             [BY_CALLER] = {"Callers and callees", "profile-function", "function"},
             [BY_MODULE] = {"Modules", "profile-module", "module"},
             [BY_THREAD] = {"Threads", "profile-thread", "thread"},
             [BY_PROCESS] = {"Processes", "profile-process", "process"},
             [BY_OPERATION] = {"Instruction mix", "profile-operation", "operation"}};

static bool is_call(const struct th_listed *row) {
    return row->kind == LISTED_CALLER || row->kind == LISTED_CALLEE;
}

static bool is_function(const struct list *list, const struct th_listed *row) {
    return (list->options.by == BY_FUNCTION || list->options.by == BY_CALLER) &&
           row->kind == LISTED_ROW;
}

/* How much of the event the samples stand for. */
static struct th_cell amount_cell(const struct th_profile *profile, uint64_t samples) {
    uint64_t product;
    struct th_number amount = __builtin_mul_overflow(samples, profile->period, &product)
                                  ? th_real((double)samples * (double)profile->period)
                                  : th_whole(product);
    return th_amount_cell(samples > 0 ? amount : NO_NUMBER, profile->unit);
}

/* A function's own share stands beside its inclusive figures, which its callers' add up to. */
static void put_call_figures(const struct list *list, const struct th_listed *row) {
    struct th_amounts total = th_total_amounts(list->data);
    if (!is_call(row))
        th_put(list->table, COLUMN("self", FOR_PEOPLE),
               th_share_cell(th_real((double)th_own_amount(list->columns, &row->amounts) /
                                     (double)MAX(th_own_amount(list->columns, &total), 1))));
    else
        th_put(list->table, COLUMN("self", FOR_PEOPLE), (struct th_cell){0});
    th_put_inclusive(list->table, list->columns, &row->amounts, true);
}

static void put_states(const struct list *list, const struct th_amounts *amounts) {
    const struct th_profile *profile = list->data->profile;
    uint64_t waiting = MIN(th_whole_of(amounts->waiting_samples), amounts->samples.best);
    th_put(list->table, COLUMN("running", FOR_PEOPLE),
           amount_cell(profile, amounts->samples.best - waiting));
    th_put(list->table, COLUMN("waiting", FOR_PEOPLE), amount_cell(profile, waiting));
}

/* Every column of figures in every list, for people. */
static void put_figures(const struct list *list, const struct th_listed *row) {
    const struct th_profile *profile = list->data->profile;
    struct th_table *table = list->table;
    struct th_amounts total = th_total_amounts(list->data);
    if (list->options.by == BY_CALLER) {
        put_call_figures(list, row);
        return;
    }
    th_put_own(table, list->columns, &row->amounts, &total, false);
    if (profile->period > 1 && list->options.by != BY_ADDRESS)
        th_put(table, COLUMN(profile->event, FOR_PEOPLE, .drop = DROP_FIRST),
               amount_cell(profile, row->amounts.samples.best));
    if (th_is_known(row->amounts.waiting_samples))
        put_states(list, &row->amounts);
    th_put_inclusive(table, list->columns, &row->amounts, false);
    const struct th_row_ranks *ranks = is_function(list, row) ? row->function->record->ranks : NULL;
    if (ranks && ranks->samples)
        th_put(table, COLUMN("imbalance", IN_PAGE), th_share_cell(ranks->samples->imbalance));
}

static void put_csv_figures(const struct list *list, const struct th_listed *row) {
    const struct th_profile_data *data = list->data;
    struct th_tracks samples = row->amounts.samples;
    const char *note =
        row->kind == LISTED_INLINED || is_call(row) ? th_profile_label(data, row->function->label)
        : row->line                                 ? row->name
        : row->thread ? th_format(&list->view->arena, "pid %" PRIu64, row->thread->pid)
                      : row->module;
    if (row->thread && th_is_known(row->thread->rank))
        note = th_format(&list->view->arena, "rank %" PRIu64 " %s", th_whole_of(row->thread->rank),
                         note);
    if (!row->amounts.values && !is_call(row)) {
        th_put_csv_number(list->table, data, "samples", th_whole(samples.best), note);
        if (data->has_plain && (row->function || samples.plain > 0))
            th_put_csv_number(list->table, data, "plain_samples", th_whole(samples.plain), note);
    }
    th_put_csv_number(list->table, data, "waiting_samples", row->amounts.waiting_samples, note);
    th_put_csv_amounts(list->table, list->columns, &row->amounts, note);
}

static const char caller_mark[] = "from ", callee_mark[] = "to ";

/* The middle of a C++ name often says most, so a narrow column takes from it by its structure. */
static void abridge(char *text, size_t bytes) {
    size_t kept = th_starts_with(text, caller_mark)   ? strlen(caller_mark)
                  : th_starts_with(text, callee_mark) ? strlen(callee_mark)
                  : th_starts_with(text, HEAP_MARK)   ? strlen(HEAP_MARK)
                                                      : 0;
    const char *site = th_starts_with(text, HEAP_MARK) ? strrchr(text, '(') : NULL;
    text += kept;
    th_name_abridge(text, site && site > text ? (size_t)(site - 1 - text) : th_name_length(text),
                    bytes - MIN(bytes, kept));
}

static void put_name(const struct list *list, enum th_media shown, const char *lead,
                     const char *name, const char *mark) {
    struct th_view *view = list->view;
    if (!th_view_shows(view, shown))
        return;
    bool is_whole = list->options.top == ALL_ROWS;
    bool keeps_name = is_whole || th_starts_with(name, HEAP_MARK);
    bool is_place = list->options.by == BY_LINE || list->options.by == BY_ADDRESS;
    bool follows_place = is_place && th_view_shows(view, list->starts_with_name);
    th_put(list->table,
           COLUMN(lists[list->options.by].heading, shown, .is_whole = is_whole, .abridge = abridge,
                  .is_name = !follows_place, .drop = follows_place ? DROP_LAST : DROP_NEVER),
           th_text_cell(th_format(&view->arena, "%s%s%s", lead,
                                  keeps_name ? name : th_short_name(name).text, mark)));
}

/* Each frame but the first gets a row of its own. A function that calls itself is one frame. */
static void put_stack(const struct list *list, const struct th_listed *row) {
    for (size_t at = 0, run; at < row->depth; at += run) {
        for (run = 1; at + run < row->depth && row->labels[at + run] == row->labels[at];)
            run++;
        char frames[40];
        snprintf(frames, sizeof frames, " (%zu%s", run, FRAMES_MARK);
        if (at > 0)
            th_table_row(list->table, ROW(IN_TEXT, .depth = 1));
        put_name(list, IN_TEXT, "", th_profile_label(list->data, row->labels[at]),
                 run > 1 ? frames : "");
    }
}

static void put_ids(const struct list *list, const struct th_listed *row) {
    const struct {
        const char *heading;
        struct th_number number;
    } ids[] = {{"threads", row->threads ? th_whole(row->threads) : NO_NUMBER},
               {"rank", row->thread->rank},
               {"pid", th_whole(row->thread->pid)},
               {"tid", row->threads ? NO_NUMBER : th_whole(row->thread->tid)}};
    for (size_t i = 0; i < LENGTH(ids); i++)
        if (th_is_known(ids[i].number))
            th_put(list->table, COLUMN(ids[i].heading, FOR_PEOPLE),
                   th_numeric_text_cell(
                       th_format(&list->view->arena, "%" PRIu64, th_whole_of(ids[i].number)),
                       ids[i].number));
}

static const char *place_of(const struct list *list, const struct th_listed *row) {
    return row->address && row->address->is_known
               ? th_format(&list->view->arena, "%s+0x%" PRIx64, row->module, row->address->address)
               : NULL;
}

/* In a terminal the name comes last, since it may be of any length. The page starts with it, and so
 * does a table that may have to be drawn in parts. */
static void put_cells(const struct list *list, const struct th_listed *row) {
    struct th_view *view = list->view;
    struct th_table *table = list->table;
    enum th_media first = list->starts_with_name, last = FOR_PEOPLE & ~first;
    bool is_by_line = list->options.by == BY_LINE, is_by_address = list->options.by == BY_ADDRESS;
    const char *lead = row->kind == LISTED_CALLER   ? caller_mark
                       : row->kind == LISTED_CALLEE ? callee_mark
                                                    : "";
    const char *mark = row->kind == LISTED_INLINED ? INLINED_MARK : "";
    struct th_cell line = th_line_cell(view, list->data, row->line);
    if (is_by_line)
        th_put(table, COLUMN("line", first),
               line.text
                   ? line
                   : th_text_cell(row->line && view->medium == IN_PAGE ? "(no line)" : row->name));
    else if (is_by_address)
        th_put(table, COLUMN("address", first), th_text_cell(place_of(list, row) ?: row->name));
    else
        put_name(list, first, lead, row->name, mark);
    put_figures(list, row);
    if (row->variable)
        th_put(table, COLUMN("size", FOR_PEOPLE), th_amount_cell(row->variable->bytes, "bytes"));
    if (row->thread)
        put_ids(list, row);
    th_put(table,
           COLUMN("module",
                  is_by_address ? last
                  : is_by_line  ? IN_TEXT
                                : FOR_PEOPLE,
                  .drop = is_by_line || list->data->events ? DROP_FIRST : DROP_NEVER),
           th_text_cell(row->module));
    if (row->address)
        th_put(table, COLUMN("address", last),
               th_address_cell(view, row->address->address, row->address->is_known));
    th_put(table,
           COLUMN("line", is_by_line ? last : IN_TEXT,
                  .drop = is_by_line        ? DROP_NEVER
                          : first & IN_TEXT ? DROP_LAST
                                            : DROP_FIRST),
           line);
    if (row->labels)
        put_stack(list, row);
    else
        put_name(list, row->line ? FOR_PEOPLE : last, lead, row->name, mark);
    if (row->address)
        th_put(table, COLUMN("instruction", IN_TEXT),
               th_text_cell(th_profile_instruction(list->data, row->address)));
    const char *source = row->line ? th_profile_source(list->data, row->line) : NULL;
    th_put(table, COLUMN("source", IN_PAGE, .is_code = true),
           th_text_cell(source ? source + strspn(source, " ") : NULL));
}

struct stack {
    const struct th_profile_data *data;
    const struct th_listed *row;
};

static void put_folded(const void *subject, FILE *stream) {
    const struct stack *stack = subject;
    for (size_t i = stack->row->depth; i-- > 0;) {
        th_put_name(th_profile_label(stack->data, stack->row->labels[i]), ";", stream);
        fputs(i > 0 ? ";" : "", stream);
    }
}

static const char *csv_name_of(const struct list *list, const struct th_listed *row) {
    struct th_arena *arena = &list->view->arena;
    if (row->address && row->address->is_known)
        return place_of(list, row);
    if (row->line && !row->address && row->line->file != NO_ROW)
        return th_format(arena, "%s:%u", th_profile_file(list->data, row->line->file),
                         row->line->line);
    if (row->labels)
        return th_printed(arena, put_folded, &(struct stack){list->data, row});
    return row->line ? "" : row->name;
}

static void add_csv_row(const struct th_listed *row, void *context) {
    static const char *const sections[] = {[LISTED_INLINED] = "profile-inlined",
                                           [LISTED_CALLER] = "profile-caller",
                                           [LISTED_CALLEE] = "profile-callee",
                                           [LISTED_REST] = "profile-rest"};
    const struct list *list = context;
    th_table_row(
        list->table,
        ROW(IN_CSV, .csv_section = sections[row->kind] ?: lists[list->options.by].csv_section,
            .csv_name = csv_name_of(list, row),
            .csv_thread = row->thread && !row->threads ? th_whole(row->thread->tid) : NO_NUMBER));
    put_csv_figures(list, row);
}

/* The source that the row's name opens on the page. */
static struct th_chart chart_of(const struct list *list, const struct th_listed *row) {
    const struct th_profile_data *data = list->data;
    if (row->line && th_profile_source(data, row->line))
        return (struct th_chart){CHART_LINE_SOURCE,
                                 &data->profile->lines.at[row->line - data->lines]};
    if (is_function(list, row) && row->function - data->functions < data->profile->functions.count)
        return (struct th_chart){CHART_FUNCTION_SOURCE, row->function->record};
    return (struct th_chart){CHART_NONE, NULL};
}

static void add_row(const struct th_listed *row, void *context) {
    struct list *list = context;
    bool is_first_line = row->line && list->table && list->table->rows.count == 0;
    /* The page has all inlined code, but folds away what a terminal would leave out. */
    bool is_folded = row->kind == LISTED_INLINED && list->view->medium == IN_PAGE &&
                     !th_shows_inlined(&(struct th_report_options){0}, row->amounts.samples.best,
                                       list->data->samples.best);
    th_table_row(list->table,
                 ROW(FOR_PEOPLE, is_folded ? ROW_PART : ROW_PLAIN,
                     .depth = (row->kind == LISTED_INLINED && !is_folded) || is_call(row),
                     .is_open = is_first_line, .chart = chart_of(list, row)));
    put_cells(list, row);
    if (list->options.by == BY_LINE && row->line && row->line->file == NO_ROW &&
        *row->module != '[')
        list->lineless = list->lineless ?: row->module;
}

/* In brief, nothing else has an exact profile's totals. */
static void add_total(const struct list *list) {
    enum th_by by = list->options.by;
    if (!list->data->events || by == BY_CALLER || by == BY_DATA)
        return;
    bool has_rows = list->table && list->table->rows.count > 0;
    th_table_row(list->table, ROW(FOR_PEOPLE, .kind = has_rows ? ROW_TOTAL : ROW_PLAIN));
    put_cells(list,
              &(struct th_listed){LISTED_REST, th_total_amounts(list->data), .name = "total"});
}

static int by_falling_runs(const void *a, const void *b, void *runs) {
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return th_compare(((uint64_t *)runs)[second], ((uint64_t *)runs)[first])
               ?: th_compare(first, second);
}

static void add_operation(struct th_table *table, const char *name, uint64_t runs, uint64_t total) {
    struct th_cell count = th_amount_cell(th_whole(runs), NULL);
    count.source = ORIGIN_TRANSLATED;
    th_put(table, COLUMN("operation", IN_PAGE), th_text_cell(name));
    th_put(table, COLUMN("share", FOR_PEOPLE),
           th_share_cell(th_real((double)runs / (double)total)));
    th_put(table, COLUMN("instructions", EVERYWHERE), count);
    th_put(table, COLUMN("operation", IN_TEXT, .is_name = true), th_text_cell(name));
}

/* Of one function, or of all for NO_ROW. */
static int add_mix(struct th_view *view, const struct th_profile *profile, uint32_t function,
                   size_t top) {
    uint32_t count = profile->operations.count;
    uint64_t *runs = th_arena_take(&view->arena, (count + 1) * sizeof *runs), total = 0;
    uint32_t *order = th_arena_take(&view->arena, (count + 1) * sizeof *order);
    if (!runs || !order)
        return FAIL_MEMORY();
    FOR_EACH (record, profile->functions)
        if (function == NO_ROW || function == record - profile->functions.at)
            for (uint32_t i = 0; i < record->mix.count; total += record->mix.at[i++])
                runs[i] += record->mix.at[i];
    for (uint32_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_falling_runs, runs);
    struct th_table *table = th_view_table(view, EVERYWHERE, lists[BY_OPERATION].name);
    while (count > 0 && runs[order[count - 1]] == 0)
        count--;
    uint64_t rest = total;
    for (uint32_t i = 0; i < count && i <= top; rest -= runs[order[i++]]) {
        const char *name = i < top ? profile->operations.at[order[i]]
                                   : th_format(&view->arena, "(%u more)", count - i);
        th_table_row(
            table, ROW(EVERYWHERE, .csv_name = name,
                       .csv_section = i < top ? lists[BY_OPERATION].csv_section : "profile-rest"));
        add_operation(table, name, i < top ? runs[order[i]] : rest, total);
    }
    if (total > 0 && th_table_row(table, ROW(FOR_PEOPLE, .kind = ROW_TOTAL)))
        add_operation(table, "total", total, total);
    return 0;
}

/* `function` is the one whose calls or mix to list, or NO_ROW for all. */
static int add_list(struct th_view *view, struct th_columns *columns,
                    struct th_report_options options, uint32_t function) {
    const struct th_profile_data *data = columns->data;
    const char *obstacle = th_profile_list_obstacle(data, options.by);
    if (obstacle && view->medium == IN_CSV)
        return FAIL(ENODATA, "%s", obstacle);
    if (obstacle)
        options = (struct th_report_options){.top = th_profile_rows(&options)};
    if (options.by == BY_OPERATION)
        return add_mix(view, data->profile, function, options.top ?: ALL_ROWS);
    if (!th_view_shows(view, IN_TEXT))
        options.top = options.top ?: ALL_ROWS;
    struct list list = {view,
                        data,
                        columns,
                        options,
                        th_view_table(view, EVERYWHERE, lists[options.by].name),
                        .starts_with_name =
                            th_columns_are_wide(columns, view, &options) ? FOR_PEOPLE : IN_PAGE};
    if (list.table)
        list.table->keeps_digits = data->events && list.starts_with_name == IN_PAGE;
    int status = th_profile_list(columns, &options, obstacle ? NO_ROW : function,
                                 view->medium == IN_CSV ? add_csv_row : add_row, &list);
    add_total(&list);
    if (columns->sort.kind == SORT_INCLUSIVE && !data->has_inclusive && !obstacle)
        obstacle = data->events ? "this profile has no inclusive counts to sort by"
                                : th_profile_list_obstacle(data, BY_STACK);
    if (obstacle)
        th_view_note(view, FOR_PEOPLE, "warning", "%s", obstacle);
    if (list.lineless && *list.lineless)
        th_view_note(view, FOR_PEOPLE, "note",
                     "code in %.255s has no line information; build it with -g, or install its "
                     "debug symbols",
                     list.lineless);
    return status;
}

/* ---- The whole ---- */

static int add_to_text(struct th_view *view, struct th_columns *columns,
                       const struct th_report_options *options) {
    enum th_by by = options->by;
    if (!options->annotate)
        return add_list(view, columns, *options, NO_ROW);
    uint32_t function;
    int status = th_choose_function(columns->data, options->annotate, &function)
                     ?: th_view_annotation(view, columns, function, options);
    if (status < 0 || by == BY_FUNCTION || by == BY_LINE || by == BY_ADDRESS)
        return status;
    return add_list(view, columns, *options,
                    by == BY_CALLER || by == BY_OPERATION ? function : NO_ROW);
}

static int add_section(struct th_view *view, struct th_columns *columns, enum th_by by) {
    const struct th_profile_data *data = columns->data;
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, by == BY_LINE ? "Hot lines" : lists[by].name);
    bool has_lines = false;
    for (uint32_t i = 0; i < data->line_count; i++)
        has_lines |= data->lines[i].file != NO_ROW && th_tracks_any(data->lines[i].samples);
    if (by != BY_LINE || has_lines)
        return add_list(view, columns, (struct th_report_options){.by = by}, NO_ROW);
    th_view_note(view, IN_PAGE, "note",
                 "No sample has a source line; build with -g, or install the debug symbols.");
    return 0;
}

static int add_to_page(struct th_view *view, struct th_columns *columns) {
    const struct th_profile_data *data = columns->data;
    if (data->samples.best > 0)
        th_view_chart(view, CHART_FLAME, data->profile);
    if (!data->has_stacks && !data->events)
        th_view_note(view, IN_PAGE, "note", "%s", th_profile_list_obstacle(data, BY_STACK));
    int status = add_section(view, columns, BY_FUNCTION) ?: add_section(view, columns, BY_LINE);
    const struct th_profile *profile = data->profile;
    bool has_inlined = false, has_processes = false;
    for (uint32_t i = 0; i < data->line_count; i++)
        has_inlined |= data->lines[i].caller != NO_ROW;
    FOR_EACH (thread, profile->threads)
        has_processes |= thread->pid != profile->threads.at->pid;
    const bool is_telling[] = {[BY_DATA] = profile->data.count > 0,
                               [BY_INLINED] = has_inlined,
                               [BY_MODULE] = profile->modules.count > 1,
                               [BY_THREAD] = profile->threads.count > 1,
                               [BY_PROCESS] = has_processes,
                               [BY_OPERATION] = profile->operations.count > 0};
    for (enum th_by by = 0; status == 0 && by < LENGTH(is_telling); by++)
        status = is_telling[by] ? add_section(view, columns, by) : 0;
    return status;
}

static int add_samples(struct th_view *view, const struct th_profile_data *data,
                       const struct th_result *result, const struct th_report_options *options) {
    struct th_columns columns;
    int status = th_columns_open(&columns, data, result->counts, options);
    if (status < 0 || view->medium == IN_CSV)
        return status ?: add_list(view, &columns, *options, NO_ROW);
    if (th_tracks_any(data->samples) || (data->events && data->function_count > 0))
        return view->medium == IN_PAGE ? add_to_page(view, &columns)
                                       : add_to_text(view, &columns, options);
    th_view_emptiness(view, data->profile);
    return 0;
}

int th_view_profile(struct th_view *view, const struct th_result *result,
                    const struct th_report_options *options) {
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Profile");
    th_view_facts(view, result->profile);
    if (view->medium == IN_PAGE)
        th_view_remarks(view, result);
    struct th_profile_data data;
    int status =
        th_profile_data_open(&data, result->profile) ?: add_samples(view, &data, result, options);
    th_profile_data_free(&data);
    if (view->medium != IN_PAGE)
        th_view_remarks(view, result);
    return status;
}
