#include "merge/sums.h"

#include "base/error.h"
#include "merge/common_fields.h"
#include "report/peak.h"
#include "result/document.h"

#include <string.h>

const char *const th_section_keys[] = {"counts", "exclusive", "call_ns", "metrics"};

/* One rank's object, on its way into its owner. */
struct visit {
    struct th_sums_of_ranks *sums;
    uint32_t rank, owner;
    json_t *object;
};

static double value_of(const json_t *object, const char *section, const char *name) {
    const json_t *figure = json_object_get(json_object_get(object, section), name);
    return json_number_value(json_object_get(figure, "value"));
}

/* A rate counts for as long as it held, and a part of the peak for the work that the peak allows.
 */
static double weight_of(const json_t *object, const char *metric) {
    double time = value_of(object, "counts", "wall-time");
    bool is_part = strcmp(metric, "percent-of-peak") == 0;
    return is_part ? time * value_of(object, "metrics", "peak-gflops") : time;
}

static int add_section(const struct visit *visit, enum th_section section) {
    struct th_sums_of_ranks *sums = visit->sums;
    const char *name;
    json_t *item;
    json_object_foreach (json_object_get(visit->object, th_section_keys[section]), name, item) {
        if (section == SECTION_METRICS && !th_is_peak_metric(name))
            continue;
        struct th_key key = {th_pair(visit->owner, section), th_strings_enter(&sums->names, name)};
        uint32_t index = key.low == NO_ROW ? NO_ROW : th_rows_enter(&sums->figures, key);
        if (index == NO_ROW)
            return FAIL_MEMORY();
        struct th_owned_figure *figure = th_row(&sums->figures, index);
        if (section == SECTION_CALL_NS)
            th_spread_add(&figure->sum.spread, th_json_exact(item), visit->rank);
        else
            th_figure_add(&figure->sum, item, visit->rank,
                          section == SECTION_METRICS ? weight_of(visit->object, name) : 0);
    }
    return 0;
}

/* Two rows of one name in a rank, as an edited file may have, stay two. */
static uint32_t find_owner(struct th_sums_of_ranks *sums, enum th_owner_kind kind, uint64_t id) {
    uint32_t index = th_rows_enter(&sums->owners, (struct th_key){th_pair(kind, 0), id});
    if (index == NO_ROW)
        return NO_ROW;
    struct th_owner *first = th_row(&sums->owners, index);
    first->namesakes = first->last_met == sums->ranks ? first->namesakes + 1 : 0;
    first->last_met = sums->ranks;
    return th_rows_enter(&sums->owners, (struct th_key){th_pair(kind, first->namesakes), id});
}

static int add_owner(struct visit *visit, enum th_owner_kind kind, uint64_t id) {
    static const char *const identity[] = {"name", "parent", "from", "to", NULL};
    visit->owner = find_owner(visit->sums, kind, id);
    if (visit->owner == NO_ROW)
        return FAIL_MEMORY();
    struct th_owner *owner = th_row(&visit->sums->owners, visit->owner);
    th_keep_common(&owner->identity, visit->object, identity);
    th_spread_add(&owner->calls, th_json_exact(json_object_get(visit->object, "calls")),
                  visit->rank);
    owner->open += th_json_exact(json_object_get(visit->object, "open"));
    th_roofline_add(&owner->roofline, json_object_get(visit->object, "roofline"),
                    value_of(visit->object, "counts", "wall-time"));
    int status = add_section(visit, SECTION_COUNTS);
    if (status < 0 || kind == OWNER_COMMAND)
        return status;
    status = add_section(visit, SECTION_METRICS);
    status = status ?: kind == OWNER_SIZE ? 0 : add_section(visit, SECTION_EXCLUSIVE);
    return status ?: kind == OWNER_TOTAL ? 0 : add_section(visit, SECTION_CALL_NS);
}

static int add_region(struct visit *visit) {
    struct th_sums_of_ranks *sums = visit->sums;
    uint32_t name = th_strings_enter(&sums->names, th_json_get_text(visit->object, "name"));
    int status = name == NO_ROW ? FAIL_MEMORY() : add_owner(visit, OWNER_REGION, name);
    const json_t *sizes = json_object_get(visit->object, "sizes");
    for (size_t i = 0; status == 0 && i < json_array_size(sizes); i++) {
        struct visit size = {sums, visit->rank, 0, json_array_get(sizes, i)};
        uint64_t from = th_json_get_whole(size.object, "from");
        uint32_t bits = from ? 64 - (uint32_t)__builtin_clzll(from) : 0;
        status = add_owner(&size, OWNER_SIZE, th_pair(visit->owner, bits));
    }
    return status;
}

int th_sums_add(struct th_sums_of_ranks *sums, json_t *result, uint32_t rank) {
    json_t *regions = json_object_get(result, "regions");
    json_t *total = json_object_get(result, "regions_total");
    sums->ranks++;
    int status = add_owner(&(struct visit){sums, rank, 0, result}, OWNER_COMMAND, 0);
    if (status == 0 && total)
        status = add_owner(&(struct visit){sums, rank, 0, total}, OWNER_TOTAL, 0);
    for (size_t i = 0; status == 0 && i < json_array_size(regions); i++)
        status = add_region(&(struct visit){sums, rank, 0, json_array_get(regions, i)});
    return status;
}

void th_sums_free(struct th_sums_of_ranks *sums) {
    for (uint32_t i = 0; i < sums->owners.count; i++) {
        struct th_owner *owner = th_row(&sums->owners, i);
        json_decref(owner->identity);
        json_decref(owner->roofline.words);
    }
    for (uint32_t i = 0; i < sums->figures.count; i++)
        th_figure_free(&((struct th_owned_figure *)th_row(&sums->figures, i))->sum);
    th_rows_free(&sums->owners);
    th_rows_free(&sums->figures);
    th_strings_free(&sums->names);
}
