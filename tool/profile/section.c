#include "profile/section.h"

#include "base/error.h"
#include "base/shortage.h"
#include "profile/code.h"
#include "profile/tally.h"
#include "result/document.h"
#include "symbols/modules.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* ---- Lines to look up ----
 * Which functions' lines are looked up, since that is the slow part of making a result. */

static bool has_samples(const struct th_row_sums *sums) {
    return sums->samples[TRACK_BEST] > 0 || sums->samples[TRACK_PLAIN] > 0;
}

static bool view_needs_lines(const struct th_report_options *view, const struct th_tally *tally,
                             const struct th_function_sums *function) {
    if (view->annotate || view->by == BY_LINE)
        return has_samples(&function->sums);
    if (view->by == BY_STACK && tally->profile->facts.has_stacks)
        return true;
    if (view->by == BY_ADDRESS || (view->by == BY_DATA && tally->profile->data->nodes.count > 0))
        return false;
    /* A list of functions needs them only for the rows of inlined code, which are not worth a wait.
     */
    return function->sums.rank < th_profile_rows(view) &&
           th_shows_inlined(view, function->sums.samples[TRACK_BEST], tally->samples[TRACK_BEST]) &&
           (view->top == ALL_ROWS ||
            !th_lines_are_slow(tally->profile->modules, function->start.module));
}

/* Sets `wants_lines`: for all if the result `is_saved`, and else for those that the view shows. */
static int choose_lines(struct th_tally *tally, const struct th_report_options *view,
                        bool is_saved) {
    uint32_t *functions = th_tally_rank(tally, &tally->functions);
    uint32_t *addresses = view->by == BY_ADDRESS ? th_tally_rank(tally, &tally->addresses) : NULL;
    int status = functions && (addresses || view->by != BY_ADDRESS) ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; i < tally->functions.count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, i);
        function->wants_lines = is_saved || view_needs_lines(view, tally, function);
    }
    for (uint32_t i = 0; addresses && i < MIN(tally->addresses.count, th_profile_rows(view)); i++) {
        const struct th_address_sums *address = th_row(&tally->addresses, addresses[i]);
        struct th_function_sums *function = th_row(&tally->functions, address->function);
        function->wants_lines = true;
    }
    free(functions);
    free(addresses);
    return status;
}

/* ---- Warnings ----
 * Tells why code has no names, and how to get them. */

/* The shares from which samples without names are worth a warning. A distribution's libraries are
 * stripped, and have a few in most profiles. */
enum { GENERATED_PERCENT = 1, STRIPPED_PERCENT = 20, FEWEST_SAMPLES = 10 };

enum { MOST_MODULE_WARNINGS = 10 };

struct nameless {
    uint64_t in_doubt, generated;
};

static double percent_of(const struct th_tally *tally, uint64_t samples) {
    return samples < FEWEST_SAMPLES ? 0
                                    : 100.0 * (double)samples / (double)tally->samples[TRACK_BEST];
}

/* Returns the samples without names in each module's row, for the caller to free; or NULL. */
static uint64_t *count_nameless(const struct th_tally *tally, uint64_t *in_doubt) {
    uint64_t *counts = th_needed(calloc((size_t)tally->modules.count + 1, sizeof *counts));
    for (uint32_t i = 0; counts && i < tally->functions.count; i++) {
        const struct th_function_sums *function = th_row(&tally->functions, i);
        if (!function->symbol.name)
            *(function->symbol.is_in_doubt ? in_doubt : &counts[function->module]) +=
                function->sums.samples[TRACK_BEST];
    }
    return counts;
}

static void warn_of_generated(json_t *result, const struct th_tally *tally, struct nameless sums) {
    if (percent_of(tally, sums.generated) >= GENERATED_PERCENT)
        th_document_warn(
            result,
            "%.0f%% of the samples are in generated code that has no names; have its "
            "compiler write /tmp/perf-PID.map, as with node --perf-basic-prof, python -X "
            "perf, or DOTNET_PerfMapEnabled=1",
            percent_of(tally, sums.generated));
    if (percent_of(tally, sums.in_doubt) >= GENERATED_PERCENT)
        th_document_warn(
            result,
            "%.0f%% of the samples have no names, since a JIT compiler used their "
            "addresses for several functions, and its perf map does not show when; have "
            "it write each line out before the code runs, or use each address once",
            percent_of(tally, sums.in_doubt));
}

static void warn_of_names(json_t *result, struct th_tally *tally) {
    struct th_modules *modules = tally->profile->modules;
    struct nameless sums = {0};
    uint64_t *counts = count_nameless(tally, &sums.in_doubt);
    uint32_t warned = 0;
    bool has_jvm = false; /* which gets advice of its own */
    for (uint32_t i = 0; i < tally->modules.count; i++) {
        uint32_t module = ((const struct th_module_sums *)th_row(&tally->modules, i))->module;
        const char *path = th_module_path(modules, module);
        const char *warning = th_module_warning(modules, module);
        uint64_t samples = counts ? counts[i] : 0;
        /* After a shortage, a file that has the names may just not have been opened. */
        enum th_namelessness cause =
            samples && !th_shortage() ? th_module_namelessness(modules, module) : NAMELESS_FOR_GOOD;
        has_jvm |= strcmp(basename(path), "libjvm.so") == 0;
        if (warning) {
            if (++warned <= MOST_MODULE_WARNINGS)
                th_document_warn(result, "%.500s: %s", path, warning);
        } else if (cause == NAMELESS_GENERATED)
            sums.generated += samples;
        else if (cause == NAMELESS_STRIPPED && percent_of(tally, samples) >= STRIPPED_PERCENT)
            th_document_warn(
                result,
                "%.500s: it is stripped, so %.0f%% of the samples have no names; install "
                "its debug symbols, or build it without stripping",
                path, percent_of(tally, samples));
    }
    free(counts);
    if (warned > MOST_MODULE_WARNINGS)
        th_document_warn(result, "%u more modules lack names or lines",
                         warned - MOST_MODULE_WARNINGS);
    sums.generated = has_jvm ? 0 : sums.generated;
    warn_of_generated(result, tally, sums);
}

/* ---- The section ---- */

struct builder {
    struct th_tally tally;
    json_t *section;
    bool has_failed; /* for want of memory */
};

static void set(struct builder *builder, json_t *object, const char *key, json_t *value) {
    builder->has_failed |= json_object_set_new_nocheck(object, key, value) != 0;
}

static void set_number(struct builder *builder, json_t *object, const char *key, uint64_t number) {
    set(builder, object, key, th_json_number(number));
}

/* An index of NO_ROW, like an empty text, is left out. */
static void set_index(struct builder *builder, json_t *object, const char *key, uint32_t index) {
    if (index != NO_ROW)
        set_number(builder, object, key, index);
}

static void set_text(struct builder *builder, json_t *object, const char *key, const char *text) {
    if (text && *text)
        set(builder, object, key, th_json_text(text));
}

/* As text, since many readers of JSON keep only 53 bits of a number. */
static void set_address(struct builder *builder, json_t *object, uint64_t address) {
    char text[24];
    snprintf(text, sizeof text, "0x%" PRIx64, address);
    set_text(builder, object, "address", text);
}

static void set_samples(struct builder *builder, json_t *object, const uint64_t *samples) {
    set_number(builder, object, "samples", samples[TRACK_BEST]);
    if (builder->tally.profile->facts.has_plain_track)
        set_number(builder, object, "plain_samples", samples[TRACK_PLAIN]);
}

static void append(struct builder *builder, json_t *list, json_t *value) {
    builder->has_failed |= json_array_append_new(list, value) != 0;
}

static uint32_t rank_of(const struct th_rows *rows, uint32_t index) {
    return index == NO_ROW ? NO_ROW : ((const struct th_row_sums *)th_row(rows, index))->rank;
}

static const char *module_name(const struct builder *builder, uint32_t module) {
    const char *path = th_module_path(builder->tally.profile->modules, module);
    return *basename(path) && *path != '[' ? basename(path) : *path ? path : "[unknown]";
}

static void describe(struct builder *builder) {
    const struct th_profile_facts *facts = &builder->tally.profile->facts;
    json_t *section = builder->section;
    set(builder, section, "event", th_json_text(facts->event));
    set_text(builder, section, "source", th_origin_name(facts->origin));
    set_text(builder, section, "unit", th_unit_name(facts->unit));
    set_number(builder, section, "period", facts->period);
    set_text(builder, section, "attribution", th_attribution_name(facts->attribution));
    set_text(builder, section, "method", facts->method);
    set_text(builder, section, "note", facts->note);
    set_samples(builder, section, builder->tally.samples);
    set_number(builder, section, "lost", facts->lost);
    set_number(builder, section, "throttled", facts->throttled);
    if (facts->has_stacks)
        set_number(builder, section, "cut_stacks", facts->cut_stacks);
}

static void fill_module(struct builder *builder, json_t *row, const void *sums) {
    const struct th_module_sums *module = sums;
    struct th_modules *modules = builder->tally.profile->modules;
    set_text(builder, row, "name", module_name(builder, module->module));
    set_samples(builder, row, module->sums.samples);
    set_text(builder, row, "path", th_module_path(modules, module->module));
    set_text(builder, row, "build_id", th_module_build_id(modules, module->module));
}

static void fill_function(struct builder *builder, json_t *row, const void *sums) {
    const struct th_function_sums *function = sums;
    const char *module = module_name(builder, function->start.module);
    char stripped[NAME_MAX + 24];
    snprintf(stripped, sizeof stripped, "%.255s+0x%" PRIx64, module, function->start.address);
    bool is_all_of_it = *module == '[' && function->start.address == 0; /* as the kernel is */
    set(builder, row, "name",
        th_json_text(function->symbol.name
                         ?: is_all_of_it ? module
                                         : stripped));
    set_text(builder, row, "module", module);
    set_samples(builder, row, function->sums.samples);
    if (builder->tally.profile->facts.has_stacks)
        set_number(builder, row, "inclusive_samples", function->inclusive);
    set_index(builder, row, "module_index", rank_of(&builder->tally.modules, function->module));
    set_address(builder, row, function->start.address);
    set_index(builder, row, "file_index", function->file);
    if (function->file != NO_ROW)
        set_number(builder, row, "line", function->line);
}

static void fill_line(struct builder *builder, json_t *row, const void *sums) {
    const struct th_line_sums *line = sums;
    const struct th_tally *tally = &builder->tally;
    set_index(builder, row, "function_index", rank_of(&tally->functions, line->function));
    set_index(builder, row, "file_index", line->file);
    if (line->file != NO_ROW)
        set_number(builder, row, "line", line->line);
    set_samples(builder, row, line->sums.samples);
    if (line->caller != NO_ROW)
        set(builder, row, "inlined",
            th_json_text(th_string_at(&tally->inlined_names, line->inlined_name)));
    set_index(builder, row, "caller_index", rank_of(&tally->lines, line->caller));
}

static void fill_address(struct builder *builder, json_t *row, const void *sums) {
    const struct th_address_sums *address = sums;
    set_address(builder, row, address->place.address);
    set_index(builder, row, "line_index", rank_of(&builder->tally.lines, address->line));
    set_samples(builder, row, address->sums.samples);
}

/* Ranks the rows, so a list must come after those that it has indexes into. */
static void add_list(struct builder *builder, const char *key, struct th_rows *rows,
                     void (*fill)(struct builder *, json_t *, const void *)) {
    uint32_t *order = th_tally_rank(&builder->tally, rows);
    builder->has_failed |= !order;
    json_t *list = json_array();
    for (uint32_t i = 0; order && i < rows->count; i++) {
        json_t *row = json_object();
        fill(builder, row, th_row(rows, order[i]));
        append(builder, list, row);
    }
    set(builder, builder->section, key, list);
    free(order);
}

static void add_files(struct builder *builder) {
    json_t *list = json_array();
    for (uint32_t i = 0; i < json_array_size(builder->tally.files.list); i++)
        append(builder, list, th_json_text(th_string_at(&builder->tally.files, i)));
    set(builder, builder->section, "files", list);
}

/* Millions of nodes have few different numbers, so equal ones that meet in `shared` are one. */
enum { SHARED_NUMBERS = 1 << 16 };

static json_t *shared_number(json_t **shared, uint64_t number) {
    json_t **slot = &shared[number % SHARED_NUMBERS];
    if (!*slot || (uint64_t)json_integer_value(*slot) != number) {
        json_decref(*slot);
        *slot = th_json_number(number);
    }
    return json_incref(*slot);
}

/* `positions` has room for each node's place in `order`. */
static json_t *stack_columns(struct builder *builder, const uint32_t *order, uint32_t *positions,
                             json_t **shared) {
    const struct th_tally *tally = &builder->tally;
    const struct th_rows *nodes = &tally->profile->code->nodes;
    json_t *callers = json_array(), *addresses = json_array(), *samples = json_array();
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, order[i]);
        uint32_t caller = th_node_caller(node), address = tally->node_addresses[order[i]];
        positions[order[i]] = i;
        append(builder, callers,
               caller == NO_ROW ? json_null() : shared_number(shared, positions[caller]));
        append(builder, addresses, shared_number(shared, rank_of(&tally->addresses, address)));
        append(builder, samples, shared_number(shared, node->samples[TRACK_BEST]));
    }
    return json_pack("{s:o, s:o, s:o}", "caller_index", callers, "address_index", addresses,
                     "samples", samples);
}

static void add_stacks(struct builder *builder) {
    const struct th_tally *tally = &builder->tally;
    const struct th_rows *nodes = &tally->profile->code->nodes;
    uint32_t *order = th_nodes_order(nodes, tally->node_addresses, tally->addresses.count);
    uint32_t *positions = calloc((size_t)nodes->count + 1, sizeof *positions);
    json_t **shared = calloc(SHARED_NUMBERS, sizeof(json_t *));
    set(builder, builder->section, "stacks",
        order && positions && shared ? stack_columns(builder, order, positions, shared) : NULL);
    for (size_t i = 0; shared && i < SHARED_NUMBERS; i++)
        json_decref(shared[i]);
    free(shared);
    free(positions);
    free(order);
}

static int compare_data(const void *first, const void *second, void *modules) {
    const struct th_node *a = first, *b = second;
    return th_compare(b->samples[TRACK_BEST], a->samples[TRACK_BEST])
               ?: th_compare_places(modules, th_node_place(a), th_node_place(b));
}

static json_t *data_row(struct builder *builder, const struct th_node *node) {
    struct th_place place = th_node_place(node);
    struct th_symbol symbol;
    bool is_variable = place.address != NO_VARIABLE &&
                       th_symbol_at(builder->tally.profile->modules, place, &symbol);
    const char *module = module_name(builder, place.module);
    json_t *row = json_object();
    set(builder, row, "name", th_json_text(is_variable ? symbol.name : module));
    set_text(builder, row, "module", module);
    set_number(builder, row, "samples", node->samples[TRACK_BEST]);
    if (is_variable) {
        set_address(builder, row, symbol.start);
        set_number(builder, row, "bytes", symbol.bytes);
    }
    return row;
}

static void add_data(struct builder *builder) {
    const struct th_rows *nodes = &builder->tally.profile->data->nodes;
    if (nodes->count == 0)
        return;
    uint32_t *order = th_rows_order_with(nodes, compare_data, builder->tally.profile->modules);
    json_t *list = order ? json_array() : NULL;
    for (uint32_t i = 0; order && i < nodes->count; i++)
        append(builder, list, data_row(builder, th_row(nodes, order[i])));
    set(builder, builder->section, "data", list);
    free(order);
}

static int build(struct builder *builder, const struct th_report_options *view, bool is_saved) {
    struct th_tally *tally = &builder->tally;
    int status = choose_lines(tally, view, is_saved) ?: th_tally_find_lines(tally);
    if (status < 0)
        return status;
    describe(builder);
    add_list(builder, "modules", &tally->modules, fill_module);
    add_list(builder, "functions", &tally->functions, fill_function);
    add_data(builder);
    add_files(builder);
    add_list(builder, "lines", &tally->lines, fill_line);
    bool needs_stacks = tally->profile->facts.has_stacks && (is_saved || view->by == BY_STACK);
    bool needs_code = is_saved || view->annotate || view->by == BY_ADDRESS;
    if (needs_stacks || needs_code)
        add_list(builder, "addresses", &tally->addresses, fill_address);
    if (needs_stacks)
        add_stacks(builder);
    if (builder->has_failed)
        return FAIL_MEMORY();
    return needs_code ? th_code_add(builder->section, tally, view, is_saved) : 0;
}

int th_profile_add_section(json_t *result, struct th_recording *profile,
                           const struct th_report_options *view, bool is_saved) {
    json_auto_t *section = json_object();
    struct builder builder = {.section = section};
    int status = th_tally_open(&builder.tally, profile) ?: build(&builder, view, is_saved);
    if (status == 0 && json_object_set(result, "profile", section) != 0)
        status = FAIL_MEMORY();
    if (status == 0)
        warn_of_names(result, &builder.tally);
    th_tally_free(&builder.tally);
    return status;
}
