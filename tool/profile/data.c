#include "profile/data.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define DAMAGED(format, ...) FAIL(EBADMSG, "it is damaged: profile." format, ##__VA_ARGS__)

/* ---- Labels ----
 * Other tools merge functions by name, so no two functions get the same label. */

/* What a label has besides the name. */
enum detail { NAME_ALONE, WITH_MODULE, WITH_ADDRESS, WITH_INDEX, DETAILS };

static const char *spell_label(struct th_profile_data *data, uint32_t index, enum detail detail) {
    const struct th_function_row *function = &data->functions[index];
    const char *name = *function->record->name ? function->record->name : "[unnamed]";
    const char *module = function->module_name;
    switch (detail) {
    case NAME_ALONE:
        return name;
    case WITH_MODULE:
        return th_format(&data->arena, "%s [%s]", name, module);
    case WITH_ADDRESS:
        return th_format(&data->arena, "%s [%s+0x%" PRIx64 "]", name, module, function->address);
    default:
        return th_format(&data->arena, "%s [%s #%u]", name, module, index);
    }
}

/* Gives this much detail to the functions that so far share a label. */
static int add_detail(struct th_profile_data *data, enum detail detail) {
    uint32_t *uses = calloc((size_t)data->labels.count + 1, sizeof *uses);
    bool has_failed = !uses;
    for (uint32_t i = 0; uses && i < data->function_count; i++)
        uses[data->functions[i].label]++;
    for (uint32_t i = 0; !has_failed && i < data->function_count; i++) {
        struct th_function_row *function = &data->functions[i];
        if (detail > NAME_ALONE && uses[function->label] == 1)
            continue;
        const char *label = spell_label(data, i, detail);
        function->label = *label ? th_text_index_enter(&data->labels, label) : NO_ROW;
        has_failed = function->label == NO_ROW;
    }
    free(uses);
    return has_failed ? FAIL_MEMORY() : 0;
}

/* Functions that give only their module's name share a module by that name. */
static int name_modules(struct th_profile_data *data) {
    struct th_text_index names = {0};
    uint32_t first = data->module_count, index = 0;
    for (uint32_t i = 0; index != NO_ROW && i < data->function_count; i++) {
        struct th_function_row *function = &data->functions[i];
        if (function->module != NO_ROW ||
            (index = th_text_index_enter(&names, function->module_name)) == NO_ROW)
            continue;
        function->module = first + index;
        data->modules[function->module] = (struct th_module_row){function->module_name, ""};
    }
    data->module_count += names.count;
    th_text_index_free(&names);
    return index == NO_ROW ? FAIL_MEMORY() : 0;
}

/* ---- Values ---- */

static int read_events(struct th_profile_data *data) {
    const struct th_profile *profile = data->profile;
    if (profile->events.count > MAX_EVENTS)
        return DAMAGED("events has more than the limit of %d", MAX_EVENTS);
    if (profile->events.count == 0)
        return 0;
    data->event_count = profile->events.count;
    data->events = th_arena_take(&data->arena, data->event_count * sizeof *data->events);
    data->totals = th_arena_take(&data->arena, data->event_count * sizeof *data->totals);
    if (!data->events || !data->totals)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < data->event_count; i++) {
        struct th_event_row *event = &data->events[i];
        *event = (struct th_event_row){profile->events.at[i], .source = profile->source};
        FOR_EACH (function, profile->functions) {
            const struct th_figure *figure = TH_FIND(function->counts, event->name);
            if (!figure)
                return DAMAGED("functions[%td].counts lacks %.200s",
                               function - profile->functions.at, event->name);
            event->unit = figure->unit;
            event->source = figure->source;
            event->is_missing |= !th_is_known(figure->value) && !th_is_known(figure->partial);
        }
    }
    return 0;
}

void th_profile_values(const struct th_profile_data *data, struct th_figures counts,
                       uint64_t *values) {
    for (uint32_t i = 0; i < data->event_count; i++) {
        const char *name = data->events[i].name;
        const struct th_figure *figure = i < counts.count && th_same_text(counts.at[i].name, name)
                                             ? &counts.at[i]
                                             : TH_FIND(counts, name);
        values[i] =
            !figure ? 0 : th_whole_of(th_is_known(figure->value) ? figure->value : figure->partial);
    }
}

/* NULL for a sampled profile. Without memory it is the totals, and the shortage is noted. */
static uint64_t *new_values(struct th_profile_data *data, struct th_figures counts) {
    if (data->event_count == 0)
        return NULL;
    uint64_t *values = th_arena_take(&data->arena, data->event_count * sizeof *values);
    if (!values)
        return data->totals;
    th_profile_values(data, counts, values);
    return values;
}

static bool has_any(const struct th_profile_data *data, const uint64_t *values) {
    for (uint32_t i = 0; values && i < data->event_count; i++)
        if (values[i] > 0)
            return true;
    return false;
}

static int read_function_values(struct th_profile_data *data, struct th_function_row *row) {
    const struct th_profile_function *record = row->record;
    uint64_t *values = new_values(data, record->counts);
    uint64_t *inclusive = data->has_inclusive ? new_values(data, record->inclusive) : NULL;
    for (uint32_t i = 0; i < data->event_count; i++) {
        if (__builtin_add_overflow(data->totals[i], values[i], &data->totals[i]))
            return DAMAGED("functions have more %.200s than can be counted", data->events[i].name);
        if (inclusive)
            inclusive[i] = MAX(inclusive[i], values[i]);
    }
    row->values = values;
    row->inclusive_values = inclusive;
    row->samples.has_counts = has_any(data, values);
    data->samples.has_counts |= row->samples.has_counts;
    return record->mix.at && record->mix.count != data->profile->operations.count
               ? DAMAGED("functions[%td].mix does not have one value for each operation",
                         row - data->functions)
               : 0;
}

/* ---- Unpacking ----
 * Each level has `left`: the samples of each row above it that no row of its own has yet taken. */

/* A row of one of the profile's lists. */
struct item {
    const char *list;
    uint32_t index;
};

static int get_index(struct item item, const char *key, struct th_number value, uint32_t count,
                     uint32_t *index) {
    *index = th_is_known(value) ? (uint32_t)th_whole_of(value) : NO_ROW;
    return th_is_known(value) && th_whole_of(value) >= count
               ? DAMAGED("%s[%u].%s is past the end of its list", item.list, item.index, key)
               : 0;
}

static uint32_t line_number(struct th_number line) {
    return (uint32_t)MIN(th_whole_of(line), UINT32_MAX);
}

static int take(struct th_tracks *left, struct th_tracks samples, const char *list,
                const char *above) {
    if (samples.best > left->best || samples.plain > left->plain)
        return DAMAGED("%s have more samples than %s", list, above);
    left->best -= samples.best;
    left->plain -= samples.plain;
    return 0;
}

/* What is left of a row. */
struct rest {
    struct th_tracks samples;
    uint64_t values[];
};

static struct rest *rest_at(const struct th_profile_data *data, struct rest *left, size_t index) {
    return (void *)((char *)left + index * (sizeof *left + data->event_count * sizeof(uint64_t)));
}

static void set_rest(const struct th_profile_data *data, struct rest *rest,
                     struct th_tracks samples, const uint64_t *values) {
    rest->samples = samples;
    if (values)
        memcpy(rest->values, values, data->event_count * sizeof *values);
}

static int take_all(const struct th_profile_data *data, struct rest *rest, struct th_tracks samples,
                    const uint64_t *values, const char *list, const char *above) {
    for (uint32_t i = 0; values && i < data->event_count; i++)
        if (!data->events[i].is_missing &&
            __builtin_sub_overflow(rest->values[i], values[i], &rest->values[i]))
            return DAMAGED("%s have more %.200s than %s", list, data->events[i].name, above);
    return take(&rest->samples, samples, list, above);
}

/* Whether anything is left. If so, this sets `values` to a copy of what is. */
static bool has_rest(struct th_profile_data *data, struct rest *rest, const uint64_t **values) {
    rest->samples.has_counts = has_any(data, rest->values);
    uint64_t *copy = th_tracks_any(rest->samples) ? new_values(data, (struct th_figures){0}) : NULL;
    *values = copy ? memcpy(copy, rest->values, data->event_count * sizeof *copy) : NULL;
    return th_tracks_any(rest->samples);
}

static int read_function(struct th_profile_data *data, const struct th_profile_function *record,
                         struct th_tracks samples, struct th_tracks *left) {
    const struct th_profile *profile = data->profile;
    struct item item = {"functions", data->function_count++};
    struct th_function_row *row = &data->functions[item.index];
    uint64_t inclusive = th_whole_of(record->inclusive_samples);
    *row = (struct th_function_row){.samples = samples,
                                    .inclusive = MAX(inclusive, samples.best),
                                    .address = th_whole_of(record->address),
                                    .record = record,
                                    .module_name = record->module ?: "",
                                    .line = line_number(record->line),
                                    .first_line = NO_ROW,
                                    .first_address = NO_ROW};
    if (inclusive > data->samples.best)
        return DAMAGED("functions[%u].inclusive_samples is more than the profile has", item.index);
    FOR_EACH (excerpt, record->source)
        if (excerpt->file_index >= profile->files.count)
            return DAMAGED("functions[%u].source[%td].file_index is past the end of its list",
                           item.index, excerpt - record->source.at);
    data->has_inclusive |= th_is_present(record->inclusive_samples) || record->inclusive.at;
    return get_index(item, "module_index", record->module_index, profile->modules.count,
                     &row->module)
               ?: get_index(item, "file_index", record->file_index, profile->files.count, &row->file)
               ?: take(left, samples, "functions", "the profile");
}

static int read_functions(struct th_profile_data *data) {
    static const struct th_profile_function unlisted = {.name = "[unlisted]"};
    FOR_EACH (module, data->profile->modules)
        data->modules[data->module_count++] =
            (struct th_module_row){module->path ?: "", module->build_id ?: ""};
    struct th_tracks left = data->samples;
    int status = 0;
    FOR_EACH (record, data->profile->functions)
        status = status ?: read_function(data, record, TRACKS_OF(record), &left);
    if (status == 0 && th_tracks_any(left))
        status = read_function(data, &unlisted, left, &left);
    for (uint32_t i = 0; status == 0 && i < data->function_count; i++)
        status = read_function_values(data, &data->functions[i]);
    status = status ?: name_modules(data);
    for (enum detail detail = NAME_ALONE; status == 0 && detail < DETAILS; detail++)
        status = add_detail(data, detail);
    return status;
}

static void add_line(struct th_profile_data *data, struct th_line_row row) {
    row.next = data->functions[row.function].first_line;
    data->functions[row.function].first_line = data->line_count;
    data->lines[data->line_count++] = row;
}

static int read_line(struct th_profile_data *data, const struct th_profile_line *record,
                     struct rest *left) {
    const struct th_profile *profile = data->profile;
    struct item item = {"lines", data->line_count};
    struct th_line_row row = {.samples = TRACKS_OF(record),
                              .line = line_number(record->line),
                              .values = new_values(data, record->counts)};
    row.samples.has_counts = has_any(data, row.values);
    int status = get_index(item, "function_index", th_whole(record->function_index),
                           profile->functions.count, &row.function);
    status =
        status
            ?: get_index(item, "file_index", record->file_index, profile->files.count, &row.file);
    status = status
                 ?: get_index(item, "caller_index", record->caller_index, profile->lines.count,
                              &row.caller);
    status = status
                 ?: take_all(data, rest_at(data, left, row.function), row.samples, row.values,
                             "lines", "their function");
    if (status < 0)
        return status;
    const char *inlined = record->inlined && *record->inlined ? record->inlined : "[inlined]";
    row.label = row.caller == NO_ROW ? data->functions[row.function].label
                                     : th_text_index_enter(&data->labels, inlined);
    add_line(data, row);
    return row.label == NO_ROW ? FAIL_MEMORY() : 0;
}

static int check_callers(const struct th_profile_data *data, uint32_t line) {
    size_t depth = 0;
    for (uint32_t at = line; at != NO_ROW; at = data->lines[at].caller) {
        if (data->lines[at].function != data->lines[line].function)
            return DAMAGED("lines[%u].caller_index leads to another function", line);
        if (++depth > MAX_INLINED_DEPTH)
            return DAMAGED("lines[%u].caller_index leads round in a cycle, or past the limit of %d "
                           "levels",
                           line, MAX_INLINED_DEPTH);
    }
    return 0;
}

static int read_lines(struct th_profile_data *data, struct rest *left) {
    for (uint32_t i = 0; i < data->function_count; i++)
        set_rest(data, rest_at(data, left, i), data->functions[i].samples,
                 data->functions[i].values);
    int status = 0;
    FOR_EACH (record, data->profile->lines)
        status = status ?: read_line(data, record, left);
    for (uint32_t i = 0; status == 0 && i < data->line_count; i++)
        status = check_callers(data, i);
    const uint64_t *values;
    for (uint32_t i = 0; status == 0 && i < data->function_count; i++)
        if (has_rest(data, rest_at(data, left, i), &values))
            add_line(data, (struct th_line_row){rest_at(data, left, i)->samples, i, NO_ROW, 0,
                                                NO_ROW, data->functions[i].label, NO_ROW, values});
    return status;
}

static void add_address(struct th_profile_data *data, struct th_address_row row) {
    struct th_function_row *function = &data->functions[data->lines[row.line].function];
    row.next = function->first_address;
    function->first_address = data->address_count;
    data->addresses[data->address_count++] = row;
}

static int read_address(struct th_profile_data *data, const struct th_profile_address *record,
                        struct rest *left) {
    struct item item = {"addresses", data->address_count};
    struct th_address_row row = {TRACKS_OF(record), th_whole_of(record->address), .is_known = true,
                                 .values = data->event_count > 0 ? record->values.at : NULL};
    if (data->event_count > 0 && record->values.count != data->event_count)
        return DAMAGED("addresses[%u] does not have one value for each event", item.index);
    row.samples.has_counts = has_any(data, row.values);
    int status = get_index(item, "line_index", th_whole(record->line_index),
                           data->profile->lines.count, &row.line)
                     ?: take_all(data, rest_at(data, left, row.line), row.samples, row.values,
                                 "addresses", "their line");
    if (status == 0)
        add_address(data, row);
    return status;
}

static int read_addresses(struct th_profile_data *data, struct rest *left) {
    for (uint32_t i = 0; i < data->line_count; i++)
        set_rest(data, rest_at(data, left, i), data->lines[i].samples, data->lines[i].values);
    int status = 0;
    FOR_EACH (record, data->profile->addresses)
        status = status ?: read_address(data, record, left);
    const uint64_t *values;
    for (uint32_t i = 0; status == 0 && i < data->line_count; i++)
        if (has_rest(data, rest_at(data, left, i), &values))
            add_address(data, (struct th_address_row){rest_at(data, left, i)->samples, .line = i,
                                                      .values = values});
    return status;
}

static int read_node(struct th_profile_data *data, const struct th_profile_stacks *stacks,
                     uint16_t *depths, struct rest *left) {
    uint32_t index = data->node_count, caller = NO_ROW;
    struct th_number above = stacks->caller_index.at[index];
    uint64_t address = stacks->address_index.at[index], samples = stacks->samples.at[index];
    if (th_is_known(above) && (caller = (uint32_t)MIN(th_whole_of(above), index)) == index)
        return DAMAGED("stacks.caller_index[%u] is not an earlier node, so it may make a cycle",
                       index);
    if (address >= data->profile->addresses.count)
        return DAMAGED("stacks.address_index[%u] is past the end of its list", index);
    if ((depths[index] = caller == NO_ROW ? 1 : (uint16_t)(depths[caller] + 1)) > MAX_READ_DEPTH)
        return FAIL(ELOOP, "a stack in it is deeper than the limit of %d frames", MAX_READ_DEPTH);
    data->nodes[data->node_count++] = (struct th_node_row){samples, caller, (uint32_t)address};
    return take(&rest_at(data, left, address)->samples, (struct th_tracks){.best = samples},
                "stacks", "their address");
}

static int read_nodes(struct th_profile_data *data, struct rest *left) {
    static const struct th_profile_stacks none;
    const struct th_profile_stacks *stacks = data->profile->stacks ?: &none;
    size_t count = stacks->caller_index.count;
    if (stacks->address_index.count != count || stacks->samples.count != count)
        return DAMAGED("stacks has lists of different lengths");
    for (uint32_t i = 0; i < data->address_count; i++)
        rest_at(data, left, i)->samples = data->addresses[i].samples;
    data->nodes = calloc(count + data->address_count + 1, sizeof *data->nodes);
    uint16_t *depths = calloc(count + 1, sizeof *depths);
    int status = data->nodes && depths ? 0 : FAIL_MEMORY();
    while (status == 0 && data->node_count < count)
        status = read_node(data, stacks, depths, left);
    for (uint32_t i = 0; status == 0 && i < data->address_count; i++) {
        uint64_t samples = rest_at(data, left, i)->samples.best;
        if (samples > 0)
            data->nodes[data->node_count++] = (struct th_node_row){samples, NO_ROW, i};
    }
    free(depths);
    return status;
}

static int check_variables(const struct th_profile *profile) {
    struct th_tracks left = {.best = INT64_MAX};
    int status = 0;
    FOR_EACH (variable, profile->data)
        status = status
                     ?: take(&left, (struct th_tracks){.best = variable->samples}, "data",
                             "can be counted");
    return status;
}

/* The way to a call is worth showing, though it may have no events of its own. */
static void mark_site(struct th_profile_data *data, const struct th_call_row *call) {
    struct th_address_row *address = &data->addresses[call->address];
    address->samples.has_counts = data->lines[address->line].samples.has_counts = true;
    data->functions[call->caller].samples.has_counts = true;
}

static int read_call(struct th_profile_data *data, const struct th_profile_call *record) {
    const struct th_profile *profile = data->profile;
    struct item item = {"calls", data->call_count++};
    struct th_call_row *row = &data->calls[item.index];
    *row = (struct th_call_row){.calls = record->calls,
                                .values =
                                    data->has_inclusive && data->events ? record->values.at : NULL};
    if (data->has_inclusive && record->values.count != data->event_count)
        return DAMAGED("calls[%u] does not have one value for each event", item.index);
    int status = get_index(item, "address_index", record->address_index, profile->addresses.count,
                           &row->address)
                     ?: get_index(item, "function_index", th_whole(record->function_index),
                                  profile->functions.count, &row->callee);
    row->caller =
        status < 0 || row->address == NO_ROW ? NO_ROW : th_function_of(data, row->address);
    if (row->caller != NO_ROW)
        mark_site(data, row);
    return status;
}

static int read_calls(struct th_profile_data *data) {
    data->calls = calloc((size_t)data->profile->calls.count + 1, sizeof *data->calls);
    int status = data->calls ? 0 : FAIL_MEMORY();
    FOR_EACH (record, data->profile->calls)
        status = status ?: read_call(data, record);
    return status;
}

static int check_threads(const struct th_profile_data *data, struct rest *left) {
    uint64_t values[MAX_EVENTS];
    int status = 0;
    set_rest(data, left, data->samples, data->totals);
    FOR_EACH (thread, data->profile->threads) {
        th_profile_values(data, thread->counts, values);
        status = status
                     ?: take_all(data, left, (struct th_tracks){.best = thread->samples}, values,
                                 "threads", "the profile");
    }
    return status;
}

int th_profile_data_open(struct th_profile_data *data, const struct th_profile *profile) {
    *data = (struct th_profile_data){.profile = profile,
                                     .samples = TRACKS_OF(profile),
                                     .has_plain = th_is_present(profile->plain_samples),
                                     .has_stacks = profile->stacks};
    size_t functions = (size_t)profile->functions.count + 1;
    size_t lines = profile->lines.count + functions, addresses = profile->addresses.count + lines;
    data->modules = calloc(profile->modules.count + functions, sizeof *data->modules);
    data->functions = calloc(functions, sizeof *data->functions);
    data->lines = calloc(lines, sizeof *data->lines);
    data->addresses = calloc(addresses, sizeof *data->addresses);
    int status = read_events(data);
    struct rest *left = calloc(addresses, sizeof *left + data->event_count * sizeof(uint64_t));
    if (!data->modules || !data->functions || !data->lines || !data->addresses || !left)
        status = FAIL_MEMORY();
    status = status ?: read_functions(data) ?: read_lines(data, left);
    status = status ?: read_addresses(data, left) ?: read_nodes(data, left);
    status = status ?: read_calls(data) ?: check_threads(data, left);
    free(left);
    return th_shortage() == ENOMEM ? FAIL_MEMORY() : status ?: check_variables(profile);
}

void th_profile_data_free(struct th_profile_data *data) {
    th_text_index_free(&data->labels);
    th_arena_free(&data->arena);
    free(data->modules);
    free(data->functions);
    free(data->lines);
    free(data->addresses);
    free(data->nodes);
    free(data->calls);
}

/* ---- Code ---- */

static int compare_offsets(const void *offset, const void *instruction) {
    return th_compare(*(const uint64_t *)offset,
                      ((const struct th_instruction *)instruction)->offset);
}

const char *th_profile_instruction(const struct th_profile_data *data,
                                   const struct th_address_row *address) {
    const struct th_function_row *function = &data->functions[data->lines[address->line].function];
    const struct th_profile_function *record = function->record;
    if (!address->is_known || !record->assembly.at)
        return NULL;
    uint64_t offset = address->address - function->address;
    const struct th_instruction *found = bsearch(
        &offset, record->assembly.at, record->assembly.count, sizeof *found, compare_offsets);
    return found ? found->text : NULL;
}

const char *th_profile_source(const struct th_profile_data *data, const struct th_line_row *line) {
    FOR_EACH (excerpt, data->functions[line->function].record->source)
        if (excerpt->file_index == line->file && line->line >= excerpt->line &&
            line->line - excerpt->line < excerpt->text.count)
            return excerpt->text.at[line->line - excerpt->line];
    return NULL;
}

/* ---- Inclusive samples ---- */

struct links {
    uint32_t first_callee, next_sibling;
};

/* Walks depth first from `call`, counting the frames that each function has on the stack. */
static void clear_recursion(struct th_call *calls, const struct links *links, uint32_t *frames,
                            uint32_t call) {
    for (;;) {
        if (frames[calls[call].function]++ > 0)
            calls[call].samples = 0;
        uint32_t next = links[call].first_callee;
        for (; next == NO_ROW; call = calls[call].caller) {
            frames[calls[call].function]--;
            if (calls[call].caller == NO_ROW)
                return;
            next = links[call].next_sibling;
        }
        call = next;
    }
}

int th_calls_include(struct th_call *calls, uint32_t count, uint32_t function_count) {
    struct links *links = calloc((size_t)count + 1, sizeof *links);
    uint32_t *frames = calloc((size_t)function_count + 1, sizeof *frames);
    int status = links && frames ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < count; i++)
        links[i].first_callee = NO_ROW;
    for (uint32_t i = count; status == 0 && i-- > 0;) {
        uint32_t caller = calls[i].caller;
        if (caller == NO_ROW) {
            clear_recursion(calls, links, frames, i);
        } else {
            calls[caller].samples += calls[i].samples;
            links[i].next_sibling = links[caller].first_callee;
            links[caller].first_callee = i;
        }
    }
    free(links);
    free(frames);
    return status;
}
