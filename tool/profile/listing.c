#include "profile/listing.h"

#include "base/error.h"
#include "base/shortage.h"
#include "report/cell_text.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* ---- Stacks by name ---- */

/* Enters a frame for the line's function, and one for each level of inlining in it. */
static uint32_t enter_frames(struct th_rows *rows, const struct th_profile_data *data,
                             uint32_t caller, uint32_t line) {
    uint32_t outer = data->lines[line].caller;
    if (outer != NO_ROW && (caller = enter_frames(rows, data, caller, outer)) == NO_ROW)
        return NO_ROW;
    return th_rows_enter(rows, (struct th_key){caller, data->lines[line].label});
}

int th_named_stacks_open(struct th_named_stacks *stacks, const struct th_profile_data *data) {
    *stacks = (struct th_named_stacks){
        .rows = ROWS_OF(struct th_named_stack),
        .labels = calloc(MAX_READ_DEPTH * MAX_INLINED_DEPTH, sizeof *stacks->labels)};
    uint32_t *named = calloc((size_t)data->node_count + 1, sizeof *named);
    int status = named && stacks->labels ? 0 : FAIL_MEMORY();
    for (uint32_t i = 0; status == 0 && i < data->node_count; i++) {
        const struct th_node_row *node = &data->nodes[i];
        named[i] =
            enter_frames(&stacks->rows, data, node->caller == NO_ROW ? NO_ROW : named[node->caller],
                         data->addresses[node->address].line);
        if (named[i] == NO_ROW)
            status = FAIL_MEMORY();
        else
            ((struct th_named_stack *)th_row(&stacks->rows, named[i]))->samples += node->samples;
    }
    free(named);
    return status;
}

void th_named_stacks_free(struct th_named_stacks *stacks) {
    th_rows_free(&stacks->rows);
    free(stacks->labels);
}

size_t th_named_stack_labels(struct th_named_stacks *stacks, uint32_t row) {
    size_t depth = 0;
    while (row != NO_ROW) {
        const struct th_named_stack *stack = th_row(&stacks->rows, row);
        stacks->labels[depth++] = (uint32_t)stack->key.low;
        row = (uint32_t)stack->key.high;
    }
    return depth;
}

/* ---- Groups ---- */

/* Rows of the profile that are shown as one. */
struct group {
    struct th_key key;
    long double rank; /* what it is sorted by */
    struct th_tracks samples;
    struct th_number inclusive_samples, calls, waiting_samples;
    uint32_t first, members; /* one of them, and their number */
    bool has_values, has_inclusive;
    uint64_t values[]; /* its own, and then the inclusive ones */
};

/* Each function's callers or callees, as lists through the groups of calls. */
struct chains {
    uint32_t *first, *next;
};

struct lister {
    const struct th_profile_data *data;
    struct th_columns *columns;
    const struct th_report_options *options;
    uint32_t only; /* the one function to list by caller, or NO_ROW */
    th_listed_visitor *visit;
    void *context;
    struct th_named_stacks stacks;
    struct th_rows calls; /* groups, by caller and callee */
    struct chains callers, callees;
    struct th_arena arena;
    bool has_failed; /* for want of memory */
};

static struct th_rows no_groups(const struct lister *lister) {
    return (struct th_rows){.row_bytes = sizeof(struct group) +
                                         2 * (size_t)lister->data->event_count * sizeof(uint64_t)};
}

static void add_number(struct th_number *sum, struct th_number part) {
    if (th_is_known(part))
        *sum = th_whole(th_whole_of(*sum) + th_whole_of(part));
}

static struct group *gather(struct lister *lister, struct th_rows *groups, struct th_key key,
                            uint32_t row, struct th_amounts amounts) {
    uint32_t index = th_rows_enter(groups, key), width = lister->data->event_count;
    lister->has_failed |= index == NO_ROW;
    if (index == NO_ROW)
        return NULL;
    struct group *group = th_row(groups, index);
    group->first = group->members++ == 0 ? row : group->first;
    th_tracks_add(&group->samples, amounts.samples);
    add_number(&group->inclusive_samples, amounts.inclusive_samples);
    add_number(&group->calls, amounts.calls);
    add_number(&group->waiting_samples, amounts.waiting_samples);
    group->has_values |= amounts.values != NULL;
    group->has_inclusive |= amounts.inclusive != NULL;
    for (uint32_t i = 0; amounts.values && i < width; i++)
        group->values[i] += amounts.values[i];
    for (uint32_t i = 0; amounts.inclusive && i < width; i++)
        group->values[width + i] += amounts.inclusive[i];
    return group;
}

static struct th_amounts amounts_of(const struct lister *lister, const struct group *group) {
    return (struct th_amounts){group->samples,
                               group->inclusive_samples,
                               group->calls,
                               group->has_values ? group->values : NULL,
                               group->has_inclusive ? group->values + lister->data->event_count
                                                    : NULL,
                               group->waiting_samples};
}

static struct th_amounts own(struct th_tracks samples, const uint64_t *values) {
    return (struct th_amounts){samples, .values = values};
}

/* A call alone does not make a row of a line or an instruction. */
static bool has_own(const struct lister *lister, struct th_tracks samples, const uint64_t *values) {
    bool has_any = samples.best > 0 || samples.plain > 0;
    for (uint32_t i = 0; values && i < lister->data->event_count; i++)
        has_any |= values[i] > 0;
    return has_any;
}

/* ---- What each list gathers ---- */

/* Most functions count none of a rare event, such as allocations. */
static bool is_of_interest(const struct lister *lister, const struct th_function_row *function) {
    return !function->values || lister->options->top == ALL_ROWS ||
           lister->columns->sort.kind == SORT_CALLS ||
           has_own(lister, function->samples, function->values) ||
           has_own(lister, function->samples, function->inclusive_values);
}

static void gather_functions(struct lister *lister, struct th_rows *groups) {
    const struct th_profile_data *data = lister->data;
    for (uint32_t i = 0; i < data->function_count; i++)
        if (lister->only == NO_ROW ? is_of_interest(lister, &data->functions[i])
                                   : lister->only == i)
            gather(lister, groups, (struct th_key){i, 0}, i,
                   th_function_amounts(data, &data->functions[i]));
}

/* What was inlined in several places is one row. */
static void gather_lines(struct lister *lister, struct th_rows *groups) {
    const struct th_profile_data *data = lister->data;
    for (uint32_t i = 0; i < data->line_count; i++) {
        const struct th_line_row *line = &data->lines[i];
        struct th_key key = {lister->options->by == BY_LINE ? th_pair(line->file, line->line) : 0,
                             th_pair(data->functions[line->function].module, line->label)};
        if (has_own(lister, line->samples, line->values))
            gather(lister, groups, key, i, own(line->samples, line->values));
    }
}

static void gather_addresses(struct lister *lister, struct th_rows *groups) {
    for (uint32_t i = 0; i < lister->data->address_count; i++) {
        const struct th_address_row *address = &lister->data->addresses[i];
        if (has_own(lister, address->samples, address->values))
            gather(lister, groups, (struct th_key){i, 0}, i,
                   own(address->samples, address->values));
    }
}

static void gather_modules(struct lister *lister, struct th_rows *groups) {
    for (uint32_t i = 0; i < lister->data->function_count; i++) {
        const struct th_function_row *function = &lister->data->functions[i];
        if (has_own(lister, function->samples, function->values))
            gather(lister, groups, (struct th_key){function->module, 0}, i,
                   own(function->samples, function->values));
    }
}

/* A process has the name of its first thread, in the program where that did the most. */
static void gather_threads(struct lister *lister, struct th_rows *groups) {
    const struct th_profile_data *data = lister->data;
    const struct th_profile_thread *threads = data->profile->threads.at;
    struct th_rows seen = ROWS_OF(struct th_key);
    uint64_t values[MAX_EVENTS];
    for (uint32_t i = 0; i < data->profile->threads.count; i++) {
        const struct th_profile_thread *thread = &threads[i];
        struct th_key process = {th_whole_of(thread->rank), thread->pid};
        th_profile_values(data, thread->counts, values);
        struct group *group = gather(
            lister, groups, lister->options->by == BY_THREAD ? (struct th_key){i, 0} : process, i,
            (struct th_amounts){.samples.best = thread->samples,
                                .values = data->events ? values : NULL,
                                .waiting_samples = thread->waiting_samples});
        if (!group || lister->options->by == BY_THREAD)
            continue;
        if (thread->tid == thread->pid && threads[group->first].tid != thread->pid)
            group->first = i;
        uint32_t known = seen.count;
        process.low = th_pair((uint32_t)thread->pid, (uint32_t)thread->tid);
        group->members -= th_rows_enter(&seen, process) < known;
    }
    th_rows_free(&seen);
}

static void gather_data(struct lister *lister, struct th_rows *groups) {
    const struct th_profile *profile = lister->data->profile;
    for (uint32_t i = 0; i < profile->data.count; i++)
        gather(lister, groups, (struct th_key){i, 0}, i,
               own((struct th_tracks){.best = profile->data.at[i].samples}, NULL));
}

static void gather_stacks(struct lister *lister, struct th_rows *groups) {
    lister->has_failed |= th_named_stacks_open(&lister->stacks, lister->data) < 0;
    for (uint32_t i = 0; i < lister->stacks.rows.count; i++) {
        const struct th_named_stack *stack = th_row(&lister->stacks.rows, i);
        if (stack->samples > 0)
            gather(lister, groups, (struct th_key){i, 0}, i,
                   own((struct th_tracks){.best = stack->samples}, NULL));
    }
}

static struct th_listed describe(struct lister *lister, const struct group *group) {
    const struct th_profile_data *data = lister->data;
    struct th_listed row = {.amounts = amounts_of(lister, group)};
    switch (lister->options->by) {
    case BY_DATA:
        row.variable = &data->profile->data.at[group->first];
        row.name = row.variable->name;
        row.module = row.variable->module ?: "";
        return row;
    case BY_STACK:
        row.depth = th_named_stack_labels(&lister->stacks, group->first);
        row.labels = lister->stacks.labels;
        return row;
    case BY_THREAD:
    case BY_PROCESS:
        row.thread = &data->profile->threads.at[group->first];
        row.threads = lister->options->by == BY_PROCESS ? group->members : 0;
        row.name = row.thread->name ?: "[unnamed]";
        return row;
    case BY_MODULE:
        row.name = data->functions[group->first].module_name;
        return row;
    case BY_INLINED:
        row.name = th_profile_label(data, data->lines[group->first].label);
        row.module = data->functions[data->lines[group->first].function].module_name;
        return row;
    case BY_ADDRESS:
        row.address = &data->addresses[group->first];
        row.line = &data->lines[row.address->line];
        break;
    case BY_LINE:
        row.line = &data->lines[group->first];
        break;
    default:
        break;
    }
    row.function = &data->functions[row.line ? row.line->function : group->first];
    row.name =
        th_profile_label(data, row.line && !row.address ? row.line->label : row.function->label);
    row.module = row.function->module_name;
    return row;
}

/* ---- Order ---- */

static int by_falling_rank(const void *first, const void *second, void *context) {
    const struct lister *lister = context;
    const struct group *a = first, *b = second;
    struct th_amounts of_a = amounts_of(lister, a), of_b = amounts_of(lister, b);
    return (a->rank < b->rank) - (a->rank > b->rank)
               ?: th_compare(th_own_amount(lister->columns, &of_b),
                             th_own_amount(lister->columns, &of_a));
}

static const char *sorted_text(struct lister *lister, const struct group *group) {
    struct th_listed row = describe(lister, group);
    if (row.labels)
        return th_profile_label(lister->data, row.labels[0]);
    return lister->columns->sort.kind == SORT_NAME || lister->options->by == BY_MODULE
               ? row.name
               : row.module ?: "";
}

static int by_text(const void *first, const void *second, void *lister) {
    return strcmp(sorted_text(lister, first), sorted_text(lister, second))
               ?: by_falling_rank(first, second, lister);
}

static uint32_t *order_of(struct lister *lister, const struct th_rows *groups,
                          int (*compare)(const void *, const void *, void *)) {
    uint32_t *order = lister->has_failed ? NULL : th_rows_order_with(groups, compare, lister);
    lister->has_failed |= !order;
    return order;
}

/* ---- Inlined code ---- */

static void list_inlined(struct lister *lister, const struct th_function_row *function) {
    const struct th_profile_data *data = lister->data;
    struct th_amounts total = th_total_amounts(data);
    struct th_rows groups = no_groups(lister);
    for (uint32_t i = function->first_line; i != NO_ROW; i = data->lines[i].next)
        if (data->lines[i].caller != NO_ROW)
            gather(lister, &groups, (struct th_key){data->lines[i].label, 0}, i,
                   own(data->lines[i].samples, data->lines[i].values));
    uint32_t *order = order_of(lister, &groups, by_falling_rank);
    for (uint32_t i = 0; order && i < groups.count; i++) {
        const struct group *group = th_row(&groups, order[i]);
        struct th_listed row = {.kind = LISTED_INLINED,
                                .amounts = amounts_of(lister, group),
                                .name = th_profile_label(data, (uint32_t)group->key.high),
                                .function = function};
        if (lister->options->top == ALL_ROWS && group->has_values
                ? has_own(lister, group->samples, group->values)
                : th_shows_inlined(lister->options, th_own_amount(lister->columns, &row.amounts),
                                   th_own_amount(lister->columns, &total)))
            lister->visit(&row, lister->context);
    }
    free(order);
    th_rows_free(&groups);
}

/* ---- Callers and callees ---- */

enum { USUAL_CALLERS = 4 };

static void gather_counted_calls(struct lister *lister) {
    for (uint32_t i = 0; i < lister->data->call_count; i++) {
        const struct th_call_row *call = &lister->data->calls[i];
        gather(lister, &lister->calls, (struct th_key){call->caller, call->callee}, i,
               (struct th_amounts){.inclusive_samples =
                                       call->values ? th_whole(call->values[0]) : NO_NUMBER,
                                   .calls = th_whole(call->calls),
                                   .inclusive = call->values});
    }
}

/* A pair of functions that a stack has several times counts once, as a function does. */
static void gather_sampled_calls(struct lister *lister) {
    const struct th_profile_data *data = lister->data;
    struct th_call *calls = th_arena_take(&lister->arena, (data->node_count + 1) * sizeof *calls);
    for (uint32_t i = 0; calls && i < data->node_count; i++) {
        const struct th_node_row *node = &data->nodes[i];
        uint32_t caller = node->caller == NO_ROW
                              ? NO_ROW
                              : th_function_of(data, data->nodes[node->caller].address);
        struct th_key key = {caller, th_function_of(data, node->address)};
        calls[i] =
            (struct th_call){node->caller, th_rows_enter(&lister->calls, key), node->samples};
    }
    lister->has_failed |= th_shortage() == ENOMEM ||
                          th_calls_include(calls, data->node_count, lister->calls.count) < 0;
    for (uint32_t i = 0; !lister->has_failed && calls && i < data->node_count; i++) {
        struct group *pair = th_row(&lister->calls, calls[i].function);
        add_number(&pair->inclusive_samples, th_whole(calls[i].samples));
    }
}

static bool open_chains(struct lister *lister, struct chains *chains) {
    size_t bytes = (lister->data->function_count + 1) * sizeof *chains->first;
    chains->first = th_arena_take(&lister->arena, bytes);
    chains->next = th_arena_take(&lister->arena, (lister->calls.count + 1) * sizeof *chains->next);
    return chains->first && chains->next && memset(chains->first, 0xff, bytes);
}

static void push(struct chains *chains, uint64_t function, uint32_t pair) {
    if (function == NO_ROW)
        return;
    chains->next[pair] = chains->first[function];
    chains->first[function] = pair;
}

static void gather_calls(struct lister *lister) {
    (lister->data->events ? gather_counted_calls : gather_sampled_calls)(lister);
    bool is_by_calls = lister->columns->sort.kind == SORT_CALLS || !lister->data->has_inclusive;
    for (uint32_t i = 0; i < lister->calls.count; i++) {
        struct group *pair = th_row(&lister->calls, i);
        struct th_amounts amounts = amounts_of(lister, pair);
        pair->rank = is_by_calls && lister->data->events
                         ? th_exact_of(pair->calls)
                         : (long double)th_inclusive_amount(lister->columns, &amounts);
    }
    lister->has_failed |=
        !open_chains(lister, &lister->callers) || !open_chains(lister, &lister->callees);
    uint32_t *order = order_of(lister, &lister->calls, by_falling_rank);
    for (uint32_t i = lister->calls.count; order && i-- > 0;) {
        const struct group *pair = th_row(&lister->calls, order[i]);
        push(&lister->callers, pair->key.low, order[i]);
        push(&lister->callees, pair->key.high, order[i]);
    }
    free(order);
}

static const char *more_text(struct lister *lister, size_t count) {
    return th_format(&lister->arena, "(%s more)", th_whole_text(count).text);
}

/* Calls of different functions may be within each other, so the rest has only their number. */
static void list_calls(struct lister *lister, const struct th_function_row *function,
                       enum th_listed_kind kind) {
    const struct th_profile_data *data = lister->data;
    const struct chains *chains = kind == LISTED_CALLER ? &lister->callers : &lister->callees;
    bool has_all = lister->only != NO_ROW || lister->options->top == ALL_ROWS;
    struct th_listed rest = {kind, .function = function};
    size_t count = 0, left_out = 0;
    for (uint32_t i = chains->first[function - data->functions]; i != NO_ROW; i = chains->next[i]) {
        const struct group *pair = th_row(&lister->calls, i);
        uint64_t other = kind == LISTED_CALLER ? pair->key.high : pair->key.low;
        if (kind == LISTED_CALLEE && pair->key.high == pair->key.low)
            continue; /* it has been listed as a caller */
        if (!has_all && ++count > USUAL_CALLERS && (left_out > 0 || chains->next[i] != NO_ROW)) {
            add_number(&rest.amounts.calls, pair->calls);
            left_out++;
            continue;
        }
        struct th_listed row = {kind, amounts_of(lister, pair), .function = function, .module = "",
                                .name = data->events ? "(start of a thread or handler)"
                                                     : "(end of the stack)"};
        if (other != NO_ROW) {
            row.name = th_profile_label(data, data->functions[other].label);
            row.module = data->functions[other].module_name;
        }
        lister->visit(&row, lister->context);
    }
    rest.name = left_out > 0 ? more_text(lister, left_out) : NULL;
    if (rest.name)
        lister->visit(&rest, lister->context);
}

/* ---- Lists ---- */

static void list_row(struct lister *lister, const struct group *group) {
    struct th_listed row = describe(lister, group);
    lister->visit(&row, lister->context);
    if (lister->options->by == BY_FUNCTION)
        list_inlined(lister, row.function);
    if (lister->options->by == BY_CALLER) {
        list_calls(lister, row.function, LISTED_CALLER);
        list_calls(lister, row.function, LISTED_CALLEE);
    }
}

static void list_rest(struct lister *lister, const char *name, struct th_amounts amounts) {
    lister->visit(&(struct th_listed){LISTED_REST, amounts, .name = name}, lister->context);
}

/* What no thread or data address has, as when a thread was killed. */
static void list_unplaced(struct lister *lister, const struct th_rows *groups) {
    const struct th_profile_data *data = lister->data;
    bool has_values = data->events && lister->options->by != BY_DATA;
    struct th_tracks samples = {.best = data->samples.best};
    uint64_t values[MAX_EVENTS];
    for (uint32_t event = 0; has_values && event < data->event_count; event++)
        values[event] = data->totals[event];
    for (uint32_t i = 0; i < groups->count; i++) {
        const struct group *group = th_row(groups, i);
        samples.best -= MIN(samples.best, group->samples.best);
        for (uint32_t event = 0; has_values && event < data->event_count; event++)
            values[event] -= MIN(values[event], group->values[event]);
    }
    if (has_own(lister, samples, has_values ? values : NULL))
        list_rest(lister, lister->options->by == BY_DATA ? "(no data address)" : "(no thread)",
                  own(samples, has_values ? values : NULL));
}

static void list_groups(struct lister *lister, const struct th_rows *groups,
                        const uint32_t *order) {
    enum th_by by = lister->options->by;
    size_t shown = MIN(groups->count, th_profile_rows(lister->options));
    struct th_rows rest = no_groups(lister);
    for (uint32_t i = 0; i < groups->count; i++) {
        const struct group *group = th_row(groups, order[i]);
        if (i < shown)
            list_row(lister, group);
        else
            gather(lister, &rest, (struct th_key){0}, i,
                   own(group->samples, amounts_of(lister, group).values));
    }
    if (rest.count > 0)
        list_rest(lister, more_text(lister, groups->count - shown),
                  amounts_of(lister, th_row(&rest, 0)));
    if (by == BY_DATA || by == BY_THREAD || by == BY_PROCESS)
        list_unplaced(lister, groups);
    th_rows_free(&rest);
}

const char *th_profile_list_obstacle(const struct th_profile_data *data, enum th_by by) {
    if (by == BY_STACK && data->events)
        return "an exact profile has calls, and no stacks; `--by caller` lists them";
    if (by == BY_CALLER && data->events)
        return data->profile->calls.at ? NULL : "this result has no list of calls";
    if ((by == BY_STACK || by == BY_CALLER) && !data->has_stacks)
        return "this profile has no stacks; `tallyho profile -g` records them";
    if (by == BY_DATA && data->profile->data.count == 0)
        return data->events ? "an exact profile has no data addresses; leave out --exact"
                            : "this profile has no data addresses; they come with events that "
                              "touch memory, such as page-faults";
    if ((by == BY_THREAD || by == BY_PROCESS) && data->profile->threads.count == 0 &&
        th_tracks_any(data->samples))
        return "this result has no list of threads; record the profile again";
    if (by == BY_OPERATION && !data->events)
        return "this profile has no instruction mix; `tallyho profile --exact` counts one";
    return NULL;
}

int th_profile_list(struct th_columns *columns, const struct th_report_options *options,
                    uint32_t function, th_listed_visitor *visit, void *context) {
    static void (*const gatherers[])(struct lister *, struct th_rows *) = {
        [BY_FUNCTION] = gather_functions, [BY_LINE] = gather_lines,
        [BY_ADDRESS] = gather_addresses,  [BY_DATA] = gather_data,
        [BY_STACK] = gather_stacks,       [BY_INLINED] = gather_lines,
        [BY_CALLER] = gather_functions,   [BY_MODULE] = gather_modules,
        [BY_THREAD] = gather_threads,     [BY_PROCESS] = gather_threads};
    assert(options->by < LENGTH(gatherers) && (function == NO_ROW || options->by == BY_CALLER));
    struct lister lister = {columns->data, columns, options, function, visit, .context = context};
    struct th_rows groups = lister.calls = no_groups(&lister);
    gatherers[options->by](&lister, &groups);
    if (options->by == BY_CALLER)
        gather_calls(&lister);
    for (uint32_t i = 0; i < groups.count; i++) {
        struct group *group = th_row(&groups, i);
        struct th_amounts amounts = amounts_of(&lister, group);
        group->rank = th_sort_value(columns, &amounts);
    }
    bool is_by_text = columns->sort.kind == SORT_NAME || columns->sort.kind == SORT_MODULE;
    uint32_t *order = order_of(&lister, &groups, is_by_text ? by_text : by_falling_rank);
    if (order)
        list_groups(&lister, &groups, order);
    free(order);
    th_rows_free(&groups);
    th_rows_free(&lister.calls);
    th_named_stacks_free(&lister.stacks);
    th_arena_free(&lister.arena);
    return lister.has_failed ? FAIL_MEMORY() : 0;
}
