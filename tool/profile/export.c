#include "profile/export.h"

#include "base/error.h"
#include "base/output.h"
#include "base/shortage.h"
#include "base/text.h"
#include "profile/listing.h"
#include "profile/names.h"
#include "profile/pprof.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Folded stacks ----
 * As flame graphs take them: "main;solve;step 120". */

static void put_frame(const void *label, FILE *stream) {
    th_put_name(label, ";", stream);
}

static void print_stacks(struct th_named_stacks *stacks, const char *const *names, FILE *stream) {
    for (uint32_t i = 0; i < stacks->rows.count; i++) {
        const struct th_named_stack *stack = th_row(&stacks->rows, i);
        if (stack->samples == 0)
            continue;
        for (size_t depth = th_named_stack_labels(stacks, i); depth-- > 0;) {
            fputs_unlocked(names[stacks->labels[depth]], stream);
            fputc_unlocked(depth > 0 ? ';' : ' ', stream);
        }
        fprintf(stream, "%" PRIu64 "\n", stack->samples);
    }
}

static int print_folded(const struct th_profile_data *data, FILE *stream) {
    struct th_arena arena = {0};
    struct th_texts names = {0};
    for (uint32_t i = 0; i < data->labels.count; i++)
        TH_APPEND(&arena, names, th_printed(&arena, put_frame, th_profile_label(data, i)));
    struct th_named_stacks stacks;
    int status = th_named_stacks_open(&stacks, data) ?: th_shortage_check();
    if (status == 0)
        print_stacks(&stacks, names.at, stream);
    th_named_stacks_free(&stacks);
    th_arena_free(&arena);
    return status;
}

/* ---- Callgrind's format ----
 * Version 1, for callgrind_annotate and KCachegrind. */

/* The calls from one address to one function. */
struct edge {
    struct th_key key; /* the address, or NO_ROW for the outermost frames; the function */
    uint64_t samples;
    uint32_t next; /* from the same address, or NO_ROW */
};

struct writer {
    const struct th_profile_data *data;
    FILE *stream;
    struct th_rows edges;
    uint32_t *first_edges; /* of each address, and then of the outermost frames */
    struct th_text_index objects, files, functions;
    const char *file; /* that of the lines being written */
    bool has_failed;  /* for want of memory */
};

static int add_edge(struct writer *writer, uint32_t address, const struct th_call *call) {
    uint32_t known = writer->edges.count;
    uint32_t index = th_rows_enter(&writer->edges, (struct th_key){address, call->function});
    if (index == NO_ROW)
        return FAIL_MEMORY();
    struct edge *edge = th_row(&writer->edges, index);
    edge->samples += call->samples;
    if (index == known) {
        uint32_t *first = &writer->first_edges[MIN(address, writer->data->address_count)];
        edge->next = *first;
        *first = index;
    }
    return 0;
}

/* Readers take a function's inclusive cost to be that of the calls to it. So recursive calls cost
 * nothing, and outermost frames get a caller too. */
static int find_edges(struct writer *writer) {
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
        if (caller != NO_ROW || calls[i].samples > 0)
            status = add_edge(writer, caller == NO_ROW ? NO_ROW : data->nodes[caller].address,
                              &calls[i]);
    }
    free(calls);
    return status;
}

/* "(1) name" the first time, and "(1)" later. So a name may itself start with a parenthesis. */
static void put_name(struct writer *writer, const char *key, struct th_text_index *names,
                     const char *name) {
    uint32_t known = names->count;
    uint32_t index = th_text_index_enter(names, *name ? name : "???");
    writer->has_failed |= index == NO_ROW;
    fprintf(writer->stream, "%s=(%u)", key, index + 1);
    if (index == known) {
        fputc(' ', writer->stream);
        th_put_name(names->at[index], "", writer->stream);
    }
    fputc('\n', writer->stream);
}

static void put_cost(struct writer *writer, uint64_t address, uint32_t line, uint64_t samples) {
    fprintf(writer->stream, "0x%" PRIx64 " %u %" PRIu64 " %" PRIu64 "\n", address, line, samples,
            samples * writer->data->profile->period);
}

static void put_edges(struct writer *writer, uint32_t first, uint64_t address, uint32_t line) {
    const struct th_profile_data *data = writer->data;
    for (uint32_t i = first; i != NO_ROW;) {
        const struct edge *edge = th_row(&writer->edges, i);
        const struct th_function_row *callee = &data->functions[edge->key.low];
        put_name(writer, "cob", &writer->objects, data->modules[callee->module].path);
        if (strcmp(th_profile_file(data, callee->file), writer->file) != 0)
            put_name(writer, "cfi", &writer->files, th_profile_file(data, callee->file));
        put_name(writer, "cfn", &writer->functions, th_profile_label(data, callee->label));
        fprintf(writer->stream, "calls=1 0x%" PRIx64 " %u\n", callee->address, callee->line);
        put_cost(writer, address, line, edge->samples);
        i = edge->next;
    }
}

static void start_function(struct writer *writer, const char *object, const char *file,
                           const char *name) {
    fputc('\n', writer->stream);
    put_name(writer, "ob", &writer->objects, object);
    put_name(writer, "fl", &writer->files, file);
    put_name(writer, "fn", &writer->functions, name);
    writer->file = file;
}

/* As in Callgrind's own files, inlined code is the holder's, at the lines of its own file. */
static void put_function(struct writer *writer, const struct th_function_row *function) {
    const struct th_profile_data *data = writer->data;
    const char *own_file = th_profile_file(data, function->file);
    start_function(writer, data->modules[function->module].path, own_file,
                   th_profile_label(data, function->label));
    for (uint32_t i = function->first_address; i != NO_ROW; i = data->addresses[i].next) {
        const struct th_address_row *address = &data->addresses[i];
        const struct th_line_row *line = &data->lines[address->line];
        const char *file = line->file == NO_ROW ? own_file : th_profile_file(data, line->file);
        if (address->samples.best == 0 && writer->first_edges[i] == NO_ROW)
            continue;
        if (strcmp(file, writer->file) != 0)
            put_name(writer, strcmp(file, own_file) == 0 ? "fe" : "fi", &writer->files, file);
        writer->file = file;
        if (address->samples.best > 0)
            put_cost(writer, address->address, line->line, address->samples.best);
        put_edges(writer, writer->first_edges[i], address->address, line->line);
    }
}

/* The format's event names have only letters and digits, and start with a letter. */
static void put_event_name(const char *event, FILE *stream) {
    char first = th_fold(*event);
    if (first < 'a' || first > 'z' || th_same_name(event, "samples"))
        fputs("event", stream);
    for (; *event; event++)
        if ((th_fold(*event) >= 'a' && th_fold(*event) <= 'z') || (*event >= '0' && *event <= '9'))
            fputc(*event, stream);
}

static void put_header(const struct th_profile_data *data, struct th_texts command,
                       const char *summary, FILE *stream) {
    const char *event = data->profile->event;
    fprintf(stream, "# callgrind format\nversion: 1\ncreator: tallyho %s\n", tallyho_version());
    for (size_t i = 0; i < command.count; i++) {
        fputs(i == 0 ? "cmd: " : "", stream);
        th_put_visible(command.at[i], stream);
        fputc(i + 1 < command.count ? ' ' : '\n', stream);
    }
    fputs("desc: Profile: ", stream);
    th_put_visible(summary, stream);
    if (data->has_stacks)
        fputs("\ndesc: Calls: not counted; each place that calls a function is 1", stream);
    fputs("\npositions: instr line\nevent: ", stream);
    put_event_name(event, stream);
    fputs(" : ", stream);
    th_put_visible(event, stream);
    fputs("\nevents: samples ", stream);
    put_event_name(event, stream);
    fprintf(stream, "\nsummary: %" PRIu64 " %" PRIu64 "\n", data->samples.best,
            data->samples.best * data->profile->period);
}

static int print_callgrind(const struct th_profile_data *data, struct th_texts command,
                           const char *summary, FILE *stream) {
    size_t first_bytes = ((size_t)data->address_count + 1) * sizeof(uint32_t);
    struct writer writer = {.data = data,
                            .stream = stream,
                            .edges = ROWS_OF(struct edge),
                            .first_edges = malloc(first_bytes)};
    if (!writer.first_edges)
        return FAIL_MEMORY();
    memset(writer.first_edges, 0xff, first_bytes);
    int status = data->has_stacks ? find_edges(&writer) : 0;
    put_header(data, command, summary, stream);
    for (uint32_t i = 0; status == 0 && i < data->function_count; i++)
        put_function(&writer, &data->functions[i]);
    if (status == 0 && writer.edges.count > 0) {
        start_function(&writer, "", "", "[all stacks]");
        put_edges(&writer, writer.first_edges[data->address_count], 0, 0);
    }
    th_text_index_free(&writer.objects);
    th_text_index_free(&writer.files);
    th_text_index_free(&writer.functions);
    th_rows_free(&writer.edges);
    free(writer.first_edges);
    return writer.has_failed ? FAIL_MEMORY() : status;
}

/* ---- Saving ---- */

static void put_count(const char *key, struct th_number count, FILE *stream) {
    if (th_is_known(count))
        fprintf(stream, ", %s %" PRIu64, key, th_whole_of(count));
}

/* Where the samples came from, in one line for formats that have no fields for it. */
static void put_summary(const void *subject, FILE *stream) {
    const struct th_profile *profile = subject;
    fprintf(stream, "event %.96s", profile->event);
    if (profile->source != ORIGIN_NONE)
        fprintf(stream, ", source %s", th_origin_name(profile->source));
    put_count("period", th_whole(profile->period), stream);
    if (profile->attribution)
        fprintf(stream, ", attribution %.96s", profile->attribution);
    put_count("lost", profile->lost, stream);
    put_count("throttled", profile->throttled, stream);
    put_count("cut_stacks", profile->cut_stacks, stream);
}

static int print(struct th_profile_data *data, const struct th_result *result,
                 enum th_export format, FILE *stream) {
    if (format == EXPORT_FOLDED)
        return print_folded(data, stream);
    int64_t total;
    if (__builtin_mul_overflow(data->samples.best, data->profile->period, &total))
        return FAIL(EOVERFLOW, "the profile's samples times its period do not fit in this format's "
                               "63 bits; `--format folded` has only the samples");
    const char *summary = th_printed(&data->arena, put_summary, data->profile);
    return format == EXPORT_PPROF ? th_pprof_print(data, summary, stream)
                                  : print_callgrind(data, result->command, summary, stream);
}

int th_export_save(const struct th_result *result, const char *path, enum th_export format) {
    char *bytes = NULL;
    size_t length;
    FILE *stream = th_memory_stream(&bytes, &length);
    if (!stream)
        return FAIL_MEMORY();
    struct th_profile_data data;
    int status =
        th_profile_data_open(&data, result->profile) ?: print(&data, result, format, stream);
    th_profile_data_free(&data);
    if (fclose(stream) != 0)
        status = FAIL_MEMORY();
    status = status ?: th_shortage_check() ?: th_output_save(path, bytes, length);
    free(bytes);
    return status;
}
