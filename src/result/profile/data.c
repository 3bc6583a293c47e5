#include "result/profile/data.h"

#include "base/error.h"
#include "base/text.h"
#include "result/document.h"
#include "result/profile/calls.h"
#include "result/profile/labels.h"

#include <stdlib.h>

#define DAMAGED(format, ...) FAIL(EBADMSG, "it is damaged: profile." format, ##__VA_ARGS__)

/* A row of one of the section's lists. */
struct item {
    const char *list;
    uint32_t index;
    json_t *json;
};

static uint32_t size_of(const struct th_profile_data *data, const char *list) {
    return (uint32_t)json_array_size(json_object_get(data->section, list));
}

static struct item item_of(const struct th_profile_data *data, const char *list, uint32_t index) {
    return (struct item){list, index, json_array_get(json_object_get(data->section, list), index)};
}

static struct th_tracks samples_of(const json_t *object) {
    return (struct th_tracks){th_json_get_whole(object, "samples"),
                              th_json_get_whole(object, "plain_samples")};
}

static uint32_t line_of(const json_t *object) {
    return (uint32_t)MIN(th_json_get_whole(object, "line"), UINT32_MAX);
}

/* An absent one is NO_ROW. */
static int get_index(struct item item, const char *key, uint32_t count, uint32_t *index) {
    const json_t *value = json_object_get(item.json, key);
    if (value && th_json_whole(value) >= count)
        return DAMAGED("%s[%u].%s is past the end of its list", item.list, item.index, key);
    *index = value ? (uint32_t)th_json_whole(value) : NO_ROW;
    return 0;
}

static int get_address(struct item item, uint64_t *address) {
    const char *text = json_string_value(json_object_get(item.json, "address"));
    if (text && !th_parse_number(text, address))
        return DAMAGED("%s[%u].address is not an address", item.list, item.index);
    return 0;
}

/* Takes a row's samples from those that the row above it has `left`. */
static int take(struct th_tracks *left, struct th_tracks samples, const char *list,
                const char *above) {
    if (samples.best > left->best || samples.plain > left->plain)
        return DAMAGED("%s have more samples than %s", list, above);
    left->best -= samples.best;
    left->plain -= samples.plain;
    return 0;
}

static void read_modules(struct th_profile_data *data) {
    for (uint32_t i = 0; i < size_of(data, "modules"); i++) {
        const json_t *module = item_of(data, "modules", i).json;
        data->modules[data->module_count++] = (struct th_module_row){
            th_json_get_text(module, "path"), th_json_get_text(module, "build_id")};
    }
}

static int read_function(struct th_profile_data *data, struct item item, struct th_tracks *left) {
    struct th_function_row *row = &data->functions[data->function_count++];
    *row = (struct th_function_row){.samples = item.json ? samples_of(item.json) : *left,
                                    .inclusive = th_json_get_whole(item.json, "inclusive_samples"),
                                    .json = item.json,
                                    .module_name = th_json_get_text(item.json, "module"),
                                    .line = line_of(item.json),
                                    .first_line = NO_ROW,
                                    .first_address = NO_ROW};
    if (row->inclusive > data->samples.best)
        return DAMAGED("functions[%u].inclusive_samples is more than the profile has", item.index);
    const json_t *source = json_object_get(item.json, "source");
    for (size_t i = 0; i < json_array_size(source); i++)
        if (th_json_get_whole(json_array_get(source, i), "file_index") >= size_of(data, "files"))
            return DAMAGED("functions[%u].source[%zu].file_index is past the end of its list",
                           item.index, i);
    row->inclusive = MAX(row->inclusive, row->samples.best);
    data->has_inclusive |= json_object_get(item.json, "inclusive_samples") != NULL;
    return get_index(item, "module_index", size_of(data, "modules"), &row->module)
               ?: get_index(item, "file_index", size_of(data, "files"), &row->file)
               ?: get_address(item, &row->address)
               ?: take(left, row->samples, "functions", "the profile");
}

static int read_functions(struct th_profile_data *data) {
    struct th_tracks left = data->samples;
    int status = 0;
    /* The item past the end stands for what is left. */
    for (uint32_t i = 0; status == 0 && (i < size_of(data, "functions") || th_tracks_any(left));
         i++)
        status = read_function(data, item_of(data, "functions", i), &left);
    return status ?: th_profile_label_functions(data);
}

static void add_line(struct th_profile_data *data, struct th_line_row row) {
    row.next = data->functions[row.function].first_line;
    data->functions[row.function].first_line = data->line_count;
    data->lines[data->line_count++] = row;
}

static int read_line(struct th_profile_data *data, struct item item, struct th_tracks *left) {
    struct th_line_row row = {.samples = samples_of(item.json), .line = line_of(item.json)};
    int status = get_index(item, "function_index", size_of(data, "functions"), &row.function)
                     ?: get_index(item, "file_index", size_of(data, "files"), &row.file)
                     ?: get_index(item, "caller_index", size_of(data, "lines"), &row.caller)
                     ?: take(&left[row.function], row.samples, "lines", "their function");
    if (status < 0)
        return status;
    const char *inlined = th_json_get_text(item.json, "inlined");
    row.label = row.caller == NO_ROW
                    ? data->functions[row.function].label
                    : th_strings_enter(&data->labels, *inlined ? inlined : "[inlined]");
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

static int read_lines(struct th_profile_data *data, struct th_tracks *left) {
    for (uint32_t i = 0; i < data->function_count; i++)
        left[i] = data->functions[i].samples;
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < size_of(data, "lines"); i++)
        status = read_line(data, item_of(data, "lines", i), left);
    for (uint32_t i = 0; status == 0 && i < data->line_count; i++)
        status = check_callers(data, i);
    for (uint32_t i = 0; status == 0 && i < data->function_count; i++)
        if (th_tracks_any(left[i]))
            add_line(data, (struct th_line_row){left[i], i, NO_ROW, 0, NO_ROW,
                                                data->functions[i].label, NO_ROW});
    return status;
}

static void add_address(struct th_profile_data *data, struct th_address_row row) {
    struct th_function_row *function = &data->functions[data->lines[row.line].function];
    row.next = function->first_address;
    function->first_address = data->address_count;
    data->addresses[data->address_count++] = row;
}

static int read_addresses(struct th_profile_data *data, struct th_tracks *left) {
    for (uint32_t i = 0; i < data->line_count; i++)
        left[i] = data->lines[i].samples;
    for (uint32_t i = 0; i < size_of(data, "addresses"); i++) {
        struct item item = item_of(data, "addresses", i);
        struct th_address_row row = {.samples = samples_of(item.json), .is_known = true};
        int status = get_index(item, "line_index", size_of(data, "lines"), &row.line)
                         ?: get_address(item, &row.address)
                         ?: take(&left[row.line], row.samples, "addresses", "their line");
        if (status < 0)
            return status;
        add_address(data, row);
    }
    for (uint32_t i = 0; i < data->line_count; i++)
        if (th_tracks_any(left[i]))
            add_address(data, (struct th_address_row){.samples = left[i], .line = i});
    return 0;
}

struct columns {
    const json_t *callers, *addresses, *samples;
};

static int read_node(struct th_profile_data *data, const struct columns *columns, uint16_t *depths,
                     struct th_tracks *left) {
    uint32_t index = data->node_count, caller = NO_ROW;
    const json_t *above = json_array_get(columns->callers, index);
    uint64_t address = th_json_whole(json_array_get(columns->addresses, index));
    uint64_t samples = th_json_whole(json_array_get(columns->samples, index));
    if (!json_is_null(above) && (caller = (uint32_t)MIN(th_json_whole(above), index)) == index)
        return DAMAGED("stacks.caller_index[%u] is not an earlier node, so it may make a cycle",
                       index);
    if (address >= data->address_count || !data->addresses[address].is_known)
        return DAMAGED("stacks.address_index[%u] is past the end of its list", index);
    if ((depths[index] = caller == NO_ROW ? 1 : (uint16_t)(depths[caller] + 1)) > MAX_READ_DEPTH)
        return FAIL(ELOOP, "a stack in it is deeper than the limit of %d frames", MAX_READ_DEPTH);
    data->nodes[data->node_count++] = (struct th_node_row){samples, caller, (uint32_t)address};
    return take(&left[address], (struct th_tracks){samples, 0}, "stacks", "their address");
}

static int read_nodes(struct th_profile_data *data, struct th_tracks *left) {
    const json_t *stacks = json_object_get(data->section, "stacks");
    struct columns columns = {json_object_get(stacks, "caller_index"),
                              json_object_get(stacks, "address_index"),
                              json_object_get(stacks, "samples")};
    size_t count = json_array_size(columns.callers);
    if (json_array_size(columns.addresses) != count || json_array_size(columns.samples) != count)
        return DAMAGED("stacks has lists of different lengths");
    for (uint32_t i = 0; i < data->address_count; i++)
        left[i] = data->addresses[i].samples;
    data->nodes = calloc(count + data->address_count + 1, sizeof *data->nodes);
    uint16_t *depths = calloc(count + 1, sizeof *depths);
    int status = data->nodes && depths ? 0 : FAIL_MEMORY();
    while (status == 0 && data->node_count < count)
        status = read_node(data, &columns, depths, left);
    for (uint32_t i = 0; status == 0 && i < data->address_count; i++)
        if (left[i].best > 0)
            data->nodes[data->node_count++] = (struct th_node_row){left[i].best, NO_ROW, i};
    free(depths);
    return status;
}

static int check_data(const struct th_profile_data *data) {
    struct th_tracks left = {INT64_MAX, 0};
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < size_of(data, "data"); i++) {
        uint64_t samples = th_json_get_whole(item_of(data, "data", i).json, "samples");
        status = take(&left, (struct th_tracks){samples, 0}, "data", "can be counted");
    }
    return status;
}

int th_profile_data_open(struct th_profile_data *data, json_t *section) {
    *data = (struct th_profile_data){.section = section,
                                     .samples = samples_of(section),
                                     .period = th_json_get_whole(section, "period"),
                                     .has_plain = json_object_get(section, "plain_samples"),
                                     .has_stacks = json_object_get(section, "stacks")};
    size_t functions = (size_t)size_of(data, "functions") + 1;
    size_t lines = size_of(data, "lines") + functions;
    size_t addresses = size_of(data, "addresses") + lines;
    data->modules = calloc(size_of(data, "modules") + functions, sizeof *data->modules);
    data->functions = calloc(functions, sizeof *data->functions);
    data->lines = calloc(lines, sizeof *data->lines);
    data->addresses = calloc(addresses, sizeof *data->addresses);
    struct th_tracks *left = calloc(addresses, sizeof *left);
    int status = data->modules && data->functions && data->lines && data->addresses && left
                     ? 0
                     : FAIL_MEMORY();
    if (status == 0)
        read_modules(data);
    status = status ?: read_functions(data) ?: read_lines(data, left);
    status = status ?: read_addresses(data, left) ?: read_nodes(data, left);
    free(left);
    return status ?: check_data(data);
}

void th_profile_data_free(struct th_profile_data *data) {
    th_strings_free(&data->labels);
    free(data->modules);
    free(data->functions);
    free(data->lines);
    free(data->addresses);
    free(data->nodes);
}

const char *th_profile_file(const struct th_profile_data *data, uint32_t file) {
    return json_string_value(item_of(data, "files", file).json) ?: "";
}

const char *th_profile_instruction(const struct th_profile_data *data, uint32_t address) {
    const struct th_function_row *function = &data->functions[th_function_of(data, address)];
    const json_t *assembly = json_object_get(function->json, "assembly");
    uint64_t wanted = data->addresses[address].address - function->address;
    for (size_t low = 0, high = json_array_size(assembly); low < high;) {
        const json_t *instruction = json_array_get(assembly, (low + high) / 2);
        uint64_t offset = th_json_get_whole(instruction, "offset");
        if (offset == wanted)
            return th_json_get_text(instruction, "text");
        if (offset < wanted)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return "";
}
