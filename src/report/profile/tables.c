#include "report/profile/tables.h"

#include "base/text.h"
#include "report/numbers.h"
#include "report/profile/annotation.h"
#include "report/profile/choose_function.h"
#include "report/profile/function_names.h"
#include "report/profile/listing.h"
#include "report/profile/sample_cells.h"
#include "result/document.h"

#include <inttypes.h>
#include <string.h>

static void add_fact(struct th_sheet_table *table, const json_t *section, const char *key,
                     const char *heading, const char *unit) {
    const json_t *value = json_object_get(section, key);
    if (!value)
        return;
    th_table_column(table, json_is_string(value) ? ALIGN_LEFT : ALIGN_RIGHT, heading, "");
    th_table_cell(table, "%s", json_string_value(value) ?: th_sheet_number(value, unit).text);
}

static void print_facts(const json_t *section, struct th_sheet *sheet) {
    struct th_sheet_table table = {0};
    add_fact(&table, section, "event", "profile of", "");
    add_fact(&table, section, "source", "source", "");
    add_fact(&table, section, "period", "period", th_json_get_text(section, "unit"));
    add_fact(&table, section, "samples", "samples", "");
    add_fact(&table, section, "plain_samples", "plain", "");
    add_fact(&table, section, "lost", "lost", "");
    add_fact(&table, section, "throttled", "throttled", "");
    add_fact(&table, section, "cut_stacks", "cut stacks", "");
    const char *attribution = th_json_get_text(section, "attribution");
    const char *method = th_json_get_text(section, "method");
    if (*attribution) {
        th_table_column(&table, ALIGN_LEFT, "attribution", "");
        th_table_cell(&table, "%s%s%s", attribution, *method ? ": " : "", method);
    }
    th_table_print(&table, sheet);
}

static void print_emptiness(const struct th_profile_data *data, struct th_sheet *sheet) {
    const char *text = "the run was too short for the period; give a smaller `--period`, or let "
                       "the program run longer";
    if (th_json_get_whole(data->section, "lost") > 0)
        text = "all were lost";
    else if (data->period == 1)
        text = "the event did not occur";
    th_sheet_paragraph(sheet, "no samples: ", text);
}

/* Without its start, if the event's count has that as a footnote, as it does for a model. */
static const char *own_note(const json_t *result, const json_t *section) {
    const json_t *count =
        json_object_get(json_object_get(result, "counts"), th_json_get_text(section, "event"));
    const char *note = th_json_get_text(section, "note"), *shown = th_json_get_text(count, "note");
    if (!th_starts_with(note, shown))
        return note;
    const char *rest = note + strlen(shown);
    return th_starts_with(rest, "; ") ? rest + 2 : *rest ? note : "";
}

static void print_remarks(const json_t *section, const char *note, struct th_sheet *sheet) {
    static const struct {
        const char *key, *before, *after;
    } doubts[] = {
        {"lost", "lost samples (",
         ") are in no row, so shares may be off; a larger `--period` loses fewer"},
        {"throttled", "the kernel held sampling back (times: ",
         "), so samples times period falls short of the count; give a larger `--period`"},
        {"cut_stacks", "samples with cut stacks (",
         ") are missing from the inclusive figures of their outer callers"},
    };
    if (*note)
        th_sheet_paragraph(sheet, "note: ", note);
    for (size_t i = 0; i < LENGTH(doubts); i++) {
        uint64_t count = th_json_get_whole(section, doubts[i].key);
        char text[256];
        snprintf(text, sizeof text, "%s%s%s", doubts[i].before, th_sheet_whole(count).text,
                 doubts[i].after);
        /* A few stacks are cut in most runs, as a program starts. */
        bool is_usual = strcmp(doubts[i].key, "cut_stacks") == 0 &&
                        count < th_json_get_whole(section, "samples") / 100;
        if (count > 0 && !is_usual)
            th_sheet_paragraph(sheet, "warning: ", text);
    }
}

struct list {
    struct th_sheet_table table;
    enum th_by by;
    bool has_plain, has_amount, has_inclusive, has_whole_names;
    const char *lineless; /* the first listed module whose row has no source line */
};

static void add_name(struct list *list, const char *before, const char *name, const char *after) {
    struct th_short_name brief = th_short_name(name);
    th_table_cell(&list->table, "%s%s%s", before, list->has_whole_names ? name : brief.text, after);
}

static void add_columns(struct list *list, const struct th_profile_data *data) {
    static const char *const headings[][6] = {
        [BY_FUNCTION] = {"module", "function"},
        [BY_LINE] = {"module", "line", "function"},
        [BY_ADDRESS] = {"module", "address", "line", "function", "instruction"},
        [BY_DATA] = {"size", "module", "data"},
        [BY_STACK] = {"stack, innermost first"}};
    th_sample_columns(&list->table, list->has_plain);
    if (list->has_amount)
        th_table_column(&list->table, ALIGN_RIGHT, th_json_get_text(data->section, "event"), "");
    if (list->has_inclusive)
        th_table_column(&list->table, ALIGN_RIGHT, "inclusive", "");
    for (const char *const *heading = headings[list->by]; *heading; heading++)
        th_table_column(&list->table, strcmp(*heading, "size") ? ALIGN_LEFT : ALIGN_RIGHT, *heading,
                        "");
}

/* How much of the event the samples stand for. */
static void add_amount(struct th_sheet_table *table, const struct th_profile_data *data,
                       uint64_t samples) {
    uint64_t product;
    json_auto_t *amount = __builtin_mul_overflow(samples, data->period, &product)
                              ? json_real((double)samples * (double)data->period)
                              : th_json_number(product);
    const char *unit = th_json_get_text(data->section, "unit");
    th_table_cell(table, "%s", samples > 0 ? th_sheet_number(amount, unit).text : "");
}

/* A function that calls itself is one line. */
static void add_stack(struct list *list, const struct th_profile_data *data,
                      const struct th_listed *row) {
    for (size_t at = 0, run; at < row->depth; at += run) {
        for (run = 1; at + run < row->depth && row->labels[at + run] == row->labels[at];)
            run++;
        char frames[40];
        snprintf(frames, sizeof frames, " (%zu frames)", run);
        th_skip_to_last_cell(&list->table);
        add_name(list, at > 0 ? "  " : "", th_profile_label(data, row->labels[at]),
                 run > 1 ? frames : "");
    }
}

static void add_place(struct list *list, const struct th_profile_data *data,
                      const struct th_listed *row) {
    struct th_sheet_table *table = &list->table;
    const json_t *bytes = json_object_get(row->data, "bytes");
    if (row->data)
        th_table_cell(table, "%s", bytes ? th_sheet_number(bytes, "bytes").text : "");
    th_table_cell(table, "%s", row->module);
    if (row->address && row->address->is_known)
        th_table_cell(table, "0x%" PRIx64, row->address->address);
    else if (row->address)
        th_table_cell(table, "-");
    if (row->line)
        th_line_cell(table, data, row->line);
    if (list->by == BY_LINE && row->line && row->line->file == NO_ROW && *row->module != '[')
        list->lineless = list->lineless ?: row->module;
    add_name(list, "", row->name, "");
    if (row->address)
        th_table_cell(table, "%s",
                      th_profile_instruction(data, (uint32_t)(row->address - data->addresses)));
}

static void add_row(const struct th_profile_data *data, const struct th_listed *row,
                    void *context) {
    struct list *list = context;
    struct th_sheet_table *table = &list->table;
    th_sample_cells(table, list->has_plain, row->samples, data->samples);
    if (list->has_amount)
        add_amount(table, data, row->samples.best);
    if (row->kind != LISTED_ROW) {
        th_skip_to_last_cell(table);
        bool is_inlined = row->kind == LISTED_INLINED;
        add_name(list, is_inlined ? "  " : "", row->name, is_inlined ? " (inlined)" : "");
        return;
    }
    if (list->has_inclusive)
        th_samples_share_cell(table, row->function->inclusive, data->samples.best);
    if (row->labels)
        add_stack(list, data, row);
    else
        add_place(list, data, row);
}

static void print_lack_of_lines(const char *module, struct th_sheet *sheet) {
    char text[400];
    snprintf(text, sizeof text,
             "code in %.255s has no line information; build it with -g, or install its debug "
             "symbols",
             module);
    th_sheet_paragraph(sheet, "note: ", text);
}

static int print_list(const struct th_profile_data *data, struct th_report_options view,
                      struct th_sheet *sheet) {
    const char *obstacle = th_listing_obstacle(data, view.by);
    if (obstacle)
        view = (struct th_report_options){.top = th_profile_rows(&view)};
    struct list list = {.by = view.by,
                        .has_plain = data->has_plain && view.by != BY_DATA && view.by != BY_STACK,
                        .has_amount = data->period > 1 && view.by != BY_ADDRESS,
                        .has_inclusive = data->has_inclusive && view.by == BY_FUNCTION,
                        .has_whole_names = view.top == ALL_ROWS};
    add_columns(&list, data);
    int status = th_listing_each(data, &view, add_row, &list);
    th_table_print(&list.table, sheet);
    if (obstacle)
        th_sheet_paragraph(sheet, "warning: ", obstacle);
    if (list.lineless && *list.lineless)
        print_lack_of_lines(list.lineless, sheet);
    return status;
}

static int print_view(const struct th_profile_data *data, const struct th_report_options *view,
                      struct th_sheet *sheet) {
    if (!th_tracks_any(data->samples)) {
        print_emptiness(data, sheet);
        return 0;
    }
    if (!view->annotate)
        return print_list(data, *view, sheet);
    uint32_t function;
    int status = th_choose_function(data, view->annotate, &function)
                     ?: th_annotation_print(data, function, view, sheet);
    return status == 0 && (view->by == BY_DATA || view->by == BY_STACK)
               ? print_list(data, *view, sheet)
               : status;
}

int th_profile_tables_print(json_t *result, const struct th_report_options *view,
                            struct th_sheet *sheet) {
    json_t *section = json_object_get(result, "profile");
    if (!section)
        return 0;
    print_facts(section, sheet);
    struct th_profile_data data;
    int status = th_profile_data_open(&data, section) ?: print_view(&data, view, sheet);
    print_remarks(section, own_note(result, section), sheet);
    th_profile_data_free(&data);
    return status;
}
