#include "profile/annotation.h"

#include "base/error.h"
#include "profile/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Cells ---- */

struct th_cell th_line_cell(struct th_view *view, const struct th_profile_data *data,
                            const struct th_line_row *line) {
    if (!line || line->file == NO_ROW)
        return th_text_cell(NULL);
    return th_text_cell(
        th_format(&view->arena, "%s:%u", basename(th_profile_file(data, line->file)), line->line));
}

struct th_cell th_address_cell(struct th_view *view, uint64_t address, bool is_known) {
    return is_known ? th_numeric_text_cell(th_format(&view->arena, "0x%" PRIx64, address),
                                           th_whole(address))
                    : th_numeric_text_cell("-", NULL_NUMBER);
}

/* ---- Source ---- */

enum { INSTRUCTIONS_AROUND = 8 };

/* A source line or an instruction. */
struct entry {
    struct th_key key; /* sorts it: a line's file and number, or an instruction's address */
    struct th_tracks samples;
    uint64_t inlined; /* samples in what was inlined at the line */
    uint64_t calls, in_calls;
    const struct th_line_row *line; /* an instruction's */
    const void *last_added;         /* the row that last added to a line's inlined code or calls */
    const struct th_call_row *most_made; /* of an instruction's calls */
    uint32_t callees;
    const char *text;
    bool is_shown;
    uint64_t values[];
};

struct annotator {
    const struct th_profile_data *data;
    struct th_columns *columns;
    const struct th_function_row *function;
    struct th_view *view;
    struct th_rows entries;
    struct entry *spare; /* is filled in when there is no memory */
    bool has_failed;
};

static struct entry *enter(struct annotator *annotator, struct th_key key) {
    uint32_t index = th_rows_enter(&annotator->entries, key);
    annotator->has_failed |= index == NO_ROW;
    return index == NO_ROW ? annotator->spare : th_row(&annotator->entries, index);
}

static void add_own(const struct annotator *annotator, struct entry *entry,
                    struct th_tracks samples, const uint64_t *values) {
    th_tracks_add(&entry->samples, samples);
    for (uint32_t i = 0; values && i < annotator->data->event_count; i++)
        entry->values[i] += values[i];
}

static bool is_own_call(const struct annotator *annotator, const struct th_call_row *call) {
    return call->caller == annotator->function - annotator->data->functions;
}

static void add_call(const struct annotator *annotator, struct entry *entry,
                     const struct th_call_row *call) {
    if (entry->last_added == call)
        return;
    entry->last_added = call;
    entry->callees++;
    if (!entry->most_made || call->calls > entry->most_made->calls)
        entry->most_made = call;
    entry->calls += call->calls;
    entry->in_calls += call->values ? call->values[annotator->columns->sort.event] : 0;
}

/* Shares are of the function's own. */
static void put_figures(const struct annotator *annotator, struct th_table *table,
                        const struct entry *entry) {
    struct th_columns *columns = annotator->columns;
    struct th_amounts total = th_function_amounts(annotator->data, annotator->function);
    th_put_own(table, columns,
               &(struct th_amounts){entry->samples, .values = total.values ? entry->values : NULL},
               &total, true);
    th_put(table, COLUMN("inlined here", IN_TEXT), th_lead_cell(columns, entry->inlined));
    th_put(table, COLUMN("in callees", IN_TEXT), th_lead_cell(columns, entry->in_calls));
    th_put(table, COLUMN("calls made", IN_TEXT),
           th_amount_cell(entry->calls > 0 ? th_whole(entry->calls) : NO_NUMBER, NULL));
}

/* The function's own file comes first, and lines without a file last. */
static struct entry *enter_line(struct annotator *annotator, uint32_t file, uint64_t line) {
    bool is_own = file != NO_ROW && file == annotator->function->file;
    return enter(annotator, (struct th_key){th_pair(!is_own, file), file == NO_ROW ? 0 : line});
}

static void gather_source(struct annotator *annotator) {
    const struct th_profile_data *data = annotator->data;
    const struct th_line_row *lines = data->lines;
    for (uint32_t i = annotator->function->first_line; i != NO_ROW; i = lines[i].next) {
        if (!th_tracks_any(lines[i].samples))
            continue;
        struct entry *entry = enter_line(annotator, lines[i].file, lines[i].line);
        add_own(annotator, entry, lines[i].samples, lines[i].values);
        uint64_t own = th_own_amount(
            annotator->columns, &(struct th_amounts){lines[i].samples, .values = lines[i].values});
        for (uint32_t at = lines[i].caller; at != NO_ROW; at = lines[at].caller) {
            entry = enter_line(annotator, lines[at].file, lines[at].line);
            entry->inlined += entry->last_added == &lines[i] ? 0 : own;
            entry->last_added = &lines[i];
        }
    }
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++)
        for (uint32_t at = is_own_call(annotator, call) ? data->addresses[call->address].line
                                                        : NO_ROW;
             at != NO_ROW; at = lines[at].caller)
            add_call(annotator, enter_line(annotator, lines[at].file, lines[at].line), call);
    FOR_EACH (excerpt, annotator->function->record->source)
        for (uint32_t i = 0; i < excerpt->text.count; i++)
            enter_line(annotator, (uint32_t)excerpt->file_index, excerpt->line + i)->text =
                excerpt->text.at[i];
}

static void put_code(struct th_table *table, const char *heading, const char *text) {
    th_put(table, COLUMN(heading, IN_TEXT, .is_name = true, .is_whole = true),
           th_text_cell(text ?: ""));
}

static void add_gap(struct th_table *table, const char *heading) {
    th_table_row(table, ROW(IN_TEXT));
    put_code(table, heading, "...");
}

static void add_line(const struct annotator *annotator, struct th_table *table, const char *heading,
                     const struct entry *entry) {
    uint64_t number = entry->key.low;
    th_table_row(table, ROW(IN_TEXT));
    put_figures(annotator, table, entry);
    th_put(table, COLUMN("line", IN_TEXT),
           th_numeric_text_cell(number > 0 ? th_format(&annotator->view->arena, "%" PRIu64, number)
                                           : "",
                                th_whole(number)));
    put_code(table, heading, number > 0 ? entry->text : "(no line information)");
}

/* A table for each file. */
static void add_source(const struct annotator *annotator, const uint32_t *order) {
    struct th_table *table = NULL;
    const struct entry *last = NULL;
    for (uint32_t i = 0; i < annotator->entries.count; i++) {
        const struct entry *entry = th_row(&annotator->entries, order[i]);
        const char *path = th_profile_file(annotator->data, (uint32_t)entry->key.high);
        const char *heading = *path ? path : "source";
        if (!last || entry->key.high != last->key.high)
            table = th_view_table(annotator->view, IN_TEXT, "Source");
        else if (entry->key.low != last->key.low + 1 && entry->text)
            add_gap(table, heading);
        add_line(annotator, table, heading, entry);
        last = entry;
    }
}

/* ---- Assembly ---- */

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
        add_own(annotator, entry, address->samples, address->values);
        entry->line = address->is_known ? &data->lines[address->line] : NULL;
    }
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++)
        if (is_own_call(annotator, call))
            add_call(annotator,
                     enter(annotator, (struct th_key){0, data->addresses[call->address].address}),
                     call);
    FOR_EACH (instruction, function->record->assembly)
        enter(annotator, (struct th_key){0, function->address + instruction->offset})->text =
            instruction->text;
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

/* With what it called most, which its operand does not say. */
static const char *instruction_text(const struct annotator *annotator, const struct entry *entry) {
    const struct th_profile_data *data = annotator->data;
    struct th_arena *arena = &annotator->view->arena;
    if (!entry->most_made)
        return entry->text;
    const char *name = th_profile_label(data, data->functions[entry->most_made->callee].label);
    return th_format(arena, "%s <%s>%s", entry->text ?: "", th_short_name(name).text,
                     entry->callees > 1 ? th_format(arena, " and %u more", entry->callees - 1)
                                        : "");
}

static void add_assembly(const struct annotator *annotator, const uint32_t *order) {
    struct th_view *view = annotator->view;
    struct th_table *table = th_view_table(view, IN_TEXT, "Assembly");
    bool was_shown = true;
    for (uint32_t i = 0; i < annotator->entries.count; i++) {
        const struct entry *entry = th_row(&annotator->entries, order[i]);
        if (was_shown && !entry->is_shown)
            add_gap(table, "instruction");
        if (!(was_shown = entry->is_shown))
            continue;
        th_table_row(table, ROW(IN_TEXT));
        put_figures(annotator, table, entry);
        th_put(table, COLUMN("address", IN_TEXT),
               th_address_cell(view, entry->key.low, entry->key.high == 0));
        th_put(table, COLUMN("line", IN_TEXT), th_line_cell(view, annotator->data, entry->line));
        put_code(table, "instruction", instruction_text(annotator, entry));
    }
}

/* ---- The whole ---- */

static void add_part(struct annotator *annotator, enum th_by part, size_t around) {
    (part == BY_LINE ? gather_source : gather_assembly)(annotator);
    uint32_t *order = th_rows_order(&annotator->entries, th_compare_keys);
    annotator->has_failed |= !order;
    if (order && part == BY_LINE) {
        add_source(annotator, order);
    } else if (order) {
        show_around_samples(annotator, order, around);
        add_assembly(annotator, order);
    }
    free(order);
    th_rows_free(&annotator->entries);
}

static void add_heading(const struct annotator *annotator) {
    const struct th_function_row *function = annotator->function;
    struct th_table *table = th_view_table(annotator->view, IN_TEXT, "Function");
    th_table_row(table, ROW(IN_TEXT));
    struct th_amounts amounts = th_function_amounts(annotator->data, function);
    struct th_amounts total = th_total_amounts(annotator->data);
    th_put_own(table, annotator->columns, &amounts, &total, false);
    if (amounts.values)
        th_put_inclusive(table, annotator->columns, &amounts, false);
    th_put(table, COLUMN("module", IN_TEXT), th_text_cell(function->module_name));
    put_code(table, "function", th_profile_label(annotator->data, function->label));
}

static void add_notes(struct th_view *view, const struct th_function_row *function) {
    FOR_EACH (note, function->record->notes)
        th_view_note(view, IN_TEXT, "note", "%s", *note);
    if (!th_tracks_any(function->samples))
        th_view_note(view, IN_TEXT, "note", "this function has no samples of its own");
    else if (!function->record->assembly.at)
        th_view_note(
            view, IN_TEXT, "note",
            "the result lacks this function's source and assembly: it keeps %d MiB of them, for "
            "the hottest functions; `tallyho profile --annotate NAME` keeps any one more",
            CODE_BUDGET_MIB);
}

int th_view_annotation(struct th_view *view, struct th_columns *columns, uint32_t function,
                       const struct th_report_options *options) {
    const struct th_profile_data *data = columns->data;
    size_t bytes = sizeof(struct entry) + data->event_count * sizeof(uint64_t);
    struct annotator annotator = {.data = data,
                                  .columns = columns,
                                  .function = &data->functions[function],
                                  .view = view,
                                  .entries.row_bytes = bytes,
                                  .spare = th_arena_take(&view->arena, bytes)};
    if (!annotator.spare)
        return FAIL_MEMORY();
    add_heading(&annotator);
    if (options->by == BY_CALLER || options->by == BY_OPERATION)
        return 0;
    if (options->by != BY_ADDRESS)
        add_part(&annotator, BY_LINE, 0);
    if (options->by != BY_LINE)
        add_part(&annotator, BY_ADDRESS,
                 options->top == ALL_ROWS ? UINT32_MAX : INSTRUCTIONS_AROUND);
    add_notes(view, annotator.function);
    return annotator.has_failed ? FAIL_MEMORY() : 0;
}
