#include "profile/counts.h"

#include "base/error.h"
#include "base/shortage.h"
#include "result/result.h"

#include <stdlib.h>
#include <string.h>

enum { LINKAGE_STUB = TR_OPERATION_KINDS, OPERATIONS };

static const char *const operation_names[OPERATIONS] = {[TR_OTHER] = "other",
                                                        [TR_OP_LOAD] = "load",
                                                        [TR_OP_STORE] = "store",
                                                        [TR_OP_MOVE] = "move",
                                                        [TR_OP_STACK] = "stack",
                                                        [TR_OP_INTEGER] = "integer",
                                                        [TR_OP_MULTIPLY] = "multiply",
                                                        [TR_OP_DIVIDE] = "divide",
                                                        [TR_OP_COMPARE] = "compare",
                                                        [TR_OP_SELECT] = "select",
                                                        [TR_OP_BRANCH] = "branch",
                                                        [TR_OP_JUMP] = "jump",
                                                        [TR_OP_CALL] = "call",
                                                        [TR_OP_RETURN] = "return",
                                                        [TR_OP_FLOAT_SCALAR] = "float-scalar",
                                                        [TR_OP_FLOAT_128] = "float-128",
                                                        [TR_OP_FLOAT_256] = "float-256",
                                                        [TR_OP_FLOAT_512] = "float-512",
                                                        [TR_OP_VECTOR_128] = "vector-128",
                                                        [TR_OP_VECTOR_256] = "vector-256",
                                                        [TR_OP_VECTOR_512] = "vector-512",
                                                        [TR_OP_CONVERT] = "convert",
                                                        [TR_OP_TILE] = "tile",
                                                        [TR_OP_STRING] = "string",
                                                        [TR_OP_ATOMIC] = "atomic",
                                                        [TR_OP_NOP] = "nop",
                                                        [TR_OP_SYSTEM_CALL] = "system-call",
                                                        [LINKAGE_STUB] = "plt"};

/* A lack of memory is noted as a shortage. */
struct adder {
    struct th_arena *arena, scratch;
    struct th_profile *profile;
    const struct th_tally *tally;
    const struct th_exact_profile *exact;
    size_t width;                         /* the number of events */
    struct th_figure figures[MAX_EVENTS]; /* as each row has them, but for the value */

    /* So many sums for each row of the tally, and for the whole. */
    uint64_t *lines, *functions, *inclusive, *modules, *totals;
    uint64_t (*mixes)[OPERATIONS], mix[OPERATIONS];
};

static void add_values(const struct adder *adder, uint64_t *sums, size_t row,
                       const uint64_t *values) {
    for (size_t i = 0; i < adder->width; i++)
        sums[row * adder->width + i] += values[i];
}

/* Notes and reasons are said once, with the result's own counts. */
static void describe_events(struct adder *adder) {
    for (size_t i = 0; i < adder->width; i++) {
        struct th_figure whole = th_figure_of_count(adder->arena, &adder->exact->counts[i]);
        adder->figures[i] = (struct th_figure){whole.name, whole.unit, .value = whole.value,
                                               .partial = whole.partial, .source = whole.source};
        TH_APPEND(adder->arena, adder->profile->events, whole.name);
    }
}

static struct th_figures figures_of(const struct adder *adder, const uint64_t *values) {
    struct th_figure *figures = th_arena_take(adder->arena, adder->width * sizeof *figures);
    for (size_t i = 0; figures && i < adder->width; i++) {
        figures[i] = adder->figures[i];
        if (th_is_known(figures[i].value))
            figures[i].value = th_whole(values[i]);
        if (th_is_known(figures[i].partial))
            figures[i].partial = th_whole(values[i]);
    }
    return (struct th_figures){figures, figures ? (uint32_t)adder->width : 0, 0};
}

/* ---- Own counts ---- */

static uint64_t *new_sums(struct th_arena *arena, size_t rows, size_t width) {
    return th_arena_take(arena, (rows * width + 1) * sizeof(uint64_t));
}

/* Gives the values of all the profile's addresses, by rank; or NULL if it lists none. */
static uint64_t *share_out_values(const struct adder *adder) {
    struct th_profile *profile = adder->profile;
    uint64_t *values = profile->addresses.at
                           ? new_sums(adder->arena, profile->addresses.count, adder->width)
                           : NULL;
    for (size_t i = 0; values && i < profile->addresses.count; i++)
        profile->addresses.at[i].values =
            (struct th_wholes){values + i * adder->width, (uint32_t)adder->width, 0};
    return values;
}

static void add_to_mix(struct adder *adder, uint32_t function, size_t operation, uint64_t count) {
    adder->mixes[function][operation] += count;
    adder->mix[operation] += count;
}

static void add_up_addresses(struct adder *adder) {
    const struct th_tally *tally = adder->tally;
    uint64_t *by_address = share_out_values(adder);
    for (uint32_t i = 0; i < tally->part->addresses.count; i++) {
        if (tally->node_addresses[i] == NO_ROW)
            continue;
        const struct th_exact_address *counted = th_row(&tally->part->addresses, i);
        const struct th_address_sums *address = th_row(&tally->addresses, tally->node_addresses[i]);
        const struct th_function_sums *function = th_row(&tally->functions, address->function);
        if (by_address)
            add_values(adder, by_address, address->sums.rank, counted->values);
        add_values(adder, adder->lines, address->line, counted->values);
        add_values(adder, adder->functions, address->function, counted->values);
        add_values(adder, adder->modules, function->module, counted->values);
        add_values(adder, adder->totals, 0, counted->values);
        size_t operation = counted->operation < TR_OPERATION_KINDS ? counted->operation : TR_OTHER;
        add_to_mix(adder, address->function, operation, counted->runs);
        add_to_mix(adder, address->function, LINKAGE_STUB, counted->in_stubs);
    }
}

static void write_counts(const struct adder *adder) {
    const struct th_tally *tally = adder->tally;
    struct th_profile *profile = adder->profile;
    for (uint32_t i = 0; i < tally->lines.count; i++)
        profile->lines.at[th_rank_of(&tally->lines, i)].counts =
            figures_of(adder, adder->lines + i * adder->width);
    for (uint32_t i = 0; i < tally->modules.count; i++)
        profile->modules.at[th_rank_of(&tally->modules, i)].counts =
            figures_of(adder, adder->modules + i * adder->width);
    for (uint32_t i = 0; i < tally->functions.count; i++)
        profile->functions.at[th_rank_of(&tally->functions, i)].counts =
            figures_of(adder, adder->functions + i * adder->width);
}

static int by_falling_runs(const void *a, const void *b, void *mix) {
    const uint64_t *runs = mix;
    uint8_t first = *(const uint8_t *)a, second = *(const uint8_t *)b;
    return th_compare(runs[second], runs[first]) ?: th_compare(first, second);
}

static void write_mixes(struct adder *adder) {
    struct th_profile *profile = adder->profile;
    uint8_t kinds[OPERATIONS];
    size_t count = 0;
    for (size_t kind = 0; kind < OPERATIONS; kind++)
        if (adder->mix[kind] > 0)
            kinds[count++] = (uint8_t)kind;
    qsort_r(kinds, count, sizeof *kinds, by_falling_runs, adder->mix);
    for (size_t i = 0; i < count; i++)
        TH_APPEND(adder->arena, profile->operations, operation_names[kinds[i]]);
    for (uint32_t row = 0; count > 0 && row < profile->functions.count; row++) {
        struct th_wholes *mix =
            &profile->functions.at[th_rank_of(&adder->tally->functions, row)].mix;
        TH_RESERVE(adder->arena, *mix, count);
        for (size_t i = 0; i < count; i++)
            TH_APPEND(adder->arena, *mix, adder->mixes[row][kinds[i]]);
    }
}

/* ---- Calls ---- */

/* Generated code, and a function that is entered in several places, make one of several rows. */
struct edge {
    struct th_key key; /* the ranks of its site, or NO_ROW, and of its callee */
    uint64_t calls;
    struct th_inclusive values[];
};

static void add_edge(const struct adder *adder, struct th_rows *edges,
                     const struct th_exact_call *call, uint32_t callee) {
    const struct th_tally *tally = adder->tally;
    uint32_t site = call->has_site
                        ? th_rank_of(&tally->addresses, th_tally_address_at(tally, call->site))
                        : NO_ROW;
    struct edge *edge = th_row_enter(edges, (struct th_key){site, callee});
    if (!edge)
        return;
    edge->calls += call->calls;
    for (size_t i = 0; i < adder->width; i++) {
        edge->values[i].outermost += call->values[i].outermost;
        edge->values[i].nested += call->values[i].nested;
    }
}

static uint64_t cost_of(const struct edge *edge, size_t event) {
    return edge->values[event].outermost + edge->values[event].nested;
}

static int by_falling_cost(const void *first, const void *second) {
    const struct edge *a = first, *b = second;
    return th_compare(cost_of(b, 0), cost_of(a, 0)) ?: th_compare_keys(a, b);
}

static void write_edges(const struct adder *adder, const struct th_rows *edges) {
    uint32_t *order = th_rows_order(edges, by_falling_cost);
    size_t width = adder->exact->has_inclusive ? adder->width : 0;
    TH_RESERVE(adder->arena, adder->profile->calls, edges->count);
    for (uint32_t i = 0; order && i < edges->count; i++) {
        const struct edge *edge = th_row(edges, order[i]);
        struct th_profile_call call = {edge->key.high == NO_ROW ? NO_NUMBER
                                                                : th_whole(edge->key.high),
                                       edge->key.low, .calls = edge->calls};
        TH_RESERVE(adder->arena, call.values, width);
        bool is_nested = false;
        for (size_t event = 0; event < width; event++) {
            TH_APPEND(adder->arena, call.values, cost_of(edge, event));
            is_nested |= edge->values[event].nested > 0;
        }
        for (size_t event = 0; is_nested && event < width; event++)
            TH_APPEND(adder->arena, call.nested, edge->values[event].nested);
        TH_APPEND(adder->arena, adder->profile->calls, call);
    }
    free(order);
}

static void add_up_calls(const struct adder *adder) {
    const struct th_tally *tally = adder->tally;
    struct th_profile *profile = adder->profile;
    struct th_rows edges = {.row_bytes =
                                sizeof(struct edge) + adder->width * sizeof(struct th_inclusive)};
    FOR_EACH (function, profile->functions)
        function->calls = th_whole(0);
    for (uint32_t i = 0; i < tally->part->calls.count; i++) {
        const struct th_exact_call *call = th_row(&tally->part->calls, i);
        const struct th_address_sums *entry =
            th_row(&tally->addresses, th_tally_address_at(tally, call->callee));
        uint32_t callee = th_rank_of(&tally->functions, entry->function);
        profile->functions.at[callee].calls.whole += call->calls;
        for (size_t event = 0; event < adder->width; event++)
            adder->inclusive[entry->function * adder->width + event] +=
                call->values[event].outermost;
        if (profile->addresses.at)
            add_edge(adder, &edges, call, callee);
    }
    if (profile->addresses.at)
        write_edges(adder, &edges);
    th_rows_free(&edges);
}

/* Code can run outside any call of its function, as what a JIT compiler has replaced does; and two
 * versions of such a function, which share a row, can be on one stack. */
static void write_inclusive(const struct adder *adder) {
    const struct th_rows *rows = &adder->tally->functions;
    for (uint32_t row = 0; row < rows->count; row++) {
        struct th_profile_function *function = &adder->profile->functions.at[th_rank_of(rows, row)];
        const uint64_t *own = adder->functions + row * adder->width;
        uint64_t *inclusive = adder->inclusive + row * adder->width;
        for (size_t i = 0; i < adder->width; i++)
            inclusive[i] = MIN(MAX(inclusive[i], own[i]), adder->totals[i]);
        function->inclusive = figures_of(adder, inclusive);
        function->inclusive_samples = th_whole(inclusive[0]);
    }
}

/* ---- Threads ---- */

static int by_falling_count(const void *first, const void *second) {
    const struct th_exact_thread *a = first, *b = second;
    return th_compare(b->values[0], a->values[0]) ?: th_compare((uint64_t)a->tid, (uint64_t)b->tid);
}

/* One that still runs may have gone on since its code's counts were read. */
static void write_threads(const struct adder *adder) {
    uint64_t left[MAX_EVENTS], values[MAX_EVENTS] = {0};
    memcpy(left, adder->totals, adder->width * sizeof *left);
    const struct th_rows *rows = &adder->tally->part->threads;
    uint32_t *order = th_rows_order(rows, by_falling_count);
    for (uint32_t i = 0; order && i < rows->count; i++) {
        const struct th_exact_thread *thread = th_row(rows, order[i]);
        for (size_t event = 0; event < adder->width; event++)
            left[event] -= values[event] = MIN(thread->values[event], left[event]);
        TH_APPEND(adder->arena, adder->profile->threads,
                  {.name = *thread->name ? th_format(adder->arena, "%.16s", thread->name) : NULL,
                   .pid = (uint64_t)thread->pid,
                   .tid = (uint64_t)thread->tid,
                   .samples = values[0],
                   .counts = figures_of(adder, values)});
    }
    free(order);
}

/* ---- The whole ---- */

static struct th_sharer *describe_sharer(const struct adder *adder, struct th_place code,
                                         struct th_place data) {
    struct th_modules *modules = adder->tally->recording->modules;
    struct th_symbol function = {0}, variable = {0};
    struct th_source_line lines[8] = {0};
    struct th_sharer *sharer = th_arena_take(adder->arena, sizeof *sharer);
    th_symbol_at(modules, code, &function);
    size_t depth = th_lines_at(modules, code, lines, LENGTH(lines));
    bool is_variable = th_symbol_at(modules, data, &variable);
    if (sharer)
        *sharer = (struct th_sharer){
            .function = th_text(adder->arena, function.name),
            .file = th_text(adder->arena, lines->file),
            .variable = th_text(adder->arena, variable.name),
            .line = depth && lines->line ? th_whole(lines->line) : NO_NUMBER,
            .offset = is_variable ? th_whole(data.address - variable.start) : NO_NUMBER,
            .data_address = th_whole(data.address)};
    return sharer;
}

static int by_falling_waits(const void *first, const void *second) {
    const struct th_exact_sharing *a = first, *b = second;
    return (a->waits < b->waits) - (a->waits > b->waits);
}

static void write_sharing(const struct adder *adder) {
    enum { MOST_ROWS = 32 };
    struct th_exact_sharing *rows = adder->exact->sharing.at;
    size_t count = adder->exact->sharing.count;
    if (count)
        qsort(rows, count, sizeof *rows, by_falling_waits);
    for (const struct th_exact_sharing *at = rows; count && at < rows + MIN(count, MOST_ROWS); at++)
        TH_APPEND(adder->arena, adder->profile->sharing,
                  {.waits = at->waits,
                   .waiter = describe_sharer(adder, at->code[0], at->data[0]),
                   .writer = describe_sharer(adder, at->code[1], at->data[1])});
}

int th_counts_add(struct th_arena *arena, struct th_profile *profile, const struct th_tally *tally,
                  const struct th_exact_profile *exact) {
    size_t width = exact->event_count, functions = tally->functions.count;
    struct adder adder = {arena, .profile = profile, .tally = tally, .exact = exact,
                          .width = width};
    adder.lines = new_sums(&adder.scratch, tally->lines.count, width);
    adder.functions = new_sums(&adder.scratch, functions, width);
    adder.inclusive = new_sums(&adder.scratch, functions, width);
    adder.modules = new_sums(&adder.scratch, tally->modules.count, width);
    adder.totals = new_sums(&adder.scratch, 1, width);
    adder.mixes = (void *)new_sums(&adder.scratch, functions, OPERATIONS);
    if (th_shortage() != ENOMEM) {
        describe_events(&adder);
        add_up_addresses(&adder);
        write_counts(&adder);
        write_mixes(&adder);
        add_up_calls(&adder);
        if (exact->has_inclusive)
            write_inclusive(&adder);
        write_threads(&adder);
        write_sharing(&adder);
    }
    th_arena_free(&adder.scratch);
    return th_shortage() == ENOMEM ? FAIL_MEMORY() : 0;
}
