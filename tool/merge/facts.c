#include "merge/facts.h"

#include "base/error.h"
#include "merge/common_fields.h"
#include "result/document.h"

#include <math.h>
#include <stdlib.h>
#include <tallyho.h>

enum { MOST_WARNINGS = 20, CLOCK_SKEW_SECONDS = 5 };

/* Not JSON until the end, so that no small blocks stay behind to splinter the heap that each
 * file is parsed in. */
struct one_rank {
    struct th_key key; /* the rank, and its place in the order of arrival */
    const char *path;
    uint32_t host;
    long double wall_ns, regions_ns, exit_status; /* or -1 */
};

static const json_t *time_of(const json_t *object) {
    return json_object_get(json_object_get(json_object_get(object, "counts"), "wall-time"),
                           "value");
}

static long double time_in_regions(const json_t *result) {
    const json_t *regions = json_object_get(result, "regions");
    const json_t *total = time_of(json_object_get(result, "regions_total"));
    long double sum = th_json_exact(total);
    for (size_t i = 0; !total && i < json_array_size(regions); i++)
        if (!json_object_get(json_array_get(regions, i), "parent"))
            sum += th_json_exact(time_of(json_array_get(regions, i)));
    return sum;
}

/* The clock's rate is measured, so it is never quite the same twice. */
static void add_machine(struct th_facts *facts, json_t *result) {
    static const char *const keys[] = {"cpu",    "core", "architecture", "cpus", "pmu",
                                       "kernel", "host", "clock",        NULL};
    th_keep_common(&facts->machine, json_object_get(result, "machine"), keys);
    double first = th_document_clock_hz(facts->first), own = th_document_clock_hz(result);
    facts->differences.in_clock |= first > 0 && own > 0 && fabs(own - first) > first / 200;

    json_t *model = json_object_get(result, "cache_model");
    facts->model = facts->model ?: json_incref(model);
    facts->differences.in_model |= model && !json_equal(model, facts->model);

    json_t *peak = json_object_get(result, "peak");
    if (!facts->peak ||
        (json_object_get(peak, "reason") && !json_object_get(facts->peak, "reason"))) {
        json_decref(facts->peak);
        facts->peak = json_incref(peak);
    }
}

static void add_ending(struct th_facts *facts, const json_t *result, uint32_t rank) {
    if (json_number_value(json_object_get(result, "exit_status")) <= 0 &&
        !json_object_get(result, "signal"))
        return;
    if (facts->failed_count++ == 0 || rank < facts->failed_rank) {
        json_decref(facts->failure);
        facts->failure =
            th_pick_fields(result, (const char *const[]){"exit_status", "signal", NULL});
        facts->failed_rank = rank;
    }
}

static void add_warnings(struct th_facts *facts, const json_t *warnings, uint32_t rank) {
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        json_t *count = json_object_get(json_object_get(facts->warnings, text), "count");
        if (count)
            json_integer_set(count, json_integer_value(count) + 1);
        else if (json_object_size(facts->warnings) == MOST_WARNINGS)
            facts->has_more_warnings = true;
        else
            json_object_set_new(facts->warnings, text,
                                json_pack("{s:o, s:i}", "rank", th_json_number(rank), "count", 1));
    }
}

static void add_if_known(struct th_rank_sums *spread, const json_t *value, uint32_t rank) {
    if (json_is_number(value))
        th_spread_add(spread, th_json_exact(value), rank);
}

static int add_times(struct th_facts *facts, const json_t *result, uint32_t rank,
                     const char *path) {
    uint32_t host = th_strings_enter(&facts->hosts,
                                     th_json_get_text(json_object_get(result, "machine"), "host"));
    uint32_t index = th_rows_enter(&facts->each, (struct th_key){rank, facts->each.count});
    if (host == NO_ROW || index == NO_ROW)
        return FAIL_MEMORY();
    const json_t *job = json_object_get(result, "job");
    bool has_regions = json_array_size(json_object_get(result, "regions")) > 0;
    long double regions_ns = time_in_regions(result),
                status = th_json_exact(json_object_get(result, "exit_status"));
    struct one_rank *one = th_row(&facts->each, index);
    *one = (struct one_rank){one->key,
                             path,
                             host,
                             json_is_number(time_of(result)) ? th_json_exact(time_of(result)) : -1,
                             has_regions ? regions_ns : -1,
                             status > 0 ? status : -1};
    add_if_known(&facts->started_at, json_object_get(job, "started_at"), rank);
    add_if_known(&facts->ended_at, json_object_get(job, "ended_at"), rank);
    add_if_known(&facts->wall_ns, time_of(result), rank);
    th_spread_add(&facts->regions_ns, regions_ns, rank);
    return 0;
}

void th_facts_open(struct th_facts *facts) {
    *facts = (struct th_facts){.each = ROWS_OF(struct one_rank), .warnings = json_object()};
}

int th_facts_add(struct th_facts *facts, json_t *result, uint32_t rank, const char *path) {
    if (!facts->first)
        facts->first = th_pick_fields(
            result, (const char *const[]){"machine", "job", "command", "probe_cost", NULL});
    th_keep_common(&facts->common, result,
                   (const char *const[]){"command", "exit_status", "aslr", NULL});
    add_machine(facts, result);
    add_warnings(facts, json_object_get(result, "warnings"), rank);
    add_ending(facts, result, rank);
    facts->has_series |= json_array_size(json_object_get(result, "series")) > 0;
    facts->has_timeline |= json_object_get(result, "timeline") != NULL;
    return add_times(facts, result, rank, path);
}

static json_t *merged_job(const struct th_facts *facts) {
    json_t *job = th_pick_fields(json_object_get(facts->first, "job"),
                                 (const char *const[]){"size", "launcher", "id", NULL});
    if (facts->started_at.count)
        json_object_set_new(job, "started_at", th_json_long_amount(facts->started_at.min));
    if (facts->ended_at.count)
        json_object_set_new(job, "ended_at", th_json_long_amount(facts->ended_at.max));
    return job;
}

json_t *th_facts_start_result(const struct th_facts *facts) {
    if (!facts->differences.in_clock)
        json_object_set(facts->machine, "clock_hz",
                        json_object_get(json_object_get(facts->first, "machine"), "clock_hz"));
    json_t *result =
        json_pack("{s:i, s:s, s:O, s:o, s:O*}", "tallyho", RESULT_VERSION, "version",
                  tallyho_version(), "machine", facts->machine, "job", merged_job(facts), "command",
                  json_object_get(facts->first, "command"));
    json_object_update(result, facts->common);
    json_object_update(result, facts->failure);
    json_object_set_new(result, "ranks",
                        json_pack("{s:o, s:o}", "count", th_json_number(facts->each.count), "hosts",
                                  th_json_number(json_array_size(facts->hosts.list))));
    return result;
}

static int by_rank(const void *a, const void *b) {
    return th_compare(((const struct th_key *)a)->high, ((const struct th_key *)b)->high);
}

static json_t *if_known(long double amount) {
    return amount < 0 ? NULL : th_json_long_amount(amount);
}

static const char *host_of(const struct th_facts *facts, const struct one_rank *one) {
    const char *host = th_string_at(&facts->hosts, one->host);
    return *host ? host : NULL;
}

static json_t *each_in_order(const struct th_facts *facts) {
    uint32_t *order = th_rows_order(&facts->each, by_rank);
    json_t *list = order ? json_array() : NULL;
    for (uint32_t i = 0; order && i < facts->each.count; i++) {
        const struct one_rank *one = th_row(&facts->each, order[i]);
        json_array_append_new(list, json_pack("{s:o, s:s*, s:o, s:o*, s:o*, s:o*}", "rank",
                                              th_json_number(one->key.high), "host",
                                              host_of(facts, one), "file", th_json_text(one->path),
                                              "wall_ns", if_known(one->wall_ns), "regions_ns",
                                              if_known(one->regions_ns), "exit_status",
                                              if_known(one->exit_status)));
    }
    free(order);
    return list;
}

/* Ranks that wait for each other end together, so time in regions tells more than wall-time. */
static json_t *slowest(const struct th_facts *facts) {
    bool by_regions = facts->regions_ns.max > 0;
    const struct th_rank_sums *time = by_regions ? &facts->regions_ns : &facts->wall_ns;
    for (uint32_t i = 0; time->count && i < facts->each.count; i++) {
        const struct one_rank *one = th_row(&facts->each, i);
        if (one->key.high == time->max_rank)
            return json_pack("{s:o, s:s*, s:s, s:o}", "rank", th_json_number(time->max_rank),
                             "host", host_of(facts, one), "by",
                             by_regions ? "regions" : "wall-time", "time_ns",
                             th_spread_json(time, time->count));
    }
    return NULL;
}

static bool differs_in(const json_t *common, const json_t *first, const char *key) {
    return json_object_get(first, key) && !json_object_get(common, key);
}

static bool has_several_cpus(const struct th_facts *facts) {
    return differs_in(facts->machine, json_object_get(facts->first, "machine"), "cpu");
}

static void warn_of_job(const struct th_facts *facts, json_t *result) {
    if (facts->failed_count == 1)
        th_document_warn(result, "rank %u failed, so its figures may be incomplete",
                         facts->failed_rank);
    if (facts->failed_count > 1)
        th_document_warn(result,
                         "%u ranks failed, from rank %u on, so their figures may be incomplete",
                         facts->failed_count, facts->failed_rank);
    if (facts->ended_at.count && facts->started_at.max > facts->ended_at.min + CLOCK_SKEW_SECONDS)
        th_document_warn(result,
                         "rank %u ended %.0Lf s before rank %u began, so its file may be from an "
                         "earlier run; use a new folder for each run",
                         facts->ended_at.min_rank, facts->started_at.max - facts->ended_at.min,
                         facts->started_at.max_rank);
    if (differs_in(facts->common, facts->first, "command"))
        th_document_warn(
            result, "the ranks ran different commands; the one shown is rank %ju's",
            (uintmax_t)th_json_get_whole(json_object_get(facts->first, "job"), "rank"));
    if (has_several_cpus(facts))
        th_document_warn(result, "the ranks ran on different kinds of CPU");
    if (facts->has_series)
        th_document_warn(result, "series are not merged; they are in each rank's own file");
    if (facts->has_timeline)
        th_document_warn(
            result, "timelines are not merged; `--format trace` shows the ranks' files together");
}

static void pass_on_warnings(const struct th_facts *facts, json_t *result) {
    const char *text;
    json_t *who;
    json_object_foreach (facts->warnings, text, who) {
        uintmax_t count = th_json_get_whole(who, "count"), rank = th_json_get_whole(who, "rank");
        json_t *warning = count == 1 ? json_sprintf("rank %ju: %s", rank, text)
                          : count >= facts->each.count
                              ? json_sprintf("every rank: %s", text)
                              : json_sprintf("%ju ranks, such as rank %ju: %s", count, rank, text);
        th_json_append(result, "warnings", warning);
    }
    if (facts->has_more_warnings)
        th_document_warn(result, "the ranks' own files have more warnings than these");
}

void th_facts_finish_result(struct th_facts *facts, json_t *result) {
    json_t *ranks = json_object_get(result, "ranks");
    json_object_set_new(ranks, "slowest", slowest(facts));
    json_object_set_new(ranks, "each", each_in_order(facts));
    if (!facts->differences.in_model)
        json_object_set(result, "cache_model", facts->model);
    if (!has_several_cpus(facts)) {
        json_object_set(result, "peak", facts->peak);
        json_object_set(result, "probe_cost", json_object_get(facts->first, "probe_cost"));
    }
    warn_of_job(facts, result);
    pass_on_warnings(facts, result);
}

void th_facts_free(struct th_facts *facts) {
    json_t *const owned[] = {facts->first, facts->common,  facts->machine, facts->model,
                             facts->peak,  facts->failure, facts->warnings};
    for (size_t i = 0; i < LENGTH(owned); i++)
        json_decref(owned[i]);
    th_rows_free(&facts->each);
    th_strings_free(&facts->hosts);
}
