#include "profile/listing.h"

#include "base/error.h"
#include "report/cell_text.h"

#include <stdlib.h>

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

/* ---- Lists ---- */

/* Rows of the profile that are shown as one. */
struct group {
    struct th_key key;
    struct th_tracks samples;
    uint32_t first; /* one of them */
};

struct lister {
    const struct th_profile_data *data;
    const struct th_report_options *options;
    th_listed_visitor *visit;
    void *context;
    struct th_named_stacks stacks;
    bool has_failed; /* for want of memory */
};

static void gather(struct lister *lister, struct th_rows *groups, struct th_key key, uint32_t row,
                   struct th_tracks samples) {
    uint32_t index = th_rows_enter(groups, key);
    lister->has_failed |= index == NO_ROW;
    if (index == NO_ROW)
        return;
    struct group *group = th_row(groups, index);
    group->first = row;
    th_tracks_add(&group->samples, samples);
}

static int compare_groups(const void *first, const void *second) {
    const struct group *a = first, *b = second;
    return th_compare(b->samples.best, a->samples.best);
}

static void gather_functions(struct lister *lister, struct th_rows *groups) {
    for (uint32_t i = 0; i < lister->data->function_count; i++)
        gather(lister, groups, (struct th_key){i, 0}, i, lister->data->functions[i].samples);
}

/* A line that was inlined in several places is one row. */
static void gather_lines(struct lister *lister, struct th_rows *groups) {
    const struct th_profile_data *data = lister->data;
    for (uint32_t i = 0; i < data->line_count; i++) {
        const struct th_line_row *line = &data->lines[i];
        struct th_key key = {th_pair(line->file, line->line),
                             th_pair(data->functions[line->function].module, line->label)};
        if (th_tracks_any(line->samples))
            gather(lister, groups, key, i, line->samples);
    }
}

static void gather_addresses(struct lister *lister, struct th_rows *groups) {
    for (uint32_t i = 0; i < lister->data->address_count; i++)
        if (th_tracks_any(lister->data->addresses[i].samples))
            gather(lister, groups, (struct th_key){i, 0}, i, lister->data->addresses[i].samples);
}

static void gather_data(struct lister *lister, struct th_rows *groups) {
    const struct th_profile *profile = lister->data->profile;
    for (uint32_t i = 0; i < profile->data.count; i++)
        gather(lister, groups, (struct th_key){i, 0}, i,
               (struct th_tracks){.best = profile->data.at[i].samples});
}

static void gather_stacks(struct lister *lister, struct th_rows *groups) {
    lister->has_failed |= th_named_stacks_open(&lister->stacks, lister->data) < 0;
    for (uint32_t i = 0; i < lister->stacks.rows.count; i++) {
        const struct th_named_stack *stack = th_row(&lister->stacks.rows, i);
        if (stack->samples > 0)
            gather(lister, groups, (struct th_key){i, 0}, i,
                   (struct th_tracks){.best = stack->samples});
    }
}

static struct th_listed describe(struct lister *lister, const struct group *group) {
    const struct th_profile_data *data = lister->data;
    struct th_listed row = {.samples = group->samples};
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

static void list_inlined(struct lister *lister, const struct th_function_row *function) {
    const struct th_profile_data *data = lister->data;
    struct th_rows groups = ROWS_OF(struct group);
    for (uint32_t i = function->first_line; i != NO_ROW; i = data->lines[i].next)
        if (data->lines[i].caller != NO_ROW)
            gather(lister, &groups, (struct th_key){data->lines[i].label, 0}, i,
                   data->lines[i].samples);
    uint32_t *order = th_rows_order(&groups, compare_groups);
    lister->has_failed |= !order;
    for (uint32_t i = 0; order && i < groups.count; i++) {
        const struct group *group = th_row(&groups, order[i]);
        struct th_listed row = {.kind = LISTED_INLINED,
                                .samples = group->samples,
                                .name = th_profile_label(data, (uint32_t)group->key.high),
                                .function = function};
        if (th_shows_inlined(lister->options, group->samples.best, data->samples.best))
            lister->visit(&row, lister->context);
    }
    free(order);
    th_rows_free(&groups);
}

static void list_rest(struct lister *lister, const char *name, struct th_tracks samples) {
    struct th_listed row = {.kind = LISTED_REST, .samples = samples, .name = name};
    lister->visit(&row, lister->context);
}

static void list_groups(struct lister *lister, const struct th_rows *groups,
                        const uint32_t *order) {
    size_t shown = MIN(groups->count, th_profile_rows(lister->options));
    struct th_tracks rest = {0};
    uint64_t listed = 0;
    for (uint32_t i = 0; i < groups->count; i++) {
        const struct group *group = th_row(groups, order[i]);
        listed += group->samples.best;
        if (i >= shown) {
            th_tracks_add(&rest, group->samples);
            continue;
        }
        struct th_listed row = describe(lister, group);
        lister->visit(&row, lister->context);
        if (lister->options->by == BY_FUNCTION)
            list_inlined(lister, row.function);
    }
    char more[sizeof(struct th_label) + sizeof "( more)"];
    snprintf(more, sizeof more, "(%s more)", th_whole_text(groups->count - shown).text);
    if (shown < groups->count)
        list_rest(lister, more, rest);
    if (listed < lister->data->samples.best)
        list_rest(lister, "(no data address)",
                  (struct th_tracks){.best = lister->data->samples.best - listed});
}

const char *th_profile_list_obstacle(const struct th_profile_data *data, enum th_by by) {
    if (by == BY_STACK && !data->has_stacks)
        return "this profile has no stacks; `tallyho profile -g` records them";
    if (by == BY_DATA && data->profile->data.count == 0)
        return "this profile has no data addresses; they come with events that touch memory, such "
               "as page-faults";
    return NULL;
}

int th_profile_list(const struct th_profile_data *data, const struct th_report_options *options,
                    th_listed_visitor *visit, void *context) {
    static void (*const gatherers[])(struct lister *,
                                     struct th_rows *) = {[BY_FUNCTION] = gather_functions,
                                                          [BY_LINE] = gather_lines,
                                                          [BY_ADDRESS] = gather_addresses,
                                                          [BY_DATA] = gather_data,
                                                          [BY_STACK] = gather_stacks};
    struct lister lister = {.data = data, .options = options, .visit = visit, .context = context};
    struct th_rows groups = ROWS_OF(struct group);
    gatherers[options->by](&lister, &groups);
    uint32_t *order = lister.has_failed ? NULL : th_rows_order(&groups, compare_groups);
    if (order)
        list_groups(&lister, &groups, order);
    int status = order && !lister.has_failed ? 0 : FAIL_MEMORY();
    free(order);
    th_rows_free(&groups);
    th_named_stacks_free(&lister.stacks);
    return status;
}
