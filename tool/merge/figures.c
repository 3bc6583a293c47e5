/* Each figure has an owner: the command, the regions' total, a region, or a class of sizes. Owners
 * and figures are found by key as each rank is added. Texts are interned in the merged result's
 * arena, so a name's address serves as its key. */
#include "merge/figures.h"

#include "base/shortage.h"
#include "merge/spread.h"
#include "result/result.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* ---- One figure ---- */

struct figure_sum {
    struct th_key key; /* its owner's index and its section, and then its name */
    struct th_spread_sum spread;
    long double weighted, weight;
    long double translation_cost, doubt;
    double uncovered; /* 1 less the lowest coverage */
    const char *name;
    const char *unit;   /* of the first figure that had a value, or else of the first */
    const char *reason; /* of the first that had none */
    const char *clash;  /* why two of them do not add up */
    const char *note;   /* the first of their notes */
    enum th_origin source;
    uint32_t first_rank, absent_rank, note_rank;
    uint32_t absent_count, note_count, translated_count, doubt_count;
};

static const char *clash_in(struct th_arena *arena, const struct figure_sum *sum,
                            const struct th_figure *figure, uint32_t rank) {
    bool in_source = figure->source != sum->source;
    if (!in_source && th_same_text(figure->unit, sum->unit))
        return NULL;
    const char *first = in_source ? th_origin_name(sum->source) : sum->unit;
    const char *other = in_source ? th_origin_name(figure->source) : figure->unit;
    return th_format(arena,
                     "its %s is %s on rank %u and %s on rank %u, and those do not add up; "
                     "measure all ranks alike, as with one --translate",
                     in_source ? "source" : "unit", first && *first ? first : "not given",
                     sum->first_rank, other && *other ? other : "not given", rank);
}

static void add_absence(struct th_arena *arena, struct figure_sum *sum,
                        const struct th_figure *figure, uint32_t rank) {
    if (sum->absent_count++ > 0)
        return;
    sum->reason = th_text(arena, figure->reason ?: "");
    sum->absent_rank = rank;
    if (sum->spread.count == 0)
        sum->unit = th_text(arena, figure->unit);
}

static void add_figure(struct th_arena *arena, struct figure_sum *sum,
                       const struct th_figure *figure, uint32_t rank, double weight) {
    if (!th_is_known(figure->value) || figure->source == ORIGIN_UNAVAILABLE) {
        add_absence(arena, sum, figure, rank);
        return;
    }
    if (sum->spread.count == 0) {
        sum->source = figure->source;
        sum->unit = th_text(arena, figure->unit);
        sum->first_rank = rank;
    }
    if (figure->note && !sum->note) {
        sum->note = th_text(arena, figure->note);
        sum->note_rank = rank;
    }
    sum->clash = sum->clash ?: clash_in(arena, sum, figure, rank);
    th_spread_add(&sum->spread, th_exact_of(figure->value), rank);
    sum->weighted += th_exact_of(figure->value) * (long double)weight;
    sum->weight += (long double)weight;
    sum->uncovered = MAX(sum->uncovered, 1 - th_coverage_of(figure));
    sum->translated_count += figure->under_translation;
    sum->doubt_count += th_is_known(figure->doubt);
    sum->doubt += th_exact_of(figure->doubt);
    sum->translation_cost += th_exact_of(figure->translation_cost);
    sum->note_count += figure->note && th_same_text(figure->note, sum->note);
}

/* Why there is no merged value, when `ranks` ranks should have had the figure; or NULL. A row has
 * declared flops or bytes only where some were declared, so there the rest had 0. */
static const char *obstacle_to(const struct th_figure_sums *sums, const struct figure_sum *sum,
                               uint32_t ranks) {
    struct th_arena *arena = &sums->merged->arena;
    if (sum->spread.count == 0)
        return *sum->reason ? sum->reason : "it is unavailable on every rank";
    if (sum->absent_count > 0)
        return th_format(arena, "it is unavailable on %u of %u ranks, such as rank %u%s%s",
                         sum->absent_count, ranks, sum->absent_rank, *sum->reason ? ": " : "",
                         sum->reason);
    if (sum->clash || ranks == 1)
        return sum->clash;
    if (sum->spread.count < ranks && sum->source != ORIGIN_DECLARED)
        return th_format(arena, "only %u of %u ranks counted it; give them all the same events",
                         sum->spread.count, ranks);
    if (sums->clocks_differ && th_same_text(sum->name, "ticks"))
        return "the ranks' clocks tick at different rates; use wall-time";
    if (sums->models_differ && th_uses_cache_model(sum->name, sum->source))
        return "the ranks' cache models differ; give them all one --cache-model";
    return NULL;
}

static const char *merged_note(struct th_arena *arena, const struct figure_sum *sum) {
    if (sum->translated_count > 0 && sum->translated_count < sum->spread.count)
        return th_format(arena, "only %u of %u ranks were under translation, which slows them",
                         sum->translated_count, sum->spread.count);
    if (sum->note && sum->note_count < sum->spread.count)
        return th_format(arena, "on rank %u: %s", sum->note_rank, sum->note);
    return sum->note;
}

/* `value` is the sum, or what stands in its place. The translator's part is scaled with it. */
static struct th_figure merged_figure(struct th_arena *arena, const struct figure_sum *sum,
                                      long double value) {
    bool has_cost = sum->doubt_count && sum->doubt_count == sum->translated_count;
    long double share = sum->spread.sum > 0 ? value / sum->spread.sum : 1;
    return (struct th_figure){
        .name = sum->name,
        .value = th_number(value),
        .source = sum->source,
        .unit = sum->unit,
        .coverage = sum->uncovered > 0 ? th_real(1 - sum->uncovered) : NO_NUMBER,
        .under_translation = sum->translated_count > 0,
        .translation_cost = has_cost ? th_number(sum->translation_cost * share) : NO_NUMBER,
        .doubt = has_cost ? th_number(sum->doubt * share) : NO_NUMBER,
        .note = merged_note(arena, sum)};
}

/* ---- Metrics ---- */

static double time_of(const struct th_region *row) {
    return th_real_in(row->counts, "wall-time");
}

/* A rate counts for as long as it held, and a part of the peak for the work that the peak allows.
 */
static double weight_of(const struct th_region *row, const char *metric) {
    bool is_part = th_same_text(metric, "percent-of-peak");
    return time_of(row) * (is_part ? th_real_in(row->metrics, "peak-gflops") : 1);
}

/* ---- Adding a rank ---- */

/* In the order in which they are finished. */
enum owner_kind { OWNER_COMMAND, OWNER_TOTAL, OWNER_SIZE, OWNER_REGION };
enum section { SECTION_COUNTS, SECTION_EXCLUSIVE, SECTION_CALL_NS, SECTION_METRICS, SECTION_COUNT };

struct owner {
    /* Its kind and how many namesakes come before it. Then a region's name, or for a class of sizes
     * its region's index and the bits of its smallest size. */
    struct th_key key;
    struct th_spread_sum calls; /* its count is that of the ranks that had this */
    long double open;
    struct {
        double time, cores, gb_per_second; /* the last two are multiplied by time */
        double largest_call_bytes;
    } roofline;
    struct th_region row; /* until it is finished, only what all ranks agree on */
    uint32_t figure_counts[SECTION_COUNT];
    uint32_t last_met; /* the number of ranks added, when it last had one */
    uint32_t namesakes;
};

/* One rank's row, on its way into its owner. */
struct visit {
    struct th_figure_sums *sums;
    uint32_t rank, owner;
};

static enum owner_kind kind_of(const struct owner *owner) {
    return (enum owner_kind)(owner->key.high >> 32);
}

/* NULL without memory. */
static struct figure_sum *find_sum(const struct visit *visit, enum section section,
                                   const char *name) {
    struct th_figure_sums *sums = visit->sums;
    name = th_text(&sums->merged->arena, name);
    struct figure_sum *sum = th_row_enter(
        &sums->figures, (struct th_key){th_pair(visit->owner, section), (uintptr_t)name});
    if (!sum)
        return NULL;
    struct owner *owner = th_row(&sums->owners, visit->owner);
    owner->figure_counts[section] += !sum->name;
    sum->name = name;
    return sum;
}

static void add_to_sum(const struct visit *visit, enum section section,
                       const struct th_figure *figure, double weight) {
    struct figure_sum *sum = find_sum(visit, section, figure->name);
    if (sum)
        add_figure(&visit->sums->merged->arena, sum, figure, visit->rank, weight);
}

static void add_call_times(const struct visit *visit, const struct th_call_times *times) {
    static const char *const names[] = {"min", "p50", "p90", "p99", "max"};
    const struct th_number values[] = {times->min, times->p50, times->p90, times->p99, times->max};
    for (size_t i = 0; i < LENGTH(names); i++) {
        struct figure_sum *sum =
            th_is_known(values[i]) ? find_sum(visit, SECTION_CALL_NS, names[i]) : NULL;
        if (sum)
            th_spread_add(&sum->spread, th_exact_of(values[i]), visit->rank);
    }
}

static void add_roofline(struct th_arena *arena, struct owner *owner, const struct th_roofline *own,
                         double time) {
    struct th_roofline *common = owner->row.roofline;
    if (common) {
        th_keep_common_text(&common->precision, own->precision);
        th_keep_common_text(&common->verdict, own->verdict);
        th_keep_common_text(&common->level, own->level);
        th_keep_common_text(&common->level_from, own->level_from);
    } else if (TH_NEW(arena, owner->row.roofline)) {
        *owner->row.roofline = (struct th_roofline){.precision = th_text(arena, own->precision),
                                                    .verdict = th_text(arena, own->verdict),
                                                    .level = th_text(arena, own->level),
                                                    .level_from = th_text(arena, own->level_from)};
    }
    owner->roofline.time += time;
    owner->roofline.cores += time * th_real_of(own->cores);
    owner->roofline.gb_per_second += time * th_real_of(own->gb_per_second);
    owner->roofline.largest_call_bytes =
        MAX(owner->roofline.largest_call_bytes, th_real_of(own->largest_call_bytes));
}

/* Two rows of one name in a rank, as an edited file may have, stay two. */
static uint32_t find_owner(struct th_figure_sums *sums, enum owner_kind kind, uint64_t id) {
    struct owner *first = th_row_enter(&sums->owners, (struct th_key){th_pair(kind, 0), id});
    if (!first)
        return NO_ROW;
    first->namesakes = first->last_met == sums->ranks ? first->namesakes + 1 : 0;
    first->last_met = sums->ranks;
    return th_rows_enter(&sums->owners, (struct th_key){th_pair(kind, first->namesakes), id});
}

static void add_identity(struct th_arena *arena, struct owner *owner, const struct th_region *row) {
    if (owner->calls.count == 0)
        owner->row = (struct th_region){.name = th_text(arena, row->name),
                                        .parent = th_text(arena, row->parent),
                                        .from = row->from,
                                        .to = row->to};
    th_keep_common_text(&owner->row.parent, row->parent);
    /* A class must have its sizes, so where the ranks differ it takes in all of theirs. */
    if (th_whole_of(row->from) < th_whole_of(owner->row.from))
        owner->row.from = row->from;
    if (th_whole_of(row->to) > th_whole_of(owner->row.to))
        owner->row.to = row->to;
}

static void add_row(struct th_figure_sums *sums, const struct th_region *row, uint32_t rank,
                    enum owner_kind kind, uint64_t id) {
    struct th_arena *arena = &sums->merged->arena;
    struct visit visit = {sums, rank, find_owner(sums, kind, id)};
    if (visit.owner == NO_ROW)
        return;
    struct owner *owner = th_row(&sums->owners, visit.owner);
    add_identity(arena, owner, row);
    th_spread_add(&owner->calls, th_exact_of(row->calls), rank);
    owner->open += th_exact_of(row->open);
    if (row->roofline)
        add_roofline(arena, owner, row->roofline, time_of(row));
    FOR_EACH (figure, row->counts)
        add_to_sum(&visit, SECTION_COUNTS, figure, 0);
    FOR_EACH (figure, row->exclusive)
        add_to_sum(&visit, SECTION_EXCLUSIVE, figure, 0);
    FOR_EACH (metric, row->metrics)
        if (th_is_peak_metric(metric->name)) /* which the counts do not give */
            add_to_sum(&visit, SECTION_METRICS, metric, weight_of(row, metric->name));
    if (row->call_ns)
        add_call_times(&visit, row->call_ns);
    FOR_EACH (size, row->sizes) {
        uint64_t from = th_whole_of(size->from);
        uint32_t bits = from ? 64 - (uint32_t)__builtin_clzll(from) : 0;
        add_row(sums, size, rank, OWNER_SIZE, th_pair(visit.owner, bits));
    }
}

void th_figure_sums_add(struct th_figure_sums *sums, const struct th_result *result,
                        uint32_t rank) {
    sums->ranks++;
    add_row(sums, &(struct th_region){.counts = result->counts}, rank, OWNER_COMMAND, 0);
    if (result->regions_total)
        add_row(sums, result->regions_total, rank, OWNER_TOTAL, 0);
    FOR_EACH (region, result->regions)
        add_row(sums, region, rank, OWNER_REGION,
                (uintptr_t)th_text(&sums->merged->arena, region->name));
}

/* ---- Finishing ---- */

/* Gives false without memory. Lists get their whole room at once, since they are filled in turns.
 */
static bool start_row(struct th_arena *arena, struct owner *owner) {
    struct th_region *row = &owner->row;
    const uint32_t *counts = owner->figure_counts;
    row->calls = th_number(owner->calls.sum);
    row->open = owner->open > 0 ? th_number(owner->open) : NO_NUMBER;
    if (!TH_NEW(arena, row->ranks))
        return false;
    row->ranks->count = owner->calls.count;
    row->ranks->calls = th_spread_new(arena, &owner->calls, owner->calls.count);
    if (counts[SECTION_COUNTS] > 0)
        TH_RESERVE(arena, row->counts, counts[SECTION_COUNTS]);
    if (counts[SECTION_EXCLUSIVE] > 0)
        TH_RESERVE(arena, row->exclusive, counts[SECTION_EXCLUSIVE]);
    return true;
}

static void put_spread(struct th_arena *arena, struct th_spreads *spreads, size_t room,
                       const struct figure_sum *sum, uint32_t ranks, bool has_sum) {
    struct th_spread spread = th_spread_over(&sum->spread, ranks);
    spread.name = sum->name;
    spread.sum = has_sum ? spread.sum : NO_NUMBER;
    TH_RESERVE(arena, *spreads, room);
    TH_APPEND(arena, *spreads, spread);
}

static void put_count(const struct th_figure_sums *sums, struct owner *owner, enum section section,
                      const struct figure_sum *sum) {
    struct th_arena *arena = &sums->merged->arena;
    struct th_region *row = &owner->row;
    struct th_figures *figures = section == SECTION_COUNTS ? &row->counts : &row->exclusive;
    const char *obstacle = obstacle_to(sums, sum, owner->calls.count);
    if (obstacle) {
        TH_APPEND(arena, *figures,
                  {.name = sum->name,
                   .value = NULL_NUMBER,
                   .source = ORIGIN_UNAVAILABLE,
                   .unit = sum->unit,
                   .reason = obstacle});
        return;
    }
    bool is_level = th_event_is_peak(sum->name);
    bool is_span = kind_of(owner) == OWNER_COMMAND &&
                   (th_same_text(sum->name, "wall-time") || th_same_text(sum->name, "ticks"));
    struct th_figure figure =
        merged_figure(arena, sum, is_level || is_span ? sum->spread.max : sum->spread.sum);
    if ((is_level || is_span) && !figure.note)
        figure.note = "the most of any rank, not the sum";
    TH_APPEND(arena, *figures, figure);
    put_spread(arena, section == SECTION_COUNTS ? &row->ranks->counts : &row->ranks->exclusive,
               owner->figure_counts[section], sum, owner->calls.count, !is_level);
}

/* Of a distribution, only the ends can be told from those of its parts. */
static void put_call_time(struct th_arena *arena, struct owner *owner,
                          const struct figure_sum *sum) {
    struct th_region *row = &owner->row;
    if (th_same_text(sum->name, "min") && (row->call_ns || TH_NEW(arena, row->call_ns)))
        row->call_ns->min = th_number(sum->spread.min);
    if (th_same_text(sum->name, "max") && (row->call_ns || TH_NEW(arena, row->call_ns)))
        row->call_ns->max = th_number(sum->spread.max);
    put_spread(arena, &row->ranks->call_ns, owner->figure_counts[SECTION_CALL_NS], sum,
               sum->spread.count, false);
}

static void put_peak_metric(struct th_arena *arena, struct owner *owner,
                            const struct figure_sum *sum) {
    if (sum->spread.count < owner->calls.count || sum->clash)
        return;
    long double mean =
        sum->weight > 0 ? sum->weighted / sum->weight : sum->spread.sum / sum->spread.count;
    th_figures_set(arena, &owner->row.metrics, merged_figure(arena, sum, mean));
}

static void put_figures(const struct th_figure_sums *sums, bool are_metrics) {
    for (uint32_t i = 0; i < sums->figures.count; i++) {
        const struct figure_sum *sum = th_row(&sums->figures, i);
        struct owner *owner = th_row(&sums->owners, (uint32_t)(sum->key.high >> 32));
        enum section section = (enum section)(uint32_t)sum->key.high;
        if (are_metrics != (section == SECTION_METRICS))
            continue;
        if (section == SECTION_METRICS)
            put_peak_metric(&sums->merged->arena, owner, sum);
        else if (section == SECTION_CALL_NS)
            put_call_time(&sums->merged->arena, owner, sum);
        else
            put_count(sums, owner, section, sum);
    }
}

/* Also takes away the metrics that have no footing. */
static void finish_roofline(struct th_arena *arena, struct owner *owner) {
    struct th_region *row = &owner->row;
    struct th_roofline *roofline = row->roofline;
    double time = owner->roofline.time;
    bool has_peak = roofline && time > 0 && TH_FIND(row->metrics, "percent-of-peak");
    bool has_verdict =
        has_peak && roofline->verdict && roofline->level && TH_FIND(row->metrics, "ridge");
    if (!has_verdict)
        th_figures_remove(arena, &row->metrics, "ridge");
    if (!has_peak) {
        th_figures_remove(arena, &row->metrics, "percent-of-peak");
        th_figures_remove(arena, &row->metrics, "peak-gflops");
        row->roofline = NULL;
        return;
    }
    if (has_verdict) {
        if (owner->roofline.largest_call_bytes > 0)
            roofline->largest_call_bytes =
                th_number((long double)owner->roofline.largest_call_bytes);
        roofline->gb_per_second = th_real(owner->roofline.gb_per_second / time);
    } else {
        *roofline = (struct th_roofline){.precision = roofline->precision};
    }
    roofline->precision = roofline->precision ?: "mixed";
    roofline->cores = th_real(owner->roofline.cores / time);
}

static struct th_number share_of(struct th_figures part, const struct th_region *total) {
    struct th_number time = th_value_in(part, "wall-time");
    double whole = total ? time_of(total) : 0;
    return th_is_known(time) && whole > 0 ? th_real(MIN(th_real_of(time) / whole, 1)) : NO_NUMBER;
}

/* As in a rank's own result, a region has no cpus-used. */
static void finish_row(struct th_arena *arena, struct owner *owner, const struct th_region *total) {
    struct th_region *row = &owner->row;
    bool is_size = kind_of(owner) == OWNER_SIZE;
    row->share = share_of(is_size ? row->counts : row->exclusive, total);
    row->inclusive_share = is_size ? NO_NUMBER : share_of(row->counts, total);
    finish_roofline(arena, owner);
    th_figures_remove(arena, &row->metrics, "cpus-used");
}

static void place_owner(const struct th_figure_sums *sums, struct owner *owner) {
    struct th_result *merged = sums->merged;
    enum owner_kind kind = kind_of(owner);
    if (kind == OWNER_COMMAND) {
        merged->counts = owner->row.counts;
        merged->metrics = owner->row.metrics;
        merged->ranks->counts = owner->row.ranks->counts;
        return;
    }
    finish_row(&merged->arena, owner, kind == OWNER_TOTAL ? &owner->row : merged->regions_total);
    if (kind == OWNER_REGION) {
        TH_APPEND(&merged->arena, merged->regions, owner->row);
    } else if (kind == OWNER_SIZE) {
        struct owner *region = th_row(&sums->owners, (uint32_t)(owner->key.low >> 32));
        assert(kind_of(region) == OWNER_REGION);
        TH_APPEND(&merged->arena, region->row.sizes, owner->row);
    } else if (TH_NEW(&merged->arena, merged->regions_total)) {
        *merged->regions_total = owner->row;
    }
}

/* By kind. Classes go by rising size, and regions by falling time. */
static int compare_owners(const void *first, const void *second) {
    const struct owner *a = first, *b = second;
    if (kind_of(a) != OWNER_REGION || kind_of(b) != OWNER_REGION)
        return th_compare_keys(a, b);
    double difference = time_of(&b->row) - time_of(&a->row);
    return (difference > 0) - (difference < 0) ?: strcmp(a->row.name, b->row.name);
}

void th_figure_sums_finish(struct th_figure_sums *sums) {
    struct th_arena *arena = &sums->merged->arena;
    for (uint32_t i = 0; i < sums->owners.count; i++)
        if (!start_row(arena, th_row(&sums->owners, i)))
            return;
    put_figures(sums, false);
    for (uint32_t i = 0; i < sums->owners.count; i++) {
        struct owner *owner = th_row(&sums->owners, i);
        owner->row.metrics = th_metrics_of_figures(arena, owner->row.counts, true);
    }
    put_figures(sums, true);
    uint32_t *order = th_rows_order(&sums->owners, compare_owners);
    for (uint32_t i = 0; order && i < sums->owners.count; i++)
        place_owner(sums, th_row(&sums->owners, order[i]));
    free(order);
}

void th_figure_sums_open(struct th_figure_sums *sums, struct th_result *merged) {
    *sums = (struct th_figure_sums){
        .merged = merged, .owners = ROWS_OF(struct owner), .figures = ROWS_OF(struct figure_sum)};
}

void th_figure_sums_close(struct th_figure_sums *sums) {
    th_rows_free(&sums->owners);
    th_rows_free(&sums->figures);
}
