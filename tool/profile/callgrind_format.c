/* Readers take a function's inclusive cost to be that of the calls to it. So a call within another
 * of the same function costs nothing here, and outermost frames get a caller too. */
#include "profile/callgrind_format.h"

#include "base/error.h"
#include "base/shortage.h"
#include "base/text.h"
#include "profile/names.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* The calls from one address to one function. */
struct edge {
    struct th_key key; /* the address, or NO_ROW for the outermost frames; the function */
    uint64_t calls;
    uint32_t next; /* from the same address, or NO_ROW */
    uint64_t costs[];
};

struct position {
    uint64_t address;
    uint32_t line;
};

struct writer {
    const struct th_profile_data *data;
    struct th_callgrind_style style; /* with its events filled in */
    FILE *stream;
    struct th_arena arena;
    struct th_rows edges;
    uint32_t *first_edges; /* of each address, and then of the outermost frames */
    uint32_t *order;       /* room for any function's addresses */
    uint64_t *costs;       /* of the line in hand */
    struct th_text_index objects, files, functions;
    const char *file;     /* that of the lines being written */
    struct position last; /* of the latest line of costs */
    bool has_last;
    bool has_failed; /* for want of memory */
};

/* ---- Events and their costs ---- */

static bool is_exact(const struct writer *writer) {
    return writer->data->event_count > 0;
}

static void put_event_name(const void *subject, FILE *stream) {
    const char *event = subject;
    char first = th_fold(*event);
    if (first < 'a' || first > 'z' || th_same_name(event, "samples"))
        fputs("event", stream);
    for (; *event; event++)
        if ((th_fold(*event) >= 'a' && th_fold(*event) <= 'z') || (*event >= '0' && *event <= '9'))
            fputc(*event, stream);
}

static void add_event(struct writer *writer, const char *event, uint32_t index) {
    const char *name = th_printed(&writer->arena, put_event_name, event);
    while (*name && TH_FIND(writer->style.events, name))
        name = th_format(&writer->arena, "%s%u", name, index);
    TH_APPEND(&writer->arena, writer->style.events, {name, event, index});
}

/* A sampled profile has two: its samples, and what they stand for. */
static void choose_events(struct writer *writer) {
    const struct th_profile *profile = writer->data->profile;
    if (!is_exact(writer)) {
        TH_APPEND(&writer->arena, writer->style.events, {.name = "samples"});
        add_event(writer, profile->event, 1);
    }
    for (uint32_t i = 0; i < profile->events.count; i++)
        if (!writer->data->events[i].is_missing)
            add_event(writer, profile->events.at[i], i);
}

static void add_samples(const struct writer *writer, uint64_t *costs, uint64_t samples) {
    costs[0] += samples;
    costs[1] += samples * writer->data->profile->period;
}

static void add_own_costs(const struct writer *writer, uint64_t *costs, uint32_t index) {
    const struct th_address_row *address = &writer->data->addresses[index];
    if (!is_exact(writer))
        add_samples(writer, costs, address->samples.best);
    else
        FOR_EACH (event, writer->style.events)
            *costs++ += address->values[event->index];
}

/* How many there are, without the zeros at the end. */
static size_t count_costs(const struct writer *writer, const uint64_t *costs) {
    size_t count = writer->style.events.count;
    while (count > 0 && costs[count - 1] == 0)
        count--;
    return count;
}

/* ---- Calls ---- */

static struct edge *enter_edge(struct writer *writer, uint32_t address, uint32_t function) {
    uint32_t known = writer->edges.count;
    uint32_t index = th_rows_enter(&writer->edges, (struct th_key){address, function});
    writer->has_failed |= index == NO_ROW;
    struct edge *edge = index == NO_ROW ? NULL : th_row(&writer->edges, index);
    if (edge && index == known) {
        uint32_t *first = &writer->first_edges[MIN(address, writer->data->address_count)];
        edge->next = *first;
        *first = index;
    }
    return edge;
}

static int find_sampled_edges(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    struct th_call *calls = calloc((size_t)data->node_count + 1, sizeof *calls);
    if (!calls)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < data->node_count; i++) {
        const struct th_node_row *node = &data->nodes[i];
        calls[i] =
            (struct th_call){node->caller, th_function_of(data, node->address), node->samples};
    }
    int status = th_calls_include(calls, data->node_count, data->function_count);
    for (uint32_t i = 0; status == 0 && i < data->node_count; i++) {
        uint32_t caller = calls[i].caller;
        struct edge *edge =
            caller != NO_ROW || calls[i].samples > 0
                ? enter_edge(writer, caller == NO_ROW ? NO_ROW : data->nodes[caller].address,
                             calls[i].function)
                : NULL;
        if (edge)
            add_samples(writer, edge->costs, calls[i].samples);
    }
    free(calls);
    return status;
}

static void find_counted_edges(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    for (const struct th_call_row *call = data->calls; call < data->calls + data->call_count;
         call++) {
        struct edge *edge = enter_edge(writer, call->address, call->callee);
        if (!edge)
            return;
        edge->calls += call->calls;
        uint64_t *costs = edge->costs;
        FOR_EACH (event, writer->style.events)
            *costs++ += th_outermost_of(data, call, event->index);
    }
}

/* ---- Lines of the file ---- */

/* "(1) name" the first time, and "(1)" later. So a name may itself start with a parenthesis. */
static void put_name(struct writer *writer, const char *key, struct th_text_index *names,
                     const char *name) {
    uint32_t known = names->count;
    uint32_t index = th_text_index_enter(names, *name ? name : "???");
    writer->has_failed |= index == NO_ROW;
    if (index == NO_ROW)
        return;
    bool is_numbered =
        !writer->style.repeats_names || (name[0] == '(' && name[1] >= '0' && name[1] <= '9');
    fprintf(writer->stream, "%s=", key);
    if (is_numbered)
        fprintf(writer->stream, "(%u)%s", index + 1, index == known ? " " : "");
    if (index == known || !is_numbered)
        th_put_name(names->at[index], "", writer->stream);
    fputc('\n', writer->stream);
}

static const char *name_of(const struct writer *writer, const struct th_function_row *function) {
    return writer->style.merges_namesakes ? function->record->name
                                          : th_profile_label(writer->data, function->label);
}

static void put_subposition(const struct writer *writer, uint64_t at, const uint64_t *last,
                            bool is_address) {
    enum { FARTHEST_STEP = 99 };
    if (last && at == *last)
        fputc('*', writer->stream);
    else if (last && MAX(at, *last) - MIN(at, *last) <= FARTHEST_STEP)
        fprintf(writer->stream, "%+" PRId64, (int64_t)(at - *last));
    else
        fprintf(writer->stream, is_address ? "0x%" PRIx64 : "%" PRIu64, at);
}

static void put_position(const struct writer *writer, struct position at, bool is_relative) {
    const struct th_callgrind_style *style = &writer->style;
    uint64_t last_line = writer->last.line;
    if (!style->omits_instructions)
        put_subposition(writer, at.address, is_relative ? &writer->last.address : NULL, true);
    if (!style->omits_instructions && !style->omits_lines)
        fputc(' ', writer->stream);
    if (!style->omits_lines)
        put_subposition(writer, at.line, is_relative ? &last_line : NULL, false);
}

static void put_numbers(const struct writer *writer, const uint64_t *numbers, size_t count) {
    for (size_t i = 0; i < count; i++)
        fprintf(writer->stream, " %" PRIu64, numbers[i]);
    fputc('\n', writer->stream);
}

static void put_costs(struct writer *writer, struct position at, const uint64_t *costs) {
    put_position(writer, at, writer->has_last && writer->style.compresses_positions);
    put_numbers(writer, costs, MAX(count_costs(writer, costs), 1));
    writer->last = at;
    writer->has_last = true;
}

/* Samples do not count calls, and a jump is none. But callgrind_annotate takes the cost of no calls
 * for the caller's own, so each such edge is written as one call. */
static void put_edges(struct writer *writer, uint32_t first, struct position at) {
    const struct th_profile_data *data = writer->data;
    const struct edge *edge;
    for (uint32_t i = first; i != NO_ROW; i = edge->next) {
        edge = th_row(&writer->edges, i);
        if (is_exact(writer) && edge->calls == 0 && count_costs(writer, edge->costs) == 0)
            continue;
        const struct th_function_row *callee = &data->functions[edge->key.low];
        put_name(writer, "cob", &writer->objects, data->modules[callee->module].path);
        if (strcmp(th_profile_file(data, callee->file), writer->file) != 0)
            put_name(writer, "cfi", &writer->files, th_profile_file(data, callee->file));
        put_name(writer, "cfn", &writer->functions, name_of(writer, callee));
        fprintf(writer->stream, "calls=%" PRIu64 " ", MAX(edge->calls, 1));
        put_position(writer, (struct position){callee->address, callee->line}, false);
        fputc('\n', writer->stream);
        put_costs(writer, at, edge->costs);
    }
}

/* ---- Functions ---- */

static void start_function(struct writer *writer, const char *object, const char *file,
                           const char *name) {
    fputc('\n', writer->stream);
    put_name(writer, "ob", &writer->objects, object);
    put_name(writer, "fl", &writer->files, file);
    put_name(writer, "fn", &writer->functions, name);
    writer->file = file;
    writer->has_last = false;
}

/* Addresses that compare equal share a line of costs. */
static int by_position(const void *first, const void *second, void *context) {
    const struct writer *writer = context;
    const struct th_address_row *a = &writer->data->addresses[*(const uint32_t *)first];
    const struct th_address_row *b = &writer->data->addresses[*(const uint32_t *)second];
    const struct th_line_row *x = &writer->data->lines[a->line], *y = &writer->data->lines[b->line];
    return (writer->style.omits_instructions ? 0 : th_compare(a->address, b->address))
               ?: th_compare(th_pair(x->file, x->line), th_pair(y->file, y->line));
}

/* As in Callgrind's own files, inlined code is the holder's, at the lines of its own file. */
static void put_place(struct writer *writer, const char *own_file, const uint32_t *addresses,
                      size_t count) {
    const struct th_profile_data *data = writer->data;
    const struct th_address_row *address = &data->addresses[*addresses];
    const struct th_line_row *line = &data->lines[address->line];
    bool has_edges = false;
    memset(writer->costs, 0, writer->style.events.count * sizeof *writer->costs);
    for (size_t i = 0; i < count; i++) {
        add_own_costs(writer, writer->costs, addresses[i]);
        has_edges |= writer->first_edges[addresses[i]] != NO_ROW;
    }
    if (count_costs(writer, writer->costs) == 0 && !has_edges)
        return;
    const char *file = line->file == NO_ROW ? own_file : th_profile_file(data, line->file);
    if (strcmp(file, writer->file) != 0)
        put_name(writer, strcmp(file, own_file) == 0 ? "fe" : "fi", &writer->files, file);
    writer->file = file;
    struct position at = {address->address, line->line};
    put_costs(writer, at, writer->costs); /* callgrind_annotate trips over a file of only calls */
    for (size_t i = 0; i < count; i++)
        put_edges(writer, writer->first_edges[addresses[i]], at);
}

static void put_function(struct writer *writer, const struct th_function_row *function) {
    const struct th_profile_data *data = writer->data;
    const char *own_file = th_profile_file(data, function->file);
    start_function(writer, data->modules[function->module].path, own_file,
                   name_of(writer, function));
    uint32_t *order = writer->order;
    size_t count = 0;
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next)
        order[count++] = i;
    qsort_r(order, count, sizeof *order, by_position, writer);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && by_position(&order[first], &order[end], writer) == 0)
            end++;
        put_place(writer, own_file, order + first, end - first);
    }
}

/* ---- The whole ---- */

static void put_line(const struct writer *writer, const char *start, const char *text) {
    fputs(start, writer->stream);
    th_put_visible(text, writer->stream);
    fputc('\n', writer->stream);
}

static void put_totals(const struct writer *writer, const char *key) {
    memset(writer->costs, 0, writer->style.events.count * sizeof *writer->costs);
    for (uint32_t i = 0; i < writer->data->address_count; i++)
        add_own_costs(writer, writer->costs, i);
    fputs(key, writer->stream);
    put_numbers(writer, writer->costs, writer->style.events.count);
}

static void put_header(const struct writer *writer) {
    const struct th_callgrind_style *style = &writer->style;
    if (!style->continues_file) {
        fputs("# callgrind format\nversion: 1\ncreator: ", writer->stream);
        put_line(writer, style->creator ? "" : "tallyho ", style->creator ?: tallyho_version());
    }
    FOR_EACH (line, style->header)
        put_line(writer, "", *line);
    fprintf(writer->stream, "positions:%s%s\n", style->omits_instructions ? "" : " instr",
            style->omits_lines ? "" : " line");
    FOR_EACH (event, style->events) {
        if (event->long_name) {
            fprintf(writer->stream, "event: %s", event->name);
            put_line(writer, " : ", event->long_name);
        }
    }
    fputs("events:", writer->stream);
    FOR_EACH (event, style->events)
        fprintf(writer->stream, " %s", event->name);
    put_totals(writer, "\nsummary:");
}

static void put_part(struct writer *writer) {
    const struct th_profile_data *data = writer->data;
    put_header(writer);
    for (uint32_t i = 0; i < data->function_count; i++)
        put_function(writer, &data->functions[i]);
    if (!writer->style.omits_root && writer->first_edges[data->address_count] != NO_ROW) {
        start_function(writer, "", "", "[all stacks]");
        put_edges(writer, writer->first_edges[data->address_count], (struct position){0});
    }
    if (writer->style.has_totals)
        put_totals(writer, "\ntotals:");
}

static int prepare(struct writer *writer) {
    writer->style.omits_instructions &= !writer->style.omits_lines;
    if (writer->style.events.count == 0)
        choose_events(writer);
    size_t cost_bytes = writer->style.events.count * sizeof(uint64_t);
    size_t index_bytes = ((size_t)writer->data->address_count + 1) * sizeof(uint32_t);
    writer->edges = (struct th_rows){.row_bytes = sizeof(struct edge) + cost_bytes};
    writer->costs = th_arena_take(&writer->arena, cost_bytes + sizeof(uint64_t));
    writer->order = th_arena_take(&writer->arena, index_bytes);
    writer->first_edges = th_arena_take(&writer->arena, index_bytes);
    if (!writer->costs || !writer->order || !writer->first_edges || th_shortage())
        return th_shortage_check() ?: FAIL_MEMORY();
    memset(writer->first_edges, 0xff, index_bytes); /* all NO_ROW */
    if (is_exact(writer))
        find_counted_edges(writer);
    return !is_exact(writer) && writer->data->has_stacks ? find_sampled_edges(writer) : 0;
}

int th_callgrind_print(const struct th_profile_data *data, const struct th_callgrind_style *style,
                       FILE *stream) {
    struct writer writer = {.data = data, .style = *style, .stream = stream};
    int status = prepare(&writer);
    if (status == 0)
        put_part(&writer);
    th_text_index_free(&writer.objects);
    th_text_index_free(&writer.files);
    th_text_index_free(&writer.functions);
    th_rows_free(&writer.edges);
    th_arena_free(&writer.arena);
    return writer.has_failed ? FAIL_MEMORY() : status;
}
