#include "profile/section.h"

#include "base/error.h"
#include "base/shortage.h"
#include "profile/code.h"
#include "profile/counts.h"
#include "profile/heap_sites.h"
#include "profile/tally.h"
#include "result/result.h"
#include "symbols/modules.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- Lines to look up ----
 * Which functions' lines are looked up, since that is the slow part of making a result. */

static bool has_samples(const struct th_row_sums *sums) {
    return sums->samples[TRACK_BEST] > 0 || sums->samples[TRACK_PLAIN] > 0;
}

/* A list of functions needs them only for the rows of inlined code, which are not worth a wait. */
static bool list_needs_lines(const struct th_report_options *options, const struct th_tally *tally,
                             const struct th_function_sums *function) {
    bool may_show = options->sort || (function->sums.rank < th_profile_rows(options) &&
                                      th_shows_inlined(options, function->sums.samples[TRACK_BEST],
                                                       tally->samples[TRACK_BEST]));
    return may_show && (options->top == ALL_ROWS ||
                        !th_lines_are_slow(tally->recording->modules, function->start.module));
}

static bool view_needs_lines(const struct th_report_options *options, const struct th_tally *tally,
                             const struct th_function_sums *function) {
    if (options->annotate || options->by == BY_LINE || options->by == BY_INLINED ||
        (options->by == BY_ADDRESS && options->sort))
        return tally->part || has_samples(&function->sums);
    if (options->by == BY_STACK && tally->recording->facts.has_stacks)
        return true;
    /* What cannot be listed gives way to functions. */
    bool lists_functions = options->by == BY_FUNCTION || options->by == BY_STACK ||
                           (options->by == BY_DATA && tally->recording->data.nodes.count == 0);
    return lists_functions && list_needs_lines(options, tally, function);
}

/* Sets `wants_lines`: for all if the result `is_saved`, and else for those that the view shows. */
static int choose_lines(struct th_tally *tally, const struct th_report_options *options,
                        bool is_saved) {
    uint32_t *functions = th_tally_rank(tally, &tally->functions);
    uint32_t *addresses =
        options->by == BY_ADDRESS ? th_tally_rank(tally, &tally->addresses) : NULL;
    int status = functions && (addresses || options->by != BY_ADDRESS) ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; i < tally->functions.count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, i);
        function->wants_lines = is_saved || view_needs_lines(options, tally, function);
    }
    for (uint32_t i = 0; addresses && i < MIN(tally->addresses.count, th_profile_rows(options));
         i++) {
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

static const char *what_is_added(const struct th_tally *tally) {
    const char *event = tally->recording->facts.event;
    return !tally->part ? "samples" : strcmp(event, "cycles-modelled") == 0 ? "cycles" : event;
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

static void warn_of_generated(struct th_result *result, const struct th_tally *tally,
                              struct nameless sums) {
    if (percent_of(tally, sums.generated) >= GENERATED_PERCENT)
        th_result_warn(
            result,
            "%.0f%% of the %s are in generated code that has no names; have its "
            "compiler write /tmp/perf-PID.map, as with node --perf-basic-prof, python -X "
            "perf, or DOTNET_PerfMapEnabled=1",
            percent_of(tally, sums.generated), what_is_added(tally));
    if (percent_of(tally, sums.in_doubt) >= GENERATED_PERCENT)
        th_result_warn(result,
                       "%.0f%% of the %s have no names, since a JIT compiler used their "
                       "addresses for several functions, and its perf map does not show when; have "
                       "it write each line out before the code runs, or use each address once",
                       percent_of(tally, sums.in_doubt), what_is_added(tally));
}

static void warn_of_names(struct th_result *result, struct th_tally *tally) {
    struct th_modules *modules = tally->recording->modules;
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
                th_result_warn(result, "%.500s: %s", path, warning);
        } else if (cause == NAMELESS_GENERATED)
            sums.generated += samples;
        else if (cause == NAMELESS_STRIPPED && percent_of(tally, samples) >= STRIPPED_PERCENT)
            th_result_warn(result,
                           "%.500s: it is stripped, so %.0f%% of the %s have no names; install "
                           "its debug symbols, or build it without stripping",
                           path, percent_of(tally, samples), what_is_added(tally));
    }
    free(counts);
    if (warned > MOST_MODULE_WARNINGS)
        th_result_warn(result, "%u more modules lack names or lines",
                       warned - MOST_MODULE_WARNINGS);
    sums.generated = has_jvm ? 0 : sums.generated;
    warn_of_generated(result, tally, sums);
}

/* ---- The section ---- */

struct builder {
    struct th_tally tally;
    struct th_arena *arena;
    struct th_profile *profile;
    const struct th_exact_profile *exact; /* or NULL */
    bool omits_code;
    void (*choose_lines)(struct th_tally *tally, void *context); /* or NULL */
    void *context;
};

/* An empty text is left out, and so is an index of NO_ROW. */
static const char *text_of(const struct builder *builder, const char *text) {
    return text && *text ? th_text(builder->arena, text) : NULL;
}

static struct th_number whole_if(bool is_present, uint64_t whole) {
    return is_present ? th_whole(whole) : NO_NUMBER;
}

static struct th_number index_of(uint32_t index) {
    return whole_if(index != NO_ROW, index);
}

static struct th_number plain_of(const struct builder *builder, const uint64_t *samples) {
    return whole_if(builder->tally.recording->facts.has_plain_track, samples[TRACK_PLAIN]);
}

static const char *module_name(const struct builder *builder, uint32_t module) {
    const char *path = th_module_path(builder->tally.recording->modules, module);
    return th_text(builder->arena, *basename(path) && *path != '[' ? basename(path)
                                   : *path                         ? path
                                                                   : "[unknown]");
}

static struct th_profile describe(const struct builder *builder) {
    const struct th_profile_facts *facts = &builder->tally.recording->facts;
    return (struct th_profile){.event = th_text(builder->arena, facts->event),
                               .source = facts->origin,
                               .unit = text_of(builder, th_unit_name(facts->unit)),
                               .period = facts->period,
                               .attribution = th_attribution_name(facts->attribution),
                               .method = text_of(builder, facts->method),
                               .note = text_of(builder, facts->note),
                               .samples = builder->tally.samples[TRACK_BEST],
                               .plain_samples = plain_of(builder, builder->tally.samples),
                               .lost = th_whole(facts->lost),
                               .throttled = th_whole(facts->throttled),
                               .cut_stacks = whole_if(facts->has_stacks, facts->cut_stacks)};
}

static void add_module(const struct builder *builder, const void *sums) {
    const struct th_module_sums *module = sums;
    struct th_modules *modules = builder->tally.recording->modules;
    TH_APPEND(builder->arena, builder->profile->modules,
              {.name = module_name(builder, module->module),
               .path = text_of(builder, th_module_path(modules, module->module)),
               .build_id = text_of(builder, th_module_build_id(modules, module->module)),
               .samples = th_whole(module->sums.samples[TRACK_BEST]),
               .plain_samples = plain_of(builder, module->sums.samples)});
}

static const char *function_name(const struct builder *builder,
                                 const struct th_function_sums *function, const char *module) {
    if (function->symbol.name)
        return th_text(builder->arena, function->symbol.name);
    bool is_all_of_it = *module == '[' && function->start.address == 0; /* as the kernel is */
    return is_all_of_it
               ? module
               : th_format(builder->arena, "%.255s+0x%" PRIx64, module, function->start.address);
}

static void add_function(const struct builder *builder, const void *sums) {
    const struct th_function_sums *function = sums;
    const struct th_tally *tally = &builder->tally;
    const char *module = module_name(builder, function->start.module);
    TH_APPEND(
        builder->arena, builder->profile->functions,
        {.name = function_name(builder, function, module),
         .module = module,
         .samples = function->sums.samples[TRACK_BEST],
         .plain_samples = plain_of(builder, function->sums.samples),
         .inclusive_samples = whole_if(tally->recording->facts.has_stacks, function->inclusive),
         .module_index = index_of(th_rank_of(&tally->modules, function->module)),
         .address = th_whole(function->start.address),
         .file_index = index_of(function->file),
         .line = whole_if(function->file != NO_ROW, function->line)});
}

static void add_line(const struct builder *builder, const void *sums) {
    const struct th_line_sums *line = sums;
    const struct th_tally *tally = &builder->tally;
    const char *inlined =
        line->caller == NO_ROW ? NULL : tally->inlined_names.at[line->inlined_name];
    TH_APPEND(builder->arena, builder->profile->lines,
              {.function_index = th_rank_of(&tally->functions, line->function),
               .file_index = index_of(line->file),
               .line = whole_if(line->file != NO_ROW, line->line),
               .samples = line->sums.samples[TRACK_BEST],
               .plain_samples = plain_of(builder, line->sums.samples),
               .inlined = th_text(builder->arena, inlined),
               .caller_index = index_of(th_rank_of(&tally->lines, line->caller))});
}

static void add_address(const struct builder *builder, const void *sums) {
    const struct th_address_sums *address = sums;
    TH_APPEND(builder->arena, builder->profile->addresses,
              {.address = th_whole(address->place.address),
               .line_index = th_rank_of(&builder->tally.lines, address->line),
               .samples = address->sums.samples[TRACK_BEST],
               .plain_samples = plain_of(builder, address->sums.samples)});
}

static int add_ranked(struct builder *builder, struct th_rows *rows,
                      void (*add)(const struct builder *, const void *)) {
    uint32_t *order = th_tally_rank(&builder->tally, rows);
    if (!order)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < rows->count; i++)
        add(builder, th_row(rows, order[i]));
    free(order);
    return 0;
}

/* Ranks the rows, so a list must come after those that it has indexes into. */
#define ADD_LIST(builder, list, add)                                                               \
    (TH_RESERVE((builder)->arena, (builder)->profile->list, (builder)->tally.list.count)           \
         ? add_ranked(builder, &(builder)->tally.list, add)                                        \
         : FAIL_MEMORY())

static int add_files(const struct builder *builder) {
    const struct th_text_index *files = &builder->tally.files;
    if (!TH_RESERVE(builder->arena, builder->profile->files, files->count))
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < files->count; i++)
        TH_APPEND(builder->arena, builder->profile->files, th_text(builder->arena, files->at[i]));
    return 0;
}

/* `positions` has room for each node's place in `order`. */
static int fill_stacks(const struct builder *builder, const uint32_t *order, uint32_t *positions) {
    const struct th_tally *tally = &builder->tally;
    const struct th_rows *nodes = &tally->recording->code.nodes;
    struct th_arena *arena = builder->arena;
    struct th_profile_stacks *stacks = TH_NEW(arena, builder->profile->stacks);
    if (!stacks || !TH_RESERVE(arena, stacks->caller_index, nodes->count) ||
        !TH_RESERVE(arena, stacks->address_index, nodes->count) ||
        !TH_RESERVE(arena, stacks->samples, nodes->count))
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, order[i]);
        uint32_t caller = th_node_caller(node), address = tally->node_addresses[order[i]];
        positions[order[i]] = i;
        TH_APPEND(arena, stacks->caller_index,
                  caller == NO_ROW ? NULL_NUMBER : th_whole(positions[caller]));
        TH_APPEND(arena, stacks->address_index, th_rank_of(&tally->addresses, address));
        TH_APPEND(arena, stacks->samples, node->samples[TRACK_BEST]);
    }
    return 0;
}

static int add_stacks(const struct builder *builder) {
    const struct th_tally *tally = &builder->tally;
    const struct th_rows *nodes = &tally->recording->code.nodes;
    uint32_t *order = th_nodes_order(nodes, tally->node_addresses, tally->addresses.count);
    uint32_t *positions = calloc((size_t)nodes->count + 1, sizeof *positions);
    int status = order && positions ? fill_stacks(builder, order, positions) : FAIL_MEMORY();
    free(positions);
    free(order);
    return status;
}

static int compare_data(const void *first, const void *second, void *modules) {
    const struct th_node *a = first, *b = second;
    return th_compare(b->samples[TRACK_BEST], a->samples[TRACK_BEST])
               ?: th_compare_places(modules, th_node_place(a), th_node_place(b));
}

static void add_variable(const struct builder *builder, const struct th_node *node) {
    struct th_place place = th_node_place(node);
    struct th_symbol symbol = {0};
    bool is_variable = place.address != NO_VARIABLE &&
                       th_symbol_at(builder->tally.recording->modules, place, &symbol);
    const char *module = module_name(builder, place.module);
    TH_APPEND(builder->arena, builder->profile->data,
              {.name = is_variable ? th_text(builder->arena, symbol.name) : module,
               .module = module,
               .samples = node->samples[TRACK_BEST],
               .address = whole_if(is_variable, symbol.start),
               .bytes = whole_if(is_variable, symbol.bytes)});
}

static void add_heap_site(const struct builder *builder, const struct th_node *node) {
    char name[HEAP_SITE_BYTES];
    th_heap_site_name(builder->tally.recording->modules, th_node_place(node), name);
    TH_APPEND(builder->arena, builder->profile->data,
              {.name = th_text(builder->arena, name),
               .module = module_name(builder, th_node_place(node).module),
               .samples = node->samples[TRACK_BEST]});
}

static int add_data(const struct builder *builder) {
    const struct th_rows *nodes = &builder->tally.recording->data.nodes;
    uint32_t *order = th_rows_order_with(nodes, compare_data, builder->tally.recording->modules);
    if (!order)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, order[i]);
        if (node->samples[TRACK_BEST])
            (th_node_caller(node) == NO_ROW ? add_variable : add_heap_site)(builder, node);
    }
    free(order);
    return 0;
}

static int compare_threads(const void *first, const void *second) {
    const struct th_sampled_thread *a = first, *b = second;
    return th_compare(b->samples, a->samples) ?: th_compare((uint64_t)a->tid, (uint64_t)b->tid);
}

/* One that still runs may have gone on since its code's samples were read. */
static int add_threads(const struct builder *builder) {
    const struct th_rows *threads = &builder->tally.recording->threads;
    uint32_t *order = th_rows_order(threads, compare_threads);
    if (!order)
        return FAIL_MEMORY();
    uint64_t left = builder->profile->samples;
    for (uint32_t i = 0; i < threads->count; i++) {
        const struct th_sampled_thread *thread = th_row(threads, order[i]);
        uint64_t samples = MIN(thread->samples, left);
        left -= samples;
        TH_APPEND(builder->arena, builder->profile->threads,
                  {*thread->name ? th_format(builder->arena, "%.16s", thread->name) : NULL,
                   (uint64_t)thread->pid, (uint64_t)thread->tid, .samples = samples,
                   .waiting_samples = whole_if(builder->tally.recording->has_waits,
                                               MIN(thread->waiting_samples, samples))});
    }
    free(order);
    return 0;
}

static int build(struct builder *builder, const struct th_report_options *options, bool is_saved) {
    struct th_tally *tally = &builder->tally;
    bool needs_stacks = tally->recording->facts.has_stacks &&
                        (is_saved || options->by == BY_STACK || options->by == BY_CALLER);
    bool needs_code = is_saved || options->annotate || options->by == BY_ADDRESS;
    *builder->profile = describe(builder);
    int status = choose_lines(tally, options, is_saved);
    if (builder->choose_lines)
        builder->choose_lines(tally, builder->context);
    status = status ?: th_tally_find_lines(tally);
    status = status ?: ADD_LIST(builder, modules, add_module);
    status = status ?: ADD_LIST(builder, functions, add_function);
    status = status ?: add_data(builder) ?: add_files(builder) ?: add_threads(builder);
    status = status ?: ADD_LIST(builder, lines, add_line);
    if (needs_stacks || needs_code || options->by == BY_CALLER)
        status = status ?: ADD_LIST(builder, addresses, add_address);
    if (builder->exact)
        status = status ?: th_counts_add(builder->arena, builder->profile, tally, builder->exact);
    if (needs_code && !builder->omits_code)
        status = status ?: th_code_add(builder->arena, builder->profile, tally, options, is_saved);
    /* These come after the code, whose copier would unpack them for nothing. */
    return status == 0 && needs_stacks ? add_stacks(builder) : status;
}

/* `status` is that of opening the builder's tally. */
static int add_section(struct th_result *result, struct builder *builder, int status,
                       const struct th_report_options *options, bool is_saved) {
    if (status == 0)
        status = TH_NEW(builder->arena, builder->profile) ? build(builder, options, is_saved)
                                                          : FAIL_MEMORY();
    if (status == 0) {
        result->profile = builder->profile;
        warn_of_names(result, &builder->tally);
    }
    th_tally_free(&builder->tally);
    return status;
}

int th_profile_add_section(struct th_result *result, struct th_recording *recording,
                           const struct th_report_options *options, bool is_saved) {
    struct builder builder = {.arena = &result->arena};
    return add_section(result, &builder, th_tally_open(&builder.tally, recording), options,
                       is_saved);
}

int th_profile_add_exact(struct th_result *result, struct th_recording *recording,
                         const struct th_exact_profile *exact, const struct th_exact_part *part,
                         const struct th_report_options *options, bool is_saved) {
    struct builder builder = {.arena = &result->arena, .exact = exact};
    int status = th_tally_open_exact(&builder.tally, recording, part, exact->event_count);
    return add_section(result, &builder, status, options, is_saved);
}

int th_profile_add_bare(struct th_result *result, struct th_recording *recording,
                        const struct th_exact_profile *exact, const struct th_exact_part *part) {
    struct builder builder = {.arena = &result->arena, .exact = exact, .omits_code = true};
    int status = th_tally_open_exact(&builder.tally, recording, part, exact->event_count);
    return add_section(result, &builder, status, &(struct th_report_options){0}, true);
}

int th_profile_add_exact_lines(struct th_result *result, struct th_recording *recording,
                               const struct th_exact_profile *exact,
                               const struct th_exact_part *part,
                               void (*choose)(struct th_tally *tally, void *context),
                               void *context) {
    struct builder builder = {
        .arena = &result->arena, .exact = exact, .choose_lines = choose, .context = context};
    int status = th_tally_open_exact(&builder.tally, recording, part, exact->event_count);
    return add_section(result, &builder, status, &(struct th_report_options){0}, true);
}
