#include "code.h"

#include "profile/listing.h"

#include <inttypes.h>
#include <string.h>

/* ---- The flame graph ---- */

static uint64_t caller_of(const struct th_named_stack *stack) {
    return (uint32_t)(stack->key.high + 1); /* NO_ROW wraps round to 0 */
}

static uint64_t label_of(const struct th_named_stack *stack) {
    return stack->key.low;
}

static uint64_t samples_of(const struct th_named_stack *stack) {
    return stack->samples;
}

/* Frame 0 is the whole profile, and the stacks follow it. */
static void put_frames(struct script *script, const char *key, const struct th_rows *stacks,
                       uint64_t (*get)(const struct th_named_stack *stack)) {
    script_open(script, key, '[');
    script_whole(script, NULL, 0);
    for (uint32_t i = 0; i < stacks->count; i++)
        script_whole(script, NULL, get(th_row(stacks, i)));
    script_close(script, ']');
}

static int put_flame(struct script *script, const struct th_profile_data *data) {
    struct th_named_stacks stacks;
    int status = th_named_stacks_open(&stacks, data);
    script_flag(script, "hasStacks", data->has_stacks);
    script_open(script, "frames", '{');
    put_frames(script, "caller", &stacks.rows, caller_of);
    put_frames(script, "name", &stacks.rows, label_of);
    put_frames(script, "own", &stacks.rows, samples_of);
    script_close(script, '}');
    th_named_stacks_free(&stacks);
    return status;
}

/* ---- Functions ---- */

struct instruction {
    struct th_key key; /* its address */
    uint64_t samples;
    const struct th_line_row *line;
    const char *text;
};

static void put_instruction(struct script *script, const struct th_profile_data *data,
                            const struct instruction *instruction) {
    char text[300];
    snprintf(text, sizeof text, "0x%" PRIx64, instruction->key.high);
    script_open(script, NULL, '[');
    script_text(script, NULL, text);
    script_text(script, NULL, instruction->text);
    script_whole(script, NULL, instruction->samples);
    if (instruction->line && instruction->line->file != NO_ROW) {
        snprintf(text, sizeof text, "%.255s:%" PRIu32,
                 basename(th_profile_file(data, instruction->line->file)), instruction->line->line);
        script_text(script, NULL, text);
    }
    script_close(script, ']');
}

static void put_assembly(struct script *script, const struct th_profile_data *data,
                         const struct th_function_row *function) {
    struct th_rows rows = ROWS_OF(struct instruction);
    struct instruction *row;
    FOR_EACH (listed, function->record->assembly)
        if ((row = th_row_enter(&rows, (struct th_key){function->address + listed->offset, 0})))
            row->text = listed->text;
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        if (address->is_known &&
            (row = th_row_enter(&rows, (struct th_key){address->address, 0}))) {
            row->samples += address->samples.best;
            row->line = &data->lines[address->line];
        }
    }
    script_open(script, "assembly", '[');
    for (uint32_t i = 0; i < rows.count; i++)
        if ((row = th_row(&rows, i))->text)
            put_instruction(script, data, row);
    script_close(script, ']');
    th_rows_free(&rows);
}

static void put_function(struct script *script, const struct th_profile_data *data,
                         const struct th_function_row *function) {
    const struct th_profile_function *record = function->record;
    script_open(script, NULL, '{');
    script_whole(script, "name", function->label);
    if (record->notes.count > 0)
        script_texts(script, "notes", record->notes);
    script_open(script, "spans", '[');
    FOR_EACH (excerpt, record->source)
        script_three(script, excerpt->file_index, excerpt->line, excerpt->text.count);
    script_close(script, ']');
    if (record->assembly.count > 0)
        put_assembly(script, data, function);
    script_close(script, '}');
}

static void put_sources(struct script *script, const struct th_profile *profile) {
    script_texts(script, "paths", profile->files);
    script_open(script, "excerpts", '[');
    FOR_EACH (function, profile->functions)
        FOR_EACH (excerpt, function->source) {
            script_open(script, NULL, '[');
            script_whole(script, NULL, excerpt->file_index);
            script_whole(script, NULL, excerpt->line);
            script_texts(script, NULL, excerpt->text);
            script_close(script, ']');
        }
    script_close(script, ']');
    script_open(script, "lines", '[');
    FOR_EACH (line, profile->lines)
        if (th_is_known(line->file_index) && line->samples > 0)
            script_three(script, th_whole_of(line->file_index), th_whole_of(line->line),
                         line->samples);
    script_close(script, ']');
}

/* ---- An exact profile's calls ---- */

struct edge {
    struct th_key key; /* the caller's label, or NO_ROW; the callee's */
    uint64_t calls, values[];
};

static bool shows_event(const struct th_profile_data *data, uint32_t event) {
    return data->has_inclusive && !data->events[event].is_missing;
}

static void put_edge(struct script *script, const struct th_profile_data *data,
                     const struct edge *edge) {
    script_open(script, NULL, '[');
    script_number(script, NULL, edge->key.high == NO_ROW ? th_real(-1) : th_whole(edge->key.high));
    script_whole(script, NULL, edge->key.low);
    script_whole(script, NULL, edge->calls);
    for (uint32_t i = 0; i < data->event_count; i++)
        if (shows_event(data, i))
            script_whole(script, NULL, edge->values[i]);
    script_close(script, ']');
}

static void put_calls(struct script *script, const struct th_profile_data *data) {
    struct th_rows edges = {.row_bytes =
                                sizeof(struct edge) + data->event_count * sizeof(uint64_t)};
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        uint32_t caller = call->caller == NO_ROW ? NO_ROW : data->functions[call->caller].label;
        struct edge *edge =
            th_row_enter(&edges, (struct th_key){caller, data->functions[call->callee].label});
        if (!edge)
            break;
        edge->calls += call->calls;
        for (uint32_t i = 0; call->values && i < data->event_count; i++)
            edge->values[i] += call->values[i];
    }
    script_open(script, "calls", '[');
    for (uint32_t i = 0; i < edges.count; i++)
        put_edge(script, data, th_row(&edges, i));
    script_close(script, ']');
    th_rows_free(&edges);
    script_open(script, "events", '[');
    for (uint32_t i = 0; i < data->event_count; i++) {
        const struct th_event_row *event = &data->events[i];
        const char *both[] = {event->name, event->unit};
        if (shows_event(data, i))
            script_texts(script, NULL, (struct th_texts){both, .count = LENGTH(both)});
    }
    script_close(script, ']');
}

/* ---- The whole ---- */

static int put_data(struct script *script, const struct th_profile_data *data) {
    const struct th_profile *profile = data->profile;
    script_whole(script, "samples", profile->samples);
    script_text(script, "counted", data->event_count > 0 ? profile->event : "samples");
    script_texts(script, "names", (struct th_texts){data->labels.at, .count = data->labels.count});
    script_open(script, "shortNames", '[');
    for (uint32_t i = 0; i < data->labels.count; i++)
        script_text(script, NULL, script_short_symbol(th_profile_label(data, i)).text);
    script_close(script, ']');
    script_open(script, "functions", '[');
    for (uint32_t i = 0; i < profile->functions.count; i++)
        put_function(script, data, &data->functions[i]);
    script_close(script, ']');
    put_sources(script, profile);
    if (data->event_count > 0)
        put_calls(script, data);
    return put_flame(script, data);
}

int code_put(struct script *script, const char *key, const struct th_profile *profile) {
    struct th_profile_data data;
    script_open(script, key, '{');
    int status = th_profile_data_open(&data, profile) ?: put_data(script, &data);
    script_close(script, '}');
    th_profile_data_free(&data);
    return status;
}
