#include "profile/tally.h"

#include "base/error.h"
#include "profile/data.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* ---- Order ---- */

/* Only modules that share a path, as each process's "[anon]" does, go by their numbers. */
int th_compare_places(const struct th_modules *modules, struct th_place a, struct th_place b) {
    if (a.module == b.module)
        return th_compare(a.address, b.address);
    return strcmp(th_module_path(modules, a.module), th_module_path(modules, b.module))
               ?: th_compare(a.module, b.module);
}

/* Lists of nodes, each node in one list at a time. */
struct lists {
    uint32_t *next;         /* for each node */
    uint32_t *first_callee; /* for each node */
    uint32_t *first_of_key;
    uint32_t first_outermost;
};

static uint32_t *empty_lists(size_t count) {
    size_t bytes = (count + 1) * sizeof(uint32_t);
    uint32_t *links = malloc(bytes);
    return links ? memset(links, 0xff, bytes) : NULL; /* all NO_ROW */
}

static void push(struct lists *lists, uint32_t *first, uint32_t node) {
    lists->next[node] = *first;
    *first = node;
}

/* A bucket sort, since there may be millions. */
static void link_callees(struct lists *lists, const struct th_rows *nodes, const uint32_t *keys,
                         uint32_t key_count) {
    for (uint32_t node = 0; node < nodes->count; node++)
        push(lists, &lists->first_of_key[keys[node]], node);
    for (uint32_t key = key_count; key-- > 0;) {
        for (uint32_t node = lists->first_of_key[key], next; node != NO_ROW; node = next) {
            uint32_t caller = th_node_caller(th_row(nodes, node));
            next = lists->next[node];
            push(lists, caller == NO_ROW ? &lists->first_outermost : &lists->first_callee[caller],
                 node);
        }
    }
}

static uint32_t node_after(const struct lists *lists, const struct th_rows *nodes, uint32_t node) {
    if (lists->first_callee[node] != NO_ROW)
        return lists->first_callee[node];
    while (node != NO_ROW && lists->next[node] == NO_ROW)
        node = th_node_caller(th_row(nodes, node));
    return node == NO_ROW ? NO_ROW : lists->next[node];
}

uint32_t *th_nodes_order(const struct th_rows *nodes, const uint32_t *keys, uint32_t key_count) {
    struct lists lists = {empty_lists(nodes->count), empty_lists(nodes->count),
                          empty_lists(key_count), NO_ROW};
    uint32_t *order =
        lists.next && lists.first_callee && lists.first_of_key ? empty_lists(nodes->count) : NULL;
    if (order) {
        link_callees(&lists, nodes, keys, key_count);
        for (uint32_t i = 0, node = lists.first_outermost; node != NO_ROW;
             node = node_after(&lists, nodes, node))
            order[i++] = node;
    }
    free(lists.next);
    free(lists.first_callee);
    free(lists.first_of_key);
    return order;
}

/* ---- Sums ---- */

static void add_samples(uint64_t *sums, const uint64_t *samples) {
    for (size_t track = 0; track < TRACKS; track++)
        sums[track] += samples[track];
}

static uint32_t enter_function(struct th_tally *tally, struct th_place place) {
    struct th_symbol symbol;
    th_symbol_at(tally->recording->modules, place, &symbol);
    uint32_t module = th_rows_enter(&tally->modules, (struct th_key){symbol.module, 0});
    uint64_t identity = symbol.is_generated ? (uintptr_t)symbol.name : symbol.start;
    struct th_key key = {th_pair(symbol.is_in_doubt, symbol.module), identity};
    uint32_t index = th_rows_enter(&tally->functions, key);
    if (module == NO_ROW || index == NO_ROW)
        return NO_ROW;
    ((struct th_module_sums *)th_row(&tally->modules, module))->module = symbol.module;
    struct th_function_sums *function = th_row(&tally->functions, index);
    function->start = (struct th_place){symbol.module, symbol.start};
    function->symbol = symbol;
    function->module = module;
    function->file = NO_ROW;
    return index;
}

struct place_row {
    struct th_key key; /* its module and address */
    uint32_t address;  /* its row in the tally */
};

static struct th_place place_of(const struct th_key *key) {
    return (struct th_place){(uint32_t)key->high, key->low};
}

static int by_place(const void *a, const void *b, void *modules) {
    return th_compare_places(modules, place_of(a), place_of(b));
}

/* Leaves each node's index among `places` in node_addresses. */
static int gather_places(struct th_tally *tally, struct th_rows *places) {
    const struct th_rows *nodes = &tally->recording->code.nodes;
    for (uint32_t i = 0; i < nodes->count; i++) {
        struct th_place place = th_node_place(th_row(nodes, i));
        tally->node_addresses[i] =
            th_rows_enter(places, (struct th_key){place.module, place.address});
        if (tally->node_addresses[i] == NO_ROW)
            return FAIL_MEMORY();
    }
    return 0;
}

/* Generated code has a place for each moment and process, but one row for a function's address. */
static uint32_t enter_address(struct th_tally *tally, struct th_place place) {
    uint32_t function = enter_function(tally, place);
    uint32_t index = function == NO_ROW ? NO_ROW
                                        : th_rows_enter(&tally->addresses,
                                                        (struct th_key){function, place.address});
    if (index != NO_ROW) {
        struct th_address_sums *address = th_row(&tally->addresses, index);
        address->place = place;
        address->function = function;
    }
    return index;
}

/* All other rows are entered from the addresses, so this order settles the ties in every list. */
static int enter_addresses(struct th_tally *tally, const struct th_rows *places) {
    uint32_t *order = th_rows_order_with(places, by_place, tally->recording->modules);
    int status = order ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < places->count; i++) {
        struct place_row *place = th_row(places, order[i]);
        if ((place->address = enter_address(tally, place_of(&place->key))) == NO_ROW)
            status = FAIL_MEMORY();
    }
    free(order);
    return status;
}

static int add_up_addresses(struct th_tally *tally) {
    const struct th_rows *nodes = &tally->recording->code.nodes;
    struct th_rows places = ROWS_OF(struct place_row);
    int status = gather_places(tally, &places) ?: enter_addresses(tally, &places);
    for (uint32_t i = 0; status == 0 && i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, i);
        const struct place_row *place = th_row(&places, tally->node_addresses[i]);
        struct th_address_sums *address = th_row(&tally->addresses, place->address);
        add_samples(address->sums.samples, node->samples);
        tally->node_addresses[i] = place->address;
    }
    th_rows_free(&places);
    return status;
}

static void add_up_functions(struct th_tally *tally) {
    for (uint32_t i = 0; i < tally->addresses.count; i++) {
        struct th_address_sums *address = th_row(&tally->addresses, i);
        struct th_function_sums *function = th_row(&tally->functions, address->function);
        struct th_row_sums *module = th_row(&tally->modules, function->module);
        add_samples(function->sums.samples, address->sums.samples);
        add_samples(module->samples, address->sums.samples);
        add_samples(tally->samples, address->sums.samples);
    }
}

static int add_up_inclusive(struct th_tally *tally) {
    const struct th_rows *nodes = &tally->recording->code.nodes;
    struct th_call *calls = calloc((size_t)nodes->count + 1, sizeof *calls);
    if (!calls)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < nodes->count; i++) {
        const struct th_node *node = th_row(nodes, i);
        const struct th_address_sums *address = th_row(&tally->addresses, tally->node_addresses[i]);
        calls[i] = (struct th_call){.caller = th_node_caller(node),
                                    .function = address->function,
                                    .samples = node->samples[TRACK_BEST]};
    }
    int status = th_calls_include(calls, nodes->count, tally->functions.count);
    for (uint32_t i = 0; status == 0 && i < nodes->count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, calls[i].function);
        function->inclusive += calls[i].samples;
    }
    free(calls);
    return status;
}

static int begin(struct th_tally *tally, struct th_recording *recording, uint32_t nodes) {
    *tally = (struct th_tally){.recording = recording,
                               .modules = ROWS_OF(struct th_module_sums),
                               .functions = ROWS_OF(struct th_function_sums),
                               .lines = ROWS_OF(struct th_line_sums),
                               .addresses = ROWS_OF(struct th_address_sums),
                               .node_addresses = calloc((size_t)nodes + 1, sizeof(uint32_t))};
    return tally->node_addresses ? 0 : FAIL_MEMORY();
}

int th_tally_open(struct th_tally *tally, struct th_recording *recording) {
    int status = begin(tally, recording, recording->code.nodes.count) ?: add_up_addresses(tally);
    if (status == 0)
        add_up_functions(tally);
    return status == 0 && recording->facts.has_stacks ? add_up_inclusive(tally) : status;
}

static uint32_t *address_slot(const struct th_tally *tally, struct th_place place) {
    uint32_t index =
        th_rows_find(&tally->part->addresses, (struct th_key){place.module, place.address});
    assert(index != NO_ROW);
    return &tally->node_addresses[index];
}

uint32_t th_tally_address_at(const struct th_tally *tally, struct th_place place) {
    return *address_slot(tally, place);
}

/* Leaves NO_ROW in node_addresses for what ran only while nothing was counted, and else 0. */
static void choose_addresses(struct th_tally *tally, size_t event_count) {
    const struct th_exact_part *part = tally->part;
    for (uint32_t i = 0; i < part->addresses.count; i++) {
        const struct th_exact_address *address = th_row(&part->addresses, i);
        uint64_t any = address->runs;
        for (size_t event = 0; event < event_count; event++)
            any |= address->values[event];
        tally->node_addresses[i] = any ? 0 : NO_ROW;
    }
    for (uint32_t i = 0; i < part->calls.count; i++) {
        const struct th_exact_call *call = th_row(&part->calls, i);
        *address_slot(tally, call->callee) = 0;
        if (call->has_site)
            *address_slot(tally, call->site) = 0;
    }
}

static int enter_counted(struct th_tally *tally) {
    const struct th_rows *rows = &tally->part->addresses;
    uint32_t *order = th_rows_order_with(rows, by_place, tally->recording->modules);
    int status = order ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < rows->count; i++) {
        const struct th_exact_address *counted = th_row(rows, order[i]);
        uint32_t *index = &tally->node_addresses[order[i]];
        if (*index == NO_ROW)
            continue;
        if ((*index = enter_address(tally, place_of(&counted->key))) == NO_ROW)
            status = FAIL_MEMORY();
        else
            add_samples(((struct th_row_sums *)th_row(&tally->addresses, *index))->samples,
                        (uint64_t[TRACKS]){counted->values[0]});
    }
    free(order);
    return status;
}

int th_tally_open_exact(struct th_tally *tally, struct th_recording *recording,
                        const struct th_exact_part *part, size_t event_count) {
    assert(event_count > 0);
    int status = begin(tally, recording, part->addresses.count);
    if (status < 0)
        return status;
    tally->part = part;
    choose_addresses(tally, event_count);
    if ((status = enter_counted(tally)) < 0)
        return status;
    add_up_functions(tally);
    for (uint32_t i = 0; i < part->calls.count; i++) {
        const struct th_exact_call *call = th_row(&part->calls, i);
        const struct th_address_sums *entry =
            th_row(&tally->addresses, th_tally_address_at(tally, call->callee));
        struct th_function_sums *function = th_row(&tally->functions, entry->function);
        function->inclusive += call->values[0].outermost;
    }
    return 0;
}

void th_tally_free(struct th_tally *tally) {
    th_rows_free(&tally->modules);
    th_rows_free(&tally->functions);
    th_rows_free(&tally->lines);
    th_rows_free(&tally->addresses);
    th_text_index_free(&tally->inlined_names);
    th_text_index_free(&tally->files);
    free(tally->node_addresses);
}

static uint32_t enter_file(struct th_tally *tally, const struct th_source_line *source) {
    return source->file ? th_text_index_enter(&tally->files, source->file) : NO_ROW;
}

static uint32_t enter_line(struct th_tally *tally, uint32_t function, uint32_t caller,
                           const struct th_source_line *source) {
    bool is_inlined = caller != NO_ROW;
    uint32_t file = enter_file(tally, source), line = file == NO_ROW ? 0 : source->line;
    uint32_t name =
        is_inlined ? th_text_index_enter(&tally->inlined_names, source->function ?: "[inlined]")
                   : NO_ROW;
    if (is_inlined && name == NO_ROW)
        return NO_ROW;
    struct th_key key = {th_pair(name, is_inlined ? caller : function), th_pair(file, line)};
    uint32_t index = th_rows_enter(&tally->lines, key);
    if (index != NO_ROW) {
        struct th_line_sums *row = th_row(&tally->lines, index);
        *row = (struct th_line_sums){row->sums, function, line, caller, name, file};
    }
    return index;
}

static int find_line(struct th_tally *tally, struct th_address_sums *address) {
    const struct th_function_sums *function = th_row(&tally->functions, address->function);
    struct th_source_line sources[MAX_INLINED_DEPTH];
    size_t depth = function->wants_lines ? th_lines_at(tally->recording->modules, address->place,
                                                       sources, LENGTH(sources))
                                         : 0;
    if (depth == 0)
        sources[depth++] = (struct th_source_line){0};
    for (address->line = NO_ROW; depth > 0; depth--) {
        address->line = enter_line(tally, address->function, address->line, &sources[depth - 1]);
        if (address->line == NO_ROW)
            return FAIL_MEMORY();
    }
    struct th_row_sums *line = th_row(&tally->lines, address->line);
    add_samples(line->samples, address->sums.samples);
    return 0;
}

static void find_start(struct th_tally *tally, struct th_function_sums *function) {
    struct th_source_line sources[MAX_INLINED_DEPTH];
    size_t depth =
        th_lines_at(tally->recording->modules, function->start, sources, LENGTH(sources));
    if (depth > 0) {
        function->file = enter_file(tally, &sources[depth - 1]);
        function->line = sources[depth - 1].line;
    }
}

int th_tally_find_lines(struct th_tally *tally) {
    for (uint32_t i = 0; i < tally->functions.count; i++) {
        struct th_function_sums *function = th_row(&tally->functions, i);
        if (function->wants_lines)
            find_start(tally, function);
    }
    int status = 0;
    for (uint32_t i = 0; status == 0 && i < tally->addresses.count; i++)
        status = find_line(tally, th_row(&tally->addresses, i));
    return status;
}

static int compare_sums(const void *first, const void *second) {
    const struct th_row_sums *a = first, *b = second;
    return th_compare(b->samples[TRACK_BEST], a->samples[TRACK_BEST])
               ?: th_compare(b->samples[TRACK_PLAIN], a->samples[TRACK_PLAIN]);
}

static int compare_functions(const void *first, const void *second) {
    const struct th_function_sums *a = first, *b = second;
    return th_compare(b->sums.samples[TRACK_BEST], a->sums.samples[TRACK_BEST])
               ?: th_compare(b->inclusive, a->inclusive) ?: compare_sums(&a->sums, &b->sums);
}

uint32_t *th_tally_rank(struct th_tally *tally, struct th_rows *rows) {
    uint32_t *order =
        th_rows_order(rows, rows == &tally->functions ? compare_functions : compare_sums);
    for (uint32_t rank = 0; order && rank < rows->count; rank++)
        ((struct th_row_sums *)th_row(rows, order[rank]))->rank = rank;
    return order;
}
