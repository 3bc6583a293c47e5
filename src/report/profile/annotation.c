#include "report/profile/annotation.h"

#include "base/error.h"
#include "report/numbers.h"
#include "report/profile/sample_cells.h"
#include "result/document.h"

#include <inttypes.h>
#include <stdlib.h>

enum { INSTRUCTIONS_AROUND = 8 };

/* A source line or an instruction. */
struct entry {
    struct th_key key; /* sorts it: a line's file and number, or an instruction's address */
    struct th_tracks samples;
    uint64_t inlined; /* samples in what was inlined at the line */
    const struct th_line_row
        *line; /* an instruction's; for a line, the last that added to `inlined` */
    const char *text;
    bool is_shown;
};

struct annotator {
    const struct th_profile_data *data;
    const struct th_function_row *function;
    struct th_sheet *sheet;
    struct th_rows entries;
    struct entry spare; /* is filled in when there is no memory */
    bool has_failed;
};

static struct entry *enter(struct annotator *annotator, struct th_key key) {
    uint32_t index = th_rows_enter(&annotator->entries, key);
    annotator->has_failed |= index == NO_ROW;
    return index == NO_ROW ? &annotator->spare : th_row(&annotator->entries, index);
}

/* The function's own file comes first, and lines without a file last. */
static struct entry *enter_line(struct annotator *annotator, uint32_t file, uint64_t line) {
    bool is_own = file != NO_ROW && file == annotator->function->file;
    return enter(annotator, (struct th_key){th_pair(!is_own, file), file == NO_ROW ? 0 : line});
}

static void gather_source(struct annotator *annotator) {
    const struct th_line_row *lines = annotator->data->lines;
    for (uint32_t i = annotator->function->first_line; i != NO_ROW; i = lines[i].next) {
        if (!th_tracks_any(lines[i].samples))
            continue;
        struct entry *entry = enter_line(annotator, lines[i].file, lines[i].line);
        th_tracks_add(&entry->samples, lines[i].samples);
        for (uint32_t at = lines[i].caller; at != NO_ROW; at = lines[at].caller) {
            entry = enter_line(annotator, lines[at].file, lines[at].line);
            entry->inlined += entry->line == &lines[i] ? 0 : lines[i].samples.best;
            entry->line = &lines[i];
        }
    }
    size_t i, j;
    json_t *excerpt, *text;
    json_array_foreach (json_object_get(annotator->function->json, "source"), i, excerpt)
        json_array_foreach (json_object_get(excerpt, "text"), j, text)
            enter_line(annotator, (uint32_t)th_json_get_whole(excerpt, "file_index"),
                       th_json_get_whole(excerpt, "line") + j)
                ->text = json_string_value(text);
}

static void add_gap(struct th_sheet_table *table) {
    th_skip_to_last_cell(table);
    th_table_cell(table, "...");
}

/* Prints the entries of one file, and returns how many there were. */
static uint32_t print_file(struct annotator *annotator, const uint32_t *order, uint32_t count) {
    const struct th_profile_data *data = annotator->data;
    const struct entry *first = th_row(&annotator->entries, order[0]), *entry;
    uint32_t file = (uint32_t)first->key.high, length = 0;
    bool has_inlined = false;
    for (; length < count &&
           (entry = th_row(&annotator->entries, order[length]))->key.high == first->key.high;
         length++)
        has_inlined |= entry->inlined > 0;

    struct th_sheet_table table = {0};
    th_sample_columns(&table, data->has_plain);
    if (has_inlined)
        th_table_column(&table, ALIGN_RIGHT, "inlined here", "");
    th_table_column(&table, ALIGN_RIGHT, "line", "");
    th_table_column(&table, ALIGN_LEFT,
                    *th_profile_file(data, file) ? th_profile_file(data, file) : "source", "");
    for (uint64_t i = 0, next = first->key.low; i < length; i++, next = entry->key.low + 1) {
        entry = th_row(&annotator->entries, order[i]);
        if (entry->key.low != next && entry->text)
            add_gap(&table);
        th_sample_cells(&table, data->has_plain, entry->samples, annotator->function->samples);
        if (has_inlined)
            th_table_cell(&table, "%s", entry->inlined ? th_sheet_whole(entry->inlined).text : "");
        if (entry->key.low > 0)
            th_table_cell(&table, "%" PRIu64, entry->key.low);
        th_skip_to_last_cell(&table);
        th_table_cell(&table, "%s",
                      entry->key.low > 0 ? entry->text ?: "" : "(no line information)");
    }
    th_table_print(&table, annotator->sheet);
    return length;
}

static void print_source(struct annotator *annotator, const uint32_t *order) {
    for (uint32_t done = 0; done < annotator->entries.count;)
        done += print_file(annotator, order + done, annotator->entries.count - done);
}

/* Samples whose address the result lacks come last. */
static void gather_assembly(struct annotator *annotator) {
    const struct th_profile_data *data = annotator->data;
    const struct th_function_row *function = annotator->function;
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        if (!th_tracks_any(address->samples))
            continue;
        struct entry *entry =
            enter(annotator, (struct th_key){!address->is_known, address->address});
        th_tracks_add(&entry->samples, address->samples);
        entry->line = address->is_known ? &data->lines[address->line] : NULL;
    }
    size_t i;
    json_t *instruction;
    json_array_foreach (json_object_get(function->json, "assembly"), i, instruction) {
        uint64_t address = function->address + th_json_get_whole(instruction, "offset");
        enter(annotator, (struct th_key){0, address})->text = th_json_get_text(instruction, "text");
    }
}

static void show_around_samples(struct annotator *annotator, const uint32_t *order, size_t around) {
    const struct th_rows *entries = &annotator->entries;
    for (size_t i = 0, next = 0; i < entries->count; i++) {
        if (!th_tracks_any(((const struct entry *)th_row(entries, order[i]))->samples))
            continue;
        for (next = MAX(next, i - MIN(i, around)); next < MIN(i + around + 1, entries->count);
             next++)
            ((struct entry *)th_row(entries, order[next]))->is_shown = true;
    }
}

static void print_assembly(struct annotator *annotator, const uint32_t *order) {
    const struct th_profile_data *data = annotator->data;
    struct th_sheet_table table = {0};
    th_sample_columns(&table, data->has_plain);
    th_table_column(&table, ALIGN_RIGHT, "address", "");
    th_table_column(&table, ALIGN_LEFT, "line", "");
    th_table_column(&table, ALIGN_LEFT, "instruction", "");
    bool was_shown = true;
    for (uint32_t i = 0; i < annotator->entries.count; i++) {
        const struct entry *entry = th_row(&annotator->entries, order[i]);
        if (was_shown && !entry->is_shown)
            add_gap(&table);
        if (!(was_shown = entry->is_shown))
            continue;
        th_sample_cells(&table, data->has_plain, entry->samples, annotator->function->samples);
        if (entry->key.high == 0)
            th_table_cell(&table, "0x%" PRIx64, entry->key.low);
        else
            th_table_cell(&table, "-");
        th_line_cell(&table, data, entry->line);
        th_table_cell(&table, "%s", entry->text ?: "");
    }
    th_table_print(&table, annotator->sheet);
}

static void print_part(struct annotator *annotator, enum th_by part, size_t around) {
    (part == BY_LINE ? gather_source : gather_assembly)(annotator);
    uint32_t *order = th_rows_order(&annotator->entries, th_compare_keys);
    annotator->has_failed |= !order;
    if (order && part == BY_LINE) {
        print_source(annotator, order);
    } else if (order) {
        show_around_samples(annotator, order, around);
        print_assembly(annotator, order);
    }
    free(order);
    th_rows_free(&annotator->entries);
}

static void print_heading(const struct annotator *annotator) {
    const struct th_profile_data *data = annotator->data;
    const struct th_function_row *function = annotator->function;
    struct th_sheet_table table = {0};
    th_sample_columns(&table, data->has_plain);
    th_table_column(&table, ALIGN_LEFT, "module", "");
    th_table_column(&table, ALIGN_LEFT, "function", "");
    th_sample_cells(&table, data->has_plain, function->samples, data->samples);
    th_table_cell(&table, "%s", function->module_name);
    th_table_cell(&table, "%s", th_profile_label(data, function->label));
    th_table_print(&table, annotator->sheet);
}

static void print_notes(const struct th_function_row *function, struct th_sheet *sheet) {
    size_t i;
    json_t *note;
    json_array_foreach (json_object_get(function->json, "notes"), i, note)
        th_sheet_paragraph(sheet, "note: ", json_string_value(note));
    char text[256];
    snprintf(text, sizeof text,
             "the result lacks this function's source and assembly: it keeps %d MiB of them, for "
             "the hottest functions; `tallyho profile --annotate NAME` keeps any one more",
             CODE_BUDGET_MIB);
    if (!th_tracks_any(function->samples))
        th_sheet_paragraph(sheet, "note: ", "this function has no samples of its own");
    else if (!json_object_get(function->json, "assembly"))
        th_sheet_paragraph(sheet, "note: ", text);
}

int th_annotation_print(const struct th_profile_data *data, uint32_t function,
                        const struct th_report_options *view, struct th_sheet *sheet) {
    struct annotator annotator = {.data = data,
                                  .function = &data->functions[function],
                                  .sheet = sheet,
                                  .entries = ROWS_OF(struct entry)};
    print_heading(&annotator);
    if (view->by != BY_ADDRESS)
        print_part(&annotator, BY_LINE, 0);
    if (view->by != BY_LINE)
        print_part(&annotator, BY_ADDRESS,
                   view->top == ALL_ROWS ? UINT32_MAX : INSTRUCTIONS_AROUND);
    print_notes(annotator.function, sheet);
    return annotator.has_failed ? FAIL_MEMORY() : 0;
}
