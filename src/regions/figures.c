#include "regions/figures.h"

#include "count/sources/layout.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <tallyho.h>

/* ---- Lists of parts ---- */

int th_parts_by_name(const void *a, const void *b) {
    const struct th_part *x = a, *y = b;
    return strcmp(x->name, y->name) ?: th_compare(x->order, y->order);
}

void th_parts_sort(struct th_parts parts, int (*compare)(const void *, const void *)) {
    if (parts.count > 0)
        qsort(parts.at, parts.count, sizeof *parts.at, compare);
}

bool th_parts_share_name(const struct th_part *a, const struct th_part *b) {
    return strcmp(a->name, b->name) == 0;
}

struct th_parts th_parts_take(struct th_parts *rest,
                              bool (*goes_with)(const struct th_part *, const struct th_part *)) {
    assert(rest->count > 0);
    struct th_parts taken = {rest->at, 1, 0};
    while (taken.count < rest->count && goes_with(taken.at, taken.at + taken.count))
        taken.count++;
    *rest = (struct th_parts){rest->at + taken.count, rest->count - taken.count, 0};
    return taken;
}

const char *th_parts_parent(struct th_parts parts) {
    FOR_EACH (part, parts)
        if (!part->parent || strcmp(part->parent, parts.at->parent) != 0)
            return NULL;
    return parts.at->parent;
}

bool th_parts_hold_nothing(struct th_parts parts) {
    FOR_EACH (part, parts) {
        const struct th_side *all = &part->inclusive, *own = &part->exclusive;
        if (all->ticks != own->ticks ||
            memcmp(th_declared_in(all), th_declared_in(own), sizeof *all->declared) != 0 ||
            (all->words && memcmp(all->words, own->words,
                                  part->thread->layout->word_count * sizeof *all->words) != 0))
            return false;
    }
    return true;
}

/* ---- Counts ---- */

uint64_t th_parts_ticks(struct th_parts parts, bool is_inclusive) {
    uint64_t ticks = 0;
    FOR_EACH (part, parts)
        ticks += th_side_of(part, is_inclusive)->ticks;
    return ticks;
}

struct event_sums {
    size_t count;
    struct th_sum sums[MAX_EVENTS];
    size_t parts[MAX_EVENTS]; /* how many went into each */
};

static void add_count(struct event_sums *events, const struct th_count *count) {
    size_t i = 0;
    while (i < events->count && strcmp(events->sums[i].count.name, count->name) != 0)
        i++;
    if (i == MAX_EVENTS)
        return;
    if (i == events->count) {
        events->sums[events->count++] = (struct th_sum){0};
        events->parts[i] = 0;
    }
    th_sum_add(&events->sums[i], count);
    events->parts[i]++;
}

static struct th_count unavailable(struct th_count count, const char *reason) {
    return (struct th_count){count.name, reason, ORIGIN_UNAVAILABLE, .unit = count.unit};
}

/* A thread cannot use more cycles than went by. Those from its CPU time include some of the
 * probes', which its ticks do not. */
static void add_events(struct event_sums *events, const struct th_thread_copy *thread,
                       const struct th_side *side) {
    for (size_t i = 0; thread->layout && i < thread->layout->event_count; i++) {
        struct th_count count = th_layout_count(thread->layout, i, side->words);
        if (count.origin == ORIGIN_ESTIMATED)
            count.value = (uint64_t)MIN((double)count.value,
                                        thread->layout->formulas[i].per_ns *
                                            (double)tallyho_clock_ticks_to_ns(side->ticks));
        if (thread->failure[0])
            count = unavailable(count, thread->failure);
        add_count(events, &count);
    }
}

static void put(struct th_region_counts *figures, const char *name, enum th_origin origin,
                enum th_unit unit, uint64_t value) {
    assert(figures->count < MAX_REGION_COUNTS);
    figures->counts[figures->count++] = (struct th_count){name, "", origin, unit, .value = value};
}

/* Declared flops stand in for counted ones where there are none, and else stand beside them. */
static void put_declared_flops(struct th_region_counts *figures, uint64_t flops) {
    for (struct th_count *count = figures->counts; count < figures->counts + figures->count;
         count++) {
        if (strcmp(count->name, "flops") != 0)
            continue;
        if (count->origin == ORIGIN_UNAVAILABLE)
            *count = (struct th_count){"flops", "", ORIGIN_DECLARED, .value = flops};
        else
            put(figures, "declared-flops", ORIGIN_DECLARED, UNIT_NONE, flops);
        return;
    }
    put(figures, "flops", ORIGIN_DECLARED, UNIT_NONE, flops);
}

static void add_work(struct th_work_sum *total, const struct th_work_sum *part) {
    total->flops += part->flops;
    total->bytes += part->bytes;
    total->single_flops += part->single_flops;
}

static void add_declared(struct th_declared *total, const struct th_declared *part) {
    add_work(&total->all, &part->all);
    add_work(&total->parallel, &part->parallel);
    total->per_thread += part->per_thread;
    total->largest_bytes = MAX(total->largest_bytes, part->largest_bytes);
    total->most_threads = MAX(total->most_threads, part->most_threads);
}

struct th_declared th_parts_declared(struct th_parts parts, bool is_inclusive) {
    struct th_declared total = {0};
    FOR_EACH (part, parts)
        add_declared(&total, th_declared_in(th_side_of(part, is_inclusive)));
    return total;
}

static void add_precisions(uint64_t *flops, const struct th_thread_copy *thread,
                           const struct th_side *side) {
    if (!thread->layout || thread->layout->precisions == NO_WORD || thread->failure[0])
        return;
    for (size_t i = 0; i < PRECISION_WORDS; i++)
        flops[i] += side->words[thread->layout->precisions + i];
}

/* Adds up the events of the parts that give only counts, or of the others. */
static size_t sum_events(struct th_parts parts, bool is_inclusive, bool only_counts,
                         struct th_count *counts) {
    struct event_sums events;
    size_t added = events.count = 0;
    FOR_EACH (part, parts) {
        if (part->thread->gives_only_counts != only_counts)
            continue;
        add_events(&events, part->thread, th_side_of(part, is_inclusive));
        added++;
    }
    for (size_t i = 0; i < events.count; i++) {
        counts[i] = th_sum_result(&events.sums[i]);
        if (events.parts[i] < added)
            counts[i] =
                unavailable(counts[i], "not every process counted it; give them the same events");
    }
    return events.count;
}

/* The counts of a translated run stand in for those that the timed one lacks. */
static void put_other_run(struct th_region_counts *figures, struct th_parts parts,
                          bool is_inclusive) {
    struct th_count counts[MAX_EVENTS];
    size_t total = sum_events(parts, is_inclusive, true, counts);
    for (const struct th_count *count = counts; count < counts + total; count++) {
        size_t i = 0;
        while (i < figures->count && strcmp(figures->counts[i].name, count->name) != 0)
            i++;
        bool is_lacking = i < figures->count ? figures->counts[i].origin == ORIGIN_UNAVAILABLE
                                             : i < 2 + MAX_EVENTS;
        if (!is_lacking || th_origin_feels_translation(count->origin))
            continue;
        figures->counts[i] = *count;
        figures->count += i == figures->count;
    }
}

/* A thread that only times its regions counts no costs, but they cannot pass the whole command's.
 */
static void find_own_cost(struct th_count *time, double per_ns, struct th_parts parts,
                          bool is_inclusive) {
    double bound_ns = 0;
    time->has_own_cost = true;
    FOR_EACH (part, parts) {
        const struct th_thread_copy *thread = part->thread;
        const struct th_side *side = th_side_of(part, is_inclusive);
        if (!thread->is_translated || thread->gives_only_counts)
            continue;
        struct th_count own = {.value = tallyho_clock_ticks_to_ns(side->ticks)};
        if (thread->layout && !thread->failure[0])
            th_native_time_apply(&thread->layout->timing, side->words, SPAN_WALL, 1, &own);
        time->own_cost += (uint64_t)((double)own.own_cost * per_ns);
        time->doubt += (uint64_t)((double)own.doubt * per_ns);
        bound_ns = own.has_own_cost ? bound_ns : (double)thread->most_cost_ns;
        time->has_own_cost &= own.has_own_cost || thread->most_cost_ns;
    }
    uint64_t half = (uint64_t)MIN(bound_ns * per_ns, (double)time->value) / 2;
    time->own_cost += half;
    time->doubt += half;
}

void th_figures_sum(struct th_region_counts *figures, struct th_parts parts, bool is_inclusive) {
    uint64_t ticks = th_parts_ticks(parts, is_inclusive);
    bool has_flops = false, has_bytes = false, is_translated = false;
    memset(figures->translated_flops, 0, sizeof figures->translated_flops);
    FOR_EACH (part, parts) {
        add_precisions(figures->translated_flops, part->thread, th_side_of(part, is_inclusive));
        has_flops |= th_declared_in(&part->inclusive)->all.flops > 0;
        has_bytes |= th_declared_in(&part->inclusive)->all.bytes > 0;
        is_translated |= part->thread->is_translated && !part->thread->gives_only_counts;
    }

    figures->count = 0;
    figures->declared = th_parts_declared(parts, is_inclusive);
    put(figures, "wall-time", ORIGIN_CLOCK, UNIT_NS, tallyho_clock_ticks_to_ns(ticks));
    put(figures, "ticks", ORIGIN_CLOCK, UNIT_NONE, ticks);
    figures->count += sum_events(parts, is_inclusive, false, figures->counts + figures->count);
    put_other_run(figures, parts, is_inclusive);
    for (struct th_count *at = figures->counts; at < figures->counts + figures->count; at++)
        at->is_under_translation = is_translated && th_origin_feels_translation(at->origin);
    if (is_translated) {
        find_own_cost(&figures->counts[0], 1, parts, is_inclusive);
        find_own_cost(&figures->counts[1], (double)tallyho_clock_rate_hz() / 1e9, parts,
                      is_inclusive);
    }
    th_counts_withhold(figures->counts, figures->count);
    if (has_flops)
        put_declared_flops(figures, figures->declared.all.flops);
    if (has_bytes)
        put(figures, "bytes", ORIGIN_DECLARED, UNIT_BYTES, figures->declared.all.bytes);
}

/* ---- Durations ---- */

void th_durations_sum(struct th_durations *sum, struct th_parts parts) {
    sum->calls = sum->longest = sum->end = 0;
    sum->shortest = UINT64_MAX;
    sum->low = BUCKET_COUNT;
    FOR_EACH (part, parts) {
        FOR_EACH (entry, part->buckets) {
            assert(entry->bucket < BUCKET_COUNT);
            sum->low = MIN(sum->low, entry->bucket);
            sum->end = MAX(sum->end, entry->bucket + 1U);
        }
    }
    sum->low = MIN(sum->low, sum->end);
    memset(sum->buckets + sum->low, 0, (sum->end - sum->low) * sizeof *sum->buckets);
    FOR_EACH (part, parts) {
        if (!part->finished)
            continue;
        FOR_EACH (entry, part->buckets)
            sum->buckets[entry->bucket] += entry->calls;
        sum->calls += part->finished;
        sum->shortest = MIN(sum->shortest, part->shortest);
        sum->longest = MAX(sum->longest, part->longest);
    }
}

static uint64_t within_extremes(const struct th_durations *sum, uint64_t ticks) {
    return MIN(MAX(ticks, sum->shortest), sum->longest);
}

uint64_t th_durations_percentile(const struct th_durations *sum, unsigned percent) {
    uint64_t reached = 0;
    if (percent == 0)
        return within_extremes(sum, 0);
    for (unsigned bucket = sum->low; bucket < sum->end; bucket++) {
        reached += sum->buckets[bucket];
        if (100 * reached >= percent * sum->calls)
            return within_extremes(sum, th_bucket_middle(bucket));
    }
    return sum->longest;
}

struct th_call_bins th_durations_bins(const struct th_durations *sum) {
    unsigned step = howmany(sum->end - sum->low, MOST_CALL_BINS);
    struct th_call_bins bins = {0};
    for (unsigned bucket = sum->low; bucket < sum->end; bucket++) {
        if ((bucket - sum->low) % step == 0)
            bins.edge_ticks[bins.count++] = within_extremes(sum, th_bucket_start(bucket));
        bins.calls[bins.count - 1] += sum->buckets[bucket];
    }
    assert(bins.count <= MOST_CALL_BINS);
    bins.edge_ticks[bins.count] = sum->longest;
    return bins;
}
