#include "regions/figures.h"

#include "count/sources/layout.h"

#include <string.h>
#include <tallyho.h>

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

static void add_amount(struct th_amount *total, const struct th_amount *part) {
    total->flops += part->flops;
    total->bytes += part->bytes;
    total->single_flops += part->single_flops;
}

static void add_declared(struct th_declared *total, const struct th_declared *part) {
    add_amount(&total->all, &part->all);
    add_amount(&total->parallel, &part->parallel);
    total->per_thread += part->per_thread;
    total->largest_bytes = MAX(total->largest_bytes, part->largest_bytes);
    total->most_threads = MAX(total->most_threads, part->most_threads);
}

static void add_precisions(uint64_t *flops, const struct th_thread_copy *thread,
                           const struct th_side *side) {
    if (!thread->layout || thread->layout->precisions == NO_WORD || thread->failure[0])
        return;
    for (size_t i = 0; i < PRECISION_WORDS; i++)
        flops[i] += side->words[thread->layout->precisions + i];
}

/* Adds up the events of the parts that give only counts, or of the others. */
static size_t sum_events(const struct th_part *parts, size_t part_count, bool is_inclusive,
                         bool only_counts, struct th_count *counts) {
    struct event_sums events;
    size_t added = events.count = 0;
    for (const struct th_part *part = parts; part < parts + part_count; part++) {
        if (part->thread->gives_only_counts != only_counts)
            continue;
        add_events(&events, part->thread, is_inclusive ? &part->inclusive : &part->exclusive);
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
static void put_other_run(struct th_region_counts *figures, const struct th_part *parts,
                          size_t part_count, bool is_inclusive) {
    struct th_count counts[MAX_EVENTS];
    size_t total = sum_events(parts, part_count, is_inclusive, true, counts);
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
static void find_own_cost(struct th_count *time, double per_ns, const struct th_part *parts,
                          size_t part_count, bool is_inclusive) {
    double bound_ns = 0;
    time->has_own_cost = true;
    for (const struct th_part *part = parts; part < parts + part_count; part++) {
        const struct th_thread_copy *thread = part->thread;
        const struct th_side *side = is_inclusive ? &part->inclusive : &part->exclusive;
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

void th_figures_sum(struct th_region_counts *figures, const struct th_part *parts,
                    size_t part_count, bool is_inclusive) {
    struct th_side total = {0};
    bool has_flops = false, has_bytes = false, is_translated = false;
    memset(figures->translated_flops, 0, sizeof figures->translated_flops);
    for (const struct th_part *part = parts; part < parts + part_count; part++) {
        const struct th_side *side = is_inclusive ? &part->inclusive : &part->exclusive;
        total.ticks += side->ticks;
        add_declared(&total.declared, &side->declared);
        add_precisions(figures->translated_flops, part->thread, side);
        has_flops |= part->inclusive.declared.all.flops > 0;
        has_bytes |= part->inclusive.declared.all.bytes > 0;
        is_translated |= part->thread->is_translated && !part->thread->gives_only_counts;
    }

    figures->count = 0;
    figures->declared = total.declared;
    put(figures, "wall-time", ORIGIN_CLOCK, UNIT_NS, tallyho_clock_ticks_to_ns(total.ticks));
    put(figures, "ticks", ORIGIN_CLOCK, UNIT_NONE, total.ticks);
    figures->count +=
        sum_events(parts, part_count, is_inclusive, false, figures->counts + figures->count);
    put_other_run(figures, parts, part_count, is_inclusive);
    for (struct th_count *at = figures->counts; at < figures->counts + figures->count; at++)
        at->is_under_translation = is_translated && th_origin_feels_translation(at->origin);
    if (is_translated) {
        find_own_cost(&figures->counts[0], 1, parts, part_count, is_inclusive);
        find_own_cost(&figures->counts[1], (double)tallyho_clock_rate_hz() / 1e9, parts, part_count,
                      is_inclusive);
    }
    th_counts_withhold(figures->counts, figures->count);
    if (has_flops)
        put_declared_flops(figures, total.declared.all.flops);
    if (has_bytes)
        put(figures, "bytes", ORIGIN_DECLARED, UNIT_BYTES, total.declared.all.bytes);
}

struct lengths {
    uint64_t buckets[BUCKET_COUNT], calls, shortest, longest;
};

static void sum_lengths(struct lengths *sum, const struct th_part *parts, size_t part_count) {
    *sum = (struct lengths){.shortest = UINT64_MAX};
    for (const struct th_part *part = parts; part < parts + part_count; part++) {
        if (!part->finished)
            continue;
        th_part_add_buckets(part, sum->buckets);
        sum->calls += part->finished;
        sum->shortest = MIN(sum->shortest, part->shortest);
        sum->longest = MAX(sum->longest, part->longest);
    }
}

static uint64_t within_extremes(const struct lengths *sum, uint64_t ticks) {
    return MIN(MAX(ticks, sum->shortest), sum->longest);
}

struct th_call_bins th_figures_bins(const struct th_part *parts, size_t part_count) {
    struct lengths sum;
    sum_lengths(&sum, parts, part_count);
    unsigned low = 0, end = BUCKET_COUNT;
    while (low < end && !sum.buckets[low])
        low++;
    while (low < end && !sum.buckets[end - 1])
        end--;
    unsigned step = howmany(end - low, MOST_CALL_BINS);
    struct th_call_bins bins = {0};
    for (unsigned bucket = low; bucket < end; bucket++) {
        if ((bucket - low) % step == 0)
            bins.edge_ticks[bins.count++] = within_extremes(&sum, th_bucket_start(bucket));
        bins.calls[bins.count - 1] += sum.buckets[bucket];
    }
    bins.edge_ticks[bins.count] = sum.longest;
    return bins;
}

void th_figures_percentiles(const struct th_part *parts, size_t part_count,
                            const unsigned *percents, uint64_t *ticks, size_t percent_count) {
    struct lengths sum;
    sum_lengths(&sum, parts, part_count);
    for (size_t i = 0; i < percent_count; i++) {
        unsigned bucket = 0;
        uint64_t reached = sum.buckets[0];
        while (100 * reached < percents[i] * sum.calls && bucket + 1 < BUCKET_COUNT)
            reached += sum.buckets[++bucket];
        ticks[i] =
            percents[i] == 100 ? sum.longest : within_extremes(&sum, th_bucket_middle(bucket));
    }
}
