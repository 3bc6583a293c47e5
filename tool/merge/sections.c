#include "merge/sections.h"

#include "base/error.h"
#include "base/text.h"
#include "result/document.h"

#include <stdlib.h>
#include <string.h>

struct writer {
    const struct th_sums_of_ranks *sums;
    struct th_differences differences;
    json_t *objects; /* one for each owner */
    json_t *spreads; /* each one's "ranks" */
};

/* One figure of one owner. */
struct cell {
    const struct th_figure_sum *sum;
    const struct th_owner *owner;
    enum th_section section;
    const char *name;
    json_t *object, *spreads;
};

static void put(json_t *object, const struct cell *cell, json_t *value) {
    const char *section = th_section_keys[cell->section];
    if (!json_object_get(object, section))
        json_object_set_new(object, section, json_object());
    json_object_set_new(json_object_get(object, section), cell->name, value);
}

static void put_spread(const struct cell *cell, uint32_t ranks, bool has_sum) {
    json_t *spread = th_spread_json(&cell->sum->spread, ranks);
    if (!has_sum)
        json_object_del(spread, "sum");
    put(cell->spreads, cell, spread);
}

/* Of a distribution, only the ends can be told from those of its parts. */
static void put_call_time(const struct cell *cell) {
    const struct th_rank_sums *spread = &cell->sum->spread;
    if (strcmp(cell->name, "min") == 0)
        put(cell->object, cell, th_json_long_amount(spread->min));
    if (strcmp(cell->name, "max") == 0)
        put(cell->object, cell, th_json_long_amount(spread->max));
    put_spread(cell, spread->count, false);
}

static void put_peak_metric(const struct cell *cell) {
    if (cell->sum->spread.count == cell->owner->calls.count && !cell->sum->clash)
        put(cell->object, cell, th_figure_merged(cell->sum, COMBINE_WEIGHTED, NULL));
}

static json_t *obstacle_to(const struct cell *cell, struct th_differences differences) {
    json_t *obstacle = th_figure_obstacle(cell->sum, cell->owner->calls.count);
    if (obstacle || cell->owner->calls.count == 1)
        return obstacle;
    const char *source = th_json_get_text(cell->sum->first, "source");
    if (differences.in_clock && strcmp(cell->name, "ticks") == 0)
        return json_string("the ranks' clocks tick at different rates; use wall-time");
    if (differences.in_model && strcmp(source, th_origin_name(ORIGIN_MODELLED)) == 0 &&
        !th_starts_with(cell->name, "branch"))
        return json_string("the ranks' cache models differ; give them all one --cache-model");
    return NULL;
}

static void put_count(const struct cell *cell, struct th_differences differences) {
    bool is_level = strcmp(cell->name, "max-rss") == 0;
    bool is_span = th_kind_of(cell->owner) == OWNER_COMMAND &&
                   (strcmp(cell->name, "wall-time") == 0 || strcmp(cell->name, "ticks") == 0);
    json_auto_t *obstacle = obstacle_to(cell, differences);
    json_t *figure =
        th_figure_merged(cell->sum, is_level || is_span ? COMBINE_LARGEST : COMBINE_SUM, obstacle);
    if (!obstacle && (is_level || is_span) && !json_object_get(figure, "note"))
        json_object_set_new(figure, "note", json_string("the most of any rank, not the sum"));
    put(cell->object, cell, figure);
    if (!obstacle)
        put_spread(cell, cell->owner->calls.count, !is_level);
}

static void put_figures(const struct writer *writer, bool are_metrics) {
    const struct th_sums_of_ranks *sums = writer->sums;
    for (uint32_t i = 0; i < sums->figures.count; i++) {
        const struct th_owned_figure *figure = th_row(&sums->figures, i);
        uint32_t owner = (uint32_t)(figure->key.high >> 32);
        struct cell cell = {&figure->sum,
                            th_row(&sums->owners, owner),
                            (enum th_section)(uint32_t)figure->key.high,
                            th_string_at(&sums->names, (uint32_t)figure->key.low),
                            json_array_get(writer->objects, owner),
                            json_array_get(writer->spreads, owner)};
        if (are_metrics != (cell.section == SECTION_METRICS))
            continue;
        if (cell.section == SECTION_METRICS)
            put_peak_metric(&cell);
        else if (cell.section == SECTION_CALL_NS)
            put_call_time(&cell);
        else
            put_count(&cell, writer->differences);
    }
}

static int start_row(const struct writer *writer, const struct th_owner *owner) {
    json_t *row = json_copy(owner->identity);
    json_object_set_new(row, "calls", th_json_long_amount(owner->calls.sum));
    if (owner->open > 0)
        json_object_set_new(row, "open", th_json_long_amount(owner->open));
    json_t *spreads = json_pack("{s:o, s:o}", "count", th_json_number(owner->calls.count), "calls",
                                th_spread_json(&owner->calls, owner->calls.count));
    return json_array_append_new(writer->objects, row) |
           json_array_append_new(writer->spreads, spreads);
}

static int start_objects(const struct writer *writer, json_t *result) {
    int failed = json_array_append(writer->objects, result) |
                 json_array_append(writer->spreads, json_object_get(result, "ranks"));
    for (uint32_t i = 1; i < writer->sums->owners.count; i++)
        failed |= start_row(writer, th_row(&writer->sums->owners, i));
    return failed ? FAIL_MEMORY() : 0;
}

static const json_t *time_of(const json_t *row, const char *section) {
    return json_object_get(json_object_get(json_object_get(row, section), "wall-time"), "value");
}

static void set_share(json_t *row, const char *key, const char *section, const json_t *total) {
    const json_t *part = time_of(row, section), *whole = time_of(total, "counts");
    if (json_is_number(part) && json_number_value(whole) > 0)
        json_object_set_new(row, key,
                            json_real(MIN(json_number_value(part) / json_number_value(whole), 1)));
}

/* As in a rank's own result, a region has no cpus-used. */
static void finish_row(json_t *row, const struct th_owner *owner, const json_t *total) {
    bool is_size = th_kind_of(owner) == OWNER_SIZE;
    set_share(row, "share", is_size ? "counts" : "exclusive", total);
    if (!is_size)
        set_share(row, "inclusive_share", "counts", total);
    th_roofline_set(&owner->roofline, row);
    json_object_del(json_object_get(row, "metrics"), "cpus-used");
    if (json_object_size(json_object_get(row, "metrics")) == 0)
        json_object_del(row, "metrics");
}

/* The command, the total, regions by falling time, and then classes by rising size. */
static int compare_owners(const void *first, const void *second, void *context) {
    const struct writer *writer = context;
    uint32_t i = *(const uint32_t *)first, j = *(const uint32_t *)second;
    const struct th_owner *a = th_row(&writer->sums->owners, i);
    const struct th_owner *b = th_row(&writer->sums->owners, j);
    if (th_kind_of(a) != OWNER_REGION || th_kind_of(b) != OWNER_REGION)
        return th_compare(a->key.high, b->key.high) ?: th_compare(a->key.low, b->key.low);
    const json_t *x = json_array_get(writer->objects, i), *y = json_array_get(writer->objects, j);
    double difference =
        json_number_value(time_of(y, "counts")) - json_number_value(time_of(x, "counts"));
    return (difference > 0) - (difference < 0)
               ?: strcmp(th_json_get_text(x, "name"), th_json_get_text(y, "name"))
                      ?: th_compare(i, j);
}

static int place_rows(struct writer *writer, json_t *result) {
    const struct th_rows *owners = &writer->sums->owners;
    uint32_t *order = calloc((size_t)owners->count + 1, sizeof *order);
    if (!order)
        return FAIL_MEMORY();
    for (uint32_t i = 0; i < owners->count; i++)
        order[i] = i;
    qsort_r(order, owners->count, sizeof *order, compare_owners, writer);
    json_t *total = NULL;
    for (uint32_t i = 1; i < owners->count; i++) {
        const struct th_owner *owner = th_row(owners, order[i]);
        json_t *row = json_array_get(writer->objects, order[i]);
        total = th_kind_of(owner) == OWNER_TOTAL ? row : total;
        finish_row(row, owner, total);
        json_object_set(row, "ranks", json_array_get(writer->spreads, order[i]));
        if (th_kind_of(owner) == OWNER_REGION)
            th_json_append(result, "regions", json_incref(row));
        if (th_kind_of(owner) == OWNER_SIZE)
            th_json_append(json_array_get(writer->objects, th_region_of_size(owner)), "sizes",
                           json_incref(row));
    }
    json_object_set(result, "regions_total", total);
    free(order);
    return 0;
}

int th_sums_write(const struct th_sums_of_ranks *sums, struct th_differences differences,
                  json_t *result) {
    json_auto_t *objects = json_array(), *spreads = json_array();
    struct writer writer = {sums, differences, objects, spreads};
    int status = start_objects(&writer, result);
    if (status < 0)
        return status;
    put_figures(&writer, false);
    for (uint32_t i = 0; i < sums->owners.count; i++)
        th_set_metrics(json_array_get(objects, i));
    put_figures(&writer, true);
    return place_rows(&writer, result);
}
