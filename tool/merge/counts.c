#include "merge/counts.h"

#include <stdlib.h>

/* For a row of any list, for the calls from one address, or for a function's operation. */
struct counted {
    struct th_key key;
    uint64_t calls;
    uint64_t values[]; /* of each event; then a function's inclusive ones, or calls' nested */
};

static uint64_t amount_of(const struct th_figure *figure) {
    return !figure ? 0 : th_whole_of(th_is_known(figure->value) ? figure->value : figure->partial);
}

/* ---- Adding a rank ---- */

bool th_counts_sum_is_full(const struct th_counts_sum *sum, const struct th_profile *profile) {
    FOR_EACH (event, profile->events) {
        uint64_t total = amount_of(TH_FIND(sum->events, *event));
        FOR_EACH (function, profile->functions)
            if (__builtin_add_overflow(total, amount_of(TH_FIND(function->counts, *event)), &total))
                return true;
        if (total > INT64_MAX)
            return true;
    }
    return false;
}

static void begin(struct th_counts_sum *sum, struct th_arena *arena,
                  const struct th_profile *profile) {
    FOR_EACH (event, profile->events)
        TH_APPEND(arena, sum->events, {th_text(arena, *event), .value = th_whole(0)});
    sum->rows.row_bytes = sum->calls.row_bytes =
        sizeof(struct counted) + 2 * (size_t)profile->events.count * sizeof(uint64_t);
    sum->mixes.row_bytes = sizeof(struct counted);
}

/* An event is only as whole as it is in the worst rank. */
static void add_to_total(struct th_figure *total, struct th_arena *arena,
                         const struct th_figure *own) {
    struct th_number amount = th_whole(amount_of(total) + amount_of(own));
    bool is_whole = th_is_known(total->value) && th_is_known(own->value);
    bool is_partial = !is_whole && (th_is_known(total->value) || th_is_known(total->partial)) &&
                      (th_is_known(own->value) || th_is_known(own->partial));
    total->unit = th_text(arena, own->unit);
    total->source = MAX(total->source, own->source);
    total->value = is_whole ? amount : NULL_NUMBER;
    total->partial = is_partial ? amount : NO_NUMBER;
}

static struct counted *enter(struct th_rows *rows, uint64_t high, uint64_t low) {
    return low == NO_ROW ? NULL : th_row_enter(rows, (struct th_key){high, low});
}

static void add_figures(const struct th_counts_sum *sum, struct counted *row, size_t first,
                        struct th_figures figures) {
    for (size_t i = 0; row && i < sum->events.count; i++)
        row->values[first + i] += amount_of(TH_FIND(figures, sum->events.at[i].name));
}

static void add_values(const struct th_counts_sum *sum, struct counted *row, size_t first,
                       struct th_wholes values) {
    for (size_t i = 0; row && i < MIN(sum->events.count, values.count); i++)
        row->values[first + i] += values.at[i];
}

static void add_function(struct th_counts_sum *sum, struct th_arena *arena,
                         const struct th_profile *profile, const struct th_profile_function *own,
                         uint32_t index) {
    FOR_EACH (total, sum->events)
        add_to_total(total, arena, TH_FIND(own->counts, total->name));
    struct counted *row = enter(&sum->rows, MERGED_FUNCTIONS, index);
    add_figures(sum, row, 0, own->counts);
    add_figures(sum, row, sum->events.count, own->inclusive);
    sum->lacks_inclusive |= !own->inclusive.at;
    if (row)
        row->calls += th_whole_of(own->calls);
    for (size_t i = 0; i < own->mix.count; i++) {
        const char *name = th_text(arena, profile->operations.at[i]);
        if ((row = enter(&sum->mixes, index, th_text_index_enter(&sum->operations, name))))
            row->calls += own->mix.at[i];
    }
}

void th_counts_sum_add(struct th_counts_sum *sum, struct th_arena *arena,
                       const struct th_profile *profile,
                       uint32_t *const indexes[MERGED_LIST_COUNT]) {
    if (!sum->rows.row_bytes)
        begin(sum, arena, profile);
    for (size_t i = 0; i < profile->functions.count; i++)
        add_function(sum, arena, profile, &profile->functions.at[i], indexes[MERGED_FUNCTIONS][i]);
    for (size_t i = 0; i < profile->modules.count; i++)
        add_figures(sum, enter(&sum->rows, MERGED_MODULES, indexes[MERGED_MODULES][i]), 0,
                    profile->modules.at[i].counts);
    for (size_t i = 0; i < profile->lines.count; i++)
        add_figures(sum, enter(&sum->rows, MERGED_LINES, indexes[MERGED_LINES][i]), 0,
                    profile->lines.at[i].counts);
    for (size_t i = 0; i < profile->addresses.count; i++)
        add_values(sum, enter(&sum->rows, MERGED_ADDRESSES, indexes[MERGED_ADDRESSES][i]), 0,
                   profile->addresses.at[i].values);
    sum->lacks_calls |= !profile->calls.at && profile->functions.count > 0;
    FOR_EACH (call, profile->calls) {
        struct counted *row =
            enter(&sum->calls,
                  th_is_known(call->address_index)
                      ? indexes[MERGED_ADDRESSES][th_whole_of(call->address_index)]
                      : NO_ROW,
                  indexes[MERGED_FUNCTIONS][call->function_index]);
        add_values(sum, row, 0, call->values);
        add_values(sum, row, sum->events.count, call->nested);
        if (row)
            row->calls += call->calls;
    }
}

/* ---- Finishing ---- */

/* Generated namesakes may share a stack, so an inclusive count could pass the total. */
static struct th_figures figures_of(const struct th_counts_sum *sum, struct th_arena *arena,
                                    const uint64_t *values) {
    struct th_figures figures = {0};
    TH_RESERVE(arena, figures, sum->events.count);
    FOR_EACH (total, sum->events) {
        struct th_figure figure = *total;
        struct th_number amount = th_whole(MIN(values[total - sum->events.at], amount_of(total)));
        figure.value = th_is_known(total->value) ? amount : NULL_NUMBER;
        figure.partial = th_is_known(total->partial) ? amount : NO_NUMBER;
        TH_APPEND(arena, figures, figure);
    }
    return figures;
}

struct th_figures th_counts_sum_like(const struct th_counts_sum *sum, struct th_arena *arena,
                                     struct th_figures counts) {
    uint64_t values[MAX_EVENTS];
    for (size_t i = 0; i < sum->events.count; i++)
        values[i] = amount_of(TH_FIND(counts, sum->events.at[i].name));
    return sum->events.count > 0 ? figures_of(sum, arena, values) : (struct th_figures){0};
}

static struct th_wholes wholes_of(struct th_arena *arena, const uint64_t *values, size_t count) {
    struct th_wholes wholes = {0};
    TH_RESERVE(arena, wholes, count);
    for (size_t i = 0; i < count; i++)
        TH_APPEND(arena, wholes, values ? values[i] : 0);
    return wholes;
}

static void write_row(const struct th_counts_sum *sum, struct th_arena *arena,
                      struct th_profile *profile, const struct counted *row, uint32_t position) {
    if (row->key.high == MERGED_MODULES) {
        profile->modules.at[position].counts = figures_of(sum, arena, row->values);
    } else if (row->key.high == MERGED_LINES) {
        profile->lines.at[position].counts = figures_of(sum, arena, row->values);
    } else if (row->key.high == MERGED_ADDRESSES) {
        profile->addresses.at[position].values = wholes_of(arena, row->values, sum->events.count);
    } else {
        struct th_profile_function *function = &profile->functions.at[position];
        function->calls = th_whole(row->calls);
        function->counts = figures_of(sum, arena, row->values);
        if (!sum->lacks_inclusive)
            function->inclusive = figures_of(sum, arena, row->values + sum->events.count);
        if (sum->operations.count > 0)
            function->mix = wholes_of(arena, NULL, sum->operations.count);
    }
}

static int by_falling_cost(const void *first, const void *second) {
    const struct counted *a = first, *b = second;
    return th_compare(b->values[0], a->values[0]);
}

static void write_calls(const struct th_counts_sum *sum, struct th_arena *arena,
                        struct th_profile *profile, uint32_t *const positions[MERGED_LIST_COUNT]) {
    uint32_t *order = th_rows_order(&sum->calls, by_falling_cost);
    TH_RESERVE(arena, profile->calls, sum->calls.count);
    for (uint32_t i = 0; order && i < sum->calls.count; i++) {
        const struct counted *row = th_row(&sum->calls, order[i]);
        size_t width = sum->lacks_inclusive ? 0 : sum->events.count;
        struct th_profile_call call = {.function_index = positions[MERGED_FUNCTIONS][row->key.low],
                                       .calls = row->calls,
                                       .values = wholes_of(arena, row->values, width)};
        if (row->key.high != NO_ROW)
            call.address_index = th_whole(positions[MERGED_ADDRESSES][row->key.high]);
        for (size_t event = 0; event < width && !call.nested.at; event++)
            if (row->values[width + event] > 0)
                call.nested = wholes_of(arena, row->values + width, width);
        TH_APPEND(arena, profile->calls, call);
    }
    free(order);
}

void th_counts_sum_write(const struct th_counts_sum *sum, struct th_arena *arena,
                         struct th_profile *profile, uint32_t *const positions[MERGED_LIST_COUNT]) {
    for (uint32_t i = 0; i < sum->rows.count; i++) {
        const struct counted *row = th_row(&sum->rows, i);
        write_row(sum, arena, profile, row, positions[row->key.high][row->key.low]);
    }
    for (uint32_t i = 0; i < sum->operations.count; i++)
        TH_APPEND(arena, profile->operations, sum->operations.at[i]);
    for (uint32_t i = 0; i < sum->mixes.count; i++) {
        const struct counted *row = th_row(&sum->mixes, i);
        struct th_wholes mix =
            profile->functions.at[positions[MERGED_FUNCTIONS][row->key.high]].mix;
        if (row->key.low < mix.count)
            mix.at[row->key.low] = row->calls;
    }
    if (!sum->lacks_calls)
        write_calls(sum, arena, profile, positions);
}

void th_counts_sum_close(struct th_counts_sum *sum) {
    th_rows_free(&sum->rows);
    th_rows_free(&sum->calls);
    th_rows_free(&sum->mixes);
    th_text_index_free(&sum->operations);
}
