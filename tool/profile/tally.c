#include "profile/tally.h"

#include "base/error.h"
#include "base/shortage.h"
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

/* A radix sort, since qsort() would take most of the time of an exact profile. */
struct sorting {
    uint32_t count;
    uint32_t *order, *spare; /* the first is NULL without memory */
    uint64_t *keys;          /* by row, for the caller to fill in */
};

static struct sorting sorting_open(uint32_t count) {
    struct sorting sorting = {count,
                              .spare = th_needed(calloc((size_t)count + 1, sizeof(uint32_t))),
                              .keys = th_needed(calloc((size_t)count + 1, sizeof(uint64_t)))};
    if (sorting.spare && sorting.keys)
        sorting.order = th_needed(calloc((size_t)count + 1, sizeof(uint32_t)));
    for (uint32_t i = 0; sorting.order && i < count; i++)
        sorting.order[i] = i;
    return sorting;
}

/* From the least key up. Rows with the same key stay in the order that they had. */
static void sort_by_keys(struct sorting *sorting) {
    enum { BITS = 11, DIGITS = 1 << BITS };
    const uint64_t *keys = sorting->keys;
    uint64_t varying = 0;
    for (uint32_t i = 0; sorting->order && i < sorting->count; i++)
        varying |= keys[i] ^ keys[0];
    for (unsigned shift = 0; shift < 64; shift += BITS) {
        if ((varying >> shift) % DIGITS == 0)
            continue;
        uint32_t starts[DIGITS + 1] = {0}, *from = sorting->order;
        for (uint32_t i = 0; i < sorting->count; i++)
            starts[(keys[i] >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (uint32_t i = 0; i < sorting->count; i++)
            sorting->spare[starts[(keys[from[i]] >> shift) % DIGITS]++] = from[i];
        sorting->order = sorting->spare;
        sorting->spare = from;
    }
}

/* Returns the order, for the caller to free; or NULL if memory has run out. */
static uint32_t *sorting_close(struct sorting *sorting) {
    free(sorting->spare);
    free(sorting->keys);
    if (th_shortage() != ENOMEM)
        return sorting->order;
    free(sorting->order);
    return NULL;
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

static int by_module(const void *a, const void *b, void *modules) {
    return th_compare_places(modules, place_of(a), place_of(b));
}

/* For rows whose keys are places. Returns as th_rows_order() does. */
static uint32_t *order_of_places(const struct th_rows *places, struct th_modules *modules) {
    struct th_rows ranks = ROWS_OF(struct place_row);
    struct sorting sorting = sorting_open(places->count);
    for (uint32_t i = 0; sorting.order && i < places->count; i++) {
        struct th_place place = place_of(th_row(places, i));
        sorting.keys[i] = place.address;
        th_rows_enter(&ranks, (struct th_key){place.module, 0});
    }
    sort_by_keys(&sorting);
    uint32_t *order =
        th_shortage() == ENOMEM ? NULL : th_rows_order_with(&ranks, by_module, modules);
    for (uint32_t i = 0; order && i < ranks.count; i++)
        ((struct place_row *)th_row(&ranks, order[i]))->address = i;
    for (uint32_t i = 0; order && sorting.order && i < places->count; i++) {
        uint32_t row = th_rows_find(&ranks, (struct th_key){place_of(th_row(places, i)).module, 0});
        sorting.keys[i] = ((struct place_row *)th_row(&ranks, row))->address;
    }
    sort_by_keys(&sorting);
    th_rows_free(&ranks);
    free(order);
    return sorting_close(&sorting);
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

/* Enters places in their order, since neighbours mostly share a function. */
struct entrance {
    struct th_tally *tally;
    struct th_rows shared; /* struct place_row, for the addresses that several places may have */
    struct th_place last;
    uint32_t function; /* of the last */
    uint64_t until;
};

/* The tally's addresses are a plain array, since there may be millions and none is looked up. */
static int entrance_open(struct entrance *entrance, struct th_tally *tally, uint32_t places) {
    *entrance = (struct entrance){tally, .shared = ROWS_OF(struct place_row)};
    tally->addresses.bytes = calloc((size_t)places + 1, tally->addresses.row_bytes);
    return tally->addresses.bytes ? 0 : FAIL_MEMORY();
}

/* Generated code has a place for each moment and process, but one row for a function's address.
 * It goes in the function at `home`. */
static uint32_t enter_address(struct entrance *entrance, struct th_place place,
                              struct th_place home) {
    struct th_tally *tally = entrance->tally;
    if (place.module != entrance->last.module || place.address >= entrance->until) {
        if ((entrance->function = enter_function(tally, home)) == NO_ROW)
            return NO_ROW;
        const struct th_function_sums *function = th_row(&tally->functions, entrance->function);
        entrance->until = function->symbol.holds_until;
    }
    entrance->last = place;
    uint32_t index = tally->addresses.count;
    if (entrance->until == 0) {
        uint32_t known = entrance->shared.count;
        uint32_t at =
            th_rows_enter(&entrance->shared, (struct th_key){entrance->function, place.address});
        if (at == NO_ROW)
            return NO_ROW;
        struct place_row *row = th_row(&entrance->shared, at);
        index = row->address = at == known ? index : row->address;
    }
    tally->addresses.count += index == tally->addresses.count;
    struct th_address_sums *address = th_row(&tally->addresses, index);
    address->place = place;
    address->function = entrance->function;
    return index;
}

/* All other rows are entered from the addresses, so this order settles the ties in every list. */
static int enter_addresses(struct th_tally *tally, const struct th_rows *places) {
    struct entrance entrance;
    int status = entrance_open(&entrance, tally, places->count);
    uint32_t *order = order_of_places(places, tally->recording->modules);
    status = order ? status : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < places->count; i++) {
        struct place_row *place = th_row(places, order[i]);
        if ((place->address =
                 enter_address(&entrance, place_of(&place->key), place_of(&place->key))) == NO_ROW)
            status = FAIL_MEMORY();
    }
    th_rows_free(&entrance.shared);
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
    struct entrance entrance;
    int status = entrance_open(&entrance, tally, rows->count);
    uint32_t *order = order_of_places(rows, tally->recording->modules);
    status = order ? status : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < rows->count; i++) {
        const struct th_exact_address *counted = th_row(rows, order[i]);
        uint32_t *index = &tally->node_addresses[order[i]];
        if (*index == NO_ROW)
            continue;
        struct th_place place = place_of(&counted->key);
        if ((*index = enter_address(&entrance, place,
                                    counted->home.module ? counted->home : place)) == NO_ROW)
            status = FAIL_MEMORY();
        else
            add_samples(((struct th_row_sums *)th_row(&tally->addresses, *index))->samples,
                        (uint64_t[TRACKS]){counted->values[0]});
    }
    th_rows_free(&entrance.shared);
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

/* It holds for the function's later addresses too, below `until`. */
static int find_line(struct th_tally *tally, struct th_address_sums *address, uint64_t *until) {
    const struct th_function_sums *function = th_row(&tally->functions, address->function);
    struct th_source_line sources[MAX_INLINED_DEPTH];
    *until = UINT64_MAX;
    size_t depth = function->wants_lines ? th_lines_from(tally->recording->modules, address->place,
                                                         sources, LENGTH(sources), until)
                                         : 0;
    if (depth == 0)
        sources[depth++] = (struct th_source_line){0};
    for (address->line = NO_ROW; depth > 0; depth--) {
        address->line = enter_line(tally, address->function, address->line, &sources[depth - 1]);
        if (address->line == NO_ROW)
            return FAIL_MEMORY();
    }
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
    const struct th_address_sums *last = NULL;
    uint64_t until = 0;
    for (uint32_t i = 0; i < tally->addresses.count; i++) {
        struct th_address_sums *address = th_row(&tally->addresses, i);
        if (last && last->function == address->function && address->place.address < until &&
            address->place.address > last->place.address)
            address->line = last->line;
        else if (find_line(tally, address, &until) < 0)
            return FAIL_MEMORY();
        add_samples(((struct th_row_sums *)th_row(&tally->lines, address->line))->samples,
                    address->sums.samples);
        last = address;
    }
    return 0;
}

static void sort_by_track(struct sorting *sorting, const struct th_rows *rows,
                          enum th_track track) {
    for (uint32_t i = 0; sorting->order && i < rows->count; i++)
        sorting->keys[i] = ~((const struct th_row_sums *)th_row(rows, i))->samples[track];
    sort_by_keys(sorting);
}

/* What matters least is sorted by first. */
uint32_t *th_tally_rank(struct th_tally *tally, struct th_rows *rows) {
    struct sorting sorting = sorting_open(rows->count);
    if (tally->recording->facts.has_plain_track)
        sort_by_track(&sorting, rows, TRACK_PLAIN);
    if (rows == &tally->functions) {
        for (uint32_t i = 0; sorting.order && i < rows->count; i++)
            sorting.keys[i] = ~((const struct th_function_sums *)th_row(rows, i))->inclusive;
        sort_by_keys(&sorting);
    }
    sort_by_track(&sorting, rows, TRACK_BEST);
    uint32_t *order = sorting_close(&sorting);
    for (uint32_t rank = 0; order && rank < rows->count; rank++)
        ((struct th_row_sums *)th_row(rows, order[rank]))->rank = rank;
    return order;
}
