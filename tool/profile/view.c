#include "profile/view.h"

#include "base/error.h"
#include "base/text.h"
#include "profile/annotation.h"
#include "profile/listing.h"
#include "profile/names.h"
#include "report/cell_text.h"

#include <inttypes.h>
#include <string.h>

static bool has_text(const char *text) {
    return text && *text;
}

/* ---- Facts and remarks ---- */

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

static void explain_emptiness(struct th_view *view, const struct th_profile *profile) {
    const char *cause = "the run was too short for the period; give a smaller `--period`, or let "
                        "the program run longer";
    if (th_whole_of(profile->lost) > 0)
        cause = "all were lost";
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

static void add_remarks(struct th_view *view, const struct th_result *result) {
    const struct th_profile *profile = result->profile;
    uint64_t lost = th_whole_of(profile->lost), throttled = th_whole_of(profile->throttled);
    uint64_t cut = th_whole_of(profile->cut_stacks);
    /* A few stacks are cut in most runs, as a program starts. */
    bool is_usual = cut < profile->samples / 100;
    const char *note = own_note(view, result);
    if (*note)
        th_view_note(view, FOR_PEOPLE, "note", "%s", note);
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

/* ---- Lists ---- */

struct list {
    struct th_view *view;
    const struct th_profile_data *data;
    struct th_report_options options;
    struct th_table *table;
    const char *lineless; /* the first listed module whose row has no source line */
};

static const struct {
    const char *name, *csv_section, *heading;
} lists[] = {[BY_FUNCTION] = {"Functions", "profile-function", "function"},
             [BY_LINE] = {"Lines", "profile-line", "function"},
             [BY_ADDRESS] = {"Addresses", "profile-address", "function"},
             [BY_DATA] = {"Data", "profile-data", "data"},
             [BY_STACK] = {"Stacks", "profile-stack", "stack, innermost first"}};

static bool is_function(const struct list *list, const struct th_listed *row) {
    return list->options.by == BY_FUNCTION && row->kind == LISTED_ROW;
}

/* How much of the event the samples stand for. */
static struct th_cell amount_cell(const struct th_profile *profile, uint64_t samples) {
    uint64_t product;
    struct th_number amount = __builtin_mul_overflow(samples, profile->period, &product)
                                  ? th_real((double)samples * (double)profile->period)
                                  : th_whole(product);
    return th_amount_cell(samples > 0 ? amount : NO_NUMBER, profile->unit);
}

static void put_csv_figure(const struct list *list, const char *event, uint64_t samples,
                           const char *note) {
    struct th_cell cell = figure_cell(list->view, list->data->profile, th_whole(samples), NULL);
    th_put(list->table, COLUMN(event, IN_CSV), th_with_note(cell, note));
}

/* Every column of figures in every list, for people and then for CSV. */
static void put_figures(const struct list *list, const struct th_listed *row) {
    const struct th_profile_data *data = list->data;
    const struct th_profile *profile = data->profile;
    struct th_table *table = list->table;
    bool has_inclusive = data->has_inclusive && is_function(list, row);
    const struct th_row_ranks *ranks = is_function(list, row) ? row->function->record->ranks : NULL;
    th_put_samples(table, row->samples, data->samples);
    if (profile->period > 1 && list->options.by != BY_ADDRESS)
        th_put(table, COLUMN(profile->event, FOR_PEOPLE, .drop = DROP_FIRST),
               amount_cell(profile, row->samples.best));
    if (has_inclusive)
        th_put(table, COLUMN("inclusive", FOR_PEOPLE),
               th_share_cell(
                   th_real((double)row->function->inclusive / (double)MAX(data->samples.best, 1))));
    if (ranks && ranks->samples)
        th_put(table, COLUMN("imbalance", IN_PAGE), th_share_cell(ranks->samples->imbalance));

    const char *note = row->kind == LISTED_INLINED ? th_profile_label(data, row->function->label)
                       : row->line                 ? row->name
                                                   : row->module;
    put_csv_figure(list, "samples", row->samples.best, note);
    if (data->has_plain && (row->function || row->samples.plain > 0))
        put_csv_figure(list, "plain_samples", row->samples.plain, note);
    if (has_inclusive)
        put_csv_figure(list, "inclusive_samples", row->function->inclusive, note);
}

static const char inlined_mark[] = " (inlined)", frames_mark[] = " frames)";

static bool ends_with(const char *text, const char *end) {
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

/* The middle of a C++ name often says most, so a narrow column takes from it by its structure. */
static void abridge(char *text, size_t bytes) {
    bool has_mark = ends_with(text, inlined_mark) || ends_with(text, frames_mark);
    char *open = has_mark ? strrchr(text, '(') : NULL;
    char *mark = open && open > text ? open - 1 : text + strlen(text), first = *mark;
    size_t mark_bytes = strlen(mark);
    *mark = '\0';
    struct th_short_name brief = th_name_within(text, bytes - MIN(bytes, mark_bytes));
    *mark = first;
    memmove(mempcpy(text, brief.text, strlen(brief.text)), mark, mark_bytes + 1);
}

static void put_name(const struct list *list, enum th_media shown, const char *name,
                     const char *mark) {
    struct th_view *view = list->view;
    if (!th_view_shows(view, shown))
        return;
    bool is_whole = list->options.top == ALL_ROWS;
    th_put(list->table,
           COLUMN(lists[list->options.by].heading, shown, .is_whole = is_whole, .abridge = abridge,
                  .is_name = view->medium != IN_PAGE || list->options.by != BY_LINE),
           th_text_cell(
               th_format(&view->arena, "%s%s", is_whole ? name : th_short_name(name).text, mark)));
}

/* Each frame but the first gets a row of its own. A function that calls itself is one frame. */
static void put_stack(const struct list *list, const struct th_listed *row) {
    for (size_t at = 0, run; at < row->depth; at += run) {
        for (run = 1; at + run < row->depth && row->labels[at + run] == row->labels[at];)
            run++;
        char frames[40];
        snprintf(frames, sizeof frames, " (%zu%s", run, frames_mark);
        if (at > 0)
            th_table_row(list->table, ROW(IN_TEXT, .depth = 1));
        put_name(list, IN_TEXT, th_profile_label(list->data, row->labels[at]),
                 run > 1 ? frames : "");
    }
}

/* In a terminal the name comes last, since it may be of any length. The page starts with it. */
static void put_cells(const struct list *list, const struct th_listed *row) {
    struct th_view *view = list->view;
    struct th_table *table = list->table;
    bool is_by_line = list->options.by == BY_LINE;
    const char *mark = row->kind == LISTED_INLINED ? inlined_mark : "";
    struct th_cell line = th_line_cell(view, list->data, row->line);
    if (is_by_line)
        th_put(table, COLUMN("line", IN_PAGE), line.text ? line : th_text_cell("(no line)"));
    else
        put_name(list, IN_PAGE, row->name, mark);
    put_figures(list, row);
    if (row->variable)
        th_put(table, COLUMN("size", FOR_PEOPLE), th_amount_cell(row->variable->bytes, "bytes"));
    th_put(table,
           COLUMN("module", is_by_line ? IN_TEXT : FOR_PEOPLE,
                  .drop = is_by_line ? DROP_FIRST : DROP_NEVER),
           th_text_cell(row->module));
    if (row->address)
        th_put(table, COLUMN("address", IN_TEXT),
               th_address_cell(view, row->address->address, row->address->is_known));
    th_put(table, COLUMN("line", IN_TEXT, .drop = is_by_line ? DROP_NEVER : DROP_FIRST), line);
    if (row->labels)
        put_stack(list, row);
    else
        put_name(list, is_by_line ? FOR_PEOPLE : IN_TEXT, row->name, mark);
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
        return th_format(arena, "%s+0x%" PRIx64, row->module, row->address->address);
    if (row->line && !row->address && row->line->file != NO_ROW)
        return th_format(arena, "%s:%u", th_profile_file(list->data, row->line->file),
                         row->line->line);
    if (row->labels)
        return th_printed(arena, put_folded, &(struct stack){list->data, row});
    return row->line ? "" : row->name;
}

static void add_csv_row(const struct th_listed *row, void *context) {
    const struct list *list = context;
    const char *section = row->kind == LISTED_ROW       ? lists[list->options.by].csv_section
                          : row->kind == LISTED_INLINED ? "profile-inlined"
                                                        : "profile-rest";
    th_table_row(list->table,
                 ROW(IN_CSV, .csv_section = section, .csv_name = csv_name_of(list, row)));
    put_figures(list, row);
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
                     !th_shows_inlined(&(struct th_report_options){0}, row->samples.best,
                                       list->data->samples.best);
    th_table_row(list->table, ROW(FOR_PEOPLE, is_folded ? ROW_PART : ROW_PLAIN,
                                  .depth = row->kind == LISTED_INLINED && !is_folded,
                                  .is_open = is_first_line, .chart = chart_of(list, row)));
    put_cells(list, row);
    if (list->options.by == BY_LINE && row->line && row->line->file == NO_ROW &&
        *row->module != '[')
        list->lineless = list->lineless ?: row->module;
}

static int add_list(struct th_view *view, const struct th_profile_data *data,
                    struct th_report_options options) {
    const char *obstacle = th_profile_list_obstacle(data, options.by);
    if (obstacle && view->medium == IN_CSV)
        return FAIL(ENODATA, "%s", obstacle);
    if (obstacle)
        options = (struct th_report_options){.top = th_profile_rows(&options)};
    if (!th_view_shows(view, IN_TEXT))
        options.top = options.top ?: ALL_ROWS;
    struct list list = {view, data, options,
                        .table = th_view_table(view, EVERYWHERE, lists[options.by].name)};
    int status =
        th_profile_list(data, &options, view->medium == IN_CSV ? add_csv_row : add_row, &list);
    if (obstacle)
        th_view_note(view, FOR_PEOPLE, "warning", "%s", obstacle);
    if (has_text(list.lineless))
        th_view_note(view, FOR_PEOPLE, "note",
                     "code in %.255s has no line information; build it with -g, or install its "
                     "debug symbols",
                     list.lineless);
    return status;
}

/* ---- The whole ---- */

static int add_to_text(struct th_view *view, const struct th_profile_data *data,
                       const struct th_report_options *options) {
    if (!options->annotate)
        return add_list(view, data, *options);
    uint32_t function;
    int status = th_choose_function(data, options->annotate, &function)
                     ?: th_view_annotation(view, data, function, options);
    return status == 0 && (options->by == BY_DATA || options->by == BY_STACK)
               ? add_list(view, data, *options)
               : status;
}

static int add_section(struct th_view *view, const struct th_profile_data *data, enum th_by by) {
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, by == BY_LINE ? "Hot lines" : lists[by].name);
    bool has_lines = false;
    for (uint32_t i = 0; i < data->line_count; i++)
        has_lines |= data->lines[i].file != NO_ROW && th_tracks_any(data->lines[i].samples);
    if (by != BY_LINE || has_lines)
        return add_list(view, data, (struct th_report_options){.by = by});
    th_view_note(view, IN_PAGE, "note",
                 "No sample has a source line; build with -g, or install the debug symbols.");
    return 0;
}

static int add_to_page(struct th_view *view, const struct th_profile_data *data) {
    if (data->samples.best > 0)
        th_view_chart(view, CHART_FLAME, data->profile);
    if (!data->has_stacks)
        th_view_note(view, IN_PAGE, "note", "%s", th_profile_list_obstacle(data, BY_STACK));
    int status = add_section(view, data, BY_FUNCTION) ?: add_section(view, data, BY_LINE);
    return status == 0 && data->profile->data.count > 0 ? add_section(view, data, BY_DATA) : status;
}

static int add_samples(struct th_view *view, const struct th_profile_data *data,
                       const struct th_report_options *options) {
    if (view->medium == IN_CSV)
        return add_list(view, data, *options);
    if (th_tracks_any(data->samples))
        return view->medium == IN_PAGE ? add_to_page(view, data) : add_to_text(view, data, options);
    explain_emptiness(view, data->profile);
    return 0;
}

int th_view_profile(struct th_view *view, const struct th_result *result,
                    const struct th_report_options *options) {
    th_view_mark(view, IN_PAGE, BLOCK_SECTION, "Profile");
    add_summary(view, result->profile);
    add_facts(view, result->profile);
    if (view->medium == IN_PAGE)
        add_remarks(view, result);
    struct th_profile_data data;
    int status = th_profile_data_open(&data, result->profile) ?: add_samples(view, &data, options);
    th_profile_data_free(&data);
    if (view->medium != IN_PAGE)
        add_remarks(view, result);
    return status;
}
