#include "report/region_survey.h"

#include "base/shortage.h"
#include "base/text.h"
#include "report/cell_text.h"
#include "result/result.h"

#include <assert.h>

/* ---- The tree ---- */

/* Links are indexes plus one, so that 0 is the root, or none. */
struct node {
    uint32_t parent, first_child, next_sibling;
    bool is_placed;
};

static void link_nodes(struct th_regions regions, struct node *nodes, uint32_t *node_of_name) {
    struct th_text_index names = {0};
    for (uint32_t i = 1; i <= regions.count; i++) {
        uint32_t name = th_text_index_enter(&names, regions.at[i - 1].name);
        if (name != NO_ROW)
            node_of_name[name] = i;
    }
    for (uint32_t i = regions.count; i > 0; i--) {
        const char *parent = regions.at[i - 1].parent;
        uint32_t name = parent ? th_text_index_find(&names, parent) : NO_ROW;
        nodes[i].parent = name == NO_ROW ? 0 : node_of_name[name];
        nodes[i].next_sibling = nodes[nodes[i].parent].first_child;
        nodes[nodes[i].parent].first_child = i;
    }
    th_text_index_free(&names);
}

/* There is no recursion, since regions may nest to any depth. */
static void order_rows(struct th_survey *survey) {
    struct th_regions regions = survey->result->regions;
    struct node *nodes = th_arena_take(&survey->arena, (regions.count + 1UL) * sizeof *nodes);
    uint32_t *node_of_name = th_arena_take(&survey->arena, regions.count * sizeof(uint32_t));
    if (!nodes || !node_of_name)
        return;
    link_nodes(regions, nodes, node_of_name);
    for (uint32_t at = nodes[0].first_child, depth = 0; at;) {
        TH_APPEND(&survey->arena, survey->rows, {&regions.at[at - 1], depth});
        nodes[at].is_placed = true;
        if (nodes[at].first_child) {
            at = nodes[at].first_child;
            depth++;
            continue;
        }
        for (; at && !nodes[at].next_sibling; depth--)
            at = nodes[at].parent;
        at = nodes[at].next_sibling;
    }
    for (uint32_t i = 1; i <= regions.count; i++) /* an edited file may have parents in a circle */
        if (!nodes[i].is_placed)
            TH_APPEND(&survey->arena, survey->rows, {&regions.at[i - 1], 0});
    assert(survey->rows.count == regions.count || th_shortage() == ENOMEM);
}

/* ---- Events ---- */

struct th_region_event *th_survey_event(const struct th_survey *survey, const char *name) {
    uint32_t index = th_text_index_find(&survey->event_names, name);
    return index < survey->events.count ? &survey->events.at[index] : NULL;
}

uint64_t th_region_thread_count(const struct th_region *region) {
    uint64_t count = 0;
    FOR_EACH (thread, region->threads)
        count += MIN(MAX(th_whole_of(thread->merged), 1), UINT32_MAX);
    return count;
}

/* Every command and region has ticks. They come before its times only if the user named them. */
static bool has_ticks_before(struct th_figures counts, const char *time) {
    const struct th_figure *ticks = TH_FIND(counts, "ticks"), *other = TH_FIND(counts, time);
    return ticks && other && ticks < other;
}

static void survey_region(struct th_survey *survey, const struct th_region *region) {
    survey->routines += region->sizes.at != NULL;
    survey->has_threads |= th_region_thread_count(region) > 1;
    survey->asks_for_ticks |= has_ticks_before(region->counts, "wall-time");
    survey->has_gflops |= TH_FIND(region->metrics, "gflops") != NULL;
    survey->has_percent |= TH_FIND(region->metrics, "percent-of-peak") != NULL;
    survey->has_verdict |= region->roofline && region->roofline->verdict;
    FOR_EACH (figure, region->counts) {
        if (th_text_index_enter(&survey->event_names, figure->name) == survey->events.count)
            TH_APPEND(&survey->arena, survey->events, {figure->name, .reason = figure->reason});
        struct th_region_event *event = th_survey_event(survey, figure->name);
        if (!event)
            return;
        struct th_number exclusive = th_value_in(region->exclusive, figure->name);
        if (th_is_known(figure->value) || !th_same_text(event->reason, figure->reason))
            event->reason = NULL;
        event->is_counted |= figure->source != ORIGIN_DECLARED;
        event->is_nested |=
            th_is_present(exclusive) && (th_is_known(exclusive) != th_is_known(figure->value) ||
                                         th_exact_of(exclusive) < th_exact_of(figure->value) ||
                                         th_exact_of(exclusive) > th_exact_of(figure->value));
    }
}

/* ---- The command ---- */

/* Whether one thread made every call to a routine. A merged result does not list threads. */
static bool has_one_caller(struct th_regions regions) {
    const struct th_region_thread *first = NULL;
    FOR_EACH (region, regions) {
        if (!region->sizes.at)
            continue;
        if (th_region_thread_count(region) != 1)
            return false;
        const struct th_region_thread *caller = region->threads.at;
        first = first ?: caller;
        if (th_whole_of(caller->pid) != th_whole_of(first->pid) ||
            th_whole_of(caller->tid) != th_whole_of(first->tid))
            return false;
    }
    return true;
}

/* The times of several callers may overlap, so taking them all away gives only a lower bound. */
static void survey_outside_blas(struct th_survey *survey) {
    const struct th_result *result = survey->result;
    const struct th_figure *wall = TH_FIND(result->counts, "wall-time");
    if (survey->routines == 0 || !wall || !th_is_known(wall->value))
        return;
    long double rest = th_exact_of(wall->value);
    FOR_EACH (region, result->regions) {
        struct th_number own = th_value_in(region->exclusive, "wall-time");
        if (region->sizes.at && !th_is_known(own))
            return;
        rest -= region->sizes.at ? th_exact_of(own) : 0;
    }
    struct th_figure *outside = &survey->outside_blas;
    *outside = (struct th_figure){"wall-time",
                                  "ns",
                                  .note = wall->note,
                                  .value = th_number(MAX(rest, 0)),
                                  .under_translation = wall->under_translation,
                                  .source = wall->source};
    if (has_one_caller(result->regions)) {
        if (survey->routines == result->regions.count && rest >= 0)
            survey->whole_ns = th_real_of(wall->value);
        return;
    }
    const char *why = "several threads or processes called BLAS, and their times may overlap";
    *outside = (struct th_figure){"wall-time", "ns", .value = NULL_NUMBER,
                                  .source = ORIGIN_UNAVAILABLE, .reason = why};
    if (rest > 0)
        outside->reason = th_format(&survey->arena, "%s; it is at least %s", why,
                                    th_amount_text(th_number(rest), "ns").text);
}

void th_survey_open(struct th_survey *survey, const struct th_result *result) {
    *survey = (struct th_survey){result,
                                 .asks_for_ticks = has_ticks_before(result->counts, "wall-time") ||
                                                   has_ticks_before(result->counts, "cpu-time")};
    order_rows(survey);
    FOR_EACH (region, result->regions)
        survey_region(survey, region);
    survey_outside_blas(survey);
}

void th_survey_close(struct th_survey *survey) {
    th_text_index_free(&survey->event_names);
    th_arena_free(&survey->arena);
}
