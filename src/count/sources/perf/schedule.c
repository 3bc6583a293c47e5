#include "count/sources/perf/schedule.h"

#include "base/error.h"
#include "count/sources/perf/trial.h"

#include <stdlib.h>

static size_t position_in(const struct th_perf_group *group,
                          const struct th_perf_counter *counter) {
    size_t position = 0;
    while (position < group->count && !th_perf_same_counter(&group->counters[position], counter))
        position++;
    return position;
}

/* The number of the first group that has all of `counters`, or else the number of groups. */
static size_t holder_of(const struct th_schedule *schedule, const struct th_perf_counter *counters,
                        size_t count) {
    for (size_t i = 0; i < schedule->count; i++) {
        const struct th_perf_group *group = &schedule->groups[i];
        size_t held = 0;
        while (held < count && position_in(group, &counters[held]) < group->count)
            held++;
        if (held == count)
            return i;
    }
    return schedule->count;
}

/* Only a trial shows what fits: the kernel accepts a group that needs the watchdog's counter. */
static bool join(struct th_perf_group *group, const struct th_perf_counter *counters,
                 size_t count) {
    if (group->count > 0 && (!counters[0].pmu || counters[0].pmu != group->counters[0].pmu))
        return false;
    struct th_perf_group larger = *group;
    for (size_t i = 0; i < count; i++) {
        if (position_in(&larger, &counters[i]) < larger.count)
            continue;
        if (larger.count == MAX_GROUP)
            return false;
        larger.counters[larger.count++] = counters[i];
    }
    if (larger.count > 1 && !th_trial_group(larger.counters, larger.count))
        return false;
    *group = larger;
    return true;
}

/* Returns 1 when `counters`, all of one PMU, are in one group, and 0 when they cannot be. */
static int place_together(struct th_schedule *schedule, const struct th_perf_counter *counters,
                          size_t count) {
    if (holder_of(schedule, counters, count) < schedule->count)
        return 1;
    for (size_t i = 0; i < schedule->count; i++)
        if (join(&schedule->groups[i], counters, count))
            return 1;
    struct th_perf_group fresh = {0};
    if (!join(&fresh, counters, count))
        return 0;
    struct th_perf_group *groups =
        reallocarray(schedule->groups, schedule->count + 1, sizeof fresh);
    if (!groups)
        return FAIL_MEMORY();
    groups[schedule->count++] = fresh;
    schedule->groups = groups;
    return 1;
}

/* How many counters from `first` on are on the same PMU. */
static size_t run_length(const struct th_encoding *encoding, size_t first) {
    size_t end = first;
    while (end < encoding->count && encoding->counters[end].pmu == encoding->counters[first].pmu)
        end++;
    return end - first;
}

static bool is_pooled(const struct th_encoding *encoding) {
    return encoding->counters[0].pmu && th_pmus()->count > 1;
}

int th_schedule_add(struct th_schedule *schedule, const struct th_encoding *encoding) {
    for (size_t first = 0, count; first < encoding->count; first += count) {
        count = run_length(encoding, first);
        int placed = place_together(schedule, &encoding->counters[first], count);
        if (placed == 0 && is_pooled(encoding))
            return FAIL(ENOSPC,
                        "it needs %zu counters at once, and fewer are free; free the "
                        "watchdog's with `sudo sysctl kernel.nmi_watchdog=0`",
                        count);
        bool is_split = placed == 0;
        for (size_t i = 0; is_split && i < count && placed >= 0; i++)
            placed = place_together(schedule, &encoding->counters[first + i], 1);
        if (placed < 0)
            return placed;
    }
    return 0;
}

void th_schedule_finish(struct th_schedule *schedule, struct th_layout *layout) {
    for (size_t i = 0; i < schedule->count; i++) {
        schedule->groups[i].first_word = layout->word_count;
        layout->word_count += (uint32_t)(TIME_WORDS + schedule->groups[i].count);
    }
}

void th_schedule_terms(const struct th_schedule *schedule, const struct th_encoding *encoding,
                       struct th_formula *formula) {
    for (size_t first = 0, count; first < encoding->count; first += count) {
        count = run_length(encoding, first);
        size_t whole = holder_of(schedule, &encoding->counters[first], count);
        for (size_t i = first; i < first + count; i++) {
            const struct th_perf_counter *counter = &encoding->counters[i];
            size_t holder = whole < schedule->count ? whole : holder_of(schedule, counter, 1);
            const struct th_perf_group *group = &schedule->groups[holder];
            formula->terms[i] = (struct th_term){
                .word = (uint16_t)(group->first_word + TIME_WORDS + position_in(group, counter)),
                .times = (uint16_t)group->first_word,
                .weight = encoding->weights[i],
            };
        }
    }
    formula->term_count = (uint32_t)encoding->count;
    formula->is_pooled = is_pooled(encoding);
}
